"""What a call is doing, and where its time has gone."""

import logging

from precondor.cost import clock

LOGGER = logging.getLogger("precondor")


class Stage:
    """The keys of `Solution.seconds`."""

    INPUT = "input"
    ADVICE = "advice"
    SETUP = "setup"
    ITERATION = "iteration"
    CHECK = "check"
    COMPILE = "compile"  # may interrupt any other


class Logbook:
    """Another thread may read it at any time. `residual` is relative, and None until the stage has one."""

    def __init__(self) -> None:
        self.stage, self.candidate, self.steps = Stage.INPUT, "", 0
        self.residual: float | None = None
        self._seconds: dict[str, float] = {}
        self._since, self._lost = clock.now(), clock.lost()

    def enter(self, stage: str, candidate: str = "") -> None:
        now, name = clock.now(), self.stage
        self._seconds[name] = self._seconds.get(name, 0.0) + now - self._since
        self.stage, self.candidate, self.residual, self._since = stage, candidate, None, now

    def seconds(self) -> dict[str, float]:
        """By stage, up to now."""
        self.enter(self.stage, self.candidate)
        lost = clock.lost() - self._lost
        return self._seconds | ({Stage.COMPILE: lost} if lost else {})

    def __str__(self) -> str:
        residual, doing = self.residual, "compiling" if clock.is_stopped() else self.stage
        where = f"{self.candidate}, {doing}" if self.candidate else doing
        return where if residual is None else f"{where}, step {self.steps:,}, residual {residual:.1e}"
