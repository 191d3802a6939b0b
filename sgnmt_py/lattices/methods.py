"""The work behind `Lattice`'s methods for interactive use, which import this module when they are called."""

import os
from collections.abc import Callable

from sgnmt_py.errors import SetupError
from sgnmt_py.files import PathLike
from sgnmt_py.lattices import operations
from sgnmt_py.lattices.drawing import MAX_DRAWN_ARCS
from sgnmt_py.lattices.labels import Labels, WordMap
from sgnmt_py.lattices.lattice import Lattice
from sgnmt_py.lattices.pruning import prune as prune
from sgnmt_py.lattices.sketch import Sketch as Sketch
from sgnmt_py.lattices.sketch import sketch
from sgnmt_py.lattices.sources import LatticeSource
from sgnmt_py.lattices.writers import binary, text
from sgnmt_py.saving import write_file

_WRITERS: dict[str, Callable[[Lattice], bytes]] = {
    ".fst": binary.fst_bytes,
    ".att": lambda lattice: text.att_text(lattice).encode(),
    ".txt": lambda lattice: text.att_text(lattice).encode(),
    ".plf": lambda lattice: text.plf_line(lattice).encode(),
}


def read(path: PathLike, word_map: WordMap | None) -> Lattice:
    return LatticeSource(None, word_map).read(path)


def best_strings(lattice: Lattice, count: int) -> list[tuple[str, float]]:
    if count < 1:
        raise SetupError(f"ask for 1 string or more, not {count}")
    inner = lattice if lattice.words is None else Labels().without_boundaries(lattice)
    return [(" ".join(words), score + 0) for words, score in operations.best_strings(inner, count)]


def save(lattice: Lattice, path: PathLike) -> None:
    suffix = os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]
    if suffix not in _WRITERS:
        raise SetupError(f"cannot tell which format {path} should have; end it in {', '.join(_WRITERS)}")
    write_file(os.fspath(path), [_WRITERS[suffix](lattice)])


def draw(lattice: Lattice, arcs: int) -> Sketch:
    if not 1 <= arcs <= MAX_DRAWN_ARCS:
        raise SetupError(f"a sketch has from 1 to {MAX_DRAWN_ARCS:,} arcs, not {arcs}")
    best = set(operations.best_arcs(lattice).tolist())
    return sketch(lattice, arcs, [best], best)
