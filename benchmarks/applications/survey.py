"""Finds the fastest peer on a system, and keeps every peer's time in .cache/applications/peers."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

from benchmarks import peers
from benchmarks.applications import catalogue, field
from benchmarks.applications.catalogue import Entry
from benchmarks.applications.timing import MOST_SECONDS, Outcome, Problem, best_seconds, trial
from benchmarks.harness import bar_for, in_child, limit_threads, residual_of

_CLOSE = 1.75  # a peer that needed more than this many times the best's time cannot win a later race


class Run(NamedTuple):
    entries: list[Entry]
    threads: int
    rerun: Literal["all", "close", "none"]  # which of the peers that have a stored time


class Notes:
    """What has been measured on one system. It is void once the system has been assembled again."""

    def __init__(self, entry: Entry) -> None:
        self._path: Path = catalogue.FOLDER / "peers" / f"{entry.name}.json"
        current = self._path.exists() and self._path.stat().st_mtime >= entry.path.stat().st_mtime
        self._notes: dict[str, Any] = json.loads(self._path.read_text()) if current else {}

    def get(self, key: str) -> Any:
        return self._notes.get(key)

    def put(self, key: str, value: Any) -> None:
        self._notes[key] = value
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_suffix(".part")
        draft.write_text(json.dumps(self._notes, indent=1))
        draft.replace(self._path)


def load_peers() -> None:
    """Once, ahead of the forks, which would each have to do it again."""
    from petsc4py import PETSc  # noqa: F401


def problem_of(entry: Entry) -> Problem:
    A, b = catalogue.load(entry)

    def refined_lu_residual() -> float:
        limit_threads(1)
        return residual_of(A, b, field.refined_lu(entry)(A, b, 0.0)[0])

    notes = Notes(entry)
    if (residual := notes.get("refined LU's residual")) is None:
        if isinstance(residual := in_child(refined_lu_residual, 5 * MOST_SECONDS), str):
            raise SystemExit(f"Refined LU {residual} on {entry.name}, so there is no bar for success.")
        notes.put("refined LU's residual", residual)
    return Problem(A, b, bar_for(residual))


def survey(entry: Entry, problem: Problem, run: Run, only_direct: bool = False) -> dict[str, Outcome]:
    """The outcomes of the peers that `run` leaves in the running. A peer with no stored time is always run."""
    peers.stored_diagonal(problem.A)  # loads its kernel for every child
    notes = Notes(entry)
    rivals = [peer for peer in field.peers_for(entry, problem.A, run.threads) if peer.direct or not only_direct]
    keys = {peer.name: f"{peer.name}; threads={run.threads}" for peer in rivals}
    stored = {name: Outcome(*notes.get(key)) for name, key in keys.items() if notes.get(key)}
    if run.rerun == "close":
        reach = _CLOSE * best_seconds(stored)
        beaten = {name for name, each in stored.items() if each.status in ("failed", "crashed") or each.seconds > reach}
        rivals = [peer for peer in rivals if peer.name not in beaten]
    outcomes = stored if run.rerun == "none" else {}
    for peer in rivals:
        best, known = best_seconds(outcomes), outcomes.get(peer.name)
        # A direct solver that an iteration's time stopped may still be the best of the direct ones.
        if known is None or (known.status == "stopped" and known.seconds < min(best, MOST_SECONDS)):
            outcomes[peer.name] = trial(peer.method, problem, run.threads, best)
            notes.put(keys[peer.name], outcomes[peer.name])
    return outcomes
