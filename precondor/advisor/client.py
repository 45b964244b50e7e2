"""Asks a service for advice. The matrix stays here; only its descriptor is sent."""

import dataclasses
import functools
import queue
import threading
import time
import warnings
from urllib.parse import urlsplit

import httpx

from precondor.advisor.descriptor import Descriptor
from precondor.advisor.forecast import prior
from precondor.advisor.recommendation import Recommendation, rule_out
from precondor.advisor.secret import without_login
from precondor.advisor.wire import DescriptorMessage, RecommendationMessage
from precondor.checks import needs_no_proxy
from precondor.errors import PrecondorWarning
from precondor.preconditioners.candidates import CANDIDATES

_DEADLINE_SECONDS = 2.0
_REST_SECONDS = 60.0  # after a time-out, so that a loop of solves does not wait at every one
_LARGEST_REPLY = 1 << 20
_ssl_context = functools.cache(httpx.create_ssl_context)
_warned: set[str] = set()
_resting_until: dict[str, float] = {}


def ask_service(
    url: str, token: str | None, described: Descriptor, candidates: tuple[str, ...], solves: int, engine: str
) -> Recommendation | None:
    """None, after one warning for each URL, if no usable answer comes in time."""
    if time.monotonic() < _resting_until.get(url, 0):
        return None
    replies: queue.SimpleQueue[Recommendation | Exception] = queue.SimpleQueue()

    def work() -> None:
        try:
            replies.put(_request(url, token, described, candidates, solves, engine))
        except Exception as error:  # whatever goes wrong, the bundled model can answer
            replies.put(error)

    # httpx limits each wait, not their sum; a thread can be left behind at the deadline.
    threading.Thread(target=work, daemon=True).start()
    try:
        reply = replies.get(timeout=_DEADLINE_SECONDS)
    except queue.Empty:
        reply = httpx.TimeoutException("")
    if isinstance(reply, Recommendation):
        return reply
    if isinstance(reply, httpx.TimeoutException):
        _resting_until[url] = time.monotonic() + _REST_SECONDS
    if url not in _warned:
        _warned.add(url)
        message = f"The service at {url.rpartition('@')[2]} {_explain(reply)}; using the local model."
        warnings.warn(message, PrecondorWarning, stacklevel=4)
    return None


def _request(
    url: str, token: str | None, described: Descriptor, candidates: tuple[str, ...], solves: int, engine: str
) -> Recommendation:
    if urlsplit(url).scheme not in ("http", "https"):
        raise httpx.InvalidURL(url)
    # httpx logs each address, and a header that it refuses, so neither may reach it with a secret inside.
    address, token = httpx.URL(url), (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise httpx.LocalProtocolError("")
    deadline = time.monotonic() + _DEADLINE_SECONDS
    with httpx.stream(
        "POST",
        f"{without_login(url).rstrip('/')}/v1/recommend/descriptor",
        params={
            "candidates": "all" if candidates == CANDIDATES else ",".join(candidates),
            "solves": solves,
            "engine": engine,
        },
        json=DescriptorMessage.of(described).model_dump(mode="json"),
        headers={"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {token}"} if token else {}),
        auth=(address.username, address.password) if address.userinfo else None,
        timeout=_DEADLINE_SECONDS,
        verify=_ssl_context(),
        trust_env=not needs_no_proxy(url),
    ) as response:
        response.raise_for_status()
        body = b""
        for piece in response.iter_raw():
            body += piece
            if time.monotonic() > deadline:
                raise httpx.TimeoutException("")
            if len(body) > _LARGEST_REPLY:
                raise ValueError("the reply is too long")
    advice = RecommendationMessage.model_validate_json(body).recommendation()
    # A newer service may know candidates that this version lacks.
    ranking = [name for name in dict.fromkeys(advice.ranking) if name in candidates]
    if not ranking:
        raise ValueError("no known candidate")
    # Whatever the service leaves out stays behind its ranking, so that wrong advice cannot cost the answer.
    ranking += [name for name in rule_out(candidates, described.traits)[0] if name not in ranking]
    forecasts = {name: advice.forecasts.get(name) or prior(name, described.traits) for name in ranking}
    return dataclasses.replace(
        advice,
        ranking=ranking,
        forecasts=forecasts,
        block_size=described.traits.block_size,
        source="service",
        _indefinite=described.seems_indefinite,
        _lacks_diagonal=described.traits.missing_diagonals > 0,
    )


def _explain(error: Exception) -> str:
    if isinstance(error, httpx.TimeoutException):
        return f"did not answer within {_DEADLINE_SECONDS:g} seconds"
    if isinstance(error, httpx.HTTPStatusError):
        return f"answered {error.response.status_code} {error.response.reason_phrase}"
    if isinstance(error, httpx.InvalidURL):
        return "is not an http:// or https:// address"
    if isinstance(error, httpx.LocalProtocolError):
        return "was not asked, because the token cannot go in a header"
    if isinstance(error, httpx.TransportError):
        return "cannot be reached"
    return "gave an answer that is not a recommendation"
