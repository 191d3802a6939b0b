"""Hiero grammars, with their language models and weights, as cdec and Joshua have them."""

import math
import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import offsets_of
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import PathLike, read_lines
from sgnmt_py.hiero import forest
from sgnmt_py.hiero.grammar import FIRST_GAP, GAP, Grammar, Rules
from sgnmt_py.hiero.language_model import table_of
from sgnmt_py.hiero.model import Model
from sgnmt_py.hiero.patterns import MAX_GAPS
from sgnmt_py.languages import base_language
from sgnmt_py.lm.arpa import read_arpa
from sgnmt_py.lm.model import LN_10
from sgnmt_py.lm.ngrams import NgramList, Ngrams
from sgnmt_py.lm.words import RESERVED

MAX_VALUES = 200_000_000
_MAX_VALUE = 1e9
_SEPARATOR = re.compile(r"(?<!\S)\|\|\|(?!\S)")
_SOURCE_GAP = re.compile(r"\[([^\s,\[\]]+)(?:,([0-9]{1,9}))?\]")
_TARGET_GAP = re.compile(r"\[(?:[^\s,\[\]]+,)?([0-9]{1,9})\]")


class Conventions(NamedTuple):
    """How another decoder names and counts. Each of our `features` is its feature of that name over that factor."""

    features: dict[str, tuple[str, float]]
    surplus: dict[str, int]
    """How many more of these it counts in every sentence."""
    unnamed: str
    sign: int
    """Joshua's grammars hold costs."""
    max_span: int


CONVENTIONS = {
    "cdec": Conventions(
        {
            "lm": ("LanguageModel", 1 / LN_10),
            "lm_unknown": ("LanguageModel_OOV", 1),
            "words": ("WordPenalty", -1 / LN_10),
            "glue": ("Glue", 1),
            "pass_through": ("PassThrough", 1),
        },
        {"glue": -1},
        "PhraseModel_{}",
        1,
        10,
    ),
    "joshua": Conventions(
        {
            "lm": ("lm_0", 1 / LN_10),
            "lm_unknown": ("lm_0_oov", 1),
            "words": ("WordPenalty", -1 / LN_10),
            "glue": ("tm_glue_0", 1),
            "pass_through": ("OOVPenalty", -100),
        },
        {"words": 2},
        "tm_pt_{}",
        -1,
        20,
    ),
}


def import_model(
    system: str,
    grammar: PathLike,
    weights: PathLike,
    lm: PathLike | None = None,
    max_span: int | None = None,
    src_lang: str | None = None,
) -> Model:
    """A model whose totals are those of `system`, cdec or joshua. Features that have no weight are left out."""
    if system not in CONVENTIONS:
        raise SetupError(f"grammars of {system!r} cannot be read; choose {' or '.join(CONVENTIONS)}")
    conventions, given = CONVENTIONS[system], dict(_read_weights(weights))
    own = {name: given.pop(theirs, 0.0) * factor for name, (theirs, factor) in conventions.features.items()}
    if bool(own["lm"]) != (lm is not None):
        theirs = conventions.features["lm"][0]
        raise SetupError(f"a language model and a weight for {theirs} in {weights} go together; give both or neither")
    size = len(RESERVED)
    flat = NgramList.of_one_order(np.arange(size)[:, None], np.zeros(size), np.zeros(size))
    ngrams = Ngrams.of(RESERVED, flat) if lm is None else read_arpa(lm)
    reader = _GrammarReader(ngrams.words.names, set(given), conventions.unnamed)
    rules = reader.read(grammar)
    if clash := reader.columns.keys() & own.keys():
        raise InputError(f"{grammar} has a feature {min(clash)!r}, which is the name of a built-in one; rename it")
    if given and not reader.columns:
        raise SetupError(f"no feature of {grammar} has a weight in {weights}; are they {system}'s?")
    return Model(
        rules,
        table_of(ngrams),
        list(reader.source_ids),
        list(reader.target_ids),
        {name: own[name] for name in forest.FEATURES}
        | {name: conventions.sign * given[name] for name in reader.columns},
        conventions.max_span if max_span is None else max_span,
        src_lang and base_language(src_lang),
        trg_lang=None,
        tokenised=not src_lang,
        constant=sum(count * own[name] for name, count in conventions.surplus.items()),
    )


def _read_weights(path: PathLike) -> Iterator[tuple[str, float]]:
    """Lines of `name value`. Comments, and the `key = value` lines of a Joshua configuration, are passed over."""
    found = False
    for number, line in enumerate(read_lines(path), 1):
        fields = line.partition("#")[0].split()
        if fields and "=" not in "".join(fields):
            try:
                name, value = fields
                yield name, _number(value)
            except ValueError:
                raise InputError(f"{path}, line {number}: expected a feature's name and its weight") from None
            found = True
    if not found:
        raise InputError(f"{path} has no weights; each line should have a feature's name and its weight")


def _number(text: str) -> float:
    if not (math.isfinite(value := float(text)) and abs(value) < _MAX_VALUE):
        raise ValueError(f"{text[:50]} is not a number whose size is below {_MAX_VALUE:g}")
    return value


class _GrammarReader:
    def __init__(self, lm_words: list[str], weighted: set[str], unnamed: str) -> None:
        self.source_ids: dict[str, int] = {}
        self.target_ids = {word: number for number, word in enumerate(lm_words)}
        self.columns: dict[str, int] = {}
        self._weighted, self._unnamed = weighted, unnamed
        self._sides: dict[tuple[int, ...], int] = {}
        self._rule_sides, self._lengths, self._symbols = array("q"), array("q"), array("q")
        self._cells, self._values = array("q"), array("d")

    def read(self, path: PathLike) -> Grammar:
        for number, line in enumerate(read_lines(path), 1):
            try:
                if line.strip() and not line.startswith("#"):
                    self._add(line)
            except ValueError as error:
                raise InputError(f"{path}, line {number}: {str(error)[:200]}") from None
            if len(self._lengths) * len(self.columns) > MAX_VALUES:
                raise InputError(f"{path} has more rules times features than the limit of {MAX_VALUES:,}; filter it")
        if not self._lengths:
            raise InputError(f"{path} holds no rules")
        features, sides = np.zeros((len(self._lengths), len(self.columns))), np.array(self._rule_sides)
        np.add.at(features, tuple(np.array(self._cells, np.int64).reshape(-1, 2).T), np.array(self._values))
        rules = Rules(offsets_of(np.array(self._lengths)), np.array(self._symbols, np.int64), features)
        labels, lengths = (
            np.array([label for side in self._sides for label in side]),
            np.array([*map(len, self._sides)]),
        )
        return Grammar.of(labels, lengths, np.bincount(sides), rules.take(np.argsort(sides, kind="stable")))

    def _add(self, line: str) -> None:
        fields = [field.split() for field in _SEPARATOR.split(line)]
        if len(fields) < 3 or not fields[1]:
            raise ValueError("expected a rule such as `[X] ||| la [X,1] ||| the [X,1] ||| 0.5`")
        gaps = [_SOURCE_GAP.fullmatch(token) for token in fields[1]]
        names = [int(gap[2] or place) for place, gap in enumerate(filter(None, gaps), 1)]
        if fields[0] != ["[X]"] or any(gap and gap[1] != "X" for gap in gaps):
            raise ValueError("only Hiero rules, whose one category is [X], can be read; glue rules are built in")
        if len(names) > MAX_GAPS or len(names) == len(gaps) == 1:
            raise ValueError(f"a rule can have up to {MAX_GAPS} gaps, and its source cannot be one gap alone")
        slots = [_TARGET_GAP.fullmatch(token) if names else None for token in fields[2]]
        if sorted(int(slot[1]) for slot in slots if slot) != sorted(names) or len(set(names)) < len(names):
            raise ValueError("each gap of the source must occur once in the target")

        side = tuple(
            GAP if gap else self.source_ids.setdefault(token, len(self.source_ids) + 1)
            for token, gap in zip(fields[1], gaps, strict=True)
        )
        self._symbols.extend(
            FIRST_GAP - names.index(int(slot[1])) if slot else self.target_ids.setdefault(token, len(self.target_ids))
            for token, slot in zip(fields[2], slots, strict=True)
        )
        self._add_features(" ".join(fields[3]).replace(";", " ").split() if len(fields) > 3 else [])
        self._rule_sides.append(self._sides.setdefault(side, len(self._sides)))
        self._lengths.append(len(slots))

    def _add_features(self, fields: list[str]) -> None:
        unnamed = 0
        for field in fields:
            name, _, text = field.rpartition("=")
            if not name:
                name, unnamed = self._unnamed.format(unnamed), unnamed + 1
            value = _number(text)
            if name in self._weighted:
                self._cells.extend((len(self._lengths), self.columns.setdefault(name, len(self.columns))))
                self._values.append(value)
