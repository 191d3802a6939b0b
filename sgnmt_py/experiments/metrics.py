"""Corpus scores from sacreBLEU, term use on the final text, and paired significance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.metrics.base import Metric
from sacrebleu.significance import PairedTest

from sgnmt_py.constraints.phrases import Constraint, count_met, occurrences
from sgnmt_py.documents.markup import Markup, reading


@dataclass(frozen=True)
class Terms:
    """What one sentence should and should not contain."""

    required: Sequence[Constraint]
    avoided: Sequence[Constraint] = ()


@dataclass(frozen=True)
class TermUse:
    required: int
    used: int
    avoided: int
    avoided_but_used: int
    lines_at_fault: list[int]

    @property
    def percent(self) -> float | None:
        return 100 * self.used / self.required if self.required else None


@dataclass
class Scores:
    """One output's scores by metric. `p_values` compare it with the first output, which has none."""

    name: str
    metrics: dict[str, float] = field(default_factory=dict)
    p_values: dict[str, float] = field(default_factory=dict)
    terms: TermUse | None = None


def term_use(texts: Sequence[str], terms: Sequence[Terms]) -> TermUse:
    used, avoided_but_used, lines = 0, 0, []
    for line, (text, each) in enumerate(zip(texts, terms, strict=True), 1):
        met = max(count_met(each.required, form) for form in (text, reading(Markup().atoms(text))))
        broken = sum(occurrences(phrases, text) > 0 for phrases in each.avoided)
        used, avoided_but_used = used + met, avoided_but_used + broken
        if met < len(each.required) or broken:
            lines.append(line)
    required, avoided = sum(len(each.required) for each in terms), sum(len(each.avoided) for each in terms)
    return TermUse(required, used, avoided, avoided_but_used, lines)


def evaluate(
    outputs: Mapping[str, Sequence[str]],
    references: Sequence[Sequence[str]],
    terms: Sequence[Terms] | None = None,
    metrics: Sequence[str] = ("bleu", "chrf", "ter"),
    tokenize: str | None = None,
) -> tuple[list[Scores], dict[str, str]]:
    """Score outputs of equal length. Returns their scores and each metric's signature."""
    systems = [Scores(name, terms=term_use(texts, terms) if terms else None) for name, texts in outputs.items()]
    if not references:
        return systems, {}
    scorers: dict[str, Metric] = {
        name: BLEU(tokenize=tokenize) if name == "bleu" else {"chrf": CHRF, "ter": TER}[name]() for name in metrics
    }
    if len(systems) == 1:
        signatures = {}
        for scorer in scorers.values():
            score = scorer.corpus_score(outputs[systems[0].name], references)
            systems[0].metrics[score.name], signatures[score.name] = score.score, scorer.get_signature()
    else:
        signatures, results = PairedTest(list(outputs.items()), scorers, references, test_type="bs")()
        for name in signatures:
            for system, result in zip(systems, results[name], strict=True):
                assert not isinstance(result, str)
                system.metrics[name] = float(result.score)
                if result.p_value is not None:
                    # sacreBLEU counts the samples that differ by more than the outputs do, so it finds twins unlike.
                    system.p_values[name] = 1.0 if result.score == systems[0].metrics[name] else result.p_value
    return systems, {name: str(signature) for name, signature in signatures.items()}
