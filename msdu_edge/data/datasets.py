"""Folders of photos, with or without masks."""

import logging
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from msdu_edge.data.synthesis import mosaic
from msdu_edge.errors import InputError
from msdu_edge.media.images import find_images, read_image, read_layers

IMAGE_FOLDERS = ("images", "image", "imgs", "img", "source")
MASK_FOLDERS = ("masks", "mask", "gt", "labels", "annotations")
MASK_ENDINGS = ("", "_mask", "-mask", "_gt", "-gt")
POLARITY_SAMPLE = 24

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Example:
    """A photo and its mask. One without a mask is wholly sharp."""

    name: str  # "<dataset folder>/<stem>"
    image: Path
    mask: Path | None
    white: str = "blurred"  # what white means in the mask

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """Return uint8 H×W×3 BGR pixels and a bool H×W mask that is true where blurred."""
        image = read_image(self.image)
        if self.mask is None:
            return image, np.zeros(image.shape[:2], bool)
        white = _read_mask(self.mask)
        if white.shape != image.shape[:2]:
            raise InputError(
                f"mask {self.mask} is {white.shape[1]}×{white.shape[0]} but its photo is "
                f"{image.shape[1]}×{image.shape[0]}: save both at one size and orientation"
            )
        return image, white if self.white == "blurred" else ~white


def _read_mask(path: Path) -> np.ndarray:
    """Where a mask is white, or has the brighter of its two colours."""
    layers = read_layers(path)
    colours = layers[..., :3]
    levels = cv2.cvtColor(layers, cv2.COLOR_BGR2GRAY) if layers.itemsize == 1 else colours.max(2)
    if levels.min() == levels.max():  # it may be painted on a transparent layer
        if layers.shape[2] == 4 and layers[..., 3].min() < layers[..., 3].max():
            return layers[..., 3] > layers[..., 3].max() / 2
        return np.full(levels.shape, colours.max() == 1 or colours.max() > 127)
    low, high = float(levels.min()), float(levels.max())
    between = levels[(levels > low) & (levels < high)]
    if not len(between) and low < high / 2:
        return levels == high
    if levels.dtype.kind == "f" or high > 255:
        return levels > high / 2
    if high <= 127 or (len(between) and between.max() == 1):
        raise InputError(
            f"mask {path} has several classes and no clear white: save it in black and white"
        )
    return levels > 127


def labelled_examples(folder: Path, white: str = "auto") -> list[Example]:
    """Pair `folder/images` with `folder/masks` by file stem, whatever its letter case.

    `white` says what white means in the masks; "auto" tells from where the photos have detail.
    """
    images, masks = _subfolder(folder, IMAGE_FOLDERS), _subfolder(folder, MASK_FOLDERS)
    mask_files = _by_stem(masks)
    examples = []
    for stem, image in _by_stem(images).items():
        found = [mask_files[stem + end] for end in MASK_ENDINGS if stem + end in mask_files]
        if not found:
            raise InputError(f"{image} has no mask: add one with the same stem to {masks}")
        examples.append(Example(f"{folder.resolve().name}/{stem}", image, found[0]))
    if white == "auto":
        white = _polarity(folder, examples)
    return [replace(example, white=white) for example in examples]


def _polarity(folder: Path, examples: Sequence[Example]) -> str:
    votes = []
    for example in examples[:: math.ceil(len(examples) / POLARITY_SAMPLE)]:
        image, white = example.load()
        if 0.02 < white.mean() < 0.98:
            detail = np.abs(cv2.Laplacian(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.CV_16S))
            votes.append(bool(detail[white].mean() > detail[~white].mean()))
    if sum(votes) <= 0.4 * len(votes):
        return "blurred"
    finding = f"white covers the more detailed part of {sum(votes)} of {len(votes)} photos sampled"
    if len(votes) < 4 or sum(votes) < 0.75 * len(votes):
        raise InputError(
            f"the masks of {folder} may be inverted ({finding}): "
            "say what white means with --white sharp or --white blurred"
        )
    logger.warning("%s: %s, so white is read as sharp; --white overrides this", folder, finding)
    return "sharp"


def sharp_examples(folder: Path) -> list[Example]:
    """List a folder of unlabelled photos that are in focus throughout."""
    whole = folder.resolve()
    name = whole.parent.name if whole.name.lower() in IMAGE_FOLDERS else whole.name
    return [Example(f"{name}/{stem}", path, None) for stem, path in _by_stem(folder).items()]


def _subfolder(folder: Path, names: Sequence[str]) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: name one that holds images/ and masks/")
    children = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
    for name in names:
        if name in children:
            return children[name]
    raise InputError(f"{folder} has no {names[0]}/ folder: a dataset holds images/ and masks/")


def _by_stem(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in find_images(folder):
        stem = path.relative_to(folder).with_suffix("").as_posix().lower()
        if files.setdefault(stem, path) != path:
            raise InputError(f"{files[stem]} and {path} share a stem: rename or remove one")
    if not files:
        raise InputError(f"no pictures in {folder}: check the path")
    return files


def mosaics(
    examples: Sequence[Example], shape: tuple[int, int], count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Large frames that are tiled with the photos at their own scale, and their masks."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        loaded = (examples[index].load() for index in rng.permutation(len(examples)).tolist())
        tiled = mosaic((np.dstack(pair) for pair in loaded), *shape)
        yield tiled[..., :3].copy(), tiled[..., 3] > 0


def held_out(examples: Sequence[Example], share: float) -> set[str]:
    """Name a `share` of the examples, at least one, chosen by a hash that never changes."""
    names = sorted({example.name for example in examples}, key=_hash)
    return set(names[: max(1, round(share * len(names)))])


def _hash(name: str) -> int:
    return zlib.crc32(name.encode(errors="surrogateescape"))
