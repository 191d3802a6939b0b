"""Measures `sgnmt serve`, which it starts on a free loopback port: its speed, its refusals and its memory.

    python scripts/load_service.py speed SOURCE [--clients 32] [options of decode]
    python scripts/load_service.py limits SOURCE [options of decode]
    python scripts/load_service.py memory SOURCE [--requests 10000] [--numbered] [options of decode]

SOURCE has a sentence on each line. It needs Linux, for the server's memory.
"""

import argparse
import asyncio
import json
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sgnmt_py.files import read_lines

SGNMT = [sys.executable, "-c", "import sys; from sgnmt_py.cli.main import main; sys.exit(main())"]


class Server(NamedTuple):
    pid: int
    port: int

    def megabytes(self) -> float:
        """Of the server and its forks, with shared pages counted once."""
        pids = [self.pid, *Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()]
        summaries = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids]
        return sum(int(summary.partition("Pss_Anon:")[2].split()[0]) for summary in summaries) / 1024


class Answer(NamedTuple):
    status: int
    fields: dict[str, Any]
    seconds: float


@contextmanager
def serving(options: list[str]) -> Iterator[Server]:
    with subprocess.Popen([*SGNMT, "serve", "--port", "0", *options], stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr or ():
                if line.startswith("listening on"):
                    yield Server(process.pid, int(line.rpartition(":")[2]))
                    return
                print(line, end="", file=sys.stderr)
            sys.exit("the server did not start")
        finally:
            process.terminate()


def ask(server: Server, texts: list[str], clients: int) -> list[Answer]:
    """Each client keeps a connection, and sends its next text when it has its answer."""
    answers: dict[int, Answer] = {}
    unsent = enumerate(texts)

    async def client() -> None:
        # Plain sockets, since an HTTP library would take a good share of the cores from the server.
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        for place, text in unsent:
            body = json.dumps({"q": text}).encode()
            started = time.perf_counter()
            writer.write(
                b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            content = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            answers[place] = Answer(int(head.split()[1]), json.loads(content), time.perf_counter() - started)
        writer.close()

    async def everyone() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(everyone())
    return [answers[place] for place in range(len(texts))]


def speed(own: argparse.Namespace, options: list[str]) -> None:
    """Neither side's time includes loading the model."""
    texts = list(read_lines(own.source))
    command = subprocess.run([*SGNMT, "decode", "--src_test", own.source, *options], capture_output=True, text=True)
    command_speed = float(re.findall(r"([\d.]+) sentences/s", command.stderr)[-1])
    with serving(options) as server:
        started = time.perf_counter()
        answers = ask(server, texts, own.clients)
        service_speed = len(texts) / (time.perf_counter() - started)
        alone = ask(server, texts[:20], 1)
    translations = [answer.fields.get("translatedText", "").strip() for answer in answers]
    same = sum(map(str.__eq__, translations, command.stdout.split("\n")))
    print(f"the command: {command_speed:.1f} sentences/s")
    print(f"{own.clients} clients: {service_speed:.1f} sentences/s, {service_speed / command_speed:.0%}")
    print(f"the same translation: {same} of {len(texts)}")
    print(f"median wait: {_milliseconds(answers)}; for one client alone: {_milliseconds(alone)}")


def limits(own: argparse.Namespace, options: list[str]) -> None:
    """Twice as many clients as the queue holds send at once, and every tenth request is too large."""
    lines = list(read_lines(own.source))
    texts = [lines[place % len(lines)] if place % 10 else "word " * 25_000 for place in range(512)]
    with serving(options) as server:
        answers = ask(server, texts, len(texts))
    for status, count in sorted(Counter(answer.status for answer in answers).items()):
        chosen = [answer for answer in answers if answer.status == status]
        longest = max(answer.seconds for answer in chosen)
        print(f"{status}: {count} requests, median {_milliseconds(chosen)}, longest {1000 * longest:.0f} ms")


def memory(own: argparse.Namespace, options: list[str]) -> None:
    """Each request is a line's first three words. With --numbered each also has a word that none before it had."""
    starts = [" ".join(line.split()[:3]) for line in read_lines(own.source)]
    texts = [starts[place % len(starts)] + f" {place}" * own.numbered for place in range(own.requests)]
    step = max(1, len(texts) // 10)
    with serving(options) as server:
        for start in range(0, len(texts), step):
            statuses = Counter(answer.status for answer in ask(server, texts[start : start + step], own.clients))
            print(
                f"after {start + step:,} requests: {server.megabytes():.1f} MB, statuses {dict(statuses)}", flush=True
            )


def _milliseconds(answers: list[Answer]) -> str:
    return f"{1000 * statistics.median(answer.seconds for answer in answers):.0f} ms"


if __name__ == "__main__":
    measures = {"speed": speed, "limits": limits, "memory": memory}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("source")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--numbered", action="store_true")
    arguments, others = parser.parse_known_args()
    measures[arguments.measure](arguments, others)
