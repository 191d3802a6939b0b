"""Lattice operations, in memory and from file to file, beside OpenFst's through pynini."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from contenders.task import Row, Task, Work, read_with_pynini, run_command

_THRESHOLD, _NBEST = 5, 100
_WORD_MAP = "{data}/hiero-lattices/wmap.de"


class _OpenFst:
    """Each command of `sgnmt lattice` as a user of pynini would write it. Methods take an FST and its line."""

    def __init__(self, task: Task) -> None:
        import pynini

        self.fst: Any = pynini
        self.symbols = self.fst.SymbolTable.read_text(task.fill(_WORD_MAP)[0])
        self.out, self._references = task.new_folder(), (task.folder / "ref").read_text("utf-8").split("\n")

    def determinise(self, lattice: Any) -> Any:
        return self.fst.determinize(self.fst.rmepsilon(lattice))

    def push(self, lattice: Any, line: int = 0) -> Any:
        return self.fst.arcmap(self.determinise(lattice), map_type="to_log").push(remove_total_weight=True)

    def prune(self, lattice: Any, line: int = 0) -> Any:
        return self.fst.prune(lattice, weight=_THRESHOLD)

    def strings(self, lattice: Any, count: int) -> list[tuple[float, str]]:
        best = self.fst.shortestpath(lattice, nshortest=count, unique=count > 1)
        return sorted((float(cost), text) for _, text, cost in best.paths(self.symbols, self.symbols).items())

    def info(self, lattice: Any, line: int) -> str:
        arcs = sum(map(lattice.num_arcs, lattice.states()))
        paths = self.fst.arcmap(self.fst.arcmap(lattice, map_type="rmweight"), map_type="to_log")
        digits = self.fst.shortestdistance(paths, reverse=True)[lattice.start()]
        return f"{line}\t{lattice.num_states()}\t{arcs}\t{digits}\t{self.strings(lattice, 1)[0]}\n"

    def binary(self, lattice: Any, line: int) -> Any:
        return lattice

    def text(self, lattice: Any, line: int) -> str:
        return str(lattice.print(self.symbols, self.symbols))

    def nbest(self, lattice: Any, line: int) -> str:
        strings = self.strings(lattice, _NBEST)
        return "".join(f"{line - 1} ||| {text} ||| fst= {-cost:.6f} ||| {-cost:.6f}\n" for cost, text in strings)

    def from_nbest(self, entries: Iterable[list[str]], line: int) -> Any:
        rows = [(text, text, str(-float(total))) for _, text, _, total in entries]
        for word in {word for text, _, _ in rows for word in text.split()}:
            self.symbols.add_symbol(word)
        tree = self.fst.string_map(rows, input_token_type=self.symbols, output_token_type=self.symbols)
        return tree.rmepsilon().minimize()

    def oracle(self, lattice: Any, line: int) -> str:
        """Words become one wild card at the price of an error, which the reference then takes or skips."""
        fst, wild, error = self.fst, self.symbols.available_key(), 1000
        edits, reference = fst.Fst(), fst.Fst()
        edits.set_start(edits.add_state()).set_final(0)
        for label in {arc.olabel for state in lattice.states() for arc in lattice.arcs(state)}:
            edits.add_arc(0, fst.Arc(label, label, 0, 0)).add_arc(0, fst.Arc(label, wild, error, 0))
        labels = [self.symbols.find(word) for word in ["<s>", *self._references[line - 1].split(), "</s>"]]
        reference.add_states(len(labels) + 1)
        for state, label in enumerate(labels):
            for taken, cost, step in ((label, 0, 1), (wild, 0, 1), (wild, 0, 0), (0, error, 1)):
                if taken >= 0:
                    reference.add_arc(state, fst.Arc(taken, taken, cost, state + step))
        reference.set_start(0).set_final(len(labels))
        aligned = fst.compose(fst.compose(lattice, edits.arcsort()), reference.arcsort())
        return f"{fst.shortestpath(aligned).project('input').string(self.symbols)}\n"

    def draw(self, lattice: Any, line: int) -> None:
        lattice.draw(str(self.out / f"{line}.dot"), self.symbols, self.symbols, acceptor=True)


def _peer_command(method: str, suffix: str, task: Task) -> Work:
    _OpenFst(task)

    def work() -> None:
        peer = _OpenFst(task)  # as our commands do, it reads the word map each time
        items: Iterable[Any] = ((line, read_with_pynini(task.folder / f"{line}.fst.gz")) for line in task.lines)
        with (task.folder / "lists").open(encoding="utf-8") as lists, (peer.out / "all").open("wb") as joined:
            if method == "from_nbest":
                groups = groupby((entry.split(" ||| ") for entry in lists), lambda fields: int(fields[0]) + 1)
                items = ((line, entries) for line, entries in groups if line in task.lines)
            for line, item in items:
                if (made := getattr(peer, method)(item, line)) is not None:
                    content = made.encode() if isinstance(made, str) else made.write_to_string()
                    (peer.out / f"{line}{suffix}").write_bytes(content) if suffix else joined.write(content)

    return work


def _command(label: str, template: str, method: str | None, suffix: str = "") -> list[Row]:
    """With a `suffix`, each lattice gets a file of its own."""
    name, _, options = template.partition(" ")
    source = "lists" if name == "from-nbest" else "%d.fst.gz"
    output = f"%d{suffix}" if suffix else "all"
    template = f"lattice {name} {{folder}}/{source} {{new}}/{output} {options} --wmap {_WORD_MAP} --range {{range}}"

    def start(task: Task) -> Work:
        run_command(task.warm_up.fill(template))
        return partial(run_command, task.fill(template))

    peers = [Row(f"{label}: pynini", partial(_peer_command, method, suffix))] if method else []
    return [*peers, Row(label, start, command=lambda task: task.fill(template))]


def _our_operations(task: Task) -> tuple[Callable[[Path], Any], dict[str, Callable[[Any], object]]]:
    from sgnmt_py.lattices.minimising import minimise
    from sgnmt_py.lattices.operations import best_arcs, best_strings, determinise, push
    from sgnmt_py.lattices.pruning import prune
    from sgnmt_py.lattices.sources import LatticeSource
    from sgnmt_py.lattices.writers.binary import fst_bytes

    return LatticeSource().read, {
        "write": fst_bytes,
        "determinise": determinise,
        "minimise": lambda lattice: minimise(determinise(lattice)),
        "push": lambda lattice: push(determinise(lattice)),
        "prune": lambda lattice: prune(lattice, _THRESHOLD),
        "best path": best_arcs,
        "100-best": lambda lattice: best_strings(lattice, _NBEST),
    }


def _peer_operations(task: Task) -> tuple[Callable[[Path], Any], dict[str, Callable[[Any], object]]]:
    peer = _OpenFst(task)
    return read_with_pynini, {
        "write": lambda lattice: lattice.write_to_string(),
        "determinise": peer.determinise,
        "minimise": lambda lattice: peer.determinise(lattice).minimize(),
        "push": peer.push,
        "prune": peer.prune,
        "best path": peer.fst.shortestpath,
        "100-best": lambda lattice: peer.strings(lattice, _NBEST),
    }


def _in_memory(library: Callable[[Task], Any], name: str, task: Task) -> Work:
    read, operations = library(task)
    paths = [task.folder / f"{line}.fst.gz" for line in (1, *task.lines)]
    operation, (first, *items) = (read, paths) if name == "read" else (operations[name], list(map(read, paths)))
    operation(first)

    def work() -> None:
        for item in items:
            operation(item)

    return work


OPERATIONS = [
    [
        Row(f"{name}: pynini", partial(_in_memory, _peer_operations, name)),
        Row(name, partial(_in_memory, _our_operations, name)),
    ]
    for name in ("read", "write", "determinise", "minimise", "push", "prune", "best path", "100-best")
]
COMMANDS = [
    _command("info", "info", "info"),
    _command("convert to binary", "convert", "binary", ".fst"),
    _command("convert to text", "convert", "text", ".txt"),
    _command("push", "push --arc_type log", "push", ".fst"),
    _command("prune", f"prune --threshold {_THRESHOLD}", "prune", ".fst"),
    _command("nbest", f"nbest -n {_NBEST}", "nbest"),
    _command("from-nbest", "from-nbest", "from_nbest", ".fst"),
    _command("posteriors", "posteriors", None, ".txt"),
    _command("oracle", "oracle --reference {folder}/ref", "oracle"),
    _command("draw", "draw", "draw", ".dot"),
]
