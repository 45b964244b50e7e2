"""The command, run as a user runs it."""

import json
import os
import resource
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
from PIL import Image

import precondor
from precondor.saving import save_bytes
from precondor_cli.systems import write_x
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
    np.save(folder / "a_b.npy", np.arange(1225.0))
    np.save(folder / "c_b.npy", systems.saddle(8).sum(axis=1))
    result = precondor_command("solve", "*.mtx", "--json", "-o", "answers", cwd=folder)
    first, bad, last = map(json.loads, result.stdout.splitlines())
    assert result.returncode == 2
    assert first["converged"] and last["converged"]
    assert "line 3" in bad["error"]["message"]
    np.testing.assert_allclose(scipy.io.mmread(folder / "answers/c_x.mtx"), 1, atol=1e-5)


@pytest.mark.parametrize("suffix", [".mtx", ".npy", ".txt"])
@pytest.mark.parametrize("shape", [(5,), (5, 3), (5, 5), (1,), (1, 2)])
@pytest.mark.parametrize("unit", [1, 1 + 1j])
def test_what_is_written_reads_back_to_the_same_numbers(tmp_path, suffix, shape, unit):
    x = unit * np.random.default_rng(0).normal(size=shape) * 10.0 ** np.linspace(-300, 300, shape[-1])
    (tmp_path / "a.mtx").write_bytes(matrix_market(scipy.sparse.eye_array(len(x))))
    write_x(tmp_path / f"x{suffix}", x)
    assert np.array_equal(precondor.read_system(tmp_path / "a.mtx", tmp_path / f"x{suffix}")[1], x)


def test_a_b_that_lies_beside_its_matrix_is_used_and_no_x_is_written_without_one(folder):
    b = np.arange(1225.0)
    (folder / "a_b.mtx").write_bytes(matrix_market(b[:, None]))
    (folder / "bad.mtx").unlink()
    result = precondor_command("solve", ".", "-o", "answers", cwd=folder)
    assert result.returncode == 2 and "c.mtx: No right-hand side was found, so there is no x" in result.stderr
    assert [path.name for path in (folder / "answers").iterdir()] == ["a_x.mtx"] and "b from a_b.mtx" in result.stdout
    assert systems.residual(systems.convection(35), scipy.io.mmread(folder / "answers/a_x.mtx").ravel(), b) <= 1e-8
    (folder / "a_b.mtx").write_bytes((folder / "a.mtx").read_bytes())
    assert json.loads(precondor_command("solve", "a.mtx", "--json", cwd=folder).stdout)["made_up_rhs"]


def test_a_trial_says_what_it_is(folder):
    result = precondor_command("solve", "c.mtx", cwd=folder)
    assert result.returncode == 0 and "a trial: b is MADE UP" in result.stdout and "--rhs" in result.stderr


def test_a_b_of_the_wrong_length_beside_its_matrix_is_an_error(folder):
    np.savetxt(folder / "a_b.txt", np.ones(1224))
    result = precondor_command("solve", "a.mtx", cwd=folder)
    assert (result.returncode, result.stdout) == (2, "")
    assert "a_b.txt: the right-hand side is 1,224 x 1, but the matrix has 1,225 rows" in result.stderr


def test_an_ambiguous_file_names_the_flag_that_settles_it(folder):
    (folder / "k.txt").write_text("1 1 2\n2 1 -1\n2 2 2\n3 3 4\n")
    (folder / "f.csv").write_text("load\n1\n1\n2\n")
    refused = precondor_command("solve", "k.txt", "--rhs", "f.csv", cwd=folder)
    assert refused.returncode == 2 and "--symmetry" in refused.stderr
    precondor_command("solve", "k.txt", "--rhs", "f.csv", "--symmetry", "symmetric", "-o", "x.txt", cwd=folder)
    np.testing.assert_allclose(np.loadtxt(folder / "x.txt"), [1, 1, 0.5])


def test_a_failed_write_leaves_the_earlier_output_and_the_batch_goes_on(folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    (folder / "out").mkdir()
    (folder / "out/a_x.mtx").write_text("earlier")
    np.save(folder / "a_b.npy", np.arange(1225.0))
    np.save(folder / "c_b.npy", systems.saddle(8).sum(axis=1))
    result = precondor_command("solve", "a.mtx", "c.mtx", "-o", "out", "--json", cwd=folder, preexec_fn=cap)
    failed, last = map(json.loads, result.stdout.splitlines())
    assert (result.returncode, failed["error"]["code"], last["converged"]) == (2, "cannot_write", True)
    assert "a_x.mtx: File too large" in result.stderr
    assert sorted(path.name for path in (folder / "out").iterdir()) == ["a_x.mtx", "c_x.mtx"]
    assert (folder / "out/a_x.mtx").read_text() == "earlier"


def test_a_replaced_file_keeps_its_link_and_its_mode(tmp_path):
    (tmp_path / "real").touch(0o640)
    (tmp_path / "link").symlink_to("real")
    save_bytes(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "real").read_bytes(), (tmp_path / "real").stat().st_mode & 0o777) == (b"new", 0o640)


def test_a_batch_goes_on_when_memory_runs_out(folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1200 << 20, 1200 << 20))

    (folder / "big.mtx").write_text("%%MatrixMarket matrix coordinate real general\n240000000 240000000 1\n1 1 1\n")
    result = precondor_command("solve", "big.mtx", "c.mtx", "--json", cwd=folder, preexec_fn=cap)
    failed, last = map(json.loads, result.stdout.splitlines())
    assert (failed["error"]["code"], last["converged"]) == ("out_of_memory", True)


@pytest.mark.parametrize("line", ["recommend 矩阵.mtx", "solve 矩阵.mtx -v"])
def test_a_console_without_unicode(folder, line):
    (folder / "矩阵.mtx").write_bytes(matrix_market(systems.poisson(10)))
    result = precondor_command(
        *line.split(), cwd=folder, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252"
    )
    assert result.returncode == 0 and result.stdout.startswith("\\u77e9")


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
        ("solve a.mtx --engine petsc", "conda install -c conda-forge petsc4py mpi4py"),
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
