"""Converts lm-evaluation-harness runs to records."""

from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from evalreport.readers.common.columns import add_metadata_columns
from evalreport.readers.detection import FilePreview, matches_signature
from evalreport.readers.harnesses.lm_eval.groups import TaskGroups
from evalreport.readers.harnesses.lm_eval.run_files import (
    RunFiles,
    find_runs,
    load_run_from_results,
    load_run_from_samples,
)
from evalreport.readers.harnesses.lm_eval.task import DOC_HASH_COLUMN, RESERVED_COLUMNS, Task
from evalreport.readers.input_file import InputFile
from evalreport.readers.log_notes import LogNote
from evalreport.readers.records import DeclaredMetric, RunRecords
from evalreport.readers.registry import LM_EVAL_RESULTS_SIGNATURE
from evalreport.utils.errors import InputError, format_list
from evalreport.utils.grouping import group_by_key


def read_records(input_file: InputFile, preview: FilePreview, requested_columns: Collection[str]) -> list[RunRecords]:
    """Return the records of the run in a results file, or of the task in a samples file."""
    if matches_signature(preview.keys, LM_EVAL_RESULTS_SIGNATURE):
        run = load_run_from_results(input_file)
    else:
        run = load_run_from_samples(input_file.path)
    return [_read_system([run], requested_columns, input_file)]


def read_output_directory(directory: Path, requested_columns: Collection[str]) -> list[RunRecords] | None:
    """Return the records of each system in `directory`, or None if it has no lm-eval files."""
    runs_by_model = group_by_key((run.system, run) for run in find_runs(directory))
    logs = [
        _read_system(system_runs, requested_columns)
        for model_runs in runs_by_model.values()
        for system_runs in _split_by_settings(model_runs)
    ]
    return logs or None


def _split_by_settings(runs: list[RunFiles]) -> list[list[RunFiles]]:
    """Return one model's runs by system. Different model arguments, such as a revision, make a different system."""
    runs_by_settings = group_by_key(
        (run.results.model_settings, run) for run in runs if run.results and run.has_samples
    )
    if len(runs_by_settings) < 2:
        return [runs]
    systems = list(runs_by_settings.values())
    if runs_without_results := [run for run in runs if not run.results]:
        systems.append(runs_without_results)
    return [
        [replace(run, system=f"{run.system}, settings {number}") for run in system_runs]
        for number, system_runs in enumerate(systems, 1)
    ]


def _read_system(
    all_runs: list[RunFiles], requested_columns: Collection[str], input_file: InputFile | None = None
) -> RunRecords:
    """Return the combined records of one system's runs. `input_file` is the file that the user named, if any."""
    runs = [run for run in all_runs if run.has_samples]
    if not runs:
        task_names = format_list(all_runs[0].samples_paths) or "any task"
        raise InputError(
            f"{all_runs[0].path}: no samples file for {task_names} in its directory, and the results "
            "hold only averages; run lm-eval with --log_samples, and keep its files together, not renamed"
        )
    _require_distinct_tasks(runs)
    all_tasks, file_digests = _read_tasks(runs, requested_columns, input_file)
    tasks = [task for task in all_tasks if task.metrics and task.rows]
    excluded_metrics = dict.fromkeys(name for task in all_tasks for name in task.excluded_metrics)
    if not tasks:
        raise InputError(
            f"{runs[0].path}: no metric is a mean of per-case scores "
            f"(found: {format_list(excluded_metrics) or 'none'}); use a task with a metric such as acc or exact_match"
        )

    groups = TaskGroups(runs, tasks)
    group_slices = groups.add_group_columns()
    metrics = _merge_metrics(tasks, groups, runs[0].path)
    rows = [task.rows[doc_id] for task in tasks for doc_id in sorted(task.rows)]
    docs = [task.docs.get(doc_id, {}) for task in tasks for doc_id in sorted(task.rows)]
    add_metadata_columns(rows, docs, "doc", requested_columns, {*RESERVED_COLUMNS, *metrics, *excluded_metrics})

    notes = [note for task in all_tasks for note in task.iter_notes()]
    if len(runs) < len(all_runs):
        notes.append(LogNote.UNLOGGED_RUNS(count=len(all_runs) - len(runs)))
    if any(run.results is None for run in runs):
        notes.append(LogNote.UNCHECKED())
    notes += groups.iter_notes(metrics)
    return RunRecords(
        system=runs[0].system,
        rows=rows,
        metrics=metrics,
        task=tasks[0].name if len(tasks) == 1 else None,
        slices=("task", *group_slices) if len(tasks) > 1 else (),
        fingerprint=DOC_HASH_COLUMN if any(DOC_HASH_COLUMN in row for row in rows) else None,
        files=tuple(file_digests),
        notes=tuple(notes),
    )


def _require_distinct_tasks(runs: list[RunFiles]) -> None:
    run_paths_by_task = group_by_key((task, run.path) for run in runs for task in run.samples_paths)
    for task, run_paths in run_paths_by_task.items():
        if len(run_paths) > 1:
            choices = ", ".join(f"{path.parent.name}/{path.name}" for path in run_paths)
            raise InputError(
                f"{run_paths[0].parent}: {runs[0].system} ran {task} {len(run_paths)} times; "
                f"name the file to use: {choices}"
            )


def _read_tasks(
    runs: list[RunFiles], requested_columns: Collection[str], input_file: InputFile | None
) -> tuple[list[Task], list[tuple[str, str]]]:
    """Return the tasks, and the name and SHA-256 of each file that was read other than `input_file`."""
    tasks = []
    file_digests = []
    for run in runs:
        if run.results_digest and not (input_file and input_file.path.name == run.results_digest[0]):
            file_digests.append(run.results_digest)
        for name, path in run.samples_paths.items():
            if path is None:
                tasks.append(Task(name, None, run.results, requested_columns))
            elif input_file and input_file.path == path:
                tasks.append(Task(name, input_file, run.results, requested_columns))
            else:
                samples_file = InputFile(path)
                tasks.append(Task(name, samples_file, run.results, requested_columns))
                # Hash after parsing, so that a concurrent write is detected.
                file_digests.append((path.name, samples_file.sha256))
    return tasks, file_digests


def _merge_metrics(tasks: list[Task], groups: TaskGroups, run_path: Path) -> dict[str, DeclaredMetric]:
    """Return one declaration for each metric name. It has a scale only if all tasks agree on it."""
    metrics = {}
    for name, declarations in group_by_key(item for task in tasks for item in task.metrics.items()).items():
        directions = {declared.better for declared in declarations if declared.better}
        if len(directions) > 1:
            raise InputError(
                f"{run_path}: higher {name} is better in some tasks and worse in others; name one task's samples file"
            )
        direction = directions.pop() if directions else None
        scales = {declared.scale for declared in declarations}
        scale = scales.pop() if len(scales) == 1 else None
        metrics[name] = DeclaredMetric(direction, scale, groups.infer_balance_column(name))
    return metrics
