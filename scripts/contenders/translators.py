"""The decoder's peers: CTranslate2 and Transformers."""

from pathlib import Path

from contenders.decoding import LIST_WEIGHTS
from contenders.task import Row, Task, Work, whole_process

T5_PREFIX = "translate English to German: "
_ONE_SENTENCE = """
import sys
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
path, beam, limit, text = sys.argv[1:]
tokenizer, model = AutoTokenizer.from_pretrained(path), AutoModelForSeq2SeqLM.from_pretrained(path)
ids = model.generate(**tokenizer(text, return_tensors="pt"), num_beams=int(beam), max_new_tokens=int(limit))
print(tokenizer.decode(ids[0], skip_special_tokens=True))
"""


def _is_marian(task: Task) -> bool:
    return (Path(task.options.model) / "source.spm").exists()


def prompts(task: Task) -> list[str]:
    prefix = "" if _is_marian(task) else T5_PREFIX
    return [prefix + text for text in task.read("src")]


def _pieces_file(task: Task) -> Path:
    """In the folder of the model as CTranslate2 wants it."""
    folder = Path(task.options.cache) / Path(task.options.model).name
    return folder / ("source.spm" if _is_marian(task) else "spiece.model")


def _convert(task: Task) -> None:
    pieces = _pieces_file(task)
    if not pieces.with_name("model.bin").exists():
        from ctranslate2.converters import TransformersConverter

        converter = TransformersConverter(task.options.model, copy_files=[pieces.name])
        converter.convert(str(pieces.parent), quantization="int8", force=True)


class _CTranslate2:
    def __init__(self, task: Task, workers: int | None = None) -> None:
        import ctranslate2
        import sentencepiece

        self._task, options = task, task.options
        workers = workers or (options.threads if options.device == "cpu" else 2)
        self._pieces = sentencepiece.SentencePieceProcessor(str(_pieces_file(task)))
        self._model = ctranslate2.Translator(
            str(_pieces_file(task).parent),
            options.device,
            compute_type="int8" if options.device == "cpu" else "bfloat16",
            inter_threads=workers,
            intra_threads=options.threads // workers,
        )
        self.translate(prompts(task.warm_up))

    def _split(self, texts: list[str]) -> list[list[str]]:
        return [[*pieces, "</s>"] for pieces in self._pieces.encode(texts, out_type=str)]

    def translate(self, texts: list[str]) -> list[str]:
        results = self._model.translate_batch(
            self._split(texts),
            beam_size=self._task.options.beam,
            max_batch_size=self._task.batch,
            max_decoding_length=self._task.options.length or 256 * self._task.options.join,
        )
        return [self._pieces.decode(result.hypotheses[0]) for result in results]

    def score(self, lists: list[list[str]]) -> list[list[float]]:
        """The log probability of each token of each text, given a list of texts for each source."""
        sources = [source for source, texts in zip(self._split(prompts(self._task)), lists, strict=True) for _ in texts]
        targets = self._pieces.encode([text for texts in lists for text in texts], out_type=str)
        return [each.log_probs for each in self._model.score_batch(sources, targets, max_batch_size=self._task.batch)]


def _translating(task: Task) -> Work:
    peer = _CTranslate2(task)
    return lambda: peer.translate(prompts(task))


def _singly(task: Task) -> Work:
    peer = _CTranslate2(task, 1)
    return lambda: [text for prompt in prompts(task) for text in peer.translate([prompt])]


def _forcing(task: Task) -> Work:
    peer = _CTranslate2(task)

    def force() -> list[str]:
        references = task.read("ref")
        peer.score([[reference] for reference in references])
        return references

    return force


def _rescoring(task: Task) -> Work:
    from sgnmt_py.lattices.nbest import NbestFile
    from sgnmt_py.lattices.running_text import running_text

    peer, files = _CTranslate2(task), [each.entries for each in NbestFile(task.folder / "lists") if each]
    lists = [[(running_text(entry.words), entry.score(None)) for entry in files[line - 1]] for line in task.lines]
    nmt_weight, list_weight, wc_weight = LIST_WEIGHTS

    def rescore() -> list[str]:
        scores = iter(peer.score([[text for text, _ in entries] for entries in lists]))

        def score(total: float) -> float:
            steps = next(scores)
            return float(nmt_weight * sum(steps) + list_weight * total - wc_weight * (len(steps) - 1))

        return [max((score(total), text) for text, total in entries)[1] for entries in lists]

    return rescore


def _generating(task: Task) -> Work:
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    options = task.options
    torch.set_num_threads(options.threads)
    dtype = torch.float32 if options.device == "cpu" else torch.bfloat16
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForSeq2SeqLM.from_pretrained(options.model, dtype=dtype).to(options.device)

    def translate(texts: list[str]) -> list[str]:
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        output: dict[int, str] = {}
        for start in range(0, len(order), task.batch):
            batch = order[start : start + task.batch]
            inputs = tokenizer([texts[index] for index in batch], padding=True, return_tensors="pt")
            limit = options.length or 2 * inputs.input_ids.shape[1]  # about our own limit
            ids = model.generate(
                **inputs.to(options.device), num_beams=options.beam, max_new_tokens=limit, early_stopping=True
            )
            output.update(zip(batch, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
        return [output[index] for index in range(len(texts))]

    translate(prompts(task.warm_up))
    return lambda: translate(prompts(task))


def _one_sentence(task: Task) -> list[str]:
    return ["-c", _ONE_SENTENCE, *task.fill("{model} {beam}"), str(task.options.length or 256), prompts(task)[0]]


CTRANSLATE2 = Row("CTranslate2", _translating, _convert, sample=128)
CTRANSLATE2_SINGLY = Row("CTranslate2", _singly, _convert)
CTRANSLATE2_FORCING = Row("CTranslate2, scoring", _forcing, _convert, sample=256)
CTRANSLATE2_RESCORING = Row("CTranslate2, 100-best", _rescoring, _convert, sample=4)
TRANSFORMERS = Row("Transformers", _generating, sample=64)
TRANSFORMERS_SCRIPT = whole_process("a Transformers script", _one_sentence)
