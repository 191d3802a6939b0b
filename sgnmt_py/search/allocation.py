"""Slot allocation: how many of each bank's best candidates stay in the beam.

Plain beam search has one bank. Grid beam search gives each bank a beam (Hokamp and Liu 2017). Dynamic beam allocation
shares one beam among the banks, equally (Post and Vilar 2018) or by our rule `progress_credit`.
"""

from typing import NamedTuple

import numpy as np

from sgnmt_py.arrays import Floats, Ints, compiled, inlined, offsets_of
from sgnmt_py.search.batch import Batch
from sgnmt_py.search.contest import Contest
from sgnmt_py.search.groups import best_of_groups, first_of_groups
from sgnmt_py.search.phrase_costs import forecasting_model

# Chosen on newstest2013, with five rare words of the reference as each sentence's constraints.
_PIECE_CREDIT = 0.7  # a piece is credited with this share of what it costs to force one in at once


class _Charges(NamedTuple):
    rank_cost: float  # for each better candidate in the same bank
    threshold_per_slot: float  # how far behind the best claim another may be


_IN_CREDITS = _Charges(2.0, 0.5)
_IN_NATS = _Charges(1.0, 1.0)  # under `phrase_costs`. A narrower threshold trusts a wrong forecast too far


class _Standings(NamedTuple):
    """The best candidates of each bank. Banks are numbered through the batch: a sentence's own, then its spares."""

    first_banks: Ints  # [sentences + 1]
    offsets: Ints  # [banks + 1]: where each bank's priorities start
    priorities: Floats  # best first in each bank
    finished: Floats  # [sentences, beam]: the scores of the best finished hypotheses, then minus infinity


class Allocator:
    def __init__(self, batch: Batch) -> None:
        self._settings = batch.settings
        self._first_banks = offsets_of(batch.banks + 1)
        self._quotas = np.full(self._first_banks[-1], batch.settings.beam)
        self._shares_one_beam = batch.settings.search != "grid" and batch.banks.max() > 1
        self._model_scores = batch.model_scores
        model = forecasting_model(batch) if self._shares_one_beam else None
        self._forecast_weight = 0.0 if model is None else float(batch.combination.weights[model])

    def allocate(self, contest: Contest) -> Ints:
        rules = self._settings.search_rules
        banks = self._first_banks[contest.sentences] + contest.banks
        best = best_of_groups(contest.priorities, banks, self._quotas)
        standings = _Standings(self._first_banks, best.offsets, best.values, contest.finished.scores)

        slots = _a_beam_for_each_bank(standings)  # [banks]
        if self._shares_one_beam:
            if "progress_credit" in rules:
                self._share_by_claims(standings, slots, contest.length)
            else:
                _share_equally(standings, slots)
            _leave_spares_the_rest(self._first_banks, slots, self._settings.beam)
        return first_of_groups(best, slots)

    def _share_by_claims(self, standings: _Standings, slots: Ints, length: int) -> None:
        rules = self._settings.search_rules
        nat = float(self._model_scores(np.array(self._forecast_weight), length))
        rank_cost, threshold_per_slot = _IN_NATS if nat else _IN_CREDITS
        margin = threshold_per_slot * self._settings.beam if "credit_threshold" in rules else np.inf
        _share_by_credit(standings, slots, rank_cost if "rank_cost" in rules else 0.0, margin, nat)


@compiled
def _a_beam_for_each_bank(standings: _Standings) -> Ints:
    """Finished hypotheses keep their slots in the top bank, and among the spares, until they are beaten."""
    beam = standings.finished.shape[1]
    slots = standings.offsets[1:] - standings.offsets[:-1]
    for sentence in range(len(standings.finished)):
        spares = standings.first_banks[sentence + 1] - 1
        for bank in (spares - 1, spares):
            slots[bank] = _slots_beside_finished(standings, sentence, bank, beam)
    return slots


@inlined
def _slots_beside_finished(standings: _Standings, sentence: int, bank: int, share: int) -> int:
    """How many of a bank's `share` of slots its candidates win, if the finished hypotheses compete for them too."""
    start = standings.offsets[bank]
    won = min(share, standings.offsets[bank + 1] - start)
    while won and standings.priorities[start + won - 1] <= standings.finished[sentence, share - won]:
        won -= 1
    return int(won)


@compiled
def _share_equally(standings: _Standings, slots: Ints) -> None:
    """Cut each sentence's `slots` down to one beam, as Post and Vilar do."""
    beam = standings.finished.shape[1]
    for sentence in range(len(standings.finished)):
        lowest = standings.first_banks[sentence]
        top = standings.first_banks[sentence + 1] - 2
        demands = slots[lowest : top + 1].copy()
        if not demands.any():
            continue
        demands[-1] += _finished_above(standings.finished[sentence], -np.inf)
        shares = equal_shares(demands, beam)
        slots[lowest:top] = shares[:-1]
        slots[top] = _slots_beside_finished(standings, sentence, top, shares[-1])


@compiled
def equal_shares(demands: Ints, beam: int) -> Ints:
    """Each bank gets the same share, and the top bank the remainder. Slots that a bank cannot fill go to the nearest
    banks that can. Higher banks give first, and of two that are equally near the higher takes first."""
    count = len(demands)
    shares = np.full(count, beam // count)
    shares[-1] += beam % count
    for giver in range(count - 1, -1, -1):
        unused = max(shares[giver] - demands[giver], 0)
        shares[giver] -= unused
        for distance in range(1, count):
            if not unused:
                break
            for taker in (giver + distance, giver - distance):
                if 0 <= taker < count and demands[taker] > shares[taker]:
                    given = min(unused, demands[taker] - shares[taker])
                    shares[taker] += given
                    unused -= given
    return shares


@compiled
def _share_by_credit(standings: _Standings, slots: Ints, rank_cost: float, margin: float, nat: float) -> None:
    """`progress_credit`: cut each sentence's `slots` down to the beam of candidates with the best claims.

    Equal shares spend most slots on hypotheses that took their phrases far too early or not at all. The most advanced
    candidate always stays, so that some hypothesis meets the constraints within the length limit.

    Under `phrase_costs` the priorities allow for progress already. `nat` is then the unit of `rank_cost` and `margin`.
    """
    beam = standings.finished.shape[1]
    demands = slots.copy()
    claims = np.empty(len(slots))  # [banks]: of each bank's best candidate that has no slot yet
    for sentence in range(len(standings.finished)):
        lowest = standings.first_banks[sentence]
        front = standings.first_banks[sentence + 1] - 2
        if demands[lowest : front + 1].sum() <= beam:
            continue
        while not demands[front]:
            front -= 1
        credit = 0.0 if nat else _credit_for_a_piece(standings, demands, lowest, front)
        unit = nat or credit
        for bank in range(lowest, front + 1):
            slots[bank] = 0
            claims[bank] = _claim(standings, demands, bank, bank - lowest, 0, credit, unit * rank_cost)
        # `credit_threshold`: a claim far behind the best one gets no slot, even if some stay empty.
        threshold = claims[lowest : front + 1].max() - margin * unit if unit > 0 else -np.inf

        front_priority = standings.priorities[standings.offsets[front]]
        held_by_finished = _finished_above(standings.finished[sentence], front_priority)
        winner = front
        for _ in range(beam - held_by_finished):
            slots[winner] += 1
            rank = slots[winner]
            claims[winner] = _claim(standings, demands, winner, winner - lowest, rank, credit, unit * rank_cost)
            winner = lowest + claims[lowest : front + 1].argmax()
            if claims[winner] < threshold or claims[winner] == -np.inf:
                break


@inlined
def _credit_for_a_piece(standings: _Standings, demands: Ints, lowest: int, front: int) -> float:
    """From how much better the best candidate is than the most advanced one, which is in the bank `front`."""
    front_priority = standings.priorities[standings.offsets[front]]
    lead = 0.0
    pieces_behind = 1
    for bank in range(lowest, front):
        if demands[bank] and standings.priorities[standings.offsets[bank]] - front_priority > lead:
            lead = standings.priorities[standings.offsets[bank]] - front_priority
            pieces_behind = front - bank
    return _PIECE_CREDIT * lead / pieces_behind


@inlined
def _claim(
    standings: _Standings, demands: Ints, bank: int, pieces: int, rank: int, credit: float, rank_cost: float
) -> float:
    """A candidate's priority, with credit for its progress and, by `rank_cost`, a charge for its rank in its bank."""
    if rank >= demands[bank]:
        return -np.inf
    return float(standings.priorities[standings.offsets[bank] + rank] + credit * pieces - rank_cost * rank)


@inlined
def _finished_above(finished: Floats, priority: float) -> int:
    count = 0
    while count < len(finished) and finished[count] > priority:
        count += 1
    return count


@compiled
def _leave_spares_the_rest(first_banks: Ints, slots: Ints, beam: int) -> None:
    for sentence in range(len(first_banks) - 1):
        spares = first_banks[sentence + 1] - 1
        taken = slots[first_banks[sentence] : spares].sum()
        slots[spares] = min(slots[spares], beam - taken)
