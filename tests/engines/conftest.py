import pytest
import torch

from netwright.engines.torch import kernels


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=["kernels", "library"])
def either_path(request, monkeypatch):
    """Runs a test with the compiled kernels, and with PyTorch's own operators."""
    if request.param == "library":
        monkeypatch.setattr(kernels, "native", None)
    elif kernels.native is None:
        pytest.skip("the C extension is not built")
