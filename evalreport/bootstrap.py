"""Efron's percentile bootstrap on plain values, as the lessons teach it.

Values are a sequence, which keeps its order, or `{id: value}`, which is sorted by id as text.
For decisions use `evalreport.compare`, whose default interval keeps a positive width on near-perfect scores.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evalreport.numerals import fixed
from evalreport.stats.percentile import (
    compute_percentile_limits,
    generate_resample_indices,
    resample_means,
    resample_statistic,
)
from evalreport.stats.types import RESAMPLES, SEED, Floats, Ints, Sample
from evalreport.stats.variance import compute_moments
from evalreport.utils import limits, progress
from evalreport.utils.errors import InputError, format_list

__all__ = [
    "Bootstrap",
    "bootstrap_mean",
    "bootstrap_statistic",
    "paired_difference",
    "resample_picks",
    "standard_error",
    "wins_losses",
]

type Values = Iterable[float] | Mapping[Any, float]


@dataclass(frozen=True)
class Bootstrap:
    """An estimate from `n` cases, with its percentile confidence interval at `level`."""

    estimate: float
    low: float
    high: float
    n: int
    level: float
    seed: int
    resampled: Floats = field(compare=False)
    """The statistic of each resample, in the order drawn."""

    def __repr__(self) -> str:
        text = f"{fixed(self.estimate)} [{fixed(self.low)}, {fixed(self.high)}] (n={self.n})".replace("−", "-")
        return text if self.low < self.high else f"{text}; the resamples show no spread, which is not certainty"


def bootstrap_mean(values: Values, resamples: int = RESAMPLES, seed: int = SEED, level: float = 0.95) -> Bootstrap:
    """Return the mean, with its percentile bootstrap confidence interval."""
    _, numbers = read_values(values, "values")
    return _bootstrap_array_mean(numbers, resamples, seed, level)


def paired_difference(
    baseline: Values, candidate: Values, resamples: int = RESAMPLES, seed: int = SEED, level: float = 0.95
) -> Bootstrap:
    """Return `bootstrap_mean` of the per-case differences, candidate minus baseline."""
    _, baseline_values, candidate_values = read_pairs(baseline, candidate)
    return _bootstrap_array_mean(candidate_values - baseline_values, resamples, seed, level)


def wins_losses(baseline: Values, candidate: Values) -> dict[str, list[Any]]:
    """Return the ids, or indices, of the cases where the candidate is "better", "worse" and the "same"."""
    ids, baseline_values, candidate_values = read_pairs(baseline, candidate)
    masks = {
        "better": candidate_values > baseline_values,
        "worse": candidate_values < baseline_values,
        "same": candidate_values == baseline_values,
    }
    return {name: [ids[index] for index in np.flatnonzero(mask).tolist()] for name, mask in masks.items()}


def standard_error(values: Values) -> float:
    """Return the standard error of the mean: the sample standard deviation (with n - 1) over the square root of n."""
    _, numbers = read_values(values, "values")
    if len(numbers) < 2:
        raise InputError("a standard error needs at least two values")
    return compute_moments(Sample(numbers)).standard_error


def bootstrap_statistic(
    statistic: Callable[[Floats], float],
    values: Values,
    candidate: Values | None = None,
    *,
    clusters: Iterable[Any] | Mapping[Any, Any] | None = None,
    resamples: int = RESAMPLES,
    seed: int = SEED,
    level: float = 0.95,
) -> Bootstrap:
    """Return `statistic` of the per-case values, with its percentile bootstrap confidence interval.

    With `candidate`, the result is its statistic minus that of `values`, on the same resamples. With `clusters`,
    which has a label for each case, whole clusters are resampled.
    """
    _validate_options(resamples, level)
    candidate_values = None
    if candidate is None:
        ids, baseline_values = read_values(values, "values")
    else:
        ids, baseline_values, candidate_values = read_pairs(values, candidate)
    labels = ids if clusters is None else read_clusters(clusters, ids)
    unit_by_label: dict[Any, int] = {}
    units = np.array([unit_by_label.setdefault(label, len(unit_by_label)) for label in labels])
    if clusters is not None and len(unit_by_label) < 2:
        raise InputError("no interval: only one cluster")

    def compute_statistic(rows: Ints) -> float:
        if candidate_values is None:
            return statistic(baseline_values[rows])
        return statistic(candidate_values[rows]) - statistic(baseline_values[rows])

    with progress.show_status("Resampling"):
        resampled = resample_statistic(compute_statistic, units, resamples, seed)
    if not np.isfinite(resampled).all():
        raise InputError("the statistic is not a finite number on every resample; handle that case in it")
    estimate = float(compute_statistic(np.arange(len(ids))))
    low, high = compute_percentile_limits(resampled, level)
    return Bootstrap(estimate, low, high, len(ids), level, seed, resampled)


def resample_picks(n: int, resamples: int, seed: int = SEED) -> Ints:
    """Return the case indices of the first `resamples` resamples of `n` cases, one row per resample."""
    return np.concatenate(list(generate_resample_indices(n, resamples, seed)))


def read_values(values: Any, parameter_name: str) -> tuple[Sequence[Any], Floats]:
    """Return the case ids, which are a range for a sequence, and the values. Raise InputError unless all are finite."""
    ids: Sequence[Any] | None = None
    if hasattr(values, "items"):
        items = list(values.items())
        # A pandas Series with the default index keeps its order, like a sequence.
        if type(getattr(values, "index", None)).__name__ != "RangeIndex":
            items.sort(key=lambda item: str(item[0]))
        ids = [case_id for case_id, _ in items]
        values = [value for _, value in items]
    if hasattr(type(values), "filled"):
        # For a NumPy masked array, `tolist` gives None for masked entries, whereas `asarray` ignores the mask.
        values = values.tolist()
    try:
        numbers = np.asarray(values if hasattr(values, "__len__") else list(values), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{parameter_name}: expected a number for each case ({error})") from None
    if numbers.ndim != 1 or not len(numbers):
        raise InputError(f"{parameter_name}: expected one number for each case, and at least one case")
    if ids is None:
        ids = range(len(numbers))
    is_finite = np.isfinite(numbers)
    if not is_finite.all():
        case_id = ids[int(is_finite.argmin())]
        raise InputError(
            f"{parameter_name}[{case_id!r}] is missing; score it, or use evalreport.compare, which counts it"
        )
    return ids, numbers


def read_pairs(baseline: Values, candidate: Values) -> tuple[Sequence[Any], Floats, Floats]:
    """Return the case ids and both systems' values. Raise InputError unless the systems have the same cases."""
    ids, baseline_values = read_values(baseline, "baseline")
    candidate_ids, candidate_values = read_values(candidate, "candidate")
    if len(ids) != len(candidate_ids):
        raise InputError(f"baseline has {len(ids)} cases and candidate {len(candidate_ids)}; pairs need the same cases")
    if ids != candidate_ids and list(map(str, ids)) != list(map(str, candidate_ids)):
        unpaired = sorted(set(map(str, ids)) ^ set(map(str, candidate_ids)))
        raise InputError(
            f"pairs need the same ids in both runs, or two plain sequences; unpaired: {format_list(unpaired)}"
        )
    return ids, baseline_values, candidate_values


def read_clusters(clusters: Any, ids: Sequence[Any]) -> list[Any]:
    """Return the cluster label of each of `ids`, from a mapping, or from a sequence if the cases have no ids."""
    is_mapping = hasattr(clusters, "items")
    if not is_mapping and not isinstance(ids, range):
        raise InputError("values have ids, so clusters needs them too: pass {id: cluster}")
    labels = [clusters.get(case_id) for case_id in ids] if is_mapping else list(clusters)
    # Only NaN differs from itself.
    if len(labels) != len(ids) or any(label is None or label != label for label in labels):
        raise InputError("clusters needs one label for each case")
    return labels


def _bootstrap_array_mean(values: Floats, resamples: int, seed: int, level: float) -> Bootstrap:
    _validate_options(resamples, level)
    with progress.show_status("Resampling"):
        [means] = resample_means([Sample(values)], resamples, seed)
    low, high = compute_percentile_limits(means, level)
    return Bootstrap(float(values.mean()), low, high, len(values), level, seed, means)


def _validate_options(resamples: int, level: float) -> None:
    if not 1 <= resamples <= limits.MAX_RESAMPLES:
        raise InputError(f"resamples is {resamples:,}; expected 1 to {limits.MAX_RESAMPLES:,}")
    if not 0 < level < 1:
        raise InputError(f"level is {level}; expected a share such as 0.95")
