"""The job of `pick`: from a source to a folder of its sharpest frames."""

import heapq
import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from msdu_edge._support.parallel import map_ahead
from msdu_edge._support.progress import Progress
from msdu_edge.cameras.footage import RANKED_MAP_LASTS, Footage
from msdu_edge.cameras.picker import Pick, judged, window_bests
from msdu_edge.cameras.picks_folder import PicksFolder
from msdu_edge.cameras.ranking import Ranking
from msdu_edge.detector import BlurDetector
from msdu_edge.errors import InputError, SourceError
from msdu_edge.media.images import read_pages
from msdu_edge.media.recorded import VideoSource
from msdu_edge.media.source import Source, TimedFrame

NO_PIXELS = np.zeros((0, 0, 3), np.uint8)


@dataclass(frozen=True)
class Wanted:
    """Which frames to save. docs/cameras.md describes each, as an option of `pick`."""

    every: float | None
    count: int | None
    min_gap: float | None
    keep_blurred: bool

    @property
    def needs_all(self) -> bool:
        """Whether no frame can be chosen until all have been judged."""
        return bool(self.count or (self.min_gap and not self.every))


@dataclass
class Picking:
    """If `stop` is set or the video turns out to be damaged, the picks cover what was read."""

    wanted: Wanted
    folder: PicksFolder
    detector: BlurDetector
    workers: int
    stop: threading.Event
    progress: Progress
    damage: SourceError | None = None
    _photos: dict[int, TimedFrame] = field(default_factory=dict)  # without their pixels

    def rows(self, source: Source, reopen: Callable[[], Source]) -> Iterator[dict[str, Any]]:
        """Save the picks, and yield the manifest's rows."""
        wanted, ranking = self.wanted, Ranking(self.wanted.keep_blurred)
        if wanted.needs_all and source.live:
            fix = "use --every" + (", and leave out --count" if wanted.count else "")
            raise InputError(f"{source.name} never ends: {fix}")

        def observe(pick: Pick) -> None:
            self.folder.seen.add(pick)
            self.progress("picking", pick.frame.index + 1, source.length)
            if wanted.needs_all:
                ranking.add(pick)
                if pick.frame.path:
                    self._photos[pick.frame.index] = replace(pick.frame, image=NO_PIXELS)

        def add(pick: Pick) -> dict[str, Any]:
            return self.folder.add(pick, pick.is_kept(wanted.keep_blurred))

        def described(pick: Pick) -> Pick:
            if not pick.is_kept(wanted.keep_blurred):
                return pick
            return Pick(pick.frame, footage.own_result(pick.frame, pick.result))

        footage = Footage(self.detector, RANKED_MAP_LASTS)
        seen = judged(self._frames(source), footage, self.workers, observe)
        streamed_gap = 0 if wanted.needs_all else wanted.min_gap or 0
        picks = window_bests(seen, wanted.every, streamed_gap, wanted.keep_blurred)
        if wanted.needs_all:
            left_out = [
                replace(pick, frame=replace(pick.frame, image=NO_PIXELS))
                for pick in picks
                if not pick.is_kept(wanted.keep_blurred)
            ]
            # Photos need no spreading out: each was taken on purpose.
            gap = wanted.min_gap or (0 if self._photos else None)
            chosen = self._again(reopen, ranking.choose(wanted.count, gap, wanted.every))
            picks = iter(heapq.merge(left_out, chosen, key=lambda pick: pick.frame.index))
        else:
            picks = map(described, picks)
        yield from map_ahead(add, picks, min(self.workers, 1))
        if not self.folder.seen.points:
            raise self.damage or SourceError(f"{source.name} gave no frames: check it")
        self.folder.plot()
        if self.damage:
            raise self.damage

    def _frames(self, source: Source) -> Iterator[TimedFrame]:
        try:
            while not self.stop.is_set():
                if frame := source.read(timeout=0.2):
                    yield frame
                elif not source.live:
                    return
        except SourceError as error:
            self.damage = error

    def _again(self, reopen: Callable[[], Source], chosen: set[int]) -> Iterator[Pick]:
        """Read the chosen frames a second time, since holding them all could fill the memory."""
        self.stop.clear()  # one signal ends the judging, and another the saving
        with ExitStack() as stack:
            if self._photos:
                frames: Iterator[TimedFrame] = (_read(self._photos[one]) for one in sorted(chosen))
            else:
                video = cast(VideoSource, stack.enter_context(reopen()))
                video.only, frames = chosen, self._frames(video)
            for count, frame in enumerate(itertools.islice(frames, len(chosen)), 1):
                self.progress("saving", count, len(chosen))
                yield Pick(frame, self.detector(frame.image))


def _read(frame: TimedFrame) -> TimedFrame:
    pages = read_pages(cast(Path, frame.path))
    return replace(frame, image=next(page.image for page in pages if page.number == frame.page))
