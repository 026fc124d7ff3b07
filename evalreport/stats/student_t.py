"""Student's t interval for an unbounded mean, widened by Hall's skewness correction."""

from math import cbrt

from evalreport.stats.distributions import critical_value
from evalreport.stats.variance import SampleMoments


def compute_critical_values(moments: SampleMoments, level: float) -> tuple[float, float]:
    """Return the lower and upper t critical values, with Hall's skewness correction.

    Both are positive, and neither is smaller than the uncorrected critical value.
    """
    uncorrected = critical_value(level, moments.effective_clusters - 1)
    lower = _invert_hall_transform(uncorrected, moments.skew)
    upper = -_invert_hall_transform(-uncorrected, moments.skew)
    return max(uncorrected, lower), max(uncorrected, upper)


def _invert_hall_transform(value: float, skew: float) -> float:
    """Return the T for which Hall's g(T) = T + aT^2 + a^2 T^3 / 3 + a / 2 equals `value`, where a is `skew`."""
    if abs(skew) < 1e-9:
        return value
    return (cbrt(1 + 3 * skew * (value - skew / 2)) - 1) / skew
