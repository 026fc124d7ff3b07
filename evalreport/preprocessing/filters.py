"""Selects rows by the `where`, `baseline` and `candidate` keys of a study."""

import numpy as np

from evalreport.numerals import format_filter
from evalreport.preprocessing.conditions import match_levels, parse_conditions
from evalreport.preprocessing.diagnostics import Diagnostic
from evalreport.preprocessing.ids import CaseIds
from evalreport.preprocessing.roles import Roles
from evalreport.preprocessing.run_columns import find_run_column, get_run_prefixes
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.schema.messages import Note
from evalreport.stats.types import Bools
from evalreport.study.model import Study
from evalreport.utils.errors import InputError, format_option
from evalreport.utils.names import normalize_column_name


def filter_rows(study: Study, inputs: LoadedInputs, ids: CaseIds, roles: Roles, is_failed_row: Bools) -> Bools:
    """Return a mask of the rows that the study selects, including rows of the cases file."""
    table = inputs.table
    row_mask = np.ones(table.row_count, bool)
    if _excludes_other_runs(study, inputs):
        compared_systems = [index for index, system in enumerate(inputs.systems) if system.name in roles]
        # The rows of the cases file have system -1.
        row_mask = np.isin(inputs.system_of_row, [-1, *compared_systems])
    prefixes = get_run_prefixes([system.name for system in inputs.systems], roles)
    for name, requested_values in study.where.items():
        if run_column := find_run_column(table, prefixes, name):
            row_mask &= _match_run_column(inputs, ids, *run_column, requested_values)[ids.codes]
            continue
        column = table.require_column(name, "where")
        if inputs.cases_table_index is not None and column[inputs.cases_table_index]:
            # The cases file takes precedence over the runs.
            column = (*[None] * inputs.cases_table_index, column[inputs.cases_table_index])
        codes, example_rows = table.factorize(column)
        levels = table.get_texts(column, example_rows)
        is_match = np.append(match_levels(levels, name, requested_values), False)[codes]
        if parse_conditions(levels, requested_values).excluded and levels[0] == "":
            is_match &= ~((codes == 0) & is_failed_row)
        # A row without a value, such as a failed one, is selected if its case matches or has no known value.
        lacks_value = (codes < 0) | ((codes == 0) & (levels[0] == "") & ~is_match)
        case_matches = np.zeros(len(ids.example_rows), bool)
        case_matches[ids.codes[is_match]] = True
        case_has_value = np.zeros(len(ids.example_rows), bool)
        case_has_value[ids.codes[~(lacks_value & is_failed_row) & (codes >= 0)]] = True
        row_mask &= is_match | (lacks_value & (case_matches | ~case_has_value)[ids.codes])
    if not (row_mask & (inputs.system_of_row >= 0)).any():
        raise InputError(f"no row of the runs has {format_filter(study.where)}; loosen {format_option('where')}")
    return row_mask


def _match_run_column(inputs: LoadedInputs, ids: CaseIds, system: int, name: str, requested_values: list[str]) -> Bools:
    """Return a mask of the ids whose responses in `system` match. An id without a response might, so it is selected.

    One repeat suffices to have a value, and so to be excluded by `!=`.
    """
    rows = np.flatnonzero(inputs.system_of_row == system)
    codes, levels = inputs.table.factorize_rows(inputs.table.require_column(name, "where"), rows)
    row_ids, codes = ids.codes[rows][codes >= 0], codes[codes >= 0]
    is_match = match_levels(levels, name, requested_values)[codes]
    match_counts = np.bincount(row_ids, is_match, len(ids.example_rows))
    row_counts = np.bincount(row_ids, minlength=len(ids.example_rows))
    needs_every_repeat = bool(parse_conditions(levels, requested_values).excluded)
    is_selected: Bools = match_counts >= (row_counts if needs_every_repeat else np.minimum(row_counts, 1))
    return is_selected


def _excludes_other_runs(study: Study, inputs: LoadedInputs) -> bool:
    """Return whether only the named baseline and candidate are kept.

    The other runs stay if `candidate_count` counts exactly them, because cross-validation needs their scores.
    """
    filters_systems = normalize_column_name(inputs.system_column or "") in map(normalize_column_name, study.where)
    has_every_candidate = study.candidate_count == len(inputs.systems) - 1 > 1 and not filters_systems
    return bool(study.baseline and study.candidate) and not has_every_candidate


def check_dropped_systems(study: Study, inputs: LoadedInputs, roles: Roles, has_rows: list[bool]) -> list[Diagnostic]:
    """Return a note for each system that `where` removed as a side effect.

    If the study has rules, raise `InputError` instead, since they would be evaluated on a different system.
    """
    if normalize_column_name(inputs.system_column or "") in map(normalize_column_name, study.where):
        return []
    notes: list[Diagnostic] = []
    for system, is_present in zip(inputs.systems, has_rows, strict=True):
        is_excluded_by_roles = _excludes_other_runs(study, inputs) and system.name not in roles
        if is_present or is_excluded_by_roles:
            continue
        if study.has_rules:
            raise InputError(f"{system.name} has no row where {format_filter(study.where)}; run it on those cases")
        notes.append(Note.SYSTEM_LEFT_OUT(system=system.name))
    return notes
