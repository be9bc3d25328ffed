"""One interface over TensorRT, ONNX Runtime and the PyTorch reference."""
