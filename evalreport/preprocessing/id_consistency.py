"""Checks that an id denotes the same case in every run, by comparing its question and answer key across runs."""

from typing import NamedTuple

import numpy as np

from evalreport.numerals import format_count
from evalreport.preprocessing.diagnostics import Diagnostic, SuggestedOption, UnresolvedSetting
from evalreport.preprocessing.ids import CaseIds
from evalreport.preprocessing.labels import normalize_labels
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.schema.findings import ResolvedSetting
from evalreport.schema.messages import Note
from evalreport.stats.types import Bools, Ints
from evalreport.study.model import NO_COLUMN, Study
from evalreport.utils.column_names import ANSWER_KEY_COLUMNS, QUESTION_COLUMNS
from evalreport.utils.errors import format_option, quote_value
from evalreport.utils.names import normalize_column_name

# Up to this proportion of answer keys may differ, since keys get corrected between runs.
_MAX_CORRECTED_KEY_PROPORTION = 0.02


class _ComparedColumn(NamedTuple):
    name: str
    is_question: bool
    """False for an answer key."""
    is_declared_truth: bool


def check_id_consistency(
    study: Study, inputs: LoadedInputs, ids: CaseIds, row_mask: Bools
) -> tuple[CaseIds, list[Diagnostic]]:
    """Return the ids and the diagnostics from comparing the rows in `row_mask`.

    If the runs have the same questions under different ids, the returned ids pair the rows by question.
    """
    if study.question == NO_COLUMN:
        return ids, [ResolvedSetting("cases", "", "declared")]
    if len(inputs.systems) < 2:
        return ids, []

    diagnostics: list[Diagnostic] = []
    for name, is_question, is_declared_truth in _select_compared_columns(study, inputs):
        column = inputs.table.get_column(name)[: inputs.cases_table_index]
        is_mismatched = _find_mismatched_cases(inputs, ids, column, row_mask)
        mismatch_count = int(is_mismatched.sum())
        if not mismatch_count:
            diagnostics.append(ResolvedSetting("cases", "", "certain", name))
        elif not is_question and mismatch_count <= max(1, _MAX_CORRECTED_KEY_PROPORTION * len(is_mismatched)):
            if not is_declared_truth:
                diagnostics.append(Note.DISPUTED_KEYS(column=name, cases=mismatch_count))
        elif is_question and (codes := _pair_by_question(inputs, ids, column)) is not None:
            ids = ids._replace(codes=codes)
            diagnostics.append(ResolvedSetting("cases", "", "certain", name))
            diagnostics.append(Note.PAIRED_BY_QUESTION(column=name, system=inputs.systems[0].name))
        else:
            example_id = inputs.table.get_text(ids.field, int(ids.example_rows[is_mismatched.argmax()]))
            message = (
                f"The runs' cases differ: {name} is not the same for {format_count(mismatch_count, 'id')}, such as "
                f"{quote_value(example_id)}, so they may have asked different questions. Run both on the same data, "
                "or say that the ids are right:"
            )
            diagnostics.append(UnresolvedSetting("cases", "", message, [SuggestedOption("question", NO_COLUMN)]))
            break
    return ids, diagnostics


def _select_compared_columns(study: Study, inputs: LoadedInputs) -> list[_ComparedColumn]:
    """Return the question columns, then the answer key columns, that at least two run tables have."""
    run_tables = inputs.table.tables[: inputs.cases_table_index]
    truth_names = _get_truth_columns(study)
    if study.question:
        inputs.table.require_column(study.question, format_option("question"))
        question_names, answer_key_names = [study.question], []
    elif any(table.log for table in run_tables):
        question_names = [table.log.fingerprint for table in run_tables if table.log and table.log.fingerprint]
        answer_key_names = truth_names
    else:
        question_names, answer_key_names = list(QUESTION_COLUMNS), [*truth_names, *ANSWER_KEY_COLUMNS]

    question_names = [normalize_column_name(name) for name in question_names]
    excluded_names = {normalize_column_name(name) for name in (*study.id_columns, *study.metric_columns)}
    compared_columns = []
    for name in dict.fromkeys([*question_names, *map(normalize_column_name, answer_key_names)]):
        columns = inputs.table.get_column(name)
        is_question = name in question_names
        is_overridden_by_cases_file = not is_question and inputs.cases_table_index is not None and columns[-1]
        table_count = sum(column is not None for column in columns[: inputs.cases_table_index])
        if name not in excluded_names and not is_overridden_by_cases_file and table_count >= min(2, len(run_tables)):
            compared_columns.append(_ComparedColumn(name, is_question, name in truth_names))
    return compared_columns


def _get_truth_columns(study: Study) -> list[str]:
    """Return the normalized names of the declared truth columns that act as answer keys."""
    metrics = study.metrics.values()
    # For a corrected score, truth is a human label of each response, which differs between runs.
    statistics = [options.get("statistic") for options in (study.metric_defaults, *study.metric_overrides.values())]
    if "corrected" in (*statistics, *(metric.statistic for metric in metrics)):
        return []
    names = (study.metric_defaults.get("truth"), *(metric.truth for metric in metrics))
    return [normalize_column_name(name) for name in names if name]


def _find_mismatched_cases(inputs: LoadedInputs, ids: CaseIds, column: ConcatenatedColumn, row_mask: Bools) -> Bools:
    """Return, for each case, whether `column` differs between systems, ignoring case, spacing and 1 versus true."""
    hashes = _hash_cells(inputs, column, row_mask)
    is_mismatched = _compare_across_systems(inputs, ids.codes, hashes)
    if not is_mismatched.any():
        return is_mismatched
    # Normalizing is slow, so it is applied only to the cases whose exact text differs.
    hashes = _encode_normalized_cells(inputs, column, hashes, is_mismatched[ids.codes])
    return _compare_across_systems(inputs, ids.codes, hashes)


def _hash_cells(inputs: LoadedInputs, column: ConcatenatedColumn, row_mask: Bools) -> Ints:
    """Return a hash of each row's cell, or 0 if the cell is empty or absent or the row is not in `row_mask`."""
    hashes = np.zeros(inputs.table.row_count, np.intp)
    for table_index, table_column in enumerate(column):
        if table_column:
            hashes[inputs.table.get_row_slice(table_index)] = table_column.fingerprints.view(np.intp)
    return np.where(row_mask, hashes, 0)


def _encode_normalized_cells(inputs: LoadedInputs, column: ConcatenatedColumn, hashes: Ints, row_mask: Bools) -> Ints:
    """Return `hashes` with those in `row_mask` replaced by codes that are equal for equal normalized text."""
    rows = np.flatnonzero(row_mask & (hashes != 0))
    _, first_indices, inverse = np.unique(hashes[rows], return_index=True, return_inverse=True)
    texts = [" ".join(text.split()) for text in inputs.table.get_texts(column, rows[first_indices])]
    code_by_text = {"": 0}
    codes = [code_by_text.setdefault(text, len(code_by_text)) for text in normalize_labels(texts, as_pass_fail=True)]
    hashes = hashes.copy()
    hashes[rows] = np.array(codes)[inverse]
    return hashes


def _compare_across_systems(inputs: LoadedInputs, case_codes: Ints, hashes: Ints) -> Bools:
    """Return, for each case, whether no nonzero hash is shared by all the systems that have one."""
    rows = np.flatnonzero(hashes)
    cases, hashes, systems = case_codes[rows], hashes[rows], inputs.system_of_row[rows]
    case_count = case_codes.max() + 1
    reference_hashes = np.zeros(case_count, np.intp)
    reference_hashes[cases] = hashes
    is_mismatched = np.zeros(case_count, bool)
    is_mismatched[cases[reference_hashes[cases] != hashes]] = True
    if not is_mismatched.any():
        return is_mismatched

    # Repeats may phrase a question differently, so a case with several hashes matches if every system has one of them.
    triples = np.unique(np.column_stack([cases, hashes, systems])[is_mismatched[cases]], axis=0)
    systems_per_case = np.bincount(np.unique(triples[:, [0, 2]], axis=0)[:, 0])
    case_hash_pairs, systems_per_pair = np.unique(triples[:, :2], axis=0, return_counts=True)
    pair_cases = case_hash_pairs[:, 0]
    is_mismatched[pair_cases[systems_per_pair == systems_per_case[pair_cases]]] = False
    return is_mismatched


def _pair_by_question(inputs: LoadedInputs, ids: CaseIds, column: ConcatenatedColumn) -> Ints | None:
    """Return, for each row, the case code that the first system has for the row's question.

    Return `None` unless questions and ids correspond one to one in every system, and the first has every question.
    """
    hashes = _hash_cells(inputs, column, inputs.system_of_row >= 0)
    if inputs.cases_table_index is not None or not hashes.all():
        return None
    for system_index in range(len(inputs.systems)):
        system_rows = inputs.system_of_row == system_index
        questions, codes = np.unique(np.column_stack([hashes[system_rows], ids.codes[system_rows]]), axis=0).T
        if len(np.unique(questions)) < len(questions) or len(np.unique(codes)) < len(codes):
            return None
        if system_index == 0:
            reference_questions, reference_codes = questions, codes
    if not np.isin(hashes, reference_questions).all():
        return None
    paired_codes: Ints = reference_codes[np.searchsorted(reference_questions, hashes)]
    return paired_codes
