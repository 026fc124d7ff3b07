"""Heat-map tables of scores, with systems on one axis and slices on the other."""

from collections.abc import Iterator, Sequence

from evalreport.render.table import MAX_ROWS, CaseLink, Cell, Table, TableRow
from evalreport.render.view import FindingsView, filter_significant
from evalreport.schema.findings import Score, Slice

_MAX_SLICE_COLUMNS = 16


def build_slice_matrices(
    view: FindingsView, metric: str, system_header: str, reference_name: str | None
) -> Iterator[Table]:
    """Yield a matrix for each column that the cases are sliced by. Flags compare a system with `reference_name`."""
    slices = view.get_slices(metric)
    for column in dict.fromkeys(column for case_slice in slices for column in case_slice):
        column_slices = [case_slice for case_slice in slices if column in case_slice]
        yield _build_matrix(view, metric, column, column_slices, system_header, reference_name)


def _build_matrix(
    view: FindingsView, metric: str, column: str, slices: list[Slice], system_header: str, reference_name: str | None
) -> Table:
    caption = f"{view.format_metric_name(metric)} by {column}"
    if view.is_percent(metric):
        caption += ", in percent"
    if len(slices) > MAX_ROWS:
        slices = sorted(slices, key=lambda case_slice: _get_slice_sort_key(view, metric, case_slice))
        caption += ", the flagged and the largest first"

    systems = [score.system for score in view.get_scores(metric)]
    scores_by_slice = [view.get_scores(metric, case_slice) for case_slice in slices]
    all_scores = [score for scores in scores_by_slice for score in scores]
    estimates = [score.estimate for score in all_scores if score.estimate is not None] or [0]
    worst, best = min(estimates), max(estimates)
    if view.metrics[metric].better == "lower":
        worst, best = best, worst

    has_slice_columns = len(slices) <= max(_MAX_SLICE_COLUMNS, len(systems))
    grid: list[list[Cell | str]] = [[system_header if has_slice_columns else column, *systems, "Cases", "Margin"]]
    for case_slice, scores in zip(slices, scores_by_slice, strict=True):
        cell_by_system = {score.system: _build_cell(view, score, worst, best) for score in scores}
        grid.append(
            [
                case_slice[column] or "(empty)",
                *(cell_by_system.get(system, "") for system in systems),
                f"{max(score.n for score in scores):,}",
                _format_max_margin(view, metric, scores),
            ]
        )
    if has_slice_columns:
        grid = [list(cells) for cells in zip(*grid, strict=True)]
    headers = [str(header) for header in grid[0]]
    rows = [TableRow(cells) for cells in grid[1:]]
    legend = _format_legend(view, metric, all_scores, reference_name)
    return Table(caption, headers, rows, notes=[legend], is_matrix=True)


def _get_slice_sort_key(view: FindingsView, metric: str, case_slice: Slice) -> tuple[bool, int]:
    """Return a key that sorts slices with a significant difference first, then larger slices."""
    is_flagged = bool(filter_significant(view.get_differences(metric, case_slice)))
    return not is_flagged, -max(score.n for score in view.get_scores(metric, case_slice))


def _build_cell(view: FindingsView, score: Score, worst: float, best: float) -> Cell:
    """Return the score's cell, shaded from 0 at `worst` to 1 at `best`."""
    if score.estimate is None:
        text, shade = "no value", None
    else:
        text = view.format_unitless(score.metric, score.estimate)
        shade = (score.estimate - worst) / (best - worst or 1)
    if score.missing:
        text += "*"
    difference = view.get_reference_difference(score)
    return Cell(
        text + _get_flag_symbol(view, score),
        view.format_interval(score),
        detail_is_optional=True,
        shade=shade,
        link=CaseLink(score.metric, score.slice, difference.baseline if difference else None, score.system),
    )


def _get_flag_symbol(view: FindingsView, score: Score) -> str:
    difference = view.get_reference_difference(score)
    if difference is None or not view.get_flag(difference):
        return ""
    return "▲" if (difference.estimate or 0) > 0 else "▼"


def _format_max_margin(view: FindingsView, metric: str, scores: Sequence[Score]) -> str:
    """Return the largest distance from an estimate to its confidence limit, or "open" if a limit is unknown."""
    margins = []
    for score in scores:
        if score.estimate is None:
            continue
        if score.low is None or score.high is None:
            return "open"
        margins += [abs(score.low - score.estimate), abs(score.high - score.estimate)]
    return view.format_unitless(metric, max(margins)) if margins else "open"


def _format_legend(view: FindingsView, metric: str, scores: Sequence[Score], reference_name: str | None) -> str:
    unit = ", in points" if view.is_percent(metric) else ""
    legend = f"Margin: the furthest that a score's interval reaches from it{unit}."
    if any(_get_flag_symbol(view, score) for score in scores):
        legend += f" ▲ ▼ flagged as higher or lower than {reference_name}."
    if any(score.missing for score in scores):
        legend += " * Some answers are missing."
    return legend
