"""Builds the decoder from the options."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from sgnmt_py.cli import left_out
from sgnmt_py.cli.builder import PredictorBuilder
from sgnmt_py.cli.copy_patterns import read_copy_patterns
from sgnmt_py.cli.declared.neural import NEURAL
from sgnmt_py.cli.declared.predictors import PLUGIN
from sgnmt_py.cli.options import Options
from sgnmt_py.cli.terms import build_constraints
from sgnmt_py.decoder import Decoder
from sgnmt_py.errors import SetupError
from sgnmt_py.predictors import plugins
from sgnmt_py.predictors.contract import Predictor
from sgnmt_py.search.exact import EXACT_SEARCHES
from sgnmt_py.search.settings import SearchOptions
from sgnmt_py.sentence import Sentence


def build_decoder(options: Options, source: Iterable[str | Sentence]) -> Decoder:
    predictors, keywords = decoder_parts(options, source, {})
    return Decoder(predictors, options.weights, **keywords)


def decoder_parts(
    options: Options, source: Iterable[str | Sentence], networks: dict[str, Predictor]
) -> tuple[list[Predictor], dict[str, Any]]:
    """A decoder's predictors and keywords. `networks` keeps the models that are loaded, for the next call."""
    builder = PredictorBuilder(options, networks)
    kinds = [name if name in builder.built_in else PLUGIN for name in options.predictors]
    for name, kind in zip(options.predictors, kinds, strict=True):
        if kind == PLUGIN and not plugins.exists(name):
            raise SetupError(left_out.explain_predictor(name, builder.built_in))
    options.refuse_inert(kinds + [f"output {name}" for name in options.outputs])
    if options.weights and len(options.weights) != len(kinds):
        raise SetupError(f"{len(kinds)} predictors need {len(kinds)} weights, but --weights has {len(options.weights)}")

    constraints = build_constraints(options, source)
    # Networks load late, so that a mistake in any other input shows at once. What goes by their languages comes last.
    order = sorted(range(len(kinds)), key=lambda index: (kinds[index] in ("nlm", "tm"), kinds[index] in NEURAL))
    built = {index: builder.build(options.predictors[index]) for index in order}
    builder.refuse_unread_prompts()
    return [built[index] for index in range(len(kinds))], {
        "constraints": constraints,
        "options": _search_options(options),
        "batch_size": options.batch_size,
        "threads": options.threads,
        "split_sentences": options.split_sentences,
        "copy": options.copy and options.postprocessing != "id",  # ids have no way to show what was copied
        "copy_patterns": _copy_patterns(options),
    }


def _search_options(options: Options) -> SearchOptions:
    given = {each.name: getattr(options, each.name) for each in fields(SearchOptions) if each.name != "search"}
    if options.decoder in EXACT_SEARCHES and options.beam == 0:  # SGNMT's way to ask for exactness
        given["beam"] = None
    return SearchOptions(search=options.decoder, **given)


def _copy_patterns(options: Options) -> list[str]:
    if not options.copy_patterns:
        return []
    if options.postprocessing == "id":
        raise SetupError("--copy_patterns has no effect with --postprocessing id, which copies nothing: drop one")
    return read_copy_patterns(options.copy_patterns)
