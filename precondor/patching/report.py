"""The account of who served each call."""

from typing import NamedTuple

from precondor.display import duration
from precondor.locks import Lock


class Calls(NamedTuple):
    """So many calls of `function` went to `server`, "Precondor" or "SciPy", for one `reason`."""

    function: str
    server: str
    reason: str
    count: int  # type: ignore[assignment]
    seconds: float


class Tally:
    def __init__(self) -> None:
        self._calls: dict[tuple[str, ...], Calls] = {}
        self._lock = Lock()

    def add(self, new: Calls) -> None:
        with self._lock:
            if old := self._calls.get(new[:3]):
                new = new._replace(count=old.count + new.count, seconds=old.seconds + new.seconds)
            self._calls[new[:3]] = new

    def calls(self) -> list[Calls]:
        with self._lock:
            return sorted(self._calls.values(), key=lambda each: -each.seconds)


def in_words(calls: list[Calls]) -> str:
    lines = (
        f"{each.function}: {each.count:,} call{'s' * (each.count != 1)} by {each.server} in {duration(each.seconds)}"
        f" ({each.reason})"
        for each in calls
    )
    return "\n".join(lines) or "No call of spsolve, splu or factorized was made."
