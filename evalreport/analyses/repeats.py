"""What the findings say about repeats: how each metric combines them, and whether to add cases or repeats."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from evalreport.analyses.preparation import PreparedStudy
from evalreport.estimation.estimand import Estimand
from evalreport.metrics.statistic import Statistic
from evalreport.schema.messages import Message, Note
from evalreport.schema.sampling_advice import SamplingAdvice
from evalreport.study.model import Rule
from evalreport.utils.grouping import group_by_key
lazy from evalreport.estimation.sampling_advice import compute_sampling_advice
lazy from evalreport.gate.rule_evaluation import build_rule_estimand


def add_repeat_handling(notes: Sequence[Message], metrics: Mapping[str, Statistic]) -> list[Message]:
    """Return `notes`, with the metrics grouped by `repeat_handling` in the note on the repeat column."""
    handling = group_by_key((metric.repeat_handling, name) for name, metric in metrics.items())
    return [
        Note.REPEATS_FROM(**note.parameters, handling=handling) if note.code is Note.REPEATS_FROM else note
        for note in notes
    ]


def list_sampling_advice(
    prepared: PreparedStudy, metrics: Mapping[str, Statistic], featured_systems: tuple[int, ...]
) -> list[SamplingAdvice]:
    """Return advice for each rule's quantity, and for `featured_systems` on each metric that no rule limits."""
    advice_rows = []
    for metric in metrics.values():
        for estimand, rule in _select_estimands(prepared, metric, featured_systems):
            advice = compute_sampling_advice(estimand, prepared.dataset.systems, rule)
            if advice and advice not in advice_rows:
                advice_rows.append(advice)
    return advice_rows


def _select_estimands(
    prepared: PreparedStudy, metric: Statistic, featured_systems: tuple[int, ...]
) -> Iterator[tuple[Estimand, Rule | None]]:
    """Yield each estimand of `metric` with its redacted rule, or with None if the metric has no rule."""
    attributes = prepared.attributes
    rules = [rule for rule in prepared.rules if rule.metric == metric.info.name and not rule.every_case]
    for rule in rules:
        estimand = build_rule_estimand(prepared.dataset, attributes, metric, rule)
        yield estimand, replace(rule, where=attributes.redact_where(rule.where))
    if not rules:
        yield Estimand(metric, featured_systems, prepared.counted_items, {}), None
