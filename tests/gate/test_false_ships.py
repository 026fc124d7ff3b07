"""Missing, blank or misnamed data must not produce a ship verdict."""

import numpy as np
import pandas as pd
import pytest
from support import make_ids

import evalreport
from evalreport import InputError

CASES = {"id": make_ids(200)}
DIFFERENCE = {"metric": "score", "difference_at_least": -0.03}


def make_table(n=200, **columns):
    return pd.DataFrame({"id": make_ids(n), **columns})


def get_verdict(*runs, rules=(DIFFERENCE,), **options):
    return evalreport.decide(*runs, rules=list(rules), **options).decision.verdict


def test_candidate_without_selected_cases_is_rejected():
    runs = {"baseline": make_table(score=1, split="holdout"), "candidate": make_table(score=0, split="dev")}
    rules = [{"metric": "score", "at_least": 0.9}]
    with pytest.raises(InputError, match="candidate has no row where split = holdout"):
        get_verdict(runs=runs, where={"split": "holdout"}, rules=rules)
    with pytest.raises(InputError, match="candidate has no score"):
        get_verdict(make_table(baseline=1, candidate="timeout"), wide=True, rules=rules)


def test_trend_rule_uses_difference_between_last_runs():
    before = make_table(score=1)
    new_cases = pd.concat([before[:130], before.assign(id="new" + before.id, score=0)])
    assert get_verdict(before, new_cases, trend=True) == "do_not_ship"
    assert get_verdict(before, pd.concat([before[:150], before[:1].assign(id="new")]), trend=True) == "inconclusive"
    assert get_verdict(before, before, trend=True) == "ship"


def test_trend_run_without_one_model_does_not_ship():
    before, after = (pd.concat([make_table(score=1, model=name) for name in names]) for names in ("abc", "ab"))
    assert get_verdict(before, after, trend=True, model="model") == "inconclusive"
    assert (
        get_verdict(before, after, trend=True, model="model", rules=[{"metric": "score", "at_least": 0.9}])
        == "inconclusive"
    )
    assert (
        get_verdict(before, after, trend=True, model="model", rules=[{"metric": "score", "every_case": True}])
        == "do_not_ship"
    )


def test_trend_does_not_infer_order_from_rows():
    runs = pd.concat([make_table(score=0, system="june"), make_table(score=1, system="may")])
    with pytest.raises(InputError, match="In which order"):
        get_verdict(runs, trend=True)


@pytest.mark.parametrize(("fine", "broken"), [("", "timeout"), (False, True), (None, 503)])
@pytest.mark.parametrize("options", [{}, {"show": "error"}])
def test_placeholder_score_in_failed_row_is_ignored(fine, broken, options):
    runs = make_table(score=1, error=[fine] * 200), make_table(score=1, error=[broken] * 40 + [fine] * 160)
    assert get_verdict(*runs, metric="score", **options) == "inconclusive"


def test_unrecognized_label_does_not_affect_other_labels():
    run = make_table(answer=["unsure"] + ["true", "false"] * 99 + ["true"], gold=[0] + [1, 0] * 99 + [1])
    assert evalreport.score(run, metric="answer", truth="gold").score().estimate == 0.995
    run = make_table(4, score=[1, 0, 1, 1], critical=["true", "yes", "false", "n/a"])
    assert (
        get_verdict(run, rules=[{"metric": "score", "where": {"critical": True}, "every_case": True}]) == "do_not_ship"
    )


@pytest.mark.parametrize("loss", ["errored", "blank truth", "absent"])
@pytest.mark.parametrize("statistic", ["accuracy", "recall"])
def test_cases_with_missing_truth_remain_expected(loss, statistic):
    complete_run = make_table(400, answer=["a", "b"] * 200, gold=["a", "b"] * 200, error="")
    lost_mask = (complete_run.index < 80) & (complete_run.gold == "a")
    runs = {
        "errored": [
            complete_run.assign(
                answer=complete_run.answer.mask(lost_mask),
                gold=complete_run.gold.mask(lost_mask),
                error=np.where(lost_mask, "x", ""),
            )
        ],
        "blank truth": [complete_run, complete_run.assign(gold=complete_run.gold.mask(lost_mask))],
        "absent": [complete_run[~lost_mask]],
    }[loss]
    metrics = {"answer": {"truth": "gold", "statistic": statistic, "positive": "a"}}
    rules = [{"metric": "answer", "at_least": 0.95}]
    results = evalreport.decide(*runs, cases={"id": make_ids(400)}, metrics=metrics, rules=rules)
    assert (results.decision.verdict, results.decision.rules[0].missing) == ("inconclusive", 40)


def test_conflicting_truth_between_runs_does_not_ship():
    before, options = (
        make_table(answer=["a", "b"] * 100, gold=["a", "b"] * 100),
        {"rules": [], "metric": "answer", "truth": "gold", "limit": -0.03},
    )
    with pytest.raises(InputError, match="gold is not the same for 100 ids"):
        get_verdict(before, make_table(answer="a", gold="a"), **options)
    assert get_verdict(before, make_table(answer="a", gold="a"), question="none", **options) == "inconclusive"
    corrected = ["b", "b"] + ["a", "b"] * 99
    assert get_verdict(before, make_table(answer=corrected, gold=corrected), **options) == "inconclusive"


def test_row_with_only_id_counts_as_missing():
    run = [{"id": "bare"}, *make_table(score=1, critical=True).to_dict("records")]
    assert (
        get_verdict(run, rules=[{"metric": "score", "where": {"critical": True}, "every_case": True}]) == "do_not_ship"
    )
    assert get_verdict(run, where={"critical": True}, rules=[{"metric": "score", "every_case": True}]) == "do_not_ship"


def test_empty_as_rejects_absent_column():
    with pytest.raises(InputError, match="empty_as would fill"):
        get_verdict(make_table(score=1), make_table(scores=0), metrics={"score": {"empty_as": 1}})


def test_metric_option_matches_declaration_case_insensitively(tmp_path):
    for name, value in (("baseline", 0), ("new", 1)):
        make_table(clean=value).to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "study.yml").write_text("runs: [baseline.csv, new.csv]\nmetrics: {clean: {better: lower}}")
    assert evalreport.analyze(tmp_path / "study.yml", metric="Clean", limit=-0.03).decision.verdict == "do_not_ship"


def test_deleted_repeats_count_as_missing():
    before = pd.concat([make_table(score=1, trial=trial) for trial in (1, 2)])
    assert get_verdict(before, make_table(score=1, trial=[1, 2] * 100)) == "inconclusive"


@pytest.mark.parametrize("design", [{"weight": "extra"}, {"cluster": "extra"}])
def test_unknown_weight_or_cluster_of_missing_case_withholds_pass(design):
    run = make_table(198, score=1, extra=np.arange(198) // 2 + 1000)
    assert get_verdict(run, cases=CASES, rules=[{"metric": "score", "at_least": 0.8}], **design) == "inconclusive"


def test_macro_f1_with_missing_answers_is_inconclusive():
    gold = ["a"] * 170 + ["b"] * 20 + ["c"] * 10
    metrics, rules = {"answer": {"truth": "gold", "statistic": "macro_f1"}}, [{"metric": "answer", "at_least": 0.75}]
    assert (
        get_verdict(make_table(gold=gold, answer=[None] * 4 + gold[4:]), metrics=metrics, rules=rules) == "inconclusive"
    )
