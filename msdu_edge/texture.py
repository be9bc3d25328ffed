"""Where a frame has enough texture to judge its focus.

A wall looks the same in focus and out of it, and so does sensor noise. What blur leaves behind,
and noise lacks, is contrast over several cells, so that is what is measured.
"""

import cv2
import numpy as np

CELL = 4  # network pixels
LEAST_CONTRAST = 0.35  # grey levels of band-pass response
NOISE_FACTOR = 0.2  # the response that noise stays under, for each level of fine detail
STRONG_DETAIL = 14.0  # fine detail that no sensor's noise reaches
BAR_LEVEL = 20  # video black is 16
OVERLAY_MARGIN, OVERLAY_SHARE = 0.17, 0.16
RIM = 3  # cells at the edge, where the filters see past the picture


def measure_texture(pixels: np.ndarray) -> np.ndarray:
    """Map uint8 H×W×3 network pixels to float32 cells: 0 where flat, else a contrast above 1."""
    rows, columns = (length // CELL for length in pixels.shape[:2])
    texture = np.zeros((max(rows, 1), max(columns, 1)), np.float32)
    if min(rows, columns) <= 2 * RIM:
        return texture
    grey = cv2.cvtColor(pixels[: rows * CELL, : columns * CELL], cv2.COLOR_BGR2GRAY)
    cells = _cell_means(grey)
    picture = _inside_bars(cells.max(1)), _inside_bars(cells.max(0))
    cells = cells[picture]
    if min(cells.shape) <= 2 * RIM:
        return texture
    detail = _cell_means(cv2.absdiff(grey, cv2.blur(grey, (3, 3))))[picture]
    band = cv2.absdiff(cv2.GaussianBlur(cells, (3, 3), 0), cv2.GaussianBlur(cells, (7, 7), 1.7))
    band = cv2.copyMakeBorder(band[RIM:-RIM, RIM:-RIM], RIM, RIM, RIM, RIM, cv2.BORDER_REPLICATE)
    noise = np.partition(detail.ravel(), detail.size // 3)[detail.size // 3]
    contrast = cv2.blur(band, (3, 3)) / (LEAST_CONTRAST + NOISE_FACTOR * float(noise))
    contrast = np.maximum(contrast, cv2.blur(detail, (3, 3)) / STRONG_DETAIL)
    texture[picture] = cv2.threshold(contrast, 1, 0, cv2.THRESH_TOZERO)[1]
    return texture


def only_an_overlay(texture: np.ndarray) -> bool:
    """Whether all the texture is a little in the top and bottom margins, as a timestamp's is."""
    margin = int(OVERLAY_MARGIN * len(texture))
    inner = np.count_nonzero(texture[margin : len(texture) - margin])
    return bool(inner < 0.003 * texture.size and (texture > 0).mean() < OVERLAY_SHARE)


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
