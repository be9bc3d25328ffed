"""The inputs and outputs of a model's graphs, described once."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from msdu_edge.frames.sites import MOST_SITES, SITE_SHAPE

INPUT, OUTPUT = "pixels", "output"  # the mapper's


@dataclass(frozen=True)
class Tensor:
    """An input or an output. Its shape leaves out the first axis, which counts the items."""

    name: str
    dtype: type
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        """The size of one item."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Part:
    """One of a model's graphs."""

    name: str
    inputs: tuple[Tensor, ...]
    output: Tensor
    per_frame: int = 1  # the most items that one frame gives it


def mapper_part(pixels: np.ndarray, output: np.ndarray) -> Part:
    """The mapper that turns such N×S×S×3 pixels into such N×C×G×G output."""
    return Part(
        "mapper",
        (Tensor(INPUT, np.uint8, pixels.shape[1:]),),
        Tensor(OUTPUT, np.float32, output.shape[1:]),
    )


# What the gauge reads at a site: the logarithms of the radius and of its likely error; then the
# logits that the cause is motion, that it shows a caption such as a timestamp, and that it shows
# anything but noise and haze.
READINGS = ("radius", "doubt", "motion", "caption", "detail")
LOGARITHMS = 2
GAUGE = Part(
    "gauge",
    (Tensor("patches", np.uint8, SITE_SHAPE),),
    Tensor("readings", np.float32, (len(READINGS),)),
    per_frame=MOST_SITES,
)

VERDICTS = ("sharp", "partial", "blurred", "unknown")
CAUSES = (None, "defocus", "motion")
NO_LIMIT = 1e6


class Picture(NamedTuple):
    """What the judge is told of a frame or region."""

    rows: int  # of cells; their sites come first among the `MOST_SITES`
    columns: int
    size: float  # the square root of its area
    highest_limit: float  # a radius that is blurred whatever the size
    has_map: bool
    is_region: bool


class Answer(NamedTuple):
    """What the judge says."""

    verdict: str
    score: float
    radius: float
    cause: str | None
    floor: float  # the map is raised to this
    cleared: np.ndarray  # for each cell, the share of the map that is taken away

    @classmethod
    def of(cls, output: np.ndarray, picture: Picture) -> "Answer":
        """Read one row of the judge's output."""
        verdict, score, radius, cause, floor = output[:SCALARS].tolist()
        cleared = output[SCALARS:][: picture.rows * picture.columns].reshape(picture[:2]).copy()
        name = VERDICTS[round(verdict)]
        radius = math.inf if name == "unknown" else radius
        return cls(name, score, radius, CAUSES[round(cause)], floor, cleared)


SCALARS = len(Answer._fields) - 1
JUDGE = Part(
    "judge",
    (
        Tensor("readings", np.float32, (MOST_SITES, len(READINGS))),
        Tensor("marked", np.float32, (MOST_SITES,)),  # the mapper's logit at each site
        Tensor("picture", np.float32, (len(Picture._fields),)),
    ),
    Tensor("answer", np.float32, (SCALARS + MOST_SITES,)),
)
