"""Who may use the service.

Any web page can make its visitor's browser send a request to loopback. Such a request names the page in `Origin`, or,
if the page's own name was made to resolve to loopback, that name in `Host`. So both are checked.
"""

import hmac
import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from sgnmt_py.errors import SetupError
from sgnmt_py.service.refusal import Refusal

_SHORTEST_KEY = 16
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/*\s]+")
_HOST = re.compile(r"\[(.*)\](?::\d+)?|([^:]*)(?::\d+)?")


def is_loopback(host: str) -> bool:
    """By its spelling alone, since whoever owns any other name decides what it resolves to."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Access:
    """`origins` are the web pages and browser extensions that may call."""

    key: str | None = None
    origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.key is not None and len(self.key) < _SHORTEST_KEY:
            raise SetupError(f"a key needs {_SHORTEST_KEY} characters or more: make one with `openssl rand -hex 16`")
        for origin in self.origins:
            if not _ORIGIN.fullmatch(origin):
                raise SetupError(f"{origin!r} is not an origin: write one in full, as in https://tool.example:8080")

    def check_caller(self, headers: Mapping[str, str], own_address: str | None) -> None:
        """`own_address` is the one at which the request arrived."""
        origin = headers.get("origin")
        if origin is not None and origin not in self.origins:
            raise Refusal("a web page may call only if --allow_origin names it", HTTPStatus.FORBIDDEN)
        host = _HOST.fullmatch(headers.get("host", ""))
        is_local = host and is_loopback(host[1] or host[2] or "") and is_loopback(own_address or "")
        if not (self.key or is_local):
            raise Refusal("without a key, only localhost and loopback addresses are served", HTTPStatus.FORBIDDEN)

    def check_key(self, headers: Mapping[str, str], field: object) -> None:
        """A client may send it as the field `api_key`, or as a bearer token."""
        if self.key is None:
            return
        given = field if field and isinstance(field, str) else headers.get("authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(given.encode(), self.key.encode()):
            raise Refusal("the api_key is missing or wrong", HTTPStatus.FORBIDDEN)
