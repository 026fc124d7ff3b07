"""Data that pages show in addition to the findings. None of it is in the JSON."""

from msgspec import Struct

from evalreport.schema.findings import Difference, Plan, Score


class SizeRow(Struct, frozen=True):
    """The score and difference on the first `cases` cases."""

    cases: int
    score: Score
    difference: Difference | None
    shuffled: bool = False
    """Whether they are the first of a seeded shuffle, and not of the cases file."""


class CaseScores(Struct, frozen=True, kw_only=True):
    """One system's scores on one metric. `not_due` and `unanswered` hold item indices; other lists are by item."""

    values: list[float | None]
    """As the tables count them, so under `missing: fail` an unanswered item has one."""
    not_due: list[int]
    unanswered: list[int]
    attempts: list[list[float | None]] | None
    """Each repeat's score, where there are repeats or labels."""
    labels: list[list[str]] | None
    truth: list[str] | None


ShownText = str | list[list[str]]
"""One text, or else the texts of each system's repeats."""


class CaseList(Struct, frozen=True, kw_only=True):
    """The cases of the case browser, up to its size limit. An item is a case, or a pair of case and model."""

    total: int
    ids: list[str]
    models: list[str]
    repeats: list[list[str]]
    """The names of the repeats, by system."""
    critical: list[int]
    slices: dict[str, list[list[str]]]
    """By column, then item: the slices that have the item, which are several for tags."""
    groups: dict[str, list[int]]
    """The item indices of each discovered slice and output change, by its filter as text."""
    scores: dict[str, list[CaseScores]]
    """By metric, then system."""
    columns: list[str]
    shown: list[list[ShownText] | None]
    """By item, then column. `None` where the item's texts exceed the page's size limit."""
    featured: tuple[int, ...]
    """The baseline and candidate, or the one system, that the list opens on."""
    featured_metric: str
    absent: list[list[int]]
    """By system, the indices in `ids` of the cases that it does not have. Only a trend's runs lack cases."""


class CaseTable(Struct, frozen=True, kw_only=True):
    """Every counted item. The innermost lists are by item."""

    ids: list[str]
    attributes: dict[str, list[str]]
    scores: dict[str, list[list[float | None]]]
    """By metric, then system."""
    differences: dict[str, list[float | None]]
    """The candidate minus the baseline, by metric. Empty if the study has no such pair."""


class ExplorerSize(Struct, frozen=True, kw_only=True):
    cases: int
    ids: list[str]
    values: list[list[float]]
    """One list a system."""
    weights: list[list[float] | None]
    units: list[int]
    intervals: list[tuple[float, float, float]]
    """The library's estimate and confidence limits for each system, then for the difference."""


class Explorer(Struct, frozen=True, kw_only=True):
    """The data from which the explorer reproduces the library's bootstrap resamples in a browser."""

    metric: str
    systems: list[str]
    total: int
    """The number of scored cases. Each of `sizes` takes a prefix of them."""
    shuffled: bool
    resamples: int
    generator: tuple[str, str]
    """The state and increment of NumPy's PCG64 for the study's seed."""
    sizes: list[ExplorerSize]


class Details(Struct, frozen=True, kw_only=True):
    cases: CaseList | None = None
    sizes: list[SizeRow] = []
    """For the first metric."""
    explorer: Explorer | None = None
    plans: list[Plan] = []
