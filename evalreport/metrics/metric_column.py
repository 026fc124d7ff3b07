"""A metric's column before parsing (`MetricColumn`) and after it (`MetricData`).

A grid is an array of items by repeats, and an item is a case, or a case on one model. A row grid holds the table row
of each response, or -1 where there is none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.diagnostics import Diagnostic
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.readers.records import DeclaredMetric
from evalreport.stats.types import Bools, Floats, Ints, Scale
from evalreport.study.model import Direction, MetricSpec, Study
from evalreport.utils.column_names import is_billed_column
from evalreport.utils.errors import format_option
from evalreport.utils.names import normalize_column_name


class EncodedLabels(NamedTuple):
    """Predicted and true labels as indices into `names`, in one grid per system. NaN is a missing label."""

    names: list[str]
    """Display names. Each label that may not be published is replaced by `OTHER_LABEL`."""
    keys: list[str]
    """Normalized spellings, which are never published."""
    predictions: Sequence[Floats]
    truth: Sequence[Floats]
    is_pass_fail: bool
    disputed_count: int = 0
    """The number of items whose true label differs between runs."""


class MetricData(NamedTuple):
    """A parsed metric column. The first three fields hold one grid per system, over that system's items."""

    responses: list[Floats]
    truth: Sequence[Floats | None]
    expected_masks: list[Bools]
    """True where a response is expected, so that NaN there counts as missing."""
    scale: Scale | None = (0, 1)
    better: Direction | None = "higher"
    pass_fail: bool = True
    typical_magnitude: float = 1
    """Determines the number of decimals to display."""
    scale_assumed: bool = False
    direction_assumed: bool = False
    labels: EncodedLabels | None = None
    in_percent: bool = False
    """Whether any cell has a percent sign."""
    diagnostics: Sequence[Diagnostic] = ()


@dataclass(frozen=True)
class MetricColumn:
    """The unparsed column of one metric, with the study and dataset needed to parse it."""

    study: Study
    dataset: AlignedDataset
    metric_name: str
    spec: MetricSpec
    statistic_name: str
    source: ConcatenatedColumn
    """The column in each run's table."""
    expected_masks: list[Bools]
    """For each system, a grid that is true where a response is expected."""

    @property
    def name(self) -> str:
        """The name of the column, which defaults to that of the metric."""
        return self.spec.column or self.metric_name

    @property
    def display_label(self) -> str:
        if self.spec.label:
            return self.spec.label
        if self.statistic_name == "mean" or self.spec.column or self.statistic_name in self.metric_name.lower():
            return self.metric_name
        return f"{self.metric_name} ({self.statistic_name})"

    @property
    def log_declaration(self) -> DeclaredMetric:
        """The direction, scale and balance column that the evaluation tools' logs declare.

        A direction or scale is None unless the logs agree on it: a log with only integer scores may declare a scale
        that another log exceeds.
        """
        declarations = [
            declaration
            for table in self.dataset.table.tables
            if table.log
            for name, declaration in table.log.metrics.items()
            if normalize_column_name(name) == normalize_column_name(self.name)
        ]
        scales = {declaration.scale for declaration in declarations}
        directions = {declaration.better for declaration in declarations} - {None}
        return DeclaredMetric(
            directions.pop() if len(directions) == 1 else None,
            scales.pop() if len(scales) == 1 else None,
            next((declaration.balance for declaration in declarations if declaration.balance), None),
        )

    @property
    def is_error_column(self) -> bool:
        """Whether the study's `errors` names this column, in which case failed rows keep their value."""
        return normalize_column_name(self.name) in map(normalize_column_name, self.study.errors or ())

    def gather_responses(self, row_values: Floats, empty_as: float | None) -> list[Floats]:
        """Return a grid of responses per system. `empty_as` replaces empty cells, but not absent or failed rows."""
        is_failed = self.dataset.is_failed_row
        if self.dataset.counts_failed_costs and is_billed_column(self.name) and is_failed.any():
            # What a failed call cost still counts. Zero may be a placeholder, which would understate the mean.
            is_failed = is_failed & ~((row_values > 0) & np.isfinite(row_values))
        if empty_as is not None:
            row_values = np.where(np.isnan(row_values), empty_as, row_values)
        if is_failed.any() and not self.is_error_column:
            row_values = np.where(is_failed, np.nan, row_values)
        return self.gather_values(row_values, self.dataset.system_grids)

    def gather_values(self, row_values: Floats, row_grids: Sequence[Ints]) -> list[Floats]:
        """Return `row_values` indexed by each row grid, with NaN where a row is absent or not expected."""
        value_grids = []
        for rows, is_expected in zip(row_grids, self.expected_masks, strict=True):
            values = row_values.take(rows)
            values[(rows < 0) | ~is_expected] = np.nan
            value_grids.append(values)
        return value_grids

    def locate_truth(self) -> tuple[ConcatenatedColumn, Sequence[Ints]]:
        """Return the truth column, and for each system the row grid that locates each response's true value."""
        truth_source = self.dataset.table.require_column(self.spec.truth or "", format_option("truth"))
        row_grids = self.dataset.get_source_rows(truth_source, system_items_only=True)
        if self.dataset.is_in_cases_file(truth_source):
            row_grids = [np.broadcast_to(row_grids[0], grid.shape) for grid in self.dataset.system_grids]
        return truth_source, row_grids
