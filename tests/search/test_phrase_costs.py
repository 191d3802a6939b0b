"""`phrase_costs`, on a seeded model that is small enough to enumerate."""

import pytest
from constraint_toys import ToyModel, satisfies
from hypothesis import given, settings
from hypothesis import strategies as st

from sgnmt_py import Constraints, Decoder, Sentence

PIECES = [" a", " b", " c", "a", "b"]
PHRASES = st.lists(st.sampled_from(["a", "b", "c", "ab", "a b", "cba"]), max_size=2)


class Forecasting(ToyModel):
    def scorer(self, prepared):
        scorer = super().scorer(prepared)
        scorer.usual_step = -1.2
        return scorer


def decode(model, sentences, weight=1.0, **options):
    return list(Decoder([model], [weight], constraints=Constraints(), threads=1, **options).decode(sentences))


@settings(max_examples=15)
@given(st.integers(0, 99), PHRASES)
def test_a_beam_that_holds_everything_stays_exact(seed, phrases):
    model = Forecasting(PIECES, seed, length=4)
    totals = [total for _, text, total in model.outputs("s") if satisfies(text, phrases)]
    options = {"beam": 1000, "combination_scheme": "sum", "split_sentences": False}
    [result] = decode(model, [Sentence("s", constraints=phrases)], **options)
    assert [each.score for each in result.hypotheses] == pytest.approx(sorted(totals)[-1:])


@settings(max_examples=15)
@given(st.integers(0, 99), st.lists(PHRASES, min_size=2, max_size=3))
def test_a_narrow_beam_meets_its_phrases_whatever_the_batch_and_the_scale(seed, lists):
    model = Forecasting(PIECES, seed)
    sentences = [Sentence("s" * (number + 1), constraints=phrases) for number, phrases in enumerate(lists)]
    together = decode(model, sentences, beam=3)
    for sentence, result in zip(sentences, together, strict=True):
        [alone] = decode(model, [sentence], weight=4.0, beam=3)
        assert satisfies(result.text, sentence.constraints)
        assert (alone.text, alone.expansions) == (result.text, result.expansions)


def test_the_rule_finds_better_outputs_in_a_narrow_beam():
    sentences = [Sentence(str(number), constraints=["cba", "ab"]) for number in range(40)]

    def total(rules):
        model = Forecasting(PIECES, length=8)
        results = decode(model, sentences, beam=3, combination_scheme="sum", search_rules=rules)
        return sum(result.hypotheses[0].score for result in results)

    assert total("all") > total("all,-phrase_costs")
