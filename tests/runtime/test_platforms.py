"""Forked processes, devices without float64, failed allocations, and what an installation brings."""

import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from packaging.requirements import Requirement
from torch.overrides import TorchFunctionMode

from sgnmt_py.errors import SetupError, is_out_of_memory
from sgnmt_py.neural.families.folder import reading
from sgnmt_py.predictors.nmt import Nmt

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TOO_MANY_BYTES = 1 << 60

FORKING = """
import multiprocessing, sys
import torch
from sgnmt_py import Decoder, Nmt

sources = [f"A dog runs in the park {number}." for number in range(12)]
model = Nmt(sys.argv[1], precision=sys.argv[2], device="cpu")
# A random model loops to the length limit, and mending would search each such output again.
decoder = Decoder([model], threads=2, batch_size=32, max_len_factor=1, split_sentences=False)

def translate(lines):
    return [result.text for result in decoder.decode(lines)]

def finish_stream():
    return [result.text for result in stream]

def in_child(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout=60)

torch.set_num_threads(2)
torch.ones(1 << 22).exp()  # starts OpenMP's threads
expected = translate(sources)
assert in_child(translate, sources) == expected
assert in_child(translate, sources[:1]) == translate(sources[:1])  # a lone batch takes both cores

stream = decoder.decode(sources * 43)
first = next(stream).text  # the next window is now being decoded
assert [first, *in_child(finish_stream)] == [first, *finish_stream()]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux is it safe to fork a process with threads")
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_decoder_that_has_been_used_works_in_a_forked_child(tiny_t5, precision):
    subprocess.run([sys.executable, "-c", FORKING, tiny_t5, precision], check=True, timeout=300)


class WithoutFloat64(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **(keywords or {}))
        assert getattr(result, "dtype", None) != torch.float64, function
        return result


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_plain_kernels_make_no_float64_tensor_which_apples_gpus_lack(tiny_t5, precision):
    model = Nmt(tiny_t5, precision=precision, device="cpu")
    with WithoutFloat64():
        scorer = model.scorer([model.pieces.encode_source("A dog runs.")])
        states = scorer.advance(scorer.start(), np.array([5]))
        proposal = scorer.propose(states, 3)
        scores = scorer.score(np.repeat(states, 3), proposal.tokens)
    assert proposal.scores == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("library", [torch, np], ids=["torch", "numpy"])
def test_a_failed_allocation_is_recognised(library):
    with pytest.raises((MemoryError, RuntimeError)) as caught:
        library.empty(TOO_MANY_BYTES, dtype=library.uint8)
    assert is_out_of_memory(caught.value)
    assert is_out_of_memory(torch.OutOfMemoryError())


def test_other_errors_of_pytorch_are_not_taken_for_a_lack_of_memory():
    with pytest.raises(RuntimeError) as caught:
        torch.ones(2) @ torch.ones(3)
    assert not is_out_of_memory(caught.value)


def test_a_model_that_does_not_fit_is_not_called_damaged():
    with pytest.raises(SetupError, match="out of memory while reading"), reading(Path(__file__)):
        torch.empty(TOO_MANY_BYTES, dtype=torch.uint8)


def requirements(*extras):
    """All that `pip install .[extras]` asks for, by name."""
    lines = [*PROJECT["dependencies"], *(line for extra in extras for line in PROJECT["optional-dependencies"][extra])]
    found = {}
    for requirement in map(Requirement, lines):
        own = requirement.name == PROJECT["name"]
        found |= requirements(*requirement.extras) if own else {requirement.name: requirement}
    return found


@pytest.mark.parametrize("name", ["numba", "ray", "sacrebleu"])
def test_a_library_whose_private_names_we_use_has_an_upper_bound(name):
    assert "<" in {bound.operator for bound in requirements("ray")[name].specifier}


def test_the_tests_install_without_packages_that_some_platforms_lack():
    assert not {"kenlm", "pynini"} & requirements("test").keys()
