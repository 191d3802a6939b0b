"""`sgnmt evaluate`: score translations against references, and check them against their source and its terms."""

import argparse
import json
import sys
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING

from sgnmt_py.cli.copy_patterns import read_copy_patterns
from sgnmt_py.cli.parser import Parser
from sgnmt_py.cli.terms import no_terms_warning
from sgnmt_py.constraints.glossary import Glossary
from sgnmt_py.constraints.inputs import SourceFile, required_of
from sgnmt_py.constraints.phrases import parse_constraints
from sgnmt_py.constraints.terms import TERM_FORMS, terms_in
from sgnmt_py.errors import SetupError
from sgnmt_py.files import printable, read_lines
from sgnmt_py.sentence import Sentence

if TYPE_CHECKING:
    from sgnmt_py.documents.markup import Markup
    from sgnmt_py.experiments.checks import Finding
    from sgnmt_py.experiments.metrics import Scores
    from sgnmt_py.experiments.term_checks import Demands

_METRICS = ("bleu", "chrf", "ter")
_SOURCE_CHECKS = ("placeholder", "tag", "number", "omission")
_FINDINGS_SHOWN = 20


def _parser() -> Parser:
    parser = Parser(
        prog="sgnmt evaluate",
        description="Score translations: BLEU, chrF, TER and term use. Each output after the first is compared with "
        "the first by paired bootstrap resampling. With the source, list the lines that lose a placeholder, tag, "
        "number, term or part of their text.",
    )
    add = parser.add_argument
    add("outputs", nargs="+", metavar="OUTPUT", help="translations, one on each line; - is standard input")
    add("--reference", "--trg_test", "-r", action="append", default=[], metavar="FILE", help="repeat for several")
    add("--src_test", metavar="FILE", help="the source, to check against; it may have constraints of its own")
    add("--constraints", nargs="?", const="", metavar="FILE", help="tab-separated phrases, as for decode.py")
    add("--glossary", metavar="FILE", help="a termbase, as for decode.py")
    add("--term_forms", choices=TERM_FORMS, help="which forms of a termbase's terms count; default inflected")
    add("--src_lang", metavar="CODE", help="for the termbase, lemmas and sentences (default: the termbase's first)")
    add("--trg_lang", metavar="CODE", help="(default: its second)")
    add("--copy_patterns", metavar="FILE", help="regular expressions for further placeholders, as for decode.py")
    add("--metrics", help=f"a comma-separated choice; default {','.join(_METRICS)}")
    add_tokenize(parser)
    add("--json", action="store_true", help="print JSON, which lists every finding")
    return parser


def add_tokenize(parser: Parser) -> None:
    choices = ("13a", "intl", "zh", "char", "none")
    parser.add_argument("--tokenize", choices=choices, help="BLEU's tokeniser, such as zh for Chinese; default 13a")


def run(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    metrics = [name.strip().lower() for name in options.metrics.split(",")] if options.metrics else _METRICS
    refusals = {
        f"choose --metrics from {', '.join(_METRICS)}": not set(metrics) <= set(_METRICS),
        "--metrics and --tokenize need a --reference": (options.metrics or options.tokenize) and not options.reference,
        "--tokenize affects only bleu: leave it out": options.tokenize and "bleu" not in metrics,
        "--glossary needs the source sentences: give --src_test": options.glossary and not options.src_test,
        "--term_forms has no effect without --glossary": options.term_forms and not options.glossary,
        "--src_lang, --trg_lang and --copy_patterns need the source: give --src_test": not options.src_test
        and (options.src_lang or options.trg_lang or options.copy_patterns),
        "an output is named twice: name each once": len(set(options.outputs)) < len(options.outputs),
        "there is nothing to score against: give --reference, --src_test or --constraints": not (
            options.reference or options.constraints or options.src_test
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise SetupError(message)

    paths = filter(None, [*options.outputs, *options.reference, options.constraints])
    lines = {path: list(read_lines(path)) for path in dict.fromkeys(paths)}
    sentences = _sentences(options) if options.src_test else []
    count = shared_length(lines | ({options.src_test: [each.text for each in sentences]} if options.src_test else {}))
    lines = {path: texts[:count] for path, texts in lines.items()}

    from sgnmt_py.experiments.metrics import evaluate

    outputs = {path: lines[path] for path in options.outputs}
    references = [lines[path] for path in options.reference]
    systems, signatures = evaluate(outputs, references, None, metrics, options.tokenize)
    findings = _checked(options, systems, lines, sentences[:count] or [Sentence("")] * count)
    if options.json:
        records = [
            asdict(system) | {"findings": [each._asdict() for each in findings[system.name]]} for system in systems
        ]
        print(json.dumps({"sentences": count, "outputs": records, "signatures": signatures}, ensure_ascii=False))
    else:
        rows = [_cells(system) | (_counts(findings[system.name]) if sentences else {}) for system in systems]
        print(_table(rows), *(f"{name}|{signature}" for name, signature in signatures.items()), sep="\n")
        for path in outputs if sentences else ():
            _print_findings(path, findings[path])
    return 0


def shared_length(files: dict[str, list[str]]) -> int:
    """Every line counts, except blank ones past the end of the shortest file."""
    shortest = min(files, key=lambda path: len(files[path]))
    count = len(files[shortest])
    if not count:
        raise SetupError(f"{shortest} is empty: it needs a line for each sentence")
    for path, lines in files.items():
        if any(line.strip() for line in lines[count:]):
            raise SetupError(f"{path} has {len(lines)} lines but {shortest} has {count}: each needs one for a sentence")
    return count


def _sentences(options: argparse.Namespace) -> list[Sentence]:
    """As in decoding, a tab in a glossary's source is plain text, unless --constraints has no file."""
    source = SourceFile(options.src_test)
    if options.glossary and options.constraints != "" and not source.is_json:
        return list(map(Sentence, read_lines(source.path)))
    return list(source)


def _checked(
    options: argparse.Namespace, systems: "list[Scores]", lines: dict[str, list[str]], sentences: list[Sentence]
) -> "dict[str, list[Finding]]":
    """Each output's findings by line. Its use of terms goes into its scores."""
    from sgnmt_py.documents.markup import Markup
    from sgnmt_py.experiments.checks import check
    from sgnmt_py.experiments.term_checks import check_terms

    markup = Markup(read_copy_patterns(options.copy_patterns) if options.copy_patterns else ())
    demands = _demands(options, sentences, lines.get(options.constraints, [""] * len(sentences)), markup)
    has_constraints = any(each.constraints.required or each.constraints.avoided for each in demands)
    sources = [sentence.text for sentence in sentences]
    findings = {}
    for system in systems:
        output = lines[system.name]
        found = check(sources, output, markup, options.src_lang, options.trg_lang) if options.src_test else []
        if options.glossary or options.constraints or has_constraints:
            system.terms, of_terms = check_terms(demands, output, markup)
            found += of_terms
        findings[system.name] = sorted(found, key=lambda finding: finding.line)
    return findings


def _demands(
    options: argparse.Namespace, sentences: list[Sentence], items: list[str], markup: "Markup"
) -> "list[Demands]":
    from sgnmt_py.documents.term_uses import Visible
    from sgnmt_py.experiments.metrics import Terms
    from sgnmt_py.experiments.term_checks import Demands

    glossary = Glossary.read(options.glossary) if options.glossary else Glossary({})
    glossary = glossary.for_languages(options.src_lang, options.trg_lang)
    inflects = options.term_forms != "exact"
    if options.glossary and inflects and not glossary.target_language:
        print(f"warning: {options.glossary} names no languages; --trg_lang would find more forms", file=sys.stderr)
    demands = []
    for sentence, item in zip(sentences, items, strict=True):
        source = Visible.of(sentence.text, markup)  # As in decoding, terms do not match inside tags and placeholders.
        constraints = Terms(required_of(sentence, item), parse_constraints(sentence.avoid))
        terms = terms_in(source.text, glossary, inflects) if options.glossary else []
        demands.append(Demands(source, constraints, terms))
    if options.glossary and not any(each.terms for each in demands):
        print(no_terms_warning(options.glossary), file=sys.stderr)
    return demands


def _print_findings(path: str, findings: "list[Finding]") -> None:
    for line, check, message in findings[:_FINDINGS_SHOWN]:
        print(f"{path}:{line}: {check}: {printable(message)}")
    if len(findings) > _FINDINGS_SHOWN:
        print(f"{path}: and {len(findings) - _FINDINGS_SHOWN:,} more, which --json lists")


def _counts(findings: "list[Finding]") -> dict[str, str]:
    """How many lines fail each check."""
    lines: Counter[str] = Counter(check for check, _ in {(finding.check, finding.line) for finding in findings})
    return {f"{check}s": str(lines[check]) for check in _SOURCE_CHECKS}


def _table(rows: list[dict[str, str]]) -> str:
    rows = [{heading: heading for heading in rows[0]}, *rows]
    widths = {heading: max(len(row[heading]) for row in rows) for heading in rows[0]}
    return "".join("  ".join(row[name].ljust(width) for name, width in widths.items()).rstrip() + "\n" for row in rows)


def _cells(system: "Scores") -> dict[str, str]:
    cells = {"output": system.name}
    for name, score in system.metrics.items():
        cells[name] = f"{score:.2f}" + (f" (p={system.p_values[name]:.3f})" if system.p_values else "")
    if terms := system.terms:
        share = "" if terms.percent is None else f" ({terms.percent:.1f}%)"
        cells["terms used"] = f"{terms.used}/{terms.required}{share}"
        if terms.avoided:
            cells["avoided but used"] = f"{terms.avoided_but_used}/{terms.avoided}"
    return cells
