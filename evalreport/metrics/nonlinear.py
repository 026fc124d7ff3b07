"""Statistics that are not a mean of per-item values: their base class, and quantiles."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from math import inf

import numpy as np

from evalreport.metrics.metric_column import MetricColumn, MetricData
from evalreport.metrics.statistic import Statistic, SystemScores, take_optional
from evalreport.stats.nonlinear import Formula, compute_difference_interval, compute_statistic_interval
from evalreport.stats.percentile import resample_quantiles
from evalreport.stats.quantile import QuantileFormula
from evalreport.stats.repeats import compute_case_means
from evalreport.stats.types import Bools, Floats, Interval, Ints, Observations, select_rows
from evalreport.stats.variance import aggregate_by_cluster


class NonlinearStatistic(Statistic):
    """A statistic that `formula` computes from weighted observations."""

    repeat_handling = "pooled"
    supports_fixed_cases = True

    @property
    @abstractmethod
    def formula(self) -> Formula: ...

    def get_observations(self, scores: SystemScores, items: Ints) -> tuple[Observations, Ints]:
        """Return the responses of `items` as observations, and the item of each observation.

        An item's repeats divide its weight equally. Averaging them first would hide the tails of the distribution.
        """
        responses = scores.responses[items]
        truth = take_optional(scores.truth, items)
        weights = self.get_weights(scores, items)
        if weights is not None and (weights == weights[:1]).all():
            weights = None
        if responses.shape[1] == 1:
            return Observations(responses[:, 0], None if truth is None else truth[:, 0], weights), items

        is_scored = ~np.isnan(responses)
        item_indices, _ = np.nonzero(is_scored)
        response_weights = _divide_item_weights(weights, is_scored, item_indices)
        values = responses[is_scored]
        true_values = None if truth is None else truth[is_scored]

        # Merge an item's equal responses, so that identical repeats give exactly the result of a single response.
        sort_keys: list[Floats | Ints]
        sort_keys = [values, item_indices] if true_values is None else [true_values, values, item_indices]
        unique_indices, merged_weights = _merge_duplicates(sort_keys, response_weights)
        unique_values, unique_truth = values[unique_indices], take_optional(true_values, unique_indices)
        if len(unique_indices) == len(items):
            return Observations(unique_values, unique_truth, weights), items
        return Observations(unique_values, unique_truth, merged_weights), items[item_indices[unique_indices]]

    def compute_interval(self, systems: Sequence[SystemScores], items: Ints) -> Interval:
        options = self.inference_options
        if self.uses_repeat_variance:
            samples = [self._get_observations_by_repeat(scores, items) for scores in systems]
        else:
            samples = self._get_observations_by_cluster(systems, items)
        if len(samples) == 1:
            return compute_statistic_interval(
                self.formula, samples[0], options.look_level, options.seed, options.use_safe_bound
            )
        baseline, candidate = samples
        return compute_difference_interval(
            self.formula, baseline, candidate, options.look_level, options.use_safe_bound
        )

    def compute_influence_values(self, scores: SystemScores, items: Ints) -> Floats | None:
        observations, observation_items = self.get_observations(scores, items)
        estimate = self.formula.estimate(observations)
        if not np.isfinite(estimate):
            return None
        influence = self.formula.fit(observations, estimate).influence
        return aggregate_by_cluster(influence._replace(clusters=observation_items)).values

    def make_row_statistic(self, systems: Sequence[SystemScores], items: Ints) -> tuple[Callable[[Ints], float], Ints]:
        def estimate_rows(observations: Observations, rows: Ints) -> float:
            return self.formula.estimate(select_rows(observations, rows))

        if len(systems) == 1:
            observations, observation_items = self.get_observations(systems[0], items)
            return lambda rows: estimate_rows(observations, rows), observation_items

        baseline, baseline_items = self.get_observations(systems[0], items)
        candidate, candidate_items = self.get_observations(systems[1], items)
        # The candidate's rows follow the baseline's.
        offset = len(baseline_items)

        def estimate_difference(rows: Ints) -> float:
            candidate_estimate = estimate_rows(candidate, rows[rows >= offset] - offset)
            return candidate_estimate - estimate_rows(baseline, rows[rows < offset])

        return estimate_difference, np.concatenate([baseline_items, candidate_items])

    def _get_observations_by_cluster(self, systems: Sequence[SystemScores], items: Ints) -> list[Observations]:
        """Return each system's observations with the cluster, or else the item, as the sampling unit."""
        clusters = self.inference_options.clusters
        samples = [self.get_observations(scores, items) for scores in systems]
        if clusters is None and all(len(observation_items) == len(items) for _, observation_items in samples):
            return [observations for observations, _ in samples]
        return [
            observations._replace(units=observation_items if clusters is None else clusters[observation_items])
            for observations, observation_items in samples
        ]

    def _get_observations_by_repeat(self, scores: SystemScores, items: Ints) -> Observations:
        """Return observations with each repeat of a cluster or item as a sampling unit.

        This is conservative: fixed cases vary no more than the same number of newly sampled cases would.
        """
        clusters = self.inference_options.clusters
        responses = scores.responses[items]
        is_scored = ~np.isnan(responses)
        item_indices, repeat_indices = np.nonzero(is_scored)
        item_units = items if clusters is None else clusters[items]
        return Observations(
            responses[is_scored],
            None if scores.truth is None else scores.truth[items][is_scored],
            _divide_item_weights(self.get_weights(scores, items), is_scored, item_indices),
            repeat_indices * len(scores.values) + item_units[item_indices],
        )


def _divide_item_weights(item_weights: Floats | None, is_scored: Bools, item_indices: Ints) -> Floats:
    """Return the weight of each scored response: its item's weight over the item's number of scored responses."""
    response_counts = is_scored.sum(axis=1)[item_indices]
    response_weights: Floats = (1 if item_weights is None else item_weights[item_indices]) / response_counts
    return response_weights


def _merge_duplicates(sort_keys: Sequence[Floats | Ints], weights: Floats) -> tuple[Ints, Floats]:
    """Return the index of one element of each group with equal `sort_keys`, and each group's total weight."""
    order = np.lexsort(sort_keys)
    if not len(order):
        return order, weights
    differs_from_previous = np.any([key[order][1:] != key[order][:-1] for key in sort_keys], axis=0)
    group_starts = np.flatnonzero(np.r_[True, differs_from_previous])
    return order[group_starts], np.add.reduceat(weights[order], group_starts)


class Quantile(NonlinearStatistic):
    names = r"median|p(?!0+(\.0+)?$)\d{1,2}(\.\d+)?"
    example_name = "p95"
    technique = "order"
    quantile: float

    def read_column(self, column: MetricColumn) -> MetricData:
        name = column.statistic_name
        self.quantile = 0.5 if name == "median" else float(name.removeprefix("p")) / 100
        return super().read_column(column)

    @property
    def formula(self) -> Formula:
        return QuantileFormula(self.quantile, self.value_scale)

    def compute_ratio_interval(self, systems: Sequence[SystemScores], items: Ints) -> Interval:
        """Return the exponentiated interval for the difference between the quantiles of the logarithms."""
        log_statistic = copy(self)
        with np.errstate(divide="ignore", over="ignore"):
            if self.value_scale:
                lower_bound, upper_bound = self.value_scale
                log_statistic.value_scale = float(np.log(max(lower_bound, 0))), float(np.log(upper_bound))
            log_systems = [replace(scores, responses=np.log(np.maximum(scores.responses, 0))) for scores in systems]
            log_interval = log_statistic.compute_interval(log_systems, items)
            estimate, low, high = np.exp(log_interval[:3]).tolist()
        return Interval(estimate, low if log_interval.low > -inf else -inf, high, caveat=log_interval.caveat)

    def item_values(self, responses: Floats, truth: Floats | None) -> Floats:
        # Imputed responses may be infinite.
        return compute_case_means(np.clip(responses, -1e300, 1e300))

    def get_extreme_response(self, scores: SystemScores, high: bool) -> float:
        lower_bound, upper_bound = self.value_scale or (-inf, inf)
        return upper_bound if high else lower_bound

    def compute_bootstrap_estimates(
        self, systems: Sequence[SystemScores], items: Ints, clusters: Ints | None
    ) -> Floats:
        """Return the bootstrap replicates, by a faster method if the items are independent and unweighted."""
        samples = [self.get_observations(scores, items)[0] for scores in systems]
        is_clustered = clusters is not None and len(np.unique(clusters[items])) < len(items)
        if is_clustered or any(sample.weights is not None for sample in samples):
            return super().compute_bootstrap_estimates(systems, items, clusters)
        options = self.inference_options
        system_values = [sample.values for sample in samples]
        replicates = resample_quantiles(system_values, self.quantile, options.resamples, options.seed)
        return replicates[-1] - replicates[0] if len(replicates) > 1 else replicates[0]
