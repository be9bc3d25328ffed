"""How many cameras share the machine."""

import threading
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from msdu_edge import BlurDetector
from msdu_edge._support import parallel
from msdu_edge.cameras import load, watcher
from msdu_edge.cameras.service import channels
from msdu_edge.cameras.service.config import Camera
from msdu_edge.media.live import LiveSource
from msdu_edge.media.source import TimedFrame
from tests import scenes


def silent_cameras(count, monkeypatch, **settings):
    monkeypatch.setattr(channels, "usable_cores", lambda _: 2)
    monkeypatch.setattr(channels, "open_source", lambda *_: LiveSource("a", lambda _: iter(()), 1))
    with ExitStack() as stack:
        return channels.open_channels([Camera("a", **settings)] * count, 30, stack, print)


@pytest.mark.parametrize(("count", "threads"), [(1, 2), (16, 1)])
def test_many_cameras_take_fewer_threads(count, threads, monkeypatch):
    monkeypatch.setattr(parallel, "usable_cores", lambda: 2)
    opened = silent_cameras(count, monkeypatch)
    assert {one.source.threads for one in opened} == {threads}
    assert channels.judging_threads(opened, None) == (0, threads)
    assert channels.judging_threads(opened, 3) == (0, 3)


def test_cameras_that_start_or_stall_together_come_to_take_turns(monkeypatch):
    sources = [one.source for one in silent_cameras(16, monkeypatch)]
    for start in (0.3, 17):
        times = start + np.arange(300) / 20
        given = np.array([[source._is_due(time) for time in times] for source in sources])
        assert given[:, 0].all() and given[:, 100:].sum(0).max() <= 2
        for row in given:
            assert np.diff(times[row]).max() < sources[0].interval + 0.051
            assert abs(row[100:].sum() - 10 / sources[0].interval) <= 1


@pytest.fixture
def work(monkeypatch):
    """Lets some seconds pass on two cores, of which `cores` are busy, while channels are polled."""
    clock = SimpleNamespace(wall=0.0, cpu=0.0)
    clocks = SimpleNamespace(monotonic=lambda: clock.wall, process_time=lambda: clock.cpu)
    monkeypatch.setattr(load, "time", clocks)
    monkeypatch.setattr(load, "usable_cores", lambda _: 2)

    def run(opened, seconds, cores):
        for _ in range(seconds):
            clock.wall, clock.cpu = clock.wall + 1, clock.cpu + cores
            for channel in opened:
                channel.next_frame()
        return {(one.source.interval, one.source.is_frugal) for one in opened}

    return run


def test_busy_cores_slow_many_cameras_until_they_are_free_again(work, monkeypatch):
    opened = silent_cameras(16, monkeypatch)
    assert work(opened, 20, 1.3) == {(0.5, False)}
    assert work(opened, 60, 1.9) == work(opened, 60, 1.3) == {(0.8, True)}
    opened[0].hurry()
    assert work(opened[:1], 1, 1.9) == {(0.1, False)}
    assert work(opened[1:], 60, 0.8) == {(0.5, False)}


@pytest.mark.parametrize(("count", "rate", "interval"), [(16, 4, 0.25), (2, None, 1 / 16)])
def test_a_chosen_rate_and_a_few_cameras_are_never_slowed(work, monkeypatch, count, rate, interval):
    opened = silent_cameras(count, monkeypatch, max_fps=rate)
    assert work(opened, 20, 2) == {(interval, False)}


@pytest.mark.parametrize(("cores", "maps"), [(1, 8), (2, 2)])
def test_busy_cores_share_maps_and_still_see_blur_at_once(work, monkeypatch, cores, maps):
    channel = silent_cameras(16, monkeypatch)[0]
    work([channel], 2, cores)
    images = [scenes.sharp()] * 4 + [scenes.blurred()] * 4
    frames = (TimedFrame(image, 0.4 * index, index) for index, image in enumerate(images))
    channel.source.read = lambda timeout: next(frames)
    with BlurDetector(backend="onnxruntime") as detector:
        backend, runs = detector._backend(), []
        forward = backend.forward
        monkeypatch.setattr(backend, "forward", lambda pixels: runs.append(1) or forward(pixels))
        rounds = watcher.watch([channel], detector, 0, threading.Event())
        verdicts = [next(rounds)[0].latest[1].verdict for _ in images]
    assert verdicts == ["sharp"] * 4 + ["blurred"] * 4 and len(runs) == maps


def test_freed_memory_is_released_while_watching(tmp_path, monkeypatch):
    watcher.release_memory()
    stop = threading.Event()
    monkeypatch.setattr(watcher, "RELEASE_EVERY", 0)
    monkeypatch.setattr(watcher, "release_memory", stop.set)
    clip = scenes.write_video(tmp_path / "a.mp4", [scenes.sharp()] * 2)
    with ExitStack() as stack, BlurDetector() as detector:
        opened = channels.open_channels([Camera(str(clip))], 30, stack, print)
        list(watcher.watch(opened, detector, 0, stop))
    assert stop.is_set()
