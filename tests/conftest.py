import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def repeatable_pycaffe():
    if caffe := sys.modules.get("netwright.caffe"):
        caffe.set_random_seed(0)
