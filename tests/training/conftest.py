import pytest
from toy import write_lines


@pytest.fixture(scope="session")
def lines(tmp_path_factory):
    """Shared, so not to be changed."""
    return write_lines(tmp_path_factory.mktemp("lines"), 120)
