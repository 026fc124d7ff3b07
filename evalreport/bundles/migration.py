"""Adds to an older bundle's study the settings that its format left implicit."""

from typing import Any

from msgspec.structs import replace

from evalreport.readers.input_file import InputFile
from evalreport.study.model import NO_COLUMN, MetricSpec, Study
from evalreport.utils.names import normalize_column_name

_FORMAT_1_ERROR_COLUMNS = ("error", "error_message", "error_msg", "err", "exception")


def migrate_study(study: Study, published: dict[str, Any]) -> Study:
    """Return a bundle's `study` in the current format. `published` is the bundle's decoded results.json."""
    if published["format"] == 1:
        study = _migrate_format_1(study, published)
    if published["format"] <= 2 and study.runs:
        # These formats did not check unused columns or identical repeats.
        run_names = tuple(run.name for run in study.runs if run.name)
        study = replace(study, ignore=tuple(study.referenced_columns), deterministic=run_names)
        if unshown_ids := [name for name in study.id_columns if name not in study.show]:
            # The ids were redacted by the rules of their format, and must not be redacted again.
            study = replace(study, show=(*study.show, *unshown_ids))
    return study


def _migrate_format_1(study: Study, published: dict[str, Any]) -> Study:
    # The ids and labels were redacted when the bundle was made, and must not be redacted again.
    shown_columns = list(study.id_columns)
    for name, spec in study.metrics.items():
        if spec.truth:
            shown_columns += [spec.column or name, spec.truth]
    published_metrics = {str(info.get("name")): info for info in published.get("metrics", ())}
    return replace(
        study,
        question=NO_COLUMN,
        missing_values=(),
        errors=_find_format_1_error_columns(study),
        show=tuple(filter(None, shown_columns)),
        metrics={
            name: _migrate_format_1_metric(spec, published_metrics.get(name, {}))
            for name, spec in study.metrics.items()
        },
    )


def _find_format_1_error_columns(study: Study) -> tuple[str, ...]:
    """Return the columns of the first run record that format 1 recognized as error flags by name."""
    paths = (path for run in study.runs for path in run.inputs if path.is_file() and path.stat().st_size)
    first_path = next(paths, None)
    first_record = InputFile(first_path).text.partition("\n")[0] if first_path else ""
    referenced_columns = set(map(normalize_column_name, study.referenced_columns))
    return tuple(
        name for name in _FORMAT_1_ERROR_COLUMNS if name not in referenced_columns and f'"{name}":' in first_record
    )


def _migrate_format_1_metric(spec: MetricSpec, published_info: dict[str, Any]) -> MetricSpec:
    """Return `spec` with an explicit direction and scale.

    Format 1 wrote every direction that it used, but omitted a scale of 0 to 1 that it inferred from the values.
    """
    if spec.truth and spec.statistic != "corrected":
        return spec
    scale = spec.scale or ((0, 1) if published_info.get("scale") == [0, spec.per] else None)
    return replace(spec, better=spec.better or "neither", scale=scale)
