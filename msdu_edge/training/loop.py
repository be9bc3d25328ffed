"""The mapper's training loop."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from msdu_edge._support.cores import usable_cores
from msdu_edge._support.progress import Progress
from msdu_edge.data.datasets import Example
from msdu_edge.data.metrics import Accuracy
from msdu_edge.errors import ModelError, first_line
from msdu_edge.frames.maps import blur_map
from msdu_edge.frames.resize import fit
from msdu_edge.networks.model import Model
from msdu_edge.training.depthwise import use_fast_depthwise
from msdu_edge.training.devices import half_precision
from msdu_edge.training.losses import total_loss
from msdu_edge.training.recipe import Recipe
from msdu_edge.training.samples import Samples, validation_case
from msdu_edge.training.start import first_model
from msdu_edge.training.state import State

MOST_WORKERS = 12

logger = logging.getLogger(__name__)


def fit_mapper(
    recipe: Recipe,
    training: Sequence[Example],
    validation: Sequence[Example],
    state_file: Path,
    where: torch.device,
    workers: int | None,
    progress: Progress,
) -> Iterator[Model]:
    """Yield the mapper with the highest F minus MAE so far, at each validation and at the end."""
    model = first_model(recipe, state_file, training)
    state = State(model.to(where, memory_format=torch.channels_last), recipe)  # type: ignore[call-overload]
    if state_file.exists():
        state.restore(state_file)
        f, mae = validate(state.best, validation)
        state.best_merit = f - mae  # the stored one may come from another release or gain
        logger.info("resuming from step %d", state.step)

    try:
        for loss in _steps(state, training, recipe, workers):
            progress(f"training, loss {loss:.3f}", state.step, recipe.steps)
            if state.step % recipe.validate_every == 0 or state.step == recipe.steps:
                f, mae = validate(state.average, validation)
                logger.info("step %d: validation F %.4f, MAE %.4f", state.step, f, mae)
                state.offer(f - mae)
                state.save(state_file)
                yield state.best
    except RuntimeError as error:  # how PyTorch reports a full GPU and a dead loader alike
        raise ModelError(
            f"training failed ({first_line(error)}): if memory ran out, lower --batch or --workers"
        ) from error
    yield state.best  # a finished run may be repeated with another gain


def _steps(
    state: State[Model],
    examples: Sequence[Example],
    recipe: Recipe,
    workers: int | None,
) -> Iterator[float]:
    """Take the remaining steps, and yield each one's loss."""
    # Rounded kernels keep their statistics: measuring those again maps plain photos worse.
    is_frozen = recipe.frozen_statistics or recipe.rounded
    where, network = state.model.gain.device, state.model.train(not is_frozen).network
    if recipe.compile:
        if where.type == "cpu":
            use_fast_depthwise(network)
        network.compile()
    if workers is None:  # on a CPU, the cores are better spent on the network
        workers = 0 if where.type == "cpu" else usable_cores(MOST_WORKERS)
    samples = Samples(
        examples, recipe, state.model.info.sizing, threads=0 if workers else usable_cores()
    )
    indices = range(state.step * recipe.batch, recipe.steps * recipe.batch)
    half = half_precision(where)
    scaler = torch.amp.GradScaler(where.type, enabled=half == torch.float16)
    for scenes in DataLoader(samples, recipe.batch, sampler=indices, num_workers=workers):
        scenes = scenes.to(where)
        torch.manual_seed(recipe.seed + state.step)  # a resumed run skips the same blocks
        with torch.autocast(where.type, half, enabled=half is not None):
            output = network(state.model.normalise(scenes[..., :3]))
        loss = total_loss(output.float(), scenes, recipe.loss)
        if not loss.isfinite():
            raise ModelError(f"training diverged at step {state.step}: lower the rate")
        state.set_rates()
        scaler.scale(loss).backward()
        scaler.step(state.optimiser)
        scaler.update()
        state.optimiser.zero_grad()
        state.advance()
        yield loss.item()


@torch.inference_mode()
def validate(model: Model, examples: Sequence[Example]) -> tuple[float, float]:
    """A model's F and MAE on held-out photos, at each mask's size.

    F leaves out photos with no blur, where one stray pixel would take it from 1 to 0.
    """
    with_blur, without, sizing = Accuracy(), Accuracy(), model.info.sizing
    for index, example in enumerate(examples):
        image, truth = validation_case(example, index, sizing.side)
        pixels = torch.from_numpy(fit(image, sizing))
        output = model(pixels[None].to(model.gain.device))
        predicted = blur_map(output[0, 0].cpu().numpy(), sizing.side, truth.shape)
        (with_blur if truth.any() else without).add(predicted, truth)
    scored = [part for part in (with_blur, without) if part.count]
    return scored[0].f, sum(part.mae * part.count for part in scored) / len(examples)
