"""Validates raw keys and values, and converts them to a `Study`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from evalreport.study.keys import KeySpec, Percentage, get_key_specs, to_list
from evalreport.study.model import MetricSpec, Rule, Study
from evalreport.utils.errors import InputError, quote_value, suggest_name

type KeyPath = tuple[str | int, ...]
"""The keys and list indices that lead to a value, such as `("rules", 0, "metric")`."""
type KeyLocator = Callable[[KeyPath], str]
"""Returns the location of a value for an error message, such as `study.yml:12`."""


def parse_study(raw_study: Mapping[str, Any], locate_key: KeyLocator) -> Study:
    """Return the validated study, including its metrics and rules."""
    top_level_keys = dict(raw_study)
    raw_metrics = top_level_keys.pop("metrics", None) or {}
    raw_rules = to_list(top_level_keys.pop("rules", None))
    if not isinstance(raw_metrics, Mapping):
        raw_metrics = {str(name): None for name in to_list(raw_metrics)}

    study = parse_struct(Study, top_level_keys, locate_key, ())
    metrics = {
        name: parse_struct(MetricSpec, keys or {}, locate_key, ("metrics", name)) for name, keys in raw_metrics.items()
    }
    rules = tuple(parse_struct(Rule, keys, locate_key, ("rules", index)) for index, keys in enumerate(raw_rules))
    return replace(study, metrics=metrics, rules=rules)


def reject_unknown_keys(keys: Iterable[str], valid_keys: list[str], locate_key: KeyLocator, key_path: KeyPath) -> None:
    """Raise `InputError` for the first of `keys` that is not in `valid_keys`."""
    for key in keys:
        if key not in valid_keys:
            location = locate_key((*key_path, key))
            raise InputError(f"{location}: unknown key {quote_value(key)}; {suggest_name(str(key), valid_keys)}")


def parse_struct[StructType: (Study, MetricSpec, Rule)](
    struct_type: type[StructType], raw_values: object, locate_key: KeyLocator, key_path: KeyPath
) -> StructType:
    """Return a `struct_type` built from the mapping `raw_values`. A key whose value is None keeps its default."""
    location = locate_key(key_path)
    if not isinstance(raw_values, Mapping):
        example = "{metric: score, difference_at_least: -0.03}" if struct_type is Rule else "{better: lower}"
        raise InputError(f"{location}: found {quote_value(raw_values)}; expected keys, such as {example}")

    key_specs = get_key_specs(struct_type)
    valid_keys = list(key_specs)
    if struct_type is Study:
        # The caller parses these two. They are listed so that a misspelling gets a suggestion.
        valid_keys += ["runs", "format"]
    reject_unknown_keys(raw_values, valid_keys, locate_key, key_path)

    values: dict[str, Any] = {}
    for key, raw_value in raw_values.items():
        if raw_value is None:
            continue
        field_type, spec = key_specs[key]
        try:
            values[key] = _parse_value(raw_value, field_type, spec)
        except msgspec.ValidationError, ValueError, TypeError:
            raise InputError(
                f"{locate_key((*key_path, key))}: {key} is {quote_value(raw_value)}; expected {spec.expected}"
            ) from None
    if struct_type is Rule and "metric" not in values:
        raise InputError(f"{location}: a rule needs a metric, such as metric: score")
    try:
        return struct_type(**values)
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def _parse_value(raw_value: Any, field_type: Any, spec: KeySpec) -> Any:
    """Return `raw_value`, which may be a NumPy or pandas value, converted to `field_type`."""
    value = spec.parse(raw_value.tolist() if hasattr(raw_value, "tolist") else raw_value)
    if isinstance(value, Percentage):
        # Conversion would lose the subclass.
        return value
    return msgspec.convert(value, field_type, strict=False)
