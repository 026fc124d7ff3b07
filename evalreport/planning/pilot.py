"""The inputs of a power analysis: the cases observed so far, or stated pass rates.

A rule with an upper bound is negated into one with a lower bound, so `limit` and every power function refer to
`sign` times the metric. A size counts sampling units: cases, clusters or repeats.
"""

from abc import ABC, abstractmethod
from math import ceil, inf, isfinite

import numpy as np

from evalreport.estimation.estimand import Estimand, filter_counted_items
from evalreport.estimation.estimator import Estimator
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.schema.findings import MetricInfo, Unit
from evalreport.stats.distributions import critical_value
from evalreport.stats.grades import Evidence, compute_required_growth
from evalreport.stats.means import compute_difference_scale
from evalreport.stats.power import (
    PowerFunction,
    build_bounded_power_function,
    build_multinomial_power_function,
    build_normal_power_function,
    build_quantile_power_function,
    build_student_power_function,
)
from evalreport.stats.repeat_variance import build_repeats_power_function
from evalreport.stats.score_interval import compute_empirical_distribution, get_max_abs_difference
from evalreport.stats.sequential import compute_look_level
from evalreport.stats.sequential_power import (
    OperatingCharacteristics,
    SequentialDesign,
    simulate_bounded_design,
    simulate_normal_design,
)
from evalreport.stats.skewed_mean import (
    SkewedMean,
    build_skewed_power_function,
    estimate_tail_weight,
    summarize_skewed_mean,
)
from evalreport.stats.types import Floats, Interval, Ints, Sample, Scale
from evalreport.stats.variance import aggregate_by_cluster, compute_moments, normalize_sample
from evalreport.study.model import Rule, Study


class Pilot(ABC):
    info: MetricInfo | None = None
    unit: Unit = "case"
    size = 0
    """The number of sampling units observed."""
    case_count = 0
    min_size = 1
    """The smallest size that meets the rule's minimum grade."""
    study_cases_per_unit = 1.0
    """The number of cases to run, over the whole study, for each sampling unit that the rule selects."""

    def __init__(self, study: Study, rule: Rule, estimate: float, supports_budget: bool) -> None:
        self.study = study
        self.rule = rule
        self.estimate = estimate
        self.supports_budget = supports_budget and not study.fixed_cases
        self.sign = 1 if rule.is_lower_bound else -1
        self.limit = self.sign * rule.limit

    @abstractmethod
    def build_pass_power_function(self, level: float) -> PowerFunction | None:
        """Return the probability of passing at a single look, or None if the pilot has no interval."""

    def build_no_difference_power_function(self, level: float) -> PowerFunction | None:
        """Return the probability of passing if the true difference is zero, or None if that does not apply."""
        return None

    def simulate_budget(self, budget: int, continue_pilot: bool = False) -> OperatingCharacteristics | None:
        """Return the operating characteristics of a sequential test with at most `budget` cases in the study.

        The test starts from the observed units with `continue_pilot`, and from none without it.
        """
        start_size = self.size if continue_pilot else 0
        max_size = max(start_size + 1, round(budget / self.study_cases_per_unit))
        result = self._simulate_design(SequentialDesign(self.study.level, start_size, max_size, self.min_size))
        if result is None:
            return None
        return result._replace(expected_size=min(budget, result.expected_size * self.study_cases_per_unit))

    def convert_to_cases(self, size: int | None) -> int | None:
        """Return the number of cases in `size` sampling units, or None if the units are repeats."""
        if size is None or self.unit == "repeat":
            return None
        return size if self.unit == "case" else ceil(size * self.case_count / self.size)

    @abstractmethod
    def _simulate_design(self, design: SequentialDesign) -> OperatingCharacteristics | None: ...


class StatedRatesPilot(Pilot):
    """A pass/fail difference, given the `probabilities` that a case changes by -1, 0 and +1."""

    def __init__(
        self, study: Study, rule: Rule, difference: float, probabilities: Floats, supports_budget: bool
    ) -> None:
        super().__init__(study, rule, difference, supports_budget)
        self._values = np.array([-1.0, 0, 1])
        self._probabilities = probabilities if self.sign > 0 else probabilities[::-1]
        single_case = Evidence(effective_size=1, units=1, prompts=1, models=None, completeness=1)
        self.min_size = ceil(compute_required_growth(single_case, study.min_grade))

    def build_pass_power_function(self, level: float) -> PowerFunction:
        return build_multinomial_power_function(self._values, self._probabilities, -1, level)

    def _simulate_design(self, design: SequentialDesign) -> OperatingCharacteristics:
        return simulate_bounded_design(self._values, self._probabilities, 1, (-1, 1), True, self.limit, design)


class ObservedPilot(Pilot):
    """The scores observed so far on the cases that a rule selects.

    The safe bound is the conservative confidence limit that a pass must also clear. It treats each cluster as one
    observation and allows for outcomes anywhere on the metric's scale.
    """

    def __init__(
        self,
        study: Study,
        dataset: AlignedDataset,
        attributes: CaseAttributes,
        estimator: Estimator,
        rule: Rule,
        estimand: Estimand,
        supports_budget: bool,
    ) -> None:
        self._dataset = dataset
        self._estimand = estimand.with_options(information_fraction=None)
        super().__init__(study, rule, self._estimand.compute_interval(as_ratio=rule.relative).estimate, supports_budget)
        self.metric = self._estimand.metric
        self.info = self.metric.info
        self._system_scores = estimand.system_scores
        self._items = estimand.get_scored_items()
        self.case_count = dataset.count_cases(self._items)
        if self.metric.uses_repeat_variance:
            self.unit = "repeat"
            self.size = min(scores.responses.shape[1] for scores in self._system_scores)
            self.min_size = 2
            return

        self.unit, self.size = self.count_sampling_units(attributes.clusters)
        candidate = estimand.split_by_system()[-1]
        evidence = estimator.compute_evidence(candidate)
        if self.case_count and evidence.prompts:
            growth = compute_required_growth(evidence, rule.min_grade or study.min_grade)
            growth *= estimator.compute_cases_per_informative_case(candidate)
            self.min_size = ceil(evidence.prompts * growth * self.size / self.case_count - 1e-9)
            study_items = filter_counted_items(attributes.sampling_order, np.arange(dataset.item_count))
            study_cases_per_case = dataset.count_cases(study_items) / dataset.count_cases(estimand.get_expected_items())
            self.study_cases_per_unit = study_cases_per_case * self.case_count / self.size

    def count_sampling_units(self, clusters: Ints | None) -> tuple[Unit, int]:
        """Return the sampling unit and the number observed."""
        if clusters is None:
            return "case", self.case_count
        return "cluster", len(np.unique(clusters[self._items]))

    def build_pass_power_function(self, level: float, centered: bool = False) -> PowerFunction | None:
        """Return the probability of passing at a single look. With `centered`, the true mean is taken to be zero."""
        return self.build_power_function(level, self.sign, use_safe_bound=True, centered=centered)

    def build_no_difference_power_function(self, level: float) -> PowerFunction | None:
        if not (self.rule.paired and self.estimate):
            return None
        return self.build_pass_power_function(level, centered=True)

    def build_fail_power_function(self, level: float) -> PowerFunction | None:
        """Return the probability of failing at a single look, for the negated limit. A fail needs no safe bound."""
        return self.build_power_function(level, -self.sign, use_safe_bound=False)

    def build_power_function(
        self, level: float, sign: int, use_safe_bound: bool, centered: bool = False
    ) -> PowerFunction | None:
        """Return the probability that the lower confidence limit of `sign` times the metric clears a limit."""
        metric, paired = self.metric, self.rule.paired
        if not self.case_count:
            return None
        if metric.quantile and not paired and self.unit != "repeat":
            scores = self._system_scores[0]
            responses = sign * scores.responses[self._items]
            is_iid = metric.inference_options.clusters is None and scores.weights is None and responses.shape[1] == 1
            if is_iid or (use_safe_bound and not isfinite(self._compute_interval(level, sign, use_safe_bound).low)):
                quantile = metric.quantile if sign > 0 else 1 - metric.quantile
                return build_quantile_power_function(responses[~np.isnan(responses)], quantile, level)
        if use_safe_bound and metric.is_unbounded_mean:
            summary = self._summarize_unbounded_mean(centered)
            return None if summary is None else build_skewed_power_function(summary, self.size, level)
        interval = self._compute_interval(level, sign, use_safe_bound)
        if interval.low == -inf:
            return None

        if not self.rule.relative:
            bound_metric = metric.with_options(use_safe_bound=use_safe_bound)
            if variance := bound_metric.compute_repeat_variance(self._system_scores, self._items):
                variance = variance._replace(mean=0 if centered else sign * variance.mean)
                return build_repeats_power_function(variance, self.size, level)

        sample, scale = self._get_sample(sign, by_cluster=use_safe_bound), self._get_scale(sign)
        if sample is None:
            return None if centered else build_normal_power_function(interval, self.size, level)
        if scale is None:
            if centered:
                sample = sample._replace(values=sample.values - interval.estimate)
            return build_student_power_function(sample, self.size, level, paired)
        if paired and metric.inference_options.use_observed_range and not use_safe_bound:
            max_abs_difference = get_max_abs_difference(sample.values, scale[1])
            scale = -max_abs_difference, max_abs_difference
        return build_bounded_power_function(sample, self.size, scale, level, paired, centered)

    def estimate_unseen_failure_risk(self) -> tuple[float, int] | None:
        """Return the rate of worst-case units that would move the mean to the limit, and the size that rules it out.

        Return None if the metric is not a bounded mean, or if the observed size already rules that rate out.
        """
        sample, scale = self._get_sample(self.sign, by_cluster=True), self._get_scale(self.sign)
        if sample is None or scale is None or self.unit == "repeat":
            return None
        moments = compute_moments(normalize_sample(sample))
        rate = (moments.mean - self.limit) / (moments.mean - scale[0])
        level = compute_look_level(self.study.level, 1) if self.study.budget else self.study.level
        # The size at which Wilson's upper limit for zero events equals `rate`.
        required_size = critical_value(level) ** 2 * (1 - rate) / rate * self.size / moments.effective_cases
        return (rate, ceil(required_size)) if required_size > self.size else None

    def _simulate_design(self, design: SequentialDesign) -> OperatingCharacteristics | None:
        if not self.case_count:
            return None
        sample, scale, limit = self._get_sample(self.sign, by_cluster=True), self._get_scale(self.sign), self.limit
        if self.metric.quantile and not self.rule.paired:
            # A limit on a quantile is a limit on the proportion of responses that meet it.
            sample, scale = self._build_compliance_sample(), (0, 1)
            limit = 1 - self.metric.quantile if self.sign > 0 else self.metric.quantile
        if sample and scale:
            sample = normalize_sample(sample)
            effective_size_ratio = compute_moments(sample).effective_cases / len(sample.values)
            values, probabilities = compute_empirical_distribution(sample)
            return simulate_bounded_design(
                values, probabilities, effective_size_ratio, scale, self.rule.paired, limit, design
            )
        if self.metric.is_unbounded_mean:
            return self._simulate_unbounded_mean(design)
        return self._simulate_normal_design(design, use_safe_bound=True)

    def _simulate_normal_design(
        self, design: SequentialDesign, use_safe_bound: bool
    ) -> OperatingCharacteristics | None:
        interval = self._compute_interval(design.level, self.sign, use_safe_bound=False)
        safe_bound = min(interval.low, self._compute_interval(design.level, self.sign, use_safe_bound).low)
        if not isfinite(safe_bound - interval.high):
            return None
        return simulate_normal_design(interval, safe_bound, self.size, self.limit, design)

    def _simulate_unbounded_mean(self, design: SequentialDesign) -> OperatingCharacteristics | None:
        """Return the operating characteristics with the safe bound at each look, which shrinks faster than the rest."""
        summary = self._summarize_unbounded_mean(centered=False)
        if summary is None:
            return None
        sizes, _ = design.compute_looks()
        pass_widths = np.full(len(sizes), inf)
        for look, size in enumerate(sizes.tolist()):
            planned = summary.extrapolate(size / self.size)
            if planned.moments.effective_clusters >= 2:
                pass_widths[look] = planned.compute_half_width(compute_look_level(design.level, size / design.max_size))
        interval = self._compute_interval(design.level, self.sign, use_safe_bound=False)
        return simulate_normal_design(interval, interval.low, self.size, self.limit, design, pass_widths)

    def _summarize_unbounded_mean(self, centered: bool) -> SkewedMean | None:
        """Return the statistics that determine the safe bound of `sign` times the metric, or None if it has none."""
        interval = self._compute_interval(self.study.level, self.sign, use_safe_bound=False)
        sample = self.metric.get_sample(self._system_scores, self._items, self.metric.inference_options.clusters)
        if sample is None or not isfinite(interval.high - interval.low) or (centered and self.rule.relative):
            return None
        system_values = [scores.values[self._items] for scores in self._system_scores]
        values = sample.values
        if self.rule.relative:
            # The mean of these values is the ratio, and it meets the limit exactly when the contrast does.
            baseline, candidate = system_values
            baseline_mean = np.average(baseline, weights=sample.weights)
            values = self.rule.limit + (candidate - self.rule.limit * baseline) / baseline_mean
        values = self.sign * values - (interval.estimate if centered else 0)
        return summarize_skewed_mean(sample._replace(values=values), estimate_tail_weight(system_values))

    def _compute_interval(self, level: float, sign: int, use_safe_bound: bool) -> Interval:
        estimand = self._estimand.with_options(level=level, use_safe_bound=use_safe_bound)
        interval = estimand.compute_interval(as_ratio=self.rule.relative)
        return interval if sign > 0 else Interval(-interval.estimate, -interval.high, -interval.low)

    def _get_sample(self, sign: int, by_cluster: bool) -> Sample | None:
        """Return the values whose mean is `sign` times the estimate, or None if the estimate is not a mean."""
        sample = self.metric.get_sample(self._system_scores, self._items, self.metric.inference_options.clusters)
        if sample is None or self.rule.relative:
            return None
        sample = sample._replace(values=sign * sample.values)
        return aggregate_by_cluster(sample) if by_cluster else sample

    def _get_scale(self, sign: int) -> Scale | None:
        scale = compute_difference_scale(self.metric.info.scale) if self.rule.paired else self.metric.info.scale
        return scale if scale is None or sign > 0 else (-scale[1], -scale[0])

    def _build_compliance_sample(self) -> Sample:
        """Return each sampling unit's proportion of responses that meet the limit."""
        [scores] = self._system_scores
        clusters = self.metric.inference_options.clusters
        responses = self.sign * scores.responses[self._items]
        proportions = (responses >= self.limit).sum(axis=1) / (~np.isnan(responses)).sum(axis=1)
        weights = self.metric.get_weights(scores, self._items)
        return aggregate_by_cluster(Sample(proportions, weights, None if clusters is None else clusters[self._items]))
