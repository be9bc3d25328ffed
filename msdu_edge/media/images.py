"""Finding, reading and writing picture files."""

import itertools
import mimetypes
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from msdu_edge.errors import InputError, first_line, is_out_of_memory
from msdu_edge.frames.arrays import Scale
from msdu_edge.frames.display import without_hidden
from msdu_edge.media.files import file_start, read_file, write_file
from msdu_edge.media.outputs import is_drawing

MAX_FILE_BYTES = 2**31
# Smaller and quicker than the default filter. Older OpenCV has no name for it, and ignores it.
PNG_FILTER_UP = [19, 32]
Item = TypeVar("Item")


def _suffixes(*lines: str) -> set[str]:
    return {f".{name}" for line in lines for name in line.split()}


READABLE = _suffixes(
    "jpg jpeg jpe jfif jif pjpeg mpo png apng webp avif heic heif hif tif tiff bmp dib gif",
    "jp2 j2k j2c jpf jpx pbm pgm ppm pnm",
)
# Listed with the rest, so that each is reported and none is skipped in silence.
UNREADABLE = _suffixes(
    "jxl jxr pam pfm psd psb exr hdr tga icloud",
    "dng raw 3fr arw cr2 cr3 crw erf gpr iiq kdc mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f",
)
CLIPS = _suffixes("mp4 m4v mov mkv avi webm mts m2ts 3gp mpg mpeg wmv")
VIDEOS = CLIPS | _suffixes("ts h264 264 h265 265 hevc mjpeg mjpg flv")
SIDECARS = _suffixes("thm xmp aae")
SYSTEM_FOLDERS = (
    "__macosx",
    "lost+found",
    "@eadir",
    "$recycle.bin",
    "#recycle",
    "system volume information",
)
PICTURE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(hei|mif1|avif)|BM....\0{4}",
    re.S,
)


@dataclass(frozen=True)
class Page:
    """A picture as it is displayed."""

    image: np.ndarray  # uint8 H×W×3 BGR; under transparency, a smooth blend of what is around
    visible: np.ndarray | None  # bool H×W, if any part is transparent
    number: int | None  # from 1, if the file has several pages


def read_image(path: Path) -> np.ndarray:
    """Decode a picture, or its first page, to uint8 H×W×3 BGR."""
    return next(read_pages(path)).image


def read_pages(path: Path, scale: Scale | None = None) -> Iterator[Page]:
    """Decode a file's pages one at a time. Damage is an error."""
    with _decoding(path) as pages:
        for number, pixels in pages:
            yield Page(*without_hidden((scale or Scale()).to_uint8(pixels, str(path))), number)


def read_layers(path: Path) -> np.ndarray:
    """A mask's BGR or BGRA values, upright but otherwise as they are stored."""
    with _decoding(path) as pages:
        return next(pages)[1]


def begun(pages: Iterator[Item]) -> Iterator[Item]:
    """Do the first page's work now, as a worker thread should, and the rest's when it is wanted."""
    first = list(itertools.islice(pages, 1))
    return itertools.chain(first, pages)


@contextmanager
def _decoding(path: Path) -> Iterator[Iterator[tuple[int | None, np.ndarray]]]:
    suffix = path.suffix.lower()
    if suffix in VIDEOS:
        raise InputError(f"{path} is a video: use msdu-edge watch or msdu-edge pick")
    if suffix == ".icloud":
        raise InputError(f"{path} stands for a photo that is in iCloud: download it")
    if suffix in UNREADABLE:
        kind = suffix[1:].upper()
        raise InputError(f"cannot read {path} ({kind} is not supported): save it as JPEG or PNG")
    if not (data := read_file(path, MAX_FILE_BYTES)):
        raise InputError(f"cannot read {path} (the file is empty): copy it again")
    from msdu_edge.media.decoding import decode

    try:
        yield decode(data, str(path))
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        if is_out_of_memory(error):
            raise InputError(f"out of memory for {path}: allow more, or shrink it") from error
        raise InputError(
            f"{path} is damaged or unsupported ({first_line(error)}): "
            "copy it again, or save it as JPEG or PNG"
        ) from error


def encode_image(image: np.ndarray, suffix: str, quality: int = 90) -> bytes:
    """Encode as ".png" or ".jpg"."""
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else PNG_FILTER_UP
    fits, encoded = cv2.imencode(suffix, image, settings)
    if not fits:
        size = f"{image.shape[1]}×{len(image)}"
        raise InputError(f"cannot make a {suffix} of {size} pixels: use a smaller picture")
    return encoded.tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    """Write a whole picture or nothing, in the format that the suffix names."""
    write_file(path, encode_image(image, path.suffix), durable=False)


def find_images(folder: Path, report: Callable[[str], None] | None = None) -> list[Path]:
    """What `walk_images` finds, as a list."""
    return list(map(Path, walk_images(folder, report)))


def walk_images(folder: Path, report: Callable[[str], None] | None = None) -> Iterator[str]:
    """The pictures below a folder in natural order, without hidden and system files or our maps.

    A folder that cannot be listed is an error, unless there is a `report` to tell of it.
    """

    def refuse(error: OSError) -> None:
        message = f"cannot list {error.filename} ({error.strerror}): check the path"
        if report is None:
            raise InputError(message)
        report(message)

    for parent, folders, names in os.walk(folder, onerror=refuse):
        kept = (name for name in filter(_is_visible, folders) if name.lower() not in SYSTEM_FOLDERS)
        folders[:] = sorted(kept, key=_natural)
        paths = (Path(parent, name) for name in sorted(filter(_is_visible, names), key=_natural))
        yield from map(str, itertools.filterfalse(is_drawing, filter(is_picture, paths)))


def is_picture(path: Path) -> bool:
    """Whether a file is meant as a picture, be it one that we can read or not."""
    suffix = path.suffix.lower()
    if suffix in READABLE or suffix in UNREADABLE:
        return True
    if suffix in VIDEOS or suffix in SIDECARS or mimetypes.guess_type(f"a{suffix}")[0]:
        return False
    # Downloads and chat apps leave photos with no suffix, or with one such as ".jpg_large".
    return bool(PICTURE_START.match(file_start(path)))


def _is_visible(name: str) -> bool:
    """Not hidden, or else what iCloud leaves of a photo that is not downloaded."""
    return not name.startswith(".") or (
        name.endswith(".icloud") and Path(Path(name).stem).suffix.lower() in READABLE | UNREADABLE
    )


def _natural(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.lower()) + "\0" + name
