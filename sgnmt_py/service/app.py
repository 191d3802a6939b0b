"""The ASGI application: LibreTranslate's `/translate` and `/languages`, for one pair of languages."""

import asyncio
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from sgnmt_py.decoder import Decoder
from sgnmt_py.errors import SetupError
from sgnmt_py.localisation.languages import agree
from sgnmt_py.localisation.layout import with_margins_of
from sgnmt_py.neural.families.languages import Named, named
from sgnmt_py.sentence import Result, Sentence
from sgnmt_py.service.access import Access
from sgnmt_py.service.batcher import Batcher
from sgnmt_py.service.failures import HANDLERS
from sgnmt_py.service.fields import read_fields, sentences_of
from sgnmt_py.service.limits import MAX_QUEUE, MAX_REQUEST_BYTES
from sgnmt_py.service.refusal import Refusal
from sgnmt_py.service.system import Processes, System


def create_app(
    decoder: Decoder,
    constrained: Callable[[], Decoder] | None = None,
    *,
    languages: tuple[str, str] | None = None,
    access: Access | None = None,
    max_request_bytes: int = MAX_REQUEST_BYTES,
    max_queue: int = MAX_QUEUE,
    processes: Processes | None = None,
) -> Starlette:
    """`constrained` gives the decoder for texts that bring phrases. `languages` are by default the model's."""
    if reader := next((each for each in decoder.predictors if each.inputs is not None), None):
        raise SetupError(f"the predictor {reader.name} has an input for each line, but requests are not lines")
    access = access or Access()
    batcher = Batcher(System(decoder, constrained or (lambda: decoder)), processes, max_queue)
    service = _Service(batcher, *_languages(decoder, languages), access, max_request_bytes)
    cors = Middleware(CORSMiddleware, allow_origins=access.origins, allow_methods=["GET", "POST"], allow_headers=["*"])
    return Starlette(
        routes=[
            Route("/translate", service.translate, methods=["POST"]),
            Route("/languages", service.languages, methods=["GET", "POST"]),
        ],
        middleware=[cors],
        exception_handlers=HANDLERS,
    )


def _languages(decoder: Decoder, given: tuple[str, str] | None) -> tuple[Named, Named]:
    own = decoder.vocabulary.src_lang, decoder.vocabulary.trg_lang
    source, target = given or own
    if not (source and target):
        raise SetupError("the system does not name its languages: give them, as in --languages en,de")
    if not (agree(source, own[0]) and agree(target, own[1])):
        raise SetupError(f"the model translates {own[0]} to {own[1]}: choose others by --src_lang and --trg_lang")
    return named(source), named(target)


class _Service:
    def __init__(self, batcher: Batcher, source: Named, target: Named, access: Access, max_request_bytes: int) -> None:
        self._batcher = batcher
        self._source, self._target = source, target
        self._access = access
        self._max_request_bytes = max_request_bytes

    async def languages(self, request: Request) -> JSONResponse:
        """It needs no key, as clients ask without one."""
        self._check_caller(request)
        source = self._source._asdict() | {"targets": [self._target.code]}
        return JSONResponse([source, self._target._asdict() | {"targets": []}])

    async def translate(self, request: Request) -> JSONResponse:
        self._check_caller(request)
        fields = await read_fields(request, self._max_request_bytes)
        self._access.check_key(request.headers, fields.get("api_key"))
        self._check_languages(fields)
        alternatives = _alternatives(fields)
        sentences = sentences_of(fields)
        results = await _unless_disconnected(request, self._batcher.translate(sentences))

        is_list = isinstance(fields["q"], list)
        warnings = _warnings(results, is_list)
        translations = list(map(_translations, sentences, results))
        columns: dict[str, list[Any]] = {"translatedText": [each[0] for each in translations]}
        if alternatives:
            columns["alternatives"] = [each[1 : 1 + alternatives] for each in translations]
        if fields.get("source") == "auto":  # clients expect this field. Nothing was detected
            columns["detectedLanguage"] = [{"language": self._source.code, "confidence": 0}] * len(results)
        answer = {name: column if is_list else column[0] for name, column in columns.items()}
        if warnings:
            answer["warnings"] = warnings
        return JSONResponse(answer)

    def _check_caller(self, request: Request) -> None:
        own_address, _ = request.scope.get("server") or (None, None)
        self._access.check_caller(request.headers, own_address)

    def _check_languages(self, fields: dict[str, Any]) -> None:
        source, target = str(fields.get("source") or "auto"), str(fields.get("target") or self._target.code)
        if not ((source == "auto" or agree(source, self._source.code)) and agree(target, self._target.code)):
            raise Refusal(
                f"{source:.20} to {target:.20} is not supported: this service translates "
                f"{self._source.code} to {self._target.code}"
            )
        if fields.get("format") not in (None, "", "text", "html"):
            raise Refusal("the format must be text or html")


def _alternatives(fields: dict[str, Any]) -> int:
    wanted = str(fields.get("alternatives") or 0)
    if not (wanted.isascii() and wanted.isdigit() and len(wanted) < 10):
        raise Refusal("alternatives must be a whole number of 0 or more")
    return int(wanted)


def _warnings(results: list[Result], is_list: bool) -> list[str]:
    """A text that failed is more than a warning: its request is refused."""
    warnings = []
    for place, result in enumerate(results, 1):
        message = f"text {place}: {result.message}" if is_list else result.message
        if result.status == "failed":
            raise Refusal(message)
        if result.status != "ok":
            warnings.append(message)
    return warnings


def _translations(sentence: Sentence, result: Result) -> list[str]:
    """The best first."""
    return [with_margins_of(sentence.text, each.text) for each in result.hypotheses] or [sentence.text]


async def _unless_disconnected(request: Request, work: Awaitable[list[Result]]) -> list[Result]:
    """A client that gives up frees its place in the queue."""
    results, disconnection = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([results, disconnection], return_when=asyncio.FIRST_COMPLETED)
        if not results.done():
            raise ClientDisconnect
        return results.result()
    except asyncio.CancelledError:
        raise Refusal("the server is stopping", HTTPStatus.SERVICE_UNAVAILABLE) from None
    finally:
        results.cancel()
        disconnection.cancel()
