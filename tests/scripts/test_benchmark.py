"""Each job of the benchmark runs, on two sentences and a tiny model. Nothing is asserted about time."""

import os
import shutil

import benchmark
import pytest
from contenders.jobs import JOBS
from tiny_decoders import tiny_decoder

from sgnmt_py.cli.main import main as sgnmt


@pytest.fixture(scope="module")
def small_data(data, tmp_path_factory):
    for module in ("pynini", "kenlm"):
        pytest.importorskip(module)
    folder = tmp_path_factory.mktemp("data")
    captions = "hiero-lattices/test_2016_flickr"
    for name in ("wmt", "multi30k", captions):
        (folder / name).mkdir(parents=True)
        for path in (data / name).iterdir():
            if path.suffix in (".en", ".de"):
                (folder / name / path.name).write_bytes(b"".join(path.read_bytes().splitlines(True)[:5]))
    for name in (f"{captions}/lats", "hiero-lattices/wmap.de"):
        (folder / name).symlink_to(data / name)
    entries = [f"{line} ||| Ein {word} . ||| f= 1 ||| -1\n" for line in range(5) for word in ("Hund", "Mann")]
    (folder / captions / "100best.gz").write_text("".join(entries))
    shutil.copytree(folder / captions / "lats", folder / "made", copy_function=os.symlink)
    shutil.copy(folder / captions / "100best.gz", folder / "made/nbest.txt")
    shutil.copy(folder / "hiero-lattices/wmap.de", folder / "made/wmap")
    tiny_decoder("llama3", folder / "llm")
    lm = ["lm", "train", "--lang", "de", "--text", f"{folder}/multi30k/train.de"]
    assert sgnmt([*lm, "--out", f"{folder}/hiero-lattices/lm.de.arpa.gz"]) == 0
    return folder


@pytest.fixture
def table(small_data, tiny_t5, monkeypatch, capsys):
    monkeypatch.setattr(benchmark, "in_new_process", lambda function, *arguments: function(*arguments))

    def run(options):
        fixed = f"--model {tiny_t5} --cache {small_data}/cache --sentences 2 --rounds 1 --threads 1 --length 30"
        fixed += f" --llm {small_data}/llm --lattices {small_data}/made"
        benchmark.main([str(small_data), *fixed.split(), *options.split()])
        rows = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
        return {label.strip(): [cell.strip() for cell in cells] for label, *cells in rows if label.strip()}

    return run


@pytest.mark.parametrize("job", JOBS)
def test_a_job_gives_a_row_for_each_contender_and_a_ratio_beside_each_peer(job, table):
    groups = JOBS[job].groups
    if any("CTranslate2" in row.label for group in groups for row in group):
        pytest.importorskip("ctranslate2")
    rows = table(f"--jobs {job}")
    assert [label.partition(", batches of")[0] for label in rows] == [row.label for group in groups for row in group]
    assert [bool(cells[2]) for cells in rows.values()] == [row != group[0] for group in groups for row in group]


def test_joined_lattices_go_through_the_whole_command(table):
    assert list(table("--jobs lattice --only oracle --join 2 --commands")) == [
        "oracle: pynini",
        "oracle",
        "oracle, as a whole command",
    ]
