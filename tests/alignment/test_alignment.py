import random
from collections import Counter
from itertools import repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgnmt_py.alignment.lexicon import lexical_table
from sgnmt_py.alignment.links import align
from sgnmt_py.alignment.pairs import read_pairs
from sgnmt_py.alignment.text import Text, corpus_tokeniser, tokenise_pairs, tokeniser
from sgnmt_py.errors import InputError

PAIRS = [('"Stop", he said.', "„Halt“, sagte er."), ("A & B", "Ärzte")]
TOKENISERS = {language: (tokeniser(language), corpus_tokeniser(language)) for language in ("en", "fr", "de")}
TMX = """<?xml version="1.0" encoding="{}"?><tmx version="1.4"><header/><body>
<tu><tuv xml:lang="de-DE"><seg>„Halt“, <bpt i="1">&lt;b></bpt>sagte<ept i="1">&lt;/b></ept> er.</seg></tuv>
    <tuv xml:lang="EN-us"><seg>"Stop",\n <hi>he</hi> said.</seg></tuv></tu>
<tu><tuv xml:lang="en"><seg>No German here</seg></tuv><tuv xml:lang="fr"><seg>Rien</seg></tuv></tu>
<tu><prop type="x">y</prop><tuv lang="en"><seg>A &amp; B</seg></tuv><tuv lang="de"><seg>A\u0308rzte</seg></tuv></tu>
</body></tmx>"""


def links_of(links, number, source, target):
    """One pair's links, as positions in its two sentences."""
    own = slice(links.offsets[number], links.offsets[number + 1])
    sources, targets = links.sources[own] - source.offsets[number], links.targets[own] - target.offsets[number]
    return list(zip(sources.tolist(), targets.tolist(), strict=True))


def write(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def pharaoh(folder, name, sentences):
    return write(folder, name, "".join(" ".join(f"{s}-{t}" for s, t in links) + "\n" for links in sentences))


def test_every_form_of_a_corpus_gives_the_same_pairs(tmp_path):
    source = write(tmp_path, "a.en", "\r\n".join(pair[0] for pair in PAIRS), "utf-8-sig")
    target = write(tmp_path, "a.de", "\n".join(pair[1] for pair in PAIRS) + "\n\n\n")
    assert read_pairs(source, target) == PAIRS
    assert read_pairs(write(tmp_path, "a.tsv", "".join(f"{s}\t{t}\t\n" for s, t in PAIRS))) == PAIRS
    assert read_pairs(write(tmp_path, "b.tsv", '"""Stop"", he said."\t„Halt“, sagte er.\nA & B\t"Ärzte"')) == PAIRS
    for encoding in ("utf-8", "utf-16"):
        assert read_pairs(write(tmp_path, "a.TMX", TMX.format(encoding), encoding), None, "en", "de") == PAIRS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "a\tb\nc d\n", "line 2: expected a sentence, one tab"),
        ("a.tsv", "a\tb\tc\n", "line 1: expected a sentence, one tab"),
        ("a.tsv", "\n\n", "holds no sentence"),
        ("a.tmx", TMX.format("utf-8")[:200], "not a well-formed TMX file"),
        ("a.tmx", TMX.format("utf-8").replace('"de', '"nl'), "has the languages en, en-us, fr, nl, nl-de"),
    ],
)
def test_a_bad_corpus_is_explained(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_pairs(write(tmp_path, name, text), None, "en", "de")


def test_a_no_break_space_in_a_translation_memory_is_kept(tmp_path):
    memory = write(tmp_path, "a.tmx", TMX.format("utf-8").replace("A &amp; B", " A\xa0B\n"))
    assert read_pairs(memory, None, "en", "de")[1][0] == "A\xa0B"


def test_placeholders_in_a_translation_memory_are_kept(tmp_path):
    memory = write(tmp_path, "a.tmx", TMX.format("utf-8").replace("A &amp; B", "A<ph>&lt;br/></ph>B <ph x='1'/>"))
    assert read_pairs(memory, None, "en", "de")[1][0] == "A<br/>B {x}"


def test_files_of_unequal_length_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.en has a line 2 and .*a\.de has none"):
        read_pairs(write(tmp_path, "a.en", "a\nb\n"), write(tmp_path, "a.de", "a\n"))


def test_tokens_are_those_of_moses_without_escapes():
    source, target = tokenise_pairs([('Mr. Li\'s T-shirt & "hat".', "L'homme, ici.")], "en-GB", "fr")
    assert source[0] == ["Mr.", "Li", "'s", "T-shirt", "&", '"', "hat", '"', "."]
    assert target[0] == ["L'", "homme", ",", "ici", "."]


def symmetrised(forward, reverse):
    links = forward & reverse

    def free(source, target):
        return [source not in {s for s, _ in links}, target not in {t for _, t in links}]

    size = -1
    while size < len(links):
        size = len(links)
        for s, t in sorted(forward | reverse):
            if any(free(s, t)) and any(max(abs(s - i), abs(t - j)) == 1 for i, j in links):
                links.add((s, t))
    for link in sorted(forward) + sorted(reverse):
        if all(free(*link)):
            links.add(link)
    return sorted(links)


def test_symmetrising_and_the_lexical_table_agree_with_plain_loops(tmp_path):
    rng = random.Random(0)
    source, target = (Text.of(rng.choices("abcde", k=rng.randrange(8)) for _ in range(200)) for _ in range(2))
    forward, reverse = (
        [
            {(s, t) for s in range(n) for t in range(m) if rng.random() < (0.6 if s == t else 0.1)}
            for n, m in zip(source.lengths, target.lengths, strict=True)
        ]
        for _ in range(2)
    )
    links = align(source, target, [pharaoh(tmp_path, "f", forward), pharaoh(tmp_path, "r", reverse)])
    counts = Counter()
    for number in range(200):
        own = symmetrised(forward[number], reverse[number])
        assert links_of(links, number, source, target) == own
        counts.update((source[number][s], target[number][t]) for s, t in own)
        counts.update((word, None) for s, word in enumerate(source[number]) if all(s != i for i, _ in own))
        counts.update((None, word) for t, word in enumerate(target[number]) if all(t != j for _, j in own))

    table = lexical_table([(source, target, links)])
    assert table.counts.sum() == counts.total()
    for number, word in enumerate([*source.words, None]):
        for row in range(*table.offsets[number : number + 2]):
            other = [*target.words, None][table.targets[row]]
            count = counts[word, other]
            assert table.target_given_source[row] == count / sum(n for key, n in counts.items() if key[0] == word)
            assert table.source_given_target[row] == count / sum(n for key, n in counts.items() if key[1] == other)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0-0\n0-x\n", "line 2: expected links"),
        ("0-0\n", "has 1 lines for 2 sentence pairs"),
        ("0-0\n0-0\n0-0\n", "has 3 lines for 2 sentence pairs"),
        ("0-0\n0-1\n", "line 2: the link 0-1 is outside a pair of 2 and 1 tokens"),
    ],
)
@pytest.mark.parametrize("shard", [1, 100])
def test_bad_links_are_explained(tmp_path, monkeypatch, text, message, shard):
    monkeypatch.setattr("sgnmt_py.alignment.shards._CELLS", shard)
    with pytest.raises(InputError, match=message):
        align(Text.of(["a", "ab"]), Text.of(["x", "y"]), [write(tmp_path, "links", text)])


@pytest.mark.parametrize("language", ["en", "fr", "de"])
@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from([*"aaB5,,..''’-(_\t\x01\xa0", *"     ", "Mr.", "No.", "l'"])).map("".join)))
def test_remembering_how_words_were_split_changes_no_token(language, lines):
    plain, remembering = TOKENISERS[language]
    assert list(map(remembering, lines)) == list(map(plain, lines))


def test_a_text_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("sgnmt_py.alignment.text.MAX_TOKENS", 20)
    with pytest.raises(InputError, match="the limit of 20 tokens at line 4"):
        Text.of(repeat("abc"))
