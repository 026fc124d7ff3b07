"""Selects the next cases to run under a budget."""

import os
from collections.abc import Sized
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from evalreport.analyses.preparation import resolve_cluster_column
from evalreport.preprocessing.alignment import align_dataset
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.preprocessing.pattern_runs import classify_placeholders
from evalreport.preprocessing.systems import load_inputs
from evalreport.readers.path_patterns import PathPattern, expand_path, is_path_pattern
from evalreport.study.model import NO_COLUMN, Run, Study
from evalreport.utils.errors import InputError, format_option

_PREVIEW_BYTES = 1 << 16


def select_next_cases(study: Study, size: int) -> list[str]:
    """Return the ids of the next `size` cases in the sampling order, extended to the end of the last cluster.

    An `every_case` rule cannot pass until all of its cases have run, even beyond the budget. Cases that such a rule
    selects by columns of the cases file come first.
    """
    if size < 1:
        raise InputError(f"{format_option('size', size)} asks for no case; expected a number from 1")
    if study.budget is None or study.cases is None:
        raise InputError(
            f"the next cases come from a list and a budget; give {format_option('cases')} and "
            f"{format_option('budget')}, or cases: and budget: in a study"
        )
    for source in (source for run in study.runs for source in run.inputs if is_path_pattern(source)):
        if names := classify_placeholders(study, PathPattern(Path(source))).id_prefixes:
            raise InputError(
                f"{source}: next takes its ids from the cases file, so {{{names[0]}}} cannot be part of the id; "
                "write * in its place, or {id} if it is the whole id"
            )
    has_started = bool(study.runs) and all(any(map(_has_rows, run.inputs)) for run in study.runs)
    if not has_started:
        study = _build_cases_only_study(study)
    inputs = load_inputs(study)
    if not has_started and not all(map(inputs.table.tables[0].find_column, study.id_columns)):
        study = replace(study, id=None)
    study, _ = resolve_cluster_column(study, inputs)
    dataset = align_dataset(study, inputs)
    attributes = CaseAttributes(study, dataset)
    order = attributes.sampling_order
    assert order is not None
    if not has_started:
        order.is_complete[:] = False

    is_priority = np.zeros(dataset.case_count, bool)
    may_need_any_case = False
    for rule in study.rules:
        if not rule.is_per_case:
            continue
        if rule.where and all(dataset.is_in_cases_file(dataset.table.get_column(name)) for name in rule.where):
            is_priority |= attributes.select_items(rule.where, "a rule")[:: dataset.items_per_case]
        else:
            may_need_any_case = True
    pending_cases = order.order[~order.is_complete[order.order]]
    priority_cases = pending_cases[is_priority[pending_cases]][:size]
    cases = np.concatenate([priority_cases, order.get_next_cases(size - len(priority_cases), is_priority)])
    if may_need_any_case and not len(cases):
        cases = pending_cases[:size]
    return dataset.get_raw_ids(cases * dataset.items_per_case)


def _has_rows(run_input: object) -> bool:
    """Return whether a path or an in-memory table contains any data beyond a header."""
    if not isinstance(run_input, str | os.PathLike):
        return not isinstance(run_input, Sized) or len(run_input) > 0
    return any(map(_is_nonempty_path, expand_path(Path(run_input))))


def _is_nonempty_path(path: Path) -> bool:
    if not path.is_file():
        return path.is_dir() and any(path.iterdir())
    with path.open("rb") as file:
        lines = file.read(_PREVIEW_BYTES).strip().splitlines()
    header_line_count = 1 if path.suffix.lower() in (".csv", ".tsv") else 0
    return len(lines) > header_line_count


def _build_cases_only_study(study: Study) -> Study:
    """Return a study with the cases file as its only run, and without the keys that refer to columns of real runs."""
    return Study(
        runs=(Run((study.cases,), "cases"),),
        cases=study.cases,
        id=study.id,
        question=NO_COLUMN,
        errors=(),
        cluster=study.cluster,
        where=study.where,
        show=study.show,
        seed=study.seed,
        budget=study.budget,
        rules=study.rules,
    )
