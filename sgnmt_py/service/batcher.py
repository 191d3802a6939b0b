"""Gathers the sentences of concurrent requests into rounds, each of which the decoder takes as one input."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus

from sgnmt_py.sentence import Result, Sentence
from sgnmt_py.service.refusal import Refusal

Translate = Callable[[list[Sentence]], list[Result]]

_CHARACTERS_PER_ROUND = 20_000  # which bounds how long a newcomer waits
_CHARACTERS_PER_SENTENCE = 40  # what even the shortest costs
_GATHERING_SECONDS = 0.002


@dataclass(eq=False)
class _Job:
    """One request."""

    sentences: Sequence[Sentence]
    done: asyncio.Future[list[Result]]
    results: list[Result] = field(default_factory=list)
    started: int = 0  # how many of its sentences have gone into a round


class Batcher:
    """`translate` runs on a thread, one round at a time. All else happens in the event loop, so nothing is locked."""

    def __init__(self, translate: Translate, most_requests: int) -> None:
        self._translate = translate
        self._most_requests = most_requests
        self._requests = 0
        self._waiting: deque[_Job] = deque()
        self._runner: asyncio.Task[None] | None = None

    async def translate(self, sentences: Sequence[Sentence]) -> list[Result]:
        """If this is cancelled, what has not started is dropped."""
        if self._requests >= self._most_requests:
            raise Refusal(
                f"the queue is at its limit of {self._most_requests:,} requests: try again shortly",
                HTTPStatus.TOO_MANY_REQUESTS,
            )
        if not sentences:
            return []
        job = _Job(sentences, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self._requests += 1
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        try:
            return await job.done
        finally:
            self._requests -= 1
            if job in self._waiting:
                self._waiting.remove(job)

    async def _run(self) -> None:
        while self._waiting:
            await self._gather()
            await self._translate_round(self._next_round())

    async def _gather(self) -> None:
        """Clients that were just answered come back within moments, and one large round beats two small ones."""
        seen = 0
        while len(self._waiting) > seen:
            seen = len(self._waiting)
            await asyncio.sleep(_GATHERING_SECONDS)

    def _next_round(self) -> dict[_Job, list[Sentence]]:
        """The requests take turns, so a long list does not hold up the others."""
        shares: dict[_Job, list[Sentence]] = {}
        characters = 0
        while self._waiting and characters < _CHARACTERS_PER_ROUND:
            job = self._waiting.popleft()
            sentence = job.sentences[job.started]
            shares.setdefault(job, []).append(sentence)
            characters += len(sentence.text) + _CHARACTERS_PER_SENTENCE
            job.started += 1
            if job.started < len(job.sentences):
                self._waiting.append(job)
        return shares

    async def _translate_round(self, shares: dict[_Job, list[Sentence]]) -> None:
        """If the round fails as a whole, each request is tried alone, so that only the one at fault fails."""
        sentences = [sentence for share in shares.values() for sentence in share]
        try:
            results = iter(await asyncio.to_thread(self._translate, sentences))
        except Exception as error:
            for job, share in shares.items():
                if len(shares) > 1:
                    await self._translate_round({job: share})
                elif not job.done.done():
                    job.done.set_exception(error)
            return
        for job, share in shares.items():
            job.results += [next(results) for _ in share]
            if len(job.results) == len(job.sentences) and not job.done.done():
                job.done.set_result(job.results)
