"""Cutting text into pieces, with `tokenizers` or `sentencepiece`."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, compress, groupby
from pathlib import Path
from typing import Any

from sgnmt_py.errors import SetupError
from sgnmt_py.neural.families.folder import read_json, reading

SPACE = "▁"
CACHED_WORDS = 1 << 17
_CACHED_CUTS = 1 << 12  # the common words. With more, each new word would grow a server for hours
_LONGEST_CACHED_WORD = 40  # text without spaces would fill the cache with whole sentences
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
_CONTROL = re.compile(
    r"<(s|/s|pad|unk|mask)>|▁?<extra_id_\d+>|madeupword\d+"
    r"|>>[\w-]+<<|__[a-z]{2,3}__|[a-z]{2}_[A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3}"
)
# Byte-level pieces show a printable byte as itself, and the others, in order, as the characters from U+0100.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = {0x100 + number: byte for number, byte in enumerate(_UNPRINTABLE)}


@dataclass(frozen=True)
class Tokeniser:
    split: Callable[[str], list[str]]
    """The pieces of a text, after normalisation. An unknown piece comes as the text that it covers."""
    ids: dict[str, int]
    byte_level: bool = False
    added: dict[str, bool] = field(default_factory=dict)
    """Tokens that were added to the trained pieces, and whether each is a control token."""
    keeps_spaces: bool = False
    """Whether a text's pieces start with a space only if the text does."""

    def text_ids(self) -> dict[str, int]:
        """The pieces that stand for text, as opposed to padding, languages, sentinels and the like."""
        return {piece: id_ for piece, id_ in self.ids.items() if not _is_control(piece, self.added)}

    def around_added(self, word: str) -> list[str]:
        """Cut a word on both sides of each added token, after which `split` would start a new word."""
        found = [re.escape(piece) for piece, control in self.added.items() if not control and piece in word]
        return re.split(f"({'|'.join(sorted(found, key=len, reverse=True))})", word) if found else [word]

    def with_characters(self, characters: str, first_id: int) -> "Tokeniser":
        """With a piece for each of these characters. Only text that was an unknown piece is cut differently."""
        ids = self.ids | numbered(characters, first_id)

        def cut(unknown: str) -> Iterator[str]:
            for is_known, group in groupby(unknown, ids.__contains__):
                run = "".join(group)
                yield from list(run) if is_known else [run]

        def split(text: str) -> list[str]:
            return [part for piece in self.split(text) for part in ([piece] if piece in ids else cut(piece))]

        return replace(self, split=split, ids=ids, added=self.added | dict.fromkeys(characters, False))

    def surface(self, piece: str) -> bytes:
        return piece.encode() if piece in self.added else self._trained_surface(piece)

    def _trained_surface(self, piece: str) -> bytes:
        if self.byte_level:
            return piece.translate(_TO_LATIN_1).encode("latin-1", errors="replace")
        byte = piece.startswith("<0x") and _BYTE_PIECE.fullmatch(piece)
        return bytes.fromhex(byte[1]) if byte else piece.replace(SPACE, " ").encode()


def _is_control(piece: str, added: dict[str, bool]) -> bool:
    return added.get(piece) or bool(_CONTROL.fullmatch(piece))


def numbered(pieces: Iterable[str], first: int = 0) -> dict[str, int]:
    return {piece: id_ for id_, piece in enumerate(pieces, first)}


def read_ids(path: Path) -> dict[str, int]:
    ids = read_json(path)
    if not all(type(id_) is int and id_ >= 0 for id_ in ids.values()) or len(set(ids.values())) < len(ids):
        raise SetupError(f"{path} does not give each piece an id of its own; copy or download it again")
    return ids


def read_sentencepiece(path: Path) -> Tokeniser:
    from sentencepiece import SentencePieceProcessor

    with reading(path):
        if not path.stat().st_size:
            raise ValueError("it is empty")
        model = SentencePieceProcessor(model_proto=path.read_bytes())
        ids = numbered(model.id_to_piece(list(range(len(model)))))
        controls = dict.fromkeys(compress(ids, model.is_control(list(ids.values()))), True)
    return Tokeniser(lambda text: model.encode(text, out_type=str), ids, added=controls)


def read_byte_pairs(folder: Path) -> Tokeniser:
    with reading(folder / "merges.txt"):
        return _from_specification(byte_pairs_specification(folder / "merges.txt"))


def byte_pairs_specification(merges: Path) -> dict[str, Any]:
    """From the older files of BART and GPT-2: merges.txt, and vocab.json beside it."""
    from tokenizers import ByteLevelBPETokenizer

    pieces = merges.with_name("vocab.json")
    read_ids(pieces)
    return {**json.loads(ByteLevelBPETokenizer(str(pieces), str(merges)).to_str())}


def read_tokenizer_json(path: Path) -> Tokeniser:
    with reading(path):
        return _from_specification(read_json(path))


def _from_specification(specification: dict[str, Any]) -> Tokeniser:
    from tokenizers import Tokenizer

    model, added_tokens = specification["model"], specification["added_tokens"]
    added = {token["content"]: token["special"] for token in added_tokens}
    kinds = json.dumps(specification["pre_tokenizer"])
    byte_level = '"ByteLevel"' in kinds
    if not byte_level and '"Metaspace"' not in kinds:
        raise SetupError(
            "the model's tokenizer.json is neither SentencePiece nor byte-level BPE, so it is not supported"
        )
    if isinstance(model["vocab"], list):
        ids = numbered(piece for piece, _ in model["vocab"])
        unk = model["unk_id"]
        # A unigram model would find `</s>` in a user's text, but never a piece with a space in it.
        model["vocab"] = [
            (f" {piece}" if _is_control(piece, added) else piece, score) for piece, score in model["vocab"]
        ]
    else:
        ids = dict(model["vocab"])
        unk = ids.get(model.get("unk_token"))
        model["dropout"] = None  # It is for training, and would spell a word differently each time.
    ids |= {token["content"]: int(token["id"]) for token in added_tokens}
    ordinary = [token for token in added_tokens if not _is_control(token["content"], added)]
    bare = {"added_tokens": ordinary, "post_processor": None, "truncation": None, "padding": None}
    tokenizer = Tokenizer.from_str(json.dumps(specification | bare))
    # Normalising beforehand makes the offsets of an unknown piece point at exactly what it covers.
    normalise = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
    tokenizer.normalizer = None

    def cut(text: str) -> list[str]:
        encoding = tokenizer.encode(text)
        if unk not in encoding.ids:
            return encoding.tokens
        pieces = zip(encoding.ids, encoding.tokens, encoding.offsets, strict=True)
        return [text[start:end] if id_ == unk else piece for id_, piece, (start, end) in pieces]

    piece_model = tokenizer.model

    @lru_cache(_CACHED_CUTS)
    def cut_word(word: str) -> tuple[str, ...]:
        """Asks the model of pieces directly, which takes half the time of the whole tokeniser."""
        tokens = piece_model.tokenize(SPACE + word)
        known = [token.value for token in tokens if token.id != unk]
        return tuple(known if len(known) == len(tokens) and SPACE not in word else cut(word))

    cuts_words_alone = not ordinary and _only_marks_words(tokenizer.pre_tokenizer, kinds)

    def split(text: str) -> list[str]:
        if byte_level:
            return cut(normalise(text))
        words = normalise(text).split()
        if cuts_words_alone and max(map(len, words), default=0) <= _LONGEST_CACHED_WORD:
            return list(chain.from_iterable(map(cut_word, words)))
        return cut(" ".join(words))

    return Tokeniser(split, ids, byte_level, added, keeps_spaces=byte_level)


def _only_marks_words(pre_tokenizer: Any, specification: str) -> bool:
    """Whether it only cuts at spaces and marks each word's start, so that a word has the same pieces anywhere."""
    steps = set(re.findall(r'"type": "(\w+)"', specification))
    words = [word for word, _ in pre_tokenizer.pre_tokenize_str("a b")]
    return steps <= {"Sequence", "WhitespaceSplit", "Metaspace"} and words == [f"{SPACE}a", f"{SPACE}b"]
