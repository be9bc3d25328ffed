"""Where a frame has enough texture to judge its focus.

A wall looks the same in focus and out of it, and so does sensor noise. What blur leaves behind,
and noise lacks, is contrast over several cells, so that is what is measured.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

CELL = 4  # network pixels
LEAST_CONTRAST = 0.6  # grey levels of band-pass response
NOISE_FACTOR = 0.3  # the response that noise stays under, for each level of fine detail
STRONG_DETAIL = 16.0  # fine detail that no sensor's noise reaches
BAR_LEVEL = 20  # video black is 16
OVERLAY_MARGIN, OVERLAY_SHARE = 0.15, 0.16
SLIGHT_BLUR_GAIN = 0.6
RIM = 3  # cells at the edge, where the filters see past the picture


class Texture(NamedTuple):
    """float32 arrays with one value for each cell."""

    contrast: np.ndarray  # 0 where the cell is too flat to judge, and above 1 elsewhere
    fine: np.ndarray  # mean detail, in grey levels, at the scale of a pixel
    coarse: np.ndarray  # and at the scale of a few pixels


def measure_texture(pixels: np.ndarray) -> Texture:
    """Measure the uint8 H×W×3 part of the network's input that shows the frame."""
    rows, columns = (length // CELL for length in pixels.shape[:2])
    if min(rows, columns) <= 2 * RIM:
        return Texture(*np.zeros((3, max(rows, 1), max(columns, 1)), np.float32))
    grey = cv2.cvtColor(pixels[: rows * CELL, : columns * CELL], cv2.COLOR_BGR2GRAY)
    soft = cv2.blur(grey, (3, 3))
    fine = _cell_means(cv2.absdiff(grey, soft))
    coarse = _cell_means(cv2.absdiff(soft, cv2.blur(soft, (5, 5))))
    cells, contrast = _cell_means(grey), np.zeros_like(fine)
    picture = _inside_bars(cells.max(1)), _inside_bars(cells.max(0))
    if min(cells[picture].shape) > 2 * RIM:
        contrast[picture] = _contrast(cells[picture], fine[picture])
    if _only_an_overlay(contrast > 0):
        contrast[:] = 0
    return Texture(contrast, fine, coarse)


def slight_blur(fine: float, coarse: float) -> float:
    """A radius in network pixels for blur under about one, where the network reads zero.

    Slight blur takes more from fine detail than from coarse. The curve follows the median of
    validation photos; it depends on the scene, so it orders like frames better than unlike ones.
    """
    return math.tanh(SLIGHT_BLUR_GAIN * (coarse / max(fine, 1e-6)) ** 2)


def _contrast(cells: np.ndarray, detail: np.ndarray) -> np.ndarray:
    band = cv2.absdiff(cv2.GaussianBlur(cells, (3, 3), 0), cv2.GaussianBlur(cells, (7, 7), 1.7))
    band = cv2.copyMakeBorder(band[RIM:-RIM, RIM:-RIM], RIM, RIM, RIM, RIM, cv2.BORDER_REPLICATE)
    noise = np.partition(detail.ravel(), detail.size // 3)[detail.size // 3]
    contrast = cv2.blur(band, (3, 3)) / (LEAST_CONTRAST + NOISE_FACTOR * float(noise))
    contrast = np.maximum(contrast, cv2.blur(detail, (3, 3)) / STRONG_DETAIL)
    return cv2.threshold(contrast, 1, 0, cv2.THRESH_TOZERO)[1]


def _only_an_overlay(textured: np.ndarray) -> bool:
    """Whether all the texture is a little in the top and bottom margins, as a timestamp's is."""
    margin = int(OVERLAY_MARGIN * len(textured)) + RIM + 1
    if 3 * margin > len(textured) or textured[margin:-margin].sum() >= 0.003 * textured.size:
        return False
    is_horizon = textured.mean() > OVERLAY_SHARE and textured.mean(1).max() > 0.9
    return not is_horizon


def _cell_means(grey: np.ndarray) -> np.ndarray:
    half = cv2.resize(grey, None, fx=0.5, fy=0.5).astype(np.float32)
    return cv2.resize(half, None, fx=0.5, fy=0.5)


def _inside_bars(brightest: np.ndarray) -> slice:
    """The cells between black bars, less the one on each side that the bar's edge crosses."""
    lit = np.flatnonzero(brightest > BAR_LEVEL)
    if not len(lit):
        return slice(0, 0)
    first, last = int(lit[0]), int(lit[-1]) + 1
    return slice(first + (first > 0), last - (last < len(brightest)))
