"""The matrix of pairwise ties on a leaderboard. Two systems are tied if their difference is not significant."""

from collections.abc import Sequence
from itertools import groupby
from math import ceil

from evalreport.render.charts.axis import Axis, Tick
from evalreport.render.charts.chart import Chart
from evalreport.render.charts.drawing import BLUE, TEXT_COLOUR, Box, Drawing, LegendEntry, Text
from evalreport.render.charts.text_layout import (
    LINE_HEIGHT,
    MAX_NAME_LENGTH,
    abbreviate_names,
    measure_max_width,
    wrap_text,
)
from evalreport.render.escape import truncate_middle
from evalreport.render.view import FindingsView, filter_significant
from evalreport.utils.errors import format_list

_MAX_DESCRIBED_SYSTEMS = 5
_MIN_TICK_SPACING = 26


def build_ties_chart(view: FindingsView, metric: str) -> Chart | None:
    """Return the chart, or None unless the systems are ranked by comparing every pair."""
    if not view.get_ranks(metric) or view.findings.baseline:
        return None
    systems = [score.system for score in view.get_scores(metric)]
    significant_pairs = {
        frozenset((difference.baseline, difference.candidate))
        for difference in filter_significant(view.get_differences(metric))
    }
    tie_matrix = [[frozenset((system, other)) not in significant_pairs for other in systems] for system in systems]

    def populate_drawing(drawing: Drawing) -> None:
        drawing.add_title(f"{view.format_metric_name(metric)}: who cannot be told apart")
        _draw_matrix(drawing, systems, tie_matrix)

    summaries = []
    for system, tie_row in zip(systems[:_MAX_DESCRIBED_SYSTEMS], tie_matrix, strict=False):
        tied_systems = [other for other, is_tied in zip(systems, tie_row, strict=True) if is_tied and other != system]
        summaries.append(f"{truncate_middle(system, MAX_NAME_LENGTH)} from {format_list(tied_systems, 4) or 'none'}")
    pair_count = len(systems) * (len(systems) - 1) // 2
    description = (
        f"{len(significant_pairs):,} of {pair_count:,} pairs are told apart after Holm's adjustment. "
        f"Not told apart, from the top: {'; '.join(summaries)}."
    )
    return Chart(description, populate_drawing)


def _draw_matrix(drawing: Drawing, systems: Sequence[str], tie_matrix: Sequence[Sequence[bool]]) -> None:
    label_width = drawing.width / 2 - 30
    labels, abbreviation_note = abbreviate_names(systems, label_width)
    wrapped_labels = [wrap_text(labels[system], label_width) for system in systems]
    left = 40 + max(map(measure_max_width, wrapped_labels))
    top = bottom = drawing.height + 4
    row_centres = []
    for rank, lines in enumerate(wrapped_labels, 1):
        label_y = bottom + 2 + LINE_HEIGHT / 2
        drawing.add_text(22, label_y, str(rank), "end", small=True)
        drawing.texts.append(Text(30, label_y, lines, role="name"))
        row_centres.append(bottom + 2 + len(lines) * LINE_HEIGHT / 2)
        bottom += len(lines) * LINE_HEIGHT + 4

    stride = ceil(len(systems) * _MIN_TICK_SPACING / (drawing.width - left))
    x_axis = Axis(0.5, len(systems) + 0.5, [Tick(rank, str(rank)) for rank in range(1, len(systems) + 1, stride)])
    box = Box(left, top, drawing.width - 6, bottom)
    # The y axis is the identity, so the plot's y coordinates are pixels.
    plot = drawing.add_plot(box, x_axis, Axis(bottom, top), grid="x", x_label="the other system's place")
    for y, tie_row in zip(row_centres, tie_matrix, strict=True):
        for is_tied, cells in groupby(enumerate(tie_row, 1), key=lambda cell: cell[1]):
            if is_tied:
                ranks = [rank for rank, _ in cells]
                plot.add_shape("area", Box(ranks[0] - 0.5, y - 7, ranks[-1] + 0.5, y + 7).corners, BLUE, opacity=0.4)
    plot.add_shape("dot", enumerate(row_centres, 1))
    drawing.add_legend(
        [LegendEntry("dot", TEXT_COLOUR, "its own place"), LegendEntry("area", BLUE, "not told apart from it")]
    )
    drawing.add_note(abbreviation_note)
