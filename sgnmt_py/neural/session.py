"""Incremental decoding of one batch, over a tree of prefixes.

A node is one row of each pool. Rows are written once and never moved: a prefix is the list of its nodes, so
hypotheses share what they have in common, and any shape of search costs one row for each expansion.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sgnmt_py.arrays import Floats, Ints, grown, offsets_of
from sgnmt_py.neural.execution import Executor
from sgnmt_py.neural.kernels.interface import Array, Best, Ranking, Step
from sgnmt_py.neural.nodes import POSITION, SENTENCE, TOKEN, Nodes, whole

Singles = NDArray[np.float32]


class Session:
    def __init__(self, executor: Executor, sources: Sequence[Sequence[int]], rereads: bool = False) -> None:
        """If it `rereads` what was just searched, the pools may still hold the sources, which spares the encoder."""
        self._executor = executor
        self._network = executor.network
        self._kernels = executor.network.kernels
        keys = list(map(tuple, sources))
        if not (rereads and all(key in executor.pools.sources for key in keys)):
            self._encode(keys)
        self._nodes = Nodes(np.array([executor.pools.sources[key] for key in keys]), np.array(list(map(len, keys))))
        self._log_sums = np.zeros(1)  # [nodes]; NaN until known
        self._ranking: Ranking | None = None  # the latest, for asking again more widely
        self._ranked = np.empty(0, np.int64)  # the node of each of its rows
        self._ranking_rows = np.zeros(1, np.int64)  # [nodes]: each node's row there; stale for other nodes
        self._usual_width: int | None = None  # what search asked first of the last step, and so will of the next
        self._was_asked = False

    def _encode(self, sources: list[tuple[int, ...]]) -> None:
        tokens = np.fromiter(itertools.chain.from_iterable(sources), np.int64)
        count = np.array(list(map(len, sources)))
        first = offsets_of(count)
        self._executor.pools.sources = {}
        self._kernels.take_cores()
        self._executor.reserve(2 * len(tokens), len(tokens))  # enough for most beams
        start = 0
        while start < len(count):
            fitting = int(np.searchsorted(first, first[start] + self._kernels.encoder_rows, "right")) - 1
            end = max(start + 1, fitting)
            rows = np.arange(first[start], first[end])
            self._executor.encode(np.stack([tokens[rows], rows, *whole(count[start:end])]))
            start = end
        self._executor.pools.sources = dict(zip(sources, first.tolist(), strict=False))

    def start(self, first_tokens: Sequence[int]) -> Ints:
        """Each sentence's node after the tokens that the decoder must begin with."""
        count = len(self._nodes.source_count)
        nodes = self._allocate(count)
        self._nodes.table[nodes] = 0  # no parent, and the first position
        self._nodes.table[nodes, SENTENCE] = np.arange(count)
        self._nodes.table[nodes, TOKEN] = first_tokens[0]
        self._fill(nodes)
        for token in first_tokens[1:]:
            nodes = self.extend(nodes, np.full(count, token))
        return nodes

    def extend(self, parents: Ints, tokens: Ints) -> Ints:
        nodes = self._allocate(len(parents))
        self._nodes.link(nodes, parents, tokens)
        self._fill(nodes)
        return nodes

    def read(self, inputs: Sequence[tuple[int, Sequence[int]]]) -> list[Ints]:
        """The node of each token that follows each given node. All is known, so all is read in one step."""
        nodes, paths = self._prefix_tree(inputs)
        self._fill(nodes)
        return paths

    def length_of(self, node: int) -> int:
        """How many tokens its prefix has."""
        return int(self._nodes.table[node, POSITION]) + 1

    def retain(self, nodes: Ints) -> None:
        self._nodes.retain(nodes)

    def hidden_states(self, nodes: Ints) -> Singles:
        """What the output layer reads."""
        with self._executor.working():
            return self._kernels.on_host(self._executor.pools.hidden[self._kernels.indices(nodes)])

    def logits(self, nodes: Ints, tokens: Ints) -> Floats:
        return self._executor.logits(nodes, tokens)

    def log_sums(self, nodes: Ints) -> Floats:
        """The log of the sum under the softmax."""
        self._usual_width = self._usual_width or 0
        self._keep_log_sums()
        log_sums = self._log_sums[nodes]
        unknown = np.isnan(log_sums)
        if not unknown.any():
            return log_sums
        missing = np.unique(nodes[unknown])
        for part in _parts(len(missing), self._network.most_ranked_rows):
            self._rank(missing[part], 0)
        return self._log_sums[nodes]

    def best(self, nodes: Ints, width: int, is_sure: bool = False) -> Best:
        if not self._was_asked:
            self._usual_width = width
            self._was_asked = True
        parts = []
        for part in _parts(len(nodes), self._network.most_ranked_rows):
            if not self._are_ranked(nodes[part]):
                self._rank(nodes[part], width)
            assert self._ranking
            parts.append(self._ranking.best(self._ranking_rows[nodes[part]], width, is_sure))
        return parts[0] if len(parts) == 1 else Best(*map(np.concatenate, zip(*parts, strict=True)))

    def source_attention(self, inputs: Sequence[tuple[int, Sequence[int]]]) -> Iterator[Iterator[Singles]]:
        """Where the decoder looks in each sentence's source, at its start node and at each token after that.

        For each sentence and layer it gives [heads, 1 + tokens, source].
        """
        _, paths = self._prefix_tree(inputs)
        paths = [np.append(start, path) for (start, _), path in zip(inputs, paths, strict=True)]
        key_rows = [self._source_rows(sentence, start) for sentence, (start, _) in enumerate(inputs)]
        queries, keys = self._queries_and_keys(np.concatenate(paths), np.concatenate(key_rows))
        query_first = offsets_of(list(map(len, paths)))
        key_first = offsets_of(list(map(len, key_rows)))
        for sentence in range(len(inputs)):
            own = slice(*query_first[sentence : sentence + 2])
            source = slice(*key_first[sentence : sentence + 2])
            yield (self._attention(q[own], k[source]) for q, k in zip(queries, keys, strict=True))

    def _source_rows(self, sentence: int, start: int) -> Ints:
        rows: Ints = self._nodes.source_first[sentence] + np.arange(self._nodes.source_count[sentence])
        return rows

    def _queries_and_keys(self, nodes: Ints, key_rows: Ints) -> tuple[list[Singles], list[Singles]]:
        """Each layer's queries, [nodes, inner size], and keys, [key rows, size of all keys], on the host."""
        kernels = self._kernels
        pools = self._executor.pools
        key_pools = pools.source_keys_values or pools.keys_values
        inner = key_pools[0].shape[1] // 2 * self._network.decoder.heads.group
        kernels.take_cores()
        with self._executor.working():
            step = Step(*map(kernels.indices, self._step(nodes)))
            queries: list[Array] = []
            self._network.decoder_layers(step, pools.keys_values, pools.source_keys_values, queries.append)
            keys = [kernels.embedded(pool, kernels.indices(key_rows))[:, : pool.shape[1] // 2] for pool in key_pools]
            on_host = [kernels.on_host(each[:, :inner]) for each in (*queries, *keys)]
        return on_host[: len(queries)], on_host[len(queries) :]

    def _attention(self, queries: Singles, keys: Singles) -> Singles:
        heads = self._network.decoder.heads
        by_head = queries.reshape(len(queries), heads.number // heads.group, heads.group, -1).transpose(1, 2, 0, 3)
        scores = by_head @ keys.reshape(len(keys), len(by_head), 1, -1).transpose(1, 2, 3, 0)
        scores = scores.reshape(heads.number, len(queries), len(keys))
        if heads.cap:
            scores = heads.cap * np.tanh(scores / heads.cap)
        scores -= scores.max(2, keepdims=True)
        terms: Singles = np.exp(scores, out=scores)
        terms /= terms.sum(2, keepdims=True)
        return terms

    def _prefix_tree(self, inputs: Sequence[tuple[int, Sequence[int]]]) -> tuple[Ints, list[Ints]]:
        """A new node for each distinct way that tokens follow a node, parents first, and each input's own nodes."""
        numbers: dict[tuple[int, int], int] = {}  # by parent and token. A parent that is new is -1 - its number.
        paths = []
        for parent, tokens in inputs:
            path = []
            for token in tokens:
                path.append(numbers.setdefault((parent, token), len(numbers)))
                parent = -1 - path[-1]
            paths.append(path)
        nodes = self._allocate(len(numbers))
        parents, new_tokens = np.array(list(numbers), np.int64).reshape(-1, 2).T.copy()
        parents[parents < 0] = nodes[-1 - parents[parents < 0]]
        self._nodes.link(nodes, parents, new_tokens)
        return nodes, [nodes[path] for path in paths]

    def _allocate(self, count: int) -> Ints:
        if count > len(self._nodes.free):
            used = len(self._nodes.table)
            self._executor.reserve(used + count, 0)
            rows = min(self._executor.pools.rows, max(2 * used, used + count))
            self._nodes.grow(rows)
            self._log_sums = grown(self._log_sums, rows)
            self._ranking_rows = grown(self._ranking_rows, rows)
        nodes = self._nodes.take_free(count)
        self._log_sums[nodes] = np.nan
        self._ranking = None  # it may speak of these nodes' earlier use
        return nodes

    def _fill(self, nodes: Ints) -> None:
        """Runs the decoder on new nodes."""
        self._kernels.take_cores()
        self._was_asked = False
        width = self._usual_width if len(nodes) <= self._network.most_ranked_rows else None  # one ranking is kept
        for part in _parts(len(nodes), 2 * self._kernels.batch_rows):
            if ranking := self._run(nodes[part], width):
                self._keep_ranking(nodes[part], ranking)

    def _run(self, nodes: Ints, width: int | None) -> Ranking | None:
        return self._executor.extend(self._nodes, nodes, width)

    def _step(self, nodes: Ints) -> Step:
        return self._nodes.step(nodes)

    def _are_ranked(self, nodes: Ints) -> bool:
        if self._ranking is None:
            return False
        return bool((self._ranked.take(self._ranking_rows[nodes], mode="clip") == nodes).all())

    def _rank(self, nodes: Ints, width: int) -> None:
        self._ranking = None  # frees the last logits first
        self._keep_ranking(nodes, self._executor.rank(nodes, width))
        self._keep_log_sums()

    def _keep_ranking(self, nodes: Ints, ranking: Ranking) -> None:
        self._ranking = ranking
        self._ranked = nodes.copy()
        self._ranking_rows[nodes] = np.arange(len(nodes))

    def _keep_log_sums(self) -> None:
        """Apart from `_keep_ranking`, since on a GPU it waits for the step, and the host has other work until then."""
        if self._ranking is not None:
            self._log_sums[self._ranked] = self._ranking.log_sums


def _parts(rows: int, most: int) -> list[slice]:
    """A very wide beam is worked through in equal parts, which bounds the memory for activations and logits."""
    count = -(-rows // most)
    return [slice(rows * part // count, rows * (part + 1) // count) for part in range(count)]
