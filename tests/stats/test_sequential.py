import numpy as np
import pytest
from scipy import stats

from evalreport.stats.sequential import adjust_sequential_p_value, compute_look_level
from evalreport.stats.sequential_power import SequentialDesign, simulate_bounded_design, simulate_normal_design
from evalreport.stats.types import Interval


def compute_look_critical_value(level, information_fraction):
    return stats.norm.isf((1 - compute_look_level(level, information_fraction)) / 2)


def compute_crossing_probability(final_critical, step=0.03):
    """Integrate the density of Brownian motion over log time, with Siegmund's correction for discrete steps."""
    nodes, weights = np.polynomial.legendre.leggauss(161)
    boundaries = (
        final_critical * np.exp(0.15 * np.arange(np.log(1 + 4 / final_critical) / 0.15 // step, -1, -1) * step)
        - 0.5826 * step**0.5
    )
    decay, noise = np.exp(-step / 2), np.sqrt(1 - np.exp(-step))
    points, probability = nodes * boundaries[0], 0
    mass = stats.norm.pdf(points) * weights * boundaries[0]
    for boundary in boundaries[1:]:
        probability += 2 * mass @ stats.norm.sf(boundary, decay * points, noise)
        mass = stats.norm.pdf(nodes[:, None] * boundary, decay * points, noise) @ mass * weights * boundary
        points = nodes * boundary
    return probability


@pytest.mark.parametrize("level", [0.5, 0.85, 0.95, 0.975, 0.9999])
def test_boundary_crossing_probability_equals_alpha(level):
    assert compute_crossing_probability(compute_look_critical_value(level, 1)) == pytest.approx(1 - level, rel=0.025)


def test_early_looks_have_larger_critical_values():
    assert compute_look_critical_value(0.95, 0.1) == pytest.approx(2.51 * 10**0.15, abs=1e-3)
    assert compute_look_level(0.9999, 1e-9) < 1


@pytest.mark.parametrize(("level", "information_fraction"), [(0.95, 1), (0.95, 0.02), (0.8, 0.5), (0.999, 0.3)])
def test_adjusted_p_value_inverts_look_level(level, information_fraction):
    nominal_p_value = 1 - compute_look_level(level, information_fraction)
    assert adjust_sequential_p_value(nominal_p_value, information_fraction) == pytest.approx(1 - level, rel=1e-6)


def test_multinomial_and_normal_simulations_agree_for_large_samples():
    design = SequentialDesign(0.95, 0, 5000, 1)
    half_width = 1.96 * np.sqrt(0.4 / 1000)
    multinomial = simulate_bounded_design(
        np.array([-1.0, 0, 1]), np.array([0.2, 0.6, 0.2]), 1, (-1, 1), True, -0.025, design
    )
    normal = simulate_normal_design(Interval(0, -half_width, half_width), -half_width, 1000, -0.025, design)
    assert 0.55 < multinomial.pass_probability < 0.75
    assert multinomial == pytest.approx(normal, rel=0.06, abs=0.01)
