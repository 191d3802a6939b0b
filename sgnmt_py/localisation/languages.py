"""Comparing a file's language codes with a decoder's."""

from sgnmt_py.neural.families.languages import two_letter_code


def base_language(code: str) -> str:
    """`sr` for `sr@latin`, `sr-RS` and `srp_Cyrl`."""
    code = code.partition("@")[0]
    return two_letter_code(code) or code.replace("-", "_").partition("_")[0].lower()


def agree(one: str | None, other: str | None) -> bool:
    """A language that is not known agrees with any."""
    return not (one and other) or base_language(one) == base_language(other)
