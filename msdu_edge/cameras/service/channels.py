"""From the cameras' settings to open channels."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from msdu_edge._support.cores import usable_cores
from msdu_edge._support.parallel import share_cores
from msdu_edge.cameras.load import Load
from msdu_edge.cameras.monitor import BlurMonitor
from msdu_edge.cameras.service.config import Camera
from msdu_edge.cameras.watcher import Channel
from msdu_edge.errors import InputError, MsduError
from msdu_edge.media.sources import open_source

SHARED_FPS, LEAST_FPS = 32.0, 1.0  # judged by default: of all live cameras together, and of each


def open_channels(
    cameras: Sequence[Camera], fps: float, stack: ExitStack, report: Callable[[str], None]
) -> list[Channel]:
    """Open each source that can be opened, for `stack` to close, and `report` unnamed others."""
    channels: list[Channel] = []
    load = Load()
    for number, camera in enumerate(cameras, 1):
        try:
            source = stack.enter_context(open_source(camera.source, fps, camera.timeout))
        except MsduError as error:
            if camera.name:  # a service must not start with a camera missing
                raise InputError(f"in cameras.{camera.name}.source, {error}") from None
            report(str(error))
            continue
        repeated = not camera.name and any(source.name == one.name for one in channels)
        address = f"{source.name} #{number}" if repeated else source.name
        rate = camera.max_fps or (source.live and max(LEAST_FPS, SHARED_FPS / len(cameras)))
        source.interval = 1 / rate if rate else 0.0
        source.phase = number / len(cameras)
        if source.live and len(cameras) >= 2 * usable_cores(len(cameras)):  # every core has work
            source.threads = 1
        monitor = BlurMonitor(camera.min_duration, camera.region, camera.timeout)
        name, is_elastic = camera.name or address, source.threads == 1 and not camera.max_fps
        pace = source.interval, load if is_elastic else None
        channels.append(Channel(name, address, source, monitor, camera.region, *pace))
    return channels


def judging_threads(channels: Sequence[Channel], threads: int | None) -> tuple[int, int]:
    """As `share_cores`, but many cameras' decoders are left half the cores.

    Otherwise the network's threads spin whenever a decoder displaces one of them.
    """
    if not threads and any(one.source.threads == 1 for one in channels):
        threads = max(1, usable_cores(8) // 2)
    return share_cores(threads, any(one.source.live for one in channels))
