"""The table of every case's scores and difference."""

from evalreport.render.records import convert_cells_to_record
from evalreport.render.table import Table, TableRow
from evalreport.render.view import FindingsView
from evalreport.schema.details import CaseTable


def build_case_table(view: FindingsView, cases: CaseTable) -> Table:
    """Return one row for each metric and case. A case without a score has an empty cell."""
    findings = view.findings
    number_headers = [*findings.systems, *(["difference"] if cases.differences else [])]
    text_headers = ["id", "metric", *cases.attributes]
    headers = [*text_headers, *number_headers]
    # Duplicate headers, such as a system called "id", get distinct keys.
    keys = list(convert_cells_to_record(headers, headers))
    rows = []
    for metric, score_columns in cases.scores.items():
        number_columns = [*score_columns, *([cases.differences[metric]] if cases.differences else [])]
        for index, case_id in enumerate(cases.ids):
            texts = [case_id, metric, *(values[index] for values in cases.attributes.values())]
            numbers = [values[index] for values in number_columns]
            cells = [
                "" if number is None else view.format_value(metric, number, position == len(findings.systems))
                for position, number in enumerate(numbers)
            ]
            rows.append(TableRow([*texts, *cells], record=dict(zip(keys, [*texts, *numbers], strict=True))))
    caption = "Each case's scores"
    if cases.differences:
        caption += f", and {findings.candidate} minus {findings.baseline}"
    return Table(caption, headers, rows, text_columns=len(text_headers), name="cases")
