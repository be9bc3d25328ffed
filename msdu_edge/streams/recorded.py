"""Sources that lose no frame: video files and folders of photos. Both decode ahead."""

import logging
import threading
from collections.abc import Callable, Generator
from pathlib import Path

import cv2
import numpy as np

from msdu_edge.errors import InputError, SourceError
from msdu_edge.frames import check_size
from msdu_edge.images import read_image
from msdu_edge.parallel import iterate_ahead, map_ahead, usable_cores
from msdu_edge.streams.capture import frame_rate
from msdu_edge.streams.source import Source, TimedFrame

MOST_BAD_PACKETS = 60  # in a row; OpenCV reports a damaged packet just as it does the end

logger = logging.getLogger(__name__)


class _Recorded(Source):
    def __init__(self, name: str, frames: Generator[TimedFrame, None, None]) -> None:
        super().__init__(name)
        self._frames, self._lock = frames, threading.Lock()

    def read(self, timeout: float | None = None) -> TimedFrame | None:
        with self._lock:
            return next(self._frames, None)

    def close(self) -> None:
        with self._lock:
            self._frames.close()


class VideoSource(_Recorded):
    """A video, upright and with its own timestamps."""

    def __init__(self, name: str, connect: Callable[[], cv2.VideoCapture]) -> None:
        capture = connect()
        if not capture.isOpened():
            raise SourceError(
                f"cannot open {name} as a video: check that it is whole, or convert it to H.264"
            )
        size = (capture.get(one) for one in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH))
        height, width = (max(1, int(length)) for length in size)
        check_size(height, width, name)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.fps = frame_rate(capture)
        self.length = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        super().__init__(name, iterate_ahead(_decode(capture, name, self.fps, self.length)))


def _decode(
    capture: cv2.VideoCapture, name: str, fps: float, length: int
) -> Generator[TimedFrame, None, None]:
    index, failures, time = 0, 0, -1 / fps
    while failures < MOST_BAD_PACKETS:
        found, image = capture.read()
        failures = 0 if found else failures + 1
        if found:
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            time = stamp if stamp > time and stamp >= 0 else time + 1 / fps  # raw streams have none
            yield TimedFrame(image, time, index)
            index += 1
    capture.release()
    # A container's frame count is only an estimate, so both it and the time must fall well short.
    if not index or max(index / fps, time) < 0.9 * length / fps - 1:
        raise SourceError(
            f"{name} is damaged or cut short after {index} frames: copy or record it again"
        )


class FolderSource(_Recorded):
    """Photos as frames, `fps` to a second. An unreadable one is logged and listed in `errors`."""

    def __init__(self, name: str, paths: list[Path], fps: float) -> None:
        self.fps, self.length = fps, len(paths)
        super().__init__(name, self._decode(paths))

    def _decode(self, paths: list[Path]) -> Generator[TimedFrame, None, None]:
        for index, image in enumerate(map_ahead(_image_or_error, paths, usable_cores())):
            if isinstance(image, str):
                logger.warning("%s", image)
                self.errors += (image,)
            else:
                yield TimedFrame(image, index / self.fps, index, paths[index])


def _image_or_error(path: Path) -> np.ndarray | str:
    try:
        return read_image(path)
    except InputError as error:
        return str(error)
