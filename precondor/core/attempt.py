"""Drives a candidate's generator of requests, a time slice at a time, alone or in a block with others."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from precondor.compiled.jit import Array
from precondor.core.backend import Backend, Prepared
from precondor.core.check import solve_and_check
from precondor.core.refinement import Refinement
from precondor.core.requests import Krylov, Requests
from precondor.core.thresholds import STALL
from precondor.core.verdict import Answer, Tolerances, is_final, verdict
from precondor.cost.logbook import Stage
from precondor.errors import Halt, Status
from precondor.krylov.equations import MatrixEquations
from precondor.krylov.iteration import STOPPED_DETAIL, Rules, Run

_PROBE_STEPS = 3  # times the steps allowed for x
_LONGER = 1.5  # than the solve, up to which a probe or a correction is expected to end, whatever its early rate
_USUAL_SHARE = 0.6  # of the solve's steps, that either takes
_STALL_GRACE = 20  # steps
# Factors in single precision get so many steps, or this share of their own cost, before they are made again in double.
_ROUNDED_STEPS, _ROUNDED_SHARE = 12, 0.5


class Outcome(NamedTuple):
    """`status` is the verdict if there is nothing left to ask, and otherwise why the steps ended."""

    answer: Answer
    status: Status
    detail: str
    history: list[float]


class RunningAttempt:
    """After an outcome that was abandoned, `advance` goes on from that very step."""

    def __init__(
        self,
        backend: Backend,
        prepared: Prepared,
        equations: MatrixEquations,
        tolerances: Tolerances,
        start: Answer,
        plan: Callable[[Refinement], Requests[None]] = solve_and_check,
    ) -> None:
        self.prepared, self.refinement = prepared, Refinement(backend, prepared, equations, tolerances, start)
        self._requests = plan(self.refinement)
        self._request: Array | Krylov | None = None
        self._halt: Halt | None = None
        self._is_begun = False
        self._announced: Krylov | None = None

    def advance(self, rules: Rules) -> Outcome:
        refinement = self.refinement
        self._begin(rules)
        answer, halt = None, None
        while not halt and (request := self._request) is not None:
            try:
                if not isinstance(request, Krylov):
                    self._reply(self.prepared.substitute(request, rules.budget))
                elif (run := self._run(request, rules)).status != Status.ABANDONED:
                    self._reply(run)
                else:
                    halt, answer = Halt(run.status, run.detail), None if refinement.is_checking else Answer(run.best)
            except Halt as raised:
                halt = raised.with_traceback(None)
        history, refinement.history = refinement.history, []
        del refinement.rules  # their watch may hold this attempt, and so keep its set-up from being freed
        answer, halt, tolerances = answer or refinement.answer, halt or self._halt, refinement.tolerances
        if halt and not (refinement.is_checking and is_final(answer, tolerances)):
            return Outcome(answer, halt.status, halt.detail, history)
        if status := verdict(answer, tolerances):
            return Outcome(answer, status, "", history)
        cause = "A is singular to working precision" if answer.singular else "x has no correct digit"
        return Outcome(answer, Status.STAGNATION, f"the residual is down to its rounding errors, and {cause}", history)

    def _begin(self, rules: Rules) -> None:
        refinement = self.refinement
        refinement.rules = rules
        rules.budget.logbook.enter(
            Stage.CHECK if refinement.is_checking else Stage.ITERATION, self.prepared.candidate.name
        )
        if not self._is_begun:
            self._is_begun = True
            self._reply(None)

    def _reply(self, reply: Any) -> None:
        try:
            self._request = self._requests.send(reply)
        except StopIteration:
            self._request = None
        except Halt as halt:
            self._request, self._halt = None, halt.with_traceback(None)

    def _run(self, request: Krylov, rules: Rules) -> Run:
        refinement, (iteration, lift, expected, most_steps, may_stall) = self.refinement, request
        if refinement.is_stopped:
            raise Halt(Status.STOPPED, STOPPED_DETAIL)
        outer, hear = rules.watch, rules.on_iterate

        def watch(needed: float) -> None:
            taken = iteration.steps
            if may_stall and taken > _LONGER * expected + _STALL_GRACE and needed > STALL * taken:
                raise Halt(Status.STAGNATION, "it made no headway")
            if outer:
                outer(min(needed, left) if (left := _LONGER * expected - taken) > 0 else needed)

        if outer and expected and not self.prepared.is_exact and self._announced is not request:
            self._announced = request
            outer(_USUAL_SHARE * expected)
        allowed = rules.max_steps - len(refinement.history) if lift else _PROBE_STEPS * rules.max_steps
        own = min(most_steps, _most_steps(self.prepared)) - iteration.steps
        rules = rules._replace(max_steps=int(min(allowed, own)), watch=watch, on_step=lift and rules.on_step)
        run = iteration.run(rules._replace(on_iterate=lift and hear and (lambda each: hear(lift(each)))))
        if lift:
            refinement.history += run.history
            refinement.is_stopped = run.stopped
        if run.status == Status.ITERATION_LIMIT and own < allowed:
            run.status, run.detail = Status.STAGNATION, "it converged too slowly"
        return run


def _most_steps(prepared: Prepared) -> float:
    return (
        max(_ROUNDED_STEPS, _ROUNDED_SHARE * prepared.setup_work // prepared.step_work)
        if prepared.rounded
        else math.inf
    )


def substitute_together(attempts: Sequence[RunningAttempt], rules: Sequence[Rules]) -> None:
    """Serves the substitutions of several attempts with one factorisation in blocks. `advance` does what is left."""
    for attempt, own in zip(attempts, rules, strict=True):
        attempt._begin(own)
    budget, prepared = rules[0].budget, attempts[0].prepared
    while True:
        asking = {each: each._request for each in attempts if not isinstance(each._request, Krylov | None)}
        if len(asking) < 2 or budget.is_overdue:
            return
        budget.logbook.enter(Stage.ITERATION, prepared.candidate.name)
        for attempt, change in zip(asking, prepared.substitute_block(list(asking.values()), budget), strict=True):
            attempt._reply(change)
