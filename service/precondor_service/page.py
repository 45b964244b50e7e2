"""The web page, which loads nothing from elsewhere."""

import io
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from scipy.io import mmwrite

from precondor_service.jobs import example

_FOLDER = Path(__file__).parent / "static"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
    "X-Content-Type-Options": "nosniff",
}
router = APIRouter(include_in_schema=False)
_FILES = {"/": "index.html"} | {f"/{path.name}": path.name for path in _FOLDER.iterdir() if path.stem != "index"}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}  # Windows's registry may say otherwise


def static_file(request: Request) -> Response:
    path = _FOLDER / _FILES[request.scope["route"].path]
    return FileResponse(path, headers=_HEADERS, media_type=_TYPES[path.suffix])


for route in _FILES:
    router.add_api_route(route, static_file, methods=["GET", "HEAD"])


@router.api_route("/example.mtx", methods=["GET", "HEAD"])
def example_file() -> Response:
    file = io.BytesIO()
    mmwrite(file, example(), comment="Convection and diffusion on a 40 x 40 grid")
    return Response(file.getvalue(), media_type="text/plain")
