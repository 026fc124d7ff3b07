"""Tables of scores, and the cells and notes that other tables of estimates share."""

from collections.abc import Callable, Iterable, Sequence

from evalreport.numerals import format_count, format_filter, format_number, percent
from evalreport.render.records import Record, convert_to_record
from evalreport.render.table import MAX_ROWS, CaseLink, Cell, Table, TableRow
from evalreport.render.view import EstimateRow, FindingsView, has_weak_evidence
from evalreport.schema.details import SizeRow
from evalreport.schema.findings import Difference, Score
from evalreport.utils.errors import format_list


def build_score_table(view: FindingsView, is_best: Callable[[Score], bool] = lambda score: False) -> Table:
    """Return a table with a row for each metric and system. `is_best` selects the scores to emphasize."""
    scores = [score for metric in view.metrics for score in view.get_scores(metric)]
    rows = []
    for score in scores:
        cells = [view.format_metric_name(score.metric), score.system, *build_score_cells(view, score, is_best(score))]
        rows.append(TableRow(cells, record=convert_to_record(score)))
    headers = ["Metric", "System", *build_score_headers(view)]
    notes = build_row_notes(view, ((f"{score.system} on {score.metric}", score) for score in scores))
    return Table("Each system alone", headers, rows, text_columns=2, notes=notes, name="scores")


def build_slice_score_table(view: FindingsView, metric: str) -> Table:
    """Return a table with a row for each slice and system."""
    scores = view.get_slice_scores(metric)
    caption = f"{view.format_metric_name(metric)} by slice"
    if len(scores) > MAX_ROWS:
        # The table will be truncated, so the worst scores come first.
        sign = view.get_direction_sign(metric)
        scores.sort(key=lambda score: (score.estimate is None, sign * (score.estimate or 0), -score.n))
        caption += f", the {'highest' if sign < 0 else 'lowest'} first"
    rows = []
    for score in scores:
        slice_cell = Cell(format_filter(score.slice), link=CaseLink(metric, score.slice, None, score.system))
        cells = [slice_cell, score.system, *build_score_cells(view, score)]
        rows.append(TableRow(cells, record=convert_to_record(score)))
    headers = ["Slice", "System", *build_score_headers(view)]
    notes = build_row_notes(view, ((f"{score.system} where {format_filter(score.slice)}", score) for score in scores))
    return Table(caption, headers, rows, text_columns=2, notes=notes, name="slices")


def build_size_table(view: FindingsView, size_rows: Sequence[SizeRow], is_single_pair: bool) -> Table:
    """Return the interval at each sample size. Unless `is_single_pair`, a note names the systems of the difference."""
    first = size_rows[0]
    metric = first.score.metric
    rows = []
    labelled_rows: list[tuple[str, EstimateRow]] = []
    for size_row in size_rows:
        score, difference = size_row.score, size_row.difference
        label = format_count(size_row.cases, "case")
        width = "" if score.low is None or score.high is None else view.format_magnitude(metric, score.high - score.low)
        cells: list[Cell | str] = [f"{size_row.cases:,}", build_estimate_cell(view, score), width]
        record = convert_to_record(score, cases=size_row.cases)
        labelled_rows.append((label, score))
        if difference:
            cells.append(build_estimate_cell(view, difference))
            record |= build_interval_record(difference, "difference")
            labelled_rows.append((label, difference))
        rows.append(TableRow(cells, record=record))

    description = f"Each row takes the first cases of {'a seeded shuffle' if first.shuffled else 'the cases file'}."
    score_header = first.score.system
    if not view.are_names_short(score_header):
        score_header = "Score"
        description += f" The score is that of {first.score.system}."
    headers = ["Cases", f"{score_header} [{view.level_text}]", "Width"]
    if first.difference:
        headers.append(f"Paired difference [{view.level_text}]")
        if not is_single_pair:
            description += f" The difference is {first.difference.candidate} minus {first.difference.baseline}."
    notes = [description, *build_row_notes(view, labelled_rows)]
    caption = f"{view.format_metric_name(metric)} on fewer cases"
    return Table(caption, headers, rows, text_columns=0, notes=notes, name="sizes")


def build_score_headers(view: FindingsView) -> list[str]:
    """Return the headers of `build_score_cells`."""
    return [f"Score [{view.level_text}]", "Cases", "Evidence"]


def build_score_cells(view: FindingsView, score: Score, is_best: bool = False) -> list[Cell | str]:
    """Return the cells for the estimate, the case count and the evidence grade."""
    total_label = "passed" if view.metrics[score.metric].better == "higher" else "scored 1"
    total = "" if score.total is None else f"({score.total:,.0f} {total_label})"
    return [
        build_estimate_cell(view, score)._replace(is_best=is_best),
        Cell(view.format_case_count_cell(score), total),
        build_evidence_cell(score),
    ]


def build_estimate_cell(view: FindingsView, row: EstimateRow) -> Cell:
    return Cell(view.format_estimate(row), view.format_interval(row), detail_is_interval=True)


def build_evidence_cell(score: Score) -> Cell:
    """Return the grade, with the effective sample size and completeness if the case count does not imply them."""
    detail = ""
    if not score.effective_n == score.n == score.expected_responses:
        detail = f"(effective {format_number(round(score.effective_n, 1))}, {percent(score.completeness)} complete)"
    return Cell(score.grade.title(), detail, tone="open" if has_weak_evidence(score) else "")


def build_interval_record(row: Difference, prefix: str) -> Record:
    """Return the estimate and its confidence limits as export columns whose names start with `prefix`."""
    return {prefix: row.estimate, f"{prefix}_low": row.low, f"{prefix}_high": row.high}


def build_row_notes(view: FindingsView, labelled_rows: Iterable[tuple[str, EstimateRow]]) -> list[str]:
    """Return one table note for each distinct row note, prefixed with the labels of the rows that have it."""
    labels_by_note: dict[str, list[str]] = {}
    for label, row in labelled_rows:
        if row.note:
            labels_by_note.setdefault(row.note, []).append(label)
        if estimate := view.format_if_failed(row):
            note = f"{estimate} with missing answers counted as {view.describe_worst_score(row.metric)}"
            labels_by_note.setdefault(note, []).append(label)
    return [f"{format_list(labels, 6)}: {note}." for note, labels in labels_by_note.items()]
