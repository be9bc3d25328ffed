"""Every setting of a training run, the presets, and recipe files."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msdu_edge._support.checks import check_choice, check_settings
from msdu_edge._support.choices import ABLATIONS, POLARITIES
from msdu_edge.errors import InputError
from msdu_edge.media.settings import read_settings
from msdu_edge.model.info import ModelInfo
from msdu_edge.networks.registry import GAUGE, MAPPERS

CHOICES = {
    "ablation": ABLATIONS,
    "white": POLARITIES,
    "augmentation": ("camera", "flips"),
    "loss": ("mixed", "iou"),
    "optimiser": ("adamw", "sgd"),
}
MAY_BE_ZERO = (
    "seed",
    "weight_decay",
    "averaging",
    "gain",
    "plain",
    "softening",
    "near_misses",
    "collages",
    "small_shapes",
    "frozen_stages",
)


@dataclass(frozen=True)
class Recipe:
    """The defaults are the `lite` preset. docs/training.md describes each setting."""

    data: tuple[str, ...] = ()
    sharp: tuple[str, ...] = ()
    white: str = "auto"
    validation_list: str = ""
    validation_share: float = 0.1
    network: str = "lite"
    side: int = 320
    width: int = 64
    ablation: str = "none"
    start: str = "imagenet"  # or "shipped", "random", or a checkpoint's path
    augmentation: str = "camera"
    plain: float = 0.0
    softening: float = 0.0
    near_misses: float = 0.0
    collages: float = 0.1
    small_shapes: float = 0.5
    renew: bool = False  # gives an earlier start the design of a new network
    hidden: tuple[int, ...] = ()  # prunes the start's blocks to these channels
    frozen_stages: int = 0  # of the encoder
    frozen_statistics: bool = False  # of batch normalisation; no blocks are skipped then either
    rounded: bool = False  # rounds the kernels for INT8, and trains only the rest
    loss: str = "mixed"
    optimiser: str = "adamw"
    steps: int = 3000
    batch: int = 16
    rate: float = 2e-3
    encoder_rate: float = 5e-4
    weight_decay: float = 0.05
    averaging: float = 0.998
    compile: bool = False
    gain: float = 0.0  # 0: that of the model being fine-tuned, or else 1
    validate_every: int = 250
    seed: int = 0
    fit_gauge: bool = True  # after the mapper, if there are `sharp` photos

    def __post_init__(self) -> None:
        check_settings(self, {**CHOICES, "network": (*MAPPERS, GAUGE)}, MAY_BE_ZERO)
        if max(self.validation_share, self.averaging) >= 1:
            raise InputError("validation_share and averaging are shares: give numbers below 1")
        if (self.network, self.start) == (GAUGE, "imagenet"):
            raise InputError("the gauge has no ImageNet weights: start from shipped or random")
        if self.side % 32 or self.side < 64:
            raise InputError(f"side is {self.side}: give a multiple of 32, such as 64 or 320")
        if self.hidden and self.network != "lite":
            raise InputError(f"{self.network} cannot be pruned: leave hidden out")
        if self.frozen_statistics and self.start in ("imagenet", "random"):
            raise InputError("a new mapper has no statistics to freeze: start from a trained one")
        if self.network != "paper" and (self.ablation, self.width) != ("none", Recipe.width):
            raise InputError(f"{self.network} has no ablation or width: add --network paper")

    def for_the_gauge(self) -> "Recipe | None":
        """The recipe by which this run trains the gauge, if it does."""
        if self.network == GAUGE:
            return self
        if not (self.sharp and self.fit_gauge):
            return None
        kept = {name: getattr(self, name) for name in ("data", "sharp", "seed")}
        steps = min(self.steps, GAUGE_FINE_TUNING["steps"])
        return Recipe(network=GAUGE, **{**GAUGE_FINE_TUNING, **kept, "steps": steps})

    def model_info(self) -> ModelInfo:
        """Describe the model that this recipe trains. Only synthetic blur can teach a radius."""
        has_radius = self.augmentation == "camera"
        design = MAPPERS[self.network].design if self.network in MAPPERS else {}
        return ModelInfo(
            self.network,
            self.side,
            self.width,
            self.ablation,
            has_radius,
            self.gain or 1.0,
            **design,
        )


GAUGE_FINE_TUNING: dict[str, Any] = {
    "start": "shipped",
    "steps": 1000,
    "batch": 128,
    "rate": 1e-4,
    "weight_decay": 0.02,
    "averaging": 0.99,
}
GAUGE_AFRESH = {
    **GAUGE_FINE_TUNING,
    "steps": 20_000,
    "rate": 3e-3,
    "averaging": 0.998,
    "validate_every": 2000,
}
FINE_TUNING: dict[str, Any] = {"steps": 500, "rate": 3e-4, "encoder_rate": 1e-4}


def make_recipe(file: Path | None = None, **settings: Any) -> Recipe:
    """Lay `settings` over a TOML recipe file, and both over the preset that they imply."""
    if file is not None:
        settings = {**_read(file), **settings}
    if not isinstance(hidden := settings.get("hidden", ()), list | tuple):
        raise InputError(f"hidden is {hidden!r}: give a list, with a number for each block")
    settings["hidden"] = tuple(hidden)
    network = settings.get("network", Recipe.network)
    check_choice("network", network, (*MAPPERS, GAUGE))
    if network == GAUGE:
        usual = GAUGE_AFRESH if settings.get("start") == "random" else GAUGE_FINE_TUNING
        return Recipe(**{**usual, **settings})
    if preset := MAPPERS[network].preset:
        return Recipe(**{**preset, **settings})
    if settings.get("start", "imagenet") not in ("imagenet", "random"):
        return Recipe(**{**FINE_TUNING, **settings})
    return Recipe(**settings)


def _read(file: Path) -> dict[str, Any]:
    settings = read_settings(file, [field.name for field in dataclasses.fields(Recipe)])
    for name in {"data", "sharp"} & set(settings):
        folders = settings[name]
        settings[name] = tuple(map(str, folders if isinstance(folders, list) else [folders]))
    if settings.get("validation_list"):
        settings["validation_list"] = str(file.parent / str(settings["validation_list"]))
    return settings
