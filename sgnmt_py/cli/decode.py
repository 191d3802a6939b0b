"""`sgnmt decode`, also installed as `decode.py`."""

import gc
import os
import sys
from contextlib import ExitStack, closing, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any

from sgnmt_py.cli.fingerprint import fingerprint, input_paths, named_inputs
from sgnmt_py.cli.options import Options, read_options
from sgnmt_py.errors import SetupError
from sgnmt_py.files import LineFile

if TYPE_CHECKING:
    from sgnmt_py.outputs.destination import Destination

_HANDED_TO_WORKERS = ("src_test", "trg_test", "constraints")  # line by line


def run(argv: list[str]) -> int:
    options = read_options(argv)
    # Imported only now, so that --help and a mistyped option answer at once.
    from sgnmt_py.outputs.destination import Destination

    if options.postprocessing == "id" and options.trg_wmap and not options.is_neural:
        raise SetupError("--postprocessing id would undo --trg_wmap: drop one of them")
    with Destination(options.outputs, options.output_path, input_paths(options), options.range) as destination:
        _decode(options, destination)
    return 1 if destination.progress.failed else 0


def _decode(options: Options, destination: "Destination") -> None:
    from sgnmt_py.cli.decoders import decoder_and_source
    from sgnmt_py.cli.report import Report
    from sgnmt_py.cli.source import format_of
    from sgnmt_py.outputs.lines import Style
    from sgnmt_py.outputs.per_sentence import OutputSettings
    from sgnmt_py.runtime.cluster import Cluster

    neural = options.is_neural
    report = Report(quiet=options.is_quiet, shows_output=destination.is_terminal, glossary=options.glossary)
    distributed = options.workers is not None or options.ray_address
    if distributed:
        _check_for_workers(options)
    # With workers, this process only reads, checks and writes, so it needs no GPU.
    own_options = Options(options.given | {"device": "cpu"}) if distributed and neural else options
    decoder, source = decoder_and_source(own_options)
    style = Style(list(decoder.weights), options.postprocessing, decoder.vocabulary)
    word_map = options.word_map if destination.has_folders else None
    settings = OutputSettings(
        decoder.weights, word_map, options.indexing_scheme, options.min_ngram_order, options.max_ngram_order
    )
    feed = decoder.feed(source, options.range)
    runs_on = ", ".join(dict.fromkeys(predictor.runs_on for predictor in decoder.predictors if predictor.runs_on))

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # what Ray or a plug-in prints must not enter the output
        cluster = None
        if distributed:
            use_gpus = neural and options.device != "cpu" and options.precision != "int8"
            build = partial(_start_worker, options.given | {"input_format": format_of(source)})
            cluster = stack.enter_context(
                Cluster(build, options.workers, options.ray_address, options.threads, use_gpus)
            )
            runs_on = f"{options.precision} precision on GPUs" if cluster.gpus else runs_on
        if feed.ids is not None and destination.can_resume:
            destination.keep_progress(fingerprint(options, feed.ids, runs_on), feed.ids, options.resume)
        elif options.resume:
            raise SetupError("--resume needs files, not streams: give --src_test and --output_path")
        if done := destination.progress.last_id:
            feed.skip_to(done)
            report.note(f"resuming after line {done}")

        gc.freeze()  # or each full collection walks through all of PyTorch, with every worker waiting
        stack.enter_context(report.running(None if feed.ids is None else len(feed.ids)))
        for result in stack.enter_context(closing(decoder.decode_feed(feed, report.advance, cluster))):
            destination.write(result, style, settings)
            report.count(result)
        destination.finish()
    report.close(runs_on)


def _check_for_workers(options: Options) -> None:
    if options.device.partition(":")[2].strip("0"):
        raise SetupError("a worker sees only its own GPU: give --device cuda, and choose GPUs by CUDA_VISIBLE_DEVICES")
    for name, path in named_inputs(options).items():
        if not name.startswith(_HANDED_TO_WORKERS) and LineFile(path).is_stream and not os.path.isdir(path):
            raise SetupError(f"each worker reads --{name} for itself, so it must be a file, not a pipe")


def _start_worker(given: dict[str, Any], cores: int) -> Any:
    from sgnmt_py.cli.assembly import build_decoder
    from sgnmt_py.cli.source import open_source

    options = Options(given | {"threads": cores})
    return build_decoder(options, open_source(options)).decode_lines
