"""The gauge's training run. It goes in rounds, each on newly made sites."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from msdu_edge._support.cores import usable_cores
from msdu_edge._support.parallel import map_ahead
from msdu_edge._support.progress import Progress
from msdu_edge.data.datasets import Example
from msdu_edge.errors import ModelError
from msdu_edge.media.images import read_image
from msdu_edge.networks.gauge import Gauge
from msdu_edge.training.devices import half_precision
from msdu_edge.training.gauge.samples import LABELS, labelled_sites, prepared
from msdu_edge.training.recipe import Recipe
from msdu_edge.training.state import State

MOST_PHOTOS = 2000  # each takes up to 2 MB
USES = 4  # of each site, turned another way each time
VALIDATION_SITES = 24_000
LEAST_FOR_A_CAUSE = 1.3  # pixels of radius
MOTION_WEIGHT, STRETCH_WEIGHT = 1.0, 2.0
LEAST_DOUBT = math.log(0.08)  # so that a few easy drawings cannot take over the gradient

Batch = tuple[torch.Tensor, torch.Tensor]
"""uint8 N×3×32×32 patches and float N×6 `LABELS`."""

logger = logging.getLogger(__name__)


def fit_gauge(
    gauge: Gauge,
    examples: tuple[Sequence[Example], Sequence[Example]],
    recipe: Recipe,
    state_file: Path,
    device: torch.device,
    progress: Progress,
) -> Gauge:
    """Train on the first `examples`, resuming `state_file`. Return what does best on the second."""
    training, validation = (_photos(part) for part in examples)
    held_out = made_sites(validation, min(VALIDATION_SITES, recipe.steps * recipe.batch), [0])
    state = State(gauge.to(device, memory_format=torch.channels_last), recipe)  # type: ignore[call-overload]
    if state_file.exists():
        state.restore(state_file)
        logger.info("resuming the gauge from step %d", state.step)
    state.best_merit = -validate(state.best, held_out)[0]
    while state.step < recipe.steps:
        _round(state, training, recipe, progress)
        loss, error = validate(state.average, held_out)
        logger.info(
            "gauge step %d: validation loss %.3f, radius off by %.1f%%", state.step, loss, error
        )
        state.offer(-loss)
        state.save(state_file)
    return state.best.cpu()


def _photos(examples: Sequence[Example]) -> list[np.ndarray]:
    chosen = examples[:: math.ceil(len(examples) / MOST_PHOTOS)]
    return list(map_ahead(lambda one: prepared(read_image(one.image)), chosen, usable_cores()))


def made_sites(photos: Sequence[np.ndarray], count: int, seed: list[int]) -> Batch:
    """`count` labelled sites, which depend only on the photos and the seed."""

    def spoil(index: int) -> list[tuple[np.ndarray, tuple[float, ...]]]:
        return list(labelled_sites(photos, np.random.default_rng([*seed, index])))

    made = []
    for sites in map_ahead(spoil, range(count), usable_cores(12)):
        made += sites
        if len(made) >= count:
            break
    patches, labels = zip(*made[:count], strict=True)
    return torch.from_numpy(np.stack(patches)), torch.from_numpy(np.array(labels, np.float32))


def _round(
    state: State[Gauge], photos: Sequence[np.ndarray], recipe: Recipe, progress: Progress
) -> None:
    gauge, steps = state.model.train(), min(recipe.validate_every, recipe.steps - state.step)
    if recipe.start != "random":  # one camera's statistics would undo what many have taught
        for layer in gauge.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
    seed, device = [recipe.seed, 1, state.step], gauge.head.weight.device
    patches, labels = made_sites(photos, math.ceil(steps * recipe.batch / USES), seed)
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(len(labels)) for _ in range(USES)])
    # FP16 would need its loss scaled, and so small a network gains nothing from it.
    in_half = half_precision(device) == torch.bfloat16
    for chosen in torch.from_numpy(order[: steps * recipe.batch].reshape(steps, -1)):
        inputs, truth = turned((patches[chosen], labels[chosen]), int(rng.integers(8)))
        with torch.autocast(device.type, torch.bfloat16, enabled=in_half):
            features = gauge.features(inputs.to(device))
        loss = gauge_loss(gauge, features.float(), truth.to(device))
        if not loss.isfinite():
            raise ModelError(f"training diverged at step {state.step}: lower the rate")
        state.set_rates()
        loss.backward()
        nn.utils.clip_grad_norm_(gauge.parameters(), 3)
        state.optimiser.step()
        state.optimiser.zero_grad()
        state.advance()
        progress(f"training the gauge, loss {loss.item():.3f}", state.step, recipe.steps)


def turned(batch: Batch, way: int) -> Batch:
    """One of the eight flips and quarter turns, with the kernel's direction turned too."""
    patches, signs = batch[0], torch.ones(len(LABELS))
    if way & 1:
        patches, signs[-2] = patches.transpose(2, 3), -1
    for axis in (2, 3):
        if way >> (axis - 1) & 1:
            patches, signs[-1] = patches.flip(axis), -signs[-1]
    return patches, batch[1] * signs


def gauge_loss(gauge: Gauge, features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The Laplace likelihood of the radius's logarithm, and the losses of the other readings."""
    radius, doubt, motion, caption, detail = gauge.head(features).unbind(1)
    doubt = LEAST_DOUBT + functional.softplus(doubt - LEAST_DOUBT, beta=8)
    likelihood = (radius - labels[:, 0].log()).abs() / doubt.exp() + doubt
    entropy = functional.binary_cross_entropy_with_logits
    cause = MOTION_WEIGHT * entropy(motion, labels[:, 1], reduction="none")
    cause += STRETCH_WEIGHT * (gauge.stretch(features) - labels[:, -2:]).square().sum(1)
    has_cause = labels[:, 0] > LEAST_FOR_A_CAUSE
    kinds = entropy(caption, labels[:, 2]) + entropy(detail, labels[:, 3])
    return (likelihood + cause * has_cause).mean() + kinds


@torch.inference_mode()
def validate(gauge: Gauge, sites: Batch) -> tuple[float, float]:
    """The loss, and the radius's median error in per cent where there is detail."""
    device = gauge.head.weight.device
    features = torch.cat([gauge.features(part.to(device)) for part in sites[0].split(256)])
    labels = sites[1].to(device)
    error = (gauge.head(features)[:, 0] - labels[:, 0].log()).abs()[labels[:, 3] > 0].median()
    return gauge_loss(gauge, features, labels).item(), 100 * error.expm1().item()
