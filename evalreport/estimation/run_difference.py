"""The difference between two consecutive runs of a trend, whose cases may differ."""

from collections.abc import Callable
from math import inf, nan

import numpy as np
from msgspec.structs import replace

from evalreport.estimation.estimand import Estimand
from evalreport.metrics.units import has_scale_mismatch
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.schema.findings import Difference, Score, get_finite_or_none
from evalreport.schema.messages import Message, Remark
from evalreport.stats.means import compute_newcombe_interval
from evalreport.stats.types import Interval


def compute_run_difference(
    dataset: AlignedDataset,
    estimand: Estimand,
    paired_row: Difference,
    before: Score,
    after: Score,
    can_pair_shared_items: Callable[[int, int, int], bool],
) -> Difference:
    """Return the paired difference where the runs allow it, else the unpaired one with Newcombe's interval.

    `paired_row`, `before` and `after` must hold default intervals. `can_pair_shared_items` takes the numbers of items
    scored by both runs, by the earlier one and by the later one. Runs that are not comparable get no interval.
    """
    estimate = None if before.estimate is None or after.estimate is None else after.estimate - before.estimate
    unpaired_row = replace(
        paired_row,
        estimate=estimate,
        low=None,
        high=None,
        standard_error=None,
        n=after.n,
        missing=after.missing,
        expected=after.expected,
        p_value=None,
        p_adjusted=None,
        significant=None,
        method=after.method,
        paired=False,
        alone=None,
        note="",
    )
    if incompatibility := _find_incompatibility(dataset, estimand, before, after):
        return replace(unpaired_row, note=incompatibility)

    interval = compute_newcombe_interval(_convert_to_interval(before), _convert_to_interval(after))
    standard_error = get_finite_or_none(interval.standard_error)
    before_items, after_items = (run.get_scored_items() for run in estimand.split_by_system())
    if estimand.metric.method == "score" and np.array_equal(before_items, after_items):
        return replace(paired_row, standard_error=standard_error)
    shared_items = estimand.get_scored_items()
    if can_pair_shared_items(len(shared_items), len(before_items), len(after_items)):
        note = paired_row.note or Remark.SHARED_CASES(shared=paired_row.n, before=before.n, after=after.n)
        return replace(paired_row, alone=estimand.estimate_each_system(shared_items), note=note)
    return replace(
        unpaired_row,
        low=get_finite_or_none(interval.low),
        high=get_finite_or_none(interval.high),
        standard_error=standard_error,
        significant=interval.low > 0 or interval.high < 0,
    )


def _convert_to_interval(score: Score) -> Interval:
    return Interval(
        nan if score.estimate is None else score.estimate,
        -inf if score.low is None else score.low,
        inf if score.high is None else score.high,
        nan if score.standard_error is None else score.standard_error,
    )


def _find_incompatibility(dataset: AlignedDataset, estimand: Estimand, before: Score, after: Score) -> Message | None:
    """Return the first reason why the two runs cannot be compared, or None."""
    for score in (before, after):
        if score.estimate is None:
            return Remark.NO_SCORE(system=score.system)
    info = estimand.metric.info
    if info.scale_assumed and has_scale_mismatch(
        info.column, [scores.responses / info.per for scores in estimand.system_scores]
    ):
        return Remark.OTHER_SCALES()
    before_models, after_models = (
        np.unique(run.get_expected_items() % dataset.items_per_case) for run in estimand.split_by_system()
    )
    if not np.array_equal(before_models, after_models):
        return Remark.OTHER_MODELS()
    if not _has_proportional_weights(dataset, estimand):
        return Remark.OTHER_WEIGHTS()
    for score in (before, after):
        if score.grade not in ("medium", "high"):
            return Remark.LOW_GRADE(system=score.system, grade=score.grade)
    return None


def _has_proportional_weights(dataset: AlignedDataset, estimand: Estimand) -> bool:
    """Return whether the two runs weight their shared items equally, up to a constant factor."""
    before, after = (scores.weights for scores in estimand.system_scores)
    if before is None or after is None:
        return True
    in_before, in_after = ((dataset.grids[system][estimand.items] >= 0).any(axis=1) for system in estimand.systems)
    shared_items = estimand.items[in_before & in_after]
    before, after = before[shared_items], after[shared_items]
    return bool(np.allclose(before * after.sum(), after * before.sum(), rtol=1e-9, atol=0))
