"""Cameras and streams: the newest frame, with reconnection."""

import atexit
import logging
import math
import threading
from collections.abc import Callable, Iterator

import numpy as np

from msdu_edge.errors import MsduError
from msdu_edge.media.source import OPENED, Source, TimedFrame
from msdu_edge.media.thinning import ENOUGH

FIRST_RETRY, SLOWEST_RETRY = 0.25, 2.0  # seconds
CLOSING_WAIT = 0.5
LONGEST_KEY_FRAME_WAIT = 60.0
MOST_SHIFT = 0.1  # of an interval, by which each frame moves towards its source's phase

# What makes an image, or None for data that gave none; and the frame rate, or 0.
Arrival = tuple[Callable[[], np.ndarray] | None, float]
Connect = Callable[[Source], Iterator[Arrival]]

logger = logging.getLogger(__name__)


class LiveSource(Source):
    """A thread drains the connection, so that frames never queue behind a slow consumer.

    A source that is down, at the start or later, is tried again until it is closed. A snapshot
    URL, whose connections end after one frame, is thereby polled.
    """

    live = True

    def __init__(self, name: str, connect: Connect, timeout: float) -> None:
        super().__init__(name)
        self._connect, self._timeout = connect, timeout
        self._newest: TimedFrame | None = None
        self._received, self._last_time, self._slot = 0, 0.0, -math.inf
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name="msdu-edge source", daemon=True)
        self._thread.start()

    @property
    def due(self) -> float:
        if beat := self._beat:
            return self.last_key + beat * math.ceil((self._slot - self.last_key) / beat + 0.5)
        return self._slot + 0.75 * self.interval

    @property
    def _beat(self) -> float:
        """About an `interval`, and a whole part of the gap between key frames; or 0."""
        if self.is_frugal and 0 < self.interval < self.key_gap < math.inf:
            return self.key_gap / math.ceil(self.key_gap / (ENOUGH * self.interval))
        return 0

    def _read(self, timeout: float | None) -> TimedFrame | None:
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._closed.is_set(), timeout)
            frame, self._newest = self._newest, None
        return None if self._closed.is_set() else frame

    def _close(self) -> None:
        """Return promptly. A stalled connection is closed by its thread when it times out."""
        self._closed.set()
        with self._changed:
            self._changed.notify_all()
        self._thread.join(CLOSING_WAIT)

    def _follow(self) -> None:
        delay = FIRST_RETRY
        while not self._closed.is_set():
            before, cause = (
                self._received,
                f"no frames from {self.name}: check its address and login",
            )
            try:
                self._drain()
            except Exception as error:  # another library's text may hold the password
                cause = str(error) if isinstance(error, MsduError) else cause
            self.waiting, self.stale, count = False, False, self._received - before
            if count != 1:  # by the time it is read, a dead camera's last frame is stale
                self._offer(None)
            if not count and delay == FIRST_RETRY and not self._closed.is_set():
                logger.warning("%s. Retrying", cause)
            delay = FIRST_RETRY if count else min(2 * delay, SLOWEST_RETRY)
            self._closed.wait(delay)

    def _drain(self) -> None:
        for image, fps in self._connect(self):
            if self._closed.is_set():
                return
            if image is not None:
                self.fps, self._last_time = fps if 0 < fps <= 1000 else Source.fps, self.now()
                if self._is_due(self._last_time):
                    self._offer(TimedFrame(image(), self._last_time, self._received))
                self._received += 1
            # Last, so that whoever sees the wait end finds the frame that ended it.
            self.waiting = image is None and self.now() - self._last_time < LONGEST_KEY_FRAME_WAIT

    def _is_due(self, time: float) -> bool:
        """Keep to one frame an `interval` on average, though frames come a little early or late."""
        if self.stale or time < self.due:
            return False
        if self._beat:
            self._slot = time
            return True
        self._slot = max(self._slot + self.interval, time - 0.25 * self.interval)
        if self.interval:  # cameras that start or stall together would queue for the detector
            late = (self._slot / self.interval - self.phase + 1e-6) % 1 - 1e-6
            self._slot -= min(late, MOST_SHIFT) * self.interval
        return True

    def _offer(self, frame: TimedFrame | None) -> None:
        with self._changed:
            self.dropped += self._newest is not None
            self._newest = frame
            self._changed.notify_all()


@atexit.register
def _finish_readers() -> None:
    """Wait for each thread: one that leaves a decoder as Python shuts down aborts the process."""
    sources = [source for source in OPENED if isinstance(source, LiveSource)]
    for source in sources:
        source._closed.set()
    for source in sources:
        source._thread.join(2 * source._timeout + 1)
