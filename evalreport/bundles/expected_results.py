"""Converts recomputed results to those that the original study published.

A bundle contains only the rows that the study's `where` selected, and its rules omit the filter values that no counted
case has. The filters and statements that it recomputes therefore differ from the published ones.
"""

import re
from typing import Any

import msgspec

from evalreport.bundles.comparison import JsonObject
from evalreport.bundles.legacy_results import format_versioned_filter, reword_statement
from evalreport.bundles.manifest import Manifest
from evalreport.numerals import format_filter
from evalreport.preprocessing.conditions import match_levels
from evalreport.study.model import Where
from evalreport.utils.errors import InputError

# Redaction appends this to values that would otherwise be equal.
_DISAMBIGUATION_SUFFIX_PATTERN = re.compile(r" \(\d+\)$")


def build_expected_results(published: JsonObject, recomputed: JsonObject, manifest: Manifest | None) -> JsonObject:
    """Return `recomputed` with the original filters, and with statements in the wording of the published format.

    The original filters come from `manifest` or, in a format without one, from `published`. A rule's is accepted only
    if it is consistent with the recomputed filter.
    """
    expected = recomputed | {"where": recomputed["where"] or (manifest.where if manifest else published.get("where"))}
    if not recomputed["decision"]:
        return expected

    original_filters = dict(enumerate(manifest.rule_filters if manifest else _get_rule_filters(published)))
    labels = {metric["name"]: metric["label"] for metric in recomputed["metrics"]}
    rules = []
    for index, rule in enumerate(recomputed["decision"]["rules"]):
        where, statement = rule["where"], rule["statement"]
        original_filter = original_filters.get(index, where)
        if _is_consistent_filter(original_filter, where, recomputed):
            if original_filter:
                statement = statement.removesuffix(f", where {format_filter(where)}")
                statement += f", where {format_versioned_filter(published['format'], original_filter)}"
            where = original_filter
        statement = reword_statement(published["format"], statement, labels[rule["metric"]])
        rules.append(rule | {"where": where, "statement": statement})
    return expected | {"decision": recomputed["decision"] | {"rules": rules}}


def _get_rule_filters(published: JsonObject) -> list[Where]:
    """Return each published rule's `where`, or an empty list if the rules are malformed."""
    try:
        return msgspec.convert([rule["where"] for rule in published["decision"]["rules"]], list[Where])
    except KeyError, TypeError, msgspec.ValidationError:
        return []


def _is_consistent_filter(original: Where, exported: Where, recomputed: dict[str, Any]) -> bool:
    """Return whether `original` selects every value of `exported`, and no other slice value of `recomputed`."""
    # A bundle omits a column whose conditions only exclude values that none of its cases has.
    omitted_values = [value for column in original.keys() - exported.keys() for value in original[column]]
    if not exported.keys() <= original.keys() or not all(value.startswith("!=") for value in omitted_values):
        return False
    for column, values in exported.items():
        if values == original[column]:
            continue
        slice_values = {row["slice"][column] for row in recomputed["scores"] if row["n"] and column in row["slice"]}
        for value in {*(value.removeprefix("!=").strip() for value in values), *slice_values}:
            if _selects_value(column, original[column], value) != _selects_value(column, values, value):
                return False
    return True


def _selects_value(column: str, requested_values: list[str], value: str) -> bool:
    levels = [value, _DISAMBIGUATION_SUFFIX_PATTERN.sub("", value)]
    try:
        return bool(match_levels(levels, column, requested_values, allow_absent=True).any())
    except InputError:
        # A comparison does not apply to a value that is not a number.
        return False
