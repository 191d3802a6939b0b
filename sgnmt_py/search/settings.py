"""What a search is asked to do: one object, from the command line to the loop."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The command line's options of the same names. None leaves a choice to the decoder."""

    search: str | None = None
    """The command line's `--decoder`."""
    beam: int | None = None
    """In exact search, the fewest prefixes of one sentence that are scored together."""
    nbest: int = 1
    """0 keeps all that are found. In sampling, the number of samples."""
    combination_scheme: str | None = None
    early_stopping: bool = True
    hypo_recombination: bool = False
    search_rules: Collection[str] | str = "all"
    """The names of the rules to add to the published search, or `all` or `none`."""
    max_len_factor: float | None = None
    max_node_expansions: int | None = None
    temperature: float | None = None
    epsilon: float | None = None
    top_p: float | None = None
    seed: int | None = None
    mbr_from: str | None = None
    mbr_size: int | None = None
    mbr_metric: str | Callable[..., Any] | None = None
    """`chrf`, `bleu`, a function, or the address of one."""


@dataclass(frozen=True, kw_only=True)
class Settings(SearchOptions):
    """The options with the decoder's choices filled in."""

    search: str
    beam: int
    combination_scheme: str
    search_rules: frozenset[str]
    max_node_expansions: int
    temperature: float
    epsilon: float
    top_p: float
    seed: int
    for_candidates: "Settings | None" = None
    """The search that gives MBR its candidates."""

    @property
    def length_norm(self) -> bool:
        return self.combination_scheme == "length_norm"
