"""The decoder: predictors, weights and a search, applied to a stream of sentences."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sgnmt_py.documents.markup import Markup
from sgnmt_py.documents.translator import Translator
from sgnmt_py.errors import SetupError
from sgnmt_py.predictors.contract import Predictor
from sgnmt_py.runtime.cluster import Cluster
from sgnmt_py.runtime.feed import Feed, Line
from sgnmt_py.runtime.scheduler import OnDone, Scheduler, run_on_cluster
from sgnmt_py.runtime.searcher import Searcher
from sgnmt_py.runtime.set_up import bound, checked_weights, numbered_labels, search_settings, shared_vocabulary
from sgnmt_py.search.settings import SearchOptions
from sgnmt_py.sentence import Result, Sentence


class Decoder:
    """Searches for the translations with the best weighted sum of the predictors' scores.

    The keywords are the command line's options of the same names, and have the same defaults. Those of
    `SearchOptions`, such as `beam`, can be given one by one or together as `options`. `constraints` is a `Constraints`
    object, which takes no weight.
    """

    def __init__(
        self,
        predictors: Sequence[Predictor],
        weights: Sequence[float] | None = None,
        *,
        constraints: Predictor | None = None,
        options: SearchOptions | None = None,
        batch_size: int | None = None,
        threads: int | None = None,
        split_sentences: bool = True,
        copy: bool = True,
        copy_patterns: Sequence[str] = (),
        **search_options: Any,
    ) -> None:
        if not isinstance(predictors, Sequence) or not all(isinstance(each, Predictor) for each in predictors):
            raise SetupError("the predictors are a list of objects, as in Decoder([Nmt(), WordCount()])")
        weights = checked_weights(predictors, weights)
        for name, value in (("batch_size", batch_size), ("threads", threads)):
            if value is not None and value < 1:
                raise SetupError(f"{name} must be above 0, not {value}")
        if copy_patterns and not copy:
            raise SetupError("patterns to copy have no effect while copying is off: drop one of them")

        # Results list the total of each weighted predictor, and that of the constraints only if they pay a bonus.
        has_bonus = bool(getattr(constraints, "bonus", 0))
        listed = len(predictors) + has_bonus
        if constraints:
            predictors = [*predictors, constraints]
            weights = [*weights, 1.0]
        labels = numbered_labels(predictors)[:listed]
        self.weights = dict(zip(labels, weights, strict=False))
        options = replace(options or SearchOptions(), **search_options)
        self.settings = search_settings(options, predictors)
        self.vocabulary = shared_vocabulary(predictors)
        self.predictors = [bound(predictor, self.vocabulary) for predictor in predictors]

        self._searcher = _searcher(self.predictors, weights, labels, options)
        if constraints and constraints.has_banks and not has_bonus and options.search is None:
            self._searcher.if_unconstrained = _searcher(self.predictors[:listed], weights[:listed], labels, options)
        markup = Markup(copy_patterns) if copy else None
        self._translator = Translator(self._searcher, labels, split_sentences, markup)
        self._scheduler = Scheduler(self._translator.translate, self._searcher, threads, batch_size)

    def decode(
        self, sentences: Iterable[str | Sentence], span: tuple[int, int] | None = None
    ) -> Generator[Result, None, None]:
        """One result for each sentence, in order, or for lines `span[0]` to `span[1]`, counted from 1."""
        return self.decode_feed(self.feed(sentences, span))

    def feed(self, sentences: Iterable[str | Sentence], span: tuple[int, int] | None = None) -> Feed:
        context = max(predictor.context_sentences for predictor in self.predictors)
        return Feed(sentences, [predictor.inputs for predictor in self.predictors], span, context)

    def decode_feed(
        self, feed: Feed, on_done: OnDone = lambda count: None, cluster: Cluster | None = None
    ) -> Generator[Result, None, None]:
        """A cluster's workers run `decode_lines`."""
        return run_on_cluster(cluster, feed, on_done) if cluster else self._scheduler.run(feed, on_done)

    def decode_lines(self, lines: list[Line]) -> list[Result]:
        return list(self._scheduler.run_windows([lines]))


def _searcher(
    predictors: Sequence[Predictor], weights: Sequence[float], labels: list[str], options: SearchOptions
) -> Searcher:
    searcher = Searcher(predictors, np.array(weights), labels, search_settings(options, predictors))
    without_abstainers = search_settings(options, [each for each in predictors if not each.may_abstain])
    if without_abstainers != searcher.settings:
        unsteered = np.where([each.may_abstain for each in predictors], 0.0, weights)
        searcher.if_abstained = Searcher(predictors, unsteered, labels, without_abstainers)
    return searcher
