"""The stream of training samples, in which each depends only on the seed and its position."""

from collections.abc import Sequence

import numpy as np
from torch.utils.data import Dataset

from msdu_edge import synthesis
from msdu_edge.datasets import Example
from msdu_edge.training import augment
from msdu_edge.training.recipe import Recipe


class Samples(Dataset[np.ndarray]):
    """Index n is the n-th sample of the run, so a resumed run sees what a whole one would."""

    def __init__(self, examples: Sequence[Example], recipe: Recipe) -> None:
        self._examples = examples
        self._recipe = recipe
        self._epoch = -1
        self._order = np.arange(0)

    def __getitem__(self, index: int) -> np.ndarray:
        recipe, count = self._recipe, len(self._examples)
        epoch, place = divmod(index, count)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([recipe.seed, 0, epoch]).permutation(count)
        rng = np.random.default_rng([recipe.seed, 1, index])
        scene = self._scene(self._order[place])
        if recipe.augmentation == "flips":
            return augment.turned(augment.fitted(scene, recipe.side), rng)
        return augment.camera_sample(
            scene, lambda: self._scene(int(rng.integers(count))), recipe.side, rng, recipe.softening
        )

    def _scene(self, index: int) -> np.ndarray:
        return augment.scene_of(*self._examples[index].load())


def validation_case(example: Example, index: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A held-out photo and its bool mask. Every second unlabelled one is blurred whole."""
    image, truth = example.load()
    if example.mask is not None or index % 2:
        return image, truth
    radius = 2 * augment.BLURRED_ABOVE * max(1, *(length / side for length in truth.shape))
    return synthesis.blur(image, synthesis.disc_kernel(radius)), ~truth
