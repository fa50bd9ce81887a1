import tarfile

import pytest

from tests.faults.make_format_1 import ARCHIVE


@pytest.fixture(params=[1, pytest.param(20, marks=pytest.mark.slow)], ids=["quick", "long"])
def effort(request):
    """What multiplies a seeded test's rounds."""
    return request.param


@pytest.fixture
def format_1(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path / "runs")
    return tmp_path / "runs"
