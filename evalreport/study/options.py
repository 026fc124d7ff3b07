"""Applies command-line options and Python keywords to a study."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from evalreport.study.keys import COLUMNS, KeySpec, get_key_specs, to_list
from evalreport.study.model import MetricSpec, Study
from evalreport.study.validation import KeyLocator, parse_struct, parse_study, reject_unknown_keys
from evalreport.utils.errors import InputError, format_option
from evalreport.utils.names import normalize_column_name

METRIC_OPTIONS = {name: spec for name, (_, spec) in get_key_specs(MetricSpec).items() if spec.metavar is not None}
"""The keys of a metric that may also be given at the top level."""
OPTIONS: dict[str, KeySpec] = {
    "metric": COLUMNS("A metric; by default, every column of scores."),
    **METRIC_OPTIONS,
    **{name: spec for name, (_, spec) in get_key_specs(Study).items()},
}

# The metric name under which an option that names no metric is stored.
_ALL_METRICS = ""


def apply_options(study: Study, options: Mapping[str, Any], origin: str = "options") -> Study:
    """Return `study` with the options that are not None applied. `origin` is their location in error messages."""

    def locate_key(_: object) -> str:
        return origin

    values = {key: value for key, value in options.items() if value is not None}
    reject_unknown_keys(values, list(OPTIONS), locate_key, ())
    cases = values.pop("cases", study.cases)
    votes = values.pop("votes", study.votes)
    names_by_key = {normalize_column_name(name): name for name in study.metrics} | {
        name: name for name in study.metrics
    }

    def resolve_metric_name(name: str) -> str:
        """Return the study's spelling of `name`, or `name` itself if the study does not declare it."""
        return names_by_key.get(name) or names_by_key.get(normalize_column_name(name), name)

    selected_metrics = [resolve_metric_name(str(name)) for name in to_list(values.pop("metric", None))]
    metric_options = {key: values.pop(key) for key in METRIC_OPTIONS if key in values}
    defaults, overrides = _parse_metric_options(metric_options, locate_key)
    limit_overrides_rules = "limit" in values and "rules" not in values
    if "limit" in values:
        limits = _parse_limits(values.pop("limit"), locate_key)
        study = replace(study, limit=limits.pop(_ALL_METRICS, study.limit), metric_limits=study.metric_limits | limits)
    parsed_options = parse_study(values, locate_key)
    study = replace(
        study,
        cases=cases,
        votes=votes if isinstance(votes, tuple) else (votes,),
        **{key: getattr(parsed_options, key) for key in values},
    )
    if selected_metrics:
        # A declared metric that a rule uses is kept even if it is not selected.
        rule_metrics = [resolve_metric_name(name) for name in study.rule_metrics]
        names = selected_metrics + [name for name in rule_metrics if name in study.metrics]
        study = replace(study, metrics={name: study.metrics.get(name, MetricSpec()) for name in names})

    # A new option for all metrics supersedes an earlier one for a single metric.
    previous_overrides = {
        name: {key: value for key, value in keys.items() if key not in defaults}
        for name, keys in study.metric_overrides.items()
    }
    merged_overrides = {
        name: previous_overrides.get(name, {}) | overrides.get(name, {}) for name in previous_overrides | overrides
    }
    return replace(
        study,
        selected_metrics=tuple(selected_metrics) or study.selected_metrics,
        metric_defaults=study.metric_defaults | defaults,
        metric_overrides=merged_overrides,
        limit_overrides_rules=limit_overrides_rules,
    )


def _parse_limits(value: Any, locate_key: KeyLocator) -> dict[str, float]:
    """Return the limits by metric name, from a number, a mapping, or [METRIC=]NUMBER strings."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [
            item.rpartition("=")[::2] if isinstance(item, str) else (_ALL_METRICS, item) for item in to_list(value)
        ]
    limits: dict[str, float] = {}
    for name, raw_limit in pairs:
        metric_name = str(name).strip()
        if normalize_column_name(metric_name) in map(normalize_column_name, limits):
            raise InputError(
                f"{format_option('limit')} is given 2 times for one metric; keep one, or write each as METRIC=VALUE"
            )
        limit = parse_study({"limit": raw_limit}, locate_key).limit
        if limit is None:
            raise InputError(f"{format_option('limit')} has no number for {metric_name}; give one, such as -0.03")
        limits[metric_name] = limit
    return limits


def _parse_metric_options(
    options: Mapping[str, Any], locate_key: KeyLocator
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the parsed options for all metrics, and those for single metrics by metric name."""
    options_by_metric: dict[str, dict[str, Any]] = {_ALL_METRICS: {}}
    for key, value in options.items():
        assignments = _split_by_metric(value) if METRIC_OPTIONS[key].per_metric else [(_ALL_METRICS, value)]
        if key == "score_map":
            assignments = _split_score_maps(value)
        for metric_name, metric_value in assignments:
            parsed_values = options_by_metric.setdefault(metric_name, {})
            if key in parsed_values:
                raise InputError(f"{format_option(key)} is given twice; keep one, or write each as METRIC=VALUE")
            parsed_values[key] = getattr(parse_struct(MetricSpec, {key: metric_value}, locate_key, ()), key)
    defaults = options_by_metric.pop(_ALL_METRICS)
    return defaults, options_by_metric


def _split_score_maps(value: Any) -> list[tuple[str, Any]]:
    """Return (metric name, score map) pairs from a map, a mapping of maps, or [METRIC=]WORD=NUMBER strings."""
    if isinstance(value, Mapping):
        is_by_metric = all(isinstance(score_map, Mapping) for score_map in value.values())
        return list(value.items()) if is_by_metric else [(_ALL_METRICS, value)]
    entries_by_metric: dict[str, list[str]] = {}
    for item in map(str, to_list(value)):
        metric_name, entry = item.split("=", 1) if item.count("=") > 1 else (_ALL_METRICS, item)
        entries_by_metric.setdefault(metric_name.strip(), []).append(entry)
    return list(entries_by_metric.items())


def _split_by_metric(value: Any) -> list[tuple[str, Any]]:
    """Return (metric name, value) pairs from a mapping, from METRIC=VALUE strings, or from a single value."""
    if isinstance(value, Mapping):
        return list(value.items())
    items = to_list(value)
    # YAML yields the two bounds of a scale as strings too, but they form one value.
    if all(isinstance(item, str) and not re.fullmatch(r"[-+\d.e]+", item) for item in items):
        return [(name.strip(), text) for name, _, text in (item.rpartition("=") for item in items)]
    return [(_ALL_METRICS, value)]
