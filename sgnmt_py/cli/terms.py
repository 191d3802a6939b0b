"""Builds the constraints that the options ask for."""

from collections.abc import Iterable

from sgnmt_py.cli.options import Options
from sgnmt_py.constraints.inputs import SourceFile
from sgnmt_py.constraints.scenarios import WordTable
from sgnmt_py.errors import SetupError
from sgnmt_py.predictors.contract import Predictor
from sgnmt_py.sentence import Sentence


def build_constraints(options: Options, source: Iterable[str | Sentence]) -> Predictor | None:
    in_source = isinstance(source, SourceFile)
    if options.glossary and options.auto_constraints:
        raise SetupError("--glossary and --auto_constraints both find terms in the source: give one of them")
    if "term_forms" in options.given and not options.glossary:
        raise SetupError("--term_forms has no effect without --glossary: other constraints are literal")
    required = bool(options.constraints or options.glossary or options.auto_constraints)
    if not (in_source or required):
        if options.constraint_bonus is not None:
            raise SetupError("--constraint_bonus has no effect without --constraints, --glossary or JSON Lines")
        return None
    from sgnmt_py.predictors.constraints import Constraints

    if isinstance(source, SourceFile) and not required:
        required = source.is_stream or any(sentence.constraints for sentence in source)
    are_hints = options.constraint_bonus is not None or "cmem" in options.predictors
    hard = options.decoder in ("grid", "dba") or (required and not are_hints)
    terms = WordTable.read(options.auto_constraints) if options.auto_constraints else options.glossary
    return Constraints(options.constraints or None, terms, hard, options.constraint_bonus or 0.0, options.term_forms)


def no_terms_warning(glossary: str) -> str:
    return f"warning: no term of {glossary} occurs in the source; check its languages and the order of its columns"
