"""Charts and tables for lessons.

`values` is a sequence or `{id: value}`, as in `evalreport.bootstrap`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import ceil
from numbers import Real
from string import ascii_uppercase
from typing import Any, Protocol

import numpy as np
lazy from myst_nb import glue  # type: ignore[import-untyped]

from evalreport.bootstrap import (
    Bootstrap,
    Values,
    bootstrap_mean,
    read_clusters,
    read_pairs,
    read_values,
    resample_picks,
)
from evalreport.numerals import choose_decimals, fixed, format_count, format_number, format_signed, percent, span
from evalreport.render.charts.axis import PERCENT, Axis, Tick, build_linear_axis, compute_bounds
from evalreport.render.charts.chart import LAYOUT_WIDTHS, Chart
from evalreport.render.charts.drawing import (
    BLUE,
    GREY,
    ORANGE,
    TEXT_COLOUR,
    Box,
    Drawing,
    LegendEntry,
    Marker,
    Point,
    Shape,
    ShapeKind,
)
from evalreport.render.charts.rows import Guides, IntervalRow, Panel, build_interval_chart
from evalreport.render.escape import truncate_middle
from evalreport.render.exports import Tables
from evalreport.render.records import IntervalText, convert_cells_to_record
from evalreport.render.table import Cell, Table, TableRow
from evalreport.stats.distributions import critical_value
from evalreport.stats.means import compute_mean_interval
from evalreport.stats.types import RESAMPLES, SEED, Floats, Ints, Sample
from evalreport.utils.errors import InputError

__all__ = [
    "coverage_chart",
    "critical_value",
    "interval_chart",
    "line_chart",
    "quote",
    "resample_diagram",
    "resample_histogram",
    "score_interval",
    "table",
    "with_interval",
]

MAX_DIAGRAM_CASES = 10
MAX_DIAGRAM_RESAMPLES = 12
MAX_BARS = 60
MAX_LABELLED_BARS = 10
_MAX_TILE_LABEL_LENGTH = 3
_MAX_DESCRIBED_POINTS = 8
_MAX_MARKED_POINTS = 20
_MAX_CHART_WIDTH = 600
_LINE_STYLES: list[tuple[str, ShapeKind, Marker]] = [
    (BLUE, "line", "dot"),
    (ORANGE, "dashes", "diamond"),
    (GREY, "line", "ring"),
]


class Estimate(Protocol):
    """A point estimate with confidence limits, such as a `Bootstrap` or a row of `Results`."""

    @property
    def estimate(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


def resample_diagram(values: Values, resamples: int = 4, seed: int = SEED) -> Chart:
    """Return a diagram of the cases, and of the cases drawn in the first resamples of `bootstrap_mean`."""
    ids, scores = read_values(values, "values")
    if len(scores) > MAX_DIAGRAM_CASES:
        raise InputError(f"values has {len(scores):,} cases; the diagram shows at most {MAX_DIAGRAM_CASES}")
    if not 1 <= resamples <= MAX_DIAGRAM_RESAMPLES:
        raise InputError(f"resamples is {resamples:,}; it must be from 1 to {MAX_DIAGRAM_RESAMPLES}")

    names = [str(case_id) for case_id in ids]
    has_ids = not isinstance(ids, range)
    # Ids that do not fit in a tile are replaced by letters, which the description maps back to them.
    uses_letters = not has_ids or max(map(len, names)) > _MAX_TILE_LABEL_LENGTH
    labels = list(ascii_uppercase[: len(names)]) if uses_letters else names
    # The first row is the original sample. Each row lists case indices.
    rows = [np.arange(len(scores)), *resample_picks(len(scores), resamples, seed)]
    score_texts = [format_number(float(f"{score:.3g}") if abs(score) < 1000 else round(score)) for score in scores]
    mean_texts = [_format_mean(float(scores[case_indices].mean())) for case_indices in rows]

    def populate_drawing(drawing: Drawing) -> None:
        title_width, mean_width = 84, 50
        tile_spacing = min(62, (drawing.width - title_width - mean_width) / len(scores))
        tile_width = tile_spacing - 3
        right = title_width + tile_spacing * len(scores) + mean_width
        drawing.add_title("Each resample draws with replacement")
        drawing.add_text(right, drawing.height + 8, "mean", "end", small=True)
        drawing.height += 18
        for row_index, case_indices in enumerate(rows):
            top = drawing.height
            drawing.add_text(0, top + 21, f"resample {row_index}" if row_index else "the cases")
            drawing.add_text(right, top + 21, mean_texts[row_index], "end", bold=True)
            for column_index, case_index in enumerate(case_indices):
                left = title_width + column_index * tile_spacing
                colour = ORANGE if scores[case_index] < scores.mean() else BLUE
                tile = Box(left, top, left + tile_width, top + 42)
                drawing.shapes.append(Shape("area", tile.corners, colour, line_width=0, opacity=0.3))
                drawing.add_text(left + tile_width / 2, top + 13, labels[case_index], "middle", bold=True)
                drawing.add_text(left + tile_width / 2, top + 30, score_texts[case_index], "middle")
            drawing.height += 48
            if row_index == 0:
                drawing.shapes.append(Shape("line", [(0, top + 50), (right, top + 50)], GREY, line_width=1))
                drawing.height += 10

    case_descriptions = []
    for label, name, score in zip(labels, names, scores, strict=True):
        id_suffix = f" ({truncate_middle(name, 80)})" if uses_letters and has_ids else ""
        case_descriptions.append(f"{label}{id_suffix} = {format_number(score)}")
    separator = "" if max(map(len, labels)) == 1 else " "
    resample_descriptions = [
        f"{separator.join(labels[index] for index in case_indices)} ({mean_text})"
        for case_indices, mean_text in zip(rows[1:], mean_texts[1:], strict=True)
    ]
    description = (
        f"The cases are {', '.join(case_descriptions)}, with mean {mean_texts[0]}. "
        f"The first resamples, with their means: {', '.join(resample_descriptions)}."
    )
    return Chart(description, populate_drawing, _MAX_CHART_WIDTH)


def resample_histogram(values: Values, resamples: int = RESAMPLES, seed: int = SEED, level: float = 0.95) -> Chart:
    """Return a histogram of the resampled means of `bootstrap_mean`, with the observed mean and the interval."""
    bootstrap = bootstrap_mean(values, resamples, seed, level)
    low, high, means = bootstrap.low, bootstrap.high, bootstrap.resampled
    centres, counts, bin_width = _bin_means(means)
    has_few_means = len(np.unique(means.round(12))) == len(centres) <= MAX_LABELLED_BARS
    has_bar_labels = has_few_means and np.ptp(centres) < bin_width * MAX_LABELLED_BARS
    decimals = choose_decimals(max(abs(low), abs(high)))
    estimate_text = fixed(bootstrap.estimate, decimals)
    interval_text = f"middle {percent(level)}: {span(low, high, decimals)}"

    def populate_drawing(drawing: Drawing) -> None:
        height = 220
        max_count = int(counts.max())
        drawing.add_title(f"How many of {format_count(resamples, 'resample')} gave each mean")
        y_axis = build_linear_axis((0, max_count * 1.3), height, tick_range=(0, max_count * 1.05), vertical=True)
        y_axis = y_axis._replace(ticks=[tick for tick in y_axis.ticks if tick.value.is_integer()])
        box = drawing.compute_plot_box(y_axis, height)
        margin = bin_width * (3 if len(centres) == 1 else 0.7)
        x_axis = build_linear_axis((min(centres[0], low) - margin, max(centres[-1], high) + margin), box.width)
        if has_bar_labels and len(centres) * 44 < drawing.width:
            x_axis = x_axis._replace(ticks=[Tick(centre, _format_mean(centre)) for centre in centres])
        plot = drawing.add_plot(box, x_axis, y_axis, x_label="mean of a resample")
        for centre, count in zip(centres, counts, strict=True):
            bar = Box(centre - bin_width * 0.43, count, centre + bin_width * 0.43, 0)
            plot.add_shape("area", bar.corners, BLUE, opacity=0.75)
            if has_bar_labels:
                x, y = plot.to_pixels((centre, count))
                drawing.add_text(x, y - 9, f"{count:,}", "middle", small=True)
        # The interval is a bracket above the bars, so that it hides none of them.
        tip_y, bracket_y = max_count * 1.17, max_count * 1.24
        plot.add_shape("line", [(low, tip_y), (low, bracket_y), (high, bracket_y), (high, tip_y)])
        plot.add_shape("dot", [(bootstrap.estimate, bracket_y)])
        drawing.add_legend(
            [
                LegendEntry("dot", TEXT_COLOUR, f"observed {estimate_text}"),
                LegendEntry("line", TEXT_COLOUR, interval_text),
            ]
        )

    sentences = [
        f"Histogram of the means of {format_count(resamples, 'resample')} of {format_count(bootstrap.n, 'case')}."
    ]
    if has_few_means:
        bars = [f"{_format_mean(centre)}: {count:,}" for centre, count in zip(centres, counts, strict=True)]
        sentences.append(f"Each mean and its count: {'; '.join(bars)}.")
    else:
        sentences.append(f"They run from {fixed(means.min(), decimals)} to {fixed(means.max(), decimals)}.")
    sentences.append(f"Observed mean {estimate_text}; {interval_text}.")
    if low == high:
        sentences.append("The resamples show no spread, which is not certainty.")
    return Chart(" ".join(sentences), populate_drawing, _MAX_CHART_WIDTH)


def interval_chart(
    title: str, rows: Mapping[str, Estimate | float], zero: bool = False, level: float | None = None
) -> Chart:
    """Return a forest plot of any estimates. A bare number, such as a known true value, has no interval.

    `zero` draws a line at 0 and shows signs. `level` is the confidence level of rows other than bootstraps, which
    record theirs; without it, the chart states no level for those rows.
    """
    if not rows:
        raise InputError("rows is empty; the chart needs at least one row")
    levels = {
        label: row.level if isinstance(row, Bootstrap) else level for label, row in rows.items() if hasattr(row, "low")
    }
    distinct_levels = set(levels.values())
    has_mixed_levels = len(distinct_levels - {None}) > 1
    common_level = next(iter(distinct_levels)) if len(distinct_levels) == 1 else None

    chart_rows = []
    for label, row in rows.items():
        if isinstance(row, Real | float | int):
            chart_rows.append(IntervalRow(label, float(row), None, None, fixed(float(row)), GREY))
        else:
            row_level = levels[label]
            status = percent(row_level) if row_level and has_mixed_levels else ""
            value_text = with_interval(row, sign=zero)
            chart_rows.append(IntervalRow(label, row.estimate, row.low, row.high, value_text, status=status))

    interval_name = f"{percent(common_level)} interval" if common_level else "interval"
    legend = [LegendEntry("line", TEXT_COLOUR, interval_name)] if levels else []
    panel = Panel(title, chart_rows, Guides(0 if zero else None))
    chart = build_interval_chart(f"Forest plot with {interval_name}s.", [panel], legend)
    return replace(chart, max_width=LAYOUT_WIDTHS["medium"])


def coverage_chart(intervals: Mapping[str, Sequence[tuple[float, float]]], truth: float) -> Chart:
    """Return a chart of many studies' `(low, high)` intervals against the true value, with a panel for each key."""
    if not intervals or not all(map(len, intervals.values())):
        raise InputError("intervals must map each name to at least one interval, as (low, high)")
    misses = {name: [not low <= truth <= high for low, high in pairs] for name, pairs in intervals.items()}
    titles = {name: f"{name}: {sum(misses[name]):,} of {len(misses[name]):,} miss" for name in intervals}
    y_bounds = compute_bounds([truth, *(limit for pairs in intervals.values() for pair in pairs for limit in pair)])

    def populate_drawing(drawing: Drawing) -> None:
        height = 120
        y_axis = build_linear_axis(y_bounds, height, vertical=True)
        for name, pairs in intervals.items():
            drawing.add_title(titles[name])
            box = drawing.compute_plot_box(y_axis, height, right_margin=2)
            plot = drawing.add_plot(box, Axis(-1, len(pairs)), y_axis, grid=None)
            plot.add_reference_line(truth, TEXT_COLOUR)
            covering_points: list[Point] = []
            missing_points: list[Point] = []
            for index, (low, high) in enumerate(pairs):
                points = missing_points if misses[name][index] else covering_points
                points += [(index, low), (index, high)]
            plot.add_shape("segments", covering_points, GREY)
            plot.add_shape("segments", missing_points, ORANGE, line_width=3.5)
        drawing.add_legend(
            [
                LegendEntry("dashes", TEXT_COLOUR, f"the truth, {format_number(truth)}"),
                LegendEntry("line", ORANGE, "a miss (thick)"),
            ]
        )

    description = (
        f"One interval for each study, against the true value {format_number(truth)}. {'; '.join(titles.values())}."
    )
    return Chart(description, populate_drawing, _MAX_CHART_WIDTH)


def line_chart(
    title: str,
    sizes: Sequence[float],
    shares: Mapping[str, Sequence[float]],
    target: float | None = None,
    axis: str = "cases",
) -> Chart:
    """Return a chart of up to three series of proportions, such as coverage or power, against sample size.

    `target` is drawn as a dashed line, and `axis` labels the x axis.
    """
    if (
        not 1 <= len(shares) <= len(_LINE_STYLES)
        or not len(sizes)
        or any(len(series) != len(sizes) for series in shares.values())
    ):
        raise InputError(
            f"shares must have 1 to {len(_LINE_STYLES)} series, each with one share for each size; "
            f"sizes has length {len(sizes):,}, and the series have lengths {list(map(len, shares.values()))}"
        )

    def populate_drawing(drawing: Drawing) -> None:
        height = 210
        drawing.add_title(title)
        max_value = max(target or 0, *(value for series in shares.values() for value in series))
        y_axis = build_linear_axis((0, 1.05 * max_value or 1), height, PERCENT, vertical=True)
        box = drawing.compute_plot_box(y_axis, height)
        x_axis = build_linear_axis(compute_bounds(sizes, margin=0.04), box.width)
        plot = drawing.add_plot(box, x_axis, y_axis, x_label=axis)
        if target is not None:
            plot.add_reference_line(target, TEXT_COLOUR)
        has_markers = len(sizes) <= _MAX_MARKED_POINTS
        legend = []
        for (name, series), (colour, line_kind, marker) in zip(shares.items(), _LINE_STYLES, strict=False):
            points = list(zip(sizes, series, strict=True))
            plot.add_shape(line_kind, points, colour, line_width=2)
            if has_markers:
                plot.add_shape(marker, points, colour)
            legend.append(LegendEntry(marker if has_markers else line_kind, colour, name))
        if target is not None:
            legend.append(LegendEntry("dashes", TEXT_COLOUR, percent(target)))
        drawing.add_legend(legend)

    stride = ceil(len(sizes) / _MAX_DESCRIBED_POINTS)
    indices = sorted({*range(0, len(sizes), stride), len(sizes) - 1})
    sentences = [f"{title}, against {axis}."]
    for name, series in shares.items():
        samples = [f"{fixed(series[index] * 100, 1, ())}% at {format_number(sizes[index])}" for index in indices]
        sentences.append(f"{name}: {', '.join(samples)}.")
    if target is not None:
        sentences.append(f"The dashed line is {percent(target)}.")
    return Chart(" ".join(sentences), populate_drawing, _MAX_CHART_WIDTH)


def table(caption: str, headers: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> Tables:
    """Return a table in the reports' style. The columns after the first `text_columns` are aligned as numbers."""
    table_rows = []
    for index, row in enumerate(rows):
        if len(row) != len(headers):
            raise InputError(
                f"each row needs {format_count(len(headers), 'cell')}, one for each header; "
                f"rows[{index}] has {len(row):,}"
            )
        cells = [value.cell if isinstance(value, IntervalText) else Cell(str(value)) for value in row]
        table_rows.append(TableRow(cells, record=convert_cells_to_record(headers, row)))
    return Tables([Table(caption, headers, table_rows, text_columns)])


def with_interval(row: Estimate, decimals: int = 3, sign: bool = False) -> str:
    """Return the estimate and its confidence interval in the reports' format: `0.959 [0.918, 0.990]`."""
    if row.estimate is None:
        return IntervalText("no value")
    estimate_text = format_signed(row.estimate, decimals) if sign else fixed(row.estimate, decimals)
    interval_text = "(no interval)" if row.low is None and row.high is None else span(row.low, row.high, decimals)
    return IntervalText(estimate_text, interval_text, (row.estimate, row.low, row.high))


def score_interval(
    values: Values,
    candidate: Values | None = None,
    *,
    clusters: Iterable[Any] | Mapping[Any, Any] | None = None,
    level: float = 0.95,
) -> tuple[float, float]:
    """Return the limits of the default confidence interval for the mean of scores from 0 to 1.

    With `candidate`, the interval is for the paired difference `candidate` minus `values`. An unbounded limit is
    infinite. The function is fast enough for simulations.
    """
    if candidate is None:
        ids, observations = read_values(values, "values")
        score_arrays = [observations]
    else:
        ids, baseline_scores, candidate_scores = read_pairs(values, candidate)
        observations = candidate_scores - baseline_scores
        score_arrays = [baseline_scores, candidate_scores]
    if any(scores.min() < 0 or scores.max() > 1 for scores in score_arrays):
        raise InputError("score_interval requires values from 0 to 1; use evalreport.score for other ranges")
    if not 0 < level < 1:
        raise InputError(f"level is {format_number(level)}; it must be between 0 and 1, such as 0.95")
    cluster_indices = None
    if clusters is not None:
        _, cluster_indices = np.unique(read_clusters(clusters, ids), return_inverse=True)
    sample = Sample(observations, None, cluster_indices)
    interval = compute_mean_interval(sample, (0, 1), level, paired=candidate is not None)
    return interval.low, interval.high


def quote(**facts: object) -> None:
    """Store computed values for a lesson's prose, which inserts them with ``{glue:text}`name` ``."""
    for name, value in facts.items():
        glue(name, str(value), display=False)


def _format_mean(value: float) -> str:
    """Return `value` without trailing zeros, except that a single decimal remains, as in "1.0"."""
    integer_part, _, decimal_part = fixed(value, choose_decimals(abs(value))).partition(".")
    return f"{integer_part}.{decimal_part.rstrip('0') or 0}" if decimal_part else integer_part


def _bin_means(means: Floats) -> tuple[Floats, Ints, float]:
    """Return the histogram's bin centres, counts and bin width.

    The width is a multiple of the smallest gap between distinct means. Otherwise discrete means would fall unevenly
    into the bins, and the bar heights would alternate.
    """
    distinct_means, counts = np.unique(means.round(12), return_counts=True)
    if len(distinct_means) == 1:
        return distinct_means, counts, 0.1
    step = float(np.diff(distinct_means).min())
    step_count = round(float(np.ptp(distinct_means)) / step) + 1
    if step_count <= MAX_BARS:
        return distinct_means, counts, step
    bin_width = step * ceil(step_count / (MAX_BARS // 2))
    first_edge = distinct_means[0] - step / 2
    counts = np.bincount(((means - first_edge) / bin_width).astype(np.intp))
    return first_edge + (np.arange(len(counts)) + 0.5) * bin_width, counts, bin_width
