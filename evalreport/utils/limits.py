"""Size limits. Input that exceeds one is rejected before the analysis starts."""

from evalreport.utils.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_ROW_VALUES = 1 << 20
MAX_CSV_LINE_BYTES = 64 << 20
MAX_UNCOMPRESSED_BYTES = 2 << 30
MAX_NESTING_DEPTH = 32
MAX_STUDY_FILE_BYTES = 1 << 20
MAX_SYSTEMS = 200
MAX_RUNS = 5_000
MAX_SLICES = 1_000
MAX_COMPARISONS = 200_000
MAX_CELLS = 250_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_CLASSES = 200
MAX_RESAMPLES = 100_000


def require_at_most(value: int, limit: int, quantity: str, remedy: str) -> None:
    """Raise an `InputError` that names `quantity` and suggests `remedy` if `value` exceeds `limit`."""
    if value > limit:
        raise InputError(f"{quantity}: {value:,} is over the limit of {limit:,}; {remedy}")
