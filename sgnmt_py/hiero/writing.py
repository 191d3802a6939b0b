"""A folder of lattices as HiFST lays them out: `N.fst.gz` for line N, their word map, and the best strings."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from sgnmt_py.errors import InputError
from sgnmt_py.files import PathLike, read_lines
from sgnmt_py.hiero.costs import CostSplitter
from sgnmt_py.hiero.decoder import Hiero
from sgnmt_py.hiero.translation import Translation
from sgnmt_py.lattices.framing import with_boundaries
from sgnmt_py.lattices.labels import BOUNDARY_WORDS, INDEXING_SCHEMES
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.writers.binary import SPARSE_TUPLE, fst_bytes
from sgnmt_py.saving import FolderDraft
from sgnmt_py.saving.writing import writing

_BOUNDARY_IDS = INDEXING_SCHEMES["hifst"]
_OWN_FILES = r"[1-9][0-9]*\.fst\.gz|wmap|1best\.txt|nbest\.txt"


class Translated(NamedTuple):
    lattice: Lattice | None  # from `<s>` to `</s>`
    text: str
    entries: list[str]  # of the n-best list, without their id


Translate = Callable[[Iterable[str]], Iterator[Translated | InputError]]


def translator(
    decoder: Hiero, nbest: int | None = None, threads: int | None = None, split_costs: bool = False
) -> Translate:
    """A function from lines to all that is written of each, or why it failed."""
    template = "{} ||| " + " ".join(f"{_literal(name)}= {{:.6g}}" for name in decoder.model.weights) + " ||| {:.6f}\n"
    splitter = CostSplitter(decoder.model) if split_costs else None

    def finish(translation: Translation) -> Translated:
        candidates = translation.nbest(nbest) if nbest else []
        entries = [template.format(" ".join(words), *features, score) for words, score, features in candidates]
        lattice = with_boundaries(translation.lattice)
        return Translated(splitter.split(lattice) if splitter else lattice, translation.text, entries)

    return lambda lines: decoder.translate_all(lines, finish, threads)


def lattices_draft(folder: str, source: str) -> FolderDraft:
    """It replaces all the lattices in the folder, as none of them would fit the new word map."""
    return FolderDraft(folder, "--out", [source], label="%d.fst.gz", names=_OWN_FILES)


def write_lattices(
    translate: Translate, source: PathLike, draft: FolderDraft, with_nbest: bool = False
) -> Iterator[InputError | None]:
    """Yields for each line why it failed, or None. A line that fails keeps its place, with an empty lattice."""
    names = ["wmap", "1best.txt"] + ["nbest.txt"] * with_nbest
    results = translate(read_lines(source))
    with writing(draft.path), ExitStack() as stack:
        draft.aside.mkdir()
        word_map, best, *lists = (stack.enter_context(open(draft.aside / name, "wb")) for name in names)
        ids = {"<eps>": 0, **dict(zip(BOUNDARY_WORDS, _BOUNDARY_IDS, strict=True))}
        word_map.writelines(f"{word} {number}\n".encode() for word, number in ids.items())
        for index, result in enumerate(results):
            lattice, text, entries = (None, "", []) if isinstance(result, InputError) else result
            if lattice:
                words = lattice.words or ()
                for word in words:
                    if word not in ids:
                        ids[word] = len(ids)
                        word_map.write(f"{word} {ids[word]}\n".encode())
                labels = np.array([ids[word] for word in words], np.int64)[lattice.labels]
                lattice = lattice.relabelled(labels, None)
            arc_type = SPARSE_TUPLE if lattice and lattice.features is not None else None
            draft.write(f"{index + 1}.fst.gz", [fst_bytes(lattice, arc_type)])
            best.write(f"{text}\n".encode())
            for stream in lists:
                stream.writelines(f"{index} ||| {entry}".encode() for entry in entries)
            yield result if isinstance(result, InputError) else None


def _literal(name: str) -> str:
    return name.replace("{", "{{").replace("}", "}}")
