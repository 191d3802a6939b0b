"""`sgnmt constraints`: simulate users' constraints, or make them from the source."""

import argparse
import os
import sys
from contextlib import ExitStack
from itertools import zip_longest
from random import Random

from sgnmt_py.alignment.pairs import Pair, read_pairs
from sgnmt_py.cli.parser import Parser
from sgnmt_py.constraints.scenarios import CONSTRAINTS, WordTable, noise_rate, rarest, word_counts
from sgnmt_py.errors import SetupError
from sgnmt_py.files import STANDARD_STREAM, read_lines
from sgnmt_py.saving import FileDraft

_PAPER_NOISE_RATE = 0.6


def _parser() -> Parser:
    parser = Parser(
        prog="sgnmt constraints",
        description="Write a line of tab-separated words for each sentence, for --constraints. perfect: the rarest "
        "words of the reference. noisy: those, with some replaced by other translations of their source words that "
        "the reference lacks. auto: the best translations of the rarest source words. fuzzy: the rarest "
        "words that the translations of similar training sentences make likely.",
    )
    add = parser.add_argument
    add("--scenario", required=True, choices=("perfect", "noisy", "auto", "fuzzy"))
    add("--src_test", metavar="FILE", help="the sentences to write constraints for")
    add("--trg_test", metavar="FILE", help="their references; for auto and fuzzy they only give the noise rate")
    add("--count", type=int, default=CONSTRAINTS, help=f"constraints for each sentence (default: {CONSTRAINTS})")
    add("--noise_rate", type=float, help=f"the chance that each is replaced (default: {_PAPER_NOISE_RATE})")
    add("--noise_count", type=int, help="replace exactly this many")
    add("--seed", type=int, help="for the noise (default: 1)")
    add("--src_train", metavar="FILE", help="the corpus to align or to match; or both sides, as columns or TMX")
    add("--trg_train", metavar="FILE", help="its translations, which say what is rare (default: the references do)")
    add("--src_lang", default="en", help="for tokenising that corpus (default: en)")
    add("--trg_lang", default="de", help="(default: de)")
    add(
        "--alignments",
        nargs="+",
        default=(),
        metavar="FILE",
        help="one or two Pharaoh files, in place of the built-in aligner",
    )
    add("--save_word_table", metavar="FILE", help="keep the table, for --word_table and decode's --auto_constraints")
    add("--word_table", metavar="FILE", help="a saved table, in place of aligning")
    add("--output_path", default=STANDARD_STREAM, metavar="FILE", help="default: standard output")
    return parser


def _check(options: argparse.Namespace) -> None:
    scenario, noise = options.scenario, (options.noise_rate, options.noise_count)
    has_table = scenario in ("noisy", "auto")
    aligns = has_table and not options.word_table
    refusals = {
        f"--count must be 1 or more, not {options.count}": options.count < 1,
        "--noise_rate must be from 0 to 1": not 0 <= (options.noise_rate or 0) <= 1,
        "--noise_count must be from 0 to --count": not 0 <= (options.noise_count or 0) <= options.count,
        "give --noise_rate or --noise_count, not both": None not in noise,
        "--noise_rate, --noise_count and --seed have no effect unless the scenario is noisy": (
            scenario != "noisy" and (*noise, options.seed) != (None, None, None)
        ),
        f"the {scenario} scenario needs the references: give --trg_test": (
            scenario in ("perfect", "noisy") and not options.trg_test
        ),
        f"the {scenario} scenario needs the source: give --src_test": scenario != "perfect" and not options.src_test,
        f"the {scenario} scenario needs --word_table, or --src_train and --trg_train to make one from": (
            aligns and not options.src_train
        ),
        "the fuzzy scenario needs pairs to match: give --src_train": scenario == "fuzzy" and not options.src_train,
        f"--word_table has no effect in the {scenario} scenario": not has_table and options.word_table,
        "--alignments and --save_word_table have no effect unless a word table is made": (
            not aligns and (options.alignments or options.save_word_table)
        ),
        "--save_word_table and --output_path must differ": (
            options.save_word_table
            and os.path.realpath(options.save_word_table) == os.path.realpath(options.output_path)
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise SetupError(message)


def _sides(source: str | None, target: str | None) -> list[Pair]:
    """Each line of either file is kept, blank ones too, so that the output has as many."""
    sources, targets = (list(read_lines(path)) if path else [] for path in (source, target))
    common = min(len(sources), len(targets))
    if source and target and "".join(sources[common:] + targets[common:]).strip():
        raise SetupError(f"{source} has {len(sources):,} lines and {target} has {len(targets):,}; they must match")
    return list(zip_longest(sources, targets, fillvalue=""))[: len(sources or targets)]


def _word_table(options: argparse.Namespace, corpus: list[Pair], draft: FileDraft | None) -> WordTable:
    if options.word_table:
        return WordTable.read(options.word_table, options.count)
    table = WordTable.aligned(corpus, (options.src_lang, options.trg_lang), options.alignments, options.count)
    if draft:
        draft.write(map(str.encode, table.lines()))
    return table


def _fuzzy(corpus: list[Pair], sources: list[str], count: int) -> list[list[str]]:
    from sgnmt_py.predictors.tm.hints import fuzzy_hints
    from sgnmt_py.predictors.tm.memory import Memory

    memory = Memory()
    memory.add(corpus)
    counts = word_counts(target for _, target in corpus)
    return [fuzzy_hints(source, memory, counts, count) for source in sources]


def run(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    _check(options)
    named = [options.src_test, options.trg_test, options.src_train, options.trg_train, options.word_table]
    inputs = [*filter(None, named), *options.alignments]
    with ExitStack() as stack:
        output = stack.enter_context(FileDraft(options.output_path, "--output_path", inputs))
        table_draft = None
        if options.save_word_table:
            table_draft = stack.enter_context(FileDraft(options.save_word_table, "--save_word_table", inputs))
        pairs = _sides(options.src_test, options.trg_test)
        lists = _constraints(options, pairs, table_draft)
        output.write(("\t".join(words) + "\n").encode() for words in lists)
        for draft in filter(None, (table_draft, output)):
            draft.swap_in()
    summary = f"{sum(map(len, lists)):,} constraints for {len(lists):,} sentences"
    if options.trg_test:
        summary += f", of which {noise_rate(lists, [reference for _, reference in pairs]):.1%} are not in the reference"
    print(summary, file=sys.stderr)
    return 0


def _constraints(options: argparse.Namespace, pairs: list[Pair], table_draft: FileDraft | None) -> list[list[str]]:
    if options.src_train:
        corpus = read_pairs(options.src_train, options.trg_train, options.src_lang, options.trg_lang)
    else:
        corpus = _sides(None, options.trg_train) or pairs

    if options.scenario == "auto":
        table = _word_table(options, corpus, table_draft)
        lists = [table.automatic(source) for source, _ in pairs]
    elif options.scenario == "fuzzy":
        lists = _fuzzy(corpus, [source for source, _ in pairs], options.count)
    else:
        counts = word_counts(target for _, target in corpus)
        lists = [rarest(reference, counts, options.count) for _, reference in pairs]
    if options.scenario == "noisy":
        table = _word_table(options, corpus, table_draft)
        random = Random(1 if options.seed is None else options.seed)
        rate = _PAPER_NOISE_RATE if options.noise_rate is None else options.noise_rate
        for number, (words, pair) in enumerate(zip(lists, pairs, strict=True)):
            wrong = sum(random.random() < rate for _ in words) if options.noise_count is None else options.noise_count
            lists[number] = table.with_mistakes(words, wrong, *pair, random)
    return lists
