"""A learned metric as a plug-in: `--metric metrics/embedding_match.py:similarity`.

As in BERTScore (Zhang et al. 2020), each token is matched with the most similar one in the other text, by the states of
a pretrained encoder. METRIC_MODEL names another model of Transformers.
"""

import os
from functools import cache
from typing import Any

import torch
from transformers import AutoModelForTextEncoding, AutoTokenizer

BATCH = 64


def similarity(hypotheses: list[str], references: list[str]) -> list[float]:
    # MBR asks for all pairs of its candidates, so each text is encoded once.
    texts = sorted({*hypotheses, *references}, key=lambda text: (len(text), text))
    states: dict[str, torch.Tensor] = {}
    for start in range(0, len(texts), BATCH):
        batch = texts[start : start + BATCH]
        states.update(zip(batch, _token_states(batch), strict=True))
    return [_f_score(states[one], states[other]) for one, other in zip(hypotheses, references, strict=True)]


@cache
def _model(name: str) -> tuple[Any, Any]:
    return AutoTokenizer.from_pretrained(name), AutoModelForTextEncoding.from_pretrained(name)


@torch.inference_mode()
def _token_states(texts: list[str]) -> list[torch.Tensor]:
    """For each text, [tokens, size], each of length 1."""
    tokenizer, encoder = _model(os.environ.get("METRIC_MODEL", "google-t5/t5-small"))
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    states = torch.nn.functional.normalize(encoder(**inputs).last_hidden_state, dim=2)
    return [own[is_token.bool()] for own, is_token in zip(states, inputs.attention_mask, strict=True)]


def _f_score(hypothesis: torch.Tensor, reference: torch.Tensor) -> float:
    cosines = hypothesis @ reference.T
    precision = cosines.amax(1).mean()
    recall = cosines.amax(0).mean()
    return float(2 * precision * recall / (precision + recall))
