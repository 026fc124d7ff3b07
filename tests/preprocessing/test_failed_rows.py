"""Detection of failed calls, as distinct from incorrect answers."""

import pandas as pd
import pytest
from support import make_ids

import evalreport
from evalreport import InputError


def make_table(row_count=200, **columns):
    return pd.DataFrame({"id": make_ids(row_count), **columns})


def make_column(row_count, value, default):
    return [value] * row_count + [default] * (200 - row_count)


@pytest.mark.parametrize("column", ["finish_reason", "stopReason", "response.finish_reason"])
def test_error_finish_reason_makes_score_missing(column):
    finish_reasons = make_column(40, "error", "stop")[:190] + ["length", "tool_calls", "end_turn", "MAX_TOKENS", ""] * 2
    results = evalreport.decide(make_table(score=1), make_table(score=1, **{column: finish_reasons}), limit=-0.03)
    assert (results.decision.verdict, results.score("candidate").missing) == ("inconclusive", 40)


def test_decide_rejects_unknown_finish_reason():
    runs = make_table(score=1), make_table(score=1, finish_reason=make_column(40, "content_filter", "stop"))
    with pytest.raises(InputError, match='finish_reason is "content_filter"'):
        evalreport.decide(*runs, limit=-0.03)
    assert evalreport.score(runs[1]).score().missing == 0
    assert evalreport.decide(*runs, limit=-0.03, errors="finish_reason").score("candidate").missing == 40
    assert evalreport.decide(*runs, limit=-0.03, errors="none").decision.verdict == "ship"


@pytest.mark.parametrize("metric", ["score", "correct", "stars"])
@pytest.mark.parametrize(
    ("column", "incorrect_value", "correct_value"),
    [("failure_reason", "wrong answer", ""), ("failure_mode", "arithmetic error", "none"), ("failed", True, False)],
)
def test_score_rejects_ambiguous_failure_column(metric, column, incorrect_value, correct_value):
    run = make_table(**{metric: make_column(40, 0, 1), column: make_column(40, incorrect_value, correct_value)})
    with pytest.raises(InputError, match="or is that the score of its answer"):
        evalreport.score(run)
    assert evalreport.score(run, metric=metric, errors="none").score().estimate == 0.8
    assert evalreport.score(run, errors=column).score().missing == 40


@pytest.mark.parametrize(("score", "reason"), [(None, "no reply"), (0, "timeout")])
def test_unambiguous_failure_counts_as_missing(score, reason):
    run = make_table(score=make_column(40, score, 1), latency_s=2, failure_reason=make_column(40, reason, ""))
    assert evalreport.score(run).score().missing == 40


def test_errors_suggestions_include_certain_columns():
    run = make_table(
        score=make_column(40, 0, 1), failure_reason=make_column(40, "wrong", ""), error=make_column(5, "boom", "")
    )
    with pytest.raises(InputError, match=r"(?s)errors=\['error', 'failure_reason'\].*errors=\['error'\]"):
        evalreport.score(run)


@pytest.mark.parametrize("columns", [{"score": None}, {"score": None, "latency_s": 30}, {}])
@pytest.mark.parametrize("options", [{}, {"metric": "score"}])
def test_fully_failed_batch_is_reported_as_failed(columns, options):
    failed_run, study = make_table(20, error="timeout", **columns), {"limit": -0.03, "budget": 200, **options}
    with pytest.raises(InputError, match="every chosen row failed, so none has a score; rerun them"):
        evalreport.decide(failed_run, failed_run, **study)
    [rule] = evalreport.decide(make_table(20, score=1), failed_run, **study).decision.rules
    assert (rule.metric, rule.outcome, rule.missing) == ("score", "inconclusive", 20)
    assert rule.next_step.startswith("Rerun the 20 missing answers")


def test_unscored_batch_is_reported_as_empty():
    with pytest.raises(InputError, match="no chosen row has a score, as score is empty; rerun them"):
        evalreport.decide(make_table(20, score=None), make_table(20, score=None), limit=-0.03, budget=200)


def test_failure_rate_metric_can_equal_one():
    assert evalreport.score(make_table(failed=1), metric="failed", errors="failed").score().estimate == 1
