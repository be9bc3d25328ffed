"""Checking the arrays that apps pass in, and converting them to uint8."""

import logging
import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

from msdu_edge._support.checks import check_choice, check_positive
from msdu_edge._support.choices import COLORS
from msdu_edge.errors import InputError
from msdu_edge.frames.resize import Sizing, fit

MAX_PIXELS = 2**28
CHANNEL_COUNTS = (1, 3, 4)
LUMA_WEIGHTS, LUMA_SHIFT = (3735, 19235, 9798), 15  # OpenCV's, for blue, green and red
LEGACY_STREAM = 1  # CUDA's default stream, where a producer that names none does its work
OVERSHOOT = 0.25  # of white; resampling and sharpening ring this far outside the scale

logger = logging.getLogger(__name__)


class Scale:
    """The value of white in each type. A frame's content never changes it."""

    def __init__(self, white: float | None = None) -> None:
        if white is not None:
            check_positive("white", white)
        self.white, self._warned = white, False

    def to_uint8(self, array: np.ndarray, what: str = "the frame") -> np.ndarray:
        """Convert pixels, or refuse those that are well outside the scale."""
        if array.dtype == np.uint8:
            return array
        if array.dtype.kind not in "uif":
            raise InputError(f"{what} has the type {array.dtype}: convert it to uint8 in 0..255")
        low, high = float(array.min()), float(array.max())
        if not np.isfinite([low, high]).all():
            raise InputError(
                f"{what} holds NaN or infinity: replace them, as numpy.nan_to_num does"
            )
        is_float, is_deep = array.dtype.kind == "f", array.dtype.str[1:] == "u2"
        white = self.white or (1 if is_float else 65535 if is_deep else 255)
        margin = OVERSHOOT * white if is_float else 0
        if low < -margin or high > white + margin:
            fix = (
                "shift black to 0" if low < -margin else "scale it, or give BlurDetector its white="
            )
            raise InputError(
                f"{what} is {array.dtype} from {low:g} to {high:g}, outside 0 to {white:g}: {fix}"
            )
        if is_deep and high < 4096 and not (self.white or self._warned):
            self._warned = True
            logger.warning(
                "%s has 16 bits and no value over 4095, so it is read as dark: if it holds 10 or "
                "12 bits, scale it, or pass it as an array with BlurDetector's white=1023 or 4095",
                what,
            )
        # In the order in which they lie in memory, which spares a slow copy.
        axes = np.argsort(np.abs(array.strides))[::-1].tolist()
        floats = np.ascontiguousarray(array.transpose(axes), np.float32)
        rows = floats.reshape(len(floats), -1)
        rounded = cv2.addWeighted(rows, 255 / white, rows, 0, 0, dtype=cv2.CV_8U)
        return rounded.reshape(floats.shape).transpose(np.argsort(axes).tolist())


@dataclass(frozen=True)
class HostFrame:
    """uint8 H×W×C pixels with 1, 3 or 4 channels, in any memory layout."""

    pixels: np.ndarray
    rgb: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.pixels.shape[0], self.pixels.shape[1]

    def packed(self) -> "HostFrame":
        """The frame with each pixel's channels side by side, which OpenCV reads without a copy."""
        if self.pixels.shape[2] == 1 or self.pixels.strides[1:] == (self.pixels.shape[2], 1):
            return self
        if self._skips_a_fourth_channel():
            return HostFrame(as_strided(self.pixels, (*self.shape, 4), writeable=False), self.rgb)
        planes = [self.pixels[..., channel] for channel in range(self.pixels.shape[2])]
        return HostFrame(cv2.merge(planes), self.rgb)

    def luma(self) -> np.ndarray:
        """The brightness of every pixel, as a new uint8 H×W array."""
        if self.pixels.shape[2] == 1:
            return self.pixels[..., 0].copy()
        return cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY if self.rgb else cv2.COLOR_BGR2GRAY)

    def fitted(self, sizing: Sizing) -> np.ndarray:
        """The network's input, uint8 side×side×3 BGR. Colour is converted last, when small."""
        small = fit(self.pixels, sizing)
        if small.ndim == 2:
            return cv2.cvtColor(small, cv2.COLOR_GRAY2BGR)
        if self.rgb:
            return cv2.cvtColor(small, cv2.COLOR_RGB2BGR)
        return small if small.shape[2] == 3 else cv2.cvtColor(small, cv2.COLOR_BGRA2BGR)

    def _skips_a_fourth_channel(self) -> bool:
        """Whether it is `bgrx[..., :3]`, of an array that also holds the last pixel's fourth."""
        whole, (row, *steps), (height, width) = self.pixels.base, self.pixels.strides, self.shape
        if steps != [4, 1] or not isinstance(whole, np.ndarray) or not whole.flags.c_contiguous:
            return False
        end = self.pixels.ctypes.data + max(0, row) * (height - 1) + 4 * width
        return end <= whole.ctypes.data + whole.nbytes


@dataclass(frozen=True)
class DeviceFrame:
    """uint8 pixels in GPU memory, addressed so that channels 0, 1 and 2 are blue, green and red."""

    pointer: int
    shape: tuple[int, int]
    strides: tuple[int, int, int]  # bytes to the next row, column and channel
    stream: int  # where the pixels may still be being written
    owner: object  # keeps the memory alive

    @classmethod
    def of(cls, owner: Any, interface: dict[str, Any], rgb: bool) -> "DeviceFrame":
        """Read a `__cuda_array_interface__`."""
        shape = tuple(interface["shape"])
        if np.dtype(interface["typestr"]) != np.uint8 or interface.get("mask") is not None:
            raise InputError("a frame on the GPU must be plain uint8: convert it there first")
        order = _axis_order(shape)
        strides = byte_strides(interface)
        rows, columns, channels = ((*shape, 1)[axis] for axis in order)
        row, column, channel = ((*strides, 0)[axis] for axis in order)
        pointer, channel = int(interface["data"][0]), channel if channels > 1 else 0
        if rgb:
            pointer, channel = pointer + 2 * channel, -channel
        stream = interface.get("stream") or LEGACY_STREAM
        return cls(pointer, (rows, columns), (row, column, channel), stream, owner)


Frame = HostFrame | DeviceFrame


def byte_strides(interface: dict[str, Any]) -> tuple[int, ...]:
    """The strides of an array interface, which leaves them out when the array is contiguous."""
    shape, size = interface["shape"], np.dtype(interface["typestr"]).itemsize
    packed = tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return tuple(interface.get("strides") or packed)


def as_frame(array: Any, color: str = "bgr", scale: Scale | None = None) -> Frame:
    """Accept what `BlurDetector` documents, or say how to convert it."""
    check_choice("color", color, COLORS)
    if interface := getattr(array, "__cuda_array_interface__", None):
        if color not in ("bgr", "rgb"):
            raise InputError(f"{color} is not read on the GPU: pass the frame's H×W luma plane")
        return DeviceFrame.of(array, interface, color == "rgb")
    if array is None:
        raise InputError("the frame is None: check that the file or camera was read")
    if not isinstance(array, np.ndarray):
        raise InputError(
            f"the frame is a {type(array).__name__}, not an array: pass cv2.imread(path), "
            "or numpy.asarray(image) with color='rgb'"
        )
    if color in ("nv12", "yuyv"):
        return HostFrame(_from_yuv(array, color))
    order = _axis_order(array.shape)
    pixels = np.atleast_3d(np.asarray(array)).transpose(order)
    if pixels.dtype != np.uint8:
        pixels = (scale or Scale()).to_uint8(pixels[..., :3])
    if pixels.shape[2] == 3 and pixels.strides[2] < 0:  # undo [..., ::-1] and spare a slow copy
        return HostFrame(pixels[..., ::-1], color != "rgb")
    return HostFrame(pixels, color == "rgb")


def empty_shape(array: Any) -> tuple[int, int] | None:
    """The height and width of a crop that has no pixels; None for anything else."""
    shape = tuple(getattr(array, "shape", ()))
    sides = shape[1:] if len(shape) == 3 and shape[2] not in CHANNEL_COUNTS else shape[:2]
    return (sides[0], sides[1]) if len(shape) in (2, 3) and 0 in sides else None


def check_size(height: int, width: int, what: str = "the frame") -> None:
    """Refuse a picture that is empty or over the limit."""
    if min(height, width) < 1:
        raise InputError(f"{what} is empty ({width}×{height}): check the crop or the capture")
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{what} is {width}×{height}, over the limit of {MAX_PIXELS // 10**6} megapixels: "
            "crop or shrink it"
        )


def _axis_order(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Which axes are the rows, the columns and the channels."""
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in CHANNEL_COUNTS):
        order = (0, 1, 2)
    elif len(shape) == 3 and shape[0] in CHANNEL_COUNTS:
        order = (1, 2, 0)
    else:
        fix = "use detector.batch for several" if len(shape) == 4 else "YUYV needs color='yuyv'"
        raise InputError(f"the frame's shape is {shape}: pass H×W, H×W×3 or H×W×4; {fix}")
    check_size(shape[order[0]], shape[order[1]])
    return order


def _from_yuv(array: np.ndarray, color: str) -> np.ndarray:
    shape = array.shape
    if color == "nv12":
        fits = len(shape) == 2 and shape[0] % 3 == 0
        layout, code = "(H*3/2)×W", cv2.COLOR_YUV2BGR_NV12
    else:
        fits = len(shape) == 3 and shape[2] == 2
        layout, code = "H×W×2", cv2.COLOR_YUV2BGR_YUYV
    if not fits or shape[1] % 2 or array.dtype != np.uint8:
        raise InputError(
            f"the frame is {array.dtype} {shape}: pass {color} as uint8 {layout} with an even W"
        )
    check_size(shape[0], shape[1])
    return cv2.cvtColor(array, code)
