"""`precondor serve`."""

from typing import Annotated

import typer

from precondor_cli.arguments import Model
from precondor_cli.output import needing_extra


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    model: Model = None,
    max_upload_bytes: Annotated[int, typer.Option(min=1)] = 1 << 30,
    max_decompressed_bytes: Annotated[int, typer.Option(min=1)] = 4 << 30,
    max_rows: Annotated[int, typer.Option(min=1)] = 50_000_000,
) -> None:
    """Hand out recommendations over HTTP."""
    with needing_extra("service"):
        import uvicorn

        from precondor_service.app import create_app
        from precondor_service.uploads import Limits

    uvicorn.run(create_app(model, Limits(max_upload_bytes, max_decompressed_bytes, max_rows)), host=host, port=port)
