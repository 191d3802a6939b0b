"""Puts a preview before a model's 8-bit output layer, where that pays. It is fitted once, and then cached."""

import logging
from importlib.metadata import version
from pathlib import Path

from sgnmt_py.neural.cache import Arrays, cached, content_of, key_of
from sgnmt_py.neural.description import Description
from sgnmt_py.neural.families.folder import model_files
from sgnmt_py.neural.kernels import processor
from sgnmt_py.neural.kernels.int8_output import Int8OutputLayer
from sgnmt_py.neural.kernels.int8_screened import Preview, ScreenedOutputLayer
from sgnmt_py.neural.own_sample import TEXTS, Sampler

_VERSION = 3  # of the sample, the fit and the kernels that they run on
_LEAST_TOKENS = 8192
_LEAST_INPUTS = 128
_LEAST_SHARE = 1 / 4  # of a step's weights. Below it there is little to gain, and a model takes long to sample.
_SENTENCES = 384
_HELD_OUT_SENTENCES = 24


def could_gain(description: Description) -> bool:
    tokens, inputs = description.output.weight.shape
    layers = description.decoder.layers
    blocks = [block for layer in layers for block in (layer.attention, layer.cross_attention, layer.feed_forward)]
    shapes = [linear.weight.shape for block in blocks if block for linear in (block.enter, block.leave)]
    step_weights = tokens * inputs + sum(rows * columns for rows, columns in shapes)
    return bool(tokens >= _LEAST_TOKENS and inputs >= _LEAST_INPUTS and tokens * inputs >= _LEAST_SHARE * step_weights)


def screened(whole: Int8OutputLayer, sampler: Sampler, folder: Path) -> Int8OutputLayer | ScreenedOutputLayer:
    """`whole` is the output layer of the sampler's network, and `folder` holds its checkpoint."""
    arrays = cached("preview", _key(whole, sampler, folder), lambda: _fitted(whole, sampler))
    if not arrays:
        return whole
    whole.free_memory()
    return ScreenedOutputLayer(whole, Preview(**arrays))


def _key(whole: Int8OutputLayer, sampler: Sampler, folder: Path) -> str:
    contents = [content_of(path) for path in model_files(folder)]
    # These show the tokeniser, the languages and the prompt.
    framing = [sampler.pieces.encode_source(text) for text in TEXTS], sampler.decoder_start, whole.banned
    arithmetic = processor.target(), *map(version, ("numba", "numpy", "torch"))
    return key_of(_VERSION, contents, framing, arithmetic)


def _fitted(whole: Int8OutputLayer, sampler: Sampler) -> Arrays:
    """Empty if no preview pays."""
    from sgnmt_py.neural.kernels.int8_preview_fit import fitted_preview

    logging.getLogger(__name__).info("fitting a preview of the output layer, which later runs take from the cache")
    sample = sampler.hidden_states(_SENTENCES, seed=0)
    preview = fitted_preview(whole, sample, sampler.hidden_states(_HELD_OUT_SENTENCES, seed=1))
    return preview._asdict() if preview else {}
