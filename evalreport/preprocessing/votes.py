"""Reads pairwise votes: rows with two systems and a winner.

A vote's outcome is 1 if the first system won, 0 if the second won, 0.5 for a tie, and NaN if the winner is missing.
"""

import os
from collections import Counter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from evalreport.numerals import format_filter, get_natural_sort_key
from evalreport.preprocessing.conditions import match_levels
from evalreport.preprocessing.diagnostics import Diagnostic, Diagnostics
from evalreport.preprocessing.failed_rows import find_failed_rows
from evalreport.preprocessing.redaction import redact_system_names, redact_values
from evalreport.preprocessing.retries import find_attempt_column, resolve_retries
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.readers.inputs import read_inputs
from evalreport.readers.tables.score_parsing import MISSING_VALUE_WORDS
from evalreport.schema.records import Exclusion
from evalreport.stats.bradley_terry import Votes
from evalreport.stats.types import Bools, Floats, Ints
from evalreport.study.model import REPEAT_COLUMNS, Study
from evalreport.utils import limits
from evalreport.utils.column_names import QUESTION_COLUMNS_BY_FORMAT
from evalreport.utils.errors import InputError, format_list, format_option, quote_value
from evalreport.utils.names import ID_COLUMNS, normalize_column_name

SYSTEM_COLUMN_PAIRS = (("model_a", "model_b"), ("left", "right"), ("model_1", "model_2"), ("system_a", "system_b"))
WINNER_COLUMN = "winner"
VOTE_CLUSTER_COLUMNS = (*QUESTION_COLUMNS_BY_FORMAT["votes"], *ID_COLUMNS)
NO_CLUSTER = "none"
"""The value of `cluster` that treats all votes as independent."""
POSITION_LABEL_PAIRS = (*SYSTEM_COLUMN_PAIRS, ("a", "b"), ("first", "second"), ("a>b", "b>a"), ("a>>b", "b>>a"))

_TIE_LABELS = (
    "tie",
    "tied",
    "draw",
    "equal",
    "same",
    "a=b",
    "both",
    "neither",
    "both_good",
    "both_bad",
    "tie_both_bad",
)
# Chatbot Arena's Kaggle export marks the winner with a 1 in one of these.
_ONE_HOT_OUTCOMES = {"winner_model_a": 1.0, "winner_tie": 0.5, "winner_model_b": 0.0}
_UNRECOGNIZED = np.inf
_VOTER_COLUMNS = ("judge", "judge_model", "annotator", "rater", "voter", "user", "turn", "criterion", *REPEAT_COLUMNS)
"""The columns that distinguish several votes on one question and one pair of systems."""


class CategoricalColumn(NamedTuple):
    """A column as its distinct values, and the index of each row's value."""

    names: list[str]
    codes: Ints


class VoteDataset(NamedTuple):
    """The votes that the study's `where` selects."""

    systems: list[str]
    votes: Votes
    question_column: str | None
    slices: dict[str, CategoricalColumn]
    table: ConcatenatedTable
    failed_count: int
    """The number of selected votes that a failure flag marks. They are not in `votes`."""
    exclusion_counts: dict[Exclusion, int]
    """The number of other rows that are not in `votes`, by reason."""
    diagnostics: Diagnostics


type _ColumnPair = tuple[ConcatenatedColumn, ConcatenatedColumn]


def read_votes(study: Study) -> VoteDataset:
    """Read the study's vote files, and return the selected votes with their clusters and slices."""
    table = _read_vote_tables(study)
    system_columns = _find_system_columns(table)
    _reject_duplicate_files(table)
    row_mask = np.ones(table.row_count, bool)
    for name, requested_values in study.where.items():
        values, codes = _to_categorical(table, table.require_column(name, format_option("where")))
        row_mask &= match_levels(values, name, requested_values)[codes]
    rows = np.flatnonzero(row_mask)
    if not len(rows):
        raise InputError(f"no vote has {format_filter(study.where)}; loosen {format_option('where')}")
    is_superseded, is_failed, diagnostics = _normalize_votes(study, table, system_columns, row_mask)
    exclusion_counts = {Exclusion.OTHER_ATTEMPT: int(is_superseded.sum()), Exclusion.WHERE: table.row_count - len(rows)}
    rows = np.flatnonzero(row_mask & ~is_superseded & ~is_failed)
    if not len(rows):
        raise InputError(f"{table.tables[0].location}: every chosen vote failed, so none has a winner; rerun them")

    systems, first_systems, second_systems = _read_systems(table, system_columns, rows)
    outcomes = _read_outcomes(table, rows, systems, first_systems, second_systems)
    question_column, clusters = _read_clusters(table, rows, study.cluster)
    slices = {name: _read_slice_column(table, rows, name, system_columns) for name in study.by}
    votes = Votes(first_systems, second_systems, outcomes, clusters)
    return VoteDataset(
        redact_system_names(systems),
        votes,
        question_column,
        slices,
        table,
        int(is_failed.sum()),
        exclusion_counts,
        diagnostics,
    )


def _normalize_votes(
    study: Study, table: ConcatenatedTable, system_columns: _ColumnPair, row_mask: Bools
) -> tuple[Bools, Bools, Diagnostics]:
    """Return masks of the superseded attempts and of the failed votes among `row_mask`, and the diagnostics."""
    table_count = len(table.tables)
    diagnostics: list[Diagnostic] = []
    is_superseded = np.zeros(table.row_count, bool)
    attempt_column = find_attempt_column(study, table, table_count)
    if study.retries or (attempt_column and attempt_column not in map(normalize_column_name, study.by)):
        question_columns = [column for column in map(table.get_column, VOTE_CLUSTER_COLUMNS) if any(column)]
        if question_columns:
            key_columns = [*system_columns, question_columns[0], *map(table.get_column, _VOTER_COLUMNS)]
            keys = [table.factorize(column).codes for column in key_columns if any(column)]
            keys.append(np.where(row_mask, -1, np.arange(table.row_count)))
            retries = resolve_retries(study, table, table_count, keys)
            is_superseded = retries.is_superseded
            diagnostics += retries.diagnostics
        elif study.retries:
            raise InputError(f"{format_option('retries')} needs a column that names the question, such as question_id")

    # A column that slices the votes describes their questions, whatever its name.
    study = replace(study, ignore=(*study.ignore, *study.by))
    inputs = LoadedInputs(table, [], np.zeros(table.row_count, np.int16), None, None, [])
    is_counted = row_mask & ~is_superseded
    failed_rows = find_failed_rows(study, inputs, is_counted)
    result = Diagnostics([*diagnostics, *failed_rows.diagnostics])
    result.require_resolved(for_verdict=False)
    return is_superseded, failed_rows.row_mask & is_counted, result


def _read_vote_tables(study: Study) -> ConcatenatedTable:
    sources = []
    for number, source in enumerate(study.votes, 1):
        if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike):
            raise InputError("pass each file of votes as an argument of its own")
        sources.append((source, f"votes {number}" if len(study.votes) > 1 else "votes"))
    requested_columns = [
        *(name for pair in SYSTEM_COLUMN_PAIRS for name in pair),
        WINNER_COLUMN,
        *_ONE_HOT_OUTCOMES,
        *VOTE_CLUSTER_COLUMNS,
        *study.referenced_columns,
    ]
    tables_by_source = read_inputs(sources, VOTE_CLUSTER_COLUMNS, requested_columns, study.rows)
    return ConcatenatedTable([table for tables in tables_by_source for table in tables])


def _find_system_columns(table: ConcatenatedTable) -> _ColumnPair:
    """Return the columns of the first and the second system. Each file may use a different pair of names."""
    column_pairs = []
    for source in table.tables:
        names = next((pair for pair in SYSTEM_COLUMN_PAIRS if all(map(source.find_column, pair))), None)
        has_winner = source.find_column(WINNER_COLUMN) or all(map(source.find_column, _ONE_HOT_OUTCOMES))
        if names is None or not has_winner:
            raise InputError(
                f"{source.location}: votes need the columns model_a, model_b and winner, or left, right and winner; "
                f"found {format_list(column.header for column in source.columns.values())}"
            )
        column_pairs.append([source.find_column(name) for name in names])
    first_column, second_column = zip(*column_pairs, strict=True)
    return first_column, second_column


def _reject_duplicate_files(table: ConcatenatedTable) -> None:
    locations_by_hashes: dict[tuple[str, ...], str] = {}
    for source in table.tables:
        hashes = tuple(sha256 for _, sha256 in source.files)
        if hashes and hashes in locations_by_hashes:
            raise InputError(
                f"{source.location}: the same votes as {locations_by_hashes[hashes]}, which would count twice; give one"
            )
        locations_by_hashes[hashes] = source.location


def _to_categorical(table: ConcatenatedTable, column: ConcatenatedColumn) -> CategoricalColumn:
    """Return `column` as values and codes. The rows of a file that lacks the column get an empty value."""
    codes, example_rows = table.factorize(column)
    values = table.get_texts(column, example_rows)
    return CategoricalColumn(values, codes) if all(column) else CategoricalColumn(["", *values], codes + 1)


def _merge_case_variants(values: list[str], codes: Ints) -> CategoricalColumn:
    """Return the values in use, in natural order. Those that differ in letter case take the most frequent spelling."""
    counts: Counter[str] = Counter()
    for value, count in zip(values, np.bincount(codes).tolist(), strict=False):
        counts[value] += count
    spelling_by_casefold = {value.casefold(): value for value, count in reversed(counts.most_common()) if count}
    merged_values = sorted(spelling_by_casefold.values(), key=get_natural_sort_key)
    code_by_casefold = {value.casefold(): code for code, value in enumerate(merged_values)}
    new_codes = np.array([code_by_casefold.get(value.casefold(), -1) for value in values])
    return CategoricalColumn(merged_values, new_codes[codes])


def _read_systems(table: ConcatenatedTable, system_columns: _ColumnPair, rows: Ints) -> tuple[list[str], Ints, Ints]:
    """Return the system names, and the indices of each vote's first and second system."""
    first, second = (_to_categorical(table, column) for column in system_columns)
    combined_codes = np.append(first.codes[rows], second.codes[rows] + len(first.names))
    names, codes = _merge_case_variants(first.names + second.names, combined_codes)
    if "" in names:
        row = rows[np.argmax(codes == names.index("")) % len(rows)]
        raise InputError(f"{table.locate_row(row)}: a system's name is empty; each vote needs two systems")
    limits.require_at_most(len(names), limits.MAX_SYSTEMS, "systems", "rank fewer at a time")
    return names, codes[: len(rows)], codes[len(rows) :]


def _normalize_winner_label(text: str) -> str:
    return "".join(character for character in text.casefold() if character not in " _-()")


def _read_outcomes(
    table: ConcatenatedTable, rows: Ints, systems: list[str], first_systems: Ints, second_systems: Ints
) -> Floats:
    """Return the outcome of each vote. The winners must be all positions, such as "left", or all system names."""
    column = table.get_column(WINNER_COLUMN)
    if not any(column):
        return _read_one_hot_outcomes(table, rows)
    if not all(column):
        location = table.tables[column.index(None)].location
        raise InputError(f"{location}: no column {WINNER_COLUMN}, which the other votes have")
    labels, codes = _to_categorical(table, column)
    codes = codes[rows]

    def look_up_outcomes(outcome_by_label: dict[str, float]) -> Floats:
        outcomes: Floats = np.array(
            [outcome_by_label.get(_normalize_winner_label(label), _UNRECOGNIZED) for label in labels]
        )
        return outcomes[codes]

    neutral_outcomes = dict.fromkeys(MISSING_VALUE_WORDS, np.nan) | dict.fromkeys(
        map(_normalize_winner_label, _TIE_LABELS), 0.5
    )
    position_outcomes = {}
    for first_label, second_label in POSITION_LABEL_PAIRS:
        position_outcomes[_normalize_winner_label(first_label)] = 1.0
        position_outcomes[_normalize_winner_label(second_label)] = 0.0
    by_position = look_up_outcomes(neutral_outcomes | position_outcomes)

    by_name = None
    system_indices = {name.casefold(): index for index, name in enumerate(systems)}
    if any(label.casefold() in system_indices for label in labels):
        winners = np.array([system_indices.get(label.casefold(), -1) for label in labels])[codes]
        by_name = np.select(
            [winners == first_systems, winners == second_systems], [1.0, 0.0], look_up_outcomes(neutral_outcomes)
        )

    # Use the interpretation that recognizes more labels, so that an error points at the real outlier.
    outcomes = by_position
    if by_name is not None and np.count_nonzero(by_name == _UNRECOGNIZED) < np.count_nonzero(
        by_position == _UNRECOGNIZED
    ):
        outcomes = by_name
    if (outcomes == _UNRECOGNIZED).any():
        index = int((outcomes == _UNRECOGNIZED).argmax())
        row = int(rows[index])
        if outcomes is by_name:
            expected = [quote_value(systems[first_systems[index]]), quote_value(systems[second_systems[index]])]
        else:
            table_index = table.get_table_index(row)
            expected = [part.header for side in _find_system_columns(table) if (part := side[table_index])]
        raise InputError(
            f"{table.locate_row(row)}: the winner is {quote_value(labels[codes[index]])}; "
            f"expected {', '.join(expected)} or tie"
        )

    if by_name is not None and _UNRECOGNIZED not in by_name and _UNRECOGNIZED not in by_position:
        is_ambiguous = (np.nan_to_num(by_position - by_name) != 0) & (first_systems != second_systems)
        if is_ambiguous.any():
            index = int(is_ambiguous.argmax())
            raise InputError(
                f"{table.locate_row(rows[index])}: the winner {quote_value(labels[codes[index]])} "
                "could be a system or a position; write the winners as first, second and tie"
            )
    return outcomes


def _read_one_hot_outcomes(table: ConcatenatedTable, rows: Ints) -> Floats:
    """Return the outcome of each vote from the indicator columns in `_ONE_HOT_OUTCOMES`."""
    indicators = np.array([table.parse_scores(table.get_column(name)).values[rows] for name in _ONE_HOT_OUTCOMES])
    invalid_rows = rows[((indicators == 1).sum(axis=0) != 1) | ((indicators == 0).sum(axis=0) != 2)]
    if len(invalid_rows):
        raise InputError(
            f"{table.locate_row(invalid_rows[0])}: expected a 1 in one of {format_list(_ONE_HOT_OUTCOMES)}, "
            "and 0 in the others"
        )
    return np.asarray(np.array(list(_ONE_HOT_OUTCOMES.values())) @ indicators)


def _read_clusters(table: ConcatenatedTable, rows: Ints, cluster: str | None) -> tuple[str | None, Ints | None]:
    """Return the header of the cluster column and each vote's cluster index. Both are None for independent votes."""
    if cluster and normalize_column_name(cluster) == NO_CLUSTER:
        return None, None
    column_name = cluster or next((name for name in VOTE_CLUSTER_COLUMNS if any(table.get_column(name))), None)
    if column_name is None:
        return None, None
    column = table.require_column(column_name, format_option("cluster"))
    header = next(part.header for part in column if part)
    codes, example_rows = table.factorize(column)
    codes = codes[rows]
    # Values are sorted, so an empty cell has code 0. A row whose file lacks the column has code -1.
    max_empty_code = 0 if table.get_text(column, example_rows[0]) == "" else -1
    empty_rows = rows[codes <= max_empty_code]
    if len(empty_rows):
        raise InputError(
            f"{table.locate_row(empty_rows[0])}: this vote has no {header}, and votes on one question are not "
            f"independent; fill it in, name another column with {format_option('cluster')}, "
            f"or say {format_option('cluster', NO_CLUSTER)}"
        )
    consecutive_codes = np.cumsum(np.bincount(codes) > 0) - 1
    return header, consecutive_codes[codes]


def _read_slice_column(
    table: ConcatenatedTable, rows: Ints, name: str, system_columns: _ColumnPair
) -> CategoricalColumn:
    """Return the redacted values of the `by` column `name`, and each vote's index among them."""
    column = table.require_column(name, format_option("by"))
    if column in (*system_columns, table.get_column(WINNER_COLUMN)):
        raise InputError(
            f"{format_option('by', name)}: that is part of the vote; choose a column that groups questions"
        )
    values, codes = _to_categorical(table, column)
    values = [value.lower() if value.lower() in ("true", "false") else value for value in values]
    values, codes = _merge_case_variants(values, codes[rows])
    limits.require_at_most(len(values), limits.MAX_SLICES, f"slices of {name}", "choose a column with fewer values")
    return CategoricalColumn(redact_values(values), codes)
