"""TensorRT, with the sampling on the GPU and uploads that overlap the networks."""

import functools
import logging
import math
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from msdu_edge._support.parallel import chunks
from msdu_edge.backends.base import Backend, Pass
from msdu_edge.backends.reader import Look, Reader, read_answers
from msdu_edge.backends.tensorrt.driver import Context, Stream, call, download
from msdu_edge.backends.tensorrt.engine import Engine
from msdu_edge.backends.tensorrt.execution import Execution
from msdu_edge.backends.tensorrt.kernels import Kernels, map_target
from msdu_edge.backends.tensorrt.memory import Scratch
from msdu_edge.backends.tensorrt.sampler import CENTRES, PATCHES, DeviceSampler, Sampled
from msdu_edge.backends.tensorrt.toolkit import load_toolkit
from msdu_edge.backends.tensorrt.turns import Turns
from msdu_edge.frames.arrays import LEGACY_STREAM, Frame, HostFrame
from msdu_edge.frames.maps import Overview
from msdu_edge.frames.sites import MOST_SITES, Sites
from msdu_edge.model.gauge import GaugeGraphs
from msdu_edge.model.parts import GAUGE, JUDGE, NO_LIMIT, Answer, Picture

logger = logging.getLogger(__name__)


def _cpu_reader(graphs: GaugeGraphs) -> Reader:
    """ONNX Runtime is imported late: frames need none of it, and it aborts on some boards."""
    from msdu_edge.backends.onnx_runtime import spare_reader

    return spare_reader(graphs, "fp32")


class _Plans(Reader):
    """An engine's gauge and judge."""

    def __init__(self, gauge: Execution, judge: Execution) -> None:
        self.gauging, self.judging = gauge, judge

    def read(self, patches: np.ndarray) -> np.ndarray:
        return self.gauging.compute(patches)

    def judge(self, readings: np.ndarray, marked: np.ndarray, pictures: np.ndarray) -> np.ndarray:
        return self.judging.compute(readings, marked, pictures)


class _Running(NamedTuple):
    frames: Sequence[Frame]
    sampled: Sequence[Sampled]
    pictures: Sequence[Picture]


class TensorRTBackend(Backend):
    """Serves an engine, once it has reproduced its probes for one frame and for a batch.

    Regions are judged on the CPU, as are the frames of an engine of format 1, which has only a
    mapper.
    """

    name = "tensorrt"

    def __init__(self, engine: Engine) -> None:
        self._context = Context()
        engine.check_fits(load_toolkit())
        self.info, self.max_batch = engine.info, engine.options["batch"]
        self.device = self._context.gpu.name + (" DLA" if engine.options["dla"] else "")
        self.spare_reader = functools.cache(functools.partial(_cpu_reader, engine.gauge))
        self._turns = Turns(self._context)
        self._free = weakref.finalize(self, self._turns.close)
        self._free.atexit = False  # `turns` closes it then, and spares the downloads
        try:
            with self._turns.take():
                self._load(engine, self._turns.cleanup)
                for copies in sorted({1, min(2, self.max_batch)}):
                    self.verify(engine.probe.repeated(copies))
                    if self._plans:
                        probe = engine.gauge.probe.repeated(copies)
                        self._plans.verify(probe, self.precision, "on TensorRT")
            self.verify_sampling(HostFrame(engine.probe.pixels[0]))
        except BaseException:
            self.close()
            raise

    def _load(self, engine: Engine, cleanup: ExitStack) -> None:
        context, mapper = self._context, engine.probe.part
        self._queue = Stream(cleanup)
        self._stream = self._queue.handle
        self._kernels = Kernels(context.gpu.capability)
        cleanup.callback(self._kernels.close)
        self._sampler = DeviceSampler(
            context, self._kernels, self.info.sizing, self.max_batch, self._turns
        )
        load = functools.partial(Execution, engine, load_toolkit(), context, cleanup)
        self._mapper, self._plans = load(mapper, self._stream), None
        if GAUGE.name in engine.plans:  # the gauge runs beside the mapper
            beside = self._sampler.stream.handle
            self._plans = _Plans(load(GAUGE, beside), load(JUDGE, self._stream))
        self._pictures = context.pinned((self.max_batch, *JUDGE.inputs[2].shape), np.float32)
        self._scratch = Scratch(self._stream, cleanup)
        for stream in (self._queue, self._sampler.stream):
            cleanup.callback(stream.wait)  # first, after an error
        if not self._plans:
            self.spare_reader()  # which checks it now, and not at the first frame
            logger.warning("this engine runs its gauge on the CPU: run msdu-edge build again")

    def forward(self, pixels: np.ndarray) -> np.ndarray:
        with self._turns.take():
            return self._mapper.compute(pixels)

    def run(
        self, frames: Sequence[Frame], mapped: bool = True, highest_limit: float = NO_LIMIT
    ) -> list[Pass]:
        passes: list[Pass] = []
        with self._turns.take(), self._sampler.drained_on_error():
            running = None
            for chunk in chunks(frames, self.max_batch):
                sampled = self._sampler.sample(chunk, mapped, gauged=bool(self._plans))
                passes += self._collect(running) if running else []
                running = self._start(chunk, sampled, mapped, highest_limit)
            return passes + self._collect(running) if running else []

    def sampled(self, frame: Frame) -> tuple[np.ndarray, Sites]:
        with self._turns.take():
            sampler, pixels = self._sampler, self._mapper.part.inputs[0]
            places = sampler.pixels, self._scratch.at_least(PATCHES.nbytes), sampler.centres
            sampled = sampler.sample([frame], mapped=True, gauged=True)
            sampler.find_sites(sampled, places[1])
            sampler.stream.wait()
            fitted, patches, centres = (
                download(at, one.shape, one.dtype)
                for at, one in zip(places, (pixels, PATCHES, CENTRES), strict=True)
            )
        grid = sampled[0].grid
        return fitted, Sites(grid, centres[: math.prod(grid)], patches[: math.prod(grid)])

    def network_alone(self, pixels: np.ndarray) -> Callable[[], object]:
        def launch() -> None:
            with self._turns.take():
                for chunk in chunks(range(len(pixels)), self.max_batch):
                    self._mapper.launch(len(chunk))
                self._queue.wait()

        self.forward(pixels)  # which leaves them in the input buffer
        return launch

    def frame_buffer(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._context.pinned(shape, np.uint8)

    def write_map(self, overview: Overview, answer: Answer, out: Any) -> None:
        values = np.concatenate([[answer.floor], overview.logits, answer.cleared], None, dtype="f")
        with self._turns.take():
            target = map_target(out, overview.shape)
            self._context.check_owns(target["data"][0])
            self._queue.follow_producer(out, target.get("stream") or LEGACY_STREAM)
            memory = self._scratch.at_least(values.nbytes)
            call("cuMemcpyHtoDAsync", memory, values.ctypes.data, values.nbytes, self._stream)
            self._kernels.blur_map(memory, overview, answer.cleared.shape, target, self._stream)
            self._queue.wait()

    def close(self) -> None:
        self._free()

    def _start(
        self, frames: Sequence[Frame], sampled: list[Sampled], mapped: bool, highest_limit: float
    ) -> _Running:
        """Queue every graph for a chunk: the mapper first, and the rest while it runs."""
        count, beside = len(frames), self._sampler.stream.handle
        if mapped:
            self._mapper.copy_in(0, self._sampler.pixels, count, beside)
            self._queue.follow(beside)
            self._mapper.launch(count)
            self._mapper.copy_out(count)
        pictures = [
            Picture(*one.grid, math.sqrt(math.prod(frame.shape)), highest_limit, mapped, False)
            for frame, one in zip(frames, sampled, strict=True)
        ]
        if not self._plans:
            self._queue.follow(beside)
            return _Running(frames, sampled, pictures)
        gauge, judge = self._plans.gauging, self._plans.judging
        self._sampler.find_sites(sampled, gauge.inputs[0])
        gauge.launch(count * MOST_SITES)
        judge.copy_in(0, gauge.output, count, beside)
        self._pictures[:count] = pictures
        size = self._pictures[:count].nbytes
        call("cuMemcpyHtoDAsync", judge.inputs[2], self._pictures.ctypes.data, size, beside)
        self._queue.follow(beside)
        for index, (frame, one) in enumerate(zip(frames, sampled, strict=True)):
            if mapped and all(one.grid):
                self._mark_sites(index, math.prod(one.grid), frame.shape, judge.inputs[1])
        judge.launch(count)
        judge.copy_out(count)
        return _Running(frames, sampled, pictures)

    def _mark_sites(self, index: int, sites: int, shape: tuple[int, int], marked: int) -> None:
        output = self._mapper.part.output
        self._kernels.mark_sites(
            self._sampler.centres + index * CENTRES.nbytes,
            sites,
            self._mapper.output + index * output.nbytes,
            output.shape[-1],
            self.info.side,
            shape,
            marked + index * JUDGE.inputs[1].nbytes,
            self._stream,
        )

    def _collect(self, running: _Running) -> list[Pass]:
        self._queue.wait()
        passes = []
        for index, (frame, one, picture) in enumerate(zip(*running, strict=True)):
            overview = self._overview(frame, self._mapper.host[index]) if picture.has_map else None
            if self._plans and all(one.grid):
                (answer,) = read_answers(self._plans.judging.host[index : index + 1], [picture])
            else:
                (answer,) = self.reader.answers(
                    [Look.at(one.luma(), overview, picture.highest_limit)]
                )
            passes.append(Pass(answer, overview, one.luma))
        return passes
