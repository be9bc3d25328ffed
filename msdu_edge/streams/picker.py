"""The sharpest frame of each stretch of time."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from msdu_edge.detector import BlurDetector
from msdu_edge.errors import InputError
from msdu_edge.parallel import threads_beside_decoding
from msdu_edge.result import BlurResult
from msdu_edge.settings import check_positive
from msdu_edge.streams.source import TimedFrame
from msdu_edge.streams.sources import open_source


@dataclass(frozen=True)
class Pick:
    """A frame, untouched, and its result."""

    frame: TimedFrame
    result: BlurResult


def best_frames(
    source: str | int | os.PathLike[str] | Iterable[TimedFrame],
    every: float | None = None,
    detector: BlurDetector | None = None,
    observe: Callable[[Pick], None] | None = None,
) -> Iterator[Pick]:
    """Yield the sharpest frame of each window as it ends. Only one frame is held meanwhile.

    Args:
        source: What `open_source` takes, or what it returns.
        every: The windows' length in seconds; by default the whole source is one window.
        detector: By default, one is opened for the job.
        observe: Called with every frame and its result, picked or not.
    """
    if every is not None:
        check_positive("every", every)
    with ExitStack() as opened:
        if isinstance(source, str | int | os.PathLike):
            source = opened.enter_context(open_source(source))
        detector = detector or opened.enter_context(BlurDetector(threads=threads_beside_decoding()))
        best, best_window = None, 0
        for frame in source:
            if not isinstance(frame, TimedFrame):
                raise InputError(
                    "best_frames takes a source: for arrays, rank detector.batch(frames)"
                )
            window = math.floor(frame.time / every + 1e-6) if every else 0
            if best and window != best_window:
                yield best
                best = None
            seen = Pick(frame, detector(frame.image))
            if observe:
                observe(seen)
            if best is None or _rank(seen.result) < _rank(best.result):
                best, best_window = seen, window
        if best:
            yield best


def _rank(result: BlurResult) -> tuple[bool, float, float]:
    # The score breaks ties, and decides alone for a model that gives no radius.
    return result.verdict == "unknown", result.radius, result.score
