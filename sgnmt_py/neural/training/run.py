"""One training run: updates, validation, and checkpoints from which it resumes as if it had never stopped."""

import hashlib
import json
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from sgnmt_py.alignment.pairs import read_pairs
from sgnmt_py.errors import InputError, SetupError, is_out_of_memory
from sgnmt_py.neural import saved
from sgnmt_py.neural.checkpoint import load_checkpoint
from sgnmt_py.neural.families.defaults import DEFAULT_MODEL
from sgnmt_py.neural.families.folder import model_folder, read_json, reading
from sgnmt_py.neural.memory.priming import prime_attention
from sgnmt_py.neural.memory.weights import Kind, with_new_memory
from sgnmt_py.neural.reading import Checkpoint
from sgnmt_py.neural.training import new_pieces, scratch
from sgnmt_py.neural.training.corpus import Corpus, constraint_lists
from sgnmt_py.neural.training.devices import Devices
from sgnmt_py.neural.training.forward import TrainingKernels, token_scores
from sgnmt_py.neural.training.options import TrainingOptions
from sgnmt_py.neural.training.unknown_copies import with_unknown_copies
from sgnmt_py.saving.folder import locked_model
from sgnmt_py.saving.workspace import SUFFIX

RECORD, STATE = "training.json", "resume.safetensors"
_FREE_TO_CHANGE = ("output_path", "device", "threads", "precision")  # when a run resumes
_FIXED = ("positions", ".scale")
_WARM_UP_SHARE, _MOST_WARM_UP = 0.1, 4000
_MEMORY_RATE = 1e-3
_SECONDS_BETWEEN_REPORTS = 30
_CHARACTERS_SHOWN = 10


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_loss: float | None = None
    """The lowest loss on the held-out sentences, in nats for each token."""


def train(options: TrainingOptions, report: Callable[[str], object] = lambda line: None) -> Progress:
    """Train, or go on training, the model in `options.output_path`. `report` is given lines of progress."""
    devices = Devices(options)
    with locked_model(options.output_path, "--output_path") if devices.is_first else nullcontext():
        return _train(options, devices, report)


def _train(options: TrainingOptions, devices: Devices, report: Callable[[str], object]) -> Progress:
    folder = Path(options.output_path)
    report = report if devices.is_first else lambda line: None
    languages = options.src_lang or "en", options.trg_lang or "de"
    pairs = [
        read_pairs(source, target or None, *languages) if source else []
        for source, target in ((options.src_train, options.trg_train), (options.src_dev, options.trg_dev))
    ]
    lists = [
        constraint_lists(each, paths, pairs[0]) if options.memory else []
        for each, paths in zip(pairs, (options.constraints, options.dev_constraints), strict=True)
    ]
    record = {name: value for name, value in vars(options).items() if name not in _FREE_TO_CHANGE}
    record |= {"the data": hashlib.sha256(repr((pairs, lists)).encode()).hexdigest(), "the processes": devices.count}
    if finished := _earlier_result(folder, record):
        report(f"{folder} is already trained")
        return finished
    devices.wait_for_all()

    torch.manual_seed(options.seed)
    if options.from_scratch:
        if devices.is_first and not (folder / STATE).exists():
            _write_record(folder, record)
            scratch.write_vocabulary(folder, pairs[0], options)
        devices.wait_for_all()
    model, manifest = _starting_model(options)
    characters = ""
    if options.update == "all":
        lacking = new_pieces.lacking_characters((target for _, target in pairs[0]), model.vocabulary)
        characters = _characters_to_add(folder, lacking, report)
        model = new_pieces.with_new_pieces(model, characters, lacking)
        manifest = replace(manifest, characters=model.vocabulary.added_characters)
    corpus, dev = (Corpus(*each, model, options.max_tokens) for each in zip(pairs, lists, strict=True))
    for name, part in ((options.src_train, corpus), (options.src_dev, dev)):
        if name and not len(part):
            raise InputError(f"{name}: every pair is longer than {options.max_tokens} tokens; raise --max_tokens")
        if part.left_out:
            report(
                f"{name}: left out {part.left_out:,} pairs that are empty or longer than {options.max_tokens} tokens"
            )
    if devices.is_first:
        _write_record(folder, record)

    try:
        progress = _Run(options, devices, model, manifest, characters, report).complete(corpus, dev)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise SetupError(f"{devices.device} ran out of memory; lower --batch_tokens or --max_tokens") from None
    if devices.is_first:
        _write_record(folder, record, finished=vars(progress))
        (folder / STATE).unlink(missing_ok=True)
    return progress


def _write_record(folder: Path, record: dict[str, object], **outcome: object) -> None:
    saved.write_json(folder / RECORD, {"format_version": saved.FORMAT_VERSION, "options": record, **outcome})


def _earlier_result(folder: Path, record: dict[str, object]) -> Progress | None:
    """Refuses a folder that holds anything but this run, or one that never got as far as a checkpoint."""
    if not (folder / RECORD).exists():
        if folder.exists() and any(path.suffix != SUFFIX for path in folder.iterdir()):
            raise SetupError(f"{folder} is not empty and holds no run to resume; choose another --output_path")
        return None
    earlier = read_json(folder / RECORD)
    with reading(folder / RECORD):
        if earlier.get("format_version") not in saved.READABLE_VERSIONS:
            raise SetupError(f"{folder} holds no run of a format up to {saved.FORMAT_VERSION}; choose another folder")
        differing = [
            name for name, value in record.items() if json.dumps(value) != json.dumps(earlier["options"][name])
        ]
        if differing and any((folder / name).exists() for name in (STATE, saved.MANIFEST)):
            raise SetupError(
                f"{folder} holds a run that differs in {', '.join(differing)}; "
                "resume it with the same options, or choose another --output_path"
            )
        return Progress(**earlier["finished"]) if "finished" in earlier and not differing else None


def _starting_model(options: TrainingOptions) -> tuple[Checkpoint, saved.Manifest]:
    manifest, path = (
        saved.Manifest(options.memory, options.src_lang, options.trg_lang),
        options.nmt_path or DEFAULT_MODEL,
    )
    if options.from_scratch:
        model = scratch.random_model(Path(options.output_path))
    else:
        model = load_checkpoint(path, options.src_lang or None, options.trg_lang or None)
        manifest = replace(manifest, src_lang=model.languages[0] or "", trg_lang=model.languages[1] or "")
    if options.update == "memory":
        base = str(Path(path).expanduser().resolve()) if Path(path).expanduser().is_dir() else path
        manifest = replace(manifest, base=base, base_sha256=saved.fingerprint(model_folder(path)))
    if model.memory_kind == options.memory:  # a memory of the kind that is asked for is trained further
        return model, manifest
    description = replace(model.description, memory=None)
    description = with_new_memory(description, options.memory) if options.memory else description
    kind = Kind.named(options.memory)
    if kind.integrator == "attn" and not kind.is_published:
        prime_attention(description)
    return replace(model, description=description), manifest


def _characters_to_add(folder: Path, lacking: Counter[str], report: Callable[[str], object]) -> str:
    """A run that resumes has the pieces that it started with."""
    if (folder / STATE).exists():
        with reading(folder / STATE), safe_open(folder / STATE, "pt") as state:
            return str(state.metadata().get("characters", ""))
    characters = new_pieces.most_frequent(lacking)
    if characters:
        examples = " ".join(character for character, _ in lacking.most_common(_CHARACTERS_SHOWN))
        report(f"adding pieces for {len(characters):,} characters of the target text, most often {examples}")
    if left_out := len(lacking) - len(characters):
        report(f"the {left_out:,} rarest characters get no piece, as a run adds at most {len(characters):,}")
    return characters


class _Run:
    def __init__(
        self,
        options: TrainingOptions,
        devices: Devices,
        model: Checkpoint,
        manifest: saved.Manifest,
        new_characters: str,
        report: Callable[[str], object],
    ) -> None:
        self._options, self._devices, self._manifest, self._report = options, devices, manifest, report
        self._folder, self._progress = Path(options.output_path), Progress()
        tensors, tied = saved.named_tensors(model.description)
        tensors = {name: tensor.to(devices.device, copy=True) for name, tensor in tensors.items()}
        self._model = replace(model, description=saved.filled(model.description, tensors, tied, self._folder))
        self._weights = {
            name: tensor.requires_grad_()
            for name, tensor in tensors.items()
            if not name.endswith(_FIXED) and (options.update == "all" or name.startswith("memory."))
        }
        # T5's weights are about ten times as large as those of the other families.
        usual_rate = options.learning_rate or (5e-4 if model.description.decoder.relative_bias is not None else 5e-5)
        self._peaks = [usual_rate, options.memory_learning_rate or _MEMORY_RATE]
        groups: list[list[Tensor]] = [[], []]
        for name, weight in self._weights.items():
            groups[name.startswith("memory.") and not name.startswith("memory.encoder.")].append(weight)
        self._optimiser = torch.optim.Adam([{"params": group} for group in groups], betas=(0.9, 0.98), fused=True)
        self._new_characters = new_characters
        self._new_rows = new_pieces.NewRows(self._model.description, len(new_characters), usual_rate)
        if (self._folder / STATE).exists():
            self._resume(self._folder / STATE)

    def complete(self, corpus: Corpus, dev: Corpus) -> Progress:
        options, devices, progress = self._options, self._devices, self._progress
        kernels = TrainingKernels(devices.device, devices.dtype, options.dropout if options.update == "all" else 0.0)
        size = sum(weight.numel() for weight in self._weights.values())
        self._report(f"training {size:,} weights on {len(corpus):,} pairs, {kernels.precision} on {devices.device}")
        first = progress.step * devices.count + devices.rank
        batches = islice(corpus.endless(options.batch_tokens, options.seed), first, None, devices.count)
        totals, since, first_step = torch.zeros(2, device=devices.device), time.perf_counter(), progress.step
        while progress.step < options.steps and not self._is_out_of_patience():
            totals += self._update(corpus, next(batches), kernels)
            validates = progress.step % options.validate_every == 0 or progress.step == options.steps
            if (seconds := time.perf_counter() - since) > _SECONDS_BETWEEN_REPORTS or validates:
                loss, tokens = totals.tolist()
                left = seconds / (progress.step - first_step) * (options.steps - progress.step)
                line = f"step {progress.step}/{options.steps}: loss {loss / tokens:.3f}"
                line += f", {tokens / seconds:,.0f} tokens/s, {left / 60:.1f} min left"
                if not math.isfinite(loss):
                    raise SetupError(f"the loss is {loss} at step {progress.step}; start anew at a lower learning rate")
                self._report(line + (self._validate_and_save(dev) if validates else ""))
                totals, since, first_step = torch.zeros_like(totals), time.perf_counter(), progress.step
        self._report(f"saved the model of step {progress.best_step} in {self._folder}")
        return progress

    def _is_out_of_patience(self) -> bool:
        return self._progress.step - self._progress.best_step >= self._options.patience * self._options.validate_every

    def _update(self, corpus: Corpus, batch: list[int], kernels: TrainingKernels) -> Tensor:
        """Returns the summed loss and the number of tokens, over all processes."""
        options, step, weights = self._options, self._progress.step, list(self._weights.values())
        torch.manual_seed((options.seed << 32) + step * self._devices.count + self._devices.rank)
        seed = [options.seed, step, self._devices.rank]
        examples = with_unknown_copies(corpus.drawn(batch, seed), self._model.vocabulary, [*seed, 1])
        scores = token_scores(self._model, kernels, examples)
        self._optimiser.zero_grad()
        (-scores.mean() / self._devices.count).backward()
        totals = torch.stack([-scores.detach().sum(), torch.ones_like(scores).sum()])
        self._devices.add_up([totals, *(weight.grad for weight in weights if weight.grad is not None)])
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        warm_up = min(_WARM_UP_SHARE * options.steps, _MOST_WARM_UP)
        for group, peak in zip(self._optimiser.param_groups, self._peaks, strict=True):
            group["lr"] = peak * min((step + 1) / warm_up, (options.steps - step) / (options.steps - warm_up), 1)
        with self._new_rows.sped_up():
            self._optimiser.step()
        self._progress.step += 1
        return totals

    @torch.no_grad()
    def _dev_loss(self, dev: Corpus) -> float:
        devices, totals = self._devices, torch.zeros(2, device=self._devices.device)
        kernels, batches = TrainingKernels(devices.device, devices.dtype), dev.epoch(self._options.batch_tokens, [0])
        for number in range(devices.rank, len(batches), devices.count):
            scores = token_scores(self._model, kernels, dev.drawn(batches[number], [number]))
            totals += torch.stack([-scores.sum(), torch.ones_like(scores).sum()])
        devices.add_up([totals])
        return float(totals[0] / totals[1])

    def _validate_and_save(self, dev: Corpus) -> str:
        progress, loss = self._progress, self._dev_loss(dev) if len(dev) else None
        if loss is None or progress.best_loss is None or loss < progress.best_loss:
            progress.best_step, progress.best_loss = progress.step, loss
            if self._devices.is_first:
                saved.save_model(self._folder, self._model.description, self._manifest, self._model.folder)
        if self._devices.is_first and progress.step < self._options.steps:
            state = dict(self._weights)
            for name, weight in self._weights.items():
                state |= {f"{name}/{key}": value for key, value in self._optimiser.state[weight].items()}
            notes = {"progress": json.dumps(vars(progress)), "characters": self._new_characters}
            saved.write_tensors(self._folder / STATE, state, notes)
        return "" if loss is None else f"; dev loss {loss:.4f}" + " (the best)" * (progress.best_step == progress.step)

    @torch.no_grad()
    def _resume(self, path: Path) -> None:
        with reading(path), safe_open(path, "pt") as state:
            self._progress = Progress(**json.loads(state.metadata()["progress"]))
            for name, weight in self._weights.items():
                weight.copy_(state.get_tensor(name))
                moments = self._optimiser.state[weight]
                moments["step"] = state.get_tensor(f"{name}/step").to(weight.device, copy=True)
                for key in ("exp_avg", "exp_avg_sq"):
                    moments[key] = torch.empty_like(weight).copy_(state.get_tensor(f"{name}/{key}"))
        self._report(f"resuming after step {self._progress.step}")
