"""Labels matrices with PETSc's solvers, on all the ranks that the command was started with."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence

from petsc4py import PETSc

from precondor.backends.petsc.backend import PetscOptions, advice_for
from precondor.backends.petsc.loading import shared_matrix, shared_vector
from precondor.backends.petsc.operand import Operand
from precondor.backends.petsc.plans import distinct_candidates
from precondor.backends.petsc.ranks import MpiRanks
from precondor.checks import PETSC
from precondor.core.settings import Settings
from precondor.core.solution import Solution
from precondor.errors import InputError, Status
from precondor.files.read import read_system
from precondor.petsc.bench import timed_solve
from precondor_training.collection import MatrixFile
from precondor_training.labelling.race import Limits, Request, describe_machine
from precondor_training.labelling.table import PETSC_MARK, Label, LabelTable, Timing
from precondor_training.sides import sides_of

_SHORT_RUN = 0.02  # seconds; a shorter one that may win is made again
_LIMITS = (Status.TIME_LIMIT, Status.ITERATION_LIMIT, Status.MEMORY_LIMIT)


def label_on_ranks(
    files: Sequence[MatrixFile], table: LabelTable | None, family_of: Mapping[str, str], request: Request
) -> Iterator[tuple[MatrixFile, InputError | None]]:
    """Collective. Only rank 0 has the table."""
    ranks = MpiRanks(PETSc.COMM_WORLD)
    request = Request(
        tuple(name for name in request.candidates if name in distinct_candidates()), request.sides, request.limits
    )
    for file in files:
        try:
            earlier = ranks.mpi.bcast([each for each in table.labels if each.matrix == file.name] if table else None)
            labels = [] if request.is_met_by(earlier) else _labels_of(file, earlier, family_of, request, ranks)
        except InputError as error:
            yield file, error
            continue
        with ranks.sharing_errors():
            if table:
                table.append(labels)
        yield file, None


def _labels_of(
    file: MatrixFile, earlier: list[Label], family_of: Mapping[str, str], request: Request, ranks: MpiRanks
) -> list[Label]:
    whole, sides = None, {}
    with ranks.sharing_errors():
        if ranks.rank == 0:
            whole, stored = read_system(io.BytesIO(file.content()))
            sides = sides_of(whole, stored, file.name)
    operand = Operand(shared_matrix(whole))
    version = ".".join(map(str, PETSc.Sys.getVersion()))
    known = {
        "matrix": file.name,
        "family": family_of.get(file.name, file.path.parent.resolve().name),
        "digest": ranks.from_first(lambda: file.digest),
        "n": operand.n,
        "nnz": operand.traits.nnz,
        "machine": f"{describe_machine()}{PETSC_MARK}{version} on {ranks.size} ranks",
    }
    labels = []
    for side, names in request.missing(earlier, ranks.mpi.bcast(list(sides))).items():
        timings = _race(operand, shared_vector(sides.get(side), operand.aij), names, request.limits)
        labels += [Label.model_validate(dict(timing) | known | {"rhs": side}) for timing in timings]
    return labels


def _race(operand: Operand, b: PETSc.Vec, names: list[str], limits: Limits) -> Iterator[Timing]:
    options, best = PetscOptions(service=""), math.inf
    ranking = [name for name in advice_for(operand, options).ranking if name in names]
    for name in ranking:
        limit, settings = limits.seconds(operand.n, best if best < math.inf else None), Settings(name, engine=PETSC)
        timing = _timing(name, timed_solve(operand, b, options, settings, limit), limit)
        if timing.verified_seconds and timing.seconds < min(_SHORT_RUN, 2 * best):
            again = _timing(name, timed_solve(operand, b, options, settings, None), limit)
            timing = min(timing, again, key=lambda each: each.seconds).model_copy(update={"repeats": 2})
        best = min(best, timing.verified_seconds or math.inf)
        yield timing
    for name in set(names) - set(ranking):
        yield Timing(candidate=name, status=Status.SETUP_FAILED, limit_seconds=0, repeats=0)


def _timing(name: str, solution: Solution, limit: float) -> Timing:
    """The time includes the check of the error."""
    ending = solution.attempts[-1].status if solution.attempts else solution.status
    is_checked = solution.status in (Status.CONVERGED, Status.ROUNDING_LIMIT)
    return Timing(
        candidate=name,
        status=Status.CONVERGED if is_checked else ending,
        lower_bound=not is_checked and ending in _LIMITS,
        setup_seconds=solution.seconds["setup"],
        iteration_seconds=solution.seconds["iteration"] if solution.iterations else 0.0,
        steps=solution.iterations,
        residual=solution.residual,
        scaled_residual=solution.scaled_residual,
        verified_seconds=sum(solution.seconds.values()) if is_checked else None,
        limit_seconds=limit,
    )
