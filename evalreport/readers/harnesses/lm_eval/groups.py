"""lm-evaluation-harness's groups of tasks, and the weighting of the tasks in a group's score."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import NamedTuple

from evalreport.readers.common.json_values import to_number
from evalreport.readers.harnesses.lm_eval.run_files import RunFiles
from evalreport.readers.harnesses.lm_eval.task import Task, compute_mean_tolerance
from evalreport.readers.log_notes import LogNote
from evalreport.readers.records import DeclaredMetric
from evalreport.schema.messages import Message
from evalreport.utils.grouping import group_by_key


class _GroupScore(NamedTuple):
    """The score that lm-eval reports for a group, and the averages that reproduce it."""

    group: str
    value: float
    is_micro_average: bool
    """Whether it equals the mean of all the group's cases."""
    is_macro_average: bool
    """Whether it equals the mean of the tasks' means."""


class TaskGroups:
    def __init__(self, runs: list[RunFiles], tasks: list[Task]) -> None:
        results_files = [run.results for run in runs if run.results]
        self._reported_values = {name: values for file in results_files for name, values in file.results.items()}
        self._parents = group_by_key(
            (member, group)
            for file in results_files
            for group, members in file.group_subtasks.items()
            for member in members
        )
        self._ancestors_by_task = {task: self._list_ancestors(task.name) for task in tasks}
        self._tasks_by_group = group_by_key(
            (group, task) for task, ancestors in self._ancestors_by_task.items() for group in ancestors
        )

    def add_group_columns(self) -> list[str]:
        """Add `group` to the tasks' rows, and `top_group` if groups are nested.

        Returns the columns to slice by, outermost first. They are those with several values, if groups have scores.
        """
        ancestor_index_by_column = {"group": 0}
        if any(len(ancestors) > 1 for ancestors in self._ancestors_by_task.values()):
            ancestor_index_by_column["top_group"] = -1
        # A score's key has the form METRIC,FILTER.
        has_scores = any("," in key for group in self._tasks_by_group for key in self._reported_values.get(group, ()))

        slice_columns: list[str] = []
        for column, ancestor_index in ancestor_index_by_column.items():
            distinct_groups = set()
            for task, ancestors in self._ancestors_by_task.items():
                group = ancestors[ancestor_index] if ancestors else None
                distinct_groups.add(group)
                for row in task.rows.values():
                    row[column] = group
            if has_scores and len(distinct_groups) > 1:
                slice_columns.insert(0, column)
        return slice_columns

    def infer_balance_column(self, metric: str) -> str | None:
        """Return "task" if more groups macro-average `metric` than micro-average it, else None.

        The results file omits `weight_by_size`, so it is inferred from the scores that only one average reproduces.
        """
        scores = list(self._iter_group_scores(metric))
        macro_count = sum(score.is_macro_average and not score.is_micro_average for score in scores)
        micro_count = sum(score.is_micro_average and not score.is_macro_average for score in scores)
        return "task" if macro_count > micro_count else None

    def iter_notes(self, metrics: Mapping[str, DeclaredMetric]) -> Iterator[Message]:
        for metric, declared in metrics.items():
            for score in self._iter_group_scores(metric):
                is_reproduced = score.is_macro_average if declared.balance else score.is_micro_average
                if not is_reproduced:
                    yield LogNote.OTHER_TOTAL(
                        tool="lm-eval", quantity=f"{metric} in {score.group}", reported=score.value
                    )
        if shared_members := [name for name, parents in self._parents.items() if len(set(parents)) > 1]:
            yield LogNote.SEVERAL_GROUPS(names=shared_members)

    def _iter_group_scores(self, metric: str) -> Iterator[_GroupScore]:
        """Yield the reported score of each group that has at least two tasks with `metric`, all of them scored."""
        for group, group_tasks in self._tasks_by_group.items():
            tasks = [task for task in group_tasks if metric in task.result_keys]
            if len(tasks) < 2:
                continue
            reported_value = to_number(self._reported_values.get(group, {}).get(tasks[0].result_keys[metric]))
            scores_by_task = [
                [score for row in task.rows.values() if isinstance(score := row.get(metric), float)] for task in tasks
            ]
            if reported_value is None or not all(scores_by_task):
                continue
            micro_average = fmean(score for scores in scores_by_task for score in scores)
            macro_average = fmean(map(fmean, scores_by_task))
            tolerance = max(map(compute_mean_tolerance, scores_by_task))
            yield _GroupScore(
                group,
                reported_value,
                is_micro_average=abs(micro_average - reported_value) <= tolerance,
                is_macro_average=abs(macro_average - reported_value) <= tolerance,
            )

    def _list_ancestors(self, name: str) -> list[str]:
        """Return the groups that contain a task, innermost first. Of several parents, the first by name is used."""
        ancestors: list[str] = []
        while name in self._parents:
            name = min(self._parents[name])
            if name in ancestors:
                break
            ancestors.append(name)
        return ancestors
