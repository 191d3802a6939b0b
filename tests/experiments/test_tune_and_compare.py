"""`sgnmt tune` and `sgnmt compare`, checked against `sgnmt decode`, sacreBLEU and counting by hand."""

import base64
import csv
import gzip
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import sacrebleu
import yaml
from markdown_it import MarkdownIt
from sacrebleu.significance import PairedTest
from tiny_models import ENGLISH, GERMAN, tiny_model

from sgnmt_py import Lattice, Nmt
from sgnmt_py.cli.main import main
from sgnmt_py.experiments.lists import full_expansions, prefix_tree
from sgnmt_py.experiments.report import page, tables
from sgnmt_py.lattices.operations import best_strings
from sgnmt_py.lattices.running_text import running_text
from sgnmt_py.vocabulary import Vocabulary

INPUTS = ["--src_test", "src", "--fst_path", "lats/%d.txt", "--threads", "1"]
MARKUP = '</script><img/src=x/onerror="document.title=1">'
NAME = "=<b>_$1 --\\input{x}%&~^#|*[a](b)\"'`é,"
PLUG_INS = Path(__file__).parents[2] / "predictors"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """In each lattice the reference is the best path but for a cheaper shortcut, which only a word bonus beats."""
    monkeypatch.chdir(tmp_path)
    Path("src").write_text("\n".join(ENGLISH[:4]) + "\n")
    Path("ref").write_text("\n".join(GERMAN[:4]) + "\n")
    Path("lats").mkdir()
    for number, reference in enumerate(GERMAN[:4], 1):
        words = re.findall(r"\w+|\S", reference)
        arcs = [f"{at} {at + 1} {word} 1" for at, word in enumerate(words)]
        arcs += ["0 1 Haus 2", "1 2 klein 1.5", f"3 4 {MARKUP} 4", "1 4 ist 2.2", str(len(words))]
        Path(f"lats/{number}.txt").write_text("\n".join(arcs) + "\n")


@pytest.fixture
def run(capfd):
    return lambda *words: (main(list(words)), *capfd.readouterr())


@pytest.fixture
def neural(tiny_t5):
    return ["--nmt_path", str(tiny_t5), "--precision", "float32"]


def bleu(output):
    return sacrebleu.corpus_bleu(output.splitlines(), [GERMAN[:4]]).score


def table_rows():
    with open("out/table.csv", newline="") as stream:
        return {row["system"]: row for row in csv.DictReader(stream)}


def page_data():
    packed = re.search(r'base64">(.*?)</script>', Path("out/index.html").read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def translations(name):
    data = page_data()
    at = [each["name"] for each in data["systems"]].index(name)
    return [each["outputs"][at]["text"] for each in data["sentences"]]


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_decode_reads_the_tuned_file_and_gets_the_promised_score(run, metric):
    tune = ["tune", "--predictors", "fst,wc", *INPUTS, "--ref", "ref", "--metric", metric]
    assert run(*tune, "--out", "tuned.yaml")[0] == 0
    text = Path("tuned.yaml").read_text()
    assert yaml.safe_load(text).keys() == {"predictors", "weights"} and "to 100.00" in text
    assert bleu(run("decode", "--predictors", "fst,wc", *INPUTS)[1]) < 80
    assert run("decode", "--config_file", "tuned.yaml", *INPUTS)[1].splitlines() == GERMAN[:4]
    assert run(*tune)[1] == text


def test_the_tuned_file_works_from_another_folder(run, tiny_t5, monkeypatch, tmp_path):
    folder = Path("100%d mode\u0300les: #1")
    shutil.copytree(tiny_t5, folder / "t5")
    shutil.copy(PLUG_INS / "transformers_model.py", folder)
    system = ["--predictors", f"nmt,fst,{folder}/transformers_model.py:TransformersModel", "--weights", "0.1,1,0.01"]
    system += ["--nmt_path", f"{folder}/t5", "--plugin_args", f"prefix=lats,path={folder}/t5"]
    assert run("tune", *system, *INPUTS, "--ref", "ref", "--rounds", "1", "--out", "nmt,fst.yaml")[0] == 0
    assert "prefix=lats," in Path("nmt,fst.yaml").read_text()
    monkeypatch.chdir("lats")
    _, output, _ = run("decode", "--config_file", "../nmt,fst.yaml", "--src_test", "../src", "--fst_path", "%d.txt")
    assert f"to {bleu(output):.2f} " in (tmp_path / "nmt,fst.yaml").read_text()


def test_models_with_different_tokenisers_are_tuned_and_compared(run, neural):
    system = ["--predictors", "nmt,nmt,fst", *neural, "--nmt_path2", str(tiny_model("bart", "bart"))]
    system += ["--weights", "1,0.1,1"]
    assert run("tune", *system, *INPUTS, "--ref", "ref", "--rounds", "1", "--out", "tuned.yaml")[0] == 0
    tuned = ["--config_file", "tuned.yaml", *INPUTS]
    output = run("decode", *tuned)[1]
    assert f"to {bleu(output):.2f} " in Path("tuned.yaml").read_text()
    assert run("compare", *tuned, "--ref", "ref", "--sizes", "2", "--out", "out")[0] == 0
    assert float(table_rows()["lattice search"]["BLEU"]) == pytest.approx(bleu(output), abs=0.01)


def test_weights_that_cannot_be_beaten_are_kept_as_they_were_given(run):
    _, output, _ = run("tune", "--predictors", "fst,wc", "--weights", "2.00001,-1.23456", *INPUTS, "--ref", "ref")
    assert yaml.safe_load(output)["weights"] == "2.00001,-1.23456"


def test_the_scale_is_swept_where_it_changes_the_best_string(run):
    """Summed over its two paths the reference wins, but only while the costs are scaled down."""
    words = "".join(f"(('{word}', 0, 1),)," for word in ["a", "b", "c"])
    Path("lats.plf").write_text(f"({words}(('d', -2, 1), ('d', -2, 1), ('e', -1, 1),),)\n")
    Path("one").write_text("a b c d\n")
    inputs = ["--src_test", "one", "--fst_path", "lats.plf"]
    run("tune", "--predictors", "fst,wc", *inputs, "--weights", "1,0", "--ref", "one", "--out", "tuned.yaml")
    assert run("decode", "--predictors", "fst", *inputs)[1] == "a b c e\n"
    assert run("decode", "--config_file", "tuned.yaml", *inputs)[1] == "a b c d\n"
    assert yaml.safe_load(Path("tuned.yaml").read_text())["fst_scale"] == 0.5


def test_a_list_keeps_its_scores_and_its_expansions_are_counted():
    lattice = Lattice.from_strings(["a b c", "a b", "a d", "e"], [-1, -2, -3, -4])
    tree = prefix_tree(lattice, 3)
    assert best_strings(tree, 9) == best_strings(lattice, 3)
    assert full_expansions(tree, Vocabulary()) == (4 + 3 + 3, len(["", "a", "a b", "a b c", "a d"]))


def test_expansions_are_counted_in_the_models_pieces(tiny_t5):
    strings = ["Ein Hund läuft .", "Ein Hundehaus", "Ein Hund", "Zwei Kinder , Dvořák"]
    vocabulary = Nmt(tiny_t5, precision="float32").pieces
    encoded = [tuple(vocabulary.encode(running_text(each.split()))) for each in strings]
    prefixes = [ids[:end] for ids in encoded for end in range(len(ids) + 1)]
    assert full_expansions(prefix_tree(Lattice.from_strings(strings), 9), vocabulary) == (
        len(prefixes),
        len(set(prefixes)),
    )


def test_the_columns_are_sacrebleus_and_those_of_a_search_through_every_string(run, neural):
    Path("ref2").write_text("Haus klein\n" * 4)
    system = ["--predictors", "nmt,fst", "--weights", "0.3,1", *neural, *INPUTS]
    sweeps = ["--sizes", "1,2", "--beams", "1", "--search_errors"]
    assert run("compare", *system, "--ref", "ref", "--ref", "ref2", *sweeps, "--out", "out")[0] == 0
    rows, references = table_rows(), [GERMAN[:4], ["Haus klein"] * 4]
    names = ["lattice search", "NMT alone", "1-best rescoring"]
    outputs = [(name, translations(name)) for name in names]
    results = PairedTest(outputs, {"BLEU": sacrebleu.BLEU()}, references, "bs")()[1]["BLEU"]
    for (name, texts), result in zip(outputs, results, strict=True):
        assert (rows[name]["BLEU"], rows[name]["±95%"]) == (f"{result.score:.2f}", f"{result.ci:.1f}")
        assert rows[name]["chrF"] == f"{sacrebleu.corpus_chrf(texts, references).score:.1f}"
    assert rows["NMT alone"]["p"] == f"{results[1].p_value:.3f}"

    everything = run("decode", *system, "--beam", "999", "--nbest", "0", "--outputs", "jsonl")[1].splitlines()
    lists = [json.loads(line)["hypotheses"] for line in everything]
    for size in (1, 2):
        drawn = [sorted(each, key=lambda one: -one["scores"]["fst"])[:size] for each in lists]
        best = [max(one["score"] for one in each) for each in drawn]
        errors = sum(score < each[0]["score"] for score, each in zip(best, lists, strict=True))
        row = rows[f"{size}-best rescoring"]
        assert (float(row["score"]), int(row["errors"])) == (pytest.approx(sum(best) / 4, abs=1e-3), errors)


def test_bleu_takes_the_tokeniser_that_is_asked_for(run, neural):
    system = ["--predictors", "nmt,fst", *neural, *INPUTS, "--ref", "ref", "--tokenize", "char"]
    assert run("compare", *system, "--sizes", "1", "--out", "out")[0] == 0
    expected = sacrebleu.corpus_bleu(translations("lattice search"), [GERMAN[:4]], tokenize="char").score
    assert table_rows()["lattice search"]["BLEU"] == f"{expected:.2f}"
    assert run("tune", *system)[1].startswith(f"# bleu went from {expected:.2f} ")


def test_exact_search_that_gives_up_says_so(run, neural):
    system = ["--predictors", "nmt,fst", *neural, *INPUTS, "--ref", "ref", "--out", "out"]
    run("compare", *system, "--search_errors")
    assert not table_rows()["exact search"].get("unfinished")
    run("compare", *system, "--search_errors", "--max_node_expansions", table_rows()["exact search"]["expansions"])
    assert int(table_rows()["exact search"]["unfinished"]) > 0 and not table_rows()["lattice search"]["unfinished"]


def test_a_local_softmax_applies_inside_the_lattice_only(run, neural):
    local = ["--predictors", "nmt,fst", *neural, *INPUTS, "--closed_vocabulary_normalization", "reduced"]
    Path("soft.yaml").write_text("predictors: nmt,ngramc\n")
    assert run("compare", *local, "--ref", "ref", "--also", "soft.yaml", "--out", "out")[0] == 0
    assert translations("lattice search") == run("decode", *local)[1].splitlines()
    assert translations("NMT alone") == run("decode", *neural, "--src_test", "src")[1].splitlines()
    assert table_rows()["lattice search"]["score"] and not table_rows()["10-best rescoring"]["score"]


def test_every_row_meets_the_constraints(run, neural):
    Path("src.jsonl").write_text(
        "".join(json.dumps({"text": text, "constraints": ["Haus"]}) + "\n" for text in ENGLISH[:4])
    )
    options = ["--predictors", "nmt,fst", *neural, *INPUTS, "--src_test", "src.jsonl", "--ref", "ref"]
    assert run("compare", *options, "--sizes", "100", "--beams", "6", "--out", "out")[0] == 0
    assert all("Haus" in output["text"] for each in page_data()["sentences"] for output in each["outputs"])


def test_a_further_system_takes_the_inputs_but_not_the_search_of_the_main_one(run, neural):
    Path("plain.yaml").write_text("predictors: nmt,fst\n")
    system = ["--predictors", "nmt,fst", *neural, *INPUTS]
    search = ["--decoder", "astar", "--max_node_expansions", "9999", "--fst_push", "none"]
    assert (
        run("compare", *system, *search, "--ref", "ref", "--also", "plain.yaml", "--beams", "2", "--out", "out")[0] == 0
    )
    assert translations("plain") == run("decode", *system)[1].splitlines()
    assert re.findall(r"beam \d+|exact search", Path("out/plot.svg").read_text()).count("exact search") == 1


def test_a_failed_run_leaves_the_earlier_report(run, neural, monkeypatch):
    options = ["--predictors", "nmt,fst", *neural, *INPUTS, "--ref", "ref", "--out", "out"]
    run("compare", *options)
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    Path("late.yaml").write_text("predictors: nmt,fst\nfst_path: lats/%d.fst\n")
    status, _, log = run("compare", *options, "--also", "late.yaml")
    assert status == 2 and log.count("\n") == 1

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(page, "page", full_disk)
    status, output, _ = run("compare", *options, "--sizes", "3")
    assert status == 2 and "3-best rescoring" in output
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_new_report_drops_only_its_own_old_rows_and_a_metric_cannot_print_into_the_table(run, neural):
    options = ["--predictors", "nmt,fst", *neural, *INPUTS, "--ref", "ref", "--sizes", "1", "--out", "out"]
    Path("out").mkdir()
    for name in ("row99.beam-7.txt", "rows.txt"):
        Path("out", name).write_text("earlier")
    Path("mine.py").write_text("print('loading')\ndef same(a, b): return map(str.__eq__, a, b)\nBLEU = same\n")
    status, output, log = run("compare", *options, "--metric", "mine.py:same")
    assert status == 0 and output.startswith("system") and "loading" in log and "the best same" in log
    assert Path("out/rows.txt").exists() and not Path("out/row99.beam-7.txt").exists()
    for name in ("chrf", "mine.py:BLEU"):
        assert "a name of its own" in run("compare", *options, "--metric", name)[2]


def test_sampling_is_a_further_row_and_not_the_main_one(run, neural):
    options = ["--predictors", "nmt,fst", *neural, *INPUTS, "--ref", "ref", "--sizes", "1"]
    status, _, log = run("compare", *options, "--decoder", "sampling")
    assert status == 2 and "as a row of --also" in log
    Path("mbr.yaml").write_text("predictors: nmt,fst\ndecoder: mbr\n")
    assert run("compare", *options, "--also", "mbr.yaml", "--out", "out")[0] == 0 and all(translations("mbr"))


def test_the_rows_agree_with_decode_and_with_each_other(run, neural):
    system = ["--predictors", "nmt,fst,wc,ngramc", "--weights", "0.01,1,-0.2,0.1", *neural, *INPUTS]
    sweeps = ["--sizes", "1,100", "--beams", "1,100", "--prune", "0,100", "--search_errors"]
    status, output, _ = run("compare", *system, "--ref", "ref", *sweeps, "--out", "out")
    rows = table_rows()
    assert status == 0 and all(name in output for name in rows) and "lattice search, nmt+fst+wc" in rows
    decodes = {
        "lattice search": system,
        "lattice 1-best": ["--predictors", "fst", *INPUTS],
        "NMT alone": [*neural, "--src_test", "src"],
    }
    for name, options in decodes.items():
        assert float(rows[name]["BLEU"]) == pytest.approx(bleu(run("decode", *options)[1]), abs=0.01)
    for name in ("100-best rescoring", "beam 100", "pruned at 100"):
        assert (rows[name]["score"], rows[name]["errors"]) == (rows["exact search"]["score"], "0")
        assert rows[name]["oracle"] == "100.0"
    assert rows["1-best rescoring"]["score"] == rows["pruned at 0"]["score"]
    assert rows["1-best rescoring"]["BLEU"] == rows["lattice 1-best"]["BLEU"]
    assert rows["1-best rescoring"]["flat"] == rows["1-best rescoring"]["expansions"]


def test_a_missing_lattice_and_a_blank_line_keep_their_places(run, neural):
    Path("lats/3.txt").unlink()
    Path("src").write_text("\n".join([*ENGLISH[:3], ""]) + "\n")
    options = ["--predictors", "nmt,fst", *neural, *INPUTS, "--ref", "ref", "--range", "2:4"]
    status, _, log = run("compare", *options, "--out", "out")
    assert status == 1 and log.count("error: ") == log.count("error: line 3: cannot read lats/3.txt") == 1
    data = page_data()
    assert table_rows()["lattice search"]["unfinished"] == "1"
    assert [(each["line"], bool(each["drawings"])) for each in data["sentences"]] == [(2, True), (3, False), (4, False)]


@pytest.fixture
def report_with_markup(run, neural):
    Path("src").write_text("\n".join([MARKUP, *ENGLISH[1:4]]) + "\n")
    options = ["--predictors", "nmt,fst", *neural, *INPUTS, "--ref", "ref", "--out", "out"]
    for name in (NAME, os.fsdecode(b"\x1b[2J\xff")):
        Path(f"{name}.yaml").write_text("predictors: nmt,ngramc\nweights: 1,0.5\n")
        options += ["--also", f"{name}.yaml"]
    status, output, log = run("compare", *options)
    assert status == 0 and "\x1b" not in output + log


def test_users_text_stays_text(report_with_markup):
    assert f"'{NAME}" in table_rows() and "soft lattice, untuned" not in table_rows()
    markdown = MarkdownIt().enable("table").render(Path("out/table.md").read_text())
    assert NAME in [cell.text for cell in ElementTree.fromstring(markdown).iter("td")]
    assert NAME in ElementTree.parse("out/plot.svg").getroot().itertext()
    text = Path("out/index.html").read_text()
    assert "<img" not in text and "<b>_" not in text and text.count("</script>") == 2


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler")
def test_latex_prints_a_name_as_it_is(report_with_markup):
    preamble = r"\documentclass{article}\pdfpagewidth=60cm"
    Path("paper.tex").write_text(preamble + r"\begin{document}\input{out/table.tex}\end{document}")
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], check=True, capture_output=True)
    printed = subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], text=True)
    assert all(part in printed for part in ("=<b>", "$1 --\\input{x}%&", '#|*[a](b)"'))


def test_latex_has_no_special_character_left():
    body = tables.as_latex([["system"], ["[a]\\input{x}%&~^#"]]).splitlines()[4]
    assert body == r"{[}a]\textbackslash{}input\{x\}\%\&\textasciitilde{}\textasciicircum{}\# \\"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tune --predictors fst", "no weight to tune"),
        ("tune --predictors fst,wc --out ref", "would destroy the input"),
        ("tune --predictors fst,wc --out lats", "is a folder"),
        ("tune --predictors fst,wc --out new/", "is a folder"),
        ("tune --predictors fst,wc --out src/a/tuned.yaml", "src is not a folder"),
        ("tune --predictors fst,mine.py:Mine --out mine.py", "would destroy the input"),
        ("tune --predictors fst,wc --config_file outer.yaml --out inner.yaml", "would destroy the input"),
        ("tune --predictors fst,wc --ref blank", "only blank lines"),
        ("tune --predictors fst,wc --rounds 0", "--rounds must be"),
        ("tune --predictors fst,wc --nbest 5", "has no effect"),
        ("tune --predictors fst,wc --ref lats/1.txt", "each needs one for a sentence"),
        ("tune --predictors fst,wc --range 3:9", "the source has 4 lines"),
        ("tune --predictors fst,wc --fst_path lats/%d.fst", "every sentence fails"),
        ("compare --predictors fst,wc", "needs a neural model"),
        ("compare --predictors nmt,fst --out src", "src is not a folder"),
        ("compare --predictors nmt,fst --out=", "needs the name of a folder"),
        ("compare --predictors nmt,fst --out old", "table.tex is a folder"),
        ("compare --predictors nmt,fst --use_fst_weights false", "ranked by the lattices' scores"),
        ("compare --predictors nmt,fst --search_errors --max_node_expansions 0", "1 or more"),
        ("compare --predictors nmt,fst --also lists.yaml", "--nbest has no effect"),
        ("compare --predictors nmt,fst --sizes 0", "whole numbers"),
        ("compare --predictors nmt,fst --prune nan", "0 or more"),
        ("compare --predictors nmt,fst --also missing.yaml", "cannot read"),
        ("compare --predictors nmt,fst --vocabulary_size 5", "give --src_train and --trg_train"),
        ("compare --predictors nmt,fst --src_train src --trg_train blank", "has no words"),
        ("compare --predictors nmt,fst --src_train src --trg_train missing", "cannot read"),
        ("compare --predictors nmt,fst --ensemble=", "needs the name or folder"),
    ],
)
def test_a_wrong_set_up_gets_one_line(run, line, cause):
    made = {"mine.py": "", "outer.yaml": "config_file: inner.yaml", "inner.yaml": "beam: 4", "lists.yaml": "nbest: 5"}
    for name, text in (made | {"blank": "\n" * 4}).items():
        Path(name).write_text(text)
    Path("old/table.tex").mkdir(parents=True)
    command, *options = line.split()
    status, _, log = run(command, *INPUTS, "--ref", "ref", *options)
    assert status == 2 and cause in log and log.count("\n") == 1


def test_compare_finds_an_elided_reference_and_an_oracle_beyond_its_limit_fails_alone(run, neural, monkeypatch):
    words = ["le", "toit", "d'", "une", "maison", "."]
    arcs = [f"{at} {at + 1} {word}" for at, word in enumerate(words)]
    for number in range(1, 5):
        Path(f"lats/{number}.txt").write_text("\n".join([*arcs, "2 4 une 5", "2 4 du -1", "6"]) + "\n")
    Path("ref").write_text("le toit d'une maison.\n" * 4)
    command = ["compare", "--predictors", "nmt,fst", *neural, *INPUTS, "--ref", "ref", "--sizes", "2", "--out", "out"]
    assert run(*command)[0] == 0
    assert float(table_rows()["lattice search"]["oracle"]) == pytest.approx(100)

    monkeypatch.setattr("sgnmt_py.lattices.oracle.MAX_CELLS", 200)
    Path("ref").write_text("le toit d'une maison.\n" * 3 + "toit " * 50 + "\n")
    status, _, errors = run(*command)
    assert status == 1
    assert "line 4" in errors and "limit of 200" in errors
    assert float(table_rows()["lattice search"]["oracle"]) > 0
