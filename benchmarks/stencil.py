"""The phase-field sweeps and their models, on a grid whose two planes are far larger than the last-level cache.

The naive sweep's bandwidth counts 16 bytes a cell forward and 24 backward, and the triad's 24.
"""

import argparse

import numpy as np

from benchmarks.harness import print_header, print_row
from precondor.compiled.triad import triad_seconds
from precondor_stencil.performance import RefinedModel, cache_bytes, published_bounds
from precondor_stencil.sweeps import NAIVE
from precondor_stencil.timing import Bench, Setting


def interleaved(bench: Bench, settings: list[Setting], rounds: int) -> dict[Setting, float]:
    times = np.min([[bench.seconds(setting) for setting in settings] for _ in range(rounds)], axis=0)
    return dict(zip(settings, times.tolist(), strict=True))


def measure(bench: Bench) -> dict[str, object]:
    model, cells = RefinedModel(bench), bench.size**2
    chosen, times = model.best(), interleaved(bench, bench.settings(), 1)
    errors = [abs(model.seconds(each) / time - 1) for each, time in times.items() if each not in model.calibration]
    bounds = np.array([published_bounds(bench, each) for each in times])
    measured = np.array(list(times.values()))
    results: dict[str, object] = {}
    finalists = [
        each for n in bench.threads for each in sorted((s for s in times if s.threads == n), key=times.__getitem__)[:3]
    ]
    fresh = interleaved(bench, [chosen, *finalists, *(Setting(count, NAIVE) for count in bench.threads)], 5)
    for count in bench.threads:
        naive, triad = fresh[Setting(count, NAIVE)], 24 * cells / triad_seconds(cells, count)
        moved = (24 if bench.backward else 16) * cells * bench.steps
        results[f"{count} threads: triad, GB/s"] = triad / 1e9
        results[f"{count} threads: naive over triad"] = moved / naive / triad
        results[f"{count} threads: blocked speed"] = naive / min(
            t for each, t in fresh.items() if each.threads == count
        )
    return results | {
        "settings": len(times),
        "below the published bounds": int((measured < bounds[:, 0]).sum()),
        "above them": int((measured > bounds[:, 1]).sum()),
        "refined model's median error": float(np.median(errors)),
        "its choice": chosen,
        "exhaustive search's": min(fresh, key=fresh.__getitem__),
        "its choice over the best": fresh[chosen] / min(fresh.values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4096)
    parser.add_argument("--steps", type=int, default=16)
    arguments = parser.parse_args()
    print(f"One plane is {8 * arguments.size**2 / cache_bytes()[1]:.1f} times the last-level cache.")
    forward, backward = (measure(Bench(arguments.size, arguments.steps, backward)) for backward in (False, True))
    print_header("", "forward", "backward")
    for name in forward:
        print_row(name, forward[name], backward[name])


if __name__ == "__main__":
    main()
