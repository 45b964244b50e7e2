"""The routes."""

import contextlib
import secrets
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from pydantic import BaseModel, ValidationError

import precondor
import precondor_models
from precondor.advisor.descriptor import describe
from precondor.advisor.model import load_model, model_for
from precondor.advisor.wire import DescriptorMessage, RecommendationMessage
from precondor.errors import InputError
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import candidate_names
from precondor_service import jobs, page, page_api
from precondor_service.errors import REFUSALS, add_error_handlers, describe_faults
from precondor_service.limits import Limits
from precondor_service.monitoring import Monitoring
from precondor_service.scratch import scratch_folder
from precondor_service.shelf import Shelf
from precondor_service.uploads import Gate, bounded, file_body, uploaded
from precondor_service.workers import Workers

_LARGEST_DESCRIPTOR, _MOST_DESCRIPTORS = 1 << 20, 256
_JSON = "application/json"
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class ModelMessage(BaseModel):
    name: str
    kind: str
    descriptor_version: int
    candidates: list[str]
    training: dict[str, Any] = {}


def _unescaped(name: str) -> str:
    """An unescaped + in a query arrives as a space."""
    return name.strip().replace(" ", "+")


async def _candidates(
    candidates: Annotated[str, Query(description="all, xabclib, or names with commas between")] = "all",
) -> tuple[str, ...]:
    return candidate_names(",".join(map(_unescaped, candidates.split(","))))


def _descriptor_body() -> dict[str, Any]:
    schema = DescriptorMessage.model_json_schema()
    schema["properties"]["traits"] = schema.pop("$defs")["Traits"]
    example = DescriptorMessage.of(describe(as_matrix(jobs.example()))).model_dump(mode="json")
    return {"requestBody": {"required": True, "content": {_JSON: {"schema": schema, "example": example}}}}


Files = Annotated[jobs.Upload, Depends(uploaded, scope="function")]
Candidates = Annotated[tuple[str, ...], Depends(_candidates)]
Solves = Annotated[int, Query(ge=1, le=10**9, description="How many right-hand sides are to come")]
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def create_app(model: str | None, limits: Limits, token: str | None = None) -> FastAPI:
    # Once it is named, the model is asked about small systems too, so a solve starts with what was recommended.
    named, model = model, model or precondor_models.DEFAULT
    settings, workers, registry = load_model(model).settings, Workers(limits), CollectorRegistry()
    descriptor_gate = Gate(_MOST_DESCRIPTORS)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        await workers.start(model)
        with scratch_folder() as app.state.scratch:
            async with Shelf.opened(app.state.scratch, limits) as app.state.shelf:
                yield

    async def authorise(credentials: Credentials) -> None:
        if not (credentials and token):
            raise HTTPException(401, "This service needs its bearer token.", _CHALLENGE)
        if not secrets.compare_digest(credentials.credentials.encode(), token.encode()):
            raise HTTPException(401, "That is not this service's token.", _CHALLENGE)

    guards = [Depends(authorise)] if token else []
    api = APIRouter(dependencies=guards, responses=REFUSALS)

    @api.post("/v1/recommend", openapi_extra=file_body(), response_model=RecommendationMessage)
    async def recommend(request: Request, candidates: Candidates, files: Files, solves: Solves = 1) -> Response:
        """Ranks the candidates for an uploaded matrix."""
        body = await workers.run(request, jobs.recommend, files.matrix, limits, candidates, solves, model)
        return Response(body, media_type=_JSON)

    @api.post("/v1/recommend/descriptor", openapi_extra=_descriptor_body(), response_model=RecommendationMessage)
    async def recommend_from_descriptor(
        request: Request, candidates: Candidates, solves: Solves = 1, engine: Literal["own", "petsc"] = "own"
    ) -> Response:
        """Ranks the candidates for a matrix that stays with its owner."""
        with descriptor_gate.admission():
            body = await bounded(request, _LARGEST_DESCRIPTOR).body()
        try:
            message = DescriptorMessage.model_validate_json(body, strict=True)
        except ValidationError as error:
            raise InputError(f"Not a descriptor: {describe_faults(error.errors())}") from None
        advice = jobs.advice(message.descriptor(), candidates, solves, model_for(engine, named))
        return Response(advice.model_dump_json(), media_type=_JSON)

    @api.post("/v1/solve", openapi_extra=file_body("rhs"), response_model=jobs.SolutionWithVector)
    async def solve(
        request: Request,
        candidates: Candidates,
        files: Files,
        preconditioner: str = "auto",
        rtol: Annotated[float, Query(ge=0, le=1)] = 1e-8,
        error_limit: Annotated[float | None, Query(ge=0)] = None,
    ) -> Response:
        """Solves for `rhs`, else the file's own b, else runs a trial, with no x. A failure is a 200 too."""
        options = {"candidates": candidates, "preconditioner": _unescaped(preconditioner), "rtol": rtol, "model": model}
        options["error_limit"] = error_limit
        return Response(await workers.run(request, jobs.solve, files, limits, options), media_type=_JSON)

    @api.post(
        "/v1/image", openapi_extra=file_body(), response_class=Response, responses={200: {"content": {"image/png": {}}}}
    )
    async def image(request: Request, files: Files, view: Literal["features", "pattern"] = "features") -> Response:
        """The feature image of an uploaded matrix, or its sparsity pattern, as a PNG."""
        return Response(await workers.run(request, jobs.image, files.matrix, limits, view), media_type="image/png")

    @api.head("/v1/model", include_in_schema=False)
    @api.get("/v1/model")
    async def model_card() -> ModelMessage:
        """The model that answers, and the descriptor version that it wants."""
        return ModelMessage.model_validate(settings)

    @api.head("/metrics", include_in_schema=False)
    @api.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    app = FastAPI(title="Precondor", version=precondor.__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.limits, app.state.workers, app.state.model = limits, workers, model
    app.state.gate = Gate(limits.workers + limits.queue)

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    app.include_router(api)
    app.include_router(page.router)
    app.include_router(page_api.router, dependencies=guards)
    app.add_middleware(Monitoring, registry=registry, at_work=lambda: workers.requests)
    add_error_handlers(app)
    return app
