"""Has a neural model read a corpus, and learns where the two differ."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sgnmt_py.alignment.pairs import Pair
from sgnmt_py.arrays import Int32s, Ints, offsets_of
from sgnmt_py.errors import InputError
from sgnmt_py.hashing import table_size
from sgnmt_py.predictors.contract import Job
from sgnmt_py.predictors.nmt import Nmt
from sgnmt_py.predictors.residual.features import STEP, Readings, Singles, Steps, learn
from sgnmt_py.read_ahead import read_ahead
from sgnmt_py.sentence import Sentence
from sgnmt_py.workers import Workers, available_cores

MOST_TOKENS = 1_200_000  # of translations that the model reads, which bounds the time and the table
_RIVALS = 8
_FEATURES_FOR_A_TOKEN = 6  # about how many new ones it brings
_WINDOW = 4096  # pairs that are sorted by length together, and after which progress is reported
_BATCH = 128


class _Example(NamedTuple):
    prepared: Any  # as the model takes its source
    source: list[int]
    target: list[int]


def learned_weights(nmt: Nmt, shuffled: Iterable[Pair], threads: int | None, log: Callable[[str], None]) -> Steps:
    examples = list(_sample(nmt, shuffled))
    tokens = sum(len(example.target) for example in examples)
    weights = np.zeros(table_size(_FEATURES_FOR_A_TOKEN * tokens), np.float32)
    energies = np.zeros_like(weights)
    cores = threads or available_cores()
    workers = Workers(min(cores, nmt.most_workers), cores)

    def submit(start: int) -> list[Any]:
        window = sorted(examples[start : start + _WINDOW], key=lambda example: -len(example.target))
        return [workers.submit(partial(_read, nmt, window[at : at + _BATCH])) for at in range(0, len(window), _BATCH)]

    done = 0
    with closing(read_ahead(range(0, len(examples), _WINDOW), submit, ahead=1)) as windows:
        for batches in windows:
            readings = _joined(batches)
            count = len(readings.source_offsets) - 1
            learn(weights, energies, readings, np.random.default_rng(done).permutation(count))
            done += count
            log(f"the neural model has read {done:,} of {len(examples):,} pairs")
    return np.rint(weights / STEP).clip(-(2**15), 2**15 - 1).astype(np.int16)


def _sample(nmt: Nmt, shuffled: Iterable[Pair]) -> Iterator[_Example]:
    """As many as there is room for. A pair that is too long for the model is passed over."""
    room = MOST_TOKENS
    for source, target in shuffled:
        with suppress(InputError):
            job = Job(0, Sentence(source), 0)
            prepared = nmt.prepare(job, None)
            tokens = [*nmt.pieces.encode(target), nmt.pieces.eos]
            if len(tokens) <= job.length_cap:
                yield _Example(prepared, nmt.pieces.source_pieces(source), tokens)
                room -= len(tokens)
        if room <= 0:
            return


class _Batch(NamedTuple):
    examples: Sequence[_Example]
    targets: Ints
    rivals: Int32s
    probabilities: Singles


def _read(nmt: Nmt, examples: Sequence[_Example]) -> _Batch:
    """The model's likeliest tokens before each token of the translations."""
    lengths = np.array([len(example.target) for example in examples])
    firsts = offsets_of(lengths)[:-1]
    targets = np.fromiter(chain.from_iterable(example.target for example in examples), np.int64)
    rivals = np.full((len(targets), _RIVALS), -1, np.int32)
    probabilities = np.zeros(rivals.shape, np.float32)
    scorer = nmt.scorer([example.prepared for example in examples])
    states = scorer.start()
    for position in range(lengths.max()):
        places = firsts[lengths > position] + position
        if position:
            states = scorer.advance(states[: len(places)], targets[places - 1])  # the longest come first
        best = scorer.propose(states, _RIVALS)
        ranks = np.arange(len(best.rows)) - np.searchsorted(best.rows, best.rows)
        kept = ranks < _RIVALS
        cells = places[best.rows[kept]], ranks[kept]
        rivals[cells] = best.tokens[kept]
        probabilities[cells] = np.exp(best.scores[kept])
    return _Batch(examples, nmt.pieces.as_pieces(targets), rivals, probabilities)


def _joined(batches: Sequence[_Batch]) -> Readings:
    examples = [example for batch in batches for example in batch.examples]
    return Readings(
        np.fromiter(chain.from_iterable(example.source for example in examples), np.int64),
        offsets_of([len(example.source) for example in examples]),
        np.concatenate([batch.targets for batch in batches]),
        offsets_of([len(example.target) for example in examples]),
        np.concatenate([batch.rivals for batch in batches]),
        np.concatenate([batch.probabilities for batch in batches]),
    )
