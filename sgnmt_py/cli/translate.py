"""`sgnmt translate`: fill in what is untranslated in a PO or XLIFF file."""

import gc
import sys
import time
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING

from sgnmt_py.cli.decode_options import command_parser, decode_options
from sgnmt_py.cli.fingerprint import input_paths
from sgnmt_py.cli.options import Options
from sgnmt_py.files import printable
from sgnmt_py.saving import FileDraft

if TYPE_CHECKING:
    from sgnmt_py.decoder import Decoder
    from sgnmt_py.localisation.catalogue import Catalogue


def run(argv: list[str]) -> int:
    description = "Translate what is untranslated in a PO or XLIFF file, mark it for review, and keep all else."
    parser = command_parser("translate", "FILE --out FILE", description)
    parser.add_argument("--out", required=True, metavar="FILE", help="the completed file, or - for standard output")
    own, others = parser.parse_known_args(argv)
    place = _place_of_file(others)
    if place is None:
        parser.error("name the PO or XLIFF file first")
    path = others.pop(place)
    options = decode_options(parser, others, also_refused="nbest")

    from sgnmt_py.localisation.catalogue import Catalogue

    with FileDraft(own.out, "--out", [path, *input_paths(options)]) as draft:
        catalogue = Catalogue(path)
        catalogue.check_replaces_no_work(own.out)
        with redirect_stdout(sys.stderr):  # what a plug-in prints must not enter the file
            is_complete = _fill(catalogue, options)
        draft.write([catalogue.content()])
        draft.swap_in()
    return 0 if is_complete else 1


def _place_of_file(words: list[str]) -> int | None:
    """The first word that is neither an option nor an option's value."""
    for place, word in enumerate(words):
        follows_option = place and words[place - 1].startswith("--") and "=" not in words[place - 1]
        if not (word.startswith("--") or follows_option):
            return place
    return None


def _fill(catalogue: "Catalogue", options: Options) -> bool:
    from sgnmt_py.cli.report import Report
    from sgnmt_py.cli.terms import no_terms_warning
    from sgnmt_py.localisation.catalogue import pair_name

    report = Report(quiet=options.is_quiet, shows_output=False)
    decoder = _decoder(options, catalogue)
    src_lang, trg_lang = decoder.vocabulary.src_lang, decoder.vocabulary.trg_lang
    if trg_lang and not (options.trg_lang or catalogue.languages[0][1]):
        _say(f"warning: {catalogue.path} names no target language, so this takes {trg_lang}; --trg_lang chooses")
    gc.freeze()
    started = time.perf_counter()
    with report.running(None):
        filling = catalogue.fill(decoder, report.advance)
    for problem in filling.doubtful:
        _say(f"warning: {problem}")
    for problem in filling.left:
        _say(f"error: {problem}")
    parts = [
        f"{filling.filled} string{'s' * (filling.filled != 1)} translated {pair_name(src_lang, trg_lang)}".strip(),
        f"marked for review, in {time.perf_counter() - started:.2f} s",
        f"{filling.terms} glossary term{'s' * (filling.terms != 1)} matched" if options.glossary else "",
        f"{len(filling.left)} left untranslated" if filling.left else "",
    ]
    report.note(", ".join(filter(None, parts)))
    if options.glossary and filling.filled and not filling.terms:
        _say(no_terms_warning(options.glossary))
    return not filling.left


def _decoder(options: Options, catalogue: "Catalogue") -> "Decoder":
    """The file's languages stand in for --src_lang and --trg_lang, where a model has any to choose from."""
    from sgnmt_py.cli.assembly import build_decoder
    from sgnmt_py.localisation.languages import agree
    from sgnmt_py.neural.families.languages import UndeclaredLanguagesError

    wanted = [pair for pair in catalogue.languages if agree(pair[1], options.trg_lang)]
    if wanted and {"nmt", "nlm"} & set(options.predictors):
        named = {name: code for name, code in zip(("src_lang", "trg_lang"), wanted[0], strict=True) if code}
        with suppress(UndeclaredLanguagesError):
            return build_decoder(Options(named | options.given), [])
    return build_decoder(options, [])


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)
