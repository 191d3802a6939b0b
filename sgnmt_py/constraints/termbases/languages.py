"""The names and codes of languages in a termbase, and which two of them a decoder needs."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from sgnmt_py.errors import InputError

# These stand in for the languages of a table that does not name them.
SOURCE = "source"
TARGET = "target"

_LANGUAGES_OF_HEADINGS = ("en", "de", "fr", "es", "it", "pt", "nl")
_SCRIPTS = "arab|beng|cyrl|deva|grek|hang|hans|hant|hebr|jpan|latn|taml|thai"
_CODE = re.compile(rf"([a-z]{{2,3}})((?:[-_](?:[a-z]{{2}}|{_SCRIPTS}|\d{{3}}))*)")
_NAME_AND_REGION = re.compile(r"(.+?)(?: ?[(\[](.+)[)\]]|_(.+))")
_NORWEGIAN = {"no": "nb"}


class Languages(NamedTuple):
    source: str | None
    target: str | None


class Choice(NamedTuple):
    """Of a termbase's tags. Every variant of the source language is matched, but only one can be written."""

    sources: list[str]
    target: str


@cache
def _codes_by_name() -> dict[str, str]:
    from babel import Locale

    names: dict[str, str] = {}
    for language in reversed(_LANGUAGES_OF_HEADINGS):
        names |= {name.lower(): code for code, name in Locale(language).languages.items() if len(code) == 2}
    own = "polski:pl čeština:cs русский:ru română:ro svenska:sv dansk:da suomi:fi türkçe:tr 中文:zh 日本語:ja 한국어:ko"
    return names | dict(each.split(":") for each in own.split())


@cache
def _codes_by_code() -> dict[str, str]:
    """Two-letter codes, and those of three letters such as `deu` and `ger`."""
    from babel.core import get_global

    codes = {code: code for code in _codes_by_name().values()}
    return {alias: code for alias, code in get_global("language_aliases").items() if code in codes} | codes


@cache
def _regions_by_name() -> dict[str, str]:
    from babel import Locale

    regions = {"simplified": "hans", "traditional": "hant", "prc": "cn", "latin": "latn", "cyrillic": "cyrl"}
    for language in _LANGUAGES_OF_HEADINGS:
        regions |= {name.lower(): code.lower() for code, name in Locale(language).territories.items()}
    return regions


@cache
def _tags_by_variant() -> dict[str, str]:
    """Such as `Brazilian Portuguese` and `Simplified Chinese`."""
    from babel import Locale

    tags = {
        name.lower(): code.lower().replace("_", "-") for code, name in Locale("en").languages.items() if "_" in code
    }
    return tags | {"us english": "en-us", "uk english": "en-gb"}


def tag_of(text: str) -> str | None:
    """`de-ch` for `de_CH`, `German (Switzerland)` and `German_Switzerland`, and None for what is no language.

    Other words in brackets stay, as in `de (plural)`.
    """
    text = text.strip().lower()
    if (match := _CODE.fullmatch(text)) and match[1] in _codes_by_code():
        return _codes_by_code()[match[1]] + match[2].replace("_", "-")
    if tag := _codes_by_name().get(text) or _tags_by_variant().get(text):
        return tag
    if (match := _NAME_AND_REGION.fullmatch(text)) and (tag := tag_of(match[1])):
        detail = (match[2] or match[3]).replace("_", " ")
        if primary(tag_of(detail) or "") == tag:  # as in `German (de-CH)`
            return tag_of(detail)
        if region := (detail if len(detail) == 2 else _regions_by_name().get(detail)):
            return f"{tag}-{region}"
        return f"{tag} ({detail})" if match[2] else None  # `German_Def` heads a definition
    return None


def primary(tag: str) -> str:
    language = re.split("[-_ ]", tag)[0]
    return _NORWEGIAN.get(language, language)


def language_of(code: str | None) -> str | None:
    """`de` for a decoder's `de_DE` or `deu_Latn`."""
    return primary(tag_of(code) or code) if code else None


def choose(tags: Sequence[str], wanted: Languages, name: str) -> Choice:
    """`tags` are in the order of the file. Where the decoder does not know a language, two are source and target."""
    source, target = (language and (tag_of(language) or language) for language in wanted)
    if len(named := [tag for tag in tags if tag not in (SOURCE, TARGET)]) > 1:
        tags = named
    sources = _variants(source, tags) or [tag for tag in tags if tag == SOURCE]
    targets = _variants(target, tags) or [tag for tag in tags if tag == TARGET]
    if targets:
        sources = [tag for tag in sources if tag != targets[0]]
    others = [tag for tag in tags if tag not in (*sources, *targets)]
    if not (source or sources) and len(others) == (1 if targets else 2):
        sources = [others.pop(0)]
    if not (target or targets) and len(others) == 1:
        targets = others
    if sources and targets:
        return Choice(sources, targets[0])
    listed = ", ".join(named) or "one language"
    if (source and not sources) or (target and not targets):
        raise InputError(
            f"{name} has terms in {listed}, but the translation is from {source or 'any language'} to "
            f"{target or 'any language'}; give a termbase with those languages, or change --src_lang and --trg_lang"
        )
    raise InputError(
        f"{name} has terms in {listed}; choose two with --src_lang and --trg_lang, "
        "or head two columns 'source' and 'target'"
    )


def _variants(wanted: str | None, tags: Sequence[str]) -> list[str]:
    """The closest comes first. `German (plural)` counts only where there is no `German`."""
    if not wanted:
        return []
    variants = [tag for tag in tags if primary(tag) == primary(wanted)]
    plain = [tag for tag in variants if "(" not in tag]
    return sorted(plain or variants, key=lambda tag: (tag != wanted, len(_subtags(tag) - _subtags(wanted))))


def _subtags(tag: str) -> set[str]:
    """With the script and region that are usual for it, so that `zh-tw` is close to `zh-hant`, and `de-de` to `de`."""
    from babel.core import get_global

    language, *details = tag.split("-")
    locale = "_".join([language, *(each.title() if len(each) == 4 else each.upper() for each in details)])
    return {language, *details, *get_global("likely_subtags").get(locale, "").lower().split("_")} - {""}
