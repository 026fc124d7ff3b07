"""Result types of a trend. A segment is a range of consecutive runs between two change points."""

from typing import Literal

from msgspec import Struct

CaseStatus = Literal["broken", "fixed", "flaky", "never_passed"]

PASS_CODE, FAIL_CODE, MISSING_CODE, ABSENT_CODE = "P", "F", "?", "."


class Contrast(Struct, frozen=True, kw_only=True):
    """The difference between two ranges of runs, with the runs of each range as repeats."""

    before: float
    after: float
    estimate: float
    """After minus before."""
    low: float | None
    high: float | None

    @property
    def excludes_zero(self) -> bool:
        return (self.low is not None and self.low > 0) or (self.high is not None and self.high < 0)


class SliceChange(Contrast, frozen=True, kw_only=True):
    slice: dict[str, str]
    p_adjusted: float
    """By Holm's method, over all the slices at this change point."""


class ChangePoint(Contrast, frozen=True, kw_only=True):
    """The boundary between two adjacent segments."""

    metric: str
    first: str
    """The first run of the earlier segment."""
    since: str
    """The first run of the later segment."""
    p_value: float
    """Of the permutation test, adjusted for the search over every split of the two segments' runs."""
    significant: bool = True
    """False only in the results of format 2, which also reported the best split of a flat series."""
    slices: list[SliceChange] = []
    """The slices that changed significantly, the largest change first."""


class Segment(Struct, frozen=True, kw_only=True):
    first: str
    last: str
    estimate: float | None


class Segmentation(Struct, frozen=True, kw_only=True):
    """The segments of a metric. There is one if it has no change point."""

    metric: str
    segments: list[Segment]
    net_change: Contrast | None
    """The latest segment against the first, if there are several."""
    run_change: Contrast | None
    """The latest run against the first, if there are several segments."""
    gradual: bool
    """Whether a straight line fits the runs better than the segments do."""


class CaseHistory(Struct, frozen=True, kw_only=True):
    id: str
    metric: str
    status: CaseStatus
    since: str | None
    """The run in which the case broke or was fixed. None for the other statuses."""
    pass_count: int
    """The number of runs in which the case had the best score."""
    run_count: int
    """The number of runs that scored the case."""
    outcomes: str
    """One character per run: `PASS_CODE` for the best score, `FAIL_CODE` for the worst, a digit for the tenths of
    the scale in between, `MISSING_CODE`, or `ABSENT_CODE` if the run does not have the case."""


class Outage(Struct, frozen=True, kw_only=True):
    """Consecutive runs in which every case had the worst score."""

    metric: str
    first: str
    last: str
    run_count: int
