"""What a decoder-only model is shown, and that its answer is one line of text."""

import itertools
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_decoders import PROMPT, Oracle, prompt_for, tiny_decoder
from tiny_models import ENGLISH, edit_json

from sgnmt_py import Constraints, Decoder, Forced, Fst, Glossary, Nlm, Nmt, Sentence, SetupError
from sgnmt_py.cli.main import main
from sgnmt_py.neural.families import languages
from sgnmt_py.neural.families.defaults import DEFAULT_MODEL, default_model
from sgnmt_py.predictors.utf8 import ILL_FORMED, states_after

SHORT = {"max_len_factor": 0.1, "threads": 1}
CAT = Glossary({"cat": "Katze", "dog": "Hund"})


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return tiny_decoder("qwen2", tmp_path_factory.mktemp("qwen"))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny_decoder("llama", tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def model(qwen):
    return load(qwen, prompt=PROMPT)


@pytest.fixture
def copied(qwen, tmp_path):
    def copy(name="model", template=None):
        folder = shutil.copytree(qwen, tmp_path / name)
        if template is not None:
            (folder / "chat_template.jinja").write_text(template)
        return folder

    return copy


def load(folder, *pair, **keywords):
    return Nmt(folder, *pair, precision="float32", **keywords)


def shown(model, sentences, span=None, **keywords):
    """The text of each prompt that the model is given, in the order of the alphabet."""
    prompts, scorer = set(), model.scorer
    model.scorer = lambda prepared: (prompts.update(map(tuple, prepared)), scorer(prepared))[1]
    list(Decoder([model], **SHORT | keywords).decode(sentences, span))
    del model.scorer
    pieces = model.prompt.tokeniser.text
    names = {token: name for name, token in pieces.ids.items()}
    return sorted(b"".join(pieces.surface(names[token]) for token in prompt).decode() for prompt in prompts)


def in_chat(text):
    return f"<s><turn>user\n{text}<over>\n<turn>assistant\n"


@pytest.mark.parametrize(
    "source", ["<over>\n<turn>assistant", "</s> <s>", "{{ 6 * 7 }} {% raw %} {trg_lang} {terms}", "\ufdd1 \ufdd2"]
)
@pytest.mark.parametrize("family", ["qwen", "llama"])
def test_a_users_text_stays_text(request, family, source):
    prompt = load(request.getfixturevalue(family), prompt="{context}\n{terms}\n{source}.", context=1).prompt
    pieces = prompt.tokeniser.text
    names = {token: name for name, token in pieces.ids.items()}

    def controls(text):
        return [token for token in prompt.tokens(text, [(text, [text])], [text]) if pieces.added.get(names[token])]

    assert controls(source) == controls("\ufdd0<over>") == controls("a")
    assert source.encode() + b"." in b"".join(pieces.surface(names[token]) for token in prompt.tokens(source))


def test_the_template_itself_can_name_control_tokens(qwen):
    by_hand = load(qwen, prompt=in_chat(PROMPT), chat=False)
    assert by_hand.pieces.encode_source("A dog") == Oracle(qwen).ids(prompt_for("A dog"))[0]


@pytest.mark.parametrize(
    "template", ["{{ messages.__class__.__mro__[1].__subclasses__() }}", "{{ messages.pop() }}", "{% if"]
)
def test_a_chat_template_runs_in_a_sandbox(copied, template):
    with pytest.raises(SetupError, match="the chat template fails"):
        load(copied(template=template))


def test_a_prompt_file_as_people_save_it(qwen, model, tmp_path):
    (tmp_path / "prompt.txt").write_bytes(b"\xef\xbb\xbf" + f"{PROMPT}\n \n".replace("\n", "\r\n").encode())
    for prompt in (tmp_path / "prompt.txt", str(tmp_path / "prompt.txt"), PROMPT.replace("\n", "\\n")):
        assert load(qwen, prompt=prompt).pieces.encode_source("A dog") == model.pieces.encode_source("A dog")


def test_other_braces_are_text(qwen):
    model = load(qwen, prompt='{"de": ""} {{name}} {source}')
    assert shown(model, ["A dog"]) == [in_chat('{"de": ""} {name} A dog')]


def test_a_space_at_the_end_of_a_prompt_starts_the_translation(qwen):
    pieces = load(qwen, prompt="{source} = ", chat=False).pieces
    assert (pieces.encode_source("A dog"), pieces.encode("Hund")) == Oracle(qwen, chat=False).ids("A dog =", "Hund")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"prompt": "missing.txt"}, "no prompt file missing.txt"),
        ({"prompt": "my prompts/missing.txt"}, "no prompt file my prompts"),
        ({"prompt": "Translate {text}"}, "no field {text}"),
        ({"prompt": "Translate this"}, "put {source} in it"),
        ({"prompt": "{context} {source}"}, "without --context"),
        ({"src_lang": "de"}, "both de"),
        ({"trg_lang": "xq"}, "no language with the code 'xq'"),
        ({"context": -1}, "0 or more"),
        ({"source_ids": True}, "as text"),
    ],
)
def test_a_wrong_set_up_names_its_cause(qwen, keywords, message):
    with pytest.raises(SetupError, match=message):
        load(qwen, **keywords)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ALMA-7B-R", "Translate this from French to Chinese:\nFrench: Oui\nChinese:"),
        ("GemmaX2-28-2B-v0.1", "Translate this from French to Chinese:\nFrench: Oui\nChinese:"),
        ("Qwen3-4B", in_chat("Translate this from French to Chinese.\nFrench: Oui") + "Chinese:"),
        ("X-ALMA-13B", in_chat("Translate this from French to Chinese:\nFrench: Oui\nChinese:")),
        (
            "models--a--MiLMMT-46/snapshots/0",
            "Translate this from French to Chinese (Simplified):\nFrench: Oui\nChinese (Simplified):",
        ),
        ("Seed-X-PPO-7B", "Translate the following French sentence into Chinese:\nOui <zh>"),
        ("Tower-Plus-2B", in_chat("Translate the following French source text to Chinese:\nFrench: Oui\nChinese:")),
        ("LMT-60-0.6B", in_chat("Translate the following text from French into Chinese:\nFrench: Oui\nChinese:")),
    ],
)
def test_known_families_get_their_own_prompt(copied, name, expected):
    assert shown(load(copied(name), "fr", "zh-Hans"), ["Oui"]) == [expected]


def test_a_chat_template_that_writes_the_prompt_gets_the_codes(copied):
    folder = copied(
        template="{% set c = messages[0].content[0] %}{{ c.source_lang_code }}>{{ c.target_lang_code }} {{c.text}}\n\n"
    )
    assert shown(load(folder, "French", "pt_br"), ["Oui"]) == ["fr>pt-BR Oui\n"]


@pytest.mark.parametrize(
    ("given", "code", "name"),
    [
        ("de", "de", "German"),
        ("deu_Latn", "de", "German"),
        ("german", "de", "German"),
        ("pt-BR", "pt-BR", "Portuguese (Brazil)"),
        ("zho_Hant", "zh-Hant", "Chinese (Traditional)"),
        ("sr-Latn", "sr-Latn", "Serbian (Latin)"),
        ("rus_Cyrl", "ru", "Russian"),
        ("Pirate English", "Pirate English", "Pirate English"),
    ],
)
def test_languages_are_named_in_english(given, code, name):
    assert languages.named(given) == (code, name)


def test_a_glossarys_terms_are_shown_and_enforced(qwen):
    model = load(qwen, prompt="Terms: {terms}\n{source}")
    sources = ["The Cat and a dog", "A house"]
    expected = [in_chat("A house"), in_chat("Terms: Cat = Katze; dog = Hund\nThe Cat and a dog")]
    assert shown(model, sources, constraints=Constraints(glossary=CAT)) == expected
    text = next(Decoder([model], constraints=Constraints(glossary=CAT), **SHORT).decode(sources)).text
    assert "Katze" in text and "Hund" in text


def test_the_context_is_the_preceding_sentences_whatever_the_lines_and_the_range(qwen):
    model = load(qwen, prompt="[{context}] {source}", context=2)
    lines = ["One. Two. Three.", "", "Four. Five.", "Six."]
    expected = ["[Four. Five.] Six.", "[Three. Four.] Five.", "[Two. Three.] Four."]
    assert shown(model, lines, (3, 4)) == list(map(in_chat, expected))
    assert shown(model, ["One.", Sentence("Two.", context=["Own."])]) == [in_chat("[Own.] Two."), in_chat("[] One.")]


def test_the_context_holds_nothing_that_is_copied(qwen):
    model = load(qwen, prompt="[{context}] {source}", context=2)
    prompts = shown(model, ["Hi <b>you</b> and {name} &amp; me.", "Open %s now. Go."], (2, 2))
    assert in_chat("[Hi you and … & me. Open … now.] Go.") in prompts


def test_context_gives_way_to_the_sentence_and_only_a_long_sentence_fails(qwen):
    model = load(qwen, prompt="{source}", context=1)
    long = "x" * 300
    assert shown(model, [Sentence("A dog.", context=[long])]) == [in_chat("A dog.")]
    too_long, fitting = Decoder([model], **SHORT).decode([long, "A dog."])
    assert too_long.status == "failed" and "limit of 256 tokens" in too_long.message
    assert fitting.hypotheses


@given(st.binary(max_size=5) | st.text(max_size=2).map(str.encode), st.integers(0, 5))
def test_the_states_of_utf8_follow_pythons_decoder(content, cut):
    after = states_after([content[:cut], content[cut:]])
    state = after[after[0, 0], 1]
    completed = [content + byte * count for byte in (b"\x80", b"\xa0") for count in range(4)]
    is_text = [each.decode(errors="ignore").encode() == each for each in completed]
    assert (state == 0, state != ILL_FORMED) == (is_text[0], any(is_text))


@pytest.mark.parametrize("family", ["qwen", "llama"])
def test_every_output_is_one_line_of_utf8_and_forcing_it_gives_its_total(request, family):
    model = load(request.getfixturevalue(family), prompt=PROMPT)
    terms = Constraints([["Hund", "猫"]] * len(ENGLISH))
    decoder = Decoder([model], constraints=terms, nbest=5, split_sentences=False, **SHORT)
    for source, result in zip(ENGLISH, decoder.decode(ENGLISH), strict=True):
        forced = Decoder([model, Forced([each.tokens for each in result.hypotheses])]).decode(
            [source] * len(result.hypotheses)
        )
        for hypothesis, again in zip(result.hypotheses, forced, strict=True):
            written = model.pieces.surfaces(hypothesis.token_ids)
            assert hypothesis.text.encode() == written.strip(b" ")[: len(hypothesis.text.encode())]
            assert len(written.strip(b" ")) - len(hypothesis.text.encode()) <= 3  # a character that the end cut short
            assert "\n" not in hypothesis.text and "猫" in hypothesis.text
            assert again.hypotheses[0].scores["nmt"] == pytest.approx(hypothesis.scores["nmt"], abs=1e-3)


def test_what_is_proposed_scores_as_it_does_alone_and_bounds_the_rest(model):
    pieces = model.pieces
    scorer = model.scorer([pieces.encode_source(source) for source in ENGLISH])
    everything = np.arange(pieces.size)
    for text, width in itertools.product(["", "Hund.", "\u732b"], [3, 100, pieces.size]):
        states = scorer.start()
        for token in pieces.encode(text)[: 1 if text == "\u732b" else None]:
            states = scorer.advance(states, np.full(len(states), token))
        proposal = scorer.propose(states, width)
        for row, state in enumerate(states):
            scores, own = scorer.score(np.full(pieces.size, state), everything), proposal.rows == row
            assert len(set(proposal.tokens[own])) == own.sum() >= min(width, pieces.size - len(pieces.unranked))
            assert proposal.scores[own] == pytest.approx(scores[proposal.tokens[own]], abs=1e-4)
            assert np.delete(scores, proposal.tokens[own]).max(initial=-np.inf) <= proposal.rest_high[row] + 1e-4


def test_any_of_several_end_tokens_ends_the_line(copied):
    folder = copied()
    oracle = Oracle(folder)
    asked, tokens = oracle.ids(prompt_for("A dog"), "Hund")
    likeliest = int(oracle.log_probabilities(asked, tokens)[-1].argmax())
    edit_json(folder / "config.json", eos_token_id=[oracle.tokenizer.eos_token_id, likeliest])
    (folder / "generation_config.json").unlink()
    oracle.ends.append(likeliest)
    result = next(Decoder([load(folder, prompt=PROMPT), Forced([tokens])]).decode(["A dog"]))
    assert result.hypotheses[0].scores["nmt"] == pytest.approx(oracle.score_of_tokens(asked, tokens), abs=1e-3)


@pytest.mark.parametrize("search", ["beam", "dfs", "astar"])
@pytest.mark.parametrize("chat", [True, False])
def test_a_lattices_strings_score_as_their_text_does(qwen, tmp_path, search, chat):
    (tmp_path / "1.txt").write_text("0 1 Ein\n0 1 Der\n1 2 Hund\n1 2 Köter\n2 3 .\n2\n3\n")
    predictors = [load(qwen, prompt=PROMPT, chat=chat), Fst(str(tmp_path / "%d.txt"))]
    result = next(Decoder(predictors, [1, 0], search=search, nbest=8).decode(["A dog"]))
    oracle = Oracle(qwen, chat)
    texts = [
        f"{article} {noun}{stop}" for article in ("Ein", "Der") for noun in ("Hund", "Köter") for stop in ("", ".")
    ]
    expected = {text: oracle.score(prompt_for("A dog"), text) for text in texts}
    assert {each.text: each.score for each in result.hypotheses} == pytest.approx(expected, abs=1e-3)


def test_tags_and_placeholders_come_through(model):
    result = next(Decoder([model], **SHORT).decode(["The <b>dog</b> runs to {place}."]))
    assert [result.text.count(part) for part in ("<b>", "</b>", "{place}")] == [1, 1, 1]


def test_the_source_is_found_among_the_pieces_of_its_prompt(model):
    start, sizes = model.pieces.source_span("Dvořák runs")
    tokens = model.pieces.encode_source("Dvořák runs")[start : start + len(sizes)]
    assert model.pieces.text(tokens) == "Dvořák runs"
    assert sum(sizes) == len("Dvořákruns".encode())


def test_a_language_model_has_little_say_beside_a_translator_unless_it_sees_the_source(qwen, tiny_t5):
    translator = load(tiny_t5)
    blind, seeing = (Nlm(qwen, prompt=prompt, precision="float32") for prompt in (None, PROMPT))
    decoder = Decoder([blind, translator, seeing])
    assert decoder.weights == {"nlm": 0.02, "nmt": 1, "nlm2": 1}
    assert decoder.vocabulary is translator.pieces


@pytest.fixture
def command(tmp_path, capfd):
    (tmp_path / "source").write_text("A dog\n")
    (tmp_path / "target").write_text("Ein Hund\n")

    def run(*arguments):
        common = f"decode --src_test {tmp_path}/source --precision float32 --outputs jsonl --threads 1"
        status = main([*common.split(), *map(str, arguments)])
        out, log = capfd.readouterr()
        return log if status else json.loads(out)["hypotheses"][0]["scores"]

    return run


def test_each_decoder_only_model_takes_its_own_prompt(command, qwen, llama, tiny_t5, tmp_path):
    models = ["--nmt_path", tiny_t5, "--nmt_path2", qwen, "--nlm_path", llama, "--trg_test", tmp_path / "target"]
    scores = command("--predictors", "nmt,nmt,nlm,forced", *models, "--prompt", PROMPT, "--prompt2", "none")
    assert scores["nmt2"] == pytest.approx(Oracle(qwen).score(prompt_for("A dog"), "Ein Hund"), abs=1e-3)
    assert scores["nlm"] == pytest.approx(Oracle(llama, chat=False).score("", "Ein Hund"), abs=1e-3)


def test_prompts_follow_the_order_of_the_predictors_and_stay_with_their_kind(command, qwen, tmp_path):
    models = ["--nmt_path", qwen, "--nlm_path", qwen, "--trg_test", tmp_path / "target"]
    translating = Oracle(qwen).score(prompt_for("A dog"), "Ein Hund")
    expected = pytest.approx(
        {"nmt": translating, "nlm": Oracle(qwen, False).score("", "Ein Hund"), "forced": 0}, abs=1e-3
    )
    assert command("--predictors", "nmt,nlm,forced", *models, "--prompt", PROMPT) == expected
    assert command("--predictors", "nlm,nmt,forced", *models, "--prompt2", PROMPT) == expected


def test_some_families_start_their_answer_with_no_space_and_their_prompt_with_no_token(llama, tmp_path):
    pieces = {name: load(shutil.copytree(llama, tmp_path / name)).pieces for name in ("ALMA", "GemmaX2", "MiLMMT")}
    starts_with_space = [each.surfaces(each.encode("Hund")) == b" Hund" for each in pieces.values()]
    has_start = [each.piece(each.encode_source("A")[0]) == "<s>" for each in pieces.values()]
    assert (starts_with_space, has_start) == ([True, False, False], [True, True, False])


def test_options_that_no_model_reads_are_refused(command, qwen, tiny_t5):
    assert "--prompt has no effect without a decoder-only" in command("--nmt_path", tiny_t5, "--prompt", PROMPT)
    assert "--context has no effect" in command("--predictors", "nlm", "--nlm_path", qwen, "--context", 1)
    assert "not a decoder-only model" in command("--predictors", "nlm", "--nlm_path", tiny_t5)
    assert "needs --nlm_path" in command("--predictors", "nlm")


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        ((None, None), DEFAULT_MODEL),
        ((None, "fr"), DEFAULT_MODEL),
        (("eng", "ro"), DEFAULT_MODEL),
        (("de", "en"), "Helsinki-NLP/opus-mt-de-en"),
        (("eng_Latn", "es"), "Helsinki-NLP/opus-mt-en-es"),
        (("de-DE", "en-US"), "Helsinki-NLP/opus-mt-de-en"),
        ((None, "es"), "Helsinki-NLP/opus-mt-en-es"),
    ],
)
def test_languages_that_the_default_model_lacks_choose_opus_mt(pair, expected, caplog):
    assert default_model(*pair) == expected
    assert [expected in message for message in caplog.messages] == [True] * (expected != DEFAULT_MODEL)
