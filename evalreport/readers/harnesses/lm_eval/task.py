"""Reads one task's samples file, and selects the metrics that are means of per-document scores."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import count, islice
from typing import Any, Literal

from evalreport.readers.common.columns import STANDARD_COLUMNS, add_prefix_if_reserved, add_text_columns
from evalreport.readers.common.json_values import (
    USE_ORIGINAL_FILE_HINT,
    JsonObject,
    convert_json,
    iter_json_rows,
    to_number,
    to_text,
)
from evalreport.readers.common.size_limits import check_response_count
from evalreport.readers.harnesses.lm_eval.model import ResultsFile, SampleLine, TaskConfig
from evalreport.readers.input_file import InputFile
from evalreport.readers.log_notes import LogNote
from evalreport.readers.records import ID_COLUMN, CellValue, DeclaredMetric
from evalreport.schema.messages import Message
from evalreport.utils import limits
from evalreport.utils.errors import InputError, quote_value

DOC_HASH_COLUMN = "doc_hash"
RESERVED_COLUMNS = STANDARD_COLUMNS | {"task", "group", "top_group", DOC_HASH_COLUMN}

_DEFAULT_FILTER = "none"
_MEAN_AGGREGATIONS = ("mean", "nanmean")
_NON_MEAN_AGGREGATIONS = ("perplexity", "median", "bypass")
_PROPORTION_METRICS = ("acc", "acc_norm", "acc_mutual_info", "exact_match")
_FLOAT32_UNIT_ROUNDOFF = 2**-24


class Task:
    """The rows and metrics of one task. Each (metric, filter) pair is a separate column."""

    def __init__(
        self, name: str, samples_file: InputFile | None, results: ResultsFile | None, requested_columns: Collection[str]
    ) -> None:
        self.name = name
        self.rows: dict[int, dict[str, CellValue]] = {}
        """The rows by doc_id."""
        self.docs: dict[int, JsonObject] = {}
        """The dataset's fields by doc_id."""
        self.metrics: dict[str, DeclaredMetric] = {}
        self.result_keys: dict[str, str] = {}
        """The METRIC,FILTER key of each metric column in the results file."""
        self.excluded_metrics: list[str] = []
        """The metrics that are not means of per-document scores."""

        self._requested_columns = requested_columns
        self._location = str(samples_file.path) if samples_file else name
        self._results = results or ResultsFile({})
        self._config = self._results.configs.get(name, TaskConfig())
        self._reported_values = self._results.results.get(name, {})
        self._values_by_metric_and_filter: dict[tuple[str, str], dict[int, Any]] = {}
        self._doc_ids_by_filter: dict[str, set[int]] = {}
        self._unlogged_count = 0

        if samples_file:
            self._read_samples(samples_file)
        self._add_unlogged_documents()
        self._add_unlogged_metrics()
        for (metric, filter_name), values in self._values_by_metric_and_filter.items():
            self._add_metric_column(metric, filter_name, values)

    def iter_notes(self) -> Iterator[Message]:
        if self.excluded_metrics:
            yield LogNote.NOT_MEANS(task=self.name, names=self.excluded_metrics)
        if self._unlogged_count:
            yield LogNote.UNLOGGED_CASES(task=self.name, unlogged=self._unlogged_count, total=len(self.rows))
        elif not self.rows:
            yield LogNote.UNLOGGED_TASK(task=self.name)

    def _read_samples(self, samples_file: InputFile) -> None:
        filter_names = [filter_config.name for filter_config in self._config.filter_list or ()] or [_DEFAULT_FILTER]
        occurrences: Counter[int] = Counter()
        for location, fields in iter_json_rows(samples_file, dict[str, Any]):
            line = convert_json(fields, SampleLine, location)
            # Older versions do not name the filter. A document appears once per filter, in the config's order.
            filter_name = line.filter or filter_names[min(occurrences[line.doc_id], len(filter_names) - 1)]
            occurrences[line.doc_id] += 1
            logged_ids = self._doc_ids_by_filter.setdefault(filter_name, set())
            if line.doc_id in logged_ids:
                hint = USE_ORIGINAL_FILE_HINT
                if not line.filter:
                    hint = "keep the run's results file in the same directory to name the filters"
                raise InputError(f"{location}: doc_id {line.doc_id} appears again under one filter; {hint}")
            logged_ids.add(line.doc_id)
            self._add_document(line, location)

            metrics = line.metrics
            if metrics is None:
                metrics = [field for field in fields if field not in SampleLine.__struct_fields__]
            for metric in metrics:
                values = self._values_by_metric_and_filter.setdefault((metric, filter_name), {})
                values[line.doc_id] = fields.get(metric)
            column_count = len(self._values_by_metric_and_filter)
            limits.require_at_most(column_count, limits.MAX_COLUMNS, f"{location}: metrics", "log fewer")

    def _add_document(self, line: SampleLine, location: str) -> None:
        if line.doc_id in self.rows:
            if self.rows[line.doc_id].get(DOC_HASH_COLUMN) != line.doc_hash:
                raise InputError(f"{location}: doc_id {line.doc_id} has a second doc_hash; {USE_ORIGINAL_FILE_HINT}")
            return
        row = self._add_row(line.doc_id)
        if line.doc_hash is not None:
            row[DOC_HASH_COLUMN] = line.doc_hash
        prompt = _extract_prompt(line.arguments)
        output = _unwrap_singletons(line.resps)
        add_text_columns(row, self._requested_columns, input=prompt, target=line.target, output=output)
        self.docs[line.doc_id] = line.doc if isinstance(line.doc, dict) else {}

    def _add_row(self, doc_id: int) -> dict[str, CellValue]:
        self.rows[doc_id] = {ID_COLUMN: f"{self.name}/{doc_id}", "task": self.name}
        return self.rows[doc_id]

    def _add_unlogged_documents(self) -> None:
        """Add a row for each document that the results file counts but the samples file lacks."""
        sample_count = self._results.sample_counts.get(self.name)
        if not sample_count:
            return
        check_response_count(sample_count.effective, self._location)
        self._unlogged_count = max(sample_count.effective - len(self.rows), 0)
        unused_ids = (doc_id for doc_id in count() if doc_id not in self.rows)
        for doc_id in islice(unused_ids, self._unlogged_count):
            self._add_row(doc_id)

    def _add_unlogged_metrics(self) -> None:
        """Add an empty column for each reported metric whose filter has no samples."""
        for result_key in self._reported_values:
            metric, comma, filter_name = result_key.rpartition(",")
            if comma and not metric.endswith("_stderr") and filter_name not in self._doc_ids_by_filter:
                self._values_by_metric_and_filter[metric, filter_name] = {}

    def _add_metric_column(self, metric: str, filter_name: str, values: dict[int, Any]) -> None:
        """Add the metric to `rows` and `metrics` if it is a mean of `values`, else to `excluded_metrics`."""
        result_key = f"{metric},{filter_name}"
        omit_filter = filter_name == _DEFAULT_FILTER and result_key not in self._requested_columns
        column = add_prefix_if_reserved(metric if omit_filter else result_key, "metrics", RESERVED_COLUMNS)
        metric_configs = self._config.metric_list or ()
        aggregation = next((config.aggregation for config in metric_configs if config.metric == metric), None)

        score_by_id = {doc_id: to_number(value) for doc_id, value in values.items()}
        scores = [score for score in score_by_id.values() if score is not None]
        invalid_ids = [doc_id for doc_id, value in values.items() if value is not None and score_by_id[doc_id] is None]
        if invalid_ids and scores and aggregation in (None, *_MEAN_AGGREGATIONS):
            invalid_value = quote_value(to_text(values[invalid_ids[0]]))
            raise InputError(
                f"{self._location}: doc_id {invalid_ids[0]}: {column} is {invalid_value}; "
                "expected a finite number like the other rows, or null if unscored"
            )

        # The reported value covers all documents, so it cannot be compared with incomplete samples.
        unlogged_ids = self.rows.keys() - self._doc_ids_by_filter.get(filter_name, set())
        reported_value = None if unlogged_ids else to_number(self._reported_values.get(result_key))
        if invalid_ids or not self._is_mean(metric, aggregation, scores, reported_value):
            self.excluded_metrics.append(column)
            return

        for doc_id, score in (score_by_id | dict.fromkeys(unlogged_ids)).items():
            self.rows[doc_id][column] = score
        self.result_keys[column] = result_key
        scale = (0, 1) if metric in _PROPORTION_METRICS else None
        self.metrics[column] = DeclaredMetric(self._get_direction(metric), scale).drop_scale_if_exceeded(scores)

    def _get_direction(self, metric: str) -> Literal["higher", "lower"] | None:
        higher_is_better = self._results.higher_is_better.get(self.name) or {}
        if metric not in higher_is_better:
            return "higher" if metric in _PROPORTION_METRICS else None
        if not isinstance(higher_is_better[metric], bool):
            return None
        return "higher" if higher_is_better[metric] else "lower"

    def _is_mean(self, metric: str, aggregation: Any, scores: list[float], reported_value: float | None) -> bool:
        """Return whether lm-eval aggregates the metric by its mean. Raises InputError if a known mean is wrong."""
        if (aggregation or metric) in _NON_MEAN_AGGREGATIONS:
            return False
        if not scores:
            return aggregation in _MEAN_AGGREGATIONS or metric in _PROPORTION_METRICS
        if reported_value is None:
            return aggregation in (None, *_MEAN_AGGREGATIONS)
        mean = sum(scores) / len(scores)
        if abs(mean - reported_value) <= compute_mean_tolerance(scores):
            return True
        if aggregation in _MEAN_AGGREGATIONS or (aggregation is None and metric in _PROPORTION_METRICS):
            raise InputError(
                f"{self._location}: {metric} averages {mean:.6g} here but is {reported_value:.6g} in the results "
                "file; use the files of one run, or move an edited samples file to a separate directory"
            )
        return False


def compute_mean_tolerance(scores: Collection[float]) -> float:
    """Return a bound on the rounding error in lm-eval's mean of `scores`.

    lm-eval sums float32 scores in float32, where each addition can round unless the scores are integers.
    """
    rounding_count = 16
    if not all(score.is_integer() for score in scores):
        rounding_count += len(scores)
    return 1e-9 + rounding_count * _FLOAT32_UNIT_ROUNDOFF * sum(map(abs, scores)) / len(scores)


def _extract_prompt(requests: Any) -> Any:
    """Return the first argument of the first request."""
    return _get_first_item(_get_first_item(requests))


def _get_first_item(value: Any) -> Any:
    """Return the first item of a list or the first value of a dict, and a scalar unchanged."""
    if isinstance(value, dict):
        return next(iter(value.values()), None)
    if isinstance(value, list):
        return value[0] if value else None
    return value


def _unwrap_singletons(value: Any) -> Any:
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    return value
