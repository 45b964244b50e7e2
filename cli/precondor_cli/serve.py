"""`precondor serve`."""

import os
from typing import Annotated

import typer

from precondor.checks import is_loopback
from precondor_cli.arguments import Model
from precondor_cli.output import needing_extra, note

_Positive = Annotated[int, typer.Option(min=1)]


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    model: Model = None,
    token: Annotated[str | None, typer.Option(envvar="PRECONDOR_TOKEN", help="Require this bearer token.")] = None,
    workers: Annotated[int, typer.Option(min=1, help="Processes for uploaded matrices.")] = min(os.cpu_count() or 1, 4),
    queue: Annotated[int, typer.Option(min=0, help="Requests that may wait for a worker.")] = 16,
    max_upload_bytes: _Positive = 1 << 30,
    max_decompressed_bytes: _Positive = 4 << 30,
    max_rows: _Positive = 50_000_000,
    max_dense_entries: _Positive = 20_000_000,
    max_solve_seconds: Annotated[float, typer.Option(min=0)] = 60.0,
    max_solve_bytes: _Positive = 8 << 30,
    max_stall_seconds: Annotated[float, typer.Option(min=0.01, help="Of silence within an upload.")] = 30.0,
) -> None:
    """Hand out recommendations and solutions over HTTP, with a web page at /."""
    with needing_extra("service"):
        import uvicorn

        from precondor_service.app import create_app
        from precondor_service.limits import Limits
        from precondor_service.monitoring import log

    token = (token or "").strip()
    if not (token or is_loopback(host)):
        note(f"warning: anyone who can reach {host} may use this service. Set PRECONDOR_TOKEN to require a token.")
    limits = Limits(
        upload_bytes=max_upload_bytes,
        decompressed_bytes=max_decompressed_bytes,
        rows=max_rows,
        dense_entries=max_dense_entries,
        solve_seconds=max_solve_seconds,
        solve_bytes=max_solve_bytes,
        workers=workers,
        queue=queue,
        stall_seconds=max_stall_seconds,
    )
    app = create_app(model, limits, token)
    log(event="starting", url=f"http://{host}:{port}/")
    uvicorn.run(app, host=host, port=port, log_level="warning", timeout_graceful_shutdown=int(max_solve_seconds) + 120)
