"""Each command as a whole process: python -m benchmarks.commands DATA. Needs ffmpeg.

DATA holds cuhk-train, cuhk-test and dut-test. The Ray example is timed if Ray is installed.
"""

import importlib.util
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.footage import write_footage
from benchmarks.processes import command, run
from msdu_edge.data.datasets import labelled_examples
from msdu_edge.data.synthesis import mosaic
from msdu_edge.media.images import find_images, read_image, write_image
from msdu_edge.training.recipe import Recipe
from msdu_edge.training.samples import Samples

IMPORTS = "import sys, click, cv2, numpy, onnx, onnxruntime; cv2.imread(sys.argv[1])"
DECODE = """
import sys, cv2
video = cv2.VideoCapture(sys.argv[1])
while video.read()[0]: pass
"""
DECODE_PHOTOS = """
import sys, cv2
for path in sys.argv[1:]: cv2.imread(path)
"""
RESIDENT = """
import numpy
from msdu_edge import BlurDetector
from msdu_edge.evaluation.resources import memory_mb
detector = BlurDetector()
frame = numpy.random.default_rng(0).integers(0, 255, (1080, 1920, 3), "u1")
for _ in range(200): detector(frame).map
print(round(memory_mb()))
"""
RAY_EXAMPLE = Path(__file__).parents[1] / "examples/ray_archive.py"
VIDEO_SECONDS, FPS, LARGE_PHOTOS = 20, 30, 60


def medians(jobs, rounds):
    """The jobs take turns."""
    times = [[job().seconds for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, map(statistics.median, zip(*times, strict=True)), strict=True))


def photos(data, scratch):
    found = find_images(data / "cuhk-test/images")
    jobs = {
        "import the dependencies and decode a photo": lambda: run("-c", IMPORTS, found[0]),
        "detect, one photo": lambda: command("detect", found[0]),
        "--help": lambda: command("--help"),
    }
    for name, seconds in medians(jobs, 7).items():
        print(f"{name}: {seconds:.2f} s")
    print(f"peak memory of a detector on 1080p frames: {run('-c', RESIDENT).stdout.strip()} MB")
    for count in (1000, 10_000):
        (folder := scratch / str(count)).mkdir()
        for index, photo in zip(range(count), itertools.cycle(found)):
            (folder / f"{index}.jpg").symlink_to(photo.resolve())
        done = command("detect", folder, "--json", sample_memory=True)
        print(f"detect, {count} photos: {done.seconds:.1f} s, {max(done.resident_mb):.0f} MB")
        if importlib.util.find_spec("ray"):
            done = run(RAY_EXAMPLE, folder, scratch / f"scores-{count}")
            print(f"the Ray example, {count} photos: {done.seconds:.1f} s")


def large_photos(data, scratch):
    found = find_images(data / "cuhk-test/images")
    (folder := scratch / "large").mkdir()
    for index in range(LARGE_PHOTOS):
        tiles = map(read_image, found[index:] + found[:index])
        write_image(folder / f"{index}.jpg", mosaic(tiles, 3000, 4000))
    jobs = {
        "decode": lambda: run("-c", DECODE_PHOTOS, *folder.iterdir()),
        "detect": lambda: command("detect", folder),
    }
    alone, ours = medians(jobs, 3).values()
    print(f"detect, {LARGE_PHOTOS} 12 MP JPEGs: {ours:.2f} s; decoding alone {alone:.2f} s")


def video(data, scratch):
    scene = mosaic(map(read_image, find_images(data / "cuhk-test/images")), 1600, 2800)
    clip = write_footage(scratch / "clip.mp4", scene, (1920, 1080), VIDEO_SECONDS, FPS)
    folders = (scratch / f"picks-{number}" for number in itertools.count())
    jobs = {
        "decode alone": lambda: run("-c", DECODE, clip),
        "watch": lambda: command("watch", clip),
        "pick": lambda: command("pick", clip, "--every", 1, "--out", next(folders)),
    }
    times = medians(jobs, 3)
    for name, seconds in times.items():
        ratio = seconds / times["decode alone"]
        print(f"{name}, {VIDEO_SECONDS * FPS} frames of 1080p: {seconds:.2f} s ({ratio:.2f}x)")


def tools(data, scratch):
    print(f"eval, dut-test: {command('eval', data / 'dut-test', '--out', scratch).seconds:.1f} s")
    done = command("calibrate", data / "cuhk-train/images", "--out", scratch / "model.onnx")
    print(f"calibrate, cuhk-train: {done.seconds:.1f} s")
    for options in ([], ["--frame", "1920x1080"]):
        done = command("export", *options, "--out", scratch / "exported")
        print(f"{' '.join(['export', *options])}: {done.seconds:.1f} s")
    samples = Samples(
        labelled_examples(data / "cuhk-train"), Recipe(), Recipe().model_info().sizing
    )
    start = time.perf_counter()
    for index in range(300):
        samples[index]
    print(f"training loader, one process: {300 / (time.perf_counter() - start):.0f} samples/s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in (photos, large_photos, video, tools):
            part(Path(sys.argv[1]), Path(temporary))
