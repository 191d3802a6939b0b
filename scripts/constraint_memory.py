"""Makes Tables 2 to 5 of Li et al. (2019) on Multi30k, and measures hints from fuzzy matches on software text.

    python scripts/constraint_memory.py DATA WORK

DATA holds `multi30k/` and `software/`. WORK gets the constraints, models and translations, and `tables.md`.
Whatever is there already is kept, so a run that was stopped goes on where it was.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sgnmt_py import Cmem, Constraints, Decoder, Nmt, Sentence, TrainingOptions, train
from sgnmt_py.cli import constraints as constraints_command
from sgnmt_py.constraints.inputs import split_phrases
from sgnmt_py.constraints.phrases import parse_constraints
from sgnmt_py.constraints.scenarios import noise_rate
from sgnmt_py.experiments.metrics import Terms, evaluate
from sgnmt_py.files import read_lines
from sgnmt_py.neural.saved import write_json

WRONG = {f"{count}-wrong": count for count in (0, 1, 3, 5)}
# The kinds of constraints that a system is tested with, by the kind that it was trained on.
CONDITIONS = {"perfect": ["0-wrong"], "noisy": list(WRONG), "auto": ["auto"], "fuzzy": ["fuzzy", "fuzzy-from-all"]}
TEST_CAPTIONS = 500
SOFTWARE_STRIDE = 5  # the models train on every fifth pair
FUZZY_HINTS = 10
FINE_TUNING = {"batch_tokens": 1536, "learning_rate": 1e-3, "dropout": 0.0}
BASELINES: dict[str, dict[str, Any]] = {
    "captions": {"steps": 360, "validate_every": 20, **FINE_TUNING},
    "software": {"steps": 250, "validate_every": 125, **FINE_TUNING},
}
MEMORY_ALONE = {"update": "memory", "steps": 100, "batch_tokens": 1024}


class System(NamedTuple):
    """A model: what it is trained on, and its memory. One without a memory is a baseline."""

    corpus: str
    scenario: str = ""
    memory: str = ""
    after: str = ""  # a scenario on which the memory is trained first

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.corpus, self.after, self.scenario, self.memory or "baseline"]))

    @property
    def start(self) -> "System":
        """The model on top of which a memory is trained."""
        return System(self.corpus, self.after, self.memory) if self.after else System(self.corpus)


class Row(NamedTuple):
    system: System
    search: str = "beam"

    @property
    def name(self) -> str:
        if self.system.after:
            return f"{self.system.memory}, after {self.system.after} constraints"
        return self.system.memory or ("baseline" if self.search == "beam" else self.search)


class Table(NamedTuple):
    title: str
    corpus: str
    scenario: str
    memories: tuple[str, ...]
    hard_searches: tuple[str, ...] = ("grid", "dba")
    others: tuple[System, ...] = ()

    def rows(self) -> list[Row]:
        """The baseline comes first."""
        baseline = [Row(System(self.corpus), search) for search in ("beam", *self.hard_searches)]
        systems = [System(self.corpus, self.scenario, memory) for memory in self.memories]
        return [*baseline, *map(Row, systems), *map(Row, self.others)]


NOISE_TABLE = Table(
    "Noisy constraints (Tables 3 and 4)",
    "captions",
    "noisy",
    ("shallow-copy", "shallow-attn", "deep-gate", "deep-attn", "published-shallow-copy"),
    others=(System("captions", "noisy", "deep-attn", after="perfect"),),
)
TABLES = [
    Table("Hints from fuzzy matches", "software", "fuzzy", ("shallow-copy",), hard_searches=()),
    NOISE_TABLE,
    Table("Perfect constraints (Table 2)", "captions", "perfect", ("shallow-attn", "deep-attn")),
    Table("Automatic constraints (Table 5)", "captions", "auto", ("shallow-attn",)),
]


class TestSet(NamedTuple):
    sources: list[str]
    references: list[str]
    constraints: list[list[str]]


class Cell(NamedTuple):
    bleu: float
    used: float  # the percentage of the constraints that are in the output
    p_value: float | None  # of the difference from the baseline


@dataclass(frozen=True)
class Recipe:
    data: Path
    work: Path
    on_dev: bool = False
    threads: int | None = None

    def sides(self, name: str) -> list[str]:
        """A set's source file and its target file."""
        patterns = {
            "captions": self.data / "multi30k/train.{}",
            "captions-dev": self.data / "multi30k/val.{}",
            "captions-test": self.data / "multi30k/test_2016_flickr.{}",
            "software": self.work / "data/software.{}",
            "software-all": self.data / "software/train.{}.gz",
            "software-dev": self.data / "software/dev.{}",
            "software-test": self.data / "software/test.{}",
        }
        pattern = patterns[name]
        return [str(pattern.with_name(pattern.name.format(language))) for language in ("en", "de")]

    def make_folders(self) -> None:
        for name in ("data", "constraints", "models", "translations"):
            (self.work / name).mkdir(parents=True, exist_ok=True)
        for whole, part in zip(self.sides("software-all"), self.sides("software"), strict=True):
            lines = list(read_lines(whole))[::SOFTWARE_STRIDE]
            Path(part).write_text("".join(line + "\n" for line in lines), encoding="utf-8")

    def constraints(self, name: str, kind: str) -> str:
        """The file of one kind of constraints for a set, made by `sgnmt constraints` unless it is there."""
        path = self.work / "constraints" / f"{name}.{kind}.tsv"
        if not path.exists():
            source, target = self.sides(name)
            corpus = self.sides("software-all" if kind == "fuzzy-from-all" else name.partition("-")[0])
            arguments = ["--src_test", source, "--trg_test", target, "--output_path", path]
            arguments += ["--src_train", corpus[0], "--trg_train", corpus[1], *self._scenario_options(kind)]
            constraints_command.run(list(map(str, arguments)))
        return str(path)

    def _scenario_options(self, kind: str) -> list[Any]:
        if kind == "perfect":
            return ["--scenario", kind]
        if kind.startswith("fuzzy"):
            return ["--scenario", "fuzzy", "--count", FUZZY_HINTS]
        table = self.work / "constraints" / "words.tsv"
        scenario = ["noisy", "--noise_count", WRONG[kind]] if kind in WRONG else [kind]
        return ["--scenario", *scenario, "--word_table" if table.exists() else "--save_word_table", table]

    def trained(self, system: System) -> str:
        """The folder of the system's model, which is trained unless it is there."""
        options = BASELINES[system.corpus]
        if system.memory:
            if system.corpus == "captions":
                options = MEMORY_ALONE | {"nmt_path": self.trained(system.start)}
            else:  # trained together with the model, so that both systems see the same batches
                options = options | {"memory_learning_rate": 2e-3}
            hints = self.constraints(system.corpus, system.scenario)
            options = options | {"memory": system.memory, "constraints": [hints]}
        source, target = self.sides(system.corpus)
        folder = str(self.work / "models" / system.name)
        train(
            TrainingOptions(src_train=source, trg_train=target, output_path=folder, threads=self.threads, **options),
            lambda line: print(f"{system.name}: {line}", flush=True),
        )
        return folder

    def _test_name(self, corpus: str) -> str:
        return f"{corpus}-{'dev' if self.on_dev else 'test'}"

    def test_set(self, corpus: str, condition: str) -> TestSet:
        name = self._test_name(corpus)
        paths = [*self.sides(name), self.constraints(name, condition)]
        size = TEST_CAPTIONS if corpus == "captions" else None
        sources, references, constraints = (list(read_lines(path))[:size] for path in paths)
        return TestSet(sources, references, list(map(split_phrases, constraints)))

    def translations(self, row: Row, condition: str) -> list[str]:
        is_constrained = row.name != "baseline"
        parts = [self._test_name(row.system.corpus), row.system.name, row.search]
        path = self.work / "translations" / ".".join([*parts, condition if is_constrained else "none", "json"])
        if not path.exists():
            test = self.test_set(row.system.corpus, condition)
            sentences = [
                Sentence(source, constraints=phrases if is_constrained else ())
                for source, phrases in zip(test.sources, test.constraints, strict=True)
            ]
            model = (Cmem if row.system.memory else Nmt)(self.trained(row.system))
            hard = None if row.search == "beam" else Constraints()
            results = Decoder([model], constraints=hard, search=row.search, threads=self.threads).decode(sentences)
            write_json(path, {"texts": [result.text for result in results]})
        texts: list[str] = json.loads(path.read_bytes())["texts"]
        return texts

    def column(self, table: Table, condition: str) -> list[Cell]:
        test = self.test_set(table.corpus, condition)
        outputs = {row.name: self.translations(row, condition) for row in table.rows()}
        terms = [Terms(parse_constraints(phrases)) for phrases in test.constraints]
        scores, _ = evaluate(outputs, [test.references], terms, ["bleu"])
        return [
            Cell(each.metrics["BLEU"], (each.terms and each.terms.percent) or 0.0, each.p_values.get("BLEU"))
            for each in scores
        ]


def markdown(recipe: Recipe, table: Table, columns: dict[str, list[Cell]]) -> str:
    lines = [["System"], ["---"], *([row.name] for row in table.rows())]
    for condition, cells in columns.items():
        test = recipe.test_set(table.corpus, condition)
        heading = f"{condition} ({noise_rate(test.constraints, test.references):.1%} not in the reference)"
        for line, text in zip(lines, [heading, "---", *map(described, cells)], strict=True):
            line.append(text)
    return f"## {table.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def described(cell: Cell) -> str:
    significance = "" if cell.p_value is None else f", p = {cell.p_value:.3f}"
    return f"{cell.bleu:.1f} ({cell.used:.1f}% used{significance})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--dev", action="store_true", help="translate the dev sets in place of the test sets")
    parser.add_argument("--threads", type=int, help="cores to use (default: all)")
    options = parser.parse_args()
    recipe = Recipe(options.data, options.work, options.dev, options.threads)
    recipe.make_folders()
    sections = []
    for table in TABLES:
        columns = {condition: recipe.column(table, condition) for condition in CONDITIONS[table.scenario]}
        sections.append(markdown(recipe, table, columns))
        print(sections[-1], flush=True)
    (recipe.work / "tables.md").write_text("\n".join(sections), encoding="utf-8")


if __name__ == "__main__":
    main()
