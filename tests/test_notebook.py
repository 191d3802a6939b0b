"""The Python API as someone meets it in a notebook."""

import ast
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sgnmt_py
from sgnmt_py import Decoder, Forced, Fst, Lattice, Nmt, Sentence, SetupError, SimplePredictor
from sgnmt_py.display import word_scores
from sgnmt_py.lattices.layout import Arc, Layout

SAMPLES = Path(__file__).parents[1] / "lattices"
ARCS = [(0, 1, "Ein"), (1, 2, "Hund", 0.7), (1, 2, "Kater", 0.2), (1, 2, "Hundehaus", 3), (2, 3, "läuft"), (3, 4, ".")]


def texts(markup, tag):
    return ["".join(each.itertext()) for each in ElementTree.fromstring(f"<r>{markup}</r>").findall(f".//{{*}}{tag}")]


def test_dir_import_star_and_editors_see_the_same_names():
    starred = {}
    exec("from sgnmt_py import *", starred)
    nodes = ast.walk(ast.parse(Path(sgnmt_py.__file__).read_bytes()))
    for_editors = {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname}
    assert set(dir(sgnmt_py)) == starred.keys() - {"__builtins__"} == for_editors
    assert {"Decoder", "Scorer", "Proposal", "Job", "Result"} <= for_editors


def test_a_lattice_lists_and_prunes_its_strings():
    lattice = Lattice.from_arcs(ARCS)
    assert lattice.best_strings(2) == [("Ein Kater läuft .", -0.2), ("Ein Hund läuft .", -0.7)]
    assert lattice.prune(1).best_strings() == lattice.best_strings(2)
    assert repr(lattice) == "<Lattice of 5 states and 6 arcs>"
    assert Lattice.read(SAMPLES / "2.fst.txt").best_strings(1)[0][0] == "Zwei Kinder füttert die Enten am Teich ."


@pytest.mark.parametrize("name", ["a.fst", "a.FST.gz", "a.fst.txt", "a.att", "a.plf"])
def test_a_saved_lattice_reads_back(tmp_path, name):
    lattice = Lattice.read(SAMPLES / "2.fst.txt")
    lattice.save(tmp_path / name)
    assert dict(Lattice.read(tmp_path / name).best_strings()) == pytest.approx(dict(lattice.best_strings()))


def test_wrong_arguments_are_named(tmp_path):
    lattice = Lattice.from_arcs(ARCS)
    for call in (lattice.save, lattice.draw().save):
        with pytest.raises(SetupError, match=r"a\.png"):
            call(tmp_path / "a.png")
    for call in (lattice.best_strings, lattice.prune, lattice.draw):
        with pytest.raises(SetupError, match="not -1"):
            call(-1)
    assert not list(tmp_path.iterdir())


def test_a_drawing_marks_the_best_path_and_keeps_words_as_text(tmp_path):
    Lattice.from_arcs([*ARCS, (1, 2, "<b>\x07", 1)]).draw().save(tmp_path / "a.svg")
    root = ElementTree.parse(tmp_path / "a.svg").getroot()
    labels = {re.sub("[\u2068\u2069]", "", "".join(g.itertext())): g.get("class") for g in root if g.get("data-arc")}
    assert [label for label in labels if labels[label]] == ["Ein 0.00", "Kater -0.20", "läuft 0.00", ". 0.00"]
    assert len(labels) == 7 and any(label.startswith("<b>") for label in labels)


@given(st.lists(st.tuples(st.text("abc", max_size=5), st.integers(-2, 0)), min_size=1), st.integers(1, 12))
def test_a_drawing_has_only_whole_paths_even_where_scores_tie(entries, size):
    lattice = Lattice.from_strings([list(text) for text, _ in entries], [score for _, score in entries])
    arcs = list(set(map(int, re.findall(r'data-arc="(\d+)"', lattice.draw(size).svg))))
    sources, targets = set(lattice.sources[arcs]), set(lattice.targets[arcs])
    assert len(arcs) >= min(size, lattice.num_arcs) and sources - targets <= {0}
    assert all(lattice.finals[state] > -float("inf") for state in targets - sources)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(1, 4)), max_size=12))
def test_no_line_of_a_drawing_passes_behind_another_arcs_word(steps):
    chain = [(state, 1) for state in range(10)]
    arcs = [Arc(number, state, state + step, "a", 0) for number, (state, step) in enumerate(sorted(chain + steps))]
    layout = Layout(arcs)
    words = set(layout.boxes.values())
    assert len(words) == len(arcs)
    for arc in arcs:
        own, *lanes, _ = layout.way(arc)
        assert [box.x for box in lanes] == sorted(
            {box.x for box in words if own.x < box.x < layout.points[arc.target][0]}
        )
        assert words.isdisjoint(lanes)


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [
        ("Ein Hund.", "▁Ein ▁Hu nd .", {"Ein": 1, "Hund.": 3}),
        ("Für uns", "F Ã¼r Ġuns", {"Für": 2, "uns": 1}),
        ("Öffne {name} hier", "<copy:X> ▁Öffne ▁X 1 ▁hier", {"Öffne": 2, "{name}": 2, "hier": 1}),
        ("Ein Hund.", "Ein Hund .", {"Ein": 1, "Hund": 1, ".": 1}),
        ("", "", {}),
    ],
)
def test_tokens_are_added_up_to_words(text, tokens, expected):
    words = word_scores(text, tokens.split(), {"count": [1] * (len(tokens.split()) + 1)})
    assert {word: scores["count"] for word, scores in words} == expected | {"</s>": 1}


def test_a_result_shows_its_translations_and_word_scores():
    decoder = Decoder([Fst([Lattice.from_strings(["a <b>", "a c"], [-1, -3]), None], push="none")], nbest=2)
    result, failed = decoder.decode(["one", "two"])
    assert texts(result._repr_html_(), "tr") == [
        "translationscorefst",
        "a <b>-1.00-1.00",
        "a c-3.00-3.00",
        "unweightedtotala<b></s>",
        "fst-1.000.000.00-1.00",
    ]
    assert "a c (score -3.00)" in result.hypotheses[1]._repr_html_()
    assert "line 2: failed, the sentence has no lattice" in failed._repr_html_()


def test_a_simple_predictor_gets_each_sentence_with_its_line(tiny_t5):
    seen = set()

    class Watcher(SimplePredictor):
        def start_sentence(self, sentence, line):
            seen.add((line, sentence.text, tuple(sentence.context or ())))

        def advance(self, state, token):
            return state

        def score(self, state, token):
            return 0.0

    decoder = Decoder([Nmt(tiny_t5, precision="float32"), Watcher()], beam=1)
    list(decoder.decode(["Skipped.", "", "A dog runs. A cat sits.", Sentence("A man.", context=["Before."])], (2, 4)))
    assert seen == {(3, "A dog runs.", ()), (3, "A cat sits.", ()), (4, "A man.", ("Before.",))}


@pytest.mark.parametrize(
    ("reference", "place"),
    [
        ("Ein Pferd läuft .", "word 2: it has 'Ein Pferd', where the choices are 'Ein Kater', 'Ein Hund', 'Ein Hu"),
        ("Der Hund läuft .", "word 1: it has 'Der', where the choices are 'Ein'"),
        ("Ein Hund", "word 3: it has 'Hund </s>', where the choices are 'Hund läuft'"),
        ("Ein Hund läuft . Ja", "word 5: it has '. Ja', where the choices are '. </s>'"),
    ],
)
def test_a_reference_that_leaves_a_lattice_is_told_where(reference, place):
    predictors = [Fst(Lattice.from_arcs(ARCS)), Forced([reference])]
    for order in (predictors, predictors[::-1]):
        [result] = Decoder(order).decode(["A dog runs."])
        assert result.status == "failed" and place in result.message


def test_the_place_is_given_in_words_beside_a_models_pieces(tiny_t5):
    predictors = [Nmt(tiny_t5, precision="float32"), Fst(Lattice.from_arcs(ARCS))]
    inside, outside = Decoder([*predictors, Forced(["Ein Hund", "Ein Hund lacht."], prefix=True)]).decode(["a", "b"])
    assert inside.status == "ok"
    assert re.search(r"word 3: it has '(Hund )?lacht.', where the choices are '(Hund )?läuft.'", outside.message)
