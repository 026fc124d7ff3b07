"""The base class of all statistics, and the mean. Any subclass that defines `names` is available to studies.

An item is a case, or a case on one model. A parameter `items` holds distinct item indices in ascending order.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from evalreport.metrics.metric_column import MetricColumn, MetricData
from evalreport.metrics.numeric_columns import multiply_values, read_numbers
from evalreport.numerals import choose_decimals
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.lazy_sequence import LazySequence
from evalreport.preprocessing.unpaired import make_unpaired_error
from evalreport.schema.findings import MetricInfo
from evalreport.schema.messages import Heading, Message
from evalreport.stats.means import compute_mean_interval, compute_safe_interval
from evalreport.stats.repeat_variance import RepeatVariance, compute_fixed_cases_interval, estimate_repeat_variance
from evalreport.stats.repeats import compute_case_means, count_responses, estimate_within_variance
from evalreport.stats.sequential import compute_look_level
from evalreport.stats.types import Bools, Counts, Floats, Interval, Ints, Sample, Scale
from evalreport.stats.variance import aggregate_by_cluster
from evalreport.study.model import Direction
from evalreport.utils.errors import InputError, format_option
lazy from evalreport.stats import percentile, ratios, skewed_mean

MIN_CASES_PER_LABEL = 5
"""A true label with fewer cases is reported as rare."""


@dataclass(frozen=True)
class SystemScores:
    """One system's scores on one metric. The first axis of every array is the item."""

    responses: Floats
    """Items by repeats: scores or label codes, with NaN for a missing response."""
    truth: Floats | None
    weights: Floats | None
    values: Floats
    """Each item's score, combined over its repeats."""
    scored_counts: Counts
    """The number of scored responses, excluding imputed ones."""
    expected_counts: Counts
    """The number of expected responses, which is 0 where the metric does not apply."""


class InferenceOptions(NamedTuple):
    """The study design and the settings that a confidence interval depends on."""

    level: float
    seed: int
    resamples: int
    clusters: Ints | None
    """Each item's cluster for the default method: the declared cluster, else its case if there are models."""
    balance_groups: Ints | None = None
    """Each item's group. All groups have the same total weight, however many of their cases were scored."""
    information_fraction: float | None = None
    """In a sequential test, the fraction of the budget that has been run."""
    fixed_cases: bool = False
    """Whether the cases are the population, so that only the variance between repeats counts."""
    use_observed_range: bool = True
    """Whether the interval of a difference assumes that unobserved changes lie within the observed range."""
    use_safe_bound: bool = False
    """Whether to compute the more conservative interval that a rule must also satisfy in order to pass."""

    @property
    def look_level(self) -> float:
        """The confidence level, adjusted for the current look if the test is sequential."""
        if self.information_fraction is None:
            return self.level
        return compute_look_level(self.level, self.information_fraction)


def take_items[Array: (Counts, Floats)](array: Array, items: Ints) -> Array:
    """Return `array[items]`, without a copy if `items` is every item."""
    return array if len(items) == len(array) else array[items]


def take_optional(array: Floats | None, items: Ints) -> Floats | None:
    """Return `array[items]`, or None if `array` is None."""
    return None if array is None else array[items]


class Statistic(ABC):
    """A metric: its parsed scores for every system, and the methods that estimate it.

    A parameter `systems` holds one system for a score, or two for a difference, which is the second minus the first.
    """

    names: ClassVar[str] = ""
    """A regular expression for the values of a study's `statistic` that select this class."""
    example_name: ClassVar[str] = ""
    """A name to suggest in error messages, if `names` is not a literal."""
    technique: ClassVar[str] = "score"
    """The key of the text that describes the default interval in reports."""
    method: ClassVar[str] = "score"
    """The method of the default interval: "score", or "percentile" if only the bootstrap applies."""
    needs_truth: ClassVar[bool] = False
    counts_passes: ClassVar[bool] = False
    """Whether the statistic is the pass rate when the cells are pass/fail."""
    averages_repeats: ClassVar[bool] = False
    repeat_handling: ClassVar[str] = "averaged"
    """How a case's repeats enter the estimate: "averaged", "pooled" or as "attempts"."""
    supports_fixed_cases: ClassVar[bool] = False
    """Whether there is an interval from the variance between repeats. If not, the default one is still valid."""
    has_worst_case_bound: ClassVar[bool] = True
    """Whether imputing `get_extreme_response` bounds the effect of the missing responses."""
    no_scores_hint: ClassVar[str] = "check the runs, and any column of errors in them"
    """The advice in the error for a metric without scores. It may contain the field `{statistic}`."""
    quantile: float | None = None

    def __init__(
        self, column: MetricColumn, inference_options: InferenceOptions, weights: Sequence[Floats | None]
    ) -> None:
        """Parse `column`. `weights` holds each system's item weights."""
        self.spec = column.spec
        self.inference_options = inference_options
        self.is_paired = column.study.paired
        """Whether two systems are compared case by case, and not as independent samples."""
        if self.needs_truth and not self.is_paired:
            raise make_unpaired_error(f"the statistic {column.statistic_name}")
        if self.needs_truth and not self.spec.truth:
            raise InputError(
                f"{column.statistic_name} needs the column of true answers; name it with {format_option('truth')}"
            )
        data = self.read_column(column)
        self.labels = data.labels
        self.diagnostics = data.diagnostics
        self.value_scale = data.scale
        self.in_percent = data.in_percent
        self.response_grids = data.responses
        """Each system's responses, over its items only, as `expected_masks` are."""
        self.expected_masks = data.expected_masks
        self.info = self._build_info(column, data)

        dataset = column.dataset
        scores = [
            self._build_scores(dataset, data, system, system_weights) for system, system_weights in enumerate(weights)
        ]
        self.recorded_scores: Sequence[SystemScores] = scores
        """Each system's scores as read, over all items."""
        if dataset.system_items is not None:
            self.recorded_scores = LazySequence(
                len(scores), lambda system: _expand_to_all_items(dataset, system, scores[system])
            )
        self.system_scores: Sequence[SystemScores] = self.recorded_scores
        """The scores to estimate from: `recorded_scores`, unless missing responses have been imputed."""

        # Under a budget, the cases that the metric applies to may not have been run yet.
        is_pending = column.study.budget and not any(system.expected_counts.any() for system in scores)
        if not is_pending and not any(system.scored_counts.any() for system in scores):
            hint = self.no_scores_hint.format(statistic=column.statistic_name)
            raise InputError(f"{column.metric_name}: no chosen case has a score; {hint}")

    def _build_info(self, column: MetricColumn, data: MetricData) -> MetricInfo:
        technique = self.technique
        if self.uses_repeat_variance and self.averages_repeats:
            technique = "repeats"
        elif technique == "score" and not data.scale:
            technique = "student"
        return MetricInfo(
            name=column.metric_name,
            label=column.display_label,
            column=column.name,
            statistic=column.statistic_name,
            scale=self.get_result_scale(),
            better=data.better,
            unit=self.spec.unit,
            per=self.spec.per,
            pass_fail=data.pass_fail and self.counts_passes and self.spec.per == 1,
            decimals=choose_decimals(float(data.typical_magnitude) * self.spec.per),
            technique=Heading.TECHNIQUE(name=technique),
            scale_assumed=data.scale_assumed,
            direction_assumed=data.direction_assumed,
        )

    def _build_scores(
        self, dataset: AlignedDataset, data: MetricData, system: int, weights: Floats | None
    ) -> SystemScores:
        """Return the scores of `system`, over its items only."""
        responses, truth, is_expected = data.responses[system], data.truth[system], data.expected_masks[system]
        values = self.item_values(responses, truth)
        # An item can have responses but no value: pass@k with fewer than k repeats.
        scored_counts = _count_per_item(~np.isnan(responses)) * ~np.isnan(values)
        if (groups := self.inference_options.balance_groups) is not None:
            system_groups = dataset.restrict_to_system(system, groups)
            weights = _balance_weights(weights, system_groups, item_mask=np.asarray(is_expected.any(axis=1)))
        return SystemScores(responses, truth, weights, values, scored_counts, _count_per_item(is_expected))

    def read_column(self, column: MetricColumn) -> MetricData:
        """Return the parsed column: by default, numbers multiplied by the metric's `per`."""
        return multiply_values(read_numbers(column, self.needs_truth), self.spec.per)

    def item_values(self, responses: Floats, truth: Floats | None) -> Floats:
        """Return one score per item from `responses`, an array of items by repeats: by default, the mean."""
        return compute_case_means(responses)

    def get_result_scale(self) -> Scale | None:
        """Return the bounds of the statistic, which may differ from `value_scale`, the bounds of a response."""
        return self.value_scale

    def get_weights(self, scores: SystemScores, items: Ints) -> Floats | None:
        """Return the weights of `items`, rebalanced between the groups within them, or None if unweighted."""
        weights = take_optional(scores.weights, items)
        groups = self.inference_options.balance_groups
        return weights if groups is None else _balance_weights(weights, groups[items])

    def with_scores(self, system_scores: Sequence[SystemScores]) -> Self:
        """Return a copy that estimates from `system_scores`."""
        statistic = copy(self)
        statistic.system_scores = system_scores
        return statistic

    def with_options(self, **changes: Any) -> Self:
        """Return a copy with these fields of `inference_options` replaced."""
        statistic = copy(self)
        statistic.inference_options = self.inference_options._replace(**changes)
        return statistic

    @property
    def uses_repeat_variance(self) -> bool:
        return self.inference_options.fixed_cases and self.supports_fixed_cases

    @property
    def has_distinct_safe_bound(self) -> bool:
        """Whether unsampled cases or clusters with rare, large changes could lie outside the default interval."""
        if self.method == "percentile" or self.uses_repeat_variance:
            return False
        is_binary = self.info.pass_fail and self.recorded_scores[0].responses.shape[1] == 1
        return self.inference_options.clusters is not None or (isinstance(self, Mean) and not is_binary)

    @property
    def is_unbounded_mean(self) -> bool:
        """Whether this is a mean without a scale over sampled cases, whose safe bound allows for a skewed tail."""
        return isinstance(self, Mean) and self.info.scale is None and not self.uses_repeat_variance

    @abstractmethod
    def compute_interval(self, systems: Sequence[SystemScores], items: Ints) -> Interval:
        """Return the confidence interval by the default method. Each of `systems` must have scored all `items`."""

    def compute_estimate(self, scores: SystemScores, items: Ints) -> float:
        """Return the point estimate for one system."""
        return self.compute_interval([scores], items).estimate

    def compute_ratio_interval(self, systems: Sequence[SystemScores], items: Ints) -> Interval:
        """Return the confidence interval for the second system divided by the first."""
        raise InputError(f"{self.info.name}: a ratio needs a mean or a quantile; limit the difference instead")

    def compute_repeat_variance(self, systems: Sequence[SystemScores], items: Ints) -> RepeatVariance | None:
        """Return the variance between repeats of a mean over fixed cases, and None for any other statistic."""
        return None

    def get_sample(self, systems: Sequence[SystemScores], items: Ints, clusters: Ints | None) -> Sample | None:
        """Return the per-item values whose mean is the statistic, or None if it is not a mean."""
        return None

    def compute_influence_values(self, scores: SystemScores, items: Ints) -> Floats | None:
        """Return a value per item whose mean is the statistic's linear approximation, up to a constant, or None."""
        sample = self.get_sample([scores], items, None)
        return None if sample is None else sample.values

    def compute_bootstrap_estimates(
        self, systems: Sequence[SystemScores], items: Ints, clusters: Ints | None
    ) -> Floats:
        """Return the finite bootstrap replicates of a statistic that is not a mean, resampling items or clusters."""
        compute_statistic, row_items = self.make_row_statistic(systems, items)
        _, row_units = np.unique(row_items if clusters is None else clusters[row_items], return_inverse=True)
        options = self.inference_options
        replicates = percentile.resample_statistic(compute_statistic, row_units, options.resamples, options.seed)
        return replicates[np.isfinite(replicates)]

    def make_row_statistic(self, systems: Sequence[SystemScores], items: Ints) -> tuple[Callable[[Ints], float], Ints]:
        """Return the statistic as a function of resampled row indices, and the item of each row."""
        raise NotImplementedError

    def select_informative_items(self, scores: SystemScores, items: Ints) -> Ints:
        """Return those of the scored `items` that the estimate depends on, such as precision's predicted positives."""
        return items

    def get_sample_size_remark(self, scores: SystemScores, items: Ints) -> Message | str:
        """Return a remark on the sample size where the case count alone would mislead, else an empty string."""
        return ""

    def get_extreme_response(self, scores: SystemScores, high: bool) -> Floats | float | None:
        """Return the response that maximizes the statistic if `high`, else that minimizes it, or None if none does."""
        if self.value_scale is None:
            return None
        lower_bound, upper_bound = self.value_scale
        return upper_bound if high else lower_bound

    def impute_missing(self, scores: SystemScores, high: bool) -> SystemScores | None:
        """Return `scores` with each missing response set to `get_extreme_response`, or None if that is None."""
        extreme_response = self.get_extreme_response(scores, high)
        if extreme_response is None:
            return None
        is_missing = np.isnan(scores.responses) & (scores.scored_counts < scores.expected_counts)[:, None]
        if scores.truth is not None and self.labels:
            is_missing &= ~np.isnan(scores.truth)
        elif (scores.expected_counts < scores.responses.shape[1]).any():
            # An item may expect fewer responses than the grid has repeats.
            is_imputed = np.cumsum(is_missing, axis=1) <= (scores.expected_counts - scores.scored_counts)[:, None]
            is_missing &= is_imputed | np.isnan(scores.values)[:, None]
        responses = np.where(is_missing, extreme_response, scores.responses)
        return replace(scores, responses=responses, values=self.item_values(responses, scores.truth))

    def impute_worst_case(self, better: Direction) -> Self | None:
        """Return a copy with every system's missing responses set to the worst value, or None if there is none."""
        high = better == "lower"
        recorded_scores = self.recorded_scores
        if not self.info.scale or self.get_extreme_response(recorded_scores[0], high) is None:
            return None

        def impute_system(system: int) -> SystemScores:
            scores = recorded_scores[system]
            return self.impute_missing(scores, high) or scores

        system_count = len(recorded_scores)
        if isinstance(recorded_scores, LazySequence):
            return self.with_scores(LazySequence(system_count, impute_system))
        return self.with_scores([impute_system(system) for system in range(system_count)])


class Mean(Statistic):
    """The weighted mean of `item_values`. A subclass needs to override only that method and `names`."""

    names = "mean"
    counts_passes = True
    averages_repeats = True
    supports_fixed_cases = True
    unseen_range_share = 1.0
    """On fixed cases without a scale, the share by which the safe bound extends the range of very skewed responses."""

    def get_sample(self, systems: Sequence[SystemScores], items: Ints, clusters: Ints | None) -> Sample:
        values = take_items(systems[-1].values, items)
        if len(systems) > 1:
            values = values - take_items(systems[0].values, items)
        return Sample(values, self.get_weights(systems[-1], items), None if clusters is None else clusters[items])

    def compute_repeat_variance(
        self, systems: Sequence[SystemScores], items: Ints, ratio: float = 1
    ) -> RepeatVariance | None:
        """Return the variance between repeats, with the first system's responses multiplied by `ratio`."""
        if not self.uses_repeat_variance or not len(items):
            return None
        options = self.inference_options
        sample = self.get_sample(systems, items, options.clusters)
        first_grid, *other_grids = [scores.responses[items] for scores in systems]
        scale = self.info.scale
        if scale:
            scale = scale[0] * min(1, ratio), scale[1] * max(1, ratio)
        repeat_variance = estimate_repeat_variance(
            [first_grid * ratio, *other_grids],
            sample.weights,
            sample.clusters,
            scale,
            use_observed_range=not options.use_safe_bound,
        )
        if scale or not options.use_safe_bound:
            return repeat_variance
        tail_weight = skewed_mean.estimate_tail_weight(grid[~np.isnan(grid)] for grid in (first_grid, *other_grids))
        range_factor = 1 + self.unseen_range_share * tail_weight
        return repeat_variance._replace(max_response_effect=range_factor * repeat_variance.max_response_effect)

    def compute_interval(self, systems: Sequence[SystemScores], items: Ints) -> Interval:
        options, scale = self.inference_options, self.info.scale
        is_paired = len(systems) > 1
        if repeat_variance := self.compute_repeat_variance(systems, items):
            return compute_fixed_cases_interval(repeat_variance, scale, options.level, is_paired)
        sample = self.get_sample(systems, items, options.clusters)
        if options.use_safe_bound and scale is None:
            system_values = [take_items(scores.values, items) for scores in systems]
            return skewed_mean.compute_skewed_interval(sample, system_values, options.look_level)
        if options.use_safe_bound:
            return compute_safe_interval(sample, scale, options.look_level, is_paired)
        return compute_mean_interval(sample, scale, options.look_level, is_paired, options.use_observed_range)

    def estimate_rerun_variances(self, responses: Floats, repeat_factor: int) -> Floats | None:
        """Return each item's variance between reruns with `repeat_factor` times its repeats, or None if unknown."""
        within_variance = estimate_within_variance(responses)
        if within_variance is None or type(self).item_values is not Statistic.item_values:
            return None
        return within_variance / (repeat_factor * count_responses(responses))

    def compute_estimate(self, scores: SystemScores, items: Ints) -> float:
        if not len(items):
            return np.nan
        return float(np.average(scores.values[items], weights=self.get_weights(scores, items)))

    def compute_ratio_interval(self, systems: Sequence[SystemScores], items: Ints) -> Interval:
        options = self.inference_options
        baseline, candidate = (self.get_sample([scores], items, options.clusters) for scores in systems)
        if options.use_safe_bound:
            case_values = baseline.values, candidate.values
            baseline, candidate = aggregate_by_cluster(baseline), aggregate_by_cluster(candidate)
            if self.is_unbounded_mean and len(items):
                tail_weight = skewed_mean.estimate_tail_weight(case_values)
                return ratios.compute_skewed_ratio_interval(baseline, candidate.values, tail_weight, options.look_level)
        interval = ratios.compute_ratio_interval(baseline, candidate.values, self.info.scale, options.look_level)
        if not self.uses_repeat_variance or np.isnan(interval.estimate):
            return interval

        def compute_contrast_interval(ratio: float) -> Interval:
            """Return the interval for candidate - ratio * baseline, which Fieller's method inverts."""
            repeat_variance = self.compute_repeat_variance(systems, items, ratio)
            return compute_fixed_cases_interval(repeat_variance, None, options.level) if repeat_variance else interval

        return ratios.invert_contrast(compute_contrast_interval, interval.estimate)


def _count_per_item(response_mask: Bools) -> Counts:
    """Return the number of true elements in each row. With one repeat this is a view, which saves memory."""
    counts: Counts = response_mask[:, 0].view(np.int8) if response_mask.shape[1] == 1 else response_mask.sum(axis=1)
    return counts


def _balance_weights(weights: Floats | None, groups: Ints, item_mask: Bools | bool = True) -> Floats:
    """Return `weights` normalized so that in each group those of the items in `item_mask` sum to 1."""
    if weights is None:
        weights = np.ones(len(groups))
    group_totals = np.bincount(groups, weights * item_mask)[groups]
    return weights / np.where(group_totals > 0, group_totals, 1)


def _expand_to_all_items(dataset: AlignedDataset, system: int, scores: SystemScores) -> SystemScores:
    """Return `scores`, which cover only the items of `system`, padded to all items of the dataset."""
    expand = partial(dataset.expand_to_all_items, system)
    return SystemScores(
        responses=expand(scores.responses, np.nan),
        truth=None if scores.truth is None else expand(scores.truth, np.nan),
        weights=None if scores.weights is None else expand(scores.weights, 1),
        values=expand(scores.values, np.nan),
        scored_counts=expand(scores.scored_counts, 0),
        expected_counts=expand(scores.expected_counts, 0),
    )
