"""Two models of a sweep's time: the published bounds, and a refined one that is calibrated on this machine."""

import functools
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.optimize import lsq_linear

from precondor.compiled.jit import Array
from precondor.tuning.search import Point, Search, Timing
from precondor.tuning.spline import Axis
from precondor_stencil.sweeps import NAIVE
from precondor_stencil.timing import Bench, Setting

_USUAL_CACHES = (2**20, 2**25)
# Tile rows, tile columns and depth: between them they vary each term of the refined model.
_CALIBRATION = ((1, 1, 1), (32, 128, 8), (64, 512, 16), (32, 2**30, 4), (128, 2**30, 16), (256, 1024, 2))


@functools.cache
def cache_bytes() -> tuple[int, int]:
    """A core's own cache, and the last level. Only Linux says."""
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = sorted(1024 * int(file.read_text().strip().removesuffix("K")) for file in files)
    return (sizes[-2], sizes[-1]) if len(sizes) > 1 else _USUAL_CACHES


def _blocks(bench: Bench, setting: Setting) -> list[tuple[Array, Array]]:
    """For each time block, the share of the rows and of the columns that lie in gaps at each of its steps."""
    rows, columns, depth = setting.blocking
    blocks = []
    for done in range(0, bench.steps, depth):
        t = np.arange(min(depth, bench.steps - done))[:, None]
        edges = (np.arange(side, bench.size, side) for side in (rows, columns))
        down, across = ((t + np.minimum(t, bench.size - inner)).sum(axis=1) / bench.size for inner in edges)
        blocks.append((down, across))
    return blocks


def published_bounds(bench: Bench, setting: Setting) -> tuple[float, float]:
    """Fujikawa et al. (2018): a point costs two triad points, or four in a sleeve or a block's first step."""
    triad = bench.triad[setting.threads]
    cheap = sum(float(((1 - down) * (1 - across))[1:].sum()) for down, across in _blocks(bench, setting))
    return 2 * triad, (4 - 2 * cheap / bench.steps) * triad


class RefinedModel:
    """Time is a sum of terms, whose weights are fitted to a few runs.

    The terms: arithmetic; starting a row of a tile; reading from the shared cache what does not fit in a core's
    own; reading from memory; and starting a row that comes from memory, before the prefetcher has caught on.
    """

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        threads = sorted({1, bench.threads[-1]})
        settings = dict.fromkeys(bench.setting(*blocking, count) for blocking in _CALIBRATION for count in threads)
        self.calibration = {setting: bench.seconds(setting, repeats=3) for setting in settings}
        relative = np.array([self._terms(setting) / seconds for setting, seconds in self.calibration.items()])
        self._weights = lsq_linear(relative, np.ones(len(relative)), (0, np.inf), "bvls").x

    def seconds(self, setting: Setting) -> float:
        return float(self._terms(setting) @ self._weights)

    def best(self) -> Setting:
        return min(self._bench.settings(), key=self.seconds)

    def _terms(self, setting: Setting) -> Array:
        bench, threads, (own, shared) = self._bench, setting.threads, cache_bytes()
        naive = setting.blocking == NAIVE
        rows, columns = (math.ceil(bench.size / threads), bench.size) if naive else setting.blocking[:2]
        across = math.ceil(bench.size / columns)
        tiles = math.ceil(bench.size / rows) * across
        busiest = math.ceil(tiles / threads) / tiles
        # Each phase of a block loads its footprint once. The other steps find it in whichever cache holds a tile.
        loads = sum((1 + down[-1]) * (1 + side[-1]) for down, side in _blocks(bench, setting)) / bench.steps
        loads, tile = 0.0 if naive else loads, 16 * rows * columns
        from_memory = loads + (1 - min(loads, 1)) * _missed(tile * threads, shared)
        from_memory *= _missed(16 * bench.size**2, shared)
        pieces, memory = (2 * across - 1) / bench.size, bench.triad[threads] / bench.triad[1]
        streamed = from_memory + bench.backward  # the adjoint reads each φ once, however it is blocked
        return np.array(
            [
                busiest,
                busiest * pieces,
                busiest * _missed(tile, own),
                max(memory, busiest) * from_memory,
                max(memory, busiest) * bench.backward,
                busiest * pieces * streamed,
            ]
        )


def _missed(working_set: float, cache: float) -> float:
    """No misses up to half a cache, and nothing but misses from twice its size."""
    return min(max((math.log2(working_set / cache) + 1) / 2, 0.0), 1.0)


def search_from(bench: Bench, start: Setting, may_go_on: Callable[[], bool]) -> tuple[Setting, Search]:
    """Searches the bench's parameters. The winner is timed against its start before it is believed."""
    parameters = bench.parameters

    def setting_at(point: Point) -> Setting:
        return bench.setting(*(parameter.values[k] for parameter, k in zip(parameters, point, strict=True)))

    values = (*start.blocking, start.threads)
    nearest = tuple(int(np.abs(np.subtract(p.values, v)).argmin()) for p, v in zip(parameters, values, strict=True))
    search = Search([Axis(len(p.values)) for p in parameters], nearest)
    best = search.run(
        lambda point, _: Timing(bench.seconds(setting_at(point))), lambda: not search.count or may_go_on()
    )
    found = setting_at(best or nearest)
    return min(start, found, key=lambda setting: bench.seconds(setting, repeats=5)), search
