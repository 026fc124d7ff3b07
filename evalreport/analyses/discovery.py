"""Selects the columns and the differences that slice discovery searches, and collects what it finds."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from evalreport.analyses.preparation import PreparedStudy
from evalreport.estimation.paired_changes import PairedChanges
from evalreport.readers.common.columns import QUESTION_HASH_COLUMN
from evalreport.schema.discovery import Discovery
from evalreport.utils import progress
from evalreport.utils.column_names import (
    has_id_like_name,
    is_failure_column,
    is_finish_reason_column,
    is_input_or_output_column,
)
from evalreport.utils.names import normalize_column_name
lazy from evalreport.estimation.slice_discovery import SliceFinder
lazy from evalreport.preprocessing.searchable_columns import (
    SearchableColumn,
    SearchableColumns,
    read_searchable_columns,
)

MAX_SEARCHES = 12
"""The limit on metrics, or on change points. Each search takes an equal share of the significance level."""


class SliceDiscovery:
    """The searches of one study. `changes` is consumed only if there is a column to search."""

    def __init__(self, prepared: PreparedStudy, slice_columns: Sequence[str], changes: Iterable[PairedChanges]) -> None:
        self._prepared = prepared
        self._pending_changes = changes
        self._slice_columns = [prepared.attributes.strip_run_prefix(name) for name in slice_columns]
        study, dataset = prepared.study, prepared.dataset
        self._metric_keys = {normalize_column_name(metric.info.column) for metric in prepared.metrics.values()}
        reserved_names = [
            study.weight,
            study.position,
            QUESTION_HASH_COLUMN,
            *(column.header for column in dataset.id_field if column),
            *(metric.spec.truth for metric in prepared.metrics.values()),
        ]
        self._reserved_keys = {normalize_column_name(name) for name in reserved_names if name}
        # A bundle rewrites the columns that have another role, so it could not repeat a search in them.
        shown_columns = _exclude_columns(study.show, self._reserved_keys | self._metric_keys)
        self._published_columns = _exclude_columns([*self._slice_columns, *shown_columns], set())

    @cached_property
    def changes(self) -> list[PairedChanges]:
        """The differences that are not all zero."""
        return [changes for changes in self._pending_changes if changes.sample.values.any()]

    @cached_property
    def _published_search_columns(self) -> SearchableColumns | None:
        return self._read_columns(self._published_columns)

    def list_required_columns(self) -> list[str]:
        """Return the published columns that a bundle needs in order to repeat the search."""
        searchable = self._published_search_columns
        names = [*(column.name for column in searchable.columns), *searchable.excess_columns] if searchable else []
        return [name for name in self._published_columns if name in names]

    def search_published_columns(self) -> Discovery:
        """Return the findings in the columns of `by` and `show`, for reports, JSON and bundles."""
        searchable = self._published_search_columns
        if searchable is None:
            return Discovery()
        # Texts are expected in `show`, so only those in `by` count as omitted.
        text_columns = [name for name in searchable.text_columns if name in self._slice_columns]
        return self._search(searchable, [*text_columns, *searchable.excess_columns])

    def search_all_columns(self) -> Discovery | None:
        """Return the findings in every column, with no value of an unpublished one. None if that adds no column."""
        study, dataset = self._prepared.study, self._prepared.dataset
        other_names = [
            *self._published_columns,
            *study.ignore,
            study.cluster or "",
            *(name for name in dataset.structural_columns if not is_finish_reason_column(name)),
            *(changes.metric.info.column for changes in self.changes),
        ]
        headers = (column.header for table in dataset.table.tables for column in table.columns.values())
        unpublished = _exclude_columns(headers, self._reserved_keys | set(map(normalize_column_name, other_names)))
        searchable = self._read_columns([*self._published_columns, *unpublished]) if unpublished else None
        if searchable is None:
            return None
        # Nobody expects a search in prompts, answers or ids.
        text_columns = [
            name for name in searchable.text_columns if not (is_input_or_output_column(name) or has_id_like_name(name))
        ]
        return self._search(searchable, [*text_columns, *searchable.excess_columns])

    def _read_columns(self, names: list[str]) -> SearchableColumns | None:
        if not (names and self.changes):
            return None
        progress.set_status("Searching the slices")
        return read_searchable_columns(self._prepared.dataset, self._prepared.counted_items, names)

    def _is_score_column(self, column: SearchableColumn) -> bool:
        """Return whether the column holds a metric, or unpublished numbers that are probably scores."""
        if normalize_column_name(column.name) in self._metric_keys:
            return True
        return column.numbers is not None and not (
            column.name in self._published_columns or is_failure_column(column.name)
        )

    def _search(self, searchable: SearchableColumns, omitted_columns: list[str]) -> Discovery:
        prepared, all_changes = self._prepared, self.changes[:MAX_SEARCHES]
        is_sampled = len(searchable.items) < len(prepared.counted_items)
        finder = SliceFinder(
            attributes=prepared.attributes,
            searchable=searchable,
            published_columns=self._published_columns,
            omitted_columns=omitted_columns,
            omitted_metrics=list(dict.fromkeys(changes.metric.info.name for changes in self.changes[MAX_SEARCHES:])),
            is_sampled=is_sampled,
            search_count=len(all_changes),
        )
        score_columns = [column.name for column in searchable.columns if self._is_score_column(column)]
        discovery = Discovery()
        searched_pairs = set()
        for changes in all_changes:
            search, slices = finder.find_slices(changes)
            discovery.slice_searches.extend(filter(None, [search]))
            discovery.discovered_slices.extend(slices)
            # Outputs do not depend on the metric, so they are reported with the first that changed.
            if changes.systems not in searched_pairs:
                searched_pairs.add(changes.systems)
                discovery.output_changes.extend(finder.find_output_changes(changes, score_columns))
        return discovery


def _exclude_columns(names: Iterable[str], excluded_keys: set[str]) -> list[str]:
    """Return the first spelling of each column in `names` whose normalized name is not in `excluded_keys`."""
    names_by_key: dict[str, str] = {}
    for name in names:
        names_by_key.setdefault(normalize_column_name(name), name)
    return [name for key, name in names_by_key.items() if key not in excluded_keys]
