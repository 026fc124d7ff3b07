"""Path patterns as runs, on synthetic files."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from support import FIXTURES, extract_numbers, make_ids, write_csv, write_jsonl, write_run

import evalreport
from evalreport.readers.pattern_suggestion import suggest_pattern
from evalreport.site.snapshots import load_study_with_snapshot

PAPER_PATTERN = "res/{system}/{benchmark}/seed{repeat}.csv"


@pytest.fixture
def paper_results(working_directory):
    """Two systems, two benchmarks whose ids restart, and three seeds; and the same rows in long.csv."""
    generator = np.random.default_rng(0)
    rows = []
    for system in ("new", "old"):
        for benchmark in ("history", "maths"):
            for seed in range(3):
                scores = generator.integers(0, 2, 20).tolist()
                write_run(f"res/{system}/{benchmark}/seed{seed}.csv", scores)
                ids = (f"{benchmark}/{case_id}" for case_id in make_ids(20))
                rows += [(case_id, system, benchmark, seed, score) for case_id, score in zip(ids, scores, strict=True)]
    write_csv(
        "long.csv", **dict(zip(("id", "system", "benchmark", "repeat", "score"), zip(*rows, strict=True), strict=True))
    )


def write_shards(directory, scores, shard_count):
    ids = make_ids(len(scores))
    for shard in range(shard_count):
        write_csv(f"{directory}/part-{shard}.csv", id=ids[shard::shard_count], score=scores[shard::shard_count])


def write_case_files(directory, scores):
    Path(directory).mkdir(parents=True)
    for case_id, score in zip(make_ids(len(scores)), scores, strict=True):
        steps = [{"id": step, "score": 0.5} for step in range(3)]
        Path(directory, f"{case_id}.json").write_text(json.dumps({"score": score, "steps": steps}, indent=2))


def extract_proposed_pattern(result):
    return shlex.split(re.search(r"^    (.*)$", result.stderr, re.MULTILINE)[1])[0]


def test_pattern_equals_long_table_in_cli_study_and_python(cli, paper_results):
    expected = extract_numbers(cli("compare long.csv --by benchmark --json").json)
    Path("study.yml").write_text(f"runs: {PAPER_PATTERN}\nby: benchmark\n")
    assert extract_numbers(cli(f"compare {PAPER_PATTERN} --by benchmark --json").json) == expected
    assert extract_numbers(cli("compare study.yml --json").json) == expected
    assert extract_numbers(json.loads(evalreport.compare(PAPER_PATTERN, by="benchmark").to_json())) == expected
    old, new = (PAPER_PATTERN.replace("{system}", name) for name in ("old", "new"))
    results = evalreport.compare(runs={"new": new, "old": old}, by="benchmark")
    assert extract_numbers(json.loads(results.to_json())) == expected
    assert evalreport.compare(old, new).difference().estimate == results.difference().estimate


@pytest.mark.parametrize(
    "options", ["--where benchmark=maths", "--balance benchmark", "--cluster benchmark", "--fixed-cases"]
)
def test_placeholder_is_an_ordinary_column(cli, paper_results, options):
    expected = extract_numbers(cli(f"compare long.csv {options} --json").json)
    assert extract_numbers(cli(f"compare {PAPER_PATTERN} {options} --json").json) == expected


def test_study_keys_assign_roles_to_placeholders(cli, paper_results):
    results = cli("compare res/{variant}/{benchmark}/seed{seed}.csv --system variant --repeat seed --json").json
    assert extract_numbers(results) == extract_numbers(cli("compare long.csv --json").json)
    assert cli(f"score {PAPER_PATTERN} --where system=old --json").json["systems"] == ["old"]


def test_seed_placeholder_never_multiplies_the_cases(cli, paper_results):
    cli("compare res/{system}/{benchmark}/seed{seed}.csv").assert_input_error("{repeat}", "--repeat seed")


def test_numeric_placeholder_is_no_metric(cli):
    for shot_count in (0, 1):
        write_run(f"shots-{shot_count}.csv", [0, 1, 1], column="quality")
    assert [metric["name"] for metric in cli("score shots-{hinted}.csv --json").json["metrics"]] == ["quality"]


def test_cases_file_gets_the_id_prefix(cli, paper_results):
    write_csv("cases.csv", id=make_ids(21) * 2, benchmark=["history"] * 21 + ["maths"] * 21)
    score = cli(f"score {PAPER_PATTERN} --cases cases.csv --json").json["scores"][0]
    assert (score["n"], score["missing"]) == (40, 2)


def test_absent_benchmark_counts_as_missing(cli, paper_results):
    shutil.rmtree("res/new/maths")
    result = cli(f"decide {PAPER_PATTERN} --limit -0.3 --json")
    assert (result.exit_code, result.json["differences"][0]["missing"]) == (3, 20)


def test_repeat_placeholder_combines_with_repeat_column(cli):
    for seed in (0, 1):
        write_csv(f"seed{seed}.csv", id=["a", "a", "b", "b"], epoch=[1, 2, 1, 2], score=[seed, 1, 0, 0])
    results = cli("score seed{repeat}.csv --json").json
    assert (results["attempts"], results["scores"][0]["estimate"]) == (4, 0.375)


@pytest.mark.parametrize("shard_count", [3, 25])
def test_shards_equal_one_file(cli, shard_count):
    old_scores, new_scores = [1, 0, 1, 1] * 25, [1, 0, 0, 1, 1] * 20
    write_shards("old", old_scores, shard_count)
    write_shards("new", new_scores, shard_count)
    expected = extract_numbers(
        cli("compare --json", write_run("new.csv", new_scores), write_run("old.csv", old_scores)).json
    )
    for patterns in ("new/*.csv old/*.csv", "{system}/part-*.csv"):
        assert extract_numbers(cli(f"compare {patterns} --json").json) == expected
    assert cli("score old/*.csv --json").json["systems"] == ["old"]


@pytest.mark.parametrize("shard_count", [3, 25])
def test_shard_errors_name_the_file_and_line(cli, shard_count):
    write_shards("run", [1, 0] * 50, shard_count)
    Path("run/part-2.csv").write_text("id,score\nx,1\n\ny,maybe\n")
    cli("score run/*.csv --metric score").assert_input_error("part-2.csv:4")
    Path("run/part-2.csv").write_text('id,score\n"x,1\n')
    cli("score run/*.csv").assert_input_error("part-2.csv:2", "quote")
    Path("run/part-2.csv").write_text("id,score\n")
    cli("score run/*.csv").assert_input_error("part-2.csv", "no rows")
    Path("run/part-2.csv").write_text("id,score\nx,1\ny,0\nTotal,1\n")
    cli("score run/part-{subset}.csv").assert_input_error("part-2.csv:4", "summary")
    Path("run/part-2.csv").write_text("id,score\nc0000,1\n")
    cli("score run/*.csv").assert_input_error("part-2.csv", "part-0.csv", "{repeat}")


def test_column_absent_from_a_shard_is_missing(cli):
    write_jsonl("run-1.jsonl", [{"id": "a", "score": 1}, {"id": "b", "score": 0}])
    write_jsonl("run-2.jsonl", [{"id": "c", "note": "x"}, {"id": "d", "note": "y"}])
    score = cli("score run-*.jsonl --json").json["scores"][0]
    assert (score["n"], score["missing"]) == (2, 2)


def test_wildcard_in_a_study_lists_runs_by_leading_date(cli):
    names = ["2026-12-31_f00ba47", "2027-01-01_09d2af8", "2027-01-02_1234abc"]
    for name in names:
        write_run(f"nightly/{name}.csv", [1, 0, 1])
    Path("study.yml").write_text("runs: nightly/*.csv\n")
    for command in ("trend study.yml", "compare study.yml", "trend nightly", "trend nightly/{system}.csv"):
        assert cli(command, "--json").json["systems"] == names
    write_run("nightly/2027-01-02_0aaaaaa.csv", [1, 0, 1])
    cli("trend study.yml").assert_input_error("In which order")


def test_leading_time_orders_runs_of_one_day(cli):
    names = ["ci-2027-01-01T09-30_ff1", "ci-2027-01-01T10-15_0a0a"]
    for name in names:
        write_run(f"runs/{name}.csv", [1, 0, 1])
    assert cli("trend runs --json").json["systems"] == names


def test_file_per_case(cli):
    write_case_files("out/old", [1, 1, 1, 0] * 6)
    write_case_files("out/new", [1, 0, 0, 0] * 6)
    result = cli("compare out")
    assert extract_proposed_pattern(result) == "out/{system}/{id}.json"
    results = cli("compare out/{system}/{id}.json --json").json
    assert (results["cases"], results["differences"][0]["estimate"]) == (24, -0.5)
    assert "c0000.json" not in json.dumps(results["inputs"])
    Path("out/new/c0003.json").write_text('{"score": ')
    cli("compare out/{system}/{id}.json").assert_input_error("c0003.json")


def test_files_of_one_case_are_not_systems(cli):
    Path("run").mkdir()
    for number in range(6):
        Path(f"run/q{number}.json").write_text(json.dumps({"id": f"q{number}", "score": number % 2}))
    pattern = extract_proposed_pattern(cli("score run"))
    for source in (pattern, "run/*.json"):
        assert evalreport.score(source).values() == {f"q{number}": number % 2 for number in range(6)}


def test_grid_of_paths_gets_a_pattern_that_works(cli, paper_results):
    for inputs in (["res"], sorted(Path("res").rglob("*.csv")), ["res/*/*/*.csv"]):
        result = cli("compare", *inputs)
        result.assert_input_error("seed0.csv")
        assert extract_proposed_pattern(result) == PAPER_PATTERN


def test_directories_of_shards_are_not_ten_systems(cli):
    write_shards("old", [1, 0] * 10, 5)
    write_shards("new", [1, 1] * 10, 5)
    pattern = extract_proposed_pattern(cli("compare old new"))
    assert cli("compare --json", pattern).json["differences"][0]["estimate"] == 0.5


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("r/math/old.csv r/math/new.csv r/law/old.csv r/law/new.csv", "r/{benchmark}/{system}.csv"),
        ("gpt-4/run_1.jsonl gpt-4/run_10.jsonl gpt-5/run_1.jsonl", "{system}/run_{repeat}.jsonl"),
        ("a/part-0-of-2.csv a/part-1-of-2.csv b/part-0-of-2.csv", "{system}/part-*-of-2.csv"),
    ],
)
def test_suggested_pattern(paths, expected):
    assert suggest_pattern(list(map(Path, paths.split()))) == expected


def test_pattern_without_matches_lists_the_paths(cli, paper_results):
    cli("score res/{system}/{benchmark}/run{repeat}.csv").assert_input_error('"run{repeat}.csv"', "seed0.csv")
    cli("score absent/*.csv").assert_input_error("absent is not a directory")
    cli("score res/**/*.csv").assert_input_error("** is not supported")


def test_ambiguous_match_shows_both_readings(cli):
    write_run("gpt_4_math.csv", [1, 0])
    cli("score {system}_{benchmark}.csv").assert_input_error("gpt_4_math.csv", '"gpt_4"', '"4_math"')


def test_existing_path_is_literal(cli):
    write_run("{draft}/a{1}{b}.csv", [1, 0])
    assert cli("score {draft}/a{1}{b}.csv --json").json["systems"] == ["a{1}{b}"]
    assert cli("score {draft}/{system}.csv --json").json["systems"] == ["a{1}{b}"]


def test_placeholder_does_not_overwrite_a_varying_column(cli):
    write_run("maths.csv", [1, 0], topic=["sums", "limits"])
    cli("score {topic}.csv").assert_input_error("values of its own")


def test_output_cannot_overwrite_a_matched_file(cli, paper_results):
    cli(f"report {PAPER_PATTERN} -o res/old/maths/seed0.csv").assert_input_error("one of the inputs")


def test_logs_of_a_tool_as_repeats(cli):
    log_path = FIXTURES / "inspect" / "limit.eval"
    for path in ("logs/old/0.eval", "logs/old/1.eval", "logs/new/0.eval", "logs/new/1.eval"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(log_path, path)
    single, results = cli("score --json", log_path).json, cli("score logs/{system}/{repeat}.eval --json").json
    assert (results["systems"], results["attempts"]) == (["new", "old"], 2 * single["attempts"])
    for key in ("estimate", "n", "missing"):
        assert results["scores"][0][key] == single["scores"][0][key]
    by_subset = cli("score logs/{system}/{subset}.eval --json").json["scores"][0]
    assert (by_subset["n"], by_subset["missing"]) == (2 * single["scores"][0]["n"], 2 * single["scores"][0]["missing"])


def test_next_reads_batches_from_a_pattern(cli):
    write_csv("cases.csv", id=make_ids(30))
    command = "next {system}/batch-*.csv --cases cases.csv --budget all --size 10"
    first_ids = cli(command).stdout.split()
    for system in ("old", "new"):
        write_csv(f"{system}/batch-1.csv", id=first_ids, score=[1] * 10)
    second_ids = cli(command).stdout.split()
    assert len({*first_ids, *second_ids}) == 20
    cli(command.replace("*", "{batch}")).assert_input_error("{batch} cannot be part of the id")


def test_votes_take_a_wildcard(cli):
    for day, winner in enumerate(("model_a", "model_b")):
        write_csv(f"votes/{day}.csv", model_a=["x"] * 3, model_b=["y"] * 3, winner=[winner] * 3)
    assert cli("rank votes/*.csv --json").json["ratings"] == cli("rank votes --json").json["ratings"]


@pytest.mark.parametrize(
    ("earlier", "later"), [("old", "new"), ("before", "after"), ("eval_Old", "eval_New"), ("oldPrompt", "newPrompt")]
)
def test_names_make_the_baseline_certain(cli, earlier, later):
    files = write_run(f"{later}.csv", [0] * 40), write_run(f"{earlier}.csv", [1] * 40)
    result = cli("decide --limit -0.05 --json", *files)
    assert (result.exit_code, result.json["baseline"]) == (1, earlier)
    assert "comes first" not in cli("compare", *files).stdout


@pytest.mark.parametrize("names", [("new_a", "old_b"), ("newt", "oldt"), ("after", "old"), ("new", "gold")])
def test_other_names_leave_the_baseline_open(cli, names):
    files = [write_run(f"{name}.csv", [0, 1]) for name in names]
    cli("decide --limit -0.05", *files).assert_input_error("is the baseline?")
    assert f"{names[0]} is taken as the baseline because it comes first" in cli("compare", *files).normalized_output


def test_trend_does_not_accept_new_before_old_from_a_wildcard(cli):
    cli("trend", write_run("new.csv", [0, 1]), write_run("old.csv", [1, 1])).assert_input_error(
        "--order old --order new"
    )


@pytest.mark.parametrize("scores", [[True, False], [1, 0.5], ["pass", "fail"]])
def test_lists_by_id_in_a_file_are_repeats(cli, scores):
    run = {
        case_id: [scores[0], scores[index % 2], None if index == 3 else scores[1]]
        for index, case_id in enumerate(make_ids(12))
    }
    Path("run.json").write_text(json.dumps(run))
    results = cli("score run.json --json").json
    assert results["attempts"] == 3
    assert extract_numbers(results) == extract_numbers(json.loads(evalreport.score(run).to_json()))


def test_sheets_as_runs(cli):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the runs"])
    for name, scores in {"after": [0, 0, 1, 0], "before": [1, 1, 1, 0]}.items():
        sheet = workbook.create_sheet(name)
        for row in [("id", "score"), *zip(make_ids(4), scores, strict=True)]:
            sheet.append(row)
    workbook.save("runs.xlsx")
    cli("compare runs.xlsx").assert_input_error("--system sheet")
    results = cli("compare runs.xlsx --system sheet --json").json
    assert (results["baseline"], results["differences"][0]["estimate"]) == ("before", -0.5)
    workbook["after"].append(["Total", 1])
    workbook.save("runs.xlsx")
    cli("compare runs.xlsx --system sheet").assert_input_error("sheet after, row 6", "summary")


def test_site_tracks_the_matches_of_a_pattern(cli, paper_results):
    assert cli(f"init site {PAPER_PATTERN} --by benchmark").exit_code == 0
    shutil.rmtree("res")

    def load_study():
        return load_study_with_snapshot(Path("site/book"), "study", Path("site/book/studies/study.yml"), Path("cache"))

    study, _ = load_study()
    Path("bundle.zip").write_bytes(study.downloads["studies/study/bundle.zip"])
    assert cli("verify bundle.zip").exit_code == 0
    assert load_study()[1] == "unchanged"
    for system in ("old", "new"):
        Path(f"site/runs/res/{system}/maths").rename(f"site/runs/res/{system}/physics")
    assert load_study()[1] == "analysed"
    write_run("site/runs/res/new/history/seed3.csv", [1] * 20)
    assert load_study()[1] == "analysed"
    shutil.rmtree("site/runs")
    assert "its runs are absent" in load_study()[1]


@pytest.mark.parametrize("pattern", ["../*.csv", "runs/*.jsonl", "{system}/1.jsonl"])
def test_verify_expands_no_pattern(cli, pattern):
    shutil.copytree(FIXTURES / "bundle-format-2-score", "bundle")
    study_path = next(Path("bundle").rglob("study.yml"))
    study_path.write_text(f"runs: '{pattern}'\n")
    cli("verify bundle").assert_input_error("only files inside the bundle")


def test_one_shard_in_both_runs_is_an_error(cli):
    write_shards("run", [1, 0] * 20, 2)
    Path("study.yml").write_text("runs: {baseline: run/*.csv, candidate: run/*-0.csv}\nlimit: -0.1\n")
    cli("decide study.yml").assert_input_error("both the baseline and the candidate")


@pytest.mark.parametrize("layout", ["lines", "array", "document"])
def test_many_json_shards_keep_each_row_with_its_file(working_directory, layout):
    expected = {}
    for index in range(21):
        records = [{"id": f"q{row}", "score": (index + row) % 2} for row in range(2 + index % 3)]
        expected |= {f"set{index}/{record['id']}": record["score"] for record in records}
        texts = {
            "lines": "\n\n".join(map(json.dumps, records)),
            "array": json.dumps(records, indent=1),
            "document": json.dumps({"results": records}),
        }
        Path(f"set{index}.json").write_text(texts[layout])
    assert evalreport.score("{subset}.json").values() == expected


def test_wide_tables_share_their_placeholder_column(cli):
    for subset in (1, 2):
        write_csv(f"set{subset}.csv", id=["a", "b"], old=[1, 1], new=[1, 0])
    results = cli("compare set{subset}.csv --wide --json").json
    assert (results["systems"], results["cases"]) == (["old", "new"], 4)
