"""The checkpoint: a mapper, a gauge and a judge in one safetensors file."""

from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import nn

from msdu_edge.errors import ModelError
from msdu_edge.frames.sites import SAMPLING_NAME
from msdu_edge.media.files import write_file
from msdu_edge.model.info import (
    SHIPPED_GAUGE_CHECKPOINT,
    ModelInfo,
    check_sampling,
    damaged,
    file_kind,
)
from msdu_edge.networks.gauge import Gauge
from msdu_edge.networks.judge import Judge
from msdu_edge.networks.model import Model
from msdu_edge.networks.registry import GAUGE

SAMPLING_KEY = "msdu_edge.sampling"
OTHER_PARTS = ("gauge.", "judge.")  # the mapper's tensors have no prefix


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor], info: dict[str, str]) -> None:
    """Store tensors and string metadata as safetensors."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_file(path, safetensors.torch.save(plain, info))


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    """Load what `write_tensors` stored. Nothing is unpickled."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in list(file.keys())}, file.metadata()
    except (safetensors.SafetensorError, OSError) as error:
        raise damaged(path, error) from error


def save_checkpoint(model: Model | None, gauge: Gauge, judge: Judge, path: Path) -> None:
    """Store a model, with its mapper's kernels in half precision. The shipped gauge has none."""
    mapper = model.network.state_dict() if model else {}
    tensors = {name: one.half() if one.ndim == 4 else one for name, one in mapper.items()}
    tensors |= _paired(gauge, judge).state_dict()
    info = model.info if model else ModelInfo(GAUGE)
    write_tensors(path, tensors, {**info.to_metadata(), SAMPLING_KEY: SAMPLING_NAME})


def load_checkpoint(path: Path) -> Model:
    """Rebuild a stored mapper, ready for inference on the CPU."""
    tensors, _, info = _read(path)
    if info.network == GAUGE:
        raise ModelError(f"{path} holds no mapper: name a model.safetensors from msdu-edge train")
    try:
        model = Model(info)
        own = {name: one for name, one in tensors.items() if not name.startswith(OTHER_PARTS)}
        model.network.load_state_dict(own)
    except (LookupError, RuntimeError, TypeError) as error:
        raise damaged(path, error) from error
    return model.eval()


def load_gauge(path: Path = SHIPPED_GAUGE_CHECKPOINT) -> tuple[Gauge, Judge]:
    """Rebuild a stored gauge and judge. A checkpoint of format 1 gets the shipped ones."""
    tensors, metadata, info = _read(path)
    if info.format_version == 1:
        return load_gauge()
    with torch.random.fork_rng([]):  # their first weights must not move the caller's seed
        gauge, judge = Gauge().eval(), Judge()
    try:
        check_sampling(metadata[SAMPLING_KEY], path)
        own = {name: one for name, one in tensors.items() if name.startswith(OTHER_PARTS)}
        for rule, off in (("least_marked", 0.0), ("most_missed", 1.0)):  # earlier judges lack them
            own.setdefault(f"judge.{rule}", torch.tensor(off))
        _paired(gauge, judge).load_state_dict(own)
    except (KeyError, RuntimeError) as error:
        raise damaged(path, error) from error
    return gauge, judge


def _paired(gauge: Gauge, judge: Judge) -> nn.Module:
    return nn.ModuleDict({"gauge": gauge, "judge": judge})


def _read(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, str], ModelInfo]:
    if file_kind(path) != "checkpoint":
        raise ModelError(
            f"{path} is not a checkpoint: name a model.safetensors from msdu-edge train"
        )
    tensors, metadata = read_tensors(path)
    return tensors, metadata, ModelInfo.from_metadata(metadata, path)
