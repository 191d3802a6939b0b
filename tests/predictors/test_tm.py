"""The translation memory: its index, its rewards, and its exact matches."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_decoders import tiny_decoder

from sgnmt_py import Constraints, Decoder, Forced, ForcedList, Nmt, Sentence, SetupError, Tm
from sgnmt_py.cli.main import main
from sgnmt_py.predictors.contract import Job
from sgnmt_py.predictors.tm.index import Index
from sgnmt_py.predictors.tm.words import Words
from sgnmt_py.vocabulary import Vocabulary

PAIRS = [
    ("Delete the file", "Datei löschen"),
    ("Delete the folder", "Ordner löschen"),
    ("Open the file %1 in Kate.", "Die Datei %1 in Kate öffnen."),
    ("Wait 3 seconds.", "Bitte 3\u00a0Sekunden warten."),
]
TMX = """<tmx version="1.4"><body><tu>
<tuv xml:lang="de-DE"><seg>Datei löschen</seg></tuv><tuv xml:lang="en-US"><seg>Delete the file</seg></tuv>
</tu></body></tmx>"""


def texts_of(words, longest=5):
    return st.lists(st.sampled_from(words), min_size=1, max_size=longest).map(" ".join)


def keys_of(text):
    return {*text.split(), *itertools.pairwise(text.split())}


def ngrams_of(words):
    framed = ["<s>", *words]
    return Counter(
        tuple(framed[start:end]) for end in range(2, len(framed) + 1) for start in range(max(0, end - 4), end)
    )


def reward(tm, source, output):
    (result,) = Decoder([ForcedList([[output]]), tm]).decode([source])
    return result.hypotheses[0].scores["tm"]


@pytest.fixture(scope="module")
def nmt(tiny_t5):
    return Nmt(tiny_t5, precision="float32")


def translate(nmt, tm, *sentences, **keywords):
    return list(Decoder([nmt, tm], max_len_factor=0.5, threads=1, **keywords).decode(sentences))


def test_words_have_no_case_and_a_script_without_spaces_is_read_by_characters():
    first, second, third = Words.of(["Öl, ÖL", "猫が猫", "हिन्दी 😀"]).lists()
    assert [len(first), len(second), len(third)] == [3, 3, 2]
    assert first[0] == first[2] != first[1]
    assert second[0] == second[2] != second[1]


@given(st.lists(texts_of("abcde"), max_size=12), texts_of("abcdef"), st.integers(0, 12))
def test_the_index_ranks_as_brute_force_does_however_it_grew(sentences, query, cut):
    def score(sentence):
        shared = keys_of(query) & keys_of(sentence)
        counts = [sum(key in keys_of(each) for each in sentences) for key in shared]
        return sum(math.log((len(sentences) + 2) / (count + 1)) for count in counts) / len(
            f"{query} {sentence}".split()
        )

    index = Index().extended(sentences[:cut]).extended(sentences[cut:])
    assert np.array_equal(index.entries, Index().extended(sentences).entries)
    found = index.similar(Words.of([query]), 4)
    best = sorted(filter(None, map(score, sentences)), reverse=True)[:4]
    assert [score(sentences[number]) for number in found.numbers] == pytest.approx(best)


def test_a_match_is_found_among_more_sentences_than_a_query_reads():
    tm = Tm((f"open the file number {number}", str(number)) for number in range(10_000))
    assert tm.memory.fuzzy("close the file number 9999").pairs[0][1] == "9999"


@given(st.dictionaries(texts_of("abc"), texts_of("xyz"), min_size=1, max_size=5), texts_of("abc"), texts_of("xyz", 9))
def test_an_output_earns_what_the_definition_says(pairs, source, output):
    tm = Tm(pairs.items())
    matches = tm.memory.fuzzy(source)
    similarity = dict(zip(dict(matches.pairs), matches.similarities, strict=True))
    expected = 0.0
    for ngram, times in ngrams_of(output.split()).items():
        counts = {each: ngrams_of(pairs[each].split())[ngram] for each in similarity}
        groups = [[each for each in similarity if key in keys_of(each)] for key in keys_of(source)]
        value = max(
            sum(similarity[each] for each in group if counts[each]) / (sum(map(similarity.get, group)) + 1.5)
            for group in groups
        )
        if abs(value - 0.2) < 1e-9:  # rounding decides
            return
        if value > 0.2 and matches.coverage >= 0.45:
            expected += value * min(times, max(counts.values()))
    assert reward(tm, source, output) == pytest.approx(expected)


@given(st.lists(st.sampled_from(["Datei", "Ordner", "löschen", "x"]), max_size=5), st.sampled_from([5, 1000]))
def test_a_proposal_bounds_what_it_does_not_list(prefix, width):
    tm, vocabulary = Tm(PAIRS), Vocabulary()
    tm.bind(vocabulary)
    scorer = tm.scorer([None, tm.prepare(Job(1, Sentence("Delete the file folder"), 4), None)])
    states = scorer.start()
    for word in prefix:
        states = scorer.advance(states, np.full(2, vocabulary.token(word)))
    proposal = scorer.propose(states, width)
    listed = dict(zip(proposal.tokens.tolist(), proposal.scores.tolist(), strict=True))
    assert proposal.rows.tolist() == [1] * len(listed)
    assert proposal.rest_high[0] == 0
    for token in [vocabulary.eos, *vocabulary.encode("Die Datei Ordner löschen öffnen x")]:
        (score,) = scorer.score(states[1:], np.array([token]))
        assert score == listed[token] if token in listed else score <= proposal.rest_high[1]


def test_repeating_earns_nothing():
    tm = Tm(PAIRS)
    assert 0 < reward(tm, "Delete the file!", "Datei löschen " * 9) <= reward(tm, "Delete the file!", "Datei löschen")


def test_a_number_or_name_of_the_match_alone_earns_nothing():
    tm = Tm([("Please wait for 3 more seconds", "noch 3 Sekunden")])
    assert reward(tm, "Please wait for 4 more seconds", "3") == reward(tm, "Please wait for 4 more seconds", "7")
    assert reward(tm, "Please wait for 3 more hours", "3") > reward(tm, "Please wait for 3 more hours", "7")


def test_an_exact_match_is_returned_as_it_is(nmt):
    results = translate(nmt, Tm(PAIRS), *(source for source, _ in PAIRS), " Delete  the file")
    assert [each.text for each in results] == [*(target for _, target in PAIRS), "Datei löschen"]
    assert not any(each.expansions for each in results)
    assert translate(nmt, Tm(PAIRS), "delete the file")[0].expansions


def test_each_sentence_of_a_line_can_be_an_exact_match(nmt):
    known, mixed, alone = translate(
        nmt, Tm(PAIRS), "Wait 3 seconds. Open the file %1 in Kate.", "Wait 3 seconds. A dog barks.", "A dog barks."
    )
    assert known.text == f"{PAIRS[3][1]} {PAIRS[2][1]}"
    assert mixed.text == f"{PAIRS[3][1]} {alone.text}".strip()


def test_constraints_and_given_outputs_come_before_an_exact_match(nmt):
    source = "Delete the file"
    sentences = [Sentence(source, constraints=[word]) for word in ("Datei", "Hund")]
    met, unmet, avoided = translate(
        nmt, Tm(PAIRS), *sentences, Sentence(source, avoid=["Datei"]), constraints=Constraints()
    )
    assert met.text == "Datei löschen"
    assert "Hund" in unmet.text
    assert "Datei" not in avoided.text
    assert next(Decoder([Forced(["weg damit"]), Tm(PAIRS)]).decode([source])).text == "weg damit"


def test_new_pairs_count_in_a_decoder_that_is_running(nmt):
    tm = Tm()
    decoder = Decoder([nmt, tm], max_len_factor=0.5, threads=1)
    assert next(decoder.decode(["Delete the file"])).expansions
    tm.add(PAIRS)
    tm.add([("Delete the file", "Datei\nentfernen")])
    assert next(decoder.decode(["Delete the file"])).text == "Datei entfernen"
    assert reward(tm, "Delete the file!", "entfernen") > reward(tm, "Delete the file!", "weg")


def test_an_untranslated_copy_replaces_no_translation():
    tm = Tm([*PAIRS, ("Delete the file", "Delete the file"), ("OK", "OK")])
    assert [tm.recall("Delete the file"), tm.recall("OK")] == ["Datei löschen", "OK"]


def test_a_stand_in_does_not_make_a_sentence_unknown():
    assert Tm([("Cannot open %s", "%s lässt sich nicht öffnen")]).memory.fuzzy("Cannot open X1").coverage == 1


def test_unrelated_text_is_left_as_the_model_has_it(nmt):
    (alone,) = Decoder([nmt], max_len_factor=0.5, threads=1).decode(["A dog barks at the moon."])
    beside, related = translate(nmt, Tm(PAIRS), "A dog barks at the moon.", "Delete the file!", weights=[1, 50])
    assert beside.text == alone.text
    assert beside.hypotheses[0].score == pytest.approx(alone.hypotheses[0].score, abs=1e-4)
    assert related.hypotheses[0].scores["tm"] > 0 == beside.hypotheses[0].scores["tm"]


def test_one_close_match_does_not_overrule_the_word_that_differs(t5_small):
    tm = Tm([("Move to the next page", "Geht zur nächsten Seite")])
    (result,) = Decoder([Nmt(t5_small), tm]).decode(["Move to the last page"])
    assert "letzte" in result.text


def test_a_decoder_only_model_is_shown_the_closest_match_last_and_no_placeholder(tmp_path):
    model = Nmt(tiny_decoder("qwen2", tmp_path), chat=False, precision="float32")
    prompts, scorer = [], model.scorer
    model.scorer = lambda prepared: (prompts.extend(prepared), scorer(prepared))[1]
    translate(model, Tm(PAIRS[1:3]), "Open the file in Kate.", split_sentences=False)
    translate(model, Tm(PAIRS[1:3]), "Dogs bark", split_sentences=False)
    examples = [PAIRS[1], ("Open the file … in Kate.", "Die Datei … in Kate öffnen.")]
    assert prompts[0] == model.prompt.tokens("Open the file in Kate.", examples=examples)
    assert prompts[-1] == model.prompt.tokens("Dogs bark")
    text = "Translate this from English to German:\nEnglish: a\nGerman: b\nEnglish: c\nGerman:"
    assert model.prompt.tokens("c", examples=[("a", "b")]) == model.prompt.tokeniser.encode(text)[0]


@pytest.mark.parametrize("files", [["m.tmx"], ["m.tsv"], ["m.en", "--tm_trg_path", "m.de"]])
def test_the_command_reads_each_kind_of_file(files, tiny_t5, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in {"m.tmx": TMX, "m.tsv": "\t".join(PAIRS[0]), "m.en": PAIRS[0][0], "m.de": PAIRS[0][1]}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    options = ["--predictors", "nmt,tm", "--nmt_path", str(tiny_t5), "--precision", "float32", "--src_test", "m.en"]
    assert main(["decode", *options, "--tm_path", *files]) == 0
    assert capsys.readouterr().out == "Datei löschen\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["missing.tsv"], "cannot read"), ([["ab"]], "pair 1"), ([[("a", None)]], "pair 1"), ([PAIRS, "x"], "trg_path")],
)
def test_a_wrong_memory_is_refused(arguments, message):
    with pytest.raises(SetupError, match=message):
        Tm(*arguments)
