"""Runs the checks of `gate.assumptions` that apply to a study."""

from collections.abc import Iterator, Mapping, Sequence

from evalreport.gate.assumptions.sample_sizes import check_sample_sizes
from evalreport.gate.assumptions.scoring_settings import (
    build_difference_question,
    check_stated_scale,
    find_setting_differences,
)
from evalreport.gate.assumptions.unused_columns import UnusedColumns
from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.diagnostics import Diagnostic
from evalreport.schema.messages import Note
from evalreport.study.model import Rule, Study
lazy from evalreport.gate.assumptions.duplicate_questions import check_duplicate_questions
lazy from evalreport.gate.assumptions.identical_repeats import check_identical_repeats
lazy from evalreport.gate.assumptions.provisional_verdict import ProvisionalVerdict
lazy from evalreport.gate.assumptions.suspect_rows import check_suspect_rows


def check_assumptions(
    study: Study,
    dataset: AlignedDataset,
    metrics: Mapping[str, Statistic],
    rules: Sequence[Rule],
    verdict: ProvisionalVerdict | None,
    is_cluster_known: bool,
) -> Iterator[Diagnostic]:
    """Yield questions where the data contradict an assumption that the result depends on, and notes elsewhere.

    `verdict` is None if there are no `rules`, or if they need a setting that is unresolved. Without rules, only the
    columns with a telling name are read.
    """
    columns = UnusedColumns(study, dataset)
    yield from _check_scoring_settings(columns, metrics, rules, verdict)
    yield from check_sample_sizes(columns, list(metrics.values()), verdict)
    if verdict:
        yield from check_suspect_rows(columns, verdict)
        yield from check_identical_repeats(study, dataset, verdict)
        if not is_cluster_known:
            yield from check_duplicate_questions(columns, verdict)


def _check_scoring_settings(
    columns: UnusedColumns, metrics: Mapping[str, Statistic], rules: Sequence[Rule], verdict: ProvisionalVerdict | None
) -> Iterator[Diagnostic]:
    dataset = columns.dataset
    for name in dict.fromkeys(rule.metric for rule in rules):
        yield from check_stated_scale(columns, metrics[name])

    if all(dataset.roles):
        compared_systems = [dataset.systems.index(role or "") for role in dataset.roles]
        for name in dict.fromkeys(rule.metric for rule in rules if rule.paired):
            for difference in find_setting_differences(
                columns, metrics[name], compared_systems, scans_all_columns=True
            ):
                if verdict is None or verdict.value != "inconclusive":
                    yield build_difference_question(columns, difference)

    for metric in list(metrics.values())[:1]:
        for difference in find_setting_differences(
            columns, metric, range(len(dataset.systems)), scans_all_columns=False
        ):
            yield Note.SETTING_DIFFERS(column=difference.column.header, kind=difference.kind)
