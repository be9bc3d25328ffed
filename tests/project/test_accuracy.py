"""The accuracy floors, on the public test sets in the folder that MSDU_EDGE_DATA names."""

import functools
import os
from pathlib import Path

import pytest

from export.gates import score
from export.small_blur import small_blur_found
from msdu_edge import BlurDetector
from msdu_edge.data.datasets import labelled_examples, mosaics, sharp_examples
from msdu_edge.evaluation.accuracy import measure_accuracy
from tests.commands import ROOT

DATA = os.environ.get("MSDU_EDGE_DATA")
FLOORS = {
    "cuhk-test": (0.9714, 0.0435),
    "dut-test": (0.9521, 0.0663),
    "motion-test": (0.8910, 0.0862),
}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not DATA, reason="set MSDU_EDGE_DATA")]


@functools.cache
def accuracy(name, backend="auto", precision="auto"):
    cases = [example.load for example in labelled_examples(Path(DATA, name))]
    with BlurDetector(None, backend, precision, threads=1) as detector:
        return measure_accuracy(detector, cases, workers=2)


@pytest.mark.parametrize("name", FLOORS)
def test_the_defaults_meet_the_floors(name):
    assert accuracy(name).f >= FLOORS[name][0] and accuracy(name).mae <= FLOORS[name][1]


@pytest.mark.parametrize("name", FLOORS)
@pytest.mark.parametrize(("precision", "limit"), [("fp16", 0.001), ("int8", 0.003)])
@pytest.mark.parametrize(
    "backend", ["onnxruntime", pytest.param("tensorrt", marks=pytest.mark.gpu)]
)
def test_reduced_precisions_keep_accuracy(name, backend, precision, limit):
    reduced, full = accuracy(name, backend, precision), accuracy(name, "onnxruntime", "fp32")
    assert (reduced.f, reduced.mae) == pytest.approx((full.f, full.mae), abs=limit)


@pytest.mark.parametrize(("shape", "floor"), [((1080, 1920), 0.94), ((2160, 3840), 0.8)])
def test_large_frames_of_many_subjects(detector, shape, floor):
    assert (
        score(detector, mosaics(labelled_examples(Path(DATA, "cuhk-test")), shape, 24)).f >= floor
    )


def test_small_blurred_squares_in_held_out_photos(detector):
    held_out = (ROOT / "export/validation.txt").read_text().split()
    photos = [
        one for one in sharp_examples(Path(DATA, "sharp-train/images")) if one.name in held_out
    ]
    assert len(photos) == 44
    assert small_blur_found(detector, [one.load()[0] for one in photos]) >= 0.76
