import sys

import pytest
from hypothesis import HealthCheck, settings

import netwright  # noqa: F401 (before any test loads ONNX Runtime, to turn its telemetry off)

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def repeatable_pycaffe():
    if caffe := sys.modules.get("netwright.caffe"):
        caffe.set_random_seed(0)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """The record of written files, which would otherwise grow in the developer's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
