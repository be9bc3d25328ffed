"""The stream of training samples, in which each depends only on the seed and its position."""

import functools
from collections.abc import Sequence

import numpy as np
from torch.utils.data import Dataset

from msdu_edge._support.parallel import map_ahead
from msdu_edge.data import synthesis
from msdu_edge.data.datasets import Example
from msdu_edge.frames.resize import Sizing
from msdu_edge.training import augment
from msdu_edge.training.recipe import Recipe
from msdu_edge.training.scenes import Scene


class Samples(Dataset[np.ndarray]):
    """Index n is the n-th sample of the run, so a resumed run sees what a whole one would."""

    def __init__(
        self, examples: Sequence[Example], recipe: Recipe, sizing: Sizing, threads: int = 0
    ) -> None:
        self._examples = examples
        self._recipe, self._sizing = recipe, sizing
        self._threads = threads

    def __getitem__(self, index: int) -> np.ndarray:
        recipe, count = self._recipe, len(self._examples)
        epoch, place = divmod(index, count)
        rng = np.random.default_rng([recipe.seed, 1, index])
        scene = self._scene(_order(recipe.seed, epoch, count)[place])
        if recipe.augmentation == "flips":
            return augment.turned(scene.fitted(self._sizing), rng).stacked()
        if recipe.plain and rng.random() < recipe.plain:
            return np.ascontiguousarray(
                scene.fitted(self._sizing).stacked()[:, :: rng.choice([1, -1])]
            )
        return augment.camera_sample(
            scene, lambda: self._scene(int(rng.integers(count))), self._sizing, rng, recipe
        ).stacked()

    def __getitems__(self, indices: list[int]) -> list[np.ndarray]:
        return list(map_ahead(self.__getitem__, indices, self._threads))

    def _scene(self, index: int) -> Scene:
        return Scene.of(*self._examples[index].load())


@functools.lru_cache(2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def validation_case(example: Example, index: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A held-out photo and its bool mask. Every second unlabelled one is blurred whole."""
    image, truth = example.load()
    if example.mask is not None or index % 2:
        return image, truth
    radius = 2 * augment.WHOLLY_SHARP.ramp[1] * max(1, *(length / side for length in truth.shape))
    return synthesis.blur(image, synthesis.disc_kernel(radius)), ~truth
