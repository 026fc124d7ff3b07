"""The subset of Inspect's log schema that is read. Fields that are not declared here are skipped."""

from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from evalreport.readers.common.json_values import to_text

type Count = Annotated[int, Meta(ge=0, le=1 << 53)]
type SampleKey = tuple[str, int]
"""A sample's id and epoch."""


class LoggedScore(Struct):
    value: Any = None
    reason: Any = None

    @property
    def is_excluded(self) -> bool:
        """Whether an operator excluded the score. Its value is then NaN, which is decoded as None."""
        return self.reason == "excluded" and self.value is None


class ModelFallback(Struct):
    fallback_model: str


class ModelUsage(Struct):
    input_tokens: Count = 0
    output_tokens: Count = 0
    input_tokens_cache_read: Count | None = None
    input_tokens_cache_write: Count | None = None
    total_cost: float | None = None


class CompletionChoice(Struct):
    message: dict[str, Any] = {}


class ModelOutput(Struct):
    completion: str | None = None
    choices: list[CompletionChoice] = []


class Event(Struct):
    cache: Any = None


class Sample(Struct):
    """One epoch of one case, from a summary or from the full sample. The text fields are decoded on demand."""

    id: str | int
    epoch: Annotated[int, Meta(ge=1)]
    scores: dict[str, LoggedScore] | None = None
    metadata: dict[str, Any] | None = None
    error: Any = None
    invalidation: Any = None
    events: list[Event] = []
    choices: list[Any] | None = None
    model_usage: dict[str, ModelUsage] = {}
    model_fallbacks: list[ModelFallback] | None = None
    total_time: float | None = None
    input: Raw = Raw(b"null")
    target: Raw = Raw(b"null")
    output: Raw = Raw(b"null")

    @property
    def key(self) -> SampleKey:
        return str(self.id), self.epoch

    @property
    def failed(self) -> bool:
        return self.error is not None or self.invalidation is not None


class ReducedScore(LoggedScore, kw_only=True):
    sample_id: str | int


class Reduction(Struct):
    """One scorer's scores after Inspect has reduced each case's epochs to a single value."""

    scorer: str
    samples: list[ReducedScore]
    reducer: str | None = None


class Aggregate(Struct):
    """A statistic that Inspect computed, such as `accuracy` or `stderr`."""

    value: Any = None
    params: dict[str, Any] = {}


class ScoreAggregates(Struct):
    name: str
    scorer: str = ""
    reducer: str | None = None
    metrics: dict[str, Aggregate] = {}


class Headline(Struct):
    """Inspect's designation of the log's primary score."""

    scorer: str | None = None
    score: str | None = None
    metric: str | None = None
    reducer: str | None = None


class EarlyStop(Struct):
    id: str | int
    epoch: int


class EarlyStopping(Struct):
    early_stops: list[EarlyStop] = []


class EvalResults(Struct):
    total_samples: Count = 0
    scores: list[ScoreAggregates] = []
    headline: Headline | None = None
    early_stopping: EarlyStopping | None = None
    sample_reductions: list[Reduction] | None = None


class Dataset(Struct):
    sample_ids: list[str | int] | None = None


class EvalConfig(Struct):
    epochs: Count | None = None
    epochs_reducer: list[str] | None = None


class Scorer(Struct):
    name: str = ""
    score_name: str | None = None
    metrics: Any = None


class EvalSpec(Struct):
    task: str
    model: str
    dataset: Dataset
    config: EvalConfig = field(default_factory=EvalConfig)
    task_id: str = ""
    created: str = ""
    task_args: dict[str, Any] = {}
    scorers: list[Scorer] | None = None
    metrics: Any = None


class EvalLog(Struct, dict=True):
    eval: EvalSpec
    status: str = "started"
    invalidated: bool = False
    results: EvalResults | None = None
    samples: list[Sample] | None = None
    reductions: list[Reduction] | None = None

    @property
    def epoch_count(self) -> int:
        return self.eval.config.epochs or 1

    @property
    def aggregates(self) -> list[ScoreAggregates]:
        return self.results.scores if self.results else []

    @property
    def headline(self) -> Headline:
        return (self.results and self.results.headline) or Headline()

    @cached_property
    def perplexity_scorers(self) -> set[str]:
        """The scorers whose values are a per-token negative log-likelihood, which only their metrics exponentiate."""
        scorer_metrics = [(scorer.score_name or scorer.name, scorer.metrics) for scorer in self.eval.scorers or ()]
        scorer_metrics += [(aggregates.name, list(aggregates.metrics)) for aggregates in self.aggregates]
        return {
            name for name, metrics in scorer_metrics if "perplexity" in name and "perplexity_per_" in to_text(metrics)
        }

    @cached_property
    def early_stopped_keys(self) -> set[SampleKey]:
        """The samples that the task's early stopping manager skipped."""
        early_stopping = (self.results and self.results.early_stopping) or EarlyStopping()
        return {(str(stop.id), stop.epoch) for stop in early_stopping.early_stops}

    def index_samples(self) -> dict[SampleKey, Sample]:
        """Return the samples by key. Re-scoring can write a sample twice, and the later one is current."""
        return {sample.key: sample for sample in self.samples or ()}
