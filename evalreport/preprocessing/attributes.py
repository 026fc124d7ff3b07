"""Case attributes: the columns that describe a case in every run, such as its slice, cluster and weight.

An item is a case, or a (case, model) pair. A level is a distinct value of a column, and a code is its index.
"""

import json
from functools import cached_property

import numpy as np

from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.conditions import match_levels
from evalreport.preprocessing.labels import normalize_labels
from evalreport.preprocessing.levels import bin_numbers, parse_numbers, parse_tags, split_tags
from evalreport.preprocessing.redaction import redact_system_names, redact_values, redact_where
from evalreport.preprocessing.run_columns import find_run_column, get_run_prefixes
from evalreport.preprocessing.sampling_order import SamplingOrder
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.schema.findings import Slice
from evalreport.stats.types import Bools, Floats, Ints
from evalreport.study.model import Study, Where
from evalreport.utils import limits
from evalreport.utils.errors import InputError, format_option, quote_value
from evalreport.utils.names import normalize_column_name

# From this case count on, a `by` column with one case per slice is rejected as an id column.
_MIN_CASES_TO_DETECT_ID = 12
# A `by` column with more distinct numbers is binned.
_MAX_UNBINNED_NUMBERS = 20


def _renumber_by_first_occurrence(codes: Ints) -> Ints:
    """Return `codes` renumbered from 0, in the order in which they first occur."""
    _, first_indices, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse]


class Attribute:
    """A column with one value for each item. Raises `InputError`, ending in `hint`, if an item's rows disagree.

    Without a `hint`, such an item has the last of its values.
    """

    def __init__(
        self, dataset: AlignedDataset, name: str, column: ConcatenatedColumn, hint: str, ignore_case: bool
    ) -> None:
        self._dataset = dataset
        self._name = name
        self._column = column
        self._hint = hint
        row_codes, self._example_rows = dataset.table.factorize(column)
        # The text of every level is decoded only if there are few levels.
        has_few_levels = len(self._example_rows) <= 2 * limits.MAX_SLICES
        first_level = self.levels[0] if has_few_levels else dataset.table.get_text(column, self._example_rows[0])
        # Levels are sorted, so an empty cell has code 0. A row whose table lacks the column has code -1.
        has_empty_level = first_level == ""
        max_empty_code = 0 if has_empty_level else -1
        if ignore_case and has_few_levels:
            row_codes = self._merge_case_variants(row_codes)
        if has_empty_level:
            row_codes[(row_codes == 0) & dataset.is_failed_row] = -1
        # A grid has -1 where there is no row, which indexes this last element.
        row_codes = np.append(row_codes, -1)
        self.row_codes: Ints = row_codes

        row_grids = dataset.get_source_rows(column, system_items_only=True)
        code_grids = [row_codes[rows] for rows in row_grids]
        self.codes: Ints = dataset.reduce_across_systems(code_grids, np.maximum, -1)
        """The code of each item, or -1 if no row gives it a value."""
        self.is_empty: Bools = self.codes <= max_empty_code

        agreement_masks = [
            codes == dataset.restrict_to_system(system, self.codes)[:, None] for system, codes in enumerate(code_grids)
        ]
        agreeing_rows = (np.where(mask, rows, -1) for mask, rows in zip(agreement_masks, row_grids, strict=True))
        self.rows: Ints = dataset.reduce_across_systems(agreeing_rows, np.maximum, -1)
        """For each item, a row that contains its value."""

        for system, codes in enumerate(code_grids if hint else ()):
            # An empty cell, as in a failed row, does not conflict with a value.
            conflicts = np.argwhere(~agreement_masks[system] & (codes > max_empty_code))
            if len(conflicts):
                item_index, repeat_index = conflicts[0]
                item = dataset.get_expected_items(system)[item_index]
                raise self.make_conflict_error(
                    item, int(row_grids[system][item_index, repeat_index]), int(self.rows[item])
                )

    @cached_property
    def levels(self) -> list[str]:
        return self._dataset.table.get_texts(self._column, self._example_rows)

    def _merge_case_variants(self, codes: Ints) -> Ints:
        """Return `codes` with levels that differ only in letter case mapped to the most frequent spelling."""
        counts = np.bincount(codes + 1)[1:]
        self.levels = [text.lower() if text.lower() in ("true", "false") else text for text in self.levels]
        # The codes are in ascending order of frequency, so the most frequent is assigned last.
        code_by_casefold = {self.levels[code].casefold(): code for code in np.argsort(counts, kind="stable").tolist()}
        new_codes: Ints = np.array([*(code_by_casefold[text.casefold()] for text in self.levels), -1])
        return new_codes[codes]

    def make_conflict_error(self, item: int, row: int, other_row: int) -> InputError:
        """Return the error for two rows that give the case of `item` different values."""
        table = self._dataset.table
        [case_id] = self._dataset.get_raw_ids(np.array([item]))
        value, other_value = map(quote_value, table.get_texts(self._column, [row, other_row]))
        return InputError(
            f"{table.locate_row(row)}: case {quote_value(case_id)} has {self._name} {value}, "
            f"but {other_value} at {table.locate_row(other_row)}; {self._hint}"
        )


class RunAttribute(Attribute):
    """One system's values in a column. If an item's repeats differ, each level is a list of their values as tags."""

    def __init__(self, dataset: AlignedDataset, name: str, column: ConcatenatedColumn, system: int) -> None:
        super().__init__(dataset, name, column, "", ignore_case=True)
        grid = self.row_codes[dataset.get_source_rows(column)[0 if dataset.is_in_cases_file(column) else system]]
        self.codes = grid.max(axis=1)
        if ((grid >= 0) & (grid != self.codes[:, None])).any():
            combinations, codes = np.unique(np.sort(grid, axis=1), axis=0, return_inverse=True)
            levels = [*self.levels, ""]
            tag_lists = (sorted({levels[code] for code in row} - {""}) for row in combinations.tolist())
            self.levels = [json.dumps(tags, ensure_ascii=False) for tags in tag_lists]
            self.codes = np.where(self.codes < 0, -1, codes)
        self.is_empty = np.array([*(not level for level in self.levels), True])[self.codes]


class CaseAttributes:
    """The clusters, weights, sampling order and slices of a dataset's items."""

    def __init__(self, study: Study, dataset: AlignedDataset) -> None:
        self._dataset = dataset
        self._model_column = normalize_column_name(study.model or "")
        self._id_redactors = {
            normalize_column_name(column.header): dataset.id_redactor for column in dataset.id_field if column
        }
        self._run_prefixes = get_run_prefixes(dataset.systems, dataset.roles)
        self._cache: dict[tuple[str, bool], Attribute] = {}
        self.unknown_cluster: Bools = np.zeros(dataset.item_count, bool)
        """For each item, whether no row gives its cluster. Its case then forms a cluster alone."""
        self.unknown_weight: Bools = np.zeros(dataset.item_count, bool)
        """For each item, whether no row gives its weight. It then gets the largest known weight."""
        self.clusters = self._read_clusters(study.cluster) if study.cluster else None
        self.sampling_order = SamplingOrder(study, dataset, self.clusters) if study.budget else None
        has_own_cases = study.trend or not study.paired
        self.weights = (
            self._read_weights(study.weight, has_own_cases) if study.weight else [None] * len(dataset.systems)
        )

    def get_attribute(self, name: str, option_name: str, strict: bool = True) -> Attribute:
        """Return the attribute in column `name`. Errors cite `option_name` as the option that refers to it.

        Unless `strict`, the rows of an item may disagree.
        """
        if attribute := self._cache.get((name, True)) or self._cache.get((name, strict)):
            return attribute
        dataset = self._dataset
        if run_column := self.find_run_column(name):
            system, column_name = run_column
            attribute = RunAttribute(dataset, name, dataset.table.require_column(column_name, option_name), system)
        else:
            column = dataset.table.require_column(name, option_name)
            hint = (
                f"a column for {option_name} must describe the case, and so be the same in every run; "
                f"write {self.get_run_column_name(len(dataset.systems) - 1, name, prefer_candidate=True)} "
                "for one run's values"
            )
            attribute = Attribute(dataset, name, column, hint if strict else "", ignore_case=True)
        self._cache[name, strict] = attribute
        return attribute

    def find_run_column(self, name: str) -> tuple[int, str] | None:
        """Return the system and the column that a name such as candidate.finish_reason refers to, or None."""
        return find_run_column(self._dataset.table, self._run_prefixes, name)

    def strip_run_prefix(self, name: str) -> str:
        run_column = self.find_run_column(name)
        return run_column[1] if run_column else name

    def get_run_column_name(self, system: int, column: str, prefer_candidate: bool = False) -> str:
        """Return the name of `column` in `system` or, with `prefer_candidate`, in the candidate if there is one."""
        candidate = self._run_prefixes.get("candidate")
        is_candidate = candidate is not None and (prefer_candidate or candidate == system)
        return f"{'candidate' if is_candidate else self._dataset.systems[system]}.{column}"

    def get_redacted_values(self, name: str, items: Ints) -> list[str]:
        """Return the value of column `name` for each of `items`, in the form that may be published."""
        attribute = self.get_attribute(name, "where")
        if normalize_column_name(name) == self._model_column:
            return [self._dataset.models[index] for index in items % self._dataset.items_per_case]
        levels = [*self.get_redacted_levels(name), ""]
        return [levels[code] for code in attribute.codes[items].tolist()]

    def get_redacted_levels(self, name: str, strict: bool = True) -> list[str]:
        """Return the levels of column `name`, in the form that may be published."""
        levels = self.get_attribute(name, "where", strict).levels
        if id_redactor := self._id_redactors.get(normalize_column_name(name)):
            return id_redactor.redact(levels)
        if name in self._dataset.structural_columns:
            return redact_system_names(levels)
        if tag_lists := split_tags(levels):
            return [
                level if (redacted := redact_values(tags)) == tags else json.dumps(redacted, ensure_ascii=False)
                for level, tags in zip(levels, tag_lists, strict=True)
            ]
        return redact_values(levels)

    def redact_condition(self, name: str, condition: str, item: int) -> str:
        """Return the value or tag `condition` of `item` in its published spelling. A comparison is unchanged."""
        attribute = self.get_attribute(name, "where", strict=False)
        code = attribute.codes[item]
        level, redacted_level = attribute.levels[code], self.get_redacted_levels(name, strict=False)[code]
        texts = [level, *(parse_tags(level) or ())]
        redacted_texts = [redacted_level, *(parse_tags(redacted_level) or ())]
        key, *keys = normalize_labels([condition, *texts], as_pass_fail=True)
        return dict(zip(keys, redacted_texts, strict=False)).get(key) or redact_values([condition])[0]

    def redact_where(self, where: Where) -> Where:
        """Return the filter `where` in the form that may be published."""
        return redact_where(where, self._id_redactors)

    def select_items(self, where: Where, option_name: str, strict: bool = True) -> Bools:
        """Return a mask of the items that match `where`.

        An item with an unknown value might match, so it is selected and counts as missing.
        """
        item_mask = np.ones(self._dataset.item_count, bool)
        for name, requested_values in where.items():
            attribute = self.get_attribute(name, option_name, strict)
            item_mask &= np.append(match_levels(attribute.levels, name, requested_values), True)[attribute.codes]
        return item_mask

    def build_slices(self, by: tuple[str, ...], group_values: bool = True) -> list[tuple[Slice, Ints]]:
        """Return one slice for each value of each column in `by`, with the indices of its items.

        With `group_values`, a column of lists has a slice for each tag, and one of many numbers a slice for each bin.
        """
        dataset = self._dataset
        slices = []
        for name in by:
            attribute = self.get_attribute(name, format_option("by"))
            is_model_column = normalize_column_name(name) == self._model_column
            is_groupable = group_values and not (is_model_column or normalize_column_name(name) in self._id_redactors)
            if is_groupable and (groups := self._split_by_tag(name) or self._split_by_bin(name)):
                slices += [({name: value}, items) for value, items in groups.items() if len(items)]
                continue
            if is_model_column:
                codes = np.arange(dataset.item_count) % dataset.items_per_case
            else:
                codes = np.where(attribute.is_empty, -1, attribute.codes) + 1
            sizes = np.bincount(codes)
            slice_count = int(np.count_nonzero(sizes))
            if slice_count >= dataset.case_count >= _MIN_CASES_TO_DETECT_ID and not is_model_column:
                raise InputError(
                    f"{format_option('by', name)}: every case has a value of its own; choose a column that groups cases"
                )
            limits.require_at_most(
                slice_count, limits.MAX_SLICES, f"slices of {name}", "choose a column with fewer values"
            )
            # NumPy's stable sort is much faster on 16-bit integers.
            slice_of_item = (np.cumsum(sizes > 0) - 1).astype(np.int16)[codes]
            items_by_slice = np.split(np.argsort(slice_of_item, kind="stable"), np.cumsum(sizes[sizes > 0])[:-1])
            values = self.get_redacted_values(name, np.array([items[0] for items in items_by_slice]))
            slices += [({name: value}, items) for value, items in zip(values, items_by_slice, strict=True)]
        return slices

    def list_item_slices(self, name: str, items: Ints) -> list[list[str]]:
        """Return for each of `items` the values of the slices of column `name` that contain it."""
        values_by_item: list[list[str]] = [[] for _ in items]
        for slice_values, slice_items in self.build_slices((name,)):
            for index in np.flatnonzero(np.isin(items, slice_items, kind="table")).tolist():
                values_by_item[index].append(slice_values[name])
        return values_by_item

    def match_redacted_filter(self, where: Where, items: Ints) -> Bools:
        """Return a mask over `items` of those that are known to match `where`, whose values are in published form."""
        is_match = np.ones(len(items), bool)
        for name, values in where.items():
            level_mask = match_levels(self.get_redacted_levels(name, strict=False), name, values, allow_absent=True)
            is_match &= np.append(level_mask, False)[self.get_attribute(name, "where", strict=False).codes[items]]
        return is_match

    def _split_by_tag(self, name: str) -> dict[str, Ints]:
        """Return the items of each tag, with "" for those that have none, or nothing if the column has no lists."""
        attribute = self.get_attribute(name, "by")
        tag_lists = split_tags(attribute.levels) and split_tags(self.get_redacted_levels(name))
        if not tag_lists:
            return {}
        # The last list is that of code -1.
        tag_lists = [tags or [""] for tags in [*tag_lists, []]]
        codes_by_key: dict[str, list[int]] = {}
        spelling_by_key: dict[str, str] = {}
        for code in np.unique(attribute.codes).tolist():
            for key, tag in zip(normalize_labels(tag_lists[code], as_pass_fail=True), tag_lists[code], strict=True):
                codes_by_key.setdefault(key, []).append(code)
                spelling_by_key[key] = min(tag, spelling_by_key.get(key, tag))
        limits.require_at_most(len(codes_by_key), limits.MAX_SLICES, f"tags in {name}", "choose a column with fewer")
        return {
            spelling_by_key[key]: np.flatnonzero(np.isin(attribute.codes, codes, kind="table"))
            for key, codes in sorted(codes_by_key.items())
        }

    def _split_by_bin(self, name: str) -> dict[str, Ints]:
        """Return the items of each bin, or nothing unless the column has over `_MAX_UNBINNED_NUMBERS` numbers."""
        attribute = self.get_attribute(name, "by")
        used_codes = np.flatnonzero(np.bincount(attribute.codes[~attribute.is_empty]))
        if len(used_codes) <= _MAX_UNBINNED_NUMBERS:
            return {}
        numbers = parse_numbers([attribute.levels[code] for code in used_codes.tolist()])
        if numbers is None:
            return {}
        number_by_code = np.full(len(attribute.levels) + 1, np.nan)
        number_by_code[used_codes] = numbers
        return bin_numbers(number_by_code[attribute.codes])

    def get_balance_groups(self, name: str) -> Ints:
        """Return each item's group index, and update `unknown_weight`. Items without a value form one group."""
        attribute = self.get_attribute(name, format_option("balance"))
        self.unknown_weight = self.unknown_weight | (attribute.codes < 0)
        return _renumber_by_first_occurrence(np.where(attribute.is_empty, -1, attribute.codes))

    def _read_clusters(self, name: str) -> Ints:
        """Return each item's cluster index, and set `unknown_cluster`.

        Clusters are numbered by their first case, so their names affect no result and need not be published.
        """
        dataset = self._dataset
        column = dataset.table.require_column(name, format_option("cluster"))
        attribute = Attribute(dataset, name, column, "a case belongs to one cluster", ignore_case=False)
        empty_rows = attribute.rows[attribute.is_empty & (attribute.codes >= 0)]
        if len(empty_rows):
            raise InputError(f"{dataset.table.locate_row(empty_rows[0])}: {name} is empty; each case needs its cluster")
        if attribute.is_empty.all():
            raise InputError(f"{format_option('cluster', name)}: no chosen case has a value; choose another column")

        codes_by_model = np.where(attribute.is_empty, -1, attribute.codes).reshape(dataset.case_count, -1)
        case_codes = codes_by_model.max(axis=1)
        conflicting_items = np.flatnonzero((codes_by_model >= 0) & (codes_by_model != case_codes[:, None]))
        if len(conflicting_items):
            item = int(conflicting_items[0])
            case = item // dataset.items_per_case
            other_item = case * dataset.items_per_case + codes_by_model[case].argmax()
            raise attribute.make_conflict_error(item, int(attribute.rows[item]), int(attribute.rows[other_item]))

        self.unknown_cluster = np.repeat(case_codes < 0, dataset.items_per_case)
        # Each case with an unknown cluster gets a distinct negative code.
        case_codes = np.where(case_codes < 0, -1 - np.arange(dataset.case_count), case_codes)
        return np.repeat(_renumber_by_first_occurrence(case_codes), dataset.items_per_case)

    def _read_weights(self, name: str, may_differ_by_system: bool) -> list[Floats | None]:
        """Return each system's weights for its expected items, and set `unknown_weight`."""
        dataset = self._dataset
        table = dataset.table
        column = table.require_column(name, format_option("weight"))
        has_column = np.repeat([part is not None for part in column], np.diff(table.row_offsets))
        # A grid has -1 where there is no row, which indexes the appended elements.
        row_weights = np.append(table.parse_scores(column).values, np.nan)
        requires_weight = np.append(has_column & ~dataset.is_failed_row, False)
        grids = dataset.get_source_rows(column, system_items_only=True)
        if not may_differ_by_system:
            grids = [np.hstack(grids)]

        weights: list[Floats | None] = []
        for system, rows in enumerate(grids):
            values = row_weights[rows]
            invalid_rows = rows[(values < 0) | np.isinf(values) | (np.isnan(values) & requires_weight[rows])]
            if len(invalid_rows):
                text = table.get_text(column, invalid_rows[0])
                value = quote_value(text) if text else "empty"
                raise InputError(
                    f"{table.locate_row(invalid_rows[0])}: the weight {name} is {value}; expected a number from 0"
                )
            item_weights = np.fmax.reduce(values, axis=1)
            conflicting_rows = rows[values < item_weights[:, None]]
            if len(conflicting_rows):
                location = table.locate_row(conflicting_rows[0])
                raise InputError(f"{location}: this case has another {name} elsewhere; give it one weight")
            if np.isnan(item_weights).all() and may_differ_by_system:
                item_weights = np.ones(len(item_weights))
            if not (item_weights > 0).any():
                raise InputError(f"{name}: no case has a weight above 0; check {format_option('weight')}")
            is_unknown = np.isnan(item_weights)
            self.unknown_weight = dataset.expand_to_all_items(system, is_unknown, True)
            weights.append(np.where(is_unknown, np.nanmax(item_weights), item_weights))
        if len(weights) == 1:
            return weights * len(dataset.systems)
        return weights
