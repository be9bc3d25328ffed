"""What only a real GPU can show. `python -m benchmarks.gpu` runs these, as does `pytest --gpu`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from benchmarks.gpu_steps import GpuArray, pinned
from msdu_edge import BlurDetector
from msdu_edge.backends.base import SAMPLING_TOLERANCE
from msdu_edge.backends.tensorrt import driver
from msdu_edge.diagnosis.self_test import exercise
from msdu_edge.frames.arrays import as_frame
from msdu_edge.frames.sites import find_sites
from msdu_edge.media.images import write_image
from msdu_edge.model.graph import Graph
from msdu_edge.model.info import SHIPPED_MODEL
from tests import scenes
from tests.commands import ROOT, cli, output_of

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("needs a PyTorch with CUDA")
    return module


def test_doctor_passes_fp32_and_the_rest():
    report = cli("doctor", "--test").stdout
    assert "PASS  tensorrt int8" in report and "FAIL" not in report


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_kernels_and_a_full_batch_agree_with_the_cpu(precision):
    with BlurDetector(None, "tensorrt", precision) as detector:
        exercise(detector._backend(), Graph.read(SHIPPED_MODEL).probe)


@pytest.mark.parametrize(
    "shape", [(33, 321, 3), (240, 2563, 4), (1080, 1920, 3), (1279, 961, 1), (2160, 3840, 3)]
)
def test_the_kernels_sample_noise_as_the_cpu_does(shape):
    frame = as_frame(np.random.default_rng(0).integers(0, 256, shape, np.uint8)[::-1], "bgr")
    with BlurDetector(backend="tensorrt") as detector:
        fitted, sites = detector._backend().sampled(frame)
        error = fitted.astype(int) - frame.fitted(detector._backend().info.sizing)
    assert np.abs(error).max() <= SAMPLING_TOLERANCE and error.std() < 0.6
    np.testing.assert_equal(sites, find_sites(frame.luma()))


def test_real_pictures_get_the_cpu_s_answers(detector):
    frames = [scenes.large(1080, 1920), scenes.half_blurred(), scenes.streaked(), scenes.flat()]
    with BlurDetector(backend="tensorrt") as on_gpu:
        for ours, wanted in zip(on_gpu.batch(frames), detector.batch(frames), strict=True):
            assert (ours.verdict, ours.cause) == (wanted.verdict, wanted.cause)
            assert ours.radius == pytest.approx(wanted.radius, rel=0.05, nan_ok=True)
            assert np.abs(ours.map - wanted.map).mean() < 0.02


def test_a_frame_gives_one_answer_wherever_it_lies():
    frame = scenes.large(1080, 1920)
    with BlurDetector(backend="tensorrt") as detector, ExitStack() as cleanup:
        cleanup.enter_context(driver.Context().current())
        expected, planar = detector(frame), np.ascontiguousarray(frame.transpose(2, 0, 1))
        for one in (pinned(detector, frame), planar, GpuArray(frame, cleanup)):
            np.testing.assert_array_equal(detector(one).map, expected.map)
            assert (
                detector(one).region((0, 0, 300, 300)).radius
                == expected.region((0, 0, 300, 300)).radius
            )


def test_serving_outlasts_device_wide_waits_in_another_thread():
    context, done = driver.Context(), threading.Event()

    def wait_again_and_again():
        with context.current():
            while not done.wait(0.001):
                driver.call("cuCtxSynchronize")

    with BlurDetector(backend="tensorrt") as detector, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(wait_again_and_again)
        try:
            results = [detector.batch([scenes.blurred()] * size) for size in (1, 1, 2, 2, 1, 1)]
        finally:
            done.set()
        waiting.result()
    assert {one.verdict for batch in results for one in batch} == {"blurred"}


def test_a_tensor_that_a_side_stream_is_still_writing(torch):
    source = torch.from_numpy(scenes.blurred()).cuda()
    tensor = torch.zeros_like(source)
    torch.cuda.synchronize()
    with BlurDetector(backend="tensorrt") as detector, torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        tensor.copy_(source)
        assert detector(tensor).verdict == "blurred"


def test_a_cupy_array_that_a_side_stream_is_still_writing():
    cupy = pytest.importorskip("cupy")
    source = cupy.asarray(scenes.blurred())
    array = cupy.zeros_like(source)
    dawdle = cupy.RawKernel(
        'extern "C" __global__ void f() { for (long t = clock64(); clock64() - t < 1e9;); }', "f"
    )
    cupy.cuda.runtime.deviceSynchronize()
    with BlurDetector(backend="tensorrt") as detector, cupy.cuda.Stream(non_blocking=True):
        dawdle((1,), (1,), ())
        cupy.copyto(array, source)
        assert detector(array[::-1, 8:]).verdict == "blurred"


def test_a_torch_app_shares_the_gpu_and_its_tensors(torch):
    frame = scenes.half_blurred()
    tensor = torch.from_numpy(frame).cuda()
    with BlurDetector(backend="tensorrt") as detector:
        expected = detector(frame).map
        torch.randn(2048, 2048, device="cuda").square().sum()
        out = torch.empty(frame.shape[:2], device="cuda")
        np.testing.assert_array_equal(detector(tensor, map_out=out).map, expected)
        np.testing.assert_array_equal(detector(tensor.permute(2, 0, 1).contiguous()).map, expected)
    np.testing.assert_allclose(out.cpu().numpy(), expected, atol=1e-3)


def test_an_app_s_own_context_is_used_and_left_current():
    device = driver.find_gpu().device
    takes_parameters = "ctxCreateParams" in str(driver.api().cuCtxCreate.__doc__)  # from CUDA 13
    context = driver.call("cuCtxCreate", *([None] if takes_parameters else []), 0, device)
    try:
        with BlurDetector(backend="tensorrt") as detector:
            assert detector(scenes.blurred()).verdict == "blurred"
            assert int(driver.call("cuCtxGetCurrent")) == int(context)
        del detector
    finally:
        driver.call("cuCtxDestroy", context)


def test_the_pycuda_example(tmp_path):
    pytest.importorskip("pycuda")
    write_image(tmp_path / "photo.png", scenes.blurred())
    assert output_of(ROOT / "examples/pycuda_frames.py", tmp_path / "photo.png").startswith(
        "blurred"
    )
