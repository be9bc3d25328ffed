"""From a checkpoint to ONNX files that have been run against PyTorch. Needs torch."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch

from msdu_edge.backends.selection import checkpoint_digest
from msdu_edge.compiler.graph import INPUT, OUTPUT, Graph
from msdu_edge.compiler.rewrite import Rewrite
from msdu_edge.conversion.calibration import TARGETS, calibrate, outputs
from msdu_edge.errors import ModelError
from msdu_edge.files import check_writable, write_file
from msdu_edge.frames import HostFrame
from msdu_edge.model_info import SHIPPED_MODEL
from msdu_edge.networks.model import Model, load_checkpoint
from msdu_edge.parity import Probe, check_gap
from msdu_edge.progress import Progress, silent
from msdu_edge.samples import labelled_samples, varied_frames

OPSET = 13  # TensorRT 8.5 reads it, and it has per-channel Q/DQ

logger = logging.getLogger(__name__)


def export(
    checkpoint: Path,
    out: Path,
    frames: Iterable[np.ndarray] | None = None,
    progress: Progress = silent,
) -> Iterator[tuple[Path, float]]:
    """Write the FP32, FP16 and two INT8 files into `out`, yielding each with its gap to PyTorch.

    `frames` give the INT8 ranges. If INT8 is refused, the other two are written before the error.
    """
    model, name = load_checkpoint(checkpoint), checkpoint.stem
    check_writable(out / f"{name}.onnx")
    graph = to_graph(model, checkpoint_digest(checkpoint))
    pixels = [HostFrame(frame).fitted(model.info.side) for frame in varied_frames(seed=2)]
    reference = np.concatenate([_run(model, one[None]) for one in pixels])

    def checked(form: Graph, file: str) -> tuple[Graph, Path, float]:
        progress(f"checking {file}", 0, 0)
        gap = check_gap(outputs(form, pixels), reference, form.info.precision, file)
        return form, out / file, gap

    refusal, quantised = None, []
    try:
        ranged = _with_ranges(graph, frames, progress)
        quantised = [checked(ranged.derive("int8", t), f"{name}-int8-{t}.onnx") for t in TARGETS]
        graph = ranged
    except ModelError as error:
        refusal = error
    floats = [
        checked(graph, f"{name}.onnx"),
        checked(graph.derive("fp16", ""), f"{name}-fp16.onnx"),
    ]
    for form, path, gap in floats + quantised:
        write_file(path, form.to_bytes())
        yield path, gap
    if refusal:
        raise refusal


def _with_ranges(graph: Graph, frames: Iterable[np.ndarray] | None, progress: Progress) -> Graph:
    if frames is None:
        shipped = Graph.read(SHIPPED_MODEL).info
        if shipped.weights == graph.info.weights:
            return replace(graph, info=replace(graph.info, ranges=shipped.ranges))
        logger.info("INT8 ranges come from the bundled pictures; --calibrate takes your own")
        frames = varied_frames(seed=3)
    return calibrate(graph, frames, progress)[0]


def to_graph(model: Model, weights: str = "") -> Graph:
    """The FP32 graph of a model, with a free batch size and PyTorch's output for the probe."""
    picture, _ = list(labelled_samples(2))[1]
    pixels, data = HostFrame(picture).fitted(model.info.side)[None], io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but writes opset 13
        torch.onnx.export(
            model,
            (torch.from_numpy(pixels),),
            data,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: "batch"}, OUTPUT: {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    probe = Probe(pixels, _run(model, pixels))
    proto = _tidied(onnx.load_model_from_string(data.getvalue()))
    shape = ["batch", *probe.output.shape[1:]]
    proto.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, shape)
    )
    return Graph(proto, replace(model.info, weights=weights), probe)


def _run(model: Model, pixels: np.ndarray) -> np.ndarray:
    with torch.inference_mode():
        return model(torch.from_numpy(pixels)).contiguous().numpy()


def _tidied(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Keep only the nodes that compute, and name each tensor by its place.

    INT8 ranges are stored by name, so names must not depend on PyTorch's version.
    """
    new, count = Rewrite(proto), 0
    names: dict[str, str] = {}
    for node in proto.graph.node:
        inputs, output = [names.get(name, name) for name in node.input], node.output[0]
        if node.op_type == "Constant":
            new.constant(output, onnx.numpy_helper.to_array(node.attribute[0].t))
        elif node.op_type == "Identity":
            names[output] = inputs[0]
        else:
            names[output] = output if output == OUTPUT else f"{node.op_type}_{count}"
            new.copy(node, inputs, names[output])
            count += 1
    return new.finish()
