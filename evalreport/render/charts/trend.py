"""The trend chart: a metric's score in each run, with the segments between its change points."""

from collections.abc import Mapping, Sequence

from evalreport.render.charts.axis import Axis, Tick, build_linear_axis, compute_bounds
from evalreport.render.charts.chart import Chart
from evalreport.render.charts.drawing import GREY, ORANGE, TEXT_COLOUR, Box, Drawing, LegendEntry, Plot, Text
from evalreport.render.charts.encoding import (
    MARKER_STYLES,
    MarkerStyle,
    build_limit,
    get_metric_notation,
    is_score_rule,
)
from evalreport.render.charts.text_layout import (
    LINE_HEIGHT,
    MAX_NAME_LENGTH,
    SMALL_FONT_SIZE,
    abbreviate_names,
    measure_max_width,
    wrap_text,
)
from evalreport.render.escape import truncate_middle
from evalreport.render.view import FindingsView, has_weak_evidence
from evalreport.schema.findings import Score
from evalreport.schema.trend import ChangePoint, Segment

_PLOT_HEIGHT = 190
_MAX_LABEL_WIDTH = 150
_MAX_DESCRIBED_RUNS = 12
_MAX_LABELLED_RUNS = 6
# With fewer pixels per run than these, only flagged runs get a marker, and labels are thinned rather than wrapped.
_MIN_MARKER_SPACING = 9
_MIN_WRAPPED_LABEL_SPACING = 84


def build_trend_chart(view: FindingsView, metric: str) -> Chart:
    scores = view.get_scores(metric)
    runs = [score.system for score in scores]
    steps = sorted(view.get_differences(metric), key=lambda step: -abs(step.estimate or 0))
    # Each run that differs significantly from the previous one, largest step first.
    flags = {step.candidate: flag for step in steps if (flag := view.get_flag(step))}
    change_points = view.get_change_points(metric)
    segmentation = view.get_segmentation(metric)
    segments = segmentation.segments if segmentation and change_points else []
    largest_change_points = sorted(change_points, key=lambda row: -abs(row.estimate))
    highlighted_runs = list(dict.fromkeys([*(row.since for row in largest_change_points), *flags]))
    limits = [
        build_limit(view, rule) for rule in view.get_limit_rules(metric) if is_score_rule(rule) and not rule.where
    ]

    def populate_drawing(drawing: Drawing) -> None:
        drawing.add_title(f"{view.format_metric_name(metric)}, by run")
        values = [value for score in scores for value in (score.estimate, score.low, score.high)]
        values += [limit.value for limit in limits]
        values += [segment.estimate for segment in segments]
        y_bounds = compute_bounds(values, margin=0.14)
        notation = get_metric_notation(view, metric)
        y_axis = build_linear_axis(y_bounds, _PLOT_HEIGHT, notation, view.metrics[metric].scale, vertical=True)
        box = drawing.compute_plot_box(y_axis, _PLOT_HEIGHT, right_margin=2)
        x_axis = Axis(-0.6, len(runs) - 0.4, [Tick(index, "") for index in range(len(runs))])
        plot = drawing.add_plot(box, x_axis, y_axis)

        legend = [LegendEntry("line", GREY, f"{view.level_text} interval")]
        for limit in limits:
            plot.add_reference_line(limit.value, ORANGE)
            legend.append(LegendEntry("dashes", ORANGE, limit.label))
        labels, abbreviation_note = abbreviate_names(runs, min(box.width / len(runs), _MAX_LABEL_WIDTH), ellipsis="")
        if segments:
            legend += _draw_segments(view, plot, segments, change_points, labels)
        legend += _draw_scores(plot, scores, flags)

        highlighted_indices = [runs.index(run) for run in highlighted_runs]
        for index in highlighted_indices[:_MAX_LABELLED_RUNS]:
            score = scores[index]
            text = f"{labels[score.system]}: {view.format_estimate(score)}"
            lines = wrap_text(text, _MAX_LABEL_WIDTH, SMALL_FONT_SIZE)
            if score.estimate is not None and (label := plot.allocate_label((index, score.estimate), lines)):
                drawing.texts.append(label)
        _draw_run_labels(drawing, plot, [labels[run] for run in runs], highlighted_indices)
        drawing.add_legend(legend)
        drawing.add_note(abbreviation_note)

    described_runs = {*runs[-_MAX_DESCRIBED_RUNS:], *highlighted_runs[:_MAX_DESCRIBED_RUNS]}
    summaries = "; ".join(_describe_run(view, score, flags) for score in scores if score.system in described_runs)
    description = f"{view.format_metric_name(metric)} by run, with {view.level_text} intervals: {summaries}."
    for change_point in change_points[-_MAX_DESCRIBED_RUNS:]:
        direction = view.get_direction_label(metric, change_point.estimate)
        description += f" The level is {direction} since {truncate_middle(change_point.since, MAX_NAME_LENGTH)}."
    return Chart(description, populate_drawing)


def _describe_run(view: FindingsView, score: Score, flags: Mapping[str, str]) -> str:
    name = truncate_middle(score.system, MAX_NAME_LENGTH)
    return f"{name} {view.format_estimate_with_interval(score)} {flags.get(score.system, '')}".strip()


def _draw_segments(
    view: FindingsView,
    plot: Plot,
    segments: Sequence[Segment],
    change_points: Sequence[ChangePoint],
    labels: Mapping[str, str],
) -> list[LegendEntry]:
    """Draw each segment's level, shade it by the direction of its change point, and return the legend entries."""
    runs = view.findings.systems
    legend = []
    for segment, change_point in zip(segments, [None, *change_points], strict=True):
        left, right = runs.index(segment.first) - 0.5, runs.index(segment.last) + 0.5
        colour = GREY
        if change_point:
            direction = view.get_direction_label(change_point.metric, change_point.estimate)
            colour = MARKER_STYLES[direction].colour
            area = Box(left, plot.y_axis.low, right, plot.y_axis.high)
            plot.add_shape("area", area.corners, colour, opacity=0.08)
            plot.add_shape("line", [(left, area.top), (left, area.bottom)], colour, line_width=1, opacity=0.5)
            reference = f"since {labels[segment.first]}" if len(change_points) == 1 else "than the segment before"
            legend.append(LegendEntry("area", colour, f"{direction} {reference}"))
        if segment.estimate is not None:
            level = [(left, segment.estimate), (right, segment.estimate)]
            plot.add_shape("line", level, colour, line_width=5, opacity=0.5)
            plot.add_obstacle(level)
    return [*legend, LegendEntry("area", GREY, "level of a segment")]


def _draw_scores(plot: Plot, scores: Sequence[Score], flags: Mapping[str, str]) -> list[LegendEntry]:
    """Draw each run's estimate and confidence interval, and return the legend entries."""
    points = [(index, score.estimate) for index, score in enumerate(scores) if score.estimate is not None]
    if points:
        plot.add_shape("line", points, GREY, line_width=1)
        plot.add_obstacle(points, padding=0)
    is_dense = plot.box.width / len(scores) < _MIN_MARKER_SPACING
    legend = []
    for index, estimate in points:
        score = scores[index]
        flag = flags.get(score.system)
        if flag:
            style = MARKER_STYLES[flag]
            legend.append(LegendEntry(style.marker, style.colour, f"{flag} than the run before"))
        elif has_weak_evidence(score) and not is_dense:
            style = MarkerStyle(TEXT_COLOUR, "ring")
            legend.append(LegendEntry(style.marker, style.colour, "little evidence"))
        else:
            style = MarkerStyle(TEXT_COLOUR, "dot")
        error_bar = [(index, estimate if value is None else value) for value in (score.low, score.high)]
        plot.add_shape("segments", error_bar, style.colour, line_width=1 if is_dense else 2, opacity=1 if flag else 0.5)
        plot.add_obstacle(error_bar)
        if flag or not is_dense:
            plot.add_shape(style.marker, [(index, estimate)], style.colour)
    return legend


def _draw_run_labels(drawing: Drawing, plot: Plot, labels: Sequence[str], highlighted_indices: Sequence[int]) -> None:
    """Label as many runs as fit below the x axis, and keep the ticks of those runs only."""
    run_spacing = plot.box.width / len(labels)
    label_width: float = _MAX_LABEL_WIDTH
    if run_spacing >= _MIN_WRAPPED_LABEL_SPACING:
        label_width = min(run_spacing - 8, _MAX_LABEL_WIDTH)
    wrapped_labels = [wrap_text(label, label_width, SMALL_FONT_SIZE) for label in labels]
    widths = [measure_max_width(lines, SMALL_FONT_SIZE) for lines in wrapped_labels]
    stride = int((max(widths) + 8) // run_spacing) + 1

    last_index = len(labels) - 1
    priority_order = [*highlighted_indices[:1], last_index, 0, *highlighted_indices, *range(0, len(labels), stride)]
    label_boxes: list[Box] = []
    ticks = []
    for index in dict.fromkeys(priority_order):
        half_width = widths[index] / 2
        x = min(max(plot.to_pixel_x(index), half_width), drawing.width - half_width)
        box = Box(x - half_width - 3, 0, x + half_width + 3, 1)
        if any(map(box.has_overlap, label_boxes)):
            continue
        label_boxes.append(box)
        ticks.append(Tick(index, ""))
        lines = wrapped_labels[index]
        drawing.texts.append(Text(x, plot.box.bottom + 14, lines, "middle", small=True, role="name"))
        drawing.height = max(drawing.height, plot.box.bottom + 10 + len(lines) * LINE_HEIGHT)
    plot.x_axis = plot.x_axis._replace(ticks=sorted(ticks))
