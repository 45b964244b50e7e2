"""The command, run as a user runs it."""

import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
from PIL import Image

import precondor
from tests import systems
from tests.running import matrix_market, precondor_command


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.mtx").write_bytes(matrix_market(systems.convection(35)))
    (tmp_path / "bad.mtx").write_bytes(b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 1,5\n")
    (tmp_path / "c.mtx").write_bytes(matrix_market(systems.saddle(8)))
    return tmp_path


def test_solve_writes_x(folder):
    b = np.arange(1225.0)
    np.save(folder / "b.npy", b)
    result = precondor_command("solve", "a.mtx", "--rhs", "b.npy", "-o", "x.mtx", cwd=folder)
    assert result.returncode == 0
    assert "a.mtx: converged with" in result.stdout
    assert systems.residual(systems.convection(35), scipy.io.mmread(folder / "x.mtx").ravel(), b) <= 1e-8


def test_a_batch_goes_on_past_a_bad_file(folder):
    result = precondor_command("solve", "*.mtx", "--json", "-o", "answers", cwd=folder)
    first, bad, last = map(json.loads, result.stdout.splitlines())
    assert result.returncode == 2
    assert first["converged"] and last["converged"]
    assert "line 3" in bad["error"]["message"]
    np.testing.assert_allclose(scipy.io.mmread(folder / "answers/c_x.mtx"), 1, atol=1e-5)


def test_an_unsolved_system_exits_with_one_and_a_remedy(folder):
    result = precondor_command("solve", folder / "c.mtx", "--preconditioner", "jacobi")
    assert result.returncode == 1
    assert precondor.Status.SETUP_FAILED.remedy in result.stdout


def test_x_at_the_rounding_floor_is_written_and_is_no_failure(folder):
    x = np.random.default_rng(0).uniform(1, 2, 1225)
    np.save(folder / "b.npy", systems.convection(35) @ x)
    strict = "--rtol", "1e-20", "--error-limit", "1e-9"
    result = precondor_command("solve", "a.mtx", "--rhs", "b.npy", *strict, "-o", "x.mtx", cwd=folder)
    assert result.returncode == 0
    assert "a.mtx: rounding_limit with" in result.stdout and "error about" in result.stdout
    np.testing.assert_allclose(scipy.io.mmread(folder / "x.mtx").ravel(), x, atol=1e-9)


def test_recommend_prints_the_services_schema(folder, service):
    printed = json.loads(precondor_command("recommend", folder / "a.mtx", "--json", "--service", service.url).stdout)
    served = service.client.post("/v1/recommend", content=(folder / "a.mtx").read_bytes()).json()
    assert printed == served | {"file": str(folder / "a.mtx")}
    assert "-ksp_type" in precondor_command("recommend", folder / "a.mtx").stdout


def test_compare_and_image_draw(folder):
    result = precondor_command("compare", "a.mtx", "--candidates", "xabclib", "--json", cwd=folder)
    rows = list(map(json.loads, result.stdout.splitlines()))
    assert (len(rows), sum(row["recommended"] for row in rows)) == (6, 1)
    assert Image.open(folder / "a_compare.png").size == (900, 500)
    precondor_command("image", "a.mtx", "--zoom", 2, cwd=folder)
    assert Image.open(folder / "a.png").size == (128, 128)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("solve absent.mtx", "No such file"),
        ("solve a.mtx --policy fast", "Unknown policy"),
        ("solve a.mtx -o a.mtx", "one of the inputs"),
        ("solve a.mtx c.mtx -o x.mtx", "one file"),
        ("train a.mtx", "label table"),
        ("generate magic", "Unknown generator"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(folder, arguments, cause):
    result = precondor_command(*arguments.split(), cwd=folder)
    assert result.returncode == 2
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_help_and_version_load_nothing_heavy():
    assert precondor_command("--version").stdout == f"precondor {precondor.__version__}\n"
    program = "import sys, precondor_cli.app; print(*{'numba', 'numpy', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""
