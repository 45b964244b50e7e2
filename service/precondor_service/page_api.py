"""The routes that only the page uses. They are private, and change with it."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ValidationError

from precondor.errors import InputError
from precondor.files.request import Hints
from precondor_service import page_jobs
from precondor_service.errors import describe_faults
from precondor_service.jobs import File, Upload
from precondor_service.snippets import Setting
from precondor_service.uploads import bounded, save_body

_LARGEST_MESSAGE = 1 << 16
_JOBS: dict[str, Callable[..., bytes]] = {"matrix": page_jobs.matrix, "rhs": page_jobs.rhs, "solve": page_jobs.solve}
router = APIRouter(prefix="/page", include_in_schema=False)


class _KeptFile(BaseModel):
    key: str
    name: str
    hints: Hints = Hints()


class _System(BaseModel):
    matrix: _KeptFile
    rhs: _KeptFile | None = None
    address: str


@router.post("/files")
async def keep(request: Request) -> dict[str, Any]:
    state = request.app.state
    with state.gate.admission(), state.shelf.adding() as path:
        await save_body(bounded(request, state.limits.upload_bytes), path)
    return {"key": path.name}


@router.delete("/files/{key}", status_code=204)
async def discard(request: Request, key: str) -> None:
    request.app.state.shelf.remove(key)


async def work(request: Request) -> Response:
    def kept(file: _KeptFile) -> File:
        return File(state.shelf.path(file.key), file.hints, file.name)

    state, job = request.app.state, _JOBS[request.scope["route"].name]
    with state.gate.admission():
        try:
            system = _System.model_validate_json(await bounded(request, _LARGEST_MESSAGE).body())
        except ValidationError as error:
            raise InputError(describe_faults(error.errors())) from None
        files = Upload(kept(system.matrix), kept(system.rhs) if system.rhs else None)
        try:
            body = await state.workers.run(request, job, files, state.limits, Setting(state.model, system.address))
        except InputError:
            # A file that vanished while the job waited is not at fault. The 404 has the page send it again.
            for file in filter(None, (system.matrix, system.rhs)):
                kept(file)
            raise
    return Response(body, media_type="application/json")


for name in _JOBS:
    router.add_api_route(f"/{name}", work, methods=["POST"], name=name)
