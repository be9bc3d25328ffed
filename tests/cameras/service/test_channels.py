"""How many cameras share the machine."""

import threading
from contextlib import ExitStack

import numpy as np
import pytest

from msdu_edge import BlurDetector
from msdu_edge._support import parallel
from msdu_edge.cameras import watcher
from msdu_edge.cameras.service import channels
from msdu_edge.cameras.service.config import Camera
from msdu_edge.media.live import LiveSource
from tests import scenes


def silent_cameras(count, monkeypatch):
    monkeypatch.setattr(channels, "usable_cores", lambda _: 2)
    monkeypatch.setattr(channels, "open_source", lambda *_: LiveSource("a", lambda _: iter(()), 1))
    with ExitStack() as stack:
        return channels.open_channels([Camera("a")] * count, 30, stack, print)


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
