"""Turns each kind of failure into a status and `{"error": message}`."""

import asyncio
from contextlib import suppress
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from sgnmt_py.errors import SgnmtError
from sgnmt_py.service.refusal import Refusal

_SECONDS_TO_DISCARD = 5


async def _answer(request: Request, error: Exception) -> JSONResponse:
    """The server logs what is unexpected, and the client learns nothing of it."""
    if isinstance(error, Refusal):
        if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return _EarlyAnswer(request, error)
        headers = {"Retry-After": "1"} if error.status == HTTPStatus.TOO_MANY_REQUESTS else {}
        return JSONResponse({"error": str(error)}, error.status, headers)
    if isinstance(error, SgnmtError | ClientDisconnect):
        return JSONResponse({"error": str(error)}, HTTPStatus.BAD_REQUEST)
    if isinstance(error, HTTPException):
        message = f"{error.detail}: use POST /translate or GET /languages"
        return JSONResponse({"error": message}, error.status_code, error.headers)
    message = "the translation failed; the server's log has the cause"
    return JSONResponse({"error": message}, HTTPStatus.INTERNAL_SERVER_ERROR)


class _EarlyAnswer(JSONResponse):
    """Is sent at once, and then discards the rest of the request. Closing would cut off a client that still writes."""

    def __init__(self, request: Request, refusal: Refusal) -> None:
        super().__init__({"error": str(refusal)}, refusal.status)
        self._request = request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError, ClientDisconnect, RuntimeError):  # the last says that all has been read
            async with asyncio.timeout(_SECONDS_TO_DISCARD):
                async for _ in self._request.stream():
                    pass
        await send({"type": "http.response.body"})


HANDLERS = dict.fromkeys([Refusal, SgnmtError, HTTPException, ClientDisconnect, Exception], _answer)
