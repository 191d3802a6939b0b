"""The codes and names of languages, as models, users and files write them."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

# ISO 639-1, then the ISO 639-3 codes that models use for it. The first letters will not do: `es` is not `est`.
_ISO_639 = """
af:afr am:amh ar:ara:arb az:aze:azj be:bel bg:bul bn:ben bs:bos ca:cat cs:ces cy:cym da:dan de:deu el:ell en:eng eo:epo
es:spa et:est eu:eus fa:fas:pes fi:fin fr:fra ga:gle gd:gla gl:glg gu:guj ha:hau he:heb hi:hin hr:hrv ht:hat hu:hun
hy:hye id:ind ig:ibo is:isl it:ita ja:jpn jv:jav ka:kat kk:kaz km:khm kn:kan ko:kor lb:ltz lo:lao lt:lit lv:lav:lvs
mk:mkd ml:mal mn:mon:khk mr:mar ms:msa:zsm mt:mlt my:mya nb:nob ne:nep:npi nl:nld nn:nno pa:pan pl:pol ps:pus:pbt pt:por
ro:ron ru:rus si:sin sk:slk sl:slv so:som sq:sqi:als sr:srp sv:swe sw:swa:swh ta:tam te:tel th:tha tl:tgl tr:tur uk:ukr
ur:urd uz:uzb:uzn vi:vie xh:xho yo:yor zh:zho:cmn zu:zul
"""
_TWO_LETTERS = {code: entry[:2] for entry in _ISO_639.split() for code in entry.split(":")}
_LANGUAGES_OF_HEADINGS = ("en", "de", "fr", "es", "it", "pt", "nl")
_SCRIPTS = "arab|beng|cyrl|deva|grek|hang|hans|hant|hebr|jpan|latn|taml|thai"
_CODE = re.compile(rf"([a-z]{{2,3}})((?:[-_](?:[a-z]{{2}}|{_SCRIPTS}|\d{{3}}))*)")
_NAME_AND_REGION = re.compile(r"(.+?)(?: ?[(\[](.+)[)\]]|_(.+))")


class Languages(NamedTuple):
    source: str | None
    target: str | None


def base_language(code: str) -> str:
    """`sr` for `sr-RS`, `sr@latin` and `srp_Cyrl`."""
    stem = re.split("[-_@]", code.lower())[0]
    return _TWO_LETTERS.get(stem, stem)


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
        if base_language(tag_of(detail) or "") == tag:  # as in `German (de-CH)`
            return tag_of(detail)
        if region := (detail if len(detail) == 2 else _regions_by_name().get(detail)):
            return f"{tag}-{region}"
        return f"{tag} ({detail})" if match[2] else None  # `German_Def` heads a definition
    return None


def language_of(tag: str) -> str:
    """As `base_language`, also for a name such as `German`, and with Norwegian as Bokmål."""
    language = base_language((tag_of(tag) or tag).partition(" ")[0])
    return "nb" if language == "no" else language


def variants_of(wanted: str | None, tags: Sequence[str]) -> list[str]:
    """The tags of the wanted language, the closest first. `German (plural)` counts only where there is no `German`."""
    if not wanted:
        return []
    variants = [tag for tag in tags if language_of(tag) == language_of(wanted)]
    plain = [tag for tag in variants if "(" not in tag]
    return sorted(plain or variants, key=lambda tag: (tag != wanted, len(_subtags(tag) - _subtags(wanted))))


def are_other_variants(one: str, other: str) -> bool:
    """Whether they name different regions or scripts, as `zh-tw` and `zh-hans` do. `de` alone names neither."""
    if "-" not in one or "-" not in other:
        return False
    differing = [len(detail) for detail in _details(one) ^ _details(other)]  # a region has 2 letters, and a script 4
    return len(set(differing)) < len(differing)


def _details(tag: str) -> set[str]:
    language, *details = tag.split("-")
    return _subtags(tag) - {language} | {*details}


def _subtags(tag: str) -> set[str]:
    """With the script and region that are usual for it, so that `zh-tw` is close to `zh-hant`, and `de-de` to `de`."""
    from babel.core import get_global

    language, *details = tag.split("-")
    locale = "_".join([language, *(each.title() if len(each) == 4 else each.upper() for each in details)])
    return {language, *details, *get_global("likely_subtags").get(locale, "").lower().split("_")} - {""}
