"""Seeded synthetic input files for the speed benchmark."""

import json
import uuid
import zipfile
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import polars as pl
lazy import pandas as pd

FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures"
ID_GENERATORS = {
    "short": lambda rng, count: "q-" + pl.Series(rng.permutation(count * 3)[:count]).cast(pl.String),
    "UUIDs": lambda rng, count: [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(count)],
    "paths": lambda _, count: [f"exam/school_subject_{index % 57}/test/{index}" for index in range(count)],
    "numbers": lambda _, count: np.arange(count),
}
SAMPLE_TEXT = (
    'the model said that, in short, "yes" and then went on.\n It was a long answer about cafés which nobody asked for '
    "because results matter more than anything else in this evaluation of language systems today"
)


def write_excel(frame, path):
    pd.DataFrame(frame.to_dict(as_series=False)).to_excel(path, index=False)


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
    "xlsx": write_excel,
}


def generate_text(rng, case_count, paragraph_count):
    """Return a text per case, of paragraphs of about 1.15 KB with quotes, commas, accents and line breaks."""
    words = np.array(SAMPLE_TEXT.split(" "))
    paragraphs = pl.Series([" ".join(rng.choice(words, 200)) for _ in range(2000)])
    columns = (paragraphs.gather(rng.integers(0, len(paragraphs), case_count)) for _ in range(paragraph_count))
    return reduce(add, columns)


def generate_runs(cases, systems=2, metrics=1, slices=0, continuous=False, ids="short", text=False):
    """Yield a data frame per system. The rows of each are shuffled if `ids` is "short" or "UUIDs"."""
    rng = np.random.default_rng(cases)
    difficulty = rng.random(cases)
    shared_columns = {"question_id": ID_GENERATORS[ids](rng, cases)}
    if slices:
        shared_columns["topic"] = "topic " + pl.Series(rng.integers(0, slices, cases)).cast(pl.String)
    if text:
        shared_columns["question"] = generate_text(rng, cases, 2)
    for _ in range(systems):
        score_columns = {}
        for index in range(metrics):
            draws = (difficulty + rng.random(cases)) / 2
            score_columns[f"score{index or ''}"] = draws.round(6) if continuous else (draws < 0.7).astype(int)
        text_columns = {"output": generate_text(rng, cases, 4)} if text else {}
        frame = pl.DataFrame(shared_columns | text_columns | score_columns)
        yield frame[rng.permutation(cases)] if ids in ("short", "UUIDs") else frame


def write_run_pair(directory, suffix="csv", **run_options):
    """Write a baseline and a candidate from `generate_runs(**run_options)`, and return their paths."""
    output_directory = directory / "-".join(f"{key}{value}" for key, value in run_options.items())
    output_directory.mkdir(exist_ok=True)
    paths = [output_directory / f"{name}.{suffix}" for name in ("baseline", "candidate")]
    for path, frame in zip(paths, generate_runs(**run_options), strict=True):
        WRITERS[suffix](frame, path)
    return paths


def write_long_table(directory, system_column="model", id_column="question_id", **run_options):
    """Write `generate_runs(**run_options)` as one CSV file, and return its path."""
    path = directory / ("-".join([system_column, id_column, *map(str, run_options.values())]) + ".csv")
    frames = [
        frame.with_columns(pl.lit(f"system-{index}").alias(system_column))
        for index, frame in enumerate(generate_runs(**run_options))
    ]
    pl.concat(frames).rename({"question_id": id_column}).write_csv(path)
    return path


def write_named_score_runs(directory, suffix, case_count):
    """Write two runs of five continuous metrics, as long CSV tables or as JSON Lines with lists of named scores."""
    paths = [directory / f"{name}-{case_count}.{suffix}" for name in ("baseline", "candidate")]
    for path, frame in zip(paths, generate_runs(case_count, metrics=5, continuous=True), strict=True):
        entries = (pl.struct(name=pl.lit(name), value=name) for name in frame.columns[1:])
        records = frame.select(id="question_id", scores=pl.concat_list(entries))
        if suffix == "csv":
            records = records.explode("scores").unnest("scores").rename({"name": "metric"})
        WRITERS[suffix](records, path)
    return paths


def write_daily_runs(directory, day_count, case_count):
    """Write a CSV file per day to a new subdirectory, and return its path."""
    output_directory = directory / "daily"
    output_directory.mkdir()
    for day, frame in enumerate(generate_runs(case_count, day_count)):
        frame.write_csv(output_directory / f"{np.datetime64('2026-01-01') + day}.csv")
    return output_directory


def write_judge_labels(directory, case_count, repeat_count):
    """Write two judges' labels with the true labels, in clusters of ten cases, and return the two paths."""
    rng = np.random.default_rng(0)
    cases = np.repeat(np.arange(case_count), repeat_count)
    labels = np.array(["good", "fair", "poor"])
    truth = rng.integers(0, 3, case_count)[cases]
    repeats = np.tile(np.arange(repeat_count), case_count)
    shared_columns = {"id": cases, "trial": repeats, "document": cases // 10, "truth": labels[truth]}
    paths = [directory / f"{name}-judge.csv" for name in ("old", "new")]
    for path in paths:
        predictions = np.where(rng.random(len(cases)) < 0.8, truth, rng.integers(0, 3, len(cases)))
        pl.DataFrame(shared_columns | {"label": labels[predictions]}).write_csv(path)
    return paths


def write_inspect_logs(directory, sample_count):
    """Write Inspect logs that repeat one fixture sample under new ids, and return the .eval and .json paths."""
    with zipfile.ZipFile(FIXTURES / "inspect" / "limit.eval") as fixture:
        header = json.loads(fixture.read("header.json"))
        summary = json.loads(fixture.read("summaries.json"))[0]
        sample = json.loads(fixture.read(f"samples/{summary['id']}_epoch_1.json"))
    ids = [f"q{index}" for index in range(sample_count)]
    header["eval"]["dataset"].update(samples=sample_count, sample_ids=ids)
    header["eval"]["config"].pop("limit", None)
    header["results"].update(total_samples=sample_count, completed_samples=sample_count, scores=[])
    archive_path, json_path = directory / "log.eval", directory / "log.json"
    with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(header))
        archive.writestr("summaries.json", json.dumps([summary | {"id": case} for case in ids]))
        for case in ids:
            archive.writestr(f"samples/{case}_epoch_1.json", json.dumps(sample | {"id": case}))
    json_path.write_text(json.dumps(header | {"samples": [sample | {"id": case} for case in ids]}))
    return archive_path, json_path
