"""Operating characteristics of a sequential design, by Monte Carlo simulation of its looks (interim analyses).

A study stops with a pass when the lower confidence limit is at least the threshold, and with a fail when the upper
limit is below it. For a rule with an upper threshold, callers negate the values.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from evalreport.stats.distributions import critical_value
from evalreport.stats.power import bin_distribution
from evalreport.stats.score_interval import get_max_abs_difference, is_lower_limit_at_least
from evalreport.stats.sequential import compute_look_level
from evalreport.stats.types import SEED, Bools, Floats, Interval, Ints, Scale

_STUDY_COUNT = 2000
_LOOK_COUNT = 40


class OperatingCharacteristics(NamedTuple):
    pass_probability: float
    fail_probability: float
    expected_size: float
    """The mean sample size at which the study stops."""


class SequentialDesign(NamedTuple):
    """The confidence level and the sample sizes, in independent units: clusters if there are any, or else cases."""

    level: float
    start_size: int
    """0 for a new study, whose true distribution is the pilot's. Otherwise the study continues from a pilot of this
    size, and the true distribution is drawn from the posterior."""
    max_size: int
    min_size: int
    """The smallest sample size at which the study can pass."""

    def compute_looks(self) -> tuple[Ints, Floats]:
        """Return the sample size and the critical value of each of the equally spaced looks."""
        grid = np.linspace(self.start_size, self.max_size, _LOOK_COUNT + 1)[1:]
        sizes = np.unique(np.ceil(grid).astype(np.intp))
        look_levels = [compute_look_level(self.level, size / self.max_size) for size in sizes.tolist()]
        return sizes, np.array([critical_value(look_level) for look_level in look_levels])

    def summarize_outcomes(self, sizes: Ints, passes: Bools, fails: Bools) -> OperatingCharacteristics:
        """Return the operating characteristics. `passes` and `fails` have a row per look and a column per study."""
        passes = passes & (sizes >= self.min_size)[:, None]
        stops = passes | fails
        stops[-1] = True
        stopping_looks = stops.argmax(axis=0)
        studies = np.arange(stops.shape[1])
        return OperatingCharacteristics(
            pass_probability=float(passes[stopping_looks, studies].mean()),
            fail_probability=float(fails[stopping_looks, studies].mean()),
            expected_size=float(sizes[stopping_looks].mean()),
        )


def simulate_bounded_design(
    values: Floats,
    probabilities: Floats,
    effective_size_ratio: float,
    scale: Scale,
    paired: bool,
    threshold: float,
    design: SequentialDesign,
) -> OperatingCharacteristics:
    """Return the operating characteristics of the score interval, for units drawn from a discrete distribution.

    `effective_size_ratio` is the effective sample size per unit, which is below 1 if the weights are unequal.
    """
    rng = np.random.default_rng(SEED)
    min_value, max_value = scale
    if paired:
        max_value = get_max_abs_difference(values, scale[1])
        min_value = -max_value
    values, probabilities = bin_distribution(values, probabilities)
    values = np.r_[values, min_value, max_value]
    probabilities = np.r_[probabilities, 0, 0]

    draw_count = max(1, round(design.start_size * effective_size_ratio)) if design.start_size else 0
    counts = np.tile(probabilities * draw_count, (_STUDY_COUNT, 1))
    true_probabilities: Floats
    if draw_count:
        # Add a Dirichlet pseudo-count of 0.5 at each bound, for outcomes that the pilot was too small to contain.
        true_probabilities = rng.dirichlet(counts[0] + (probabilities == 0) / 2, _STUDY_COUNT)
    else:
        true_probabilities = probabilities / probabilities.sum()

    sizes, critical_values = design.compute_looks()
    passes, fails = np.zeros((2, len(sizes), _STUDY_COUNT), bool)
    for look, (size, critical) in enumerate(zip(sizes.tolist(), critical_values, strict=True)):
        new_draw_count = max(1, round(size * effective_size_ratio)) - draw_count
        counts += rng.multinomial(new_draw_count, true_probabilities, _STUDY_COUNT)
        draw_count += new_draw_count
        proportions = counts / draw_count
        pseudo_weight = critical**2 / draw_count
        passes[look] = is_lower_limit_at_least(values, proportions, scale[0], pseudo_weight, threshold)
        fails[look] = is_lower_limit_at_least(-values, proportions, -max_value, pseudo_weight, -threshold)
    return design.summarize_outcomes(sizes, passes, fails)


def simulate_normal_design(
    pilot: Interval,
    conservative_low: float,
    pilot_size: int,
    threshold: float,
    design: SequentialDesign,
    pass_widths: Floats | None = None,
) -> OperatingCharacteristics:
    """Return the operating characteristics for any statistic, modelling its estimate as a Gaussian random walk.

    `pilot` has finite limits at `design.level`, and `conservative_low` is the pilot's lower limit that decides a
    pass. Interval widths are proportional to 1 / sqrt(size), unless `pass_widths` gives, for each look, the distance
    from the estimate to the limit that decides a pass.
    """
    rng = np.random.default_rng(SEED)
    # Converts one of the pilot's half-widths to the standard deviation of a single unit.
    width_to_deviation = sqrt(pilot_size) / critical_value(design.level)
    lower_deviation = (pilot.estimate - conservative_low) * width_to_deviation
    upper_deviation = (pilot.high - pilot.estimate) * width_to_deviation
    standard_deviation = (pilot.high - pilot.low) / 2 * width_to_deviation

    sizes, critical_values = design.compute_looks()
    increments = np.diff(sizes, prepend=design.start_size)[:, None]
    drift = rng.normal(0, 1 / sqrt(design.start_size), _STUDY_COUNT) if design.start_size else 0
    noise = rng.normal(size=(len(sizes), _STUDY_COUNT))
    random_walk = np.cumsum(increments * drift + np.sqrt(increments) * noise, axis=0)
    estimates = pilot.estimate + standard_deviation * random_walk / sizes[:, None]

    width_factors = (critical_values / np.sqrt(sizes))[:, None]
    lower_widths = lower_deviation * width_factors if pass_widths is None else pass_widths[:, None]
    passes = estimates - lower_widths >= threshold
    fails = estimates + upper_deviation * width_factors < threshold
    return design.summarize_outcomes(sizes, passes, fails)
