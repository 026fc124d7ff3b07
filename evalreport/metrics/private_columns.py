"""Finds the detected columns that are not published as metrics until the user names them."""

from collections.abc import Mapping, Sequence

import numpy as np

from evalreport.metrics.missing_values import read_scores_without_markers
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.rare_names import is_named_by_user, is_rare_name
from evalreport.readers.tables.score_parsing import ScoreFormat
from evalreport.schema.findings import Basis
from evalreport.stats.types import Bools
from evalreport.study.model import Study
from evalreport.utils import column_names


def find_rare_columns(
    study: Study, dataset: AlignedDataset, names: Sequence[str], metric_names: Sequence[str]
) -> list[str]:
    """Return those of `names` that are rare. `metric_names` is the subset of `names` that holds scores.

    If no quality metric would remain, standard names such as `accuracy` are not returned: they reveal nothing, and
    their gaps are missing scores.
    """
    rare_names = [name for name in names if is_rare_name(study, dataset, name)]
    if all(map(column_names.is_unbounded_quantity_column, set(metric_names) - set(rare_names))):
        return [name for name in rare_names if not column_names.infer_direction(name)]
    return rare_names


def find_unscaled_columns(
    study: Study, dataset: AlignedDataset, metric_bases: Mapping[str, Basis], row_mask: Bools
) -> list[str]:
    """Return the metrics with an unknown name and no scale, if there is also a certain one. They may be answers."""
    if "scale" in study.metric_defaults or not any(map(_is_certain_metric, metric_bases)):
        return []
    unscaled_names = []
    for name, basis in metric_bases.items():
        if basis == "stated" or _has_known_name(name) or is_named_by_user(study, name):
            continue
        source = dataset.table.get_column(name)[: dataset.cases_table_index]
        scores = read_scores_without_markers(study, dataset.table, name, source)
        is_number = row_mask & np.isfinite(scores.values)
        values = scores.values[is_number]
        is_percent = scores.formats[is_number] == ScoreFormat.PERCENT
        if not ((np.abs(values) <= 1) | is_percent).all():
            unscaled_names.append(name)
    return unscaled_names


def _is_certain_metric(name: str) -> bool:
    return bool(column_names.infer_direction(name)) and not column_names.is_cost_column(name)


def _has_known_name(name: str) -> bool:
    return bool(
        column_names.infer_direction(name) or column_names.is_unbounded_quantity_column(name) or "score" in name.lower()
    )
