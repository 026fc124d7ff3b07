"""Checks across several logs: retried runs, mismatched epoch reducers, and tasks that share a name.

In every function, an entry of `logs` is None for an input that is not a tool's log.
"""

from collections.abc import Sequence
from itertools import combinations

from msgspec.structs import replace

from evalreport.readers.common.json_values import compute_short_hash
from evalreport.readers.records import LogOrigin, RunRecords
from evalreport.utils.errors import InputError
from evalreport.utils.grouping import group_by_key


def find_superseded_logs(logs: Sequence[RunRecords | None]) -> list[bool]:
    """Return, for each log, whether it is an unfinished run that another log retried."""
    origins = [log.origin if log else None for log in logs]
    priorities = group_by_key((origin.retry_group_key, origin.retry_priority) for origin in origins if origin)

    def is_superseded(origin: LogOrigin | None) -> bool:
        if origin is None or origin.finished or not origin.retry_group_key:
            return False
        return origin.retry_priority < max(priorities[origin.retry_group_key])

    return [is_superseded(origin) for origin in origins]


def require_same_reducer(logs: Sequence[RunRecords | None]) -> None:
    """Raise InputError if two logs of a task reduce their epochs differently.

    Otherwise a run scored by the maximum of three epochs would look better than one scored by their mean.
    """
    reducer_by_task: dict[str | None, str] = {}
    for log in logs:
        if not log or not log.origin:
            continue
        first_reducer = reducer_by_task.setdefault(log.task, log.origin.reducer)
        if log.origin.reducer != first_reducer:
            raise InputError(
                f"the logs of {log.task} score a case differently, by {first_reducer} and by "
                f"{log.origin.reducer}; run them with the same --epochs and --epochs-reducer"
            )


def disambiguate_task_names(logs: Sequence[RunRecords | None]) -> list[RunRecords | None]:
    """Return one run's logs, with a suffix on each task name whose arguments select different questions."""
    origins = group_by_key(((log.system, log.task), log.origin) for log in logs if log and log.origin)
    argument_names = {key: _find_selecting_arguments(task_origins) for key, task_origins in origins.items()}
    renamed_logs = []
    for log in logs:
        if log and log.origin and (names := argument_names[log.system, log.task]):
            suffixes = [_format_suffix(log.origin.arguments.get(name, "")) for name in names]
            log = replace(log, task="-".join([log.task or "", *suffixes]))
        renamed_logs.append(log)
    return renamed_logs


def _find_selecting_arguments(origins: list[LogOrigin]) -> list[str]:
    """Return the sorted names of the task arguments that differ between logs with mostly different questions."""
    names: set[str] = set()
    for first, second in combinations(origins, 2):
        # An argument that changes only the prompt or the solver leaves the questions the same.
        shared_count = len(first.questions & second.questions)
        if 2 * shared_count < min(len(first.questions), len(second.questions)):
            all_names = first.arguments.keys() | second.arguments.keys()
            names.update(name for name in all_names if first.arguments.get(name) != second.arguments.get(name))
    return sorted(names)


def _format_suffix(argument_value: str) -> str:
    """Return an identifier unchanged, and a hash of any other value, which may be a private path."""
    if argument_value.isascii() and argument_value.isidentifier():
        return argument_value
    return compute_short_hash(argument_value)[:6]
