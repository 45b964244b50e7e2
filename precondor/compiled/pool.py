"""Runs independent tasks on threads. They gain where they are kernels, which release Python's lock."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

from precondor.compiled.team import in_threads

Result = TypeVar("Result")


def together(tasks: Sequence[Callable[[], Result]], threads: int) -> list[Result]:
    """The caller is one of the threads. So, unlike the standard pool, this works where no thread can be started."""
    if min(threads, len(tasks)) <= 1:
        return [task() for task in tasks]
    results: list[Future[Result]] = [Future() for _ in tasks]
    jobs = list(zip(tasks, results, strict=True))
    waiting = iter(jobs)

    def work() -> None:
        for task, result in waiting:  # each is taken once
            try:
                result.set_result(task())
            except Exception as error:
                result.set_exception(error)

    with in_threads([work] * (min(threads, len(tasks)) - 1), stop=jobs.clear):
        work()
    return [result.result() for result in results]
