"""Simulated constraints, hard constraints and hints in Chinese, Japanese and Thai."""

from itertools import product

import pytest
from sentencepiece import SentencePieceProcessor

from sgnmt_py import Cmem, Constraints, Decoder, Nmt, Sentence, TrainingOptions, train
from sgnmt_py.cli.main import main
from sgnmt_py.constraints.scenarios import WordTable, words_of
from sgnmt_py.neural.training.scratch import write_vocabulary

# Three subjects, two verbs and three objects, and how a sentence joins them.
WORDS = {
    "en": "teacher doctor student likes buys apples music coffee",
    "zh": "老师 医生 学生 喜欢 购买 苹果 音乐 咖啡",
    "ja": "先生 医者 学生 好む 買う 林檎 音楽 コーヒー",
    "th": "ครู หมอ นักเรียน ชอบ ซื้อ มะม่วง ดนตรี กาแฟ",
}
PATTERNS = {"en": "{0} {1} {2}.", "zh": "{0}{1}{2}。", "ja": "{0}は{2}を{1}。", "th": "{0}{1}{2}"}
UNSPACED = ["zh", "ja", "th"]


def sentences(language):
    words = WORDS[language].split()
    return [PATTERNS[language].format(*parts) for parts in product(words[:3], words[3:5], words[5:])]


def write(path, lines):
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return str(path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("我们使用Python 3，学习音乐。", "我们 使用 Python 3 学习 音乐"),
        ("医者はコーヒーを買う。", "医者 は コーヒー を 買う"),
        ("นักเรียนชอบดนตรี", "นักเรียน ชอบ ดนตรี"),
        ("𠮷・音乐", "𠮷 音乐"),
    ],
)
def test_words_are_found_without_spaces(text, words):
    assert words_of(text) == words.split()


@pytest.mark.parametrize(("source", "target"), [*product(["en"], UNSPACED), *product(UNSPACED, ["en"]), ("zh", "th")])
def test_every_scenario_works_on_either_side(tmp_path, capsys, source, target):
    sources, targets = (write(tmp_path / language, sentences(language)) for language in (source, target))
    words = WORDS[target].split()
    first = {words[0], words[3], words[5]}
    table = str(tmp_path / "table")

    def first_line(scenario, *options):
        files = ["--src_train", sources, "--trg_train", targets, "--src_test", sources, "--trg_test", targets]
        assert main(["constraints", "--scenario", scenario, *files, *options]) == 0
        return set(capsys.readouterr().out.splitlines()[0].split("\t"))

    assert first_line("perfect", "--count", "3") == first
    assert first_line("auto", "--count", "3", "--save_word_table", table) == first
    found = WordTable.read(table, 3).find(sentences(source)[0])
    assert {phrase.text for (phrase,) in found} == first
    assert first <= first_line("fuzzy", "--count", "9")
    with open(table, "a", encoding="utf-8") as stream:
        stream.write(f"{WORDS[source].split()[0]}\t{words[1]}\t1\n")
    assert words[1] in first_line("noisy", "--count", "3", "--noise_count", "3", "--word_table", table)


@pytest.fixture(scope="module", params=UNSPACED)
def trained(request, tmp_path_factory):
    """A model whose source leaves the object open, so that only a constraint can choose it."""
    language, folder = request.param, tmp_path_factory.mktemp("unspaced")
    objects = WORDS[language].split()[5:]
    expected = sentences(language)[:3]
    options = TrainingOptions(
        src_train=write(folder / "src", ["teacher likes"] * 18),
        trg_train=write(folder / "trg", expected * 6),
        constraints=write(folder / "hints", objects * 6),
        output_path=folder / "model",
        trg_lang=language,
        memory="shallow-copy",
        from_scratch=True,
        model_size=32,
        layers=1,
        vocabulary_size=70,
        steps=80,
        learning_rate=0.01,
        memory_learning_rate=0.02,
        dropout=0,
        precision="float32",
        threads=1,
    )
    train(options)
    return folder / "model", objects, expected


@pytest.mark.parametrize("search", ["grid", "dba"])
def test_hard_constraints_are_met_with_no_space_around_them(trained, search):
    folder, objects, expected = trained
    decoder = Decoder([Nmt(folder)], constraints=Constraints(), search=search, threads=1)
    results = decoder.decode([Sentence("teacher likes", constraints=[word]) for word in objects])
    assert [result.text for result in results] == expected


def test_hints_are_followed_with_no_space_around_them(trained):
    folder, objects, expected = trained
    results = Decoder([Cmem(folder)], threads=1).decode([Sentence("teacher likes", None, [word]) for word in objects])
    assert [result.text for result in results] == expected


def test_a_vocabulary_that_is_made_for_a_memory_has_no_piece_of_two_words(tmp_path):
    pairs = list(zip(sentences("en"), sentences("ja"), strict=True))

    def most_words(memory):
        options = TrainingOptions(src_train="unused", output_path="unused", from_scratch=True, memory=memory)
        write_vocabulary(tmp_path, pairs, options)
        pieces = SentencePieceProcessor(str(tmp_path / "spiece.model")).encode(sentences("ja"), out_type=str)
        return max(len(words_of(piece)) for sentence in pieces for piece in sentence)

    assert most_words("") > most_words("shallow-copy") == 1


def test_auto_constraints_reach_the_memory(trained, tmp_path, capsys):
    folder, objects, expected = trained
    source = write(tmp_path / "src", ["teacher likes"])
    for word, translation in zip(objects, expected, strict=True):
        table = write(tmp_path / "table", [f"likes\t{word}\t1"])
        model = ["--predictors", "cmem", "--cmem_path", str(folder), "--threads", "1"]
        assert main(["decode", *model, "--src_test", source, "--auto_constraints", table]) == 0
        assert capsys.readouterr().out == translation + "\n"
