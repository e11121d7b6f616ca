"""Each array library that this machine has, behind one interface."""

import numpy as np
import pytest
from libraries import LIBRARIES
from stand_in import StandIn


def _load(name):
    try:
        return LIBRARIES[name]()
    except (ImportError, LookupError) as error:
        pytest.skip(f"{name}: {error}")


@pytest.fixture(scope="session", params=LIBRARIES)
def source(request):
    return _load(request.param)


@pytest.fixture(scope="session", params=[name for name in LIBRARIES if name != "jax"])
def destination(request):
    return _load(request.param)


@pytest.fixture(scope="session")
def opencl():
    return _load("pyopencl")


@pytest.fixture(scope="session")
def stand_in():
    try:
        return StandIn()
    except LookupError as error:
        return pytest.skip(str(error))


@pytest.fixture
def rng():
    return np.random.default_rng(1)
