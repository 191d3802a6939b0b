import gzip
from pathlib import Path

import pytest
from xlsx_files import write_workbook

from sgnmt_py import Glossary
from sgnmt_py.constraints.termbases import reading
from sgnmt_py.errors import InputError

TEXT = "Clean the nozzle and the housing."
CLEAN = {"nozzle": ["Sprühdüse"], "housing": ["Außengehäuse"]}
TABLE = "English;German\nnozzle;Sprühdüse\nhousing;Außengehäuse\n"


@pytest.fixture
def read(tmp_path):
    """Each term of the text with its translations, the forbidden ones marked with a minus."""

    def run(content, text=TEXT, languages=("en", "de"), name="terms.csv"):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        matches = Glossary.read(path).for_languages(*languages).matches(text)
        return {match.source: [*match.targets, *(f"-{term}" for term in match.forbidden)] for match in matches}

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "mac-roman"])
def test_encodings(read, caplog, encoding):
    assert read(TABLE.encode(encoding)) == CLEAN
    assert ("not Unicode" in caplog.text) == (not encoding.startswith("utf"))


@pytest.mark.parametrize("terms", [{"nozzle": "Fließkommawert", "housing": "Gehäuse"}, {"key": "Öl"}])
def test_a_windows_file_is_taken_neither_for_a_macs_nor_for_utf16(read, terms):
    content = "".join(f"{source};{target}\r\n" for source, target in terms.items()).encode("cp1252")
    assert read(content, " ".join(terms)) == {source: [target] for source, target in terms.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("term", ["Ein →", "★★★", "≥ 5 °C", "„A“ – „B“", "µ™®", "⌘⇧⌥", "Düse 👍"])
def test_unicode_that_is_rich_in_symbols_is_not_taken_for_a_code_page(read, encoding, term):
    assert read(f"nozzle\t{term}\n".encode(encoding)) == {"nozzle": [term]}


@pytest.mark.parametrize(
    ("language", "encoding", "term"),
    [("fr", "cp1252", "règle"), ("pl", "cp1250", "wąż"), ("ru", "cp1251", "шланг"), ("ja", "cp932", "ホース")],
)
def test_the_languages_choose_the_code_page(read, language, encoding, term):
    assert read(f"nozzle;{term}\n".encode(encoding), languages=("en", language)) == {"nozzle": [term]}


@pytest.mark.parametrize(
    "content",
    [
        "Deutsch;Englisch\nSprühdüse;nozzle\nAußengehäuse;housing\n",
        "ID,FRA,DEU,ENG\n1,buse,Sprühdüse,nozzle\n2,boîtier,Außengehäuse,housing\n",
        "Term (de_DE),Source,term_en\nSprühdüse,manual,nozzle\nAußengehäuse,manual,housing\n",
        "Source (German)|Target (English)\nSprühdüse|nozzle\nAußengehäuse|housing\n",
        "en-GB,en-US,de\njet,nozzle,Sprühdüse\nhousing,case,Außengehäuse\n",
        "Exported,2024\nEnglish term,German (Germany)\nnozzle\0,Sprüh\xaddüse\nhousing,Außengehäuse\n",
        '"nozzle","Sprühdüse","EN","DE"\n"nozzle","buse","EN","FR"\n"Außengehäuse","housing","DE","EN"\n',
        "source,target,source language,target language\nnozzle,Sprühdüse,en,de\nhousing,Außengehäuse,en,de\n"
        "housing,boîtier,en,fr\n",
        "E_ID|E_DOMAINS|L_CODE|T_TERM\n1|a;b|en|nozzle\n2|a;b|de|Außengehäuse\n1|a;b|de|Sprühdüse\n2|a;b|en|housing\n",
        "Entry_ID,English_Def,English_United_States,Term_Info,German_Def,German,Term_Info\n"
        "0,a jet,nozzle,CasePermissive;HalfPrefix,ein Strahl,Sprühdüse,\n1,,housing,NonTerm,,Außengehäuse,\n",
        "English;English (POS);German (gender);German\nnozzle;the;f;Sprühdüse\nhousing;the;n;Außengehäuse\n",
        "US English;Deutsch (Schweiz);Deutsch (Deutschland)\nnozzle;Düse;Sprühdüse\nhousing;Hülle;Außengehäuse\n",
        "en;Synonyms;de;DNT\nnozzle;jet;Sprühdüse;n/a\nhousing;;Außengehäuse;ask Kim\n",
        "DE-Begriff;EN-Begriff\nSprühdüse;nozzle\nAußengehäuse;housing\n",
        "Term #;Term ID;Source;Target\n1;T-1;nozzle;Sprühdüse\n2;T-2;housing;Außengehäuse\n",
        "Source;Target;Language\nnozzle;Sprühdüse;de\nhousing;Außengehäuse;de\n",
    ],
)
def test_layouts(read, content):
    assert read(content) == CLEAN


def test_repeated_headings_are_no_term(read):
    assert read(TABLE * 2, f"{TEXT} In English.") == CLEAN


def test_omegats_third_column_is_a_comment(read):
    content = "# Glossary in tab-separated format\nnozzle\tSprühdüse\tsee a, b; c\nhousing\tAußengehäuse\n"
    assert read(content, name="glossary.txt") == CLEAN


def test_omegat_does_not_quote_but_excel_does(read):
    content = 'nozzle\tSprühdüse\t"Düse" is too short\nhousing\t"Außengehäuse"\t"a ""case"""\n'
    assert read(content, name="glossary.txt") == CLEAN


def test_a_term_may_begin_as_a_comment_does(read):
    assert read("# of pages;Seitenzahl\n# Parts\nnozzle;Düse\n", "# of pages") == {"# of pages": ["Seitenzahl"]}


def test_synonyms_are_in_the_language_to_their_left(read):
    content = "en;de;Synonyms\nnozzle;Düse;Tülle\n"
    assert read(content, "Düse, Tülle", ("de", "en")) == {"Düse": ["nozzle"], "Tülle": ["nozzle"]}


@pytest.mark.parametrize(("language", "term"), [("zh", "喷嘴"), ("zho_Hant", "噴嘴"), ("jpn_Jpan", "ノズル")])
def test_the_closest_variant_is_written(read, language, term):
    content = "en,zh-TW,Chinese (Simplified),Japanese\nnozzle,噴嘴,喷嘴,ノズル（名詞）\n"
    assert read(content, languages=("eng_Latn", language)) == {"nozzle": [term]}


def test_a_glossary_serves_decoders_of_different_languages(tmp_path):
    (tmp_path / "terms.csv").write_text("en,de,fr\nnozzle,Düse,buse\n", encoding="utf-8")
    german = Glossary.read(tmp_path / "terms.csv").for_languages("en", "de")
    assert german.for_languages("de", "fr").matches("Zwei Düsen")[0].targets == ("buse",)
    assert german.matches("nozzle")[0].targets == ("Düse",)


def test_one_region_is_written_and_the_other_named(read, caplog):
    content = "en,de-DE,de-CH\nhousing,Außengehäuse,Aussengehäuse\n"
    assert read(content) == {"housing": ["Außengehäuse"]}
    assert "de-ch" in caplog.text
    assert read(content, languages=("en", "de_CH")) == {"housing": ["Aussengehäuse"]}


@pytest.mark.parametrize(
    "content",
    [
        "Source;Target;Status\nnozzle;Strahler;admitted\nnozzle;Düse;DO NOT USE\nnozzle;Sprühdüse;preferred\n",
        "de;en;Note\nSprühdüse;nozzle;\nStrahler;nozzle;never use Düse\nDüse;nozzle;never use\n",
        "en;de;Verdict\nnozzle;Sprühdüse;ok\nnozzle;Strahler;\nnozzle;Düse;rejected\n",
        "Concept;Language;Term;Status\n1;en;nozzle;\n;de;Sprühdüse;\n;de;Strahler;\n;de;Düse;obsolete\n2;de;Rad;\n",
        "en;de;Forbidden\nnozzle;Sprühdüse;no\nnozzle;Strahler;\nnozzle;Düse;x\n",
        "en;de;Synonyms;Forbidden terms\nnozzle;Sprühdüse;Strahler;Düse\n",
        "en;de;Status (en);de status\nnozzle;Sprühdüse|Strahler;deprecated;\nnozzle;Düse;;veraltet\n",
        "en;de\nnozzle;Sprühdüse | Strahler | Düse (deprecated)\n",
        "English,Term_Info,German,Term_Info,German,Term_Info\nnozzl|e,,Sprühdüse*,,Düse,HalfPrefix;NonTerm\n"
        "nozzle,,Strahler,,,\n",
        "en;de;Interdit\nnozzle;Sprühdüse;FAUX\nnozzle;Strahler;FAUX\nnozzle;Düse;VRAI\n",
    ],
)
def test_status(read, content):
    assert read(content) == {"nozzle": ["Sprühdüse", "Strahler", "-Düse"]}


def test_an_unknown_status_is_named(read, caplog):
    assert read("en;de;Status\nnozzle;Düse;ask Kim\n") == {"nozzle": ["Düse"]}
    assert "line 2, 'ask Kim'" in caplog.text
    assert read(TBX_2008.replace("deprecatedTerm-admn-sts", "ask Kim")) == {"nozzle": ["Düse", "Sprühdüse"]}
    assert "entry 1, 'ask Kim'" in caplog.text


def test_a_status_within_a_note_counts_as_a_sentence_and_is_otherwise_named(read, caplog):
    content = "en;de;Note\nnozzle;;Do not translate. Brand name.\nhousing;Gehäuse;do not use in titles\n"
    assert read(content) == {"nozzle": ["nozzle"], "housing": ["Gehäuse"]}
    assert "line 3, 'do not use in titles'" in caplog.text


@pytest.mark.parametrize("row", ["DNT;;", ";keep in English;", "n/a;Do not translate.;", ";;yes"])
def test_do_not_translate(read, row):
    content = f"en;de;Note;DNT\nhousing;n/a;ask the client;\nnozzle;{row}\n"
    assert read(content, "The Nozzles and the housing") == {"nozzle": ["Nozzles"]}


@pytest.mark.parametrize(
    ("cell", "terms"),
    [
        ("Sprühdüse | Düse", ["Sprühdüse", "Düse"]),
        ("Sprühdüse (f.; techn.) / Düse [alt]", ["Sprühdüse", "Düse"]),
        ("Sprühdüse; feine Düse {f}", ["Sprühdüse", "feine Düse"]),
        ("Sprühdüse, Düse", ["Sprühdüse", "Düse"]),
        ("Sprühdüse/Düse", ["Sprühdüse", "Düse"]),
        ("Düse(n)", ["Düse"]),
        ("Düse, die", ["Düse"]),
        ("Düse f.", ["Düse"]),
        ("Düse, fein", ["Düse, fein"]),
        ("l/min", ["l/min"]),
        ("spray()", ["spray()"]),
    ],
)
def test_synonyms_and_notes_are_understood_and_named(read, caplog, cell, terms):
    assert read(f"en\tde\nnozzle\t{cell}\n") == {"nozzle": terms}
    assert repr(cell) in caplog.text


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("I/O", "E/A"),
        ("TCP/IP", "TCP/IP"),
        ("1.5", "1,5"),
        ("power", "Ein/Aus"),
        ("input and output", "Ein-/Ausgabe"),
        ("read/write", "Schreib-Lese"),
        ("Müller, Meier & Co.", "Müller, Meier & Co."),
        ("Regulation (EU) 2016/679", "Verordnung (EU) 2016/679"),
        ("iron (III) oxide", "Eisen(III)-oxid"),
        ("[Enter] key", "[Eingabe]-Taste"),
        ("etc.", "u. v. m."),
        ("beachten", "keep in mind"),
    ],
)
def test_terms_that_only_look_like_lists_or_notes(read, source, target):
    assert read(f"en\tde\n{source}\t{target}\n", source) == {source: [target]}


def test_notes_in_both_languages(read):
    content = "C++ (language)\tC++ (Sprache)\n(to) sign in\t(sich) anmelden\nnozzle\t#NAME?\n"
    assert read(content, "sign in, C++, nozzle") == {"C++": ["C++"], "sign in": ["anmelden"]}


@pytest.mark.parametrize("row", ['nozzle;"Düse\nTülle"', "nozzle, jet;Düse, Tülle", "nozzle;ノズル、噴口"])
def test_what_may_be_a_list_is_named(read, caplog, row):
    read(f"en;de\n{row}\n")
    assert "each taken as one term" in caplog.text


def test_what_both_terms_have_separates_nothing(read):
    content = "input/output\tEingabe/Ausgabe\nOn / Off\tEin / Aus\nR&amp;D\tF&amp;E\n"
    expected = {"input/output": ["Eingabe/Ausgabe"], "Off": ["Aus"], "R&amp;D": ["F&amp;E"]}
    assert read(content, "Off: input/output, R&amp;D") == expected


def test_a_workbook_of_several_sheets(read, tmp_path, caplog):
    sheets = {
        "Read me": [["nozzle", "is an example"]],
        "Terms": [["Our terms"], ["de", "en"], ["Sprühdüse", "nozzle"]],
        "Forbidden": [["en", "de"], ["nozzle", "Düse"], ["", "Tülle"]],  # merged with the cell above
        "Do not translate": [["Term"], ["housing"]],
    }
    write_workbook(tmp_path / "terms.xlsx", sheets)
    assert read(None, name="terms.xlsx") == {"nozzle": ["Sprühdüse", "-Düse", "-Tülle"], "housing": ["housing"]}
    assert "'Read me'" in caplog.text


@pytest.mark.parametrize("name", ["terms.xls.gz", "terms.ods"])
def test_other_workbooks(read, name):
    """Written by xlwt and odfpy: a title, `German` and `English` over two rows, and a sheet named `Forbidden`."""
    content = (Path(__file__).parent / "workbooks" / name).read_bytes()
    assert read(content) == {"nozzle": ["Sprühdüse", "-Düse"], "housing": ["Außengehäuse"]}


def test_sheets_for_different_languages_are_not_merged(read, tmp_path):
    terms = {"German": "Düse", "French": "buse"}
    write_workbook(tmp_path / "terms.xlsx", {name: [["Source", "Target"], ["nozzle", terms[name]]] for name in terms})
    with pytest.raises(InputError, match="German, French seem to be for different languages"):
        read(None, name="terms.xlsx")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_counts_unpacked_bytes(read, monkeypatch, pack):
    content = TABLE.encode() + b"\n" * 1000
    monkeypatch.setattr(reading, "MAX_BYTES", len(content))
    assert read(pack(content)) == CLEAN
    with pytest.raises(InputError, match=f"over the limit of {len(content):,} bytes"):
        read(pack(content + b"\n"))


MULTITERM = """<mtf><conceptGrp><concept>1</concept>
<languageGrp><language type="English" lang="EN-US"/><termGrp><term>nozzle</term></termGrp></languageGrp>
<languageGrp><language type="Deutsch" lang="DE"/><termGrp><term>Sprühdüse</term></termGrp>
<termGrp><term>Düse</term><descripGrp><descrip type="Verwendung">verboten</descrip></descripGrp></termGrp>
</languageGrp></conceptGrp></mtf>"""
TBX_2008 = """<?xml version="1.0"?><!DOCTYPE martif SYSTEM "absent.dtd"><martif><text><body><termEntry>
<langSet xml:lang="de-DE">
<ntig><termGrp><term>Düse</term>
<termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></termGrp></ntig>
<tig><term>Sprüh<hi>düse</hi></term></tig></langSet>
<langSet xml:lang="EN"><tig><term>nozzle</term></tig></langSet></termEntry></body></text></martif>"""
TBX_2019 = """<tbx xmlns="urn:iso:std:iso:30042:ed-2" xmlns:min="urn:min"><text><body><conceptEntry>
<langSec xml:lang="en"><termSec><term>nozzle</term><min:usageStatus>deprecated</min:usageStatus></termSec></langSec>
<langSec xml:lang="de"><termSec><term>Sprühdüse</term><termNote type="forbidden">false</termNote></termSec>
<termSec><term>Düse</term><termNote type="forbidden">true</termNote></termSec></langSec>
</conceptEntry></body></text></tbx>"""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("content", [TBX_2008, TBX_2019, MULTITERM], ids=["2008", "2019", "MultiTerm"])
def test_tbx(read, content, encoding):
    assert read(content.encode(encoding)) == {"nozzle": ["Sprühdüse", "-Düse"]}


def test_a_whole_concept_may_be_deprecated(read):
    content = TBX_2008.replace("<termEntry>", '<termEntry><descrip type="Status">obsolete</descrip>')
    assert read(content) == {"nozzle": ["-Düse", "-Sprühdüse"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("en,fr\nnozzle,buse\n", "has text in en, fr, but the translation is from en to de"),
        ("English,Brazilian Portuguese\nnozzle,bico\n", "has text in en, pt-br, but"),
        ("Concept,Language,Term\n" + ",en,nozzle\n,de,Düse\n" * 201, "200 terms in a language"),
        ("nozzle,buse,EN,FR\n", "has text in en, fr, but"),
        ("Düse,EN,DE\nGehäuse,EN,DE\n", "cannot tell which of 3 columns"),
        ("Entry_ID,Entry_Subject,English_Def,English,Term_Info,German_Def,German,Term_Info\n", "has no terms"),
        ("ID,Note,en,de\n", "has no terms"),
        ("Domain,en,de,Owner\n", "has no terms"),
        ("Term;Definition\nnozzle;a part that sprays\n", "definitions but no translations"),
        (TABLE.encode() + "door;Tür\n".encode("cp1252"), "line 4: not UTF-8"),
        (TBX_2019[:-9], "not well-formed XML"),
        ('<?xml version="1.0"?><tmx/>', "export the termbase as TBX"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        (bytes(range(255)), "save it as UTF-8"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_refusals_name_their_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["min_good", "basic_good", "core_structure_good"])
def test_the_standards_own_files(data, name):
    glossary = Glossary.read(data / "formats" / "tbx" / f"{name}.tbx").for_languages("en", "es")
    assert [match.targets for match in glossary.matches("Black holes in open clusters")] == [
        ("agujero negro",),
        ("cúmulo abierto",),
    ]
