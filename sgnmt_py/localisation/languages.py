"""Comparing a file's language codes with a decoder's."""

from sgnmt_py.languages import language_of


def agree(one: str | None, other: str | None) -> bool:
    """A language that is not known agrees with any."""
    return not (one and other) or language_of(one) == language_of(other)
