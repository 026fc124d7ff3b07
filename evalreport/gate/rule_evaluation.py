"""Evaluates one rule: computes the confidence interval on the rule's cases and compares it with the limit."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Self

import numpy as np
from msgspec import structs

from evalreport.estimation.estimand import Estimand, filter_counted_items
from evalreport.estimation.estimator import Estimator
from evalreport.gate.pairing import DEFAULT_PAIRING, Pairing
from evalreport.metrics.corrected import CorrectedMean
from evalreport.metrics.statistic import Statistic
from evalreport.numerals import format_filter
from evalreport.planning.label_pilot import LabelPilot
from evalreport.planning.pilot import ObservedPilot
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.preprocessing.sampling_order import SamplingOrder
from evalreport.schema.findings import Difference, Outcome, Score, get_finite_or_none
from evalreport.stats.types import Interval
from evalreport.study.model import Rule, Study
from evalreport.utils.errors import InputError


@dataclass(frozen=True)
class RuleEvaluation:
    study: Study
    dataset: AlignedDataset
    attributes: CaseAttributes
    estimator: Estimator
    rule: Rule
    estimand: Estimand
    pairing: Pairing = DEFAULT_PAIRING

    def with_estimand(self, estimand: Estimand) -> Self:
        return replace(self, estimand=estimand)

    @property
    def redacted_rule(self) -> Rule:
        """The rule with its `where` values redacted for output."""
        return structs.replace(self.rule, where=self.attributes.redact_where(self.rule.where))

    @cached_property
    def row(self) -> Score | Difference:
        """The score, difference or ratio that the rule limits, with its default interval."""
        if not self.rule.paired:
            return self.estimator.estimate_score(self.estimand)
        row = self.pairing.estimate_difference(self.estimator, self.estimand)
        if not self.rule.relative:
            return row
        ratio = self.compute_interval()
        return structs.replace(
            row,
            estimate=get_finite_or_none(ratio.estimate),
            low=get_finite_or_none(ratio.low) if row.paired else None,
            high=get_finite_or_none(ratio.high) if row.paired else None,
            note=ratio.caveat,
            alone=self.estimand.estimate_each_system(self.estimand.get_scored_items()),
        )

    @property
    def is_unpaired(self) -> bool:
        """Whether the row is a difference between runs on different cases."""
        return isinstance(self.row, Difference) and not self.row.paired

    @cached_property
    def decision_limits(self) -> tuple[float | None, float | None]:
        """The row's confidence limits, with the safe bound replacing the one that a pass must clear."""
        low, high = self.row.low, self.row.high
        # A trend's step between different cases cannot pass, so it needs no safe bound.
        if self.is_unpaired and not self.estimand.is_unpaired:
            return low, high
        safe_bound = self.compute_safe_bound(low, high)
        return (safe_bound, high) if self.rule.is_lower_bound else (low, safe_bound)

    @property
    def pass_bound(self) -> float | None:
        """The one of `decision_limits` that a pass must clear."""
        low, high = self.decision_limits
        return low if self.rule.is_lower_bound else high

    @property
    def outcome(self) -> Outcome:
        """The outcome before any validity check."""
        return compare_with_limit(self.rule, *self.decision_limits)

    @property
    def outcome_without_safe_bound(self) -> Outcome:
        return compare_with_limit(self.rule, self.row.low, self.row.high)

    @property
    def fails_on_sample_only(self) -> bool:
        """Whether the rule fails, although rare outcomes that were not sampled could bring it within the limit."""
        if self.outcome != "fail" or self.is_unpaired or not self.estimand.metric.has_distinct_safe_bound:
            return False
        safe_interval = self.compute_interval(use_safe_bound=True)
        return compare_with_limit(self.rule, safe_interval.low, safe_interval.high) != "fail"

    @cached_property
    def missing_counts(self) -> list[int]:
        """The number of missing responses for each of the estimand's systems."""
        items = self.estimand.get_expected_items()
        system_scores = (self.estimand.metric.recorded_scores[system] for system in self.estimand.systems)
        return [int((scores.expected_counts[items] - scores.scored_counts[items]).sum()) for scores in system_scores]

    def compute_interval(self, **inference_options: object) -> Interval:
        """Return the interval on the items that every system scored, with `inference_options` overridden."""
        return self.estimand.with_options(**inference_options).compute_interval(as_ratio=self.rule.relative)

    def compute_safe_bound(self, low: float | None, high: float | None) -> float | None:
        """Return the confidence limit that a pass must clear, widened to allow for outcomes not yet observed."""
        bound = low if self.rule.is_lower_bound else high
        if bound is None or self.estimand.metric.method == "percentile":
            return bound
        safe_interval = self.compute_interval(use_safe_bound=True)
        if self.rule.is_lower_bound:
            return get_finite_or_none(min(bound, safe_interval.low))
        return get_finite_or_none(max(bound, safe_interval.high))

    def create_pilot(self, pilot_class: type[ObservedPilot]) -> ObservedPilot:
        """Return the rule's cases as the pilot of a power analysis."""
        # A budget counts cases, so its labels are taken to grow in proportion to them.
        if isinstance(self.estimand.metric, CorrectedMean) and not self.study.budget:
            pilot_class = LabelPilot
        return pilot_class(
            self.study,
            self.dataset,
            self.attributes,
            self.estimator,
            self.redacted_rule,
            self.estimand,
            self.pairing.supports_budget,
        )


def build_rule_estimand(dataset: AlignedDataset, attributes: CaseAttributes, metric: Statistic, rule: Rule) -> Estimand:
    """Return the estimand that `rule` limits. Raise `InputError` if it selects no case and none is pending."""
    order = attributes.sampling_order
    system_names = dataset.roles if rule.paired else [dataset.roles.candidate]
    systems = tuple(dataset.systems.index(name or "") for name in system_names)
    items = np.flatnonzero(attributes.select_items(rule.where, "a rule"))
    estimand = Estimand(metric, systems, items, {})

    has_pending_cases = order is not None and (
        order.analyzed_count < order.max_cases or (rule.is_per_case and not order.is_complete.all())
    )
    if not (has_pending_cases or any(len(score.get_expected_items()) for score in estimand.split_by_system())):
        raise InputError(f"the rule on {rule.metric} selects no case ({format_filter(rule.where)}); check its where")
    if order is None or rule.is_per_case:
        return estimand
    case_count, max_case_count = count_rule_cases(dataset, attributes, order, rule)
    estimand = estimand._replace(items=filter_counted_items(order, items))
    return estimand.with_options(information_fraction=case_count / max_case_count)


def count_rule_cases(
    dataset: AlignedDataset, attributes: CaseAttributes, order: SamplingOrder, rule: Rule
) -> tuple[int, int]:
    """Return the number of cases that `rule` selects so far, and at the end of the budget.

    Cases that are not yet listed are assumed to match the rule in the same proportion as the listed ones.
    """
    is_selected = attributes.select_items(rule.where, "a rule")
    analyzed_count = dataset.count_cases(np.flatnonzero(is_selected & order.select_first_cases(order.analyzed_count)))
    planned_count = dataset.count_cases(np.flatnonzero(is_selected & order.select_first_cases(order.planned_count)))
    return analyzed_count, max(1, round(planned_count * order.max_cases / order.planned_count))


def compare_with_limit(rule: Rule, low: float | None, high: float | None) -> Outcome:
    """Return "pass" if the whole interval meets the rule's limit, "fail" if none of it does, else "inconclusive"."""
    low = -inf if low is None else low
    high = inf if high is None else high
    if rule.is_lower_bound:
        worst_margin, best_margin = low - rule.limit, high - rule.limit
    else:
        worst_margin, best_margin = rule.limit - high, rule.limit - low
    # The limit is inclusive, regardless of rounding error.
    tolerance = 1e-12 * abs(rule.limit)
    if worst_margin >= -tolerance:
        return "pass"
    return "fail" if best_margin < -tolerance else "inconclusive"
