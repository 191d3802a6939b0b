"""Word alignments: made by our aligner or read from Pharaoh files, and symmetrised by grow-diag-final-and."""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from sgnmt_py.alignment.aligner import Aligner
from sgnmt_py.alignment.shards import pair_shards, sorted_distinct
from sgnmt_py.alignment.text import Text
from sgnmt_py.arrays import Bools, Int32s, Ints, compiled, offsets_of, ranges
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.files import PathLike, read_lines

_PHARAOH_LINE = re.compile(r"\s*(?:[0-9]{1,9}-[0-9]{1,9}(?:\s+|$))*")


@dataclass(frozen=True, eq=False)
class Links:
    """The links of sentence pair `n` are `offsets[n]:offsets[n + 1]`, sorted by source and then by target.

    `sources` and `targets` index the whole of each side's `Text.ids`.
    """

    sources: Int32s
    targets: Int32s
    offsets: Ints

    def part(self, pairs: slice, source: Text, target: Text) -> "Links":
        """The links between `source.part(pairs)` and `target.part(pairs)`."""
        offsets = self.offsets[pairs.start : pairs.stop + 1]
        own = slice(offsets[0], offsets[-1])
        sources = self.sources[own] - int(source.offsets[pairs.start])
        targets = self.targets[own] - int(target.offsets[pairs.start])
        return Links(sources, targets, offsets - offsets[0])


def align(
    source: Text, target: Text, pharaoh: Sequence[PathLike] = (), on_shard: Callable[[int], None] = lambda _: None
) -> Links:
    """With `Aligner`, or from one symmetrised Pharaoh file, or from one for each direction, both as `source-target`.

    `on_shard` is told how many pairs are done.
    """
    if len(pharaoh) > 2:
        raise SetupError("give one file of symmetrised alignments, or one for each direction")
    shards = pair_shards(source, target)
    readers = [_read_pharaoh(path, source, target, shards) for path in pharaoh]
    found = zip(*readers, strict=True) if readers else _aligned(source, target, shards)
    sources, targets, counts = array("i"), array("i"), array("q")
    for pairs, directions in zip(shards, found, strict=True):
        links = directions[0]
        if len(directions) == 2:
            links = grow_diag_final_and(links, directions[1], source.part(pairs), target.part(pairs))
        sources.frombytes((links.sources + int(source.offsets[pairs.start])).tobytes())
        targets.frombytes((links.targets + int(target.offsets[pairs.start])).tobytes())
        counts.frombytes(np.diff(links.offsets).tobytes())
        on_shard(pairs.stop)
    return Links(np.asarray(sources), np.asarray(targets), offsets_of(np.asarray(counts)))


def _aligned(source: Text, target: Text, shards: list[slice]) -> Iterator[tuple[Links, ...]]:
    aligner = Aligner(source, target)
    for pairs in shards:
        best_targets, best_sources = aligner.align(pairs)
        sources, targets = np.flatnonzero(best_targets >= 0), np.flatnonzero(best_sources >= 0)
        forward, reverse = _keys(best_sources[targets], targets), _keys(sources, best_targets[sources])
        yield _links(forward, source.part(pairs)), _links(reverse, source.part(pairs))


def _read_pharaoh(path: PathLike, source: Text, target: Text, shards: list[slice]) -> Iterator[Links]:
    lines = _pharaoh_lines(path, source, target)
    for shard in shards:
        own_source, own_target = source.part(shard), target.part(shard)
        positions, counts = array("q"), array("q")
        for line in islice(lines, len(own_source)):
            positions.extend(map(int, line.replace("-", " ").split()))
            counts.append(line.count("-"))
        pairs = np.repeat(np.arange(len(counts)), counts)
        sources, targets = np.asarray(positions).reshape(-1, 2).T
        source_lengths, target_lengths = own_source.lengths[pairs], own_target.lengths[pairs]
        for link in np.flatnonzero((sources >= source_lengths) | (targets >= target_lengths)):
            raise InputError(
                f"{path}, line {shard.start + pairs[link] + 1}: the link {sources[link]}-{targets[link]} is outside a "
                f"pair of {source_lengths[link]} and {target_lengths[link]} tokens; links are source-target, from 0, "
                "over the same tokens"
            )
        yield _links(_keys(sources + own_source.offsets[pairs], targets + own_target.offsets[pairs]), own_source)
    list(lines)  # Its last check comes at the end of the file.


def _pharaoh_lines(path: PathLike, source: Text, target: Text) -> Iterator[str]:
    """The last lines may be missing if their pairs can have no links."""
    number, last_linked = 0, 0
    for number, line in enumerate(read_lines(path), 1):
        if not _PHARAOH_LINE.fullmatch(line):
            raise InputError(f"{path}, line {number}: expected links such as `0-0 1-2`, with positions from 0")
        if "-" in line:
            last_linked = number
        if number <= len(source):
            yield line
    needed = np.flatnonzero(source.lengths * target.lengths).max(initial=-1) + 1
    if number < needed or last_linked > len(source):
        raise InputError(f"{path} has {number:,} lines for {len(source):,} sentence pairs; they must match")


def grow_diag_final_and(forward: Links, reverse: Links, source: Text, target: Text) -> Links:
    """Koehn et al. (2005): from the links of both directions, grow into those of either."""
    first, second = _keys(forward.sources, forward.targets), _keys(reverse.sources, reverse.targets)
    union = _links(np.append(first, second), source)
    keys = _keys(union.sources, union.targets)
    directions = np.isin(keys, first, assume_unique=True), np.isin(keys, second, assume_unique=True)
    covered = np.zeros(len(source.ids), np.bool_), np.zeros(len(target.ids), np.bool_)
    return _links(keys[_grow(union.sources, union.targets, union.offsets, *directions, *covered)], source)


def with_openings_linked(links: Links, source: Text, target: Text) -> Links:
    """Link the unaligned words that open a translation to the source of its first aligned word.

    A phrase pair begins and ends with aligned words. Any other unaligned word is inside some pair, but these would be
    in none, so that `People` could never give `Des gens`.
    """
    by_target = np.lexsort((links.sources, links.targets))
    aligned_pairs = np.flatnonzero(np.diff(links.offsets))
    first_links = by_target[links.offsets[aligned_pairs]]
    starts = target.offsets[aligned_pairs]
    owners, openings = ranges(starts, links.targets[first_links] - starts)
    added = _keys(links.sources[first_links][owners], openings)
    return _links(np.append(_keys(links.sources, links.targets), added), source)


def _keys(sources: Ints | Int32s, targets: Ints | Int32s) -> Ints:
    return sources.astype(np.int64) << 32 | targets


def _links(keys: Ints, source: Text) -> Links:
    """The keys may come in any order, and more than once."""
    keys = sorted_distinct(keys)
    sources, targets = (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)
    return Links(sources, targets, np.searchsorted(sources, source.offsets))


@compiled
def _grow(
    sources: Int32s,
    targets: Int32s,
    offsets: Ints,
    forward: Bools,
    reverse: Bools,
    source_done: Bools,
    target_done: Bools,
) -> Bools:
    kept = np.zeros(len(sources), np.bool_)

    def keep(link: int) -> None:
        kept[link] = source_done[sources[link]] = target_done[targets[link]] = True

    for pair in range(len(offsets) - 1):
        first, end = offsets[pair], offsets[pair + 1]
        for link in range(first, end):
            if forward[link] and reverse[link]:
                keep(link)
        growing = True
        while growing:
            growing, near = False, first
            for link in range(first, end):
                while sources[near] < sources[link] - 1:
                    near += 1
                other = near
                while other < end and sources[other] <= sources[link] + 1:
                    free = not (source_done[sources[link]] and target_done[targets[link]])
                    if free and kept[other] and abs(targets[other] - targets[link]) <= 1:
                        keep(link)
                        growing = True
                    other += 1
        for direction in (forward, reverse):
            for link in range(first, end):
                if direction[link] and not source_done[sources[link]] and not target_done[targets[link]]:
                    keep(link)
    return kept
