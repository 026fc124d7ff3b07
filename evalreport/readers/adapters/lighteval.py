"""Reads a details file of Lighteval: a Parquet file with the structs `doc`, `model_response` and `metric`."""

import re

import polars as pl

from evalreport.readers.adapters.base import (
    HIGHER_IS_BETTER,
    LOWER_IS_BETTER,
    PROPORTION_METRIC,
    DeclaredMetric,
    Export,
    JsonObject,
    Response,
    ToolFile,
)
from evalreport.readers.common.size_limits import check_response_count
from evalreport.readers.log_notes import LogNote

# A name may end in the metric's parameters, as "pass@k:k=1" does.
_PROPORTION_NAME = re.compile(
    r"(em|acc|f1|recall|mrr|extractive_match|rouge\w+|bleu_\d|truthfulqa_mc\d|([\w-]+[_-])?(pass|avg|maj)@\w+)(:.*)?"
)
_DECLARED_METRICS = {"bleurt": HIGHER_IS_BETTER, "edit_similarity": HIGHER_IS_BETTER, "edit_distance": LOWER_IS_BETTER}


def read_export(file: ToolFile) -> Export | None:
    try:
        scan = pl.scan_parquet(file.input_file.data)
        schema = scan.collect_schema()
        if not all(isinstance(schema.get(name), pl.Struct) for name in ("doc", "model_response", "metric")):
            return None
        check_response_count(scan.select(pl.len()).collect().item(), file.path)
        # A response also has token ids and log probabilities, which are large.
        rows = scan.select("doc", "metric", pl.col("model_response").struct.field("text")).collect().to_dicts()
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        # The table reader reports a damaged file.
        return None

    names = dict.fromkeys(name for row in rows for name in row["metric"])
    # A corpus-level metric, such as BLEU, stores its inputs instead of a score.
    corpus_metrics = [name for name in names if any(isinstance(row["metric"][name], dict | list) for row in rows)]
    metrics = [name for name in names if name not in corpus_metrics]
    return Export(
        "Lighteval",
        [_build_response(row, metrics) for row in rows],
        declared_metrics={f"metric.{name}": _get_declared_metric(name) for name in metrics},
        notes=(LogNote.NOT_SCORES(names=corpus_metrics),) if corpus_metrics else (),
    )


def _build_response(row: JsonObject, metrics: list[str]) -> Response:
    doc = row["doc"]
    # The number of few-shot examples follows the task's name, and is a setting of the run.
    task = re.sub(r"\|\d+$", "", doc["task_name"])
    return Response(
        # Each task numbers its documents from 0.
        id=f"{task}/{doc['id']}",
        question=doc["query"],
        scores={f"metric.{name}": row["metric"][name] for name in metrics},
        fields={"task": task, "input": doc["query"], "output": row["text"], "doc": doc},
    )


def _get_declared_metric(name: str) -> DeclaredMetric:
    return PROPORTION_METRIC if _PROPORTION_NAME.fullmatch(name) else _DECLARED_METRICS.get(name, DeclaredMetric())
