"""XLIFF files, filled by a model that translates word for word."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from text_toys import by_table

from sgnmt_py import Decoder, Tm
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.localisation.catalogue import Catalogue

etree = pytest.importorskip("lxml.etree")
pytest.importorskip("translate")

WORDS = {"Open": "Offen", "Save": "Sichern", "file": "Datei", "the": "die"}
MARK = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


def part(body, language="de"):
    return f'<file original="a" source-language="en-US" target-language="{language}"><body>{body}</body></file>'


def first_version(*parts, encoding="UTF-8"):
    start = '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">'
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{start}\n{"".join(parts)}\n</xliff>\n'


def unit(source, more="", attributes=""):
    return f'\n <trans-unit id="1"{attributes}>\n  <source>{source}</source>{more}\n </trans-unit>'


@pytest.fixture(scope="module")
def fill(tmp_path_factory):
    path = tmp_path_factory.mktemp("xliff") / "in.xlf"

    def fill(content, reverse=False, encoding="utf-8", memory=None):
        path.write_bytes(content.encode(encoding))
        catalogue = Catalogue(path)
        predictors = [by_table(WORDS, reverse), *([Tm(memory.items())] if memory else [])]
        filling = catalogue.fill(Decoder(predictors, beam=1, threads=1))
        return catalogue.content().decode(encoding), filling

    return fill


def target_of(content):
    return re.search("<target[^>]*>(.*)</target>", content, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("encoding", "declared", "line_end"),
    [("utf-8", "UTF-8", "\n"), ("utf-8-sig", "utf-8", "\r\n"), ("utf-16", "UTF-16", "\n"), ("latin1", "latin1", "\n")],
)
def test_only_what_is_untranslated_changes_and_is_marked(fill, encoding, declared, line_end):
    kept = (
        "<!-- für später -->"
        + unit("Save", '<target state="new">Speichern</target>')
        + unit("Save", "<target>Save</target>")
        + unit("Save", '<target state="final"/>')
        + unit("Save", attributes=' translate="no"')
        + f'<group translate="no">{unit("Save")}</group>'
    )
    other = "<note>A</note><alt-trans><source>Open</source><target/></alt-trans>"
    before = [unit("Open", other), unit("Open", "\n  <target/>"), unit("Open", '\n  <target state="new">Open</target>')]
    after = [unit("Open", f"\n  <target {MARK}>Offen</target>{more}") for more in (other, "", "")]

    def whole(units):
        return first_version(part("".join(units) + kept), encoding=declared).replace("\n", line_end)

    content, filling = fill(whole(before), encoding=encoding)
    assert (content, filling.filled) == (whole(after), 3)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('Open <g id="1">the file</g>', '<g id="1">Datei die</g> Offen'),
        ('Open <x id="1" equiv-text="a &gt; b"/>', '<x id="1" equiv-text="a &gt; b"/> Offen'),
        ('Open <ph id="1">the <sub>file</sub></ph>', '<ph id="1">the <sub>file</sub></ph> Offen'),
        ('Open <bx id="1" rid="r"/>file<ex id="2" rid="r"/>', '<bx id="1" rid="r"/>Datei<ex id="2" rid="r"/> Offen'),
        (
            'Open <bpt id="1">&lt;b&gt;</bpt>file<ept id="1">&lt;/b&gt;</ept>',
            '<bpt id="1">&lt;b&gt;</bpt>Datei<ept id="1">&lt;/b&gt;</ept> Offen',
        ),
        ('Open <mrk mtype="protected">file</mrk>', '<mrk mtype="protected">file</mrk> Offen'),
        ('Open<x id="1" ctype="lb"/>file', 'Offen<x id="1" ctype="lb"/>Datei'),
        (
            '&lt;t0&gt;Open&lt;/t0&gt; &amp; <g id="1">Save</g>',
            '<g id="1">Sichern</g> &amp; &lt;t0&gt;Offen&lt;/t0&gt;',
        ),
        ("<![CDATA[<b>Open</b> file]]>", "Datei &lt;b&gt;Offen&lt;/b&gt;"),
        ("Open\n      file", "Datei Offen"),
        ('<x id="1"/>', '<x id="1"/>'),
    ],
)
def test_inline_tags_go_with_their_words(fill, source, expected):
    assert target_of(fill(first_version(part(unit(source))), reverse=True)[0]) == expected


CONTENT = st.recursive(
    st.sampled_from([*WORDS, "&amp;", "&lt;", "%s", "Save.", '<x id="1"/>', '<ph id="2">&lt;br/&gt;</ph>']),
    lambda inner: st.lists(inner, min_size=1, max_size=3).map(" ".join) | inner.map('<g id="3">{}</g>'.format),
    max_leaves=6,
)


@given(CONTENT, st.booleans())
def test_any_nesting_comes_back_with_the_same_elements(fill, source, reverse):
    content, filling = fill(first_version(part(unit(source))), reverse)
    assert not filling.left

    def elements(name):
        found = etree.fromstring(content.encode()).find(f".//{{*}}{name}")
        return sorted((each.tag, each.get("id"), len(list(each.iterancestors()))) for each in found.iterdescendants())

    assert elements("target") == elements("source")


@pytest.mark.parametrize(
    ("target", "first"),
    [("", "Offen."), ('<target><mrk mtype="seg" mid="1">Auf.</mrk> <mrk mtype="seg" mid="2"/></target>', "Auf.")],
)
def test_a_segmented_source_is_filled_segment_by_segment(fill, target, first):
    segments = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'
    more = f"<seg-source>{segments.format('Open.', 'Save.')}</seg-source>{target}"
    assert target_of(fill(first_version(part(unit("Open. Save.", more))))[0]) == segments.format(first, "Sichern.")


def test_the_second_version(fill):
    start = '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"{}><file id="f">'
    source = '<source>Open <pc id="1">file</pc> <ph id="2"/></source>'
    body = f'<unit id="1"><segment{{}}>{source}{{}}</segment></unit>'
    end = '<unit id="2" translate="no"><segment><source>Save</source></segment></unit></file></xliff>'
    marked = ' state="initial" subState="sgnmt:needs-review"'
    target = '<target>Offen <pc id="1">Datei</pc> <ph id="2"/></target>'
    content, _ = fill(start.format("") + body.format("", "") + end)
    assert content == start.format(' trgLang="de"') + body.format(marked, target) + end


def test_a_part_for_another_language_is_left_and_named(fill):
    content, filling = fill(first_version(part(unit("Open"), "fr"), part(unit("Save"), "de-AT")))
    assert target_of(content) == "Sichern"
    assert "into fr is left untranslated" in filling.left[0]


def test_an_external_entity_is_not_read(fill, tmp_path):
    (tmp_path / "private.txt").write_text("private words")
    doctype = f'<!DOCTYPE xliff [<!ENTITY other SYSTEM "{tmp_path / "private.txt"}">]>\n<xliff'
    content, _ = fill(first_version(part(unit("Open &other;"))).replace("<xliff", doctype))
    assert target_of(content) == "Offen &other;"


@pytest.mark.parametrize(("content", "cause"), [("<xliff><file>", "not well-formed"), ("<tmx/>", "<tmx> is not XLIFF")])
def test_a_faulty_file_gets_its_cause(fill, content, cause):
    with pytest.raises(InputError, match=cause):
        fill(content)


SEGMENTS = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2"{}>Save.</mrk>'
SEGMENTED = f"<seg-source>{SEGMENTS.format('Open.', '')}</seg-source>"


@pytest.mark.parametrize(
    ("more", "attributes"),
    [
        ("", ' approved="yes"'),
        ('<target state="new">Open</target>', ' approved="yes"'),
        ("", ' xmlns:mq="MQXliff" mq:locked="locked"'),
        (
            SEGMENTED
            + '<s:seg-defs xmlns:s="s"><s:seg id="1" locked="true"/><s:seg id="2" locked="true"/></s:seg-defs>',
            "",
        ),
    ],
)
def test_what_is_approved_or_locked_is_left_alone(fill, more, attributes):
    content, filling = fill(first_version(part(unit("Open", more, attributes))))
    assert ("Offen" in content, filling.filled, filling.left) == (False, 0, [])


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        (SEGMENTED + '<target state="new">Open. Save.</target>', "Offen. Sichern."),
        ("<target><!-- to do --></target>", "Offen. Sichern."),
        (SEGMENTED.replace('"2"', '"2" translate="no"'), SEGMENTS.format("Offen.", ' translate="no"')),
    ],
)
def test_no_text_is_missing_from_a_target(fill, more, expected):
    assert target_of(fill(first_version(part(unit("Open. Save.", more))))[0]) == expected


def test_angular_s_tags_stay_around_their_words(fill):
    span = '<x id="START_TAG_SPAN_1"/>{}<x id="CLOSE_TAG_SPAN"/>'
    content, _ = fill(first_version(part(unit(span.format("Open") + " file"))), reverse=True)
    assert target_of(content) == "Datei " + span.format("Offen")


def test_text_between_protecting_markers_is_not_translated(fill):
    source = '<source>Open <sm id="m" translate="no"/>file<em startRef="m"/></source>'
    content, filling = fill(f'<xliff version="2.0"><file><unit><segment>{source}</segment></unit></file></xliff>')
    assert "<target" not in content
    assert "<sm> protects" in filling.left[0]


@pytest.mark.parametrize(
    "content",
    [
        first_version(part(unit("Open"))),
        '<xliff version="2.0"><file><unit><segment><source>Open</source></segment></unit></file></xliff>',
    ],
)
def test_a_second_run_does_not_undo_a_review(fill, tmp_path, content):
    source, output = tmp_path / "in.xlf", tmp_path / "out.xlf"
    source.write_text(content)
    filled, _ = fill(content)
    output.write_text(filled)
    Catalogue(source).check_replaces_no_work(output)
    output.write_text(re.sub(r' state="[^"]*"', ' state="translated"', filled))
    with pytest.raises(SetupError, match="such as 'Offen'"):
        Catalogue(source).write(output)


START, END = '<bpt id="1">&lt;b&gt;</bpt>', '<ept id="1">&lt;/b&gt;</ept>'
GROUPS = '<g id="1">Open</g> <g id="2">file</g>', '<g id="2">Akte</g> <g id="1">auf</g>'


@pytest.mark.parametrize(
    ("source", "known", "expected"),
    [
        (GROUPS[0], GROUPS, GROUPS[1]),
        (f"Open {START}file{END}", ("Open <b>file</b>", "<b>Akte</b> auf"), f"{START}Akte{END} auf"),
        ('Open <ph id="1">%s</ph>', ("Open %s", "%s auf"), '<ph id="1">%s</ph> auf'),
        ('Open <x id="1"/>', ("Open {x}", "{x} auf"), '<x id="1"/> auf'),
        ("Open %#@files@", ("Open %#@files@", "%#@files@ auf"), "%#@files@ auf"),
    ],
)
def test_an_exact_match_comes_back_with_the_files_own_tags(fill, source, known, expected):
    assert target_of(fill(first_version(part(unit(source))), memory=dict([known]))[0]) == expected
