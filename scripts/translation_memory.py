"""Measures the `tm` predictor beside `t5-small` alone: scores, the time to decode, and the time to load.

    python scripts/translation_memory.py DATA --jobs scores speed

DATA holds `software/` and `wmt/`.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from sgnmt_py import Decoder, Nmt, Predictor, Tm
from sgnmt_py.alignment.pairs import Pair, read_pairs
from sgnmt_py.experiments.metrics import evaluate

SOFTWARE = "software/train.%s.gz"
SOFTWARE_TEST = "software/test.%s"
NEWS_TEST = "wmt/newstest2014.en-de.%s"
NEWS_STRIDE = 10
ROUNDS = 3


def pairs_of(data: Path, pattern: str) -> list[Pair]:
    pairs = read_pairs(data / (pattern % "en"), data / (pattern % "de"))
    return pairs[::NEWS_STRIDE] if pattern == NEWS_TEST else pairs


def translate(predictors: Sequence[Predictor], pairs: list[Pair]) -> list[str]:
    return [result.text for result in Decoder(predictors).decode([source for source, _ in pairs])]


def scores(data: Path, nmt: Nmt) -> None:
    memory = Tm(pairs_of(data, SOFTWARE))
    for test in (NEWS_TEST, SOFTWARE_TEST):
        pairs = pairs_of(data, test)
        outputs = {"nmt": translate([nmt], pairs), "nmt,tm": translate([nmt, memory], pairs)}
        systems, _ = evaluate(outputs, [[target for _, target in pairs]], None, ["bleu", "chrf"])
        unchanged = sum(map(str.__eq__, *outputs.values())) / len(pairs)
        print(test % "*", [each.metrics for each in systems], f"{unchanged:.0%} unchanged", flush=True)


def ten_times(pairs: list[Pair]) -> list[Pair]:
    """With nine copies that each have one more source word, so that every word's list is ten times as long."""
    random = Random(1)
    words = sorted({word for source, _ in pairs for word in source.split()})
    return pairs + [(f"{source} {random.choice(words)}", target) for source, target in pairs * 9]


def speed(data: Path, nmt: Nmt) -> None:
    corpus = pairs_of(data, SOFTWARE)
    test = pairs_of(data, SOFTWARE_TEST)
    translate([nmt, Tm(corpus[:1000])], test[:100])  # loads the compiled code
    systems: dict[str, list[Predictor]] = {"nmt": [nmt]}
    for pairs in (corpus, ten_times(corpus)):
        with TemporaryDirectory() as folder:
            paths = [Path(folder, language) for language in ("en", "de")]
            for path, side in zip(paths, zip(*pairs, strict=True), strict=True):
                path.write_text("\n".join(side), encoding="utf-8")
            start = time.perf_counter()
            memory = Tm(paths[0], paths[1])
        loaded = time.perf_counter()
        memory.add([("A new source", "Eine neue Quelle")])
        print(f"{len(pairs):,} pairs: {loaded - start:.2f} s to load, {time.perf_counter() - loaded:.3f} s to add one")
        systems[f"nmt,tm with {len(pairs):,} pairs"] = [nmt, memory]

    times: dict[str, list[float]] = {name: [] for name in systems}
    for name in [*systems] * ROUNDS:
        start = time.perf_counter()
        translate(systems[name], test)
        times[name].append(time.perf_counter() - start)
    for name, seconds in times.items():
        print(f"{name}: {median(seconds):.2f} s, {median(seconds) / median(times['nmt']):.2f} times")


def main() -> None:
    jobs = {"scores": scores, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs))
    options = parser.parse_args()
    nmt = Nmt()
    for job in options.jobs:
        jobs[job](options.data, nmt)


if __name__ == "__main__":
    main()
