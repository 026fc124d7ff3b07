"""Resolves whether higher or lower values of a metric are better."""

from collections.abc import Sequence
from typing import NamedTuple

from evalreport.metrics.metric_column import MetricColumn
from evalreport.metrics.stated_direction import read_direction_evidence
from evalreport.preprocessing.diagnostics import NeededBy, SuggestedOption, UnresolvedSetting
from evalreport.readers.records import ID_COLUMN, REPEAT_COLUMN
from evalreport.schema.findings import Basis
from evalreport.stats.types import Scale
from evalreport.study.model import Direction
from evalreport.utils.column_names import infer_direction
from evalreport.utils.names import normalize_column_name


class ResolvedDirection(NamedTuple):
    better: Direction | None
    """None if the direction is unknown, or declared to be neither."""
    basis: Basis
    questions: Sequence[UnresolvedSetting] = ()


def resolve_direction(
    column: MetricColumn, log_direction: Direction | None, scale: Scale | None, has_verdict_words: bool
) -> ResolvedDirection:
    """Return the better direction and the basis for it.

    The sources, by precedence: the study's `better`, the tool's log or a column that states it, cells such as "pass"
    and "fail" (`has_verdict_words`), the column's name, and the side that the study's rules bound.
    """
    if column.spec.better == "neither":
        return ResolvedDirection(None, "declared")
    if column.spec.better:
        return ResolvedDirection(column.spec.better, "declared")
    evidence = read_direction_evidence(column)
    if log_direction and evidence.direction in (None, log_direction):
        return ResolvedDirection(log_direction, "stated")
    if evidence.direction and (log_direction or (has_verdict_words and evidence.direction == "lower")):
        return _report_conflict(column, f"The file gives {column.name} both directions.")
    if evidence.conflict:
        return _report_conflict(column, evidence.conflict)
    if evidence.direction:
        return ResolvedDirection(evidence.direction, "stated")
    if has_verdict_words:
        return ResolvedDirection("higher", "certain")
    if evidence.score_name:
        direction = infer_direction(evidence.score_name)
    else:
        direction = _infer_direction_from_names(column, scale)
    if direction:
        return ResolvedDirection(direction, "certain")
    if direction := _infer_direction_from_rules(column):
        return ResolvedDirection(direction, "declared")
    return ResolvedDirection(None, "open")


def _report_conflict(column: MetricColumn, conflict: str) -> ResolvedDirection:
    """Return an open direction, with a question if the metric may have a rule."""
    if not column.study.has_limits and _infer_direction_from_rules(column) is None:
        return ResolvedDirection(None, "open")
    setting = ask_for_direction(column.metric_name, "for a verdict")
    return ResolvedDirection(None, "open", [setting._replace(question=f"{conflict} {setting.question}")])


def ask_for_direction(metric: str, purpose: str, needed_by: NeededBy = "verdict") -> UnresolvedSetting:
    """Return the question that asks the user for `better`. `purpose` completes the sentence "That is needed"."""
    suggestions = [SuggestedOption("better", direction, metric) for direction in ("higher", "lower")]
    question = f"Which way is {metric} better? That is needed {purpose}."
    return UnresolvedSetting("direction", metric, question, suggestions, needed_by)


def _infer_direction_from_names(column: MetricColumn, scale: Scale | None) -> Direction | None:
    """Return the direction that the metric's name and its column headers imply, unless they conflict."""
    is_wide = column.study.wide
    first_table = column.dataset.table.tables[0]
    is_bare_values = first_table.path is None and set(first_table.columns) <= {ID_COLUMN, REPEAT_COLUMN, "score"}
    # These inputs get "score" as a default name, so unbounded values could well be times or costs.
    if (is_wide or is_bare_values) and column.metric_name == "score" and scale is None:
        return None
    headers = [] if is_wide else [run_column.header for run_column in column.source if run_column]
    directions = set(map(infer_direction, (column.metric_name, *headers))) - {None}
    return directions.pop() if len(directions) == 1 else None


def _infer_direction_from_rules(column: MetricColumn) -> Direction | None:
    """Return "higher" if the metric's rules are all lower bounds, and "lower" if they are all upper bounds."""
    directions: set[Direction] = {
        "higher" if rule.is_lower_bound or rule.is_per_case else "lower"
        for rule in column.study.rules
        if normalize_column_name(rule.metric) == normalize_column_name(column.metric_name)
    }
    return directions.pop() if len(directions) == 1 else None
