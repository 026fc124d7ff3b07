"""Tables of differences between systems, and their rows and cells."""

from collections.abc import Iterable, Sequence

from evalreport.numerals import format_filter, format_p_value
from evalreport.render.records import convert_to_record
from evalreport.render.sections.score_tables import build_estimate_cell, build_row_notes
from evalreport.render.table import CaseLink, Cell, IntervalBar, Table, TableRow, get_tone
from evalreport.render.view import FindingsView, filter_significant
from evalreport.schema.findings import Difference, RuleResult


def is_unpaired_comparison(view: FindingsView) -> bool:
    """Return whether the two runs have different cases on purpose, so that no case got better or worse."""
    return view.findings.kind == "compare" and not all(row.paired for row in view.findings.differences[:1])


def build_pair_table(view: FindingsView, metric: str, caption: str, differences: Sequence[Difference]) -> Table:
    """Return a table of differences, each labelled with its pair of systems and its slice."""
    labelled_rows = []
    for row in differences:
        label = f"{row.candidate} minus {row.baseline}"
        if row.slice:
            label += f", {format_filter(row.slice)}"
        labelled_rows.append((label, row))
    axis_limit = compute_axis_limit(differences)
    rows = [build_difference_row(view, label, row, axis_limit) for label, row in labelled_rows]
    headers = ["Candidate minus baseline", *build_difference_headers(view, [metric], "Holm p")]
    return Table(caption, headers, rows, notes=build_row_notes(view, labelled_rows), name="differences")


def build_flagged_slice_table(view: FindingsView, metric: str) -> Table:
    """Return the significant differences within slices, sorted by distance from the pair's overall difference."""
    overall_estimates = {(row.baseline, row.candidate): row.estimate or 0 for row in view.get_differences(metric)}
    differences = filter_significant(view.get_slice_differences(metric))
    differences.sort(key=lambda row: -abs((row.estimate or 0) - overall_estimates[row.baseline, row.candidate]))
    caption = "Pairs that differ within a slice, the least like their overall gap first"
    return build_pair_table(view, metric, caption, differences)


def build_difference_headers(
    view: FindingsView, metrics: Iterable[str], p_value_header: str, with_scores: bool = False
) -> list[str]:
    """Return the headers of `build_difference_row`, except that of the label."""
    headers = [f"Difference [{view.level_text}]"]
    if with_scores:
        names = [view.findings.baseline or "", view.findings.candidate or ""]
        headers += names if view.are_names_short(*names) else ["Baseline", "Candidate"]
    headers.append("Cases")
    # If only some of the metrics have a direction, the headers are "Better/higher" and "Worse/lower".
    for labels in zip(*map(view.get_direction_labels, [] if is_unpaired_comparison(view) else metrics), strict=True):
        headers.append("/".join(dict.fromkeys(labels)).capitalize())
    return [*headers, p_value_header, "Flag"]


def build_difference_row(
    view: FindingsView, label: str, row: Difference, axis_limit: float, with_scores: bool = False
) -> TableRow:
    """Return a table row for one difference. `with_scores` adds both systems' scores on their common cases."""
    baseline, candidate = view.get_common_case_scores(row)
    cells: list[Cell | str] = [Cell(label, link=build_case_link(row)), build_estimate_cell(view, row)]
    if with_scores:
        for score in (baseline, candidate):
            if row.alone:
                cells.append(view.format_estimate(score))
            else:
                cells.append(build_estimate_cell(view, score)._replace(detail_is_optional=True))
    cells.append(view.format_case_count_cell(row))
    if not is_unpaired_comparison(view):
        cells += [f"{row.better:,}", f"{row.worse:,}"] if row.paired else ["", ""]
    cells += [format_p_value(row.p_adjusted, view.findings.level), build_flag_cell(view, row)]
    record = convert_to_record(row, baseline_estimate=baseline.estimate, candidate_estimate=candidate.estimate)
    return TableRow(cells, build_interval_bar(row, axis_limit), record)


def build_flag_cell(view: FindingsView, row: Difference) -> Cell:
    """Return the direction of a significant difference, or "withheld" if only its interval excludes 0."""
    if reason := view.explain_withheld_flag(row):
        return Cell("withheld", reason, detail_is_optional=True)
    flag = view.get_flag(row)
    return Cell(flag, tone=get_tone(flag) if flag else "")


def build_case_link(row: Difference) -> CaseLink:
    return CaseLink(row.metric, row.slice, row.baseline, row.candidate)


def build_interval_bar(row: Difference, axis_limit: float) -> IntervalBar:
    return IntervalBar(row.estimate, row.low, row.high, axis_limit)


def compute_axis_limit(rows: Iterable[Difference | RuleResult], rule_limits: Iterable[float | None] = ()) -> float:
    """Return the largest absolute estimate, confidence limit or rule limit, or 1 if all are zero or unknown."""
    values = [*rule_limits, *(value for row in rows for value in (row.low, row.high, row.estimate))]
    return max((abs(value) for value in values if value), default=1.0)
