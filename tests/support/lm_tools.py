"""Random n-gram models, and plain definitions of what they score, to check the compiled ones against."""

import html
import math
import random
import re
from collections import Counter

LN_10 = math.log(10)
_ATOM = re.compile(r"[\w\ufffd-]+|[.!?]+|\S")


def cut_words(text, known):
    """The words of running text, for a model that knows these words."""
    by_text = {html.unescape(word): word for word in sorted(known, key=len)}
    if "@-@" in known:
        text, *texts = (re.sub(r"(?<=\S)-", "\uffff", each) for each in (text, *by_text))
        by_text = dict(zip(texts, by_text.values(), strict=True)) | {"\uffff": "@-@"}
    words = []
    for chunk in re.finditer(r"\S+", text):
        atoms = _ATOM.findall(chunk[0])
        while atoms:
            size = max((size for size in range(1, len(atoms) + 1) if "".join(atoms[:size]) in by_text), default=1)
            word = "".join(atoms[:size])
            if (
                size == len(atoms)
                and chunk.end() == len(text)
                and re.search(r"[\w-]\.$", word)
                and word[:-1] in by_text
            ):
                size, word = size - 1, word[:-1]
            words += [by_text[word]] if word in by_text else ["<unk>"] * math.ceil(len(word) / 24)
            atoms = atoms[size:]
    return words


def random_ngrams(seed, words, order=3):
    """Log10 scores and back-offs. They do not sum to 1, and contexts and suffixes go missing as in a pruned model."""
    rng = random.Random(seed)
    ngrams = [(word,) for word in ("<s>", "</s>", "<unk>", *words)]
    for length in [*range(2, order + 1)] * 4 * len(words):
        ngram = rng.choices([*words, "<unk>"], k=length)
        ngrams.append((rng.choice([ngram[0], "<s>"]), *ngram[1:-1], rng.choice([ngram[-1]] * 3 + ["</s>"])))
    lift = rng.choice([0, 1])  # positive back-offs can take a score above 0
    return {
        ngram: (rng.uniform(-3, 0), rng.choice([0, rng.uniform(-1, lift)]) if len(ngram) < order else 0)
        for ngram in ngrams
    }


def write_arpa(path, ngrams):
    orders = range(1, max(map(len, ngrams)) + 1)
    lines = ["\\data\\", *(f"ngram {n}={sum(len(ngram) == n for ngram in ngrams)}" for n in orders)]
    for order in orders:
        lines += ["", f"\\{order}-grams:"]
        for ngram, (score, backoff) in ngrams.items():
            if len(ngram) == order:
                lines.append(f"{score}\t{' '.join(ngram)}" + f"\t{backoff}" * bool(backoff))
    path.write_text("\n".join([*lines, "", "\\end\\", ""]), encoding="utf-8")
    return path


def write_rewards(path, values):
    path.write_text("".join(f"{' '.join(ngram)} : {value}\n" for ngram, value in values.items()), encoding="utf-8")
    return path


def log_probability(ngrams, words):
    def score(ngram):
        return ngrams[ngram][0] if ngram in ngrams else ngrams.get(ngram[:-1], (0, 0))[1] + score(ngram[1:])

    words = ("<s>", *(word if (word,) in ngrams else "<unk>" for word in words), "</s>")
    return LN_10 * sum(score(words[:end]) for end in range(2, len(words) + 1))


def reward(values, words, budgets=None):
    """By default an n-gram earns its value once. A penalty is charged every time."""
    words, budgets = ("<s>", *words, "</s>"), budgets or values
    counts = Counter(words[start:end] for end in range(2, len(words) + 1) for start in range(end))
    listed = [ngram for ngram in counts if ngram in values and "<unk>" not in ngram]
    return sum(min(counts[ngram] * values[ngram], budgets[ngram]) for ngram in listed)


def sentence_score(model, words):
    """What the product's own word-level model says."""
    contexts, ids = type(model).batch([model]), model.words.ids([*words, "</s>"])
    return contexts.score(contexts.starts, ids, contexts.starts * 0 + len(ids))[0][0]
