"""The methods that produced each bundle format, so that a bundle verifies in every later version.

The class for a format derives from the class for the next one, and overrides only what that next format changed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from evalreport.analyses.methods import CURRENT_METHODS, Methods
from evalreport.bundles.format2_corrected import convert_to_format2
from evalreport.bundles.format2_inference import (
    Format2Pilot,
    Format2RuleEvaluation,
    check_rare_labels_in_study,
    rank_by_unpaired_scores,
    restore_format2_formula,
)
from evalreport.bundles.legacy_change_point import analyze_format_2_series
from evalreport.estimation.change_point import SeriesFindings, Slices
from evalreport.estimation.estimand import Estimand
from evalreport.estimation.estimator import Estimator
from evalreport.gate.assumptions.provisional_verdict import ProvisionalVerdict
from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.gate.validity_checks import (
    ValidityCheck,
    check_fail_with_missing_responses,
    check_rare_labels,
    check_unsampled_labels,
)
from evalreport.metrics.statistic import Statistic
from evalreport.planning.pilot import ObservedPilot
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.preprocessing.diagnostics import Diagnostic, Diagnostics, UnresolvedSetting
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.schema.findings import Difference, Outcome, Score, Unit
from evalreport.stats.power import PowerFunction
from evalreport.stats.types import Ints
from evalreport.study.model import Rule, Study


class Format1Estimator(Estimator):
    def select_informative_items(self, estimand: Estimand, items: Ints) -> Ints:
        """Return all `items`: grades counted every answered case."""
        return items

    def can_pair_shared_items(self, shared_count: int, before_count: int, after_count: int) -> bool:
        """Return False: runs with different cases were always compared unpaired."""
        return False


class Format1RuleEvaluation(Format2RuleEvaluation):
    @cached_property
    def decision_limits(self) -> tuple[float | None, float | None]:
        """The row's confidence limits: there was no safe bound."""
        return self.row.low, self.row.high


class Format1Pilot(Format2Pilot):
    def count_sampling_units(self, clusters: Ints | None) -> tuple[Unit, int]:
        """Return the number of cases: sizes were never counted in clusters."""
        return "case", self.case_count

    def build_pass_power_function(self, level: float, centered: bool = False) -> PowerFunction | None:
        return self.build_power_function(level, self.sign, use_safe_bound=False, centered=centered)


class Format2Methods(Methods):
    """The methods of format 2, where format 3 changed them."""

    def check_other_candidates(
        self, study: Study, dataset: AlignedDataset, run_count: int, verdict: ProvisionalVerdict
    ) -> list[UnresolvedSetting]:
        """Return no question: the number of candidates was not asked for."""
        return []

    def validate_limits(self, rules: Sequence[Rule]) -> None:
        """Do nothing: any positive ratio was accepted."""

    def read_metrics(
        self, study: Study, dataset: AlignedDataset, attributes: CaseAttributes
    ) -> tuple[dict[str, Statistic], list[Diagnostic]]:
        metrics, diagnostics = super().read_metrics(study, dataset, attributes)
        for metric in metrics.values():
            restore_format2_formula(metric)
        return {name: convert_to_format2(metric) for name, metric in metrics.items()}, diagnostics

    def rank_systems(
        self, metric: Statistic, items: Ints, scores: Sequence[Score], differences: Sequence[Difference]
    ) -> dict[str, int]:
        return rank_by_unpaired_scores(metric, scores)

    def check_quantile_directions(
        self, rules: Sequence[Rule], metrics: Mapping[str, Statistic]
    ) -> list[UnresolvedSetting]:
        """Return no question: a rule could limit either tail."""
        return []

    def build_reference_evaluation(self, evaluation: RuleEvaluation) -> None:
        """Return None: a rule compared a trend's candidate only with its baseline."""

    def get_rule_evaluation_class(self) -> type[RuleEvaluation]:
        return Format2RuleEvaluation

    def get_validity_checks(self, outcome: Outcome) -> Sequence[ValidityCheck]:
        checks = [check for check in super().get_validity_checks(outcome) if check is not check_unsampled_labels]
        return [check_rare_labels_in_study if check is check_rare_labels else check for check in checks]

    def get_pilot_class(self) -> type[ObservedPilot]:
        return Format2Pilot

    def align_dataset(self, study: Study, inputs: LoadedInputs) -> AlignedDataset:
        """Return a dataset in which every case expects every repeat, and a failed row has no cost."""
        return replace(super().align_dataset(study, inputs), expected_repeats=None, counts_failed_costs=False)

    def build_slices(self, attributes: CaseAttributes, by: tuple[str, ...]) -> Slices:
        """Return a slice for each distinct text: numbers were not binned, and lists were not split into tags."""
        return attributes.build_slices(by, group_values=False)

    def analyze_series(
        self,
        dataset: AlignedDataset,
        metrics: Mapping[str, Statistic],
        differences: Sequence[Difference],
        slices: Slices,
    ) -> SeriesFindings:
        """Return at most one change point for each metric, and no segments or case histories."""
        return analyze_format_2_series(dataset, metrics, differences)


class Format1Methods(Format2Methods):
    def read_metrics(
        self, study: Study, dataset: AlignedDataset, attributes: CaseAttributes
    ) -> tuple[dict[str, Statistic], list[Diagnostic]]:
        """Return metrics whose difference intervals use the whole scale instead of the observed range."""
        metrics, diagnostics = super().read_metrics(study, dataset, attributes)
        return {name: metric.with_options(use_observed_range=False) for name, metric in metrics.items()}, diagnostics

    def has_blocking_settings(self, rule_diagnostics: Sequence[Diagnostic]) -> bool:
        """Return False: unresolved settings took default values."""
        return False

    def require_resolved_settings(self, diagnostics: Diagnostics, for_verdict: bool) -> None:
        """Do nothing: unresolved settings took default values."""

    def get_estimator_class(self) -> type[Estimator]:
        return Format1Estimator

    def analyze_series(
        self,
        dataset: AlignedDataset,
        metrics: Mapping[str, Statistic],
        differences: Sequence[Difference],
        slices: Slices,
    ) -> SeriesFindings:
        """Return no findings: there was no change point detection."""
        return SeriesFindings()

    def get_rule_evaluation_class(self) -> type[RuleEvaluation]:
        return Format1RuleEvaluation

    def get_validity_checks(self, outcome: Outcome) -> Sequence[ValidityCheck]:
        added_in_format_2 = (check_fail_with_missing_responses, check_rare_labels_in_study)
        return [check for check in super().get_validity_checks(outcome) if check not in added_in_format_2]

    def recommend_rerun(self, evaluation: RuleEvaluation) -> None:
        """Return None: an inconclusive interval always led to advice on sample size."""

    def get_pilot_class(self) -> type[ObservedPilot]:
        return Format1Pilot


METHODS_BY_FORMAT: dict[int, Methods] = {1: Format1Methods(), 2: Format2Methods(), 3: CURRENT_METHODS}
