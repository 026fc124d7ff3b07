"""Result types of sequential testing under a budget of cases."""

from msgspec import Struct


class Budget(Struct, frozen=True, kw_only=True):
    cases: int
    """The number of cases analysed so far."""
    most: int
    """The maximum sample size."""
    dealt: bool
    """Whether a cases file fixes a random sampling order. If not, run order must not depend on difficulty."""
    waiting: int = 0
    """The number of cases that are excluded because they ran out of sampling order or beyond the budget."""


class Look(Struct, frozen=True, kw_only=True):
    """An interim analysis of a rule on its first `cases` cases in sampling order."""

    cases: int
    estimate: float | None
    low: float | None
    high: float | None
    safe_bound: float | None
    """The confidence limit that a pass must clear: at most `low` for a lower bound, else at least `high`."""


class Progress(Struct, frozen=True, kw_only=True):
    """The state of one rule's sequential test, counted in the cases that the rule selects."""

    cases: int
    most: int
    level: float
    """The confidence level of the current look, adjusted for repeated testing."""
    chance_to_pass: float | None = None
    """The predictive probability of a pass within the budget. Set only for an inconclusive rule."""
    chance_to_fail: float | None = None
    looks: list[Look] = []
    """The interim analyses; the last is the current one."""
