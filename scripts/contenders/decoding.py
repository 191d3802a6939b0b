"""Our decoder, set up by the options of `decode.py` and run through the Python API."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from contenders.generators import PROMPT
from contenders.task import Row, Task, Work

# Chosen on the validation set.
FST_WEIGHTS = (1, 2.36)
LIST_WEIGHTS = (1, 4, -1)
KENLM_WEIGHTS = (1, 0.3, -0.25)
NGRAMC_WEIGHTS = (1, 0.7, 0.1)

PLUG_IN = f"{Path(__file__).parents[2]}/predictors/length_model.py:LengthModel"
BEAM, TERMS = "--beam {beam}", "--constraints {folder}/terms"
PEERS_PROMPT = "--prompt " + shlex.quote(PROMPT.replace("{", "{{").replace("}", "}}"))
FROM_GERMAN = "--src_lang de --trg_lang en"
_LATTICES = "--fst_path {folder}/%d.fst.gz --trg_wmap {folder}/wmap"
_INPUTS = {
    "nmt": "--nmt_path {model} --device {device}",
    "cmem": f"--device {{device}} {TERMS}",
    "fst": _LATTICES,
    "ngramc": f"{_LATTICES} --fst_scale 3",
    "forced": "--trg_test {folder}/ref",
    "forcedlst": "--trg_test {folder}/lists",
    "kenlm": "--lm_path {data}/hiero-lattices/lm.de.arpa.gz",
    "wc": "",
    PLUG_IN: "--plugin_args ratio=1.6",
}


def ours(
    predictors: str, search: str = BEAM, weights: Sequence[float] = (), label: str = "", singly: bool = False
) -> Row:
    arguments = partial(_arguments, predictors.split(","), search, weights)
    command = None if singly else lambda task: ["decode", *arguments(task)]
    return Row(label or predictors, lambda task: _start(task, arguments(task), singly), command=command)


def decoder_only(label: str, search: str, predictors: str = "nmt", weights: Sequence[float] = ()) -> Row:
    """The option that comes last takes the place of the usual model's."""
    return ours(predictors, f"{search} --nmt_path {{llm}}", weights, label)


def memory(kind: str) -> Row:
    """A new memory does all the work of a trained one, on nearly the baseline's translations."""
    row = ours("cmem", f"{BEAM} --cmem_path {{folder}}/{kind}", label=f"cmem, {kind}")
    return row._replace(needs=partial(_save_new_memory, kind))


def given_memory() -> Row:
    def link(task: Task) -> None:
        if task.options.cmem_path:
            (task.folder / "given").symlink_to(task.options.cmem_path.resolve())
        else:
            _save_new_memory("shallow-copy", task)
            (task.folder / "given").symlink_to("shallow-copy")

    return ours("cmem", f"{BEAM} --cmem_path {{folder}}/given")._replace(needs=link)


def _arguments(predictors: list[str], search: str, weights: Sequence[float], task: Task) -> list[str]:
    weights = weights or [1] * len(predictors)
    template = " ".join([*map(_INPUTS.__getitem__, dict.fromkeys(predictors)), search])
    if task.options.length:
        template += " --split_sentences false"
        template += f" --plugin_args{'2' * (PLUG_IN in predictors)} length={{length}}"
        predictors, weights = [*predictors, f"{Path(__file__).with_name('fixed_length.py')}:FixedLength"], [*weights, 0]
    template += " --src_test {folder}/src --range {range} --threads {threads}"
    return ["--predictors", ",".join(predictors), "--weights", ",".join(map(str, weights)), *task.fill(template)]


def _start(task: Task, arguments: list[str], singly: bool) -> Work:
    from sgnmt_py.cli.assembly import build_decoder
    from sgnmt_py.cli.options import read_options
    from sgnmt_py.cli.source import open_source

    options = read_options(arguments)
    source = open_source(options)
    decoder = build_decoder(options, source)
    list(decoder.decode(source, (1, 1)))
    if singly:
        texts = task.read("src")
        return lambda: [result.text for text in texts for result in decoder.decode([text])]
    return lambda: [result.text for result in decoder.decode(source, options.range)]


def _save_new_memory(kind: str, task: Task) -> None:
    from sgnmt_py.neural import saved
    from sgnmt_py.neural.checkpoint import load_checkpoint
    from sgnmt_py.neural.memory.weights import with_new_memory

    base = load_checkpoint(task.options.model)
    manifest = saved.Manifest(kind, base=str(base.folder.resolve()), base_sha256=saved.fingerprint(base.folder))
    (task.folder / kind).mkdir(exist_ok=True)
    saved.save_model(task.folder / kind, with_new_memory(base.description, kind), manifest, base.folder)
