"""Partitions a judge's scores into strata within which the human labels can be treated as a random sample.

The partition depends on the judge's scores and on which rows are labelled, never on the labels' values.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from evalreport.stats.distributions import critical_value
from evalreport.stats.types import Bools, Floats, Ints

_SELECTION_TEST_ALPHA = 0.01
# Neighbouring thresholds give nearly the same test, so Bonferroni's correction counts at most this many per feature.
_MAX_TESTS_PER_FEATURE = 10
_MIN_LABELS_PER_BIN = 5
_MAX_BINS = 32
# With fewer ties, the judge's difference is binned like a continuous score.
_MIN_TIED_PROPORTION = 0.1

type _SplitFinder = Callable[[Sequence[Floats], Bools], Bools | None]


def build_required_strata(judge: Floats, is_difference: bool, features: Sequence[Floats], is_labelled: Bools) -> Ints:
    """Return each row's stratum, numbered from 0. A stratum may have no label.

    The strata are a pass/fail judge's values, or the sign of the judge's difference. Each is split wherever the
    labelled proportion depends significantly on one of `features`.
    """
    values = np.sign(judge) if is_difference else judge
    distinct_values, strata = np.unique(values, return_inverse=True)
    if is_difference:
        has_one_step_size = len(np.unique(np.abs(judge[judge != 0]))) <= 1
        is_discrete = has_one_step_size or float(np.mean(judge == 0)) >= _MIN_TIED_PROPORTION
    else:
        is_discrete = len(distinct_values) <= 2
    return _split_strata(strata if is_discrete else np.zeros_like(strata), features, is_labelled, _find_selection_split)


def refine_strata(strata: Ints, features: Sequence[Floats], is_labelled: Bools) -> Ints:
    """Return `strata` split at the medians of `features` for as long as both halves keep enough labels.

    This bins graded scores, and removes the bias of a selection that is too weak to be significant.
    """
    min_label_count = max(_MIN_LABELS_PER_BIN, int(is_labelled.sum()) // _MAX_BINS)
    return _split_strata(strata, features, is_labelled, partial(_find_median_split, min_label_count=min_label_count))


def _split_strata(strata: Ints, features: Sequence[Floats], is_labelled: Bools, find_split: _SplitFinder) -> Ints:
    """Return `strata` split recursively, until `find_split` returns None for each partly labelled stratum."""
    pending = [np.flatnonzero(strata == stratum) for stratum in range(strata.max() + 1)]
    result = np.empty_like(strata)
    stratum_count = 0
    while pending:
        rows = pending.pop()
        labelled = is_labelled[rows]
        is_partly_labelled = labelled.any() and not labelled.all()
        is_lower = find_split([feature[rows] for feature in features], labelled) if is_partly_labelled else None
        if is_lower is None:
            result[rows] = stratum_count
            stratum_count += 1
        else:
            pending += [rows[is_lower], rows[~is_lower]]
    return result


def _find_selection_split(features: Sequence[Floats], is_labelled: Bools) -> Bools | None:
    """Return a mask of the rows up to the threshold with the largest G statistic, or None if it is not significant."""
    row_count, label_count = len(is_labelled), int(is_labelled.sum())
    null_likelihood = _compute_log_likelihood(np.array([label_count]), np.array([row_count]))[0]
    max_statistic, best_mask, test_count = 0.0, None, 0
    for feature in features:
        if feature.min() == feature.max():
            continue
        thresholds, row_counts = np.unique(feature, return_counts=True)
        lower_rows = np.cumsum(row_counts)[:-1]
        lower_labels = np.searchsorted(np.sort(feature[is_labelled]), thresholds[:-1], side="right")
        likelihoods = _compute_log_likelihood(lower_labels, lower_rows)
        likelihoods += _compute_log_likelihood(label_count - lower_labels, row_count - lower_rows)
        test_count += min(len(likelihoods), _MAX_TESTS_PER_FEATURE)
        if (statistic := 2 * float(likelihoods.max() - null_likelihood)) > max_statistic:
            max_statistic, best_mask = statistic, feature <= thresholds[likelihoods.argmax()]
    if not test_count or max_statistic <= critical_value(1 - _SELECTION_TEST_ALPHA / test_count) ** 2:
        return None
    return best_mask


def _compute_log_likelihood(label_counts: Ints, row_counts: Ints) -> Floats:
    """Return the maximized binomial log likelihood of each pair of counts."""
    counts = np.array([label_counts, row_counts - label_counts])
    log_likelihoods: Floats = (counts * np.log(np.maximum(counts, 1) / row_counts)).sum(axis=0)
    return log_likelihoods


def _find_median_split(features: Sequence[Floats], is_labelled: Bools, min_label_count: int) -> Bools | None:
    """Return a mask of the lower half by the first feature that leaves `min_label_count` on each side, or None."""
    label_count = int(is_labelled.sum())
    if label_count < 2 * min_label_count:
        return None
    for feature in features:
        if feature.min() == feature.max():
            continue
        median = np.partition(feature, len(feature) // 2)[len(feature) // 2]
        splits: tuple[Bools, Bools] = (feature < median, feature <= median)
        for is_lower in splits:
            if min_label_count <= np.count_nonzero(is_lower & is_labelled) <= label_count - min_label_count:
                return is_lower
    return None
