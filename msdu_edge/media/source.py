"""What every source of frames offers."""

import ctypes
import math
import os
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from msdu_edge.errors import SourceError


@dataclass(frozen=True)
class TimedFrame:
    """A frame that the caller owns."""

    image: np.ndarray  # uint8 H×W×3 BGR
    time: float  # seconds: a file's own timestamp, or the time since a live source was opened
    index: int  # counts every frame received, dropped or not
    path: Path | None = None  # the photo, for a folder of frames
    page: int | None = None  # from 1, if that photo has several


class Source(ABC):
    """Iterate over it for frames, and close it when done."""

    live = False
    fps = 30.0
    length = 0  # the number of frames, where it is known
    dropped = 0  # frames that arrived but were never read
    waiting = False  # a camera is sending, but its frames must wait for a key frame
    stale = False  # a camera is decoding old frames, only for the sake of the next
    interval = 0.0  # seconds; a live source then gives frames no closer, and spares the work
    phase = 0.0  # the share of an interval by which it gives them later than other sources
    is_frugal = False  # it gives them in step with its key frames instead, which spares decoding
    last_key, key_gap = 0.0, math.inf  # a camera's latest key frame by `now`, and the usual gap
    threads = 2  # that decode a network camera
    errors: tuple[str, ...] = ()  # one message for each unreadable photo of a folder

    def __init__(self, name: str) -> None:
        self.name = name  # safe to print: it holds no password
        self._opened, self._forked = time.monotonic(), False
        OPENED.add(self)

    def read(self, timeout: float | None = None) -> TimedFrame | None:
        """The next frame, or None at the end. A live source also gives None after `timeout`."""
        if self._forked:
            raise SourceError(f"{self.name} was opened before a fork: open it again in the child")
        return self._read(timeout)

    def close(self) -> None:
        """Stop reading. Iteration ends."""
        if not self._forked:
            self._close()

    def now(self) -> float:
        """Seconds since the source was opened: the clock that stamps live frames."""
        return time.monotonic() - self._opened

    @property
    def due(self) -> float:
        """The time, by `now`, before which no frame is wanted."""
        return -math.inf

    def __iter__(self) -> Iterator[TimedFrame]:
        return iter(self.read, None)

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def _read(self, timeout: float | None) -> TimedFrame | None: ...

    @abstractmethod
    def _close(self) -> None: ...


def _after_fork() -> None:
    """A source's threads are gone and its connection is the parent's, so it is never freed."""
    for source in OPENED:
        source._forked = True
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(source))
    OPENED.clear()


OPENED: weakref.WeakSet[Source] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
