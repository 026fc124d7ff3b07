"""The limit on the number of rows that a log may expand to."""

from pathlib import Path

from evalreport.utils import limits


def check_response_count(response_count: int, location: str | Path) -> None:
    """Raise InputError if a log declares more responses than the row limit. Call it before allocating the rows."""
    limits.require_at_most(response_count, limits.MAX_ROWS, f"{location}: expected responses", "split the run")
