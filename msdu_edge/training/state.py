"""What a run must keep so that it can resume: weights, their average, and the optimiser."""

import copy
import dataclasses
import json
import math
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import nn

from msdu_edge.errors import InputError
from msdu_edge.model.info import ModelInfo, damaged
from msdu_edge.networks.checkpoints import read_tensors, write_tensors
from msdu_edge.training.recipe import Recipe

Network = TypeVar("Network", bound=nn.Module)

WARM_UP_STEPS = 150
FREE_TO_CHANGE = (
    "gain",
    "compile",
    "validate_every",
    "fit_gauge",
)  # a resumed run may differ in these


class State(Generic[Network]):
    """A model in training, the running average of its weights, and the best average so far."""

    def __init__(self, model: Network, recipe: Recipe) -> None:
        self.model = model
        self.average = copy.deepcopy(model).eval()
        self.best = copy.deepcopy(model).eval()
        self.optimiser = _optimiser(model, recipe)
        self.step = 0
        self.best_merit = -math.inf
        self._recipe = recipe

    def set_rates(self) -> None:
        """Follow the schedule: the paper's tenfold cuts for SGD, or warm-up and a cosine."""
        done = self.step / self._recipe.steps
        if self._recipe.optimiser == "sgd":
            factor = 0.1 ** int(4 * done)
        else:
            warm_up = min(WARM_UP_STEPS, self._recipe.steps / 10)
            factor = min(1, (self.step + 1) / warm_up) * (1 + math.cos(math.pi * done)) / 2
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * factor

    def advance(self) -> None:
        """Count a finished step and fold its weights into the average."""
        self.step += 1
        kept = min(self._recipe.averaging, self.step / (self.step + 9))
        current = self.model.state_dict()
        for name, tensor in self.average.state_dict().items():
            if tensor.is_floating_point():
                tensor.lerp_(current[name], 1 - kept)

    def offer(self, merit: float) -> None:
        """Keep the present average if it validates better than all before it."""
        if merit > self.best_merit:
            self.best_merit = merit
            self.best.load_state_dict(self.average.state_dict())

    def save(self, path: Path) -> None:
        """Write everything as one file."""
        tensors = {
            f"{part}/{name}": tensor
            for part, model in self._models().items()
            for name, tensor in model.state_dict().items()
        }
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors.update({f"{index}/{name}": tensor for name, tensor in moments.items()})
        run = {"step": self.step, "best_merit": self.best_merit, "recipe": self._settings()}
        info = getattr(self.model, "info", None) or self._recipe.model_info()
        write_tensors(path, tensors, {**info.to_metadata(), "run": json.dumps(run)})

    def restore(self, path: Path) -> None:
        """Continue from a saved state of the same recipe."""
        tensors, metadata = read_tensors(path)
        ModelInfo.from_metadata(metadata, path)
        parts: dict[str, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor
        try:
            run = json.loads(metadata["run"])
            settings = self._settings()
            # Format 3 brought these settings.
            stored = {"hidden": [], "frozen_statistics": False, "plain": 0, **run["recipe"]}
            changed = [name for name, value in stored.items() if settings[name] != value]
            if changed:
                raise InputError(
                    f"{path} is a run with other settings ({', '.join(changed)}): "
                    "repeat its command to resume it, or choose another --out"
                )
            for part, model in self._models().items():
                model.load_state_dict(parts.pop(part))
        except (KeyError, RuntimeError) as error:
            raise damaged(path, error) from error
        saved = self.optimiser.state_dict()
        self.optimiser.load_state_dict({**saved, "state": {int(i): m for i, m in parts.items()}})
        # Fused optimisers need each moment laid out in memory as its parameter is.
        for parameter, moments in self.optimiser.state.items():
            for name, moment in moments.items():
                if moment.shape == parameter.shape:
                    moments[name] = torch.empty_like(parameter).copy_(moment)
        self.step, self.best_merit = run["step"], run["best_merit"]

    def _models(self) -> dict[str, Network]:
        return {"model": self.model, "average": self.average, "best": self.best}

    def _settings(self) -> dict[str, object]:
        settings = json.loads(json.dumps(dataclasses.asdict(self._recipe)))
        return {name: value for name, value in settings.items() if name not in FREE_TO_CHANGE}


def _optimiser(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    if recipe.optimiser == "sgd":
        group = {"params": model.parameters(), "peak": recipe.rate}
        return torch.optim.SGD([group], recipe.rate, 0.9, weight_decay=recipe.weight_decay)
    groups: dict[tuple[float, float], list[torch.Tensor]] = {}
    for name, parameter in model.named_parameters():
        pretrained = name.startswith("network.encoder") and recipe.start != "random"
        rate = recipe.encoder_rate if pretrained else recipe.rate
        decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
        groups.setdefault((rate, decay), []).append(parameter)
    return torch.optim.AdamW(
        [
            {"params": group, "peak": key[0], "weight_decay": key[1]}
            for key, group in groups.items()
        ],
        fused=True,
    )
