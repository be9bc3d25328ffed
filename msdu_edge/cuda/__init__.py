"""GPU memory, streams and our two kernels, through cuda-bindings."""
