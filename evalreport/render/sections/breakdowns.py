"""Supporting tables: repeats, confusion matrices, evidence grades, metric definitions and resolved settings."""

from collections.abc import Sequence

from evalreport.numerals import format_number, percent
from evalreport.render.table import Cell, Table, TableRow
from evalreport.render.view import FindingsView
from evalreport.schema.findings import Confusion, MetricInfo, Repeats
from evalreport.utils.errors import format_list

_BASIS_LABELS = {"declared": "the study or an option", "stated": "the log", "certain": "the data", "open": "not known"}


def build_repeat_table(view: FindingsView, repeats: Sequence[Repeats]) -> Table:
    """Return the mean of each repeat of each system. All of `repeats` are for one metric."""
    metric = repeats[0].metric
    rows = []
    for system_repeats in repeats:
        for repeat_name, mean, case_count in system_repeats.totals:
            mean_text = "no value" if mean is None else view.format_value(metric, mean)
            rows.append(TableRow([system_repeats.system, repeat_name, mean_text, f"{case_count:,}"]))
    caption = f"{view.format_metric_name(metric)}, each repeat alone"
    return Table(caption, ["System", "Repeat", "Mean", "Cases scored"], rows, text_columns=2)


def build_confusion_table(confusion: Confusion) -> Table:
    """Return the confusion matrix, with a row for each true label that occurs."""
    has_unanswered = any(confusion.unanswered)
    rows = []
    for label, counts, unanswered_count in zip(confusion.labels, confusion.counts, confusion.unanswered, strict=True):
        total = sum(counts) + unanswered_count
        if not total:
            continue
        column_counts = [*counts, unanswered_count] if has_unanswered else counts
        cells = [Cell(f"{count:,}", shade=count / total if count else None) for count in column_counts]
        record = {
            "system": confusion.system,
            "metric": confusion.metric,
            "true_label": label,
            **{f"answered {answer}": count for answer, count in zip(confusion.labels, counts, strict=True)},
            "unanswered": unanswered_count,
        }
        rows.append(TableRow([label, *cells], record=record))
    headers = ["True label ↓ Answer →", *confusion.labels]
    if has_unanswered:
        headers.append("No answer")
    return Table(f"Answers of {confusion.system}, by true label", headers, rows, name="confusion", is_matrix=True)


def build_grade_table(view: FindingsView) -> Table:
    """Return the evidence grades. A system's metrics share a row if all their figures are equal."""
    metrics_by_cells: dict[tuple[str, ...], list[str]] = {}
    for grade in view.findings.grades:
        cells = (
            grade.system,
            grade.grade.title(),
            format_number(round(grade.effective_n, 1)),
            f"{grade.units:,}",
            f"{grade.prompts:,}",
            percent(grade.completeness),
        )
        metrics_by_cells.setdefault(cells, []).append(grade.metric)
    rows = []
    for (system, *figures), metrics in metrics_by_cells.items():
        metrics_text = "all" if len(metrics) == len(view.metrics) > 1 else format_list(metrics, 6)
        rows.append(TableRow([system, metrics_text, *figures]))
    headers = ["System", "Metrics", "Evidence", "Effective size", "Units", "Cases", "Complete"]
    return Table("The evidence behind each score", headers, rows, text_columns=3)


def build_metric_table(view: FindingsView) -> Table:
    """Return each metric's definition and interval method."""
    rows = []
    for info in view.findings.metrics:
        cells = [
            view.format_metric_name(info.name),
            f"{info.statistic} of {info.column}",
            _format_scale(info),
            f"{info.better} is better" if info.better else "not known",
            "percentile bootstrap" if view.findings.method == "percentile" else info.technique,
        ]
        rows.append(TableRow(cells))
    return Table("The metrics", ["Metric", "Measures", "Scale", "Direction", "Interval"], rows, text_columns=5)


def _format_scale(info: MetricInfo) -> str:
    if info.pass_fail:
        return "pass/fail"
    return f"{format_number(info.scale[0])} to {format_number(info.scale[1])}" if info.scale else "unbounded"


def build_settings_table(view: FindingsView) -> Table:
    """Return each resolved setting and its source, except those that `build_metric_table` shows."""
    rows = [
        TableRow([setting.topic.title(), setting.subject, setting.value, _BASIS_LABELS[setting.basis]])
        for setting in view.findings.known
        if setting.topic not in ("metric", "direction", "scale")
    ]
    return Table("What had to be known", ["Point", "Of", "Value", "Known from"], rows, text_columns=4)
