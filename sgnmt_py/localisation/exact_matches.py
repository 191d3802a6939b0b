"""A message's exact match in a translation memory, which has it with its own placeholders, tags and shortcut."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sgnmt_py.errors import InputError
from sgnmt_py.localisation.layout import Layout, with_margins_of
from sgnmt_py.localisation.message import Message
from sgnmt_py.localisation.strings import check_placeholders
from sgnmt_py.predictors.contract import Predictor


class ExactMatch(NamedTuple):
    """As an `Attempt`, with the memory's own source as `text`. The decoder says whether the glossary allows it."""

    message: Message
    text: str
    spelling: Mapping[str, str]
    translations: set[str]

    def finished(self, translation: str) -> str:
        """Raises InputError if the decoder set the match aside, or if it could break the program."""
        translation = translation.strip()
        if translation not in self.translations:
            raise InputError("its exact match is not allowed")
        source = self.message.text.strip()
        translation = _with_own_tags(translation, self.spelling)
        if "\n" in source:  # which a memory does not keep
            translation = Layout(source).applied_to(translation)
        check_placeholders(self.message, translation)
        return with_margins_of(self.message.text, translation)


def exact_match(message: Message, memories: Sequence[Predictor]) -> ExactMatch | None:
    """A memory has one translation for a text, so it cannot give several plural forms."""
    if message.serves_several_forms:
        return None
    for spelling in message.spellings:
        text = _spelled(message.text.strip(), spelling)
        if translations := {found.strip() for memory in memories if (found := memory.recall(text))}:
            return ExactMatch(message, " ".join(text.split()), spelling, translations)
    return None


def _spelled(text: str, spelling: Mapping[str, str]) -> str:
    return _any_of(spelling).sub(lambda tag: spelling[tag[0]], text) if spelling else text


def _with_own_tags(translation: str, spelling: Mapping[str, str]) -> str:
    """Of tags that are spelled alike, the end of the latest that is open comes first, and then the source's order."""
    unused = list(spelling)

    def own_tag(found: re.Match[str]) -> str:
        tag = next((each for each in unused if spelling[each] == found[0]), None)
        if tag is None:
            raise InputError(f"its exact match has {found[0]} once too often")
        unused.remove(tag)
        end = tag.replace("<", "</")
        unused.sort(key=lambda each: each != end)
        return tag

    return _any_of(spelling.values()).sub(own_tag, translation) if spelling else translation


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))))
