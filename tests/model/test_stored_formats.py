"""Files that releases wrote. Never replace them: add a folder for each new format version."""

import math
import tarfile
from dataclasses import replace

import pytest

from msdu_edge import BlurDetector
from msdu_edge.backends.onnx_runtime import OnnxRuntimeBackend
from msdu_edge.backends.tensorrt.engine import Engine
from msdu_edge.model.graph import Graph
from msdu_edge.model.parity import gap
from msdu_edge.networks.gauge import Gauge
from msdu_edge.networks.model import Model
from msdu_edge.training.recipe import make_recipe
from msdu_edge.training.state import State
from tests import scenes
from tests.commands import ROOT

STORED = ROOT / "tests/stored"


def unpacked(name, tmp_path_factory):
    folder = tmp_path_factory.mktemp(name)
    with tarfile.open(STORED / name / "files.tar.xz") as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(scope="module")
def lite(tmp_path_factory):
    """A `lite` checkpoint and its four exports. Its deep kernels are zero, so they pack small."""
    return unpacked("v1-lite", tmp_path_factory)


@pytest.fixture(scope="module")
def v2(tmp_path_factory):
    """A small `paper` run and its exports. Its gauge and its judge's limits are its own."""
    return unpacked("v2", tmp_path_factory)


@pytest.fixture(scope="module")
def v3(tmp_path_factory):
    """A run that pruned a `lite` without extractors, and its export. Most channels are zero."""
    return unpacked("v3", tmp_path_factory)


@pytest.fixture(params=["v1", "v2", "v3"])
def stored(request):
    return STORED / "v1" if request.param == "v1" else request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        *(("lite.onnx", precision) for precision in ("fp32", "fp16", "int8")),
        ("lite-fp16.onnx", "fp16"),
        ("lite-int8-cpu.onnx", "int8"),
        ("lite-int8-tensorrt.onnx", "int8"),
    ],
)
def test_each_export_of_lite_gives_its_checkpoint_s_map(lite, name, precision):
    frame = scenes.half_blurred()
    expected = BlurDetector(lite / "lite.safetensors")(frame).map
    found = BlurDetector(lite / name, "onnxruntime", precision)(frame).map
    assert abs(found - expected).mean() < 0.02 < expected.std()


@pytest.mark.parametrize(
    "name", ["lite.safetensors", "lite.onnx", "lite-fp16.onnx", "lite-int8-cpu.onnx"]
)
def test_a_file_of_format_1_gains_the_gauge(lite, name):
    detector = BlurDetector(lite / name)
    result = detector(scenes.blurred(6))
    assert (result.verdict, result.cause) == ("blurred", "defocus")
    assert result.radius == pytest.approx(6, rel=0.2)
    assert detector.measure(scenes.streaked()).cause == "motion"


def test_the_cpu_graph_leaves_out_only_branches_that_rounding_would_undo(lite):
    faint = Graph.read(lite / "lite.onnx")
    widened = {
        name: [-1, 1] if low < 0 < high < 0.5 else [low, high]
        for name, (low, high) in faint.info.ranges.items()
    }
    louder = replace(faint, info=replace(faint.info, ranges=widened))
    whole, short = (graph.derive("int8", "cpu") for graph in (louder, faint))

    def convolutions(graph):
        return sum(node.op_type == "Conv" for node in graph.proto.graph.node)

    assert convolutions(short) < convolutions(whole) == convolutions(faint)
    gaps = [OnnxRuntimeBackend(graph).verify(graph.probe) for graph in (short, whole)]
    assert gaps[0] < 1.5 * gaps[1]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_an_exported_model_with_its_ranges_reproduces_its_probe(stored, precision):
    assert BlurDetector(stored / "model.onnx", "onnxruntime", precision).precision == precision


@pytest.mark.parametrize("form", ["fp16", "int8-cpu", "int8-tensorrt"])
def test_each_derived_export_reproduces_its_probe(v2, form):
    assert BlurDetector(v2 / f"model-{form}.onnx", "onnxruntime").precision == form[:4]


def test_a_checkpoint_computes_what_it_did(stored):
    probe = Graph.read(stored / "model.onnx").probe
    output = BlurDetector(stored / "model.safetensors")._backend().forward(probe.pixels)
    assert gap(output, probe.output) < 1e-4


def test_a_checkpoint_keeps_its_own_gauge_and_judge(v2):
    probe = Graph.read(v2 / "model.onnx").gauge.probe
    reader = BlurDetector(v2 / "model.safetensors")._backend().reader
    assert reader.verify(probe, "fp32", "that was stored") < 1e-4


def test_a_training_state_resumes(stored):
    recipe = make_recipe(stored / "recipe.toml")
    state = State(Model(replace(recipe.model_info(), hidden=recipe.hidden)), recipe)
    state.restore(stored / "state.safetensors")
    assert state.step == recipe.steps and math.isfinite(state.best_merit) and state.optimiser.state


def test_a_gauge_s_training_state_resumes(v2):
    state = State(Gauge(), make_recipe(v2 / "recipe.toml").for_the_gauge())
    state.restore(v2 / "gauge-state.safetensors")
    assert state.step == 60 and state.optimiser.state


@pytest.mark.parametrize(
    ("version", "parts"), [("v1", ["mapper"]), ("v2", ["mapper", "gauge", "judge"])]
)
def test_an_engine_file_opens(version, parts):
    engine = Engine.read(STORED / version / "model.engine")
    assert engine.tensorrt.startswith("TensorRT-RTX") and engine.info.precision == "fp16"
    assert engine.probe.pixels.shape == (1, 64, 64, 3) and list(engine.plans) == parts
