"""The paper's accuracy measures, with blurred as the positive class."""

from dataclasses import dataclass, field

import numpy as np

BETA_SQUARED = 0.3
LEVELS = 256
HALF = LEVELS // 2  # level 128 and above is a map value of 0.5 and above


def f_measure(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    """The weighted harmonic mean that favours precision; 0 where both are 0."""
    weighted = BETA_SQUARED * precision + recall
    return (1 + BETA_SQUARED) * precision * recall / np.maximum(weighted, 1e-12)


def _share(part: np.ndarray, whole: np.ndarray | np.integer) -> np.ndarray:
    """`part / whole`, where none of nothing counts as all of it."""
    return np.where(whole > 0, part / np.maximum(whole, 1), 1.0)


@dataclass
class Accuracy:
    """Running means over images. Curves have one value for each threshold from 0 to 255."""

    count: int = 0
    _f: float = 0.0
    _error: float = 0.0
    _precision: np.ndarray = field(default_factory=lambda: np.zeros(LEVELS))
    _recall: np.ndarray = field(default_factory=lambda: np.zeros(LEVELS))

    def add(self, blur_map: np.ndarray, truth: np.ndarray) -> None:
        """Score a float H×W map in 0..1 against a bool H×W mask."""
        levels = np.minimum(blur_map * LEVELS, LEVELS - 1).astype(np.uint8)
        chosen, right = (
            np.bincount(values, minlength=LEVELS)[::-1].cumsum()[::-1]
            for values in (levels.ravel(), levels[truth])
        )
        precision, recall = _share(right, chosen), _share(right, right[0])
        self.count += 1
        self._f += float(f_measure(precision, recall)[HALF])
        self._error += float(np.abs(blur_map - truth).mean())
        self._precision += precision
        self._recall += recall

    @property
    def f(self) -> float:
        """The mean of each image's F at threshold 0.5."""
        return self._f / self.count

    @property
    def mae(self) -> float:
        """The mean absolute error of the soft map."""
        return self._error / self.count

    @property
    def precision(self) -> np.ndarray:
        """Mean precision at each threshold."""
        return self._precision / self.count

    @property
    def recall(self) -> np.ndarray:
        """Mean recall at each threshold."""
        return self._recall / self.count

    @property
    def f_curve(self) -> np.ndarray:
        """F of the mean precision and mean recall at each threshold."""
        return f_measure(self.precision, self.recall)

    @property
    def best_f(self) -> float:
        """The highest point of the F curve."""
        return float(self.f_curve.max())
