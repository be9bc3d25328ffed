"""The steps of gpu.py, which runs each in a process of its own. What they print is the report."""

import importlib.util
import json
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np

from msdu_edge import BlurDetector
from msdu_edge.backends.tensorrt import cache, driver, toolkit
from msdu_edge.backends.tensorrt.builder import BuildOptions
from msdu_edge.backends.tensorrt.engine import Engine
from msdu_edge.backends.tensorrt.engines import build
from msdu_edge.backends.tensorrt.kernels import check_kernels
from msdu_edge.backends.tensorrt.plan import PlainPipeline
from msdu_edge.cli.terminal import table
from msdu_edge.conversion.frame_export import mirrored_to
from msdu_edge.conversion.frame_plan import default_precision, write_frame_plan
from msdu_edge.data.datasets import labelled_examples
from msdu_edge.data.samples import picture
from msdu_edge.diagnosis.facts import gather
from msdu_edge.diagnosis.problems import find_problems
from msdu_edge.evaluation.accuracy import accuracy_and_verdicts, gaps, loaders
from msdu_edge.evaluation.latency import percentiles, time_calls
from msdu_edge.frames.maps import sigmoid
from msdu_edge.media.files import write_file
from msdu_edge.model.frame_graph import FrameGraph
from msdu_edge.model.graph import Graph
from msdu_edge.model.info import SHIPPED_MODEL

ROOT = Path(__file__).parents[1]
SHAPES = {"1080p": (1080, 1920), "4K": (2160, 3840)}
PICTURES = ("coffee", "rocket", "chelsea", "gravel")
THREADS, ROUNDS, TURN_SECONDS = 2, 3, 0.2
MOST_F_GAP, MOST_VERDICTS_DIFFERING = 0.01, 0.1


class GpuArray:
    """A frame in GPU memory, with no library but the driver. The context must be current."""

    def __init__(self, frame, cleanup):
        pointer, stream = driver.allocate(frame.nbytes, cleanup), driver.Stream(cleanup)
        driver.call("cuMemcpyHtoDAsync", pointer, frame.ctypes.data, frame.nbytes, stream.handle)
        stream.wait()
        self.__cuda_array_interface__ = {**frame.__array_interface__, "data": (pointer, False)}


def plain_mapper(engine, cleanup):
    """An engine's mapper as a hand-written pipeline runs it: plain copies, and one enqueue."""
    part = engine.probe.part
    plan = engine.plans[part.name]
    run = PlainPipeline(toolkit.load_toolkit(), plan, part.inputs[0], [part.output], cleanup)
    return lambda pixels: run(pixels)[part.output.name]


def pinned(detector, frame):
    buffer = detector.frame_buffer(*frame.shape[:2])
    buffer[:] = frame
    return buffer


class Steps:
    def __init__(self, out, data, rehearse):
        self.out, self.data, self.rehearse = out, data, rehearse

    def device(self):
        facts = gather()
        for name, text in (facts.found | facts.failed).items():
            print(f"{name:<13} {text}")
        for problem in find_problems(facts):
            print(f"Problem: {problem.cause} Fix: {problem.fix}")
        toolkit.load_toolkit()
        check_kernels()
        if not importlib.util.find_spec("pytest") or not importlib.util.find_spec("hypothesis"):
            sys.exit("The tests cannot run: pip install pytest hypothesis")

    def build(self, precision):
        engine = self._engine(precision)
        build(Graph.read(SHIPPED_MODEL), BuildOptions(precision), None)
        with BlurDetector(engine) as detector:
            gap = detector._backend().verify(Engine.read(engine).probe)
        print(f"{engine.stat().st_size / 1e6:.1f} MB, {gap:.2g} from PyTorch's stored output")

    def tests(self, precision):
        # A test that names no precision takes a cached engine. Those of FP32 would need a build.
        chosen = "int8" if precision == "int8" else "not int8"
        command = [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider"]
        command += ["--tb=short", "-m", "gpu and not slow", "-k", f"{chosen} and not fp32"]
        command += ["--keep-cache", "--fake-gpu" if self.rehearse else "--gpu", "tests/backends"]
        if subprocess.run(command, cwd=ROOT, timeout=600).returncode:
            sys.exit("Some tests failed.")

    def accuracy(self, precision):
        cases = loaders(labelled_examples(self.data) if self.data else [])
        has_torch = importlib.util.find_spec("timm")
        saved = self.out / "reference.json"
        if not saved.exists():
            with BlurDetector(None, "torch" if has_torch else "onnxruntime", "fp32") as detector:
                name = "PyTorch" if has_torch else "FP32 on ONNX Runtime (there is no PyTorch)"
                scored = {"name": name, **accuracy_and_verdicts(detector, cases)}
            write_file(saved, json.dumps(scored).encode())
        reference = json.loads(saved.read_text())
        with BlurDetector(self._engine(precision)) as detector:
            ours = accuracy_and_verdicts(detector, cases)
        gap = gaps(ours, reference)
        print(f"{len(cases)} photos, against {reference['name']}")
        for one in ("f", "mae"):
            print(f"{one.upper():<4}{ours[one]:.4f} ({gap[f'{one}_gap']:+.4f})")
        print(f"Verdicts differ on {gap['verdicts_differ']:.1%}.")
        if abs(gap["f_gap"]) > MOST_F_GAP or gap["verdicts_differ"] > MOST_VERDICTS_DIFFERING:
            sys.exit(
                f"The limits are {MOST_F_GAP} of F and {MOST_VERDICTS_DIFFERING:.0%} of verdicts."
            )

    def latency(self, precision):
        cv2.setNumThreads(THREADS)
        rows, path = [], self._engine(precision)
        with driver.Context().current(), BlurDetector(path) as ours, ExitStack() as cleanup:
            engine = Engine.read(path)
            network, side = plain_mapper(engine, cleanup), engine.info.side

            def by_hand(frame):
                pixels = cv2.resize(frame, (side, side), interpolation=cv2.INTER_AREA)
                return sigmoid(network(pixels[None])[0, 0]).mean()

            for size, shape in SHAPES.items():
                # Several frames in turn, as a camera's are not in the CPU's cache either.
                frames = [mirrored_to(picture(name), *shape) for name in PICTURES * 2]
                on_gpu = [GpuArray(frame, cleanup) for frame in frames]
                bgrx = [cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA)[..., :3] for frame in frames]
                field = {
                    "by hand, mapper only": (by_hand, frames),
                    "host frame": (ours, frames),
                    "host frame, BGRx view": (ours, bgrx),
                    "frame_buffer": (ours, [pinned(ours, frame) for frame in frames]),
                    "device frame": (ours, on_gpu),
                    "device frame, measure": (ours.measure, on_gpu),
                    "8 device frames": (ours.batch, [on_gpu]),
                }
                rows += [[size, *row] for row in self._timed(field)]
        print(*table(["frame", "from", "calls", "p50 ms", "p90 ms", "p99 ms"], rows), sep="\n")

    def plan(self):
        graph, precision = (
            FrameGraph(Graph.read(SHIPPED_MODEL), SHAPES["1080p"]),
            default_precision(),
        )
        write_frame_plan(graph, BuildOptions(precision), self.out / "frame.plan")
        with driver.Context().current(), ExitStack() as cleanup:
            plan = (self.out / "frame.plan").read_bytes()
            run = PlainPipeline(toolkit.load_toolkit(), plan, graph.input, graph.outputs, cleanup)
            (row,) = self._timed({"": (run, [mirrored_to(picture("coffee"), *graph.shape)[None]])})
        print(f"The {precision} 1080p plan gives the library's answers. Its p50 is {row[2]} ms.")

    def _engine(self, precision):
        options = asdict(BuildOptions(precision))
        return cache.engine_path(Graph.read(SHIPPED_MODEL), toolkit.load_toolkit(), options)

    def _timed(self, field):
        """The entries take turns, so that a change of clock speed touches all alike."""
        rounds, seconds, fewest = (1, 0, 1) if self.rehearse else (ROUNDS, TURN_SECONDS, 6)
        turns = [
            [time_calls(call, frames, seconds, fewest) for call, frames in field.values()]
            for _ in range(rounds)
        ]
        for name, times in zip(field, map(np.concatenate, zip(*turns, strict=True)), strict=True):
            found = percentiles(times).values()
            yield [name, str(len(times)), *("-" if ms is None else f"{ms:.2f}" for ms in found)]
