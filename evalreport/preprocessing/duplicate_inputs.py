"""Rejects a file that is given twice, since its copies would pass for independent runs."""

from collections.abc import Hashable, Iterable

from evalreport.preprocessing.roles import Roles
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.readers.tables.input_table import InputTable
from evalreport.utils.errors import InputError


def reject_duplicate_repeats(inputs: LoadedInputs) -> None:
    """Raise `InputError` if one run lists the same file more than once."""
    for system in inputs.systems:
        if table := _find_duplicate(inputs.table.tables[index] for index in system.table_indices):
            raise InputError(
                f"{table.location} is given more than once in {system.name}; a copy is no repeat, so list it once"
            )


def reject_self_comparison(inputs: LoadedInputs, roles: Roles) -> None:
    """Raise `InputError` if the baseline and the candidate share a file, which would hide any regression."""
    indices = [index for system in inputs.systems if system.name in roles for index in system.table_indices]
    if table := _find_duplicate(inputs.table.tables[index] for index in indices):
        raise InputError(f"{table.location} is given as both the baseline and the candidate; name two different runs")


def _find_duplicate(tables: Iterable[InputTable]) -> InputTable | None:
    """Return the first table that was read from the same part of the same file as an earlier one, or None."""
    keys: set[Hashable] = set()
    for table in tables:
        if table.path is None:
            continue
        # One file can hold several tables: sheets, the columns of a wide table, or a log's systems and tasks.
        location_suffix = "" if table.shard_paths else table.location.removeprefix(str(table.path))
        part = location_suffix, table.log and (table.log.system, table.log.task)
        headers = tuple(column.header for column in table.columns.values())
        table_keys = {(path.resolve(), part, headers) for path in table.shard_paths or [table.path]}
        if not keys.isdisjoint(table_keys):
            return table
        keys |= table_keys
    return None
