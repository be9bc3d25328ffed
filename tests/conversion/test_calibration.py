from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

from msdu_edge import BlurDetector
from msdu_edge.backends.onnx_runtime import OnnxRuntimeBackend
from msdu_edge.conversion import calibration
from msdu_edge.evaluation.accuracy import measure_accuracy
from msdu_edge.model.graph import Graph
from msdu_edge.model.info import SHIPPED_MODEL
from msdu_edge.model.quantise import round_keeping_sums
from msdu_edge.model.rewrite import Rewrite
from tests import scenes
from tests.commands import assert_refused, cli


def test_calibrating_on_photos_and_video_makes_a_model_that_runs(dataset, tmp_path):
    video = scenes.write_video(tmp_path / "clip.mp4", [scenes.sharp(), scenes.blurred()])
    out = tmp_path / "mine.onnx"
    done = cli("calibrate", dataset / "images", video, "--out", out)
    assert done.exit_code == 0 and "mean error against FP32" in done.stdout
    assert Graph.read(out).info.ranges != Graph.read(SHIPPED_MODEL).info.ranges
    assert Graph.read(out).gauge.ranges != Graph.read(SHIPPED_MODEL).gauge.ranges
    assert BlurDetector(out, "onnxruntime", "int8")(scenes.half_blurred()).verdict == "partial"
    assert cli("export", out, "--out", tmp_path / "forms").exit_code == 0
    for target in calibration.TARGETS:
        written = Graph.read(tmp_path / f"forms/mine-int8-{target}.onnx").info
        assert (written.target, written.ranges) == (target, Graph.read(out).info.ranges)


def test_blank_frames_are_refused(tmp_path):
    video = scenes.write_video(tmp_path / "wall.mp4", [scenes.flat()] * 6)
    assert_refused(cli("calibrate", video, "--out", tmp_path / "mine.onnx"), "too few")


def test_ranges_that_stray_are_refused(tmp_path, monkeypatch):
    measured = calibration._ranges

    def clipping(proto, nodes, *rest):
        share = 0.1 if nodes == slice(-1) else 1  # the mapper's only
        found = measured(proto, nodes, *rest)
        return {name: [share * end for end in ends] for name, ends in found.items()}

    monkeypatch.setattr(calibration, "_ranges", clipping)
    video = scenes.write_video(tmp_path / "clip.mp4", [scenes.half_blurred()] * 6)
    done = cli("calibrate", video, "--out", tmp_path / "mine.onnx")
    assert_refused(done, "INT8 on held-out frames strays from FP32 by")
    assert list(tmp_path.iterdir()) == [video]


def test_the_cpu_graph_has_no_float_islands(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 3
    graph = Graph.read(SHIPPED_MODEL).derive("int8", "cpu")
    onnxruntime.InferenceSession(graph.to_bytes(), options, ["CPUExecutionProvider"])
    kinds = Counter(node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)
    assert (kinds["QuantizeLinear"], kinds["DequantizeLinear"], kinds["Conv"]) == (0, 1, 1)


def test_evaluation_calibration_and_the_runtime_feed_the_network_alike(detector, monkeypatch):
    pattern = np.random.default_rng(0).integers(0, 2, (1080, 1920, 3), np.uint8) * np.uint8(255)
    seen, forward = [], OnnxRuntimeBackend.forward
    monkeypatch.setattr(
        OnnxRuntimeBackend, "forward", lambda s, x: seen.append(x[0]) or forward(s, x)
    )
    detector(pattern)
    measure_accuracy(detector, [lambda: (pattern, pattern[..., 0] > 0)])
    seen.append(
        calibration._sample([pattern], detector._backend().info.sizing, lambda *_: None)[0][0]
    )
    assert len(seen) == 3 and all(np.array_equal(one, seen[0]) for one in seen)


@pytest.mark.parametrize("shape", [(64, 1, 3, 3), (32, 1, 5, 5), (16, 672, 1, 1), (40,)])
def test_rounding_a_kernel_keeps_each_channel_s_sum_and_range(shape):
    exact = np.random.default_rng(0).normal(0, 80, shape).clip(-127, 127)
    rounded = round_keeping_sums(exact)
    error = (rounded - exact).reshape(len(exact), -1)
    assert (rounded == np.rint(rounded)).all() and np.abs(rounded).max() == 127
    assert np.abs(error).max() < 1 and np.abs(error.sum(1)).max() <= 0.5


def test_the_cpu_graph_s_kernels_keep_their_sums():
    graph = Graph.read(SHIPPED_MODEL)
    exact, stored = (Rewrite(one.proto).constants for one in (graph, graph.derive("int8", "cpu")))
    node = [node for node in graph.proto.graph.node if node.op_type == "Conv"][-2]
    integers, scales = (stored[f"{node.output[0]}/kernel/{part}"] for part in ("integers", "scale"))
    sums = exact[node.input[1]].sum((1, 2, 3)) / scales
    np.testing.assert_allclose(integers.sum((1, 2, 3)), sums, atol=0.51)


def test_rounding_breaks_ties_by_place_so_that_every_cpu_runs_one_model():
    rounded = round_keeping_sums(np.full((1, 400), 0.25, np.float32))
    assert rounded.tolist() == [[1] * 100 + [0] * 300]
