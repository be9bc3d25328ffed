"""What every model file says about itself: checkpoints, ONNX files and engines alike."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from msdu_edge.errors import ModelError, first_line
from msdu_edge.resize import RESIZE_NAME

FORMAT_VERSION = 1
METADATA_KEY = "msdu_edge"
SHIPPED_CHECKPOINT = Path(__file__).parent / "weights" / "lite.safetensors"
SHIPPED_MODEL = SHIPPED_CHECKPOINT.with_suffix(".onnx")
RADIUS_UNIT = 0.5  # the second output is log(1 + radius / RADIUS_UNIT), in network pixels


@dataclass(frozen=True)
class ModelInfo:
    """All that is needed, beside the weights, to rebuild a model and feed it."""

    network: str = "lite"
    side: int = 320  # the input is uint8 N×side×side×3 BGR
    width: int = 64  # channels of the first level; `paper` only
    ablation: str = "none"  # `paper` only
    has_radius: bool = True
    gain: float = 1.0  # multiplies the blur logit after training, which sharpens the map
    resize: str = RESIZE_NAME
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)  # RGB, of pixels scaled to 0..1
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    precision: str = "fp32"
    ranges: Mapping[str, list[float]] = field(default_factory=dict)  # tensor: [low, high]
    format_version: int = FORMAT_VERSION

    def to_metadata(self) -> dict[str, str]:
        """The entry to store in a file's string metadata."""
        return {METADATA_KEY: json.dumps(asdict(self))}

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
            return cls(**{**fields, "mean": tuple(fields["mean"]), "std": tuple(fields["std"])})
        except (ValueError, TypeError, KeyError) as error:
            raise damaged(source, error) from error


def damaged(source: Path, error: Exception) -> ModelError:
    """The error for a model file that does not parse."""
    return ModelError(
        f"{source} is damaged or is not an msdu-edge model ({first_line(error)}): "
        "copy it again, or make it again with msdu-edge"
    )
