"""Selects the best candidate that passes every rule, and estimates its score without selection bias."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf, isclose, isnan
from typing import NamedTuple

import numpy as np
from msgspec import structs

from evalreport.analyses.methods import Methods
from evalreport.estimation.estimand import Estimand, filter_counted_items
from evalreport.estimation.estimator import Estimator
from evalreport.estimation.interval_methods import INTERVAL_METHODS
from evalreport.gate.assumptions.provisional_verdict import ProvisionalVerdict
from evalreport.gate.candidate_count import compute_adjusted_level
from evalreport.gate.every_case import judge_per_case_rule
from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.gate.rules import collect_rules, convert_to_metric_units
from evalreport.metrics.corrected import CorrectedMean
from evalreport.metrics.direction import ask_for_direction
from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.preprocessing.diagnostics import Diagnostic
from evalreport.preprocessing.roles import Roles
from evalreport.schema.findings import Outcome, Verdict, get_finite_or_none
from evalreport.schema.selection import CandidateResult, CandidateRuleResult, CandidateStatus, Selection
from evalreport.stats.cross_validation import FOLD_COUNT, cross_validate_maximum
from evalreport.stats.types import Ints
from evalreport.study.model import Rule, Study
from evalreport.utils.errors import InputError, format_option, quote_value, suggest_name
from evalreport.utils.names import normalize_column_name

_STATUS_BY_VERDICT: dict[Verdict, CandidateStatus] = {
    "ship": "pass",
    "inconclusive": "inconclusive",
    "do_not_ship": "fail",
}


class SelectedCandidate(NamedTuple):
    study: Study
    """The study with its `candidate_count` resolved."""
    dataset: AlignedDataset
    """Its candidate is the best that passes, else the best that is inconclusive, else the best."""
    selection: Selection | None
    """None while a setting that the selection needs is unresolved."""
    diagnostics: Sequence[Diagnostic] = ()


def require_selection_options(study: Study) -> None:
    """Raise `InputError` if `objective` or `candidate_count` is combined with a key that does not support it."""
    option = format_option("objective" if study.objective else "candidate_count")
    conflicts = {"trend": study.trend, "method": study.method == "percentile"}
    if study.objective:
        has_candidate = bool(study.candidate) or any(run.role == "candidate" for run in study.runs)
        conflicts |= {"candidate": has_candidate, "budget": bool(study.budget)}
    for key, is_set in conflicts.items():
        if is_set:
            raise InputError(f"{option} cannot be combined with {format_option(key)}; drop one of the two")
    if not study.has_rules:
        raise InputError(f"{option} needs a rule; give {format_option('limit', -0.03)}, or rules: in a study")


def select_candidate(
    study: Study,
    dataset: AlignedDataset,
    attributes: CaseAttributes,
    metrics: Mapping[str, Statistic],
    methods: Methods,
) -> SelectedCandidate:
    """Return every candidate's outcomes at the adjusted level, and the candidate that the verdict is about."""
    if len(dataset.systems) < 3:
        raise InputError(f"{format_option('objective')} needs three or more systems; with two, name the baseline")
    has_paired_rule = study.has_limits or any(rule.paired for rule in study.rules)
    baseline = dataset.roles.baseline if has_paired_rule or study.baseline else None
    names = [name for name in dataset.systems if name != baseline]
    dataset = replace(dataset, roles=Roles(baseline, names[-1]))
    if not metrics:
        return SelectedCandidate(study, dataset, None)
    objective = _get_objective_metric(study, metrics)
    if not objective.info.better:
        return SelectedCandidate(study, dataset, None, [ask_for_direction(objective.info.name, "for an objective")])
    declared_rules, diagnostics = collect_rules(study, dataset, metrics, False)
    if methods.has_blocking_settings(diagnostics):
        return SelectedCandidate(study, dataset, None, diagnostics)
    candidate_count = study.candidate_count or len(names)
    if candidate_count < len(names):
        raise InputError(
            f"{format_option('objective')} selects among {len(names)} candidates, so "
            f"{format_option('candidate_count')} cannot be {candidate_count}; drop it, or give at least {len(names)}"
        )

    study = structs.replace(study, objective=objective.info.name, candidate_count=candidate_count)
    rules = [convert_to_metric_units(rule, metrics[rule.metric]) for rule in declared_rules]
    interval_method = INTERVAL_METHODS[study.method](study, dataset, attributes.clusters)
    estimator = methods.get_estimator_class()(dataset, attributes.clusters, study.level, interval_method)
    items = np.arange(dataset.item_count)
    candidates = []
    for name in names:
        candidate_dataset = replace(dataset, roles=Roles(baseline, name))
        verdict = ProvisionalVerdict(study, candidate_dataset, attributes, estimator, metrics, rules, methods)
        score = estimator.estimate_score(Estimand(objective, (dataset.systems.index(name),), items, {}))
        candidates.append(
            CandidateResult(
                system=name,
                status=_STATUS_BY_VERDICT[verdict.value],
                estimate=score.estimate,
                missing=score.missing,
                rules=list(map(_build_rule_result, verdict.evaluations, verdict.outcomes, strict=True)),
            )
        )
    sign = _get_sign(objective)
    candidates.sort(key=lambda row: (inf if row.estimate is None else -sign * row.estimate, row.system))
    compared_metrics = [metrics[name] for name in dict.fromkeys([objective.info.name, *(r.metric for r in rules)])]
    candidates = _mark_dominated(candidates, compared_metrics, dataset, estimator)
    featured = min(candidates, key=lambda row: list(_STATUS_BY_VERDICT.values()).index(row.status))

    selection = Selection(
        system=None,
        metric=objective.info.name,
        candidate_count=candidate_count,
        level=compute_adjusted_level(study.level, candidate_count),
        candidates=candidates,
    )
    if featured.status == "pass":
        index = candidates.index(featured)
        # Inconclusive candidates are included, since passing a rule is itself a selection on these cases.
        competitors = [dataset.systems.index(row.system) for row in candidates[index:] if row.status != "fail"]
        estimate = _cross_validate(study, objective, competitors, items) if candidate_count == len(names) else None
        candidates[index] = structs.replace(featured, status="selected")
        selection = structs.replace(selection, system=featured.system, observed=featured.estimate, estimate=estimate)
    return SelectedCandidate(study, replace(dataset, roles=Roles(baseline, featured.system)), selection)


def describe_declared_selection(
    study: Study,
    dataset: AlignedDataset,
    attributes: CaseAttributes,
    metrics: Mapping[str, Statistic],
    rules: Sequence[Rule],
) -> Selection:
    """Return the selection for a named candidate, on the first rule's metric.

    It has a cross-validated estimate only if the inputs hold every candidate, and the named one is their best.
    """
    metric, candidate_count = metrics[rules[0].metric], study.candidate_count or 1
    items = filter_counted_items(attributes.sampling_order, np.arange(dataset.item_count))
    scores = {
        system: metric.compute_estimate(
            metric.system_scores[system], Estimand(metric, (system,), items, {}).get_scored_items()
        )
        for system, name in enumerate(dataset.systems)
        if name != dataset.roles.baseline
    }
    observed = scores[dataset.systems.index(dataset.roles.candidate or "")]
    is_best = not isnan(observed) and all(
        _get_sign(metric) * (observed - score) >= 0 or isclose(observed, score) for score in scores.values()
    )
    can_cross_validate = is_best and metric.info.better and len(scores) == candidate_count
    return Selection(
        system=dataset.roles.candidate,
        metric=metric.info.name,
        candidate_count=candidate_count,
        level=compute_adjusted_level(study.level, candidate_count),
        observed=get_finite_or_none(observed),
        estimate=_cross_validate(study, metric, list(scores), items) if can_cross_validate else None,
    )


def _get_objective_metric(study: Study, metrics: Mapping[str, Statistic]) -> Statistic:
    objective = study.objective or ""
    metric_by_key = {normalize_column_name(name): metric for name, metric in metrics.items()}
    if metric := metrics.get(objective) or metric_by_key.get(normalize_column_name(objective)):
        return metric
    hint = suggest_name(objective, list(metrics))
    raise InputError(f"{format_option('objective')} {quote_value(objective)} is not one of the metrics; {hint}")


def _get_sign(metric: Statistic) -> int:
    return -1 if metric.info.better == "lower" else 1


def _build_rule_result(evaluation: RuleEvaluation, outcome: Outcome) -> CandidateRuleResult:
    if evaluation.rule.is_per_case:
        result = judge_per_case_rule(evaluation)
        return CandidateRuleResult(outcome=outcome, expected=result.expected, failed=result.failed)
    row = evaluation.row
    return CandidateRuleResult(outcome=outcome, estimate=row.estimate, low=row.low, high=row.high)


def _mark_dominated(
    candidates: Sequence[CandidateResult], metrics: Sequence[Statistic], dataset: AlignedDataset, estimator: Estimator
) -> list[CandidateResult]:
    """Return `candidates` with `dominated_by` set from their overall estimates on the `metrics` with a direction."""
    items = np.arange(dataset.item_count)
    directed_metrics = [metric for metric in metrics if metric.info.better]
    systems = [dataset.systems.index(row.system) for row in candidates]
    estimates = [
        [estimator.estimate_score(Estimand(metric, (system,), items, {})).estimate for metric in directed_metrics]
        for system in systems
    ]
    signed_estimates = np.array(estimates, float) * [_get_sign(metric) for metric in directed_metrics]
    is_eligible = np.array([row.status != "fail" for row in candidates])
    marked = []
    for row, row_estimates in zip(candidates, signed_estimates, strict=True):
        is_tied = np.isclose(signed_estimates, row_estimates, rtol=1e-12, atol=0)
        dominates = is_eligible & (is_tied | (signed_estimates > row_estimates)).all(axis=1) & ~is_tied.all(axis=1)
        dominated_by = candidates[int(dominates.argmax())].system if dominates.any() else None
        marked.append(structs.replace(row, dominated_by=dominated_by))
    return marked


def _cross_validate(study: Study, metric: Statistic, systems: Sequence[int], items: Ints) -> float | None:
    """Return the cross-validated score of the best of `systems` on the items that all of them scored.

    Return None for fixed cases, for a statistic that is not a mean, and for fewer units than folds.
    """
    items = Estimand(metric, tuple(systems), items, {}).get_scored_items()
    clusters = metric.inference_options.clusters
    _, first_indices, codes = np.unique(
        items if clusters is None else clusters[items], return_index=True, return_inverse=True
    )
    if study.fixed_cases or isinstance(metric, CorrectedMean) or len(first_indices) < FOLD_COUNT:
        return None
    # Units are numbered by first appearance, because a bundle renames the clusters.
    units = first_indices.argsort().argsort()[codes]
    totals, weights = [], []
    for system in systems:
        sample = metric.get_sample([metric.system_scores[system]], items, None)
        if sample is None:
            return None
        item_weights = np.ones(len(items)) if sample.weights is None else sample.weights
        totals.append(np.bincount(units, _get_sign(metric) * sample.values * item_weights))
        weights.append(np.bincount(units, item_weights))
    maximum = cross_validate_maximum(np.array(totals, float).T, np.array(weights, float).T, study.seed)
    return get_finite_or_none(_get_sign(metric) * maximum)
