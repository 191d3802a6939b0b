"""A model with random weights: a small T5 with its own vocabulary."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import sentencepiece
import torch

from sgnmt_py.constraints.scenarios import with_boundaries
from sgnmt_py.errors import InputError
from sgnmt_py.neural.checkpoint import with_tensors
from sgnmt_py.neural.description import Values
from sgnmt_py.neural.families.weights import BlankWeights
from sgnmt_py.neural.reading import Checkpoint, assemble
from sgnmt_py.neural.saved import write_atomically, write_json
from sgnmt_py.neural.training.options import TrainingOptions

_BOUNDARY = "\ue000"  # no piece spans it, so a hint has the same pieces alone as in a sentence without spaces
_MOST_SENTENCES = 1_000_000  # for learning the vocabulary


class _RandomWeights(BlankWeights):
    def reader(self, name: str, *shape: int) -> Callable[[], Values]:
        spread = 1.0 if "relative_attention_bias" in name else 0.02
        return (torch.ones(shape) if len(shape) == 1 else torch.randn(shape) * spread).numpy


def write_vocabulary(folder: Path, pairs: Sequence[tuple[str, str]], options: TrainingOptions) -> None:
    """Learn pieces for both languages, and write them with the config that they belong to."""
    sentences, model = [side for pair in pairs for side in pair], io.BytesIO()
    sample = sentences[:: 2 * (len(pairs) // _MOST_SENTENCES) + 1]
    if options.memory:
        sample = [with_boundaries(sentence, _BOUNDARY) for sentence in sample]
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            pretokenization_delimiter=_BOUNDARY if options.memory else "",
            model_writer=model,
            vocab_size=options.vocabulary_size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            minloglevel=2,
            pad_id=0,
            eos_id=1,
            unk_id=2,
            bos_id=-1,
        )
    except RuntimeError as error:
        reason = str(error).rpartition("] ")[2].split(". ")[0]
        raise InputError(
            f"cannot learn a vocabulary from {options.src_train} ({reason}); raise --vocabulary_size"
        ) from None
    config = {
        "model_type": "t5",
        "vocab_size": len(sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())),
        "d_model": options.model_size,
        "d_ff": 4 * options.model_size,
        "d_kv": options.model_size // options.heads,
        "num_heads": options.heads,
        "num_layers": options.layers,
        "scale_decoder_outputs": False,
        "task_specific_params": {f"translation_{options.src_lang or 'en'}_to_{options.trg_lang or 'de'}": {}},
    }
    write_atomically(folder / "spiece.model", lambda path: path.write_bytes(model.getvalue()))
    write_json(folder / "tokenizer_config.json", {"extra_ids": 0})
    write_json(folder / "config.json", config)


def random_model(folder: Path) -> Checkpoint:
    return with_tensors(assemble(folder, None, None, _RandomWeights))
