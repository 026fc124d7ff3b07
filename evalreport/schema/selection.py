"""The result types of a selection among several candidates."""

from typing import Literal

from msgspec import Struct

CandidateStatus = Literal["selected", "pass", "inconclusive", "fail"]


class CandidateRuleResult(Struct, frozen=True, kw_only=True):
    """One candidate's outcome on one rule. `expected` and `failed` count the cases of a per-case rule."""

    outcome: Literal["pass", "fail", "inconclusive"]
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    expected: int = 0
    failed: int = 0


class CandidateResult(Struct, frozen=True, kw_only=True):
    system: str
    status: CandidateStatus
    estimate: float | None
    """The score on the objective."""
    missing: int
    """The number of cases without a score on the objective."""
    rules: list[CandidateRuleResult]
    """In the order of the decision's rules."""
    dominated_by: str | None = None
    """A candidate that fails no rule, and whose estimates are no worse on any metric and better on one."""


class Selection(Struct, frozen=True, kw_only=True):
    system: str | None
    """None if there is an objective and no candidate passes every rule."""
    metric: str
    candidate_count: int
    level: float
    """The confidence level of the rules' intervals, adjusted for `candidate_count`."""
    observed: float | None = None
    """The score of `system` on the cases that selected it."""
    estimate: float | None = None
    """The cross-validated score of the selection, or None if the inputs do not determine it."""
    candidates: list[CandidateResult] = []
    """With an objective, every candidate, from the best on it to the worst."""
