"""What a termbase says: concepts with terms in several languages, and the entries that two of those give."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from sgnmt_py.constraints.termbases.genders import Genders

Warn = Callable[[str, str], None]
"""Takes what is wrong, and one example of it."""

UNKNOWN_STATUS = "terms of a status that is not known are allowed"


class Status(IntEnum):
    """Where rows disagree about a pair of terms, the later of these holds."""

    ADMITTED = 0
    PREFERRED = 1
    FORBIDDEN = 2
    DO_NOT_TRANSLATE = 3


class Cell(NamedTuple):
    """A term as the file has it, perhaps with synonyms and notes."""

    language: str
    text: str
    status: Status = Status.ADMITTED
    is_target_only: bool = False  # as in a column of forbidden translations
    gender: str = ""  # as the file has it


class Concept(NamedTuple):
    place: str  # such as `line 3`
    cells: list[Cell]


class Entry(NamedTuple):
    source: str
    targets: tuple[str, ...]  # the preferred ones first
    forbidden: tuple[str, ...]
    do_not_translate: bool


class Entries:
    """Gathers all that is said about each source term."""

    def __init__(self) -> None:
        self._statuses: dict[str, dict[str, Status]] = {}
        self.genders = Genders()

    def add(self, source: str, target: str, status: Status) -> None:
        if source and target:
            statuses = self._statuses.setdefault(source, {})
            statuses[target] = max(status, statuses.get(target, status))

    def __len__(self) -> int:
        return len(self._statuses)

    def __iter__(self) -> Iterator[Entry]:
        for source, statuses in self._statuses.items():
            terms: tuple[list[str], ...] = ([], [], [], [])
            for target, status in statuses.items():
                terms[status].append(target)
            admitted, preferred, forbidden, kept = terms
            yield Entry(source, (*preferred, *admitted), tuple(forbidden), bool(kept))


_DO_NOT_TRANSLATE = (
    r"dnt|(do not|don t|never|not to be|no) translat(e|ed|ion)( this( term)?)?|(non|not|un) ?translatable"
    r"|(keep|leave)( it)? (as is|untranslated|(in )?(english|(the )?(source|original)( language)?))"
    r"|(keep|leave)( it)? in (\w+(ish|ese|ian)|german|french|dutch|korean|en)|nicht übersetzen|ne pas traduire"
)
_FORBIDDEN = (
    r"forbidden|prohibited|banned|blocked|blacklisted|deprecated|superseded|obsolete|outdated|rejected|avoid|non ?term"
    r"|not (recommended|allowed|approved|to be used)|(do not|don t|never) use|verboten|gesperrt|veraltet|abgelehnt"
    r"|nicht (verwenden|erlaubt|zulässig)|interdit|obsolète|déconseillé|à éviter|prohibido|obsoleto"
)
_PREFERRED = r"preferred|recommended|standardi[sz]ed|bevorzugt|vorzugsbenennung|privilégié|recommandé|preferido"
_ADMITTED = (
    r"admitted|allowed|accepted|approved|permitted|valid|validated|active|final|ok|new|proposed|legal|regulated"
    r"|erlaubt|zulässig|zugelassen|freigegeben|admis|admitido"
)
_WORDS = {
    Status.DO_NOT_TRANSLATE: _DO_NOT_TRANSLATE,
    Status.FORBIDDEN: _FORBIDDEN,
    Status.PREFERRED: _PREFERRED,
    Status.ADMITTED: _ADMITTED,
}
# TBX writes `deprecatedTerm-admn-sts` and `notRecommended`.
_STATUSES = {status: re.compile(rf"({words})( terms?)?( admn sts)?") for status, words in _WORDS.items()}
_NO_WORD = re.compile(r"[\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CLAUSE_END = re.compile(r"[;,]|[.!]\s")
_RESTRICTION = re.compile(rf"\b({_DO_NOT_TRANSLATE}|{_FORBIDDEN})\b")
_LONGEST_STATUS = 100


def says_to_keep(text: str) -> bool:
    """Whether it is `DNT` or the like. This is asked of every term, for which `status_of` would be slow."""
    return bool(_STATUSES[Status.DO_NOT_TRANSLATE].fullmatch(_NO_WORD.sub(" ", text.lower()).strip()))


def mentions_restriction(note: str) -> bool:
    """Such a note may be about another word than its row's, as `Do not use Tülle` is."""
    return bool(_RESTRICTION.search(_NO_WORD.sub(" ", note.lower())))


@lru_cache(1 << 10)
def status_of(text: str) -> Status | None:
    """The status that a text states and does no more than state, or lists among others as memoQ does."""
    if len(text) > _LONGEST_STATUS:
        return None
    parts = [_NO_WORD.sub(" ", _CAMEL_HUMP.sub(" ", part).lower()).strip() for part in _CLAUSE_END.split(text)]
    return next((status for status, words in _STATUSES.items() if any(map(words.fullmatch, parts))), None)
