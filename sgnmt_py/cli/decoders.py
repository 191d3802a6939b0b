"""Decoders for input of which it is not known beforehand whether it brings constraints: a stream, or requests."""

import copy
from typing import Any

from sgnmt_py.cli.assembly import decoder_parts
from sgnmt_py.cli.options import Options
from sgnmt_py.cli.source import Records, Source, open_source, recognised
from sgnmt_py.cli.terms import build_constraints
from sgnmt_py.decoder import Decoder
from sgnmt_py.files import STANDARD_STREAM


class Decoders:
    """Constraints take a wider and slower search, so text without any has its own decoder. The models load once."""

    def __init__(self, options: Options, source: Source) -> None:
        self._options = options
        self._predictors, self._keywords = decoder_parts(options, source, {})
        self.for_source = self._decoder()

    def on_one_core(self) -> "Decoders":
        twin = copy.copy(self)
        twin._keywords = self._keywords | {"threads": 1}
        twin.for_source = twin._decoder()
        return twin

    def for_records(self) -> Decoder:
        if self._keywords["constraints"]:
            return self.for_source
        return self._decoder(constraints=build_constraints(self._options, Records(STANDARD_STREAM)))

    def _decoder(self, **changes: Any) -> Decoder:
        return Decoder(self._predictors, self._options.weights, **(self._keywords | changes))


def needs_constraints(options: Options) -> bool:
    """Whether the options would be refused for text that has none."""
    return options.constraint_bonus is not None or options.decoder in ("grid", "dba")


def decoder_and_source(options: Options) -> tuple[Decoder, Source]:
    """The decoder for text is built before a stream's first line comes, since building it refuses a wrong set-up."""
    source = open_source(options)
    if needs_constraints(options):
        source = recognised(source)
        return Decoders(options, source).for_source, source
    decoders = Decoders(options, source)
    source = recognised(source)
    return decoders.for_records() if isinstance(source, Records) else decoders.for_source, source
