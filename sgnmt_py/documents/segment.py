"""One sentence as the model reads it, with a record of what was taken out of it."""

import unicodedata
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, product

import regex

from sgnmt_py.documents.markup import Atom, Kind
from sgnmt_py.documents.splitting import is_positional
from sgnmt_py.sentence import STAND_IN_LETTERS
from sgnmt_py.vocabulary import Vocabulary

_GLUE = regex.compile(r"[^\s,;]{1,2}")  # as in `%1x%2` or `%1:%2`
_WORD_CHARACTER = regex.compile(r"[\p{L}\p{N}]")
_SPACES = regex.compile(r"\s+")


@dataclass(frozen=True)
class Copy:
    """The model reads `seen` at `start`, and where it writes that, the output gets `original`."""

    start: int
    end: int
    seen: str
    original: str
    is_required: bool = True
    is_stand_in: bool = False
    is_positional: bool = False


@dataclass(frozen=True)
class Tag:
    """A tag at `start`, or with `close` a pair around `start` to `end`. It is put back by alignment."""

    start: int
    end: int
    text: str
    close: str | None = None
    children: list["Tag"] = field(default_factory=list)
    is_space: bool = False  # whether the model reads a space in its place that the source does not have


@dataclass(frozen=True)
class Segment:
    """`before` and `after` are copied as they are."""

    atoms: Sequence[Atom]
    text: str
    before: str = ""
    after: str = ""
    copies: Sequence[Copy] = ()
    tags: Sequence[Tag] = ()
    prefix: str | None = None
    is_xml: bool = False
    is_in_capitals: bool = False  # the source is, and the translation will be, though `text` is not

    @property
    def has_markup(self) -> bool:
        return bool(self.copies or self.tags or self.is_xml or self.is_in_capitals)


def has_words(atoms: Sequence[Atom]) -> bool:
    return any(atom.kind is Kind.TEXT and _WORD_CHARACTER.search(atom.text) for atom in atoms)


def unused_prefix(text: str) -> str:
    """Stand-ins are `X1`, `X2` and so on, which models copy as they do a product's name, unless the text has such."""
    if STAND_IN_LETTERS[0] not in text:
        return STAND_IN_LETTERS[0]
    prefixes = ("".join(letters) for size in count(1) for letters in product(STAND_IN_LETTERS, repeat=size))
    return next(prefix for prefix in prefixes if not regex.search(rf"{prefix}\d", text))


def segment_of(atoms: Sequence[Atom], vocabulary: Vocabulary, prefix: str | None) -> Segment:
    """`prefix` starts each stand-in, and is None if nothing is to be copied."""
    if len(atoms) == 1 and atoms[0].kind is Kind.TEXT and (text := atoms[0].text) == text.strip():  # the usual case
        return Segment(atoms, text, copies=_lost_characters(text, [], vocabulary) if prefix else [], prefix=prefix)
    before, body, after = _without_margins(atoms)
    text, copies, tags = _masked(_with_glued_placeholders(body), (f"{prefix}{number}" for number in count(1)))
    if prefix:
        copies += _lost_characters(text, copies, vocabulary)
    is_xml = any(atom.text[:1] in ("<", "&") and atom.text != "&" and atom.kind is not Kind.TEXT for atom in atoms)
    return Segment(atoms, text, as_margin(before), as_margin(after), copies, tags, prefix, is_xml)


def as_margin(atoms: Sequence[Atom]) -> str:
    return "".join(_SPACES.sub(" ", atom.text) if atom.kind is Kind.TEXT else atom.text for atom in atoms)


def _without_margins(atoms: Sequence[Atom]) -> tuple[list[Atom], list[Atom], list[Atom]]:
    """Takes from both ends what has its place there whatever the word order: spaces, emoji, and tags around it all."""
    body = deque(part for atom in atoms for part in _with_spaces_apart(atom))
    partners = Counter(atom.pair for atom in body)

    def is_margin(atom: Atom) -> bool:
        is_alone = not atom.pair or partners[atom.pair] == 1
        return atom.text.isspace() or atom.kind is Kind.EMOJI or (atom.is_tag and is_alone)

    before: list[Atom] = []
    after: list[Atom] = []
    while body:
        if is_margin(body[0]):
            before.append(body.popleft())
        elif is_margin(body[-1]):
            after.append(body.pop())
        elif body[0].pair and body[0].pair in (body[-1].pair, body[1].pair):
            partners[body[0].pair] = 1  # it encloses all or nothing, so its two tags can go one by one
        else:
            break
    return before, list(body), after[::-1]


def _with_spaces_apart(atom: Atom) -> list[Atom]:
    if atom.kind is not Kind.TEXT:
        return [atom]
    leading, words, trailing = atom.text.partition(atom.text.strip() or atom.text)
    return [Atom(part) for part in (leading, words, trailing) if part]


def _with_glued_placeholders(atoms: list[Atom]) -> list[Atom]:
    """Placeholders that touch are one word to the model."""
    glued: list[Atom] = []
    for atom in atoms:
        kinds = [each.kind for each in glued[-2:]]
        if atom.kind is not Kind.PLACEHOLDER:
            glued.append(atom)
        elif kinds[-1:] == [Kind.PLACEHOLDER]:
            glued[-1] = Atom(glued[-1].text + atom.text, Kind.PLACEHOLDER)
        elif kinds == [Kind.PLACEHOLDER, Kind.TEXT] and _GLUE.fullmatch(glued[-1].text):
            glued[-2:] = [Atom(glued[-2].text + glued[-1].text + atom.text, Kind.PLACEHOLDER)]
        else:
            glued.append(atom)
    return glued


def _masked(atoms: list[Atom], stand_ins: Iterator[str]) -> tuple[str, list[Copy], list[Tag]]:
    """The text without tags, and with a stand-in for each placeholder."""
    partners = Counter(atom.pair for atom in atoms)
    text = ""
    copies: list[Copy] = []
    opened = [Tag(0, 0, "")]  # the root, and each pair that is not yet closed
    for index, atom in enumerate(atoms):
        if atom.kind is Kind.TEXT:
            follows_stand_in = copies and copies[-1].is_stand_in and copies[-1].end == len(text)
            text += " " * bool(follows_stand_in and atom.text[0].isdigit()) + atom.text
        elif atom.kind is Kind.ENTITY:
            # An apostrophe or a letter belongs to the source's wording, which a translation need not share.
            is_required = not regex.match(r"[\p{L}\p{Quotation_Mark}\p{Pd}…]", atom.character)
            copies.append(Copy(len(text), len(text) + 1, atom.character, atom.text, is_required))
            text += atom.character
        elif not atom.is_tag:
            name = next(stand_ins)
            place = len(text), len(text) + len(name)
            copies.append(Copy(*place, name, atom.text, is_stand_in=True, is_positional=is_positional(atom)))
            text += name
        else:
            is_paired = bool(atom.pair) and partners[atom.pair] == 2
            has_space = text[-1:].isspace() or atoms[min(index + 1, len(atoms) - 1)].text[:1].isspace()
            adds_space = atom.is_space and not has_space
            if is_paired and atom.kind is Kind.CLOSE:
                opener = opened.pop()
                opened[-1].children.append(replace(opener, end=len(text), close=atom.text))
            elif is_paired:
                opened.append(Tag(len(text) + adds_space, 0, atom.text, is_space=adds_space))
            else:
                opened[-1].children.append(Tag(len(text), len(text), atom.text, is_space=adds_space))
            text += " " * adds_space
    return text, copies, opened[0].children


def _lost_characters(text: str, copies: list[Copy], vocabulary: Vocabulary) -> list[Copy]:
    """What the tokeniser would change, and the symbols and foreign words that the model cannot read."""
    characters = set(text) - vocabulary.plain_characters
    if not characters:
        return []
    changed = {each for each in characters if vocabulary.normalised(each) != each}
    unknown = {each for each in characters - changed if not vocabulary.can_read(each)}
    if not (changed or unknown):
        return []
    lost = []
    for place, character in enumerate(text):
        if character in changed and _is_worth_keeping(character, seen := vocabulary.normalised(character)):
            lost.append(Copy(place, place + 1, seen, character, is_required=character.isnumeric()))
    for match in regex.finditer(r"[\p{L}\p{M}]++|[\p{S}\p{N}\p{Po}{}]", text):
        if unknown.issuperset(match[0]) and not regex.match(r"[\p{Terminal_Punctuation}¿¡]", match[0]):
            lost.append(Copy(match.start(), match.end(), match[0], match[0]))
    copied = {place for copy in copies for place in range(copy.start, copy.end)}
    return [copy for copy in lost if copy.start not in copied]


def _is_worth_keeping(character: str, seen: str) -> bool:
    """Ligatures and full-width forms are the source script's way to write letters, and carry no meaning."""
    is_ligature = character.isalpha() and len(seen) > 1
    is_width = unicodedata.decomposition(character).startswith(("<wide>", "<narrow>"))
    return bool(seen) and not (is_ligature or is_width) and character not in "\t\r\n"
