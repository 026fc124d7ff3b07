"""Resolves a name such as `candidate.finish_reason`, which refers to a column of one run."""

from collections.abc import Sequence

from evalreport.preprocessing.roles import Roles
from evalreport.readers.concatenated_table import ConcatenatedTable


def get_run_prefixes(systems: Sequence[str], roles: Roles) -> dict[str, int]:
    """Return the index of the system that each prefix names. Of two runs without roles, the first is the baseline."""
    role_names = Roles(*systems) if len(systems) == 2 and not any(roles) else roles
    prefixes = {role: systems.index(name) for role, name in role_names._asdict().items() if name in systems}
    return {name: index for index, name in enumerate(systems)} | prefixes


def find_run_column(table: ConcatenatedTable, prefixes: dict[str, int], name: str) -> tuple[int, str] | None:
    """Return the system and the column that `name` refers to, or None if it has no prefix or is a column itself."""
    matches = [prefix for prefix in prefixes if name.startswith(f"{prefix}.")]
    if not matches or any(table.get_column(name)):
        return None
    prefix = max(matches, key=len)
    return prefixes[prefix], name.removeprefix(f"{prefix}.")
