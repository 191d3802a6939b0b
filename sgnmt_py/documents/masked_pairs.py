"""A sentence pair as predictors read and write it, for those that are trained on a user's translations."""

import regex

from sgnmt_py.alignment.pairs import Pair
from sgnmt_py.documents.markup import Kind, Markup
from sgnmt_py.documents.segment import Copy, Segment, segment_of, unused_prefix
from sgnmt_py.vocabulary import Vocabulary

_MARKUP = Markup()
_ANY_VOCABULARY = Vocabulary()  # a model's own would change only what is put back, not the text
_ARGUMENT_NUMBER = regex.compile(r"(?<=%)(\d{1,9})\$")


def masked_pair(pair: Pair) -> Pair:
    """Without tags, and with the source's stand-in for each placeholder on both sides.

    A pair whose sides differ in their placeholders stays as it is, since it would teach losing or inventing a stand-in.
    """
    sides = [_MARKUP.atoms(side) for side in pair]
    if all(atom.kind is Kind.TEXT for atoms in sides for atom in atoms):
        return pair
    prefix = unused_prefix(" ".join(pair))
    source, target = (segment_of(atoms, _ANY_VOCABULARY, prefix) for atoms in sides)
    given, written = _placeholders(source), _placeholders(target)
    if list(map(_unnumbered, given)) != list(map(_unnumbered, written)) or not (source.text and target.text):
        return pair
    stand_ins = {own.seen: partner.seen for own, partner in zip(written, given, strict=True)}
    text = target.text
    for copy in reversed(target.copies):  # from the end, so that the earlier ones keep their places
        if copy.is_stand_in:
            text = text[: copy.start] + stand_ins[copy.seen] + text[copy.end :]
    return source.text, text


def _placeholders(segment: Segment) -> list[Copy]:
    """In an order that both sides share. A translation reorders `%s %s` by writing `%2$s %1$s`."""

    def order(copy: Copy) -> tuple[str, list[int]]:
        return _unnumbered(copy), list(map(int, _ARGUMENT_NUMBER.findall(copy.original)))

    return sorted((copy for copy in segment.copies if copy.is_stand_in), key=order)


def _unnumbered(copy: Copy) -> str:
    return _ARGUMENT_NUMBER.sub("", copy.original)
