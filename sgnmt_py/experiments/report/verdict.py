"""What a comparison shows, in sentences."""

from sgnmt_py.experiments.bootstrap import SIGNIFICANT
from sgnmt_py.experiments.comparison import Comparison
from sgnmt_py.experiments.rows import Row
from sgnmt_py.files import printable

_FEW_SENTENCES = 100


def verdict(comparison: Comparison) -> list[str]:
    main = comparison.main
    rivals = [row for row in comparison.rows if row.kind in ("1-best", "alone")]
    rivals += [row for row in comparison.rows if row.kind == "list"][-1:]
    sentences = [_best(comparison, metric) for metric in main.estimates]
    sentences += [_against(main, rival) for rival in rivals]
    if len(comparison.corpus.lines) < _FEW_SENTENCES:
        sentences.append(f"With fewer than {_FEW_SENTENCES} sentences, these tests mean little.")
    return list(map(printable, sentences))


def _best(comparison: Comparison, metric: str) -> str:
    """Of rows that tie, the main one is named first."""
    ranked = sorted(comparison.systems, key=lambda row: (-row.estimates[metric].score, row is not comparison.main))
    best, second = ranked[:2]
    score = best.estimates[metric].score
    tied = [row for row in ranked if row.estimates[metric].score == score]
    if len(tied) > 1:
        names = f"“{best.name}” and " + (f"“{second.name}”" if len(tied) == 2 else f"{len(tied) - 1} other systems")
        return f"{names} share the best {metric}, {score:#.4g}."
    text = f"“{best.name}” has the best {metric}, {score:#.4g}. "
    text += f"Its lead over the next, “{second.name}”, is {_significance(best, second, metric)}."
    if comparison.main not in (best, second):
        text += f" Its lead over “{comparison.main.name}” is {_significance(best, comparison.main, metric)}."
    return text


def _against(main: Row, rival: Row) -> str:
    gain = main.bleu - rival.bleu
    if gain == 0:
        text = f"“{main.name}” has the same BLEU as “{rival.name}”."
    else:
        relation = f"{abs(gain):.2f} BLEU {'above' if gain > 0 else 'below'}"
        text = f"“{main.name}” is {relation} “{rival.name}”, which is {_significance(main, rival, 'BLEU')}."
    if rival.kind == "list":
        text += f" It takes {main.expansions:,.0f} expansions for a sentence, against {rival.expansions:,.0f}."
    return text


def _significance(one: Row, other: Row, metric: str) -> str:
    p = one.estimates[metric].p_against(other.estimates[metric])
    return f"{'significant' if p < SIGNIFICANT else 'not significant'} (p = {p:.3f})"
