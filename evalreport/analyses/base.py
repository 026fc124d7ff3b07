"""The base classes for a kind of study. `registry.py` lists the subclasses."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal, cast

import numpy as np
from msgspec.structs import replace

from evalreport.analyses.preparation import PreparedStudy
from evalreport.estimation.estimand import Estimand
from evalreport.estimation.paired_changes import PairedChanges, compute_paired_changes
from evalreport.estimation.sensitivity import add_sensitivity_result
from evalreport.gate.pairing import DEFAULT_PAIRING, Pairing
from evalreport.metrics.statistic import Statistic
from evalreport.schema.findings import Difference, Findings, Score, Slice, StudyKind, get_finite_or_none
from evalreport.schema.messages import Heading, Message
from evalreport.stats.multitest import adjust_holm
from evalreport.stats.types import Ints
from evalreport.study.model import Study
from evalreport.utils import limits, progress
from evalreport.utils.errors import format_option

type Purpose = Literal["score", "compare", "decide", "verdict", "plan", "report"]
"""What the caller needs. `verdict` is `decide` with only the rows that show regressions which no rule covers."""

type SystemPair = tuple[int, int]
"""The indices of a baseline and a candidate."""


class StandaloneAnalysis(ABC):
    """A kind of study whose input is not per-case scores, so that it reads its data itself."""

    kind: ClassVar[StudyKind]

    @classmethod
    @abstractmethod
    def applies_to(cls, study: Study, purpose: Purpose) -> bool: ...

    @abstractmethod
    def compute_findings(self, study: Study) -> Findings: ...


class RunAnalysis(ABC):
    """A kind of study on runs of per-case scores. It estimates each system's score and each pair's difference."""

    kind: ClassVar[StudyKind]
    min_system_count: ClassVar[int] = 2
    pairing: ClassVar[Pairing] = DEFAULT_PAIRING
    """How the gate compares the candidate with the baseline."""
    verdict_needs_all_rows: ClassVar[bool] = False
    """Whether the purpose `verdict` also reports every score and difference."""

    def __init__(self, prepared: PreparedStudy) -> None:
        self.study = prepared.study
        self.dataset = prepared.dataset
        self.attributes = prepared.attributes
        self.estimator = prepared.estimator
        self.counted_items = prepared.counted_items
        self.methods = prepared.methods
        self.pairs = self.select_pairs()

    @classmethod
    @abstractmethod
    def applies_to(cls, study: Study, purpose: Purpose, system_count: int) -> bool: ...

    def select_pairs(self) -> list[SystemPair]:
        """Return the pairs of systems to compare."""
        return []

    def get_primary_pair(self) -> SystemPair | None:
        """Return the pair that the summary describes, if there is one."""
        return None

    def build_title(self) -> Message | str:
        """Return the title for a study that declares none."""
        systems = self.dataset.systems
        if len(systems) == 1:
            return systems[0]
        return Heading.SYSTEMS(systems=len(systems), cases=self.dataset.count_cases(self.counted_items))

    def extend_findings(self, findings: Findings, metrics: Mapping[str, Statistic]) -> Findings:
        """Return `findings` with the result types that only this kind of study produces."""
        return findings

    def compute_primary_changes(self, metrics: Mapping[str, Statistic]) -> Iterator[PairedChanges]:
        """Yield the primary pair's per-item differences for each metric that is a mean."""
        pair = self.get_primary_pair()
        for metric in metrics.values():
            if pair and (
                changes := compute_paired_changes(self.dataset, Estimand(metric, pair, self.counted_items, {}))
            ):
                yield changes

    def compute_searched_changes(self, findings: Findings, metrics: Mapping[str, Statistic]) -> Iterator[PairedChanges]:
        """Yield the differences that slice discovery searches, the most important first."""
        return self.compute_primary_changes(metrics)

    def select_featured_systems(self, findings: Findings) -> tuple[int, ...]:
        """Return the pair, or the single system, for widgets that can show only one."""
        baseline, candidate = self.dataset.roles
        if not self.pairs:
            return (0,)
        if baseline and candidate:
            return self.dataset.systems.index(baseline), self.dataset.systems.index(candidate)
        return self.pairs[-1]

    def select_featured_metric(self, findings: Findings) -> str:
        """Return the metric that the case browser opens on."""
        return findings.metrics[0].name

    def get_reproducible_roles(self) -> tuple[str | None, str | None]:
        """Return the `baseline` and `candidate` keys with which a study file reproduces this analysis."""
        baseline, candidate = self.dataset.roles
        return self.study.baseline and baseline, self.study.candidate and candidate

    def get_reproducible_run_order(self) -> list[str]:
        """Return the order of `runs` with which a study file reproduces this analysis."""
        return self.dataset.systems

    def estimate_rows(
        self, metrics: Mapping[str, Statistic], slices: Sequence[tuple[Slice, Ints]]
    ) -> tuple[list[Score], list[Difference]]:
        """Return all scores and differences, grouped by metric, with each metric's overall rows before its slices."""
        row_count = len(metrics) * (len(slices) + 1) * (len(self.dataset.systems) + len(self.pairs))
        hint = f"name one system with {format_option('baseline')}, or take fewer slices"
        limits.require_at_most(row_count, limits.MAX_COMPARISONS, "scores and differences", hint)

        # Keyed by the metric's name and by whether the row belongs to a slice.
        score_groups: defaultdict[tuple[str, bool], list[Score]] = defaultdict(list)
        difference_groups: defaultdict[tuple[str, bool], list[Difference]] = defaultdict(list)
        for index, (slice_values, items) in enumerate([({}, self.counted_items), *slices]):
            progress.set_status(
                f"Working out intervals, slice {index} of {len(slices)}" if index else "Working out intervals"
            )
            scores, differences = self.estimate_slice(list(metrics.values()), items, slice_values)
            for score in scores:
                score_groups[score.metric, bool(slice_values)].append(score)
            for difference in differences:
                difference_groups[difference.metric, bool(slice_values)].append(difference)

        all_scores, all_differences = [], []
        for name, metric in metrics.items():
            differences = self.adjust_overall_differences(difference_groups[name, False])
            scores, differences = self._add_sensitivity_results(metric, score_groups[name, False], differences)
            all_scores += scores + score_groups[name, True]
            all_differences += differences + _adjust_p_values(difference_groups[name, True], self.study.level)
        return all_scores, all_differences

    def estimate_slice(
        self, metrics: Sequence[Statistic], items: Ints, slice_values: Slice
    ) -> tuple[list[Score], list[Difference]]:
        """Return the scores and unadjusted differences on `items`, with intervals by the study's method."""
        systems = range(len(self.dataset.systems))
        estimands = drop_empty_slices(
            [Estimand(metric, (system,), items, slice_values) for metric in metrics for system in systems]
        )
        score_count = len(estimands)
        rows: list[Score | Difference] = [self.estimator.estimate_score(estimand) for estimand in estimands]
        for metric in metrics:
            for estimand, difference in self.estimate_differences(metric, items, slice_values):
                estimands.append(estimand)
                rows.append(difference)
        # A single call lets the bootstrap share its resamples between the rows.
        rows = self.estimator.interval_method.apply_to_rows(estimands, rows)
        return cast(list[Score], rows[:score_count]), cast(list[Difference], rows[score_count:])

    def estimate_differences(
        self, metric: Statistic, items: Ints, slice_values: Slice
    ) -> list[tuple[Estimand, Difference]]:
        """Return each pair's estimand and its difference on `items`, with the default interval."""
        estimands = drop_empty_slices([Estimand(metric, pair, items, slice_values) for pair in self.pairs])
        return [(estimand, self.estimator.estimate_difference(estimand)) for estimand in estimands]

    def adjust_overall_differences(self, differences: list[Difference]) -> list[Difference]:
        """Return one metric's overall differences, adjusted as one family of comparisons."""
        return _adjust_p_values(differences, self.study.level)

    def _add_sensitivity_results(
        self, metric: Statistic, scores: list[Score], differences: list[Difference]
    ) -> tuple[list[Score], list[Difference]]:
        """Return the overall rows, with their estimates under worst-case imputation where that matters."""
        info = metric.info
        missing_proportions = {score.system: 1 - score.completeness for score in scores}
        if self.study.missing != "check" or info.scale is None or not any(missing_proportions.values()):
            return scores, differences
        imputed_metric = metric.impute_worst_case(info.better or "higher")
        if imputed_metric is None:
            return scores, differences

        worst_value = 0 if metric.labels else info.scale[1 if info.better == "lower" else 0]
        imputed_scores, imputed_differences = self.estimate_slice([imputed_metric], self.counted_items, {})
        scores = [
            add_sensitivity_result(score, imputed, worst_value, missing_proportions[score.system])
            for score, imputed in zip(scores, imputed_scores, strict=True)
        ]
        annotated_differences = []
        for row, imputed in zip(differences, self.adjust_overall_differences(imputed_differences), strict=True):
            missing_proportion = max(
                missing_proportions[row.baseline],
                missing_proportions[row.candidate],
                row.missing / (imputed.expected or 1),
            )
            annotated_differences.append(add_sensitivity_result(row, imputed, worst_value, missing_proportion))
        return scores, annotated_differences


def drop_empty_slices(estimands: Sequence[Estimand]) -> list[Estimand]:
    """Return the overall estimands, and those on a slice that has expected items."""
    return [estimand for estimand in estimands if not estimand.slice or len(estimand.get_expected_items())]


def _adjust_p_values(family: Sequence[Difference], confidence_level: float) -> list[Difference]:
    """Return the rows with `p_adjusted` and `significant` set by Holm's method."""
    adjusted_p_values = adjust_holm(np.array([row.p_value for row in family], float)).tolist()
    return [
        replace(
            row,
            p_adjusted=get_finite_or_none(p_value),
            significant=None if row.significant is None else bool(p_value < 1 - confidence_level),
        )
        for row, p_value in zip(family, adjusted_p_values, strict=True)
    ]
