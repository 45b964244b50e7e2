"""A solution as JSON, in which NaN and infinity become null."""

from pydantic import BaseModel, ConfigDict

from precondor.advisor.wire import RecommendationMessage
from precondor.errors import Status


class AttemptMessage(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    candidate: str
    status: Status
    iterations: int
    residual: float | None
    detail: str


class SolutionMessage(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    converged: bool
    solved: bool
    status: Status
    message: str
    preconditioner: str
    method: str
    iterations: int
    residual: float | None
    scaled_residual: float | None
    backward_error: float | None
    error_estimate: float | None
    trusted_digits: int | None
    condition_estimate: float | None
    attempts: list[AttemptMessage]
    recommendation: RecommendationMessage | None
