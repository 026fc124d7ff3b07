"""Result types of pairwise votes. An undefined number or an unbounded confidence limit is `None`."""

from typing import Literal

from msgspec import Struct

Gap = Literal["never_lost", "never_won", "not_linked", "one_question", "anchor"]
"""Why a rating, or one of its confidence limits, is undefined."""


class Rating(Struct, frozen=True, kw_only=True):
    system: str
    slice: dict[str, str]
    estimate: float | None
    low: float | None
    high: float | None
    n: int
    """The number of votes that the system took part in."""
    wins: int
    ties: int
    losses: int
    rank: int | None
    best_rank: int
    worst_rank: int
    gap: Gap | None = None


class WinRate(Struct, frozen=True, kw_only=True):
    """The proportion of votes that `system` won against its only opponent, a tie counting half."""

    system: str
    opponent: str
    slice: dict[str, str]
    estimate: float
    low: float | None
    high: float | None
    n: int


class FirstPosition(Struct, frozen=True, kw_only=True):
    """Position bias: the win rate of the system shown first, with equal weight on each pair's two orders."""

    estimate: float
    low: float | None
    high: float | None
    n: int


class VoteSummary(Struct, frozen=True, kw_only=True):
    n: int
    """The number of votes used for the ratings."""
    first_won: int
    ties: int
    second_won: int
    question_column: str | None
    questions: int | None
    against_itself: int
    """The number of votes of a system against itself. These and the votes `without_winner` are excluded."""
    without_winner: int
    first_position: FirstPosition | None
