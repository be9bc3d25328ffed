"""Opening, refusing, forking and leaving."""

import json
import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from statistics import median

import onnx
import pytest

from msdu_edge import BlurDetector, MsduError
from msdu_edge.backends.tensorrt.driver import gpu_problem
from msdu_edge.evaluation.resources import memory_mb
from msdu_edge.model.graph import Graph
from msdu_edge.model.info import SHIPPED_CHECKPOINT, SHIPPED_MODEL
from tests import scenes
from tests.commands import output_of

PRELUDE = """
import os, sys
from msdu_edge import BlurDetector
from msdu_edge.data.samples import picture
frame = picture("rocket")
"""


def test_the_runtime_imports_no_torch_and_may_exit_without_closing():
    program = PRELUDE + "print(BlurDetector()(frame).verdict, 'torch' in sys.modules)"
    assert output_of("-c", program) == "sharp False\n"


def test_help_imports_nothing_heavy():
    program = (
        "import sys, msdu_edge.cli; print({'numpy', 'cv2', 'onnx', 'rich'} & set(sys.modules))"
    )
    assert output_of("-c", program) == "set()\n"


def test_a_forked_child_can_use_and_drop_the_detector():
    program = """
detector = BlurDetector(backend="onnxruntime")
result = detector(frame)
score = result.score
for uses_it in (True, False):
    if not os.fork():
        assert result.region((200, 100, 400, 400)).verdict == "sharp"
        sys.exit(uses_it and detector(frame).score != score)
    print(os.wait()[1], flush=True)
print(detector(frame).score == score)
"""
    assert output_of("-c", PRELUDE + program).split() == ["0", "0", "True"]


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
def test_int8_is_right_on_x86_without_vnni():
    program = """
from msdu_edge.backends.cpu_int8 import signed_kernels_saturate
detector = BlurDetector(None, "onnxruntime", "int8", 1)
backend, result, is_signed = detector._backend(), detector(picture("chelsea")), True
for session in backend._session, backend.reader._gauge:
    try:
        session.get_session_options().get_session_config_entry("session.x64quantprecision")
        is_signed = False
    except RuntimeError:
        pass
print(signed_kernels_saturate(), is_signed, result.radius, *result.map[::40, ::40].ravel())
"""
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", PRELUDE + program]
    printed = subprocess.run(command, capture_output=True, check=True, text=True).stdout.split()
    wanted = BlurDetector(precision="int8")(scenes.picture("chelsea"))
    assert printed[:2] == ["True", "True"]
    figures = [wanted.radius, *wanted.map[::40, ::40].ravel()]
    assert list(map(float, printed[2:])) == pytest.approx(figures, abs=1e-4)


@pytest.mark.skipif(memory_mb() is None, reason="needs /proc")
@pytest.mark.slow
def test_memory_is_flat_over_50_cycles_and_5000_frames():
    program = """
from msdu_edge.evaluation.resources import memory_mb
for cycle in range(60):
    with BlurDetector() as detector:
        for _ in range(100):
            detector(frame).radius
    print(memory_mb("VmRSS"))
"""
    used = [float(line) for line in output_of("-c", PRELUDE + program).split()]
    assert median(used[35:]) < median(used[5:15]) + 10


@pytest.mark.skipif(not gpu_problem(), reason="needs a machine with no GPU")
def test_a_named_gpu_backend_never_falls_back():
    with pytest.raises(MsduError, match=r"onnxruntime backend|pip install"):
        BlurDetector(backend="tensorrt")


@pytest.mark.parametrize(
    "settings",
    [
        {"backend": "tpu"},
        {"precision": "int4"},
        {"threads": 0},
        {"threads": 1.5},
        {"model": "missing.onnx"},
        {"backend": "torch", "precision": "int8"},
        {"model": SHIPPED_CHECKPOINT, "backend": "onnxruntime"},
    ],
)
def test_bad_settings_get_one_line_with_a_fix(settings):
    with pytest.raises(MsduError, match=r"\A.*: .*\Z"):
        BlurDetector(**settings)


def with_metadata(change, without=""):
    proto = onnx.load(SHIPPED_MODEL)
    entry = next(entry for entry in proto.metadata_props if entry.key == "msdu_edge")
    entry.value = json.dumps({**json.loads(entry.value), **change})
    onnx.helper.set_model_props(
        proto, {e.key: e.value for e in proto.metadata_props if e.key != without}
    )
    return proto.SerializeToString()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: b"", "not an msdu-edge model"),
        (lambda: b"PK\x03\x04 a pickled checkpoint", "not an msdu-edge model"),
        (lambda: SHIPPED_MODEL.read_bytes()[:100_000], "damaged"),
        (lambda: Graph.read(SHIPPED_MODEL).proto.SerializeToString(), "not an msdu-edge model"),
        (lambda: with_metadata({"format_version": 4}), "upgrade msdu-edge"),
        (lambda: with_metadata({"format_version": 2}, without="msdu_edge.gauge"), "damaged"),
        (lambda: with_metadata({"side": "large"}), "damaged"),
    ],
)
def test_a_corrupt_or_foreign_model_is_refused(tmp_path, content, words):
    (tmp_path / "model.onnx").write_bytes(content())
    with pytest.raises(MsduError, match=words):
        BlurDetector(tmp_path / "model.onnx")


def test_an_int8_model_that_strays_is_refused_with_the_gap(tmp_path):
    graph, path = Graph.read(SHIPPED_MODEL), tmp_path / "model.onnx"
    narrow = {name: [low / 20, high / 20] for name, (low, high) in graph.info.ranges.items()}
    path.write_bytes(replace(graph, info=replace(graph.info, ranges=narrow)).to_bytes())
    with pytest.raises(MsduError, match=r"strays from FP32 by 0\.\d"):
        BlurDetector(path, "onnxruntime", "int8")
    assert BlurDetector(path, "onnxruntime").precision != "int8"
