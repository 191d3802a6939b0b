"""Measures constrained decoding: term use and BLEU on terminology test sets, and its faults and cost on news.

    python scripts/terminology.py DATA --sets iate.414,newstest2014 --stride 10

DATA holds `terminology/` (Dinu et al. 2019, and `wmt25/` from the WMT25 terminology task) and `wmt/` (newstest).
The terms of a news sentence are the five words of its reference that are rarest in the whole reference file.
Terms count as used in any form where they come from a glossary, and as they are written where they are constraints.
"""

import argparse
import json
import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sgnmt_py.constraints.forms import forms_of
from sgnmt_py.constraints.glossary import Glossary
from sgnmt_py.constraints.phrases import parse_constraints
from sgnmt_py.constraints.scenarios import CONSTRAINTS, rarest, word_counts, words_of
from sgnmt_py.decoder import Decoder
from sgnmt_py.experiments.metrics import Terms, evaluate
from sgnmt_py.files import read_lines
from sgnmt_py.predictors.constraints import Constraints
from sgnmt_py.predictors.nmt import Nmt
from sgnmt_py.sentence import Result, Sentence

SETS = ("iate.414", "iate.581", "wmt25", "newstest2013", "newstest2014")
SENTENCE_END = re.compile(r"(?<=[^\W\d]{3})[.!?][\"“”»]?\s")


class Example(NamedTuple):
    source: str
    reference: str
    terms: list[str]
    entries: tuple[tuple[str, str], ...] = ()  # its source terms with their translations


class System(NamedTuple):
    name: str
    options: dict[str, Any]
    constraints: Constraints | None = None
    glossary: str = ""  # "line" if each sentence has only its own entries, or "set" if all share theirs
    term_forms: str = "inflected"


def read_set(data: Path, name: str) -> list[Example]:
    if name == "wmt25":
        records = map(json.loads, read_lines(data / "terminology/wmt25/full_data.ende.jsonl"))
        return [_with_entries(each["en"], each["de"], each["proper"].items()) for each in records]
    stem = data / "terminology" / name if name.startswith("iate") else data / "wmt" / f"{name}.en-de"
    pairs = list(zip(read_lines(f"{stem}.en"), read_lines(f"{stem}.de"), strict=True))
    if name.startswith("iate"):
        rows = [line.split("\t") for line in read_lines(f"{stem}.terminology.tsv")]
        return [
            _with_entries(*pair, zip(row[2::2], row[3::2], strict=False)) for pair, row in zip(pairs, rows, strict=True)
        ]
    counts = word_counts(reference for _, reference in pairs)
    return [Example(source, reference, rarest(reference, counts, CONSTRAINTS)) for source, reference in pairs]


def _with_entries(source: str, reference: str, entries: Iterable[tuple[str, str]]) -> Example:
    distinct = tuple(dict.fromkeys((term.strip(), target.strip()) for term, target in entries if target.strip()))
    return Example(source, reference, list(dict.fromkeys(target for _, target in distinct)), distinct)


def is_stuffed(text: str, example: Example) -> bool:
    """Unlike the reference, it ends in two terms, or has a term in a sentence that it added."""
    words, reference = words_of(text), words_of(example.reference)
    if set(words[-2:]) <= set(example.terms) and not set(reference[-2:]) & set(words[-2:]):
        return True
    expected = max(len(SENTENCE_END.split(each)) for each in (example.source, example.reference))
    return any(word in example.terms for added in SENTENCE_END.split(text)[expected:] for word in words_of(added))


def loops(text: str, example: Example) -> bool:
    """It repeats four words in a row where neither source nor reference does, or is twice as long as either."""

    def repeats(words: list[str]) -> int:
        return max(Counter(zip(words, words[1:], words[2:], words[3:], strict=False)).values(), default=1)

    words, *given = (words_of(each) for each in (text, example.source, example.reference))
    return repeats(words) > max(map(repeats, given)) or len(words) > 2 * max(map(len, given)) + 2


def systems_for(name: str, bonus: float) -> list[System]:
    if name.startswith("newstest"):
        searches = [System(search, {"search": search}, Constraints()) for search in ("dba", "grid")]
        return [System("unconstrained, beam 10", {"beam": 10}), System("unconstrained, beam 4", {}), *searches]
    return [
        System("unconstrained", {}),
        System("own glossary", {}, glossary="line"),
        System("own glossary, no placing", {"search_rules": "-placing"}, glossary="line"),
        System("own glossary, exact", {}, glossary="line", term_forms="exact"),
        System("one glossary", {}, glossary="set"),
        System("constraints", {}, Constraints()),
        System(f"bonus {bonus:g}", {}, Constraints(hard=False, bonus=bonus)),
    ]


def translate(model: Nmt, examples: Sequence[Example], system: System) -> list[Result]:
    if not system.glossary:
        sentences = [Sentence(each.source, constraints=each.terms if system.constraints else ()) for each in examples]
        return list(Decoder([model], constraints=system.constraints, **system.options).decode(sentences))
    results: dict[int, Result] = {}
    for numbers in _unrelated_groups(examples) if system.glossary == "line" else [list(range(len(examples)))]:
        entries = [entry for number in numbers for entry in examples[number].entries]
        constraints = Constraints(glossary=Glossary(entries), term_forms=system.term_forms)
        decoder = Decoder([model], constraints=constraints, **system.options)
        results.update(zip(numbers, decoder.decode([examples[number].source for number in numbers]), strict=True))
    return [results[number] for number in range(len(examples))]


def _unrelated_groups(examples: Sequence[Example]) -> list[list[int]]:
    """Sentences can share a glossary, and so a batch, if none has a source term from another's entries."""
    glossaries = {entry: Glossary([entry]).for_languages("en", "de") for each in examples for entry in each.entries}

    @cache
    def occurs(entry: tuple[str, str], source: str) -> bool:
        return entry[0][:3].lower() in source.lower() and bool(glossaries[entry].matches(source))

    def intrudes(guest: Example, host: Example) -> bool:
        return any(occurs(entry, host.source) for entry in guest.entries if entry not in host.entries)

    def fits(example: Example, group: list[int]) -> bool:
        return not any(intrudes(example, examples[other]) or intrudes(examples[other], example) for other in group)

    groups: list[list[int]] = []
    for number, example in enumerate(examples):
        group = next((group for group in groups if fits(example, group)), None)
        if group is None:
            groups.append([number])
        else:
            group.append(number)
    return groups


def _wanted(example: Example, system: System) -> Terms:
    if example.entries and not system.constraints:
        return Terms([forms_of(term, "de") for term in example.terms])
    return Terms(parse_constraints(example.terms))


def report(model: Nmt, examples: Sequence[Example], systems: Sequence[System], folder: Path | None) -> None:
    """Prints a table. Time and expansions are also given as multiples of the first row's."""
    print(
        "| System | BLEU | Terms used | Failed | Stuffed | Loops | Seconds | Expansions |", "|---" * 8 + "|", sep="\n"
    )
    first = None
    for system in systems:
        translate(model, examples[:2], system)  # to warm up
        started = time.perf_counter()
        results = translate(model, examples, system)
        cost = time.perf_counter() - started, sum(result.expansions for result in results) / len(results)
        first = first or cost
        texts = [result.text for result in results]
        references = [[each.reference for each in examples]]
        terms = [_wanted(each, system) for each in examples]
        (scores,), _ = evaluate({system.name: texts}, references, terms, ["bleu"])
        assert scores.terms
        cells = [
            system.name,
            f"{scores.metrics['BLEU']:.1f}",
            f"{scores.terms.used}/{scores.terms.required} ({scores.terms.percent or 0:.1f}%)",
            sum(result.status != "ok" for result in results),
            *(sum(map(fault, texts, examples)) for fault in (is_stuffed, loops)),
            *(f"{value:.1f} ({value / base:.2f}x)" for value, base in zip(cost, first, strict=True)),
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        if folder:
            _write(folder / (re.sub(r"\W+", "-", system.name) + ".de"), texts)


def _write(path: Path, lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", default="iate.414,iate.581,wmt25,newstest2014", help=f"from {', '.join(SETS)}")
    parser.add_argument("--stride", type=int, default=1, help="use every Nth sentence")
    parser.add_argument("--systems", default="", help="a regular expression for the rows to make")
    parser.add_argument("--bonus", type=float, default=3.0)
    parser.add_argument("--nmt_path", default="google-t5/t5-small")
    parser.add_argument(
        "--output", type=Path, help="a folder for each set's source, reference, constraints and outputs"
    )
    options = parser.parse_args()
    names = options.sets.split(",")
    if not set(names) <= set(SETS) or options.stride < 1:
        parser.error(f"choose --sets from {', '.join(SETS)}, and a --stride of 1 or more")
    model = Nmt(options.nmt_path, "en", "de")
    for name in names:
        examples = read_set(options.data, name)[:: options.stride]
        folder = options.output and options.output / name
        if folder:
            _write(folder / "source.en", [each.source for each in examples])
            _write(folder / "reference.de", [each.reference for each in examples])
            _write(folder / "constraints.tsv", ["\t".join(each.terms) for each in examples])
        print(f"\n{name}, {len(examples)} sentences\n")
        systems = [each for each in systems_for(name, options.bonus) if re.search(options.systems, each.name)]
        report(model, examples, systems, folder)


if __name__ == "__main__":
    main()
