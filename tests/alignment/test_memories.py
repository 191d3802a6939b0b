"""Translation memories as people save them, and corpora whose two sides have slipped."""

import random
import re

import pytest
from xlsx_files import write_workbook

from sgnmt_py.alignment.pairs import read_pairs
from sgnmt_py.errors import InputError

PAIRS = [("Open it, please.", "Bitte öffnen."), ("The size", "Die Größe")]
ROWS = "".join(f"{source}\t{target}\n" for source, target in PAIRS)


@pytest.fixture
def read(tmp_path):
    def run(content, name="memory.tsv", languages=("en", "de")):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [pair for pair in read_pairs(tmp_path / name, None, *languages) if any(pair)]

    return run


def tmx(*units):
    def variants(unit):
        return "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit.items())

    return f"<tmx><body>{''.join(f'<tu>{variants(unit)}</tu>' for unit in units)}</body></tmx>"


@pytest.mark.parametrize(
    "content",
    [
        f"source\ttarget\n{ROWS}",
        f"Our memory\nExported\tin May\n\nEnglish\tGerman\n\t\n{ROWS}English\tGerman\n",
        f"Our memory\n{ROWS}",
        ROWS.replace("\t", ";"),
        ROWS.encode("utf-16"),
        ROWS.encode("cp1252"),
        'ID,Target (de-DE),Source (en-US),Note\n1,Bitte öffnen.,"Open it, please.",\n2,Die Größe,The size,old\n',
        '"Open it,\nplease."\t"Bitte öffnen."\r\n"The size"\t"Die Gro\u0308ße"\r\n',
        tmx(*({"en": source, "de": target} for source, target in PAIRS)).encode("utf-16"),
        "Segment #\tSource\tTarget\n1\tOpen it, please.\tBitte öffnen.\n2\tThe size\tDie Größe\n",
        "ID\tEnglish\tTranslation\nopen.label\tOpen it, please.\tBitte öffnen.\nsize\tThe size\tDie Größe\n",
        ROWS.replace("The size", "The\rsize").replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
    ],
    ids=range(13),
)
def test_every_form_of_a_memory_gives_the_same_pairs(read, content):
    assert read(content) == PAIRS


def test_id_is_indonesian_only_over_words(read):
    assert read("ID\ten\tid\n1\tOpen it.\tBuka itu.\n", languages=("en", "id")) == [("Open it.", "Buka itu.")]


def test_a_quotation_over_several_rows_does_not_join_them(read):
    pairs = [('"We go on.', "„Wir gehen."), ('Then we stop."', "Dann halten wir.“")]
    assert read("".join(f"{source}\t{target}\n" for source, target in pairs)) == pairs


def test_a_workbooks_cover_is_passed_over(tmp_path, caplog):
    write_workbook(tmp_path / "a.xlsx", {"Cover": [["Client", "Acme"]], "Memory": [["en", "de"], *PAIRS]})
    assert read_pairs(tmp_path / "a.xlsx", None, "en", "de") == [("", ""), *PAIRS]
    assert "'Cover'" in caplog.text


def test_sheets_for_different_languages_are_not_merged(tmp_path):
    write_workbook(tmp_path / "a.xlsx", {"German": [["Open", "Öffnen"]], "French": [["Open", "Ouvrir"]]})
    with pytest.raises(InputError, match="German, French seem to be for different languages"):
        read_pairs(tmp_path / "a.xlsx", None, "en", "de")


def test_codes_that_are_only_formatting_are_dropped(read):
    unit = {"en": r"<ut>{\b </ut>Open<ut>}</ut> it", "de": 'Bitte<ph x="1" type="softbreak"/>öffnen'}
    assert read(tmx(unit), "a.tmx") == [("Open it", "Bitte öffnen")]


def test_a_pair_keeps_the_number_of_its_line(tmp_path):
    (tmp_path / "memory.tsv").write_text("en\tde\na\tb\n\nc\td\n")
    assert read_pairs(tmp_path / "memory.tsv", None, "en", "de") == [("", ""), ("a", "b"), ("", ""), ("c", "d")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", f"English\tFrench\n{ROWS}", "has text in en, fr, but the translation is from en to de"),
        ("a.tsv", "English\tGerman\n", "holds no sentence"),
        ("a.csv", "en,de\nYes, please,Ja\n", "line 2: expected a sentence, one comma"),
        ("a.en", "Yes, please\nNo, thanks\n", "line 1: expected a sentence, one tab"),
        ("a.tsv", "Open\nClose\nSave; quit\n", "line 1: expected a sentence, one tab"),
        ("a.tsv", ROWS.encode() + "Door\tTür\n".encode("cp1252"), "line 3: not UTF-8"),
        ("a.xml", '<?xml version="1.0"?><xliff/>', "export the memory as TMX"),
    ],
)
def test_what_is_no_memory_of_these_languages_is_refused(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_each_unit_gives_its_closest_variant(read):
    memory = tmx({"en-US": "a", "de-CH": "b", "de-DE": "c"}, {"EN": "d", "de": "e"}, {"en": "f", "de-AT": "g"})
    assert read(memory, "a.tmx", ("eng_Latn", "de-DE")) == [("a", "c"), ("d", "e")]
    assert read(memory, "a.tmx") == [("a", "c"), ("d", "e"), ("f", "g")]


def corpus(folder, lines, lost_source=None, lost_target=None):
    """Two files of equal length. One that loses a line gains another at its end."""
    draw = random.Random(0)
    lengths = [draw.randint(5, 100) for _ in range(lines)]
    for name, lost in (("a.en", lost_source), ("a.de", lost_target)):
        own = [length + draw.randint(0, 5) for line, length in enumerate(lengths, 1) if line != lost]
        (folder / name).write_text("".join("x" * length + "\n" for length in [*own, 9][:lines]))
    return folder / "a.en", folder / "a.de"


@pytest.mark.parametrize(("side", "direction"), [("lost_source", "below"), ("lost_target", "above")])
@pytest.mark.parametrize("line", [1, 437, 780])
def test_a_lost_line_is_found(tmp_path, side, direction, line):
    with pytest.raises(InputError, match=f"1 line {direction} its source") as refusal:
        read_pairs(*corpus(tmp_path, 1000, **{side: line}))
    assert abs(int(re.search(r"about line (\d+)", str(refusal.value))[1]) - line) <= 2


def test_a_short_shifted_stretch_is_only_named(tmp_path, caplog):
    assert len(read_pairs(*corpus(tmp_path, 5000, lost_source=301, lost_target=501))) == 5000
    assert re.search(r"from about line 30\d.*for about 200 lines", caplog.text)


@pytest.mark.parametrize("files", ["software/train.%s.gz", "multi30k/train.%s", "news-train/train.%s.gz"])
def test_real_corpora_are_not_taken_for_shifted(data, caplog, files):
    read_pairs(data / (files % "en"), data / (files % "de"))
    assert not caplog.text
