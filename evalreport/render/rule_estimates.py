"""Formats the estimate that decided a rule, for both tables and charts."""

from evalreport.numerals import format_signed, span
from evalreport.render.table import Cell
from evalreport.render.view import FindingsView
from evalreport.schema.findings import RuleResult


def build_rule_estimate_cell(view: FindingsView, rule: RuleResult) -> Cell:
    """Return the estimate and interval that decided the rule, or the pass count of an `every_case` rule."""
    if rule.limit is None:
        return Cell(f"{rule.expected - rule.failed:,} of {rule.expected:,} passed")
    if rule.estimate is None:
        return Cell("no value")
    if rule.relative:
        landmarks = (0, round(_convert_to_percent_change(rule.limit), 10))
        low = None if rule.low is None else _convert_to_percent_change(rule.low)
        high = None if rule.high is None else _convert_to_percent_change(rule.high)
        estimate = f"{format_signed(_convert_to_percent_change(rule.estimate), 1, landmarks)}%"
        interval = span(low, high, 1, landmarks)
    else:
        estimate = view.format_value(rule.metric, rule.estimate, difference=rule.paired, landmarks=[rule.limit])
        interval = view.format_limits(rule.metric, rule.low, rule.high, landmarks=[rule.limit])
    return Cell(estimate, interval, detail_is_interval=True)


def _convert_to_percent_change(ratio: float) -> float:
    return 100 * (ratio - 1)
