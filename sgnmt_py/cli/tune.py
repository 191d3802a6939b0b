"""`sgnmt tune`: fit the weights to a dev set, and write them as a config file."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sgnmt_py.cli.evaluate import shared_length
from sgnmt_py.cli.experiment import Experiment, experiment_parser
from sgnmt_py.cli.fingerprint import named_inputs, plugin_files
from sgnmt_py.cli.mbr import add_choice_options, expected_scores, system_names
from sgnmt_py.cli.options import Options, base_name
from sgnmt_py.errors import SetupError
from sgnmt_py.files import read_lines
from sgnmt_py.saving import FileDraft

if TYPE_CHECKING:
    from sgnmt_py.experiments.corpus import System
    from sgnmt_py.experiments.weights import Trial

# What belongs to the dev set or to this run, and not to the system.
_NOT_SAVED = (
    "src_test range input_method fst_path trg_wmap trg_test ngramc_path constraints "
    "config_file threads batch_size device verbosity"
)
_PLUGIN_FILE = r"^(.+\.py)(?=:)"


class _Tuned(NamedTuple):
    summary: str
    config: dict[str, Any]
    any_failed: bool = False


def run(argv: list[str]) -> int:
    parser = experiment_parser("tune", "Fit the predictors' weights and the lattice scale to a dev set.")
    add = parser.add_argument
    add("--out", default="-", metavar="FILE", help="the YAML for --config_file (default: standard output)")
    add("--metric", default="bleu", metavar="NAME", help="bleu (default), chrf or file.py:function")
    add("--systems", nargs="+", metavar="FILE", help="fit `sgnmt mbr`'s weights for these outputs, and decode nothing")
    add("--rounds", type=int, default=4, metavar="N", help="the most rounds of optimising and decoding (default: 4)")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    own, _ = parser.parse_known_args(argv)
    if own.rounds < 1 or own.seed < 0:
        parser.error("--rounds must be 1 or more, and --seed 0 or more")
    if own.tokenize and own.metric != "bleu":
        parser.error("--tokenize affects only bleu: leave it out")
    if own.systems:
        add_choice_options(parser, own.metric)
        own = parser.parse_args(argv)
        inputs = [*own.systems, *own.ref, *filter(None, [own.src_test]), *plugin_files(own.mbr_metric)]
        return _write(own, inputs, partial(_tune_systems, own))
    experiment = Experiment(parser, argv)
    if len(experiment.options.predictors) < 2:
        raise SetupError("one predictor has no weight to tune: give several, as in --predictors nmt,wc")
    experiment.refuse_output_options()
    return _write(own, experiment.inputs(), partial(_tune, experiment))


def _write(own: Namespace, inputs: list[str], tune: Callable[[], _Tuned]) -> int:
    import yaml

    with FileDraft(own.out, "--out", [*inputs, *plugin_files(own.metric)]) as draft:
        with redirect_stdout(sys.stderr):  # what a plug-in prints must not enter the YAML
            tuned = tune()
        # In ASCII, as reading would compose the accents of a file's name. A long path stays on its line.
        config = {name: _text(value) for name, value in tuned.config.items()}
        draft.write([f"# {tuned.summary}\n{yaml.safe_dump(config, sort_keys=False, width=sys.maxsize)}".encode()])
        draft.swap_in()
    return 1 if tuned.any_failed else 0


def _tune_systems(own: Namespace) -> _Tuned:
    from sgnmt_py.experiments.corpus_metric import corpus_metric
    from sgnmt_py.experiments.systems import choice, tune_weights

    if len(own.systems) < 2:
        raise SetupError("one system has no weight to tune: give several files after --systems")
    sentences = list(expected_scores(own.systems, own))
    even = [choice(each, [1.0] * len(own.systems)) for each in sentences]
    files = {path: list(read_lines(path)) for path in [*own.ref, *filter(None, [own.src_test])]}
    count = shared_length({own.systems[0]: even} | files)
    sources = files[own.src_test][:count] if own.src_test else None
    metric = corpus_metric(own.metric, [files[path][:count] for path in own.ref], sources, own.tokenize)
    best = tune_weights(sentences[:count], metric, own.rounds, own.seed)
    summary = _summary(own.metric, metric.corpus_score(even[:count]), best.score, count)
    print(summary, file=sys.stderr)
    config = {
        "systems": system_names(own.systems),
        "weights": best.weights.round(4).tolist(),
        "mbr_metric": _absolute_in_list(_PLUGIN_FILE, own.mbr_metric),
    }
    return _Tuned(summary, config | ({"temperature": own.temperature} if own.temperature else {}))


def _summary(metric: str, before: float, after: float, sentences: int) -> str:
    change = f"from {_figure(metric, before)} to {_figure(metric, after)}"
    return f"{_name(metric)} went {change} on {sentences} dev sentences"


def _figure(metric: str, score: float) -> str:
    """A plug-in's scale is its own."""
    return f"{score:#.4g}" if plugin_files(metric) else f"{score:.2f}"


def _name(metric: str) -> str:
    return metric.rpartition(":")[2]


def _tune(experiment: Experiment) -> _Tuned:
    own, options = experiment.own, experiment.options
    corpus, system = experiment.corpus(), experiment.system(options)

    from sgnmt_py.experiments.weights import tune_system

    scores = []

    def report(trial: "Trial") -> None:
        scores.append(trial.score)
        tuned = " ".join(f"--{name} {_text(value)}" for name, value in _tuned(trial, system, options).items())
        experiment.say(f"{_name(own.metric)} {_figure(own.metric, trial.score)}  {tuned}")

    best = tune_system(system, corpus, own.metric, rounds=own.rounds, seed=own.seed, on_trial=report)
    summary = _summary(own.metric, scores[0], best.score, len(corpus.lines))
    experiment.say(summary)
    return _Tuned(summary, _described(options, system) | _tuned(best, system, options), bool(corpus.failed))


def _described(options: Options, system: "System") -> dict[str, Any]:
    """The system, in a way that holds from any working folder and on top of another system's options."""
    given = options.given | {name: _absolute(path) for name, path in named_inputs(options).items()}
    given["predictors"] = [_absolute_in_list(_PLUGIN_FILE, name) for name in options.predictors]
    if "nmt" in options.predictors:
        translator: Any = system.predictors[options.predictors.index("nmt")]
        given.setdefault("nmt_path", translator.path)
    for name in (name for name in given if name.startswith("plugin_args")):
        given[name] = _absolute_in_list(r"(?<=path=)([^,]+)", given[name])
    return {name: value for name, value in given.items() if base_name(name) not in _NOT_SAVED.split()}


def _absolute(path: str) -> str:
    """What is not on the disk is a name on the hub."""
    return str(Path(path).absolute()) if os.path.exists(path) else path


def _absolute_in_list(pattern: str, text: str) -> str:
    return text if "," in os.getcwd() else re.sub(pattern, lambda path: _absolute(path[0]), text)


def _tuned(trial: "Trial", system: "System", options: Options) -> dict[str, Any]:
    from sgnmt_py.experiments.corpus import reads_lattices

    tuned: dict[str, Any] = {"weights": list(trial.weights)}
    if set(trial.sharpenings) != {1}:
        pairs = zip(system.predictors, trial.sharpenings, strict=True)
        for use, sharpening in enumerate((sharpening for each, sharpening in pairs if reads_lattices(each)), 1):
            tuned[f"fst_scale{use if use > 1 else ''}"] = options.nth("fst_scale", use) * sharpening
    return tuned


def _text(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value
