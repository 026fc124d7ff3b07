"""Access to the columns that a study does not use, and the tests that several checks apply to them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.diagnostics import SuggestedOption
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.stats.types import Bools, Floats, Ints
from evalreport.study.model import Study
from evalreport.utils.names import normalize_column_name

MAX_LEVELS = 20
"""A column with more distinct values is not categorical."""
CRITICAL_Z = 3.3
"""The two-sided normal critical value for p = 0.001."""
_SAMPLE_ROW_COUNT = 200


class Levels(NamedTuple):
    texts: list[str]
    codes: Ints
    """For each table row its index in `texts`, or -1 if its table lacks the column. Row -1 also has the code -1."""


class UnusedColumn(NamedTuple):
    header: str
    source: ConcatenatedColumn


class UnusedColumns:
    """The columns that do not identify a response, weight it or flag it as failed, and that `ignore` does not name."""

    def __init__(self, study: Study, dataset: AlignedDataset) -> None:
        self.study = study
        self.dataset = dataset
        # `errors: COLUMN=VALUE` says nothing about the column's other values.
        structural_keys = set(map(normalize_column_name, dataset.structural_columns))
        structural_keys -= set(map(normalize_column_name, study.error_values))
        self._score_field_keys = {key for table in dataset.table.tables for key in table.score_fields}
        structural_keys -= self._score_field_keys
        used_names = [study.cluster, study.weight, study.model, study.position, *study.ignore]
        used_names += [column.header for column in dataset.id_field if column]
        used_keys = structural_keys | {normalize_column_name(name) for name in used_names if name}
        self._headers = {
            key: column.header
            for table in dataset.table.tables
            for key, column in table.columns.items()
            if key not in used_keys
        }

    def __iter__(self) -> Iterator[UnusedColumn]:
        return (UnusedColumn(header, self.dataset.table.get_column(key)) for key, header in self._headers.items())

    def select_for_metric(self, metric: Statistic) -> list[UnusedColumn]:
        """Return the columns other than those that `metric` reads, and those that describe another named score."""
        metric_key = normalize_column_name(metric.info.column)
        skipped_keys = {metric_key, normalize_column_name(metric.spec.truth or "")}
        skipped_keys |= {key for key in self._score_field_keys if not key.startswith(metric_key)}
        return [column for column in self if normalize_column_name(column.header) not in skipped_keys]

    def suggest_ignoring(self, column: UnusedColumn) -> SuggestedOption:
        """Return the option that says that `column` has no bearing on the scores."""
        return SuggestedOption("ignore", [*self.study.ignore, column.header])

    def sample_texts(self, column: UnusedColumn) -> list[str]:
        """Return the cells of evenly spaced rows, which is much faster than reading the column."""
        table = self.dataset.table
        rows = np.linspace(0, table.row_count - 1, min(_SAMPLE_ROW_COUNT, table.row_count), dtype=np.intp)
        return table.get_texts(column.source, rows)

    def read_levels(self, column: UnusedColumn) -> Levels | None:
        """Return the column's distinct values, or None if it has more than `MAX_LEVELS`."""
        if len(set(self.sample_texts(column))) > MAX_LEVELS + 1:
            return None
        table = self.dataset.table
        codes, example_rows = table.factorize(column.source)
        if len(example_rows) > MAX_LEVELS:
            return None
        return Levels(table.get_texts(column.source, example_rows), np.append(codes, -1))

    def gather[Array: (Floats, Ints)](self, column: UnusedColumn, row_values: Array, system: int) -> Array:
        """Return the grid of `row_values` for the responses of `system`. Its last element stands for no row."""
        dataset = self.dataset
        if dataset.is_in_cases_file(column.source):
            rows = np.broadcast_to(dataset.get_source_rows(column.source)[0], dataset.grids[system].shape)
        else:
            rows = dataset.grids[system]
        return row_values[rows]


def is_uneven(first_mask: Bools, second_mask: Bools) -> bool:
    """Return whether a sign test finds that one of two response masks marks more of each item than the other."""
    first, second = first_mask.mean(axis=1), second_mask.mean(axis=1)
    first_count, second_count = np.count_nonzero(first > second), np.count_nonzero(second > first)
    discordant_count = first_count + second_count
    return bool(discordant_count and abs(first_count - second_count) >= CRITICAL_Z * np.sqrt(discordant_count))


def has_different_proportions(masks: Sequence[Bools], scored_masks: Sequence[Bools]) -> bool:
    """Return whether a two-proportion z test finds that `masks` mark different shares of two unpaired runs."""
    counts, totals = (np.array([mask.sum() for mask in grids]) for grids in (masks, scored_masks))
    if not (totals.all() and 0 < counts.sum() < totals.sum()):
        return False
    pooled_proportion = counts.sum() / totals.sum()
    standard_error = np.sqrt(pooled_proportion * (1 - pooled_proportion) * (1 / totals).sum())
    return bool(np.ptp(counts / totals) >= CRITICAL_Z * standard_error)


def find_common_score(responses: Sequence[Floats], masks: Sequence[Bools]) -> float | None:
    """Return the score that all the masked responses share, or None if they differ or there are none."""
    scores = np.concatenate([grid[mask] for grid, mask in zip(responses, masks, strict=True)])
    return float(scores[0]) if len(scores) and (scores == scores[0]).all() else None
