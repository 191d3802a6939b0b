"""The decode command as users run it."""

import gzip
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
from lattice_tools import EXAMPLE

from sgnmt_py.cli.main import main

ROOT = Path(__file__).parents[2]
SGNMT = "--predictors fst,wc --fst_path L.txt --src_test one.txt --fst_push none --indexing_scheme t2t"
WORDS = "--predictors fst --fst_path lats/%d.txt --src_test three.txt"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("L.txt").write_text(EXAMPLE)
    Path("one.txt").write_text("4 5 6\n")
    Path("three.txt").write_text("a\nb\nc\n")
    Path("lats").mkdir()
    for number, word in enumerate(["eins", "zwei", "drei"], 1):
        Path(f"lats/{number}.txt").write_text(f"0 1 {word} 1\n0 1 nichts 2\n1 2 .\n2\n")


@pytest.fixture
def run(capfd):
    def run(line):
        return main(["decode", "--threads", "1", *line.split()]), *capfd.readouterr()

    return run


def test_the_worked_example_of_sgnmt(run):
    line = f"{SGNMT} --predictor_weights 1,0.5 --use_fst_weights true --early_stopping false --nbest 2"
    status, _, log = run(f"{line} --outputs text,nbest,jsonl,timecsv,ngram,sfst,fst --max_ngram_order 2")
    assert (status, Path("sgnmt-out.text").read_text()) == (0, "4 6\n")
    assert Path("sgnmt-out.nbest").read_text() == (
        "0 ||| 4 6 ||| fst= -2.375000 wc= -2.000000 ||| -3.375000\n"
        "0 ||| 5 6 ||| fst= -3.125000 wc= -2.000000 ||| -4.125000\n"
    )
    record = json.loads(Path("sgnmt-out.jsonl").read_text())
    assert (record["id"], record["status"], record["expansions"]) == (1, "ok", 5)
    assert (
        record["hypotheses"][0].items()
        >= {"text": "4 6", "tokens": ["4", "6"], "scores": {"fst": -2.375, "wc": -2}}.items()
    )
    assert Path("sgnmt-out.ngram/1.txt").read_text().startswith("2 : 1.000000\n4 : 0.679179\n2 4 : 0.679179\n")
    assert all(Path(f"sgnmt-out.{name}").exists() for name in ("timecsv/1.csv", "sfst/1.fst", "fst/1.fst"))
    assert "sentences/s, 5 expansions" in log


@pytest.mark.parametrize("search", ["dfs", "astar", "astar --beam 0", "beam"])
def test_a_bonus_does_not_mislead_pruning(run, search):
    assert run(f"{SGNMT} --weights 1,-3 --outputs nbest --decoder {search}")[1].endswith("||| 3.625000\n")


def test_a_list_of_weights_may_start_with_a_minus_sign(run):
    assert run(f"{SGNMT} --predictor-weights -1,3")[:2] == (0, "5\n")


def test_a_failed_sentence_keeps_its_place_in_every_output(run):
    Path("lats/2.txt").unlink()
    status, _, log = run(f"{WORDS} --outputs text,nbest,jsonl --output_path out/%s")
    assert (status, Path("out/text").read_text()) == (1, "eins.\n\ndrei.\n")
    assert Path("out/nbest").read_text().splitlines()[1] == "1 |||  ||| fst= -inf ||| -inf"
    assert [json.loads(line)["status"] for line in Path("out/jsonl").read_text().splitlines()] == ["ok", "failed", "ok"]
    assert "line 2: cannot read lats/2.txt" in log


@pytest.mark.parametrize(
    "content", [b"\xef\xbb\xbfa\r\n\r\nc", gzip.compress(b"a\n \nc\n"), "a\u2028\x85\x0c\ra\n\nc\n".encode()]
)
def test_source_lines_as_people_save_them(run, content):
    Path("three.txt").write_bytes(content)
    assert run(WORDS)[:2] == (0, "eins.\n\ndrei.\n")


def test_a_range_keeps_the_line_numbers(run):
    assert run(f"{WORDS} --range 2:3 --outputs nbest --postprocessing word")[1] == "".join(
        f"{number} ||| {word} . ||| fst= -0.313262 ||| -0.313262\n" for number, word in ((1, "zwei"), (2, "drei"))
    )
    assert run("--predictors fst --fst_path lats/%d.txt --input_method dummy --range 3")[1] == "drei.\n"


def test_config_files_parse_like_the_command_line_which_overrides_them(run):
    Path("base.ini").write_text("predictors: [fst]\nfst-path: lats/%d.txt\nrange: 1:2\npredictor_weights: 1\n")
    Path("run.ini").write_bytes(b"\xef\xbb\xbfconfig_file: base.ini\r\nsrc_test: three.txt\r\nearly_stopping: on\r\n")
    assert run("--config_file run.ini")[1] == "eins.\nzwei.\n"
    assert run("--range 3 --weights -1 --config_file run.ini")[1] == "nichts.\n"


def test_a_repeated_predictor_takes_numbered_options(run):
    Path("other.txt").write_text("0 1 nichts\n1 2 .\n2\n")
    output = run(f"{WORDS} --predictors fst,fst --fst_path2 other.txt --range 1 --outputs nbest")[1]
    assert output == "0 ||| nichts. ||| fst= -1.313262 fst2= 0.000000 ||| -1.313262\n"


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("--weights 1,2", "1 predictors need 1 weights"),
        ("--range 3:1", "not a range"),
        ("--range 2:9", "has 3 lines"),
        ("--beam 0", "beam must be"),
        ("--bean 4", "did you mean beam"),
        ("--gnmt_alpha 0.2", "--combination_scheme length_norm"),
        ("--fairseq_path model.pt", "--nmt_path"),
        ("--predictors nfst", "use fst"),
        ("--decoder restarting", "use dfs"),
        ("--beam four", "not a whole number"),
        ("--predictors fst,kenlm", "needs --lm_path"),
        ("--predictors fst,nmt --nmt_path ./nowhere", "nowhere"),
        ("--predictors fst,nmt --device cuda:99", "cannot use the device"),
        ("--lm_path lm.gz", "no effect without kenlm"),
        ("--fst_path2 x", "no effect without fst or editfst or ngramc (with no --ngramc_path) 2 times"),
        ("--constraint_bonus 2", "no effect"),
        ("--max_len_factor 3", "fst sets the length"),
        ("--fst_push none --use_fst_weights false", "no effect"),
        ("--early_stopping maybe", "neither true nor false"),
        ("--src_test nowhere.txt", "cannot read nowhere.txt"),
        ("--predictors fst,forced --trg_test one.txt", "one.txt ends after 1"),
        ("--predictors fst,forced --trg_test three.txt --src_test one.txt", "more entries"),
        ("--outputs text,nbest", "put %s in"),
        ("--outputs pdf", "no output 'pdf'"),
        ("--output_path three.txt", "would destroy the input"),
        ("--outputs sfst --output_path lats", "would destroy the input"),
        ("--output_path one.txt/out", "cannot write"),
        ("--config_file typo.ini", "typo.ini: there is no option --baem"),
        ("--config_file loop.ini", "includes itself"),
        ("--config_file one.txt", "not flat YAML"),
        ("--predictors fst,nowhere.py:Class", "does not exist"),
        (f"--predictors fst,{ROOT}/predictors/length_model.py:LengthModel --plugin_args rate=2", "rate"),
    ],
)
def test_a_wrong_set_up_stops_with_one_line_and_destroys_nothing(run, extra, cause):
    Path("typo.ini").write_text("baem: 4\n")
    Path("loop.ini").write_text("config_file: loop.ini\n")
    Path("out.txt").write_text("earlier\n")
    status, output, log = run(f"{WORDS} --output_path out.txt {extra}")
    assert (status, output, log.count("\n")) == (2, "", 1)
    assert cause in log
    assert (Path("out.txt").read_text(), Path("three.txt").read_text()) == ("earlier\n", "a\nb\nc\n")


def test_blank_lines_past_the_end_of_the_source_do_not_count(run):
    Path("references.txt").write_text("nichts .\nzwei .\ndrei .\n\n \n")
    assert run(f"{WORDS} --predictors fst,forced --trg_test references.txt")[:2] == (0, "nichts.\nzwei.\ndrei.\n")


def test_each_way_to_give_constraints(run):
    Path("terms.txt").write_text("nichts\n\nnichts\n")
    Path("fairseq.txt").write_text("a\tnichts\nb\nc\tnichts\n")
    Path("glossary.csv").write_text("Source;Target\na;nichts\nc;nichts\n")
    Path("source.jsonl").write_text(
        '{"text": "a", "constraints": ["nichts"]}\n{"text": "b"}\n{"text": "c", "avoid": ["drei"]}'
    )
    for extra in (
        "--constraints terms.txt",
        "--constraints terms.txt --decoder grid",
        "--constraints terms.txt --constraint_bonus 5",
        "--src_test fairseq.txt --constraints",
        "--glossary glossary.csv",
        "--src_test source.jsonl",
    ):
        assert run(f"{WORDS} {extra}")[:2] == (0, "nichts.\nzwei.\nnichts.\n"), extra


def test_the_length_model_plug_in_by_file_and_by_entry_point(run, monkeypatch):
    Path("plugin-1.dist-info").mkdir()
    Path("plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    Path("plugin-1.dist-info/entry_points.txt").write_text(
        "[sgnmt_py.predictors]\npoisson = length_model:LengthModel\n"
    )
    for folder in (Path.cwd(), ROOT / "predictors"):
        monkeypatch.syspath_prepend(folder)
    for name in (f"{ROOT}/predictors/length_model.py:LengthModel", "poisson"):
        output = run(f"{WORDS} --range 1 --predictors fst,{name} --plugin_args ratio=3 --outputs jsonl")[1]
        assert json.loads(output)["hypotheses"][0]["scores"]["length"] == pytest.approx(math.log(9 / 2) - 3)


def test_the_transformers_plug_in_agrees_with_our_own_engine(run, tiny_t5):
    Path("references.txt").write_text("Ein Hund.\nDas Haus\nZwei Kinder spielen.\n")
    plug_in = f"{ROOT}/predictors/transformers_model.py:TransformersModel"
    arguments = f"--predictors nmt,forced,{plug_in} --nmt_path {tiny_t5} --precision float32 --src_test three.txt"
    arguments += " --trg_test references.txt --outputs jsonl --output_path out --plugin_args"
    assert main(["decode", *arguments.split(), f"path={tiny_t5},prefix=translate English to German:"]) == 0
    scores = [json.loads(line)["hypotheses"][0]["scores"] for line in Path("out").read_text().splitlines()]
    assert [each["hf"] for each in scores] == pytest.approx([each["nmt"] for each in scores], abs=1e-3)


def test_the_transformers_plug_in_totals_a_language_models_probability(run, tiny_t5):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_t5)
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=2, initializer_range=0.5)
    model = transformers.GPT2LMHeadModel(config).eval()
    for part in (tokenizer, model):
        part.save_pretrained("lm")
    plug_in = f"{ROOT}/predictors/transformers_model.py:TransformersModel"
    line = f"--predictors nmt,{plug_in} --nmt_path {tiny_t5} --plugin_args path=lm --src_test one.txt --outputs jsonl"
    best = json.loads(run(f"{line} --copy false")[1])["hypotheses"][0]  # the model has no digits
    ids = torch.tensor([[tokenizer.eos_token_id, *tokenizer(best["text"]).input_ids]])
    assert best["scores"]["hf"] == pytest.approx(-model(ids, labels=ids).loss.item() * (ids.shape[1] - 1), abs=1e-3)


def test_a_line_on_standard_input_is_answered_at_once_and_a_mismatch_shows_where_it_is():
    Path("references.txt").write_text("eins .\nzwei .\n")
    command = [sys.executable, ROOT / "scripts/decode.py", "--predictors", "forced", "--trg_test", "references.txt"]
    with subprocess.Popen(
        command, text=True, **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    ) as process:
        print("a", file=process.stdin, flush=True)
        assert process.stdout.readline() == "eins.\n"
        output, log = process.communicate("b\nc\n")
    assert (process.returncode, output) == (2, "zwei.\n")
    assert "references.txt ends after 2" in log


def test_help_and_lattice_runs_import_nothing_heavy_that_they_do_not_need():
    program = f"""
import sys
from sgnmt_py.cli.main import main
try:
    main(["decode", "--help"])
except SystemExit:
    assert not {{"numpy", "numba"}} & set(sys.modules)
assert main("decode {WORDS}".split()) == 0
assert not {{"torch", "pynini", "pywrapfst", "kenlm"}} & set(sys.modules)
"""
    assert (
        "--fst_path"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, check=True, text=True).stdout
    )


def test_the_main_job_beats_both_systems_on_real_lattices(run, data, t5_small):
    from sacrebleu import corpus_bleu

    folder = data / "hiero-lattices"
    references, hiero = ((folder / "val" / name).read_text().splitlines()[:100] for name in ("ref.de", "1best.de"))
    source = f"--src_test {folder}/val/src.en --range 1:100"
    lattices = f"--predictors nmt,fst --weights 1,2 --fst_path {folder}/val/lats/%d.fst.gz --trg_wmap {folder}/wmap.de"
    systems = [run(f"{source} {lattices}")[1].splitlines(), run(source)[1].splitlines(), hiero]
    both, *alone = (corpus_bleu(output, [references]).score for output in systems)
    assert both > max(alone) + 1
