"""Following many sources with one detector."""

import ctypes
import logging
import math
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msdu_edge._support.parallel import map_ahead
from msdu_edge.cameras.events import Event
from msdu_edge.cameras.footage import FRUGAL_MAP_LASTS, WATCHED_MAP_LASTS, Footage
from msdu_edge.cameras.load import Load
from msdu_edge.cameras.monitor import BlurMonitor
from msdu_edge.detector import BlurDetector
from msdu_edge.errors import InputError, SourceError
from msdu_edge.frames.boxes import Box
from msdu_edge.media.source import Source, TimedFrame
from msdu_edge.reports.records import summary
from msdu_edge.result import BlurResult

SHORTEST_WAIT, LONGEST_WAIT = 0.005, 0.05  # seconds, while no camera has a frame
HURRIED_INTERVAL, HURRY_SECONDS = 0.1, 3.0
RELEASE_EVERY = 10.0  # seconds
NOTHING_SEEN = dict.fromkeys(("verdict", "score", "radius", "sharpness", "cause"))

logger = logging.getLogger(__name__)


@dataclass
class Channel:
    """One source, its monitor, and what was last seen of it."""

    name: str
    address: str  # safe to print
    source: Source
    monitor: BlurMonitor
    region: Box | None = None
    interval: float = 0.0  # seconds from one frame that is judged to the next
    load: Load | None = None  # which may lengthen that
    latest: tuple[TimedFrame, BlurResult] | None = None
    judged: int = 0
    judged_at: float = 0.0  # Unix time
    events: Counter[str] = field(default_factory=Counter)
    ended: bool = False
    error: str | None = None
    time: float = 0.0
    polled: float = 0.0  # when the source was last asked; judging since then is not its silence
    was_waiting: bool = False  # for a key frame, just before it was asked
    due: float = -math.inf  # the time of the next frame to judge
    hurried_until: float = -math.inf

    def status(self) -> dict[str, Any]:
        """Its state and its latest figures, for JSON. A source that is lost has none."""
        watched, state, usual = self.monitor.watched, self.monitor.state, self.monitor.usual_radius
        if self.error or self.source.errors:
            state = "failed"
        return {
            "camera": self.name,
            "source": self.address,
            "state": "waiting" if state == "ok" and not self.judged else state,
            "frames": self.judged,
            **(summary(watched) if watched else NOTHING_SEEN),
            "usual_radius": usual and round(usual, 3),
        }

    def hurry(self) -> None:
        """Judge often for a few seconds, because someone is turning the focus ring."""
        self.hurried_until = self.source.now() + HURRY_SECONDS

    def next_frame(self) -> TimedFrame | None:
        """The next frame to judge, without waiting for a live source."""
        source, interval = self.source, self.interval
        self.polled, self.was_waiting = source.now(), source.waiting
        if source.live:  # which paces itself, and so can spare decoding
            self._pace()
            interval = 0
        try:
            frame = source.read(timeout=0)
        except (SourceError, InputError) as error:
            frame, self.error = None, str(error)
        self.ended = frame is None and not source.live
        if frame is None or (frame.time < self.due - 1e-6 and not source.live):
            return None
        on_schedule = frame.time - self.due < interval
        self.due = (self.due if on_schedule else frame.time) + interval
        return frame

    def update(self, frame: TimedFrame | None, result: BlurResult | None) -> list[Event]:
        """Tell the monitor of a frame, or of a live source's silence."""
        if frame and result:
            self.latest, self.judged = (frame, result), self.judged + 1
            self.time, self.judged_at = max(self.time, frame.time), time.time()
        elif self.source.live and not self.was_waiting and self._is_overdue():
            self.time = max(self.time, self.polled)
        else:
            return []
        try:
            events = self.monitor.update(result, self.time)
        except InputError as error:
            events = self._refused(f"{self.name}: {error}")
        else:
            self.error = None if result and self.source.live else self.error
        self.events.update(event.event for event in events)
        return events

    def _pace(self) -> None:
        source = self.source
        if self.polled < self.hurried_until:
            source.interval, source.is_frugal = min(self.interval, HURRIED_INTERVAL), False
        elif load := self.load:
            load.weigh()
            source.interval, source.is_frugal = load.stretched(self.interval), load.is_high
        else:
            source.interval = self.interval

    def _refused(self, message: str) -> list[Event]:
        """A recording ends. A camera's frames may fit again, and until then count as silence."""
        if self.source.live and not self.error:
            logger.warning("%s", message)
        self.latest, self.ended, self.error = None, not self.source.live, message
        return self.monitor.update(None, self.time) if self.source.live else []

    def _is_overdue(self) -> bool:
        last = self.latest[0].time if self.latest else -math.inf
        return self.polled >= last + 2 * max(self.interval, self.source.interval)


def release_memory() -> None:
    """Return freed frames to the system: glibc keeps as many as each thread has ever held."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


Round = list[tuple[Channel, TimedFrame | None]]


def watch(
    channels: Sequence[Channel],
    detector: BlurDetector,
    workers: int,
    stop: threading.Event,
    exact: bool = False,
) -> Iterator[tuple[Channel, bool, list[Event]]]:
    """Judge each source's next frame, round after round, until all end or `stop`.

    Yields a channel, whether its `latest` is new, and its events. A round is one batch; or, for
    recordings only, `workers` threads judge frames ahead, with shared maps unless `exact`.
    """
    shortest = min((channel.interval for channel in channels), default=0)
    idle = min(max(SHORTEST_WAIT, shortest / 10), LONGEST_WAIT)

    def rounds() -> Iterator[Round]:
        released = time.monotonic()
        while not stop.is_set() and (active := [one for one in channels if not one.ended]):
            if time.monotonic() - released >= RELEASE_EVERY:
                release_memory()
                released = time.monotonic()
            found = [(channel, channel.next_frame()) for channel in active]
            yield found
            if all(channel.source.live and not frame for channel, frame in found):
                stop.wait(idle)

    if not workers:
        sparing = {channel.name: Footage(detector, FRUGAL_MAP_LASTS) for channel in channels}
        may_spare = not exact and detector.device == "cpu"
        for found in rounds():
            batch = {
                one.name: frame.image
                for one, frame in found
                if frame and not (may_spare and one.source.is_frugal)
            }
            results = dict(zip(batch, detector.batch(list(batch.values())), strict=True))
            for one, frame in found:
                if frame and one.name not in results:
                    results[one.name] = sparing[one.name].result(frame)
                yield one, bool(frame), one.update(frame, results.get(one.name))
        return
    map_lasts = 0 if exact else WATCHED_MAP_LASTS
    footage = {channel.name: Footage(detector, map_lasts) for channel in channels}
    jobs = (
        (one, footage[one.name].plan(frame)) for found in rounds() for one, frame in found if frame
    )
    for channel, job, done in map_ahead(
        lambda pair: (*pair, footage[pair[0].name].work(pair[1])), jobs, workers
    ):
        yield channel, True, channel.update(job.frame, footage[channel.name].finish(job, done))
