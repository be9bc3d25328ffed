"""Leaving out the packets of a live stream that need not be decoded."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msdu_edge.media.source import Source

MOST_LAG = 0.75  # seconds by which decoding may fall behind the camera
ENOUGH = 1.1  # key frames suffice if they are no more than this many intervals apart
KEYS = 3  # as many gaps in a row must be, since encoders add a key frame now and then
MOST_HELD, LONGEST_RUN = 15, MOST_LAG / 3  # packets that wait, and seconds to decode them all
KEY_SLACK = 0.1  # seconds by which a key frame may miss its usual time
COST_MEMORY = 8  # packets


def thinned(packets: Iterable[Any], source: Source, key_frames: Callable[[], int]) -> Iterator[Any]:
    """Hold packets back until a frame is wanted, and leave them out if a key frame comes first.

    It also skips to the next key frame if those are all that is wanted, or if decoding is behind.
    A None stands for each run that is left out. With no `source.interval`, nothing is.
    `key_frames` counts those decoded: with intra refresh there are none, whatever packets say.
    """
    last_key, is_skipping, counted = -math.inf, False, 0
    gaps = deque([math.inf] * KEYS, KEYS)
    on_time = late = math.inf  # the clock minus the stream's time: its least, and at the last key
    held: list[Any] = []  # a run also decodes faster, its frames being still in the cache
    cost = 0.0  # seconds to decode one, lately

    def may_wait(time: float) -> bool:
        is_key_next = source.is_frugal and source.due > source.last_key + max(gaps) - KEY_SLACK
        if is_key_next and time < last_key + max(gaps) + KEY_SLACK:
            return True
        run = cost * (len(held) + 1)
        return len(held) < MOST_HELD and run < min(LONGEST_RUN, source.due - source.now())

    for packet in packets:
        if packet is not None and packet.dts is not None and source.interval:
            time = float(packet.dts * packet.time_base)
            offset = source.now() - time
            if packet.is_keyframe:
                if is_skipping and offset > late - MOST_LAG / 4:  # so it is the clocks that differ
                    on_time = offset
                gaps.append(abs(time - last_key) if key_frames() > counted else math.inf)
                last_key, late, is_skipping, counted = time, offset, False, key_frames()
            on_time = min(on_time, offset)
            if packet.is_keyframe:
                source.last_key, source.key_gap = on_time + time, max(gaps)
                held = [None] if held and max(gaps) < math.inf else held
            elif is_skipping:
                continue
            elif max(gaps) <= ENOUGH * source.interval or offset > on_time + MOST_LAG:
                is_skipping, late, held, packet = True, offset, [], None
            elif key_frames() > counted and may_wait(time):
                held.append(packet)
                continue
        source.stale, began, count = True, source.now(), len(held) + 1
        yield from held
        source.stale, held = False, []
        yield packet
        cost = (COST_MEMORY * cost + source.now() - began) / (COST_MEMORY + count)
