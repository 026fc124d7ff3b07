"""The post-stratified mean of human labels, with strata from a judge's scores. See docs/derivations.md."""

from collections.abc import Sequence
from math import hypot, inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from evalreport.schema.messages import Caveat, Message
from evalreport.stats.distributions import compute_upper_tail, critical_value
from evalreport.stats.types import Bools, Floats, Interval, Ints, Scale
from evalreport.stats.variance import MIN_EFFECTIVE_CLUSTERS


class StratifiedSample(NamedTuple):
    """One row per response, or per pair of responses. The estimand is the sum of the means of one or two samples."""

    judge: Floats
    human: Floats
    """NaN where the row has no label."""
    weights: Floats
    """Positive, with a sum of 1."""
    strata: Ints
    units: Ints
    """Each row's sampling unit, numbered from 0 alike in every sample."""
    items: Ints
    scale: Scale | None
    """The range of a row's value."""

    @property
    def is_labelled(self) -> Bools:
        return ~np.isnan(self.human)

    @property
    def in_unlabelled_stratum(self) -> Bools:
        return (np.bincount(self.strata, self.is_labelled) == 0)[self.strata]


def compute_stratum_means(sample: StratifiedSample, weights: Floats) -> Floats:
    """Return for each row the mean label of its stratum, or its judge score if the stratum has no labelled weight."""
    label_weights = np.bincount(sample.strata, weights * sample.is_labelled)[sample.strata]
    label_sums = np.bincount(sample.strata, weights * np.nan_to_num(sample.human))[sample.strata]
    means: Floats = np.divide(label_sums, label_weights, out=sample.judge.copy(), where=label_weights > 0)
    return means


class SampleFit:
    """The mean of one sample, and the terms of its error."""

    def __init__(self, sample: StratifiedSample, unit_count: int) -> None:
        strata, weights, units, is_labelled = sample.strata, sample.weights, sample.units, sample.is_labelled
        means = compute_stratum_means(sample, weights)
        self.estimate = float(means[0] if np.ptp(means) == 0 else weights @ means)
        stratum_weights = np.bincount(strata, weights)
        label_totals = np.bincount(strata, weights * is_labelled)
        label_shares = weights * is_labelled / np.where(label_totals > 0, label_totals, 1)[strata]
        label_weights = label_shares * stratum_weights[strata]
        residuals = label_weights * np.nan_to_num(sample.human - means)
        deviations = weights * (means - self.estimate)
        self.influence = residuals + deviations
        """Each row's term of the first-order error."""

        # A cell is one unit's labels in one stratum. Its share of the stratum is its leverage, as in CR2.
        cell_keys, cells = np.unique((strata * unit_count + units)[is_labelled], return_inverse=True)
        leverages = np.bincount(cells, label_shares[is_labelled])
        cell_residuals = np.bincount(cells, residuals[is_labelled]) / np.sqrt(np.maximum(1 - leverages, 1e-9))
        self.within_errors = np.bincount(cell_keys % unit_count, cell_residuals, unit_count)
        unit_weights = np.bincount(units, weights, unit_count)
        self.between_errors = np.bincount(units, deviations, unit_count) / np.sqrt(np.maximum(1 - unit_weights, 1e-9))

        unit_label_weights = np.bincount(units, label_weights)
        label_concentration = float(unit_label_weights @ unit_label_weights)
        self.effective_units = float(label_weights.sum()) ** 2 / label_concentration
        self.min_concentration = float(unit_weights @ unit_weights)
        # The expected sum of squared label weights also counts the heavy rows that the labels happened to miss.
        label_counts = np.bincount(strata, is_labelled)
        expansions = np.bincount(strata) / np.where(label_counts > 0, label_counts, inf)
        expected_concentration = float(expansions @ np.bincount(strata, weights * weights))
        self.concentration = max(label_concentration, expected_concentration, self.min_concentration)

        has_label = label_counts > 0
        sizes = 1 / np.bincount(cell_keys // unit_count, leverages * leverages, len(has_label))[has_label]
        sparsest = np.argmax(stratum_weights[has_label] / (sizes + 4))
        self.sparsest_stratum = float(stratum_weights[has_label][sparsest]), float(sizes[sparsest])
        """The weight and the effective label count of the stratum in which unobserved outcomes matter most."""

        is_unknown = ~has_label[strata]
        self.unlabelled_weight = float(weights[is_unknown].sum())
        self.unlabelled_margins = 0.0, 0.0
        """How far the strata without a label could lower and raise the mean."""
        if self.unlabelled_weight:
            low, high = sample.scale or (-inf, inf)
            imputed = float(weights[is_unknown] @ means[is_unknown])
            self.unlabelled_margins = imputed - low * self.unlabelled_weight, high * self.unlabelled_weight - imputed


class StratifiedFit:
    """The sum of the means of `samples`, each of which has at least one label.

    `scale` is the range of one system's score. If it is None, the range of the labels stands in for it.
    """

    def __init__(self, samples: Sequence[StratifiedSample], scale: Scale | None, is_difference: bool) -> None:
        self.unit_count = 1 + max(int(sample.units.max()) for sample in samples)
        self.fits = fits = [SampleFit(sample, self.unit_count) for sample in samples]
        self.is_difference = is_difference
        self.result_scale = (scale[0] - scale[1], scale[1] - scale[0]) if scale and is_difference else scale
        self.estimate = sum(fit.estimate for fit in fits)
        self.unlabelled_weight = max(fit.unlabelled_weight for fit in fits)

        within_errors = np.sum([fit.within_errors for fit in fits], axis=0)
        errors = within_errors + np.sum([fit.between_errors for fit in fits], axis=0)
        self.variance = float(errors @ errors)
        self.label_variance = min(self.variance, float(within_errors @ within_errors))
        """The part of `variance` that more labels would reduce."""
        self.variance_slope = float((errors * errors) @ errors) / self.variance if self.variance > 0 else 0.0
        """The change in `variance` per unit change in the mean: the third cumulant over the second."""

        if scale:
            self.value_range = scale[1] - scale[0]
        else:
            self.value_range = max(float(np.ptp(sample.human[sample.is_labelled])) for sample in samples)
            magnitude = max(float(np.nanmax(np.abs(sample.human))) for sample in samples)
            if self.value_range <= 1e-12 * magnitude:
                self.value_range = 0.0
        self.effective_units = min(fit.effective_units for fit in fits)
        is_simple = all(len(sample.units) == self.unit_count and not np.ptp(sample.weights) for sample in samples)
        self.degrees = inf if scale and is_simple else self.effective_units - 1

    def compute_unseen_margin(self, critical: float, label_growth: float = 1) -> float:
        """Return the half-width that remains if the labels show no variance, with `label_growth` times as many."""
        squared = critical * critical
        proportions = [squared * fit.concentration / label_growth for fit in self.fits]
        proportions += [
            weight * squared / (size * label_growth + squared)
            for weight, size in (fit.sparsest_stratum for fit in self.fits)
        ]
        return self.value_range * max(proportions)

    def compute_half_width(self, direction: int, critical: float) -> float:
        """Return the distance to the lower limit if `direction` is -1, or to the upper limit if it is 1."""
        normal_width = critical * sqrt(self.variance)
        # As in Wilson's interval, the variance is evaluated at the limit on the side of the longer tail.
        skew_shift = critical * critical * max(direction * self.variance_slope, 0) / 2
        sampling_width = max(
            hypot(normal_width, self.compute_unseen_margin(critical)), skew_shift + hypot(normal_width, skew_shift)
        )
        return sampling_width + sum(fit.unlabelled_margins[direction > 0] for fit in self.fits)

    def compute_interval(self, level: float) -> Interval:
        """Return the confidence interval and, for a difference, the p-value."""
        if self.unit_count == 1:
            return Interval(self.estimate, caveat=Caveat.ONE_CLUSTER())
        caveat: Message | str = ""
        if self.unlabelled_weight:
            caveat = Caveat.UNLABELLED_STRATA(share=self.unlabelled_weight)
        p_value = 1.0 if self.is_difference else nan
        lower_bound, upper_bound = self.result_scale or (-inf, inf)
        if self.effective_units < MIN_EFFECTIVE_CLUSTERS:
            caveat = caveat or (Caveat.DOMINANT_CLUSTER() if self.result_scale else Caveat.TOO_FEW())
            return Interval(self.estimate, lower_bound, upper_bound, p_value=p_value, caveat=caveat)
        if not self.value_range:
            return Interval(self.estimate, caveat=caveat or Caveat.FLAT_HUMAN_SCORES())
        critical = critical_value(level, self.degrees)
        return Interval(
            self.estimate,
            min(self.estimate, max(lower_bound, self.estimate - self.compute_half_width(-1, critical))),
            max(self.estimate, min(upper_bound, self.estimate + self.compute_half_width(1, critical))),
            nan if self.unlabelled_weight else sqrt(self.variance),
            self._compute_p_value() if self.is_difference else nan,
            caveat,
        )

    def _compute_p_value(self) -> float:
        """Return 1 minus the level at which a confidence limit is zero, by bisection on the critical value."""
        direction = -1 if self.estimate > 0 else 1
        low, high = 0.0, 40.0
        for _ in range(40):
            middle = (low + high) / 2
            if self.compute_half_width(direction, middle) < abs(self.estimate):
                low = middle
            else:
                high = middle
        return 2 * compute_upper_tail(low, self.degrees)
