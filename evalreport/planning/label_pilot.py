"""Power analysis for a corrected score, whose precision depends on the number of human labels."""

from functools import cached_property
from math import hypot, isfinite, sqrt
from typing import Any

import numpy as np

from evalreport.metrics.corrected import CorrectedMean
from evalreport.planning.pilot import ObservedPilot
from evalreport.stats.distributions import compute_upper_tail, critical_value
from evalreport.stats.power import PowerFunction
lazy from evalreport.stats.stratified_mean import StratifiedFit


class LabelPilot(ObservedPilot):
    """A size counts labelled cases. A size above `case_count` means that many cases, all labelled."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # A budget and the minimum grade both count cases, not labels.
        self.supports_budget = False
        self.min_size = 2
        assert isinstance(self.metric, CorrectedMean)
        samples = self.metric.build_samples(self._system_scores, self._items) if len(self._items) else []
        label_counts = [self._dataset.count_cases(np.unique(sample.items[sample.is_labelled])) for sample in samples]
        self.unit, self.size = "label", min(label_counts, default=0)

    def convert_to_cases(self, size: int | None) -> int | None:
        """Return `size` if it is more than the cases that have been run, else None."""
        return size if size and size > self.case_count else None

    @cached_property
    def _fit(self) -> StratifiedFit | None:
        assert isinstance(self.metric, CorrectedMean)
        return self.metric.fit_systems(self._system_scores, self._items)

    def build_power_function(
        self, level: float, sign: int, use_safe_bound: bool, centered: bool = False
    ) -> PowerFunction | None:
        """Return the normal approximation to the power, or None if the labels leave the variance unknown."""
        fit = self._fit
        if fit is None:
            return None
        interval = fit.compute_interval(level)
        if interval.caveat or not isfinite(interval.high - interval.low):
            return None
        mean = 0.0 if centered else sign * fit.estimate
        critical = critical_value(level, fit.degrees)
        min_margin = fit.value_range * critical**2 * max(sample_fit.min_concentration for sample_fit in fit.fits)

        def compute_power(size: int, threshold: float) -> float:
            label_factor, case_factor = self.size / size, min(1, self.case_count / size)
            error = sqrt(fit.label_variance * label_factor + (fit.variance - fit.label_variance) * case_factor)
            unseen_margin = max(fit.compute_unseen_margin(critical, size / self.size), min_margin * case_factor)
            half_width = hypot(critical * error, unseen_margin)
            # The whole half-width counts as sampling error, since a small pilot may show no variance at all.
            return compute_upper_tail(critical * (1 + (threshold - mean) / half_width))

        return compute_power
