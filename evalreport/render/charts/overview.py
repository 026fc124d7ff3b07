"""Overview charts, which show every metric at once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from evalreport.render.charts.chart import Chart
from evalreport.render.charts.encoding import (
    build_chart_with_legend,
    build_estimate_row,
    build_rule_row,
    format_rule_label,
    format_rule_name,
    is_score_rule,
)
from evalreport.render.charts.forest import build_score_panel
from evalreport.render.charts.rows import Guides, IntervalRow, Panel
from evalreport.render.view import FindingsView
from evalreport.schema.findings import Difference, RuleResult

_AXIS_PADDING_FACTOR = 1.08


def build_score_overview(view: FindingsView) -> Chart:
    """Return one panel of scores for each metric."""
    panels = [build_score_panel(view, metric.name) for metric in view.findings.metrics]
    return build_chart_with_legend(view, "Scores", panels)


def build_pair_overview(view: FindingsView) -> Chart:
    """Return each metric's difference with the rules that limit it, followed by the rules on the candidate's score."""
    findings = view.findings
    # Metrics with the same scale share an axis range, so that their interval lengths are comparable.
    keyed_rows = [
        (metric.scale or metric.name, row)
        for metric in findings.metrics
        for row in _build_metric_rows(view, metric.name)
    ]
    score_rule_rows = [
        build_rule_row(view, rule, format_rule_name(view, rule)) for rule in view.rules if is_score_rule(rule)
    ]
    panels = [
        Panel(f"{findings.candidate} minus {findings.baseline}", _set_symmetric_bounds(keyed_rows), Guides(0)),
        Panel(f"{findings.candidate} alone, against its limits", score_rule_rows),
    ]
    return build_chart_with_legend(view, "Overview", panels)


def _build_metric_rows(view: FindingsView, metric: str) -> list[IntervalRow]:
    """Return the metric's difference, followed by an indented row for each rule that has a different interval."""
    rules = [rule for rule in view.rules if rule.metric == metric and (rule.paired or rule.relative)]
    rows = []
    for difference in view.get_differences(metric):
        rule = next((rule for rule in rules if rule.paired and not rule.where), None)
        if rule and (rule.estimate, rule.low, rule.high) == (difference.estimate, difference.low, difference.high):
            rules.remove(rule)
            rows.append(_build_difference_row(view, difference, rule))
        else:
            rows.append(_build_difference_row(view, difference))
    for rule in rules:
        rows.append(build_rule_row(view, rule, format_rule_label(rule, "its rule"))._replace(indented=True))
    return rows


def _build_difference_row(view: FindingsView, difference: Difference, rule: RuleResult | None = None) -> IntervalRow:
    """Return the difference's row, merged with that of `rule`, which must have the same interval."""
    label = view.format_metric_name(difference.metric)
    detail = " → ".join(view.format_estimate(score) for score in view.get_common_case_scores(difference))
    row = build_estimate_row(view, difference, label)._replace(detail=detail, guides=Guides(0))
    if not row.status and difference.significant is False:
        row = row._replace(status="no clear change")
    if rule is None:
        return row
    rule_row = build_rule_row(view, rule, label)._replace(detail=detail)
    if not view.get_flag(difference):
        return rule_row
    status = f"{row.status}, {rule_row.status}"
    return row._replace(status=status, guides=rule_row.guides, value_text=rule_row.value_text)


def _set_symmetric_bounds(keyed_rows: Sequence[tuple[Hashable, IntervalRow]]) -> list[IntervalRow]:
    """Return the rows with axis bounds centred on the null value, equal for rows with the same key and null value."""
    max_distances: dict[Hashable, float] = defaultdict(float)
    for key, row in keyed_rows:
        guides = row.guides or Guides()
        centre = guides.null_value or 0
        for value in (row.estimate, row.low, row.high, *(limit.value for limit in guides.limits)):
            if value is not None:
                max_distances[key, centre] = max(max_distances[key, centre], abs(value - centre))
    rows = []
    for key, row in keyed_rows:
        guides = row.guides or Guides()
        centre = guides.null_value or 0
        half_width = _AXIS_PADDING_FACTOR * max_distances[key, centre] or 1
        rows.append(row._replace(guides=guides._replace(bounds=(centre - half_width, centre + half_width))))
    return rows
