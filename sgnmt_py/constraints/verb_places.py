"""Places in English text where a word that can be a noun or a verb is the verb."""

import re

from sgnmt_py.constraints.lemmas import is_english_infinitive

_AUXILIARY = r"(?:do|does|did|can|will|would|could|should|must|shall|may|might)"
_NEGATION = rf"{_AUXILIARY}(?: not|n['’]t)|cannot|(?:can|won)['’]t"
_BEFORE_A_VERB = re.compile(rf"\b(?:{_NEGATION}|(?:you|we|they) (?:can|may|must|should|will))\s+\Z", re.IGNORECASE)
_BEFORE_A_SUBJECT = re.compile(r"(?:\A|[.!?,]\s|\bwhy\s)\w+n['’]t\s+\Z", re.IGNORECASE)
_REST_OF_A_QUESTION = re.compile(r"[^.!?]*\?")
_BEFORE_A_REQUEST = re.compile(r"(?:\A|[.!?:]\s|\b(?:to|please)\s)\s*\Z", re.IGNORECASE)
_TIME_OR_PLACE = r"(?:this|these|all) (?:over|time|morning|evening|night|day|week|month|quarter|year|season)s?\b"
_START_OF_AN_OBJECT = re.compile(rf"\s+(?!{_TIME_OR_PLACE})(?:the|an?|your|this|these|all)\s", re.IGNORECASE)
_LONGEST_CONTEXT = 30  # characters


def stands_as_verb(text: str, start: int, end: int) -> bool:
    """As in "does not cover frost", or in "Change the password". But a subject follows "Why doesn't"."""
    if not is_english_infinitive(text[start:end]):
        return False
    context = max(start - _LONGEST_CONTEXT, 0), start
    if _BEFORE_A_SUBJECT.search(text, *context) and _REST_OF_A_QUESTION.match(text, end):
        return False
    if _BEFORE_A_VERB.search(text, *context):
        return True
    return bool(_START_OF_AN_OBJECT.match(text, end) and _BEFORE_A_REQUEST.search(text, *context))
