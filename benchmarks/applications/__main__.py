"""Systems from applications, against the solvers that an expert would use.

headline  the bare call against the fastest peer on each system
direct    our best factorisation against the best direct peer
sequences a Solver against fresh solves, its best fixed candidate, and the expert's loop
peers     every peer's time on each system, without running ours
build     only assembles the systems that are not on disk yet

The first run on a system times every peer. Later ones race us against the peers that were close to the best.
Run `peers` to time them all anew, as on another machine.
"""

import argparse
import os
import sys
import warnings
from pathlib import Path

import precondor
from benchmarks.applications import catalogue
from benchmarks.applications.factorisations import against_peers
from benchmarks.applications.headline import headline
from benchmarks.applications.loops import sequences
from benchmarks.applications.survey import Run, load_peers, problem_of, survey
from benchmarks.applications.timing import winner
from benchmarks.harness import limit_threads, print_header, print_row

PARTS = {"headline": headline, "direct": against_peers, "sequences": sequences}


def _command_line() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.applications", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=(*PARTS, "peers", "build"), nargs="?", default="headline")
    parser.add_argument("--kinds", choices=("tuning", "test", "all", "reported"), default="all")
    parser.add_argument("--exported", type=Path, metavar="FOLDER", help="of .npz files, in place of our own systems")
    names = [entry.name for entry in catalogue.ENTRIES + catalogue.REPORTED]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--threads", type=int, default=1, help="for us and for the peers")
    parser.add_argument("--reuse-peers", action="store_true", help="run no peer that has a stored time")
    arguments = parser.parse_args()
    listed = catalogue.REPORTED if arguments.kinds == "reported" else catalogue.ENTRIES
    chosen = [entry for entry in listed if entry.name in arguments.only and arguments.kinds in ("all", entry.split)]
    arguments.entries = catalogue.exported(arguments.exported) if arguments.exported else chosen
    if not arguments.entries:
        parser.error(f"None of those systems is of a {arguments.kinds} kind.")
    if arguments.threads < 1:
        parser.error("--threads must be at least 1.")
    return arguments


def _restart_with(**settings: str) -> None:
    """OpenMP and MKL read their settings once, and NumPy's import may have loaded them already."""
    if any(os.environ.get(name) != value for name, value in settings.items()):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | settings)


def _print_peers(run: Run) -> None:
    print_header("system", "unknowns", "residual to reach", "the expert", "best direct peer", "every peer, s")
    for entry in run.entries:
        problem = problem_of(entry)
        outcomes = survey(entry, problem, run)
        direct = survey(entry, problem, run._replace(rerun="none"), only_direct=True)
        outcomes |= direct
        every = "; ".join(f"{name}: {outcome}" for name, outcome in outcomes.items())
        print_row(entry.name, f"{len(problem.b):,}", problem.bar, winner(outcomes), winner(direct), every)


def main() -> None:
    arguments = _command_line()
    rerun = "none" if arguments.reuse_peers else "all" if arguments.command == "peers" else "close"
    run = Run(arguments.entries, arguments.threads, rerun)
    # Only the limit holds CHOLMOD to a number of threads. The GNU layer has MKL share the other peers' OpenMP.
    _restart_with(OMP_THREAD_LIMIT=str(max(run.threads, 2)), MKL_THREADING_LAYER="GNU")
    catalogue.assemble(run.entries)
    if arguments.command == "build":
        return
    load_peers()
    limit_threads(run.threads)
    warnings.simplefilter("ignore", precondor.PrecondorWarning)  # the status is in the table
    PARTS.get(arguments.command, _print_peers)(run)


if __name__ == "__main__":
    main()
