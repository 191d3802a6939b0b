"""Gathers the sentences of concurrent requests into rounds, each of which a decoder takes as one input."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from http import HTTPStatus

from sgnmt_py.sentence import Result, Sentence
from sgnmt_py.service.refusal import Refusal
from sgnmt_py.service.system import Processes, System

_CHARACTERS_PER_ROUND = 20_000  # which bounds how long a newcomer waits
_CHARACTERS_PER_SENTENCE = 40  # what even the shortest costs
_GATHERING_SECONDS = 0.002


@dataclass(eq=False)
class _Job:
    """One request."""

    sentences: Sequence[Sentence]
    done: asyncio.Future[None]
    results: dict[int, Result] = field(default_factory=dict)
    started: int = 0  # how many of its sentences have gone into a round


_Round = list[tuple[_Job, int]]
"""Each sentence's job, and its place there."""


class Batcher:
    """Runs a round in each of the `processes`, or one at a time in this one. Its state belongs to the event loop."""

    def __init__(self, system: System, processes: Processes | None, most_requests: int) -> None:
        self._system, self._processes = system, processes
        self._most_requests = most_requests
        self._jobs: set[_Job] = set()
        self._waiting: deque[_Job] = deque()  # those with sentences that have not started
        self._rounds: set[asyncio.Task[None]] = set()
        self._starter: asyncio.Task[None] | None = None

    async def translate(self, sentences: Sequence[Sentence]) -> list[Result]:
        """If this is cancelled, what has not started is dropped."""
        if len(self._jobs) >= self._most_requests:
            raise Refusal(
                f"the queue is at its limit of {self._most_requests:,} requests: try again shortly",
                HTTPStatus.TOO_MANY_REQUESTS,
            )
        if not sentences:
            return []
        job = _Job(sentences, asyncio.get_running_loop().create_future())
        self._jobs.add(job)
        self._waiting.append(job)
        if self._starter is None or self._starter.done():
            self._starter = asyncio.create_task(self._start_rounds())
        try:
            await job.done
        finally:
            self._jobs.remove(job)
            if job in self._waiting:
                self._waiting.remove(job)
        return [job.results[place] for place in range(len(sentences))]

    async def _start_rounds(self) -> None:
        while self._waiting:
            lanes = self._processes.count if self._processes else 1
            if len(self._rounds) >= lanes:
                _, self._rounds = await asyncio.wait(self._rounds, return_when=asyncio.FIRST_COMPLETED)
                continue
            await self._gather()
            unfinished = sum(len(job.sentences) - len(job.results) for job in self._jobs)
            if chosen := self._next_round(math.ceil(unfinished / lanes)):
                self._rounds.add(asyncio.create_task(self._run(chosen, is_alone=unfinished == 1)))

    async def _gather(self) -> None:
        """Clients that were just answered come back within moments, and one large round beats two small ones."""
        seen = 0
        while len(self._waiting) > seen:
            seen = len(self._waiting)
            await asyncio.sleep(_GATHERING_SECONDS)

    def _next_round(self, most_sentences: int) -> _Round:
        """The requests take turns, so a long list does not hold up the others."""
        chosen: _Round = []
        characters = 0
        while self._waiting and len(chosen) < most_sentences and characters < _CHARACTERS_PER_ROUND:
            job = self._waiting.popleft()
            chosen.append((job, job.started))
            characters += len(job.sentences[job.started].text) + _CHARACTERS_PER_SENTENCE
            job.started += 1
            if job.started < len(job.sentences):
                self._waiting.append(job)
        return chosen

    async def _run(self, chosen: _Round, is_alone: bool) -> None:
        """If the round fails as a whole, each request is tried apart, so that only the one at fault fails."""
        try:
            results = await self._results([job.sentences[place] for job, place in chosen], is_alone)
        except Exception as error:
            jobs = dict.fromkeys(job for job, _ in chosen)
            for job in jobs:
                if len(jobs) > 1:
                    await self._run([each for each in chosen if each[0] is job], is_alone)
                elif not job.done.done():
                    job.done.set_exception(error)
            return
        for (job, place), result in zip(chosen, results, strict=True):
            job.results[place] = result
            if len(job.results) == len(job.sentences) and not job.done.done():
                job.done.set_result(None)

    async def _results(self, sentences: list[Sentence], is_alone: bool) -> list[Result]:
        """A sentence that is alone stays in this process, which can give it all cores."""
        if self._processes and not is_alone:
            try:
                return await self._processes.translate(sentences)
            except BrokenProcessPool:
                self._processes = None  # a running server cannot safely fork again
                logging.getLogger(__name__).warning("warning: a decoding process died, so the server's own takes over")
        return await self._system.translate(sentences)
