"""From sentence pairs to a model, and its weights from a dev set."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from sgnmt_py.alignment.links import align
from sgnmt_py.alignment.pairs import Pair
from sgnmt_py.alignment.text import Text, tokenise_pairs, tokeniser
from sgnmt_py.arrays import Floats
from sgnmt_py.errors import InputError
from sgnmt_py.files import PathLike
from sgnmt_py.hiero import classes, extraction, forest
from sgnmt_py.hiero.corpus import Corpus
from sgnmt_py.hiero.decoder import Hiero
from sgnmt_py.hiero.language_model import table_of
from sgnmt_py.hiero.model import Model
from sgnmt_py.hiero.patterns import MAX_SPAN
from sgnmt_py.hiero.translation import Translation
from sgnmt_py.languages import base_language
from sgnmt_py.lm.kneser_ney import KneserNey, check_order
from sgnmt_py.lm.trie import Table
from sgnmt_py.lm.words import WordList
from sgnmt_py.tuning.loop import tune
from sgnmt_py.tuning.metric import Metric
from sgnmt_py.tuning.pool import Entry

ORDER, ROUNDS = 4, 4
MAX_NGRAMS = 16_000_000
# Rounded from tunings on Multi30k's German and French dev sets, and scaled so that a lattice and t5-small work well
# together there at about equal weights.
DEFAULT_WEIGHTS = {
    "lm": 0.65,
    "lm_unknown": -1.0,
    "words": 0.9,
    "glue": -0.25,
    "pass_through": -5.0,
    "translation": 1.1,
    "coherence": 1.5,
    "lexical_target": 0.05,
    "lexical_source": 0.8,
    "rule_count": 0.2,
    "source_count": 0.0,
    "rule_singleton": -2.0,
    "source_singleton": -2.0,
    "unaligned_target": 0.7,
    "unaligned_source": -0.8,
    "rules": -1.0,
    "gaps": -0.2,
    "swaps": -1.0,
    "class_lm": 0.6,
}
# BLEU does not care for the weights' scale, but a lattice's posteriors do. That of these features is held fixed.
_LOG_PROBABILITIES = ("lm", "translation", "lexical_target", "lexical_source")
_LIST_SIZE = 100
_TUNING_DENSITY = 100
Log = Callable[[str], None]


def train(
    pairs: Iterable[Pair],
    src_lang: str,
    trg_lang: str,
    tokenised: bool = False,
    alignments: Sequence[PathLike] = (),
    order: int = ORDER,
    log: Log = lambda _: None,
    max_ngrams: int = MAX_NGRAMS,
) -> Model:
    """A model with the default weights. Text that is `tokenised` is split at spaces. `alignments` are Pharaoh files."""
    check_order(order)
    source, target = tokenise_pairs(pairs, None, None) if tokenised else tokenise_pairs(pairs, src_lang, trg_lang)
    log(f"tokenised {len(source):,} pairs: {len(source.ids):,} and {len(target.ids):,} tokens")
    words, lm = _language_model(target, order, max_ngrams, log)
    class_model = classes.ClassModel.of(target, words)
    log(f"sorted the words into classes, with {len(class_model.class_lm) - 1:,} n-grams")
    links = align(source, target, alignments, lambda done: log(f"aligned {done:,} of {len(source):,} pairs"))
    corpus = Corpus.of(source, target, links, words.ids(target.words))
    log(f"indexed them, with {len(links.sources):,} links")
    weights = {name: DEFAULT_WEIGHTS[name] for name in (*forest.FEATURES, *extraction.FEATURES, classes.FEATURE)}
    languages = base_language(src_lang), base_language(trg_lang)
    return Model(corpus, lm, source.words, words.names, weights, MAX_SPAN, *languages, tokenised, classes=class_model)


def _language_model(text: Text, order: int, max_ngrams: int, log: Log) -> tuple[WordList, Table]:
    estimate = KneserNey(text, order, max_ngrams)
    model = estimate.model()
    log(estimate.summary)
    return model.words, table_of(model)


def tuned(
    model: Model, dev: Sequence[Pair], rounds: int = ROUNDS, threads: int | None = None, log: Log = lambda _: None
) -> Model:
    """A model from `train` with the weights that gave the best BLEU on these pairs, scored on the model's tokens."""
    dev = [pair for pair in dev if all(map(str.strip, pair))]
    tokenise = tokeniser(None if model.tokenised else model.trg_lang)
    if not dev:
        raise InputError("the dev set holds no sentence with a translation")
    metric = Metric([[" ".join(tokenise(target)) for _, target in dev]], tokenize="none")
    probabilities = np.isin(list(model.weights), _LOG_PROBABILITIES)
    scale = sum(DEFAULT_WEIGHTS[name] for name in _LOG_PROBABILITIES)

    def weighted(weights: Floats) -> Model:
        weights = weights * scale / (weights[probabilities].sum() or scale)
        return replace(model, weights=dict(zip(model.weights, weights.round(6).tolist(), strict=True)))

    def entries(translation: Translation) -> list[Entry]:
        return [(" ".join(each.words), each.features) for each in translation.nbest(_LIST_SIZE)]

    def decode(weights: Floats) -> list[list[Entry]]:
        decoder = Hiero(weighted(weights), density=_TUNING_DENSITY)
        lists = decoder.translate_all((source for source, _ in dev), entries, threads)
        return [[] if isinstance(each, InputError) else each for each in lists]

    best = tune(
        decode,
        list(model.weights.values()),
        metric,
        rounds=rounds,
        nonnegative=probabilities.tolist(),
        on_round=lambda done: log(f"tuning round {done.number}: BLEU {done.score:.2f} on the dev set's tokens"),
    )
    return weighted(best.weights)
