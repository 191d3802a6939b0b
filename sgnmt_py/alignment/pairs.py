"""Sentence pairs from two files, a tab-separated file or a TMX translation memory."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from xml.etree import ElementTree

from sgnmt_py.errors import InputError
from sgnmt_py.files import PathLike, composed, open_bytes, read_lines

Pair = tuple[str, str]
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_XML_SPACES = re.compile(r"[ \t\r\n]+")  # A no-break space is text.
_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')
_FORMATTING_CODES = {"bpt", "ept", "it"}


def read_pairs(src: PathLike, trg: PathLike | None = None, src_lang: str = "", trg_lang: str = "") -> list[Pair]:
    """Without `trg`, `src` holds both sides: as TMX if its name ends in `.tmx` or `.tmx.gz`, else in two columns.

    Blank lines give empty pairs, so that pair `n` is line `n`.
    """
    return list(stream_pairs(src, trg, src_lang, trg_lang))


def stream_pairs(src: PathLike, trg: PathLike | None = None, src_lang: str = "", trg_lang: str = "") -> Iterator[Pair]:
    """As `read_pairs`, a pair at a time. Only a tab-separated file is held whole, to see how it is quoted."""
    pairs: Iterable[Pair]
    if trg is not None:
        pairs = _two_files(src, trg)
    elif os.fspath(src).lower().removesuffix(".gz").endswith(".tmx"):
        pairs = _tmx(src, src_lang, trg_lang)
    else:
        pairs = _unquoted(list(_tsv(src)))
    held_back: list[Pair] = []  # Blank lines at the end are no pairs.
    has_translation = False
    for source, target in pairs:
        held_back.append((source, target))
        if source.strip() or target.strip():
            has_translation |= bool(source.strip() and target.strip())
            yield from held_back
            held_back.clear()
    if not has_translation:
        raise InputError(f"{src} holds no sentence with a translation")


def _two_files(src: PathLike, trg: PathLike) -> Iterator[Pair]:
    for number, (source, target) in enumerate(zip_longest(read_lines(src), read_lines(trg)), 1):
        if source is not None and target is not None:
            yield source, target
        elif (source or target or "").strip():
            longer, shorter = (src, trg) if target is None else (trg, src)
            raise InputError(f"{longer} has a line {number} and {shorter} has none; the two must match line by line")


def _tsv(path: PathLike) -> Iterator[Pair]:
    for number, line in enumerate(read_lines(path), 1):
        fields = line.split("\t")
        if (len(fields) < 2 and line.strip()) or "".join(fields[2:]).strip():
            raise InputError(
                f"{path}, line {number}: expected a sentence, one tab and its translation; "
                "if the translations are in a second file, name that too"
            )
        yield fields[0], "".join(fields[1:2])


def _unquoted(pairs: list[Pair]) -> list[Pair]:
    """Undo a spreadsheet's quoting, unless some quotation mark shows that the text is raw."""

    def plain(field: str) -> str:
        return field[1:-1].replace('""', '"') if '"' in field else field

    if all(_QUOTED.fullmatch(field) for pair in pairs for field in pair if '"' in field):
        return [(plain(source), plain(target)) for source, target in pairs]
    return pairs


def _tmx(path: PathLike, src_lang: str, trg_lang: str) -> Iterator[Pair]:
    seen: set[str] = set()
    with open_bytes(path) as stream:
        try:
            for _, unit in ElementTree.iterparse(stream):
                if local_name(unit) == "tu":
                    texts = _texts_by_language(unit)
                    seen |= texts.keys()
                    if _tag(src_lang) in texts and _tag(trg_lang) in texts:
                        yield texts[_tag(src_lang)], texts[_tag(trg_lang)]
                    unit.clear()
        except (ElementTree.ParseError, ValueError, LookupError, RecursionError) as error:
            raise InputError(f"{path} is not a well-formed TMX file ({error}); export it again") from None
    if seen and not {_tag(src_lang), _tag(trg_lang)} <= seen:
        raise InputError(f"{path} has the languages {', '.join(sorted(seen))}; choose --src_lang and --trg_lang there")


def _texts_by_language(unit: ElementTree.Element) -> dict[str, str]:
    """A variant in `de-AT` answers to `de` as well."""
    texts: dict[str, str] = {}
    for variant in unit:
        language = _tag(variant.get(XML_LANG) or variant.get("lang") or "")
        for segment in variant:
            if local_name(segment) == "seg" and language:
                texts[language] = composed(_XML_SPACES.sub(" ", _text(segment)).strip(" "))
                texts.setdefault(language.partition("-")[0], texts[language])
    return texts


def _text(element: ElementTree.Element) -> str:
    """Formatting is dropped. A placeholder keeps its native text, such as `%d`, and is `{x}` if it has none."""
    if local_name(element) in _FORMATTING_CODES:
        return ""
    text = (element.text or "") + "".join(_text(inner) + (inner.tail or "") for inner in element)
    return text or ("{x}" if local_name(element) == "ph" else "")


def local_name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _tag(language: str) -> str:
    return language.lower().replace("_", "-")
