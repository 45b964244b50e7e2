"""Descriptors and recommendations as JSON, shared by the client, the service and the command."""

import base64
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from precondor.advisor.descriptor import Descriptor
from precondor.advisor.forecast import Forecast
from precondor.advisor.image import SIDE
from precondor.advisor.recommendation import Recommendation
from precondor.matrix.canonical import MAX_INDEX
from precondor.matrix.traits import Traits

_IMAGE_BYTES = SIDE * SIDE * 3


class DescriptorMessage(BaseModel):
    version: Literal[1]
    traits: Traits
    image: Annotated[str, Field(description="64 × 64 × 3 bytes, row by row, in base64")]

    @field_validator("image")
    @classmethod
    def _check_image(cls, image: str) -> str:
        if len(base64.b64decode(image, validate=True)) != _IMAGE_BYTES:
            raise ValueError(f"the image must hold {_IMAGE_BYTES} bytes")
        return image

    @model_validator(mode="after")
    def _check_traits(self) -> Self:
        for name, value in vars(self.traits).items():
            if not (name in ("n", "block_size")) <= value <= MAX_INDEX:
                raise ValueError(f"traits.{name} is out of range")
        return self

    @classmethod
    def of(cls, described: Descriptor) -> Self:
        return cls(version=1, traits=described.traits, image=base64.b64encode(described.image.tobytes()).decode())

    def descriptor(self) -> Descriptor:
        return Descriptor(self.traits, np.frombuffer(base64.b64decode(self.image), np.uint8).reshape(SIDE, SIDE, 3))


class ForecastMessage(BaseModel):
    model_config = ConfigDict(from_attributes=True, allow_inf_nan=False)

    setup_seconds: Annotated[float, Field(ge=0, le=1e15)]
    iteration_seconds: Annotated[float, Field(gt=0, le=1e15)]
    failure: Annotated[float, Field(ge=0, le=1)]


class RecommendationMessage(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    preconditioner: str
    method: str
    ranking: Annotated[list[str], Field(min_length=1, description="The candidates that apply, best first")]
    reasons: list[str]
    forecasts: dict[str, ForecastMessage]
    confidence: Annotated[float | None, Field(ge=0, le=1)]
    unfamiliar: bool
    petsc_options: str
    model: str
    source: Literal["local", "service"]

    def recommendation(self) -> Recommendation:
        forecasts = {name: Forecast(**forecast.model_dump()) for name, forecast in self.forecasts.items()}
        return Recommendation(
            self.ranking, self.reasons, self.model, forecasts, 1, self.confidence, self.unfamiliar, self.source
        )
