"""The two Q/DQ forms of an FP32 graph, from one set of ranges.

Both rely on the shape of our exports: three nodes that normalise the pixels, the body, then the
head's convolution and its gain. The head stays in floating point, because its two outputs have
different ranges and it is a thousandth of the work.
"""

import numpy as np
import onnx

from msdu_edge.compiler.rewrite import Rewrite
from msdu_edge.model_info import ModelInfo

NORMALISING_NODES, HEAD_NODES = 3, 2
ACTIVATIONS = ("Relu", "Clip")
KEEP_VALUES = ("Transpose", "MaxPool", "Resize", "Slice")
SMALLEST_RANGE = 1e-3
SMALLEST_WEIGHT = 1e-3  # a dead channel's scale would overflow its 32-bit bias


def quantise_for_cpu(model: onnx.ModelProto, info: ModelInfo) -> onnx.ModelProto:
    """Unsigned Q/DQ around every operator, which ONNX Runtime fuses into integer kernels."""
    new, nodes = Rewrite(model), list(model.graph.node)
    body = nodes[NORMALISING_NODES:-HEAD_NODES]
    # Saturating at the range's ends does an activation's work, so its input node takes its name.
    fused = {node.input[0]: node.output[0] for node in body if node.op_type in ACTIVATIONS}
    # A concatenation is a plain copy if what it joins shares its range.
    joined = {name: n.output[0] for n in body if n.op_type == "Concat" for name in n.input}

    normalised = body[0].input[0]
    levels = {normalised: (info.scale, info.offset)}
    pixels = [model.graph.input[0].name, *_levels(new, normalised, *levels[normalised], np.uint8)]
    new.add("DequantizeLinear", pixels, normalised)
    for node in body:
        if node.op_type in ACTIVATIONS:
            continue
        inputs, output = list(node.input), fused.get(node.output[0], node.output[0])
        if node.op_type == "Conv":
            inputs[1:] = _integer_kernel(new, node, levels[inputs[0]][0])
        if node.op_type in KEEP_VALUES:
            levels[output] = levels[inputs[0]]
        else:
            low, high = info.ranges[output]
            if output in joined and low >= 0 <= info.ranges[joined[output]][0]:
                low, high = info.ranges[joined[output]]
            scale = max(max(high, 0) - min(low, 0), SMALLEST_RANGE) / 255
            levels[output] = (scale, round(-min(low, 0) / scale))
        exact = new.copy(node, inputs, f"{output}/exact")
        _pair(new, exact, output, _levels(new, output, *levels[output], np.uint8))
    for node in nodes[-HEAD_NODES:]:
        new.copy(node, node.input, node.output[0])
    return new.finish()


def quantise_for_tensorrt(model: onnx.ModelProto, info: ModelInfo) -> onnx.ModelProto:
    """Signed, symmetric Q/DQ on the inputs and kernels of convolutions, with float biases."""
    new, nodes = Rewrite(model), list(model.graph.node)
    convolutions = [node for node in nodes[:-HEAD_NODES] if node.op_type == "Conv"]
    quantised = {node.input[0] for node in convolutions}
    for index, node in enumerate(nodes):
        inputs, output = list(node.input), node.output[0]
        if node.op_type == "Conv" and index < len(nodes) - HEAD_NODES:
            name, scales = f"{output}/kernel", _kernel_scales(new.constants[inputs[1]])
            inputs[1] = _pair(new, inputs[1], name, _levels(new, name, scales, 0, np.int8), axis=0)
        if output not in quantised:
            new.copy(node, inputs, output)
            continue
        reach = max(*map(abs, info.ranges[output]), SMALLEST_RANGE)
        scale = info.scale if index == NORMALISING_NODES else reach / 127
        exact = new.copy(node, inputs, f"{output}/exact")
        _pair(new, exact, output, _levels(new, output, scale, 0, np.int8))
    return new.finish()


def _levels(new: Rewrite, name: str, scale: float | np.ndarray, zero: int, kind: type) -> list[str]:
    scales = np.asarray(scale, np.float32)
    zeros: np.ndarray = np.full(scales.shape, zero, kind)
    return [new.constant(f"{name}/scale", scales), new.constant(f"{name}/zero", zeros)]


def _pair(new: Rewrite, source: str, output: str, levels: list[str], **axis: int) -> str:
    integers = new.add("QuantizeLinear", [source, *levels], f"{output}/integers", **axis)
    return new.add("DequantizeLinear", [integers, *levels], output, **axis)


def _kernel_scales(kernel: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(kernel).max((1, 2, 3)), SMALLEST_WEIGHT) / 127


def round_keeping_sums(levels: np.ndarray) -> np.ndarray:
    """Round so that each output channel's sum is off by at most half a level.

    Inputs are mostly positive, so an error in the sum shifts the whole channel. The values that
    were nearest to halfway are rounded the other way to cancel it.
    """
    exact = levels.reshape(len(levels), -1)
    rounded = np.rint(exact)
    excess = np.rint((rounded - exact).sum(1, keepdims=True))
    place = ((exact - rounded) * np.sign(excess)).argsort(1).argsort(1)
    return (rounded - np.sign(excess) * (place < np.abs(excess))).reshape(levels.shape)


def _integer_kernel(new: Rewrite, node: onnx.NodeProto, input_scale: float) -> list[str]:
    """Store a convolution's kernel as INT8 and its bias as INT32, and name their float forms."""
    kernel, *bias = (new.constants[name] for name in node.input[1:])
    scales = _kernel_scales(kernel)
    parts = [("kernel", kernel, scales, np.int8)]
    parts += [("bias", values, scales * input_scale, np.int32) for values in bias]  # type: ignore[misc]
    names = []
    for part, values, scale, kind in parts:
        name = f"{node.output[0]}/{part}"
        integers = new.constant(
            f"{name}/integers", round_keeping_sums((values.T / scale).T).astype(kind)
        )
        levels = _levels(new, name, scale, 0, kind)
        names.append(new.add("DequantizeLinear", [integers, *levels], name, axis=0))
    return names
