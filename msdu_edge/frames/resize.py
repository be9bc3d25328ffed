"""The one definition of how a frame becomes the network's square input.

The frame is halved by averaging while both axes stay long enough. Each axis is then taken
bilinearly to one, two, four or more sides, the fewest that `MOST_SHRINK` allows, and halved down to
one. So every pixel counts, and the result is close to INTER_AREA's. An axis shorter than the side
is mirrored out to it, because enlarging it would add blur.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from msdu_edge._support.choices import QUICK, SMOOTH

# The fewest sides that the first halving, and the bilinear step, may leave. A mapper must have
# been trained on its own, because they leave a picture differently crisp.
RESIZES = {SMOOTH: (2, 2), QUICK: (1.5, 1)}
MOST_SHRINK = 1.7  # of the bilinear step; beyond this it weighs pixels unevenly and passes noise


@dataclass(frozen=True)
class AxisPlan:
    """How one axis of a frame is resized."""

    length: int  # frame pixels
    box: int  # frame pixels averaged into one before the bilinear step; a power of two
    middle: int  # length after the bilinear step; `content` times a power of two
    content: int  # network pixels that show the frame; the rest is its mirror image

    @property
    def boxed(self) -> int:
        """Length before the bilinear step. The remainder, under half a network pixel, is cut."""
        return self.length // self.box

    @property
    def scale(self) -> float:
        """Frame pixels to a network pixel."""
        return self.length / self.content


class Sizing(NamedTuple):
    """A mapper's side, and which of the `RESIZES` brings a frame to it."""

    side: int
    resize: str = SMOOTH

    @functools.lru_cache(64)  # noqa: B019
    def plan(self, shape: tuple[int, ...]) -> tuple[AxisPlan, AxisPlan]:
        """Plan the resize of a frame's rows and columns."""
        box, side, (least_boxed, least_middle) = 1, self.side, RESIZES[self.resize]
        while min(shape[:2]) // (2 * box) >= least_boxed * side:
            box *= 2

        def plan(length: int) -> AxisPlan:
            if length <= side:
                return AxisPlan(length, 1, length, length)
            middle = least_middle * side
            while length // box > MOST_SHRINK * middle:
                middle *= 2
            return AxisPlan(length, box, middle, side)

        return plan(shape[0]), plan(shape[1])


def fit(image: np.ndarray, sizing: Sizing) -> np.ndarray:
    """Resize uint8 H×W or H×W×C pixels to a new square array."""
    side, (rows, columns) = sizing.side, sizing.plan(image.shape)
    image = image[: rows.boxed * rows.box, : columns.boxed * columns.box]
    image = _halve(image, rows.boxed, columns.boxed)
    if image.shape[:2] != (rows.middle, columns.middle):
        image = cv2.resize(image, (columns.middle, rows.middle))
    image = _halve(image, rows.content, columns.content)
    below, right = side - rows.content, side - columns.content
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REFLECT)


def _halve(image: np.ndarray, height: int, width: int) -> np.ndarray:
    # At a ratio of exactly two, bilinear is the mean of each pair, and OpenCV has a fast path.
    while image.shape[:2] != (height, width):
        image = cv2.resize(image, (max(image.shape[1] // 2, width), max(len(image) // 2, height)))
    return image
