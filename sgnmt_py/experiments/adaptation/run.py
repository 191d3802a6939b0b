"""The steps of adaptation: train Hiero, tune it, learn the residual model, choose the system, and save it."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np

from sgnmt_py.alignment.pairs import Pair
from sgnmt_py.alignment.shifts import check_not_shifted
from sgnmt_py.decoder import Decoder
from sgnmt_py.documents.masked_pairs import masked_pair
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.experiments.adaptation.folder import CONFIG, RESIDUAL, Folder
from sgnmt_py.experiments.adaptation.held_out import draw_dev_set, training_pairs
from sgnmt_py.experiments.adaptation.recipe import Parts, Recipe, best_recipe, fast_hiero
from sgnmt_py.experiments.bootstrap import estimate
from sgnmt_py.experiments.corpus import Corpus
from sgnmt_py.files import PathLike
from sgnmt_py.hiero.training import Log, train, tuned
from sgnmt_py.predictors.nmt import Nmt
from sgnmt_py.predictors.residual.predictor import learned_file
from sgnmt_py.predictors.tm import Tm
from sgnmt_py.predictors.tm.memory import checked_pairs
from sgnmt_py.tuning.metric import Metric

_HIERO_ROUNDS = 2
_BLEU_ORDER = 4
_LEAST_LENGTH = 0.75  # of the reference's, in characters


@dataclass(frozen=True)
class Gain:
    """The neural model's score on the dev set, that of the adapted system, and the paired bootstrap's p-value."""

    metric: str
    sentences: int
    before: float
    after: float
    p_value: float

    def __str__(self) -> str:
        return (
            f"{self.metric} {self.before:.1f} -> {self.after:.1f} ({self.after - self.before:+.1f}, "
            f"p = {self.p_value:.3f}) on the {self.sentences:,} sentences that it was tuned on"
        )


@dataclass(frozen=True)
class Adaptation:
    config_file: str
    recipe: Recipe
    gain: Gain
    decoder: Decoder = field(repr=False)


def adapt(
    pairs: Iterable[Pair],
    src_lang: str,
    trg_lang: str,
    out: PathLike,
    dev: Iterable[Pair] | None = None,
    *,
    nmt_path: PathLike | None = None,
    metric: str | None = None,
    threads: int | None = None,
    log: Log = lambda _: None,
    inputs: Iterable[str] = (),
) -> Adaptation:
    """Build the system that translates `dev` best, and save it in the folder `out`. A stopped run is taken up again.

    Without `dev`, some of the pairs are held out until the system is chosen. `inputs` are files not to be overwritten.
    """
    with Folder(os.fspath(out), inputs) as folder:
        every_pair = _usable(pairs, "corpus")
        if dev is None and nmt_path and os.path.isdir(nmt_path):
            log("note: if this model was fine-tuned on these pairs, it knows those that are held out; give a dev set")
        dev = draw_dev_set(every_pair) if dev is None else _usable(dev, "dev set")
        training = training_pairs(every_pair, dev)
        scorer = _metric([target for _, target in dev], metric)
        nmt = Nmt(nmt_path, src_lang, trg_lang)
        neural = {"nmt_path": os.path.abspath(nmt.path) if os.path.exists(nmt.path) else nmt.path}
        neural |= {"src_lang": src_lang, "trg_lang": trg_lang}
        if folder.resume(_fingerprint(training, dev, [*neural.values(), *_file_times(nmt.path)])):
            log("taking up a run that was stopped")

        log(f"step 1 of 5: training Hiero on {len(training):,} pairs")
        model = folder.model_once("trained", partial(train, map(masked_pair, training), src_lang, trg_lang, log=log))
        log(f"step 2 of 5: tuning Hiero on {len(dev):,} pairs")
        masked_dev = list(map(masked_pair, dev))
        weights = folder.once("tuned", lambda: tuned(model, masked_dev, _HIERO_ROUNDS, threads, log).weights)
        model = replace(model, weights=weights)

        log("step 3 of 5: learning where the pairs differ from the neural model")
        residual_path = folder.residual_once(partial(learned_file, nmt, training, threads, log, masked_pair))

        log("step 4 of 5: choosing the system")
        tm = Tm(training)  # as written, so that an exact match has its own placeholders
        recipe, gain = _choose(dev, scorer, Parts(nmt, tm, fast_hiero(model), residual_path, threads), folder, log)

        log("step 5 of 5: saving it")
        if len(training) < len(every_pair):
            log("training Hiero again, with the held-out pairs put back")
            model = replace(train(map(masked_pair, every_pair), src_lang, trg_lang, log=log), weights=weights)
            tm = Tm(every_pair)
        folder.finish(model, every_pair, recipe.config() | neural, {"pairs": len(every_pair), "gain": asdict(gain)})
    system = recipe.system(Parts(nmt, tm, fast_hiero(model), os.path.join(out, RESIDUAL), threads))
    return Adaptation(os.path.join(out, CONFIG), recipe, gain, system.decoder())


def _usable(pairs: Iterable[Pair], name: str) -> list[Pair]:
    """Those with text on both sides, each side on one line."""
    usable = [
        (" ".join(source.splitlines()), target)
        for source, target in checked_pairs(pairs)
        if source.strip() and target.strip()
    ]
    if not usable:
        raise SetupError(f"the {name} holds no sentence with a translation")
    sources, targets = np.array([(len(source), len(target)) for source, target in usable]).T
    try:
        check_not_shifted(sources, targets, f"the {name}")  # or the saved memory would be refused when it is read
    except InputError as error:
        raise SetupError(str(error)) from None
    return usable


def _metric(references: list[str], name: str | None) -> Metric:
    """BLEU cannot tell translations apart that are too short for its n-grams, or are written without spaces."""
    usual_words = median(len(reference.split()) for reference in references)
    return Metric([references], name or ("bleu" if usual_words >= _BLEU_ORDER else "chrf"))


def _file_times(model: str) -> list[int]:
    """They show that a model was trained further in its folder. A name on the hub has none."""
    return sorted(file.stat().st_mtime_ns for file in Path(model).glob("*"))


def _fingerprint(*parts: Sequence[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        for item in (len(part), *part):
            digest.update(json.dumps(item).encode())
    return digest.hexdigest()


def _is_short(translation: str, reference: str) -> bool:
    return len(translation) < _LEAST_LENGTH * len(reference)


def _choose(dev: Sequence[Pair], metric: Metric, parts: Parts, folder: Folder, log: Log) -> tuple[Recipe, Gain]:
    sources, targets = zip(*dev, strict=True)
    corpus = Corpus(sources, [targets], on_failure=lambda line, cause: log(f"dev pair {line} fails: {cause}"))
    parts.hiero.lattice_of = cache(parts.hiero.lattice_of)  # every trial asks for the same ones

    @cache
    def translations(recipe: Recipe | None) -> list[str]:
        name = str(recipe or "nmt alone")
        system = recipe.system(parts) if recipe else Recipe().system(parts).part([0])
        texts = folder.once(name, lambda: corpus.decode(system).texts)
        short = sum(map(_is_short, texts, targets))
        log(f"{metric.name} {metric.corpus_score(texts):5.2f}, {short} too short:  {name}")
        return texts

    def merit(recipe: Recipe) -> float:
        """A corpus's score hardly minds a few lost clauses, so a translation that is too short counts for nothing."""
        pairs = zip(translations(recipe), targets, strict=True)
        return metric.corpus_score(["" if _is_short(*pair) else pair[0] for pair in pairs])

    before = estimate(metric, translations(None))
    recipe = best_recipe(merit, len(dev))
    after = estimate(metric, translations(recipe))
    return recipe, Gain(metric.name, metric.sentences, before.score, after.score, after.p_against(before))
