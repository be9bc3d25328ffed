"""From a stream of results to the few events that deserve an alarm."""

import math
import statistics
from collections import deque
from dataclasses import replace
from typing import Any

from msdu_edge._support.checks import check_positive
from msdu_edge.cameras.events import ALARMS, MOVED, Event, Switch
from msdu_edge.cameras.stillness import Stillness
from msdu_edge.cameras.view import Sight, View
from msdu_edge.errors import InputError
from msdu_edge.result import BlurResult, kept_luma

# A frame that is nearly as soft as the mildest blurred one ends an alarm only slowly.
NEARLY = 0.8
SLOWLY = 0.2
LEARNING_SECONDS = 20
DRIFT_SECONDS = FROZEN_SECONDS = 10
# Drift starts past the first hypot(factor × the usual radius, pixels), and ends under the second.
DRIFT_STARTS, DRIFT_ENDS = (1.3, 0.85), (1.2, 0.6)
LOOK_EVERY = 0.099  # seconds between looks at the pixels


class BlurMonitor:
    """Feed it each result with its time, from any loop, and act on the events that it returns.

    The events are blur_started and blur_ended, drift_started and drift_ended (softer than usual,
    though not yet blurred), view_lost and view_back (mostly blocked, or dark), view_moved,
    frozen_started and frozen_ended, and source_lost and source_back.

    Args:
        min_duration: Seconds for which a change must last before it is reported.
        region: A box or mask whose focus is watched, as `BlurResult.region` takes.
        source_timeout: Seconds without a frame after which the source counts as lost.
        usual_radius: The camera's radius when in focus, from an earlier monitor's attribute of
            this name. By default it is learnt from the first seconds. It never rises.
    """

    def __init__(
        self,
        min_duration: float = 2.0,
        region: Any = None,
        source_timeout: float = 5.0,
        usual_radius: float | None = None,
    ) -> None:
        check_positive("min_duration", min_duration)
        check_positive("source_timeout", source_timeout)
        self.usual_radius = usual_radius
        self.watched: BlurResult | None = None  # the region's result, for the latest frame
        self.shape: tuple[int, int] | None = None  # of the frames that `usual_radius` is for
        self.view, self._stillness = View(), Stillness()
        durations = {
            "drifted": max(min_duration, DRIFT_SECONDS),
            "frozen": max(min_duration, FROZEN_SECONDS),
        }
        self.alarms = {
            name: Switch(*events, durations.get(name, min_duration))
            for name, events in ALARMS.items()
        }
        self._region, self._source_timeout = region, source_timeout
        self._turn = Switch(MOVED, "", min_duration)
        self._sight = Sight("same")
        self._radii: deque[tuple[float, float]] = deque(maxlen=LEARNING_SECONDS + 1)
        self._mildest_blur = math.inf
        self._last_frame: float | None = None
        self._time = self._frame_time = self._looked = self._thawed = -math.inf

    @property
    def state(self) -> str:
        """The gravest open alarm (source_lost, view_lost, frozen, blurred, drifted), or "ok"."""
        return next(iter(self.open_alarms), "ok")

    @property
    def open_alarms(self) -> list[str]:
        """All that are open, gravest first."""
        return [name for name, alarm in self.alarms.items() if alarm.is_on]

    @property
    def is_calm(self) -> bool:
        """Whether no change is being weighed."""
        may_freeze = self._stillness.is_repeating and not self.alarms["frozen"].is_on
        return not may_freeze and not any(
            switch.is_contested for switch in (*self.alarms.values(), self._turn)
        )

    def _part_of(self, result: BlurResult) -> BlurResult:
        part = result if self._region is None else result.region(self._region)
        if not all(part.shape):
            raise InputError("the monitor's region lies outside the frame: check the box")
        return part

    def update(self, result: BlurResult | None, time: float) -> list[Event]:
        """Take a frame's result, or None if no frame came, at `time` in seconds."""
        # A frame that was on its way during a silence is stamped before that.
        earliest = self._time if result is None else self._frame_time
        if not earliest <= time < math.inf:
            raise InputError(f"time went from {earliest} to {time}: use time.monotonic()")
        if result is None:
            self._time = time
            return self._silence(time)
        self._frame_time = time
        time = self._time = max(self._time, time)
        watched = self.watched = self._part_of(result)
        events, self._last_frame = self.alarms["source_lost"].set(False, time), time
        if self.shape not in (None, result.shape):  # a radius is in the frame's pixels
            events += self._forget_focus(time)
        self.shape = result.shape
        if time - self._looked >= LOOK_EVERY:
            events += self._look(result, time)
        events += self._follow_view(watched, time)
        blur, drift = self.alarms["blurred"], self.alarms["drifted"]
        if self.alarms["view_lost"].is_on or self._sight.kind == "moved":
            blur.pause()
            drift.pause()
        elif self._sight.kind != "same" or watched.verdict == "unknown":
            blur.skip(time)
            drift.skip(time)
        else:
            events += self._follow_blur(watched, time) + self._follow_drift(watched, time)
        events = [replace(event, figures=self._figures(watched)) for event in events]
        return events + self._start_anew(time) if self._turn.is_on else events

    def _figures(self, watched: BlurResult) -> dict[str, Any]:
        numbers = {
            "radius": watched.radius,
            "usual_radius": self.usual_radius or math.inf,
            "scene_kept": self._sight.kept,
            "shift": self._sight.shift,
        }
        known = {name: round(x, 3) if math.isfinite(x) else None for name, x in numbers.items()}
        return {"verdict": watched.verdict, "cause": watched.cause, **known}

    def _silence(self, time: float) -> list[Event]:
        if self._last_frame is None:
            self._last_frame = time
        if time - self._last_frame < self._source_timeout:
            return []
        for switch in (*self.alarms.values(), self._turn):
            switch.pause()
        self._stillness.forget()
        self.watched = None
        return self.alarms["source_lost"].set(True, self._last_frame)

    def _look(self, result: BlurResult, time: float) -> list[Event]:
        """All that takes the frame's pixels."""
        if (luma := kept_luma(result)) is None:
            self._sight = Sight("same")
            return []
        self._looked, self._sight = time, self.view.look(luma, result.verdict, time)
        frozen = self.alarms["frozen"]
        if result.verdict == "unknown" or self._sight.kind == "lost":  # black has no noise
            self._stillness.forget()
            return []
        was_repeating, stuck = self._stillness.is_repeating, self._stillness.update(luma, time)
        if stuck >= frozen.duration:
            self._thawed = -math.inf
            return frozen.set(True, self._stillness.since)
        if not frozen.is_on or self._stillness.is_repeating:
            return []
        # One new picture is not yet a live feed.
        if time - self._thawed < frozen.duration or (
            self._thawed > -math.inf and not was_repeating
        ):
            return frozen.set(False, self._thawed)
        self._thawed = time
        return []

    def _follow_view(self, watched: BlurResult, time: float) -> list[Event]:
        kind, lost = self._sight.kind, self.alarms["view_lost"]
        if kind == "unsure":  # either may turn out to have begun now
            return lost.update(True, time, 0) + self._turn.update(True, time, 0)
        is_lost = kind == "lost" or (kind == "same" and watched.verdict == "unknown")
        return lost.update(is_lost, time) + self._turn.update(kind == "moved", time)

    def _start_anew(self, time: float) -> list[Event]:
        """Forget the view that the camera has turned from, and its focus."""
        self._turn.set(False, time)
        self.view.forget()
        self._sight = Sight("unsure")
        return self._forget_focus(time)

    def _forget_focus(self, time: float) -> list[Event]:
        self._radii.clear()
        self.usual_radius = None
        return self.alarms["drifted"].set(False, time)

    def _follow_blur(self, result: BlurResult, time: float) -> list[Event]:
        blur, is_blurred = self.alarms["blurred"], result.verdict == "blurred"
        if is_blurred:  # so this falls to the limit if the radius hovers there
            known = self._mildest_blur if blur.is_on else math.inf
            self._mildest_blur = min(known, result.radius)
        doubtful = blur.is_on and result.radius > NEARLY * self._mildest_blur
        return blur.update(is_blurred, time, SLOWLY if doubtful else 1)

    def _follow_drift(self, result: BlurResult, time: float) -> list[Event]:
        drift = self.alarms["drifted"]
        if self.alarms["blurred"].is_on:
            drift.skip(time)
            return []
        if result.verdict != "blurred" and (not self._radii or time - self._radii[-1][0] >= 1):
            self._radii.append((time, result.radius))
            if len(self._radii) == self._radii.maxlen:
                recent = statistics.median(radius for _, radius in self._radii)
                known = math.inf if self.usual_radius is None else self.usual_radius
                self.usual_radius = min(known, recent)
        if self.usual_radius is None:
            return []
        factor, margin = DRIFT_ENDS if drift.is_on else DRIFT_STARTS
        return drift.update(result.radius > math.hypot(factor * self.usual_radius, margin), time)
