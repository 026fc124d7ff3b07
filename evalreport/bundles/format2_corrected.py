"""The corrected score of formats 1 and 2: prediction-powered inference, which assumes simple random labels.

`observations.values` holds the judge's scores, and `observations.truth` the human scores, with NaN where unlabelled.
"""

from dataclasses import dataclass
from math import nan, sqrt
from typing import override

import numpy as np
from msgspec import structs

from evalreport.metrics.corrected import CorrectedMean
from evalreport.metrics.nonlinear import NonlinearStatistic
from evalreport.metrics.statistic import Statistic, SystemScores
from evalreport.schema.messages import Caveat, Heading, Message, Remark
from evalreport.stats.influence import Fit, InfluenceBounds, drop_zero_weights, require_truth
from evalreport.stats.nonlinear import Formula
from evalreport.stats.repeats import compute_case_means
from evalreport.stats.student_t import compute_critical_values
from evalreport.stats.types import Ints, Observations, Scale, select_rows


@dataclass(frozen=True)
class PredictionPoweredMean:
    """The judge's mean, plus the mean of human minus judge on the labelled rows, clipped to the scale."""

    scale: Scale | None
    undefined_caveat = Caveat.NO_HUMAN_SCORE()

    def estimate(self, observations: Observations) -> float:
        observations = drop_zero_weights(observations)
        labelled = select_rows(observations, ~np.isnan(require_truth(observations)))
        if not len(labelled.values):
            return nan
        judge_mean = np.average(observations.values, weights=observations.weights)
        labelled_judge_mean = np.average(labelled.values, weights=labelled.weights)
        human_mean = np.average(require_truth(labelled), weights=labelled.weights)
        # In this order, the judge's terms cancel exactly when every row is labelled.
        mean = float(human_mean + (judge_mean - labelled_judge_mean))
        return mean if self.scale is None else min(max(mean, self.scale[0]), self.scale[1])

    def fit(self, observations: Observations, estimate: float) -> Fit:
        return _PredictionPoweredFit(observations, estimate, self.scale)


class _PredictionPoweredFit(Fit):
    """The score interval on influence values, or Student's t with Hall's skewness correction if there is no scale."""

    def __init__(self, observations: Observations, estimate: float, scale: Scale | None) -> None:
        is_labelled = ~np.isnan(require_truth(observations))
        labelled = select_rows(observations, is_labelled)
        human_scores = require_truth(labelled)
        residuals = human_scores - labelled.values
        labelled_fraction = float(np.average(is_labelled, weights=observations.weights))
        judge_mean = float(np.average(observations.values, weights=observations.weights))
        correction = float(np.average(residuals, weights=labelled.weights))
        influence = observations.values - judge_mean
        influence[is_labelled] += (residuals - correction) / labelled_fraction

        bounds = None
        if scale is not None:
            # The influence is most extreme when the judge and the human are at opposite scale bounds.
            human_extremes = np.array(scale, dtype=float)
            judge_extremes = human_extremes[::-1]
            extremes = judge_extremes - judge_mean + (human_extremes - judge_extremes - correction) / labelled_fraction
            bounds = InfluenceBounds(extremes[:1], extremes[1:])
        super().__init__(estimate, observations, influence, bounds, is_labelled)

        if scale is None:
            variance_source = human_scores if is_labelled.all() else residuals
            # Mathematically equal residuals can differ by the rounding error of the scores.
            if np.ptp(variance_source) <= 1e-12 * np.abs(human_scores).max():
                self.caveat = Caveat.FLAT_HUMAN_SCORES()

    @override
    def compute_limits(self, level: float, seed: int) -> tuple[float, float]:
        if self.influence_bounds is not None:
            return super().compute_limits(level, seed)
        # The degrees of freedom come from the labelled rows.
        moments = self.linearized.moments._replace(effective_clusters=self.degrees + 1)
        lower_critical, upper_critical = compute_critical_values(moments, level)
        robust_error = sqrt(moments.variance)
        return self.estimate - lower_critical * robust_error, self.estimate + upper_critical * robust_error


class Format2CorrectedMean(NonlinearStatistic):
    needs_truth = True
    repeat_handling = "averaged"
    supports_fixed_cases = False

    @property
    def formula(self) -> Formula:
        return PredictionPoweredMean(self.value_scale)

    def get_sample_size_remark(self, scores: SystemScores, items: Ints) -> Message:
        label_count = 0 if scores.truth is None else int(np.count_nonzero(~np.isnan(scores.truth[items])))
        return Remark.HUMAN_LABELS(count=label_count)

    def get_observations(self, scores: SystemScores, items: Ints) -> tuple[Observations, Ints]:
        truth = None if scores.truth is None else compute_case_means(scores.truth[items])
        return Observations(scores.values[items], truth, self.get_weights(scores, items)), items

    def get_extreme_response(self, scores: SystemScores, high: bool) -> None:
        """Return None: a lower judge score raises the correction, so the estimate is not monotone in a response."""


def convert_to_format2(metric: Statistic) -> Statistic:
    """Return a corrected `metric` with the same scores and format 2's estimator, and any other metric unchanged."""
    if not isinstance(metric, CorrectedMean):
        return metric
    # The constructor would parse the column again.
    converted = object.__new__(Format2CorrectedMean)
    vars(converted).update(vars(metric))
    converted.info = structs.replace(metric.info, technique=Heading.TECHNIQUE(name="corrected"))
    return converted
