"""The options of the neural models."""

from sgnmt_py.cli.declared.option import Option, boolean

NEURAL = ("nmt", "cmem", "nlm")
_NEURAL = ",".join(NEURAL)
_PROMPTED = "nmt,nlm"
_PRECISIONS = "auto int8 float32 bfloat16 float16"

MODELS = [
    Option(
        "nmt_path",
        "folder, or hub name[@revision] (default: google-t5/t5-small, or OPUS-MT for other languages)",
        needs="nmt",
        repeats=True,
    ),
    Option("nlm_path", "a decoder-only model, as a language model", needs="nlm", repeats=True),
    Option("cmem_path", "a folder that sgnmt train --memory saved", needs="cmem", repeats=True),
    Option("src_lang", "source language (default: the model's own, or en)", needs=_PROMPTED),
    Option("trg_lang", "target language; none drops a T5's prefix (default: its own, or de)", needs=_PROMPTED),
    Option("precision", "auto is the fastest that keeps quality", str, "auto", _PRECISIONS, _NEURAL),
    Option("device", "auto, cpu, cuda, cuda:1, ...", str, "auto", needs=_NEURAL),
    Option("screening", "in int8, preview the vocabulary at low rank, to save time", boolean, True, needs=_NEURAL),
    Option("allow_unk_in_output", "whether <unk> may be chosen and spelled out", boolean, True, needs=_NEURAL),
    Option(
        "closed_vocabulary_normalization",
        "renormalise among the tokens that a lattice allows; reduced is the local softmax",
        default="none",
        choices="none exact reduced rescale_unk",
        needs="nmt",
    ),
]

PROMPTS = [
    Option(
        "prompt",
        "a template with {source}, {src_lang}, {trg_lang} and {terms}, its file, or none (default: the family's)",
        needs=_PROMPTED,
        repeats=True,
    ),
    Option("chat", "use the chat template (default: if there is one)", boolean, needs=_PROMPTED, repeats=True),
    Option("context", "show this many preceding source sentences", int, 0, needs=_PROMPTED),
]
