"""The result types of an analysis. Field names are the keys of the JSON, and an undefined number is `None`.

The type parameter `Text` is `Message` as an analysis returns it, and `str` after `render.messages` has formatted it.
"""

from math import isfinite
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from evalreport.schema.budget import Budget, Progress
from evalreport.schema.discovery import DiscoveredSlice, OutputChange, SliceContrast, SliceSearch
from evalreport.schema.ratings import Rating, VoteSummary, WinRate
from evalreport.schema.records import RecordCounts
from evalreport.schema.sampling_advice import SamplingAdvice
from evalreport.schema.selection import Selection
from evalreport.schema.trend import CaseHistory, ChangePoint, Outage, Segmentation
from evalreport.study.model import FORMAT_VERSION, Direction, Where

Slice = dict[str, str]
Outcome = Literal["pass", "fail", "inconclusive"]
Verdict = Literal["ship", "do_not_ship", "inconclusive"]
Basis = Literal["declared", "stated", "certain", "open"]
Topic = Literal[
    "id",
    "systems",
    "repeats",
    "retries",
    "cluster",
    "baseline",
    "candidates",
    "order",
    "cases",
    "errors",
    "metric",
    "direction",
    "scale",
    "markers",
    "units",
    "grader",
    "weight",
]
Unit = Literal["case", "cluster", "repeat", "label"]
StudyKind = Literal["score", "compare", "leaderboard", "trend", "plan", "ratings"]


def get_finite_or_none(value: float) -> float | None:
    """Return `value` as a Python float, or None if it is NaN or infinite. Negative zero becomes zero."""
    return float(value) + 0.0 if isfinite(value) else None


class Input(Struct, frozen=True):
    name: str
    sha256: str


class ResolvedSetting(Struct, frozen=True):
    """A setting that the analysis depends on, with its value and the `basis` on which it was resolved."""

    topic: Topic
    subject: str
    """The metric or column that the setting applies to; empty for the entire study."""
    basis: Basis
    value: str = ""


class IfFailed(Struct, frozen=True, kw_only=True):
    """A sensitivity analysis: the estimate with each missing answer imputed as `value`, the worst score."""

    estimate: float | None
    low: float | None
    high: float | None
    significant: bool | None
    value: float


class MetricInfo[Text = Any](Struct, frozen=True, kw_only=True):
    name: str
    label: str
    column: str
    statistic: str
    scale: tuple[float, float] | None
    better: Direction | None
    unit: str
    per: float
    pass_fail: bool
    decimals: int
    technique: Text
    """A description of this metric's default interval method."""
    scale_assumed: bool
    direction_assumed: bool

    @property
    def is_rate(self) -> bool:
        """Whether the values are proportions, which can be shown as percentages."""
        return self.scale in ((0, 1), (-1, 1)) and self.per == 1


class Score[Text = Any](Struct, frozen=True, kw_only=True):
    system: str
    metric: str
    slice: Slice
    estimate: float | None
    low: float | None
    high: float | None
    standard_error: float | None
    n: int
    """The number of cases in the estimate. Under `missing: fail` it includes the missing cases."""
    missing: int
    expected: int
    total: int | None
    """How many cases scored 1, where each has one pass/fail answer and equal weight."""
    responses: int
    expected_responses: int
    effective_n: float
    completeness: float
    grade: str
    method: str
    note: Text | str = ""
    if_failed: IfFailed | None = None
    """Set only if it changes the conclusion, or if over 5% of the answers are missing."""


class Difference[Text = Any](Struct, frozen=True, kw_only=True):
    baseline: str
    candidate: str
    metric: str
    slice: Slice
    estimate: float | None
    low: float | None
    high: float | None
    standard_error: float | None
    n: int
    missing: int
    expected: int
    better: int
    """The number of cases that improved or, if the direction is unknown, increased."""
    worse: int
    p_value: float | None
    p_adjusted: float | None
    significant: bool | None
    method: str
    paired: bool = True
    note: Text | str = ""
    if_failed: IfFailed | None = None
    alone: tuple[float | None, float | None] | None = None
    """The baseline and the candidate on the cases that both scored, where some are missing."""
    sample_only: bool = False
    """Whether the interval of an overall difference excludes 0 while its safe bounds do not."""


class Grade[Text = Any](Struct, frozen=True, kw_only=True):
    system: str
    metric: str
    grade: str
    effective_n: float
    units: int
    prompts: int
    models: int | None
    completeness: float
    reasons: list[Text]
    advice: Text | str


class RuleResult[Text = Any](Struct, frozen=True, kw_only=True):
    metric: str
    kind: str
    limit: float | None
    where: Where
    statement: Text
    outcome: Outcome
    reason: Text
    estimate: float | None
    low: float | None
    high: float | None
    n: int
    missing: int
    expected: int
    better: int | None = None
    worse: int | None = None
    percentile: tuple[float | None, float | None] | None = None
    """The bootstrap interval under `method: percentile`. The outcome never depends on it."""
    note: Text | str = ""
    scores: list[Score[Text]] = []
    """Each system's score on the rule's cases."""
    failed: int = 0
    cases: list[str] = []
    """The first ids that failed an `every_case` or `no_regressions` rule."""
    shared_failures: int | None = None
    """How many of the cases that failed an `every_case` rule the baseline fails too. None without a baseline."""
    shared_cases: list[str] = []
    cases_needed: int | None = None
    """The sample size needed to pass in a single analysis, if the true value equals the estimate."""
    clusters_needed: int | None = None
    repeats_needed: int | None = None
    labels_needed: int | UnsetType = UNSET
    """For a corrected score, the number of labelled cases needed to pass. Absent for any other rule."""
    budget_needed: int | None = None
    """The budget that would resolve the rule to a pass or a fail."""
    next_step: Text | str = ""
    cause: str = ""
    """The kind of `reason`, such as `meets` or `missing_answers`."""
    worse_cases: list[str] = []
    """The first of the rule's cases that got worse, the largest change first."""
    alone: tuple[float | None, float | None] | None = None
    """The baseline and the candidate on the cases that both scored, where some are missing or it is a ratio."""
    progress: Progress | None = None
    safe_bound: float | None = None
    """The confidence limit that a pass must clear. It allows for unsampled cases or clusters with large losses."""
    reference_run: str | None = None
    """Set if the rule fails only against a trend's reference run. The other fields then describe that comparison."""

    @property
    def paired(self) -> bool:
        return self.kind.startswith("difference")

    @property
    def relative(self) -> bool:
        """Whether the estimate is the ratio of the candidate to the baseline."""
        return self.kind.startswith("ratio")


class Decision[Text = Any](Struct, frozen=True, kw_only=True):
    verdict: Verdict
    rules: list[RuleResult[Text]]
    notes: list[Text]

    def __bool__(self) -> bool:
        """Return whether the verdict is ship, so that `assert results.decision` fails otherwise."""
        return self.verdict == "ship"


class Changes(Struct, frozen=True, kw_only=True):
    """The first ids of each kind, the largest changes first. The counts are in the difference."""

    baseline: str
    candidate: str
    metric: str
    better: list[str]
    worse: list[str]
    missing: list[str]


class Rank(Struct, frozen=True, kw_only=True):
    system: str
    metric: str
    rank: int
    best: int
    worst: int


class Repeats(Struct, frozen=True, kw_only=True):
    system: str
    metric: str
    case_noise: float
    repeat_noise: float
    totals: list[tuple[str, float | None, int]]
    """For each repeat: its name, its mean and how many cases it scored."""
    unstable: int
    unstable_cases: list[str]
    narrowing_by_cases: float
    """The relative reduction of this system's own standard error with twice as many cases."""
    narrowing_by_repeats: float


class Confusion(Struct, frozen=True, kw_only=True):
    system: str
    metric: str
    labels: list[str]
    counts: list[list[int]]
    """One row for each true label, one column for each answer."""
    unanswered: list[int]


class PlanRow(Struct, frozen=True):
    cases: int
    """The sample size, in the plan's `unit`."""
    chance: float
    smallest_difference: float | None
    """The minimum detectable effect: the distance from the limit at which this sample size reaches the power."""


class Plan[Text = Any](Struct, frozen=True, kw_only=True):
    metric: str
    statement: Text
    limit: float | None
    power: float
    assumed: float
    """The true value that the plan assumes."""
    pilot_cases: int | None
    cases_needed: int | None
    cases_needed_if_equal: int | None = None
    summary: Text
    decimals: int = 3
    sizes: list[PlanRow]
    in_points: bool = False
    """Whether differences are shown in percentage points."""
    unit: Unit = "case"
    pilot_size: int | None = None
    size_needed: int | None = None
    """In the plan's `unit`, as `pilot_size` and `sizes` are."""
    budget: int | None = None
    """The maximum sample size: the study's budget, or the budget that reaches `power`."""
    expected_cases: int | None = None
    budget_chance: float | None = None


class Findings[Text = Any](Struct, frozen=True, kw_only=True, dict=True):
    format: int = FORMAT_VERSION
    kind: StudyKind
    title: Text | str
    about: str = ""
    inputs: list[Input] = []
    systems: list[str] = []
    baseline: str | None = None
    candidate: str | None = None
    method: str = "score"
    level: float
    seed: int = 2026
    resamples: int = 2000
    missing: str = "check"
    cases: int = 0
    unit: Text | str = "case"
    """The independent sampling unit."""
    where: Where = {}
    by: list[str] = []
    frozen: Text | str = ""
    notes: list[Text] = []
    records: list[RecordCounts] = []
    metrics: list[MetricInfo[Text]] = []
    scores: list[Score[Text]] = []
    differences: list[Difference[Text]] = []
    grades: list[Grade[Text]] = []
    decision: Decision[Text] | None = None
    selection: Selection | UnsetType = UNSET
    """Absent unless the rules allow for several candidates."""
    changes: list[Changes] = []
    slice_contrasts: list[SliceContrast] = []
    slice_searches: list[SliceSearch] = []
    discovered_slices: list[DiscoveredSlice] = []
    output_changes: list[OutputChange] = []
    ranks: list[Rank] = []
    repeats: list[Repeats] = []
    sampling_advice: list[SamplingAdvice] = []
    confusions: list[Confusion] = []
    plans: list[Plan[Text]] = []
    known: list[ResolvedSetting] = []
    weighting: Text | str = ""
    percent: bool | UnsetType = UNSET
    attempts: int = 1
    """The maximum number of responses of one system to one case."""
    budget: Budget | None = None
    fixed_cases: bool = False
    shifts: list[ChangePoint] = []
    missing_shifts: list[ChangePoint] = []
    """The change points of each metric's proportion of missing answers."""
    segmentations: list[Segmentation] = []
    history: list[CaseHistory] = []
    outages: list[Outage] = []
    ratings: list[Rating] = []
    win_rates: list[WinRate] = []
    votes: VoteSummary | None = None

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self), indent=1).decode() + "\n"
