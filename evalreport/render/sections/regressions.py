"""Finds regressions that no rule covers, which the verdict alone would hide."""

from evalreport.numerals import format_count, format_filter, format_rounded_percent
from evalreport.render.view import FindingsView
from evalreport.schema.findings import Difference
from evalreport.schema.trend import Contrast, Segmentation


def describe_regressions(view: FindingsView, max_items: int) -> list[str]:
    """Return sentences for up to `max_items` each of change points, whole metrics and slices."""
    # A rule that fails against the reference run already reports its metric's fall.
    reported_metrics = {rule.metric for rule in view.rules if rule.reference_run and not rule.where}
    segmentations = [row for row in view.findings.segmentations if row.metric not in reported_metrics]
    series_sentences = [text for row in segmentations if (text := _describe_series(view, row))]
    series_sentences += _describe_missing_rate_rises(view)
    metric_rows, slice_rows = _find_regressions(view)
    sentences = series_sentences[:max_items]
    if series_sentences:
        sentences.append("A pass rests on the last two runs only.")
    sentences += [_describe_difference(view, row) for row in metric_rows[:max_items] + slice_rows[:max_items]]
    if omitted_count := sum(len(group[max_items:]) for group in (series_sentences, metric_rows, slice_rows)):
        sentences.append(f"And {omitted_count:,} more.")
    return sentences


def _find_regressions(view: FindingsView) -> tuple[list[Difference], list[Difference]]:
    """Return the regressions of whole metrics, those with no rule first, and of slices, the most affected first."""
    findings = view.findings
    comparison_rules = [rule for rule in view.rules if len(rule.scores) > 1]
    covered_scopes = [(rule.metric, rule.where) for rule in comparison_rules]
    regressions = [
        row
        for row in findings.differences
        if (row.baseline, row.candidate) == (findings.baseline, findings.candidate)
        and _is_regression(view, row)
        and (row.metric, {column: [value] for column, value in row.slice.items()}) not in covered_scopes
    ]
    overall_rows = {row.metric: row for row in regressions if not row.slice}

    # A metric with a failed comparison rule is already reported.
    failed_metrics = {rule.metric for rule in comparison_rules if rule.outcome == "fail"}
    metrics_with_rules = {rule.metric for rule in view.rules}
    metric_rows = [row for row in overall_rows.values() if row.metric not in failed_metrics]
    metric_rows.sort(key=lambda row: row.metric in metrics_with_rules)

    slice_rows = [
        row
        for row in regressions
        if row.slice
        and (row.metric not in overall_rows or _is_every_case_worse(view, row))
        and _is_exceptional(view, row)
    ]
    slice_rows.sort(key=lambda row: ((row.better - row.worse) / (row.n or 1), -row.n))
    return metric_rows, slice_rows


def _is_regression(view: FindingsView, row: Difference) -> bool:
    # If the metric has no known direction, any significant change may be a regression.
    return view.get_flag(row) not in ("", "better") or _is_every_case_worse(view, row)


def _is_exceptional(view: FindingsView, row: Difference) -> bool:
    """Return whether the slice changed significantly more than its complement, in the direction of its own change."""
    estimate = row.estimate or 0
    for contrast in view.findings.slice_contrasts:
        if (contrast.metric, contrast.slice) == (row.metric, row.slice):
            return contrast.significant and (estimate - contrast.complement_estimate) * estimate > 0
    # A statistic that is no mean has no contrast, so the slice's interval must exclude the overall difference.
    overall = next(
        (other.estimate or 0 for other in view.get_differences(row.metric) if other.candidate == row.candidate), 0
    )
    return (row.high is not None and row.high < overall) or (row.low is not None and row.low > overall)


def _is_every_case_worse(view: FindingsView, row: Difference) -> bool:
    """Return whether all cases got worse, which is reported even if they are too few for significance."""
    info = view.metrics[row.metric]
    return bool(info.better and info.scale) and row.paired and row.worse == row.n > 1


def _describe_difference(view: FindingsView, row: Difference) -> str:
    before, after = map(view.format_estimate, view.get_common_case_scores(row))
    subject = view.format_metric_name(row.metric)
    if row.slice:
        subject += f", where {format_filter(row.slice)},"
    verb = "rose" if (row.estimate or 0) > 0 else "fell"
    return f"{subject} {verb} from {before} to {after} on {format_count(row.n, 'case')}."


def _describe_series(view: FindingsView, segmentation: Segmentation) -> str:
    """Return how the metric is worse than at the start or before its latest change point, or "" if it is not."""
    metric = segmentation.metric
    change_points = view.get_change_points(metric)
    if not change_points:
        return ""
    # A single change point is significant even if the interval, which is about other cases, includes zero.
    changes: list[tuple[Contrast, str]] = [(change_points[-1], change_points[-1].since)]
    if segmentation.gradual and segmentation.run_change:
        changes.insert(0, (segmentation.run_change, segmentation.segments[0].first))
    elif segmentation.net_change and segmentation.net_change.excludes_zero:
        changes.insert(0, (segmentation.net_change, change_points[0].since))
    for change, since in changes:
        if view.get_direction_label(metric, change.estimate) != "better":
            before, after = view.format_value(metric, change.before), view.format_value(metric, change.after)
            verb = "risen" if change.estimate > 0 else "fallen"
            return f"{view.format_metric_name(metric)} has {verb} from {before} to {after} since {since}."
    return ""


def _describe_missing_rate_rises(view: FindingsView) -> list[str]:
    """Return a distinct sentence for each metric whose latest change in missing answers is a rise."""
    latest_by_metric = {row.metric: row for row in view.findings.missing_shifts}
    sentences = [
        f"Missing answers have risen from {format_rounded_percent(row.before)} to {format_rounded_percent(row.after)} "
        f"since {row.since}."
        for row in latest_by_metric.values()
        if row.estimate > 0
    ]
    return list(dict.fromkeys(sentences))
