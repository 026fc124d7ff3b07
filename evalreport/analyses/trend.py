"""A series of runs, each compared with the previous one. The runs may have different cases."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from evalreport.analyses.base import Purpose, RunAnalysis, SystemPair, drop_empty_slices
from evalreport.estimation.estimand import Estimand
from evalreport.estimation.estimator import Estimator
from evalreport.estimation.paired_changes import PairedChanges, compute_segment_changes
from evalreport.gate.pairing import Pairing
from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.schema.findings import Difference, Findings, Score, Slice
from evalreport.schema.messages import Heading, Message
from evalreport.schema.trend import ChangePoint
from evalreport.stats.types import Ints
from evalreport.study.model import Study
lazy from evalreport.estimation.segments import pool_runs


class TrendPairing(Pairing):
    """Each run has its own set of expected cases, so a case that one run lacks is not missing data."""

    supports_budget = False

    def estimate_difference(self, estimator: Estimator, estimand: Estimand) -> Difference:
        before, after = map(estimator.estimate_score, estimand.split_by_system())
        return estimator.estimate_run_difference(estimand, before, after)

    def find_dropped_items(self, dataset: AlignedDataset, estimand: Estimand) -> Ints:
        items = estimand.items
        if dataset.roles.baseline is None:
            return items[:0]
        baseline = estimand.metric.system_scores[dataset.systems.index(dataset.roles.baseline)]
        candidate = estimand.system_scores[-1]
        dropped_items: Ints = items[(baseline.expected_counts[items] > 0) & (candidate.expected_counts[items] == 0)]
        return dropped_items

    def has_different_cases(self, dataset: AlignedDataset, estimand: Estimand) -> bool:
        if len(self.find_dropped_items(dataset, estimand)):
            return True
        expected_items = [run.get_expected_items() for run in estimand.split_by_system()]
        return not np.array_equal(expected_items[0], expected_items[-1])


class TrendAnalysis(RunAnalysis):
    kind = "trend"
    pairing = TrendPairing()
    # The rules see only two runs, so the verdict is reported with the whole series.
    verdict_needs_all_rows = True

    @classmethod
    def applies_to(cls, study: Study, purpose: Purpose, system_count: int) -> bool:
        return study.trend and purpose != "score"

    def select_pairs(self) -> list[SystemPair]:
        return list(pairwise(range(len(self.dataset.systems))))

    def get_primary_pair(self) -> SystemPair:
        return self.pairs[-1]

    def build_title(self) -> Message:
        return Heading.TREND(first=self.dataset.systems[0], last=self.dataset.systems[-1])

    def estimate_slice(
        self, metrics: Sequence[Statistic], items: Ints, slice_values: Slice
    ) -> tuple[list[Score], list[Difference]]:
        estimator = self.estimator
        items_by_run = [self._select_run_items(run, items) for run in range(len(self.dataset.systems))]
        estimands = drop_empty_slices(
            [
                Estimand(metric, (run,), run_items, slice_values)
                for metric in metrics
                for run, run_items in enumerate(items_by_run)
            ]
        )
        scores = [estimator.estimate_score(estimand) for estimand in estimands]
        differences = []
        for (earlier, before), (later, after) in pairwise(zip(estimands, scores, strict=True)):
            if before.metric != after.metric or later.systems[0] != earlier.systems[0] + 1:
                continue
            step_items = later.items if earlier.items is later.items else np.union1d(earlier.items, later.items)
            step = later._replace(systems=earlier.systems + later.systems, items=step_items)
            difference = estimator.estimate_run_difference(step, before, after)
            differences.append(estimator.interval_method.apply_to_run_difference(difference, before, after))
        return estimator.interval_method.apply_to_rows(estimands, scores), differences

    def adjust_overall_differences(self, differences: list[Difference]) -> list[Difference]:
        """Return `differences` unadjusted, so that adding a run does not change earlier steps."""
        return differences

    def extend_findings(self, findings: Findings, metrics: Mapping[str, Statistic]) -> Findings:
        slices = self.methods.build_slices(self.attributes, tuple(findings.by))
        series = self.methods.analyze_series(self.dataset, metrics, findings.differences, slices)
        return replace(findings, **vars(series) | {"changes": [*findings.changes, *series.changes]})

    def compute_searched_changes(self, findings: Findings, metrics: Mapping[str, Statistic]) -> Iterator[PairedChanges]:
        """Yield the differences at each change point, then at the last step if it is the only one or a rule's."""
        runs = self.dataset.systems
        last_step_metrics = dict(metrics) if findings.decision is not None or len(runs) == 2 else {}
        for segmentation in findings.segmentations:
            name = segmentation.metric
            ranges = [range(runs.index(row.first), runs.index(row.last) + 1) for row in segmentation.segments]
            if name not in metrics or len(ranges) < 2:
                continue
            pooled = pool_runs(self.dataset, metrics[name])
            changes = filter(None, (compute_segment_changes(self.dataset, pooled, *pair) for pair in pairwise(ranges)))
            yield from sorted(changes, key=lambda row: -abs(row.sample.values.mean()))
            if ranges[-1].start == len(runs) - 1:
                last_step_metrics.pop(name, None)
        yield from self.compute_primary_changes(last_step_metrics)

    def select_featured_systems(self, findings: Findings) -> tuple[int, ...]:
        """Return the runs around the featured change point, or the first and latest runs if the change is gradual.

        If a rule fails against the reference run, return that run and the candidate.
        """
        runs = self.dataset.systems
        for rule in findings.decision.rules if findings.decision is not None else []:
            if rule.reference_run:
                return runs.index(rule.reference_run), runs.index(rule.scores[-1].system)
        change_point = _select_featured_change_point(findings)
        if change_point is None:
            return super().select_featured_systems(findings)
        for row in findings.segmentations:
            if row.metric == change_point.metric and row.gradual:
                return runs.index(row.segments[0].first), runs.index(row.segments[-1].last)
        return runs.index(change_point.since) - 1, runs.index(change_point.since)

    def select_featured_metric(self, findings: Findings) -> str:
        change_point = _select_featured_change_point(findings)
        return change_point.metric if change_point else super().select_featured_metric(findings)

    def _select_run_items(self, run: int, items: Ints) -> Ints:
        """Return the `items` expected of `run`, in time that does not grow with the cases of the other runs."""
        run_items = self.dataset.get_expected_items(run)
        if len(run_items) == self.dataset.item_count or not len(items):
            return items
        nearest_items = items[np.searchsorted(items, run_items).clip(max=len(items) - 1)]
        selected_items: Ints = run_items[nearest_items == run_items]
        return selected_items


def _select_featured_change_point(findings: Findings) -> ChangePoint | None:
    """Return the largest regression of the first metric that has one, or else the first metric's largest change.

    A regression of which half or more remains in the latest segment precedes one that was undone.
    Return None if the verdict is not ship, since the reader then needs the runs that the rules compared.
    """
    if findings.decision is not None and findings.decision.verdict != "ship":
        return None
    largest_first = sorted((row for row in findings.shifts if row.significant), key=lambda row: -abs(row.estimate))
    latest_levels = {row.metric: row.after for row in findings.shifts}
    for info in findings.metrics:
        regressions = [
            row
            for row in largest_first
            if row.metric == info.name and info.better and (row.estimate > 0) == (info.better == "lower")
        ]
        lasting_regressions = [
            row for row in regressions if (latest_levels[info.name] - row.before) / row.estimate >= 0.5
        ]
        if regressions:
            return (lasting_regressions or regressions)[0]
    return next((row for row in largest_first if row.metric == findings.metrics[0].name), None)
