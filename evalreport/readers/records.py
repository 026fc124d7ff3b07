"""The result type of a tool's reader: one system's responses, and the metadata that the tool declares."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from evalreport.schema.messages import Message

CellValue = str | int | float | bool | None

ID_COLUMN = "case_id"
REPEAT_COLUMN = "repeat"
ATTEMPT_COLUMN = "attempt"
"""Numbers the attempts at one response, if the tool retried any."""
EXCLUSION_KEY = "(exclusion)"
"""The key of a row's `Exclusion`, if the tool omits the record from its results on purpose. It is not a column."""


class DeclaredMetric(Struct, frozen=True):
    """The properties of a metric that a tool's format defines. A property that is `None` is inferred later."""

    better: Literal["higher", "lower"] | None = None
    scale: tuple[float, float] | Literal["unbounded"] | None = None
    balance: str | None = None
    """The column over whose values the tool macro-averages this metric."""
    total_only: bool = False
    """Whether only the aggregate is meaningful. Unless the user names it, it is not compared or shown per case."""
    is_overall: bool = False
    """Whether the tool derives this metric from the log's other metrics."""

    def drop_scale_if_exceeded(self, scores: Iterable[float]) -> DeclaredMetric:
        """Return the metric, without its scale if any score is outside it, as when a user redefined the metric."""
        if isinstance(self.scale, tuple) and not all(self.scale[0] <= score <= self.scale[1] for score in scores):
            return replace(self, scale=None)
        return self


PROPORTION_METRIC = DeclaredMetric("higher", (0, 1))
HIGHER_IS_BETTER = DeclaredMetric("higher")
LOWER_IS_BETTER = DeclaredMetric("lower")


class LogOrigin(Struct, frozen=True):
    """The metadata that identifies retries and variants among several logs. It is never published."""

    retry_group_key: str
    """Equal for a run and its retries."""
    finished: bool
    started: str
    arguments: dict[str, str]
    questions: frozenset[str]
    reducer: str

    @property
    def retry_priority(self) -> tuple[bool, str]:
        """The sort key within a retry group: finished logs rank above unfinished ones, then later above earlier."""
        return self.finished, self.started


class RunRecords(Struct, frozen=True, kw_only=True):
    """One system's responses, in long format.

    There is a row for every response that the log expected, whether or not it ran. Each row has `ID_COLUMN`, and
    `REPEAT_COLUMN` if cases were repeated. For a metric, `None` is a missing score, and an absent key means that
    the metric does not apply to the case. `EXCLUDED` is a score that the tool omits on purpose.
    Other keys are attributes and text.
    """

    system: str
    rows: list[dict[str, CellValue]]
    metrics: dict[str, DeclaredMetric]
    """The metrics to report when the user names none, with the primary metric first."""
    has_primary_metric: bool = True
    """Whether the tool itself designates the first metric as primary."""
    is_generic: bool = False
    """Whether the rows were extracted from a file of no known tool. They are then treated as an ordinary table."""
    document_paths: tuple[str, ...] = ()
    """For generic rows whose systems might instead be tasks, the path of each system within the document."""
    task: str | None = None
    """The task's name if the log holds a single task, so that one system's logs can be joined across tasks."""
    cluster: str | None = None
    """The column by which the tool clusters its own standard errors. It is treated as declared by the user."""
    planned_count: int = 0
    """The number of responses that the tool planned for this system. Those without a row are missing."""
    planned_repeats: int = 0
    """The number of responses that the tool planned for each case. `REPEAT_COLUMN` must then count from 1."""
    retries: Literal["last", "first"] | None = None
    """Which of a response's attempts the tool counts, if it defines that."""
    has_user_fields: bool = False
    """Whether the columns other than metrics may mark failed calls, as those of a plain table may."""
    suspect_columns: dict[str, str] = {}
    """The columns that are non-empty where the tool counts a score that may be invalid. A verdict asks about them.

    Each maps to a clause that describes those responses, such as "that another model served".
    """
    origin: LogOrigin | None = None
    fingerprint: str | None = None
    """The column that must match between runs for an id to denote one case. If ids disagree, it pairs the rows."""
    slices: tuple[str, ...] = ()
    """The columns to slice by when the user names none."""
    files: tuple[tuple[str, str], ...] = ()
    """The base name and SHA-256 of each file that was read in addition to the input file."""
    notes: tuple[Message, ...] = ()
    """Assumptions and omissions. They are published, so they must contain no paths, times, prompts or outputs."""
