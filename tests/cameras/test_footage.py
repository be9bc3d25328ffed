"""A recording's frames share maps, and still get the answers of a full call."""

from pathlib import Path

import pytest

from msdu_edge import BlurDetector
from msdu_edge.cameras.footage import RANKED_MAP_LASTS, WATCHED_MAP_LASTS, Footage
from msdu_edge.cameras.picker import judged
from msdu_edge.media.source import TimedFrame
from tests import footage, scenes


@pytest.fixture
def counted(monkeypatch):
    """A detector, and a list with an entry for each run of its mapper."""
    with BlurDetector(backend="onnxruntime") as detector:
        backend, runs = detector._backend(), []
        forward = backend.forward
        monkeypatch.setattr(backend, "forward", lambda pixels: runs.append(1) or forward(pixels))
        yield detector, runs


def timed(images, path=None):
    return [TimedFrame(image, index / 30, index, path) for index, image in enumerate(images)]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("lasts", "maps"), [(WATCHED_MAP_LASTS, 5), (RANKED_MAP_LASTS, 2)])
def test_a_second_of_steady_footage_takes_few_maps(counted, detector, workers, lasts, maps):
    shared, runs = counted
    images = [image for _, image in footage.film(scenes.sharp(), [(1, footage.still)], fps=30)]
    picks = list(judged(timed(images), Footage(shared, lasts), workers))
    assert len(runs) == maps
    for pick, wanted in zip(picks, detector.batch(images), strict=True):
        assert pick.result.verdict == wanted.verdict
        assert pick.result.radius == pytest.approx(wanted.radius, rel=0.03)


def test_a_change_of_blur_or_size_is_mapped_at_once(detector):
    images = [scenes.sharp(), scenes.blurred(), scenes.half_blurred(), scenes.sharp()[:300]]
    picks = judged(timed(images), Footage(detector, 1), 2)
    for pick, wanted in zip(picks, detector.batch(images), strict=True):
        assert (pick.result.verdict, pick.result.score) == (wanted.verdict, wanted.score)
        assert pick.result.shape == wanted.shape


def test_frames_are_on_the_detector_s_scale():
    frames = timed([scenes.sharp().astype("uint16") * 4] * 2)
    picks = judged(frames, Footage(BlurDetector(white=1023), 1), 0)
    assert [pick.result.verdict for pick in picks] == ["sharp"] * 2


@pytest.mark.parametrize(("lasts", "path"), [(0, None), (1, Path("photo.jpg"))])
def test_photos_and_overlays_have_their_own_maps(counted, lasts, path):
    detector, runs = counted
    list(judged(timed([scenes.sharp()] * 4, path), Footage(detector, lasts), 0))
    assert len(runs) == 4


def test_only_a_result_with_a_shared_map_is_made_again(counted):
    detector, runs = counted
    shared = Footage(detector, 1)
    own, lent = judged(timed([scenes.sharp()] * 2), shared, 0)
    assert shared.own_result(own.frame, own.result) is own.result and len(runs) == 1
    assert shared.own_result(lent.frame, lent.result) is not lent.result and len(runs) == 2
