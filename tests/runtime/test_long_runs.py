"""Kills, full disks, closed pipes and lost workers, with the real command in a process of its own."""

import gzip
import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from run_tools import contents, two_nodes

from sgnmt_py.cli.main import main

COMMAND = [sys.executable, str(Path(__file__).parents[2] / "scripts/decode.py")]
LINES = 1300
JOB = "--predictors fst,trap.py:Trap --fst_path lats/%d.txt --src_test source.txt --nbest 2 --batch_size 16"
FORMATS = "--outputs text,nbest,jsonl,sfst,fst,ngram,timecsv"
DRAFT = ".out.partial/new"
TRAP = """
import os
from sgnmt_py import WordCount

class Trap(WordCount):
    '''Sends a signal to its own process, once, on reaching the line that a file such as `trap7` names.'''

    def prepare(self, job, item):
        if os.path.exists(f"trap{job.id}"):
            number = int(open(f"trap{job.id}").read())
            os.remove(f"trap{job.id}")
            os.kill(os.getpid(), number)
        return job
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trap.py").write_text(TRAP)
    Path("source.txt").write_text("".join(f"line {line}\n" for line in range(LINES)))
    Path("lats").mkdir()
    for line in set(range(1, LINES + 1)) - {7}:
        Path(f"lats/{line}.txt").write_text(f"0 1 word{line} 1\n0 1 other {line % 3}\n1\n")


def decode(arguments, **options):
    return subprocess.run([*COMMAND, *f"{JOB} {arguments}".split()], capture_output=True, text=True, **options)


def here(arguments):
    return main(["decode", *f"{JOB} {arguments}".split()])


def test_resuming_after_five_kills_gives_the_unbroken_output_in_every_format():
    assert here(f"{FORMATS} --output_path whole/%s.gz") == 1
    for line in (1, 300, 600, 900, LINES):
        Path(f"trap{line}").write_text(str(signal.SIGKILL.value))
        assert decode(f"{FORMATS} --output_path broken/%s.gz --resume --threads 1").returncode == -signal.SIGKILL
    last = decode(f"{FORMATS} --output_path broken/%s.gz --resume")
    assert (last.returncode, "resuming after line" in last.stderr) == (1, True)  # line 7 failed in an earlier part
    assert contents("broken") == contents("whole")
    assert gzip.decompress(contents("broken")["text.gz"]).count(b"\n") == LINES


def test_a_full_disk_leaves_whole_records_and_a_run_that_can_be_resumed_unless_something_changed(capfd):
    job = "--outputs jsonl --output_path out"
    full = decode(job, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000)))
    assert full.returncode == 2
    assert "cannot write out: File too large; mend that, then run again with --resume" in full.stderr
    assert not Path("out").exists()
    partial = Path(DRAFT).read_bytes()
    assert 100 < len([json.loads(line) for line in partial.splitlines()]) < LINES

    assert here(f"{job} --resume --weights 1,2") == 2
    assert "--weights changed" in capfd.readouterr().err
    for path in map(Path, ("source.txt", "lats/900.txt", DRAFT, "out.progress")):
        before, status = path.read_bytes(), path.stat()
        path.write_bytes(b" " + before[1:])
        assert here(f"{job} --resume") == 2
        assert {DRAFT: "out changed", "lats/900.txt": "%d.txt"}.get(str(path), path.name) in capfd.readouterr().err
        path.write_bytes(before)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert Path(DRAFT).read_bytes() == partial

    assert here(f"{job} --resume") == here("--outputs jsonl --output_path whole") == 1
    assert Path("out").read_bytes() == Path("whole").read_bytes()
    assert not Path("out.progress").exists()


def test_a_file_that_is_redirected_to_standard_input_is_not_overwritten():
    before = Path("source.txt").read_bytes()
    with open("source.txt") as source:
        refused = decode("--src_test - --output_path source.txt", stdin=source)
    assert (refused.returncode, "would destroy the input" in refused.stderr) == (2, True)
    assert Path("source.txt").read_bytes() == before


def test_resuming_needs_files(capfd):
    assert here("--resume") == 2
    assert "--resume needs files" in capfd.readouterr().err


def test_ctrl_c_leaves_whole_records():
    Path("trap1000").write_text(str(signal.SIGINT.value))
    # A suite that was started in the background would pass on its deafness to Ctrl-C.
    stopped = decode("--outputs jsonl", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (130, False)
    ids = [json.loads(line)["id"] for line in stopped.stdout.splitlines()]
    assert ids == list(range(1, len(ids) + 1))
    assert 0 < len(ids) < LINES


def test_a_closed_pipe_ends_the_run_quietly():
    command = [*COMMAND, *f"{JOB} --outputs jsonl --range 8:{LINES}".split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_workers_on_this_machine_give_the_output_of_one_process_though_one_is_killed():
    pytest.importorskip("ray")
    here("--outputs jsonl --output_path whole")
    Path("trap700").write_text(str(signal.SIGKILL.value))
    assert decode("--outputs jsonl --workers 2", timeout=200).stdout == Path("whole").read_text()
    assert not Path("trap700").exists()


def test_a_two_node_cluster_gives_the_output_of_one_process_though_a_worker_is_killed():
    here("--outputs jsonl --output_path whole")
    with two_nodes() as (address, environment):
        Path("trap700").write_text(str(signal.SIGKILL.value))
        spread = decode(f"--outputs jsonl --workers 2 --ray_address {address}", env=environment, timeout=200)
    assert spread.stdout == Path("whole").read_text()
    assert not Path("trap700").exists()
