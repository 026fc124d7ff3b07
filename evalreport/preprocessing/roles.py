"""Determines which system is the baseline and which is the candidate."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from evalreport.preprocessing.run_order import find_earlier_name
from evalreport.preprocessing.systems import System
from evalreport.study.model import NO_COLUMN, Study
from evalreport.utils.errors import InputError, format_option, quote_value, suggest_name

# A name that ends in "baseline", except for names such as non-baseline and tuned_from_baseline.
_BASELINE_NAME_PATTERN = re.compile(
    r"(?!(.*[\W_])?(no[nt]?|vs|from|over|than|beats|with|plus).baseline$)(.*[\W_])?baseline", re.IGNORECASE
)


class Roles(NamedTuple):
    """The names of the two systems. A role is None if only the order of the inputs would determine it."""

    baseline: str | None
    candidate: str | None


def find_roles(study: Study, systems: Sequence[System]) -> Roles:
    """Return the declared roles, completed from a trend's order, from the system names, or by elimination."""
    baseline = _resolve_declared_role(study.baseline, "baseline", systems)
    candidate = _resolve_declared_role(study.candidate, "candidate", systems)
    if baseline is not None and baseline == candidate:
        raise InputError(f"{quote_value(baseline)} is both the baseline and the candidate; name two different runs")
    if study.trend and len(systems) > 1 and not (baseline or candidate):
        return Roles(systems[-2].name, systems[-1].name)
    if baseline is None and len(systems) > 1:
        remaining = [system for system in systems if system.name != candidate]
        baseline = remaining[0].name if len(remaining) == 1 else _find_baseline_by_name(remaining)
        if baseline is None and len(systems) == 2:
            baseline = find_earlier_name([system.name for system in systems])
    if not candidate:
        remaining = [system for system in systems if system.name != baseline]
        candidate = remaining[0].name if len(remaining) == 1 else None
    return Roles(baseline, candidate)


def resolve_run_names(names: Sequence[str], study_key: str, systems: Sequence[System]) -> tuple[str, ...]:
    """Return the system name for each of `names`, which may be aliases. Errors cite `study_key`."""
    return tuple(dict.fromkeys(_resolve_declared_role(name, study_key, systems) or name for name in names))


def resolve_reference_run(study: Study, systems: Sequence[System]) -> str | None:
    """Return the study's `reference_run` with an alias, such as a path, replaced by the system's name."""
    if study.reference_run in (None, NO_COLUMN):
        return study.reference_run
    if not study.trend:
        raise InputError(
            f"{format_option('reference_run')} applies only to a trend; add {format_option('trend', True)}, "
            f"or compare with that run by {format_option('baseline')}"
        )
    return _resolve_declared_role(study.reference_run, "reference_run", systems)


def _resolve_declared_role(name: str | None, role: str, systems: Sequence[System]) -> str | None:
    """Return the name of the system with the name or alias `name` or, if that is None, of the one with `role`."""
    if name is None:
        return next((system.name for system in systems if system.role == role), None)
    matches = [system for system in systems if system.name == name]
    if not matches:
        spellings = {name, name.removeprefix("./").rstrip("/\\")}
        matches = [system for system in systems if spellings & set(system.aliases)]
    if len(matches) != 1:
        problem = "names several runs" if matches else "is not one of the runs"
        hint = suggest_name(name, [system.name for system in systems])
        raise InputError(f"{format_option(role)} {quote_value(name)} {problem}; {hint}")
    return matches[0].name


def _find_baseline_by_name(systems: Sequence[System]) -> str | None:
    """Return the name of the only system that is called baseline, or None. An exact match takes precedence."""
    matches = [system for system in systems if system.name.lower() == "baseline"]
    if not matches:
        matches = [system for system in systems if _has_baseline_name(system)]
    return matches[0].name if len(matches) == 1 else None


def _has_baseline_name(system: System) -> bool:
    names = [system.name]
    if not system.named_by_user:
        # Skip the first alias, the full path, since a directory called baseline may contain every run.
        names += system.aliases[1:]
    return any(map(_BASELINE_NAME_PATTERN.fullmatch, names))
