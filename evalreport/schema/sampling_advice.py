"""The result type of the advice on adding cases or repeats."""

from typing import Literal

from msgspec import Struct

from evalreport.study.model import Where

type Quantity = Literal["score", "difference", "ratio"]


class SamplingAdvice(Struct, frozen=True, kw_only=True):
    """The relative reduction in the width of one quantity's interval from doubling the cases, or the repeats."""

    metric: str
    quantity: Quantity
    systems: list[str]
    """One system for a score; otherwise the baseline and the candidate."""
    where: Where
    gated: bool
    """Whether a rule limits the quantity. The width is then the distance from the estimate to the safe bound."""
    narrowing_by_cases: float
    narrowing_by_repeats: float
