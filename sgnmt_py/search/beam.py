"""The beam loop: all sentences of a batch advance one token at a time, and each leaves when it is done.

A step lists candidates, ranks them, prunes them, and allocates the slots. `_parts` chooses what does each of these,
which is all that tells one beam search from another, or from sampling.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sgnmt_py.arrays import Bools, Floats, Ints
from sgnmt_py.search.allocation import Allocator
from sgnmt_py.search.bank_pruning import BankPruning
from sgnmt_py.search.banks import Banks
from sgnmt_py.search.batch import Batch, NewNodes
from sgnmt_py.search.candidates import Candidates
from sgnmt_py.search.constrained_sampling import ConstrainedSampler
from sgnmt_py.search.contest import Allocation, Contest, Stage
from sgnmt_py.search.finished import BestLists
from sgnmt_py.search.groups import any_of_groups
from sgnmt_py.search.guide import Guide
from sgnmt_py.search.lookahead import Lookahead
from sgnmt_py.search.pruning import recombine
from sgnmt_py.search.sampling import Sampler
from sgnmt_py.search.spares import Spares
from sgnmt_py.search.threshold import OpenThreshold
from sgnmt_py.search.tree import Hypotheses
from sgnmt_py.search.widening import enough_candidates


@dataclass(frozen=True)
class _Parts:
    listing: Callable[[Hypotheses], Candidates]
    ranking: list[Stage]  # they adjust the priorities, which begin as the model scores
    pruning: list[Stage]
    allocation: Allocation
    extension: Callable[[Hypotheses, Candidates, Ints], NewNodes]  # adds the winners to the tree and the n-best lists
    stop_together: Bools  # [sentences]: whether a hypothesis can hold a slot that one with a better score wants
    spares: Spares | None  # fill the n-best list with what `open_threshold` prunes


def _parts(batch: Batch) -> _Parts:
    return _sampling_parts(batch) if batch.settings.search == "sampling" else _search_parts(batch)


def _sampling_parts(batch: Batch) -> _Parts:
    banks = None if Guide.of(batch) else Banks.of(batch)  # in a lattice, only paths that meet the constraints are left
    sampler = ConstrainedSampler(batch, banks.tracker) if banks else Sampler(batch)
    return _Parts(sampler.candidates, [], [], sampler.allocate, sampler.extend, np.zeros(batch.size, np.bool_), None)


def _search_parts(batch: Batch) -> _Parts:
    settings = batch.settings
    ranking: list[Stage] = []
    pruning: list[Stage] = []
    row_quotas = np.zeros(batch.size, np.int64)  # the best tokens of each row that compete, beside the sentence's best
    allocation = Allocator(batch).allocate
    threshold = OpenThreshold.of(batch)
    spares = Spares(batch, allocation) if threshold and settings.nbest != 1 else None
    if spares:
        pruning.append(spares.set_aside)
    if threshold:
        pruning.append(threshold.prune)
    if settings.hypo_recombination:
        pruning.append(partial(recombine, batch))
    if lookahead := Lookahead.of(batch):
        ranking += lookahead.ranking
        pruning += lookahead.pruning
    if banks := Banks.of(batch):
        row_quotas = banks.row_quotas
        pruning += [*banks.pruning, BankPruning(batch, banks.tracker).prune]
    stop_together = (batch.banks > 1) | (lookahead is not None)
    margin = threshold.margin if threshold and not spares else np.inf

    def listing(live: Hypotheses) -> Candidates:
        groups = live.sentences + batch.size * spares.among(live) if spares else live.sentences
        return enough_candidates(batch, live, groups, row_quotas, margin)

    return _Parts(listing, ranking, pruning, allocation, batch.extend, stop_together, spares)


def beam_search(batch: Batch) -> None:
    beam = batch.settings.beam
    live = batch.start()
    parts = _parts(batch)
    step_gains = batch.step_gains()
    finished = BestLists(batch.size, beam)
    while True:
        candidates = parts.listing(live)
        contest = _contest(batch, live, candidates, finished)
        for rank in parts.ranking:
            rank(contest)
        for prune in parts.pruning:
            prune(contest)
        winners = parts.allocation(contest)
        new = parts.extension(live, candidates, winners)
        if len(new.finished):
            finished.add(batch.tree.sentences[new.finished], batch.scores_of(new.finished), new.finished)

        nodes = parts.spares.beside(new, contest, winners) if parts.spares else new.unfinished
        nodes = _worth_expanding(batch, nodes, step_gains, parts.stop_together)
        if not len(nodes):
            return
        batch.retain(batch.tree.parents[nodes])
        live = batch.expand(nodes)


def _contest(batch: Batch, live: Hypotheses, candidates: Candidates, finished: BestLists) -> Contest:
    """All candidates begin in bank 0, ranked by their model score."""
    length = int(live.lengths[0]) + 1
    return Contest(
        live=live,
        candidates=candidates,
        finished=finished,
        length=length,
        sentences=live.sentences[candidates.rows],
        ends=candidates.tokens == batch.combination.eos,
        priorities=batch.model_scores(candidates.totals, length).copy(),
        banks=np.zeros(len(candidates.rows), np.int64),
    )


def _worth_expanding(batch: Batch, nodes: Ints, step_gains: Floats, stop_together: Bools) -> Ints:
    """Early stopping: drop the hypotheses that provably cannot enter the n-best list.

    That must not change which of the others get slots, or the best translation would depend on the size of the list.
    Where the slots go by the score it cannot. Elsewhere a sentence's hypotheses all go on for as long as one has hope.
    """
    sentences = batch.tree.sentences[nodes]
    bounds = batch.upper_bounds(batch.tree.totals[nodes], batch.tree.lengths[nodes], sentences, step_gains)
    hopeful = bounds > batch.scores_to_beat()[sentences]
    all_go_on = stop_together & any_of_groups(hopeful, sentences, batch.size)
    return nodes[hopeful | all_go_on[sentences]]
