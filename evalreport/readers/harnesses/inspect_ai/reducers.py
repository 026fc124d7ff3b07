"""Inspect's epoch reducers, which combine the scores of a case's epochs into one score."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

type Reducer = Callable[[Sequence[float]], float | None]

MEAN_REDUCER = "mean"


def find_reducer(name: str) -> Reducer | None:
    """Return the built-in reducer `name`, or None for a custom one."""
    if match := re.fullmatch(r"(at_least|pass_at|pass_k)_(\d{1,9})", name):
        return partial(_reduce_with_k, match[1], int(match[2]))
    return _SIMPLE_REDUCERS.get(name)


def _reduce_with_k(kind: str, k: int, scores: Sequence[float]) -> float | None:
    """Return whether at least k epochs pass, or the unbiased estimate of pass@k ("pass_at") or pass^k ("pass_k")."""
    pass_count = sum(score >= 1 for score in scores)
    epoch_count = len(scores)
    if kind == "at_least":
        return float(pass_count >= k)
    if epoch_count < k:
        return None
    if kind == "pass_k":
        return math.comb(pass_count, k) / math.comb(epoch_count, k)
    return 1 - math.comb(epoch_count - pass_count, k) / math.comb(epoch_count, k)


def _find_majority(scores: Sequence[float]) -> float | None:
    """Return the score that more than half of the epochs have, or None."""
    score, count = Counter(scores).most_common(1)[0]
    return score if 2 * count > len(scores) else None


_SIMPLE_REDUCERS: dict[str, Reducer] = {
    MEAN_REDUCER: statistics.fmean,
    "median": statistics.median,
    "mode": statistics.mode,
    "majority": _find_majority,
    "max": max,
    "min": min,
}
