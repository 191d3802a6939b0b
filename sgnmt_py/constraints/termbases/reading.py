"""From a termbase's file to its entries for two languages."""

import logging
import os
from collections.abc import Iterator

from sgnmt_py.constraints.phrases import tidy
from sgnmt_py.constraints.termbases.cells import Term, is_doubtful, is_plain, terms_in
from sgnmt_py.constraints.termbases.entries import Cell, Concept, Entries, Status, says_to_keep
from sgnmt_py.constraints.termbases.tables import Table
from sgnmt_py.constraints.termbases.tbx import concepts_of_tbx
from sgnmt_py.errors import InputError
from sgnmt_py.files import PathLike, open_bytes
from sgnmt_py.languages import Languages, language_of
from sgnmt_py.tables.choice import Choice, check_sheets_share_languages, choose
from sgnmt_py.tables.headings import SOURCE, TARGET
from sgnmt_py.tables.rows import decode, is_workbook, is_xml, sheet_of_text, sheets_of_workbook

MAX_TERM_CHARACTERS = 1000
MAX_BYTES = 1 << 29
MAX_SYNONYMS = 200
_EXAMPLES = 3


class Termbase:
    """A file's bytes. What they mean depends on the languages, down to their encoding."""

    def __init__(self, path: PathLike) -> None:
        self._name = os.fspath(path)
        with open_bytes(path) as stream:
            self._content = stream.read(MAX_BYTES + 1)
        if len(self._content) > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes; export only the languages in use")

    def entries(self, wanted: Languages) -> tuple[Entries, Languages]:
        """Also gives the languages, with those that were not known as the file names them."""
        reading = _Reading(self._name)
        concepts = list(reading.concepts(self._content, wanted))
        tags = list(dict.fromkeys(cell.language for concept in concepts for cell in concept.cells))
        if tags:
            choice = choose(tags, wanted, self._name)
            reading.add(concepts, choice)
        if not reading.entries:
            raise InputError(
                f"{self._name} has no terms; write a source term, a tab or comma, and its translation in a row"
            )
        for tag in tags:
            if language_of(tag) == language_of(choice.target) and tag not in (choice.target, *choice.sources):
                reading.warn(f"the terms in {choice.target} are used, and not those in its other variants", tag)
        reading.log_warnings()
        languages = Languages(_known(wanted.source, choice.sources[0]), _known(wanted.target, choice.target))
        return reading.entries, languages


def _known(language: str | None, tag: str) -> str | None:
    return language or (None if tag in (SOURCE, TARGET) else tag)


class _Reading:
    def __init__(self, name: str) -> None:
        self._name = name
        self._warnings: dict[str, dict[str, None]] = {}  # each problem's examples, in order
        self.entries = Entries()

    def warn(self, problem: str, example: str) -> None:
        self._warnings.setdefault(problem, {})[example] = None

    def log_warnings(self) -> None:
        for problem, examples in self._warnings.items():
            rest = f"; and {len(examples) - _EXAMPLES:,} more" if len(examples) > _EXAMPLES else ""
            shown = "; ".join(list(examples)[:_EXAMPLES])
            logging.getLogger(__name__).warning(f"warning: {self._name}: {problem}: {shown}{rest}")

    def concepts(self, content: bytes, languages: Languages) -> Iterator[Concept]:
        if is_workbook(content):
            return self._concepts_of_workbook(content)
        if is_xml(content):
            return concepts_of_tbx(content, self._name, self.warn)
        text = decode(content, languages, self._name)
        return Table(sheet_of_text(text, self._name), self._name).concepts(self.warn)

    def _concepts_of_workbook(self, content: bytes) -> Iterator[Concept]:
        """From each sheet that has headings, or else from the first."""
        sheets = sheets_of_workbook(content, self._name)
        tables = {sheet.name: Table(sheet, self._name) for sheet in sheets if sheet.rows}
        chosen = [title for title, table in tables.items() if table.has_headings] or list(tables)[:1]
        check_sheets_share_languages([title for title in chosen if not tables[title].names_languages], self._name)
        for title, table in tables.items():
            if title in chosen:
                yield from table.concepts(self.warn)
            else:
                self.warn("sheets with no languages as headings are passed over", repr(title))

    def add(self, concepts: list[Concept], choice: Choice) -> None:
        source_tags = {*choice.sources, SOURCE}  # one sheet may name its languages, and another not
        target_tags = {choice.target, TARGET}
        for place, cells in concepts:
            sources = [cell for cell in cells if cell.language in source_tags and cell.text and not cell.is_target_only]
            targets = [cell for cell in cells if cell.language in target_tags]
            if max(len(sources), len(targets)) > MAX_SYNONYMS:
                raise InputError(
                    f"{self._name}, {place}: a concept is over the limit of {MAX_SYNONYMS} terms in a language; "
                    "give each concept its own id"
                )
            for target in targets or [Cell(choice.target, "")]:  # what is not translated needs no translation
                for source in sources:
                    self._add_pair(source, target, place)
                if target.text and target.status is Status.FORBIDDEN and not sources:
                    self.warn("forbidden terms with no source term are passed over", f"{place}, {target.text!r}")

    def _add_pair(self, source: Cell, target: Cell, place: str) -> None:
        if max(len(source.text), len(target.text)) > MAX_TERM_CHARACTERS:
            raise InputError(f"{self._name}, {place}: a term is over the limit of {MAX_TERM_CHARACTERS:,} characters")
        is_kept = Status.DO_NOT_TRANSLATE in (source.status, target.status)
        if not is_kept and says_to_keep(target.text) and not says_to_keep(source.text):
            self.warn("these are read as 'do not translate'", f"{place}, {target.text!r}")
            is_kept = True
        if not is_kept and is_plain(source.text) and is_plain(target.text):  # as most are, which spares the rest
            self.entries.add(source.text, target.text, target.status)
            self.entries.genders.add(target.text, target.gender)
            return
        source_terms = self._terms(source.text, target.text, place, is_source=True)
        target_terms = [] if is_kept else self._terms(target.text, source.text, place, is_source=False)
        for translation in target_terms:
            for note in [*translation.notes, target.gender] if len(target_terms) == 1 else translation.notes:
                self.entries.genders.add(translation.text, note)
        # `On / Off` and `Ein / Aus` are two pairs.
        are_alike = source.text == target.text or (" / " in source.text and " / " in target.text)
        are_parallel = are_alike and len(source_terms) == len(target_terms)
        for index, term in enumerate(source_terms):
            if is_kept or term.status is Status.DO_NOT_TRANSLATE:
                self.entries.add(term.text, term.text, Status.DO_NOT_TRANSLATE)
            for translation in [target_terms[index]] if are_parallel else target_terms:
                self.entries.add(term.text, translation.text, max(target.status, translation.status or target.status))

    def _terms(self, cell: str, counterpart: str, place: str, is_source: bool) -> list[Term]:
        terms = terms_in(cell, counterpart, is_source)
        texts = [term.text for term in terms]
        if cell and texts != [tidy(cell)]:
            read = " or ".join(map(repr, texts)) or "no term"
            self.warn("cells are read as having notes or synonyms", f"{place}, {cell!r} as {read}")
        elif is_doubtful(cell, counterpart):
            self.warn("these are each taken as one term; put | between synonyms", f"{place}, {cell!r}")
        return terms
