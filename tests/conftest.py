import importlib.util

import pytest

from msdu_edge import BlurDetector
from msdu_edge.cuda.driver import gpu_problem
from tests.scenes import write_dataset

if importlib.util.find_spec("timm") is None:  # the runtime's own tests need no torch
    collect_ignore = ["toolchain"]


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="fail, not skip, if there is no GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and gpu_problem() and not item.config.getoption("--gpu"):
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MSDU_EDGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def detector():
    with BlurDetector(backend="onnxruntime") as opened:
        yield opened


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"), 12)
