"""Reads what a table's other columns say about the direction of a metric."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from evalreport.metrics.metric_column import MetricColumn
from evalreport.metrics.missing_values import is_pass_fail
from evalreport.preprocessing.labels import normalize_labels
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.readers.field_names import find_name_value_fields
from evalreport.readers.tables.score_parsing import VERDICT_WORDS
from evalreport.study.model import Direction
from evalreport.utils.column_names import infer_direction, is_direction_column, is_generic_score_column, split_words
from evalreport.utils.errors import InputError
from evalreport.utils.names import normalize_column_name

# The two-sided normal critical value for p = 0.001.
_CRITICAL_Z = 3.3
_HIGHER_PATTERN = r"max(imi[sz]e)?|high(er)?|greater|larger|bigger|more|up|increase"
_LOWER_PATTERN = r"min(imi[sz]e)?|low(er)?|less|smaller|fewer|down|decrease"
# These state a direction under any header, unlike "max" or "high".
_EXPLICIT_DIRECTION_PATTERN = r"(?i)(max|min)imi[sz]e|\w+[ _-](is[ _-])?better"
_MAX_STATEMENT_LENGTH = 20


class DirectionEvidence(NamedTuple):
    direction: Direction | None = None
    """The direction that a column states."""
    conflict: str = ""
    """A sentence on why the direction cannot be taken from the metric's name or its rules."""
    score_name: str | None = None
    """What a generic column such as `score` measures, if the table names it in another column."""


def read_direction_evidence(column: MetricColumn) -> DirectionEvidence:
    """Return the evidence in the columns that belong to the metric. All of them belong to a generic `score`."""
    is_generic = is_generic_score_column(column.name)
    headers = dict(_list_related_columns(column, is_generic))
    statements = {
        direction: header
        for header, source in headers.items()
        for direction in _read_directions(column, header, source)
    }
    if len(statements) > 1:
        return DirectionEvidence(conflict=f"{statements['lower']} does not give one direction for all rows.")
    if statements:
        return DirectionEvidence(direction=next(iter(statements)))
    if not is_generic:
        return DirectionEvidence()
    for header, source in headers.items():
        if _passes_on_low_scores(column, header, source):
            return DirectionEvidence(conflict=f"The rows that pass by {header} have the lower {column.name}.")
    return DirectionEvidence(score_name=_read_score_name(column, headers))


def _list_related_columns(column: MetricColumn, is_generic: bool) -> Iterator[tuple[str, ConcatenatedColumn]]:
    dataset = column.dataset
    metric_key = normalize_column_name(column.name)
    skipped_keys = {metric_key, *map(normalize_column_name, column.study.ignore)}
    tables = dataset.table.tables[: dataset.cases_table_index]
    headers = {key: part.header for table in tables for key, part in table.columns.items() if key not in skipped_keys}
    for key, header in headers.items():
        if is_generic or key.startswith((f"{metric_key}_", f"{metric_key}.")):
            yield header, dataset.table.get_column(key)[: dataset.cases_table_index]


def _get_first_cells(source: ConcatenatedColumn) -> set[str]:
    """Return the first cell in each table if it is short. Testing it avoids reading most columns."""
    cells = (str(part.cells[0]) for part in source if part and len(part.cells))
    return {cell.lower() for cell in cells if len(cell) <= _MAX_STATEMENT_LENGTH}


def _read_distinct_labels(column: MetricColumn, source: ConcatenatedColumn) -> set[str]:
    """Return the nonempty values in the rows that the study selects."""
    table = column.dataset.table
    codes, example_rows = table.factorize(source)
    selected_codes = np.unique(np.concatenate([codes[rows[rows >= 0]] for rows in column.dataset.system_grids]))
    texts = table.get_texts(source, example_rows[selected_codes[selected_codes >= 0]])
    return set(normalize_labels(texts, as_pass_fail=True)) - {""}


def _parse_direction(text: str) -> Direction | None:
    words = [word for word in split_words(text) if word not in ("is", "better")]
    if len(words) == 1 and re.fullmatch(_HIGHER_PATTERN, words[0]):
        return "higher"
    if len(words) == 1 and re.fullmatch(_LOWER_PATTERN, words[0]):
        return "lower"
    return None


def _read_directions(column: MetricColumn, header: str, source: ConcatenatedColumn) -> set[Direction]:
    """Return the directions that the column states, which is none unless all its values are directions."""
    if not is_direction_column(header):
        cells = _get_first_cells(source)
        # The substring test saves compiling a pattern in the common case.
        if not any(
            ("imi" in cell or "better" in cell) and re.fullmatch(_EXPLICIT_DIRECTION_PATTERN, cell) for cell in cells
        ):
            return set()
    labels = _read_distinct_labels(column, source)
    # A header such as higher_is_better has the values true and false.
    header_direction = next(filter(None, map(_parse_direction, reversed(split_words(header)))), None)
    direction_by_flag = {"1": header_direction, "0": "lower" if header_direction == "higher" else "higher"}
    directions: set[Direction] = set()
    for label in labels:
        direction = direction_by_flag.get(label) if header_direction else None
        direction = direction or _parse_direction(label)
        if direction is None:
            return set()
        directions.add("higher" if direction == "higher" else "lower")
    return directions


def _passes_on_low_scores(column: MetricColumn, header: str, source: ConcatenatedColumn) -> bool:
    """Return whether `source` is a pass/fail column that has a significant negative correlation with the metric."""
    if infer_direction(header) != "higher" and _get_first_cells(source).isdisjoint(VERDICT_WORDS):
        return False
    table = column.dataset.table
    with suppress(InputError):
        passes, scores = table.parse_scores(source).values, table.parse_scores(column.source).values
        row_mask = np.isfinite(passes) & np.isfinite(scores) & ~column.dataset.is_failed_row
        passes, scores = passes[row_mask], scores[row_mask]
        if len(passes) and is_pass_fail(passes):
            covariance = np.mean((passes - passes.mean()) * scores)
            standard_error = passes.std() * scores.std() / np.sqrt(len(scores))
            return bool(standard_error > 1e-12 and covariance < -_CRITICAL_Z * standard_error)
    return False


def _read_score_name(column: MetricColumn, sources: dict[str, ConcatenatedColumn]) -> str | None:
    """Return the value of a column such as `metric` or `name` if it is the same in every row, else None."""
    fields = find_name_value_fields([*sources, "score"])
    if not fields:
        return None
    source = sources[fields[0]]
    first_cells = {str(part.cells[index]) for part in source if part and len(part.cells) for index in (0, -1)}
    if len(first_cells) > 1 or column.dataset.case_count < 2:
        return None
    labels = _read_distinct_labels(column, source)
    return labels.pop() if len(labels) == 1 else None
