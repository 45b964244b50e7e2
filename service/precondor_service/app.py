"""The routes."""

import io
from importlib.metadata import version
from typing import IO, Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from pydantic import BaseModel, ValidationError

from precondor.advisor.descriptor import Descriptor, describe
from precondor.advisor.image import as_png, feature_image
from precondor.advisor.model import ModelName, load_model
from precondor.advisor.recommendation import rank
from precondor.advisor.wire import DescriptorMessage, RecommendationMessage
from precondor.errors import InputError
from precondor.preconditioners.candidates import candidate_names
from precondor_service.errors import REFUSALS, add_error_handlers, describe_faults
from precondor_service.uploads import MATRIX_BODY, Limits, bounded, uploaded_file

_LARGEST_DESCRIPTOR = 1 << 20
_SMALLEST_FILE = b"%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 1\n"
_DESCRIPTOR_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": {}}}}}


class ModelMessage(BaseModel):
    name: str
    descriptor_version: int
    candidates: list[str]
    training: dict[str, Any] = {}


def _candidates(
    candidates: Annotated[str, Query(description="all, xabclib, or names with commas between")] = "all",
) -> tuple[str, ...]:
    # An unescaped + in a query arrives as a space.
    return candidate_names(",".join(name.strip().replace(" ", "+") for name in candidates.split(",")))


async def _descriptor(request: Request) -> Descriptor:
    try:
        return DescriptorMessage.model_validate_json(await bounded(request, _LARGEST_DESCRIPTOR).body()).descriptor()
    except ValidationError as error:
        raise InputError(f"Not a descriptor: {describe_faults(error.errors())}") from None


Upload = Annotated[IO[bytes], Depends(uploaded_file)]
Candidates = Annotated[tuple[str, ...], Depends(_candidates)]


def create_app(model_name: ModelName, limits: Limits) -> FastAPI:
    model = load_model(model_name)
    describe(Limits().read_matrix(io.BytesIO(_SMALLEST_FILE)))  # the first request should not wait for kernels
    app = FastAPI(title="Precondor", version=version("precondor"), docs_url=None, redoc_url=None, responses=REFUSALS)
    app.state.limits = limits
    add_error_handlers(app)

    def advise(described: Descriptor, candidates: tuple[str, ...]) -> RecommendationMessage:
        message = RecommendationMessage.model_validate(rank(described, candidates, model))
        return message.model_copy(update={"source": "service"})

    @app.post("/v1/recommend", openapi_extra=MATRIX_BODY)
    def recommend(candidates: Candidates, file: Upload) -> RecommendationMessage:
        """Ranks the candidates for an uploaded matrix."""
        return advise(describe(limits.read_matrix(file)), candidates)

    @app.post("/v1/recommend/descriptor", openapi_extra=_DESCRIPTOR_BODY)
    def recommend_from_descriptor(
        candidates: Candidates, described: Annotated[Descriptor, Depends(_descriptor)]
    ) -> RecommendationMessage:
        """Ranks the candidates for a matrix that stays with its owner."""
        return advise(described, candidates)

    @app.post("/v1/image", openapi_extra=MATRIX_BODY, response_class=Response)
    def image(file: Upload) -> Response:
        """The feature image of an uploaded matrix, as a PNG."""
        return Response(as_png(feature_image(limits.read_matrix(file))), media_type="image/png")

    @app.get("/v1/model")
    async def model_card() -> ModelMessage:
        """The model that answers, and the descriptor version that it wants."""
        return ModelMessage.model_validate(model.settings)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app
