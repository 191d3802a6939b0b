"""PO files, filled by a model that translates word for word."""

import gettext
import shutil
import subprocess

import pytest
from text_toys import Scripted, by_table

from sgnmt_py import Constraints, Decoder, Glossary, Tm
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.localisation.catalogue import Catalogue

pypo = pytest.importorskip("translate.storage.pypo")

WORDS = {
    "Door": "öl",
    "Open": "Offen",
    "Save": "Sichern",
    "file": "Datei",
    "files": "Dateien",
    "Exit": "Ende",
    "One": "Eine",
}
RUSSIAN = "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2;"


def header(plurals="nplurals=2; plural=n != 1;", language="de", charset="UTF-8"):
    fields = [f"Language: {language}", f"Content-Type: text/plain; charset={charset}", f"Plural-Forms: {plurals}"]
    return 'msgid ""\nmsgstr ""\n' + "".join(f'"{field}\\n"\n' for field in fields)


def entry(source, flags=""):
    return "\n" + f"#, {flags}\n" * bool(flags) + f'msgid "{pypo.escapeforpo(source)}"\nmsgstr ""\n'


def plural(singular, many, first=""):
    return f'\n#, c-format\nmsgid "{singular}"\nmsgid_plural "{many}"\nmsgstr[0] "{first}"\nmsgstr[1] ""\n'


@pytest.fixture
def fill(tmp_path):
    def fill(content, model=None, memory=None, glossary=None):
        (tmp_path / "in.po").write_bytes(content if isinstance(content, bytes) else content.encode())
        catalogue = Catalogue(tmp_path / "in.po")
        predictors = [model or by_table(WORDS), *([Tm(memory.items())] if memory else [])]
        constraints = glossary and Constraints(glossary=Glossary(glossary))
        filling = catalogue.fill(Decoder(predictors, constraints=constraints, beam=1, threads=1))
        catalogue.write(tmp_path / "out.po")
        return (tmp_path / "out.po").read_bytes(), filling

    return fill


def targets(content):
    units = pypo.pofile(content).unit_iter()
    return [list(map(str, unit.target.strings)) if unit.hasplural() else unit.target for unit in units]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_what_is_empty_changes_and_is_marked(fill, line_end):
    kept = (
        '\n# A note\n#: a.c:1\nmsgid "Save"\nmsgstr ""\n"Spei"\n"chern"\n'
        '\n#, fuzzy\n#| msgid "Quit"\nmsgid "Exit"\nmsgstr "Schluss"\n'
        f'{entry("translator-credits")}\n#~ msgid "file"\n#~ msgstr ""\n'
    )
    before = header() + '\n#. A hint\nmsgctxt "menu"\nmsgid "Open"\nmsgstr ""\n' + kept
    after = header() + '\n#. A hint\n#, fuzzy\nmsgctxt "menu"\nmsgid "Open"\nmsgstr "Offen"\n' + kept
    content, filling = fill(before.replace("\n", line_end))
    assert (content.decode(), filling.filled, filling.left) == (after.replace("\n", line_end), 1, [])
    assert fill(content)[0] == content


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("\n  Open file: \n\n", "\n  Offen Datei: \n\n"),
        ("  -o    Open\n\t-s    Save\r\nExit", "  -o    Offen\n\t-s    Sichern\r\nEnde"),
        ("Open &file", "O&ffen Datei"),
        ("&Save", "&Sichern"),
        ("&Door", "ö&l"),
        ("E&xit", "&Ende"),
        ("_Open <b>file</b>", "_Offen <b>Datei</b>"),
        ("<b>_Open</b> %s", "<b>_Offen</b> %s"),
        ("Open & Save", "Offen & Sichern"),
        ("Open R&D file_name", "Offen R&D file_name"),
        ("Open %#@files@", "Offen %#@files@"),
    ],
)
def test_layout_and_shortcuts_are_kept(fill, source, expected):
    content, _ = fill(header() + entry(source) + entry("_Save"))
    assert targets(content)[0] == expected


def test_the_model_reads_a_label_without_its_shortcut_and_a_wrapped_sentence_whole(fill):
    model = by_table(WORDS)
    wrapped = "Open the file and then look at all the other\nfiles that are there with it in its folder."
    content, _ = fill(header() + entry("Sa&ve") + entry(wrapped), model)
    assert sorted(model.sources) == [wrapped.replace("\n", " "), "Save"]
    assert (
        targets(content)[1]
        == "Offen the Datei and then look at all the other\nDateien that are there with it in its folder."
    )


def test_an_underscore_is_a_shortcut_only_in_a_file_that_has_such_labels(fill):
    model = Scripted()
    fill(header() + entry("Call _start"), model)
    assert "_start" in model.sources[0]


def test_a_label_gets_no_full_stop(fill):
    assert targets(fill(header() + entry("Open it"), Scripted(lambda source: "Offen es."))[0]) == ["Offen es"]


def test_each_plural_form_is_translated_with_a_number_that_takes_it(fill):
    form_of = gettext.c2py(RUSSIAN.partition("plural=")[2].rstrip(";"))
    model = Scripted(lambda source: f"{source}{'abc'[form_of(int(source.split()[0]))]}")
    content, _ = fill(header(RUSSIAN) + plural("One file", "%d files"), model)
    assert targets(content) == [["%d filesa", "%d filesb", "%d filesc"]]


@pytest.mark.parametrize(
    ("plurals", "first", "expected"),
    [
        ("nplurals=2; plural=n != 1;", "", ["Eine Datei", "%d Dateien"]),
        ("nplurals=2; plural=n > 1;", "Meine", ["Meine", "%d Dateien"]),
        ("nplurals=1; plural=0;", "", ["%d Dateien"]),
    ],
)
def test_the_header_decides_the_forms(fill, plurals, first, expected):
    assert targets(fill(header(plurals) + plural("One file", "%d files", first))[0]) == [expected]


def test_a_count_that_the_model_spells_out_is_tried_again_as_a_placeholder(fill):
    content, filling = fill(header() + plural("%d file", "%d files"), by_table(WORDS | {"1": "eine", "13": "viele"}))
    assert (targets(content), filling.filled) == ([["%d Datei", "%d Dateien"]], 2)


def test_directives_survive_and_a_new_per_cent_sign_is_escaped(fill):
    source = "Open %'ld of %-*s and %<PRIu64> at 5 percent or %%"
    content, _ = fill(header() + entry(source, "c-format"), by_table(WORDS | {"percent": "%"}))
    assert targets(content) == ["Offen %'ld of %-*s and %<PRIu64> at 5 %% or %%"]


def test_a_string_whose_arguments_would_be_swapped_is_left_and_named(fill):
    swapping = Scripted(lambda source: "X2 dann X1" if "X1" in source and "X2" in source else source)
    content, filling = fill(header() + entry("%s %d a", "c-format") + entry("%1$s %2$d a", "c-format"), swapping)
    assert targets(content) == ["", "%2$d dann %1$s"]
    assert len(filling.left) == 1
    assert "'%s %d a' is left untranslated" in filling.left[0]


def test_an_escape_that_would_be_misread_leaves_its_string(fill):
    content, filling = fill(header() + '\nmsgid "\\aOpen"\nmsgstr ""\n')
    assert targets(content) == [""]
    assert "\\a" in filling.left[0]


@pytest.mark.parametrize(
    "start", ["", 'msgid ""\nmsgstr ""\n', header("nplurals=INTEGER; plural=EXPRESSION;", "", "CHARSET")]
)
def test_a_template_gets_the_header_that_gettext_needs(fill, tmp_path, start):
    content, _ = fill(start + plural("One file", "%d files"), by_table({"file": "Tür"}))
    fields = pypo.pofile(content).parseheader()
    assert (fields["Language"], fields["Plural-Forms"]) == ("de", "nplurals=2; plural=(n != 1);")
    assert fields["Content-Type"].endswith("UTF-8")
    if shutil.which("msgfmt"):
        subprocess.run(["msgfmt", "--check", "--use-fuzzy", "out.po"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("charset", ["ISO-8859-1", "ASCII"])
def test_another_charset_stays_if_it_has_the_letters(fill, charset):
    content, _ = fill(header(charset=charset) + entry("file"), by_table({"file": "Tür"}))
    written = "UTF-8" if charset == "ASCII" else charset
    assert content.decode(written) == header(charset=written) + '\n#, fuzzy\nmsgid "file"\nmsgstr "Tür"\n'
    assert fill(content)[0] == content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no messages"),
        (b"Just some text.\n", "neither PO nor XLIFF"),
        (header().encode() + b'\nmsgid "\xff"\nmsgstr ""\n', "as UTF-8"),
        ((header() + entry("a")).encode("utf-16"), "UTF-8"),
        (header(charset="ISO-8859-1") + entry("Tür"), "saved as UTF-8"),
        (header("nplurals = 3; plural = n % 3;") + plural("a", "b"), "Plural-Forms"),
        (header("nplurals=2; plural=1/0;") + plural("a", "b"), "Plural-Forms"),
        (header("nplurals=99999999; plural=n;") + plural("a", "b"), "1 to 6 forms"),
        (header() + '\nmsgid "a"\nmsgstr "unfinished', "line"),
        (header() + '\nmsgid "a"\n\nmsgid "b"\nmsgstr ""\n', "line|msgstr"),
    ],
)
def test_a_faulty_file_gets_its_cause(fill, content, cause):
    with pytest.raises(InputError, match=f"in.po: .*({cause})"):
        fill(content)


def test_a_file_for_another_language_is_refused(fill):
    with pytest.raises(SetupError, match="is into fr_FR, but the model translates into de"):
        fill(header(language="fr_FR") + entry("Open"))


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_other_entries_keep_every_byte(fill, start):
    kept = (
        '\n\n#: a.c:1\r\n#. A hint\r\n#, no-wrap\r\n#, c-format\r\nmsgid  "Save"\r\nmsgstr "charset=ascii"\r\n'
        '\n#. A hint\n#: a.c:2\n#~ msgid "file"\n#~ msgstr "Datei"\n\n# The end'
    )
    content, _ = fill(start + header() + '\r\nmsgid "Open"\r\nmsgstr ""\r\n' + kept)
    assert content.decode() == start + header() + '\r\n#, fuzzy\r\nmsgid "Open"\r\nmsgstr "Offen"\r\n' + kept


def test_only_the_header_names_the_charset(fill):
    source = entry("Content-Type: text/plain; charset=ascii")
    assert source.splitlines()[1] in fill(source)[0].decode()


def test_a_translated_form_keeps_its_escapes(fill):
    content, _ = fill(header() + plural("One file", "%d files", r"T\303\274r"))
    assert content.endswith(b'msgstr[0] "T\\303\\274r"\nmsgstr[1] "%d Dateien"\n')


@pytest.mark.parametrize(
    ("language", "directives"),
    [("go", "%[2]d %6.2[1]f %[3]*d"), ("ruby", "%{file} %<file>5.2f"), ("java-printf", "%,d %1$tY"), ("c", "% d %#x")],
)
def test_the_directives_of_other_languages_are_copied(fill, language, directives):
    model = by_table(WORDS)
    content, _ = fill(header() + entry(f"Open {directives} file", f"{language}-format"), model)
    assert targets(content) == [f"Offen {directives} Datei"]
    assert "%" not in model.sources[0]


def test_a_doubled_mark_is_no_shortcut_and_hides_none(fill):
    assert targets(fill(header() + entry("Open && Sa&ve"))[0]) == ["&Offen && Sichern"]


def test_the_locale_c_is_no_language(tmp_path):
    (tmp_path / "in.po").write_text(header() + '"X-Source-Language: C\\n"\n')
    assert Catalogue(tmp_path / "in.po").languages == [(None, "de")]


def test_a_second_run_does_not_undo_a_review(fill, tmp_path):
    first, _ = fill(header() + entry("Open"))
    assert fill(header() + entry("Open"))[0] == first
    reviewed = first.replace(b"#, fuzzy\n", b"")
    (tmp_path / "out.po").write_bytes(reviewed)
    with pytest.raises(SetupError, match=r"out\.po has translations that .* lacks, such as 'Offen'"):
        fill(header() + entry("Open"))
    assert (tmp_path / "out.po").read_bytes() == reviewed
    assert targets(fill(reviewed + entry("Save").encode())[0]) == ["Offen", "Sichern"]


@pytest.mark.parametrize(
    ("source", "flags", "translation"),
    [
        ("Open %s at %d%%", "c-format", "%s bei %d %% öffnen"),
        ("Open %s at %d", "c-format", "%s bei %d öffnen."),
        ("&Open file", "", "Datei ö&ffnen"),
        ("Open <b>%1</b>", "", "<b>%1</b> &amp; mehr"),
        ("Save  file", "", "Ablegen"),
    ],
)
def test_an_exact_match_comes_back_as_it_is(fill, source, flags, translation):
    content, filling = fill(header() + entry(f" {source}\n", flags), memory={source: translation})
    assert (targets(content), filling.filled) == ([f" {translation}\n"], 1)


def test_an_exact_match_is_wrapped_as_its_source_is(fill):
    source = "Open the file %s and all of the files that\nare beside it"
    memory = {source: "Öffnet %s und alles daneben"}
    assert targets(fill(header() + entry(source, "c-format"), memory=memory)[0]) == ["Öffnet %s und\nalles daneben"]


def test_a_match_that_would_join_a_strings_lines_is_set_aside(fill):
    content = header() + entry("Open\nfile")
    assert targets(fill(content, memory={"Open file": "Los"})[0]) == ["Offen\nDatei"]


def test_an_exact_match_gives_only_a_plural_form_that_has_its_own_source(fill):
    memory = {"%d file": "%d Akte", "%d files": "%d Akten"}
    assert targets(fill(header() + plural("%d file", "%d files"), memory=memory)[0]) == [["%d Akte", "%d Akten"]]
    russian = header(RUSSIAN) + plural("%d file", "%d files")
    assert targets(fill(russian, memory=memory)[0]) == targets(fill(russian)[0])


def test_an_exact_match_that_lacks_a_placeholder_or_a_term_is_set_aside(fill):
    content = header() + entry("Open file %s", "c-format")
    assert targets(fill(content, memory={"Open file %s": "Los"})[0]) == ["Offen Datei %s"]
    [target] = targets(fill(content, memory={"Open file %s": "Los %s"}, glossary={"file": "Datei"})[0])
    assert "Datei" in target
