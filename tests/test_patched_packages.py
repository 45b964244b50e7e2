"""Other packages' own tests pass under `precondor run`, with every call served that can be."""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.running import COMMAND

SCIKIT_FEM = Path(sys.prefix, "scikit-fem")  # its source, which `make test` fetches


class Suite(NamedTuple):
    modules: list[str]
    least_calls: int
    chosen: str = ""


SUITES = {
    "scipy.sparse.linalg": Suite(
        ["scipy.sparse.linalg._dsolve", "scipy.sparse.linalg._eigen.arpack", "scipy.sparse.linalg.tests.test_matfuncs"],
        300,
        "not Triangular",
    ),
    "scipy.integrate": Suite(
        ["scipy.integrate._ivp.tests.test_ivp", "scipy.integrate.tests.test_bvp"],
        300,
        "sparse or test_integration_const_jac or bvp",
    ),
    "scikit-fem": Suite(
        ["tests/test_manufactured.py", "tests/test_convergence.py", "tests/test_utils.py"],
        50,
        "not SolveCirclePoisson",  # its meshes are not in the source
    ),
    "scikit-image": Suite(
        ["skimage.restoration.tests.test_inpaint", "skimage.segmentation.tests.test_random_walker"], 30
    ),
    "networkx": Suite(
        [
            "networkx.linalg.tests.test_algebraic_connectivity",
            "networkx.algorithms.centrality.tests.test_current_flow_betweenness_centrality",
            "networkx.algorithms.centrality.tests.test_current_flow_closeness",
        ],
        5,
    ),
}


@pytest.mark.parametrize("name", SUITES)
def test_their_tests_pass(name, tmp_path):
    modules, least_calls, chosen = SUITES[name]
    if name == "scikit-fem" and not SCIKIT_FEM.exists():
        pytest.skip("`make test` fetches the source of scikit-fem")
    (settings := tmp_path / "pytest.ini").touch()
    tests = ["pytest", "-c", settings, "-q", "-p", "no:cacheprovider", "-k", chosen, "--pyargs", *modules]
    folder = SCIKIT_FEM if name == "scikit-fem" else tmp_path
    done = subprocess.run(
        [*COMMAND, "run", "--eager", "--report", "-m", *tests], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    counts = re.findall(r"([\d,]+) calls? by Precondor", done.stderr)
    assert sum(int(count.replace(",", "")) for count in counts) >= least_calls and "raised" not in done.stderr
