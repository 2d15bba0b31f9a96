import gc
from pathlib import Path

import hypothesis
import matplotlib
import pytest
import torch
from examples import learn

import pyro_bnstruct as bns
from pyro_bnstruct import compiled

matplotlib.use("Agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--float64", action="store_true", help="make float64 torch's default dtype")


def pytest_configure(config):
    if config.getoption("--float64"):
        torch.set_default_dtype(torch.float64)


def pytest_collection_finish():
    """Spare the garbage collector from scanning the imported modules again and again."""
    gc.freeze()


class ReferenceFiles:
    """Small ones come with the tests. A test that asks for any other skips without ../shared."""

    def __truediv__(self, name):
        tests = Path(__file__).resolve().parent
        for folder in (tests / "reference", tests.parents[1] / "shared"):
            if (folder / name).exists():
                return folder / name
        pytest.skip("these reference data in ../shared are not part of the repository")


@pytest.fixture(scope="session")
def shared():
    return ReferenceFiles()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return request.param


@pytest.fixture(params=["compiled", "torch", "cuda"])
def loops(request, monkeypatch):
    """Each form of the sampler's inner loops in turn. Gives the device."""
    if request.param == "compiled" and compiled.loops is None:
        pytest.skip("the package was installed without a C compiler")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    if request.param != "compiled":
        monkeypatch.setattr(compiled, "loops", None)
    return "cuda" if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def sachs_rows():
    return bns.datasets.sachs().simulate(200, seed=0)


@pytest.fixture(scope="session")
def sachs_posterior(sachs_rows):
    return learn(sachs_rows)
