"""Selects the next cases for people to label, for the study's corrected scores."""

import numpy as np

from evalreport.analyses.preparation import PreparedStudy, prepare_study
from evalreport.estimation.estimand import Estimand
from evalreport.gate.rule_evaluation import build_rule_estimand
from evalreport.metrics.corrected import CorrectedMean
from evalreport.stats.stratified_mean import StratifiedSample
from evalreport.stats.types import Bools, Floats, Ints
from evalreport.study.model import Study
from evalreport.utils.errors import InputError, format_option

# Human differences vary most where the judge's score changed, so those strata are sampled this much more densely.
_CHANGED_DENSITY = 2.5


def select_next_labels(study: Study, label_count: int) -> list[str]:
    """Return the ids of up to `label_count` cases that lack a label in some run, in order of priority.

    One case from each stratum without a label comes first. The rest are a seeded random sample.
    """
    if label_count < 1:
        raise InputError(f"{format_option('labels', label_count)} asks for no case; expected a number from 1")
    prepared = prepare_study(study, with_rules=True)
    prepared.diagnostics.require_resolved(for_verdict=False)
    dataset = prepared.dataset
    metrics = [metric for metric in prepared.metrics.values() if isinstance(metric, CorrectedMean)]
    if not metrics:
        raise InputError(
            f"{format_option('labels')} chooses the labels of a corrected score, and the study has none; give "
            f"{format_option('statistic', 'corrected')} and {format_option('truth')}, whose column may still be empty"
        )
    needs_label = _mask_unlabelled_cases(prepared, metrics)
    # Random ranks, offset from the seed so that they are independent of a budget's sampling order.
    ranks = np.random.default_rng([study.seed, 1]).permutation(dataset.case_count)
    priorities = ranks.astype(float)

    estimands = [_build_overall_estimand(prepared, metric) for metric in metrics]
    # Unequal densities are valid only if every estimate can stratify by what determines them.
    has_one_response = not dataset.models and max(map(len, dataset.repeat_names)) <= 1
    if len(metrics) == 1 and len(dataset.systems) <= 2 and has_one_response:
        samples = _build_samples(estimands[0])
        if len(samples) == 1:
            priorities = allocate_labels(samples[0], ranks, is_difference=len(dataset.systems) == 2)

    estimands += [
        build_rule_estimand(dataset, prepared.attributes, prepared.metrics[rule.metric], rule)
        for rule in prepared.rules
        if prepared.metrics[rule.metric] in metrics and not rule.is_per_case
    ]
    for sample in (sample for estimand in estimands for sample in _build_samples(estimand)):
        for stratum in np.unique(sample.strata[sample.in_unlabelled_stratum]):
            cases = sample.items[sample.strata == stratum] // dataset.items_per_case
            priorities[cases[ranks[cases].argmin()]] = -1
    order = np.lexsort([ranks, priorities])
    return dataset.get_raw_ids(order[needs_label[order]][:label_count] * dataset.items_per_case)


def _mask_unlabelled_cases(prepared: PreparedStudy, metrics: list[CorrectedMean]) -> Bools:
    """Return a mask of the cases that have a counted response with a judge score and no label."""
    dataset = prepared.dataset
    needs_label = np.zeros(dataset.case_count, bool)
    for metric in metrics:
        for system, scores in enumerate(metric.recorded_scores):
            assert scores.truth is not None
            items = Estimand(metric, (system,), prepared.counted_items, {}).get_scored_items()
            is_unlabelled = (~np.isnan(scores.responses[items]) & np.isnan(scores.truth[items])).any(axis=1)
            needs_label[items[is_unlabelled] // dataset.items_per_case] = True
    return needs_label


def _build_overall_estimand(prepared: PreparedStudy, metric: CorrectedMean) -> Estimand:
    """Return the difference of the last two systems, or the only system's score."""
    return Estimand(metric, tuple(range(len(prepared.dataset.systems)))[-2:], prepared.counted_items, {})


def _build_samples(estimand: Estimand) -> list[StratifiedSample]:
    assert isinstance(estimand.metric, CorrectedMean)
    items = estimand.get_scored_items()
    return estimand.metric.build_samples(estimand.system_scores, items, refine=False) if len(items) else []


def allocate_labels(sample: StratifiedSample, ranks: Ints, is_difference: bool) -> Floats:
    """Return each case's priority: its stratum's labelled proportion once it is labelled, over the target density.

    Taking the lowest first fills the strata that are furthest below their target, at random within each.
    """
    # A case that only one run scored is in no stratum, and is sampled at the base density.
    priorities = (ranks + 0.5) / len(ranks)
    for stratum in range(sample.strata.max() + 1):
        in_stratum = sample.strata == stratum
        cases = sample.items[in_stratum & ~sample.is_labelled]
        case_count = np.count_nonzero(in_stratum)
        density = _CHANGED_DENSITY if is_difference and sample.judge[in_stratum].all() else 1
        label_counts = np.arange(case_count - len(cases), case_count) + 0.5
        priorities[cases[np.argsort(ranks[cases])]] = label_counts / case_count / density
    return priorities
