"""Loads a study's inputs, and assigns each row to a system."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from evalreport.numerals import get_natural_sort_key
from evalreport.preprocessing.diagnostics import Diagnostic, SuggestedOption, UnresolvedSetting
from evalreport.preprocessing.redaction import is_prose, redact_system_names, strip_local_path
from evalreport.preprocessing.run_files import reject_partial_runs
from evalreport.preprocessing.run_order import resolve_run_order
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.readers.inputs import read_inputs
from evalreport.readers.path_patterns import PathPattern, is_path_pattern
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.score_parsing import parse_column_scores
from evalreport.schema.findings import Basis, ResolvedSetting
from evalreport.schema.messages import Note
from evalreport.stats.types import Counts
from evalreport.study.model import REPEAT_COLUMNS, SYSTEM_COLUMNS, Run, Study
from evalreport.utils import limits, progress
from evalreport.utils.column_names import ATTEMPT_COLUMNS, is_result_column
from evalreport.utils.errors import InputError, format_list, format_option, quote_value
from evalreport.utils.names import ID_COLUMNS, is_id_column, normalize_column_name
lazy from evalreport.preprocessing.pattern_runs import read_pattern_run
lazy from evalreport.preprocessing.planned_rows import add_planned_rows
lazy from evalreport.readers import related_logs

_CHAT_COLUMNS = ("messages", "conversation", "conversations", "user", "assistant")


class System(NamedTuple):
    """One evaluated system, such as a model or a version of a prompt."""

    name: str
    table_indices: tuple[int, ...]
    aliases: tuple[str, ...] = ()
    """Other names that identify it: its file's path, name and stem, or its unredacted value in the system column."""
    role: str | None = None
    named_by_user: bool = False
    has_disjoint_tables: bool = False
    """Whether its tables contain different cases, such as different tasks. Otherwise they are repeats."""


class LoadedInputs(NamedTuple):
    """The tables of the runs, followed by the cases file if there is one."""

    table: ConcatenatedTable
    systems: list[System]
    system_of_row: Counts
    """For each row, its index in `systems`, or -1 for a row of the cases file."""
    cases_table_index: int | None
    system_column: str | None
    diagnostics: list[Diagnostic]


class _RunEntry(NamedTuple):
    run: Run
    label: str
    """The label of the entry in the study's runs, which is the same for all the systems of one pattern."""
    tables: list[InputTable]


def load_inputs(study: Study) -> LoadedInputs:
    """Read the runs and the cases file, and return their rows with the system of each."""
    labels = _make_run_labels(study)
    run_entries, cases_tables = _read_tables(study, labels)
    if not (study.system or study.wide):
        reject_partial_runs([table for run, _, tables in run_entries if not run.name for table in tables], study.trend)

    tables: list[InputTable] = []
    systems: list[System] = []
    for run, label, run_tables in run_entries:
        if run_tables:
            new_systems, new_tables = _group_tables_into_systems(study, run, label, run_tables, len(tables))
            systems += new_systems
            tables += new_tables
        limits.require_at_most(len(systems), _get_max_systems(study), "systems", "compare fewer at a time")
    systems = _disambiguate_names(systems, tables)
    if any(table.log for table in tables):
        tables = add_planned_rows(tables, has_cases_file=study.cases is not None)

    run_table_count = len(tables)
    cases_table_index = None
    if study.cases is not None:
        cases_table_index = run_table_count
        tables += cases_tables
        if len(cases_tables) != 1:
            raise InputError(f"{tables[-1].location}: the cases should be one table; name a single file")
    if tables[0].find_column("winner") and any(map(tables[0].find_column, ("model_a", "left"))) and not study.metrics:
        raise InputError(f"{tables[0].location}: these are pairwise votes; use evalreport rank, or votes: in a study")

    table = ConcatenatedTable(tables)
    system_of_row = np.full(table.row_count, -1, np.int16)
    for system_index, system in enumerate(systems):
        for table_index in system.table_indices:
            system_of_row[table.get_row_slice(table_index)] = system_index
    notes: list[Diagnostic] = [note for source in tables if source.log for note in source.log.notes]
    inputs = LoadedInputs(table, systems, system_of_row, cases_table_index, None, notes)

    system_column = study.system
    if not system_column and run_table_count == 1:
        system_column = _detect_system_column(study, inputs) or _find_column_of_baseline(study, inputs)
    if system_column:
        inputs = _split_by_system_column(study, inputs, system_column)
    elif path_column := _find_system_placeholder(tables[:run_table_count], study):
        inputs = inputs._replace(system_column=path_column)
    return _sort_systems(study, inputs, run_count=len({entry.label for entry in run_entries if entry.tables}))


def require_run_column(inputs: LoadedInputs, name: str, study_key: str) -> ConcatenatedColumn:
    """Return column `name` of the runs, or raise `InputError`, citing `study_key`, if a run lacks it."""
    option = format_option(study_key)
    column = inputs.table.require_column(name, option)[: inputs.cases_table_index]
    for table, part in zip(inputs.table.tables, column, strict=False):
        if not part:
            raise InputError(f"{table.location}: no column {quote_value(name)} for {option}; add it to every run")
    return column


def get_column_basis(inputs: LoadedInputs, is_declared: bool) -> Basis:
    """Return how a column's role is known: declared by the user, stated by a tool's log, or certain from its name."""
    if is_declared:
        return "declared"
    return "stated" if inputs.table.tables[0].log else "certain"


def _get_max_systems(study: Study) -> int:
    return limits.MAX_RUNS if study.trend else limits.MAX_SYSTEMS


def _make_run_labels(study: Study) -> list[str]:
    """Return a label for each run, which names it if its input is not a file."""
    labels = []
    for number, run in enumerate(study.runs, 1):
        default_label = f"run {number}" if len(study.runs) > 1 else "run"
        labels.append(run.name or run.role or default_label)
    return labels


def _read_tables(study: Study, labels: list[str]) -> tuple[list[_RunEntry], list[InputTable]]:
    """Return the runs with their tables, and the tables of the cases file. A path pattern may give several runs."""
    labelled_runs = list(zip(study.runs, labels, strict=True))
    sources = [(source, label) for run, label in labelled_runs for source in run.inputs if not is_path_pattern(source)]
    if study.cases is not None:
        sources.append((study.cases, "cases"))
    id_names = (*study.id_columns, *ID_COLUMNS)
    progress.set_status("Reading the runs")
    tables_by_source = iter(read_inputs(sources, id_names, study.referenced_columns, study.rows))
    entries: list[_RunEntry] = []
    for run, label in labelled_runs:
        tables_by_name: dict[str | None, list[InputTable]] = {}
        for source in run.inputs:
            if is_path_pattern(source):
                named_tables = read_pattern_run(study, run, PathPattern(Path(source)), _reconcile_logs_of_run)
            else:
                named_tables = {run.name: next(tables_by_source)}
            for name, tables in named_tables.items():
                tables_by_name.setdefault(name, []).extend(tables)
        entries += [_RunEntry(replace(run, name=name), label, tables) for name, tables in tables_by_name.items()]
    tables_by_entry = _reconcile_related_logs([entry.tables for entry in entries])
    entries = [entry._replace(tables=tables) for entry, tables in zip(entries, tables_by_entry, strict=True)]
    return entries, next(tables_by_source, [])


def _find_system_placeholder(run_tables: Sequence[InputTable], study: Study) -> str | None:
    """Return the placeholder of a path pattern that named every system, or None."""
    names = (name for name in SYSTEM_COLUMNS if name != study.model)
    return next((name for name in names if all(name in table.path_columns for table in run_tables)), None)


def _reconcile_logs_of_run(tables: list[InputTable]) -> list[InputTable]:
    return _reconcile_related_logs([tables])[0]


def _reconcile_related_logs(tables_by_run: list[list[InputTable]]) -> list[list[InputTable]]:
    """Return the tables without the logs that a retry superseded. Renames tasks that differ only in arguments."""
    logs = [table.log for tables in tables_by_run for table in tables]
    if not any(log and log.origin for log in logs):
        return tables_by_run
    superseded_flags = iter(related_logs.find_superseded_logs(logs))
    tables_by_run = [[table for table in tables if not next(superseded_flags)] for tables in tables_by_run]
    related_logs.require_same_reducer([table.log for tables in tables_by_run for table in tables])
    for tables in tables_by_run:
        renamed_logs = related_logs.disambiguate_task_names([table.log for table in tables])
        for table, log in zip(tables, renamed_logs, strict=True):
            table.log = log
    return tables_by_run


def _group_tables_into_systems(
    study: Study, run: Run, label: str, run_tables: list[InputTable], first_table_index: int
) -> tuple[list[System], list[InputTable]]:
    """Return the systems in one run, and their tables, which are indexed from `first_table_index`."""
    # Each table is paired with the system name that its input states, if any.
    if study.wide:
        named_tables = [pair for table in run_tables for pair in _split_wide_table(study, table)]
    else:
        named_tables = [(table.log.system if table.log else "", table) for table in run_tables]
    counts_by_input = Counter((table.location, table.log and table.log.task) for _, table in named_tables)
    has_multi_system_input = study.wide or max(counts_by_input.values()) > 1
    counts_by_task = Counter((name, table.log and table.log.task) for name, table in named_tables)

    groups: dict[str | int, list[int]] = {}
    for index, (stated_name, table) in enumerate(named_tables):
        group_key: str | int
        if run.name:
            group_key = stated_name if has_multi_system_input else ""
        elif table.log is not None and counts_by_task[stated_name, table.log.task] == 1:
            # Logs of one model on different tasks form one system.
            group_key = stated_name
        else:
            group_key = index
        groups.setdefault(group_key, []).append(index)
    if run.role and len(groups) > 1:
        raise InputError(f"{run_tables[0].location}: holds {len(groups)} systems; pass it alone, and name the baseline")

    tables = [table for _, table in named_tables]
    systems = []
    for indices in groups.values():
        stated_name, first_table = named_tables[indices[0]]
        stated_name = strip_local_path(stated_name)
        path = first_table.path
        if run.name:
            name = f"{run.name}: {stated_name}" if len(groups) > 1 else run.name
        else:
            name = stated_name or (_get_file_stem(path) if path else label)
        tasks = {log.task for index in indices if (log := tables[index].log)}
        systems.append(
            System(
                name=strip_local_path(name),
                table_indices=tuple(first_table_index + index for index in indices),
                aliases=(first_table.location, path.name, _get_file_stem(path))
                if path and not has_multi_system_input
                else (),
                role=run.role,
                named_by_user=bool(run.name),
                has_disjoint_tables=len(tasks) > 1,
            )
        )
    return systems, tables


def _split_wide_table(study: Study, table: InputTable) -> list[tuple[str, InputTable]]:
    """Return a (header, table) pair for each column of scores. Each table has that column as its only metric."""
    shared_names = {
        normalize_column_name(name)
        for name in (*study.attribute_columns, *study.show, *REPEAT_COLUMNS, *ATTEMPT_COLUMNS, *table.path_columns)
    }
    shared_columns = {
        key: column
        for key, column in table.columns.items()
        if key in shared_names or key.endswith("_id") or is_id_column(key, ID_COLUMNS)
    }
    metric_key = normalize_column_name(next((spec.column or name for name, spec in study.metrics.items()), "score"))
    score_maps = [spec.score_map for spec in study.metrics.values()]
    score_maps += [
        options.get("score_map", {}) for options in (study.metric_defaults, *study.metric_overrides.values())
    ]
    mapped_words = {word.casefold() for score_map in score_maps for word in score_map}
    named_tables = []
    for key, column in table.columns.items():
        if key in shared_columns:
            continue
        has_mapped_word = mapped_words and not mapped_words.isdisjoint(map(str.casefold, column.text.unique()))
        if has_mapped_word or np.isfinite(parse_column_scores(table, column).values).any():
            named_tables.append((column.header, replace(table, columns={**shared_columns, metric_key: column})))
        elif study.has_rules:
            raise InputError(
                f"{table.location}: {column.header} has no score; "
                f"if it is no system, name it in {format_option('show')}"
            )
    if not named_tables:
        raise InputError(
            f"{table.location}: no column of scores; "
            f"with {format_option('wide', True)} each system has a column of its own, "
            f"and words need {format_option('score_map')}"
        )
    return named_tables


def _get_file_stem(path: Path) -> str:
    """Return the file name without .gz and an alphabetic extension. A suffix such as the .5 of gpt-3.5 is kept."""
    path = Path(path.absolute().name if path.name in ("", "..") else path.name.removesuffix(".gz"))
    return path.stem if re.fullmatch(r"\.[A-Za-z]+", path.suffix) else path.name


def _disambiguate_names(systems: list[System], tables: Sequence[InputTable]) -> list[System]:
    """Return `systems` with duplicate names replaced, using the first naming scheme that makes all names unique."""
    counts = Counter(system.name for system in systems)
    alternatives = {
        index: _list_alternative_names(system, tables[system.table_indices[0]].path, index + 1)
        for index, system in enumerate(systems)
        if counts[system.name] > 1
    }
    renamed_systems = list(systems)
    for names in zip(*alternatives.values(), strict=True):
        for index, name in zip(alternatives, names, strict=True):
            renamed_systems[index] = systems[index]._replace(name=name)
        if len({system.name for system in renamed_systems}) == len(systems):
            break
    return renamed_systems


def _list_alternative_names(system: System, path: Path | None, number: int) -> list[str]:
    """Return the name of `system` under each naming scheme, in order of preference."""
    path = (path or Path(system.name)).absolute()
    stem = _get_file_stem(path)
    return [
        system.role or system.name,
        stem,
        f"{stem}: {system.name}",
        path.parent.name,
        path.name,
        f"{path.parent.name}/{system.name}",
        f"{system.name} ({number})",
    ]


def _detect_system_column(study: Study, inputs: LoadedInputs) -> str | None:
    """Return the column that names the systems in a single long table, or None."""
    table = inputs.table.tables[0]
    reserved_names = {
        normalize_column_name(name) for name in (study.model, *study.id_columns, study.cluster, *study.by) if name
    }
    candidates = [name for name in SYSTEM_COLUMNS if table.find_column(name) and name not in reserved_names]
    if table.log or study.wide or not candidates:
        return None
    candidates = [name for name in candidates if _contains_system_names(inputs, name)]
    if not candidates:
        return None
    varying_candidates = [
        name for name in candidates if len(inputs.table.factorize((table.find_column(name),)).first_rows) > 1
    ]
    if len(varying_candidates) > 1:
        raise InputError(
            f"{table.location}: both {format_list(varying_candidates)} could name the systems; "
            f"choose with {format_option('system')}, and declare {format_option('model')} "
            "if each system spans several models"
        )
    if varying_candidates:
        return varying_candidates[0]
    # A constant column names the only system, unless the user has named it.
    return None if study.runs[0].name else candidates[0]


def _find_column_of_baseline(study: Study, inputs: LoadedInputs) -> str | None:
    """Return the only column of a single table that has the declared baseline as a value, or None."""
    table, system = inputs.table.tables[0], inputs.systems[0]
    if not study.baseline or table.log or study.wide or study.baseline in (system.name, *system.aliases):
        return None
    reserved_keys = set(map(normalize_column_name, study.referenced_columns))
    headers = [
        column.header
        for key, column in table.columns.items()
        if key not in reserved_keys and not is_result_column(key) and len(column.find_rows([study.baseline])) > 1
    ]
    return headers[0] if len(headers) == 1 and _contains_system_names(inputs, headers[0]) else None


def _contains_system_names(inputs: LoadedInputs, column_name: str) -> bool:
    """Return whether the cells of the column in the first table may be published as names."""
    table = inputs.table.tables[0]
    column = (table.find_column(column_name),)
    values = inputs.table.get_texts(column, inputs.table.factorize(column).first_rows[: limits.MAX_RUNS])
    if any(map(is_prose, values)):
        return False
    if column_name == "system" and any(map(table.find_column, _CHAT_COLUMNS)):
        # In a chat log the column is the prompt, unless it has several values that are all identifiers.
        return len(values) > 1 and all(value.isascii() and len(value.split()) == 1 for value in values)
    return True


def _split_by_system_column(study: Study, inputs: LoadedInputs, column_name: str) -> LoadedInputs:
    """Return `inputs` with one system for each value of the column, in order of first appearance."""
    table = inputs.table
    column = require_run_column(inputs, column_name, "system")
    codes, first_rows = table.factorize(column)
    limits.require_at_most(
        len(first_rows),
        _get_max_systems(study),
        f"systems in {quote_value(column_name)}",
        f"choose another {format_option('system')}",
    )
    raw_names = table.get_texts(column, first_rows)
    if not raw_names[0]:
        location = table.locate_row(first_rows[0])
        raise InputError(f"{location}: {column_name} is empty; each row needs the name of its system")

    diagnostics = list(inputs.diagnostics)
    document_paths = table.tables[0].document_paths
    if document_paths and not study.system:
        question = (
            f"Are {format_list(raw_names)} systems, or tasks to read one by one? They share ids, but only numbers."
        )
        suggestions = [
            SuggestedOption("system", column_name),
            *(SuggestedOption("rows", path) for path in document_paths[:3]),
        ]
        diagnostics.append(UnresolvedSetting("systems", "", question, suggestions, needed_by="verdict"))
    else:
        diagnostics.append(ResolvedSetting("systems", "", "declared" if study.system else "certain", column_name))
    if not study.system:
        diagnostics.append(Note.SYSTEMS_FROM(column=column_name))

    systems = [
        System(name, table_indices=(), aliases=(raw_name,))
        for name, raw_name in zip(redact_system_names(raw_names), raw_names, strict=True)
    ]
    inputs = inputs._replace(
        systems=systems, system_of_row=codes.astype(np.int16), system_column=column_name, diagnostics=diagnostics
    )
    return _reorder_systems(inputs, np.argsort(first_rows).tolist())


def _sort_systems(study: Study, inputs: LoadedInputs, run_count: int) -> LoadedInputs:
    """Return `inputs` with a trend's systems in chronological order, and a long table's leaderboard in name order."""
    names = [system.name for system in inputs.systems]
    if study.trend and len(names) > 1 and not (study.baseline and study.candidate):
        are_listed_individually = study.wide or (not inputs.system_column and len(names) == run_count)
        order, diagnostic = resolve_run_order(study, names, are_listed_individually)
        return _reorder_systems(inputs, order)._replace(diagnostics=[*inputs.diagnostics, diagnostic])
    if inputs.system_column and len(names) > 2:
        return _reorder_systems(inputs, sorted(range(len(names)), key=lambda index: get_natural_sort_key(names[index])))
    return inputs


def _reorder_systems(inputs: LoadedInputs, order: Sequence[int]) -> LoadedInputs:
    # The appended element keeps the rows of the cases file at -1.
    new_indices = np.append(np.argsort(order), -1).astype(np.int16)
    return inputs._replace(
        systems=[inputs.systems[index] for index in order], system_of_row=new_indices[inputs.system_of_row]
    )
