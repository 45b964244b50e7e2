"""A bounded pool of worker processes. A worker that dies, overruns or loses its client costs only that request."""

from collections.abc import Callable
from typing import Any

import anyio
import anyio.to_process
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from precondor.errors import InputError
from precondor_service import jobs
from precondor_service.limits import Limits

_READING_SECONDS = 120.0  # beside the solve's own limit; also covers compiling a kernel


class Workers:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._limiter = limits, anyio.CapacityLimiter(limits.workers)
        self.requests = 0

    async def start(self, model: str | None) -> None:
        async with anyio.create_task_group() as group:
            for _ in range(self._limits.workers):
                group.start_soon(anyio.to_process.run_sync, jobs.warm_up, model)

    async def run(self, request: Request, job: Callable[..., bytes], *arguments: Any) -> bytes:
        self.requests += 1
        outcome: bytes | Exception = ClientDisconnect()
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(_cancel_on_hang_up, request, group.cancel_scope)
                outcome = await self._outcome(job, arguments)
                group.cancel_scope.cancel()
        finally:
            self.requests -= 1
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _outcome(self, job: Callable[..., bytes], arguments: tuple[Any, ...]) -> bytes | Exception:
        seconds = self._limits.solve_seconds + _READING_SECONDS
        try:
            async with self._limiter:
                with anyio.fail_after(seconds):
                    alone = anyio.CapacityLimiter(1)
                    return await anyio.to_process.run_sync(
                        jobs.guarded, job, *arguments, cancellable=True, limiter=alone
                    )
        except TimeoutError:
            return InputError(f"The work was stopped after {seconds:g} seconds.")
        except anyio.BrokenWorkerProcess:
            return HTTPException(500, "The worker died on this request, perhaps for lack of memory.")
        except Exception as error:  # raised by the caller, outside the task group that would wrap it
            return error


async def _cancel_on_hang_up(request: Request, scope: anyio.CancelScope) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    scope.cancel()
