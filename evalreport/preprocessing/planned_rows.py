"""Adds a row without scores for each response that a tool planned and did not log."""

import math
from collections import Counter
from itertools import chain, count, islice

from evalreport.readers.common.size_limits import check_response_count
from evalreport.readers.records import ID_COLUMN, REPEAT_COLUMN
from evalreport.readers.tables.input_table import InputTable


def add_planned_rows(tables: list[InputTable], has_cases_file: bool) -> list[InputTable]:
    """Return `tables`, each completed to its log's `planned_count` and `planned_repeats`."""
    ids_by_task: dict[str | None, set[str]] = {}
    for table in tables:
        if table.log:
            ids_by_task.setdefault(table.log.task, set()).update(table.columns[ID_COLUMN].text)
    return [
        _append_absent_rows(table, ids_by_task[table.log.task], has_cases_file) if table.log else table
        for table in tables
    ]


def _append_absent_rows(table: InputTable, task_ids: set[str], has_cases_file: bool) -> InputTable:
    """Return `table` with its absent responses. `task_ids` are the ids that any run logged for the same task."""
    log = table.log
    if not log or not (log.planned_count or log.planned_repeats):
        return table
    ids = table.columns[ID_COLUMN].text.to_list()
    repeat_column = table.columns.get(REPEAT_COLUMN)
    logged_responses = set(zip(ids, repeat_column.text if repeat_column else ["1"] * len(ids), strict=True))
    logged_counts = Counter(case_id for case_id, _ in logged_responses)
    repeat_count = max(log.planned_repeats, *logged_counts.values())

    # A cases file already lists the absent cases, under their real ids.
    absent_count = 0 if has_cases_file else max(0, math.ceil(log.planned_count / repeat_count) - len(logged_counts))
    check_response_count((len(logged_counts) + absent_count) * repeat_count, table.location)
    # An id that only another run logged is one of the absent cases, and must not be counted a second time.
    unused_ids = chain(sorted(task_ids - logged_counts.keys()), (f"not-logged-{number}" for number in count(1)))
    case_ids = [*logged_counts, *islice(unused_ids, absent_count)]
    absent_responses = [
        (case_id, str(repeat))
        for case_id in case_ids
        if logged_counts[case_id] < repeat_count
        for repeat in range(1, repeat_count + 1)
        if (case_id, str(repeat)) not in logged_responses
    ]
    if not absent_responses:
        return table
    absent_ids, absent_repeats = map(list, zip(*absent_responses, strict=True))
    return table.append_unscored_rows({ID_COLUMN: absent_ids, REPEAT_COLUMN: absent_repeats})
