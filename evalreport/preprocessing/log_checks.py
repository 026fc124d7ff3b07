"""Checks of what evaluation tools state in their logs. Each blocks a verdict until the user resolves it."""

from collections.abc import Sequence

import numpy as np

from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.diagnostics import Diagnostic, SuggestedOption, UnresolvedSetting
from evalreport.readers.records import RunRecords
from evalreport.stats.types import Bools
from evalreport.study.model import NO_COLUMN, Rule, Study
from evalreport.utils.errors import format_list
from evalreport.utils.names import normalize_column_name


def check_logs(study: Study, dataset: AlignedDataset, rules: Sequence[Rule]) -> list[Diagnostic]:
    """Return a question for each statement in a log that could invalidate the verdict of `rules`."""
    logs = [table.log for table in dataset.table.tables if table.log]
    if not logs:
        return []
    return [*_check_suspect_columns(study, dataset, logs), *_check_overall_metrics(dataset, logs, rules)]


def _check_suspect_columns(study: Study, dataset: AlignedDataset, logs: list[RunRecords]) -> list[Diagnostic]:
    """Return a question for each suspect column that flags a selected response, unless `errors` is declared."""
    if study.errors is not None:
        return []
    questions: list[Diagnostic] = []
    for name, description in {name: text for log in logs for name, text in log.suspect_columns.items()}.items():
        source = dataset.table.get_column(name)
        counts = {}
        for system, grid in zip(dataset.systems, dataset.system_grids, strict=True):
            rows = grid[grid >= 0]
            counts[system] = sum(map(bool, dataset.table.get_texts(source, rows[~dataset.is_failed_row[rows]])))
        if flagged := [f"{count:,} in {system}" for system, count in counts.items() if count]:
            question = (
                f"{name} marks responses {description}: {format_list(flagged)}. "
                "Are they missing, or do their scores count?"
            )
            suggestions = [SuggestedOption("errors", name), SuggestedOption("errors", NO_COLUMN)]
            questions.append(UnresolvedSetting("errors", name, question, suggestions, "verdict"))
    return questions


def _check_overall_metrics(dataset: AlignedDataset, logs: list[RunRecords], rules: Sequence[Rule]) -> list[Diagnostic]:
    """Return a question if a rule uses an overall result that two runs derive from different metrics on one case.

    A reader cannot detect this, because a metric that a run skipped on every case is absent from its file.
    """
    metrics = {name: metric for log in logs for name, metric in log.metrics.items()}
    rule_metrics = {normalize_column_name(rule.metric) for rule in rules if rule.paired}
    components = [name for name, metric in metrics.items() if not metric.is_overall]
    questions: list[Diagnostic] = []
    for name, metric in metrics.items():
        if not metric.is_overall or normalize_column_name(name) not in rule_metrics:
            continue
        is_paired = _mask_scored_items(dataset, name).all(axis=0)
        unshared_components = []
        for component in components:
            is_scored = _mask_scored_items(dataset, component)[:, is_paired]
            if (is_scored.any(axis=0) & ~is_scored.all(axis=0)).any():
                unshared_components.append(component)
        if unshared_components:
            question = (
                f"{name} includes {format_list(unshared_components)} in only one of the runs, so it cannot be "
                "compared. Evaluate both with the same metrics, or put the rule on one that they share:"
            )
            suggestions = [SuggestedOption("metric", other) for other in components if other not in unshared_components]
            questions.append(UnresolvedSetting("metric", name, question, suggestions, "verdict"))
    return questions


def _mask_scored_items(dataset: AlignedDataset, column_name: str) -> Bools:
    """Return a mask of the items that have a score, with one row for the baseline and one for the candidate."""
    values = dataset.table.parse_scores(dataset.table.get_column(column_name)).values
    # The appended element belongs to row -1, an absent response.
    is_scored = np.append(np.isfinite(values), False)
    roles = (dataset.roles.baseline, dataset.roles.candidate)
    grids = [grid for system, grid in zip(dataset.systems, dataset.grids, strict=True) if system in roles]
    return np.array([is_scored[grid].any(axis=1) for grid in grids], bool).reshape(-1, dataset.item_count)
