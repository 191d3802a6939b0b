"""What writing does to links, streams, permissions and other files, and what it refuses."""

import errno
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock
from run_tools import contents

from sgnmt_py.cli.main import main
from sgnmt_py.errors import SetupError
from sgnmt_py.outputs.destination import Destination
from sgnmt_py.saving import FolderDraft, NumberedDraft, write_file

LINES = 150
DECODE = "decode --predictors fst --src_test source --fst_path lattices.plf --threads 1"
HIERO = "hiero train --src pairs --alignments links --src_lang en --trg_lang de --tokenised"
COMMAND = [sys.executable, "-c", "from sgnmt_py.cli.main import main; exit(main())"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("source").write_text("a dog\n" * LINES)
    Path("lattices.plf").write_text("".join(f"((('word{line}',0,1),),)\n" for line in range(1, LINES + 1)))
    Path("pairs").write_text("a dog\tein Hund\na cat\teine Katze\n")
    Path("links").write_text("0-0 1-1\n" * 2)


@pytest.fixture
def run(capfd):
    return lambda command: (main(command.split()), capfd.readouterr().err)


def interrupt(*_, **__):
    raise KeyboardInterrupt


def stop_at_line(line, run, command):
    write = Destination.write
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Destination,
            "write",
            lambda self, result, *rest: (interrupt if result.id == line else write)(self, result, *rest),
        )
        assert run(command)[0] == 130


def write_folder(path, **files):
    with FolderDraft(path, "--out", label="test", names="[abc]") as draft:
        for name, content in files.items():
            draft.write(name, [content])
        draft.swap_in()


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_a_link_stays_and_its_file_keeps_its_permissions():
    write_file("elsewhere/file", [b"old"])
    os.chmod("elsewhere/file", 0o640)
    os.symlink("elsewhere/file", "link")
    write_file("link", [b"new"])
    assert (os.readlink("link"), contents("elsewhere"), mode("link")) == ("elsewhere/file", {"file": b"new"}, 0o640)


def test_a_name_may_be_as_long_as_the_system_allows():
    write_file("n" * 255, [b"new"])
    assert Path("n" * 255).read_bytes() == b"new"


def test_a_named_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_file("pipe", [b"new"])
    assert (os.read(reader, 10), Path("pipe").is_fifo()) == (b"new", True)
    os.close(reader)


@pytest.mark.parametrize("out", ["-", "/dev/stdout", "link"])
def test_standard_output_may_be_a_file_that_the_shell_appends_to(out):
    os.symlink("/dev/stdout", "link")
    Path("log").write_text("earlier\n")
    with open("log", "ab") as log:
        subprocess.run([*COMMAND, *f"lm train --text source --tokenised --out {out}".split()], stdout=log, check=True)
    assert Path("log").read_text().split()[:2] == ["earlier", "\\data\\"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_gets_one_line():
    with open("/dev/full", "wb") as full:
        arguments = ["lm", "train", "--text", "source", "--tokenised", "--out", "-"]
        buffered = os.environ | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run([*COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE, text=True, env=buffered)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "cannot write standard output: No space left" in done.stderr


@pytest.mark.parametrize("place", ["plain", "with a subfolder", "behind a link", "working folder"])
def test_a_folder_loses_only_the_earlier_output(place, tmp_path, monkeypatch):
    write_folder("out", a=b"old", b=b"old")
    os.chmod("out/a", 0o600)
    os.chmod("out", 0o750)
    own = "sub/own" if place == "with a subfolder" else "own"
    write_file(f"out/{own}", [b"before"])
    os.symlink("out", "link")
    with open(f"out/{own}", "ab") as still_open:
        monkeypatch.chdir("out" if place == "working folder" else ".")
        write_folder({"behind a link": "link", "working folder": "."}.get(place, "out"), a=b"new", c=b"new")
        still_open.write(b" after")
    assert os.path.isdir(os.getcwd())
    monkeypatch.chdir(tmp_path)
    assert contents("out") == {"a": b"new", "c": b"new", own: b"before after"}
    assert (mode("out"), mode("out/a"), os.readlink("link")) == (0o750, 0o600, "out")
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("own", [{}, {"sub/own": b"mine"}])
def test_an_outputs_subfolder_keeps_the_users_files(own):
    write_folder("out", **{"sub/a": b"old"})
    os.chmod("out/sub", 0o750)
    for name, content in own.items():
        write_file(f"out/{name}", [content])
    write_folder("out", **{"sub/a": b"new"})
    assert contents("out") == {"sub/a": b"new", **own}
    assert mode("out/sub") == 0o750


@pytest.mark.parametrize("moves", [0, 1])
def test_a_swap_file_by_file_never_mixes_two_outputs(moves, monkeypatch):
    write_folder("out", a=b"old", b=b"old", c=b"old")
    os.mkdir("out/sub")
    steps = iter([*[os.replace] * moves, interrupt])
    monkeypatch.setattr(os, "replace", lambda *paths: next(steps)(*paths))
    with pytest.raises(KeyboardInterrupt):
        write_folder("out", a=b"new", b=b"new")
    assert [path.read_bytes() for path in Path("out").glob("[abc]")] == [b"new"] * moves
    assert list(contents("out").values()) == [b"new"] * 2


def test_a_file_that_is_a_mount_point_is_overwritten_once_the_new_one_is_whole(monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "busy")

    monkeypatch.setattr(Path, "replace", busy)
    write_file("source", [b"new"])
    assert Path("source").read_bytes() == b"new"


def test_runs_that_follow_each_other_closely_take_turns_or_are_refused():
    def write_often(content):
        for _ in range(60):
            try:
                with FolderDraft("out", "--out", label="test", names="a") as draft:
                    draft.write("a", [content])
                    draft.swap_in()
                    assert Path("out/a").read_bytes() == content
            except SetupError as error:
                assert "another run is writing" in str(error)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_often, [b"1", b"2", b"3", b"4"]))


def test_a_lock_that_was_taken_as_its_folder_was_swapped_out_is_taken_again(monkeypatch):
    acquire = FileLock.acquire

    def acquire_and_lose_the_folder(lock, **options):
        acquire(lock, **options)
        monkeypatch.setattr(FileLock, "acquire", acquire)
        os.rename("out", "swapped out")

    monkeypatch.setattr(FileLock, "acquire", acquire_and_lose_the_folder)
    with FolderDraft("out", "--out", label="test", names="a"), pytest.raises(SetupError, match="another run"):
        write_folder("out", a=b"new")


def test_a_pattern_may_number_folders():
    with NumberedDraft.of_pattern("out/%02d/lattice", "OUTPUT", [], None) as draft:
        draft.write(draft.name(1), [b"new"])
        draft.swap_in()
    assert contents("out") == {"01/lattice": b"new"}


def test_runs_share_a_folder_unless_their_ranges_overlap(run):
    command = f"{DECODE} --outputs sfst --output_path out"
    with NumberedDraft("out", "%d.fst", "--output_path", [], (3, 4)):
        statuses = [run(f"{command} {span}")[0] for span in ("--range 1:2", "--range 5:6", "--range 4:5", "")]
    assert statuses == [0, 0, 2, 2]
    assert sorted(os.listdir("out")) == ["1.fst", "2.fst", "5.fst", "6.fst"]


def test_each_range_in_a_shared_folder_resumes_by_itself(run):
    command = f"{DECODE} --outputs sfst --output_path out --resume --range"
    stop_at_line(120, run, f"{command} 51:{LINES}")
    assert run(f"{command} 1:50")[0] == 0
    assert "resuming after line 100" in run(f"{command} 51:{LINES}")[1]
    assert len(os.listdir("out")) == LINES


def test_files_of_lines_past_the_end_stay_with_a_warning(run):
    write_file(f"out/{LINES + 1}.fst", [b"old"])
    status, log = run(f"{DECODE} --outputs sfst --output_path out")
    assert (status, f"such as out/{LINES + 1}.fst" in log, len(os.listdir("out"))) == (0, True, LINES + 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda: shutil.rmtree("out/sfst"),
        lambda: next(Path("out/sfst").rglob("7.fst")).unlink(),
        lambda: next(Path("out/sfst").rglob("7.fst")).write_bytes(b""),
    ],
    ids=["folder removed", "file removed", "file changed"],
)
def test_resuming_checks_folder_outputs(run, damage):
    command = f"{DECODE} --outputs text,sfst --output_path out/%s --resume"
    stop_at_line(120, run, command)
    damage()
    status, log = run(command)
    assert (status, "out/sfst changed since the run stopped" in log) == (2, True)


def test_a_stopped_decoding_keeps_the_earlier_output_and_survives_a_wrong_set_up(run):
    command = f"{DECODE} --output_path out"
    Path("out").write_text("earlier\n")
    stop_at_line(120, run, command)
    assert run(f"{command} --weights 1,2")[0] == 2
    assert Path("out").read_text() == "earlier\n"
    assert "resuming after line 100" in run(f"{command} --resume")[1]
    assert Path("out").read_text().split() == [f"word{line}" for line in range(1, LINES + 1)]


def test_a_decoding_that_stops_between_two_swaps_resumes(run, monkeypatch):
    command = f"{DECODE} --outputs text,sfst,timecsv --output_path"
    assert run(f"{command} whole/%s")[0] == 0
    steps = iter([NumberedDraft.swap_in, interrupt])
    with monkeypatch.context() as patch:
        patch.setattr(NumberedDraft, "swap_in", lambda draft: next(steps)(draft))
        assert run(f"{command} out/%s")[0] == 130
    assert "resuming after line 100" in run(f"{command} out/%s --resume")[1]
    assert contents("out") == contents("whole")


def test_answers_to_a_pipe_show_in_a_new_file_at_once_but_leave_an_earlier_file_alone(run):
    def stop_reading_a_pipe():
        reader, writer = os.pipe()
        os.write(writer, Path("source").read_bytes())
        os.close(writer)
        stop_at_line(3, run, f"{DECODE} --src_test /dev/fd/{reader} --output_path out")
        os.close(reader)
        return Path("out").read_text()

    assert stop_reading_a_pipe() == "word1\nword2\n"
    Path("out").write_text("earlier\n")
    assert stop_reading_a_pipe() == "earlier\n"


def test_fewer_hiero_lattices_leave_none_that_belong_to_the_earlier_word_map(run):
    Path("short").write_text("a cat\n")
    assert run(f"{HIERO} --out model")[0] == 0
    assert run("hiero lattices --model model --src_test pairs --nbest 2 --out out")[0] == 0
    assert run("hiero lattices --model model --src_test short --out out")[0] == 0
    assert sorted(os.listdir("out")) == ["1.fst.gz", "1best.txt", "wmap"]


def test_a_hiero_training_that_stops_in_tuning_leaves_no_model(run, monkeypatch):
    monkeypatch.setattr("sgnmt_py.hiero.training.tuned", interrupt)
    assert run(f"{HIERO} --dev_src pairs --out model")[0] == 130
    assert not os.path.exists("model")


@pytest.mark.parametrize(
    "command",
    [
        "hiero train --src missing --src_lang en --trg_lang de --out",
        "hiero import --format cdec --grammar missing --weights missing --out",
        "hiero lattices --model missing --out",
        "lm train --text missing --tokenised --out",
        "train --src_train missing --output_path",
        "constraints --scenario perfect --trg_test missing --output_path",
    ],
)
def test_an_unusable_output_is_found_before_any_input_is_read(run, command):
    status, log = run(f"{command} source/out")
    assert (status, "source is not a folder" in log) == (2, True)


def test_a_link_in_a_circle_is_refused():
    os.symlink("link", "link")
    with pytest.raises(SetupError, match="leads in a circle"):
        write_file("link", [b"new"])


@pytest.mark.parametrize("text", ["", "# bleu went from\n"])
def test_a_config_file_without_options_is_refused(run, text):
    Path("tuned.yaml").write_text(text)
    status, log = run(f"{DECODE} --config_file tuned.yaml")
    assert (status, "tuned.yaml sets no option" in log) == (2, True)
