"""Each file that users save or type, through the decode command: as editors save it, in odd places, and damaged."""

import json
import os
import random
import shutil
import unicodedata
from pathlib import Path

import pytest

from sgnmt_py import Hiero
from sgnmt_py.alignment.links import align
from sgnmt_py.alignment.pairs import read_pairs
from sgnmt_py.alignment.text import Text
from sgnmt_py.cli.main import main
from sgnmt_py.errors import SetupError, SgnmtError
from sgnmt_py.hiero.importing import import_model
from sgnmt_py.neural.checkpoint import load_checkpoint
from sgnmt_py.outputs.progress import Progress, load_progress

LATTICE = "0 1 Das 0.5\n0 1 Die 0.25\n1 2 Haus 0.1\n1 2 Café 1.5\n1 2 Ärzte 2.5\n2 3 öffnet 0.7\n2 0.5\n3 0.1\n"
ARPA = (
    "\\data\\\nngram 1=5\nngram 2=1\n\n\\1-grams:\n-3\t<unk>\n-99\t<s>\t-0.5\n-1\t</s>\n-0.5\tCafé\t-0.25\n"
    "-1\töffnet\n\n\\2-grams:\n-0.1\tCafé öffnet\n\n\\end\\\n"
)
RECORD = {"text": "The café opens.", "constraints": [["Café", "Bar"], {"stem": "öffn"}], "avoid": ["Das"]}
FST = "--predictors fst --fst_path lattice --src_test source"
BEST = "Die Café öffnet"
# Each sample's name, its text, and the options that read it, where {} is its path. All of them lead to BEST.
SAMPLES = {
    "source.txt": ("The café opens.\n", "--predictors fst --fst_path lattice --glossary glossary --src_test {}"),
    "source.tsv": ("It opens.\tCafé\töffnet\n", "--predictors fst --fst_path lattice --constraints --src_test {}"),
    "source.jsonl": (json.dumps(RECORD, ensure_ascii=False) + "\n", FST + " --src_test {}"),
    "source.json": (json.dumps(RECORD) + "\n", FST + " --src_test {}"),
    "reference": (f"{BEST}\n", "--predictors forced --src_test source --trg_test {}"),
    "records.jsonl": (
        json.dumps({"hypotheses": [{"tokens": BEST.split()}]}, ensure_ascii=False) + "\n",
        "--predictors forced --src_test source --trg_test {}",
    ),
    "terms": ("Café\töffnet\n", FST + " --constraints {}"),
    "glossary.csv": ('source,target\ncafé,Café\n"doctors, 5",Ärzte\nopens,öffnet\n', FST + " --glossary {}"),
    "table": ("café\tCafé\t12\nopens\töffnet\t3\n", FST + " --auto_constraints {}"),
    "lattice.txt": (LATTICE.replace("1.5", "-1.5").replace("0.7", "0"), FST + " --fst_path {}"),
    "map": ("<eps> 0\nDie 3\nCafé 4\nöffnet 5\n", "--predictors fst --src_test source --fst_path ids --trg_wmap {}"),
    "nbest": (
        f"0 ||| Das Haus ||| lm= -1.5 ||| -1.5\n0 ||| {BEST} ||| lm= -2.5 tm= 1 2 ||| -0.5\n",
        "--predictors forcedlst --src_test source --trg_test {}",
    ),
    "ngrams": ("Café : 2.5\nCafé öffnet : 1.5\n", FST.replace("fst ", "fst,ngramc ", 1) + " --ngramc_path {}"),
    "arpa": (ARPA, FST.replace("fst ", "fst,kenlm ", 1) + " --lm_path {} --weights 1,1"),
    "config": (
        "predictors: fst\nweights: [0.5]\nfst_path: lattice\nsrc_test: source\nglossary: 'glossary'\nbeam: 5\n",
        "--config_file {}",
    ),
}  # fmt: skip
TMX = '<tmx><tu><tuv xml:lang="en"><seg>A <hi>&amp;</hi></seg></tuv><tuv lang="de"><seg>Ä</seg></tuv></tu></tmx>'
TRAINING_SAMPLES = {
    "grammar": (
        "[X] ||| chat ||| cat ||| -1.5 f=2\n[X] ||| le [X,1] noir ||| the black [1] ||| -0.5\n"
        "[X] ||| [X,1] de [X,2] ||| [X,2] [X,1] ||| f=1\n",
        lambda: Hiero(import_model("cdec", "grammar", "weights")).translate("le chat noir de chat").text,
    ),
    "weights": (
        "# tuned\nPhraseModel_0 1\nf -0.25\nPassThrough -9\n",
        lambda: Hiero(import_model("cdec", "grammar", "weights")).translate("le chat noir").text,
    ),
    "pairs.tsv": ('A dog.\tEin Hund.\n"""Stop"""\tHalt\n', lambda: read_pairs("pairs.tsv")),
    "pairs.tmx": (TMX, lambda: read_pairs("pairs.tmx", None, "en", "de")),
    "links": ("0-0 1-2\n0-1 2-0\n", lambda: align(Text.of(["ab", "abc"]), Text.of(["xyz", "xy"]), ["links"])),
}
NOISE = [b"\xff", b"9" * 30, b"e999", b"nan", b"|||", b"\\u0000", *(bytes([c]) for c in b"\0\t\r\n \"',-0:[]{}%&*!")]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("source").write_text(SAMPLES["source.txt"][0])
    Path("glossary").write_text(SAMPLES["glossary.csv"][0])
    Path("lattice").write_text(LATTICE)
    Path("ids").write_text("0 1 3\n1 2 4\n2 3 5\n3\n")


@pytest.fixture
def run(capfd):
    def run(options, path):
        arguments = [word.replace("{}", str(path)) for word in options.split()]
        return main(["decode", "--threads", "1", "--verbosity", "error", *arguments]), *capfd.readouterr()

    return run


def damaged(content, count):
    rng = random.Random(0)
    for _ in range(count):
        at, noise = rng.randrange(len(content)), rng.choice(NOISE)
        yield content[:at] + rng.choice([b"", content[at + 1 :], noise + content[at + 1 :], noise + content[at:]])


def assert_survives_damage(path, read, count=300):
    assert read()
    refused = 0
    for content in damaged(path.read_bytes(), count):
        path.write_bytes(content)
        try:
            read()
        except SgnmtError as error:
            assert "\n" not in str(error), content
            refused += 1
    assert refused


@pytest.mark.parametrize("name", SAMPLES)
def test_files_read_alike_however_and_wherever_they_are_saved(run, name):
    text, options = SAMPLES[name]
    path = Path("100%done 50%sure") / f"5% {name}"
    path.parent.mkdir()
    decomposed = unicodedata.normalize("NFD", text)
    for form in (text, "\ufeff" + text, text.replace("\n", "\r\n"), text.rstrip(), text + "\n \n", decomposed):
        path.write_text(form, newline="")
        status, output, errors = run(options, path)
        assert (status, output.rstrip(), errors) == (0, BEST, "")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_are_read_or_refused_in_a_line(run, name):
    text, options = SAMPLES[name]
    refused = 0
    for content in damaged(text.encode(), 80):
        Path(name).write_bytes(content)
        status, _, errors = run(options, name)
        lines = [line for line in errors.split("\n")[:-1] if not line.startswith("warning: no term of")]
        assert bool(status) == bool(lines), content
        assert all(line.startswith("error: ") for line in lines), content
        refused += bool(status)
    assert refused


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TRAINING_SAMPLES)
def test_damaged_inputs_of_hiero_are_read_or_refused_in_a_line(name):
    for other, (text, _) in TRAINING_SAMPLES.items():
        Path(other).write_text(text)
    assert_survives_damage(Path(name), TRAINING_SAMPLES[name][1])


def test_a_damaged_hiero_description_is_read_or_refused_in_a_line():
    for name in ("grammar", "weights"):
        Path(name).write_text(TRAINING_SAMPLES[name][0])
    import_model("cdec", "grammar", "weights").save("model")
    assert_survives_damage(Path("model/model.json"), lambda: Hiero("model").translate("le chat noir").text)


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", "tokenizer_config.json", "tokenizer.json"])
def test_damaged_settings_of_a_checkpoint_are_read_or_refused_in_a_line(tiny_t5, name):
    path = shutil.copytree(tiny_t5, Path("model")) / name
    specification = json.loads(path.read_text())
    specification.pop("normalizer", None)  # most of the file, and the library's to read
    path.write_text(json.dumps(specification))
    assert_survives_damage(path, lambda: load_checkpoint("model").vocabulary.encode_source("A dog."), 60)


def test_a_damaged_progress_note_is_read_or_refused_in_a_line():
    fingerprint, refused = {"--beam": "4"}, 0
    Progress(fingerprint, 100, 1, {"text": [1234, 5678]}).save("note")
    for content in [*damaged(Path("note").read_bytes(), 400), b"[" * 100_000]:
        Path("note").write_bytes(content)
        try:
            assert load_progress("note", fingerprint).fingerprint == fingerprint
        except SetupError as error:
            assert "--resume" in str(error) and "\n" not in str(error), content
            refused += 1
    assert refused > 200


def test_lines_that_end_in_a_carriage_return_are_not_taken_for_one(run):
    Path("source").write_text("One.\rTwo.\r", newline="")
    status, output, errors = run(FST, "")
    assert (status, output) == (2, "") and "carriage return" in errors
    Path("source").write_text("One\rline.\n", newline="")
    assert run(FST, "") == (0, "Die Haus\n", "")


def test_a_per_cent_sign_in_an_existing_folder_is_no_field(run):
    folder = Path("100%done 50%sure")
    folder.mkdir()
    (folder / "1.txt").write_text(LATTICE)
    options = "--predictors fst --src_test source --fst_path {}/%d.txt --outputs text,nbest --output_path {}/out.%s"
    assert run(options, folder) == (0, "", "")
    assert (folder / "out.text").read_text() == "Die Haus\n"


@pytest.mark.parametrize(
    "content", ["0 1 a\n" * 9 + "not an arc\n", "N=2 L=9\n" + "J=0 S=0 E=1\n" * 9 + "not a link\n"]
)
def test_a_text_lattice_over_the_limit_is_refused_before_it_is_parsed(run, monkeypatch, content):
    monkeypatch.setattr("sgnmt_py.lattices.lattice.MAX_ARCS", 8)
    Path("lattice").write_text(content)
    assert "limit of 8" in run(FST, "")[2]


def test_an_endless_line_is_no_language_model(run, monkeypatch):
    monkeypatch.setattr("sgnmt_py.lm.arpa.MAX_LINE_BYTES", 100)
    Path("arpa").write_bytes(b"a" * 5_000_000)
    assert "limit of 100 bytes" in run(SAMPLES["arpa"][1], "arpa")[2]


def test_a_word_map_in_a_pipe_serves_both_the_lattice_and_a_folder_output(run):
    reading, writing = os.pipe()
    os.write(writing, SAMPLES["map"][0].encode())
    os.close(writing)
    options, pipe = SAMPLES["map"][1], f"/dev/fd/{reading}"
    assert "must be a file, not a pipe" in run(options + " --workers 2", pipe)[2]
    assert run(options + " --outputs text,ngram --output_path out.%s", pipe) == (0, "", "")
    os.close(reading)
    assert Path("out.text").read_text() == f"{BEST}\n"
    assert "1 3 4 5 : 1.0" in Path("out.ngram/1.txt").read_text()


def test_ids_are_written_only_where_there_are_some(run):
    Path("out").write_text("earlier")
    status, _, errors = run(FST + " --postprocessing id --output_path out", "")
    assert (status, "'Die' has no id" in errors, Path("out").read_text()) == (2, True, "earlier")
    assert run(FST + " --postprocessing id --fst_path ids", "") == (0, "3 4 5\n", "")
