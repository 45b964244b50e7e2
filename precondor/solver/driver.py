"""Follows a ranking for one matrix: sets a candidate up, watches it, and moves on with the best iterate."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from precondor.advisor.recommendation import Recommendation
from precondor.compiled.jit import Array
from precondor.compiled.sparse import work_of
from precondor.compiled.team import SOLO, Team, allowed_threads
from precondor.compiled.vectors import EPSILON, norm
from precondor.cost.budget import DEFAULT_STEPS, Budget
from precondor.errors import Halt, InputError, Status
from precondor.krylov.equations import Iterate, satisfies
from precondor.krylov.iteration import Rules, Run, iterate, solve_directly
from precondor.krylov.method import Method, Plan, Preconditioned
from precondor.matrix.canonical import Matrix, as_columns
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import Candidate, candidate
from precondor.solver.options import Options
from precondor.solver.pool import Entry, Pool, Watch
from precondor.solver.settings import THREADS
from precondor.solver.singular import NullSpace, Obstacle, least_squares, unbalanced_sums
from precondor.solver.story import Story

_TEAM_FROM = 400_000  # work in a product; below it a second thread costs more than it gives
_OWN_VECTORS = 12
_LEAST_CEILING = 1e8
_FINAL = (Status.CONVERGED, Status.TIME_LIMIT, Status.STOPPED)
_TUNED_PATIENCE, _TUNED_GRACE = 10, 50  # settings have failed after this multiple of their usual steps, and these more


def useful_threads(matrix: Matrix, requested: int | None) -> int:
    return allowed_threads(requested) if work_of(matrix.rows) >= _TEAM_FROM else 1


@dataclass
class Prepared:
    """A candidate that has been set up. If `stale`, its preconditioner was built for an earlier matrix."""

    candidate: Candidate
    system: Preconditioned
    method: Method
    setup_work: float
    memory_left: float
    stale: bool = False
    work_per_digit: float = 0.0  # when it was fresh
    wasted: float = 0.0  # the work that staleness has added since


class Driver:
    def __init__(self, matrix: Matrix, options: Options, solves: int, advice: Recommendation | None = None) -> None:
        self.matrix, self.options, self.solves = matrix, options, solves
        if options.block_size and matrix.n % options.block_size:
            raise InputError(f"block_size={options.block_size} does not divide the {matrix.n:,} rows of A.")
        self._near_null = None
        if options.near_null is not None:
            self._near_null = as_columns(options.near_null, "near_null", matrix.n).reshape(matrix.n, -1)
        self.null_space = None if options.null_space is None else NullSpace(matrix, options.null_space)
        self.advice, tuned = advice, options.tuned
        # Advice is sought only once the settings have failed.
        self._settings = tuned if tuned and tuned.candidate != "auto" and advice is None else None
        threads = useful_threads(matrix, options.threads)
        threads = min(threads, int(tuned.parameters.get(THREADS, threads))) if tuned else threads
        self.team = Team(threads) if threads > 1 else SOLO
        self.prepared: Prepared | None = None
        self._notes: dict[str, Any] = {}
        self.preferred = candidate(self._settings.candidate) if self._settings else self._choose()

    def _choose(self) -> Candidate | None:
        options = self.options
        if self.advice is None and options.automatic:
            self.advice = options.advisor.advise(
                self.matrix, options.names, self.solves, options.block_size, hurry=True
            )
        return self._pool().entries[0].candidate if options.policy == "memory" else None

    @property
    def first(self) -> Candidate:
        return self.preferred or candidate((self.advice.ranking if self.advice else self.options.names)[0])

    def in_complex(self) -> "Driver":
        """For a complex b with a real A."""
        return Driver(self.matrix.as_complex(), self.options, self.solves, self.advice)

    def _pool(self) -> Pool:
        if self.advice is None:
            return Pool(
                [Entry(candidate(self._settings.candidate if self._settings else self.options.names[0]), 0.0, 1.0)],
                self.solves,
            )
        pool = Pool.following(self.advice, self.solves)
        if self.options.policy == "memory":
            pool.favour_small(self.matrix.traits)
        return pool

    def run(self, story: Story) -> None:
        """Goes on until the story's equations are solved, or shown to have no solution, or nothing is left to try."""
        origin = story.best
        self._work_through(story, origin)
        if self._settings and story.status not in _FINAL and not story.obstacle and self._steps_left(story):
            self._settings = self.prepared = None
            self.preferred = self._choose()
            self._work_through(story, origin)

    def _work_through(self, story: Story, origin: Iterate) -> None:
        pool, first, earlier = self._pool(), self.first, len(story.attempts)
        entry = next(entry for entry in pool.entries if entry.candidate.name == first.name)
        if self.prepared and self.prepared.stale and self._reuse(story, entry):
            return
        while True:
            pool.entries.remove(entry)
            began, before = story.budget.work, story.best
            run = self._attempt(story, entry, pool, origin)
            if story.best is not before or len(story.attempts) == earlier + 1 or story.status == Status.ABANDONED:
                story.status, story.detail = run.status, run.detail
            if run.status in _FINAL or self._steps_left(story) == 0:
                story.status, story.detail = run.status, run.detail
                break
            if self._is_hopeless(story, entry, pool, run, story.budget.work - began) or not pool.entries:
                break
            pool.sort()
            entry = pool.entries[0]
        if story.status == Status.ABANDONED:
            story.status, story.detail = Status.STAGNATION, "no candidate converged at a useful rate"
        self._notes.clear()

    def _is_hopeless(self, story: Story, entry: Entry, pool: Pool, run: Run, work: float) -> bool:
        """Looks for the cause of a failed turn. True if no other candidate can do better."""
        equations = story.equations
        if len(story.attempts) == 1 and self._blocks(story, unbalanced_sums(self.matrix, equations.b)):
            return True
        if run.status in (Status.STAGNATION, Status.BREAKDOWN) or entry.candidate.preconditioner.exact:
            floor = self._rounding_floor(story.best.x)
            if equations.target.plain < story.best.norms.plain <= floor <= 1e-11 * equations.size.plain:
                story.status, story.detail = (Status.STAGNATION, "the tolerance is below what double precision allows")
                return True
        if entry.candidate.name == "lu" and run.history and pool.ceiling == math.inf and self.advice:
            # Only a singular or nearly singular matrix defeats a pivoted LU.
            pool.ceiling = max(5 * work, _LEAST_CEILING)
            self.prepared = None
            budget = Budget(story.budget.deadline, self._memory, 20 * pool.ceiling)
            if story.best.norms.plain > equations.target.plain:
                return self._blocks(story, least_squares(self.matrix, equations.b, budget))
        return False

    @staticmethod
    def _blocks(story: Story, obstacle: Obstacle | None) -> bool:
        if story.obstacle is None and obstacle and norm(obstacle.part) > story.equations.target.plain:
            story.obstacle = obstacle
            return True
        return False

    def _attempt(self, story: Story, entry: Entry, pool: Pool, origin: Iterate) -> Run:
        budget, began = story.budget, story.budget.work
        try:
            prepared = self.prepare(entry, pool, budget)
        except Halt as halt:
            run = Run(story.best, halt.status, halt.detail)
            entry.setup = max(halt.needs, 1.5 * entry.setup, 3 * (budget.work - began) * (not halt.needs))
        else:
            # A huge iterate, as a singular matrix can give, would bury the next one in its rounding errors.
            spoiled = story.best is not origin and self._rounding_floor(story.best.x) > story.equations.target.plain
            start = origin if spoiled or (story.attempts and prepared.system.exact) else story.best
            watched = pool.rival() < math.inf and (self.options.policy != "stable" or pool.ceiling < math.inf)
            began = budget.work
            run = self._iterate(story, prepared, start, Watch(pool, entry, prepared.method) if watched else None)
            work = budget.work - began
            if run.status == Status.CONVERGED:
                self.preferred = entry.candidate
                prepared.work_per_digit = prepared.work_per_digit or work / _digits(start, run.best)
            elif not prepared.system.exact:
                pool.learn(max(run.needs, work) / entry.iteration)
            entry.setup, entry.iteration = (prepared.setup_work, max(run.needs, 2 * entry.iteration * entry.measured))
            entry.measured = True
        if run.status == Status.ABANDONED and pool.ceiling == math.inf:
            pool.entries.append(entry)
            pool.switches += 1
        story.record(entry.candidate, run)
        return run

    def prepare(self, entry: Entry, pool: Pool, budget: Budget) -> Prepared:
        if self.prepared and self.prepared.candidate.name == entry.candidate.name:
            return self.prepared
        self.prepared, began, options = None, budget.work, self.options
        budget.memory, budget.rival = self._memory, 1.2 * max(pool.rival(), min(entry.setup, pool.ceiling))
        budget.work_limit = began + 2 * budget.rival
        if options.memory_limit is not None:
            self._notes.clear()
        try:
            budget.spend(0)
            budget.require(0, "the solver's own vectors")
            choices = self._settings.parameters if self._settings else {}
            setup = Setup(self.matrix, budget, self.team, options.block_size, self._near_null, choices, self._notes)
            system = entry.candidate.build(setup)
            method = self.method_for(entry.candidate, system, budget)
        except MemoryError:
            raise Halt(Status.MEMORY_LIMIT, "the machine ran out of memory") from None
        finally:
            budget.rival = budget.work_limit = math.inf
        self.prepared = Prepared(entry.candidate, system, method, budget.work - began, budget.memory)
        return self.prepared

    def prepare_first(self, budget: Budget) -> None:
        """Sets the first candidate up ahead of any right-hand side. If that fails, the first solve says why."""
        pool = self._pool()
        entry = next(entry for entry in pool.entries if entry.candidate.name == self.first.name)
        pool.entries.remove(entry)
        try:
            self.prepare(entry, pool, budget)
        except Halt:
            self.prepared = None

    @property
    def plan(self) -> Plan:
        plan = self.options.plan
        if self._settings is None:
            return plan
        choices = self._settings.parameters
        tuned: Any = {p.name: choices[p.name] for p in self.first.method.parameters if p.name in choices}
        return dataclasses.replace(plan, longest_restart=0, **tuned) if tuned else plan

    def method_for(self, chosen: Candidate, system: Preconditioned, budget: Budget) -> Method:
        plan = self.plan
        if system.exact and not self.options.restart:
            plan = dataclasses.replace(plan, restart=min(plan.restart, 20), longest_restart=0, may_shorten=True)
        return chosen.method.make(system, plan, budget)

    def _reuse(self, story: Story, entry: Entry) -> bool:
        """Tries the earlier matrix's preconditioner, for as long as that is cheaper than building anew."""
        assert self.prepared
        prepared, start, began = self.prepared, story.best, story.budget.work
        usual = prepared.work_per_digit * _digits(start, Iterate(start.x, story.equations.target)) or entry.iteration
        fresh = Entry(prepared.candidate, prepared.setup_work, usual, measured=True)
        run = self._iterate(story, prepared, start, Watch(Pool([fresh], 1), fresh, prepared.method))
        prepared.wasted += max(story.budget.work - began - prepared.work_per_digit * _digits(start, run.best), 0)
        if run.status != Status.CONVERGED or prepared.wasted > prepared.setup_work:
            self.prepared = None
        run.detail = "; ".join(filter(None, ("reused from an earlier matrix", run.detail)))
        story.record(prepared.candidate, run)
        story.status, story.detail = run.status, run.detail
        return run.status in _FINAL or self._steps_left(story) == 0

    def rules(self, story: Story, watch: Watch | None = None) -> Rules:
        callback, done, steps = self.options.callback, len(story.history), self._steps_left(story)
        if self._settings and self._settings.iterations is not None:
            steps = min(steps, _TUNED_PATIENCE * self._settings.iterations + _TUNED_GRACE)

        def on_step(residual: float) -> bool:
            nonlocal done
            done += 1
            answer = callback and callback(done, residual)
            return isinstance(answer, bool | np.bool_) and bool(answer)

        return Rules(steps, story.budget, watch, on_step if callback else None, story.on_iterate)

    def _iterate(self, story: Story, prepared: Prepared, start: Iterate, watch: Watch | None) -> Run:
        rules, system, run = self.rules(story, watch), prepared.system, None
        if system.exact and not prepared.stale and rules.max_steps and not (rules.on_step or rules.on_iterate):
            story.budget.work += system.product.work
            run = solve_directly(story.equations, system.inverse, start)
        run = run or iterate(story.equations, prepared.method, start, rules)
        if run.status == Status.CONVERGED and self.options.policy == "accuracy":
            rules.watch, rules.max_steps = (None, min(rules.max_steps - len(run.history), 2 * len(run.history) + 10))
            further = iterate(story.equations.tightened(EPSILON), prepared.method, run.best, rules)
            run.history += further.history
            if satisfies(further.best.norms, story.equations.target):
                run.best = further.best
        return run

    def _steps_left(self, story: Story) -> int:
        most = self.options.max_iterations
        return DEFAULT_STEPS if most is None else most - len(story.history)

    def _rounding_floor(self, x: Array) -> float:
        """About the least residual that can be computed for x."""
        return 4 * EPSILON * norm(self.matrix.magnitudes(np.abs(x)))

    @cached_property
    def _memory(self) -> float:
        matrix = self.matrix
        return self.options.memory - _OWN_VECTORS * matrix.n * matrix.dtype.itemsize - matrix.copied_bytes


def _digits(start: Iterate, end: Iterate) -> float:
    return max(math.log10(max(start.norms.plain, 1e-300) / max(end.norms.plain, 1e-9 * start.norms.plain, 1e-300)), 0.5)
