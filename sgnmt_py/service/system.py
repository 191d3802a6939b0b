"""What translates a round of sentences: decoders in this process, or copies of them in forked ones."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

from sgnmt_py.decoder import Decoder
from sgnmt_py.sentence import Result, Sentence


@dataclass(frozen=True)
class System:
    """`constrained` gives the decoder for sentences that bring phrases."""

    decoder: Decoder
    constrained: Callable[[], Decoder]

    async def translate(self, sentences: list[Sentence]) -> list[Result]:
        return await asyncio.to_thread(self.decode, sentences)

    def decode(self, sentences: list[Sentence]) -> list[Result]:
        """No text is the context of another, which could be another client's."""
        results: dict[int, Result] = {}
        for has_phrases in (True, False):
            chosen = {
                place: replace(sentence, context=())
                for place, sentence in enumerate(sentences)
                if bool(sentence.constraints or sentence.avoid) == has_phrases
            }
            if chosen:
                decoder = self.constrained() if has_phrases else self.decoder
                results.update(zip(chosen, decoder.decode(list(chosen.values())), strict=True))
        return [results[place] for place in range(len(sentences))]


class Processes:
    """In small batches, threads spend much of their time waiting for the GIL. Forks do not, and share the weights.

    Make them before the server starts. They end with this process.
    """

    def __init__(self, system: System, count: int) -> None:
        self.count = count
        self._pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (system,))
        self._pool.submit(int).result()  # forks them all

    async def translate(self, sentences: list[Sentence]) -> list[Result]:
        """Raises BrokenProcessPool once any of them has died."""
        return await asyncio.wrap_future(self._pool.submit(_decode, sentences))


_system: System  # in a forked process


def _start(system: System) -> None:
    global _system
    _system = system
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server first finishes what is under way
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)


def _decode(sentences: list[Sentence]) -> list[Result]:
    return _system.decode(sentences)
