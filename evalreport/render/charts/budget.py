"""The sequential testing chart: each rule's repeated confidence intervals against the number of cases."""

from evalreport.numerals import format_count
from evalreport.render import rule_estimates
from evalreport.render.charts.axis import build_linear_axis, compute_bounds
from evalreport.render.charts.chart import LAYOUT_WIDTHS, Chart
from evalreport.render.charts.drawing import GREY, ORANGE, TEXT_COLOUR, Box, Drawing, LegendEntry
from evalreport.render.charts.encoding import MARKER_STYLES, build_limit, format_rule_name, get_rule_notation
from evalreport.render.view import FindingsView
from evalreport.schema.budget import Progress
from evalreport.schema.findings import RuleResult

_MAX_RULES = 4
_PLOT_HEIGHT = 150


def build_budget_chart(view: FindingsView) -> Chart | None:
    """Return one plot for each rule with a limit and interim looks, passing rules last, or None if there is none."""
    rules = [
        (rule, rule.progress) for rule in view.rules if rule.limit is not None and rule.progress and rule.progress.looks
    ]
    if not rules:
        return None
    omitted_count = len(rules) - _MAX_RULES
    rules = sorted(rules, key=lambda pair: pair[0].outcome == "pass")[:_MAX_RULES]

    def populate_drawing(drawing: Drawing) -> None:
        legend = []
        for rule, progress in rules:
            drawing.add_panel_gap()
            drawing.add_title(f"{format_rule_name(view, rule)}: against the {build_limit(view, rule).label}")
            legend += _draw_looks(view, drawing, rule, progress)
        drawing.add_legend(legend)
        if omitted_count > 0:
            drawing.add_note(f"Not drawn: {format_count(omitted_count, 'more rule')}.")

    sentences = [f"The {view.rule_view.level_text} interval as cases came in."]
    for rule, progress in rules:
        estimate_text, interval_text = rule_estimates.build_rule_estimate_cell(view, rule)[:2]
        sentences.append(
            f"{format_rule_name(view, rule)}, after {progress.cases:,} of {progress.most:,} cases: "
            f"{estimate_text} {interval_text}, against the {build_limit(view, rule).label}."
        )
    return Chart(" ".join(sentences), populate_drawing, LAYOUT_WIDTHS["medium"])


def _draw_looks(view: FindingsView, drawing: Drawing, rule: RuleResult, progress: Progress) -> list[LegendEntry]:
    """Add the plot of one rule, and return its legend entries."""
    looks = progress.looks
    limit = build_limit(view, rule)
    # The earliest intervals are wide enough to compress the others, so they do not determine the axis range.
    later_looks = [look for look in looks if look.cases * 4 >= looks[-1].cases]
    values = [value for look in later_looks for value in (look.estimate, look.low, look.high, look.safe_bound)]
    y_bounds = compute_bounds([*values, limit.value], margin=0.15)
    y_axis = build_linear_axis(y_bounds, _PLOT_HEIGHT, get_rule_notation(view, rule), vertical=True)
    box = drawing.compute_plot_box(y_axis, _PLOT_HEIGHT, right_margin=22)
    x_axis = build_linear_axis((0, max(progress.most, looks[-1].cases, 12)), box.width)
    x_label = f"cases: {progress.cases:,} so far, of a budget of {progress.most:,}"
    plot = drawing.add_plot(box, x_axis, y_axis, x_label=x_label)

    edge_y = y_axis.low if limit.failing_side == "below" else y_axis.high
    plot.add_shape("area", Box(x_axis.low, edge_y, x_axis.high, limit.value).corners, ORANGE, opacity=0.08)
    lower_points = [(look.cases, y_axis.low if look.low is None else y_axis.clip(look.low)) for look in looks]
    upper_points = [(look.cases, y_axis.high if look.high is None else y_axis.clip(look.high)) for look in looks]
    plot.add_shape("area", [*lower_points, *reversed(upper_points)], GREY, opacity=0.3)
    plot.add_reference_line(limit.value, ORANGE)
    legend = [
        LegendEntry("line", TEXT_COLOUR, "estimate"),
        LegendEntry("area", GREY, f"{view.rule_view.level_text} interval"),
    ]

    if any(look.safe_bound not in (None, look.low, look.high) for look in looks):
        bound_points = [(look.cases, y_axis.clip(look.safe_bound)) for look in looks if look.safe_bound is not None]
        plot.add_shape("dashes", bound_points)
        legend.append(LegendEntry("dashes", TEXT_COLOUR, "what must clear the limit"))

    estimate_points = [(look.cases, y_axis.clip(look.estimate)) for look in looks if look.estimate is not None]
    style = MARKER_STYLES[rule.outcome]
    plot.add_shape("line", estimate_points, line_width=1.6)
    plot.add_shape("segments", [lower_points[-1], upper_points[-1]], style.colour, line_width=2.4)
    plot.add_shape(style.marker, estimate_points[-1:], style.colour)
    return [*legend, LegendEntry("area", ORANGE, "past the limit")]
