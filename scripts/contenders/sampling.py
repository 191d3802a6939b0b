"""Drawing 64 samples of each sentence, by us and by CTranslate2."""

from typing import Any

from contenders import translators
from contenders.decoding import ours
from contenders.task import Task, Work
from sgnmt_py.runtime.searcher import LENGTH_ALLOWANCE, LENGTH_FACTOR

SAMPLES = 64
_BATCH_PER_SENTENCE = 8  # the peer's usual batch sizes then stand for 1 to 8 sentences with all their samples


class _Sampler(translators._CTranslate2):
    def translate(self, texts: list[str]) -> list[str]:
        """The likeliest sample of each. Samples may ramble, so each batch has a limit on length like ours."""
        sources = sorted(enumerate(self._split(texts)), key=lambda each: -len(each[1]))
        size = max(1, self._task.batch // _BATCH_PER_SENTENCE)
        pending: dict[int, Any] = {}
        for start in range(0, len(sources), size):
            lines, batch = zip(*sources[start : start + size], strict=True)
            results = self._model.translate_batch(
                batch,
                beam_size=1,
                sampling_topk=0,
                num_hypotheses=SAMPLES,
                max_decoding_length=int(LENGTH_FACTOR * len(batch[0]) + LENGTH_ALLOWANCE),
                asynchronous=True,
            )
            pending.update(zip(lines, results, strict=True))
        return [self._pieces.decode(pending[line].result().hypotheses)[0] for line in range(len(texts))]


def _sampling(task: Task) -> Work:
    peer = _Sampler(task)
    return lambda: peer.translate(translators.prompts(task))


ROWS = [
    translators.CTRANSLATE2._replace(start=_sampling, sample=8),
    ours("nmt", f"--decoder sampling --nbest {SAMPLES}", label="sampling"),
]
