"""Tail probabilities of the normal, Student's t and binomial distributions.

Importing SciPy takes longer than a whole comparison, so these are implemented here and tested against SciPy.
"""

from functools import lru_cache
from math import erfc, exp, inf, isinf, lgamma, log, log1p, pi, sqrt

from evalreport.stats.roots import find_root

# Above this, Student's t equals the normal to seven digits, and the log-gamma differences lose as many.
_MAX_STUDENT_DEGREES = 1e7
# Replaces a zero denominator in the continued fraction.
_MIN_DENOMINATOR = 1e-300


def compute_upper_tail(t: float, degrees: float = inf) -> float:
    """Return P(T > t) for Student's t with `degrees` degrees of freedom, or for the normal if they are infinite."""
    if degrees > _MAX_STUDENT_DEGREES or isinf(t):
        return erfc(t / sqrt(2)) / 2
    denominator = degrees + t * t
    tail = _compute_incomplete_beta(degrees / 2, 0.5, degrees / denominator, t * t / denominator) / 2
    return tail if t > 0 else 1 - tail


# `evalreport.teaching` exports this function, so its name and parameters are public.
@lru_cache(maxsize=1024)
def critical_value(level: float, degrees: float = inf) -> float:
    """Return the two-sided critical value c of Student's t, such that P(|T| < c) equals `level`."""
    tail = (1 - level) / 2
    upper_bound = 4.0
    while compute_upper_tail(upper_bound, degrees) > tail:
        upper_bound *= 16

    def evaluate_equation(t: float) -> tuple[float, float]:
        return tail - compute_upper_tail(t, degrees), _compute_density(t, degrees)

    return find_root(evaluate_equation, 0, upper_bound, start=2)


def compute_binomial_cdf(count: float, trials: float, probability: float) -> float:
    """Return P(B <= count) for B ~ Binomial(trials, probability). Effective sizes may be fractional."""
    if count <= -1:
        return 0.0
    if count >= trials:
        return 1.0
    return _compute_incomplete_beta(trials - count, count + 1, 1 - probability, probability)


def _compute_density(t: float, degrees: float) -> float:
    """Return the probability density of Student's t."""
    if degrees > _MAX_STUDENT_DEGREES:
        return exp(-t * t / 2) / sqrt(2 * pi)
    exponent = (degrees + 1) / 2
    return exp(lgamma(exponent) - lgamma(degrees / 2) - exponent * log1p(t * t / degrees)) / sqrt(degrees * pi)


def _compute_incomplete_beta(a: float, b: float, x: float, complement: float) -> float:
    """Return the regularized incomplete beta function I_x(a, b), by Lentz's continued fraction.

    `complement` is 1 - x, computed by the caller without cancellation.
    """
    if x <= 0 or complement <= 0:
        return float(x > 0)
    if x > (a + 1) / (a + b + 2) and complement <= (b + 1) / (a + b + 2):
        return 1 - _compute_incomplete_beta(b, a, complement, x)
    numerator_ratio = 1.0
    denominator_ratio = 1 / ((1 - (a + b) * x / (a + 1)) or _MIN_DENOMINATOR)
    fraction = denominator_ratio
    for m in range(1, 100_000):
        even_term = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd_term = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even_term, odd_term):
            denominator_ratio = 1 / ((1 + term * denominator_ratio) or _MIN_DENOMINATOR)
            numerator_ratio = (1 + term / numerator_ratio) or _MIN_DENOMINATOR
            fraction *= denominator_ratio * numerator_ratio
        if abs(denominator_ratio * numerator_ratio - 1) < 1e-15:
            break
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log(complement)) * fraction / a
