"""`sgnmt serve`: translate over HTTP, as LibreTranslate does."""

import argparse
import gc
import os
import signal
import socket
import sys
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sgnmt_py.cli.declared.option import boolean, comma_list
from sgnmt_py.cli.decode_options import command_parser, decode_options
from sgnmt_py.cli.options import Options
from sgnmt_py.cli.values import positive
from sgnmt_py.errors import SetupError
from sgnmt_py.files import STANDARD_STREAM, read_text
from sgnmt_py.service.access import Access, is_loopback
from sgnmt_py.service.limits import MAX_QUEUE, MAX_REQUEST_BYTES

if TYPE_CHECKING:
    from sgnmt_py.cli.decoders import Decoders
    from sgnmt_py.service.system import Processes

KEY_VARIABLE = "SGNMT_API_KEY"
_SECONDS_TO_FINISH = 10  # for the requests that are under way when the server is stopped


def run(argv: list[str]) -> int:
    parser = command_parser("serve", "[options]", "Answer LibreTranslate's /translate and /languages.")
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="any but a loopback address needs a key (default: %(default)s)")
    add("--port", type=int, default=5000, help="0 takes a free one (default: %(default)s)")
    add("--api_key_file", metavar="FILE", help=f"holds the key that clients must send (default: ${KEY_VARIABLE})")
    add("--allow_origin", action="append", default=[], metavar="URL", help="a web page that may call; may be repeated")
    add("--languages", type=comma_list, metavar="SRC,TRG", help="for a system that does not name its own")
    add("--max_request_bytes", type=positive, default=MAX_REQUEST_BYTES, metavar="N", help="default: %(default)s")
    add("--max_queue", type=positive, default=MAX_QUEUE, metavar="N", help="requests under way (default: %(default)s)")
    add(
        "--fork",
        type=boolean,
        default=True,
        metavar="X",
        help="false: decode on threads, not in a process for each core",
    )
    own, others = parser.parse_known_args(argv)
    if any(word.partition("=")[0].replace("-", "_") == "__api_key" for word in others):
        parser.error(f"other users can read a command line: give the key by --api_key_file or {KEY_VARIABLE}")
    options = decode_options(parser, others)
    if not 0 <= own.port < 1 << 16:
        parser.error("--port must be from 0 to 65535")
    if own.languages and len(own.languages) != 2:
        parser.error("--languages takes the source and the target language, as in en,de")
    key = read_text(own.api_key_file).strip() if own.api_key_file else os.environ.get(KEY_VARIABLE)
    access = Access(key, own.allow_origin)
    if not (key or is_loopback(own.host)):
        raise SetupError(f"others could reach {own.host!r}, so it needs a key: give --api_key_file or {KEY_VARIABLE}")
    if not all(map(find_spec, ("starlette", "uvicorn", "python_multipart"))):
        raise SetupError("the service needs starlette, uvicorn and python-multipart: install the extra serve")
    with _listening(own.host, own.port) as listener:
        _serve(listener, own, options, access)
    return 0


def _listening(host: str, port: int) -> socket.socket:
    """Before the models load, so that a port in use shows at once and early clients wait."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"cannot listen on {host}, port {port} ({error.strerror}): choose another") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms for an ACK
    return listener


def _serve(listener: socket.socket, own: argparse.Namespace, options: Options, access: Access) -> None:
    import uvicorn

    from sgnmt_py.cli.report import Report

    report = Report(quiet=options.is_quiet, shows_output=False)
    config = uvicorn.Config(
        _application(own, options, access),
        log_level="warning",
        access_log=False,  # a query string can hold text and the key
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    host, port, *_ = listener.getsockname()
    report.note(f"listening on http://{f'[{host}]' if ':' in host else host}:{port}")
    # Uvicorn stops, and then raises the signal again. KeyboardInterrupt would wait for all decoding to end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    uvicorn.Server(config).run([listener])


def _application(own: argparse.Namespace, options: Options, access: Access) -> Any:
    from sgnmt_py.cli.decoders import Decoders, needs_constraints
    from sgnmt_py.cli.source import Records
    from sgnmt_py.service.app import create_app

    decoders = Decoders(options, Records(STANDARD_STREAM) if needs_constraints(options) else [])
    list(decoders.for_source.decode(["A first sentence."]))  # loads the compiled code before any client waits for it
    gc.freeze()  # before forking, so that the models' objects stay shared
    return create_app(
        decoders.for_source,
        cache(decoders.for_records),
        languages=own.languages,
        access=access,
        max_request_bytes=own.max_request_bytes,
        max_queue=own.max_queue,
        processes=_processes(decoders, options) if own.fork else None,
    )


def _processes(decoders: "Decoders", options: Options) -> "Processes | None":
    """One for each core. Forking is safe only on Linux, and without a GPU."""
    from sgnmt_py.service.system import Processes, System
    from sgnmt_py.workers import available_cores

    cores = options.threads or available_cores()
    is_on_cpu = all(each.runs_on.endswith("cpu") for each in decoders.for_source.predictors if each.runs_on)
    if cores == 1 or sys.platform != "linux" or not is_on_cpu:
        return None
    own = decoders.on_one_core()
    return Processes(System(own.for_source, cache(own.for_records)), cores)
