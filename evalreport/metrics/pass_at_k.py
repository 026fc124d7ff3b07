"""pass@k, the probability that any of k attempts passes, and pass^k, the probability that all k pass."""

from evalreport.metrics.metric_column import MetricColumn, MetricData
from evalreport.metrics.numeric_columns import read_numbers
from evalreport.metrics.statistic import Mean
from evalreport.stats.pass_at_k_variance import estimate_all_match_variances
from evalreport.stats.repeats import estimate_all_match_probability
from evalreport.stats.types import Floats, Scale
from evalreport.utils.errors import InputError, format_option


class PassAtK(Mean):
    names = r"pass[@^][1-9]\d{0,5}"
    example_name = "pass@2"
    counts_passes = False
    averages_repeats = False
    repeat_handling = "attempts"
    supports_fixed_cases = False
    no_scores_hint = "{statistic} needs that many repeats"

    def read_column(self, column: MetricColumn) -> MetricData:
        self.attempt_count = int(column.statistic_name[len("pass@") :])
        self.requires_all_attempts = "^" in column.statistic_name
        data = read_numbers(column)
        if not data.pass_fail:
            raise InputError(
                f"{column.metric_name}: {column.statistic_name} needs pass/fail scores; "
                f"choose them with {format_option('metric')}"
            )
        return data

    def get_result_scale(self) -> Scale:
        return 0, self.spec.per

    def item_values(self, responses: Floats, truth: Floats | None) -> Floats:
        if self.requires_all_attempts:
            probability = estimate_all_match_probability(responses, self.attempt_count, 1)
        else:
            probability = 1 - estimate_all_match_probability(responses, self.attempt_count, 0)
        return probability * self.spec.per

    def estimate_rerun_variances(self, responses: Floats, repeat_factor: int) -> Floats:
        match_value = int(self.requires_all_attempts)
        return (
            estimate_all_match_variances(responses, self.attempt_count, match_value, repeat_factor) * self.spec.per**2
        )
