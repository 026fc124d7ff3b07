"""Power to detect a difference in graded scores, compared with a paired t-test: python -m benchmarks.differences"""

from functools import partial
from itertools import product

import numpy as np
from scipy import optimize, stats

from benchmarks.markdown import format_percentages, print_table
from benchmarks.trial import Trial, build_paired_scores, is_significantly_above, starmap_in_parallel

SIZES = (50, 100, 200)
STUDY_COUNT = 4000


def draw_judge_differences(shape, effect, rng, beta_parameters, step=1e-9):
    """Return the differences of two noisy scores of each case's quality, rounded to `step` and clipped to [0, 1]."""
    quality = rng.beta(*beta_parameters, shape)

    def draw_scores(shift):
        scores = quality + shift + rng.normal(0, 0.1, shape)
        return ((scores / step).round() * step).clip(0, 1)

    baseline = draw_scores(0)
    return draw_scores(-effect) - baseline


DIFFERENCES = {
    "Normal, spread 0.05": lambda shape, effect, rng: rng.normal(effect, 0.05, shape),
    "Heavy tails": lambda shape, effect, rng: effect + (rng.standard_t(3, shape) * 0.05).clip(-0.7, 0.7),
    "4% of cases stray by 0.6": lambda shape, effect, rng: (
        rng.normal(effect, 0.05, shape) + rng.choice([-0.6, 0, 0.6], shape, p=[0.02, 0.96, 0.02])
    ),
    "70% of cases unchanged": lambda shape, effect, rng: (
        rng.normal(3 * effect, 0.15, shape).clip(-1, 1) * (rng.random(shape) < 0.3)
    ),
    "Ratings of 1 to 5": partial(draw_judge_differences, beta_parameters=(5, 2), step=0.25),
    "Scores near the ceiling": partial(draw_judge_differences, beta_parameters=(5, 0.5)),
}


def compute_t_test_power(differences):
    """Return the proportion of the rows in which a one-sample t-test rejects a mean of zero."""
    return np.mean(stats.ttest_1samp(differences, 0, axis=1).pvalue < 0.05)


def measure_power(name, case_count, studies=STUDY_COUNT):
    """Return the t-test's power, and evalreport's power, coverage and type I error rate.

    The effect size is the one at which the t-test has 80% power.
    """
    draw = DIFFERENCES[name]
    shape = (studies, case_count)
    effect = optimize.brentq(
        lambda effect: compute_t_test_power(draw(shape, effect, np.random.default_rng(1))) - 0.8, 0, 0.15, xtol=1e-4
    )
    rng = np.random.default_rng(case_count)
    alternative_studies = draw(shape, effect, rng)
    null_studies = draw(shape, 0, rng)
    true_difference = draw(10**6, effect, rng).mean()

    trial = Trial(case_count)
    alternative_rows = [trial.estimate_difference(*build_paired_scores(study)) for study in alternative_studies]
    null_rows = [trial.estimate_difference(*build_paired_scores(study)) for study in null_studies]
    return (
        compute_t_test_power(alternative_studies),
        np.mean([row.significant for row in alternative_rows]),
        np.mean([row.low <= true_difference <= row.high for row in alternative_rows]),
        np.mean([row.significant for row in null_rows]),
    )


def main():
    results = starmap_in_parallel(measure_power, list(product(DIFFERENCES, SIZES)))
    rates = np.reshape(results, (len(DIFFERENCES), len(SIZES), -1))
    rows = [
        [name, *map(format_percentages, rates_by_size.T)]
        for name, rates_by_size in zip(DIFFERENCES, rates, strict=True)
    ]
    header = ["Differences", "Found by t", "Found by us", "Coverage", "Equal systems flagged"]
    print_table("Percentages at " + " / ".join(map(str, SIZES)) + " cases", header, rows)
    if rates[..., 1].min() < 0.7 or is_significantly_above(rates[..., 3].max(), 0.06, STUDY_COUNT):
        raise SystemExit("power is under 70%, or the type I error rate is over 6%")


if __name__ == "__main__":
    main()
