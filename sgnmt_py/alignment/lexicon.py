"""Word translation probabilities, counted from the links."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sgnmt_py.alignment.links import Links
from sgnmt_py.alignment.text import Text
from sgnmt_py.arrays import Floats, Ints, offsets_of


class LexicalTable(NamedTuple):
    """The translations of source word `s` are `offsets[s]:offsets[s + 1]`, sorted by their target ids.

    An unaligned word counts as a link to the other side's null word, whose id is that side's number of words.
    """

    offsets: Ints
    targets: Ints
    counts: Ints
    target_given_source: Floats
    source_given_target: Floats


def lexical_table(shards: Iterable[tuple[Text, Text, Links]]) -> LexicalTable:
    """From the parts of one corpus, of which there is at least one."""
    tallies = []
    for source, target, links in shards:
        source_null, target_null = len(source.words), len(target.words)
        width = np.int64(target_null + 1)
        linked = source.ids[links.sources] * width + target.ids[links.targets]
        dropped = np.delete(source.ids, links.sources) * width + target_null
        added = source_null * width + np.delete(target.ids, links.targets)
        tallies.append(np.unique(np.concatenate((linked, dropped, added)), return_counts=True))
    keys, places = np.unique(np.concatenate([keys for keys, _ in tallies]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([counts for _, counts in tallies])).astype(np.int64)
    sources, targets = np.divmod(keys, width)
    return LexicalTable(
        offsets_of(np.bincount(sources, minlength=source_null + 1)),
        targets,
        counts,
        counts / np.bincount(sources, counts)[sources],
        counts / np.bincount(targets, counts)[targets],
    )
