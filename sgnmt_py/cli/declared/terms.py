"""The options for constraints and glossaries."""

from sgnmt_py.cli.declared.option import Option

INLINE = ""  # --constraints with no file

CONSTRAINTS = [
    Option("constraints", "tab-separated phrases for each line; with no file, they follow the source after a tab"),
    Option("glossary", "a termbase: CSV, TSV, a workbook, TBX, or the export of DeepL, IATE, memoQ or OmegaT"),
    Option(
        "term_forms",
        "whether a termbase's terms may inflect, take a capital and join a compound",
        default="inflected",
        choices="inflected exact",
    ),
    Option("auto_constraints", "a word table from sgnmt constraints, to translate each line's rarest words by"),
    Option("constraint_bonus", "reward each phrase by this much, and do not require it", float),
]
