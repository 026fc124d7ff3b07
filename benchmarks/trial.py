"""Helpers that pass simulated scores through the gate's code, without loading a study for every sample."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np

from evalreport.analyses.preparation import prepare_study
from evalreport.api import build_study
from evalreport.estimation.estimand import Estimand
from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.study.model import Rule

MAX_FALSE_SHIP_RATE = 0.03


class Trial:
    """A study design with scores from 0 to 1 unless `scale` is given, and optionally repeats, clusters and weights.

    Outcomes omit the gate's validity checks on grades and missing responses, which can only withhold a verdict.
    """

    def __init__(self, case_count, repeat_count=1, clusters=None, weights=None, **options):
        cases = np.repeat(np.arange(case_count), repeat_count)
        # The scores are placeholders, which `_build_estimand` replaces.
        run = {
            "id": [f"{case:06}" for case in cases],
            "trial": np.arange(len(cases)) % repeat_count,
            "score": cases % 2,
        }
        for key, column in (("cluster", clusters), ("weight", weights)):
            if column is not None:
                run[key] = column[cases]
                options[key] = key
        study = build_study([run, run], {"metric": "score", "scale": (0, 1), **options}, ordered=True)
        self.prepared = prepare_study(study, with_rules=False)
        self.metric = self.prepared.metrics["score"]

    def estimate_difference(self, baseline, candidate):
        """Return the result row for candidate minus baseline."""
        return self.prepared.estimator.estimate_difference(self._build_estimand([baseline, candidate]))

    def evaluate_rule(self, limit, *systems, look_size=None):
        """Return the outcome and result row of the rule that one system, or the difference of two, is at least `limit`.

        With `look_size`, this is an interim analysis of that many cases, and the budget is the full case count.
        """
        rule_key = "difference_at_least" if len(systems) > 1 else "at_least"
        evaluation = self.build_evaluation(rule_key, limit, systems, look_size)
        return evaluation.outcome, evaluation.row

    def build_evaluation(self, rule_key, limit, systems, look_size=None):
        """Return the gate's evaluation of the rule `rule_key: limit` on the scores in `systems`."""
        return RuleEvaluation(
            self.prepared.study,
            self.prepared.dataset,
            self.prepared.attributes,
            self.prepared.estimator,
            Rule(metric="score", **{rule_key: limit}),
            self._build_estimand(systems, look_size),
        )

    def _build_estimand(self, systems, look_size=None):
        system_scores = []
        for scores, placeholder in zip(systems, self.metric.system_scores, strict=False):
            responses = np.asarray(scores, float).reshape(placeholder.responses.shape)
            values = self.metric.item_values(responses, None)
            system_scores.append(replace(placeholder, responses=responses, values=values))
        metric = self.metric.with_scores(system_scores)
        items = self.prepared.counted_items
        if look_size:
            metric = metric.with_options(information_fraction=look_size / len(items))
            items = items[:look_size]
        return Estimand(metric, tuple(range(len(systems))), items, {})


def build_paired_scores(differences):
    """Return baseline and candidate scores such that candidate minus baseline equals `differences`."""
    return np.maximum(-differences, 0), np.maximum(differences, 0)


def is_significantly_above(rate, max_rate, study_count):
    """Return whether a simulated rate exceeds `max_rate` by more than 2.5 Monte Carlo standard errors."""
    return rate > max_rate + 2.5 * np.sqrt(max_rate * (1 - max_rate) / study_count)


def starmap_in_parallel(function, argument_tuples):
    """Return `function(*arguments)` for each tuple, using one process per core."""
    with ProcessPoolExecutor() as executor:
        return list(executor.map(function, *zip(*argument_tuples, strict=True)))
