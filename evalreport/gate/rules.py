"""Collects a study's rules, finds the settings that they still need, and converts their limits to metric units."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil, log10

import numpy as np
from msgspec.structs import replace

from evalreport.metrics.direction import ask_for_direction
from evalreport.metrics.missing_values import is_pass_fail
from evalreport.metrics.statistic import Statistic
from evalreport.metrics.units import compute_typical_magnitude, compute_value_range, get_unit_change_factor
from evalreport.numerals import format_number
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.diagnostics import Diagnostic, SuggestedOption, UnresolvedSetting
from evalreport.schema.findings import ResolvedSetting, Topic
from evalreport.stats.means import compute_difference_scale
from evalreport.stats.types import Scale
from evalreport.study.keys import Percentage
from evalreport.study.model import Direction, Rule, Study
from evalreport.utils.column_names import infer_direction, is_unbounded_quantity_column
from evalreport.utils.errors import InputError, format_list
from evalreport.utils.names import normalize_column_name

_MAX_SUGGESTED_SYSTEMS = 12
_COMMON_SCALES = ([1, 5], [0, 5], [0, 10])
_MIN_RATIO_LIMIT = 0.2
_MAX_RATIO_LIMIT = 5


def collect_rules(
    study: Study, dataset: AlignedDataset, metrics: Mapping[str, Statistic], is_metric_unresolved: bool
) -> tuple[list[Rule], list[Diagnostic]]:
    """Return the study's rules, including the one for `limit`, and diagnostics on their roles, scales and units."""
    metric_names = {normalize_column_name(name): name for name in metrics} | {name: name for name in metrics}
    rules = [
        replace(rule, metric=metric_names.get(rule.metric) or metric_names[normalize_column_name(rule.metric)])
        for rule in study.rules
    ]
    diagnostics = list(_check_roles(study, dataset))
    limits = [(metric_names[normalize_column_name(name)], limit) for name, limit in study.metric_limits.items()]
    if study.limit is not None and not is_metric_unresolved:
        limits.insert(0, (next(iter(metrics)), study.limit))
    limit_rules = []
    for name, limit in dict.fromkeys(limits):
        info = metrics[name].info
        if not info.better:
            diagnostics.append(ask_for_direction(info.name, "for a limit"))
        limit_rules.append(build_limit_rule(info.name, info.better or "higher", limit))
    if len({rule.metric for rule in limit_rules}) < len(limit_rules):
        raise InputError(f"{limit_rules[0].metric} has two limits, since one names no metric; keep one")
    for limit_rule in limit_rules:
        rules = _override_limits(rules, limit_rule) if study.limit_overrides_rules else [*rules, limit_rule]
    for rule in rules:
        diagnostics += _check_scale(rule, metrics[rule.metric])
        diagnostics += _check_units(rule, metrics[rule.metric], dataset)
    return rules, diagnostics


def build_limit_rule(metric_name: str, better: Direction, limit: float) -> Rule:
    """Return the non-inferiority rule for the study key `limit`, which is negative for a tolerated regression."""
    if better == "higher":
        return Rule(metric=metric_name, difference_at_least=limit)
    # `type(limit)` preserves a Percentage, and adding 0.0 avoids a negative zero.
    return Rule(metric=metric_name, difference_at_most=type(limit)(-limit + 0.0))


def _override_limits(rules: Sequence[Rule], limit_rule: Rule) -> list[Rule]:
    """Return `rules` with the limit of `limit_rule` in each matching rule, or with it appended if none matches."""

    def is_match(rule: Rule) -> bool:
        has_same_side = rule.paired and not rule.is_per_case and rule.is_lower_bound == limit_rule.is_lower_bound
        return rule.metric == limit_rule.metric and has_same_side

    if not any(map(is_match, rules)):
        return [*rules, limit_rule]
    return [
        replace(limit_rule, where=rule.where, min_grade=rule.min_grade) if is_match(rule) else rule for rule in rules
    ]


def _check_roles(study: Study, dataset: AlignedDataset) -> Iterator[Diagnostic]:
    """Yield diagnostics on the baseline and the candidate. Argument order is not used: a shell sorts new before old."""
    (baseline, candidate), systems = dataset.roles, dataset.systems
    has_paired_rule = study.has_limits or any(rule.paired for rule in study.rules)
    if has_paired_rule and len(systems) == 1:
        raise InputError(f"a rule on a change needs two runs, and {systems[0]} is the only one; add the baseline")
    suggested_systems = systems[:_MAX_SUGGESTED_SYSTEMS]
    if baseline is None and (has_paired_rule or candidate is None):
        options = [SuggestedOption("baseline", name) for name in suggested_systems if name != candidate]
        question = f"Which of {format_list(systems)} is the baseline? A decision never goes by position."
        yield UnresolvedSetting("baseline", "", question, options, "verdict")
    elif baseline:
        is_declared = study.baseline or study.candidate or any(run.role for run in study.runs)
        yield ResolvedSetting("baseline", "", "declared" if is_declared else "certain", baseline)
    if candidate is None and len(systems) > 2:
        # While the baseline is open too, this question assumes its first suggestion.
        assumed_baseline = baseline or suggested_systems[0]
        options = [SuggestedOption("candidate", name) for name in suggested_systems if name != assumed_baseline]
        question = "A decision is about one candidate. Which?"
        yield UnresolvedSetting("baseline", "candidate", question, options, "verdict")


def _build_question(
    topic: Topic, metric_name: str, question: str, options: Sequence[tuple[str, object]]
) -> UnresolvedSetting:
    """Return a question that blocks the verdict. Each of `options` is a metric key and a suggested value."""
    suggestions = [SuggestedOption(key, value, metric_name) for key, value in options]
    return UnresolvedSetting(topic, metric_name, question, suggestions, "verdict")


def _has_no_scale(metric: Statistic) -> bool:
    return metric.value_scale is None and metric.labels is None


def _has_percentage_limit(rule: Rule) -> bool:
    return isinstance(getattr(rule, rule.kind), Percentage)


def _check_scale(rule: Rule, metric: Statistic) -> Iterator[UnresolvedSetting]:
    """Yield a question for each direction or scale that `rule` needs and that is not known."""
    info, name = metric.info, rule.metric
    if rule.is_per_case and not info.better:
        yield ask_for_direction(name, "to know what passing means")
    is_undeclared_amount = _is_amount(metric) and metric.spec.scale is None
    needs_scale = rule.is_per_case or (metric.averages_repeats and (info.scale_assumed or is_undeclared_amount))
    if _has_no_scale(metric) and needs_scale:
        options: list[tuple[str, object]] = [("scale", _suggest_scale(rule, metric))]
        if not rule.is_per_case:
            options.append(("scale", "unbounded"))
        question = f"A rule on {name} needs its scale. What are its lowest and highest values?"
        if is_undeclared_amount and not rule.is_per_case:
            question = (
                f"A rule on the mean of {name} needs its scale, since a rare large value may not have been sampled. "
                "What is the most that one case can reach, such as its timeout or its spending cap? "
                "Put that in place of the example, or say that there is no maximum:"
            )
        yield _build_question("scale", name, question, options)
    if _has_percentage_limit(rule) and info.scale and info.scale_assumed:
        is_rate = metric.labels or is_pass_fail(metric.recorded_scores[0].responses) or infer_direction(info.column)
        if not is_rate:
            question = f"Is {name} a rate, so that its limit is in points, or an amount, so that it is relative?"
            yield _build_question("scale", name, question, [("scale", [0, 1]), ("scale", "unbounded")])


def _is_amount(metric: Statistic) -> bool:
    """Return whether the metric is a time, a cost or a count, whatever its declared scale."""
    is_rate = metric.labels or metric.info.pass_fail or metric.in_percent
    return not is_rate and is_unbounded_quantity_column(metric.info.column)


def _suggest_scale(rule: Rule, metric: Statistic) -> list[float]:
    """Return an example scale that contains the metric's values and the rule's limit."""
    per = metric.info.per
    lowest, highest = compute_value_range(scores.responses / per for scores in metric.recorded_scores)
    if _is_amount(metric):
        # The maximum must allow for values that were not sampled.
        highest *= 10
    if not (rule.is_per_case or rule.relative or _has_percentage_limit(rule)):
        highest = max(highest, abs(rule.limit) / per)
    if not _is_amount(metric):
        for low, high in _COMMON_SCALES:
            if low <= lowest and highest <= high:
                return [low, high]
    bound = 10 ** ceil(log10(max(highest, -lowest, 1e-3)))
    return [0 if lowest >= 0 else -bound, bound]


def _check_units(rule: Rule, metric: Statistic, dataset: AlignedDataset) -> Iterator[UnresolvedSetting]:
    """Yield a question if the limit and the values, or the two runs, appear to be in different units."""
    info, name = metric.info, rule.metric
    if rule.is_per_case or metric.spec.unit:
        return
    max_value = max(float(np.fmax.reduce(scores.responses, axis=None, initial=0)) for scores in metric.recorded_scores)
    limit_may_be_points = not rule.relative and (abs(rule.limit) >= 1 or _has_percentage_limit(rule))
    if _has_no_scale(metric) and metric.in_percent and limit_may_be_points:
        question = (
            f"{name} is written with %, so 90% is read as 0.9, and its limit may be meant in points. What is its scale?"
        )
        yield _build_question("units", name, question, [("scale", [0, 1])])
    elif metric.spec.scale == (0, 100) and 0 < max_value / info.per <= 1 and not metric.in_percent:
        question = (
            f"No value of {name} is over 1, but its scale reaches 100. Are the values shares, or really percentages?"
        )
        yield _build_question("units", name, question, [("scale", [0, 1]), ("unit", "%")])
    elif rule.paired and all(dataset.roles) and metric.labels is None and metric.value_scale != (0, info.per):
        baseline, candidate = (
            compute_typical_magnitude(metric.recorded_scores[dataset.systems.index(role or "")].responses)
            for role in dataset.roles
        )
        improvement_factor = candidate / baseline if rule.is_lower_bound else baseline / candidate
        if improvement_factor >= get_unit_change_factor(info.column):
            question = (
                f"A usual {name} goes from {_format_magnitude(baseline)} to {_format_magnitude(candidate)}, as it "
                "would if the runs were in other units. Put them in one, or name the unit that they share:"
            )
            yield _build_question("units", name, question, [("unit", "UNIT")])


def _format_magnitude(value: float) -> str:
    """Return `value` rounded to three significant digits."""
    return format_number(float(f"{value:.3g}"))


def check_rule_directions(rules: Sequence[Rule], metrics: Mapping[str, Statistic]) -> Iterator[UnresolvedSetting]:
    """Yield a question for each metric whose rules bound only improvements, such as a lower bound on a cost."""
    for name in dict.fromkeys(rule.metric for rule in rules):
        better = metrics[name].info.better
        if not better:
            continue
        higher_is_better = better == "higher"
        metric_rules = [rule for rule in rules if rule.metric == name]
        for paired in (True, False):
            group = [rule for rule in metric_rules if not rule.is_per_case and rule.paired == paired]
            if not group or any(rule.is_lower_bound == higher_is_better for rule in group):
                continue
            # An absolute bound on improvements is accepted if the metric has other rules.
            if not paired and group != metric_rules:
                continue
            kind = group[0].kind
            opposite_kind = kind.replace("most", "least") if higher_is_better else kind.replace("least", "most")
            question = (
                f"{better.title()} is better for {name}, but its rule {kind} guards only the good side, "
                f"so any regression would pass. Write {opposite_kind}, or say which way it is better:"
            )
            options = [("better", "lower" if higher_is_better else "higher"), ("better", "neither")]
            yield _build_question("direction", name, question, options)


def convert_to_metric_units(rule: Rule, metric: Statistic) -> Rule:
    """Return `rule` with its limit in the metric's units. Raise `InputError` if the limit is invalid for the metric."""
    info, scale = metric.info, metric.info.scale
    if _has_percentage_limit(rule):
        rule = _convert_percentage(rule, metric)
    if rule.relative and any((scores.responses < 0).any() for scores in metric.recorded_scores):
        raise InputError(f"{info.name} has values under zero, so it has no ratio; limit the difference instead")
    if scale and not (rule.is_per_case or rule.relative or _is_limit_within_scale(rule, scale)):
        raise InputError(
            f"the limit {format_number(rule.limit)} is off the scale of {info.name}, {format_number(scale[0])} to "
            f"{format_number(scale[1])}; give it in the metric's own units, such as 0.03 for three points of a rate"
        )
    return rule


def _convert_percentage(rule: Rule, metric: Statistic) -> Rule:
    """Return `rule` with its percentage as points of a rate or, for an amount or an unscaled metric, as a ratio."""
    info, scale, fraction = metric.info, metric.info.scale, rule.limit
    if (scale is None or _is_amount(metric)) and rule.paired and fraction > -1:
        ratio_kind = rule.kind.replace("difference", "ratio")
        return replace(rule, **{rule.kind: None, ratio_kind: round(1 + fraction, 12)})
    if scale and scale[0] <= 0 and scale[1] / info.per in (1, 100):
        return replace(rule, **{rule.kind: round(fraction * scale[1], 12)})
    raise InputError(
        f"{info.name} is no rate, so a limit of {format_number(fraction * 100)}% has no one meaning; "
        "give it in the metric's own units"
    )


def require_plausible_ratios(rules: Sequence[Rule]) -> None:
    """Raise `InputError` if a ratio limit is so far from 1 that it was probably meant as a change or a percentage."""
    for rule in rules:
        if not rule.relative or _MIN_RATIO_LIMIT <= rule.limit <= _MAX_RATIO_LIMIT:
            continue
        limit = rule.limit
        if limit >= 50:
            intended_limit = limit / 100
        else:
            change = limit if limit < 1 else limit / 100
            intended_limit = 1 - change if rule.is_lower_bound else 1 + change
        message = f"{rule.kind} is candidate over baseline, so {limit:g} for {rule.metric} is "
        message += f"a fall of {(1 - limit) * 100:g}%" if limit < 1 else f"{limit:g} times the baseline"
        if intended_limit <= _MAX_RATIO_LIMIT:
            direction = "fall" if intended_limit < 1 else "rise"
            message += f"; {intended_limit:g}, a {direction} of {abs(intended_limit - 1) * 100:g}%, was probably meant"
        raise InputError(
            f"{message}. A ratio limit is from {_MIN_RATIO_LIMIT} to {_MAX_RATIO_LIMIT}; "
            "for a larger change, limit the difference in the metric's own units"
        )


def _is_limit_within_scale(rule: Rule, scale: Scale) -> bool:
    """Return whether results can both meet and miss the limit. One such as -3 for a rate would always pass."""
    low, high = compute_difference_scale(scale) if rule.paired else scale
    return low < rule.limit <= high if rule.is_lower_bound else low <= rule.limit < high
