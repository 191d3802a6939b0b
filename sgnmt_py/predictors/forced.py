"""Forces a reference, so that the other predictors score it, or forces only the start of the output."""

import json
import operator
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import LineFile, PathLike, composed
from sgnmt_py.lattices.departure import check_inside
from sgnmt_py.lattices.labels import BOUNDARY_WORDS, ID, Labels, WordMap
from sgnmt_py.lattices.lattice import Automaton
from sgnmt_py.lattices.running_text import running_text
from sgnmt_py.lattices.spelling import token_of_id
from sgnmt_py.predictors.automaton import AutomatonScorer, limit_length
from sgnmt_py.predictors.contract import Job, Predictor, Scope, Scorer

_RECORDS_NAME = re.compile(r"(?i)\bjsonl(\.gz)?$")
_NO_REFERENCES = {
    re.compile(r"[0-9]+ \|\|\| "): "is an n-best list: use the predictor forcedlst",
    re.compile(r'\{"id": [0-9]+, "status": '): "holds the decoder's records: end its name in .jsonl",
}


class Forced(Predictor):
    """Scores 0 and forbids all else. With `prefix`, anything may follow the reference.

    A reference is raw text, a list of tokens as in `Hypothesis.tokens`, or a list of integer ids. A file has a text on
    each line, which is made of integer ids if `ids`; a `.jsonl` file has the decoder's own records.
    With `word_map`, those ids stand for its words.
    """

    name = "forced"
    restricts = True

    def __init__(
        self,
        references: PathLike | Iterable[str | Sequence[str] | Sequence[int]],
        prefix: bool = False,
        ids: bool = False,
        word_map: WordMap | None = None,
    ) -> None:
        self.inputs = LineFile(references) if isinstance(references, str | os.PathLike) else references
        self._records = isinstance(self.inputs, LineFile) and bool(_RECORDS_NAME.search(str(self.inputs)))
        if self._records and ids:
            raise SetupError(f"{self.inputs} holds records, whose tokens are not integer ids")
        if word_map is not None and not ids:
            raise SetupError("a word map has no effect unless the references are ids")
        self._prefix, self._ids, self._words = prefix, ids, Labels(word_map).word_map

    def scope(self, item: Any) -> Scope:
        """Tokens may come from the decoder, and then say how it took their source apart."""
        is_tokens = self._records or not isinstance(item, str)
        return Scope.LINE if is_tokens and not self._prefix else Scope.VERBATIM

    def pieces(self, line: int, item: Any) -> list[str]:
        """The reference's tokens by name, with any end tokens between its sentences."""
        return self.vocabulary.pieces(self._read(line, item))

    def _read(self, line: int, item: Any) -> list[int]:
        if isinstance(self.inputs, LineFile) and isinstance(item, str) and not self._records:
            for pattern, remedy in _NO_REFERENCES.items():
                if pattern.match(item):
                    raise SetupError(f"{self.inputs} {remedy}")
        try:
            return self._tokens(_best_tokens(item) if self._records and isinstance(item, str) else item)
        except InputError as error:
            place = f"{self.inputs}, line" if isinstance(self.inputs, LineFile) else "reference"
            raise InputError(f"{place} {line}: {error}") from None

    def prepare(self, job: Job, item: Any) -> Automaton:
        tokens = self._read(job.id, item)
        if self.vocabulary.eos in tokens:
            raise InputError(f"reference {job.id} holds the end token; leave it out")
        if job.lattice:
            check_inside(
                job.lattice.tokens, tokens if self._prefix else [*tokens, self.vocabulary.eos], self.vocabulary
            )
        length = len(tokens) + 1
        if self._prefix:
            job.extra_length += len(tokens)
        else:
            limit_length(job, length)
        return Automaton(
            offsets=np.append(np.arange(length + 1), length),
            labels=np.array([*tokens, self.vocabulary.eos], np.int64),
            targets=np.arange(1, length + 1),
            scores=np.zeros(length),
            finals=np.append(np.full(length, -np.inf), 0.0),
        )

    def scorer(self, prepared: Sequence[Automaton]) -> Scorer:
        return AutomatonScorer(prepared, open_ended=self._prefix)

    def _tokens(self, reference: Any) -> list[int]:
        vocabulary = self.vocabulary
        if isinstance(reference, str):
            if not self._ids:
                return vocabulary.encode(composed(reference))
            if not all(map(ID.fullmatch, reference.split())):
                raise InputError("the reference should be integer ids, but it is text")
            reference = list(map(int, reference.split()))
            if self._words:
                if missing := set(reference) - self._words.keys():
                    raise InputError(f"id {min(missing)} is not in the word map; give the map that made the references")
                words = [self._words[number] for number in reference if self._words[number] not in BOUNDARY_WORDS]
                return vocabulary.encode(running_text(words) if vocabulary.subwords else " ".join(words))
        try:
            return [
                vocabulary.token(each) if isinstance(each, str) else token_of_id(vocabulary, operator.index(each))
                for each in reference
            ]
        except (TypeError, UnicodeEncodeError):
            raise InputError("a reference is a text, a list of tokens or a list of integer ids") from None


def _best_tokens(line: str) -> list[Any]:
    try:
        tokens = json.loads(line)["hypotheses"][0]["tokens"]
    except (ValueError, LookupError, TypeError, RecursionError):
        tokens = None
    if not isinstance(tokens, list):
        raise InputError("this is not a record of the jsonl output with a hypothesis in it")
    return tokens
