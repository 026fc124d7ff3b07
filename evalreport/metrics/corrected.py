"""A judge's mean score, corrected with human labels by post-stratification."""

from collections.abc import Callable, Sequence
from math import nan

import numpy as np

from evalreport.metrics.metric_column import MetricColumn, MetricData
from evalreport.metrics.statistic import Statistic, SystemScores
from evalreport.schema.messages import Caveat, Message, Remark
from evalreport.stats.types import Bools, Floats, Interval, Ints
lazy from evalreport.stats.label_strata import build_required_strata, refine_strata
lazy from evalreport.stats.stratified_mean import StratifiedFit, StratifiedSample, compute_stratum_means

MAX_COVARIATE_SYSTEMS = 8
"""In a study with more systems, strata depend only on the judge's scores of the systems being estimated."""


class CorrectedMean(Statistic):
    """The mean that the human labels in `truth` would have on every response."""

    names = "corrected"
    technique = "stratified"
    needs_truth = True
    has_shared_labels: bool
    """Whether the labels come from the cases file, and so cannot describe each run's own responses."""

    def read_column(self, column: MetricColumn) -> MetricData:
        self.has_shared_labels = column.dataset.is_in_cases_file(column.locate_truth()[0])
        return super().read_column(column)

    @property
    def has_distinct_safe_bound(self) -> bool:
        """False: the default interval already allows for unobserved clusters anywhere on the scale."""
        return False

    def get_sample_size_remark(self, scores: SystemScores, items: Ints) -> Message:
        return Remark.HUMAN_LABELS(count=int(np.count_nonzero(_mask_labels(scores, items))))

    def get_extreme_response(self, scores: SystemScores, high: bool) -> None:
        """Return None: a judge's score only selects a stratum, so the estimate is not monotone in a response."""

    def compute_interval(self, systems: Sequence[SystemScores], items: Ints) -> Interval:
        if not len(items):
            return Interval(nan, caveat=Caveat.NO_CASES())
        if len(systems) > 1 and self.has_shared_labels:
            return Interval(nan, caveat=Caveat.SHARED_HUMAN_SCORES())
        fit = self.fit_systems(systems, items)
        if fit is None:
            return Interval(nan, caveat=Caveat.NO_HUMAN_SCORE())
        return fit.compute_interval(self.inference_options.look_level)

    def fit_systems(self, systems: Sequence[SystemScores], items: Ints) -> StratifiedFit | None:
        """Return the fit of one system's score or of a difference, or None if a system has no label of its own."""
        is_difference = len(systems) > 1
        if (is_difference and self.has_shared_labels) or not all(_mask_labels(each, items).any() for each in systems):
            return None
        return StratifiedFit(self.build_samples(systems, items), self.value_scale, is_difference)

    def build_samples(
        self, systems: Sequence[SystemScores], items: Ints, refine: bool = True
    ) -> list[StratifiedSample]:
        """Return the samples whose means add up to the estimate. Without `refine`, only the required strata are formed.

        A difference is one sample of paired responses if the runs label mostly the same ones, else one for each run.
        """
        if len(systems) == 1:
            return [self._build_sample(systems, (1,), items, refine)]
        baseline, candidate = systems
        if np.array_equal(np.isnan(baseline.responses[items]), np.isnan(candidate.responses[items])):
            masks = [_mask_labels(scores, items) for scores in systems]
            if 2 * np.count_nonzero(masks[0] & masks[1]) >= min(map(np.count_nonzero, masks)):
                return [self._build_sample(systems, (-1, 1), items, refine)]
        return [self._build_sample(systems, signs, items, refine) for signs in ((-1, 0), (0, 1))]

    def _build_sample(
        self, systems: Sequence[SystemScores], signs: Sequence[int], items: Ints, refine: bool
    ) -> StratifiedSample:
        """Return the sample of the sum of each system's responses times its sign."""
        terms = [(sign, scores) for sign, scores in zip(signs, systems, strict=True) if sign]
        is_scored = ~np.isnan(terms[0][1].responses[items])
        item_indices, repeats = np.nonzero(is_scored)
        row_items = items[item_indices]
        judge_columns = [scores.responses[row_items, repeats] for _, scores in terms]
        judge = np.sum([sign * column for (sign, _), column in zip(terms, judge_columns, strict=True)], axis=0)
        human = np.sum([sign * _get_truth(scores)[row_items, repeats] for sign, scores in terms], axis=0)

        item_weights = self.get_weights(systems[-1], items)
        weights = (1 if item_weights is None else item_weights[item_indices]) / is_scored.sum(axis=1)[item_indices]
        clusters = self.inference_options.clusters
        units = item_indices if clusters is None else np.unique(clusters[items], return_inverse=True)[1][item_indices]

        # Labels may have been chosen by any run's judge score, or by weight. Rounding keeps equal values tied.
        columns = [judge, *judge_columns, *(values[row_items] for values in self._get_covariates(systems)), weights]
        features: list[Floats] = []
        for column in columns:
            feature = np.nan_to_num(column, nan=-np.inf).astype(np.float32).astype(float)
            if not any(np.array_equal(feature, other) for other in features):
                features.append(feature)
        is_labelled = ~np.isnan(human)
        strata = build_required_strata(features[0], len(terms) > 1, features, is_labelled)
        if refine:
            strata = refine_strata(strata, features, is_labelled)

        scale = self.value_scale
        if scale:
            term_bounds = np.sort([np.multiply(sign, scale) for sign, _ in terms])
            scale = float(term_bounds[:, 0].sum()), float(term_bounds[:, 1].sum())
        return StratifiedSample(judge, human, weights / weights.sum(), strata, units, row_items, scale)

    def _get_covariates(self, systems: Sequence[SystemScores]) -> list[Floats]:
        """Return the judge's score for each item, for `systems` and for the study's other systems."""
        covariates = [scores.values for scores in systems]
        if len(self.recorded_scores) <= MAX_COVARIATE_SYSTEMS:
            # The pooled runs of a trend have other item indices than the study's.
            covariates += [scores.values for scores in self.recorded_scores if len(scores.values) == len(covariates[0])]
        return covariates

    def compute_influence_values(self, scores: SystemScores, items: Ints) -> Floats | None:
        if not _mask_labels(scores, items).any():
            return None
        [sample] = self.build_samples([scores], items)
        [fit] = StratifiedFit([sample], self.value_scale, is_difference=False).fits
        item_indices = np.searchsorted(items, sample.items)
        return np.bincount(item_indices, fit.influence) / np.bincount(item_indices, sample.weights)

    def make_row_statistic(self, systems: Sequence[SystemScores], items: Ints) -> tuple[Callable[[Ints], float], Ints]:
        """Return the estimate on resampled items, with the strata held fixed."""
        samples = self.build_samples(systems, items)
        item_indices = [np.searchsorted(items, sample.items) for sample in samples]
        if any(sample.in_unlabelled_stratum.any() for sample in samples):
            # Resampling cannot show what such a stratum holds. Without replicates, the default interval is kept.
            return lambda rows: nan, items

        def estimate_rows(rows: Ints) -> float:
            counts = np.bincount(rows, minlength=len(items))
            estimate = 0.0
            for sample, indices in zip(samples, item_indices, strict=True):
                weights = sample.weights * counts[indices]
                estimate += float(np.average(compute_stratum_means(sample, weights), weights=weights))
            return estimate

        return estimate_rows, items


def _get_truth(scores: SystemScores) -> Floats:
    assert scores.truth is not None
    return scores.truth


def _mask_labels(scores: SystemScores, items: Ints) -> Bools:
    """Return a grid of `items` by repeats that is true where a response has both a judge score and a label."""
    return ~np.isnan(scores.responses[items] + _get_truth(scores)[items])
