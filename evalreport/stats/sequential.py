"""Sequential testing: the Wang-Tsiatis boundary under continuous monitoring.

A look is an interim analysis, and its information fraction t is the proportion of the maximum sample size observed
so far. The look uses the critical value C * t^-0.15, so the overall confidence level holds with a look after every
case.
"""

from math import isnan
lazy from statistics import NormalDist

import numpy as np

from evalreport.stats.distributions import compute_upper_tail, critical_value

_BOUNDARY_EXPONENT = 0.15
# Interpolation table from z to C: for Brownian motion W, P(|W(t)| > C * t^0.35 for some t <= 1) equals P(|Z| > z).
_Z_VALUES = (0, 0.29, 0.539, 0.807, 1.074, 1.281552, 1.644854, 1.959964, 2.575829, 3.290527, 3.641, 4.708, 5.754, 40)
_BOUNDARY_CONSTANTS = (0.8, 1.2, 1.4, 1.6, 1.8, 1.961, 2.25, 2.51, 3.04, 3.681, 4, 5, 6, 40)
# Above this, the confidence level is indistinguishable from 1 in floating point.
_MAX_CRITICAL_VALUE = 7.5


def compute_look_level(level: float, information_fraction: float) -> float:
    """Return the nominal confidence level for one look, such that `level` holds simultaneously over all looks."""
    boundary_constant = float(np.interp(critical_value(level), _Z_VALUES, _BOUNDARY_CONSTANTS))
    critical = boundary_constant * max(information_fraction, 1e-12) ** -_BOUNDARY_EXPONENT
    return 1 - 2 * compute_upper_tail(min(critical, _MAX_CRITICAL_VALUE))


def adjust_sequential_p_value(p_value: float, information_fraction: float) -> float:
    """Return the repeated p-value for one look's nominal `p_value`.

    It is below 1 - level exactly when `p_value` is below 1 - `compute_look_level(level, information_fraction)`.
    """
    if isnan(p_value) or not 0 < p_value < 1:
        return p_value
    boundary_constant = -NormalDist().inv_cdf(p_value / 2) * information_fraction**_BOUNDARY_EXPONENT
    return 2 * compute_upper_tail(float(np.interp(boundary_constant, _BOUNDARY_CONSTANTS, _Z_VALUES)))
