"""The exported table `matrix`: a row for each system, and a column for each slice and for all cases."""

from collections.abc import Callable, Sequence

from evalreport.numerals import format_filter
from evalreport.render.records import Record
from evalreport.render.sections.score_tables import build_estimate_cell, build_row_notes
from evalreport.render.table import Cell, Table, TableRow
from evalreport.render.view import FindingsView
from evalreport.schema.findings import Score, Slice
from evalreport.schema.ratings import Rating
from evalreport.utils.errors import InputError, format_option

MATRIX_TABLE_NAME = "matrix"
_OVERALL_HEADER = "All"


def build_score_matrix(view: FindingsView, metric: str, system_header: str) -> Table:
    """Return each system's score on each slice. The systems tied for best are marked if all pairs were compared."""
    slices = [*view.get_slices(metric), {}]
    best_systems = {format_filter(case_slice): _find_best_systems(view, metric, case_slice) for case_slice in slices}

    def build_cell(score: Score) -> Cell:
        cell = build_estimate_cell(view, score)
        text = f"{cell.text}*" if score.missing else cell.text
        return cell._replace(text=text, is_best=score.system in best_systems[format_filter(score.slice)])

    columns = [view.get_scores(metric, case_slice) for case_slice in slices]
    table = build_matrix(view, view.format_metric_name(metric), system_header, columns, build_cell)
    scores = [score for column in columns for score in column]
    notes = []
    if any(best_systems.values()):
        notes.append("In bold: the systems that the data do not show to be behind any other in that column.")
    if any(score.missing for score in scores):
        notes.append("* Some answers are missing.")
    notes += build_row_notes(view, ((_format_cell_label(score), score) for score in scores))
    rows = [row._replace(record={"metric": metric, **row.record}) for row in table.rows]
    return table._replace(rows=rows, notes=notes)


def build_matrix[Row: (Score, Rating)](
    view: FindingsView,
    quantity: str,
    system_header: str,
    columns: Sequence[Sequence[Row]],
    build_cell: Callable[[Row], Cell],
) -> Table:
    """Return the matrix of `columns`, each the rows of one slice. The last is for all cases, and orders the systems."""
    slice_columns: list[str] = view.findings.by
    if not slice_columns:
        raise InputError(f"the table matrix has a column for each slice; name a column with {format_option('by')}")
    rows_by_system = [{row.system: row for row in column} for column in columns]
    slices: list[dict[str, str]] = [column[0].slice for column in columns]
    table_rows = []
    for system in rows_by_system[-1]:
        cells: list[Cell | str] = [system]
        record: Record = {"system": system}
        for case_slice, column in zip(slices, rows_by_system, strict=True):
            row = column.get(system)
            cells.append(build_cell(row) if row else "")
            record |= _build_record(case_slice, row)
        table_rows.append(TableRow(cells, record=record))
    headers = [system_header, *(_format_header(case_slice, len(slice_columns) > 1) for case_slice in slices)]
    caption = f"{quantity} by {', '.join(slice_columns)}, with {view.level_text} confidence intervals"
    return Table(caption, headers, table_rows, name=MATRIX_TABLE_NAME, is_matrix=True)


def _find_best_systems(view: FindingsView, metric: str, case_slice: Slice) -> set[str]:
    """Return the systems that are not significantly worse than any other, or none if a pair was not compared."""
    systems = {score.system for score in view.get_scores(metric, case_slice) if score.estimate is not None}
    differences = [row for row in view.get_differences(metric, case_slice) if {row.baseline, row.candidate} <= systems]
    if not (view.metrics[metric].better and differences) or 2 * len(differences) < len(systems) * (len(systems) - 1):
        return set()
    for row in differences:
        if flag := view.get_flag(row):
            systems.discard(row.baseline if flag == "better" else row.candidate)
    return systems


def _build_record(case_slice: Slice, row: Score | Rating | None) -> Record:
    """Return one cell's numbers under `topic=law`, `topic=law low` and so on, or under the JSON keys for all cases."""
    values = {key: getattr(row, key, None) for key in ("estimate", "low", "high", "n")}
    if not case_slice:
        return values
    label = ", ".join(f"{column}={value}" for column, value in case_slice.items())
    return {label if key == "estimate" else f"{label} {key}": value for key, value in values.items()}


def _format_header(case_slice: Slice, with_column: bool) -> str:
    if not case_slice:
        return _OVERALL_HEADER
    text = ", ".join(case_slice.values()) or "(empty)"
    return format_filter(case_slice) if with_column or text.title() == _OVERALL_HEADER else text


def _format_cell_label(score: Score) -> str:
    return f"{score.system} where {format_filter(score.slice)}" if score.slice else score.system
