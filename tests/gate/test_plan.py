"""Power analysis and sample size, checked by simulation."""

import numpy as np
import pytest
from scipy import stats
from support import LARKFIELD_STUDY, make_ids

import evalreport
from evalreport.stats.means import compute_safe_interval
from evalreport.stats.types import Sample


def simulate_pass_rate(draw, size, scale, limit, paired=True, studies=1500):
    rng = np.random.default_rng(11)
    return np.mean([compute_safe_interval(draw(rng, size), scale, paired=paired).low >= limit for _ in range(studies)])


@pytest.mark.parametrize(("discordance", "gain", "limit"), [(0.1, 0, -0.03), (0.02, 0, -0.03), (0.2, 0.05, 0)])
def test_planned_sample_size_gives_80_percent_power(discordance, gain, limit):
    [plan] = evalreport.plan(baseline_rate=0.8, candidate_rate=0.8 + gain, discordance=discordance, limit=limit).plans
    probabilities = [(discordance - gain) / 2, 1 - discordance, (discordance + gain) / 2]
    pass_rate = simulate_pass_rate(
        lambda rng, n: Sample(rng.choice([-1.0, 0, 1], n, p=probabilities)), plan.cases_needed, (0, 1), limit
    )
    assert 0.77 <= pass_rate <= 0.86


@pytest.mark.parametrize("scale", [(0, 1), None])
def test_continuous_pilot_gives_80_percent_power(scale):
    rng = np.random.default_rng(3)
    before = rng.uniform(0.2, 0.8, 60)
    after = np.clip(before + rng.normal(0.02, 0.15, 60), 0, 1)
    [plan] = evalreport.plan(before, after, limit=-0.01, better="higher", scale=scale or "unbounded").plans
    pass_rate = simulate_pass_rate(
        lambda rng, n: Sample(rng.choice(after - before, n)), plan.cases_needed, scale, -0.01
    )
    assert 0.77 <= pass_rate <= 0.86


def test_clustered_pilot_requires_more_cases():
    changes = np.repeat([1, -1, 0], [15, 15, 170])
    runs = [{"id": make_ids(200), "doc": list(np.arange(200) // 5), "score": list(changes == sign)} for sign in (-1, 1)]
    [unclustered], [clustered] = (
        evalreport.plan(*runs, limit=-0.1, metric="score", cluster=name).plans for name in (None, "doc")
    )

    def draw(rng, n):
        return Sample(np.repeat(rng.choice(changes[::5], n // 5), 5).astype(float), None, np.arange(n // 5 * 5) // 5)

    assert clustered.cases_needed > 4 * unclustered.cases_needed
    assert 0.77 <= simulate_pass_rate(draw, clustered.cases_needed, (0, 1), -0.1, studies=800) <= 0.86


def test_quantile_plan_matches_binomial_power():
    latency = [1.0] * 98 + [20.0] * 2
    [plan] = evalreport.plan(latency, statistic="p95", rules=[{"metric": "score", "at_most": 10}]).plans
    allowed = stats.binom.ppf(0.025, plan.cases_needed, 0.05) - 1
    assert 0.8 <= stats.binom.cdf(allowed, plan.cases_needed, 0.02) <= 0.87


def test_minimum_detectable_effect_at_planned_size_equals_limit(cli):
    [plan] = cli("plan --limit -0.03 --discordance 0.1 --size 200 --json").json["plans"]
    small, needed = plan["sizes"]
    assert (small["cases"], needed["cases"]) == (200, plan["cases_needed"])
    assert needed["smallest_difference"] == pytest.approx(0.03, abs=0.001)
    assert small["smallest_difference"] > 0.06


def test_sample_size_grows_with_power_and_mirrors_direction(cli):
    def get_sample_size(options):
        return cli("plan --limit -0.03 --discordance 0.1 --json", options).json["plans"][0]["cases_needed"]

    assert get_sample_size("--power 0.9") > get_sample_size("") * 1.2
    assert get_sample_size("--baseline-rate 0.2 --candidate-rate 0.18 --better lower") == pytest.approx(
        get_sample_size("--baseline-rate 0.8 --candidate-rate 0.82"), rel=0.03
    )


def test_pilot_beyond_limit_has_no_sample_size(cli):
    output = cli("plan", LARKFIELD_STUDY).normalized_output
    assert "no practical number of cases passes" in output
    assert "Smallest difference" in output


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ("--limit -0.03", "pilot runs, or stated rates"),
        ("--limit -0.03 --baseline-rate 90", "a share from 0 to 1"),
        ("--limit -0.03 --baseline-rate 0.99 --discordance 0.5", "discordance is from"),
        ("--limit -0.03 --discordance 0.1 --power 80", "power is 80"),
    ],
)
def test_invalid_plan_options_are_rejected(cli, options, part):
    cli("plan", options).assert_input_error(part)


def test_precision_advice_counts_cases_needed_for_positive_predictions():
    run = {"id": make_ids(98), "label": [1] * 28 + [0] * 70, "gold": [1] * 30 + [0] * 68}
    [grade] = evalreport.score(run, metric="label", truth="gold", statistic="precision").grades
    assert "about 42 more cases" in grade.advice


def test_plan_shows_percentage_points(cli):
    output = cli("plan --limit -0.03 --discordance 0.1 --percent").normalized_output
    assert "must not fall by more than 3 points" in output
    assert "904 (needed) 80% 3.0 points" in output
