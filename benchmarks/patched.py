"""Programs on other packages, as whole processes: under `python`, and unchanged under `precondor run`.

Each prints one number, which must agree. The two ways take turns, and each keeps its best time.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import SPEED_COLUMNS, print_header, print_row, speed_summary

_ROUNDS, _REPEATED_BELOW = 2, 12.0  # seconds
_WAYS = (), ("-m", "precondor_cli", "run", "--report")


def _run(*arguments: str) -> tuple[float, float, str]:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    return time.perf_counter() - began, float(done.stdout.split()[-1]), done.stderr


def main() -> None:
    print_header("program", "alone, s", "patched, s", "speed", "the results differ by", "calls served")
    speeds = []
    for program in sorted(Path(__file__).with_name("programs").glob(f"{''.join(sys.argv[1:])}*.py")):
        rounds = []
        while len(rounds) < _ROUNDS and (not rounds or rounds[0][0][0] < _REPEATED_BELOW):
            rounds.append([_run(*way, str(program)) for way in _WAYS])
        (alone, expected, _), (patched, found, report) = (min(runs) for runs in zip(*rounds, strict=True))
        served, left = (sum(map(int, re.findall(rf"(\d+) calls? by {by}", report))) for by in ("Precondor", "SciPy"))
        speeds.append(alone / patched)
        print_row(program.stem, alone, patched, speeds[-1], abs(found / expected - 1), f"{served} of {served + left}")
    print_header("speed of the whole process", *SPEED_COLUMNS)
    print_row("under `precondor run`", *speed_summary(speeds))


if __name__ == "__main__":
    main()
