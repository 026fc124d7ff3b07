"""Finds one question under several ids. Such cases are repeats, and counting them as independent narrows intervals."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evalreport.gate.assumptions.provisional_verdict import ProvisionalVerdict
from evalreport.gate.assumptions.unused_columns import UnusedColumn, UnusedColumns
from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.numerals import format_count
from evalreport.preprocessing.diagnostics import SuggestedOption, UnresolvedSetting
from evalreport.stats.types import Ints
from evalreport.study.model import NO_COLUMN
from evalreport.utils.column_names import ANSWER_KEY_COLUMNS, is_question_column
from evalreport.utils.errors import quote_value
from evalreport.utils.names import normalize_column_name

_SAMPLE_CASE_COUNT = 200
_MIN_PROSE_WORDS = 6
_ID_SUFFIX_PATTERN = re.compile(r"[\W_]+[^\W_]+\W*$")


def check_duplicate_questions(columns: UnusedColumns, verdict: ProvisionalVerdict) -> Iterator[UnresolvedSetting]:
    """Yield a question if the verdict changes once the cases with the same question are treated as a cluster."""
    study, dataset = columns.study, columns.dataset
    if study.fixed_cases or study.question == NO_COLUMN:
        return
    declared_names = [study.question, *(table.log.fingerprint for table in dataset.table.tables if table.log)]
    declared_keys = {normalize_column_name(name) for name in declared_names if name}
    sample_items = np.arange(min(_SAMPLE_CASE_COUNT, dataset.case_count)) * dataset.items_per_case
    sample_ids = dataset.get_raw_ids(sample_items)

    for column in columns:
        is_named = is_question_column(column.header) or normalize_column_name(column.header) in declared_keys
        if not (is_named or _is_prose_shared_by_id_stem(_get_case_texts(columns, column, sample_items), sample_ids)):
            continue
        hashes = _hash_case_values(columns, column)
        # A single value is a template or an instruction.
        if hashes is None or not 1 < _number_groups(hashes).max() + 1 < dataset.case_count:
            continue
        groups = _split_groups_by_other_inputs(columns, column, _number_groups(hashes), sample_items)
        if groups.max() + 1 < dataset.case_count and _depends_on_independence(verdict, groups):
            yield _build_question(columns, column, groups, is_complete=bool(hashes.all()))
            return


def _get_case_texts(columns: UnusedColumns, column: UnusedColumn, items: Ints) -> list[str]:
    rows = columns.dataset.get_source_rows(column.source)[-1][items].max(axis=1)
    return columns.dataset.table.get_texts(column.source, rows)


def _is_prose_shared_by_id_stem(texts: list[str], ids: list[str]) -> bool:
    """Return whether `texts` are sentences, one for each group of ids such as q7-1, q7-2 and q7-3."""
    if not all(
        text.endswith("?") or len(text.split(maxsplit=_MIN_PROSE_WORDS)) >= _MIN_PROSE_WORDS for text in texts if text
    ):
        return False
    pairs = {(_ID_SUFFIX_PATTERN.sub("", case_id), text) for case_id, text in zip(ids, texts, strict=True) if text}
    return 1 < len(pairs) == len({stem for stem, _ in pairs}) == len({text for _, text in pairs}) < len(ids)


def _hash_case_values(columns: UnusedColumns, column: UnusedColumn) -> Ints | None:
    """Return a hash of each case's value, 0 if it has none, or None if the rows of some case disagree."""
    dataset = columns.dataset
    row_hashes = np.zeros(dataset.table.row_count + 1, np.intp)
    for table_index, part in enumerate(column.source):
        if part:
            row_hashes[dataset.table.get_row_slice(table_index)] = part.fingerprints >> 1
    case_hashes = np.zeros(dataset.case_count, np.intp)
    for rows in dataset.get_source_rows(column.source):
        hashes = row_hashes[rows].reshape(dataset.case_count, -1)
        case_hashes = np.where(case_hashes == 0, hashes.max(axis=1), case_hashes)
        if ((hashes != 0) & (hashes != case_hashes[:, None])).any():
            return None
    return case_hashes


def _number_groups(hashes: Ints) -> Ints:
    """Return an index for each distinct hash. Each case without a value forms its own group."""
    return np.unique(np.where(hashes == 0, -1 - np.arange(len(hashes)), hashes), return_inverse=True)[1]


def _split_groups_by_other_inputs(
    columns: UnusedColumns, question_column: UnusedColumn, groups: Ints, sample_items: Ints
) -> Ints:
    """Return `groups` split by the other inputs of a case, since one question about two images is two cases."""
    dataset = columns.dataset
    sample_ids = dataset.get_raw_ids(sample_items)
    # A harness builds a different prompt from one document in each task.
    task_columns = [name for table in dataset.table.tables if table.log for name in table.log.slices]
    input_keys = {*ANSWER_KEY_COLUMNS, *map(normalize_column_name, task_columns)}
    for column in columns:
        if column.header == question_column.header:
            continue
        if not (normalize_column_name(column.header) in input_keys or is_question_column(column.header)):
            # Only agreement between runs tells an input from an output.
            if len(dataset.systems) < 2 and not dataset.is_in_cases_file(column.source):
                continue
            if not _is_case_specific_text(_get_case_texts(columns, column, sample_items), sample_ids):
                continue
        if (hashes := _hash_case_values(columns, column)) is not None:
            value_indices = np.unique(hashes, return_inverse=True)[1]
            groups = np.unique(groups * dataset.case_count + value_indices, return_inverse=True)[1]
    return groups


def _is_case_specific_text(texts: list[str], ids: list[str]) -> bool:
    """Return whether most `texts` are distinct, and are neither numbers nor the ids with a prefix."""
    distinct_texts = {
        text
        for text, case_id in zip(texts, ids, strict=True)
        if any(map(str.isalpha, text)) and not text.endswith(case_id)
    }
    return len(distinct_texts) > len(texts) / 2


def _depends_on_independence(verdict: ProvisionalVerdict, groups: Ints) -> bool:
    def cluster_by_question(evaluation: RuleEvaluation) -> RuleEvaluation:
        dataset, estimator = evaluation.dataset, evaluation.estimator
        clusters = np.repeat(groups, dataset.items_per_case)
        return replace(
            evaluation,
            estimator=type(estimator)(dataset, clusters, evaluation.study.level, estimator.interval_method),
            estimand=evaluation.estimand.with_options(clusters=clusters),
        )

    return verdict.value != "inconclusive" and verdict.changes_with(cluster_by_question)


def _build_question(columns: UnusedColumns, column: UnusedColumn, groups: Ints, is_complete: bool) -> UnresolvedSetting:
    dataset = columns.dataset
    sizes = np.bincount(groups)
    example_items = np.flatnonzero(groups == sizes.argmax())[:2] * dataset.items_per_case
    first_id, second_id = map(quote_value, dataset.get_raw_ids(example_items))
    question = (
        f"The {dataset.case_count:,} cases are only {format_count(len(sizes), 'question')}: ids such as {first_id} and "
        f"{second_id} have the same {column.header}, and the verdict holds only if they are independent. "
    )
    suggestions = [columns.suggest_ignoring(column)]
    if is_complete and (not columns.study.budget or dataset.is_in_cases_file(column.source)):
        question += "Cluster them, or say that they are different cases:"
        suggestions.insert(0, SuggestedOption("cluster", column.header))
    else:
        question += "Give every case its cluster in a cases file, or say that they are different cases:"
    return UnresolvedSetting("cluster", column.header, question, suggestions, "verdict")
