"""The scatter plot of the primary metric against cost, which highlights the Pareto frontier."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalreport.render.charts.axis import Axis, build_linear_axis, build_log_axis, compute_bounds
from evalreport.render.charts.chart import Chart
from evalreport.render.charts.drawing import BLUE, GREY, ORANGE, Drawing, LegendEntry, Plot, Point, Shape, Text
from evalreport.render.charts.encoding import get_metric_notation
from evalreport.render.charts.text_layout import (
    LINE_HEIGHT,
    MAX_NAME_LENGTH,
    SMALL_FONT_SIZE,
    abbreviate_names,
    measure_max_width,
    wrap_text,
)
from evalreport.render.escape import truncate_middle
from evalreport.render.view import FindingsView
from evalreport.schema.findings import MetricInfo, Score

_MAX_DESCRIBED_SYSTEMS = 12
_MAX_INLINE_LABELS = 12
_MIN_PLOT_HEIGHT = 300
_MAX_LINEAR_COST_RATIO = 20


@dataclass(frozen=True)
class _SystemResult:
    score: Score
    cost: Score

    @property
    def point(self) -> Point:
        return self.cost.estimate or 0.0, self.score.estimate or 0.0


def build_cost_chart(view: FindingsView) -> Chart | None:
    """Return the chart, or None if no system has both a primary score and a cost."""
    cost_metric = _select_cost_metric(view)
    if cost_metric is None:
        return None
    costs = {cost.system: cost for cost in view.get_scores(cost_metric.name) if cost.estimate is not None}
    results = [
        _SystemResult(score, costs[score.system])
        for score in view.get_scores(view.primary_metric.name)
        if score.estimate is not None and score.system in costs
    ]
    if not results:
        return None
    cost_name = view.format_metric_name(cost_metric.name)
    title = f"{view.format_metric_name(view.primary_metric.name)} against {cost_name}"

    def populate_drawing(drawing: Drawing) -> None:
        drawing.add_title(title)
        # A trial layout on a scratch drawing shows whether every label fits next to its point.
        scratch_drawing = Drawing(drawing.width, drawing.height)
        inline_labels = len(results) <= _MAX_INLINE_LABELS and _try_draw_scatter(
            view, scratch_drawing, results, cost_name, inline_labels=True
        )
        _try_draw_scatter(view, drawing, results, cost_name, inline_labels)

    summaries = [
        f"{truncate_middle(result.score.system, MAX_NAME_LENGTH)} {view.format_estimate_with_interval(result.score)} "
        f"at {view.format_estimate_with_interval(result.cost)}"
        for result in results[:_MAX_DESCRIBED_SYSTEMS]
    ]
    return Chart(f"{title}, with {view.level_text} intervals: {'; '.join(summaries)}.", populate_drawing)


def _select_cost_metric(view: FindingsView) -> MetricInfo | None:
    """Return the first secondary metric that is unbounded and better when lower, preferring one named as a cost."""
    candidates = [metric for metric in view.findings.metrics[1:] if metric.better == "lower" and metric.scale is None]
    if view.selection and view.selection.candidates:
        # A rule on a mean cost needs a scale, so a selection also accepts a bounded metric.
        lower_is_better = [metric for metric in view.findings.metrics[1:] if metric.better == "lower"]
        objective = [metric for metric in lower_is_better if metric.name == view.selection.metric]
        candidates = objective or lower_is_better
    for metric in candidates:
        if "cost" in f"{metric.name} {metric.column}".lower():
            return metric
    return candidates[0] if candidates else None


def _find_pareto_frontier(points: Sequence[Point], direction_sign: int) -> list[Point]:
    """Return the (cost, score) points that no other point dominates. `direction_sign` is -1 if lower is better."""

    def is_dominated(cost: float, score: float) -> bool:
        return any(
            other_cost <= cost and direction_sign * other_score >= direction_sign * score
            for other_cost, other_score in points
            if (other_cost, other_score) != (cost, score)
        )

    return [point for point in points if not is_dominated(*point)]


def _try_draw_scatter(
    view: FindingsView, drawing: Drawing, results: Sequence[_SystemResult], cost_name: str, inline_labels: bool
) -> bool:
    """Draw the plot, with labels next to their points if `inline_labels`, or else in a column on the right.

    Return False, leaving `drawing` incomplete, if an inline label does not fit.
    """
    metric = view.primary_metric
    label_width = drawing.width * (0.3 if inline_labels and drawing.width > 500 else 0.42)
    systems = [result.score.system for result in results]
    labels, abbreviation_note = abbreviate_names(systems, label_width)
    wrapped_labels = [wrap_text(labels[system], label_width, SMALL_FONT_SIZE) for system in systems]
    height: float = _MIN_PLOT_HEIGHT
    right_margin: float = 16
    if not inline_labels:
        height = max(height, sum(map(_measure_label_height, wrapped_labels)))
        right_margin = max(measure_max_width(lines, SMALL_FONT_SIZE) for lines in wrapped_labels) + 12

    y_bounds = compute_bounds(value for result in results for value in _get_confidence_limits(result.score))
    y_axis = build_linear_axis(y_bounds, height, get_metric_notation(view, metric.name), metric.scale, vertical=True)
    box = drawing.compute_plot_box(y_axis, height, right_margin)
    x_axis = _build_cost_axis(results, box.width)
    x_label = f"{cost_name}, log scale" if x_axis.is_log else cost_name
    plot = drawing.add_plot(box, x_axis, y_axis, "y" if inline_labels else None, x_label)

    for result in results:
        _draw_error_bars(plot, result)
    points = [result.point for result in results]
    frontier = _find_pareto_frontier(points, view.get_direction_sign(metric.name)) if metric.better else []
    frontier_label, selected_points = "no other is both as good and as cheap", []
    if view.selection and view.selection.candidates:
        point_by_system = dict(zip(systems, points, strict=True))
        rows = [row for row in view.selection.candidates if row.system in point_by_system]
        frontier_label = "not dominated, and fails no rule"
        frontier = [
            point_by_system[row.system]
            for row in rows
            if row.status in ("pass", "inconclusive") and not row.dominated_by
        ]
        selected_points = [point_by_system[row.system] for row in rows if row.status == "selected"]
    plot.add_shape("dot", [point for point in points if point not in frontier + selected_points], GREY)
    plot.add_shape("diamond", frontier, BLUE)
    if selected_points:
        plot.add_shape("ring", selected_points, ORANGE)

    if inline_labels:
        for point, lines in zip(points, wrapped_labels, strict=True):
            label = plot.allocate_label(point, lines)
            if label is None:
                return False
            drawing.texts.append(label)
    else:
        _draw_label_column(drawing, plot, points, wrapped_labels)

    legend = [LegendEntry("line", GREY, f"{view.level_text} intervals")]
    if frontier:
        legend.append(LegendEntry("diamond", BLUE, frontier_label))
    if selected_points:
        legend.append(LegendEntry("ring", ORANGE, "selected"))
    if view.selection and view.selection.candidates:
        legend.append(LegendEntry("dot", GREY, "dominated, fails a rule, or is the baseline"))
    drawing.add_legend(legend)
    drawing.add_note(abbreviation_note)
    return True


def _build_cost_axis(results: Sequence[_SystemResult], length: float) -> Axis:
    costs = [result.point[0] for result in results]
    if min(costs) > 0 and max(costs) > _MAX_LINEAR_COST_RATIO * min(costs):
        return build_log_axis(costs, length)
    bounds = compute_bounds(value for result in results for value in _get_confidence_limits(result.cost))
    return build_linear_axis(bounds, length)


def _draw_error_bars(plot: Plot, result: _SystemResult) -> None:
    x, y = result.point
    horizontal_bar = [(plot.x_axis.clip(value), y) for value in _get_confidence_limits(result.cost)]
    vertical_bar = [(x, value) for value in _get_confidence_limits(result.score)]
    plot.add_shape("segments", horizontal_bar + vertical_bar, GREY, opacity=0.7)
    plot.add_obstacle([result.point], padding=5)
    plot.add_obstacle(vertical_bar, padding=1)


def _get_confidence_limits(score: Score) -> tuple[float, float]:
    """Return the lower and upper confidence limits, with the estimate in place of an unbounded one."""
    estimate = score.estimate or 0.0
    return estimate if score.low is None else score.low, estimate if score.high is None else score.high


def _measure_label_height(lines: Sequence[str]) -> float:
    """Return a label's height including the gap below it, which is larger for a wrapped label."""
    return len(lines) * LINE_HEIGHT + (6 if len(lines) > 1 else 1)


def _draw_label_column(
    drawing: Drawing, plot: Plot, points: Sequence[Point], wrapped_labels: Sequence[list[str]]
) -> None:
    """Draw each label right of the plot, as close to its point's height as possible, with a leader line."""
    entries = sorted(zip(map(plot.to_pixels, points), wrapped_labels, strict=True), key=lambda entry: entry[0][1])
    min_top = plot.box.top
    remaining_height = sum(map(_measure_label_height, wrapped_labels))
    for (x, y), lines in entries:
        top = min(max(y - LINE_HEIGHT / 2, min_top), plot.box.bottom - remaining_height)
        min_top = top + _measure_label_height(lines)
        remaining_height -= _measure_label_height(lines)
        label_y = top + LINE_HEIGHT / 2
        drawing.shapes.append(Shape("line", [(x, y), (plot.box.right + 6, label_y)], GREY, line_width=0.8, opacity=0.5))
        drawing.texts.append(Text(plot.box.right + 10, label_y, lines, small=True, role="name"))
