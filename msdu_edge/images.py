"""Finding, reading and writing picture files."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import imagesize
import numpy as np

from msdu_edge.errors import InputError
from msdu_edge.files import read_file, write_file
from msdu_edge.frames import check_size

MAX_FILE_BYTES = 2**31


def _suffixes(*lines: str) -> set[str]:
    return {f".{name}" for line in lines for name in line.split()}


READABLE = _suffixes(
    "jpg jpeg jpe jfif jif pjpeg mpo png apng webp avif tif tiff bmp dib gif jp2 pbm pgm ppm pnm"
)
# Listed with the rest, so that each is reported and none is skipped in silence.
UNREADABLE = _suffixes(
    "heic heif hif jxl jxr psd exr hdr tga",
    "dng raw 3fr arw cr2 cr3 crw erf gpr iiq mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f",
)
VIDEOS = _suffixes("mp4 m4v mov mkv avi webm mts m2ts ts 3gp mpg mpeg wmv h264")
SIDECARS = {".svg", ".thm", ".xml", ".xmp"}  # have a picture's header, but are not photos
SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "#recycle", "system volume information"}


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    """Decode a picture as it is displayed: by default, to uint8 H×W×3 BGR."""
    suffix = path.suffix.lower()
    if suffix in VIDEOS:
        raise InputError(f"{path} is a video: use msdu-edge watch or msdu-edge pick")
    if suffix in UNREADABLE:
        kind = suffix[1:].upper()
        raise InputError(f"cannot read {path} ({kind} is not supported): save it as JPEG or PNG")
    data = read_file(path, MAX_FILE_BYTES)
    width, height = imagesize.get(io.BytesIO(data), exif_rotation=False)
    image = None
    if width > 0 and height > 0:
        check_size(height, width, str(path))
        try:
            image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        except cv2.error as error:
            raise InputError(f"cannot read {path} ({error.err}): save a smaller copy") from error
    if image is None:
        raise InputError(f"cannot read {path} ({_fault(data)}): copy it again, or save it as JPEG")
    return image


def _fault(data: bytes) -> str:
    if not data:
        return "the file is empty"
    if data[4:11] == b"ftyphei":
        return "it holds HEIC, which is not supported"
    return "it is cut short, damaged or not a picture"


def encode_image(image: np.ndarray, suffix: str, quality: int = 90) -> bytes:
    """Encode as ".png" or ".jpg"."""
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, image, settings)[1].tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    """Write a whole picture or nothing, in the format that the suffix names."""
    write_file(path, encode_image(image, path.suffix), durable=False)


def find_images(folder: Path, leave_out: Path | None = None) -> list[Path]:
    """List the pictures below a folder in natural order, without hidden and system files."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot list {error.filename} ({error.strerror}): check the path")

    found, avoided = [], leave_out and leave_out.resolve()
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [
            name
            for name in sorted(_visible(folders), key=_natural)
            if name.lower() not in SYSTEM_FOLDERS and Path(parent, name).resolve() != avoided
        ]
        paths = (Path(parent, name) for name in sorted(_visible(names), key=_natural))
        found += [path for path in paths if _is_picture(path)]
    return found


def _is_picture(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in READABLE or suffix in UNREADABLE:
        return True
    # Downloads and chat apps leave photos with no suffix, or with one such as ".jpg_large".
    return suffix not in VIDEOS and suffix not in SIDECARS and path.is_file() and _has_header(path)


def _has_header(path: Path) -> bool:
    return bool(imagesize.get(path, exif_rotation=False)[0] > 0)


def _visible(names: Sequence[str]) -> list[str]:
    return [name for name in names if not name.startswith(".")]


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.lower()), name
