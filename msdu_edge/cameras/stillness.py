"""Whether a feed is frozen: a stuck picture, as against a scene in which nothing happens."""

import zlib

import cv2
import numpy as np

ROWS = 270  # about as many of a frame's are compared
# Encoding a stuck picture again changes it by less than this mean, and no pixel by more than this.
MEAN_CHANGE, MOST_CHANGE = 0.4, 24
REPEATING = 4.0  # seconds in which no frame may be new in even one bit
MOST_VERSIONS = 1000


class Stillness:
    """Sensor noise changes every key frame, even where the encoder repeats those between them."""

    def __init__(self) -> None:
        self.since = self._last_new = 0.0  # when the picture last changed
        self.is_repeating = False
        self._picture: np.ndarray | None = None
        self._versions: set[int] = set()

    def update(self, luma: np.ndarray, time: float) -> float:
        """The seconds for which a uint8 H×W frame has been stuck; 0 while that is in doubt."""
        picture = luma[:: max(1, len(luma) // ROWS)].copy()
        self.is_repeating = not self._has_changed(picture)
        if not self.is_repeating or len(self._versions) > MOST_VERSIONS:
            self._picture, self.since, self._versions = picture, time, set()
        if (version := zlib.crc32(picture.data)) not in self._versions:
            self._versions.add(version)
            self._last_new = time
        return time - self.since if time - self._last_new >= REPEATING else 0.0

    def forget(self) -> None:
        """Count the next frame as a change."""
        self._picture, self.is_repeating = None, False

    def _has_changed(self, picture: np.ndarray) -> bool:
        if self._picture is None or self._picture.shape != picture.shape:
            return True
        change = cv2.absdiff(picture, self._picture)
        return cv2.mean(change)[0] > MEAN_CHANGE or int(change.max()) > MOST_CHANGE
