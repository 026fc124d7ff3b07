"""Real logs and public data, compared with their published results."""

import json

import pytest
from support import round_interval

import evalreport


def load_expected(directory):
    return json.loads((directory / "expected.json").read_text())


def test_tau_bench_matches_published_pass_rates(external_data):
    run = external_data / "public" / "taubench-airline" / "gpt-4o.csv"
    row = evalreport.score(run).score()
    assert (round(row.estimate, 3), row.n, round(row.standard_error, 4)) == (0.42, 50, 0.0522)
    assert [round(evalreport.score(run, statistic=f"pass^{k}").score().estimate, 3) for k in (1, 2, 3, 4)] == [
        0.42,
        0.273,
        0.22,
        0.2,
    ]


def test_judge_agreement_matches_published_counts(external_data):
    directory = external_data / "public" / "llmbar-judges"
    agreement_metric = {"column": "judge_label", "truth": "human"}
    results = evalreport.score(
        directory / "labels.csv",
        system="judge",
        by="subset",
        missing="fail",
        metrics={
            "agreement": agreement_metric,
            "swapped": {**agreement_metric, "column": "judge_label_swapped"},
            "kappa": {**agreement_metric, "statistic": "kappa"},
        },
    )
    for judge in results.systems:
        for subset, reported_values in load_expected(directory)[judge].items():
            for metric, key in (("agreement", "correct_False"), ("swapped", "correct_True")):
                row = results.score(judge, metric, subset=subset)
                assert reported_values["published"][key].startswith(f"{row.total} / {row.n} ")
    assert len(results.systems) == 4
    assert round(results.score("GPT-4", "kappa", subset="Natural").estimate, 3) == 0.837


def test_wide_table_matches_published_successes(external_data):
    directory = external_data / "public" / "langchain-tool-use"
    results = evalreport.compare(directory / "langchain_data_tool_use_FULL.csv", wide=True)
    assert {row.system: row.total for row in results.scores} == {
        name: published["successes"] for name, published in load_expected(directory).items()
    }
    assert [results.ranks[0].system, results.ranks[-1].system] == ["claude-2.1", "llama-v2-13b-chat"]
    assert round_interval(results.score("claude-2.1")) == (1, 0.839, 1)
    assert round_interval(results.score("llama-v2-13b-chat")) == (0, 0, 0.161)


@pytest.mark.parametrize("name", ["baseline.eval", "candidate.eval", "candidate.json", "limit.eval"])
def test_inspect_scores_match_reported_aggregates(external_data, name):
    directory = external_data / "harnesses" / "inspect"
    unclustered, clustered = (
        evalreport.score(directory / name, cluster=column, by="category") for column in ("none", None)
    )
    for score in load_expected(directory)["files"][name]["scores"]:
        reported = score["metrics"]
        metric = score["name"] if score["name"] == score["scorer"] else f"{score['scorer']}.{score['name']}"
        row = unclustered.score(metric=metric)
        assert (row.estimate, row.standard_error) == pytest.approx(
            (reported.get("accuracy", reported.get("mean")), reported["stderr"]), abs=1e-9
        )
        if "stderr_clustered_by_passage" in reported:
            assert clustered.score(metric=metric).standard_error == pytest.approx(
                reported["stderr_clustered_by_passage"], abs=1e-9
            )
            assert unclustered.score(metric=metric, category="add").estimate == pytest.approx(
                reported["category=add"], abs=1e-9
            )


@pytest.mark.parametrize(
    ("name", "scored_count", "expected_count"), [("failed.eval", 4, 8), ("interrupted.eval", 6, 8)]
)
def test_unfinished_inspect_run_is_incomplete(external_data, name, scored_count, expected_count):
    row = evalreport.score(external_data / "harnesses" / "inspect" / name).score()
    assert (row.n, row.expected) == (scored_count, expected_count)


@pytest.mark.parametrize("run", ["demo__baseline", "demo__candidate", "v0.4.5/demo__baseline"])
def test_lm_eval_scores_match_reported_aggregates(external_data, run):
    directory = external_data / "harnesses" / "lm-eval"
    results, reported = evalreport.score(directory / run), load_expected(directory)["runs"][run]["results"]
    rows = [row for row in results.scores if "task" in row.slice]
    assert len(rows) >= 6
    for row in rows:
        metric, _, kind = row.metric.partition(",")
        reported_values = reported[row.slice["task"]]
        assert (row.estimate, row.standard_error, row.missing) == pytest.approx(
            (reported_values[f"{metric},{kind or 'none'}"], reported_values[f"{metric}_stderr,{kind or 'none'}"], 0),
            abs=1e-9,
        )
    group = evalreport.score(directory / run, where={"group": "shop_group"})
    assert group.score(metric="acc").estimate == pytest.approx(reported["shop_group"]["acc,none"])
    for metric in ("acc", "acc_norm"):
        group_score = reported["shop_group"][f"{metric},none"]
        assert results.score(metric=metric, group="shop_group").estimate == pytest.approx(group_score)


@pytest.mark.parametrize("name", ["baseline.json", "candidate.json", "matrix.json", "v0.121.20/matrix.json"])
def test_promptfoo_pass_rate_matches_with_missing_as_failure(external_data, name):
    directory = external_data / "harnesses" / "promptfoo"
    results = evalreport.score(directory / name, missing="fail")
    for system, column in zip(results.systems, load_expected(directory)["files"][name]["columns"], strict=True):
        counts = [column["metrics"][f"test{kind}Count"] for kind in ("Pass", "Fail", "Error")]
        assert results.score(system).estimate == pytest.approx(counts[0] / sum(counts), abs=1e-9)


@pytest.mark.parametrize(
    ("runs", "case_count"),
    [
        (["inspect/candidate.eval", "inspect/baseline.eval"], 30),
        (["inspect/baseline.json", "inspect/candidate.eval"], 30),
        (["lm-eval/demo__candidate", "lm-eval/demo__baseline"], 50),
        (["promptfoo/candidate.jsonl", "promptfoo/baseline.json"], 20),
        (["promptfoo/v0.121.20/baseline.json", "promptfoo/candidate.json"], 20),
    ],
)
def test_harness_logs_compare_without_options(cli, external_data, runs, case_count):
    row = cli("compare", *(external_data / "harnesses" / run for run in runs), "--json").json["differences"][0]
    assert ("baseline" in row["baseline"], "candidate" in row["candidate"], row["n"]) == (True, True, case_count)


@pytest.mark.parametrize("column", ["description", "vars.case_id"])
def test_promptfoo_runs_pair_by_custom_id(external_data, column):
    directory = external_data / "harnesses" / "promptfoo"
    assert evalreport.compare(directory / "baseline.json", directory / "candidate.json", id=column).difference().n == 20


@pytest.mark.parametrize(
    ("name", "expected_scores"),
    [
        ("deepeval/baseline.json", {"Exact Match": (0.9, 120), "Faithfulness": (0.7956, 120)}),
        ("deepeval/candidate.json", {"Exact Match": (0.7083, 120), "Faithfulness": (0.7835, 120)}),
        ("pydantic-evals/baseline.json", {"EqualsExpected": (108 / 120, 120)}),
        ("pydantic-evals/candidate.json", {"EqualsExpected": (99 / 113, 113)}),
        ("helm/per_instance_stats.json", {"exact_match": (1 / 9, 9), "exact_match,valid": (0, 1)}),
        ("mt-bench/gpt-4_single.jsonl", {"score": (7.8108, 37)}),
        ("trec_eval/run.txt", {"map": (0.1785, 3), "P_10": (0.3, 3)}),
    ],
)
def test_adapter_scores_match_expected_values(cli, external_data, name, expected_scores):
    scores = {row["metric"]: row for row in cli("score", external_data / "exports" / name, "--json").json["scores"]}
    for metric, expected_score in expected_scores.items():
        assert (scores[metric]["estimate"], scores[metric]["n"]) == pytest.approx(expected_score, abs=1e-4)


def test_arena_hard_win_shares_match_expected_values(external_data):
    scores = evalreport.score(external_data / "exports" / "arena-hard" / "battles.jsonl").scores
    shares = [(round(row.estimate, 3), row.n) for row in scores if row.metric == "win_share"]
    assert shares == [(0.909, 100), (0.823, 100), (0.91, 100)]


def test_helm_scores_match_reported_stats(external_data):
    directory = external_data / "exports" / "helm"
    stats = [stat for stat in json.loads((directory / "stats.json").read_text()) if "perturbation" not in stat["name"]]
    reported = {
        f"{stat['name']['name']},{stat['name']['split']}".removesuffix(",test"): stat.get("mean") for stat in stats
    }
    scores = evalreport.score(directory).scores
    assert [row.estimate for row in scores] == pytest.approx([reported[row.metric] for row in scores]) and len(
        scores
    ) == 8


@pytest.mark.parametrize(("tool", "case_count"), [("deepeval", 120), ("pydantic-evals", 113)])
def test_adapter_exports_compare_without_options(external_data, tool, case_count):
    directory = external_data / "exports" / tool
    assert evalreport.compare(directory / "baseline.json", directory / "candidate.json").difference().n == case_count
