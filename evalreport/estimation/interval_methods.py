"""The methods that the study key `method` selects for reported intervals. A verdict never depends on the choice."""

from collections.abc import Sequence
from math import log, nan

import numpy as np
from msgspec.structs import replace

from evalreport.estimation.estimand import Estimand
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.schema.findings import Difference, Score, get_finite_or_none
from evalreport.schema.messages import Message, Remark
from evalreport.stats.distributions import compute_upper_tail, critical_value
from evalreport.stats.types import Floats, Ints
from evalreport.study.model import Study
lazy from evalreport.stats.percentile import compute_percentile_limits, resample_means


class IntervalMethod:
    """The default method, which keeps each statistic's default interval. Subclasses replace it."""

    replaces_intervals = False

    def __init__(self, study: Study, dataset: AlignedDataset, clusters: Ints | None) -> None:
        self._study = study
        self._dataset = dataset
        self._clusters = clusters

    def apply_to_rows[Row: (Score, Difference, Score | Difference)](
        self, estimands: Sequence[Estimand], rows: Sequence[Row]
    ) -> list[Row]:
        """Return `rows`, one for each of `estimands`, with this method's intervals."""
        return list(rows)

    def apply_to_run_difference(self, row: Difference, before: Score, after: Score) -> Difference:
        """Return the difference `row` between two consecutive runs, with this method's interval."""
        return row


class PercentileBootstrap(IntervalMethod):
    """The percentile bootstrap. The means in one call to `apply_to_rows` share their resampled indices."""

    replaces_intervals = True

    def apply_to_rows[Row: (Score, Difference, Score | Difference)](
        self, estimands: Sequence[Estimand], rows: Sequence[Row]
    ) -> list[Row]:
        results = [replace(row, method="percentile") for row in rows]
        for index, estimates in self._resample_estimates(estimands, rows).items():
            if not len(estimates):
                continue
            low, high = compute_percentile_limits(estimates, self._study.level)
            note: Message | str = ""
            if high - low <= 1e-12 * abs(high):
                low = high = rows[index].estimate or 0.0
                note = self._describe_zero_width(estimands[index])
            results[index] = replace(
                results[index], low=get_finite_or_none(low), high=get_finite_or_none(high), note=note
            )
        return results

    def apply_to_run_difference(self, row: Difference, before: Score, after: Score) -> Difference:
        """Return `row` with an unpaired normal interval from the runs' combined standard error.

        A row that is paired on a subset of the cases is returned unchanged.
        """
        if row.paired and row.n < max(before.n, after.n):
            return row
        row = replace(row, method="percentile")
        if row.significant is None or before.estimate is None or after.estimate is None:
            return row
        estimate = after.estimate - before.estimate
        standard_error = nan if row.standard_error is None else row.standard_error
        half_width = critical_value(self._study.level) * standard_error
        p_value = get_finite_or_none(2 * compute_upper_tail(abs(estimate) / standard_error)) if standard_error else None
        return replace(
            row,
            estimate=estimate,
            low=get_finite_or_none(estimate - half_width),
            high=get_finite_or_none(estimate + half_width),
            n=after.n,
            missing=after.missing,
            expected=after.expected,
            p_value=p_value,
            p_adjusted=p_value,
            significant=abs(estimate) > half_width,
            paired=False,
            alone=None,
            note="" if standard_error else Remark.FLAT_RUNS(before=before.n, after=after.n),
        )

    def _resample_estimates(
        self, estimands: Sequence[Estimand], rows: Sequence[Score | Difference]
    ) -> dict[int, Floats]:
        """Return the bootstrap estimates by row index, for the rows that need them."""
        estimates: dict[int, Floats] = {}
        samples = {}
        for index, (estimand, row) in enumerate(zip(estimands, rows, strict=True)):
            metric, items = estimand.metric, estimand.get_scored_items()
            is_single_cluster = len(items) > 1 and self._count_units(items) == 1
            if row.estimate is None or is_single_cluster or metric.method == "percentile":
                continue
            if sample := metric.get_sample(estimand.system_scores, items, self._clusters):
                samples[index] = sample
            else:
                estimates[index] = metric.compute_bootstrap_estimates(estimand.system_scores, items, self._clusters)
        means = resample_means(list(samples.values()), self._study.resample_count, self._study.seed)
        return estimates | dict(zip(samples, means, strict=True))

    def _count_units(self, items: Ints) -> int:
        """Return the number of resampling units: clusters if the study has them, else items."""
        return len(items) if self._clusters is None else len(np.unique(self._clusters[items]))

    def _describe_zero_width(self, estimand: Estimand) -> Message:
        """Return the note for an interval of zero width, with the rule-of-three bound at the study's level."""
        info, items = estimand.metric.info, estimand.get_scored_items()
        case_count = self._dataset.count_cases(items)
        is_difference = len(estimand.systems) > 1
        values = estimand.system_scores[-1].values[items]
        if is_difference:
            values = values - estimand.system_scores[0].values[items]
        if np.ptp(values) > 1e-12 * abs(values[0]):
            return Remark.FLAT_RESAMPLES(cases=case_count)

        max_unseen_rate = -log(1 - self._study.level) / self._count_units(items)
        if is_difference:
            return Remark.CONSTANT_SCORES(change=float(values[0]), cases=case_count, rate=max_unseen_rate)
        if info.better and info.scale and values[0] == info.scale[0 if info.better == "lower" else 1]:
            return Remark.ALL_PASS(cases=case_count, rate=max_unseen_rate)
        if info.better and info.pass_fail and values[0] in (0, 1):
            return Remark.ALL_FAIL(cases=case_count, rate=max_unseen_rate)
        return Remark.CONSTANT_SCORES(change=None, cases=case_count, rate=max_unseen_rate)


INTERVAL_METHODS = {"score": IntervalMethod, "percentile": PercentileBootstrap}
