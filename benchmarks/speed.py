"""Process times compared with other tools (peers): `make bench`, or `python -m benchmarks.speed [PART ...]`."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import inputs
from benchmarks.markdown import print_table
from benchmarks.timing import (
    PEERS_BIN,
    PROJECT_BIN,
    ROOT,
    format_ratio,
    get_fastest,
    time_command,
    time_evalreport,
    time_peer_script,
    time_script,
)

LARKFIELD_STUDY = ROOT / "book" / "studies" / "larkfield.yml"

PANDAS_SCRIPT = """
import sys, pandas as pd
from scipy import stats
readers = {"csv": pd.read_csv, "jsonl": lambda path: pd.read_json(path, lines=True), "xlsx": pd.read_excel}
readers["parquet"] = pd.read_parquet
baseline, candidate = (readers[path.rpartition(".")[2]](path) for path in sys.argv[1:])
merged = baseline.merge(candidate, on="question_id")
print(stats.ttest_1samp(merged.score_y - merged.score_x, 0).confidence_interval())
"""
PANDAS_NAMED_SCORES_SCRIPT = """
import json, sys, pandas as pd
from scipy import stats
def read_run(path):
    if path.endswith(".csv"):
        return pd.read_csv(path).pivot(index="id", columns="metric", values="value")
    with open(path) as lines:
        records = map(json.loads, lines)
        rows = [{"id": row["id"], **{entry["name"]: entry["value"] for entry in row["scores"]}} for row in records]
    return pd.DataFrame(rows).set_index("id")
baseline, candidate = map(read_run, sys.argv[1:])
print(stats.ttest_1samp((candidate - baseline).dropna(), 0).confidence_interval())
"""
POLARS_SCRIPT = """
import sys, polars as pl
scanners = {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson}
baseline, candidate = (scanners[path.rpartition(".")[2]](path).select("question_id", "score") for path in sys.argv[1:])
difference = pl.col("score_right") - pl.col("score")
joined = baseline.join(candidate, on="question_id")
print(joined.select(mean=difference.mean(), error=difference.std() / pl.len().sqrt()).collect())
"""
INSPECT_SCRIPT = "import sys; from inspect_ai.log import read_eval_log; read_eval_log(sys.argv[1])"
BOOTSTRAP_SETUP_TEMPLATE = """
import numpy as np
x = np.random.default_rng(0).random(({metric_count}, 100_000))
x = {expression}
"""
SCIPY_BOOTSTRAP_SCRIPT = """
from scipy import stats
print(stats.bootstrap((x,), np.mean, axis=-1, n_resamples=2000, method="percentile", batch=20).confidence_interval)
"""
ONE_METRIC_BOOTSTRAP_SCRIPT = "from evalreport.bootstrap import bootstrap_mean; print(bootstrap_mean(x[0]))"
FIVE_METRIC_BOOTSTRAP_SCRIPT = """
import evalreport
print(evalreport.score({"id": np.arange(100_000), **dict(zip("abcde", x))}, method="percentile"))
"""


def measure_peers(directory):
    rows = []
    for case_count in (200, 100_000):
        runs = inputs.write_run_pair(directory, cases=case_count)
        evalstats_table = inputs.write_long_table(directory, "prompt", "input", cases=case_count)
        errorbars_table = inputs.write_long_table(directory, cases=case_count)
        timing = time_evalreport("compare", *runs)
        peer_timings = [
            time_peer_script(PANDAS_SCRIPT, *runs),
            time_command(PEERS_BIN / "evalstats", "analyze", evalstats_table),
            time_command(PEERS_BIN / "errorbars", "compare", errorbars_table),
        ]
        rows.append([f"{case_count:,}", timing, *peer_timings, format_ratio(get_fastest(peer_timings), timing)])
    header = ["Cases", "`evalreport compare`", "pandas + SciPy", "`evalstats analyze`", "`errorbars compare`", "Lead"]
    print_table("Two CSV runs of pass/fail scores", header, rows)


def measure_input_shapes(directory):
    shapes = [
        (f"{case_count:,}, ids: {id_style}", "csv", {"cases": case_count, "ids": id_style})
        for id_style in inputs.ID_GENERATORS
        for case_count in (100_000, 1_000_000)
    ]
    text_options = {"cases": 20_000, "ids": "UUIDs", "text": True}
    shapes += [(f"20,000 with 7 KB of text, {suffix.upper()}", suffix, text_options) for suffix in ("csv", "jsonl")]
    shapes.append(("1,000,000, JSONL", "jsonl", {"cases": 1_000_000}))
    rows = []
    for name, suffix, run_options in shapes:
        runs = inputs.write_run_pair(directory, suffix, continuous=True, **run_options)
        timing = time_evalreport("compare", *runs)
        pandas = time_peer_script(PANDAS_SCRIPT, *runs)
        polars = time_peer_script(POLARS_SCRIPT, *runs)
        rows.append([name, timing, pandas, format_ratio(pandas, timing), polars, format_ratio(timing, polars)])
    header = ["Cases", "`evalreport compare`", "pandas + SciPy", "Lead", "Bare Polars", "Ours over it"]
    print_table("Two runs of continuous scores", header, rows)


def measure_named_scores(directory):
    rows = []
    for shape, suffix in (("long CSV", "csv"), ("JSONL with named scores", "jsonl")):
        for case_count in (100_000, 1_000_000):
            runs = inputs.write_named_score_runs(directory, suffix, case_count)
            timing = time_evalreport("compare", *runs)
            pandas = time_peer_script(PANDAS_NAMED_SCORES_SCRIPT, *runs)
            rows.append([f"{case_count:,}, {shape}", timing, pandas, format_ratio(pandas, timing)])
    print_table("Two runs of five named scores", ["Cases", "`evalreport compare`", "pandas + SciPy", "Lead"], rows)


def measure_startup(directory):
    import_timing = time_script("import numpy, polars")
    runs = inputs.write_run_pair(directory, cases=200)
    larkfield_runs = [ROOT / "evalreport/datasets/larkfield" / name for name in ("baseline.jsonl", "candidate.jsonl")]
    timings = {
        "Importing NumPy and Polars": import_timing,
        "`--help`": time_evalreport("--help"),
        "`compare`, 200 cases": time_evalreport("compare", *runs),
        "`decide --limit -0.03`, 200 cases": time_evalreport("decide", *runs, "--limit", "-0.03"),
        "`compare`, Larkfield's 8 metrics": time_evalreport("compare", *larkfield_runs),
        "`decide`, the Larkfield study": time_evalreport("decide", LARKFIELD_STUDY),
        "`plan` from rates": time_evalreport("plan", "--limit", "-0.03", "--discordance", "0.1"),
    }
    rows = [[name, timing, format_ratio(timing, import_timing)] for name, timing in timings.items()]
    print_table("Small inputs", ["Work", "Time", "Of the imports"], rows)


def measure_readers(directory):
    rows = []
    for format_name, case_count in (("Parquet", 1_000_000), ("xlsx", 50_000)):
        runs = inputs.write_run_pair(directory, format_name.lower(), cases=case_count)
        timing = time_evalreport("compare", *runs)
        peer_timing = time_peer_script(PANDAS_SCRIPT, *runs)
        name = f"`compare`, {format_name}, {case_count:,} cases"
        rows.append([name, timing, f"pandas + SciPy: {peer_timing}", format_ratio(peer_timing, timing)])
    for log in inputs.write_inspect_logs(directory, 5000):
        timing = time_evalreport("score", log)
        peer_timing = time_peer_script(INSPECT_SCRIPT, log)
        name = f"`score`, Inspect `{log.suffix}`, 5,000 samples"
        rows.append([name, timing, f"`read_eval_log`: {peer_timing}", format_ratio(peer_timing, timing)])
    print_table("Other formats", ["Work", "evalreport", "Peer", "Lead"], rows)


def measure_bootstrap(_directory):
    rows = []
    for name, metric_count, expression, script in (
        ("Pass/fail", 1, "(x < 0.8) * 1.0", ONE_METRIC_BOOTSTRAP_SCRIPT),
        ("Continuous", 1, "x", ONE_METRIC_BOOTSTRAP_SCRIPT),
        ("Continuous, five metrics", 5, "x", FIVE_METRIC_BOOTSTRAP_SCRIPT),
    ):
        setup_script = BOOTSTRAP_SETUP_TEMPLATE.format(metric_count=metric_count, expression=expression)
        timing = time_script(setup_script + script)
        peer_timing = time_peer_script(setup_script + SCIPY_BOOTSTRAP_SCRIPT)
        rows.append([name, timing, peer_timing, format_ratio(peer_timing, timing)])
    header = ["Scores", "evalreport", "`scipy.stats.bootstrap`", "Lead"]
    print_table("Percentile bootstrap, 100,000 cases", header, rows)


def measure_scaling(directory):
    report_path = directory / "report.html"
    base_compare = time_evalreport("compare", *inputs.write_run_pair(directory, cases=100_000))
    base_report = time_evalreport("report", LARKFIELD_STUDY, "-o", report_path)
    rows = [["`compare`, 100,000 cases", base_compare, ""], ["`report`, Larkfield", base_report, ""]]

    for score_type in ("pass/fail", "continuous"):
        continuous = score_type == "continuous"
        runs = inputs.write_run_pair(directory, cases=100_000, metrics=5, slices=50, continuous=continuous)
        timing = time_evalreport("compare", *runs, "--by", "topic")
        name = f"`compare`, 100,000 cases, 5 {score_type} metrics, 50 slices"
        rows.append([name, timing, f"{format_ratio(timing, base_compare)} one metric"])
        timing = time_evalreport("report", *runs, "--by", "topic", "-o", report_path)
        rows.append(["`report` of the same", timing, f"{format_ratio(timing, base_report)} Larkfield"])

    timing = time_evalreport("report", *inputs.write_run_pair(directory, cases=10**6), "-o", report_path)
    rows.append(["`report`, 1,000,000 cases", timing, f"{report_path.stat().st_size / 1000:,.0f} KB"])

    for system_count, case_count in ((50, 10_000), (50, 100_000), (2, 500_000), (2, 5_000_000)):
        timing = time_evalreport("compare", inputs.write_long_table(directory, cases=case_count, systems=system_count))
        name = f"`compare`, {system_count} systems × {case_count:,} cases"
        rows.append([name, timing, f"{system_count * case_count / 1e6:g} million rows"])

    table = inputs.write_long_table(directory, cases=5000, systems=100, slices=20)
    timing = time_evalreport("compare", table, "--by", "topic")
    rows.append(["`compare`, 100 systems × 5,000 cases, 20 slices", timing, ""])

    kappa_options = ["--metric", "label", "--truth", "truth", "--statistic", "kappa", "--cluster", "document"]
    timing = time_evalreport("compare", *inputs.write_judge_labels(directory, 20_000, 5), *kappa_options)
    rows.append(["`compare` by kappa, 20,000 clustered cases × 5 repeats", timing, ""])

    timing = time_evalreport("trend", inputs.write_daily_runs(directory, 365, 1000))
    rows.append(["`trend`, 365 files × 1,000 cases", timing, ""])
    print_table("Growth", ["Work", "Time", ""], rows)


def measure_site_build(directory):
    site = directory / "site"
    subprocess.run([PROJECT_BIN / "evalreport", "init", site, "--example"], check=True, capture_output=True)
    study = site / "book" / "studies" / "larkfield.yml"
    for index in range(19):
        shutil.copy(study, study.with_stem(f"copy-{index}"))
    cold_build = time_evalreport("build", site, setup=lambda: shutil.rmtree(site / "_build", ignore_errors=True))
    rebuild = time_evalreport("build", site, setup=lambda: study.write_text(f"{study.read_text()}# changed\n"))
    verify = time_evalreport("verify", site / "_build" / "html" / "studies" / "larkfield")
    rows = [["First `build`", cold_build], ["`build` after one study changed", rebuild], ["`verify` of one", verify]]
    print_table("A site of 20 studies", ["Work", "Time"], rows)


PARTS = {
    "peers": measure_peers,
    "shapes": measure_input_shapes,
    "named-scores": measure_named_scores,
    "start": measure_startup,
    "readers": measure_readers,
    "bootstrap": measure_bootstrap,
    "growth": measure_scaling,
    "site": measure_site_build,
}


def main():
    requested_parts = sys.argv[1:] or PARTS
    for name, measure in PARTS.items():
        if name in requested_parts:
            with tempfile.TemporaryDirectory() as directory:
                measure(Path(directory))


if __name__ == "__main__":
    main()
