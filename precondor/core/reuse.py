"""Carries a driver's choice and preconditioner over to the next matrix of a sequence."""

from typing import TYPE_CHECKING

from precondor.core import scheduler
from precondor.core.backend import Prepared
from precondor.core.experience import MARGIN, Life, digits_between, drift_between, sample_of
from precondor.core.scheduler import CostEstimate, Situation, TimeSlice
from precondor.core.state import SolveState
from precondor.core.verdict import is_final
from precondor.cost.logbook import LOGGER
from precondor.errors import Halt, Status

if TYPE_CHECKING:
    from precondor.core.driver import Driver

_STALE_STEPS = 12  # what an earlier matrix's factors seldom beat, with the probe of their error


def inherit(driver: "Driver", earlier: "Driver") -> None:
    """Takes over what was learnt on a matrix of the same kind."""
    backend, values = driver.backend, earlier.backend.matrix.rows.values
    backend.inherit(earlier.backend)
    driver.first = earlier.first
    # The next run looks the first matrix up. Later ones have their analysis for free, so their costs would mislead.
    driver.remembered = earlier.remembered and earlier.remembered.for_matrix(backend.matrix)
    driver.experience = experience = earlier.experience
    experience.solves_a_matrix = earlier.solved or experience.solves_a_matrix
    if driver.advice is not earlier.advice:
        factorisations = {each.name for each in driver.estimates if each.exact}
        experience.note_advice(backend.matrix, lasting=factorisations | {driver.first.name})
    elif experience.advised is None:
        experience.advised = sample_of(values)
    prepared, earlier.prepared = earlier.prepared, None
    if prepared is None:
        return
    # The order, which may have been most of the first set-up, is not sought again.
    prepared.setup_work = backend.renewal_work(prepared)
    if prepared.candidate.preconditioner.analyse and prepared.setup_work < _STALE_STEPS * prepared.step_work:
        LOGGER.info("Factorising anew in the same order, which costs less than iterating with old factors.")
        return
    prepared.sample = sample_of(values) if prepared.sample is None else prepared.sample
    driver.drift = drift_between(prepared.sample, sample_of(backend.matrix.rows.values))
    if experience.is_stale_resting(driver.drift):
        LOGGER.info("Setting up anew, since an old preconditioner lately did not pay.")
    else:
        driver.prepared = backend.adopt(prepared)


def try_stale(driver: "Driver", state: SolveState, prepared: Prepared) -> None:
    """Tries the earlier matrix's preconditioner, for as long as that is cheaper than building anew."""
    start, budget, began = state.best.found, state.budget, state.budget.work
    usual = prepared.work_per_digit * digits_between(start.norms, state.tolerances.target)
    usual = usual or driver.in_order()[0].iteration
    stale = CostEstimate("stale", 0.0, usual, monotone=prepared.candidate.method.monotone)
    situation = Situation([stale, CostEstimate("fresh", prepared.setup_work, usual, exact=True)])
    action, attempt = scheduler.next_action(situation), state.attempt_with(prepared, start)
    assert action

    def watch(steps: float) -> None:
        spent, needs = budget.work - began, steps * prepared.step_work
        # Fresh factors check x in a step or two. Old ones iterate for that, as long again.
        is_due = prepared.complete and state.backend.options.automatic and not attempt.refinement.is_checking
        if scheduler.should_leave(
            situation, action, TimeSlice(stale.name, 0.0, spent, needs + is_due * (spent + min(needs, 1e300)))
        ):
            raise Halt(Status.ABANDONED, "a new set-up was cheaper")

    LOGGER.info("Trying the last matrix's %s, while that costs less than a new set-up.", prepared.candidate.name)
    outcome = attempt.advance(state.rules(watch))
    spent, life = budget.work - began, prepared.life or Life(prepared.setup_work, usual, 1)
    solved = is_final(outcome.answer, state.tolerances)
    if not driver.solved:
        driver.experience.note_stale(driver.drift, paid=solved and spent < prepared.setup_work + usual)
    # The mean cost of a solve, with the set-up shared out, is least if it is renewed once a solve costs more.
    prepared.life = life.after(spent)
    if not solved or spent > MARGIN * life.mean_cost:
        driver.prepared = None
    state.record(prepared.candidate, outcome, "reused from an earlier matrix")
