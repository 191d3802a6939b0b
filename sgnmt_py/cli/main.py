"""The `sgnmt` command. Each subcommand is a module with a `run` function, imported only when it is called."""

import importlib
import os
import sys

from sgnmt_py.errors import SetupError, SgnmtError, is_out_of_memory

COMMANDS = {
    "decode": "translate with a combination of predictors (also installed as decode.py)",
    "translate": "fill in what is untranslated in a PO or XLIFF file",
    "serve": "translate over HTTP, as LibreTranslate does",
    "adapt": "build a system for your domain from a translation memory",
    "lattice": "inspect, convert, prune and draw lattices",
    "hiero": "train a Hiero system on a parallel corpus, and make lattices with it",
    "lm": "train an n-gram language model",
    "train": "fine-tune a model or train one from scratch, with or without a constraint memory",
    "constraints": "make perfect, noisy or automatic constraints",
    "evaluate": "score translations: BLEU, chrF, TER, term use and significance",
    "mbr": "choose among n-best lists or several systems' outputs by expected chrF or BLEU",
    "tune": "fit the predictors' weights to a dev set",
    "compare": "compare n-best rescoring with lattice search, in a table and a web page",
}
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # what a shell reports for these signals


def main(argv: list[str] | None = None) -> int:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if command in ("-h", "--help"):
            listing = "\n".join(f"  {name:13}{summary}" for name, summary in COMMANDS.items())
            print(f"usage: sgnmt COMMAND [options]\n\n{listing}\n\n`sgnmt COMMAND --help` lists a command's options.")
            return 0
        if command not in COMMANDS:
            raise SetupError(f"there is no command {command!r}; choose from {', '.join(COMMANDS)}")
        status: int = importlib.import_module(f"sgnmt_py.cli.{command}").run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        _drop_unwritten_output()
        return _PIPE_CLOSED
    except (SgnmtError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        _drop_unwritten_output()
        return 2
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        print("error: out of memory; allow more, or use smaller inputs or fewer threads", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED


def _drop_unwritten_output() -> None:
    """If standard output takes no more, Python would complain of it again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
