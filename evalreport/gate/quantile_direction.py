"""Detects a rule on the favorable tail of a distribution, such as p95 of a score where higher is better."""

from collections.abc import Iterator, Mapping, Sequence

from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.diagnostics import SuggestedOption, UnresolvedSetting
from evalreport.study.model import Rule


def check_quantile_directions(rules: Sequence[Rule], metrics: Mapping[str, Statistic]) -> Iterator[UnresolvedSetting]:
    """Yield a question for each quantile that limits only the best cases of a column that no other rule limits."""
    favorable_rules = [rule for rule in rules if _is_favorable_tail_rule(rule, metrics[rule.metric])]
    covered_columns = {metrics[rule.metric].info.column for rule in rules if rule not in favorable_rules}
    for name, rule in {rule.metric: rule for rule in favorable_rules}.items():
        metric = metrics[name]
        if metric.info.column in covered_columns or metric.quantile is None:
            continue
        opposite_statistic = f"p{100 * (1 - metric.quantile):g}"
        unguarded_percent = 100 * max(metric.quantile, 1 - metric.quantile)
        question = (
            f"{'Higher' if rule.is_lower_bound else 'Lower'} is better for {name}, so its rule on "
            f"{metric.info.statistic} guards only the best cases, and up to {unguarded_percent:g}% of cases could get "
            f"worse unnoticed. Was {opposite_statistic} meant? To keep {metric.info.statistic}, write the limit under "
            "rules and declare no direction:"
        )
        options = [SuggestedOption("statistic", opposite_statistic, name), SuggestedOption("better", "neither", name)]
        yield UnresolvedSetting("direction", name, question, options, "verdict")


def _is_favorable_tail_rule(rule: Rule, metric: Statistic) -> bool:
    """Return whether `rule` keeps an upper quantile from falling, or a lower quantile from rising."""
    if metric.quantile is None or rule.every_case or metric.spec.better == "neither":
        return False
    if metric.info.better == ("lower" if rule.is_lower_bound else "higher"):
        # The rule bounds an improvement, which `check_rule_directions` asks about.
        return False
    return metric.quantile > 0.5 if rule.is_lower_bound else metric.quantile < 0.5
