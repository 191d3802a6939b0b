"""Text forms of a lattice: AT&T, PLF, a Moses n-best list, and SGNMT's list of n-gram posteriors."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from sgnmt_py.errors import InputError
from sgnmt_py.lattices.formats import plf
from sgnmt_py.lattices.framing import framed
from sgnmt_py.lattices.labels import BOUNDARY_WORDS, ID
from sgnmt_py.lattices.lattice import EPSILON, Lattice
from sgnmt_py.lattices.operations import best_path, best_strings, determinise
from sgnmt_py.lattices.posteriors import NO_WORD, NgramPosteriors

_SEPARATOR = re.compile(r"[ \t\r\n]|\|\|\|")


def att_text(lattice: Lattice | None) -> str:
    """`from to word word cost`, which `fstcompile` takes as it is."""
    if lattice is None:
        return ""
    if lattice.sums:
        lattice = determinise(lattice)  # The text is read as tropical.
    if lattice.words and all(map(ID.fullmatch, lattice.words)):
        lattice = framed(lattice)  # Its `<eps>` shows that these numbers are words.
    _check_words(lattice.words or ())
    words = _arc_words(lattice, "0" if lattice.words is None else "<eps>")
    rows = zip(lattice.sources.tolist(), lattice.targets.tolist(), words, lattice.scores.tolist(), strict=True)
    arcs = [f"{source}\t{target}\t{word}\t{word}\t{0 - score:.9g}\n" for source, target, word, score in rows]
    endings = np.flatnonzero(lattice.finals > -np.inf).tolist()
    return "".join(arcs + [f"{state}\t{0 - lattice.finals[state]:.9g}\n" for state in endings])


def plf_line(lattice: Lattice | None) -> str:
    """Weights are log probabilities, as cdec and Joshua have them."""
    if lattice is None:
        return "()\n"
    if not lattice.sums:
        lattice = determinise(lattice)  # PLF sums over a string's paths.
    if not lattice.num_arcs or lattice.finals[-1] or (lattice.finals[:-1] > -np.inf).any():
        lattice = framed(lattice)  # Only the last node is final, and it has no weight.
    _check_words(lattice.words or ())
    words = [re.sub(r"['\\]", r"\\\g<0>", word) for word in _arc_words(lattice, plf.EPSILON_WORD)]
    weight = "{{'LatticeCost_0':{:.9g}}}" if plf.are_probabilities(lattice.scores) else "{:.9g}"
    rows = zip(words, lattice.scores.tolist(), (lattice.targets - lattice.sources).tolist(), strict=True)
    arcs = [f"('{word}',{weight.format(score + 0)},{distance})," for word, score, distance in rows]
    return f"({''.join('(' + ''.join(arcs[start:end]) + '),' for start, end in pairwise(lattice.offsets[:-1]))})\n"


def nbest_text(lattice: Lattice, number: int, count: int, num_features: int = 0) -> str:
    """The best `count` strings as entries with the id `number`. Features are `f1`, `f2`, ..., signed like scores."""
    _check_words(lattice.words or ())
    labels = {lattice.word(label): label for label in np.unique(lattice.labels).tolist() if label != EPSILON}
    lines = []
    for words, score in best_strings(lattice, count):
        features = f"fst= {score + 0:.6f}"
        if lattice.features is not None:
            totals = lattice.features[best_path(lattice, [labels[word] for word in words])].sum(0).tolist()
            totals += [0.0] * (num_features - len(totals))  # A sparse tuple leaves out its last zeros.
            features = " ".join(f"f{index}= {total + 0:.6f}" for index, total in enumerate(totals, 1))
        lines.append(f"{number} ||| {' '.join(words)} ||| {features} ||| {score + 0:.6f}\n")
    return "".join(lines)


def posteriors_text(posteriors: NgramPosteriors, min_order: int, boundary_ids: Mapping[str, int]) -> str:
    """Leaves out the n-grams whose posteriors would be written as zero."""
    _check_words(posteriors.words)
    kept = (posteriors.ngrams[:, min_order - 1] != NO_WORD) & (posteriors.posteriors >= 5e-7)
    ngrams = ([posteriors.words[word] for word in row if word != NO_WORD] for row in posteriors.ngrams[kept].tolist())
    return ngram_text(zip(ngrams, posteriors.posteriors[kept].tolist(), strict=True), boundary_ids)


def ngram_text(values: Iterable[tuple[Sequence[str], float]], ids: Mapping[str, int]) -> str:
    """Lines of `word word : value`, where a word that is in `ids` is written as its id."""
    rows = list(values)
    words = {word for ngram, _ in rows for word in ngram} - {*BOUNDARY_WORDS, "<unk>"}
    if words and not ids and all(map(ID.fullmatch, words)):
        rows.append((["<eps>"], 0))  # It shows that these numbers are words.
    return "".join(f"{' '.join(str(ids.get(word, word)) for word in ngram)} : {value:f}\n" for ngram, value in rows)


def _arc_words(lattice: Lattice, epsilon: str) -> list[str]:
    return [epsilon if label == EPSILON else lattice.word(label) for label in lattice.labels.tolist()]


def _check_words(words: Iterable[str]) -> None:
    for word in filter(_SEPARATOR.search, words):
        raise InputError(f"the word {word[:40]!r} holds a separator of the text formats; write the format fst instead")
