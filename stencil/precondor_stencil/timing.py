"""Times the sweeps and the triad on one grid, and names the settings that there are."""

import itertools
import time
from typing import NamedTuple

import numpy as np

from precondor.compiled.team import Team
from precondor.compiled.triad import triad_seconds
from precondor.cost.machine import allowed_threads
from precondor.krylov.parameter import Parameter
from precondor_stencil.equation import PhaseField
from precondor_stencil.sweeps import NAIVE, Blocking, Stepper, empty_planes


class Setting(NamedTuple):
    threads: int
    blocking: Blocking

    def __str__(self) -> str:
        shape = "naive" if self.blocking == NAIVE else "{} × {} tiles, depth {}".format(*self.blocking)
        return f"{self.threads} thread{'s' * (self.threads > 1)}, {shape}"


class Bench:
    """A square grid, advanced by `steps` steps in one direction."""

    def __init__(self, size: int, steps: int, backward: bool, threads: int | None = None) -> None:
        self.size, self.steps, self.backward, self.shape = size, steps, backward, (size, size)
        self.threads = tuple(range(1, allowed_threads(threads) + 1))
        # The published model's C.
        self.triad = {count: steps * triad_seconds(size * size, count) for count in self.threads}
        self._planes, self._states = empty_planes(2, self.shape), empty_planes(steps if backward else 1, self.shape)
        self._states[:] = self._planes[:] = np.random.default_rng(0).random(self._planes.shape[1:])
        self.seconds(Setting(self.threads[-1], NAIVE))

    def seconds(self, setting: Setting, repeats: int = 1) -> float:
        stepper, times = Stepper(PhaseField(), 0.1, self.shape, setting.blocking, Team(setting.threads)), []
        with stepper.team.at_work():
            for _ in range(repeats):
                self._planes[0] = self._states[0]  # λ would decay into subnormal numbers
                began = time.perf_counter()
                if self.backward:
                    stepper.backward(self._planes, 0, self._states, 0.1)
                else:
                    stepper.forward(self._planes, 0, self.steps, 0.1)
                times.append(time.perf_counter() - began)
        return min(times)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        def doubling(name: str, least: int, most: int) -> Parameter:
            return Parameter(name, most, (*(least << k for k in range(31) if least << k < most), most))

        return (
            doubling("tile rows", 16, min(self.size, 512)),
            doubling("tile columns", 128, self.size),
            doubling("depth", 1, self.steps),
            Parameter("threads", self.threads[-1], self.threads),
        )

    def setting(self, rows: float, columns: float, depth: float, threads: float) -> Setting:
        blocking = Blocking(int(rows), int(columns), min(int(depth), self.steps))
        return Setting(int(threads), blocking.fitted(self.shape))

    def settings(self) -> list[Setting]:
        grid = itertools.product(*(parameter.values for parameter in self.parameters))
        return list(dict.fromkeys(self.setting(*values) for values in grid))
