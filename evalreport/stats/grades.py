"""Evidence grades, which depend on the amount of data behind a score and not on its value."""

from typing import NamedTuple

GRADE_ORDER = ("insufficient", "low", "medium", "high")


class Evidence(NamedTuple):
    """The amount of data behind a score. The field names appear in the output, as the names of conditions."""

    effective_size: float
    """Kish's effective number of responses."""
    units: int
    """The number of independent sampling units, such as clusters."""
    prompts: int
    """The number of distinct cases."""
    models: int | None
    """The number of models, or None if the study declares none, in which case the condition does not apply."""
    completeness: float
    """The proportion of expected responses that are present."""


_MINIMUM_EVIDENCE = {
    "high": Evidence(effective_size=40, units=20, prompts=10, models=2, completeness=0.95),
    "medium": Evidence(effective_size=20, units=10, prompts=5, models=2, completeness=0.95),
    "low": Evidence(effective_size=10, units=8, prompts=5, models=None, completeness=0.80),
    "insufficient": Evidence(effective_size=0, units=0, prompts=0, models=None, completeness=0),
}


def find_unmet_conditions(evidence: Evidence, grade: str) -> list[tuple[str, float, float]]:
    """Return (field name, actual value, minimum) for each condition of `grade` that `evidence` does not meet."""
    return [
        (name, actual, minimum)
        for name, actual, minimum in zip(Evidence._fields, evidence, _MINIMUM_EVIDENCE[grade], strict=True)
        if actual is not None and minimum is not None and actual < minimum - 1e-9
    ]


def compute_grade(evidence: Evidence) -> str:
    """Return the highest grade whose conditions are all met."""
    return next(grade for grade in reversed(GRADE_ORDER) if not find_unmet_conditions(evidence, grade))


def compute_required_growth(evidence: Evidence, grade: str) -> float:
    """Return the factor by which the number of cases must grow to meet the size conditions of `grade`."""
    minimum = _MINIMUM_EVIDENCE[grade]
    return max(
        minimum.effective_size / evidence.effective_size,
        minimum.units / evidence.units,
        minimum.prompts / evidence.prompts,
    )
