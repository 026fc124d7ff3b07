"""The study model: the runs, metrics, slices and rules that the user declares before the analysis.

Each study key is an `Annotated` field. Its option, keyword, help text and error messages derive from that annotation.
"""

from math import isfinite
from typing import Annotated, Any, Literal

from msgspec import Struct

from evalreport.study.keys import (
    BOOLEAN,
    CELL,
    COLUMN,
    COLUMNS,
    FILE,
    GRADE,
    ID,
    INTEGER,
    LIMIT,
    NUMBER,
    SCALE,
    SCORE_MAP,
    TEXT,
    VALUES_OR_NONE,
    WHERE,
    KeySpec,
    make_choice_key,
)
from evalreport.utils import limits
from evalreport.utils.errors import InputError

FORMAT_VERSION = 3
"""The format version of study files, results and bundles. All earlier versions remain readable."""
SYSTEM_COLUMNS = ("system", "model")
REPEAT_COLUMNS = ("repeat", "epoch", "trial")
NO_COLUMN = "none"
"""As the value of a column key: use no column, and do not detect one from the headers or a log."""

RULE_KINDS = (
    "difference_at_least",
    "difference_at_most",
    "at_least",
    "at_most",
    "ratio_at_least",
    "ratio_at_most",
    "every_case",
    "no_regressions",
)

Where = dict[str, list[str]]
Direction = Literal["higher", "lower"]
GradeName = Literal["insufficient", "low", "medium", "high"]


class MetricSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The declared settings of one metric."""

    label: Annotated[str | None, TEXT("Its name for readers.", metavar=None)] = None
    column: Annotated[str | None, COLUMN("The column to read, if not the metric's name.", metavar=None)] = None
    scale: Annotated[
        tuple[float, float] | Literal["unbounded"] | None, SCALE("Such as 1,5, or unbounded.", per_metric=True)
    ] = None
    better: Annotated[
        Direction | Literal["neither"] | None,
        make_choice_key("higher", "lower", "neither")("Which way the metric improves.", per_metric=True),
    ] = None
    per: Annotated[float, NUMBER("Multiplies every value.", metavar=None)] = 1
    unit: Annotated[str, TEXT("The unit of the values in every run, such as ms.", per_metric=True)] = ""
    statistic: Annotated[
        Any,
        TEXT(
            "Such as median, p95, pass@2, f1 or kappa; the mean by default.",
            python_type="str | Callable[..., Any] | Mapping[str, Any]",
            per_metric=True,
        ),
    ] = None
    truth: Annotated[str | None, COLUMN("The true labels, or the human scores.")] = None
    positive: Annotated[str | None, CELL("The positive label for precision, recall and f1.")] = None
    score_map: Annotated[
        dict[str, float], SCORE_MAP("The score of a word, such as partial=0.5. For one metric: METRIC=WORD=NUMBER.")
    ] = {}
    empty_as: Annotated[str | None, CELL("What an empty cell counts as.", metavar=None)] = None
    balance: Annotated[str | None, COLUMN("In place of the study's.", metavar=None)] = None
    where: Annotated[Where, WHERE("The cases to which the metric applies.", metavar=None)] = {}

    def __post_init__(self) -> None:
        if isinstance(self.scale, tuple) and not (-1e90 < self.scale[0] < self.scale[1] < 1e90):
            raise InputError("scale needs a lowest value and a higher one, such as 1,5, or unbounded")
        if not 1e-12 <= self.per <= 1e12:
            raise InputError(f"per is {self.per:g}; expected a positive number, such as 1000")


class Rule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One release criterion. Exactly one of the fields in `RULE_KINDS` is set."""

    metric: Annotated[str, TEXT]
    where: Annotated[Where, WHERE] = {}
    difference_at_least: Annotated[float | None, LIMIT] = None
    difference_at_most: Annotated[float | None, LIMIT] = None
    at_least: Annotated[float | None, LIMIT] = None
    at_most: Annotated[float | None, LIMIT] = None
    ratio_at_least: Annotated[float | None, NUMBER] = None
    ratio_at_most: Annotated[float | None, NUMBER] = None
    every_case: Annotated[Literal[True] | None, BOOLEAN._replace(expected="true")] = None
    no_regressions: Annotated[Literal[True] | None, BOOLEAN._replace(expected="true")] = None
    min_grade: Annotated[GradeName | None, GRADE] = None

    def __post_init__(self) -> None:
        if sum(getattr(self, kind) is not None for kind in RULE_KINDS) != 1:
            raise InputError(f"a rule needs exactly one of {', '.join(RULE_KINDS)}")
        if not isfinite(getattr(self, self.kind)):
            raise InputError(f"{self.kind} needs a finite number")
        if self.relative and self.limit <= 0:
            raise InputError(f"{self.kind} is candidate over baseline; write a rise of 20% as 1.2, and a fall as 0.8")

    @property
    def kind(self) -> str:
        return next(kind for kind in RULE_KINDS if getattr(self, kind) is not None)

    @property
    def limit(self) -> float:
        return float(getattr(self, self.kind))

    @property
    def paired(self) -> bool:
        """Whether the rule compares the candidate with the baseline."""
        return self.kind.startswith(("difference", "ratio", "no_regressions"))

    @property
    def is_per_case(self) -> bool:
        """Whether the rule checks each case, instead of comparing a confidence interval with a limit."""
        return bool(self.every_case or self.no_regressions)

    @property
    def relative(self) -> bool:
        return self.kind.startswith("ratio")

    @property
    def is_lower_bound(self) -> bool:
        return self.kind.endswith("at_least")


class Run(Struct, frozen=True):
    """One entry of a study's `runs`."""

    inputs: tuple[Any, ...]
    """Paths or Python objects. Several under one name are repeats."""
    name: str | None = None
    role: Literal["baseline", "candidate"] | None = None
    """Set if the caller assigns the role explicitly, so that it is not inferred from the name."""


class Study(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The inputs and settings of one analysis."""

    format: int = FORMAT_VERSION
    runs: tuple[Run, ...] = ()
    title: Annotated[str | None, TEXT("The report's title.")] = None
    about: Annotated[str, TEXT("A paragraph on the data.", metavar=None)] = ""
    cases: Annotated[Any, FILE("The expected cases and their attributes.")] = None
    votes: Annotated[tuple[Any, ...], FILE("Pairwise votes, in place of runs.", metavar=None)] = ()
    rows: Annotated[str | None, TEXT("Where a JSON document keeps its cases, such as a.b.", metavar="PATH")] = None
    id: Annotated[str | tuple[str, ...] | None, ID("Names the cases; several columns form a composite id.")] = None
    question: Annotated[str | None, COLUMN("Must agree between the runs for each id; none trusts the ids.")] = None
    position: Annotated[str | None, COLUMN("Orders the cases, where their ids do not.", metavar=None)] = None
    unlisted: Annotated[
        Literal["skip"] | None, make_choice_key("skip")("Leave out the ids that the cases file lacks.")
    ] = None
    system: Annotated[str | None, COLUMN("Names the systems in a long table.")] = None
    repeat: Annotated[str | None, COLUMN("Numbers a case's repeats, if not repeat, epoch or trial.")] = None
    retries: Annotated[
        Literal["last", "first", "repeats"] | None,
        make_choice_key("last", "first", "repeats")("Which of the rows that retry a case counts."),
    ] = None
    cluster: Annotated[str | None, COLUMN("Groups cases that are not independent.")] = None
    weight: Annotated[str | None, COLUMN("Weighs the cases.")] = None
    balance: Annotated[str | None, COLUMN("Each value of this column weighs the same.")] = None
    model: Annotated[str | None, COLUMN("Names the models, when each run spans several.")] = None
    wide: Annotated[bool, BOOLEAN("Each system is a column of one table.")] = False
    baseline: Annotated[str | None, TEXT("The run to compare with.", metavar="RUN", python_type="Any")] = None
    candidate: Annotated[str | None, TEXT("The run on trial.", metavar="RUN", python_type="Any")] = None
    where: Annotated[
        Where, WHERE("Keep only these cases; also COL!=A or COL>5. Put a value with a comma in double quotes.")
    ] = {}
    by: Annotated[tuple[str, ...], COLUMNS("Slice by this column: its values, tags or bins of numbers.")] = ()
    frozen: Annotated[Where, WHERE("The cases that are meant for one use.", metavar=None)] = {}
    show: Annotated[tuple[str, ...], COLUMNS("Publish this text beside the cases.")] = ()
    metrics: Annotated[
        dict[str, MetricSpec], KeySpec("", "Mapping[str, Any] | Sequence[str]", None, help="Each with its keys.")
    ] = {}
    method: Annotated[
        Literal["score", "percentile"], make_choice_key("score", "percentile")("How intervals are made.")
    ] = "score"
    level: Annotated[float, NUMBER("The intervals' confidence level.", metavar="SHARE")] = 0.95
    seed: Annotated[int, INTEGER("For resampling.")] = 2026
    resamples: Annotated[int | None, INTEGER("For the bootstrap: 2000, or 500 with a model.")] = None
    missing: Annotated[
        Literal["check", "fail", "skip"], make_choice_key("check", "fail", "skip")("What missing answers count as.")
    ] = "check"
    errors: Annotated[
        tuple[str, ...] | None,
        VALUES_OR_NONE("Marks the rows that failed; none lets every score stand.", metavar="COLUMN[=VALUE]"),
    ] = None
    ignore: Annotated[tuple[str, ...], COLUMNS("Says nothing about the scores, so nothing is asked about it.")] = ()
    missing_values: Annotated[
        tuple[str, ...] | None,
        VALUES_OR_NONE("Stands for no score, such as -1; none if all are scores.", per_metric=True),
    ] = None
    min_grade: Annotated[GradeName, GRADE("The lowest grade on which a rule may pass.", metavar="GRADE")] = "medium"
    budget: Annotated[
        int | Literal["all"] | None,
        INTEGER(
            "Look as often as you like, up to this many cases, or all.",
            expected="a number of cases, or all",
            python_type="int | str",
        ),
    ] = None
    paired: Annotated[bool, BOOLEAN("Unpaired runs have different cases on purpose, as in an A/B test.")] = True
    fixed_cases: Annotated[bool, BOOLEAN("The claim is about these cases only; needs repeats.")] = False
    deterministic: Annotated[
        tuple[str, ...], COLUMNS("This run's identical repeats are real.", metavar="RUN", expected="the runs' names")
    ] = ()
    trend: Annotated[bool, BOOLEAN("The runs are a trend, in the order given.")] = False
    order: Annotated[
        tuple[str, ...], COLUMNS("A trend's runs, the earliest first.", metavar="RUN", expected="the runs' names")
    ] = ()
    reference_run: Annotated[
        str | None, TEXT("In a trend, rules also fail against this run: the first by default, or none.", metavar="RUN")
    ] = None
    objective: Annotated[
        str | None, TEXT("Of the systems that pass every rule, select the best on this metric.", metavar="METRIC")
    ] = None
    candidate_count: Annotated[int | None, INTEGER("The candidate was the best of this many on these cases.")] = None
    percent: Annotated[bool, BOOLEAN("Show rates as 74.4%, and their differences in points.")] = False
    rules: Annotated[
        tuple[Rule, ...], KeySpec("", "Sequence[Mapping[str, Any]]", None, help="What a release must meet.")
    ] = ()
    limit: Annotated[
        float | None,
        LIMIT(
            "A rule: -0.03 lets the metric get worse by at most 0.03.",
            python_type="float | str | Mapping[str, Any]",
            per_metric=True,
        ),
    ] = None

    metric_limits: dict[str, float] = {}
    """The values of `limit` that name a metric."""
    limit_overrides_rules: bool = False
    """Whether `limit` came from an option, so that it replaces a matching rule instead of adding one."""
    selected_metrics: tuple[str, ...] = ()
    """The metrics named by the `metric` option."""
    metric_defaults: dict[str, Any] = {}
    """Options for all metrics, applied once the metrics have been selected from the data."""
    metric_overrides: dict[str, dict[str, Any]] = {}
    """Options for single metrics, by metric name."""

    def __post_init__(self) -> None:
        if not 0.5 <= self.level <= 0.9999:
            raise InputError(f"level is {self.level:g}; expected a share from 0.5 to 0.9999, such as 0.95")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"seed is {self.seed}; expected a whole number from 0")
        if self.resamples is not None and not 100 <= self.resamples <= limits.MAX_RESAMPLES:
            raise InputError(f"resamples is {self.resamples:,}; expected 100 to {limits.MAX_RESAMPLES:,}")
        if not all(map(isfinite, (self.limit or 0, *self.metric_limits.values()))):
            raise InputError("limit needs a finite number, such as -0.03")
        if self.candidate_count is not None and self.candidate_count < 1:
            raise InputError(f"candidate_count is {self.candidate_count}; expected a whole number from 1")
        if isinstance(self.budget, int) and self.budget < 2:
            raise InputError(f"budget is {self.budget}; expected the most cases that you would run, such as 1000")

    @property
    def has_rules(self) -> bool:
        return bool(self.rules) or self.has_limits

    @property
    def has_limits(self) -> bool:
        return self.limit is not None or bool(self.metric_limits)

    @property
    def id_columns(self) -> tuple[str, ...]:
        """The declared columns of the id: none, one, or the parts of a composite id."""
        return (self.id,) if self.id and isinstance(self.id, str) else tuple(self.id or ())

    @property
    def rule_metrics(self) -> list[str]:
        """The metrics that the rules, the limits and the objective name."""
        return [*(rule.metric for rule in self.rules), *self.metric_limits, *filter(None, [self.objective])]

    @property
    def metric_columns(self) -> list[str]:
        """The columns that the declared metrics and the rules read scores from."""
        rule_metrics = [name for name in self.rule_metrics if name not in self.metrics]
        return [*(metric.column or name for name, metric in self.metrics.items()), *rule_metrics]

    @property
    def resample_count(self) -> int:
        return self.resamples or (500 if self.model else 2000)

    @property
    def attribute_columns(self) -> list[str]:
        """The declared columns that identify or describe a case. They are metrics only if declared as such."""
        columns = [
            *(*self.id_columns, self.system, self.repeat, self.cluster, self.weight, self.model),
            *(self.balance, self.position, self.question, *(metric.balance for metric in self.metrics.values())),
            *(*self.where, *self.by, *self.frozen),
            *(column for rule in self.rules for column in rule.where),
            self.metric_defaults.get("truth"),
            *(column for metric in self.metrics.values() for column in (metric.truth, *metric.where)),
        ]
        return [name for name in dict.fromkeys(columns) if name and name != NO_COLUMN]

    @property
    def error_columns(self) -> tuple[str, ...] | None:
        """The entries of `errors` that name a whole column, or None if such columns are to be detected."""
        if not self.errors:
            return self.errors
        return tuple(entry for entry in self.errors if "=" not in entry) or None

    @property
    def error_values(self) -> dict[str, list[str]]:
        """The values of the COLUMN=VALUE entries of `errors`, by column."""
        values_by_column: dict[str, list[str]] = {}
        for entry in self.errors or ():
            column, separator, value = entry.partition("=")
            if separator:
                values_by_column.setdefault(column.strip(), []).append(value.strip())
        return values_by_column

    @property
    def referenced_columns(self) -> list[str]:
        """Every column that the study names."""
        error_columns = [*(self.error_columns or ()), *self.error_values]
        # A name such as candidate.finish_reason refers to one run's column.
        run_columns = [name.rpartition(".")[2] for name in self.attribute_columns if "." in name]
        return [*self.attribute_columns, *run_columns, *self.metric_columns, *self.show, *error_columns]
