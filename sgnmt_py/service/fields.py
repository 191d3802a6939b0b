"""Reads a request's fields, from JSON, a form or the query string, and makes sentences of them."""

import asyncio
from collections.abc import AsyncGenerator
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from sgnmt_py.constraints.inputs import PHRASE_FIELDS, check_spelling, parse_json, sentence_from_record
from sgnmt_py.errors import InputError
from sgnmt_py.sentence import Sentence
from sgnmt_py.service.refusal import Refusal

BODY_SECONDS = 30


async def read_fields(request: Request, most_bytes: int) -> dict[str, Any]:
    body = await _body(request, most_bytes)
    content_type = request.headers.get("content-type", "")
    try:
        fields = _of_form(_url_encoded(request.scope["query_string"]))
        if content_type.startswith("multipart/form-data"):
            return fields | _of_form(await _multipart(request.headers, body))
        # `curl -d` calls any body a form.
        if "json" not in content_type and not body.lstrip().startswith(b"{"):
            return fields | _of_form(_url_encoded(body))
        record = parse_json(body.decode("utf-8-sig"), "send one object")
    except UnicodeError:
        raise Refusal("the request is not UTF-8 text") from None
    if not isinstance(record, dict):
        raise Refusal('send an object, as in {"q": "Hello", "source": "en", "target": "de"}')
    return fields | record


async def _body(request: Request, most_bytes: int) -> bytes:
    """One that declares too great a length is refused before any of it is read."""
    too_large = Refusal(
        f"the request is over the limit of {most_bytes:,} bytes: send it in parts", HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    )
    room = most_bytes - len(request.scope["query_string"])
    if int(request.headers.get("content-length", 0)) > room:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > room:
                    raise too_large
    except TimeoutError:
        raise Refusal(f"the request took over {BODY_SECONDS} seconds to arrive", HTTPStatus.REQUEST_TIMEOUT) from None
    return bytes(body)


def _url_encoded(content: bytes) -> list[tuple[str, str]]:
    return parse_qsl(content.decode(), keep_blank_values=True, errors="strict")


async def _multipart(headers: Headers, body: bytes) -> list[tuple[str, str]]:
    async def chunks() -> AsyncGenerator[bytes, None]:
        yield body

    body.decode()  # the parser would take what is not UTF-8 for Latin-1
    try:
        form = await MultiPartParser(headers, chunks(), max_files=0, max_part_size=len(body)).parse()
    except (MultiPartException, ValueError) as error:
        raise Refusal(f"the form cannot be read ({error}): send its fields as text, not as files") from None
    return [(name, str(value)) for name, value in form.multi_items()]


def _of_form(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """Several `q` are a list, and phrases are written in JSON."""
    fields: dict[str, Any] = dict(pairs)
    texts = [value for name, value in pairs if name == "q"]
    if len(texts) > 1:
        fields["q"] = texts
    for name in fields.keys() & set(PHRASE_FIELDS):
        fields[name] = parse_json(fields[name], f'write {name} as in ["a phrase", "another"]')
    return fields


def sentences_of(fields: dict[str, Any]) -> list[Sentence]:
    """One for `q`, or for each of its texts. A list of texts takes a list of phrases for each."""
    for name in fields:
        check_spelling(name)
    texts = fields.get("q")
    phrases = {name: fields[name] for name in PHRASE_FIELDS if fields.get(name) not in (None, [])}
    if isinstance(texts, str):
        return [sentence_from_record({"text": texts} | phrases)]
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        raise InputError("q must be the text to translate, or a list of texts")
    for name, lists in phrases.items():
        if not (isinstance(lists, list) and len(lists) == len(texts)):
            raise InputError(f'q is a list, so "{name}" needs a list of phrases for each of its texts')
    return [
        sentence_from_record({"text": text} | {name: lists[place] for name, lists in phrases.items()})
        for place, text in enumerate(texts)
    ]
