"""Formats the numbers in a rule's messages."""

from evalreport.numerals import fixed, format_number, format_signed, span
from evalreport.render.messages import use_percent
from evalreport.schema.findings import MetricInfo
from evalreport.study.model import Rule


def append_metric_unit(number: str, info: MetricInfo | None) -> str:
    """Return `number` followed by the metric's unit, such as "12 errors per 1,000"."""
    if info is None:
        return number
    text = f"{number} {info.unit}".strip()
    return text if info.per == 1 else f"{text} per {format_number(info.per)}"


class RuleNumberFormatter:
    """Formats values in the metric's unit, in percent or percentage points, or for a ratio as a percent change.

    `info` is None in a plan from stated rates, which has no metric.
    """

    def __init__(self, rule: Rule, info: MetricInfo | None) -> None:
        self.rule = rule
        self.info = info
        self.is_percent = rule.relative or (use_percent.get() and (info is None or info.is_rate))
        if self.is_percent:
            self.decimals = 1
        else:
            self.decimals = info.decimals if info else 3
        self.display_limit = self._scale_for_display(rule.limit)
        # A value never rounds to one of these.
        self.landmarks = (0, 100 if self.is_percent else 1, self.display_limit)

    def _scale_for_display(self, value: float) -> float:
        if not self.is_percent:
            return value
        return round(100 * (value - 1 if self.rule.relative else value), 10)

    def append_unit(self, number: str) -> str:
        if not self.is_percent:
            return append_metric_unit(number, self.info)
        return f"{number} points" if self.rule.paired and not self.rule.relative else f"{number}%"

    def format_limit(self) -> str:
        """Return the rule's limit, with a unit only if it is shown in percent."""
        limit = format_number(self.display_limit)
        return self.append_unit(limit) if self.is_percent else limit

    def format_estimate(self, estimate: float | None, low: float | None = None, high: float | None = None) -> str:
        """Return the estimate with its unit and, if either limit is known, its interval."""
        if estimate is None:
            return "unknown"
        format_value = format_signed if self.rule.paired else fixed
        text = self.append_unit(format_value(self._scale_for_display(estimate), self.decimals, self.landmarks))
        if low is None and high is None:
            return text
        return f"{text} {self.format_interval(low, high)}"

    def format_interval(self, low: float | None, high: float | None) -> str:
        display_low = None if low is None else self._scale_for_display(low)
        display_high = None if high is None else self._scale_for_display(high)
        return span(display_low, display_high, self.decimals, self.landmarks)
