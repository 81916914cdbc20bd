"""Tests here run the original toolkits and the real data. What they need and lack is a failure, never a skip."""

import os
import tarfile
from pathlib import Path

import pytest
from stock import system_tessdata

DATA = Path(os.environ.get("NETWRIGHT_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.oracle)


def _unpacked(name, factory):
    folder = factory.mktemp("data")
    with tarfile.open(DATA / "ocr" / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


@pytest.fixture(scope="session")
def fraktur(tmp_path_factory):
    return _unpacked("fraktur-lines", tmp_path_factory)


@pytest.fixture(scope="session")
def arabic(tmp_path_factory):
    return _unpacked("arabic-lines", tmp_path_factory)


@pytest.fixture(scope="session")
def tessdata_best(tmp_path_factory):
    return _unpacked("tessdata-best", tmp_path_factory)


@pytest.fixture(scope="session")
def tessdata():
    return system_tessdata()


@pytest.fixture(scope="session")
def shared_data():
    return DATA.resolve()
