from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msdu_edge import BlurMonitor, MsduError
from tests import scenes


def seen(verdict="sharp", score=0.0, radius=1.0):
    return SimpleNamespace(verdict=verdict, score=score, radius=radius, cause=None, shape=(9, 9))


SHARP, BLURRED, DARK = seen(), seen("blurred", 1, 12), seen("unknown", 0, np.inf)


def play(script, fps=10, monitor=None):
    """Each part of `script` is (seconds, a result or a function of time that gives one)."""
    monitor, events, index = monitor or BlurMonitor(), [], 0
    for seconds, result in script:
        for _ in range(round(seconds * fps)):
            now = index / fps
            events += monitor.update(result(now) if callable(result) else result, now)
            index += 1
    return [(event.event, round(event.time, 1)) for event in events]


@pytest.mark.parametrize("fps", [0.2, 1, 30])
def test_one_bad_frame_raises_nothing_and_a_loss_of_focus_raises_one_alarm(fps):
    script = [(10, SHARP), (1 / fps, BLURRED), (10 - 1 / fps, SHARP), (10, BLURRED), (20, SHARP)]
    assert play(script, fps) == [("blur_started", 20), ("blur_ended", 30)]


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**31))
def test_flicker_neither_raises_nor_splits_an_alarm(seed):
    rng = np.random.default_rng(seed)

    def mostly(usual):
        return lambda _: usual if rng.random() < 0.85 else rng.choice([SHARP, BLURRED, DARK])

    events = play([(20, mostly(SHARP)), (10, mostly(BLURRED)), (10, mostly(SHARP))], 30)
    assert [name for name, _ in events] == ["blur_started", "blur_ended"]
    assert [time for _, time in events] == pytest.approx([20, 30], abs=1)


def test_a_radius_near_the_threshold_ends_an_alarm_only_slowly():
    just, nearly = seen("blurred", 1, 3.1), seen("sharp", 0, 2.8)
    assert play([(3, just), (5, nearly), (3, just)]) == [("blur_started", 0)]
    assert play([(3, just), (12, nearly)]) == [("blur_started", 0), ("blur_ended", 3)]


def test_view_and_source():
    script = [(3, SHARP), (4, DARK), (3, SHARP), (2, None), (1, SHARP), (9, None), (1, SHARP)]
    assert play(script) == [
        ("view_lost", 3),
        ("view_back", 7),
        ("source_lost", 12.9),
        ("source_back", 22),
    ]


def test_a_slow_drift_is_never_learnt_as_normal():
    monitor = BlurMonitor()
    script = [(60, SHARP), (7200, lambda time: seen(radius=1 + time / 2000)), (30, SHARP)]
    assert [name for name, _ in play(script, 1, monitor)] == ["drift_started", "drift_ended"]
    assert monitor.usual_radius == 1
    assert play([(30, seen(radius=5))], monitor=BlurMonitor(usual_radius=1)) == [
        ("drift_started", 0)
    ]


def test_a_region_is_watched_alone(detector):
    script = [(3, detector(scenes.half_blurred()))]
    assert play(script) == []
    assert play(script, monitor=BlurMonitor(region=(280, 0, 480, 400))) == [("blur_started", 0)]
    with pytest.raises(MsduError, match="outside"):
        play(script, monitor=BlurMonitor(region=(900, 0, 950, 50)))


@pytest.mark.parametrize("time", [4, np.nan])
def test_time_must_not_go_back(time):
    monitor = BlurMonitor()
    monitor.update(SHARP, 5)
    with pytest.raises(MsduError, match="monotonic"):
        monitor.update(SHARP, time)


def test_a_frame_stamped_just_before_a_silence_ends_it():
    monitor = BlurMonitor()
    monitor.update(SHARP, 0)
    assert [event.event for event in monitor.update(None, 6)] == ["source_lost"]
    assert [(one.event, one.time) for one in monitor.update(SHARP, 5.99)] == [("source_back", 6)]
