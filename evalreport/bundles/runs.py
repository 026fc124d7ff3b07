"""Exports a study of runs for a bundle: redacted ids, scores, and only the columns needed to reproduce its results."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial

import msgspec
import numpy as np
from msgspec.structs import replace

from evalreport.analyses.pipeline import AnalyzedStudy
from evalreport.metrics.metric_column import EncodedLabels
from evalreport.metrics.missing_values import read_scores_without_markers
from evalreport.metrics.score_map import mask_mapped_rows
from evalreport.metrics.selection import get_run_field
from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.conditions import parse_conditions
from evalreport.preprocessing.labels import normalize_labels
from evalreport.preprocessing.levels import parse_tags, split_tags
from evalreport.preprocessing.redaction import OTHER_LABEL
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.readers.tables.score_parsing import ParsedScores
from evalreport.render.messages import format_message
from evalreport.stats.types import Bools, Ints
from evalreport.study.file import serialize_study
from evalreport.study.model import FORMAT_VERSION, NO_COLUMN, MetricSpec, Study, Where
from evalreport.study.yaml_io import dump_yaml
from evalreport.utils.names import EXCLUDED, NOT_APPLICABLE, normalize_column_name

type CellGetter = Callable[[Ints, Ints], Sequence[object]]
"""Returns a column's cells, given the items of the aligned dataset and their rows in the input table."""


def export_runs(analysis: AnalyzedStudy) -> tuple[dict[str, bytes], list[str]]:
    """Return study.yml and the data files by relative path, and the names of the columns that they publish."""
    exporter = _RunExporter(analysis)
    study = exporter.export_study()
    return exporter.encode_files(study), exporter.column_names


def encode_json_lines(columns: Mapping[str, Sequence[object]]) -> bytes:
    rows = zip(*columns.values(), strict=True)
    return msgspec.json.Encoder().encode_lines(dict(zip(columns, row, strict=True)) for row in rows)


def _contains_column(names: Iterable[str], name: str) -> bool:
    return normalize_column_name(name) in map(normalize_column_name, names)


class _RunExporter:
    """Collects the columns to publish while it rewrites the study to refer to them.

    A column stays in the cases file or in the run files, as in the input, so that missing values stay missing.
    """

    def __init__(self, analysis: AnalyzedStudy) -> None:
        self._analysis = analysis
        self._study = analysis.study
        self._dataset = analysis.dataset
        self._attributes = analysis.attributes
        self._case_columns: dict[str, CellGetter] = {}
        self._run_columns: dict[str, CellGetter] = {}
        self._shown_label_columns: list[str] = []
        # The values that some `where` selects, by normalized column name.
        self._filter_values: dict[str, set[str]] = {}
        self._compared_columns: set[str] = set()
        self._tag_columns: set[str] = set()
        numeric_columns = [self._study.weight]
        for metric in analysis.metrics.values():
            if not metric.labels:
                numeric_columns += [metric.info.column, metric.spec.truth]
        self._numeric_columns = list(filter(None, numeric_columns))

    @property
    def column_names(self) -> list[str]:
        return list(self._case_columns | self._run_columns)

    def export_study(self) -> Study:
        """Add every column that the results depend on, and return the study that reads them."""
        analysis, study, dataset, attributes = self._analysis, self._study, self._dataset, self._attributes
        findings = analysis.findings
        id_column, position_column = self._add_id_columns()
        if study.model:
            models = dataset.models
            self._run_columns[study.model] = lambda items, rows: [models[index] for index in items % len(models)]
        for column in findings.by:
            self._add_attribute_column(column)
        searched_columns = analysis.discovery.list_required_columns()
        for column in searched_columns:
            self._add_response_column(column)
        rules = tuple(replace(rule, where=self._export_filter(rule.where)) for rule in analysis.rules)
        frozen = self._export_filter(study.frozen) if findings.frozen else {}
        cluster_column = None
        if study.cluster and attributes.clusters is not None:
            cluster_column = self._add_group_column(
                "cluster", study.cluster, attributes.clusters, attributes.unknown_cluster
            )
        if study.weight:
            weights = dataset.table.parse_scores(dataset.table.get_column(study.weight))
            self._add_numeric_column(study.weight, study.weight, weights)
        filters = {name: self._export_filter(metric.spec.where) for name, metric in analysis.metrics.items()}
        metrics = {
            name: replace(self._export_metric(metric), where=filters[name]) for name, metric in analysis.metrics.items()
        }
        error_columns = self._export_error_columns(metrics.values())

        shown_columns = [*self._shown_label_columns, *(name for name in searched_columns if name in study.show)]
        if dataset.id_redactor.is_shown:
            shown_columns = [id_column, *shown_columns]
        baseline, candidate = analysis.run_analysis.get_reproducible_roles()
        return replace(
            study,
            title=format_message(findings.title),
            id=id_column,
            system=None,
            repeat=None,
            retries=None,
            cluster=cluster_column,
            wide=False,
            baseline=baseline,
            candidate=candidate,
            where={},
            by=tuple(findings.by),
            frozen=frozen,
            show=tuple(shown_columns),
            errors=error_columns,
            # The checks on unused columns were answered on the full inputs.
            ignore=tuple(self.column_names) if study.ignore or len(metrics) > 1 or findings.by else (),
            deterministic=tuple(name for name in study.deterministic if name in dataset.systems),
            missing_values=(),
            question=NO_COLUMN,
            position=position_column,
            rows=None,
            order=(),
            balance=None,
            limit=None,
            metric_limits={},
            metrics=metrics,
            rules=rules,
        )

    def encode_files(self, study: Study) -> dict[str, bytes]:
        """Return study.yml for `study`, the cases file if there is one, and a file for each system and repeat."""
        dataset = self._dataset
        files = {}
        study_keys: dict[str, object] = {"format": FORMAT_VERSION}
        if dataset.cases_file_rows is not None:
            cases = np.argsort(dataset.cases_file_rows)
            items, rows = cases * dataset.items_per_case, dataset.cases_file_rows[cases]
            files["cases.jsonl"] = _encode_rows(self._case_columns, items, rows)
            study_keys["cases"] = "cases.jsonl"

        run_paths: dict[str, list[str]] = {
            name: [] for name in self._analysis.run_analysis.get_reproducible_run_order()
        }
        for system_number, (name, grid) in enumerate(zip(dataset.systems, dataset.grids, strict=True), 1):
            for repeat_number, rows in enumerate(grid.T, 1):
                suffix = f"-{repeat_number}" if grid.shape[1] > 1 else ""
                path = f"runs/{system_number}{suffix}.jsonl"
                items = np.flatnonzero(rows >= 0)
                files[path] = _encode_rows(self._run_columns, items, rows[items])
                run_paths[name].append(path)
        study_keys["runs"] = run_paths
        return {"study.yml": dump_yaml(study_keys | serialize_study(study)).encode(), **files}

    def _add_column(self, name: str, source_column: str, get_cells: CellGetter) -> None:
        """Add a column, unless it exists, to the file that has `source_column`. An empty source means the runs."""
        is_in_cases_file = self._dataset.is_in_cases_file(self._dataset.table.get_column(source_column))
        columns = self._case_columns if is_in_cases_file else self._run_columns
        if not _contains_column(columns, name):
            columns[name] = get_cells

    def _make_unique_name(self, name: str) -> str:
        """Return `name` with underscores appended until it differs from the study's columns, except its id."""
        findings = self._analysis.findings
        columns = [*self._study.referenced_columns, *findings.by, *(info.column for info in findings.metrics)]
        reserved_names = set(map(normalize_column_name, columns))
        if isinstance(self._study.id, str):
            reserved_names.discard(normalize_column_name(self._study.id))
        while normalize_column_name(name) in reserved_names:
            name += "_"
        return name

    def _add_id_columns(self) -> tuple[str, str | None]:
        """Add the redacted ids and, if needed, the positions of the cases. Return the two column names."""
        dataset = self._dataset
        items_per_case = dataset.items_per_case
        ids = dataset.get_redacted_ids(np.arange(0, dataset.item_count, items_per_case))
        id_column = self._make_unique_name("case_id")
        self._run_columns[id_column] = lambda items, rows: [ids[case] for case in (items // items_per_case).tolist()]
        position_column = None
        if ids != sorted(ids):
            # Hashed ids sort differently from the originals, and the order of the cases determines the resamples.
            position_column = self._make_unique_name("position")
            digit_count = len(str(dataset.case_count))
            self._run_columns[position_column] = lambda items, rows: [
                f"{case:0{digit_count}}" for case in items // items_per_case
            ]
        if dataset.cases_file_rows is not None:
            self._case_columns |= self._run_columns
        return id_column, position_column

    def _add_attribute_column(self, column: str, mask_value: Callable[[str], str] = str) -> None:
        if run_column := self._attributes.find_run_column(column):
            self._add_response_column(run_column[1], mask_value)
            return

        def get_cells(items: Ints, rows: Ints) -> list[str]:
            return list(map(cache(mask_value), self._attributes.get_redacted_values(column, items)))

        self._add_column(column, column, get_cells)

    def _add_response_column(self, column: str, mask_value: Callable[[str], str] = str) -> None:
        """Add a column whose value may differ between the rows of an item, unless a metric's scores replace it."""
        if _contains_column(self._numeric_columns, column):
            return
        row_codes = self._attributes.get_attribute(column, "show", strict=False).row_codes
        levels = [*self._attributes.get_redacted_levels(column, strict=False), ""]

        def get_cells(items: Ints, rows: Ints) -> list[str]:
            return list(map(cache(mask_value), (levels[code] for code in row_codes[rows].tolist())))

        self._add_column(column, column, get_cells)

    def _mask_filter_value(self, key: str, value: str) -> str:
        """Return `value` of the filter column `key`, with a placeholder for a value or tag that no filter names."""
        filter_values = self._filter_values[key]
        if value in filter_values or key in self._compared_columns:
            return value
        placeholder = OTHER_LABEL
        if OTHER_LABEL in filter_values:
            # A string longer than every filter value cannot match one.
            placeholder = max([OTHER_LABEL, *filter_values], key=len) + "."
        if key in self._tag_columns and (tags := parse_tags(value)) is not None:
            return json.dumps([tag if tag in filter_values else placeholder for tag in tags], ensure_ascii=False)
        return placeholder

    def _add_score_column(self, name: str, source_column: str, source: ConcatenatedColumn) -> None:
        """Add a column as numbers, except for the words of a `score_map`, which two metrics may map differently."""
        table = self._dataset.table
        score_map: dict[str, float] = {}
        for metric in self._analysis.metrics.values():
            if _contains_column([metric.info.column, metric.spec.truth or ""], name):
                score_map |= metric.spec.score_map
        scores = read_scores_without_markers(self._study, table, name, source, score_map)
        word_rows = np.flatnonzero(mask_mapped_rows(table, source, score_map) & np.isfinite(scores.values))
        words = dict(zip(word_rows.tolist(), table.get_texts(source, word_rows), strict=True))
        self._add_numeric_column(name, source_column, scores, words)

    def _add_numeric_column(
        self, name: str, source_column: str, scores: ParsedScores, word_by_row: Mapping[int, str] | None = None
    ) -> None:
        def get_cells(items: Ints, rows: Ints) -> list[object]:
            cells = np.where(np.isfinite(scores.values[rows]), scores.values[rows], np.nan).astype(object)
            cells[scores.not_applicable[rows]] = NOT_APPLICABLE
            cells[scores.is_excluded[rows]] = EXCLUDED
            if word_by_row:
                return [word_by_row.get(row, cell) for row, cell in zip(rows.tolist(), cells, strict=True)]
            return list(cells)

        self._add_column(name, source_column, get_cells)

    def _add_group_column(self, prefix: str, source_column: str, groups: Ints, is_unknown: Bools) -> str:
        """Add each item's group as a number, so that group names are not published. Return the column's name."""
        group_numbers = np.where(is_unknown, np.nan, groups + 1)
        name = self._make_unique_name(f"{prefix}_number")
        self._add_column(name, source_column, lambda items, rows: group_numbers[items].tolist())
        return name

    def _export_filter(self, where: Where) -> Where:
        """Add the filter's columns. Return it with redacted values, without those that no counted case has."""
        attributes = self._attributes
        exported: Where = {}
        for column, requested_values in where.items():
            key = normalize_column_name(attributes.strip_run_prefix(column))
            levels = attributes.get_attribute(column, "where").levels
            included, excluded, comparisons = parse_conditions(levels, requested_values)
            included_values, excluded_values = (
                self._find_published_values(column, values) for values in (included, excluded)
            )
            self._filter_values.setdefault(key, {""}).update(included_values, excluded_values)
            if comparisons:
                self._compared_columns.add(key)
            if split_tags(attributes.get_attribute(attributes.strip_run_prefix(column), "where", strict=False).levels):
                self._tag_columns.add(key)
            if included and not included_values:
                exported[column] = []
            elif conditions := [*included_values, *(f"!={value}" for value in excluded_values), *comparisons]:
                exported[column] = conditions
            elif not requested_values:
                exported[column] = []
            is_numeric = _contains_column(self._numeric_columns, column)
            self._add_attribute_column(column, str if is_numeric else partial(self._mask_filter_value, key))
        return exported

    def _find_published_values(self, column: str, requested_values: list[str]) -> list[str]:
        """Return the redacted spellings of the values or tags `requested_values` that a counted case has."""
        attributes = self._attributes
        levels, redacted_levels = (
            attributes.get_attribute(column, "where").levels,
            attributes.get_redacted_levels(column),
        )
        if not requested_values:
            return []
        present_levels = set(attributes.get_redacted_values(column, self._analysis.counted_items))
        is_tag_column = split_tags(levels) is not None
        spellings: dict[str, str] = {}
        for level, redacted_level in zip(levels, redacted_levels, strict=True):
            if redacted_level in present_levels:
                spellings[level] = redacted_level
                if is_tag_column:
                    spellings.update(zip(parse_tags(level) or [""], parse_tags(redacted_level) or [""], strict=False))
        keys = normalize_labels(requested_values, as_pass_fail=True)
        text_keys = normalize_labels(list(spellings), as_pass_fail=True)
        return list(dict.fromkeys(text for text, key in zip(spellings.values(), text_keys, strict=True) if key in keys))

    def _export_metric(self, metric: Statistic) -> MetricSpec:
        """Add the metric's columns, and return its specification with the inferred settings declared."""
        info, table = metric.info, self._dataset.table
        spec = replace(metric.spec, label=info.label, balance=self._export_balance_column(metric))
        if metric.labels is not None:
            return self._export_label_metric(spec, info.column, metric.labels)
        self._add_score_column(info.column, "", get_run_field(self._dataset, info.column))
        if spec.truth:
            self._add_score_column(spec.truth, spec.truth, table.get_column(spec.truth))
        scale = spec.scale
        if not scale and info.scale:
            scale = info.scale[0] / info.per, info.scale[1] / info.per
        elif not scale and not info.scale_assumed:
            scale = "unbounded"
        return replace(spec, better=info.better or "neither", scale=scale)

    def _export_balance_column(self, metric: Statistic) -> str | None:
        """Return the name of the metric's balance column, which is added as numbers unless it is a slice column."""
        column, groups = metric.spec.balance, metric.inference_options.balance_groups
        if column is None or groups is None or column in self._analysis.findings.by:
            return column
        is_unknown = self._attributes.get_attribute(column, "balance").codes < 0
        return self._add_group_column(column, column, groups, is_unknown)

    def _export_label_metric(self, spec: MetricSpec, prediction_column: str, labels: EncodedLabels) -> MetricSpec:
        """Add separate prediction and truth columns for this metric. A redacted label is published as a number."""
        table = self._dataset.table
        published_names = {
            key: f"other {index:06}" if name == OTHER_LABEL else name
            for index, (key, name) in enumerate(zip(labels.keys, labels.names, strict=True))
        }

        def redact_labels(texts: Sequence[str]) -> list[str]:
            return [published_names.get(key, "") for key in normalize_labels(texts, labels.is_pass_fail)]

        def add_label_column(input_name: str, source_column: str) -> str:
            column = table.get_column(input_name)
            name = input_name
            while _contains_column([*self.column_names, *self._numeric_columns], name):
                name += "_label"
            if _contains_column(self._study.show, input_name):
                self._shown_label_columns.append(name)
            self._add_column(name, source_column, lambda items, rows: redact_labels(table.get_texts(column, rows)))
            return name

        truth_column = spec.truth or ""
        return replace(
            spec,
            column=add_label_column(prediction_column, ""),
            truth=add_label_column(truth_column, truth_column),
            positive=spec.positive and redact_labels([spec.positive])[0],
            empty_as=spec.empty_as and redact_labels([spec.empty_as])[0],
        )

    def _export_error_columns(self, specs: Iterable[MetricSpec]) -> tuple[str, ...]:
        """Add an error flag column if one is needed, and return the value of the study key `errors`."""
        is_failed_row = self._dataset.is_failed_row
        all_scores = (scores for metric in self._analysis.metrics.values() for scores in metric.recorded_scores)
        error_columns = []
        # Without an explicit flag, a row whose exported cells are all blank would be read as a failed row.
        if (
            is_failed_row.any()
            or any(spec.empty_as is not None for spec in specs)
            or any(np.isnan(scores.responses).any() for scores in all_scores)
        ):
            name = self._make_unique_name("error")
            self._run_columns[name] = lambda items, rows: np.where(is_failed_row[rows], "errored", "ok").tolist()
            error_columns.append(name)
        error_columns += [name for name in self._study.errors or () if _contains_column(self._numeric_columns, name)]
        return tuple(error_columns)


def _encode_rows(columns: Mapping[str, CellGetter], items: Ints, rows: Ints) -> bytes:
    return encode_json_lines({name: get_cells(items, rows) for name, get_cells in columns.items()})
