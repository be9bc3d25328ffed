"""Finding, reading and writing picture files."""

from pathlib import Path

import cv2
import numpy as np

from msdu_edge.errors import InputError
from msdu_edge.files import read_file

SUFFIXES = {".jpg", ".jpeg", ".png"}


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    """Decode a picture as it is displayed: uint8 H×W×3 BGR."""
    image = cv2.imdecode(np.frombuffer(read_file(path), np.uint8), flags)
    if image is None:
        raise InputError(f"cannot read {path}: it is not a whole picture")
    return image


def find_images(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
