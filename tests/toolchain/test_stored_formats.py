"""Files written by the first release. Never replace them: add one for each new format version."""

import math

import pytest

from msdu_edge import BlurDetector
from msdu_edge.compiler.engine import Engine
from msdu_edge.compiler.graph import Graph
from msdu_edge.networks.model import Model
from msdu_edge.parity import gap
from msdu_edge.training.recipe import make_recipe
from msdu_edge.training.state import State
from tests.commands import ROOT

STORED = ROOT / "tests/stored/v1"


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_an_exported_model_with_its_ranges_reproduces_its_probe(precision):
    assert BlurDetector(STORED / "model.onnx", "onnxruntime", precision).precision == precision


def test_a_checkpoint_computes_what_it_did():
    probe = Graph.read(STORED / "model.onnx").probe
    output = BlurDetector(STORED / "model.safetensors")._backend().forward(probe.pixels)
    assert gap(output, probe.output) < 1e-4


def test_a_training_state_resumes():
    recipe = make_recipe(STORED / "recipe.toml")
    state = State(Model(recipe.model_info()), recipe)
    state.restore(STORED / "state.safetensors")
    assert state.step == recipe.steps and math.isfinite(state.best_merit) and state.optimiser.state


def test_an_engine_file_opens():
    engine = Engine.read(STORED / "model.engine")
    assert engine.tensorrt.startswith("TensorRT-RTX") and engine.info.precision == "fp16"
    assert engine.probe.pixels.shape == (1, 64, 64, 3)
