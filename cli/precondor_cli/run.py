"""`precondor run`."""

import atexit
import runpy
import sys
from pathlib import Path
from typing import Annotated

import typer

import precondor
from precondor.display import tell

# Whatever follows the program's name is the program's.
CONTEXT = {"allow_interspersed_args": False}


class Launch(Exception):
    """Leaves Typer, so that the program meets neither its handling of errors nor our settings for warnings."""

    def __init__(self, command: list[str], is_module: bool, report: bool, eager: bool) -> None:
        self.command, self.is_module, self.report, self.eager = command, is_module, report, eager

    def run(self) -> None:
        """As `python` would. The patch holds until the process ends, for the program's threads and exit handlers."""
        patch, (program, *_) = precondor.patch_scipy(eager=self.eager), self.command
        if self.report:
            atexit.register(lambda: tell(f"precondor:\n{patch.report()}"))
        sys.argv[:] = self.command
        if not sys.flags.safe_path:
            sys.path[0] = str(Path.cwd() if self.is_module else Path(program).resolve().parent)
        if self.is_module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(program, run_name="__main__")


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="PROGRAM [ARGS]...", help="A Python file, and its arguments.")
    ],
    is_module: Annotated[bool, typer.Option("-m", help="PROGRAM is a module's name, as for python -m.")] = False,
    report: Annotated[bool, typer.Option("--report", help="At the end, print who served each call.")] = False,
    eager: Annotated[bool, typer.Option("--eager", help="Serve small calls too. Slower; for testing.")] = False,
) -> None:
    """Run a Python program unchanged, with SciPy's spsolve, splu and factorized served by Precondor."""
    if not (is_module or Path(command[0]).exists()):
        raise precondor.InputError(f"{command[0]}: No such file. For a module, use -m.")
    raise Launch(command, is_module, report, eager)
