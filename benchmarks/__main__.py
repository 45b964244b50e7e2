"""Runs the benchmarks behind docs/performance.md, one after the other, and prints their tables.

`make benchmarks` builds the environments and calls this. Each is a module that also runs by itself, with more options.
"""

import argparse
import shlex
import subprocess

_OWN, _PEERS, _PACKAGES = (f"{folder}/bin/python -m benchmarks" for folder in (".venv", ".petsc", ".packages"))
COMMANDS = {
    "applications": f"{_PEERS}.applications headline",
    "reported": f"{_PEERS}.applications headline --kinds reported",
    "exported": f"{_PEERS}.applications headline --exported {{exported}}",
    "direct": f"{_PEERS}.applications direct",
    "sequences": f"{_PEERS}.applications sequences",
    "collection": f"{_OWN}.end_to_end {{matrices}} benchmarks/.cache/folds --overwrite --rhs own ones",
    "traps": f"{_OWN}.trust.sweep kinds",
    "conditioning": f"{_OWN}.trust tuning unseen",
    "patched": f"{_PACKAGES}.patched",
    "batches": f"{_PEERS}.batches",
    "least_squares": f"{_OWN}.least_squares",
    "petsc": f".petsc/bin/mpiexec -n 2 {_PEERS}.on_ranks",
    "start": f"{_OWN}.start",
    "picture": f"{_OWN}.picture",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(COMMANDS)}")
    parser.add_argument("--matrices", default="matrices", help="the folder of the collection's matrices")
    parser.add_argument("--exported", help="a folder of .npz systems; without it, `exported` is left out")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - COMMANDS.keys():
        parser.error(f"There is no benchmark called {min(unknown)}.")
    for name in arguments.names or COMMANDS:
        if name != "exported" or arguments.exported:
            print(f"\n## {name}", flush=True)
            subprocess.run([word.format_map(vars(arguments)) for word in shlex.split(COMMANDS[name])], check=True)


if __name__ == "__main__":
    main()
