"""Results that only reports need, computed on demand."""

import numpy as np

from evalreport.analyses.case_list import build_case_list
from evalreport.analyses.pipeline import AnalyzedStudy
from evalreport.estimation.estimand import Estimand
from evalreport.estimation.interval_methods import PercentileBootstrap
from evalreport.metrics.statistic import Mean, Statistic
from evalreport.schema.details import Details, Explorer, ExplorerSize, SizeRow
from evalreport.schema.findings import Difference, Score
from evalreport.stats.types import Ints

MAX_EXPLORER_ITEMS = 400
MAX_EXPLORER_RESAMPLES = 2000
MAX_PLANS = 3


def compute_details(analysis: AnalyzedStudy, widgets: bool = True) -> Details:
    """Return a report's details. Without `widgets`, as for Markdown, they omit the case list and the explorer."""
    if not analysis.study.paired and len(analysis.featured_systems) > 1:
        # Every detail compares the featured systems case by case.
        return Details()
    return Details(
        cases=build_case_list(analysis) if widgets else None,
        sizes=compute_size_rows(analysis, analysis.findings.metrics[0].name),
        explorer=build_explorer(analysis) if widgets else None,
        plans=analysis.compute_plans()[:MAX_PLANS],
    )


def compute_size_rows(analysis: AnalyzedStudy, metric_name: str) -> list[SizeRow]:
    """Return the intervals on the first eighth, quarter and half of the cases, and on all of them."""
    metric, systems = analysis.metrics[metric_name], analysis.featured_systems
    rows = []
    for case_count, items in _select_nested_samples(analysis, metric, max_cases=None):
        estimands = [Estimand(metric, systems[:1], items, {})]
        if len(systems) > 1:
            estimands.append(Estimand(metric, systems, items, {}))
        estimates = analysis.estimator.estimate_rows(estimands)
        score = next(row for row in estimates if isinstance(row, Score))
        difference = next((row for row in estimates if isinstance(row, Difference)), None)
        rows.append(SizeRow(case_count, score, difference, shuffled=analysis.dataset.cases_file_rows is None))
    return rows


def build_explorer(analysis: AnalyzedStudy, metric_name: str | None = None) -> Explorer | None:
    """Return the data for the resampling widget, or None if the metric is not a mean with an interval.

    `metric_name` defaults to the first metric that is a mean.
    """
    study, dataset, systems = analysis.study, analysis.dataset, analysis.featured_systems
    for metric in analysis.metrics.values():
        if isinstance(metric, Mean) and metric_name in (None, metric.info.name):
            break
    else:
        return None
    samples = _select_nested_samples(analysis, metric, max_cases=MAX_EXPLORER_ITEMS // dataset.items_per_case)
    sizes = [size for count, items in samples if (size := _build_explorer_size(analysis, metric, count, items))]
    if not sizes:
        return None
    # The widget starts from this generator state to reproduce the same resamples in the browser.
    generator_state = np.random.PCG64(study.seed).state["state"]
    return Explorer(
        metric=metric.info.name,
        systems=[dataset.systems[system] for system in systems],
        total=dataset.count_cases(Estimand(metric, systems, analysis.counted_items, {}).get_scored_items()),
        shuffled=dataset.cases_file_rows is None,
        resamples=min(study.resample_count, MAX_EXPLORER_RESAMPLES),
        generator=(str(generator_state["state"]), str(generator_state["inc"])),
        sizes=sizes,
    )


def _build_explorer_size(
    analysis: AnalyzedStudy, metric: Statistic, case_count: int, items: Ints
) -> ExplorerSize | None:
    """Return the values and bootstrap intervals on `items`, or None if an interval is not finite."""
    clusters = analysis.attributes.clusters
    featured = Estimand(metric, analysis.featured_systems, items, {})
    estimands = featured.split_by_system()
    if len(featured.systems) > 1:
        estimands.append(featured)
    bootstrap = PercentileBootstrap(analysis.study, analysis.dataset, clusters)
    intervals = []
    for row in analysis.estimator.estimate_rows(estimands, bootstrap):
        if row.estimate is None or row.low is None or row.high is None:
            return None
        intervals.append((row.estimate, row.low, row.high))
    system_scores = featured.system_scores
    return ExplorerSize(
        cases=case_count,
        ids=analysis.dataset.get_item_labels(items),
        values=[scores.values[items].tolist() for scores in system_scores],
        weights=[None if scores.weights is None else scores.weights[items].tolist() for scores in system_scores],
        units=np.unique(items if clusters is None else clusters[items], return_inverse=True)[1].tolist(),
        intervals=intervals,
    )


def get_case_values(analysis: AnalyzedStudy, system_name: str, metric_name: str) -> dict[str, float]:
    """Return each scored case's value, which is the mean of its repeats, by id."""
    system = analysis.dataset.systems.index(system_name)
    estimand = Estimand(analysis.metrics[metric_name], (system,), analysis.counted_items, {})
    items = estimand.get_scored_items()
    values = estimand.system_scores[0].values[items].tolist()
    return dict(zip(analysis.dataset.get_item_labels(items), values, strict=True))


def _select_nested_samples(analysis: AnalyzedStudy, metric: Statistic, max_cases: int | None) -> list[tuple[int, Ints]]:
    """Return the case count and the items of the first eighth, quarter, half and all of up to `max_cases` cases.

    Cases are in the order of the cases file. Without one they are shuffled, because ids often sort by topic.
    """
    dataset = analysis.dataset
    items = Estimand(metric, analysis.featured_systems, analysis.counted_items, {}).get_scored_items()
    item_cases = items // dataset.items_per_case
    cases = item_cases[np.diff(item_cases, prepend=-1) > 0]
    if dataset.cases_file_rows is None:
        cases = np.random.default_rng(analysis.study.seed).permutation(cases)
    else:
        cases = cases[np.argsort(dataset.cases_file_rows[cases])]
    case_positions = np.zeros(dataset.case_count, np.intp)
    case_positions[cases] = np.arange(len(cases))
    case_count = len(cases) if max_cases is None else min(len(cases), max_cases)
    sizes = sorted({case_count // divisor for divisor in (8, 4, 2, 1)} - {0, 1})
    return [(size, items[case_positions[item_cases] < size]) for size in sizes]
