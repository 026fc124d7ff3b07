"""False ships and selection bias when the best of many systems is chosen: python -m benchmarks.selection [STUDIES]"""

import sys

import numpy as np

import evalreport

CASE_COUNT = 200
TRUE_SCORE = 0.7
STUDY_COUNT = 400


def draw_runs(system_count, rng, is_correlated=True):
    """Return pass/fail runs whose true scores are all `TRUE_SCORE`. Correlated runs share each case's difficulty."""
    pass_rates = rng.beta(2 * TRUE_SCORE, 2 * (1 - TRUE_SCORE), CASE_COUNT) if is_correlated else TRUE_SCORE
    scores = (rng.random((system_count, CASE_COUNT)) < pass_rates).astype(int)
    return {f"system-{index}": row.tolist() for index, row in enumerate(scores)}


def measure_selection_on_limit(system_count, study_count, rng):
    """Return the proportion of studies that select a system, when each is independent and just under the limit."""
    rules = [{"metric": "score", "at_least": TRUE_SCORE + 1e-9}]
    ship_count = 0
    for _ in range(study_count):
        runs = draw_runs(system_count, rng, is_correlated=False)
        results = evalreport.decide(runs=runs, baseline="system-0", rules=rules, objective="score")
        ship_count += results.decision.verdict == "ship"
    return ship_count / study_count


def measure_best_of_equal_prompts(prompt_count, study_count, rng):
    """Return the ship rates without and with `candidate_count`, and the biases of the observed and corrected scores."""
    rows = []
    for _ in range(study_count):
        runs = draw_runs(prompt_count + 1, rng)
        baseline, *prompts = runs
        winner = max(prompts, key=lambda name: sum(runs[name]))
        options = {"baseline": baseline, "candidate": winner, "limit": 0}
        unadjusted = evalreport.decide(runs={name: runs[name] for name in (baseline, winner)}, **options)
        adjusted = evalreport.decide(runs=runs, candidate_count=prompt_count, **options)
        ships = [results.decision.verdict == "ship" for results in (unadjusted, adjusted)]
        rows.append([*ships, adjusted.selection.observed - TRUE_SCORE, adjusted.selection.estimate - TRUE_SCORE])
    return np.mean(rows, axis=0).tolist()


def main():
    study_count = int(sys.argv[1]) if sys.argv[1:] else STUDY_COUNT
    print(f"{study_count:,} studies of {CASE_COUNT} cases for each row", flush=True)
    unadjusted, adjusted, observed_bias, bias = measure_best_of_equal_prompts(30, study_count, np.random.default_rng(1))
    print(f"Best of 30 equal prompts ships: {unadjusted:.1%} unadjusted, {adjusted:.1%} with candidate_count")
    print(f"Bias in points: {100 * observed_bias:+.2f} observed, {100 * bias:+.2f} cross-validated", flush=True)
    for candidate_count in (6, 30):
        rate = measure_selection_on_limit(candidate_count + 1, study_count, np.random.default_rng(candidate_count))
        print(f"A system is selected among {candidate_count} on the limit: {rate:.1%}", flush=True)


if __name__ == "__main__":
    main()
