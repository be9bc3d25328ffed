"""The two Q/DQ forms of an FP32 graph, from one set of ranges.

A mapper's graph is three nodes that normalise the pixels, the body, then the head's convolution
and its gain. The head stays in floating point, because its two outputs have different ranges and
it is a thousandth of the work. Of the gauge, only the convolutions are quantised.
"""

from collections.abc import Mapping

import numpy as np
import onnx

from msdu_edge.model.info import ModelInfo
from msdu_edge.model.rewrite import Rewrite

NORMALISING_NODES, HEAD_NODES = 3, 2
ACTIVATIONS = ("Relu", "Clip")
KEEP_VALUES = ("Transpose", "MaxPool", "Resize", "Slice")
Ranges = Mapping[str, list[float]]

LEVELS = 127  # either side of zero
NARROW_LEVELS = 63  # two products with these fit the 16 bits in which x86 without VNNI sums them
SMALLEST_RANGE = 1e-3
SMALLEST_WEIGHT = 1e-3  # a dead channel's scale would overflow its 32-bit bias


def quantise_for_cpu(model: onnx.ModelProto, info: ModelInfo) -> onnx.ModelProto:
    """Unsigned Q/DQ around every operator, which ONNX Runtime fuses into integer kernels."""
    new, nodes = Rewrite(model), list(model.graph.node)
    body = nodes[NORMALISING_NODES:-HEAD_NODES]
    normalised, level = body[0].input[0], (info.scale, info.offset)
    pixels = [model.graph.input[0].name, *_levels(new, normalised, *level, np.uint8)]
    new.add("DequantizeLinear", pixels, normalised)
    _in_integers(new, body, info.ranges, normalised, level)
    new.keep(nodes[-HEAD_NODES:])
    return new.finish()


def quantise_tower(
    model: onnx.ModelProto, span: slice, ranges: Ranges, target: str
) -> onnx.ModelProto:
    """Either form, for a span of convolutions and activations in a graph that is otherwise FP32.

    Every CPU gets kernels of seven bits: without VNNI, eight are slower than FP32.
    """
    if target != "cpu":
        return _around_convolutions(model, span, ranges, {})
    new, nodes = Rewrite(model), list(model.graph.node)
    entry = nodes[span][0].input[0]
    level = _unsigned_level(*ranges[entry])
    new.keep(nodes[: span.start])
    rounded = _pair(new, entry, f"{entry}/rounded", _levels(new, entry, *level, np.uint8))
    _in_integers(new, nodes[span], ranges, rounded, level, narrow=True)
    new.keep(nodes[span.stop :])
    return new.finish()


def _unsigned_level(low: float, high: float) -> tuple[float, int]:
    scale = max(max(high, 0) - min(low, 0), SMALLEST_RANGE) / 255
    return scale, round(-min(low, 0) / scale)


def _in_integers(
    new: Rewrite,
    body: list[onnx.NodeProto],
    ranges: Ranges,
    entry: str,
    level: tuple[float, int],
    narrow: bool = False,
) -> None:
    """Add `body`, whose input is now `entry`, with the scale and zero point `level`."""
    # Saturating at the range's ends does an activation's work, so its input node takes its name.
    fused = {node.input[0]: node.output[0] for node in body if node.op_type in ACTIVATIONS}
    # A concatenation is a plain copy if what it joins shares its range.
    joined = {name: n.output[0] for n in body if n.op_type == "Concat" for name in n.input}
    # The decoder's enlargements each double the side, and the last reaches the output's.
    doublings = [node.output[0] for node in body if node.op_type == "Resize"]
    grid = new.source.graph.output[0].type.tensor_type.shape.dim[-1].dim_value

    levels = {entry: level}
    same = {body[0].input[0]: entry}  # also a sum that is left out, and the term that stands for it
    for node in body:
        if node.op_type in ACTIVATIONS:
            continue
        inputs = [same.get(name, name) for name in node.input]
        output = fused.get(node.output[0], node.output[0])
        if node.op_type == "Add" and _too_faint(ranges[node.input[1]], levels[inputs[0]][0]):
            same[output] = inputs[0]
            continue
        if node.op_type == "Conv":
            inputs[1:] = _integer_kernel(new, node, levels[inputs[0]][0], narrow)
        if node.op_type in KEEP_VALUES:
            levels[output] = levels[inputs[0]]
        else:
            low, high = ranges[output]
            if output in joined and low >= 0 <= ranges[joined[output]][0]:
                low, high = ranges[joined[output]]
            levels[output] = _unsigned_level(low, high)
        encoding = _levels(new, output, *levels[output], np.uint8)
        if node.op_type == "Resize":
            doubled = _doubled(new, inputs[0], output, grid >> doublings[::-1].index(output))
            new.add("DequantizeLinear", [doubled, *encoding], output)
        else:
            _pair(new, new.copy(node, inputs, f"{output}/exact"), output, encoding)


def _too_faint(term_range: list[float], step: float) -> bool:
    """Whether rounding would undo the adding of a term. Its whole branch can then be left out."""
    return max(map(abs, term_range)) < step / 2


def _doubled(new: Rewrite, source: str, name: str, side: int) -> str:
    """The integers of `source`, enlarged to `side` by taking each column and each row twice.

    ONNX Runtime keeps integers with channels last, where Gather copies blocks and Resize bytes.
    """
    twice = new.constant(f"{name}/twice", np.arange(side, dtype=np.int64) // 2)
    pixels = new.add("Transpose", [f"{source}/integers"], f"{name}/pixels", perm=[0, 2, 3, 1])
    for axis in (2, 1):
        pixels = new.add("Gather", [pixels, twice], f"{name}/axis{axis}", axis=axis)
    return new.add("Transpose", [pixels], f"{name}/integers", perm=[0, 3, 1, 2])


def quantise_for_tensorrt(model: onnx.ModelProto, info: ModelInfo) -> onnx.ModelProto:
    """Signed, symmetric Q/DQ wherever TensorRT needs it to stay in integers, with float biases."""
    pixels = {model.graph.node[NORMALISING_NODES].output[0]: info.scale}
    return _around_convolutions(model, slice(-HEAD_NODES), info.ranges, pixels)


def _around_convolutions(
    model: onnx.ModelProto, span: slice, ranges: Ranges, exact_scales: Mapping[str, float]
) -> onnx.ModelProto:
    new, nodes = Rewrite(model), list(model.graph.node)
    convolutions = {node.output[0]: node.input[0] for node in nodes[span] if node.op_type == "Conv"}
    quantised = set(convolutions.values())
    # A sum fuses into the convolution that gives one term, if its other term is in integers.
    for node in nodes[span]:
        if node.op_type == "Add":
            fused = next(
                (name for name in node.input if name in convolutions.keys() - quantised), ""
            )
            quantised.update(name for name in node.input if name != fused)
    # An enlargement or a pooling moves integers as they are, if both its ends have one scale.
    copies = {n.output[0]: n.input[0] for n in nodes[span] if n.op_type in ("Resize", "MaxPool")}
    for output, source in reversed(copies.items()):
        if output in quantised:
            quantised.add(source)
    steps = dict(exact_scales)
    for node in nodes:
        inputs, output = list(node.input), node.output[0]
        if output in convolutions:
            name, scales = f"{output}/kernel", _kernel_scales(new.constants[inputs[1]])
            inputs[1] = _pair(new, inputs[1], name, _levels(new, name, scales, 0, np.int8), axis=0)
        if output not in quantised:
            new.copy(node, inputs, output)
            continue
        reach = max(*map(abs, ranges[output]), SMALLEST_RANGE)
        scale = steps.setdefault(output, steps.get(copies.get(output, ""), reach / LEVELS))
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


def _kernel_scales(kernel: np.ndarray, narrow: bool = False) -> np.ndarray:
    """Each output channel's step: that of seven bits if `narrow` or if it is rounded to them."""
    reach = np.maximum(np.abs(kernel).max((1, 2, 3)), SMALLEST_WEIGHT)
    levels = kernel.T / reach * NARROW_LEVELS
    is_rounded = np.quantile(np.abs(levels - np.rint(levels)), 0.8) < 0.05 and kernel.shape[1] > 1
    return reach / (NARROW_LEVELS if narrow or is_rounded else LEVELS)


def round_keeping_sums(levels: np.ndarray) -> np.ndarray:
    """Round so that each output channel's sum is off by at most half a level.

    Inputs are mostly positive, so an error in the sum shifts the whole channel. The values that
    were nearest to halfway are rounded the other way to cancel it.
    """
    exact = levels.reshape(len(levels), -1)
    rounded = np.rint(exact)
    error = rounded - exact
    excess = np.rint(error.sum(1, keepdims=True))
    # CPUs sort ties differently, and would then run different models: let the place decide.
    reluctance = error * -np.sign(excess) + np.arange(exact.shape[1]) * 1e-12
    cut = np.take_along_axis(np.sort(reluctance), np.abs(excess).astype(int), 1)
    return (rounded - np.sign(excess) * (reluctance < cut)).reshape(levels.shape)


def _integer_kernel(
    new: Rewrite, node: onnx.NodeProto, input_scale: float, narrow: bool
) -> list[str]:
    """Store a convolution's kernel as INT8 and its bias as INT32, and name their float forms."""
    kernel, *bias = (new.constants[name] for name in node.input[1:])
    scales = _kernel_scales(kernel, narrow)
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
