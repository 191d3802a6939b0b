"""Finds what a translation must copy: placeholders, tags, entities, addresses, paths and emoji."""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import regex

from sgnmt_py.errors import SetupError


class Kind(Enum):
    TEXT = auto()
    PLACEHOLDER = auto()
    """Plays the part of a word, as `%s` or a URL does."""
    EMOJI = auto()
    ENTITY = auto()
    """Stands for a character, which is what the model reads."""
    OPEN = auto()
    CLOSE = auto()
    POINT = auto()
    """A tag that has no partner."""


@dataclass(frozen=True)
class Atom:
    """A run of text, or one thing to copy. A line is its atoms' texts, end to end."""

    text: str
    kind: Kind = Kind.TEXT
    pair: int = 0  # shared by a tag and its partner
    ends_sentence: bool = False
    is_space: bool = False

    @property
    def is_tag(self) -> bool:
        return self.kind in (Kind.OPEN, Kind.CLOSE, Kind.POINT)

    @property
    def character(self) -> str:
        """What an entity, or a quote behind a backslash, stands for."""
        return html.unescape(self.text.removeprefix("\\"))

    @property
    def reading(self) -> str:
        """The text that a reader sees, with a name in place of a placeholder."""
        if self.kind is Kind.TEXT:
            return self.text
        if self.kind is Kind.ENTITY:
            return self.character
        return "X1" if self.kind is Kind.PLACEHOLDER else " " * self.is_space


# Every quantifier is possessive or starts at a word's edge, so that no line takes more than linear time.
_ATTRIBUTES = r"""(?:\s(?:[^<>"'/]|/(?!>)|"[^"<]*+"|'[^'<]*+')*+)?"""
_ELEMENT_OF_CODE = r"<(?P<code>code|script|style|bpt|ept|it|ph(?=\s+id=))" + _ATTRIBUTES + r">[^<]*+</(?P=code)>"
_TAG = rf"</?(?:[A-Za-z_][\w:.-]*+|\d++){_ATTRIBUTES}/?>|<!--[^<]*?-->|<[?!][A-Za-z][^<>]*+>"
_PROSE_IN_BRACES = r"\{\p{L}++ \p{L}++ \p{L}"
_BRACES = rf"[$%#]?(?!{_PROSE_IN_BRACES})" + r"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+\}"
_PRINTF = (
    r"%%|%(?:\d++\$|\(\w++\))[-+#0]*+\d*+(?:\.\d++)?(?:hh?|ll?)?[A-Za-z@]"
    r"|(?=%)(?<!(?<![%\d])\d++)%[-+#0]*+(?:\d++|\*)?(?:\.(?:\d++|\*))?(?:hh?|ll?|z)?[diouxXeEfFgGcspnr@]"
    r"|(?=%)(?<!(?<![%\d])\d++)%L?\d++"
)
_VARIABLE = r"%[A-Za-z_]\w++%|(?<!\w)\$[A-Za-z_]\w++|\$\(\w++\)"
_OPENING_QUOTES = "\"'“‘«„‚»"
_OPTION = rf"(?<![^\s(\[{_OPENING_QUOTES}>|])--[a-z][\w-]*+(?:=[\w-]++)?"
_BACKTICKS = r"(?<![\w`])`(?!\s)[^`]++(?<!\s)`(?![\w`])"
_ADDRESS_PART = r"(?:[^\s<>\"'“”‘’«»()\[\].,;:!?。，]|\([^\s<>()]*+\)|[.,;:!?']++(?=[\w/%#=~-]))"
_HOST_BEFORE_A_PATH = r"(?:[A-Za-z0-9-]++\.)++[a-z]{2,}+(?=/\w)"
_URL = rf"(?<![\w+.-])(?:[A-Za-z][A-Za-z0-9+.-]*+://|www\.|mailto:|{_HOST_BEFORE_A_PATH}){_ADDRESS_PART}++"
_EMAIL = r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++"
_NAME = r"(?:[\w$%~*+{}-]|\.++(?=[\w/\\]))++"
_WINDOWS_PATH = rf"(?<!\w)(?:[A-Za-z]:|\\|%\w++%)\\(?:{_NAME}(?:(?: [A-Z(][\w()]*+){{1,3}}(?=\\)| Files\b)?\\?)*+"
_PER_UNIT = r"(?<=\d )/\p{L}++(?![\w/])"  # as in `$5 /month`
_UNIX_PATH = rf"(?<![^\s(\[{_OPENING_QUOTES}>=])(?!{_PER_UNIT})(?:~|\.\.?|\$\w++)?(?:/{_NAME})++/?"
_EXTENSIONS = (
    "bak bat bin cfg conf cpp css csv dll docx? exe gif gz html? ini iso jar java jpe?g js json log md mp[34] pdf php "
    "png pot? pptx? py rtf sh sql svg tar tmp toml tsv txt wav xlf xlsx? xml ya?ml zip"
)
_FILE = rf"(?<![\w./\\-])(?:[\w-]++[./\\])+?(?<=\.)(?:{'|'.join(_EXTENSIONS.split())})(?![\w/\\]|\.\w)"
_PICTURE = r"(?:\p{Emoji_Presentation}|\p{Emoji}\ufe0f|[\p{Extended_Pictographic}--[\x00-\u25ff]]|[#*0-9]\u20e3)"
_EMOJI = rf"(?:{_PICTURE}(?:[\ufe0e\ufe0f\u20e3\U000e0020-\U000e007f]|\u200d\p{{Extended_Pictographic}})*+)++"
_KINDS = {
    "tag": f"{_ELEMENT_OF_CODE}|{_TAG}",
    "placeholder": "|".join(
        [_URL, _EMAIL, _WINDOWS_PATH, _UNIX_PATH, _OPTION, _FILE, _BRACES, _VARIABLE, _BACKTICKS, _PRINTF]
    ),
    "entity": r"&(?:[A-Za-z][\w.-]*+|#\d{1,7}|#[xX][0-9A-Fa-f]{1,6});|\\['\"]",
    "emoji": _EMOJI,
    "line_break": r"(?:\\[nrt])++ *+|[\t\r\n]\s*+",  # with the next line's indentation
    "trade_mark": "[™®℠]",
}
_TO_COPY = regex.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()), regex.V1)
_NUMBERED = regex.compile(r"(?<![\w$])\$[1-9](?!\w|[.,]\d|[ -](?:[mb]|tr)illion)")
_MAY_HOLD_MARKUP = regex.compile(r"[^\p{L}\d ,.;:!?'\"()‘’“”–—-]|\.\w|--|ℹ")
_TAG_NAME = regex.compile(r"</?([\w:.-]*)")
_SHORTCUT = regex.compile(r"(?<![\w&])(\w*+)&(?:(?<!\w&)(\p{L}\w*+)|(\p{Ll}\w*+))")
_LAST_WORD = regex.compile(r"(?r)\w+\Z")

_BLOCK_NAMES = (
    "article blockquote body br caption dd div dl dt entry h1 h2 h3 h4 h5 h6 hr html item li list listitem nl ol "
    "option p para section table tbody td th thead title tr ul"
)
_BLOCKS = frozenset(_BLOCK_NAMES.split())
_XLIFF_OPENERS = {"ept": "bpt", "ex": "bx", "ec": "sc"}  # of pairs that are not written as one element
_DEEPEST_NESTING = 50
_MOST_WORDS_IN_A_LABEL = 6


class Markup:
    """`patterns` are the user's own regular expressions for placeholders. They come before ours."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        if isinstance(patterns, str):
            raise SetupError("the patterns to copy are a list: put a single one in a list")
        self._patterns = [_compiled(pattern) for pattern in patterns]

    def atoms(self, line: str, leave: Callable[[str], bool] = lambda text: False) -> list[Atom]:
        """What `leave` is true of stays ordinary text."""
        if not (self._patterns or _MAY_HOLD_MARKUP.search(line)):
            return [Atom(line)]
        atoms = [Atom(line)]
        is_numbered = "$1" in line and "$1" in _NUMBERED.findall(line)  # `$5` alone is a price
        for pattern in [*self._patterns, _TO_COPY, *[_NUMBERED] * is_numbered]:
            atoms = [part for atom in atoms for part in _cut_at_matches(atom, pattern, leave)]
        atoms = _paired(atoms)
        atoms = [_in_context(atoms, index) for index in range(len(atoms))]
        return _with_word_marks(atoms, has_shortcut=_has_shortcut(atoms) and not leave("&"))


def reading(atoms: Iterable[Atom]) -> str:
    return "".join(atom.reading for atom in atoms)


def _compiled(pattern: str) -> regex.Pattern[str]:
    try:
        return regex.compile(pattern)
    except (regex.error, TypeError) as error:
        raise SetupError(f"{pattern!r} is no regular expression ({error}): correct the pattern to copy") from None


def _cut_at_matches(atom: Atom, pattern: regex.Pattern[str], leave: Callable[[str], bool]) -> Iterator[Atom]:
    if atom.kind is not Kind.TEXT:
        yield atom
        return
    end = 0
    for match in sorted(pattern.finditer(atom.text), key=lambda match: match.start()):
        if match[0] and not leave(match[0]):
            if match.start() > end:
                yield Atom(atom.text[end : match.start()])
            yield _atom_of(match) if pattern is _TO_COPY else Atom(match[0], Kind.PLACEHOLDER)
            end = match.end()
    if end < len(atom.text):
        yield Atom(atom.text[end:])


def _atom_of(match: regex.Match[str]) -> Atom:
    text = match[0]
    if match["placeholder"] or match["code"] in ("code", "ph"):
        return Atom(text, Kind.PLACEHOLDER)
    if match["emoji"]:
        return Atom(text, Kind.EMOJI)
    if match["entity"]:
        character = Atom(text).character
        if len(character) != 1:
            return Atom(text, Kind.PLACEHOLDER)
        return Atom(text, Kind.ENTITY) if character.isprintable() and character != " " else _space(text, character)
    is_break = bool(match["line_break"]) or _name_of(text) in _BLOCKS
    return Atom(text, Kind.POINT, ends_sentence=is_break, is_space=is_break)


def _space(entity: str, character: str) -> Atom:
    return Atom(entity, Kind.POINT, is_space=character.isspace())


def _name_of(text: str) -> str:
    match = _TAG_NAME.match(text)
    return match[1].lower() if match else ""


def _paired(atoms: list[Atom]) -> list[Atom]:
    """Gives each tag that is closed its partner. Where pairs cross, the inner tag stays alone."""
    atoms = list(atoms)
    opened: list[tuple[str, int]] = []
    for index, atom in enumerate(atoms):
        name = _name_of(atom.text) if atom.kind is Kind.POINT else ""
        if atom.text.startswith("</") or name in _XLIFF_OPENERS:
            names = [each for each, _ in opened]
            if name and (wanted := _XLIFF_OPENERS.get(name, name)) in names:
                depth = len(names) - 1 - names[::-1].index(wanted)
                opener = opened[depth][1]
                del opened[depth:]
                atoms[opener] = replace(atoms[opener], kind=Kind.OPEN, pair=index)
                atoms[index] = replace(atom, kind=Kind.CLOSE, pair=index)
        elif name in _XLIFF_OPENERS.values() or (name and not atom.text.endswith("/>")):
            opened = [*opened[1 - _DEEPEST_NESTING :], (name, index)]
    return atoms


def _in_context(atoms: list[Atom], index: int) -> Atom:
    """What a tag means can depend on its neighbours."""
    atom = atoms[index]
    if not atom.text.startswith("<") or not atom.is_tag or atom.ends_sentence:
        return atom
    before = atoms[index - 1] if index else Atom(" ")
    after = atoms[index + 1] if index + 1 < len(atoms) else Atom(" ")
    if atom.kind is Kind.OPEN and before.kind is Kind.CLOSE and before.text == f"</{_name_of(atom.text)}>":
        return replace(atom, is_space=True)  # one item after another, as in a menu's path
    if atom.kind is not Kind.POINT or atom.text.startswith(("</", "<!", "<?")):
        return atom
    if before.text[-1].isalnum() and after.text[0].isalnum():
        return replace(atom, is_space=True)
    stands_alone = before.text[-1] in f" ({_OPENING_QUOTES}" and after.kind is Kind.TEXT and not after.text[0].isalnum()
    return Atom(atom.text, Kind.PLACEHOLDER) if stands_alone else atom


def _has_shortcut(atoms: list[Atom]) -> bool:
    """Whether the line is a label whose one `&` marks its keyboard shortcut, as in `Open &File`."""
    text = " ".join(atom.text for atom in atoms if atom.kind is Kind.TEXT)
    return text.count("&") == 1 and len(text.split()) <= _MOST_WORDS_IN_A_LABEL


def _with_word_marks(atoms: list[Atom], has_shortcut: bool) -> list[Atom]:
    """A shortcut's `&` and a trade mark's `™` go with their word, so each becomes a pair with an empty partner."""
    marked: list[Atom] = []
    for index, atom in enumerate(atoms):
        pair = -1 - index
        if has_shortcut and atom.kind is Kind.TEXT and (match := _SHORTCUT.search(atom.text)):
            word = Atom(match[0].replace("&", ""))
            marked += [Atom(atom.text[: match.start()]), Atom("&", Kind.OPEN, pair), word, Atom("", Kind.CLOSE, pair)]
            marked.append(Atom(atom.text[match.end() :]))
        elif atom.text in ("™", "®", "℠") and marked and (match := _last_word(marked[-1])):
            marked[-1] = Atom(match.string[: match.start()])
            marked += [Atom("", Kind.OPEN, pair), Atom(match[0]), Atom(atom.text, Kind.CLOSE, pair)]
        else:
            marked.append(atom)
    return [atom for atom in marked if atom.text or atom.is_tag]


def _last_word(atom: Atom) -> regex.Match[str] | None:
    return _LAST_WORD.search(atom.text) if atom.kind is Kind.TEXT else None
