"""From frames to what the mapper and the gauge read, on the GPU and on a stream of its own."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from msdu_edge.backends.tensorrt.driver import Context, Stream, allocate, call
from msdu_edge.backends.tensorrt.kernels import Kernels, sampling_bytes
from msdu_edge.backends.tensorrt.memory import DeviceLuma, LumaPool, Scratch
from msdu_edge.backends.tensorrt.turns import Turns
from msdu_edge.frames.arrays import DeviceFrame, Frame, HostFrame
from msdu_edge.frames.resize import Sizing
from msdu_edge.frames.sites import MOST_SITES, PATCH, SitePlan
from msdu_edge.model.parts import GAUGE, Tensor

MOST_UPLOAD_BYTES = 2**27  # a larger photo is sampled on the CPU, to spare a small board's memory
MOST_SPREAD = 4  # a view whose memory is over this many times its size is packed before the upload
CENTRES = Tensor("centres", np.int32, (MOST_SITES, 2))
PATCHES = Tensor("patches", np.uint8, (MOST_SITES, *GAUGE.inputs[0].shape))


class Sampled(NamedTuple):
    """One frame, once its pixels for the mapper and its luma are queued."""

    grid: tuple[int, int]  # (0, 0) if its sites are left to the CPU
    luma: Callable[[], np.ndarray]
    held: object = None  # what the stream may still be reading


class DeviceSampler:
    """Use it only in a turn. It queues all its work on `stream`."""

    def __init__(
        self, context: Context, kernels: Kernels, sizing: Sizing, batch: int, turns: Turns
    ) -> None:
        cleanup = turns.cleanup
        self._context, self._kernels, self._sizing = context, kernels, sizing
        self.stream = Stream(cleanup)
        self._stream = self.stream.handle
        # Apart from the mapper's input, so that a chunk is uploaded while the last one is mapped.
        self.pixels = allocate(batch * 3 * sizing.side**2, cleanup)
        self.centres = allocate(batch * CENTRES.nbytes, cleanup)
        self._staging, self._pyramid = (Scratch(self._stream, cleanup) for _ in range(2))
        self._pool = LumaPool(turns, self.stream.wait)

    def sample(self, frames: Sequence[Frame], mapped: bool, gauged: bool) -> list[Sampled]:
        """Queue each frame's luma and, if it is to be `mapped`, its part of `pixels`."""
        self._pool.make_room()
        places = itertools.count(self.pixels, 3 * self._sizing.side**2)
        return [self._sample(frame, next(places), mapped, gauged) for frame in frames]

    def find_sites(self, sampled: Sequence[Sampled], patches: int) -> None:
        """Queue the filling of `centres`, and of the gauge's input `patches`."""
        for index, (grid, luma, _) in enumerate(sampled):
            if all(grid) and isinstance(luma, DeviceLuma):
                scratch = self._pyramid.at_least(sampling_bytes(luma.shape))
                outputs = self.centres + index * CENTRES.nbytes, patches + index * PATCHES.nbytes
                self._kernels.find_sites(luma.pointer, luma.shape, scratch, *outputs, self._stream)

    @contextmanager
    def drained_on_error(self) -> Iterator[None]:
        """The caller's frames must not be read once it has its exception."""
        try:
            yield
        except BaseException:
            self.stream.wait()
            raise

    def _sample(self, frame: Frame, place: int, mapped: bool, gauged: bool) -> Sampled:
        if isinstance(frame, DeviceFrame):
            self._context.check_owns(frame.pointer)
            self.stream.follow_producer(frame.owner, frame.stream)
        elif gauged and frame.pixels.nbytes <= MOST_UPLOAD_BYTES:
            frame = self._upload(frame)
        else:
            return self._on_host(frame, place, mapped)
        if mapped:
            self._kernels.fit(frame, self._sizing, place, self._stream)
        luma = self._pool.lend(frame.shape)
        self._kernels.luma(frame, luma.pointer, self._stream)
        has_sites = gauged and min(frame.shape) >= PATCH
        return Sampled(SitePlan.of(frame.shape).grid if has_sites else (0, 0), luma, frame)

    def _on_host(self, frame: HostFrame, place: int, mapped: bool) -> Sampled:
        pixels = frame.fitted(self._sizing) if mapped else None
        if pixels is not None:
            call("cuMemcpyHtoDAsync", place, pixels.ctypes.data, pixels.nbytes, self._stream)
        return Sampled((0, 0), frame.luma().view, pixels)

    def _upload(self, frame: HostFrame) -> DeviceFrame:
        """Copy the frame's memory as it lies: the kernels honour strides, and packing is slow."""
        pixels = frame.pixels
        if self._context.reads_in_place(pixels.ctypes.data):
            return DeviceFrame.of(pixels, pixels.__array_interface__, frame.rgb)
        if _extent(pixels)[1] > min(MOST_SPREAD * pixels.nbytes, MOST_UPLOAD_BYTES):
            pixels = np.ascontiguousarray(pixels)
        before, size = _extent(pixels)
        staging = self._staging.at_least(size)
        call("cuMemcpyHtoDAsync", staging, pixels.ctypes.data - before, size, self._stream)
        uploaded = {**pixels.__array_interface__, "data": (staging + before, False)}
        return DeviceFrame.of(pixels, uploaded, frame.rgb)


def _extent(pixels: np.ndarray) -> tuple[int, int]:
    """The bytes of a view that lie before its first pixel, and all that it spans."""
    reaches = [(n - 1) * stride for n, stride in zip(pixels.shape, pixels.strides, strict=True)]
    return -sum(min(0, reach) for reach in reaches), sum(map(abs, reaches)) + 1
