"""What the GPU path costs the host, measured without a GPU. Seconds are CPU time, on one worker.

The sentences are decoded once with the network on the CPU, which records its answers. The timed run is the same
decoder on the GPU path's host code, at its batch sizes, with those answers in place of the device.
"""

import gc
import pickle
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from contenders.decoding import BEAM, FST_WEIGHTS, TERMS, ours
from contenders.task import Row, Task, Work


def _row(label: str, corpus: str, predictors: str, search: str, weights: Sequence[float] = ()) -> Row:
    decoding = ours(predictors, search, weights)
    record = partial(_record, label, decoding)
    return Row(label, partial(_start, label, decoding), record, clock=time.process_time, corpus=corpus)


def _recording(label: str, task: Task) -> Path:
    return task.folder / f"{label}.answers"


def _decoding(row: Row, task: Task, device: Any) -> Any:
    """A function that gives each sentence's outputs and scores. The decoder has already seen one other sentence."""
    from sgnmt_py.cli.assembly import build_decoder
    from sgnmt_py.cli.options import read_options
    from sgnmt_py.cli.source import open_source

    assert row.command
    options = read_options([*row.command(task)[1:], "--threads", "1", "--device", "cpu", "--screening", "false"])
    source = open_source(options)
    with device.in_place():
        decoder = build_decoder(options, source)
        list(decoder.decode(source, (1, 1)))

    def decode() -> list[tuple[str, list[float]]]:
        with device.in_place():
            results = decoder.decode(source, options.range)
            return [(result.text, [each.score for each in result.hypotheses]) for result in results]

    return decode


def _record(label: str, row: Row, task: Task) -> None:
    from contenders.recorded_device import Recorder

    recorder = Recorder()
    outputs = _decoding(row, task, recorder)()
    _recording(label, task).write_bytes(pickle.dumps((recorder.answers, outputs)))


def _start(label: str, row: Row, task: Task) -> Work:
    from contenders.recorded_device import Player

    answers, recorded = pickle.loads(_recording(label, task).read_bytes())  # written by this run, in its own folder
    decode = _decoding(row, task, Player(answers))
    gc.collect()  # or the full collection that loading has made due would fall into some runs and not others

    def work() -> list[str]:
        outputs = decode()
        if outputs != recorded:
            raise RuntimeError(f"{label}: the replayed outputs differ from the recorded ones")
        return [text for text, _ in outputs]

    return work


GROUPS = [
    [_row("nmt", "news", "nmt", BEAM)],
    [_row("nmt,fst", "captions", "nmt,fst", "--beam 12", FST_WEIGHTS)],
    [_row("dba", "captions", "nmt", f"--beam 10 {TERMS}")],
]
