"""Result types of slice discovery. None of them affects a verdict."""

from typing import Literal

from msgspec import Struct


class SearchRow(Struct, frozen=True, kw_only=True):
    """The fields that identify one search: a metric, and two runs or the segments on each side of a change point."""

    metric: str
    baseline: str
    candidate: str
    since: str | None = None
    """At a change point, the first run of the later segment."""


class SliceSearch(SearchRow, frozen=True, kw_only=True):
    """The scope and outcome of the search in the case attributes."""

    status: Literal["found", "even", "too_few_cases"]
    columns: list[str]
    cases: int
    """The number of cases searched, which is a sample of a large study."""
    omitted_columns: list[str]
    """The columns that a size limit excluded."""
    partial_columns: list[str]
    """The columns of which a size limit excluded rare values, or pairs."""
    omitted_metrics: list[str]
    """The metrics with a change that the limit on searches excluded."""
    is_sampled: bool


class DiscoveredSlice(SearchRow, frozen=True, kw_only=True):
    """A group of cases whose difference is not that of its complement. Intervals do not allow for the search."""

    column: list[str]
    where: dict[str, list[str]]
    """The filter that selects the group. Empty, in the terminal only, if the study does not publish a column."""
    n: int
    estimate: float | None
    low: float | None
    high: float | None
    worse: int
    complement_n: int
    complement_estimate: float | None
    complement_low: float | None
    complement_high: float | None
    complement_worse: int
    p_adjusted: float
    """Adjusted for every group and metric that was searched."""


class OutputChange(SearchRow, frozen=True, kw_only=True):
    """A value of a run's own output, such as a finish reason, that the candidate has more often."""

    column: str
    where: dict[str, list[str]]
    """The filter that selects the candidate's cases with the value. Empty as in `DiscoveredSlice`."""
    baseline_count: int
    """The number of cases with the value in any response."""
    candidate_count: int
    worse: int
    """How many of the candidate's cases with the value got worse."""
    total_worse: int
    cases: int
    """The number of cases that the counts cover, which is a sample of a large study."""
    p_adjusted: float


class SliceContrast(Struct, frozen=True, kw_only=True):
    """The test of a declared slice's difference against that of its complement."""

    metric: str
    slice: dict[str, str]
    complement_estimate: float
    p_adjusted: float
    """Adjusted by Holm's method over the metric's slices."""
    significant: bool


class Discovery(Struct, frozen=True, kw_only=True):
    """The fields of `Findings` that depend on which columns are searched."""

    slice_searches: list[SliceSearch] = []
    discovered_slices: list[DiscoveredSlice] = []
    output_changes: list[OutputChange] = []
