"""Which of a live camera's packets are decoded, on a made-up clock."""

import itertools
import math
import threading
from contextlib import closing
from fractions import Fraction
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from msdu_edge import open_source
from msdu_edge.media.live import LiveSource
from msdu_edge.media.thinning import thinned
from msdu_edge.media.video import Video
from tests.media.test_videos import encode, pan

FPS = 20


def decoded(interval, key_every, cost=0.0, clock_rate=1.0, extra_key=0):
    """The indices that are decoded in a minute, and the worst delay, if each takes `cost`."""
    clock = SimpleNamespace(time=0.0, interval=interval, due=-math.inf, is_frugal=False)
    clock.now = lambda: clock.time

    def packets():
        for index in range(60 * FPS):
            clock.time = max(clock.time, clock_rate * index / FPS)
            is_key = index % key_every == 0 or index == extra_key
            yield SimpleNamespace(dts=index, time_base=Fraction(1, FPS), is_keyframe=is_key)

    indices, delay = [], 0
    for packet in filter(None, thinned(packets(), clock, itertools.count(1).__next__)):
        indices.append(packet.dts)
        clock.time += cost
        delay = max(delay, clock.time - clock_rate * packet.dts / FPS)
    return indices, delay


@pytest.mark.parametrize(("interval", "key_every"), [(0, 1), (0, 20), (0.5, 20), (1, 50)])
def test_all_are_decoded_where_key_frames_are_too_rare(interval, key_every):
    assert decoded(interval, key_every, cost=0.04)[0] == list(range(1200))


def test_key_frames_alone_are_decoded_where_they_suffice():
    assert decoded(1, 20)[0] == [*range(60), *range(60, 1200, 20)]


def test_one_extra_key_frame_changes_nothing():
    assert decoded(1, 200, extra_key=410)[0] == list(range(1200))


def test_a_slow_decoder_stays_close_behind_and_skips_only_to_key_frames():
    indices, delay = decoded(0.5, 50, cost=0.1)
    assert delay < 1.2 and all(index % 50 == 0 or index - 1 in indices for index in indices)


def test_a_camera_whose_clock_runs_slow_is_mostly_decoded():
    assert len(decoded(0.5, 50, clock_rate=1.05)[0]) > 1000


@pytest.mark.parametrize(
    ("fps", "cost", "interval"), [(15, 0.06, 1), (5, 0.12, 2), (20, 0.045, 0.5), (20, 0.005, 0.5)]
)
def test_waiting_packets_never_starve_a_camera_whose_decoder_can_keep_up(fps, cost, interval):
    with LiveSource("a", lambda _: iter(()), 1) as source:
        pass  # its thread has ended, and its schedule is left
    clock, given = SimpleNamespace(time=0.0), []
    source.now, source.interval = lambda: clock.time, interval

    def packets():
        for index in range(60 * fps):
            clock.time, is_key = max(clock.time, index / fps), index % (10 * fps) == 0
            yield SimpleNamespace(dts=index, time_base=Fraction(1, fps), is_keyframe=is_key)

    for _ in filter(None, thinned(packets(), source, itertools.count(1).__next__)):
        clock.time += cost
        given += [clock.time] * source._is_due(clock.time)
    assert len(given) > 0.95 * 60 / interval and np.diff(given).max() < 1.3 * interval


def frugal(keys, interval):
    """The indices that are decoded, and those that are given, from a camera with these keys."""
    with LiveSource("a", lambda _: iter(()), 1) as source:
        pass
    clock, kept, given = SimpleNamespace(time=0.0), [], []
    source.now, source.interval, source.is_frugal = lambda: clock.time, interval, True

    def packets():
        for index in range(30 * FPS):
            clock.time = 0.3 + index / FPS
            yield SimpleNamespace(dts=index, time_base=Fraction(1, FPS), is_keyframe=index in keys)

    for packet in filter(None, thinned(packets(), source, itertools.count(1).__next__)):
        kept.append(packet.dts)
        given += [packet.dts] * source._is_due(clock.time + 0.005)
    return kept, given


def test_a_frugal_camera_is_judged_in_step_with_its_key_frames():
    kept, given = frugal(range(0, 600, 50), 0.8)
    assert [index for index in given if 300 <= index <= 400] == [300, 317, 334, 350, 367, 384, 400]
    assert [index for index in kept if 300 <= index <= 350] == [*range(300, 335), 350]


@pytest.mark.parametrize("seed", range(10))
def test_a_frugal_camera_outlasts_key_frames_that_come_early_or_late(seed):
    rng = np.random.default_rng(seed)
    keys = {0, *np.cumsum(rng.choice([50, 50, 50, 23, 170], 30)).tolist()}
    kept, given = frugal(keys, 0.8)
    assert all(index in keys or index - 1 in kept for index in kept)
    assert np.diff([*given, 600]).max() <= 1.5 * 0.88 * FPS


def paced(packets, interval):
    """The packets as they arrive, and a source that wants a frame every `interval`."""
    clock = SimpleNamespace(interval=interval, is_frugal=False)

    def arriving():
        for packet in packets:
            time = float(packet.dts * packet.time_base)
            clock.now, clock.due = time.__float__, math.ceil(time / interval) * interval
            yield packet

    return arriving(), clock


def test_packets_wait_until_a_frame_is_wanted_and_a_key_frame_spares_them():
    keys = (0, 20, 40, 60, 80, 140)
    packets, clock = paced(
        (
            SimpleNamespace(dts=index, time_base=Fraction(1, FPS), is_keyframe=index in keys)
            for index in range(141)
        ),
        0.5,
    )
    kept = {
        one.dts: clock.stale
        for one in filter(None, thinned(packets, clock, itertools.count(1).__next__))
    }
    assert list(kept) == [*range(51), *range(60, 71), *range(80, 131), 140]
    assert [index for index, stale in kept.items() if not stale] == list(range(0, 141, 10))


def test_a_stale_frame_is_not_given():
    def connect(source):
        for source.stale, level in ((True, 1), (False, 2), (True, 3)):
            yield partial(np.full, (8, 8, 3), level, np.uint8), 0
        arrived.set()
        done.wait()

    arrived, done = threading.Event(), threading.Event()
    with LiveSource("a", connect, 1) as source:
        arrived.wait(30)
        frame = source.read(0)
        done.set()
    assert frame.image.max() == 2 and not source.dropped


@pytest.mark.parametrize(("threads", "interval"), [(1, 0.72), (2, 0.72), (1, 1.5)])
@pytest.mark.parametrize(
    ("codec", "options", "is_thinned"),
    [
        ("libx264", {}, True),
        ("libx264", {"x264-params": "open-gop=1:b-adapt=0"}, True),
        ("libx265", {}, True),
        ("libx264", {"bf": "0", "intra-refresh": "1"}, False),
    ],
)
def test_frames_are_exact_though_others_are_left_out(
    tmp_path, threads, interval, codec, options, is_thinned
):
    def prepare(stream):
        stream.codec_context.options.update(options)

    path = encode(tmp_path / "a.mp4", pan() * 2, codec, prepare=prepare)
    whole = {round(frame.time, 3): frame.image for frame in open_source(path)}
    with closing(Video(str(path), "a", live=SimpleNamespace(threads=threads))) as video:
        packets = thinned(*paced(video.packets, interval), lambda: video.key_frames)
        frames = (one for one in video.frames(packets) if not isinstance(one, str))
        kept = {round(video.time(frame), 3): video.image(frame) for frame in frames}
    assert max(kept) > 10 and (np.diff(list(kept)).max() > 0.11) == is_thinned
    assert all(np.array_equal(image, whole[time]) for time, image in kept.items())
