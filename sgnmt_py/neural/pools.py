"""The memory that a batch is decoded in. It outlives the batch, as fresh memory is slow to touch and CUDA graphs are
tied to addresses."""

from sgnmt_py.neural.kernels.interface import Array
from sgnmt_py.neural.transformer import Transformer


class Pools:
    """They do not refer to their network, so that keeping them does not keep its weights."""

    def __init__(self, network: Transformer) -> None:
        self._kernels = network.kernels
        self._model_size = network.model_size
        self._widths = network.pool_widths
        self._source_widths = network.source_pool_widths
        self.rows = 0
        self.source_rows = 0
        self.hidden: Array = None  # [rows, model size]
        self.keys_values: list[Array] = []  # each [rows, width]
        self.source_keys_values: list[Array] = []  # each [source rows, width]
        self.sources: dict[tuple[int, ...], int] = {}  # those that were encoded last, and each one's first row

    def hold(self, rows: int, source_rows: int) -> bool:
        return rows <= self.rows and source_rows <= self.source_rows

    def reserve(self, rows: int, source_rows: int) -> None:
        """Nodes keep their rows. Sources do not, as they only grow when a batch starts.

        Each kind is replaced only once all its memory is there, so the pools are still sound after running out of it.
        """
        least = self._kernels.least_pool_rows
        if source_rows > self.source_rows:
            source_rows = max(source_rows + source_rows // 4, least)
            self.source_keys_values = [self._kernels.pool(source_rows, width) for width in self._source_widths]
            self.source_rows = source_rows
        if rows > self.rows:
            self._grow(max(rows, 2 * self.rows, least))

    def _grow(self, rows: int) -> None:
        hidden = self._kernels.pool(rows, self._model_size, exact=True)
        keys_values = [self._kernels.pool(rows, width) for width in self._widths]
        if self.rows:
            for larger, pool in zip([hidden, *keys_values], [self.hidden, *self.keys_values], strict=True):
                larger[: self.rows] = pool
        self.hidden = hidden
        self.keys_values = keys_values
        self.rows = rows
