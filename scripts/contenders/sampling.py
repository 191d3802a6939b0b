"""Drawing 64 samples of each sentence, by us and by CTranslate2."""

from contenders import translators
from contenders.decoding import ours
from contenders.task import Row, Task, Work

SAMPLES = 64
_PEER_ROWS = 8  # for each unit of the peer's batch size, which then stands for 1 to 8 sentences


def _sampling(task: Task) -> Work:
    from sgnmt_py.runtime.searcher import LENGTH_ALLOWANCE, LENGTH_FACTOR

    peer = translators._CTranslate2(task)
    sources = sorted(enumerate(peer._split(translators.prompts(task))), key=lambda each: -len(each[1]))
    size = max(1, task.batch * _PEER_ROWS // SAMPLES)

    def sample() -> list[str]:
        """The limit on length is set for each batch as ours is, since a sample may ramble."""
        pending = {}
        for start in range(0, len(sources), size):
            lines, batch = zip(*sources[start : start + size], strict=True)
            results = peer._model.translate_batch(
                batch,
                beam_size=1,
                sampling_topk=0,
                num_hypotheses=SAMPLES,
                max_decoding_length=int(LENGTH_FACTOR * len(batch[0]) + LENGTH_ALLOWANCE),
                asynchronous=True,
            )
            pending.update(zip(lines, results, strict=True))
        return [peer._pieces.decode(pending[line].result().hypotheses)[0] for line in range(len(sources))]

    return sample


ROWS = [
    Row("CTranslate2", _sampling, translators._convert, sample=8),
    ours("nmt", f"--decoder sampling --nbest {SAMPLES}", label="sampling"),
    ours("nmt", f"--decoder sampling --nbest {SAMPLES} --epsilon 0.02", label="sampling, epsilon 0.02"),
]
