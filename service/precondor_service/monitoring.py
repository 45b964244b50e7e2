"""One structured log line, and Prometheus figures, for each request."""

import json
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_METHODS = ("GET", "HEAD", "POST", "DELETE")
# From a health check to a solve that is stopped.
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


def log(**fields: object) -> None:
    print(
        json.dumps({"time": datetime.now(UTC).isoformat(timespec="milliseconds"), **fields}),
        file=sys.stderr,
        flush=True,
    )


class Monitoring:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry, at_work: Callable[[], int]) -> None:
        self._app = app
        self._count = Counter(
            "precondor_requests", "Requests answered", ["route", "method", "status"], registry=registry
        )
        self._seconds = Histogram(
            "precondor_request_seconds", "Time to answer", ["route"], registry=registry, buckets=_BUCKETS
        )
        Gauge("precondor_jobs", "Requests with a worker or waiting for one", registry=registry).set_function(at_work)
        ProcessCollector(registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, send_and_note)
        finally:
            # Labels come from fixed lists, so that clients cannot make the figures grow.
            route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - began
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self._count.labels(route, method, status).inc()
            self._seconds.labels(route).observe(seconds)
            log(event="request", method=method, route=route, status=status, seconds=round(seconds, 4))
