import os
from pathlib import Path

import pytest
from numba.core.event import install_recorder

from precondor.compiled.pipeline import Kernel
from tests.running import Service

# These need an extra, or test something else than the library's arithmetic.
BEYOND_THE_LIBRARY = {
    *("application_benchmark", "command", "compiling", "device", "docs", "download", "generators", "jax", "labelling"),
    *(
        "model_versions",
        "page",
        "partial_models",
        "patched_packages",
        "petsc",
        "petsc_page",
        "petsc_ranks",
        "release_files",
    ),
    *("release_interface", "service", "torch", "training"),
}


def pytest_addoption(parser):
    parser.addoption("--library", action="store_true", help="only what the base install can run")


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("library") and collection_path.stem.removeprefix("test_") in BEYOND_THE_LIBRARY) or None


@pytest.fixture(autouse=True)
def no_ambient_service(monkeypatch):
    for name in ("PRECONDOR_SERVICE", "PRECONDOR_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def nothing_compiles_once_warm(request):
    """PRECONDOR_TEST_WARM says that `precondor warm` has run. The kernels' own tests call what Python never does."""
    with install_recorder("numba:compile") as recorder:
        yield
    if os.environ.get("PRECONDOR_TEST_WARM") and request.path.name != "test_kernels.py":
        missed = [event.data for _, event in recorder.buffer if isinstance(event.data["dispatcher"], Kernel)]
        assert not missed, "Add an exercise for this kernel to precondor/warming/exercises.py"


@pytest.fixture(scope="session")
def test_data():
    if not (folder := os.environ.get("PRECONDOR_TEST_DATA")):
        pytest.skip("PRECONDOR_TEST_DATA does not name a folder of real matrices")
    return Path(folder)


@pytest.fixture(scope="session")
def service(tmp_path_factory, pytestconfig):
    if pytestconfig.getoption("library"):
        pytest.skip("the service is an extra")
    with Service(tmp_path_factory.mktemp("service"), "--workers", "1") as running:
        yield running
