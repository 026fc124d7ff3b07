"""Looks up a statistic's class by name, among all subclasses of `Statistic` that define `names`."""

import re
from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import evalreport.metrics
from evalreport.metrics.statistic import Mean, Statistic
from evalreport.study.model import MetricSpec
from evalreport.utils.errors import InputError, quote_value, suggest_name
lazy from evalreport.metrics.custom import CustomStatistic


def resolve_statistic(spec: MetricSpec) -> tuple[type[Statistic], str]:
    """Return the class for `spec.statistic`, and the statistic's name as the results show it."""
    if callable(spec.statistic):
        return CustomStatistic, getattr(spec.statistic, "__name__", "function")
    default_name = "accuracy" if spec.truth else "mean"
    name = str(spec.statistic or default_name).strip().lower()
    # The most common statistic does not need the other modules imported.
    if name == Mean.names:
        return Mean, name

    for module in iter_modules(evalreport.metrics.__path__):
        import_module(f"evalreport.metrics.{module.name}")
    # vars() ignores inherited attributes.
    named_classes = [subclass for subclass in _iter_subclasses(Statistic) if vars(subclass).get("names")]
    for subclass in named_classes:
        if re.fullmatch(subclass.names, name):
            return subclass, name
    valid_names = ["median", *(vars(subclass).get("example_name", subclass.names) for subclass in named_classes)]
    raise InputError(f"unknown statistic {quote_value(spec.statistic)}; {suggest_name(name, valid_names)}")


def _iter_subclasses(base: type[Any]) -> Iterator[type[Statistic]]:
    """Yield the direct and indirect subclasses of `base`, depth first."""
    for subclass in base.__subclasses__():
        yield subclass
        yield from _iter_subclasses(subclass)
