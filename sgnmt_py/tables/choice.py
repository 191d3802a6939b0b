"""Which two of a file's languages are translated from and into."""

from collections.abc import Sequence
from typing import NamedTuple

from sgnmt_py.errors import InputError
from sgnmt_py.languages import Languages, tag_of, variants_of
from sgnmt_py.tables.headings import SOURCE, TARGET


class Choice(NamedTuple):
    """Of a file's tags. Every variant of the source language is matched, but only one can be written."""

    sources: list[str]
    target: str


def check_sheets_share_languages(titles: Sequence[str], name: str) -> None:
    """Takes the titles of those sheets whose headings name no language."""
    if len(by_language := list(filter(tag_of, titles))) > 1:
        raise InputError(
            f"{name}: the sheets {', '.join(by_language)} seem to be for different languages; "
            "head their columns with those languages"
        )


def choose(tags: Sequence[str], wanted: Languages, name: str) -> Choice:
    """`tags` are in the order of the file. Where the decoder does not know a language, two are source and target."""
    source, target = (language and (tag_of(language) or language) for language in wanted)
    if len(named := [tag for tag in tags if tag not in (SOURCE, TARGET)]) > 1:
        tags = named
    sources = variants_of(source, tags) or [tag for tag in tags if tag == SOURCE]
    targets = variants_of(target, tags) or [tag for tag in tags if tag == TARGET]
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
            f"{name} has text in {listed}, but the translation is from {source or 'any language'} to "
            f"{target or 'any language'}; give a file with those languages, or change --src_lang and --trg_lang"
        )
    raise InputError(
        f"{name} has text in {listed}; choose two with --src_lang and --trg_lang, "
        "or head two columns 'source' and 'target'"
    )
