"""Large unstructured 3-D systems: the bare call on bare CSR, beside an expert who has every hint.

python -m benchmarks.applications.scale expert [--unknowns 300000] [--split test] [--only NAME...]
python -m benchmarks.applications.scale growth [--split test] [--only NAME...]

`expert` first finds the fastest peer, and keeps its name beside the system. It and the bare call then run twice in
turn, and each keeps its better time. `growth` times the bare call once, at about 100,000 and a million unknowns. All
runs are on one thread.
"""

import argparse
import math
import warnings
from typing import Any, NamedTuple

import precondor
from benchmarks.applications import hinted, sized
from benchmarks.applications.solvers.native import RefusedError
from benchmarks.applications.survey import load_peers
from benchmarks.harness import (
    SPEED_COLUMNS,
    Result,
    allow_child,
    bar_for,
    cached,
    in_child,
    limit_threads,
    peak_memory,
    print_header,
    print_row,
    speed_over,
    speed_summary,
    timed,
)

_SMALL, _LARGE = 100_000, 1_000_000
_MOST_SECONDS = 600.0
_PATIENCE = 4  # a peer is stopped at the best peer's time, or at this multiple of ours while none has succeeded


class Bare(NamedTuple):
    result: Result
    solved: bool
    attempts: str
    gibibytes: float  # at the peak, with A


def _bare(parts: dict[str, Any]) -> Bare:
    A, b, heard = parts["A"], parts["b"], list[Any]()

    def call() -> tuple[Any, int]:
        heard.append(precondor.solve(A, b, threads=1, raise_on_failure=False, time_limit=_MOST_SECONDS))
        return heard[0].x, heard[0].iterations

    peak = peak_memory(lambda: heard.append(timed(A, b, call))) + A.data.nbytes + A.indices.nbytes
    attempts = " → ".join(f"{each.candidate} ({each.iterations})" for each in heard[0].attempts)
    return Bare(heard[1], heard[0].solved, attempts, peak / 2**30)


def _run(peer: hinted.Peer, parts: dict[str, Any], bar: float, longest: float) -> Result | None:
    def work() -> Result | str:
        allow_child(longest)
        try:
            return timed(parts["A"], parts["b"], lambda: peer(bar))
        except RefusedError:
            return "refused"

    result = in_child(work, _MOST_SECONDS)
    return result if isinstance(result, Result) and result.meets(bar) else None


def _fastest(peers: dict[str, hinted.Peer], parts: dict[str, Any], bar: float, longest: float) -> str | None:
    winner = None
    for name, peer in peers.items():
        if (result := _run(peer, parts, bar, longest)) and result.seconds < longest:
            winner, longest = name, result.seconds
    return winner


def _race(name: str, unknowns: int) -> float:
    """Prints the system's row, and returns our speed. If no peer succeeds, the expert counts with the time allowed."""
    _bare(sized.load(name, _SMALL))  # loads the kernels
    ours = _bare(parts := sized.load(name, unknowns))
    # No LU can be afforded to show the rounding floor, so the peers need do no better than ten times our residual.
    bar, longest = bar_for(ours.result.residual if ours.solved else 0.0), _PATIENCE * ours.result.seconds
    peers = hinted.PEERS[sized.MODELS[name].kind](parts)
    winner = cached(sized.path_of(name, unknowns).with_suffix(".expert"), lambda: _fastest(peers, parts, bar, longest))

    def run_expert() -> Result | None:
        return _run(peers[winner], parts, bar, longest) if winner else None

    first = run_expert()
    ours = min(ours, _bare(parts), key=lambda each: each.result.seconds)
    best = min(filter(None, (first, run_expert())), key=lambda each: each.seconds, default=None)
    expert, seconds = (f"{winner} ({best.steps})", best.seconds) if best else ("none in that time", longest)
    speed = speed_over(seconds, ours.result.seconds, ours.solved)
    print_row(name, f"{len(parts['b']):,}", expert, seconds, ours.attempts, ours.result.seconds, speed)
    return speed


def _beside_the_expert(names: list[str], unknowns: int) -> None:
    print_header("system", "unknowns", "the expert (steps)", "s", "the bare call (steps)", "s", "speed")
    speeds = [_race(name, unknowns) for name in names]
    print_header(*SPEED_COLUMNS)
    print_row(*speed_summary(speeds))


def _growth(names: list[str]) -> None:
    print_header("system", "unknowns", "s", "unknowns", "s", "the bare call (steps)", "for ten times as many", "GiB")
    for name in names:
        _bare(parts := sized.load(name, _SMALL))
        few, small = len(parts["b"]), _bare(parts)
        large = _bare(parts := sized.load(name, _LARGE))
        many, seconds = len(parts["b"]), (small.result.seconds, large.result.seconds)
        growth = (
            (seconds[1] / seconds[0]) ** (1 / math.log10(many / few)) if small.solved and large.solved else "failed"
        )
        print_row(name, f"{few:,}", seconds[0], f"{many:,}", seconds[1], large.attempts, growth, large.gibibytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=("expert", "growth"))
    parser.add_argument("--unknowns", type=int, default=300_000)
    parser.add_argument("--split", choices=("tuning", "test"), default="test")
    parser.add_argument("--only", nargs="+", choices=sized.MODELS)
    arguments = parser.parse_args()
    names = arguments.only or [name for name, model in sized.MODELS.items() if model.split == arguments.split]
    load_peers()
    limit_threads(1)
    warnings.simplefilter("ignore", precondor.PrecondorWarning)
    if arguments.measure == "expert":
        _beside_the_expert(names, arguments.unknowns)
    else:
        _growth(names)


if __name__ == "__main__":
    main()
