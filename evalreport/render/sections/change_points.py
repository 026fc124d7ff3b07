"""The sentences and the table that describe a trend's change points."""

from collections.abc import Sequence

from evalreport.numerals import format_count, format_filter, format_rounded_percent, format_signed, span
from evalreport.render.document import StatTile, SummaryBlock
from evalreport.render.escape import prevent_line_breaks
from evalreport.render.records import convert_to_record
from evalreport.render.table import CaseLink, Cell, Table, TableRow, get_tone
from evalreport.render.view import FindingsView
from evalreport.schema.trend import ChangePoint, Contrast, Segment, Segmentation
from evalreport.utils.errors import format_list
from evalreport.utils.grouping import group_by_key

_MAX_LISTED_CHANGE_POINTS = 4
_MAX_LISTED_SLICES = 3


def summarize_segmentation(view: FindingsView, segmentation: Segmentation) -> SummaryBlock:
    """Return clauses that compare the end of the series with its start, and name the change points."""
    metric, segments = segmentation.metric, segmentation.segments
    change_points = view.get_change_points(metric)
    first_segment, latest_segment = segments[0], segments[-1]
    if segmentation.gradual and segmentation.run_change:
        # The means of the segments would understate a gradual change.
        contrast = segmentation.run_change
        before_range, after_range = f"in {first_segment.first}", f"in {latest_segment.last}"
        direction = view.get_direction_label(metric, (segmentation.net_change or contrast).estimate)
        headline = f"the runs have become gradually {direction} from {first_segment.first} to {latest_segment.last}"
    elif segmentation.net_change:
        contrast = segmentation.net_change
        before_range, after_range = _format_run_range(first_segment), f"since {latest_segment.first}"
        headline = _describe_steps(view, segmentation, contrast)
    else:
        text = f"the runs changed in {format_list([row.since for row in change_points], _MAX_LISTED_CHANGE_POINTS)}"
        return SummaryBlock(text, text)

    before, after = view.format_value(metric, contrast.before), view.format_value(metric, contrast.after)
    estimate = view.format_value(metric, contrast.estimate, difference=True)
    has_interval = contrast.low is not None or contrast.high is not None
    interval = view.format_limits(metric, contrast.low, contrast.high) if has_interval else "(no interval)"
    flag = view.get_direction_label(metric, contrast.estimate) if contrast.excludes_zero else ""
    levels = f"{after} {after_range} against {before} {before_range}"
    if len(change_points) == 1 and not segmentation.gradual:
        levels = f"{after} against {before} before"
    full_text = f"{headline}: {levels}, a difference of {prevent_line_breaks(f'{estimate} {interval}')}"
    remark = ""
    if _is_monotonic(change_points) and not segmentation.gradual and has_interval and not contrast.excludes_zero:
        remark = "the runs differ, but other cases like these might not"
        full_text += f"; {remark}"
    tiles = [
        StatTile(_capitalize(before_range), before, ""),
        StatTile(_capitalize(after_range), after, ""),
        StatTile("Difference", estimate, interval, _capitalize(remark), flag),
    ]
    qualifier = _qualify_by_last_step(view, change_points[-1])
    return SummaryBlock(full_text + qualifier, headline + qualifier, tiles)


def _qualify_by_last_step(view: FindingsView, change_point: ChangePoint) -> str:
    """Return a clause if the last step is flagged against the direction of the latest `change_point`, or else ""."""
    step = view.get_differences(change_point.metric)[-1]
    if view.get_flag(step) in ("", view.get_direction_label(change_point.metric, change_point.estimate)):
        return ""
    return f", though the step to {step.candidate} is flagged as {view.get_flag(step)}"


def _describe_steps(view: FindingsView, segmentation: Segmentation, net_change: Contrast) -> str:
    metric, segments = segmentation.metric, segmentation.segments
    change_points = view.get_change_points(metric)
    first_direction = view.get_direction_label(metric, change_points[0].estimate)
    if _is_monotonic(change_points) and len(change_points) <= _MAX_LISTED_CHANGE_POINTS:
        text = f"the runs are {first_direction} since {change_points[0].since}"
        if segments[0].first == segments[0].last:
            text += f" than in {segments[0].first}"
        if len(change_points) > 1:
            text += f", and again since {format_list([row.since for row in change_points[1:]])}"
        return text

    if net_change.excludes_zero:
        outcome = f"the latest runs are {view.get_direction_label(metric, net_change.estimate)} than the first"
    else:
        outcome = "the latest runs cannot be told apart from the first"
    # A segment is temporary if at least half of its change is undone.
    if len(segments) == 3 and abs(change_points[1].estimate) >= abs(change_points[0].estimate) / 2:
        return f"the runs were {first_direction} {_format_run_range(segments[1])}, and {outcome}"
    if len(change_points) > _MAX_LISTED_CHANGE_POINTS:
        text = f"the runs changed {len(change_points)} times, most recently with {_name_step(change_points[-1])}"
    else:
        text = f"the runs had {format_list(map(_name_step, change_points))}"
    return f"{text}, and {outcome}" if net_change.excludes_zero else text


def _name_step(change_point: ChangePoint) -> str:
    return f"{'a rise' if change_point.estimate > 0 else 'a fall'} in {change_point.since}"


def _is_monotonic(change_points: Sequence[ChangePoint]) -> bool:
    return len({row.estimate > 0 for row in change_points}) == 1


def _format_run_range(segment: Segment) -> str:
    return f"in {segment.first}" if segment.first == segment.last else f"from {segment.first} to {segment.last}"


def _capitalize(text: str) -> str:
    """Return `text` with its first letter in upper case. `str.capitalize` would change the run names in it."""
    return text[:1].upper() + text[1:]


def describe_first_and_latest_runs(view: FindingsView, segmentation: Segmentation) -> str:
    """Return the change from the first run to the latest, or "" if the summary has it or it is not significant."""
    metric, contrast = segmentation.metric, segmentation.run_change
    if segmentation.gradual or contrast is None or contrast == segmentation.net_change or not contrast.excludes_zero:
        return ""
    before, after = view.format_value(metric, contrast.before), view.format_value(metric, contrast.after)
    difference = prevent_line_breaks(_build_difference_cell(view, metric, contrast).full_text)
    return f"From the first run to the latest: {before} to {after}, {difference}."


def describe_missing_rate_changes(view: FindingsView) -> list[str]:
    """Return a sentence for each distinct series of changes in the proportion of missing answers."""
    rows_by_metric = group_by_key((row.metric, row) for row in view.findings.missing_shifts)
    metrics_by_text = group_by_key((_describe_missing_rates(rows), metric) for metric, rows in rows_by_metric.items())
    sentences = []
    for text, metrics in metrics_by_text.items():
        subject = "Missing answers"
        if len(metrics) < len(view.metrics):
            subject += f" on {format_list(map(view.format_metric_name, metrics), 3)}"
        sentences.append(f"{subject} {text}.")
    return sentences


def _describe_missing_rates(change_points: Sequence[ChangePoint]) -> str:
    clauses = [
        f"{'rose' if row.estimate > 0 else 'fell'} from {format_rounded_percent(row.before)} "
        f"to {format_rounded_percent(row.after)} in {row.since}"
        for row in change_points[-_MAX_LISTED_CHANGE_POINTS:]
    ]
    text = ", then ".join(clauses)
    if omitted_count := len(change_points) - len(clauses):
        text += f", after {format_count(omitted_count, 'earlier change')}"
    return text


def build_change_point_table(view: FindingsView) -> Table:
    """Return the change points of every metric, then those of the missing answers."""
    rows = [_build_score_row(view, row) for row in view.findings.shifts]
    rows += [_build_missing_rate_row(view, row) for row in view.findings.missing_shifts]
    headers = ["Metric", "Since", "Before", "After", f"Difference [{view.level_text}]", "Change"]
    notes = []
    for row in view.findings.shifts:
        notes += _describe_changed_slices(view, row, view.format_metric_name(row.metric), is_missing_rate=False)
    for row in view.findings.missing_shifts:
        notes += _describe_changed_slices(view, row, "missing answers", is_missing_rate=True)
    caption = "Change points: each segment of runs against the one before"
    keys = ["quantity", *ChangePoint.__struct_fields__]
    return Table(caption, headers, rows, 2, list(dict.fromkeys(notes)), name="shifts", record_keys=keys)


def _build_score_row(view: FindingsView, change_point: ChangePoint) -> TableRow:
    metric, run_names = change_point.metric, view.findings.systems
    direction = view.get_direction_label(metric, change_point.estimate)
    previous_run = run_names[run_names.index(change_point.since) - 1]
    is_paired = any(step.paired for step in view.get_differences(metric) if step.candidate == change_point.since)
    cells: list[Cell | str] = [
        view.format_metric_name(metric),
        Cell(change_point.since, link=CaseLink(metric, {}, previous_run if is_paired else None, change_point.since)),
        view.format_value(metric, change_point.before),
        view.format_value(metric, change_point.after),
        _build_difference_cell(view, metric, change_point),
        Cell(direction, tone=get_tone(direction)),
    ]
    return TableRow(cells, record=_build_record(change_point, "score"))


def _build_missing_rate_row(view: FindingsView, change_point: ChangePoint) -> TableRow:
    direction = "worse" if change_point.estimate > 0 else "better"
    low, high = (None if limit is None else 100 * limit for limit in (change_point.low, change_point.high))
    cells: list[Cell | str] = [
        f"{view.format_metric_name(change_point.metric)}, missing",
        change_point.since,
        format_rounded_percent(change_point.before),
        format_rounded_percent(change_point.after),
        Cell(_format_points(change_point.estimate), span(low, high, 1), detail_is_interval=True),
        Cell(direction, tone=get_tone(direction)),
    ]
    return TableRow(cells, record=_build_record(change_point, "missing_rate"))


def _format_points(difference: float) -> str:
    return f"{format_signed(100 * difference, 1)} points"


def _build_record(change_point: ChangePoint, quantity: str) -> dict[str, object]:
    slices = "; ".join(format_filter(change.slice) for change in change_point.slices)
    return {"metric": change_point.metric, "quantity": quantity, "since": change_point.since} | convert_to_record(
        change_point, slices=slices
    )


def _build_difference_cell(view: FindingsView, metric: str, contrast: Contrast) -> Cell:
    estimate = view.format_value(metric, contrast.estimate, difference=True)
    return Cell(estimate, view.format_limits(metric, contrast.low, contrast.high), detail_is_interval=True)


def _describe_changed_slices(
    view: FindingsView, change_point: ChangePoint, subject: str, is_missing_rate: bool
) -> list[str]:
    """Return a sentence on the slices that moved at `change_point`, or none if the study declares no slices."""
    if not view.findings.by:
        return []
    if not change_point.slices:
        return [f"In {change_point.since}, no single slice clearly moved on {subject}."]
    clauses = []
    for change in change_point.slices[:_MAX_LISTED_SLICES]:
        if is_missing_rate:
            difference = _format_points(change.estimate)
        else:
            difference = _build_difference_cell(view, change_point.metric, change).full_text
        clauses.append(f"{format_filter(change.slice)} by {difference}")
    if omitted_count := len(change_point.slices) - len(clauses):
        clauses.append(f"and {omitted_count:,} more")
    count = f"{len(change_point.slices):,} of {format_count(len(view.get_slices(change_point.metric)), 'slice')}"
    return [f"In {change_point.since}, {count} moved on {subject}: {'; '.join(clauses)}."]
