"""The `nmt` predictor."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sgnmt_py.arrays import Ints
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import PathLike
from sgnmt_py.neural.description import Description
from sgnmt_py.neural.execution import Backend
from sgnmt_py.neural.families.defaults import default_model
from sgnmt_py.neural.families.folder import MANIFEST, is_decoder_only, model_folder
from sgnmt_py.neural.families.weights import Weights
from sgnmt_py.neural.kernels import choose_kernels, on_one_core
from sgnmt_py.neural.kernels.interface import Kernels
from sgnmt_py.neural.prompt_pieces import PromptVocabulary
from sgnmt_py.neural.prompt_session import Opening, PromptSession, read_opening
from sgnmt_py.neural.prompts.prompt import Prompt, Prompting
from sgnmt_py.neural.prompts.sample import sample_of
from sgnmt_py.neural.reading import Checkpoint, assemble, load_decoder_only
from sgnmt_py.neural.session import Session
from sgnmt_py.neural.transformer import Transformer
from sgnmt_py.predictors.contract import Job, Predictor, Scope, Scorer
from sgnmt_py.predictors.line_scorer import LineRules, LineScorer
from sgnmt_py.predictors.nmt_reader import NmtReader
from sgnmt_py.predictors.nmt_scorer import NmtScorer, Scoring

NORMALIZATIONS = ("none", "exact", "reduced", "rescale_unk")
_MOST_CHARACTERS_PER_TOKEN = 32  # lets a huge line be refused without tokenising it


class Nmt(Predictor):
    """The log probabilities of a Hugging Face checkpoint, given by its name on the hub or its folder.

    Without one it takes `google-t5/t5-small`, or for languages which that lacks OPUS-MT's model.
    A decoder-only model reads `prompt`, a template or its file, in its chat template unless `chat` is false.
    It is also shown the `context` sentences before each one.

    `normalization` applies among the tokens that a lattice or list allows. `reduced` is the softmax over those alone.
    Where k of them count as UNK, `exact` renormalises for the k - 1 extra copies and `rescale_unk` divides UNK by k.
    With `source_ids`, source lines are the model's token ids. With `screening`, 8-bit decoding previews the
    vocabulary at low rank, if that pays for the model.
    """

    name = "nmt"
    is_neural = True

    @on_one_core()
    def __init__(
        self,
        path: PathLike | None = None,
        src_lang: str | None = None,
        trg_lang: str | None = None,
        *,
        prompt: PathLike | None = None,
        chat: bool | None = None,
        context: int = 0,
        precision: str = "auto",
        device: str = "auto",
        normalization: str = "none",
        allow_unk: bool = True,
        source_ids: bool = False,
        screening: bool = True,
    ) -> None:
        if normalization not in NORMALIZATIONS:
            raise SetupError(f"there is no normalization {normalization!r}; choose from {', '.join(NORMALIZATIONS)}")
        if context < 0:
            raise SetupError(f"the context is a number of sentences, 0 or more, not {context}")
        kernels = choose_kernels(precision, device)
        self.path = path = default_model(src_lang, trg_lang) if path is None else os.fspath(path)
        checkpoint = self._load(path, src_lang, trg_lang, Prompting(prompt, chat, context > 0))
        if precision == "float16" and not checkpoint.description.float16_safe:
            raise SetupError(f"{path} overflows in float16; choose bfloat16")
        self.own_vocabulary = self.pieces = pieces = checkpoint.vocabulary
        self.prompt: Prompt | None = pieces.prompt if isinstance(pieces, PromptVocabulary) else None
        if self.prompt and source_ids:
            raise SetupError(f"{path} reads its source in a prompt, as text; leave out --preprocessing id")
        self.context_sentences = context
        self.normalization = normalization
        self._decoder_start = checkpoint.decoder_start
        self._source_ids = source_ids

        unwanted = np.array([pieces.unk] if pieces.unk >= 0 and not allow_unk else [], np.int64)
        self._is_banned = np.isin(np.arange(pieces.size + 1), np.append(pieces.banned, unwanted))
        self.network = self._network(checkpoint.description, kernels, np.append(pieces.unranked, unwanted))
        self.precision, self.runs_on = kernels.precision, f"{kernels.precision} on {kernels.device}"
        self.batch_rows, self.most_workers = self.network.batch_rows, kernels.most_workers
        self._start_up(kernels)
        if kernels.precision == "int8":
            self._finish_output_layer(checkpoint, screening)

    def _load(self, path: str, src_lang: str | None, trg_lang: str | None, prompting: Prompting) -> Checkpoint:
        folder = model_folder(path)
        if not is_decoder_only(folder):
            if prompting != Prompting():
                raise SetupError(f"{path} has an encoder and reads no prompt; leave out the prompt, chat and context")
            if not (folder / MANIFEST).exists():
                return assemble(folder, src_lang, trg_lang, Weights, strict=True)
            from sgnmt_py.neural.checkpoint import load_checkpoint

            return load_checkpoint(path, src_lang, trg_lang)
        checkpoint = load_decoder_only(path, src_lang, trg_lang, prompting)
        assert isinstance(checkpoint.vocabulary, PromptVocabulary)
        if not (checkpoint.vocabulary.prompt.shows_source or self.yields_vocabulary):
            raise SetupError("the prompt does not show the model its source: put {source} in it")
        return checkpoint

    def _network(self, description: Description, kernels: Kernels, banned: Ints) -> Transformer:
        return Transformer(description, kernels, banned)

    def _start_up(self, kernels: Kernels) -> None:
        """Checks a GPU's kernels, and has a decoder-only model read what all its prompts begin with."""
        self._opening = Opening()
        self.backend = Backend(self.network)
        if kernels.replays_graphs:
            from sgnmt_py.neural.gpu.execution import GpuBackend
            from sgnmt_py.neural.gpu.self_check import check_tuned_kernels

            self.backend = GpuBackend(self.network)
            check_tuned_kernels(kernels, self._session, min(self.pieces.size, self.pieces.source_size))
        if isinstance(self.pieces, PromptVocabulary):
            self._line_rules = LineRules.of(self.pieces)
            sample, shared = sample_of(self.pieces.prompt, self.network.max_positions)
            self._opening = read_opening(self.backend.executor(), sample, shared)

    def _finish_output_layer(self, checkpoint: Checkpoint, screening: bool) -> None:
        from sgnmt_py.neural.screening import Sampler, could_gain, screened

        whole = self.network.output
        # A language model's own text tells nothing of the text that it will score.
        if screening and self.sees_source and could_gain(checkpoint.description):
            sampler = Sampler(self.network, self.pieces, self._decoder_start, self._session)
            self.network.output = screened(whole, sampler, model_folder(self.path))
            self.free_memory()
        if self.network.output is whole:
            whole.chunks()  # now, and not in the first search

    @property
    def sees_source(self) -> bool:
        return self.prompt is None or self.prompt.shows_source

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.pieces, self._decoder_start, self._is_banned, self.normalization)

    @property
    def reader(self) -> NmtReader | None:  # type: ignore[override]
        if self._source_ids or not self.sees_source:
            return None
        return NmtReader(self.pieces, self._decoder_start, self.network, partial(self._session, rereads=True))

    def _session(self, sources: Sequence[Sequence[int]], rereads: bool = False) -> Session:
        if self.prompt:
            return PromptSession(self.backend.executor(), sources, self._opening)
        return Session(self.backend.executor(), sources, rereads)

    def scope(self, item: Any) -> Scope:
        return Scope.VERBATIM if self._source_ids else Scope.SENTENCE

    def prepare(self, job: Job, item: Any) -> Any:
        text, most = job.sentence.text, self.network.max_positions
        if self.normalization != "none" and job.max_length is None:
            raise SetupError(
                f"the normalization {self.normalization} needs a lattice or list in the model's pieces: leave it out"
            )
        if self.prompt:
            return self._prompt_for(job, self.prompt)
        too_long = len(text) > most * _MOST_CHARACTERS_PER_TOKEN
        source = [] if too_long else self._ids(job) if self._source_ids else self.pieces.encode_source(text)
        if too_long or len(source) > most:
            raise InputError(f"the source is longer than the model's limit of {most} tokens: split it into sentences")
        job.source_length = max(job.source_length, len(source) - self.pieces.source_overhead)
        job.length_cap = min(job.length_cap, most - len(self._decoder_start) + 1)
        return source

    def _prompt_for(self, job: Job, prompt: Prompt) -> list[int]:
        """Context gives way, oldest first, and then examples, until a translation as long as the prompt would fit."""
        text, most = job.sentence.text, self.network.max_positions
        refusal = f"the source and its prompt are over the model's limit of {most} tokens: split it into sentences"
        if prompt.shows_source and len(text) > most * _MOST_CHARACTERS_PER_TOKEN:
            raise InputError(refusal)
        terms = job.glossary.entries_in(text) if job.glossary else ()
        context = list(job.sentence.context or ())[-self.context_sentences :] if self.context_sentences else []
        examples = job.examples()
        tokens = prompt.tokens(text, terms, context, examples)
        while (context or examples) and 2 * len(tokens) > most:
            del (context or examples)[0]
            tokens = prompt.tokens(text, terms, context, examples)
        if len(tokens) > most:
            raise InputError(refusal)
        job.source_length = max(job.source_length, len(self.pieces.encode(text)))
        job.length_cap = min(job.length_cap, most - len(tokens) + 1)
        return tokens

    def _ids(self, job: Job) -> list[int]:
        size = self.pieces.source_size
        for field in job.sentence.text.split():
            if not (field.isascii() and field.isdigit() and len(field) < 10 and int(field) < size):
                raise SetupError(
                    f"source line {job.id}: {field!r} is not an id below {size}; for text, leave out --preprocessing id"
                )
        ids = [int(field) for field in job.sentence.text.split()]
        return ids if ids[-1] == self.pieces.eos else [*ids, self.pieces.eos]

    def free_memory(self) -> None:
        self.backend.free_memory()

    def scorer(self, prepared: Sequence[Any]) -> Scorer:
        if self.prompt:
            return LineScorer(self.scoring, self._session(prepared), self._line_rules)
        return NmtScorer(self.scoring, self._session(prepared))
