"""Sensitivity analysis for missing responses: the same estimate with each one imputed as a failure."""

from msgspec.structs import replace

from evalreport.schema.findings import Difference, IfFailed, Score

MAX_IGNORABLE_MISSING_PROPORTION = 0.05


def add_sensitivity_result[Row: (Score, Difference)](
    row: Row, imputed_row: Row, imputed_value: float, missing_proportion: float
) -> Row:
    """Return `row` with `if_failed` set if many responses are missing or if imputation changes the conclusion."""
    significant = None
    changes_conclusion = False
    if isinstance(row, Difference) and isinstance(imputed_row, Difference):
        significant = imputed_row.significant
        signs = {_get_sign(estimate) for estimate in (row.estimate, imputed_row.estimate) if estimate is not None}
        changes_conclusion = row.significant is not None and (row.significant != significant or len(signs) > 1)
    if not (changes_conclusion or missing_proportion > MAX_IGNORABLE_MISSING_PROPORTION + 1e-12):
        return row
    if_failed = IfFailed(
        estimate=imputed_row.estimate,
        low=imputed_row.low,
        high=imputed_row.high,
        significant=significant,
        value=imputed_value,
    )
    return replace(row, if_failed=if_failed)


def _get_sign(value: float) -> int:
    return (value > 0) - (value < 0)
