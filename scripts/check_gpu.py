"""Checks each kind of search on a GPU against float32 on the CPU, then times it there. Fails if they disagree.

    python scripts/check_gpu.py DATA

`benchmark.py --device cuda --jobs transformers` compares the speed with a peer's.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sacrebleu
from contenders.decoding import FST_WEIGHTS, KENLM_WEIGHTS, LIST_WEIGHTS

from sgnmt_py import Constraints, Decoder, ForcedList, Fst, KenLm, Nmt, WordCount
from sgnmt_py.files import read_lines

CHECKED, TOLERANCE = 30, 1e-3


def searches(lattices: Path, references: list[str]) -> dict[str, Callable[[Nmt], Decoder]]:
    test = lattices / "test_2016_flickr"
    fst, lm = Fst(test / "lats/%d.fst.gz", lattices / "wmap.de"), KenLm(lattices / "lm.de.arpa.gz")
    lists = ForcedList(test / "100best.gz")
    longest_words = [[max(reference.rstrip(".").split(), key=len)] for reference in references]
    return {
        "nmt": lambda model: Decoder([model]),
        "nmt,nmt": lambda model: Decoder([model, model]),
        "nmt,fst": lambda model: Decoder([model, fst], FST_WEIGHTS),
        "nmt,forcedlst,wc": lambda model: Decoder([model, lists, WordCount()], LIST_WEIGHTS),
        "nmt,kenlm,wc": lambda model: Decoder([model, lm, WordCount()], KENLM_WEIGHTS),
        "dba, one reference word": lambda model: Decoder([model], constraints=Constraints(longest_words)),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    lattices = options.data / "hiero-lattices"
    sources, references = (list(read_lines(lattices / "test_2016_flickr" / name)) for name in ("src.en", "ref.de"))
    settings = (("float32", "cpu"), ("float32", options.device), ("auto", options.device))
    cpu, exact, fast = (Nmt(options.model, precision=precision, device=device) for precision, device in settings)

    print(f"Timed on the second pass, in {fast.runs_on}\n")
    print(f"| | of {CHECKED}, the same in float32 | largest difference | sentences/s | BLEU |\n|---|--:|--:|--:|--:|")
    agree = True
    for name, build in searches(lattices, references).items():
        runs: list[Any] = [build(model).decode(sources, (1, CHECKED)) for model in (cpu, exact)]
        pairs = [(left.hypotheses[0], right.hypotheses[0]) for left, right in zip(*runs, strict=True)]
        same = sum(left.text == right.text for left, right in pairs)
        difference = max(abs(left.score - right.score) for left, right in pairs)
        agree &= difference < TOLERANCE
        decoder = build(fast)
        for _ in range(2):
            started = time.perf_counter()
            texts = [result.text for result in decoder.decode(sources)]
        rate, bleu = len(texts) / (time.perf_counter() - started), sacrebleu.corpus_bleu(texts, [references]).score
        print(f"| {name} | {same} | {difference:.1e} | {rate:.0f} | {bleu:.2f} |", flush=True)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
