"""Each case's history over the runs of a trend, and the runs in which every case failed."""

from collections.abc import Iterator
from itertools import groupby
from typing import get_args

import numpy as np

from evalreport.estimation.segments import PooledRuns
from evalreport.metrics.statistic import Mean
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.schema.trend import ABSENT_CODE, FAIL_CODE, MISSING_CODE, PASS_CODE, CaseHistory, CaseStatus, Outage
from evalreport.stats.case_history import find_breaks, find_outages
from evalreport.stats.types import Bools, Floats, Ints

_STATUSES: tuple[CaseStatus, ...] = get_args(CaseStatus)
_STABLE = len(_STATUSES)
_CELLS_PER_BATCH = 200_000
# The part of the scale that the scores of a graded case must span for it to be flaky.
_MIN_FLAKY_RANGE = 0.5


def analyze_case_histories(dataset: AlignedDataset, pooled: PooledRuns) -> tuple[list[CaseHistory], list[Outage]]:
    """Return the cases that are not stable, and the outages. Only a mean with a scale and a direction has either.

    The cases are sorted by status, then the latest change first, then the lowest pass rate first.
    """
    info, run_count = pooled.metric.info, len(dataset.systems)
    if not (isinstance(pooled.metric, Mean) and info.scale and info.better):
        return [], []
    worst, best = info.scale if info.better == "higher" else info.scale[::-1]
    # Rounding makes equal the means of the same responses in another order.
    values = np.round((pooled.scores.values - worst) / (best - worst), 9)
    case_counts = np.bincount(pooled.runs, pooled.is_scored, run_count).astype(float)
    is_outage = find_outages(np.bincount(pooled.runs, values == 0, run_count).astype(float), case_counts)
    # An outage that has ended is no evidence about any one case.
    is_ignored = is_outage & (np.arange(run_count) < np.flatnonzero(~is_outage & (case_counts > 0)).max(initial=0))

    rows = np.flatnonzero(np.bincount(pooled.items, pooled.is_scored)[pooled.items] > 1)
    rows = rows[np.argsort(pooled.items[rows], kind="stable")]
    is_counted = pooled.is_scored[rows] & ~is_ignored[pooled.runs[rows]]
    noise = _estimate_noise(pooled.items[rows[is_counted]], values[rows[is_counted]])

    batches = []
    for items, scores, is_expected in _iterate_grids(pooled.items[rows], pooled.runs[rows], values[rows], run_count):
        statuses, change_runs = _classify_cases(np.where(is_ignored, np.nan, scores), noise, info.pass_fail)
        is_listed = statuses != _STABLE
        codes = _encode_outcomes(scores[is_listed], is_expected[is_listed])
        batches.append((items[is_listed], statuses[is_listed], change_runs[is_listed], codes))
    outages = list(_group_outages(dataset.systems, info.name, is_outage))
    if not batches:
        return [], outages

    items, statuses, change_runs, codes = map(np.concatenate, zip(*batches, strict=True))
    pass_counts = np.count_nonzero(codes == ord(PASS_CODE), axis=1)
    run_counts = np.count_nonzero((codes != ord(MISSING_CODE)) & (codes != ord(ABSENT_CODE)), axis=1)
    ids = dataset.get_item_labels(items)
    histories = [
        CaseHistory(
            id=ids[index],
            metric=info.name,
            status=_STATUSES[statuses[index]],
            since=dataset.systems[change_runs[index]] if change_runs[index] >= 0 else None,
            pass_count=int(pass_counts[index]),
            run_count=int(run_counts[index]),
            outcomes=codes[index].tobytes().decode(),
        )
        for index in np.lexsort((pass_counts / run_counts, -change_runs, statuses)).tolist()
    ]
    return histories, outages


def _estimate_noise(items: Ints, values: Floats) -> float:
    """Return the standard deviation of a case between runs, from successive differences. 0 for pass/fail scores."""
    differences = np.diff(values)[np.diff(items) == 0]
    if not len(differences) or np.isin(values, (0, 1)).all():
        return 0.0
    return float(np.sqrt(np.mean(differences**2) / 2))


def _iterate_grids(items: Ints, runs: Ints, values: Floats, run_count: int) -> Iterator[tuple[Ints, Floats, Bools]]:
    """Yield batches of items, each with its scores by run and the mask of its expected runs. `items` is sorted."""
    distinct_items, indices = np.unique(items, return_inverse=True)
    batch_size = max(1, _CELLS_PER_BATCH // run_count)
    for start in range(0, len(distinct_items), batch_size):
        batch_items = distinct_items[start : start + batch_size]
        rows = slice(*np.searchsorted(indices, [start, start + batch_size]))
        scores = np.full((len(batch_items), run_count), np.nan)
        is_expected = np.zeros(scores.shape, bool)
        scores[indices[rows] - start, runs[rows]] = values[rows]
        is_expected[indices[rows] - start, runs[rows]] = True
        yield batch_items, scores, is_expected


def _classify_cases(scores: Floats, noise: float, is_pass_fail: bool) -> tuple[Ints, Ints]:
    """Return each case's index in `_STATUSES` or `_STABLE`, and the run in which it broke or was fixed, or -1."""
    lowest, highest = np.fmin.reduce(scores, axis=1), np.fmax.reduce(scores, axis=1)
    break_runs, fix_runs = np.full((2, len(scores)), -1)
    is_varying = highest > lowest
    break_runs[is_varying] = find_breaks(scores[is_varying], noise)
    fix_runs[is_varying] = find_breaks(1 - scores[is_varying], noise)
    is_flaky = lowest < 1 if is_pass_fail else highest - lowest >= _MIN_FLAKY_RANGE
    conditions = {
        "broken": break_runs > fix_runs,
        "fixed": fix_runs >= 0,
        "flaky": is_flaky & (highest > 0),
        "never_passed": highest == 0,
    }
    statuses = np.select([conditions[status] for status in _STATUSES], range(_STABLE), _STABLE)
    return statuses, np.maximum(break_runs, fix_runs)


def _encode_outcomes(scores: Floats, is_expected: Bools) -> np.typing.NDArray[np.uint8]:
    """Return the ASCII codes of `CaseHistory.outcomes`."""
    digits = ord("0") + np.clip(np.round(10 * np.nan_to_num(scores)), 1, 9)
    conditions = [~is_expected, np.isnan(scores), scores == 1, scores == 0]
    codes = [ord(code) for code in (ABSENT_CODE, MISSING_CODE, PASS_CODE, FAIL_CODE)]
    return np.select(conditions, codes, digits).astype(np.uint8)


def _group_outages(run_names: list[str], metric: str, is_outage: Bools) -> Iterator[Outage]:
    for is_outage_group, group in groupby(range(len(run_names)), is_outage.__getitem__):
        if is_outage_group:
            runs = list(group)
            yield Outage(metric=metric, first=run_names[runs[0]], last=run_names[runs[-1]], run_count=len(runs))
