"""A model's own pieces as the vocabulary of the search."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import groupby, repeat

import numpy as np

from sgnmt_py.arrays import Ints
from sgnmt_py.errors import InputError
from sgnmt_py.neural.families.framing import Framing, id_of
from sgnmt_py.neural.families.tokenisers import CACHED_WORDS, SPACE
from sgnmt_py.vocabulary import END, Vocabulary

UNKNOWN = "<unk>"
# SentencePiece puts a space before any text. No piece spans this private-use character, so it can take that space.
_FENCE = "\U0010fffd"
_OPEN, _CLOSE = "⟦", "⟧"


class PieceVocabulary(Vocabulary):
    """Ids below `size` are rows of the model's output layer. An extra symbol's spelling is the text that it adds."""

    subwords = True

    def __init__(self, framing: Framing, source_size: int, size: int) -> None:
        super().__init__()
        self._framing = framing
        self.added_characters = framing.characters
        self._source, self._target = source, target = framing.source, framing.target
        self.size, self.source_size = size, source_size
        self.eos, self.unk, self.stand_in = self._special_ids()
        self.src_lang, self.trg_lang = framing.src_lang, framing.trg_lang

        self._text_ids = target.text_ids()
        self._source_ids = self._text_ids if source.ids is target.ids else source.text_ids()
        self.source_unk = self.stand_in if source is target else id_of(source, UNKNOWN)
        self._before = [*framing.before, *self._source_tokens(framing.task)]
        self._after = list(framing.after)
        self.source_overhead = len(self._before) + len(self._after)

        names = {token: piece for piece, token in target.ids.items()}
        self._pieces = [names.get(token) or f"<unused_{token}>" for token in range(size)]
        self._tokens = {piece: token for token, piece in enumerate(self._pieces)}
        self._surfaces = [target.surface(piece) if piece in self._text_ids else b"" for piece in self._pieces]
        self.banned: Ints = np.setdiff1d(np.arange(size), [*self._text_ids.values(), self.eos, self.unk])
        self.unranked = self.banned
        """The banned pieces that do not even stand for another."""
        if self.unk >= 0:
            self._surfaces[self.unk] = UNKNOWN.encode()
        self._spell = lru_cache(CACHED_WORDS)(self._spell_exactly)
        self._read_character = lru_cache(CACHED_WORDS)(self._read_between_digits)

    def _special_ids(self) -> tuple[int, int, int]:
        """The end token, the unknown token, and the piece that the model reads and scores for an extra symbol."""
        unknown = id_of(self._target, UNKNOWN)
        return id_of(self._target, END), unknown, unknown

    def as_pieces(self, tokens: Ints) -> Ints:
        return np.where(tokens < self.size, tokens, self.stand_in)

    @cached_property
    def is_joint(self) -> bool:
        """Whether an id means the same piece in a source and in an output."""
        return self._source.ids == self._target.ids

    def with_characters(self, characters: str) -> "PieceVocabulary":
        """With a piece for each character, after the last row. A joint vocabulary gains them on both sides."""
        target = self._target.with_characters(characters, self.size)
        source, source_size = self._source, self.source_size
        if self.is_joint:
            source = source.with_characters(characters, source_size)
            source_size += len(characters)
        framing = replace(self._framing, source=source, target=target, characters=self.added_characters + characters)
        return PieceVocabulary(framing, source_size, self.size + len(characters))

    def unknown_characters(self, text: str) -> Iterator[str]:
        """The characters of a normalised target text that have no piece, as often as they occur."""
        for token in self.encode(text):
            if token >= self.size:
                spelling = self._spellings[token].replace(UNKNOWN, "")
                yield from (each for each in spelling if each not in self._target.ids and each not in (" ", _FENCE))

    def same_pieces(self, other: Vocabulary) -> bool:
        return isinstance(other, PieceVocabulary) and self._pieces == other._pieces

    def digest(self) -> str:
        """The same for vocabularies with the `same_pieces`."""
        return hashlib.sha256("\0".join(self._pieces).encode()).hexdigest()

    def source_pieces(self, text: str) -> list[int]:
        """Those of the sentence alone, and an end token."""
        return [*self._source_tokens(text), self.eos]

    def encode_source(self, text: str) -> list[int]:
        """All that the encoder reads: the sentence, within any task prefix, language token and end token."""
        return self._before + self._source_tokens(text) + self._after

    def encode(self, text: str) -> list[int]:
        """Unlike `spell`, this follows the tokeniser's normalisation, as the model's training targets did."""
        if UNKNOWN not in text or _FENCE not in "".join(self._target.split(_FENCE)):
            return [self._text_token(piece) for piece in self._target.split(text)]
        pieces = self._target.split(text.replace(UNKNOWN, _FENCE))  # as the model wrote it, it is one unknown piece
        return [self._text_token(piece.replace(_FENCE, UNKNOWN)) for piece in pieces]

    def spell(self, word: str, attached: bool = False) -> tuple[int, ...]:
        return self._spell(word, attached)

    def normalised(self, text: str) -> str:
        return "".join(self._read_character(character)[0] for character in text)

    def can_read(self, character: str) -> bool:
        """An added piece does not count: training may have seen it only once, so the model may not copy it."""
        return self._read_character(character)[1] and character not in self.added_characters

    def can_write(self, character: str) -> bool:
        """Nor does it count here: the unknown token may still stand for its character."""
        return super().can_write(character) and character not in self.added_characters

    def source_sizes(self, text: str) -> list[int]:
        return [len(self._source.surface(piece).replace(b" ", b"")) for piece in self._source.split(text)]

    def source_span(self, text: str) -> tuple[int, list[int]]:
        """Where the sentence's own pieces start in `encode_source`, and their `source_sizes`."""
        return len(self._before), self.source_sizes(text)

    def _read_between_digits(self, character: str) -> tuple[str, bool]:
        """What the source tokeniser makes of a character, and whether it has pieces for that."""
        pieces = self._source.split(f"0{character}0")
        text = b"".join(map(self._source.surface, pieces)).decode(errors="replace").strip(" ")[1:-1]
        return text, all(piece in self._source_ids or not piece.strip(f"{SPACE}0") for piece in pieces)

    def piece(self, token: int) -> str:
        """An extra symbol is named like a piece, or put in brackets where that name would mean something else."""
        if token < self.size:
            return self._pieces[token]
        spelling = self._spellings[token]
        name = spelling.replace(" ", SPACE)
        ambiguous = not name or name in self._tokens or SPACE in spelling or name.startswith(_OPEN)
        return f"{_OPEN}{spelling}{_CLOSE}" if ambiguous else name

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        try:
            return list(map(self._pieces.__getitem__, tokens))
        except IndexError:  # an extra symbol
            return super().pieces(tokens)

    def token(self, piece: str) -> int:
        if piece in self._tokens:
            return self._tokens[piece]
        bracketed = piece.startswith(_OPEN) and piece.endswith(_CLOSE)
        spelling = piece[1:-1] if bracketed else piece.replace(SPACE, " ")
        if not piece:
            raise InputError("a token cannot be empty")
        return self.symbol(spelling)

    def surface(self, token: int) -> bytes:
        return self._surfaces[token] if token < self.size else self._spellings[token].encode()

    def surfaces(self, tokens: Sequence[int]) -> bytes:
        try:
            return b"".join(map(self._surfaces.__getitem__, tokens))
        except IndexError:  # an extra symbol
            return super().surfaces(tokens)

    def _source_tokens(self, text: str) -> list[int]:
        return list(map(self._source_ids.get, self._source.split(text), repeat(self.source_unk))) if text else []

    def _text_token(self, piece: str) -> int:
        token = self._text_ids.get(piece)
        return self.symbol(piece.replace(SPACE, " ")) if token is None else token

    def _spell_exactly(self, word: str, attached: bool) -> tuple[int, ...]:
        """Characters that the tokeniser would change or drop become extra symbols between runs that it keeps."""
        if UNKNOWN in word:
            first, *others = word.split(UNKNOWN)
            start = self._spell(first, attached) if first else () if attached else (self._space(),)
            rests = (self._spell(other, True) if other else () for other in others)
            return (*start, *(token for rest in rests for token in (self.symbol(UNKNOWN), *rest)))
        if (whole := self._unchanged(word, attached)) is not None:
            return whole
        tokens: list[int] = []
        for part in self._target.around_added(word):
            for kept, characters in groupby(part, lambda character: self._unchanged(character, True) is not None):
                tokens += self._spell_run("".join(characters), kept, attached or bool(tokens))
        return tuple(tokens)

    def _spell_run(self, run: str, kept: bool, attached: bool) -> tuple[int, ...]:
        if kept and (tokens := self._unchanged(run, attached)) is not None:
            return tokens
        if attached:
            return (self.symbol(run),)
        return (self._space(), *self._spell_run(run, kept, True))

    def _space(self) -> int:
        return self._text_token("Ġ" if self._target.byte_level else SPACE)

    def _unchanged(self, text: str, attached: bool) -> tuple[int, ...] | None:
        """The tokeniser's own spelling, if it gives back exactly this text."""
        wanted = text if attached else f" {text}"
        if self._target.keeps_spaces:
            pieces = self._target.split(wanted)
        elif attached:
            pieces = self._after_fence(self._target.split(_FENCE + text))
        else:
            pieces = self._target.split(text)
        tokens = tuple(map(self._text_token, pieces))
        return tokens if b"".join(map(self.surface, tokens)) == wanted.encode() else None

    def _after_fence(self, pieces: list[str]) -> list[str]:
        """The fence is an unknown piece, which swallows unknown text that follows it, or else a piece for each byte."""
        for number, piece in enumerate(pieces):
            if _FENCE in piece:
                swallowed = piece.partition(_FENCE)[2]
                return ([swallowed] if swallowed else []) + pieces[number + 1 :]
        return pieces[len(f" {_FENCE}".encode()) :]
