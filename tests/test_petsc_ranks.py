"""The PETSc engine, in real MPI processes."""

import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from tests import systems
from tests.running import COMMAND, matrix_market, web_server
from tests.test_petsc import written
from tests.test_reading import petsc

pytestmark = pytest.mark.petsc
ROOT = Path(__file__).parent.parent
CHECKS = re.findall(r"^def (check_\w+)", (ROOT / "tests/on_ranks.py").read_text(), re.MULTILINE)
# Open MPI is to use shared memory alone, and to allow more ranks than cores, and root.
ENVIRONMENT = {
    "OMPI_MCA_btl": "self,sm",
    "OMPI_MCA_pml": "ob1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMP_NUM_THREADS": "1",
}
AUTO = "-ksp_type python -ksp_python_type precondor.petsc.Auto"
A, B = systems.convection(20), np.arange(400.0)


def mpiexec(ranks, *arguments, cwd=ROOT):
    """A run that hangs is ended."""
    command = [Path(sys.executable).with_name("mpiexec"), "--timeout", 200, "-n", ranks, *arguments]
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | ENVIRONMENT, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def outcomes_on(tmp_path_factory):
    @functools.cache
    def run(ranks):
        folder = tmp_path_factory.mktemp("ranks")
        result = mpiexec(ranks, sys.executable, "-m", "tests.on_ranks", folder)
        return result, [json.loads(path.read_text()) for path in folder.iterdir()]

    return run


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_on_every_rank(outcomes_on, ranks, check):
    result, outcomes = outcomes_on(ranks)
    assert len(outcomes) == ranks and all(check in each for each in outcomes), result.stderr[-3000:]
    assert not any(each[check] for each in outcomes), max(each[check] for each in outcomes)


@pytest.fixture
def folder(tmp_path):
    from petsc4py import PETSc

    def matrix(A):
        return PETSc.Mat().createAIJ(A.shape, csr=(A.indptr, A.indices, A.data))

    written(tmp_path / "a.petsc", matrix(A), PETSc.Vec().createWithArray(B))
    (tmp_path / "c.mtx").write_bytes(matrix_market(A))
    np.savetxt(tmp_path / "c_b.txt", B)
    half = matrix(systems.poisson(20))
    half.setOption(PETSc.Mat.Option.SYMMETRIC, True)
    written(tmp_path / "half", half.convert("sbaij"))
    content = bytearray((tmp_path / "a.petsc").read_bytes())
    content[4 * (4 + 400 + A.nnz - 1)] = 1  # the last rank's last column
    (tmp_path / "bad.petsc").write_bytes(content)
    return tmp_path


def command(ranks, folder, line):
    return mpiexec(ranks, *COMMAND, *line.split(), "--engine", "petsc", cwd=folder)


def test_the_command_solves_a_batch_and_speaks_once(folder):
    result = command(4, folder, "solve a.petsc bad.petsc c.mtx half --json -o out")
    first, bad, third, half = map(json.loads, result.stdout.splitlines())
    assert (
        result.returncode == 2
        and first["converged"]
        and third["converged"]
        and "--symmetry" in half["error"]["message"]
    )
    assert "outside the matrix" in bad["error"]["message"] and result.stderr.count("SBAIJ") == 1
    for name in "ac":
        assert systems.residual(A, precondor.read_matrix(folder / f"out/{name}_x.mtx").toarray().ravel(), B) <= 1e-8


def test_the_command_completes_a_triangle_and_writes_petscs_format(folder):
    from petsc4py import PETSc

    result = command(2, folder, "solve half --symmetry symmetric --rhs c_b.txt -o x.petsc")
    assert result.returncode == 0, result.stderr
    x = PETSc.Vec().load(PETSc.Viewer().createBinary(str(folder / "x.petsc"), "r"))
    assert systems.residual(systems.poisson(20), x.array, B) <= 1e-8


def test_the_command_guesses_nothing_on_ranks(folder):
    (folder / "single").write_bytes(petsc(A, B, scalar=">c8"))
    (folder / "lower").write_bytes(petsc(sp.tril(systems.poisson(20), format="csr"), B))
    line = "solve single half a.petsc lower --symmetry symmetric --json -o out"
    *refused, lower = map(json.loads, command(2, folder, line).stdout.splitlines())
    for record, cause in zip(refused, ("--precision", "no x to write", "neither"), strict=True):
        assert cause in record["error"]["message"]
    assert lower["converged"] and [path.name for path in (folder / "out").iterdir()] == ["lower_x.mtx"]
    x = precondor.read_matrix(folder / "out/lower_x.mtx").toarray().ravel()
    assert systems.residual(systems.poisson(20), x, B) <= 1e-8


def test_the_command_tunes_and_labels(folder):
    assert command(2, folder, "tune a.petsc --time-limit 1 --candidates ilut,amg_sa -o s.json").returncode == 0
    assert precondor.Settings.load(folder / "s.json").engine == "petsc"
    with pytest.raises(precondor.InputError, match="engine"):
        precondor.solve(A, B, settings=folder / "s.json")
    result = command(2, folder, "label a.petsc bad.petsc --candidates ilu0,lu,none+cg")
    assert "1 matrices, 1 solved by some candidate; 1 files refused" in result.stdout
    rows = (folder / "labels.csv").read_text().splitlines()[1:]
    assert sum(",converged," in row for row in rows) == 2 and all("on 2 ranks" in row for row in rows)


def test_a_service_is_asked_for_petscs_ranking():
    from petsc4py import PETSc

    asked, matrix = [], PETSc.Mat().createAIJ(A.shape, csr=(A.indptr, A.indices, A.data))
    with (
        web_server(lambda request: (asked.append(request.path), request.reply(503))) as url,
        pytest.warns(precondor.PrecondorWarning, match="local model"),
    ):
        solution = precondor.petsc.solve(matrix, PETSc.Vec().createWithArray(B), matrix.createVecRight(), service=url)
    assert "engine=petsc" in asked[0] and systems.residual(A, solution.x, B) <= 1e-8


def test_the_example_on_a_grid():
    result = mpiexec(2, sys.executable, "data/examples/petsc_grid.py", *AUTO.split(), "-da_refine", 3)
    assert float(result.stdout.split()[-1]) < 2e-3, result.stderr


def test_a_c_program_uses_auto_by_options_alone(tmp_path, monkeypatch):
    prefix, program = Path(sys.prefix), tmp_path / "line"
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lpetsc", "-lmpi", "-lm"]
    subprocess.run(["cc", ROOT / "data/examples/petsc_line.c", *flags, "-o", program], check=True)
    monkeypatch.setenv("PATH", f"{prefix}/bin{os.pathsep}{os.environ['PATH']}")
    done = mpiexec(2, program, "-python", *AUTO.split(), "-ksp_rtol", 1e-10, "-ksp_view")
    assert done.returncode == 0 and "Converged with" in done.stdout, done.stdout + done.stderr
    assert float(re.search(r"^error (\S+)", done.stdout, re.MULTILINE)[1]) < 1e-7
