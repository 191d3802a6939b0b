"""Places in English text where only a verb can stand, so that a noun's entry does not apply there."""

import re

_NEGATION = r"(?:do|does|did|will|would|could|should|must|shall|might)(?: not|n['’]t)|cannot|can['’]t"
_BEFORE_A_VERB = re.compile(rf"\b(?:{_NEGATION}|(?:you|we|they) (?:can|may|must|should|will))\s+\Z", re.IGNORECASE)
_BEFORE_A_REQUEST = re.compile(r"(?:\A|[.!?]\s|\b(?:to|please)\s)\s*\Z", re.IGNORECASE)
_START_OF_AN_OBJECT = re.compile(r"\s+(?:the|an?|your|this|these|all)\s")
_LONGEST_CONTEXT = 30  # characters


def stands_as_verb(text: str, start: int, end: int) -> bool:
    """As in "does not cover frost", or in "Change the password"."""
    context = max(start - _LONGEST_CONTEXT, 0), start
    if _BEFORE_A_VERB.search(text, *context):
        return True
    return bool(_START_OF_AN_OBJECT.match(text, end) and _BEFORE_A_REQUEST.search(text, *context))
