"""The keywords of the Python entry points. `make keywords` generates this file from the study keys."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict


class Keywords(TypedDict, total=False):
    runs: Mapping[str, Any]
    metric: str | Sequence[str]
    scale: Sequence[float] | str | Mapping[str, Any]
    better: Literal["higher", "lower", "neither"] | Mapping[str, Any]
    unit: str | Mapping[str, Any]
    statistic: str | Callable[..., Any] | Mapping[str, Any] | Mapping[str, Any]
    truth: str
    positive: str | float
    score_map: Mapping[str, Any]
    title: str
    about: str
    cases: Any
    votes: Any
    rows: str
    id: str | Sequence[str]
    question: str
    position: str
    unlisted: Literal["skip"]
    system: str
    repeat: str
    retries: Literal["last", "first", "repeats"]
    cluster: str
    weight: str
    balance: str
    model: str
    wide: bool
    baseline: Any
    candidate: Any
    where: Mapping[str, Any]
    by: str | Sequence[str]
    frozen: Mapping[str, Any]
    show: str | Sequence[str]
    metrics: Mapping[str, Any] | Sequence[str]
    method: Literal["score", "percentile"]
    level: float
    seed: int
    resamples: int
    missing: Literal["check", "fail", "skip"]
    errors: Any
    ignore: str | Sequence[str]
    missing_values: Any
    min_grade: Literal["high", "medium", "low", "insufficient"]
    budget: int | str
    paired: bool
    fixed_cases: bool
    deterministic: str | Sequence[str]
    trend: bool
    order: str | Sequence[str]
    reference_run: str
    objective: str
    candidate_count: int
    percent: bool
    rules: Sequence[Mapping[str, Any]]
    limit: float | str | Mapping[str, Any] | Mapping[str, Any]
