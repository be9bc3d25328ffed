"""Whether many cameras are too much for the cores, and by how much to slow their judging."""

import os
import time

from msdu_edge._support.cores import usable_cores

WEIGHED_EVERY = 1.0  # seconds
BUSY, AT_EASE = 0.75, 0.55  # shares of the cores; decoding comes in bursts, which need the rest
SLOWING, QUICKENING, MOST_STRETCH = 1.25, 1.05, 8.0
LONGEST_INTERVAL = 0.8  # seconds, so that a late frame is still within one


class Load:
    """Follows this process's CPU time."""

    def __init__(self) -> None:
        self._cores, self._stretch = usable_cores(os.cpu_count() or 1), 1.0
        self._clocks = time.monotonic(), time.process_time()

    @property
    def is_high(self) -> bool:
        """Whether work is to be spared."""
        return self._stretch > 1

    def weigh(self) -> None:
        """Call this often."""
        (then, used), now = self._clocks, time.monotonic()
        if now - then < WEIGHED_EVERY:
            return
        self._clocks = now, time.process_time()
        share = (self._clocks[1] - used) / (now - then) / self._cores
        if share > BUSY:
            self._stretch = min(self._stretch * SLOWING, MOST_STRETCH)
        elif share < AT_EASE:
            self._stretch = max(self._stretch / QUICKENING, 1)

    def stretched(self, interval: float) -> float:
        """The seconds between a camera's judged frames, if `interval` is what it would like."""
        return max(interval, min(interval * self._stretch, LONGEST_INTERVAL))
