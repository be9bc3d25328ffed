"""What every model file says about itself: checkpoints, ONNX files and engines alike."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from msdu_edge.errors import ModelError, first_line
from msdu_edge.frames.resize import RESIZES, SMOOTH, Sizing
from msdu_edge.frames.sites import SAMPLING_NAME
from msdu_edge.media.files import read_file

FORMAT_VERSION = 3  # 2 had no pruned mappers, and 1 no gauge or judge either
METADATA_KEY = "msdu_edge"
SHIPPED_CHECKPOINT = Path(__file__).parent / "weights" / "lite.safetensors"
SHIPPED_MODEL = SHIPPED_CHECKPOINT.with_suffix(".onnx")
SHIPPED_GAUGE_CHECKPOINT = SHIPPED_CHECKPOINT.with_stem("gauge")
SHIPPED_GAUGE = SHIPPED_MODEL.with_stem("gauge")


@dataclass(frozen=True)
class ModelInfo:
    """All that is needed, beside the weights, to rebuild a mapper and feed it."""

    network: str = "lite"
    side: int = 320  # the input is uint8 N×side×side×3 BGR
    width: int = 64  # channels of the first level; `paper` only
    ablation: str = "none"  # `paper` only
    has_radius: bool = True  # a second output, which only helps training
    gain: float = 1.0  # multiplies the blur logit after training, which sharpens the map
    has_extractors: bool = True  # `lite` only
    hidden: tuple[int, ...] = ()  # the channels inside each block of a pruned `lite`
    resize: str = SMOOTH
    # The network sees (pixel - offset) * scale. One pair for all channels makes the pixels
    # themselves a quantised tensor, so INT8 graphs take them without loss or conversion.
    offset: int = 128
    scale: float = 1 / 64
    precision: str = "fp32"
    target: str = ""  # of an INT8 graph: "cpu" or "tensorrt"
    weights: str = ""  # of an exported model: the SHA-256 of its checkpoint
    ranges: Mapping[str, list[float]] = field(default_factory=dict)  # tensor: [low, high]
    format_version: int = field(default=FORMAT_VERSION, compare=False)  # of the file that was read

    @property
    def sizing(self) -> Sizing:
        """How a frame becomes the mapper's input."""
        return Sizing(self.side, self.resize)

    @property
    def outputs(self) -> int:
        """Channels of the mapper's output."""
        return 2 if self.has_radius else 1

    def to_metadata(self, format_version: int = FORMAT_VERSION) -> dict[str, str]:
        """The entry to store in a file's string metadata."""
        return {METADATA_KEY: json.dumps({**asdict(self), "format_version": format_version})}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str] | None, source: Path) -> "ModelInfo":
        """Read the entry back, refusing files that are foreign or from a later release."""
        if not metadata or METADATA_KEY not in metadata:
            raise ModelError(
                f"{source} is not an msdu-edge model: use a file from msdu-edge train or export"
            )
        try:
            fields = json.loads(metadata[METADATA_KEY])
            if fields["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"{source} has format version {fields['format_version']} and this release "
                    f"reads up to {FORMAT_VERSION}: upgrade msdu-edge"
                )
            info = cls(**{**fields, "hidden": tuple(fields.get("hidden", ()))})
            if not isinstance(info.side, int) or info.resize not in RESIZES:
                raise ValueError("its description is not valid")
            return info
        except (ValueError, TypeError, KeyError) as error:
            raise damaged(source, error) from error


def check_sampling(name: str, source: Path) -> None:
    """Refuse a gauge that was trained on sites which this release does not cut."""
    if name != SAMPLING_NAME:
        raise ModelError(f"{source} needs the sampling {name!r}: upgrade msdu-edge")


def file_kind(path: Path) -> str:
    """Tell "checkpoint", "engine" and "onnx" apart by content, whatever the file is called."""
    try:
        with path.open("rb") as file:
            start = file.read(48)
    except OSError as error:
        raise ModelError(f"cannot read {path} ({error.strerror}): check the path") from error
    if start.startswith(b"PK") and b"header.json" in start:
        return "engine"
    return "checkpoint" if start[8:10] == b'{"' else "onnx"


def checkpoint_digest(path: Path) -> str:
    """What an exported model remembers of its checkpoint."""
    return hashlib.sha256(read_file(path)).hexdigest()


def damaged(source: Path, error: Exception) -> ModelError:
    """The error for a model file that does not parse."""
    return ModelError(
        f"{source} is damaged or is not an msdu-edge model ({first_line(error)}): "
        "copy it again, or make it again with msdu-edge"
    )
