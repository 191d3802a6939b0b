"""What the formats have in common: strings that await a translation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sgnmt_py.localisation.plurals import Count


@dataclass(frozen=True)
class Message:
    """One empty target. `fill` writes it and marks it for review, or raises InputError and changes nothing."""

    name: str  # by which a person finds it in the file
    text: str
    fill: Callable[[str], None]
    count: Count | None = None
    is_printf: bool = False  # whether each `%` starts a directive
    serves_several_forms: bool = False  # as the English plural does in Polish
    spellings: Sequence[Mapping[str, str]] = ({},)  # each way in which a translation memory may write its tags


class Format(ABC):
    """A parsed file. Its constructor raises InputError for one that it cannot read."""

    shortcut_mark: str | None = None  # if the file declares one

    @abstractmethod
    def languages(self) -> list[tuple[str | None, str | None]]:
        """The source and the target language of each part that has something to translate, or else of the first."""

    @abstractmethod
    def untranslated(self, src_lang: str | None, trg_lang: str | None) -> list[Message]:
        """Of the parts that are in these languages. A part that names no target language is given this one."""

    @abstractmethod
    def sources(self) -> list[str]:
        """All source strings, translated or not."""

    @abstractmethod
    def human_translations(self) -> set[str]:
        """The targets that are not marked as `fill` marks them."""

    @abstractmethod
    def content(self) -> bytes:
        """The file as it now stands."""
