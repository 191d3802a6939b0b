"""Imports follow the table in docs/architecture.md, those inside functions included."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "sgnmt_py"
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}
MODULES = {name[:-1] if name[-1] == "__init__" else name: path for name, path in MODULES.items()}


def imports_of(path):
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    own = {tuple(name.split(".")[1:]) for name in names if name.startswith("sgnmt_py.")}
    return {name if name in MODULES else name[:-1] for name in own}


IMPORTS = {name: imports_of(path) for name, path in MODULES.items() if name}
# The one exception: for a notebook's sake a lattice has methods such as `prune`, which import their work when called.
IMPORTS["lattices", "lattice"].remove(("lattices", "methods"))


def test_imports_go_down_the_table():
    table = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("\n## ")[0]
    cells = re.findall(r"^\| (`[^|]*)", table, re.MULTILINE)
    rows = {part: row for row, cell in enumerate(cells) for part in re.findall(r"`(\w+)(?:/|\.py)?`", cell)}
    assert rows.keys() == {name[0] for name in IMPORTS}
    assert not [(name, other) for name in IMPORTS for other in IMPORTS[name] if rows[other[0]] < rows[name[0]]]


def test_no_modules_import_each_other():
    assert set(TopologicalSorter(IMPORTS).static_order()) == IMPORTS.keys()


def test_search_knows_predictors_only_by_their_contract():
    known = {other for name in IMPORTS if name[0] == "search" for other in IMPORTS[name] if other[0] == "predictors"}
    assert known == {("predictors", "contract")}
