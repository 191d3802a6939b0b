"""Sentence pairs from two files, a table or a TMX translation memory."""

import io
import os
from array import array
from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from sgnmt_py.alignment.shifts import check_not_shifted
from sgnmt_py.alignment.table import pairs_of_table
from sgnmt_py.alignment.tmx import pairs_of_tmx
from sgnmt_py.errors import InputError
from sgnmt_py.files import PathLike, open_bytes, read_lines
from sgnmt_py.languages import Languages
from sgnmt_py.tables.rows import is_xml

Pair = tuple[str, str]


def read_pairs(src: PathLike, trg: PathLike | None = None, src_lang: str = "", trg_lang: str = "") -> list[Pair]:
    """Without `trg`, `src` holds both sides, as TMX or as a table. Sides that are shifted are refused.

    Blank lines give empty pairs, so that pair `n` is line `n`.
    """
    return list(stream_pairs(src, trg, src_lang, trg_lang))


def stream_pairs(src: PathLike, trg: PathLike | None = None, src_lang: str = "", trg_lang: str = "") -> Iterator[Pair]:
    """As `read_pairs`, a pair at a time. Only a table is held whole, to see how it is encoded and quoted."""
    pairs = _one_file(os.fspath(src), src_lang, trg_lang) if trg is None else _two_files(src, trg)
    held_back: list[Pair] = []  # Blank lines at the end are no pairs.
    has_translation = False
    source_lengths = array("q")
    target_lengths = array("q")
    for source, target in pairs:
        held_back.append((source, target))
        source_lengths.append(len(source))
        target_lengths.append(len(target))
        if source.strip() or target.strip():
            has_translation |= bool(source.strip() and target.strip())
            yield from held_back
            held_back.clear()
    if not has_translation:
        raise InputError(f"{src} holds no sentence with a translation")
    check_not_shifted(np.asarray(source_lengths), np.asarray(target_lengths), f"{src} and {trg}" if trg else f"{src}")


def _one_file(name: str, src_lang: str, trg_lang: str) -> Iterator[Pair]:
    with open_bytes(name) as stream:
        if name.lower().removesuffix(".gz").endswith(".tmx"):
            yield from pairs_of_tmx(stream, name, src_lang, trg_lang)
        elif is_xml(content := stream.read()):
            yield from pairs_of_tmx(io.BytesIO(content), name, src_lang, trg_lang)
        else:
            yield from pairs_of_table(content, name, Languages(src_lang, trg_lang))


def _two_files(src: PathLike, trg: PathLike) -> Iterator[Pair]:
    for number, (source, target) in enumerate(zip_longest(read_lines(src), read_lines(trg)), 1):
        if source is not None and target is not None:
            yield source, target
        elif (source or target or "").strip():
            longer, shorter = (src, trg) if target is None else (trg, src)
            raise InputError(f"{longer} has a line {number} and {shorter} has none; the two must match line by line")
