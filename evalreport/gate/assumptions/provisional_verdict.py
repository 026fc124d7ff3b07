"""The verdict if every assumption holds, and the verdicts under other assumptions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from evalreport.estimation.estimator import Estimator
from evalreport.gate.candidate_count import adjust_evaluation
from evalreport.gate.decision import combine_outcomes
from evalreport.gate.every_case import judge_per_case_rule
from evalreport.gate.methods import GateMethods
from evalreport.gate.rule_evaluation import RuleEvaluation, build_rule_estimand
from evalreport.gate.validity_checks import find_failed_check
from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.schema.findings import Outcome, Verdict
from evalreport.study.model import Rule, Study


class ProvisionalVerdict:
    """Evaluates the rules on demand, so that a study in which no check finds anything pays for no interval."""

    def __init__(
        self,
        study: Study,
        dataset: AlignedDataset,
        attributes: CaseAttributes,
        estimator: Estimator,
        metrics: Mapping[str, Statistic],
        rules: Sequence[Rule],
        methods: GateMethods,
    ) -> None:
        self._methods = methods
        self.evaluations = []
        for rule in rules:
            estimand = build_rule_estimand(dataset, attributes, metrics[rule.metric], rule)
            self.evaluations.append(RuleEvaluation(study, dataset, attributes, estimator, rule, estimand))
        self.evaluations = list(map(adjust_evaluation, self.evaluations))

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return list(map(self._compute_outcome, self.evaluations))

    @property
    def value(self) -> Verdict:
        return combine_outcomes(self.outcomes)

    def changes_with(self, transform: Callable[[RuleEvaluation], RuleEvaluation]) -> bool:
        """Return whether the verdict differs once `transform` has been applied to each rule's evaluation."""
        return self._decide(map(transform, self.evaluations)) != self.value

    def _decide(self, evaluations: Iterable[RuleEvaluation]) -> Verdict:
        return combine_outcomes(map(self._compute_outcome, evaluations))

    def _compute_outcome(self, evaluation: RuleEvaluation) -> Outcome:
        if evaluation.rule.is_per_case:
            return judge_per_case_rule(evaluation).outcome
        outcome = evaluation.outcome
        if outcome != "inconclusive" and find_failed_check(evaluation, self._methods.get_validity_checks(outcome)):
            return "inconclusive"
        return outcome


def replace_metric(evaluation: RuleEvaluation, metric: Statistic) -> RuleEvaluation:
    """Return `evaluation` on a modified copy of its metric."""
    return replace(evaluation, estimand=evaluation.estimand._replace(metric=metric))
