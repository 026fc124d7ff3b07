"""Measures false ships and coverage of unpaired decisions, with the true difference on the limit.

Usage: python -m benchmarks.unpaired [STUDY_COUNT]
"""

import sys
from typing import Any, NamedTuple

import numpy as np

import evalreport

LIMIT = -0.03


class Design(NamedTuple):
    name: str
    baseline_rate: float
    user_counts: tuple[int, int]
    mean_cases_per_user: float = 1


DESIGNS = (
    Design("400 and 400 cases, rate 0.8", 0.8, (400, 400)),
    Design("600 and 150 cases, rate 0.95", 0.95, (600, 150)),
    Design("80 and 80 users of 5 cases on average, rate 0.8", 0.8, (80, 80), 5),
)


def simulate_run(rng: np.random.Generator, rate: float, user_count: int, design: Design, prefix: str) -> list[Any]:
    """Return the rows of one run. The cases of a user have an intraclass correlation of 1/3."""
    user_rates = rng.beta(2 * rate, 2 * (1 - rate), user_count)
    users = np.repeat(np.arange(user_count), rng.geometric(1 / design.mean_cases_per_user, user_count))
    scores = rng.random(len(users)) < user_rates[users]
    return [
        {"id": f"{prefix}{index}", "user": f"{prefix}{user}", "score": int(score)}
        for index, (user, score) in enumerate(zip(users.tolist(), scores.tolist(), strict=True))
    ]


def measure_design(design: Design, study_count: int) -> tuple[float, float]:
    """Return the proportions of studies that ship, and whose interval contains the true difference."""
    rng = np.random.default_rng(2026)
    cluster = "user" if design.mean_cases_per_user > 1 else "none"
    ship_count = covered_count = 0
    for _ in range(study_count):
        baseline = simulate_run(rng, design.baseline_rate, design.user_counts[0], design, "a")
        candidate = simulate_run(rng, design.baseline_rate + LIMIT, design.user_counts[1], design, "b")
        results = evalreport.decide(
            baseline, candidate, paired=False, metric="score", limit=LIMIT, cluster=cluster, errors="none"
        )
        [rule] = results.decision.rules
        ship_count += results.decision.verdict == "ship"
        covered_count += rule.low <= LIMIT <= rule.high
    return ship_count / study_count, covered_count / study_count


def main() -> None:
    study_count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    print("| Design | Studies | False ships | Coverage |\n|---|---|---|---|")
    for design in DESIGNS:
        ship_rate, coverage = measure_design(design, study_count)
        print(f"| {design.name} | {study_count:,} | {ship_rate:.1%} | {coverage:.1%} |", flush=True)


if __name__ == "__main__":
    main()
