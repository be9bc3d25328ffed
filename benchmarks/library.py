"""Each call of the library, at each size: python -m benchmarks.library DATA. Needs g++.

DATA holds cuhk-test.
"""

import pickle
import sys
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from benchmarks.processes import run
from msdu_edge import BlurDetector
from msdu_edge.backends.tensorrt import driver
from msdu_edge.cli.terminal import table
from msdu_edge.data.datasets import labelled_examples, mosaics
from msdu_edge.evaluation.latency import time_calls

SIZES = {"320×240": (240, 320), "720p": (720, 1280), "4K": (2160, 3840), "24 MP": (4000, 6000)}
SECONDS, BOXES = 0.3, 30
OPENING = """
import time
clock = [time.perf_counter()]
from msdu_edge import BlurDetector
import numpy
frame = numpy.random.default_rng(0).integers(0, 255, (1080, 1920, 3), "u1")
clock.append(time.perf_counter())
detector = BlurDetector()
clock.append(time.perf_counter())
detector(frame)
print(*numpy.diff([*clock, time.perf_counter()]))
"""


def calls(detector, frames):
    """Each call, with its inputs."""
    (height, width), rng = frames[0].shape[:2], np.random.default_rng(0)
    corners = rng.integers([width - 64, height - 64], size=(BOXES, 2))
    boxes = np.hstack([corners, corners + rng.integers(64, 200, (BOXES, 1))])
    middle = cv2.circle(
        np.zeros((height, width), "u1"), (width // 2, height // 2), height // 3, 1, -1
    )
    results = detector.batch(frames)
    nv12 = [np.vstack([one[..., 1], np.full((height // 2, width), 128, "u1")]) for one in frames]
    return {
        "detector(frame)": (detector, frames),
        "with NV12": (lambda frame: detector(frame, "nv12"), nv12),
        "with float32": (detector, [np.float32(1 / 255) * frame for frame in frames]),
        "with channels first": (detector, [frame.transpose(2, 0, 1).copy() for frame in frames]),
        "with BGRx, sliced": (
            detector,
            [cv2.cvtColor(one, cv2.COLOR_BGR2BGRA)[..., :3] for one in frames],
        ),
        "measure": (detector.measure, frames),
        "map": (lambda result: type(result).map.func(result), results),
        f"regions, {BOXES} boxes": (lambda result: result.regions(boxes), results),
        "region, a mask": (lambda result: result.region(middle), results),
        "pickling a result": (pickle.dumps, detector.batch(frames)),
    }


class IdleDriver:
    def __init__(self, fake):
        self.CUpointer_attribute = fake.CUpointer_attribute
        self.cuMemAlloc = fake.cuMemAlloc

    def __getattr__(self, name):
        setattr(self, name, lambda *_: (0, 0))
        return getattr(self, name)


def python_around_a_gpu_frame(frame):
    """Our own code's time, on a driver that does nothing. It says nothing of a GPU's."""
    from tests import fake_gpu

    with fake_gpu.installed() as fake, BlurDetector(None, "tensorrt", "fp32") as detector:
        on_gpu, idle = fake_gpu.DeviceArray(frame), IdleDriver(fake)
        for _ in range(2):  # which leave it its buffers, and an answer in them
            detector(on_gpu)
        with patch.object(driver, "api", lambda: idle):
            return np.median(time_calls(detector, [on_gpu], SECONDS))


def main():
    examples, columns = labelled_examples(Path(sys.argv[1], "cuhk-test")), []
    with BlurDetector(backend="onnxruntime") as detector:
        for shape in SIZES.values():
            timed = calls(detector, [frame for frame, _ in mosaics(examples, shape, 3)])
            columns.append(
                [f"{np.median(time_calls(*one, SECONDS)):.2f}" for one in timed.values()]
            )
    print(*table(["median ms", *SIZES], list(zip(timed, *columns, strict=True))), sep="\n")
    steps = np.median([list(map(float, run("-c", OPENING).stdout.split())) for _ in range(5)], 0)
    print("import {:.0f} ms; open {:.0f} ms; first 1080p call {:.1f} ms".format(*1000 * steps))
    ((frame, _),) = mosaics(examples, (1080, 1920), 1)
    print(f"Python around a 1080p GPU frame: {python_around_a_gpu_frame(frame):.2f} ms")


if __name__ == "__main__":
    main()
