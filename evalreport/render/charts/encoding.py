"""The visual encoding of scores, differences and rules: colours, markers, labels and the legend."""

from collections.abc import Sequence
from typing import NamedTuple

from evalreport.numerals import format_count, format_filter
from evalreport.render import rule_estimates
from evalreport.render.charts.axis import DECIMAL, PERCENT, PERCENTAGE_POINTS, RATIO, Notation, compute_bounds
from evalreport.render.charts.chart import Chart
from evalreport.render.charts.drawing import BLUE, GREY, ORANGE, TEXT_COLOUR, LegendEntry, Marker
from evalreport.render.charts.rows import Guides, IntervalRow, Limit, Panel, build_interval_chart
from evalreport.render.view import FindingsView
from evalreport.schema.findings import Difference, RuleResult, Score


class MarkerStyle(NamedTuple):
    colour: str
    marker: Marker


# The marker shape repeats what the colour shows, for colour-blind readers and greyscale print.
_GOOD_STYLE = MarkerStyle(BLUE, "diamond")
_BAD_STYLE = MarkerStyle(ORANGE, "diamond")
_UNDIRECTED_STYLE = MarkerStyle(TEXT_COLOUR, "diamond")
_INCONCLUSIVE_STYLE = MarkerStyle(GREY, "dot")

# Keyed by a rule's outcome or a difference's flag. The flag is empty if the difference is not significant.
MARKER_STYLES = {
    "pass": _GOOD_STYLE,
    "fail": _BAD_STYLE,
    "inconclusive": _INCONCLUSIVE_STYLE,
    "better": _GOOD_STYLE,
    "worse": _BAD_STYLE,
    "higher": _UNDIRECTED_STYLE,
    "lower": _UNDIRECTED_STYLE,
    "": _INCONCLUSIVE_STYLE,
}
# For each rule outcome, the row's status and its legend label.
_OUTCOME_LABELS = {
    "pass": ("passes", "rule passes"),
    "fail": ("fails", "rule fails"),
    "inconclusive": ("unsettled", "rule not settled"),
}


def get_metric_notation(view: FindingsView, metric: str, is_difference: bool = False) -> Notation:
    if not view.is_percent(metric):
        return DECIMAL
    return PERCENTAGE_POINTS if is_difference else PERCENT


def get_rule_notation(view: FindingsView, rule: RuleResult) -> Notation:
    return RATIO if rule.relative else get_metric_notation(view, rule.metric, rule.paired)


def is_score_rule(rule: RuleResult) -> bool:
    """Return whether the rule limits one system's score, rather than a difference or a ratio."""
    return rule.kind in ("at_least", "at_most")


def build_limit(view: FindingsView, rule: RuleResult, on_shared_axis: bool = False) -> Limit:
    """Return the rule's limit line.

    On a shared axis, a filtered rule's line also crosses rows that the rule does not apply to. It then names the
    filter and shades neither side.
    """
    value = rule.limit or 0.0
    label = f"limit {get_rule_notation(view, rule).format_value(value)}"
    if on_shared_axis and rule.where:
        return Limit(value, f"{label} for {format_filter(rule.where)}")
    return Limit(value, label, "below" if rule.kind.endswith("at_least") else "above")


def format_rule_label(rule: RuleResult, subject: str) -> str:
    """Return `subject` with the rule's qualifiers, as in "its rule, as a ratio, split = holdout"."""
    parts = [subject, "as a ratio" if rule.relative else "", format_filter(rule.where)]
    return ", ".join(filter(None, parts))


def format_rule_name(view: FindingsView, rule: RuleResult) -> str:
    """Return a label that identifies the rule without context, as in "accuracy, change, split = holdout"."""
    metric_name = view.format_metric_name(rule.metric)
    return format_rule_label(rule, f"{metric_name}, change" if rule.paired else metric_name)


def format_sample_size(result: Score | Difference | RuleResult) -> str:
    """Return the case count, or the count of missing cases if there are any."""
    if result.missing:
        return f"{result.missing:,} of {result.expected:,} missing"
    return format_count(result.n, "case")


def build_estimate_row(view: FindingsView, result: Score | Difference, label: str) -> IntervalRow:
    row = IntervalRow(label, result.estimate, result.low, result.high, _format_value(view, result), note=result.note)
    if isinstance(result, Score):
        return row
    flag = view.get_flag(result)
    withheld_flag_reason = view.explain_withheld_flag(result)
    style = MARKER_STYLES[flag]
    return row._replace(
        colour=style.colour,
        marker=style.marker,
        status=flag or ("may be chance" if withheld_flag_reason else ""),
        legend_label=f"clearly {flag}" if flag else "no clear change",
        withheld_flag_reason=withheld_flag_reason,
    )


def _format_value(view: FindingsView, result: Score | Difference) -> str:
    """Return the estimate with its interval, omitting a zero-width bootstrap interval, which would imply certainty."""
    has_zero_width = result.low is not None and result.low == result.high
    if not (result.method == "percentile" and result.note and has_zero_width):
        return view.format_estimate_with_interval(result)
    if isinstance(result, Score) and result.total is not None:
        return f"{view.format_estimate(result)} ({result.total:,} of {result.n:,})"
    return f"{view.format_estimate(result)} (no spread)"


def build_rule_row(view: FindingsView, rule: RuleResult, label: str) -> IntervalRow:
    """Return a row with the interval that decided the rule and the rule's limit, on an independent scale."""
    limits = [build_limit(view, rule)]
    if not is_score_rule(rule):
        guides = Guides(1.0 if rule.relative else 0.0, limits)
    elif view.metrics[rule.metric].scale is None:
        # The axis of an unbounded metric includes 0, so that lengths are proportional to values.
        guides = Guides(None, limits, compute_bounds([0, rule.estimate, rule.low, rule.high, rule.limit]))
    else:
        guides = Guides(None, limits)
    style = MARKER_STYLES[rule.outcome]
    status, legend_label = _OUTCOME_LABELS[rule.outcome]
    return IntervalRow(
        label,
        rule.estimate,
        rule.low,
        rule.high,
        rule_estimates.build_rule_estimate_cell(view, rule).full_text,
        colour=style.colour,
        marker=style.marker,
        status=status,
        legend_label=legend_label,
        guides=guides,
    )


def build_chart_with_legend(view: FindingsView, name: str, panels: Sequence[Panel]) -> Chart:
    """Return an interval chart whose legend lists only the styles that `panels` use."""
    rows = [row for panel in panels for row in panel.rows]
    interval_label = f"{view.level_text} interval"
    if view.rule_view.level_text != view.level_text:
        interval_label += f" ({view.rule_view.level_text} for a rule)"
    legend = [LegendEntry("line", GREY, interval_label)]
    for style in (_GOOD_STYLE, _BAD_STYLE, _UNDIRECTED_STYLE, _INCONCLUSIVE_STYLE):
        if labels := {row.legend_label for row in rows if (row.colour, row.marker) == style}:
            legend.append(LegendEntry(style.marker, style.colour, ", or ".join(sorted(labels))))
    all_guides = [panel.guides for panel in panels] + [row.guides for row in rows if row.guides]
    if any(limit.failing_side for guides in all_guides for limit in guides.limits):
        legend.append(LegendEntry("area", ORANGE, "past the limit"))
    reasons = dict.fromkeys(row.withheld_flag_reason for row in rows if row.withheld_flag_reason)
    note = f"An interval misses 0 without a flag: {'; or '.join(reasons)}." if reasons else ""
    return build_interval_chart(f"{name}, with {view.level_text} intervals.", panels, legend, note)
