"""One epoch of neural training beside Transformers, from loading the model to saving it, on the same batches."""

from functools import partial
from typing import Any

from contenders.task import Row, Task, Work, run_command

_BATCH_TOKENS, _MAX_TOKENS, _SEED = 2048, 256, 1


def _epoch(task: Task) -> list[list[Any]]:
    from sgnmt_py.neural.checkpoint import load_checkpoint
    from sgnmt_py.neural.training.corpus import Corpus

    pairs = list(zip(task.read("src"), task.read("ref"), strict=True))
    corpus = Corpus(pairs, [], load_checkpoint(task.options.model), _MAX_TOKENS)
    return [corpus.drawn(batch, [0]) for batch in corpus.epoch(_BATCH_TOKENS, [_SEED, 0])]


def _ours(extra: str, task: Task) -> Work:
    import torch._dynamo  # noqa: F401  Adam imports it, which belongs to starting up.

    template = (
        "train --src_train {src} --trg_train {ref} --output_path {new} --nmt_path {model} --device {device} "
        f"--threads {{threads}} --steps {len(_epoch(task))} --batch_tokens {_BATCH_TOKENS} --seed {_SEED} {extra}"
    )
    return partial(run_command, task.fill(template, src=task.saved("src"), ref=task.saved("ref")))


def _transformers(task: Task) -> Work:
    import torch
    from transformers import AutoModelForSeq2SeqLM

    from sgnmt_py import TrainingOptions
    from sgnmt_py.neural.training.devices import Devices

    options, batches = task.options, _epoch(task)
    devices = Devices(TrainingOptions(output_path="-", src_train="-", device=options.device, threads=options.threads))
    AutoModelForSeq2SeqLM.from_pretrained(options.model)

    def padded(rows: list[list[int]], padding: int) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, padding).to(devices.device)

    def work() -> None:
        model = AutoModelForSeq2SeqLM.from_pretrained(options.model).to(devices.device)  # with dropout off
        optimiser = torch.optim.Adam(model.parameters(), 5e-4, fused=True)
        for batch in batches:
            sources, labels = padded([each.source for each in batch], -1), padded([each.target for each in batch], -100)
            with torch.autocast(devices.device.type, torch.bfloat16, enabled=devices.dtype == torch.bfloat16):
                loss = model(sources.clamp(min=0), sources >= 0, labels=labels, use_cache=False).loss
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        model.save_pretrained(task.new_folder())

    return work


TRAINING = [
    Row("Transformers, without dropout", _transformers),
    Row("train", partial(_ours, "")),
    Row("train, a memory alone", partial(_ours, "--memory shallow-copy --update memory")),
]
