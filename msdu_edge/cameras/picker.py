"""The sharpest frame of each stretch of time."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from msdu_edge._support.checks import check_positive
from msdu_edge._support.parallel import map_ahead, share_cores
from msdu_edge.cameras.footage import Footage, Job
from msdu_edge.detector import BlurDetector
from msdu_edge.errors import InputError
from msdu_edge.media.source import TimedFrame
from msdu_edge.media.sources import open_source
from msdu_edge.result import BlurResult

SLACK = 1e-6  # for times that were rounded


@dataclass(frozen=True)
class Pick:
    """A frame, untouched, and its result."""

    frame: TimedFrame
    result: BlurResult

    @property
    def is_usable(self) -> bool:
        """Whether anything in it is sharp."""
        return self.result.verdict in ("sharp", "partial")

    def is_kept(self, keep_blurred: bool) -> bool:
        """Whether it may be saved."""
        return keep_blurred or self.is_usable


def best_frames(
    source: str | int | os.PathLike[str] | Iterable[TimedFrame],
    every: float | None = None,
    detector: BlurDetector | None = None,
    observe: Callable[[Pick], None] | None = None,
) -> Iterator[Pick]:
    """Yield the sharpest frame of each window as it ends. Only a few frames are held.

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
        workers, threads = share_cores(None, getattr(source, "live", True))
        judge = detector or opened.enter_context(BlurDetector(threads=threads))
        footage = Footage(judge)
        yield from window_bests(judged(source, footage, 0 if detector else workers, observe), every)


def judged(
    frames: Iterable[TimedFrame],
    footage: Footage,
    workers: int,
    observe: Callable[[Pick], None] | None = None,
) -> Iterator[Pick]:
    """Each frame with its result, which `workers` threads work out ahead."""

    def planned(frame: TimedFrame) -> Job:
        if not isinstance(frame, TimedFrame):
            raise InputError("best_frames takes a source: for arrays, rank detector.batch(frames)")
        return footage.plan(frame)

    for job, done in map_ahead(lambda job: (job, footage.work(job)), map(planned, frames), workers):
        pick = Pick(job.frame, footage.finish(job, done))
        if observe:
            observe(pick)
        yield pick


def window_of(time: float, every: float | None) -> int:
    """The number of the window that holds `time`."""
    return math.floor(time / every + SLACK) if every else 0


def window_bests(
    picks: Iterable[Pick], every: float | None, gap: float = 0, keep_blurred: bool = False
) -> Iterator[Pick]:
    """Each window's sharpest usable frame, if it has one, `gap` seconds or more after the last.

    A window whose usable frames all lie within the gap gives nothing.
    """
    earliest = -math.inf
    for _, window in itertools.groupby(picks, lambda pick: window_of(pick.frame.time, every)):
        best: Pick | None = None
        any_usable = False
        for seen in window:
            any_usable |= seen.is_usable
            if seen.frame.time >= earliest and (best is None or _merit(seen) > _merit(best)):
                best = seen
        if best and best.is_usable == any_usable:
            if best.is_kept(keep_blurred):
                earliest = best.frame.time + gap - SLACK
            yield best


def _merit(pick: Pick) -> tuple[bool, float]:
    return pick.is_usable, pick.result.sharpness
