"""A plug-in that ends every output at the same length, for a model that never ends one."""

from typing import Any

from sgnmt_py import WordCount


class FixedLength(WordCount):
    def __init__(self, length: int) -> None:
        super().__init__()
        self._length = length

    def prepare(self, job: Any, item: Any) -> None:
        job.max_length = self._length
