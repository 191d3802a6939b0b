"""Keyboard shortcuts in labels, as in `E&xit` and `Save _As`. The model reads the label without the mark."""

from collections.abc import Iterable
from dataclasses import dataclass

import regex

from sgnmt_py.documents.markup import Kind, Markup

_MOST_WORDS_IN_A_LABEL = 12
_UNDERSCORED_LABEL = regex.compile(r"(?<!\S)_\p{Lu}\p{Ll}+(?!\w)")
_LETTER = r"[\p{L}\d]"
_ALPHABETIC = r"[\p{Latin}\p{Greek}\p{Cyrillic}\p{Hebrew}\p{Arabic}]"
_LABEL_END = regex.compile(r"[.…:：]*\Z")


def marks_in_use(sources: Iterable[str]) -> str:
    """`_` is more often part of a name, so it counts only in a file that has a label like `_Open`."""
    return "&_" if any(map(_UNDERSCORED_LABEL.search, sources)) else "&"


@dataclass(frozen=True)
class Shortcut:
    mark: str
    word: str  # without the mark
    place: int  # of the key in the word

    @staticmethod
    def taken_from(label: str, marks: str) -> "tuple[str, Shortcut | None]":
        """The label without its mark. `R&D`, `&amp;`, `&&`, `MAX_SIZE` and `file_name` have none."""
        if len(label.split()) > _MOST_WORDS_IN_A_LABEL:
            return label, None
        for mark in marks:
            visible = text_only(label).replace(mark * 2, "\0\0")  # a doubled mark is shown as itself
            found = regex.search(f"(?<!{_LETTER})({_LETTER}*){regex.escape(mark)}({_LETTER}+)", visible)
            if found and visible.count(mark) == 1 and _is_one_word(found[1], mark, found[2]):
                shortcut = Shortcut(mark, found[1] + found[2], len(found[1]))
                return label[: found.end(1)] + label[found.start(2) :], shortcut
        return label, None

    def put_into(self, translation: str) -> str:
        """Users keep their key if the translation has that letter, and else get its first without an accent."""
        visible, key = text_only(translation), self.word[self.place]
        before, after = regex.escape(self.word[: self.place]), regex.escape(self.word[self.place :])
        same_word = rf"(?<=\b{before}){after}\b"
        for pattern in (same_word, rf"(?i)\b{key}", f"(?i){key}", "[A-Za-z]", _ALPHABETIC):
            if found := regex.search(pattern, visible):
                return translation[: found.start()] + self.mark + translation[found.start() :]
        return _LABEL_END.sub(lambda end: f"({self.mark}{key.upper()}){end[0]}", translation, count=1)  # as in Chinese


def _is_one_word(before: str, mark: str, after: str) -> bool:
    if not before:
        return True
    if not after[0].islower():
        return False
    return mark != "_" or before[0].isupper() or min(len(before), len(after)) == 1


def text_only(label: str) -> str:
    """With a NUL for each character of a placeholder, tag or entity."""
    atoms = Markup().atoms(label, lambda copied: copied == "&")
    return "".join(atom.text if atom.kind is Kind.TEXT else "\0" * len(atom.text) for atom in atoms)
