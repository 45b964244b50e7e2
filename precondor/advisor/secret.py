"""Keeps a token, and a password in a service's address, out of every pickle and repr."""

from collections.abc import Mapping
from typing import Any, Self


class Secret(str):
    """A copy within this process keeps it. A pickle holds only its public part, so `PRECONDOR_TOKEN` serves there."""

    __slots__ = ("_public",)
    _public: str | None

    def __new__(cls, whole: str, public: str | None = None) -> Self:
        secret = super().__new__(cls, whole)
        secret._public = public
        return secret

    def __repr__(self) -> str:
        return "<hidden>" if self._public is None else repr(self._public)

    def __reduce__(self) -> tuple[Any, ...]:
        return (type(None), ()) if self._public is None else (str, (self._public,))

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self


def without_login(url: str) -> str:
    scheme, mark, rest = url.partition("://")
    if not mark:
        return url.rpartition("@")[2]
    host, slash, path = rest.partition("/")
    return scheme + mark + host.rpartition("@")[2] + slash + path


def concealed(service: Any, token: Any) -> tuple[Any, Any]:
    """What is no string is left for its own check."""
    if isinstance(service, str) and "@" in service:
        service = Secret(service, without_login(service))
    return service, Secret(token) if isinstance(token, str) and token else token


def concealed_in(options: Mapping[str, Any]) -> dict[str, Any]:
    service, token = concealed(options.get("service"), options.get("token"))
    return {name: {"service": service, "token": token}.get(name, value) for name, value in options.items()}
