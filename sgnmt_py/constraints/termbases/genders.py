"""The genders that a termbase gives its translations, in a note, a column or a field."""

from sgnmt_py.constraints.gender import Gender

_WORDS = {
    Gender.MASCULINE: "m masc masculine mask maskulin maskulinum männlich der",
    Gender.FEMININE: "f fem feminine feminin femininum weiblich die",
    Gender.NEUTER: "n nt neut neuter neutr neutrum sächlich das",
}
_GENDERS = {word: gender for gender, words in _WORDS.items() for word in words.split()}
_AROUND_A_MARK = " ,.()[]{}<>"


class Genders:
    def __init__(self) -> None:
        self._by_term: dict[str, Gender] = {}
        self._marks: set[str] = set()

    def add(self, term: str, note: str) -> None:
        """A note can hold more, as `(m., -e)` does, or two genders, as in `Teil (m/n)`."""
        for part in note.lower().replace("/", ",").split(","):
            mark = part.strip(_AROUND_A_MARK)
            if gender := _GENDERS.get(mark):
                self._by_term[term] = self._by_term.get(term, gender) | gender
                self._marks.add(mark)

    def by_term(self) -> dict[str, Gender]:
        """Where `n` is the only mark, it may mean a noun."""
        return {} if self._marks == {"n"} else self._by_term
