"""Finds the columns that identify a row from the data: an id of any name, and what distinguishes duplicates."""

from collections.abc import Iterator, Sequence

import numpy as np

from evalreport.preprocessing.diagnostics import SuggestedOption, UnresolvedSetting, UnresolvedSettingsError
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.readers.tables.score_parsing import PASS_FAIL_WORDS
from evalreport.stats.types import Ints
from evalreport.study.model import REPEAT_COLUMNS, Study
from evalreport.utils import column_names, limits
from evalreport.utils.errors import format_list
from evalreport.utils.names import normalize_column_name

_MIN_SHARED_PROPORTION = 0.5
_MAX_SEARCHED_COLUMNS = 60
_MAX_SEARCHED_IDS = 5
_MAX_DISTINGUISHING_COLUMNS = 3


class RowKeys:
    """Tests which columns of the runs, or which pairs of them, are unique within each system and repeat."""

    def __init__(self, study: Study, inputs: LoadedInputs, rows: Ints | None = None) -> None:
        """`rows` are the rows to test, by default all those of the runs."""
        self._study = study
        self._inputs = inputs
        self._rows = np.flatnonzero(inputs.system_of_row >= 0) if rows is None else rows
        self._systems = inputs.system_of_row[self._rows].astype(np.intp)
        self._codes_by_name: dict[str, Ints] = {}
        repeat_names = (study.repeat,) if study.repeat else REPEAT_COLUMNS
        group_names = list(filter(None, (*repeat_names, study.model, *column_names.ATTEMPT_COLUMNS)))
        run_tables = inputs.table.tables[: inputs.cases_table_index]
        group_names += dict.fromkeys(name for table in run_tables for name in table.id_prefix_columns)
        self._groups = _combine_codes(self._systems, np.searchsorted(inputs.table.row_offsets, self._rows, "right"))
        for name in group_names:
            if any(self._get_column(name)):
                self._groups = _combine_codes(self._groups, self._get_codes(name))
        reserved_names = (*group_names, inputs.system_column, study.weight, *study.metric_columns, *study.ignore)
        reserved_keys = {normalize_column_name(name) for name in reserved_names if name}
        headers = [column.header for key, column in run_tables[0].columns.items() if key not in reserved_keys]
        headers.sort(key=lambda header: not _has_id_suffix(header))
        self._headers = [header for header in headers[:_MAX_SEARCHED_COLUMNS] if self._can_be_key(header)]

    def find_id_column(self) -> str | None:
        """Return the column that is unique in each run and shared between them, or None if there is none.

        Raises `UnresolvedSettingsError` if several would pair the rows differently, or the only one may be a number
        that was measured.
        """
        # Rows that `retries` resolves may repeat an id.
        names = [
            name
            for name in self._list_id_candidates()
            if self._is_unique(self._get_codes(name)) or (self._study.retries and self._is_mostly_distinct(name))
        ]
        certain_names = [name for name in names if _has_id_suffix(name) or not self._is_integer(name)]
        if certain_names and all(self._are_equivalent(certain_names[0], name) for name in names):
            return certain_names[0]
        if not names:
            return None
        location = self._inputs.table.tables[0].location
        problem = "would pair the rows differently" if certain_names else "could be an id or a measurement"
        question = f"{location}: {format_list(names)} {problem}. Which column names the cases?"
        suggestions = [SuggestedOption("id", name) for name in names]
        raise UnresolvedSettingsError([UnresolvedSetting("id", "", question, suggestions)])

    def suggest_without_id(self) -> list[SuggestedOption]:
        """Return the options that make the likeliest id column unique, if no column is unique alone."""
        for name in self._list_id_candidates()[:_MAX_SEARCHED_IDS]:
            if suggestions := self.suggest_for_duplicates([name], self._get_codes(name)):
                return suggestions
        return []

    def suggest_for_duplicates(self, id_names: Sequence[str], id_codes: Ints) -> list[SuggestedOption]:
        """Return an option for each role of each column that makes `id_codes` unique, the likeliest first."""
        if self._is_unique(id_codes):
            return []
        id_keys = set(map(normalize_column_name, id_names))
        names = [
            name
            for name in self._headers
            if normalize_column_name(name) not in id_keys
            and _count_distinct(self._get_codes(name)) <= max(2, len(self._rows) / 2)
            and self._is_unique(_combine_codes(id_codes, self._get_codes(name)))
        ]
        names.sort(key=lambda name: column_names.infer_key_role(name) is None)
        return [
            suggestion
            for name in names[:_MAX_DISTINGUISHING_COLUMNS]
            for suggestion in self._suggest_roles(name, id_names, self.are_most_rows_duplicates(id_codes))
        ]

    def are_most_rows_duplicates(self, id_codes: Ints) -> bool:
        """Return whether more than half of the rows share their id with another row of their system and repeat."""
        codes = _combine_codes(self._groups, id_codes)
        return bool((np.bincount(codes)[codes] > 1).mean() > 0.5)

    def _suggest_roles(self, name: str, id_names: Sequence[str], is_crossed: bool) -> Iterator[SuggestedOption]:
        """Yield the roles that the column `name` could have. `is_crossed` is whether most ids have several rows."""
        study, likely_role = self._study, column_names.infer_key_role(name)
        can_be_system = is_crossed and _count_distinct(self._get_codes(name)) <= limits.MAX_SYSTEMS
        has_one_system = len(self._inputs.systems) == 1 and not study.system
        has_repeat_column = study.repeat or any(any(self._get_column(repeat)) for repeat in REPEAT_COLUMNS)
        is_possible_by_role = {
            "system": can_be_system and has_one_system,
            "model": can_be_system and not has_one_system and not study.model and likely_role == "system",
            # As part of the id, each repeat would count as a new case and narrow every interval.
            "id": likely_role != "repeat" and not self._inputs.table.tables[0].log,
            "repeat": is_crossed and not has_repeat_column and likely_role in ("repeat", None),
        }
        roles = [role for role, is_possible in is_possible_by_role.items() if is_possible]
        for role in sorted(roles, key=lambda role: role != likely_role):
            yield SuggestedOption(role, [name, *id_names] if role == "id" else name)

    def _list_id_candidates(self) -> list[str]:
        """Return the columns whose values the runs share, with the id-like names and the most values first."""
        names = [
            name
            for name in self._headers
            if (_has_id_suffix(name) or not self._is_row_number(name)) and self._is_shared(name)
        ]
        return sorted(
            names,
            key=lambda name: (
                column_names.infer_key_role(name) in ("system", "repeat"),
                not _has_id_suffix(name),
                -_count_distinct(self._get_codes(name)),
                column_names.is_question_column(name),
            ),
        )

    def _can_be_key(self, name: str) -> bool:
        """Return whether every row has a value in the column, and it is not a result of the run."""
        column = self._get_column(name)
        if not all(part and not part.empty_mask.any() for part in column):
            return False
        if _has_id_suffix(name):
            return True
        if column_names.is_result_column(name):
            return False
        texts = [part.text for part in column if part]
        has_fraction = any(text.str.contains(r"^[-+]?\d*[.,]\d+(e[-+]?\d+)?%?$").any() for text in texts)
        return not has_fraction and not all(
            text.head(100).str.to_lowercase().is_in(list(PASS_FAIL_WORDS)).all() for text in texts
        )

    def _is_integer(self, name: str) -> bool:
        return all(part.text.str.contains(r"^[-+]?\d+$").all() for part in self._get_column(name) if part)

    def _is_row_number(self, name: str) -> bool:
        """Return whether the column counts up by one in the file of any run, or is named as a counter."""
        if not self._is_integer(name):
            return False
        numbers = (part.text.cast(float).to_numpy() for part in self._get_column(name) if part)
        return column_names.is_metadata_column(name) or any((np.diff(values) == 1).all() for values in numbers)

    def _is_shared(self, name: str) -> bool:
        """Return whether most of each system's values also occur in another system."""
        codes = self._get_codes(name)
        _, first_indices = np.unique(_combine_codes(self._systems, codes), return_index=True)
        codes, systems = codes[first_indices], self._systems[first_indices]
        value_counts = np.bincount(systems)
        shared_counts = np.bincount(systems, np.bincount(codes)[codes] > 1)
        return len(self._inputs.systems) == 1 or bool((shared_counts > _MIN_SHARED_PROPORTION * value_counts).all())

    def _is_mostly_distinct(self, name: str) -> bool:
        return _has_id_suffix(name) and not self.are_most_rows_duplicates(self._get_codes(name))

    def _is_unique(self, codes: Ints) -> bool:
        return _count_distinct(_combine_codes(self._groups, codes)) == len(self._rows)

    def _are_equivalent(self, first_name: str, second_name: str) -> bool:
        first, second = self._get_codes(first_name), self._get_codes(second_name)
        return _count_distinct(first) == _count_distinct(second) == _count_distinct(_combine_codes(first, second))

    def _get_column(self, name: str) -> ConcatenatedColumn:
        return self._inputs.table.get_column(name)[: self._inputs.cases_table_index]

    def _get_codes(self, name: str) -> Ints:
        if name not in self._codes_by_name:
            self._codes_by_name[name] = self._inputs.table.factorize(self._get_column(name)).codes[self._rows] + 1
        return self._codes_by_name[name]


def _has_id_suffix(name: str) -> bool:
    return name.lower().endswith("id")


def _count_distinct(codes: Ints) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _combine_codes(first: Ints, second: Ints) -> Ints:
    """Return a dense code for each pair of non-negative codes."""
    codes: Ints = np.unique(first * (int(second.max()) + 1) + second, return_inverse=True)[1]
    return codes
