"""The docs against the code, and against each other."""

import re
from pathlib import Path

import pytest

from sgnmt_py.cli.declared import GROUPS

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("lattices/*.md")])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def option_tables():
    for title, options in GROUPS.items():
        yield f"\n## {title[0].upper()}{title[1:]}\n\n| Option | Meaning | Default |\n|---|---|---|\n"
        for option in options:
            names = ", ".join(f"`--{name}`" for name in option.names.split()) + " *" * option.repeats
            meaning, _, described = option.help.replace("<", "\\<").partition(" (default: ")
            values = " ".join(f"`{each}`" for each in option.choices.split())
            default = ",".join(option.default) if isinstance(option.default, list) else option.default
            default = described[:-1] if default is None else f"`{str(default).lower()}`"
            yield f"| {names} | {'. Values: '.join(filter(None, [meaning, values]))} | {default} |\n"


def test_the_reference_lists_every_option_as_it_is_declared():
    page = (ROOT / "docs/options.md").read_text(encoding="utf-8")
    assert page[page.index("\n## ") :] == "".join(option_tables())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
