"""The one definition of how a frame becomes the network's square input.

Each axis is treated alone. One that is longer than the network's side is halved by averaging
until it is at most three sides long, taken bilinearly to two sides, and halved once more. No step
shrinks by more than two, so every pixel counts. A shorter axis is mirrored out to the side,
because enlarging it would add blur.
"""

from dataclasses import dataclass

import cv2
import numpy as np

RESIZE_NAME = "halve-bilinear-halve"


@dataclass(frozen=True)
class AxisPlan:
    """How one axis of a frame is resized."""

    length: int  # frame pixels
    box: int  # frame pixels averaged into one before the bilinear step; a power of two
    middle: int  # length after the bilinear step
    content: int  # network pixels that show the frame; the rest is its mirror image

    @property
    def boxed(self) -> int:
        """Length before the bilinear step. The remainder, under half a network pixel, is cut."""
        return self.length // self.box

    @property
    def scale(self) -> float:
        """Frame pixels to a network pixel."""
        return self.length / self.content


def plan_axis(length: int, side: int) -> AxisPlan:
    """Plan the resize of `length` frame pixels to a network of `side` pixels."""
    if length <= side:
        return AxisPlan(length, 1, length, length)
    box = 1
    while length // box > 3 * side:
        box *= 2
    return AxisPlan(length, box, 2 * side, side)


def fit(image: np.ndarray, side: int) -> np.ndarray:
    """Resize uint8 H×W or H×W×C pixels to a new side×side array."""
    rows, columns = (plan_axis(length, side) for length in image.shape[:2])
    image = image[: rows.boxed * rows.box, : columns.boxed * columns.box]
    while image.shape[:2] != (rows.boxed, columns.boxed):
        height, width = image.shape[:2]
        image = _resize(image, max(height // 2, rows.boxed), max(width // 2, columns.boxed))
    image = _resize(image, rows.middle, columns.middle)
    image = _resize(image, rows.content, columns.content)
    below, right = side - rows.content, side - columns.content
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REFLECT)


def _resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    # At a ratio of exactly two, bilinear is the mean of each pair, and OpenCV has a fast path.
    if image.shape[:2] == (height, width):
        return image
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
