"""Coverage, false ships and label efficiency of corrected scores: python -m benchmarks.judge_labels [PEER_PYTHON]

PEER_PYTHON is an interpreter with ppi-python, which is then run on the same draws.
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_table
from benchmarks.trial import MAX_FALSE_SHIP_RATE, is_significantly_above
from evalreport.analyses.next_labels import allocate_labels
from evalreport.analyses.preparation import prepare_study
from evalreport.api import build_study
from evalreport.bundles.format2_corrected import convert_to_format2
from evalreport.stats.types import SEED

CASE_COUNT = 3000
LABEL_COUNT = 400
STUDY_COUNT = 800
CONFIRMATION_STUDY_COUNT = 3000
WIDTH_STUDY_COUNT = 60
MIN_COVERAGE = 0.94
# The probability that the candidate breaks a passing case, that it fixes a failing one, and that a failing answer
# passes the judge anyway. The baseline passes 80%.
CANDIDATES = {"both ways": (0.08, 0.17, 0), "only falls": (0.0375, 0, 0), "fools the judge": (0.1, 0, 0.3)}
# The judge's error rate, and the proportion of cases on which its errors are common to both runs.
JUDGES = ((0.05, 0), (0.1, 0), (0.1, 0.7), (0.2, 0.5))
# The labelling, the number of labels, and the study's design.
CELLS = (
    ("random", 400, "plain"),
    ("random", 100, "plain"),
    ("next", 400, "plain"),
    ("baseline fails ×4", 400, "plain"),
    ("candidate fails ×4", 400, "plain"),
    ("candidate fails ×1.5", 400, "plain"),
    ("candidate fails only", 400, "plain"),
    ("each run's fails ×4", 400, "plain"),
    ("candidate fails ×4", 400, "clusters and weights"),
    ("candidate fails ×4", 400, "graded judge"),
)
PEER_SCRIPT = """
import sys, numpy as np
from ppi_py import ppi_mean_ci
draws = np.load(sys.argv[1])
limits = []
for judge, human in zip(draws["judge"], draws["human"]):
    is_labelled = ~np.isnan(human)
    limits.append(np.ravel(ppi_mean_ci(human[is_labelled], judge[is_labelled], judge[~is_labelled], alpha=0.05)))
np.save(sys.argv[2], limits)
"""
ITEMS = np.arange(CASE_COUNT)
CLUSTERS = ITEMS // 10


def build_metric(design):
    """Return a corrected metric of two runs, whose scores are placeholders."""
    run = {"id": [f"{item:06}" for item in ITEMS], "judge": ITEMS % 2, "human": ITEMS % 2}
    options = {"metric": "judge", "truth": "human", "statistic": "corrected", "scale": (0, 1)}
    if design == "clusters and weights":
        run |= {"document": CLUSTERS, "weight": 1 + 2 * (CLUSTERS % 3)}
        options |= {"cluster": "document", "weight": "weight"}
    return prepare_study(build_study([run, run], options, ordered=True), with_rules=False).metrics["judge"]


def with_scores(metric, judge, human):
    """Return `metric` with these arrays of runs by cases as its scores."""
    scores = [
        replace(placeholder, responses=judge[run, :, None], values=judge[run], truth=human[run, :, None])
        for run, placeholder in enumerate(metric.recorded_scores)
    ]
    metric = metric.with_scores(scores)
    metric.recorded_scores = scores
    return metric


def draw_scores(candidate, judge_quality, design, rng):
    """Return the judge's and the true scores as arrays of runs by cases, and the true difference."""
    break_rate, fix_rate, fool_rate = candidate
    error_rate, common_proportion = judge_quality
    uniforms = rng.random((6, CASE_COUNT))
    if design == "clusters and weights":
        is_shared = rng.random(uniforms.shape) < np.sqrt(0.3)
        uniforms = np.where(is_shared, rng.random((6, CLUSTERS[-1] + 1))[:, CLUSTERS], uniforms)
    baseline = uniforms[0] < 0.8
    human = np.array([baseline, np.where(baseline, uniforms[1] >= break_rate, uniforms[1] < fix_rate)])
    judge = human ^ (np.array([uniforms[2], np.where(uniforms[3] < common_proportion, *uniforms[[2, 4]])]) < error_rate)
    judge[1] |= ~human[1] & (uniforms[5] < fool_rate)
    if design == "graded judge":
        judge = 0.4 * judge + 0.6 * rng.random(judge.shape)
    return judge.astype(float), human.astype(float), 0.2 * fix_rate - 0.8 * break_rate


def draw_labels(metric, labelling, label_count, judge, human, rng):
    """Return `human` with NaN for the responses that `labelling` leaves unlabelled."""
    if labelling == "next":
        unlabelled = with_scores(metric, judge, np.full_like(human, np.nan))
        [sample] = unlabelled.build_samples(unlabelled.system_scores, ITEMS, refine=False)
        order = np.argsort(allocate_labels(sample, rng.permutation(CASE_COUNT), is_difference=True))
        return np.where(np.isin(ITEMS, order[:label_count]), human, np.nan)
    densities = np.ones((1, CASE_COUNT))
    if labelling != "random":
        runs = {"baseline": [0], "candidate": [1], "each": [0, 1]}[labelling.split()[0]]
        pass_density = 0 if labelling.endswith("only") else 1 / float(labelling.partition("×")[2])
        densities = np.where(judge[runs] < 0.5, 1, pass_density)
    is_labelled = rng.random(densities.shape) < label_count * densities / densities.sum(axis=1, keepdims=True)
    return np.where(is_labelled, human, np.nan)


def run_peer(peer_python, draws):
    """Return the limits of ppi-python's PPI++ interval for each pair of judge and human differences in `draws`."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "draws.npz"), Path(directory, "limits.npy")
        np.savez(input_path, judge=[judge for judge, _ in draws], human=[human for _, human in draws])
        subprocess.run([peer_python, "-c", PEER_SCRIPT, input_path, output_path], check=True)
        return np.load(output_path)


def simulate_cell(cell, candidate, study_count, rng):
    """Return the difference's coverage and false ship rate at a limit equal to the truth, then two more rates.

    They are the coverage of the candidate's score and format 2's false ship rate, on fewer of the studies.
    """
    labelling, label_count, design = cell
    metric = build_metric(design)
    covered, ships, score_covered, old_ships = outcomes = [], [], [], []
    for study in range(study_count):
        judge, human, truth = draw_scores(candidate, JUDGES[study % len(JUDGES)], design, rng)
        drawn = with_scores(metric, judge, draw_labels(metric, labelling, label_count, judge, human, rng))
        interval = drawn.compute_interval(drawn.system_scores, ITEMS)
        covered.append(interval.low <= truth <= interval.high)
        ships.append(interval.low > truth)
        if study < study_count // 5:
            score = drawn.compute_interval(drawn.system_scores[1:], ITEMS)
            score_covered.append(score.low <= 0.8 + truth <= score.high)
        if study < study_count // 10:
            old_ships.append(convert_to_format2(drawn).compute_interval(drawn.system_scores, ITEMS).low > truth)
    return [np.mean(outcome) for outcome in outcomes]


def measure_error_rates(rng):
    """Print each cell's rates. Return the lowest coverage, and the worst false ship rate measured on new draws."""
    candidates = list(CANDIDATES.values())
    rates = np.array([[simulate_cell(cell, each, STUDY_COUNT, rng) for each in candidates] for cell in CELLS])
    rows = []
    for (labelling, label_count, design), cell_rates in zip(CELLS, rates, strict=True):
        coverage, false_ships, score_coverage, old_false_ships = cell_rates.T
        figures = coverage.min(), false_ships.max(), score_coverage.mean(), old_false_ships.mean()
        rows.append([f"{label_count}, {labelling}", design, *(f"{figure:.1%}" for figure in figures)])
    headers = ["Labels", "Design", "Coverage", "False ships", "Coverage of a score", "False ships, format 2"]
    print_table("Error rates", headers, rows)
    # The maximum of noisy rates is biased upwards.
    cell_index, candidate_index = np.unravel_index(rates[..., 1].argmax(), rates.shape[:2])
    _, worst_rate, *_ = simulate_cell(CELLS[cell_index], candidates[candidate_index], CONFIRMATION_STUDY_COUNT, rng)
    print(f"False ships of {CELLS[cell_index]}, {list(CANDIDATES)[candidate_index]}, on new draws: {worst_rate:.1%}")
    return rates[..., 0].min(), worst_rate


def measure_widths(peer_python, rng):
    """Print the mean widths, and the number of labels from `next` that matches the old estimator's width."""
    metric = build_metric("plain")
    label_counts = (100, 150, 200, 300, LABEL_COUNT)
    rows, peer_draws = [], []
    for judge_quality in JUDGES:
        widths = []
        for _ in range(WIDTH_STUDY_COUNT):
            judge, human, _ = draw_scores(CANDIDATES["both ways"], judge_quality, "plain", rng)
            labels = draw_labels(metric, "random", LABEL_COUNT, judge, human, rng)
            peer_draws.append((judge[1] - judge[0], labels[1] - labels[0]))
            metrics = [convert_to_format2(with_scores(metric, judge, labels)), with_scores(metric, judge, labels)]
            for count in label_counts:
                metrics.append(with_scores(metric, judge, draw_labels(metric, "next", count, judge, human, rng)))
            intervals = [drawn.compute_interval(drawn.system_scores, ITEMS) for drawn in metrics]
            widths.append([interval.high - interval.low for interval in intervals])
        old_width, random_width, *next_widths = np.mean(widths, axis=0)
        matching_count = np.exp(np.interp(-np.log(old_width), -np.log(next_widths), np.log(label_counts)))
        cells = [f"{width:.3f}" for width in (old_width, random_width, next_widths[-1])]
        rows.append(["{:.0%}; {:.0%}".format(*judge_quality), *cells, f"{matching_count:.0f}"])
    headers = ["Judge's error; common", "Format 2", "Random", "`next`", "Labels for format 2's width"]
    if peer_python:
        headers.append("ppi-python")
        peer_widths = np.diff(run_peer(peer_python, peer_draws)).reshape(len(JUDGES), -1).mean(axis=1)
        rows = [[*row, f"{width:.3f}"] for row, width in zip(rows, peer_widths, strict=True)]
    print_table(f"Width with {LABEL_COUNT} labels", headers, rows)


def measure_peer_error_rates(peer_python, rng):
    """Print the coverage and false ship rate of evalreport and of ppi-python on the same draws."""
    metric = build_metric("plain")
    labellings = ("random", "candidate fails ×4")
    draws, evalreport_limits, truths = [], [], []
    for labelling in labellings:
        for study in range(600):
            candidate = list(CANDIDATES.values())[study % len(CANDIDATES)]
            judge, human, truth = draw_scores(candidate, JUDGES[study % len(JUDGES)], "plain", rng)
            labels = draw_labels(metric, labelling, LABEL_COUNT, judge, human, rng)
            drawn = with_scores(metric, judge, labels)
            evalreport_limits.append(drawn.compute_interval(drawn.system_scores, ITEMS)[1:3])
            draws.append((judge[1] - judge[0], labels[1] - labels[0]))
            truths.append(truth)
    rows = []
    for name, limits in (("evalreport", evalreport_limits), ("ppi-python", run_peer(peer_python, draws))):
        low, high = (np.transpose(limits) - truths).reshape(2, len(labellings), -1)
        coverage, false_ships = ((low <= 0) & (high >= 0)).mean(axis=1), (low > 0).mean(axis=1)
        rows.append([name, *(f"{pair[0]:.1%} / {pair[1]:.1%}" for pair in zip(coverage, false_ships, strict=True))])
    print_table("Coverage / false ships on the same draws", ["Library", *labellings], rows)


def main():
    peer_python = sys.argv[1] if len(sys.argv) > 1 else None
    coverage, false_ship_rate = measure_error_rates(np.random.default_rng(SEED))
    measure_widths(peer_python, np.random.default_rng(SEED))
    if peer_python:
        measure_peer_error_rates(peer_python, np.random.default_rng(SEED))
    if is_significantly_above(1 - coverage, 1 - MIN_COVERAGE, STUDY_COUNT):
        raise SystemExit(f"coverage is under {MIN_COVERAGE:.0%} in some cell")
    if is_significantly_above(false_ship_rate, MAX_FALSE_SHIP_RATE, CONFIRMATION_STUDY_COUNT):
        raise SystemExit(f"the worst false ship rate is over {MAX_FALSE_SHIP_RATE:.0%}")


if __name__ == "__main__":
    main()
