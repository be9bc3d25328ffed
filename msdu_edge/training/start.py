"""The mapper that a run starts from, and which of its weights may change."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from msdu_edge._support.parallel import chunks
from msdu_edge.data.datasets import Example
from msdu_edge.errors import InputError, ModelError, first_line
from msdu_edge.model.info import SHIPPED_CHECKPOINT, ModelInfo
from msdu_edge.model.quantise import LEVELS, NARROW_LEVELS, round_keeping_sums
from msdu_edge.networks.checkpoints import load_checkpoint, read_tensors
from msdu_edge.networks.model import Model
from msdu_edge.networks.pruning import blocks_of, prune
from msdu_edge.training.recipe import Recipe
from msdu_edge.training.samples import Samples

PRUNING_SAMPLES, PRUNING_BATCH = 512, 16


def first_model(recipe: Recipe, state_file: Path, examples: Sequence[Example] = ()) -> Model:
    """A start keeps its design unless it is renewed, and a resumed run keeps that of its state."""
    info, start = recipe.model_info(), None
    if recipe.start not in ("random", "imagenet"):
        start = load_checkpoint(
            SHIPPED_CHECKPOINT if recipe.start == "shipped" else Path(recipe.start)
        )
        info = replace(info, gain=recipe.gain or start.info.gain, hidden=start.info.hidden)
        if replace(start.info, side=info.side, gain=info.gain) != _designed_as(info, start.info):
            raise InputError(
                f"{recipe.start} is another kind of network ({start.info.network}): repeat the "
                "--network, --width and --ablation that it was trained with"
            )
    if state_file.exists():
        stored = ModelInfo.from_metadata(read_tensors(state_file)[1], state_file)
        model = Model(_designed_as(info, stored))
    elif start:
        model, weights = (
            Model(info if recipe.renew else _designed_as(info, start.info)),
            start.state_dict(),
        )
        model.load_state_dict({name: weights[name] for name in model.state_dict()})
    else:
        model = _afresh(info, recipe.start == "imagenet")
    if recipe.hidden and not state_file.exists():
        _prune(model, recipe, examples)
    for name, parameter in model.named_parameters():
        if name.startswith(tuple(f"network.encoder.{n}." for n in range(recipe.frozen_stages))):
            parameter.requires_grad_(False)
    if recipe.rounded:
        _round_kernels(model)
    return model


def _afresh(info: ModelInfo, pretrained: bool) -> Model:
    try:
        return Model(info, pretrained)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"cannot download the pretrained encoder ({first_line(error)}): "
            "connect to huggingface.co, or use --start shipped"
        ) from error


def _designed_as(info: ModelInfo, other: ModelInfo) -> ModelInfo:
    return replace(
        info, has_extractors=other.has_extractors, resize=other.resize, hidden=other.hidden
    )


def _prune(model: Model, recipe: Recipe, examples: Sequence[Example]) -> None:
    widest = [block.conv_pwl.in_channels for block in blocks_of(model)]
    if len(recipe.hidden) != len(widest) or not all(
        count in range(1, most + 1) and type(count) is int
        for count, most in zip(recipe.hidden, widest, strict=True)
    ):
        raise InputError(f"hidden is {list(recipe.hidden)}: give each block at most {widest}")
    samples = Samples(examples, recipe, model.info.sizing)
    indices = chunks(range(min(PRUNING_SAMPLES, recipe.steps * recipe.batch)), PRUNING_BATCH)
    batches = (np.stack([samples[index][..., :3] for index in some]) for some in indices)
    prune(model, recipe.hidden, map(torch.from_numpy, batches))
    model.info = replace(model.info, hidden=recipe.hidden)


def _round_kernels(model: Model) -> None:
    """Put each kernel on the steps that INT8 will give it, and keep it there.

    Folding batch normalisation in only scales each channel, so the steps survive the export.
    """
    *layers, _head = (one for one in model.modules() if isinstance(one, nn.Conv2d))
    for layer in layers:
        kernel = layer.weight.requires_grad_(False)
        reach = kernel.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
        step = reach / (NARROW_LEVELS if layer.groups == 1 else LEVELS)
        kernel.copy_(torch.from_numpy(round_keeping_sums((kernel / step).double().numpy())) * step)
