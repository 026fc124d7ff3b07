"""Messages about a study, its estimates and their evidence grades."""

from collections.abc import Mapping, Sequence

from evalreport.numerals import format_count, format_number, format_rounded_percent, percent
from evalreport.render.messages import MessageTemplates
from evalreport.schema.messages import GradeReason, Heading, Remark
from evalreport.utils.errors import format_list

_NOUN_BY_CONDITION = {"units": "unit", "prompts": "case", "models": "model"}
_TECHNIQUES = {
    "score": "score interval",
    "student": "Student's t, widened for skew",
    "repeats": "from the noise between repeats",
    "order": "order statistics",
    "corrected": "prediction-powered interval",
    "stratified": "human labels, stratified by the judge's score",
    "percentile": "percentile bootstrap",
    "positives": "Wilson's interval on the positive answers",
    "transformed": "transformed Wilson interval",
    "confusion": "interval from the confusion table",
    "dirichlet": "Dirichlet draws of the confusion table",
}


def _describe_sampling_unit(cluster: str | None, model: str | None, weight: str | None) -> str:
    """Return the independent unit of evidence. The parameters are column names."""
    unit = "case"
    if cluster:
        unit = f"cluster ({cluster})"
    elif model:
        unit = "case on one model"
    return f"{unit}, weighted by {weight}" if weight else unit


def _describe_weighting(weight: str | None, balance: Mapping[str, Sequence[str]]) -> str:
    """Return the weighting. `balance` maps each balanced column to its metrics, or to none if it applies to all."""
    clauses = [f"weighted by {weight}"] if weight else []
    for column, metrics in balance.items():
        scope = f" for {format_list(metrics)}" if metrics else ""
        clauses.append(f"each {column} weighs alike{scope}")
    return ", and ".join(clauses)


def _format_rate_bound(rate: float) -> str:
    """Return the upper confidence bound on the rate of an event that was never observed."""
    return "anything" if rate >= 1 else format_rounded_percent(rate)


def _describe_all_passed(cases: int, rate: float) -> str:
    return f"{cases:,} of {cases:,}, no failure seen; the failure rate could still be {_format_rate_bound(rate)}"


def _describe_all_failed(cases: int, rate: float) -> str:
    return f"0 of {cases:,}, no pass seen; the pass rate could still be {_format_rate_bound(rate)}"


def _describe_constant_values(cases: int, rate: float, change: float | None) -> str:
    """Return the note on a sample with no variance. `change` is the constant difference, or None for a score."""
    state = "the same"
    if change is not None:
        state = "changed alike" if change else "unchanged"
    return f"{cases:,} of {cases:,} {state}; the share that differs could still be {_format_rate_bound(rate)}"


def _describe_grade_shortfall(condition: str, observed: float, minimum: float, grade: str) -> str:
    """Return how the observed value falls below the `minimum` that `grade` requires of `condition`."""
    if condition == "completeness":
        return (
            f"{percent(observed)} of the expected responses were scored, where {grade.title()} needs {percent(minimum)}"
        )
    if condition == "effective_size":
        # Rounded down, so that it never appears to reach the minimum.
        shortfall = f"the effective size is {format_number(int(observed * 10) / 10)}"
    else:
        shortfall = f"there {'is' if observed == 1 else 'are'} {format_count(observed, _NOUN_BY_CONDITION[condition])}"
    return f"{shortfall}, where {grade.title()} needs {format_number(minimum)}"


def _suggest_grade_steps(grade: str, rerun: bool, second_model: bool, more: int, new_clusters: bool) -> str:
    """Return the steps that would reach `grade`. `more` is the number of additional cases."""
    steps = []
    if rerun:
        steps.append("rerun the missing responses")
    if second_model:
        steps.append("add a second model")
    if more:
        scope = " in new clusters" if new_clusters else ""
        steps.append(f"score about {format_count(more, 'more case')}{scope}")
    return f"To reach {grade.title()}, {' and '.join(steps)}."


REMARK_TEMPLATES: MessageTemplates = {
    Heading.PAIR: "{candidate} against {baseline}",
    Heading.TREND: "Trend from {first} to {last}",
    Heading.SYSTEMS: "{systems:#system} on {cases:#case}",
    Heading.VOTES: "{systems:#system} on {votes:#vote}",
    Heading.UNIT: _describe_sampling_unit,
    Heading.WEIGHTING: _describe_weighting,
    Remark.NO_RATIO: "no interval: the baseline is not clearly above zero",
    Heading.FROZEN: "This uses {cases:#frozen case} ({where:filter}). "
    "They are meant to be used once, for the release decision: tuning on them spoils them.",
    Heading.TECHNIQUE: lambda name: _TECHNIQUES[name],
    Remark.POSITIVE_ANSWERS: "rests on {count:#positive answer}",
    Remark.HUMAN_LABELS: "corrected by {count:#human label}",
    Remark.UNDEFINED_RESAMPLES: "no interval: the function is undefined on some resamples",
    Remark.NO_SPREAD: "no interval: the resamples show no spread",
    Remark.FLAT_RESAMPLES: "the resamples of these {cases:,} cases show no spread, which is not certainty",
    Remark.ALL_PASS: _describe_all_passed,
    Remark.ALL_FAIL: _describe_all_failed,
    Remark.CONSTANT_SCORES: _describe_constant_values,
    Remark.FLAT_RUNS: "the {before:,} and {after:,} cases of these runs show no spread, which is not certainty",
    Remark.NO_SCORE: "no interval: {system} has no score for this metric",
    Remark.OTHER_SCALES: "no interval: the runs are on different scales",
    Remark.OTHER_MODELS: "no interval: the runs have different sets of models",
    Remark.OTHER_WEIGHTS: "no interval: the runs weigh their cases differently",
    Remark.LOW_GRADE: "no interval: {system} is graded {grade:title}, and a change needs Medium or High",
    Remark.SHARED_CASES: "on the {shared:#case} that both runs scored, of {before:,} and {after:,}",
    GradeReason.SHORTFALL: _describe_grade_shortfall,
    GradeReason.ADVICE: _suggest_grade_steps,
}
