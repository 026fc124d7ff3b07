"""`FindingsView`: looks up rows of the findings and formats their numbers."""

from collections.abc import Iterable
from copy import copy

from msgspec.structs import replace

from evalreport.numerals import fixed, format_count, format_signed, percent, span
from evalreport.render.escape import prevent_line_breaks
from evalreport.schema.findings import Difference, Findings, MetricInfo, Rank, RuleResult, Score, Slice
from evalreport.schema.trend import ChangePoint, Segmentation
from evalreport.utils.errors import InputError, quote_value, suggest_name
from evalreport.utils.grouping import group_by_key

type EstimateRow = Score | Difference
_MAX_SHORT_NAME_LENGTH = 28


def filter_significant(rows: Iterable[Difference]) -> list[Difference]:
    return [row for row in rows if row.significant]


def has_weak_evidence(row: Score) -> bool:
    return row.grade not in ("high", "medium")


def format_rank_range(best: int, worst: int) -> str:
    return str(best) if best == worst else f"{best} to {worst}"


def resolve_metric_name(findings: Findings, name: str | None) -> str:
    """Return `name`, or the first metric's name if it is None. Raise `InputError` for an unknown metric."""
    names = [info.name for info in findings.metrics]
    if not names or (name is not None and name not in names):
        raise InputError(f"no metric {quote_value(name)}; {suggest_name(name or '', names)}")
    return name or names[0]


class FindingsView:
    """An index over findings whose messages are already formatted. `metric` parameters are metric names."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.selection = findings.selection or None
        self.metrics = {info.name: info for info in findings.metrics}
        self.level_text = percent(findings.level)
        self._scores = group_by_key(((row.metric, *row.slice.items()), row) for row in findings.scores)
        self._differences = group_by_key(((row.metric, *row.slice.items()), row) for row in findings.differences)

    # Row lookup

    @property
    def primary_metric(self) -> MetricInfo:
        return self.findings.metrics[0]

    @property
    def rules(self) -> list[RuleResult]:
        return self.findings.decision.rules if self.findings.decision is not None else []

    @property
    def rule_view(self) -> FindingsView:
        """A view that states the confidence level of the rules, which a selection raises."""
        if self.selection is None:
            return self
        view = copy(self)
        view.level_text = f"{round(100 * self.selection.level, 2):g}%"
        return view

    def get_limit_rules(self, metric: str) -> list[RuleResult]:
        """Return the metric's rules that have a numeric limit."""
        return [rule for rule in self.rules if rule.metric == metric and rule.limit is not None]

    def get_scores(self, metric: str, case_slice: Slice | None = None) -> list[Score]:
        """Return each system's score on a slice, or on all cases: in rank order, or baseline first for a pair."""
        findings = self.findings
        rows = self._scores.get((metric, *(case_slice or {}).items()), [])
        # The pilot runs behind a plan stay in input order.
        if len(findings.systems) == 2 and findings.differences and not findings.plans:
            return sorted(rows, key=lambda row: row.system != findings.baseline)
        rank_indices = {rank.system: index for index, rank in enumerate(self.get_ranks(metric))}
        return sorted(rows, key=lambda row: rank_indices.get(row.system, len(rank_indices)))

    def get_differences(self, metric: str, case_slice: Slice | None = None) -> list[Difference]:
        """Return the differences on a slice, or on all cases."""
        return self._differences.get((metric, *(case_slice or {}).items()), [])

    def get_pair_scores(self, row: Difference) -> list[Score]:
        """Return the baseline's and the candidate's scores, each on all the cases that it scored."""
        scores = {score.system: score for score in self._scores[row.metric, *row.slice.items()]}
        return [scores[row.baseline], scores[row.candidate]]

    def get_common_case_scores(self, row: Difference) -> list[Score]:
        """Return the baseline's and the candidate's scores on the cases that both scored.

        They add up to the difference. Where they differ from `get_pair_scores`, they have no interval.
        """
        scores = self.get_pair_scores(row)
        if row.alone is None:
            return scores
        return [
            replace(score, estimate=estimate, low=None, high=None)
            for score, estimate in zip(scores, row.alone, strict=True)
        ]

    def get_reference_difference(self, row: Score) -> Difference | None:
        """Return the score's difference from the baseline or the previous run, or None if there is no baseline."""
        if not self.findings.baseline:
            return None
        differences = self.get_differences(row.metric, row.slice)
        return next((difference for difference in differences if difference.candidate == row.system), None)

    def get_ranks(self, metric: str) -> list[Rank]:
        return [rank for rank in self.findings.ranks if rank.metric == metric]

    def get_slices(self, metric: str) -> list[Slice]:
        return [rows[0].slice for rows in self._scores.values() if rows[0].metric == metric and rows[0].slice]

    def get_slice_scores(self, metric: str) -> list[Score]:
        return [row for case_slice in self.get_slices(metric) for row in self.get_scores(metric, case_slice)]

    def get_slice_differences(self, metric: str) -> list[Difference]:
        return [row for case_slice in self.get_slices(metric) for row in self.get_differences(metric, case_slice)]

    def get_change_points(self, metric: str) -> list[ChangePoint]:
        return [row for row in self.findings.shifts if row.metric == metric and row.significant]

    def get_segmentation(self, metric: str) -> Segmentation | None:
        """Return the metric's segments, or None if its runs were not searched for change points."""
        return next((row for row in self.findings.segmentations if row.metric == metric), None)

    # Number formatting

    def is_percent(self, metric: str) -> bool:
        """Return whether the metric is shown as a percentage, and its differences in percentage points."""
        return bool(self.findings.percent) and self.metrics[metric].is_rate

    def format_value(self, metric: str, value: float, difference: bool = False, landmarks: Iterable[float] = ()) -> str:
        """Return `value` with its unit, and with a sign if it is a `difference`.

        Decimals are added so that it never rounds to 0, 1 or one of `landmarks`, such as a rule's limit.
        """
        factor, decimals, scaled_landmarks = self._get_number_format(metric, landmarks)
        if difference:
            text, percent_unit = format_signed(factor * value, decimals, scaled_landmarks), " points"
        else:
            text, percent_unit = fixed(factor * value, decimals, scaled_landmarks), "%"
        return text + percent_unit if self.is_percent(metric) else text

    def format_unitless(self, metric: str, value: float) -> str:
        """Return `value` without a unit, for a table whose caption states it."""
        factor, decimals, scaled_landmarks = self._get_number_format(metric, ())
        return fixed(factor * value, decimals, scaled_landmarks)

    def format_magnitude(self, metric: str, value: float) -> str:
        """Return an unsigned difference, such as an interval width or a standard deviation."""
        text = self.format_unitless(metric, value)
        return f"{text} points" if self.is_percent(metric) else text

    def format_limits(self, metric: str, low: float | None, high: float | None, landmarks: Iterable[float] = ()) -> str:
        """Return the confidence limits as "[low, high]". `landmarks` is as in `format_value`."""
        factor, decimals, scaled_landmarks = self._get_number_format(metric, landmarks)
        scaled_low = None if low is None else factor * low
        scaled_high = None if high is None else factor * high
        return span(scaled_low, scaled_high, decimals, scaled_landmarks)

    def _get_number_format(self, metric: str, landmarks: Iterable[float]) -> tuple[int, int, list[float]]:
        """Return the display scale factor, the decimal count, and the scaled values that rounding must avoid."""
        factor, decimals = (100, 1) if self.is_percent(metric) else (1, self.metrics[metric].decimals)
        return factor, decimals, [round(factor * landmark, 12) for landmark in (0, 1, *landmarks)]

    def format_estimate(self, row: EstimateRow) -> str:
        if row.estimate is None:
            return "no value"
        return self.format_value(row.metric, row.estimate, difference=isinstance(row, Difference))

    def format_interval(self, row: EstimateRow) -> str:
        return "" if row.estimate is None else self.format_limits(row.metric, row.low, row.high)

    def format_estimate_with_interval(self, row: EstimateRow) -> str:
        if row.estimate is not None and row.low is None and row.high is None:
            return f"{self.format_estimate(row)} (no interval)"
        return f"{self.format_estimate(row)} {self.format_interval(row)}".strip()

    def format_inline_estimate(self, row: EstimateRow) -> str:
        """Return the estimate and interval for use in a sentence, where they must stay on one line."""
        return prevent_line_breaks(self.format_estimate_with_interval(row))

    def format_if_failed(self, row: EstimateRow) -> str:
        """Return the estimate with missing answers counted as failures, or "" if the row has none."""
        imputed = row.if_failed
        if imputed is None:
            return ""
        text = self.format_inline_estimate(replace(row, estimate=imputed.estimate, low=imputed.low, high=imputed.high))
        if imputed.significant and imputed.estimate:
            text += f" ({self.get_direction_label(row.metric, imputed.estimate)})"
        return text

    # Case counts

    def format_case_count_cell(self, row: EstimateRow | RuleResult) -> str:
        """Return the sample size for a table cell, with the missing cases and responses if there are any."""
        text = f"{row.expected - row.missing:,} of {row.expected:,} scored" if row.missing else f"{row.n:,}"
        if row.missing and row.n == row.expected:
            text += f", the rest counted as {self.describe_worst_score(row.metric)}"
        if isinstance(row, Score) and row.expected_responses != row.expected:
            if row.responses == row.expected_responses:
                text += f" ({row.responses:,} responses)"
            else:
                text += f" ({row.responses:,} of {row.expected_responses:,} responses)"
        return text

    def format_case_count(self, row: EstimateRow | RuleResult) -> str:
        """Return the sample size for a sentence, with the missing cases if there are any."""
        if not row.missing:
            return format_count(row.n, "case")
        if row.n == row.expected:
            worst_score = self.describe_worst_score(row.metric)
            return f"{format_count(row.n, 'case')}, {row.missing:,} missing counted as {worst_score}"
        return f"{row.n:,} of {format_count(row.expected, 'case')}"

    def format_change_counts(self, row: Difference | RuleResult) -> str:
        """Return how many cases changed in each direction, such as "3 better, 5 worse"."""
        better_label, worse_label = self.get_direction_labels(row.metric)
        return f"{row.better:,} {better_label}, {row.worse:,} {worse_label}"

    # Names and labels

    def are_names_short(self, *names: str) -> bool:
        """Return whether system names fit in a sentence or header. Longer ones are replaced by their roles."""
        return max(map(len, names)) <= _MAX_SHORT_NAME_LENGTH

    def format_metric_name(self, metric: str) -> str:
        """Return the metric's label, with its unit in parentheses."""
        info = self.metrics[metric]
        denominator = f"per {info.per:,.10g}" if info.per != 1 else ""
        unit = " ".join(filter(None, (info.unit, denominator)))
        return f"{info.label} ({unit})" if unit else info.label

    def describe_worst_score(self, metric: str) -> str:
        """Return the phrase that completes "missing answers counted as"."""
        return "failures" if self.metrics[metric].better else "the lowest score"

    def get_direction_sign(self, metric: str) -> int:
        """Return -1 if lower is better, and 1 otherwise."""
        return -1 if self.metrics[metric].better == "lower" else 1

    def get_direction_labels(self, metric: str) -> tuple[str, str]:
        """Return ("better", "worse"), or ("higher", "lower") if the metric has no known direction."""
        return ("better", "worse") if self.metrics[metric].better else ("higher", "lower")

    def get_direction_label(self, metric: str, change: float) -> str:
        """Return the one of `get_direction_labels` that describes `change`."""
        better_label, worse_label = self.get_direction_labels(metric)
        if self.metrics[metric].better == "lower":
            return better_label if change < 0 else worse_label
        return worse_label if change < 0 else better_label

    def get_flag(self, row: Difference) -> str:
        """Return the direction label of a significant difference, or "" for any other."""
        return self.get_direction_label(row.metric, row.estimate) if row.significant and row.estimate else ""

    def explain_withheld_flag(self, row: Difference) -> str:
        """Return why a difference whose interval excludes 0 is not significant, or "" for any other row."""
        excludes_zero = (row.low is not None and row.low > 0) or (row.high is not None and row.high < 0)
        if row.significant or not excludes_zero:
            return ""
        if row.p_value is not None and row.p_value < 1 - self.findings.level:
            return f"may be chance among so many {'slices' if row.slice else 'comparisons'}"
        return "too few cases differ to rule out chance"
