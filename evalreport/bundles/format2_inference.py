"""The intervals, ranks and label checks of format 2, where format 3 changed them."""

from collections.abc import Sequence
from dataclasses import replace

from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.gate.validity_checks import FailedValidityCheck
from evalreport.metrics.classifiers import MacroF1, Precision
from evalreport.metrics.statistic import MIN_CASES_PER_LABEL, Mean, Statistic
from evalreport.planning.pilot import ObservedPilot
from evalreport.schema.findings import Score
from evalreport.schema.messages import Advice, Cause
from evalreport.stats.classification import PRECISION, MacroF1Formula
from evalreport.stats.power import PowerFunction
from evalreport.stats.sequential_power import OperatingCharacteristics, SequentialDesign
from evalreport.stats.types import Bools, Floats


class Format2MacroF1Formula(MacroF1Formula):
    def select_classes(self, counts: Floats) -> Bools:
        """Return the labels that are true or predicted for any case."""
        return counts.sum(axis=0) + counts.sum(axis=1) > 0


def restore_format2_formula(metric: Statistic) -> None:
    """Give `metric` the formula that it had in format 2, in place."""
    if isinstance(metric, MacroF1):
        metric.formula = Format2MacroF1Formula()
    elif isinstance(metric, Precision):
        metric.formula = replace(PRECISION, continuity_correction=0)
    elif isinstance(metric, Mean):
        metric.unseen_range_share = 0


class Format2RuleEvaluation(RuleEvaluation):
    def compute_safe_bound(self, low: float | None, high: float | None) -> float | None:
        """Return the row's own limit for a mean without a scale, which had no safe bound."""
        if self.estimand.metric.is_unbounded_mean:
            return low if self.rule.is_lower_bound else high
        return super().compute_safe_bound(low, high)


class Format2Pilot(ObservedPilot):
    """Plans a mean without a scale from its default interval."""

    def build_pass_power_function(self, level: float, centered: bool = False) -> PowerFunction | None:
        return self.build_power_function(level, self.sign, not self.metric.is_unbounded_mean, centered)

    def _simulate_unbounded_mean(self, design: SequentialDesign) -> OperatingCharacteristics | None:
        return self._simulate_normal_design(design, use_safe_bound=False)


def check_rare_labels_in_study(evaluation: RuleEvaluation) -> FailedValidityCheck | None:
    """Fail if a label is rare among all the cases that were run, whichever of them the rule selects."""
    metric = evaluation.estimand.metric
    if not (isinstance(metric, MacroF1) and metric.rare_label_count):
        return None
    return FailedValidityCheck(
        Cause.RARE_LABELS(count=metric.rare_label_count, fewest=MIN_CASES_PER_LABEL),
        Advice.MORE_OF_EACH_LABEL(fewest=MIN_CASES_PER_LABEL),
    )


def rank_by_unpaired_scores(metric: Statistic, scores: Sequence[Score]) -> dict[str, int]:
    """Return each system's rank by its score on the cases that it scored, whichever the other systems scored."""
    sign = -1 if metric.info.better == "lower" else 1
    signed_scores = {row.system: sign * row.estimate for row in scores if row.estimate is not None}
    return {
        system: 1 + sum(other > score + 1e-12 * abs(other) for other in signed_scores.values())
        for system, score in signed_scores.items()
    }
