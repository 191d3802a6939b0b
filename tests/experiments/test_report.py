"""One comparison with every kind of row: its figures against `sgnmt decode`, and its page in a real browser."""

import csv
import re
from pathlib import Path

import pytest
import sacrebleu
from browser import chromium
from tiny_models import ENGLISH, GERMAN, tiny_model

from sgnmt_py import Decoder, Forced, Lattice, Nmt
from sgnmt_py.cli.main import main
from sgnmt_py.experiments.coverage import Coverage, Training, WordCounts
from sgnmt_py.lattices.running_text import running_text

MARKUP = '</svg><img/src=x/onerror="document.title=1">'
FAILED_LINE = 3
METRIC = """
def length(hypotheses, references):
    print("loading")
    return [len(text) / 100 for text in hypotheses]
"""


def lattice_of(reference):
    """The reference, a cheaper shortcut, and two words that begin like its second one."""
    words = re.findall(r"\w+|\S", reference)
    arcs = [(at, at + 1, word, 1) for at, word in enumerate(words)]
    arcs += [(0, 1, "Haus", 2), (1, 2, f"{words[1]}e", 1.2), (1, 2, f"{words[1]}n", 1.5), (1, 4, "ist", 2.2)]
    return Lattice.from_arcs([*arcs, (3, 4, MARKUP, 4)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_t5):
    folder = tmp_path_factory.mktemp("report")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Path("src").write_text("\n".join([*ENGLISH[:4], MARKUP]) + "\n")
        Path("ref").write_text("\n".join([*GERMAN[:4], GERMAN[0]]) + "\n")
        for number, reference in enumerate(Path("ref").read_text().splitlines(), 1):
            if number != FAILED_LINE:
                lattice_of(reference).save(f"{number}.fst")
        Path("scaled <i>.yaml").write_text("predictors: nmt,fst\nweights: 0.01,3\nfst_scale: 0.5\n")
        Path("metric.py").write_text(METRIC)
        options = f"--predictors nmt,fst,wc --weights 0.05,2.2,-0.5 --nmt_path {tiny_t5} --precision float32"
        options += " --src_test src --ref ref --fst_path %d.fst --threads 1 --sizes 2 --beams 1,3 --prune 0,1"
        options += " --search_errors --metric metric.py:length --src_train src --trg_train ref --vocabulary_size 9"
        options += f" --ensemble {tiny_model('bart', folder / 'bart')} --out out"
        assert main(["compare", *options.split(), "--also", "scaled <i>.yaml"]) == 1
    return folder


@pytest.fixture(scope="module")
def rows(folder):
    with open(folder / "out/table.csv", newline="") as stream:
        return {row["system"]: row for row in csv.DictReader(stream)}


def saved(folder, name):
    [path] = folder.glob(f"out/row??.{name}.txt")
    return path.read_text().splitlines()


def bleu(folder, texts):
    return f"{sacrebleu.corpus_bleu(texts, [(folder / 'ref').read_text().splitlines()]).score:.2f}"


def test_each_rows_translations_are_saved_and_give_its_scores(folder, rows):
    files = sorted(folder.glob("out/row*.txt"))
    assert len(files) == len(rows) + sum(bool(row["ensemble"]) for row in rows.values())
    for row, path in zip(rows.values(), files, strict=False):
        texts = path.read_text().splitlines()
        assert len(texts) == 5 and row["BLEU"] == bleu(folder, texts)
        assert float(row["length"]) == pytest.approx(sum(map(len, texts)) / 500, abs=1e-3)
    assert float(rows["NMT alone"]["p(length)"]) < 0.05 and rows["exact search"]["p(length)"] == "1.000"


def test_nmt_scores_alone_choose_from_the_list(folder, tiny_t5):
    model = Nmt(tiny_t5, precision="float32")
    for line in (0, 1):
        strings = [running_text(text.split()) for text, _ in lattice_of(GERMAN[line]).best_strings(2)]
        results = Decoder([model, Forced(strings)]).decode([ENGLISH[line]] * 2)
        best = max(results, key=lambda result: result.hypotheses[0].scores["nmt"])
        assert saved(folder, "2-best-rescoring-nmt-scores-only")[line] == best.text


def test_the_ensemble_shares_the_neural_weight(folder, rows, tiny_t5, capfd):
    options = f"--predictors nmt,fst,wc,nmt --weights 0.025,2.2,-0.5,0.025 --nmt_path {tiny_t5} --precision float32"
    main(f"decode {options} --nmt_path2 {folder}/bart --src_test {folder}/src --fst_path {folder}/%d.fst".split())
    texts = capfd.readouterr().out.splitlines()
    assert saved(folder, "lattice-search-ensemble") == texts
    assert rows["lattice search"]["ensemble"] == bleu(folder, texts) and not rows["lattice 1-best"]["ensemble"]


def test_a_lattice_is_cut_to_the_words_that_the_model_has(folder, tiny_t5):
    pieces = Nmt(tiny_t5, precision="float32").pieces
    lattice = Lattice.from_strings(["Ein Hund", "Ein 犬", "Ein Haus"], [-1, -2, -3])
    assert dict(Coverage(pieces, None).cut(lattice).best_strings()) == {"Ein Hund": -1, "Ein <unk>": -2, "Ein Haus": -3}
    counts = WordCounts.of(["Ein Haus.", "", "Ein Haus, ein Hund"])
    assert (counts.sentences, counts.words.total(), len(counts.words)) == (2, 8, 6)
    frequent = Coverage(pieces, Training(counts, counts, 2))
    assert frequent.cut(lattice).best_strings() == [("Ein <unk>", -1), ("Ein Haus", -3)]
    assert "<unk>" in " ".join(saved(folder, "lattice-search-nmt-scores-only-nmt-vocabulary"))


def test_oov_rates_are_shares_of_running_words(folder):
    words = re.findall(r"\w+|\S", (folder / "ref").read_text())
    counts = sorted(map(words.count, set(words)), reverse=True)
    row = re.search(r"\| reference.*", (folder / "out/vocabulary.md").read_text())[0].replace("|", " ").split()
    assert row[1:] == ["5", str(len(words)), str(len(counts)), "0.00", f"{100 * sum(counts[9:]) / len(words):.2f}"]


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield browser.new_page()


@pytest.fixture
def visit(folder, tab):
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))

    def visit(fragment="", width=1200):
        tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto((folder / "out/index.html").as_uri() + fragment)
        tab.wait_for_selector("#system option", state="attached")
        return tab

    yield visit
    assert not errors


def view(page):
    """The address, the controls and the content."""
    page.evaluate("new Promise((done) => setTimeout(done))")  # after the events of a move through the history
    texts = map(page.text_content, ("#system :checked", "#outputs .text", "#outputs .main .name"))
    return [page.evaluate("location.hash"), page.input_value("#line"), *texts]


def expected(fragment, line, system="lattice search"):
    return [fragment, str(line), system, ENGLISH[line - 1], system]


def cells(page, table):
    return page.evaluate(
        f"[...document.querySelectorAll('{table} tr')].map((r) => [...r.cells].map((c) => c.innerText))"
    )


def test_a_link_opens_its_line_and_scrolls_to_it(visit):
    assert visit().evaluate("scrollY") == 0
    page = visit("#2")
    assert view(page) == expected("#2", 2)
    assert page.locator("#sentences").bounding_box()["y"] == pytest.approx(0, abs=1)
    page.evaluate("scrollTo(0, 0); location.hash = 4")
    page.wait_for_function("scrollY > 0")
    assert view(page) == expected("#4", 4)


def test_steps_enter_the_address_and_back_and_forward_retrace_them(visit):
    page = visit("#1")
    page.click("#next")
    page.select_option("#system", label="beam 3")
    system = f"&system={page.evaluate('system.selectedIndex')}"
    page.fill("#line", "4")
    page.press("#line", "Enter")
    page.press("#line", "ArrowDown")
    steps = [expected("#1", 1), expected("#2", 2), *(expected(f"#{n}{system}", n, "beam 3") for n in (2, 4, 3))]
    assert view(page) == steps[-1]
    for step in reversed(steps[:-1]):
        page.go_back()
        assert view(page) == step
    for step in steps[1:]:
        page.go_forward()
        assert view(page) == step
    for leave_and_return in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        leave_and_return()
        page.wait_for_selector("#outputs .main")
        assert view(page) == steps[-1]


@pytest.mark.parametrize("fragment", ["#99", "#0", "#2.5", "#x&system=99&rival=length"])
def test_a_line_that_does_not_exist_shows_no_other(visit, fragment):
    page = visit(fragment)
    assert "lines 1 to 5" in page.inner_text("#message") and page.is_hidden("#sentence")
    page.click("#previous:enabled, #next:enabled")
    assert page.is_visible("#sentence") and not page.inner_text("#message")
    page.fill("#line", "6")
    page.press("#line", "Enter")
    assert "no line 6" in page.inner_text("#message") and page.is_disabled("#differing")


def test_words_add_up_to_the_model_score_and_agree_with_the_lattice(visit, rows):
    page = visit("#1")
    names = page.locator("#system option").all_inner_texts()
    assert names[: len(rows)] == list(rows) and {"beam 1", "pruned at 1", "exact search", "scaled <i>"} <= set(names)
    with_paths = 0
    for index in range(len(names)):
        page.select_option("#system", index=index)
        words, *body = cells(page, "#words")
        table = {name: list(map(float, figures)) for name, *figures in body}
        weighted = [figures for name, figures in table.items() if "×" in name]
        assert table[body[len(weighted)][0]] == pytest.approx(list(map(sum, zip(*weighted, strict=True))), abs=0.03)
        assert all(figures[0] == pytest.approx(sum(figures[1:]), abs=0.1) for figures in weighted)
        assert page.inner_text("#outputs .main .score").strip("()") == body[-1][1]
        if fst := next((row for row in body if row[0].startswith("fst")), None):
            labels = page.locator("#lattice g.chosen").all_text_contents()
            assert labels == [f"\u2068{word}\u2069 {score}" for word, score in zip(words[2:-1], fst[2:-1], strict=True)]
            with_paths += 1
    assert with_paths == len(names) - 4  # all but NMT alone and the soft lattice, each also as an ensemble


def test_differing_words_are_marked_and_found(visit):
    page = visit("#1&system=0&rival=1")
    assert page.locator("#outputs .main mark").count() > 0 and page.locator("#outputs .rival mark").count() > 0
    marked = """(texts) => {
        const box = document.createElement("p");
        addMarked(box, ...texts);
        return [box.textContent, ...[...box.children].map((mark) => mark.textContent)];
    }"""
    for text, other, words in [
        ("Der Hund sieht den Hund.", "Ein Hund sieht Hund!", ["Der", "den", "."]),
        ("Ein Hund", "Ein Hund", []),
        ("Ein Hund", "", ["Ein", "Hund"]),
        ("我喜欢猫", "我喜欢狗", ["猫"]),
    ]:
        assert page.evaluate(marked, [text, other]) == [text, *words]
    page.click("#differing")
    assert view(page)[0] == "#2&system=0&rival=1"
    page.select_option("#rival", index=0)
    assert page.is_disabled("#differing")


def test_a_failed_line_says_why_and_markup_stays_text(visit):
    page = visit(f"#{FAILED_LINE}")
    assert "failed: " in page.inner_text("#outputs .main") and "no lattice" in page.inner_text("#caption")
    page = visit("#5")
    assert view(page)[3] == MARKUP and MARKUP in page.text_content("#lattice")
    assert page.locator("img, i").count() == 0


def test_the_page_states_its_result_and_explains_what_it_has(visit, rows):
    page = visit()
    best = max(float(row[column] or 0) for row in rows.values() for column in ("BLEU", "ensemble"))
    verdict = page.inner_text("#verdict")
    assert f"best BLEU, {best:#.4g}." in verdict and "best length" in verdict and "significant (p = " in verdict
    headings = cells(page, "#results")[0][1:]
    assert page.locator("#columns dt").all_inner_texts() == headings and {"errors", "unfinished"} <= set(headings)
    assert sorted("; ".join(page.locator("#rows dt").all_inner_texts()).split("; ")) == sorted(rows)
    assert set(page.locator("#predictors dt").all_inner_texts()) == {"fst", "nmt; nmt2", "wc", "ngramc"}
    plots = {
        each[0]: each for each in (svg.locator("text").all_text_contents() for svg in page.locator("#plots svg").all())
    }
    assert plots["BLEU by beam size"][1:5] == ["1", "3", "12", "exact"]
    assert plots["BLEU by pruning threshold"][1:4] == ["0", "1", "unpruned"]


@pytest.mark.parametrize("line", [1, FAILED_LINE, 5])
def test_a_phone_can_read_it(visit, line):
    page = visit(f"#{line}", width=390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    boxes = page.evaluate("[...document.querySelectorAll('#outputs .text')].map((e) => e.getBoundingClientRect())")
    assert all(box["width"] > 320 and box["right"] <= 390 for box in boxes)
    assert page.locator("#plots text").last.bounding_box()["height"] >= 10
