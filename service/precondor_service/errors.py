"""Every refusal has one shape: {"error": {"code": ..., "message": ...}}."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, Self

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from precondor.errors import InputError, TooLargeError
from precondor.files.doubts import AmbiguousError, Doubt


class Question(BaseModel):
    """What a file leaves open. `option` is a parameter of the query, and `choices` its values with their meanings."""

    cause: str
    option: str
    choices: list[tuple[str, str]]

    @classmethod
    def of(cls, doubt: Doubt) -> Self:
        choices = [(str(value), meaning) for value, meaning in doubt.choices.items()]
        return cls(cause=doubt.cause, option=doubt.option, choices=choices)


class Problem(BaseModel):
    code: str
    message: str
    question: Question | None = None


class ErrorMessage(BaseModel):
    error: Problem


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorMessage} for status in (400, 401, 408, 413, 422, 503)
}
_CODES = {413: "too_large", 422: "bad_input"}


def refusal(
    status: int, message: str, headers: Mapping[str, str] | None = None, question: Question | None = None
) -> JSONResponse:
    problem = Problem(code=_CODES.get(status, HTTPStatus(status).name.lower()), message=message, question=question)
    return JSONResponse(ErrorMessage(error=problem).model_dump(exclude_none=True), status, headers)


def describe_faults(faults: Sequence[Mapping[str, Any]]) -> str:
    return "; ".join(f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}" for fault in faults[:5])


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_input(request: Request, error: InputError) -> JSONResponse:
        question = Question.of(error.doubt) if isinstance(error, AmbiguousError) else None
        return refusal(413 if isinstance(error, TooLargeError) else 422, str(error), question=question)

    @app.exception_handler(RequestValidationError)
    async def bad_request(request: Request, error: RequestValidationError) -> JSONResponse:
        return refusal(422, describe_faults(error.errors()))

    @app.exception_handler(HTTPException)
    async def bad_http(request: Request, error: HTTPException) -> JSONResponse:
        return refusal(error.status_code, error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def hung_up(request: Request, error: ClientDisconnect) -> JSONResponse:
        return refusal(400, "The upload was cut off.")

    @app.exception_handler(Exception)
    async def own_fault(request: Request, error: Exception) -> JSONResponse:
        return refusal(500, "The service failed; its log has the cause.")
