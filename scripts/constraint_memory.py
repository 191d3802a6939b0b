"""Reproduces Tables 2 to 5 of Li et al. (2019) on Multi30k, and measures a memory on terminology test sets.

    python scripts/constraint_memory.py DATA WORK --jobs 6

DATA holds `multi30k/`, `news-train/`, `terminology/` and `wmt/`. WORK gets the constraints, models and translations,
`tables.md` and `noise.png`. Whatever is there already is kept, so a run that was stopped goes on where it was.
It needs the extra `plot`.
"""

import argparse
import json
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sgnmt_py import Cmem, Constraints, Decoder, Nmt, Sentence, TrainingOptions, train
from sgnmt_py.cli import constraints as constraints_command
from sgnmt_py.constraints.inputs import split_phrases
from sgnmt_py.constraints.phrases import parse_constraints
from sgnmt_py.constraints.scenarios import noise_rate
from sgnmt_py.experiments.metrics import Terms, evaluate
from sgnmt_py.files import read_lines
from sgnmt_py.neural.saved import write_json
from sgnmt_py.neural.training.options import DEFAULT_MODEL, MEMORIES
from sgnmt_py.workers import available_cores

WRONG = [f"wrong{count}" for count in range(6)]
NOISE_RATES = {"noisy": 0.6, "wary": 0.9}  # in training; the first is the paper's
NOISE_DRAWS = 4  # so that the epochs see different mistakes
TRAINING: dict[str, dict[str, Any]] = {
    "captions": {"steps": 500, "batch_tokens": 8192, "validate_every": 250},
    "news": {"steps": 600, "batch_tokens": 8192, "validate_every": 300, "learning_rate": 2e-4},
}
TERM_SETS = ("iate.414", "iate.581")


@dataclass(frozen=True)
class System:
    """A model: what it is trained on, and its memory. One without a memory is a baseline."""

    corpus: str
    scenario: str = ""
    memory: str = ""

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.corpus, self.scenario, self.memory or "baseline"]))

    def runs(self) -> list[tuple[str, str]]:
        """The search and the test condition of each of its translations."""
        plain, hinted = ["none"], [*WRONG, "auto"]
        if self.corpus == "news":
            plain, hinted = [f"{name}.none" for name in TERM_SETS], list(TERM_SETS)
        searches = ["beam"] if self.memory else ["grid", "dba"]
        return [("beam", each) for each in plain] + [(search, each) for search in searches for each in hinted]


SYSTEMS = [
    System("news"),
    System("captions"),
    *(System("news", "perfect", memory) for memory in ("shallow-copy", "shallow-attn")),
    *(System("captions", "perfect", memory) for memory in ("shallow-copy", "shallow-attn")),
    *(System("captions", "noisy", memory) for memory in MEMORIES),
    System("captions", "wary", "shallow-copy"),
    *(System("captions", "auto", memory) for memory in ("deep-gate", "shallow-attn")),
]


@dataclass(frozen=True)
class Recipe:
    data: Path
    work: Path
    nmt_path: str = DEFAULT_MODEL
    test: str = "test_2016_flickr"
    threads: int | None = None

    def sides(self, name: str) -> tuple[str, str]:
        patterns = {"news": "news-train/train.%s.gz", "news-dev": "wmt/newstest2013.en-de.%s"}
        pattern = patterns.get(name, f"{'terminology' if name in TERM_SETS else 'multi30k'}/{name}.%s")
        return str(self.data / (pattern % "en")), str(self.data / (pattern % "de"))

    def constraints(self, name: str, kind: str, *options: object) -> str:
        """The file of one kind of constraints for a set, made by `sgnmt constraints` unless it is there."""
        path, table = self.work / "constraints" / f"{name}.{kind}.tsv", self.work / "constraints" / "words.tsv"
        if not path.exists():
            (source, target), corpus = self.sides(name), self.sides("news" if name.startswith("news") else "train")
            scenario, partial = kind if kind in ("perfect", "auto") else "noisy", path.with_suffix(".partial")
            if scenario != "perfect":
                options += ("--word_table" if table.exists() else "--save_word_table", table)
            arguments = ["--scenario", scenario, "--src_test", source, "--trg_test", target, "--output_path", partial]
            arguments += ["--src_train", corpus[0], "--trg_train", corpus[1]]
            constraints_command.run([*map(str, [*arguments, *options])])
            partial.replace(path)
        return str(path)

    def training_constraints(self, name: str, scenario: str) -> list[str]:
        if scenario in NOISE_RATES:
            rate = "--noise_rate", NOISE_RATES[scenario]
            return [self.constraints(name, f"{scenario}{seed}", "--seed", seed, *rate) for seed in range(NOISE_DRAWS)]
        # Terms are seldom a long sentence's very rarest words.
        return [self.constraints(name, scenario, "--count", 10 if name.startswith("news") else 5)]

    def training(self, system: System) -> TrainingOptions:
        names = ("news", "news-dev") if system.corpus == "news" else ("train", "val")
        files = (*self.sides(names[0]), *self.sides(names[1]))
        options: dict[str, Any] = TRAINING[system.corpus] | dict(
            zip(("src_train", "trg_train", "src_dev", "trg_dev"), files, strict=True)
        )
        if system.memory:
            lists = [self.training_constraints(name, system.scenario) for name in names]
            options |= {"memory": system.memory, "constraints": lists[0], "dev_constraints": lists[1]}
        folder = str(self.work / "models" / system.name)
        return TrainingOptions(output_path=folder, nmt_path=self.nmt_path, threads=self.threads, **options)

    def test_set(self, condition: str) -> tuple[list[str], list[str], list[list[str]]]:
        """Sources, references and constraints."""
        name = condition.removesuffix(".none") if condition.startswith("iate") else self.test
        sources, references = (list(read_lines(path)) for path in self.sides(name))
        if name in TERM_SETS:
            rows = read_lines(self.data / "terminology" / f"{name}.terminology.tsv")
            return sources, references, [[*dict.fromkeys(filter(None, row.split("\t")[3::2]))] for row in rows]
        if condition == "auto":
            path = self.constraints(name, condition)
        else:
            wrong = 0 if condition == "none" else WRONG.index(condition)
            path = self.constraints(name, WRONG[wrong], "--noise_count", wrong)
        return sources, references, list(map(split_phrases, read_lines(path)))

    def output(self, system: System, search: str, condition: str) -> Path:
        return self.work / "translations" / self.test / f"{system.name}.{search}.{condition}.json"

    def complete(self, system: System) -> None:
        """Train the system and translate with it."""
        if not (missing := [run for run in system.runs() if not self.output(system, *run).exists()]):
            return
        options = self.training(system)
        train(options, lambda line: print(f"{system.name}: {line}", flush=True))
        model = (Cmem if system.memory else Nmt)(options.output_path)
        for search, condition in missing:
            sources, _, lists = self.test_set(condition)
            sentences = [
                Sentence(source, constraints=() if condition.endswith("none") else phrases)
                for source, phrases in zip(sources, lists, strict=True)
            ]
            hard = None if search == "beam" else Constraints()
            results = Decoder([model], constraints=hard, search=search, threads=self.threads).decode(sentences)
            texts, path = [result.text for result in results], self.output(system, search, condition)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_json(path, {"texts": texts})

    def scores(self, system: System, search: str, condition: str) -> tuple[float, float]:
        """BLEU, and the percentage of the constraints that are in the output."""
        _, references, lists = self.test_set(condition)
        texts = json.loads(self.output(system, search, condition).read_bytes())["texts"]
        terms = [Terms(parse_constraints(phrases)) for phrases in lists]
        (scores,), _ = evaluate({system.name: texts}, [references], terms, ["bleu"])
        assert scores.terms
        return scores.metrics["BLEU"], scores.terms.percent or 0.0


def rows(systems: Sequence[System], corpus: str, scenario: str) -> Iterator[tuple[str, System, str]]:
    """The name, system and search of each row of a table."""
    for system in systems:
        if system.corpus == corpus and not system.memory:
            yield from ((name, system, name.replace("baseline", "beam")) for name in ("baseline", "grid", "dba"))
        elif (system.corpus, system.scenario) == (corpus, scenario):
            yield system.memory, system, "beam"
        elif (system.scenario, scenario) == ("wary", "noisy"):
            yield f"{system.memory}, trained at {NOISE_RATES['wary']}", system, "beam"


def cell(recipe: Recipe, system: System, search: str, condition: str) -> tuple[float, float]:
    """The baseline has one translation for all conditions, and hard search without constraints is the baseline."""
    if not system.memory and (search == "beam" or condition == "none"):
        search, condition = "beam", f"{condition}.none" if condition in TERM_SETS else "none"
    return recipe.scores(system, search, condition)


def table(recipe: Recipe, lines: Iterator[tuple[str, System, str]], columns: dict[str, str], use: str = "") -> str:
    """BLEU in each condition, and in those that start with `use` also how many constraints are used."""
    text = f"| System | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|\n"
    for name, system, search in lines:
        scores = {condition: cell(recipe, system, search, condition) for condition in columns.values()}
        cells = [
            f"{bleu:.1f}" + (f" ({used:.1f}%)" if use and condition.startswith(use) else "")
            for condition, (bleu, used) in scores.items()
        ]
        text += f"| {name} | {' | '.join(cells)} |\n"
    return text


def report(recipe: Recipe, systems: Sequence[System]) -> str:
    _, references, automatic = recipe.test_set("auto")
    noise = {"None": "none", **{f"{count} wrong": condition for count, condition in enumerate(WRONG)}}
    sections = {
        "Perfect constraints (Table 2)": ("captions", "perfect", {"None": "none", "Five (used)": "wrong0"}, "wrong0"),
        "Noisy constraints (Tables 3 and 4)": ("captions", "noisy", noise, ""),
        f"Automatic constraints, of which {noise_rate(automatic, references):.1%} are wrong (Table 5)": (
            "captions", "auto", {"None": "none", "Automatic": "auto"}, "",
        ),
        "Terminology (terms used)": ("news", "perfect", {name: name for name in TERM_SETS}, "iate"),
    }  # fmt: skip
    return "\n".join(
        f"## {title}\n\n{table(recipe, rows(systems, corpus, scenario), columns, use)}"
        for title, (corpus, scenario, columns, use) in sections.items()
    )


def plot(recipe: Recipe, systems: Sequence[System]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, system, search in rows(systems, "captions", "noisy"):
        bleu = [cell(recipe, system, search, condition)[0] for condition in WRONG]
        axes.plot(bleu, "o-" if system.memory else "k:" if search == "beam" else "--", label=name)
    axes.set(xlabel="wrong constraints out of five", ylabel="BLEU")
    axes.legend(ncols=2)
    figure.savefig(recipe.work / "noise.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--nmt_path", default=DEFAULT_MODEL)
    parser.add_argument("--test", default=Recipe.test, choices=(Recipe.test, "val"), help="the captions to translate")
    parser.add_argument("--jobs", type=int, default=1, help="models to train at once; 0 only makes the constraints")
    options = parser.parse_args()
    threads = max(1, available_cores() // max(1, options.jobs))
    recipe = Recipe(options.data, options.work, options.nmt_path, options.test, threads)
    for system in SYSTEMS:  # the jobs share these files, so they are made first
        recipe.training(system)
    for condition in (*WRONG, "auto"):
        recipe.test_set(condition)
    if options.jobs > 0:
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            list(pool.map(recipe.complete, SYSTEMS))
        (recipe.work / "tables.md").write_text(tables := report(recipe, SYSTEMS), encoding="utf-8")
        print(tables)
        plot(recipe, SYSTEMS)


if __name__ == "__main__":
    main()
