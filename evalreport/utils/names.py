"""Normalization of column names and cell values."""

import re
from collections.abc import Collection
from functools import lru_cache
from unicodedata import normalize

ID_COLUMNS = ("case_id", "id", "sample_id", "question_id", "item_id", "instance_id", "task_id")
NOT_APPLICABLE = "(not asked)"
"""The cell value of a metric that does not apply to a case, as distinct from a missing score."""
EXCLUDED = "(excluded)"
"""The cell value of a score that a tool omits from its results on purpose."""

_CELL_TEXT_BY_STR = {"None": "", "nan": "", "<NA>": "", "True": "true", "False": "false"}


@lru_cache(4096)
def normalize_column_name(name: str) -> str:
    """Return the lookup key of a header, which ignores letter case, Unicode form and the kind of word separator."""
    return re.sub(r"[\s_-]", "_", " ".join(normalize("NFKC", name).split())).casefold()


def is_id_column(header: str, id_names: Collection[str]) -> bool:
    """Return whether `header` equals one of `id_names` after normalization, ignoring word separators."""
    return normalize_column_name(header).replace("_", "") in {
        normalize_column_name(name).replace("_", "") for name in id_names
    }


def to_cell_text(cell: object) -> str:
    """Return a Python value as CSV text: nulls are empty, booleans are lowercase, and 1.0 is 1."""
    if isinstance(cell, str):
        return cell
    text = str(cell)
    return _CELL_TEXT_BY_STR.get(text, text).removesuffix(".0")
