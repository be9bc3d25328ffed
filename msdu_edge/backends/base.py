"""What every backend does."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from msdu_edge._support.parallel import chunks
from msdu_edge.backends.reader import Look, Reader, check_finite
from msdu_edge.errors import BackendError
from msdu_edge.frames.arrays import Frame, HostFrame
from msdu_edge.frames.maps import Overview
from msdu_edge.frames.sites import Sites, find_sites
from msdu_edge.model.info import ModelInfo
from msdu_edge.model.parity import Probe, check_gap
from msdu_edge.model.parts import NO_LIMIT, Answer

SAMPLING_TOLERANCE = 2  # grey levels: the CPU's resize rounds after each step, the GPU's only once


class Pass(NamedTuple):
    """One frame's outcome. The caller owns all of it."""

    answer: Answer
    overview: Overview | None  # None if the mapper did not run
    luma: Callable[[], np.ndarray]  # gives uint8 H×W, even once the backend is closed


class Gauged(NamedTuple):
    """Some frames that the gauge has read."""

    lumas: list[np.ndarray]
    looks: list[Look]
    readings: np.ndarray


def _gauged(frames: Sequence[HostFrame], highest_limit: float, reader: Reader) -> Gauged:
    lumas = [frame.luma() for frame in frames]
    looks = [Look.at(luma, None, highest_limit) for luma in lumas]
    return Gauged(lumas, looks, reader.readings(looks))


class Backend(ABC):
    """Runs one model. All methods may be called from many threads."""

    name: str
    device: str
    info: ModelInfo
    max_batch = 1  # on a CPU, a batch is no faster and takes more memory
    spare_reader: Callable[[], Reader]  # gives one that outlives the backend, and a fork

    @property
    def precision(self) -> str:
        """The precision of the graph that runs."""
        return self.info.precision

    @property
    def reader(self) -> Reader:
        """The gauge and judge for luma that is on the host."""
        return self.spare_reader()

    @abstractmethod
    def forward(self, pixels: np.ndarray) -> np.ndarray:
        """Run the mapper: uint8 N×S×S×3 BGR to float32 N×C×G×G."""

    def run(
        self, frames: Sequence[Frame], mapped: bool = True, highest_limit: float = NO_LIMIT
    ) -> list[Pass]:
        """Judge frames of any sizes, with the mapper or without."""
        passes: list[Pass] = []
        for chunk in chunks([self._on_host(frame) for frame in frames], self.max_batch):
            if mapped:
                outcome = self._beside_the_mapper(functools.partial(_gauged, chunk, highest_limit))
                overviews = self.overviews(chunk)
                passes += self.judged(outcome(), overviews)
            else:
                passes += self.judged(self.gauged(chunk, highest_limit), [None] * len(chunk))
        return passes

    def gauged(self, frames: Sequence[Frame], highest_limit: float = NO_LIMIT) -> Gauged:
        """The first half of `run`, without the mapper."""
        return _gauged(list(map(self._on_host, frames)), highest_limit, self.reader)

    def overviews(self, frames: Sequence[Frame]) -> list[Overview]:
        """The mapper's part of `run`."""
        fitted = [self._on_host(frame).fitted(self.info.sizing) for frame in frames]
        outputs = self.forward(fitted[0][None] if len(fitted) == 1 else np.stack(fitted))
        return [self._overview(*pair) for pair in zip(frames, outputs, strict=True)]

    def judged(self, gauged: Gauged, overviews: Sequence[Overview | None]) -> list[Pass]:
        """The second half, with a map for each frame or without."""
        answers = self.reader.answers(list(map(Look.on, gauged.looks, overviews)), gauged.readings)
        return list(map(Pass, answers, overviews, (luma.view for luma in gauged.lumas)))

    def sampled(self, frame: Frame) -> tuple[np.ndarray, Sites]:
        """What this backend gives the mapper and the gauge for a frame."""
        frame = self._on_host(frame)
        return frame.fitted(self.info.sizing), find_sites(frame.luma())

    def network_alone(self, pixels: np.ndarray) -> Callable[[], object]:
        """A call for benchmarks that runs the mapper on `pixels`, and as little else as can be."""
        return lambda: self.forward(pixels)

    def verify(self, probe: Probe) -> float:
        """Return the mapper's gap to PyTorch's stored output, or refuse to serve."""
        what = f"the {self.precision} model on {self.name} ({self.device})"
        return check_gap(self.forward(probe.pixels), probe.output, self.precision, what)

    def verify_sampling(self, frame: HostFrame) -> None:
        """Refuse to serve if this backend's resize or sites are not those of their definitions."""
        (pixels, sites), (fitted, wanted) = self.sampled(frame), Backend.sampled(self, frame)
        same = (sites.centres == wanted.centres).all(1)  # rounding can turn a near tie
        pairs = (pixels, fitted), (sites.patches[same], wanted.patches[same])
        error = max(np.abs(ours.astype(int) - theirs).max(initial=0) for ours, theirs in pairs)
        if error > SAMPLING_TOLERANCE or same.mean() < 0.5:
            raise BackendError(
                f"the GPU's sampling is off by {error} levels and {(~same).sum()} sites: "
                "use the onnxruntime backend"
            )

    def frame_buffer(self, shape: tuple[int, ...]) -> np.ndarray:
        """A uint8 array from which this backend reads frames fastest."""
        return np.zeros(shape, np.uint8)

    def write_map(self, overview: Overview, answer: Answer, out: Any) -> None:
        """Draw a frame's map into the caller's GPU array."""
        raise self._needs_tensorrt("map_out")

    def close(self) -> None:  # noqa: B027
        """Free what garbage collection would not."""

    def _beside_the_mapper(self, gauge: Callable[[Reader], Gauged]) -> Callable[[], Gauged]:
        """Start the gauge's work if a core is free for it. The function gives its outcome."""
        return lambda: gauge(self.reader)

    def _overview(self, frame: Frame, output: np.ndarray) -> Overview:
        return Overview(check_finite(output[0]).copy(), self.info.side, frame.shape)

    def _on_host(self, frame: Frame) -> HostFrame:
        if not isinstance(frame, HostFrame):
            raise self._needs_tensorrt("a frame on the GPU")
        return frame.packed()

    def _needs_tensorrt(self, what: str) -> BackendError:
        return BackendError(
            f"{what} needs TensorRT, and this detector runs on {self.name}: "
            "use backend='tensorrt', or keep arrays on the host"
        )
