"""Slice discovery through the public interfaces. All data except Larkfield are synthetic."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import LARKFIELD_STUDY, make_ids, write_jsonl

import evalreport
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.bundle import make_bundle
from evalreport.bundles.verify import verify_bundle
from evalreport.preprocessing import searchable_columns
from evalreport.utils.files import write_files

CASE_COUNT = 600
RNG = np.random.default_rng(0)
ATTRIBUTES = {
    "context_tokens": RNG.integers(0, 12_000, CASE_COUNT).tolist(),
    "domain": RNG.choice(["billing", "legal", "sales", "travel"], CASE_COUNT).tolist(),
    "language": RNG.choice(["de", "en", "fr"], CASE_COUNT).tolist(),
    "tags": [[tag for tag in ("code", "math", "tools") if RNG.random() < 0.3] for _ in range(CASE_COUNT)],
}
IS_LONG = np.array(ATTRIBUTES["context_tokens"]) > 9000
IS_LEGAL = np.array(ATTRIBUTES["domain"]) == "legal"
IS_FRENCH = np.array(ATTRIBUTES["language"]) == "fr"
HAS_TOOLS = np.array(["tools" in tags for tags in ATTRIBUTES["tags"]])
ALL_CASES = np.ones(CASE_COUNT, bool)


def make_run(fall_mask=None, fall=0.7, seed=1, **columns):
    pass_rates = 0.95 - (0 if fall_mask is None else fall * fall_mask)
    scores = (np.random.default_rng(seed).random(CASE_COUNT) < pass_rates).astype(int).tolist()
    return {"id": make_ids(CASE_COUNT), "score": scores, **ATTRIBUTES, **columns}


def make_runs(fall_mask, fall=0.7):
    return make_run(), make_run(fall_mask, fall, seed=2)


def write_runs(runs):
    for name, run in zip(("baseline", "candidate"), runs, strict=True):
        write_jsonl(f"{name}.jsonl", [dict(zip(run, row, strict=True)) for row in zip(*run.values(), strict=True)])
    return "baseline.jsonl candidate.jsonl"


def build_verified_bundle(directory, runs, **options):
    """Return the text of all the bundle's files, after checking that it verifies."""
    files, _ = make_bundle(analyze_study(build_study(runs, options, ordered=len(runs) == 2), "report"))
    write_files(directory, files)
    assert verify_bundle(directory).mismatches == []
    return b"".join(files.values()).decode()


@pytest.mark.parametrize(
    ("mask", "expected_columns"),
    [
        (IS_LONG, ["context_tokens"]),
        (IS_LEGAL, ["domain"]),
        (HAS_TOOLS, ["tags"]),
        (IS_LEGAL & IS_FRENCH, ["domain", "language"]),
    ],
)
def test_planted_group_is_reported_once_and_its_filter_reproduces_it(mask, expected_columns):
    runs = make_runs(mask)
    [row] = evalreport.compare(*runs, show=list(ATTRIBUTES)).discovered_slices
    assert row.column == expected_columns
    assert row.n == pytest.approx(mask.sum(), rel=0.1)
    differences = np.subtract(runs[1]["score"], runs[0]["score"])
    assert row.n * row.estimate + row.complement_n * row.complement_estimate == pytest.approx(differences.sum())
    assert row.worse + row.complement_worse == np.count_nonzero(differences < 0)

    filtered = evalreport.compare(*runs, where=row.where).difference()
    assert (filtered.n, filtered.estimate, filtered.low) == (row.n, row.estimate, row.low)
    rule = {"metric": "score", "where": row.where, "difference_at_least": -0.03}
    [result] = evalreport.decide(*runs, rules=[rule]).decision.rules
    assert (result.n, result.outcome) == (row.n, "fail")


def test_two_separate_groups_are_both_reported():
    results = evalreport.compare(*make_runs(IS_LEGAL | IS_LONG), show=list(ATTRIBUTES))
    assert sorted(row.column for row in results.discovered_slices) == [["context_tokens"], ["domain"]]


def test_uniform_fall_is_spread_evenly_and_no_slice_is_exceptional():
    results = evalreport.compare(*make_runs(ALL_CASES, fall=0.3), by=["domain", "language"])
    assert all(row.significant for row in results.differences)
    assert (results.discovered_slices, [row.significant for row in results.slice_contrasts]) == ([], [False] * 7)
    assert "spread evenly" in results.text()


def test_small_study_has_too_few_cases():
    runs = [{name: values[:30] for name, values in run.items()} for run in make_runs(IS_LEGAL)]
    assert "too few cases to tell" in " ".join(repr(evalreport.compare(*runs)).split())


def test_clusters_are_the_units():
    # The fall is in six clusters, which are too few to be a group.
    clusters = np.arange(CASE_COUNT) // 20
    runs = [run | {"topic": clusters, "is_new": clusters < 6} for run in make_runs(clusters < 6)]
    assert evalreport.compare(*runs, metric="score", show="is_new").discovered_slices
    assert not evalreport.compare(*runs, metric="score", show="is_new", cluster="topic").discovered_slices


def test_only_the_terminal_names_an_unpublished_column(cli):
    files = write_runs(make_runs(IS_LEGAL))
    for command in ("compare", "decide --limit -0.03"):
        output = cli(command, files).normalized_output
        assert "--by domain" in output
        assert "legal" not in output
    assert cli("compare", files, "--json").json["discovered_slices"] == []
    assert "domain" not in cli("report", files, "-o -").stdout
    assert "where domain = legal" in cli("compare", files, "--by domain").normalized_output


def test_pickled_results_keep_the_terminal_search():
    results = evalreport.compare(*make_runs(IS_LEGAL))
    assert "by='domain'" in repr(results) == repr(pickle.loads(pickle.dumps(results)))


def test_memo_names_the_cause_and_blames_no_ordinary_slice():
    # The fall passes the rule, so only the memo's warning could blame a slice.
    results = evalreport.decide(*make_runs(IS_LONG), by=["domain", "context_tokens"], limit=-0.5)
    memo = results.text(memo=True)
    assert results.decision.verdict == "ship"
    assert "tokens \\> " in memo or "tokens > " in memo or "tokens &gt; " in memo
    assert "domain" not in memo


def test_larkfield_names_the_truncated_answers():
    results = evalreport.analyze(LARKFIELD_STUDY)
    [row] = results.output_changes
    assert row.where == {"candidate.finish_reason": ["length"]}
    assert (row.baseline_count, row.candidate_count, row.worse, row.total_worse) == (1, 19, 14, 22)
    for memo in (False, True):
        assert "length went from 1 to 19 cases, and hold 14 of the 22" in results.text(memo=memo)


def test_run_metadata_is_no_output_change():
    baseline, candidate = make_runs(IS_LEGAL)
    runs = baseline | {"version": ["v1"] * CASE_COUNT}, candidate | {"version": ["v2"] * CASE_COUNT}
    assert evalreport.compare(*runs, show="version").output_changes == []


def test_change_point_is_searched(tmp_path):
    runs = [make_run(IS_LEGAL if week >= 3 else None, seed=week) for week in range(6)]
    [row] = evalreport.trend(*runs, show=list(ATTRIBUTES)).discovered_slices
    assert (row.since, row.where, row.n) == ("run 4", {"domain": ["legal"]}, IS_LEGAL.sum())
    scores = np.array([run["score"] for run in runs])[:, IS_LEGAL]
    assert row.estimate == pytest.approx(scores[3:].mean() - scores[:3].mean())
    assert "legal" in build_verified_bundle(tmp_path, runs, trend=True, show="domain")


def test_limits_are_reported_and_estimates_use_every_case(monkeypatch):
    monkeypatch.setattr(searchable_columns, "MAX_ITEMS", 400)
    monkeypatch.setattr(searchable_columns, "MAX_COLUMNS", 2)
    runs = [run | {"trace": make_ids(CASE_COUNT)} for run in make_runs(IS_LEGAL)]
    results = evalreport.compare(*runs, by="domain")
    assert results.discovered_slices[0].n == IS_LEGAL.sum()
    output = " ".join(repr(results).split())
    assert results.slice_searches[0].cases == pytest.approx(400, abs=3)
    assert f"a sample of {results.slice_searches[0].cases} cases" in output
    assert "distinct values: language, tags, trace" in output


def test_by_bins_numbers_and_splits_tags():
    runs = make_runs(IS_LONG)
    results = evalreport.compare(*runs, by=["context_tokens", "tags"])
    bins = [row for row in results.differences if "context_tokens" in row.slice]
    assert (len(bins), sum(row.n for row in bins)) == (5, CASE_COUNT)
    for row in bins:
        assert evalreport.compare(*runs, where=row.slice).difference().estimate == row.estimate
    assert results.difference(tags="tools").n == HAS_TOOLS.sum()
    assert results.difference(tags="").n == ATTRIBUTES["tags"].count([])


@pytest.mark.parametrize(
    ("conditions", "mask"),
    [
        (["context_tokens>9000"], IS_LONG),
        (["context_tokens<=9000", "context_tokens>=0"], ~IS_LONG),
        (["domain!=legal"], ~IS_LEGAL),
        (["tags=tools"], HAS_TOOLS),
        (["tags!=tools", "language=fr"], ~HAS_TOOLS & IS_FRENCH),
        (["candidate.finish_reason=length"], IS_LONG),
        (["baseline.finish_reason=stop"], ALL_CASES),
    ],
)
def test_where_selects_cases_in_studies_rules_and_bundles(cli, conditions, mask):
    runs = (
        make_run(finish_reason=["stop"] * CASE_COUNT),
        make_run(IS_LONG, finish_reason=np.where(IS_LONG, "length", "stop").tolist()),
    )
    output = cli("compare", write_runs(runs), *(f"--where {condition}" for condition in conditions), "--json").json
    assert output["cases"] == mask.sum()
    rules = [{"metric": "score", "where": output["where"], "difference_at_least": -0.03}]
    assert evalreport.decide(*runs, rules=rules, errors="none").decision.rules[0].n == mask.sum()
    text = build_verified_bundle(Path("bundle"), runs, rules=rules, errors="none")
    assert "billing" not in text
    assert "math" not in text


def test_where_rejects_invalid_conditions(cli):
    files = write_runs(make_runs(IS_LONG))
    cli("compare", files, "--where domain>3").assert_input_error("needs a column of numbers")
    cli("compare", files, "--where context_tokens>=many").assert_input_error("comparison with a number")
    cli("compare", files, "--where domain!=legl").assert_input_error('did you mean "legal"')


def test_value_that_looks_like_a_comparison_matches_itself():
    runs = [run | {"age": np.where(IS_LEGAL, "<18", "adult")} for run in make_runs(IS_LONG)]
    assert evalreport.compare(*runs, where={"age": "<18"}).cases == IS_LEGAL.sum()


def test_run_column_with_repeats_matches_any_repeat(tmp_path):
    first, second = (make_run(mask, finish_reason=np.where(mask, "length", "stop")) for mask in (IS_LONG, IS_LEGAL))
    candidate = {name: [*first[name], *second[name]] for name in first} | {"repeat": np.repeat([1, 2], CASE_COUNT)}
    runs = make_run(finish_reason=["stop"] * CASE_COUNT, repeat=[1] * CASE_COUNT), candidate
    column, expected_count = "candidate.finish_reason", (IS_LONG | IS_LEGAL).sum()
    results = evalreport.compare(*runs, by=column)
    assert results.difference(**{column: "length"}).n == results.output_changes[0].candidate_count == expected_count
    assert evalreport.compare(*runs, where={column: "!=length"}).cases == CASE_COUNT - expected_count
    assert "length" in build_verified_bundle(tmp_path, runs, by=column)


def test_bundle_repeats_the_search_and_omits_unpublished_columns(tmp_path):
    text = build_verified_bundle(tmp_path, make_runs(IS_LONG | HAS_TOOLS), by="context_tokens", show="tags")
    assert "legal" not in text
    published = json.loads((tmp_path / "results.json").read_text())
    assert len(published["discovered_slices"]) == 2
    published["discovered_slices"][0]["where"] = {"tags": ["math"]}
    (tmp_path / "results.json").write_text(json.dumps(published))
    assert verify_bundle(tmp_path).mismatches


def test_tables_export_slices_and_cases():
    runs = make_runs(IS_LEGAL)
    results = evalreport.compare(*runs, by="domain")
    assert results.table("discovered_slices").to_polars()["where"].to_list() == ["domain = legal"]
    cases = results.table("cases").to_polars()
    assert cases.columns == ["id", "metric", "domain", "baseline", "candidate", "difference"]
    assert cases["difference"].to_list() == np.subtract(runs[1]["score"], runs[0]["score"]).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"weight": "importance"},
        {"balance": "language"},
        {"cluster": "topic"},
        {"budget": 1000},
        {"missing": "fail"},
        {"id": "topic", "model": "variant"},
        {"where": {"context_tokens": "> 2000"}},
    ],
    ids=lambda options: next(reversed(options)),
)
def test_discovery_combines_with_study_designs(tmp_path, options):
    indices = np.arange(CASE_COUNT)
    is_broken = indices // 2 % 4 == 0
    columns = {
        "importance": 1 + indices % 3,
        "topic": indices // 2,
        "variant": np.where(indices % 2, "large", "small"),
        "area": np.where(is_broken, "<b>legal</b>", "other"),
    }
    baseline, candidate = (run | columns for run in make_runs(is_broken))
    candidate["score"][5] = None
    options = options | {"metric": "score", "show": ["area", "language"]}
    results = evalreport.compare(baseline, candidate, **options)
    [row] = results.discovered_slices
    assert row.where == {"area": ["<b>legal</b>"]}
    expected = evalreport.compare(baseline, candidate, by="area", **options).difference(area="<b>legal</b>")
    assert (row.n, row.worse, row.estimate, row.low) == (expected.n, expected.worse, expected.estimate, expected.low)
    assert "<b>legal" not in results.text()
    assert "legal" in build_verified_bundle(tmp_path, (baseline, candidate), **options)
