"""Rejects a list of files that would each become a system, although they are parts of runs."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from evalreport.readers.tables.input_table import InputTable
from evalreport.utils.errors import InputError
lazy from evalreport.readers.pattern_suggestion import describe_pattern

_MIN_FILE_COUNT = 3
_MIN_FILES_OF_ONE_CASE = 5


def reject_partial_runs(tables: Sequence[InputTable], is_trend: bool) -> None:
    """Raise an `InputError` that proposes a pattern if the files of unnamed runs are cases, or form a grid of paths."""
    tables = [table for table in tables if table.path and not table.log and not table.shard_paths]
    paths = list(dict.fromkeys(table.path for table in tables if table.path))
    if len(paths) < _MIN_FILE_COUNT or len({len(path.parts) for path in paths}) > 1:
        return
    if len(paths) >= _MIN_FILES_OF_ONE_CASE and all(table.row_count == 1 for table in tables):
        raise InputError(f"each file holds one case, so the files are not runs. {describe_pattern(paths, True)}")
    if _is_grid(paths, is_trend):
        raise InputError(
            "the paths differ in more than one part, so each file is not taken for a system. "
            f"{describe_pattern(paths)} If each file is a system, name each under runs in a study."
        )


def _is_grid(paths: Sequence[Path], is_trend: bool) -> bool:
    """Return whether no one part tells all `paths` apart or, outside a trend, several directories hold several."""
    counts_by_part = [Counter(values) for values in zip(*(path.parts for path in paths), strict=True)]
    if all(len(counts) < len(paths) for counts in counts_by_part):
        return True
    return not is_trend and any(sum(count > 1 for count in counts.values()) > 1 for counts in counts_by_part)
