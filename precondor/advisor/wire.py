"""Descriptors and recommendations as JSON, shared by the client, the service and the command."""

import base64
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from precondor.advisor.descriptor import LARGEST_STATISTIC, STATISTICS, Descriptor
from precondor.advisor.forecast import Forecast
from precondor.advisor.image import SIDE
from precondor.advisor.recommendation import Recommendation
from precondor.advisor.statistics import DETAIL_SIDE
from precondor.matrix.canonical import MAX_INDEX
from precondor.matrix.traits import Traits

_SIDES = {"image": SIDE, "detail": DETAIL_SIDE}
_Statistic = Annotated[float, Field(ge=-LARGEST_STATISTIC, le=LARGEST_STATISTIC)]


def _picture(side: int) -> Any:
    length = side * side * 4
    text = f"{side} × {side} × 3 bytes, row by row, in base64"
    return Field(description=text, max_length=length, pattern="^[A-Za-z0-9+/]*$")


class DescriptorMessage(BaseModel):
    version: Literal[1]
    traits: Traits
    image: Annotated[str, _picture(SIDE)]
    detail: Annotated[str, _picture(DETAIL_SIDE)]
    statistics: Annotated[list[_Statistic], Field(min_length=len(STATISTICS), max_length=len(STATISTICS))]

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        for name, side in _SIDES.items():
            if len(getattr(self, name)) != 4 * side * side:
                raise ValueError(f"{name} must hold {side} × {side} × 3 bytes")
        for name, value in vars(self.traits).items():
            if not (name in ("n", "block_size")) <= value <= MAX_INDEX:
                raise ValueError(f"traits.{name} is out of range")
        return self

    @classmethod
    def of(cls, described: Descriptor) -> Self:
        pictures = {name: base64.b64encode(getattr(described, name).tobytes()).decode() for name in _SIDES}
        return cls(version=1, traits=described.traits, statistics=described.statistics.tolist(), **pictures)

    def descriptor(self) -> Descriptor:
        image, detail = (
            np.frombuffer(base64.b64decode(getattr(self, name)), np.uint8).reshape(side, side, 3)
            for name, side in _SIDES.items()
        )
        return Descriptor(self.traits, image, detail, np.array(self.statistics, np.float32))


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
