"""The training run: from a recipe to a checkpoint."""

import logging
from pathlib import Path

import torch

from msdu_edge._support.cores import usable_cores
from msdu_edge._support.parallel import map_ahead
from msdu_edge._support.progress import Progress, silent
from msdu_edge.data.datasets import Example, held_out, labelled_examples, sharp_examples
from msdu_edge.errors import InputError
from msdu_edge.media.files import check_writable, read_text
from msdu_edge.model.info import SHIPPED_CHECKPOINT
from msdu_edge.networks.checkpoints import load_checkpoint, load_gauge, save_checkpoint
from msdu_edge.networks.gauge import Gauge
from msdu_edge.networks.registry import GAUGE
from msdu_edge.training.devices import choose_device
from msdu_edge.training.gauge.loop import fit_gauge
from msdu_edge.training.loop import fit_mapper
from msdu_edge.training.recipe import Recipe

CHECKPOINT, STATE, GAUGE_STATE = "model.safetensors", "state.safetensors", "gauge-state.safetensors"
NOT_FILES = ("imagenet", "random", "shipped")

logger = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    out: Path,
    device: str = "auto",
    workers: int | None = None,
    progress: Progress = silent,
) -> Path:
    """Train into the folder `out`, resuming the run that it holds. Return the checkpoint's path.

    The checkpoint holds the mapper and the gauge that did best on the validation photos.
    """
    where, (training, validation) = choose_device(device), split(recipe)
    checkpoint, states = out / CHECKPOINT, [out / STATE, out / GAUGE_STATE]
    if not any(one.exists() for one in states):
        if checkpoint.exists():
            raise InputError(f"{checkpoint} exists and cannot be resumed: choose another --out")
        check_writable(checkpoint)
    elif states[0].exists() == (recipe.network == GAUGE):
        raise InputError(f"{out} holds a run of another network: choose another --out")
    logger.info("training on %d photos, validating on %d", len(training), len(validation))
    start = SHIPPED_CHECKPOINT if recipe.start in NOT_FILES else Path(recipe.start)
    gauge, judge = load_gauge(start)
    torch.manual_seed(recipe.seed)
    if recipe.network == GAUGE:
        mapper, gauge = load_checkpoint(start), Gauge() if recipe.start == "random" else gauge
    else:
        kept = load_gauge(checkpoint)[0] if states[1].exists() and checkpoint.exists() else gauge
        for mapper in fit_mapper(recipe, training, validation, states[0], where, workers, progress):
            save_checkpoint(mapper, kept, judge, checkpoint)
    if gauge_run := recipe.for_the_gauge():
        gauge = fit_gauge(gauge, (training, validation), gauge_run, states[1], where, progress)
        save_checkpoint(mapper, gauge, judge, checkpoint)
    return checkpoint


def split(recipe: Recipe) -> tuple[list[Example], list[Example]]:
    """List the training and the validation examples. A folder named twice is trained on twice."""
    examples = [one for data in recipe.data for one in labelled_examples(Path(data), recipe.white)]
    examples += [one for folder in recipe.sharp for one in sharp_examples(Path(folder))]
    if not examples:
        raise InputError("nothing to train on: name a dataset folder, or --sharp photos")
    if recipe.validation_list:
        lines = read_text(Path(recipe.validation_list)).splitlines()
        names = {line.strip().lower() for line in lines}
    else:
        names = {name.lower() for name in held_out(examples, recipe.validation_share)}
    training = [one for one in examples if one.name.lower() not in names]
    validation = list(dict.fromkeys(one for one in examples if one.name.lower() in names))
    if not training or not validation:
        raise InputError(
            f"{len(training)} photos to train on and {len(validation)} to validate on: "
            "add photos, or check the validation list"
        )
    for _ in map_ahead(Example.load, dict.fromkeys(examples), usable_cores()):
        pass  # a bad file stops the run now, not an hour into it
    return training, validation
