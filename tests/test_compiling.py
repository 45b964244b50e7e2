"""When kernels compile, what the user is told of it, and the cache that keeps them."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.codegen import get_host_cpu_features

from precondor.compiled.ahead import spare_cores
from precondor.compiled.traces import SMALL, Job, likely_after, traces
from tests.running import precondor_command

ROOT = Path(__file__).parent.parent
COUNTING = """
import json, warnings
import numpy as np, scipy.sparse as sp, precondor
from numba.core import event
from tests import systems
warnings.simplefilter("ignore")
compiled = []
class Counter(event.Listener):
    def on_start(self, happening):
        compiled.append(happening.data["dispatcher"].py_func.__qualname__)
    def on_end(self, happening):
        pass
event.register("numba:compile", Counter())
{program}
print(json.dumps([compiled, result]))
"""
EVERYTHING = """
from precondor.preconditioners.candidates import CANDIDATES
from tests import meshes
result = 0
blocks = [systems.blocks(24, np.eye(size) * 9 + 1) for size in range(2, 9)]
matrices = [systems.poisson3d(13), systems.convection(45, 0.9), systems.saddle(30), meshes.beam(12, 5, 5).A, *blocks]
for dtype in (np.float64, np.float32, np.int32, np.complex128, np.complex64):
    for k, A in enumerate(matrices):
        A = (10 * A).astype(dtype).asformat(["csr", "csc", "coo"][k % 3])
        b = np.arange(9 * A.shape[0]).reshape(-1, 9).astype(dtype)
        b.flags.writeable = False
        for name in ("auto", "jacobi+cbcg", *CANDIDATES) if k < 4 else ("amg_sa", "block_ilu0"):
            solver = precondor.Solver(A, preconditioner=name, max_iterations=40, raise_on_failure=False)
            result += solver.solve(b[:, 0]).iterations + solver.solve(b[:, :5], transpose=True).iterations
        precondor.splu(A).solve(b), precondor.lstsq(A[:, :200], b[:, 0], raise_on_failure=False)
"""
PLAIN = """
A = systems.poisson(30)
solution = precondor.solve(A, np.ones(900), preconditioner="none+cg", time_limit=0.3)
result = [solution.x.tolist(), solution.seconds]
"""


def counted(program, cache=None, environment=(), cwd=ROOT, **streams):
    environment = os.environ | dict(environment) | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    command = [sys.executable, "-c", COUNTING.format(program=program)]
    return json.loads(subprocess.check_output(command, env=environment, cwd=cwd, **streams))


def on_a_terminal(work):
    """The result of `work(stderr)`, and what that stderr showed."""
    screen, terminal = pty.openpty()
    result = work(terminal)
    os.write(terminal, b".")
    shown = os.read(screen, 1 << 16).decode()[:-1]
    os.close(screen), os.close(terminal)
    return result, shown


@pytest.mark.timeout(900)
def test_nothing_compiles_after_warm():
    done = precondor_command("warm")
    assert done.returncode == 0 and "All kernels are compiled" in done.stdout, done.stderr
    compiled, steps = counted(EVERYTHING)
    assert compiled == [] and steps > 10_000


def test_a_first_small_solve_needs_few_kernels_and_is_silent_in_a_pipe(tmp_path):
    program = "result = precondor.solve(systems.convection(10), np.ones(100)).converged"
    with (tmp_path / "errors").open("w") as errors:
        compiled, converged = counted(program, tmp_path, stderr=errors)
    assert converged and 0 < len(list(tmp_path.rglob("*.nbc"))) <= 5 and compiled
    assert (tmp_path / "errors").read_text() == ""


def test_a_solve_imports_nothing_that_only_the_commands_need():
    program = "precondor.solve(systems.poisson(130), np.ones(130**2)); import sys; result = list(sys.modules)"
    imported = set(counted(program)[1])
    assert "onnxruntime" in imported and not imported & {"httpx", "matplotlib", "PIL", "pydantic", "rich", "typer"}


def test_a_pause_is_announced_once_is_not_timed_and_heals_a_damaged_cache(tmp_path):
    (compiled, (x, seconds)), shown = on_a_terminal(lambda stderr: counted(PLAIN, tmp_path, stderr=stderr))
    assert len(compiled) > 10 and seconds["compile"] > 0.3
    assert len(shown.splitlines()) == 1 and "precondor warm" in shown

    (compiled, (again, _)), shown = on_a_terminal(lambda stderr: counted(PLAIN, tmp_path, stderr=stderr))
    assert (compiled, again, shown) == ([], x, "")

    truncated, emptied, altered = sorted(tmp_path.rglob("*.nbc"), key=lambda file: file.stat().st_size)[:3]
    truncated.write_bytes(truncated.read_bytes()[:999])
    emptied.write_bytes(b"")
    altered.write_bytes(altered.read_bytes()[:-50] + bytes(50))
    compiled, (again, _) = counted(PLAIN, tmp_path)
    assert len(compiled) >= 3 and again == x
    assert counted(PLAIN, tmp_path)[0] == []


def test_a_warm_installation_stays_warm_when_it_is_copied_to_a_narrower_processor(tmp_path):
    """It relies on the first test of this file. The copy has new times and another path."""
    shutil.copytree(ROOT / "precondor", tmp_path / "precondor", copy_function=shutil.copyfile)
    features = ",".join(each for each in get_host_cpu_features().split(",") if "512" not in each)
    program = """
result = precondor.__file__
for name in ("cholesky", "amg_sa"):
    assert precondor.solve(systems.poisson3d(20), np.ones(8000), candidates=[name]).converged
"""
    environment = {"NUMBA_CPU_NAME": "haswell" * ("+avx2" in features), "NUMBA_CPU_FEATURES": features}
    compiled, used = counted(program, environment=environment | {"PYTHONPATH": str(ROOT)}, cwd=tmp_path)
    assert compiled == [] and Path(used).is_relative_to(tmp_path)


def test_a_kernel_is_compiled_again_when_a_constant_from_elsewhere_changes(tmp_path):
    kernel = "from constants import SIZE\nfrom precondor.compiled.jit import kernel\n@kernel\ndef size(): return SIZE"
    (tmp_path / "precondor_mine.py").write_text(kernel)
    for size, compiles in ((1, True), (1, False), (22, True)):
        (tmp_path / "constants.py").write_text(f"SIZE = {size}")
        program, path = "import precondor_mine; result = precondor_mine.size()", {"PYTHONPATH": str(tmp_path)}
        assert counted(program, tmp_path, path) == [["size"] * compiles, size]


def test_the_traces_name_kernels_that_exist():
    """If not, run `python -m precondor.warming.tracing`. It relies on the first test of this file."""
    for job in {job for trace in traces().values() for job in trace}:
        kernel, signature = job.resolved()
        assert Job.of(kernel, signature) == job and kernel.is_stored(signature), job


def test_what_comes_next_is_foreseen_from_the_traces_that_fit():
    known = {SMALL: ["a"], "one": [*"abcdz"], "two": [*"abcez"], "three": [*"abfyz"]}
    assert likely_after("a", "a", known) == []
    assert likely_after("b", "ab", known) == ["z", "c"]
    assert likely_after("f", "abf", known) == ["z", "y"]


@pytest.mark.skipif(not spare_cores(), reason="there is no spare core")
def test_a_spare_core_compiles_a_part_and_changes_no_bit(tmp_path):
    options = "candidates=['jacobi+cg'], model='default'"
    program = f"result = precondor.solve(systems.poisson(40), np.ones(1600), {options}).x.tolist()"
    (compiled, x), (_, expected) = counted(program, tmp_path), counted(program)
    stored = {file.name.split(".")[1].partition("-")[0] for file in tmp_path.rglob("*.nbc")}
    assert x == expected and stored - set(compiled)


def test_without_a_place_for_the_cache_it_solves_and_warm_says_why_not(tmp_path):
    (blocked := tmp_path / "file").touch()
    assert counted("result = precondor.solve([[2.0]], [1.0]).x.tolist()", blocked)[1] == [0.5]
    done = precondor_command("warm", env=os.environ | {"NUMBA_CACHE_DIR": str(blocked)})
    assert done.returncode == 2 and "NUMBA_CACHE_DIR" in done.stderr
