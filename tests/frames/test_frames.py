import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from msdu_edge import BlurDetector, MsduError
from msdu_edge.frames.arrays import HostFrame, Scale, as_frame
from msdu_edge.frames.resize import QUICK, SMOOTH, Sizing, fit
from tests import scenes
from tests.fake_gpu import DeviceArray

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
lengths = st.integers(1, 1500)


def noise(*shape):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape, np.uint8)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


SHIPPED = Sizing(320, QUICK)
FORMS = {
    "crop": lambda a: (np.pad(a, ((2, 3), (4, 1), (0, 0)))[2:-3, 4:-1], "bgr"),
    "reversed view": lambda a: (a[..., ::-1], "rgb"),
    "view of RGB": lambda a: (a[..., ::-1].copy()[..., ::-1], "bgr"),
    "strided": lambda a: (a.repeat(2, 1)[:, ::2], "bgr"),
    "upside-down view": lambda a: (a[::-1].copy()[::-1], "bgr"),
    "fortran": lambda a: (np.asfortranarray(a), "bgr"),
    "read-only": lambda a: (read_only(a), "bgr"),
    "bgrx": lambda a: (cv2.cvtColor(a, cv2.COLOR_BGR2BGRA), "bgr"),
    "rgba": lambda a: (cv2.cvtColor(a, cv2.COLOR_BGR2RGBA), "rgb"),
    "channels first": lambda a: (a.transpose(2, 0, 1).copy(), "bgr"),
    "unit float": lambda a: (a / 255, "bgr"),
    "half float": lambda a: ((a / 255).astype(np.float16), "bgr"),
    "float, with any fourth channel": lambda a: (np.dstack([a / 255, a[..., 0] * np.nan]), "bgr"),
    "uint16": lambda a: (a.astype(np.uint16) * 257, "bgr"),
    "int64": lambda a: (a.astype(np.int64), "bgr"),
}


@pytest.mark.parametrize("form", FORMS)
@settings(quick, max_examples=8)
@given(st.integers(5, 1100), st.integers(5, 1100))
def test_every_form_of_a_frame_gives_the_same_network_input(form, height, width):
    frame = noise(height, width, 3)
    np.testing.assert_array_equal(
        as_frame(*FORMS[form](frame)).fitted(SHIPPED), fit(frame, SHIPPED)
    )


@quick
@given(lengths, lengths)
def test_any_shape_gets_a_finite_answer_of_its_own_size(detector, height, width):
    result = detector(noise(height, width))
    assert result.map.shape == (height, width)
    assert result.map.min() >= 0 and result.map.max() <= 1
    assert 0 <= result.score <= 1 and result.radius >= 0


@pytest.mark.parametrize(("resize", "most"), [(SMOOTH, 1.3), (QUICK, 1.6)])
@quick
@given(st.integers(700, 4000), st.integers(700, 4000))
def test_the_resize_averages_fine_detail_away_as_area_sampling_does(resize, most, height, width):
    frame = noise(height, width)
    area = cv2.resize(frame, (320, 320), interpolation=cv2.INTER_AREA)
    assert 0.7 < fit(frame, Sizing(320, resize)).std() / area.std() < most


@pytest.mark.parametrize("shape", [(720, 1280), (1080, 1920), (1920, 1080), (2160, 3840)])
@pytest.mark.parametrize(("resize", "tolerance"), [(SMOOTH, 0.05), (QUICK, 0.25)])
def test_video_frames_keep_the_detail_that_area_sampling_does(shape, resize, tolerance):
    frame = cv2.GaussianBlur(noise(*shape), (0, 0), min(shape) / 1000)
    area = cv2.resize(frame, (320, 320), interpolation=cv2.INTER_AREA)
    for axis in (0, 1):
        ours, theirs = (
            np.diff(one.astype(int), axis=axis).std()
            for one in (fit(frame, Sizing(320, resize)), area)
        )
        assert ours == pytest.approx(theirs, rel=tolerance)


@quick
@given(st.integers(1, 320), st.integers(1, 320))
def test_a_small_frame_is_never_enlarged(height, width):
    frame = noise(height, width, 3)
    np.testing.assert_array_equal(fit(frame, SHIPPED)[:height, :width], frame)


def test_grey_equals_its_three_channel_form():
    grey = noise(700, 1000)
    for form in (grey, grey[..., None]):
        np.testing.assert_array_equal(
            as_frame(form).fitted(SHIPPED), fit(cv2.merge([grey] * 3), SHIPPED)
        )


def test_yuv_frames(detector):
    frame = scenes.half_blurred()
    luma, chroma = np.split(cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420), [400])
    nv12 = np.vstack([luma, chroma.reshape(2, -1).T.reshape(200, 480)])
    yuyv = np.dstack([luma, nv12[400:].repeat(2, 0)])
    for array, color in ((nv12, "nv12"), (yuyv, "yuyv")):
        assert np.abs(detector(array, color).map - detector(frame).map).mean() < 0.01


@pytest.mark.parametrize(
    ("frame", "color", "words"),
    [
        (None, "bgr", "None"),
        ("photo.jpg", "bgr", "cv2.imread"),
        (Image.new("RGB", (9, 9)), "bgr", "color='rgb'"),
        (noise(0, 9, 3), "bgr", "empty"),
        (noise(2, 9, 9, 3), "bgr", "batch"),
        (noise(9, 10, 2), "bgr", "yuyv"),
        (noise(10, 10, 3), "nv12", "nv12"),
        (noise(9, 9, 3), "hsv", "choose from"),
        (noise(9, 9) > 9, "bgr", "uint8"),
        (np.full((9, 9), np.nan), "bgr", "NaN"),
        (noise(9, 9) / 128 - 1, "bgr", "shift black"),
        (noise(9, 9) / 100, "bgr", "white="),
        (noise(9, 9).astype(np.float32), "bgr", "white="),
        (noise(9, 9).astype(np.int32) * 16, "bgr", "white="),
        (np.broadcast_to(np.uint8(0), (20000, 20000, 3)), "bgr", "limit"),
        (DeviceArray(noise(9, 9, 3)), "bgr", "backend='tensorrt'"),
    ],
)
def test_unclear_frames_are_refused_with_the_fix(detector, frame, color, words):
    with pytest.raises(MsduError, match=words):
        detector(frame, color)


SCALES = [
    ("u2", None, 65535),
    ("f4", None, 1),
    ("f8", 255, 255),
    ("u2", 1023, 1023),
    ("i4", 4095, 4095),
]


@quick
@given(st.sampled_from(SCALES), st.integers(1, 256))
def test_a_frame_s_content_never_changes_its_scale(scale, brightest):
    dtype, stated, white = scale
    frame = (noise(9, 9, 3).astype(int) % brightest).astype(np.uint8)
    wide = (frame * (white / 255)).round(0 if white > 255 else 9).astype(dtype)
    np.testing.assert_array_equal(as_frame(wide, "bgr", Scale(stated)).pixels, frame)


def test_twelve_bits_are_dark_with_one_warning_unless_white_is_stated(caplog):
    frame = (scenes.blurred() * (4095 / 255)).round().astype(np.uint16)
    with pickle.loads(pickle.dumps(BlurDetector(white=4095))) as told:
        radius = told(scenes.blurred()).radius  # uint8 is always 0 to 255
        assert told(frame).radius == told.batch([frame])[0].radius == radius
        assert told.measure(frame).radius == told.measure(scenes.blurred()).radius
        with pytest.raises(MsduError, match="outside 0 to 4095"):
            told(frame * 16)
    assert "white=" not in caplog.text
    with BlurDetector() as untold:
        assert [untold(frame // 16).verdict for _ in range(2)] == ["unknown"] * 2
    assert caplog.text.count("white=") == 1


def test_an_empty_crop_in_a_batch_is_unknown(detector):
    frame = scenes.blurred()
    crops = [frame, frame[9:9, :50], frame[:7, 9:9, 0], frame[:0, :0], frame]
    results = detector.batch(crops)
    assert [one.verdict for one in results] == ["blurred", *["unknown"] * 3, "blurred"]
    assert [one.mask.shape for one in results] == [crop.shape[:2] for crop in crops]


def test_a_batch_from_one_refilled_buffer(detector):
    def capture():
        buffer = scenes.sharp()
        yield buffer
        buffer[:] = scenes.blurred()
        yield buffer

    assert [result.verdict for result in detector.batch(capture())] == ["sharp", "blurred"]
    with pytest.raises(MsduError, match="several"):
        detector.batch(scenes.sharp())


@pytest.mark.parametrize("seed", range(20))
def test_floats_in_any_layout_are_rounded_and_packed_as_numpy_would(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.choice([1, 2, 5, 40], 2), rng.choice([1, 3, 4]))
    levels = rng.integers(-20, 276, shape)
    dtype, axes = rng.choice(["f4", "f8", ">f4"]), rng.permutation(3)
    stored = ((levels + rng.uniform(-0.4, 0.4, shape)) / 255).transpose(axes).astype(dtype, "C")
    step = rng.choice([1, -1])
    pixels = Scale().to_uint8(stored.transpose(np.argsort(axes))[::step, ::step])
    wanted = levels.clip(0, 255).astype(np.uint8)[::step, ::step]
    packed = HostFrame(pixels).packed().pixels
    np.testing.assert_array_equal(packed, wanted, strict=True)
    assert shape[2] == 1 or packed[0].flags.c_contiguous


@quick
@given(st.integers(2, 9), st.integers(2, 9), st.sampled_from([1, -1]), st.integers(0, 1))
def test_three_of_four_channels_are_read_in_place_but_never_past_the_end(rows, columns, step, skip):
    whole = noise(rows, columns, 4)
    pixels = whole[::step, :, skip : skip + 3]
    packed = HostFrame(pixels).packed()
    assert np.shares_memory(packed.pixels, whole) == (skip == 0)
    np.testing.assert_array_equal(packed.pixels[..., :3], pixels)
    np.testing.assert_array_equal(packed.luma(), cv2.cvtColor(pixels.copy(), cv2.COLOR_BGR2GRAY))
