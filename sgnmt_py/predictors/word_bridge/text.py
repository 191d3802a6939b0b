"""The case of open search over subwords, whose running text is cut into words as `sgnmt_py.lm.lexicon` says.

A word is charged as its pieces arrive, by a look-ahead over all that it can still become, and its end settles the
difference. So a hypothesis gains nothing by postponing the end of a word.
"""

import codecs
from collections.abc import Sequence

import numpy as np

from sgnmt_py.arrays import Floats, Ints, offsets_of, ranges
from sgnmt_py.lm.lexicon import TEXT_END, atom_starts, character_codes, first_codes, join_lexicons, read_text
from sgnmt_py.lm.model import WordModel
from sgnmt_py.lm.trie import NONE
from sgnmt_py.lm.words import UNKNOWN
from sgnmt_py.predictors.contract import FORBIDDEN, Proposal, Scorer
from sgnmt_py.vocabulary import Vocabulary

_CONTEXT_BITS = 32
_CONTEXT_MASK = (1 << _CONTEXT_BITS) - 1
_WIDE = 1024  # from this width on, it is cheaper to list every rewarded piece than to let search widen further


class PieceTexts:
    """The characters of a vocabulary's own pieces. `whole` is false for a piece that splits a character."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        texts = [vocabulary.surface(token).decode(errors="replace") for token in range(vocabulary.size)]
        self.whole = np.array(["\ufffd" not in text for text in texts])
        self._read_in_context = ~self.whole | np.array(["-" in text for text in texts])
        texts[vocabulary.eos] = " "
        self.codes, self.lengths = character_codes(texts)
        self.starts = offsets_of(self.lengths)[:-1]
        self.codes[self.starts[vocabulary.eos]] = TEXT_END
        pieces, codes = atom_starts(self.codes, self.lengths)
        several = np.bincount(pieces)[pieces] > 1
        self._atom_pieces, self._atom_codes = pieces[several], codes[several]

    def worth_trying(self, model: WordModel) -> Ints:
        """The pieces that could begin several of the model's words, and symbols for characters that no piece has."""
        counted = np.isin(self._atom_codes, first_codes(model.lexicon), kind="table") | ~self.whole[self._atom_pieces]
        pieces, counts = np.unique(self._atom_pieces[counted], return_counts=True)
        spellings = (self.vocabulary.spell(character, attached=True) for character in model.words.characters)
        symbols = {token for spelling in spellings for token in spelling if token >= len(self.whole)}
        return np.append(pieces[counts > 1], np.array(sorted(symbols), np.int64))

    def word_starts(self, model: WordModel) -> Ints:
        """The pieces that could begin any of the model's words, or its end."""
        lexicon, roots = model.lexicon, np.zeros(len(self.starts), np.int64)
        reached, words, counts = read_text(lexicon, roots, self.codes, self.starts, self.lengths)
        begins = self._read_in_context | (lexicon["high"][reached] > 0)
        begins[np.repeat(np.arange(len(counts)), counts)[words != UNKNOWN]] = True
        return np.flatnonzero(begins)


class TextScorer(Scorer):
    """A state is a context and the text that follows it: a lexicon node, or one with the first bytes of a character."""

    def __init__(self, models: Sequence[WordModel], pieces: PieceTexts) -> None:
        self._models, self._contexts, self._pieces = models, type(models[0]).batch(models), pieces
        lexicons = {model: model.lexicon for model in models}  # two threads may each build a shared model's
        self._nodes, self._roots = join_lexicons([lexicons[model] for model in models])
        self._unfinished: dict[tuple[int, bytes], int] = {}  # numbered from the last node on
        self._lists: dict[tuple[WordModel, bool], Ints] = {}
        self._highest = np.array([model.highest for model in models])
        self.step_range = (FORBIDDEN, 0.0 if self._models[0].exact_look_ahead and not self._highest.any() else np.inf)

    def start(self) -> Ints:
        return self._roots << _CONTEXT_BITS | self._contexts.starts

    def advance(self, states: Ints, tokens: Ints) -> Ints:
        _, contexts, _, texts = self._read(states, tokens)
        return texts << _CONTEXT_BITS | contexts

    def score(self, states: Ints, tokens: Ints) -> Floats:
        return self._score(states, tokens)[0]

    def propose(self, states: Ints, width: int) -> Proposal:
        """The word in hand is paid for in advance, so a token gains at most `highest` for each word that it begins."""
        if self.step_range[1] == 0:
            return super().propose(states, width)
        nodes = self._node_of(states)
        sentences = np.searchsorted(self._roots, nodes, "right") - 1
        highest, split = self._highest[sentences], nodes != states >> _CONTEXT_BITS
        if self._models[0].probabilities:  # only a model that sums to over 1 can gain, and then at any character
            bounds = highest * (self._nodes["length"][nodes] + split + self._pieces.lengths.max() + 1)
            if not self._models[0].exact_look_ahead:
                bounds -= self._look_ahead(states & _CONTEXT_MASK, nodes)
            return super().propose(states, width)._replace(rest_high=bounds)
        bounds = highest * (self._nodes["breaks"][nodes] + split + (width < _WIDE))
        # Pieces like `,000.` begin several words. Listing the few that gain by it keeps the bound on all others tight.
        # An extra symbol is listed where it spells on towards a word, since no neural model would propose it.
        present, which = np.unique(sentences, return_inverse=True)
        lists = [self._worth_trying(self._models[sentence], width >= _WIDE) for sentence in present.tolist()]
        offsets = offsets_of(list(map(len, lists)))
        rows, places = ranges(offsets[which], np.diff(offsets)[which])
        tokens = np.concatenate(lists)[places]
        scores, reached = self._score(states[rows], tokens)
        spells_on = (tokens >= len(self._pieces.whole)) & (self._nodes["high"][reached] > 0)
        listed = (scores > bounds[rows]) | spells_on
        return Proposal(rows[listed], tokens[listed], scores[listed], FORBIDDEN, bounds)

    def _worth_trying(self, model: WordModel, wide: bool) -> Ints:
        if (model, wide) not in self._lists:
            few = self._worth_trying(model, False) if wide else self._pieces.worth_trying(model)
            self._lists[model, wide] = np.union1d(few, self._pieces.word_starts(model)) if wide else few
        return self._lists[model, wide]

    def _score(self, states: Ints, tokens: Ints) -> tuple[Floats, Ints]:
        """Each token's score, and the node that it reaches."""
        ended, contexts, nodes, _ = self._read(states, tokens)
        is_new = np.diff(states, prepend=NONE) != 0
        before = states[is_new]
        ahead = self._look_ahead(np.append(contexts, before & _CONTEXT_MASK), np.append(nodes, self._node_of(before)))
        return ended + ahead[: len(states)] - ahead[len(states) - 1 + np.cumsum(is_new)], nodes

    def _look_ahead(self, contexts: Ints, nodes: Ints) -> Floats:
        """Text grows into one of its node's words, or is cut short into another word and the start of the next."""
        table = self._nodes
        inside = self._contexts.look_ahead(contexts, table["low"][nodes], table["high"][nodes])
        cut_short, following = self._contexts.score(contexts, table["fallback"][nodes])
        resumed = table["resume"][nodes]
        if len(rows := np.flatnonzero(resumed != NONE)):
            cut_short[rows] += self._look_ahead(following[rows], resumed[rows])
        return np.where(table["parent"][nodes] == NONE, 0.0, self._models[0].merge(inside, cut_short))

    def _node_of(self, states: Ints) -> Ints:
        nodes = states >> _CONTEXT_BITS
        if self._unfinished:
            rows = np.flatnonzero(nodes >= len(self._nodes))
            nodes[rows] = np.array([node for node, _ in self._unfinished])[nodes[rows] - len(self._nodes)]
        return nodes

    def _read(self, states: Ints, tokens: Ints) -> tuple[Floats, Ints, Ints, Ints]:
        """The score of the words that each token ends, and the context, node and text that it leaves."""
        pieces, texts = self._pieces, states >> _CONTEXT_BITS
        own = np.minimum(tokens, len(pieces.whole) - 1)
        codes, starts, lengths = pieces.codes, pieces.starts[own], pieces.lengths[own]
        odd = np.flatnonzero((own != tokens) | ~pieces.whole[own] | (texts >= len(self._nodes)))
        leftovers: list[bytes] = []
        if len(odd):
            odd_codes, lengths[odd], leftovers = self._decode(texts[odd], tokens[odd])
            codes, starts[odd] = np.append(codes, odd_codes), len(codes) + offsets_of(lengths[odd])[:-1]
        nodes, words, counts = read_text(self._nodes, self._node_of(states), codes, starts, lengths)
        texts, numbers = nodes.copy(), self._unfinished
        for row, leftover in zip(odd, leftovers, strict=True):
            if leftover:
                texts[row] = len(self._nodes) + numbers.setdefault((nodes[row], leftover), len(numbers))
        return *self._contexts.score(states & _CONTEXT_MASK, words, counts), nodes, texts

    def _decode(self, texts: Ints, tokens: Ints) -> tuple[Ints, Ints, list[bytes]]:
        """The rare way, for extra symbols and split characters: codes, their counts, and the bytes left over."""
        vocabulary, unfinished = self._pieces.vocabulary, list(self._unfinished)
        decoded, leftovers = [], []
        for number, token in zip((texts - len(self._nodes)).tolist(), tokens.tolist(), strict=True):
            content = unfinished[number][1] if number >= 0 else b""
            content += b" " if token == vocabulary.eos else vocabulary.surface(token)
            text, used = codecs.utf_8_decode(content, "replace", False)
            decoded.append(text)
            leftovers.append(content[used:])
        codes, lengths = character_codes(decoded)
        codes[np.cumsum(lengths)[tokens == vocabulary.eos] - 1] = TEXT_END
        return codes, lengths, leftovers
