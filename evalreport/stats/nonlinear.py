"""Confidence intervals for statistics that are not means, for one system or as a paired difference."""

from math import inf, isinf, isnan, nan
from typing import Protocol

import numpy as np

from evalreport.schema.messages import Caveat, Message
from evalreport.stats.classification import KappaFormula
from evalreport.stats.influence import ClusterLevelFit, Fit, drop_zero_weights, require_truth
from evalreport.stats.means import compute_difference_scale
from evalreport.stats.paired_difference import PairedDifference
from evalreport.stats.types import SEED, Interval, Observations, Scale, select_rows


class Formula(Protocol):
    """A statistic such as a quantile, F1 or Cohen's kappa."""

    @property
    def scale(self) -> Scale | None:
        """The range of the statistic, or None if it is unbounded."""

    @property
    def undefined_caveat(self) -> Message:
        """The caveat to report when the estimate is NaN."""

    def estimate(self, observations: Observations) -> float:
        """Return the point estimate, or NaN if the statistic is undefined. Weights may be zero."""

    def fit(self, observations: Observations, estimate: float) -> Fit:
        """Return the influence values and the interval method for `estimate`."""


def compute_statistic_interval(
    formula: Formula, observations: Observations, level: float = 0.95, seed: int = SEED, conservative: bool = False
) -> Interval:
    """Return the confidence interval for one system's statistic.

    With `conservative`, each cluster counts as one observation. A rule must also satisfy that interval to pass.
    """
    fits = _fit_systems(formula, [observations], conservative)
    if isinstance(fits, Interval):
        return fits
    (fit,) = fits
    low, high = fit.compute_limits(level, seed)
    return _clip_to_scale(Interval(fit.estimate, low, high, fit.standard_error), formula.scale)


def compute_difference_interval(
    formula: Formula, baseline: Observations, candidate: Observations, level: float = 0.95, conservative: bool = False
) -> Interval:
    """Return the confidence interval and p-value for the candidate's statistic minus the baseline's.

    With `conservative`, each cluster counts as one observation, and the fits' continuity correction applies.
    """
    baseline, candidate = _assign_shared_units(baseline, candidate)
    fits = _fit_systems(formula, [baseline, candidate], conservative)
    if isinstance(fits, Interval):
        return fits
    estimates = [fit.estimate for fit in fits]
    if any(map(isinf, estimates)):
        return Interval(_combine_estimates(estimates), p_value=1.0, caveat=Caveat.INFINITE())
    if isinstance(formula, KappaFormula) and not np.ptp(require_truth(drop_zero_weights(baseline))):
        return Interval(_combine_estimates(estimates), caveat=Caveat.ONE_TRUE_LABEL())
    interval = PairedDifference(*fits).compute_interval(level)
    if conservative:
        correction = max(fit.continuity_correction for fit in fits)
        interval = interval._replace(low=interval.low - correction, high=interval.high + correction)
    return _clip_to_scale(interval, compute_difference_scale(formula.scale))


def _assign_shared_units(baseline: Observations, candidate: Observations) -> tuple[Observations, Observations]:
    """Return both systems with the same `units`, if either has none and so is paired by row index."""
    if baseline.units is not None and candidate.units is not None:
        return baseline, candidate
    if len(baseline.values) != len(candidate.values):
        raise ValueError(
            "without units, baseline and candidate need the same number of rows; "
            f"got {len(baseline.values)} and {len(candidate.values)}"
        )
    units = candidate.units if baseline.units is None else baseline.units
    if units is None and (baseline.weights is not None or candidate.weights is not None):
        # Rows with zero weight are dropped later, which would change the row indices.
        units = np.arange(len(baseline.values))
    return baseline._replace(units=units), candidate._replace(units=units)


def _fit_systems(formula: Formula, systems: list[Observations], conservative: bool) -> list[Fit] | Interval:
    """Return a fit for each system, or the final interval with a caveat if the data are degenerate."""
    systems = [_simplify_weights(observations) for observations in systems]
    if not all(len(observations.values) for observations in systems):
        return Interval(nan, caveat=Caveat.NO_CASES())
    estimates = [formula.estimate(observations) for observations in systems]
    if any(map(isnan, estimates)):
        return Interval(nan, caveat=formula.undefined_caveat)
    combined_estimate = _combine_estimates(estimates)
    if any(map(_is_single_cluster, systems)):
        return Interval(combined_estimate, caveat=Caveat.ONE_CLUSTER())

    paired = len(systems) > 1
    fits = [
        formula.fit(observations, estimate)
        for observations, estimate in zip(_merge_duplicate_rows(systems), estimates, strict=True)
    ]
    for fit in fits:
        if fit.caveat:
            p_value = 1.0 if paired and combined_estimate == 0 else nan
            return Interval(combined_estimate, p_value=p_value, caveat=fit.caveat)
        if fit.has_dominant_cluster:
            scale = compute_difference_scale(formula.scale) if paired else formula.scale
            if scale is None:
                return Interval(combined_estimate, caveat=Caveat.TOO_FEW())
            return Interval(combined_estimate, *scale, p_value=1.0 if paired else nan, caveat=Caveat.DOMINANT_CLUSTER())
    if conservative and any(fit.linearized.sample.clusters is not None for fit in fits):
        return [ClusterLevelFit(fit) for fit in fits]
    return fits


def _combine_estimates(estimates: list[float]) -> float:
    """Return the only estimate, or the second minus the first. Equal infinite estimates differ by zero."""
    if len(estimates) == 1:
        return estimates[0]
    baseline, candidate = estimates
    return 0.0 if baseline == candidate else candidate - baseline


def _is_single_cluster(observations: Observations) -> bool:
    units = observations.units
    return units is not None and len(units) > 1 and bool((units == units[0]).all())


def _simplify_weights(observations: Observations) -> Observations:
    """Return the rows with nonzero weight, with `weights` set to None if those are all equal."""
    observations = drop_zero_weights(observations)
    weights = observations.weights
    if weights is None or (weights != weights[:1]).any():
        return observations
    return observations._replace(weights=None)


def _merge_duplicate_rows(systems: list[Observations]) -> list[Observations]:
    """Return one row per unit if the rows of every unit are identical in every system, since copies add no evidence."""
    merged_systems = []
    for observations in systems:
        if observations.units is None:
            return systems
        _, first_rows, unit_indices = np.unique(observations.units, return_index=True, return_inverse=True)
        for column in (observations.values, observations.truth):
            if column is not None and not np.array_equal(column, column[first_rows[unit_indices]], equal_nan=True):
                return systems
        unit_weights = np.bincount(unit_indices, observations.weights).astype(float)
        merged = select_rows(observations, first_rows)._replace(weights=unit_weights)
        merged_systems.append(_simplify_weights(merged))
    return merged_systems


def _clip_to_scale(interval: Interval, scale: Scale | None) -> Interval:
    """Return the interval clipped to `scale` and extended to contain its estimate, with a caveat if it is infinite."""
    if interval.caveat:
        return interval
    lower_bound, upper_bound = scale or (-inf, inf)
    low = min(max(interval.low, lower_bound), interval.estimate)
    high = max(min(interval.high, upper_bound), interval.estimate)
    return interval._replace(low=low, high=high, caveat=Caveat.OPEN_END() if isinf(low) or isinf(high) else "")
