"""Rare names from cells, and numbers without a known name or a scale, are metrics only if the user names them."""

import pandas as pd
import pytest
from support import make_ids, write_csv

import evalreport
from evalreport.utils.errors import InputError

CASE_COUNT = 20


def get_metric_names(*runs, **options):
    return [metric.name for metric in evalreport.score(*runs, **options).metrics]


def make_records(present_count, name="tone", other_name="accuracy"):
    """Return records that all have `other_name`, and of which the first `present_count` have `name`."""
    return [
        {"id": index} | ({name: index % 2} if index < present_count else {}) | {other_name: index % 2}
        for index in range(CASE_COUNT)
    ]


def to_long_table(records):
    return pd.DataFrame(records).melt("id", var_name="metric").dropna()


def to_score_lists(records):
    return [
        {"id": record["id"], "scores": [{"name": key, "value": record[key]} for key in record if key != "id"]}
        for record in records
    ]


@pytest.mark.parametrize("convert", [list, to_long_table, to_score_lists])
def test_name_from_cells_needs_half_the_cases_unless_named(convert):
    assert set(get_metric_names(convert(make_records(10)))) == {"tone", "accuracy"}

    run = convert(make_records(9))
    results = evalreport.score(run)
    assert [metric.name for metric in results.metrics] == ["accuracy"]
    assert "Left out: 1 name that fewer than half the cases have." in results.notes
    assert "tone" not in results.to_json()
    assert get_metric_names(run, metric="tone") == ["tone"]
    assert "tone" in get_metric_names(run, better={"tone": "higher"})


def test_sparse_column_with_a_header_is_a_metric(working_directory):
    frame = pd.DataFrame(make_records(3))
    frame.to_csv("run.csv", index=False)
    assert get_metric_names(frame) == get_metric_names("run.csv") == ["accuracy", "tone"]


def test_name_counts_if_any_run_has_it():
    assert "tone" in get_metric_names(make_records(20), make_records(2))


def test_only_quality_metric_is_kept_when_mostly_missing():
    assert get_metric_names(make_records(4, "accuracy", "latency")) == ["accuracy", "latency"]


def test_limit_is_not_moved_from_a_rare_metric_to_another():
    run = make_records(4, "accuracy", "bleu")
    with pytest.raises(InputError, match="is the limit about"):
        evalreport.decide(run, run, limit=-0.03)


@pytest.mark.parametrize("column", ["generation", "sampled_value", "pin"])
def test_unknown_number_beside_certain_metric_is_left_out_until_named(working_directory, column):
    values = {column: range(500, 520)}
    run = write_csv("run.csv", id=make_ids(20), **values, correct=[1, 0] * 10)
    assert get_metric_names(run) == ["correct"]
    assert get_metric_names(run, metric=column) == [column]
    assert get_metric_names(run, scale={column: (0, 1000)}) == ["correct", column]
    assert get_metric_names(write_csv("alone.csv", id=make_ids(20), **values, latency=range(20)))[0] == column


def test_known_names_and_scales_stay_beside_certain_metric():
    run = {"id": make_ids(2), "correct": [1, 0], "tone": [0.2, 0.9], "share": ["5%", "70%"]}
    run |= {"judge_score": [2, 5], "wait_ms": [120, 300]}
    assert get_metric_names(run) == ["correct", "tone", "share", "judge_score", "wait_ms"]
