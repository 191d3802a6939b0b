import os
import sys
from pathlib import Path

# Idle OpenMP threads would spin on the cores that the other test workers need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Transformers would import Triton, which then lists its leaks after the tests' summary. Its own tests are subprocesses.
if not torch.cuda.is_available():
    sys.modules["triton"] = None


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of a test's name: an archive holds the time, and parallel workers must collect the same names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads or fills the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SGNMT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of outside corpora, lattices and format samples, which are not ours to distribute."""
    if "SGNMT_TEST_DATA" not in os.environ:
        pytest.skip("set SGNMT_TEST_DATA to the folder of outside test data")
    return Path(os.environ["SGNMT_TEST_DATA"])


@pytest.fixture(scope="session")
def tiny_t5(tmp_path_factory):
    from tiny_models import tiny_model

    return tiny_model("t5", tmp_path_factory.mktemp("tiny-t5"))


@pytest.fixture(scope="session")
def t5_small():
    """The folder of the default model, which is downloaded unless it is cached."""
    from sgnmt_py.errors import SetupError
    from sgnmt_py.neural.families.folder import model_folder

    try:
        return model_folder("google-t5/t5-small")
    except SetupError:
        pytest.skip("needs google-t5/t5-small, cached or from the hub")
