"""Shows the model a sentence in capitals as ordinary text, since it garbles what it reads letter by letter."""

from collections.abc import Sequence
from dataclasses import replace

import regex

from sgnmt_py.constraints.phrases import Constraint, Phrase
from sgnmt_py.documents.segment import Segment

_PROSE = regex.compile(r"\p{Lu}{5}|\p{Lu} \S+ \p{Lu}")  # one or two short words are likelier a code: `CAN BUS`
_OTHER_LETTER = regex.compile(r"[\p{Ll}\p{Lo}]")  # in lower case, or of a script that has no case
_IDENTIFIER = regex.compile(r"\b[\p{L}\p{M}]*+[_\d]\w*+")


def in_sentence_case(segment: Segment) -> Segment:
    """The first letter, identifiers and what is copied keep their capitals."""
    text = segment.text
    if _OTHER_LETTER.search(text) or not _PROSE.search(text):
        return segment
    kept = {place for copy in segment.copies for place in range(copy.start, copy.end)}
    kept |= {place for match in _IDENTIFIER.finditer(text) for place in range(*match.span())}
    kept.add(next(place for place, character in enumerate(text) if character.isupper()))
    lowered = "".join(each if place in kept else _lower(each) for place, each in enumerate(text))
    return replace(segment, text=lowered, is_in_capitals=True)


def in_any_case(terms: Sequence[Constraint]) -> list[Constraint]:
    """A term in capitals is also met as ordinary text, which will be put into capitals.

    Not so one that shares a word with a term in another case, since that stays as it is written.
    """
    phrases = [phrase for term in terms for phrase in term]
    staying = {word for phrase in phrases if not phrase.text.isupper() for word in phrase.text.upper().split()}

    def forms(phrase: Phrase) -> list[Phrase]:
        text = phrase.text
        if not text.isupper() or any(word in other or other in word for word in text.split() for other in staying):
            return [phrase]
        texts = dict.fromkeys([text.title(), text.capitalize(), text.lower(), text])
        return [replace(phrase, text=each) for each in texts if each.upper() == text]

    return [tuple(form for phrase in term for form in forms(phrase)) for term in terms]


def _lower(character: str) -> str:
    """A letter that would not come back as it was, such as `İ`, stays."""
    return character.lower() if character.lower().upper() == character else character
