"""Finds the run from which each case has been worse than it was before.

The input is a matrix of cases by runs, from 0 for the worst score to 1 for the best, with NaN where there is none.
"""

import numpy as np

from evalreport.stats.types import Bools, Floats, Ints

_ALPHA = 0.01
# In standard deviations of the difference between a run and the mean of the earlier runs.
_MIN_GAP = 3.5


def find_breaks(scores: Floats, noise: float) -> Ints:
    """Return for each case the first run of a final stretch that is worse than its earlier runs, or -1 if none is.

    A run counts as a failure if it is no better than the best run of the stretch. With T runs, f failures and a
    stretch of s, the chance that the stretch has only failures is C(T - s, f - s) / C(T, f). The stretch is worse if
    that is under 1%, or if there is no earlier failure and the gap is large against `noise`, the standard deviation
    of a case between runs. A gap of the whole scale is always large.
    """
    # Column j is now the case's (j + 1)-th latest score, and the end of a stretch of that length.
    runs = scores.shape[1] - 1 - np.argsort(np.isnan(scores[:, ::-1]), axis=1, kind="stable")
    values = np.take_along_axis(scores, runs, axis=1)
    run_counts = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    lengths = np.arange(1, values.shape[1] + 1)
    earlier_counts = np.maximum(run_counts - lengths, 1)

    failure_counts = np.maximum.accumulate(_count_at_most(values), axis=1)
    stretch_maxima = np.maximum.accumulate(values, axis=1)
    # A candidate is a stretch that is preceded by a better run.
    is_candidate = np.zeros(values.shape, bool)
    is_candidate[:, :-1] = values[:, 1:] > stretch_maxima[:, :-1]

    log_factorials = np.cumulative_sum(np.log(lengths), include_initial=True)
    log_p_values = log_factorials[failure_counts] - log_factorials[failure_counts - lengths]
    log_p_values -= log_factorials[run_counts] - log_factorials[earlier_counts]
    # Bonferroni's correction. A pass/fail case has at most one candidate.
    candidate_counts = np.maximum(is_candidate.sum(axis=1, keepdims=True), 1)
    is_unlikely = log_p_values < np.log(_ALPHA / candidate_counts) - 1e-9

    sums, square_sums = np.nancumsum(values, axis=1), np.nancumsum(values**2, axis=1)
    earlier_means = (sums[:, -1:] - sums) / earlier_counts
    earlier_variances = (square_sums[:, -1:] - square_sums) / earlier_counts - earlier_means**2
    gap_errors = np.sqrt(np.maximum(earlier_variances, noise**2) * (1 + 1 / earlier_counts))
    gaps = earlier_means - stretch_maxima
    is_separated = (failure_counts == lengths) & ((gaps > _MIN_GAP * gap_errors) | (gaps == 1))

    is_break = is_candidate & (is_unlikely | is_separated)
    statistics = (earlier_means - sums / lengths) * np.sqrt(lengths * earlier_counts)
    best_columns = np.where(is_break, statistics, -np.inf).argmax(axis=1)
    break_runs: Ints = np.where(is_break.any(axis=1), runs[np.arange(len(runs)), best_columns], -1)
    return break_runs


def _count_at_most(values: Floats) -> Ints:
    """Return for each value the number of values in its row that are at most as large. NaN sorts last."""
    order = np.argsort(values, axis=1)
    sorted_values = np.take_along_axis(values, order, axis=1)
    is_last_of_tie = np.diff(sorted_values, axis=1, append=np.inf) != 0
    ranks = np.where(is_last_of_tie, np.arange(1, values.shape[1] + 1), values.shape[1])
    counts = np.empty_like(order)
    np.put_along_axis(counts, order, np.minimum.accumulate(ranks[:, ::-1], axis=1)[:, ::-1], axis=1)
    return counts


def find_outages(failure_counts: Floats, case_counts: Floats) -> Bools:
    """Return for each run whether every case failed, and that is unlikely at the failure rate of the other runs."""
    is_total_failure = (failure_counts == case_counts) & (case_counts > 0)
    other_case_count = case_counts[~is_total_failure].sum()
    # The rule of succession keeps the rate above 0, so that the failure of one or two cases is no outage.
    failure_rate = (failure_counts[~is_total_failure].sum() + 1) / (other_case_count + 2)
    is_outage: Bools = is_total_failure & (failure_rate**case_counts < _ALPHA / len(case_counts))
    return is_outage & (other_case_count > 0)
