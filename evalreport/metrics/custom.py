"""A user-supplied function of the per-item values, with a percentile bootstrap interval."""

from collections.abc import Callable, Sequence
from math import inf, nan

import numpy as np

from evalreport.metrics.metric_column import MetricColumn, MetricData
from evalreport.metrics.statistic import Statistic, SystemScores
from evalreport.schema.messages import Caveat, Remark
from evalreport.stats.distributions import critical_value
from evalreport.stats.percentile import compute_percentile_limits
from evalreport.stats.types import Interval, Ints
from evalreport.utils.errors import InputError


class CustomStatistic(Statistic):
    technique = "percentile"
    method = "percentile"

    def read_column(self, column: MetricColumn) -> MetricData:
        if column.study.weight or self.inference_options.balance_groups is not None:
            raise InputError(
                f"{column.metric_name}: a function of your own cannot take weights; drop weight and balance"
            )
        return super().read_column(column)._replace(scale=None)

    def make_row_statistic(self, systems: Sequence[SystemScores], items: Ints) -> tuple[Callable[[Ints], float], Ints]:
        system_values = [scores.values[items] for scores in systems]

        def compute_statistic(rows: Ints) -> float:
            estimates = [float(self.spec.statistic(values[rows])) for values in system_values]
            return estimates[-1] - estimates[0] if len(estimates) > 1 else estimates[0]

        return compute_statistic, items

    def compute_interval(self, systems: Sequence[SystemScores], items: Ints) -> Interval:
        if not len(items):
            return Interval(nan, caveat=Caveat.NO_CASES())
        options = self.inference_options
        is_difference = len(systems) > 1
        compute_statistic, _ = self.make_row_statistic(systems, items)
        estimate = compute_statistic(np.arange(len(items)))
        replicates = self.compute_bootstrap_estimates(systems, items, options.clusters)
        if len(replicates) < options.resamples:
            return Interval(estimate, caveat=Remark.UNDEFINED_RESAMPLES())

        low, high = compute_percentile_limits(replicates, options.level)
        if np.isclose(low, high, rtol=1e-12, atol=1e-15):
            p_value = 1.0 if is_difference and not replicates.any() else nan
            return Interval(estimate, -inf, inf, nan, p_value, Remark.NO_SPREAD())
        if options.information_fraction is not None:
            # There are too few resamples for the level of an interim look, so scale up the nominal interval.
            width_factor = critical_value(options.look_level) / critical_value(options.level)
            low = estimate - width_factor * max(0, estimate - low)
            high = estimate + width_factor * max(0, high - estimate)
        tail_count = min(np.count_nonzero(replicates <= 0), np.count_nonzero(replicates >= 0))
        p_value = min(1, 2 * (tail_count + 1) / (len(replicates) + 1)) if is_difference else nan
        return Interval(estimate, low, high, float(replicates.std(ddof=1)), p_value)
