"""The one definition of where the gauge looks, and of what it sees there.

A picture is divided into cells, and each cell's site is its most textured block. A site is read
as three grey patches: the picture's own pixels, and its surroundings at a quarter and a sixteenth
of the resolution. All of it is integer arithmetic, so other forms of it can agree exactly.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

SAMPLING_NAME = "cells6-patch32-levels024"
PATCH = 32
LEVELS = (0, 2, 4)  # halvings before each of a site's patches is cut
GRID = 6  # the most cells along an axis
MOST_SITES = GRID * GRID
CELL = 56  # pixels to a cell, until an axis has `GRID` of them
BLOCK_HALVINGS = 3  # texture is averaged over blocks of 8×8
TEXTURE_SIZES = (768, 1536)  # a picture over each of these is searched at half the resolution again
SHORTEST = 8  # a picture with a shorter side has no sites
SITE_SHAPE = (len(LEVELS), PATCH, PATCH)


@dataclass(frozen=True)
class AxisCells:
    """How one axis is divided. Cells have equal lengths, so neighbours may share a block."""

    blocks: int
    cells: int

    @property
    def span(self) -> int:
        """Blocks to a cell."""
        return -(-self.blocks // self.cells)

    def members(self) -> np.ndarray:
        """The blocks of each cell, cells×span."""
        starts = np.arange(self.cells) * (self.blocks - self.span) // max(1, self.cells - 1)
        return starts[:, None] + np.arange(self.span)


@dataclass(frozen=True)
class SitePlan:
    """All that follows from a picture's size."""

    level: int  # halvings before texture is measured
    rows: AxisCells
    columns: AxisCells

    @classmethod
    @functools.lru_cache(512)
    def of(cls, shape: tuple[int, ...]) -> "SitePlan":
        """Plan for a picture whose sides are at least `PATCH` long."""
        area, shorter = shape[0] * shape[1], min(shape[:2])
        level = sum(area > size**2 and shorter >= 2 * PATCH for size in TEXTURE_SIZES)
        rows, columns = (
            AxisCells(((length >> level) - 1) >> BLOCK_HALVINGS, min(GRID, round(length / CELL)))
            for length in shape[:2]
        )
        return cls(level, rows, columns)

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of cells."""
        return self.rows.cells, self.columns.cells

    @property
    def block(self) -> int:
        """A block's side in the picture's pixels."""
        return 1 << (self.level + BLOCK_HALVINGS)


@functools.lru_cache(512)
def cell_blocks(plan: SitePlan) -> np.ndarray:
    """For each cell, row by row, the indices of its blocks in the flattened array of blocks."""
    rows, columns = plan.rows.members(), plan.columns.members()
    indices = rows[:, None, :, None] * plan.columns.blocks + columns[None, :, None, :]
    return indices.reshape(len(rows) * len(columns), -1)


class Sites(NamedTuple):
    """One picture's sites, row by row."""

    grid: tuple[int, int]  # rows and columns of cells; (0, 0) if the picture is too small
    centres: np.ndarray  # int K×2: row and column
    patches: np.ndarray  # uint8 K×3×PATCH×PATCH


def find_sites(luma: np.ndarray, inside: np.ndarray | None = None) -> Sites:
    """Choose and cut the sites of a uint8 H×W picture. They keep to a bool mask if they can."""
    if min(luma.shape) < SHORTEST:
        return Sites((0, 0), np.zeros((0, 2), int), np.zeros((0, *SITE_SHAPE), np.uint8))
    pyramid = [_patch_sized(luma)]
    for _ in range(LEVELS[-1]):
        pyramid.append(halved(pyramid[-1]))
    plan = SitePlan.of(pyramid[0].shape)
    texture = _texture(pyramid[plan.level], plan)
    if inside is not None:
        texture = texture * _clear_of_the_outside(_patch_sized(inside.view(np.uint8)), plan)
    members = cell_blocks(plan)
    best = members[np.arange(len(members)), texture.take(members).argmax(1)]  # ties: the first
    places = [divmod(index, plan.columns.blocks) for index in best.tolist()]
    centres = [
        (y * plan.block + plan.block // 2, x * plan.block + plan.block // 2) for y, x in places
    ]
    patches = np.empty((len(centres), *SITE_SHAPE), np.uint8)
    for scale, level in enumerate(LEVELS):
        picture = _patch_sized(pyramid[level])
        lowest, rightmost = (length - PATCH for length in picture.shape)
        for index, (y, x) in enumerate(centres):  # a patch at the edge is moved inside
            top = min(max((y >> level) - PATCH // 2, 0), lowest)
            left = min(max((x >> level) - PATCH // 2, 0), rightmost)
            patches[index, scale] = picture[top : top + PATCH, left : left + PATCH]
    return Sites(plan.grid, np.array(centres), patches)


def halved(picture: np.ndarray) -> np.ndarray:
    """The mean of each 2×2 pixels, with halves rounded up. An odd row or column is dropped."""
    rows, columns = picture.shape[0] // 2, picture.shape[1] // 2
    even = picture[: 2 * rows, : 2 * columns]
    return cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)


def _patch_sized(picture: np.ndarray) -> np.ndarray:
    """The picture, mirrored out to a patch's size if it is smaller."""
    below, right = max(0, PATCH - picture.shape[0]), max(0, PATCH - picture.shape[1])
    if not below and not right:
        return picture
    return cv2.copyMakeBorder(picture, 0, below, 0, right, cv2.BORDER_REFLECT)


def _texture(picture: np.ndarray, plan: SitePlan) -> np.ndarray:
    """Each block's gradients, across times down: a corner says more about blur than an edge."""
    rows, columns = plan.rows.blocks << BLOCK_HALVINGS, plan.columns.blocks << BLOCK_HALVINGS
    here = picture[:rows, :columns]
    across = cv2.absdiff(here, picture[:rows, 1 : columns + 1])
    down = cv2.absdiff(here, picture[1 : rows + 1, :columns])
    for _ in range(BLOCK_HALVINGS):
        across, down = halved(across), halved(down)
    return np.add(across, 1, dtype=np.int32) * np.add(down, 1, dtype=np.int32)


def _clear_of_the_outside(inside: np.ndarray, plan: SitePlan) -> np.ndarray:
    """A weight for each block that falls steeply as its patch leaves the mask."""
    middle, blocks = plan.block // 2, (slice(plan.rows.blocks), slice(plan.columns.blocks))
    centres = (slice(middle, None, plan.block),) * 2
    share = cv2.blur(inside * np.uint8(255), (PATCH, PATCH))[centres][blocks] / 255
    return inside[centres][blocks] * share**16
