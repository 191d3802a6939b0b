"""Plural forms. A model gets each form right if it reads a number that takes that form in place of the placeholder."""

import gettext
import re
from dataclasses import dataclass

from sgnmt_py.errors import InputError

# Those that a model is least likely to spell out come first.
_NUMBERS = [*range(13, 200), *range(12, -1, -1), 1_000_000]
_MOST_FORMS = 6
_PLACEHOLDER_AND_WORDS = re.compile(
    r"(?P<placeholder>[%{$][^\s<]{0,50}(?:<PRI\w+>|[\w}@]))(?:</\w+>)?(?P<words>(?: \w+){1,3})"
)


@dataclass(frozen=True)
class Count:
    """The placeholder that the program fills with the count, where it starts, and a number to show in its place."""

    placeholder: str
    start: int
    number: int

    def shown_in(self, text: str) -> str:
        return f"{text[: self.start]}{self.number}{text[self.start + len(self.placeholder) :]}"

    def put_back(self, translation: str) -> str:
        return _whole(self.number).sub(lambda _: self.placeholder, translation)


class PluralRule:
    """A language's forms, from gettext's `nplurals` and `plural`."""

    def __init__(self, forms: str, expression: str) -> None:
        self._numbers: list[list[int]] = []  # that take each form
        try:
            if not 1 <= int(forms) <= _MOST_FORMS:
                raise ValueError(f"a language has 1 to {_MOST_FORMS} forms")
            form_of = gettext.c2py(expression)
            for form in range(int(forms)):
                self._numbers.append([number for number in _NUMBERS if form_of(number) == form])
        except (ValueError, ArithmeticError, SyntaxError) as error:
            raise InputError(f"its Plural-Forms cannot be used ({error}): correct the header") from None

    def sources(self, singular: str, plural: str) -> list[tuple[str, Count | None]]:
        """What to translate for each form. One that serves 21 as well as 1, as in Russian, needs the plural's count."""
        return [
            (singular, _count(singular, plural, [1]))
            if set(numbers) in ({1}, {0, 1})
            else (plural, _count(plural, singular, numbers))
            for numbers in self._numbers
        ]


def _count(text: str, other_form: str, numbers: list[int]) -> Count | None:
    """The count is the placeholder shortly before a word that the other form lacks, as in `%d new files`."""
    number = next((each for each in numbers if not _whole(each).search(text)), None)
    other_words = set(re.findall(r"\w+", other_form))
    for found in _PLACEHOLDER_AND_WORDS.finditer(text):
        if number is not None and not other_words.issuperset(found["words"].split()):
            return Count(found["placeholder"], found.start(), number)
    return None


def _whole(number: int) -> re.Pattern[str]:
    """Not as a part of another number, or of a placeholder such as `%1`."""
    return re.compile(rf"(?<![0-9A-Za-z%{{]){number}(?![0-9])")
