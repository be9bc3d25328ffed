"""From an ONNX graph to a TensorRT engine."""

import logging
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import onnx

from msdu_edge._support.checks import check_settings
from msdu_edge._support.choices import MAX_BATCH, PRECISIONS
from msdu_edge._support.progress import Progress, silent
from msdu_edge.backends.tensorrt import cache
from msdu_edge.backends.tensorrt.driver import gpu_problem
from msdu_edge.backends.tensorrt.engine import Engine
from msdu_edge.backends.tensorrt.interrupts import deferred_signals
from msdu_edge.backends.tensorrt.kernels import check_kernels
from msdu_edge.backends.tensorrt.toolkit import Toolkit, load_toolkit
from msdu_edge.errors import BackendError, InputError, first_line
from msdu_edge.media.settings import read_settings
from msdu_edge.model.graph import Graph
from msdu_edge.model.parts import GAUGE, JUDGE, Part

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuildOptions:
    """What `msdu-edge build` and the device presets choose."""

    engine: str = "fp16"
    batch: int = 8  # the most frames in one pass
    workspace: int = 512  # MiB of scratch memory, which leaves room on a 4 GB board
    dla: bool = False
    tuned_for: int = 1  # the frames in a pass that TensorRT chooses its kernels for

    def __post_init__(self) -> None:
        check_settings(self, {"engine": PRECISIONS})
        if self.batch > MAX_BATCH:
            raise InputError(f"batch is {self.batch}: give at most {MAX_BATCH}")
        if self.tuned_for > self.batch:
            raise InputError(f"tuned_for is {self.tuned_for}: give at most batch, {self.batch}")
        if self.dla and (self.engine, self.batch) != ("fp16", 1):
            raise InputError("DLA runs FP16 with a fixed shape: use --engine fp16 --batch 1")


def make_options(model: Graph, preset: Path | None = None, **given: Any) -> BuildOptions:
    """Lay `given` over a TOML preset, and both over the defaults for `model`."""
    known = [field.name for field in fields(BuildOptions)]
    chosen = read_settings(preset, known) if preset else {}
    settings = {"engine": model.gpu_precision(), **chosen, **given}
    if settings.get("dla"):
        settings.setdefault("batch", 1)
    # Whoever names a batch means to run it. The default only leaves room for one.
    return BuildOptions(**{"tuned_for": settings.get("batch", 1), **settings})


def announce(options: BuildOptions) -> None:
    """Say that a build starts."""
    toolkit = load_toolkit()
    what = options.engine, toolkit.version, toolkit.gpu()
    logger.info("building %s with %s for %s; allow a few minutes", *what)


def build_engine(model: Graph, options: BuildOptions, progress: Progress = silent) -> Engine:
    """Compile `model` for this device. On a GPU this takes minutes."""
    graph, toolkit = model.derive(options.engine, "tensorrt"), load_toolkit()
    gpu = toolkit.gpu()
    if not gpu_problem():
        check_kernels()  # in a second, and not after the minutes of a build
    announce(options)
    # Without strong typing, TensorRT would be free to normalise the patches in FP16.
    precision = options.engine if toolkit.has_strong_typing else "fp32"
    beside = replace(options, dla=False)
    jobs = [
        (GAUGE, graph.gauge.derive(precision, "tensorrt"), replace(beside, engine=precision)),
        (JUDGE, graph.gauge.judge, replace(beside, engine="fp32")),
        (graph.probe.part, graph.proto, options),  # last, as it takes longest
    ]
    plans = {job[0].name: build_plan(*job, progress) for job in jobs}
    return Engine(
        plans, graph.info, graph.probe, graph.gauge, toolkit.version, gpu, asdict(options)
    )


def build_plan(
    part: Part | None, proto: onnx.ModelProto, options: BuildOptions, progress: Progress = silent
) -> bytes:
    """Compile a graph that is already in the precision that `options` name.

    `part` is None for a frame graph, whose shapes are fixed.
    """
    toolkit = load_toolkit()
    trt, builder = toolkit.trt, toolkit.create("Builder")
    config = builder.create_builder_config()
    network = toolkit.create_network(
        builder, config, options.engine, strictly=part in (GAUGE, None)
    )
    parser = trt.OnnxParser(network, toolkit.logger)
    if not parser.parse(proto.SerializeToString()):
        cause = first_line(Exception(parser.get_error(0)))
        name = part.name if part else "frame graph"
        raise BackendError(f"{toolkit.version} refused the {name} ({cause}): export it again")

    if part:
        profile = builder.create_optimization_profile()
        counts = 1, options.tuned_for * part.per_frame, options.batch * part.per_frame
        for tensor in part.inputs:
            profile.set_shape(tensor.name, *((count, *tensor.shape) for count in counts))
        config.add_optimization_profile(profile)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace << 20)
    if part and options.dla:
        network.get_input(0).shape = (1, *part.inputs[0].shape)
        _use_dla(toolkit, builder, config)
    timings = None if toolkit.is_rtx else _use_timings(toolkit, config)  # RTX times nothing
    with deferred_signals() as stopped:
        if monitor := toolkit.progress_monitor(progress, stopped):
            config.progress_monitor = monitor
        plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise BackendError(
            f"{toolkit.version} did not finish the engine ({toolkit.last_error()}): "
            "free GPU memory, or try another --engine, --batch or --workspace"
        )
    if timings is not None:
        cache.write_timings(toolkit, bytes(timings.serialize()))
    return bytes(plan)


def _use_timings(toolkit: Toolkit, config: Any) -> Any:
    """Give `config` the stored timings, or empty ones if TensorRT rejects those."""
    for stored in (cache.read_timings(toolkit), b""):
        timings = config.create_timing_cache(stored)
        if timings is not None and config.set_timing_cache(timings, False):
            return timings
    return None


def _use_dla(toolkit: Toolkit, builder: Any, config: Any) -> None:
    if toolkit.is_rtx or not builder.num_DLA_cores:
        raise BackendError(f"{toolkit.version} finds no DLA on this device: build without --dla")
    config.default_device_type = toolkit.trt.DeviceType.DLA
    config.DLA_core = 0
    config.set_flag(toolkit.trt.BuilderFlag.GPU_FALLBACK)
