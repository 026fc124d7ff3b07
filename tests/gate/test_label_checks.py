"""Macro F1 averages over the true labels, and does not pass while one of them lacks cases."""

import numpy as np
import pytest
from support import make_ids

import evalreport
from benchmarks.coverage_measures import compute_interval, simulate_skewed_precision
from benchmarks.measure_scenarios import SCENARIOS, draw_sample

MACRO_F1 = {"metric": "label", "statistic": "macro_f1", "truth": "gold"}


def test_labels_that_are_only_predicted_are_not_classes():
    gold = np.resize(["a", "b", "c", "d"], 1000).astype(object)
    baseline = gold.copy()
    baseline[:20] = [f"invalid {index}" for index in range(20)]
    candidate = np.where(np.arange(1000) < 200, np.roll(gold, 1), gold)
    runs = [{"id": make_ids(1000), "label": list(labels), "gold": list(gold)} for labels in (baseline, candidate)]
    results = evalreport.decide(*runs, limit=-0.03, **MACRO_F1)
    # Each label has 245 true positives and 5 false negatives in the baseline, and 200, 50 and 50 in the candidate.
    assert [row.estimate for row in results.scores] == pytest.approx([490 / 495, 0.8])
    assert results.decision.verdict == "do_not_ship"


def decide_first_batch(gold, seed, truth_in_cases=True, budget="all"):
    """Return the rule's result on the first 400 cases, for a candidate that misses only the label "rare"."""
    gold_by_id = dict(zip(make_ids(len(gold)), gold, strict=True))
    cases = {"id": list(gold_by_id), **({"gold": gold} if truth_in_cases else {})}

    def build_runs(ids):
        truth = [gold_by_id[case] for case in ids]
        truth_column = {} if truth_in_cases else {"gold": truth}
        answers = (truth, [label.replace("rare", "a") for label in truth])
        return [{"id": ids, "label": labels, **truth_column} for labels in answers]

    options = {"cases": cases, "budget": budget, "seed": seed, "limit": -0.05, **MACRO_F1}
    ids = evalreport.next_cases(*build_runs(make_ids(2)), size=400, **options)
    return evalreport.decide(*build_runs([*make_ids(2), *ids]), **options).decision.rules[0]


def test_no_pass_while_a_listed_label_is_unsampled():
    gold = [*["a", "b"] * 997, *["rare"] * 6]
    rules = [decide_first_batch(gold, seed) for seed in range(8)]
    assert "pass" not in {rule.outcome for rule in rules}
    rule = next(rule for rule in rules if rule.cause == "unsampled_labels")
    assert "no case so far has 1 listed label" in rule.reason


def test_early_pass_needs_the_labels_of_pending_cases():
    gold = ["a", "b"] * 1000
    assert decide_first_batch(gold, 0).outcome == "pass"
    rule = decide_first_batch(gold, 0, truth_in_cases=False)
    assert rule.cause == "unknown_labels"
    assert "Move the column gold to the cases file" in rule.next_step
    assert decide_first_batch(gold, 0, truth_in_cases=False, budget=400).outcome == "pass"


@pytest.mark.parametrize(("topic", "cause"), [("x", "meets"), ("y", "rare_labels")])
def test_rare_labels_are_counted_on_the_cases_of_the_rule(topic, cause):
    gold = [*["a", "b", "c"] * 100, *["a", "b"] * 149, "c", "c"]
    run = {"id": make_ids(600), "label": gold, "gold": gold, "topic": ["x"] * 300 + ["y"] * 300}
    rules = [{"metric": "label", "at_least": 0.1, "where": {"topic": topic}}]
    assert evalreport.decide(run, rules=rules, **MACRO_F1).decision.rules[0].cause == cause


def test_safe_bound_of_a_precision_difference_has_a_continuity_correction():
    scenario = SCENARIOS["Precision"][0]
    systems = draw_sample(scenario, 0.05, 1000, False, np.random.default_rng(0))
    positive_count = min(observations.values.sum() for observations in systems)
    default, safe = (compute_interval(scenario.formula, systems, conservative) for conservative in (False, True))
    assert safe.low == pytest.approx(default.low - 0.5 / positive_count)


def test_false_ship_rate_of_precision_is_controlled():
    assert simulate_skewed_precision(100, study_count=200) <= 0.035
