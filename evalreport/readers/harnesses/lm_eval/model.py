"""The subset of lm-evaluation-harness's results and samples schemas that is read."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from evalreport.readers.common.json_values import to_text

_MODEL_ARGUMENT = re.compile(r"(?:^|,)(?:pretrained|model)=([^,]+)")
_PERFORMANCE_ARGUMENT = re.compile(
    r"(\w*(batch_size|parallel\w*|memory\w*)|device\w*|num_concurrent|max_retries|timeout)="
)


class MetricConfig(Struct):
    metric: Any = None
    aggregation: Any = None


class FilterConfig(Struct):
    name: str


class TaskConfig(Struct):
    metric_list: list[MetricConfig] | None = None
    filter_list: list[FilterConfig] | None = None


class SampleCount(Struct):
    effective: Annotated[int, Meta(ge=0)]


class RunConfig(Struct):
    model: Any = None
    model_args: Any = None


class ResultsFile(Struct):
    results: dict[str, dict[str, Any]]
    """The aggregates of each task and group, under keys of the form METRIC,FILTER."""
    configs: dict[str, TaskConfig] = {}
    group_subtasks: dict[str, list[str]] = {}
    higher_is_better: dict[str, dict[str, Any] | None] = {}
    sample_counts: dict[str, SampleCount] = field(default_factory=dict, name="n-samples")
    config: RunConfig = field(default_factory=RunConfig)
    model_name: str | None = None

    @property
    def task_names(self) -> list[str]:
        """The keys of `results` that are tasks, as opposed to groups."""
        configured_names = self.configs or self.results
        return [name for name in self.results if name in configured_names and not self.group_subtasks.get(name)]

    @property
    def system_name(self) -> str:
        if self.model_name:
            return self.model_name
        match = _MODEL_ARGUMENT.search(str(self.config.model_args))
        return match[1] if match else str(self.config.model or "model")

    @property
    def model_settings(self) -> str:
        """The sorted model arguments, without those that affect only performance."""
        model_args = self.config.model_args
        if isinstance(model_args, dict):
            arguments = [f"{name}={to_text(value)}" for name, value in model_args.items()]
        else:
            arguments = str(model_args).split(",")
        return ",".join(sorted(argument for argument in arguments if not _PERFORMANCE_ARGUMENT.match(argument)))


class SampleLine(Struct):
    """A line of a samples file: one document under one filter. Its scores are in additional, undeclared fields."""

    doc_id: int
    doc: Any = None
    target: Any = None
    arguments: Any = None
    resps: Any = None
    filtered_resps: Any = None
    filter: str | None = None
    metrics: list[str] | None = None
    doc_hash: str | None = None
    prompt_hash: Any = None
    target_hash: Any = None
