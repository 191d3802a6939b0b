"""The automaton against the plain definition of "the text contains the term"."""

import numpy as np
import pytest
from constraint_toys import Pieces, satisfies
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sgnmt_py.constraints.phrases import Phrase, count_met, parse_constraints
from sgnmt_py.predictors.constraints import Constraints
from sgnmt_py.predictors.contract import Job
from sgnmt_py.sentence import Sentence

BYTES = Pieces([bytes([byte]) for byte in range(1, 0xF8)])
SHORT = [" a", " b", "a", "b", " ", "-", " „a", "b“", "a b", "-a-", " ab", b"\xc3", b"\xa4", b"\xe2\x80", b"\x9e"]
LONG = [" bäb", "bb-a", b"\xa4ab", b"bb\xc3", b"\xc3ab", "b理a"]  # only some end in a run of whole letters
MIXED = Pieces([*SHORT, *LONG, b"\xff"])


def scorer_for(vocabulary, constraints, avoid=(), **options):
    predictor = Constraints(**options)
    predictor.bind(vocabulary)
    job = Job(1, Sentence("x", constraints=constraints, avoid=avoid), 1)
    return predictor.scorer([predictor.prepare(job, None)]), job


def walk(scorer, tokens):
    """The total of the tokens and the end. Checks each step against the bounds that the scorer gave for it."""
    state, total = scorer.start(), 0.0
    for token in np.array([*tokens, 0])[:, None]:
        proposal, score = scorer.propose(state, 1), scorer.score(state, token)[0]
        assert len(set(proposal.tokens)) == len(proposal.tokens)
        if token[0] in proposal.tokens:
            assert proposal.scores[proposal.tokens == token] == score
        else:
            assert proposal.rest_low[0] <= score <= proposal.rest_high[0]
        total += score
        if token[0] and total > -np.inf:
            state = scorer.advance(state, token)
    return total


CASES = [
    (["a b"], "a a b", True),
    (["a a b"], "a a a b", True),
    (["b d", "a b c"], "a b d a b c", True),
    (["a b", "a c"], "a c x a b", True),
    ([["p q r s", "q r t"]], "p q r t", True),
    (["Rat"], "Das Rathaus", False),
    (["Rat"], "Der Bundes-Rat.", True),
    (["Rat"], "Der „Rat“", True),
    (["Rat"], "ÜberRat und Ratß", False),
    (["Rat"], "rat", False),
    (["Rat", "Rat"], "Rat", False),
    (["Rat", "Rat"], "Rat, Rat", True),
    (["Rat", "der Rat"], "der Rat", True),
    ([["Rat", "der Rat", {"stem": "Rat"}]] * 2, "der Rat", False),
    ([{"stem": "europäisch"}], "die europäischen", True),
    ([{"stem": "europäisch"}], "die osteuropäischen", False),
    (["Dvor\u030ca\u0301k"], "von Dvořák.", True),
    (["Dvořák"], "von Dvoňák.", False),
    (["U.S."], "U.S.A.", False),
    (["%"], "5%", True),
    (["% Rabatt"], "5% Rabatt", True),
    (["% Rabatt"], "5% Rabatte", False),
    (["Rabatt von $"], "Rabatt von $5", True),
    (["-Taste"], "die F5-Taste", True),
    (["理事会"], "欧洲理事会开会", True),
    (["CPU"], "使用CPU的", True),
    (["भारत"], "भारतीय", False),
]


@pytest.mark.parametrize(("constraints", "text", "met"), CASES)
def test_known_cases(constraints, text, met):
    assert satisfies(text, constraints) == met
    for vocabulary in (BYTES, Pieces([" ", "a", " Rat", "haus"])):
        assert (walk(scorer_for(vocabulary, constraints)[0], vocabulary.encode(text)) == 0) == met


texts = st.sampled_from(["a", "b", "ab", "a b", "a a", "a-a", "ä", "aä", "-", "„a"])
groups = st.lists(st.builds(Phrase, texts, st.booleans()), min_size=1, max_size=2)
with_compounds = st.lists(st.builds(Phrase, texts, st.booleans(), st.booleans()), min_size=1, max_size=2)


@settings(max_examples=400)
@given(
    st.lists(with_compounds, max_size=3),
    st.lists(with_compounds, max_size=1),
    st.lists(st.integers(1, MIXED.size - 1), max_size=9),
)
def test_any_pieces_agree_with_the_definition(constraints, avoid, tokens):
    text, constraints = MIXED.text(tokens), constraints + constraints[:1]
    assert (walk(scorer_for(MIXED, constraints)[0], tokens) == 0) == satisfies(text, constraints)
    earned = 1.5 * count_met(parse_constraints(constraints), text) if satisfies(text, avoid=avoid) else -np.inf
    assert walk(scorer_for(MIXED, constraints, avoid, hard=False, bonus=1.5)[0], tokens) == pytest.approx(earned)


@example(["a", "ab"], Pieces(["b"]))
@given(st.lists(groups, min_size=1, max_size=4), st.sampled_from([BYTES, MIXED, Pieces(["b"])]))
def test_the_proposals_alone_lead_to_the_last_bank_within_the_extra_length(constraints, vocabulary):
    scorer, job = scorer_for(vocabulary, constraints)
    state, tokens, reached = scorer.start(), [], 0
    while reached < job.banks - 1:
        proposed = scorer.propose(state, 1).tokens
        progress = scorer.progress(state.repeat(len(proposed)), proposed)
        assert progress.max() > reached
        reached, token = progress.max(), proposed[[progress.argmax()]]
        state, tokens = scorer.advance(state, token), [*tokens, int(token[0])]
    assert satisfies(vocabulary.text(tokens), constraints)
    assert len(tokens) <= job.extra_length
    assert scorer.propose(state, 1).tokens.tolist() == [vocabulary.eos]


def test_the_sentences_of_a_batch_do_not_see_each_others_phrases():
    vocabulary = Pieces([" a", " b"])
    predictor = Constraints()
    predictor.bind(vocabulary)
    sentences = [Sentence("x", constraints=["a"]), Sentence("x"), Sentence("x", constraints=["b"], avoid=["a"])]
    scorer = predictor.scorer([predictor.prepare(Job(1, sentence, 1), None) for sentence in sentences])
    a, end = np.full(3, 1), np.full(3, vocabulary.eos)
    assert scorer.progress(scorer.start(), a).tolist() == [1, 0, 0]
    assert scorer.score(scorer.start(), end).tolist() == [-np.inf, 0, -np.inf]
    assert scorer.score(scorer.advance(scorer.start(), a), end).tolist() == [0, 0, -np.inf]


def test_the_bonus_arrives_with_the_pieces_and_is_taken_back():
    vocabulary = Pieces([" Rat", "haus", " x"])
    scorer, _ = scorer_for(vocabulary, ["Rathaus"], hard=False, bonus=4)
    begun = scorer.advance(scorer.start(), np.array([1]))
    assert scorer.score(scorer.start(), np.array([1])).tolist() == [2]
    assert scorer.score(begun.repeat(3), np.array([2, 3, 0])).tolist() == [2, -2, -2]


def test_a_stem_is_proposed_with_its_inflections():
    vocabulary = Pieces([" euro", "pä", "isch", " europäischen", " europa"])
    scorer, _ = scorer_for(vocabulary, [{"stem": "europäisch"}])
    proposed = vocabulary.pieces(scorer.propose(scorer.start(), 1).tokens)
    assert {" euro", " europäischen"} <= set(proposed)
    assert " europa" not in proposed
