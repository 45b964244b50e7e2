"""The web page, which loads nothing from elsewhere."""

import io
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from scipy.io import mmwrite

from precondor_service.jobs import example

_FOLDER = Path(__file__).parent / "static"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
router = APIRouter(include_in_schema=False)


@router.get("/")
def page() -> Response:
    return FileResponse(_FOLDER / "index.html", headers=_HEADERS)


@router.get("/page.js")
def script() -> Response:
    return FileResponse(_FOLDER / "page.js", headers=_HEADERS, media_type="text/javascript")


@router.get("/page.css")
def style() -> Response:
    return FileResponse(_FOLDER / "page.css", headers=_HEADERS)


@router.get("/example.mtx")
def example_file() -> Response:
    file = io.BytesIO()
    mmwrite(file, example(), comment="Convection and diffusion on a 40 x 40 grid")
    return Response(file.getvalue(), media_type="text/plain")
