"""Computes the `Score` or `Difference` row for an estimand."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from evalreport.estimation.breakdowns import compute_improvements
from evalreport.estimation.estimand import Estimand, filter_answered_items, filter_scored_items
from evalreport.estimation.interval_methods import IntervalMethod
from evalreport.estimation.run_difference import compute_run_difference
from evalreport.metrics.statistic import take_items
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.schema.findings import Difference, Score, get_finite_or_none
from evalreport.stats.grades import Evidence, compute_grade
from evalreport.stats.means import approximate_p_value
from evalreport.stats.sequential import adjust_sequential_p_value
from evalreport.stats.types import Interval, Ints


class PairCounts(NamedTuple):
    """Case counts for a comparison of two systems."""

    expected: int
    answered: int
    """Cases with a recorded score from both systems."""
    scored: int
    """Cases with a recorded or imputed score from both systems."""
    better: int
    worse: int
    has_unscored_items: bool


class Estimator:
    """Computes result rows on one dataset.

    A row holds its statistic's default interval. Only `estimate_rows` applies the study's `interval_method`.
    """

    def __init__(
        self, dataset: AlignedDataset, clusters: Ints | None, confidence_level: float, interval_method: IntervalMethod
    ) -> None:
        self._dataset = dataset
        self._clusters = clusters
        self._confidence_level = confidence_level
        self.interval_method = interval_method

    def estimate_rows(
        self, estimands: Sequence[Estimand], interval_method: IntervalMethod | None = None
    ) -> list[Score | Difference]:
        """Return a row for each estimand, with intervals by `interval_method`, which defaults to the study's."""
        rows = [
            self.estimate_score(estimand) if len(estimand.systems) == 1 else self.estimate_difference(estimand)
            for estimand in estimands
        ]
        return (interval_method or self.interval_method).apply_to_rows(estimands, rows)

    def estimate_score(self, estimand: Estimand) -> Score:
        """Return the score of the estimand's one system."""
        dataset, metric = self._dataset, estimand.metric
        [scores] = estimand.system_scores
        expected_items = estimand.get_expected_items()
        scored_items = filter_scored_items([scores], expected_items)
        interval = metric.compute_interval([scores], scored_items)
        evidence = self.compute_evidence(estimand)
        expected_count = dataset.count_cases(expected_items)

        pass_count = None
        if metric.info.pass_fail and scores.responses.shape[1] == 1 and not dataset.models and scores.weights is None:
            pass_count = int(take_items(scores.values, scored_items).sum())
        return Score(
            system=dataset.systems[estimand.systems[0]],
            metric=metric.info.name,
            slice=estimand.slice,
            estimate=get_finite_or_none(interval.estimate),
            low=get_finite_or_none(interval.low),
            high=get_finite_or_none(interval.high),
            standard_error=get_finite_or_none(interval.standard_error),
            n=dataset.count_cases(scored_items),
            missing=expected_count - dataset.count_cases(filter_answered_items([scores], expected_items)),
            expected=expected_count,
            total=pass_count,
            responses=int(take_items(scores.scored_counts, expected_items).sum()),
            expected_responses=int(take_items(scores.expected_counts, expected_items).sum()),
            effective_n=evidence.effective_size,
            completeness=evidence.completeness,
            grade=compute_grade(evidence),
            method=metric.method,
            note=interval.caveat or ("" if estimand.slice else metric.get_sample_size_remark(scores, scored_items)),
        )

    def estimate_difference(self, estimand: Estimand) -> Difference:
        """Return the difference, candidate minus baseline, not adjusted for multiple comparisons."""
        if estimand.is_unpaired:
            return self._estimate_unpaired_difference(estimand)
        system_scores = estimand.system_scores
        expected_items = estimand.get_expected_items()
        scored_items = filter_scored_items(system_scores, expected_items)
        _, improvements = compute_improvements(self._dataset, estimand, scored_items)
        counts = PairCounts(
            expected=self._dataset.count_cases(expected_items),
            answered=self._dataset.count_cases(filter_answered_items(system_scores, expected_items)),
            scored=len(improvements),
            better=int(np.count_nonzero(improvements > 0)),
            worse=int(np.count_nonzero(improvements < 0)),
            has_unscored_items=len(scored_items) < len(expected_items),
        )
        return self.build_difference(estimand, counts, estimand.metric.compute_interval(system_scores, scored_items))

    def _estimate_unpaired_difference(self, estimand: Estimand) -> Difference:
        """Return the difference of two independent samples. Its case counts are the totals of both runs."""
        scores = [self.estimate_score(run) for run in estimand.split_by_system()]
        counts = PairCounts(
            expected=sum(score.expected for score in scores),
            answered=sum(score.expected - score.missing for score in scores),
            scored=sum(score.n for score in scores),
            better=0,
            worse=0,
            has_unscored_items=False,
        )
        interval = estimand.compute_interval()
        interval = interval._replace(p_value=approximate_p_value(interval, self._confidence_level))
        return replace(self.build_difference(estimand, counts, interval), paired=False)

    def build_difference(self, estimand: Estimand, counts: PairCounts, interval: Interval) -> Difference:
        """Return the row for a paired difference whose `counts` and `interval` are already computed."""
        metric = estimand.metric
        information_fraction = metric.inference_options.information_fraction
        if information_fraction is None:
            p_value = get_finite_or_none(interval.p_value)
        else:
            p_value = get_finite_or_none(adjust_sequential_p_value(interval.p_value, information_fraction))
        significant = p_value is not None and p_value < 1 - self._confidence_level
        return Difference(
            baseline=self._dataset.systems[estimand.systems[0]],
            candidate=self._dataset.systems[estimand.systems[1]],
            metric=metric.info.name,
            slice=estimand.slice,
            estimate=get_finite_or_none(interval.estimate),
            low=get_finite_or_none(interval.low),
            high=get_finite_or_none(interval.high),
            standard_error=get_finite_or_none(interval.standard_error),
            n=counts.scored,
            missing=counts.expected - counts.answered,
            expected=counts.expected,
            better=counts.better,
            worse=counts.worse,
            p_value=p_value,
            p_adjusted=p_value,
            significant=significant,
            sample_only=significant and not estimand.slice and _has_zero_within_safe_bounds(estimand),
            method=metric.method,
            note=interval.caveat,
            alone=estimand.estimate_each_system(estimand.get_scored_items()) if counts.has_unscored_items else None,
        )

    def estimate_run_difference(self, estimand: Estimand, before: Score, after: Score) -> Difference:
        """Return the difference between two runs whose cases may differ, given each run's `estimate_score` row."""
        paired_row = self.estimate_difference(estimand)
        return compute_run_difference(self._dataset, estimand, paired_row, before, after, self.can_pair_shared_items)

    def can_pair_shared_items(self, shared_count: int, before_count: int, after_count: int) -> bool:
        """Return whether two runs with different items are compared on the items that they share.

        They are if those are at least half of the later run, because the cases that a suite loses or gains are not a
        random sample of it.
        """
        return after_count <= 2 * shared_count < before_count + after_count

    def compute_evidence(self, estimand: Estimand) -> Evidence:
        """Return the sample sizes and the completeness that determine the grade of one system's score."""
        dataset, scores = self._dataset, estimand.system_scores[0]
        expected_items = estimand.get_expected_items()
        items = self.select_informative_items(estimand, filter_answered_items([scores], expected_items))
        response_counts = take_items(scores.scored_counts, items)
        effective_size = float(response_counts.sum())
        if scores.weights is not None and effective_size:
            # Kish's effective sample size.
            weights = scores.weights[items]
            effective_size = float((weights * response_counts).sum() ** 2 / (weights * weights * response_counts).sum())
        scored_response_count = int(take_items(scores.scored_counts, expected_items).sum())
        expected_response_count = int(take_items(scores.expected_counts, expected_items).sum())
        return Evidence(
            effective_size=round(effective_size, 9),
            units=len(items) if self._clusters is None else len(np.unique(self._clusters[items])),
            prompts=dataset.count_cases(items),
            models=len(np.unique(items % dataset.items_per_case)) if dataset.models else None,
            completeness=scored_response_count / (expected_response_count or 1),
        )

    def compute_cases_per_informative_case(self, estimand: Estimand) -> float:
        """Return the ratio of answered to informative items, which exceeds 1 for a statistic such as precision."""
        items = filter_answered_items(estimand.system_scores, estimand.get_expected_items())
        informative_count = len(self.select_informative_items(estimand, items))
        return len(items) / informative_count if informative_count else 1

    def select_informative_items(self, estimand: Estimand, items: Ints) -> Ints:
        """Return the `items` that the first system's score depends on, such as predicted positives for precision."""
        metric = estimand.metric
        return metric.select_informative_items(metric.recorded_scores[estimand.systems[0]], items)


def _has_zero_within_safe_bounds(estimand: Estimand) -> bool:
    """Return whether a significant difference could be reversed by rare, large changes in unsampled cases."""
    if not estimand.metric.has_distinct_safe_bound:
        return False
    safe_interval = estimand.with_options(use_safe_bound=True).compute_interval()
    return safe_interval.low <= 0 <= safe_interval.high
