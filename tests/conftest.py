import os
from pathlib import Path

import pytest

from tests.running import Service


@pytest.fixture(autouse=True)
def no_ambient_service(monkeypatch):
    for name in ("PRECONDOR_SERVICE", "PRECONDOR_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def test_data():
    if not (folder := os.environ.get("PRECONDOR_TEST_DATA")):
        pytest.skip("PRECONDOR_TEST_DATA does not name a folder of real matrices")
    return Path(folder)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), "--workers", "1") as running:
        yield running
