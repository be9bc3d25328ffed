"""Judging every frame of some footage, with the mapper on only a few of them."""

import math
import weakref
from typing import NamedTuple

from msdu_edge.backends.base import Gauged, Pass
from msdu_edge.detector import BlurDetector, backend_of, frame_of, result_of
from msdu_edge.media.source import TimedFrame
from msdu_edge.result import BlurResult

WATCHED_MAP_LASTS, RANKED_MAP_LASTS, FRUGAL_MAP_LASTS = 0.19, 0.49, 3.0  # seconds
MOST_CHANGE = 0.2  # of the radius, since the frame that was mapped


class Job(NamedTuple):
    """A frame, and whether the mapper is to see it."""

    frame: TimedFrame
    is_mapped: bool


class Footage:
    """The gauge reads each frame. A map serves the next few too, unless the blur changes.

    Call `plan` and `finish` in the frames' order, and `work` between them from any thread. With no
    `map_lasts`, and on a GPU, where it costs little, every frame has its own map.
    """

    def __init__(self, detector: BlurDetector, map_lasts: float = 0) -> None:
        self._detector, self._lasts = detector, map_lasts if detector.device == "cpu" else 0
        self._due = -math.inf
        self._mapped: Pass | None = None
        self._lent: weakref.WeakSet[BlurResult] = weakref.WeakSet()

    def plan(self, frame: TimedFrame) -> Job:
        """Photos are always mapped, because each may show anything."""
        if is_mapped := not self._lasts or bool(frame.path) or frame.time >= self._due:
            self._due = frame.time + self._lasts
        return Job(frame, is_mapped)

    def result(self, frame: TimedFrame) -> BlurResult:
        """All three steps."""
        job = self.plan(frame)
        return self.finish(job, self.work(job))

    def own_result(self, frame: TimedFrame, result: BlurResult) -> BlurResult:
        """A result that `finish` gave, made again if its map is another frame's."""
        return self._detector(frame.image) if result in self._lent else result

    def work(self, job: Job) -> Pass | Gauged:
        """Run the networks."""
        backend, frames = backend_of(self._detector), [frame_of(self._detector, job.frame.image)]
        return backend.run(frames)[0] if job.is_mapped else backend.gauged(frames)

    def finish(self, job: Job, done: Pass | Gauged) -> BlurResult:
        """The frame's result, from what `work` gave."""
        if isinstance(done, Gauged):
            backend, last = backend_of(self._detector), self._mapped
            if last and last.overview and last.overview.shape == job.frame.image.shape[:2]:
                (lent,) = backend.judged(done, [last.overview])
                was, now = last.answer, lent.answer
                if now.verdict == was.verdict and math.isclose(
                    now.radius, was.radius, rel_tol=MOST_CHANGE
                ):
                    self._lent.add(result := result_of(self._detector, lent))
                    return result
            frames = [frame_of(self._detector, job.frame.image)]
            (done,) = backend.judged(done, backend.overviews(frames))
        self._mapped = done
        return result_of(self._detector, done)
