"""One random study, with failed rows, retries and missing metrics, gives one result in every input form."""

import gzip
import json
import random
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from support import write_csv, write_jsonl

import evalreport

pytestmark = pytest.mark.usefixtures("working_directory")

METRICS = ("accuracy", "relevance", "cost_usd")
FAILURE_FLAGS = [
    ("error", None, "connection reset"),
    ("timeout", False, True),
    ("status", "ok", "crashed"),
    ("finish_reason", "stop", "error"),
    ("http_status", 200, 503),
]
"""A column, its value in a row that succeeded, and its value in one that failed."""


def generate_run(rng, case_count, repeat_count, failure_flag):
    """Return a record for each attempt, in random order. A record omits the metrics that it lacks."""
    flag, success_value, failure_value = failure_flag
    records = []
    for case in range(case_count):
        for repeat in range(1, repeat_count + 1):
            attempt_count = 1 if case else 2
            attempt_count += rng.random() < 0.2
            for attempt in range(1, attempt_count + 1):
                has_failed = attempt < attempt_count or rng.random() < 0.1
                scores = {"accuracy": int(rng.random() < 0.7), "relevance": rng.randrange(5) / 4}
                if rng.random() < 0.15:
                    del scores[rng.choice(list(scores))]
                keys = {"id": f"q{case}", "repeat": repeat, "attempt": attempt}
                flags = {flag: failure_value if has_failed else success_value}
                records.append(keys | flags | scores | {"cost_usd": rng.randrange(1, 9) / 8})
    rng.shuffle(records)
    return records


def split_record(record):
    """Return the fields of `record` that are not scores, and its scores."""
    fields = {key: value for key, value in record.items() if key not in METRICS}
    return fields, {key: record[key] for key in METRICS if key in record}


def to_columns(records):
    names = dict.fromkeys(key for record in records for key in record)
    return {name: [record.get(name) for record in records] for name in names}


def to_long_rows(records):
    return [
        fields | {"metric": name, "value": float(value)}
        for fields, scores in map(split_record, records)
        for name, value in scores.items()
    ]


def to_long_rows_with_one_flag(records, failure_flag):
    """Return long rows in which only the last row of a failed attempt has the flag."""
    flag, success_value, _ = failure_flag
    return [row if row["metric"] == METRICS[-1] else row | {flag: success_value} for row in to_long_rows(records)]


def to_score_lists(records, entry_field=None):
    """Return records with a list of named scores. The field `entry_field` moves into each entry."""
    rows = []
    for fields, scores in map(split_record, records):
        entry_fields = {entry_field: fields.pop(entry_field)} if entry_field else {}
        entries = [{"name": name, "score": float(value), **entry_fields} for name, value in scores.items()]
        rows.append(fields | {"scores": entries})
    return rows


def write_json(name, content):
    Path(name).write_text(json.dumps(content))
    return name


def write_gzip(name, records):
    Path(name).write_bytes(gzip.compress(Path(write_jsonl("uncompressed", records)).read_bytes()))
    return name


def write_parquet(name, records):
    pl.DataFrame(records, infer_schema_length=None).write_parquet(name)
    return name


def write_xlsx(name, records):
    pd.DataFrame(records).to_excel(name, index=False)
    return name


def iter_input_forms(name, records, failure_flag):
    """Yield the name of each form, and the run in that form."""
    shapes = {
        "wide": records,
        "long": to_long_rows(records),
        "long_by_metric": sorted(to_long_rows(records), key=lambda row: row["metric"]),
        "long_one_flag": to_long_rows_with_one_flag(records, failure_flag),
        "lists": to_score_lists(records),
        "flagged_lists": to_score_lists(records, failure_flag[0]),
    }
    for shape, rows in shapes.items():
        stem = f"{name}-{shape}"
        yield f"{shape} JSONL", write_jsonl(f"{stem}.jsonl", rows)
        yield f"{shape} JSON document", write_json(f"{stem}.json", {"run": {"results": rows}})
        yield f"{shape} Parquet", write_parquet(f"{stem}.parquet", rows)
        yield f"{shape} records", rows
        yield f"{shape} pandas", pd.DataFrame(rows)
        if "lists" not in shape:
            yield f"{shape} CSV", write_csv(f"{stem}.csv", **to_columns(rows))
        if shape in ("wide", "long"):
            yield f"{shape} xlsx", write_xlsx(f"{stem}.xlsx", rows)
    yield "JSON array", write_json(f"{name}-array.json", records)
    yield "gzip", write_gzip(f"{name}.jsonl.gz", records)
    yield "columns", to_columns(records)
    yield "Polars", pl.DataFrame(records, infer_schema_length=None)
    yield "MultiIndex", pd.DataFrame(records).set_index(["id", "repeat", "attempt"])


def compute_expected_means(records, failure_flag):
    """Return each metric's mean over cases, and the record counts, computed with pandas."""
    flag, _, failure_value = failure_flag
    frame = pd.DataFrame(records).sort_values("attempt")
    frame["cost_usd"] = frame.groupby(["id", "repeat"])["cost_usd"].transform("sum")
    counted = frame.drop_duplicates(["id", "repeat"], keep="last").copy()
    has_failed = counted[flag] == failure_value
    counted.loc[has_failed, ["accuracy", "relevance"]] = None
    means = counted.groupby("id")[list(METRICS)].mean().mean().to_dict()
    return means, (len(frame), int((~has_failed).sum()), int(has_failed.sum()), len(frame) - len(counted))


@pytest.mark.parametrize("seed", range(len(FAILURE_FLAGS)))
def test_random_study_has_one_result_in_every_input_form(seed):
    rng = random.Random(seed)
    failure_flag = FAILURE_FLAGS[seed]
    case_count, repeat_count = rng.randint(20, 40), rng.randint(1, 3)
    old, new = (generate_run(rng, case_count, repeat_count, failure_flag) for _ in range(2))

    def summarize(old_run, new_run):
        results = json.loads(evalreport.compare(old_run, new_run, retries="last").to_json())
        names = dict(zip(results["systems"], ("old", "new"), strict=True))
        tables = {}
        for key in ("scores", "differences", "records"):
            for row in results[key]:
                row |= {role: names[row[role]] for role in ("system", "baseline", "candidate") if role in row}
            # The order of the metrics follows the order of the columns.
            tables[key] = sorted(results[key], key=lambda row: row.get("metric", ""))
        return tables

    expected = summarize(old, new)
    means, record_counts = compute_expected_means(new, failure_flag)
    assert {row["metric"]: row["estimate"] for row in expected["scores"] if row["system"] == "new"} == pytest.approx(
        means
    )
    assert tuple(expected["records"][1][key] for key in ("total", "scored", "missing", "excluded")) == record_counts

    forms = zip(iter_input_forms("old", old, failure_flag), iter_input_forms("new", new, failure_flag), strict=True)
    for (form, old_run), (_, new_run) in forms:
        assert summarize(old_run, new_run) == expected, form
