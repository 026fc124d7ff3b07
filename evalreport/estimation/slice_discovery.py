"""Searches the case attributes for slices that changed differently, and the runs' outputs for values that increased."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np

from evalreport.estimation.candidate_groups import (
    MAX_NUMERIC_VALUES,
    build_candidate_groups,
    select_frequent_codes,
)
from evalreport.estimation.paired_changes import PairedChanges
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.preprocessing.searchable_columns import SearchableColumn, SearchableColumns
from evalreport.schema.discovery import DiscoveredSlice, OutputChange, SliceSearch
from evalreport.schema.findings import get_finite_or_none
from evalreport.stats.slice_search import MIN_UNITS, compute_increase_p_values, renumber_units, search_groups
from evalreport.stats.types import Bools, Floats, Ints
from evalreport.study.model import Where
from evalreport.utils.column_names import is_finish_reason_column

MAX_OUTPUT_CHANGES = 3
# A statistic is at most the square root of the number of units that changed, so with fewer it is rarely significant.
_MIN_CHANGED_UNITS = 2 * MIN_UNITS
_MIN_OUTPUT_COUNT = 5
_MAX_OUTPUT_VALUES = 200


@dataclass(frozen=True)
class SliceFinder:
    attributes: CaseAttributes
    searchable: SearchableColumns
    published_columns: Container[str]
    omitted_columns: list[str]
    omitted_metrics: list[str]
    is_sampled: bool
    search_count: int
    """The number of searches that share the significance level, by Bonferroni's method."""

    def find_slices(self, changes: PairedChanges) -> tuple[SliceSearch | None, list[DiscoveredSlice]]:
        """Return the scope of the search, or None if there is no attribute, and the slices that it found."""
        columns = [column for column in self.searchable.columns if not column.is_output]
        positions, indices = self._find_shared_items(changes)
        if not ((columns or self.omitted_columns) and len(indices)):
            return None, []
        sample, options = changes.select_improvements(indices), changes.metric.inference_options
        candidates, partial_columns = build_candidate_groups(columns, positions)
        slices = []
        has_enough_cases = False
        if candidates:
            groupings = [candidate.grouping for candidate in candidates]
            result = search_groups(sample, groupings, (1 - options.level) / self.search_count, options.seed)
            changed_units = renumber_units(sample.clusters, len(indices))[sample.values != 0]
            changed_count = np.count_nonzero(np.bincount(changed_units))
            has_enough_cases = bool(result.candidate_count and changed_count >= _MIN_CHANGED_UNITS)
            for grouping_index, group, p_value in result.groups:
                grouping, conditions = candidates[grouping_index]
                members = changes.items[indices[grouping.select_members(group, len(indices))]]
                slices.append(self._build_slice(changes, conditions[group], members, p_value * self.search_count))
        search = SliceSearch(
            **changes.key,
            status="found" if slices else "even" if has_enough_cases else "too_few_cases",
            columns=[column.name for column in columns],
            cases=changes.dataset.count_cases(changes.items[indices]),
            omitted_columns=self.omitted_columns,
            partial_columns=partial_columns,
            omitted_metrics=self.omitted_metrics,
            is_sampled=self.is_sampled,
        )
        return search, slices

    def _find_shared_items(self, changes: PairedChanges) -> tuple[Ints, Ints]:
        """Return the indices of the items that are sampled and scored: in the sample, and in `changes.items`."""
        index_of_item = np.full(changes.dataset.item_count, -1)
        index_of_item[changes.items] = np.arange(len(changes.items))
        indices = index_of_item[self.searchable.items]
        return np.flatnonzero(indices >= 0), indices[indices >= 0]

    def _build_slice(
        self, changes: PairedChanges, conditions: Mapping[str, str], sampled_members: Ints, p_adjusted: float
    ) -> DiscoveredSlice:
        where: Where = {}
        is_member = np.isin(changes.items, sampled_members, kind="table")
        if all(column in self.published_columns for column in conditions):
            where, is_member = self._resolve_filter(changes, conditions, is_member)
        members, others = changes.items[is_member], changes.items[~is_member]
        interval, complement = changes.compute_interval(members), changes.compute_interval(others)
        return DiscoveredSlice(
            **changes.key,
            column=list(conditions),
            where=where,
            n=changes.dataset.count_cases(members),
            estimate=get_finite_or_none(interval.estimate),
            low=get_finite_or_none(interval.low),
            high=get_finite_or_none(interval.high),
            worse=changes.count_worse_cases(is_member),
            complement_n=changes.dataset.count_cases(others),
            complement_estimate=get_finite_or_none(complement.estimate),
            complement_low=get_finite_or_none(complement.low),
            complement_high=get_finite_or_none(complement.high),
            complement_worse=changes.count_worse_cases(~is_member),
            p_adjusted=float(p_adjusted),
        )

    def _resolve_filter(
        self, changes: PairedChanges, conditions: Mapping[str, str], is_sampled_member: Bools
    ) -> tuple[Where, Bools]:
        """Return the redacted filter, and a mask of all the `changes.items` that it selects."""
        example_item = int(changes.items[is_sampled_member.argmax()])
        where = {
            column: [self.attributes.redact_condition(column, condition, example_item)]
            for column, condition in conditions.items()
        }
        if not self.is_sampled:
            return where, is_sampled_member
        raw_filter = {column: [condition] for column, condition in conditions.items()}
        return where, self.attributes.select_items(raw_filter, "where", strict=False)[changes.items]

    def find_output_changes(self, changes: PairedChanges, excluded_columns: Container[str]) -> list[OutputChange]:
        """Return the values that the candidate's responses have more often, those with the most regressions first."""
        positions, indices = self._find_shared_items(changes)
        values: list[tuple[str, str]] = []
        shares: list[tuple[Floats, Floats]] = []
        for column in self.searchable.columns:
            if column.is_output and column.name not in excluded_columns and len(values) < _MAX_OUTPUT_VALUES:
                for value, (before, after) in self._compute_value_shares(column, changes.systems).items():
                    values.append((column.name, value))
                    shares.append((before[positions], after[positions]))
        if not (values and len(indices)):
            return []
        options, clusters = changes.metric.inference_options, changes.select_improvements(indices).clusters
        # An item that one run lacks, which `missing: fail` scores, shows no change of value.
        increases = [np.nan_to_num(after - before) for before, after in shares]
        p_values = compute_increase_p_values(increases, clusters, 1 - options.level, options.seed)
        total_worse = changes.count_worse_cases(np.isin(np.arange(len(changes.items)), indices, kind="table"))
        rows = []
        for index in np.flatnonzero(p_values < 1 - options.level):
            (name, value), (before, after) = values[index], shares[index]
            has_value = np.bincount(indices[after > 0], minlength=len(changes.items)) > 0
            row = OutputChange(
                **changes.key,
                column=name,
                where=self._build_output_filter(changes, name, value, int(changes.items[has_value.argmax()])),
                baseline_count=changes.dataset.count_cases(changes.items[indices[before > 0]]),
                candidate_count=changes.dataset.count_cases(changes.items[has_value]),
                worse=changes.count_worse_cases(has_value),
                total_worse=total_worse,
                cases=changes.dataset.count_cases(changes.items[indices]),
                p_adjusted=float(p_values[index]),
            )
            rows.append(row)
        return sorted(rows, key=lambda row: -row.worse)[:MAX_OUTPUT_CHANGES]

    def _compute_value_shares(self, column: SearchableColumn, systems: tuple[int, ...]) -> dict[str, list[Floats]]:
        """Return for the candidate's frequent values each system's share of each item's responses, or NaN if none."""
        responses, item_count = self.searchable.responses, len(self.searchable.items)
        if column.numbers is not None and len(column.levels) > MAX_NUMERIC_VALUES:
            return {}
        masks = [responses.systems == system for system in systems]
        codes = [column.codes[mask] for mask in masks]
        # A column whose values all differ between the runs describes the run, as a model name or a date does.
        if not (np.isin(codes[0][codes[0] >= 0], codes[1]).any() or is_finish_reason_column(column.name)):
            return {}
        positions = [responses.positions[mask] for mask in masks]
        counts = [np.bincount(system_positions, minlength=item_count) for system_positions in positions]
        return {
            column.levels[code]: [
                np.bincount(system_positions, system_codes == code, item_count) / np.where(count, count, np.nan)
                for system_positions, system_codes, count in zip(positions, codes, counts, strict=True)
            ]
            for code in select_frequent_codes(codes[1], _MIN_OUTPUT_COUNT)[0]
        }

    def _build_output_filter(self, changes: PairedChanges, column: str, value: str, example_item: int) -> Where:
        if column not in self.published_columns:
            return {}
        name = self.attributes.get_run_column_name(changes.systems[-1], column)
        return {name: [self.attributes.redact_condition(name, value, example_item)]}
