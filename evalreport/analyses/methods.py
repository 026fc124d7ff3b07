"""The statistical methods that differ between versions of the bundle format.

`Methods` implements the current format, and the pipeline receives an instance as an argument. To change a method so
that published results would differ, call it through this class and keep its previous implementation in a subclass in
`evalreport.bundles.legacy_methods`.
"""

from collections.abc import Mapping, Sequence

from evalreport.estimation.estimator import Estimator
from evalreport.gate.quantile_direction import check_quantile_directions
from evalreport.gate.rules import require_plausible_ratios
from evalreport.metrics.reading import read_metrics
from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset, align_dataset
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.preprocessing.diagnostics import Diagnostic, Diagnostics, UnresolvedSetting
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.schema.findings import Difference, Outcome, Score
from evalreport.schema.messages import Message
from evalreport.stats.types import Ints
from evalreport.study.model import Rule, Study
lazy from evalreport.estimation.change_point import SeriesFindings, Slices, analyze_series
lazy from evalreport.estimation.ranks import rank_systems
lazy from evalreport.gate.assumptions.other_candidates import check_other_candidates
lazy from evalreport.gate.assumptions.provisional_verdict import ProvisionalVerdict
lazy from evalreport.gate.recommendations import recommend_rerun
lazy from evalreport.gate.reference_run import build_reference_evaluation
lazy from evalreport.gate.rule_evaluation import RuleEvaluation
lazy from evalreport.gate.validity_checks import ValidityCheck, get_validity_checks
lazy from evalreport.planning.pilot import ObservedPilot


class Methods:
    def align_dataset(self, study: Study, inputs: LoadedInputs) -> AlignedDataset:
        """Return the rows by system, item and repeat, which determines the responses that are expected."""
        return align_dataset(study, inputs)

    def read_metrics(
        self, study: Study, dataset: AlignedDataset, attributes: CaseAttributes
    ) -> tuple[dict[str, Statistic], list[Diagnostic]]:
        """Return each metric's statistic, which determines its estimates and intervals, and the diagnostics."""
        return read_metrics(study, dataset, attributes)

    def has_blocking_settings(self, rule_diagnostics: Sequence[Diagnostic]) -> bool:
        """Return whether the rules need a setting that is unresolved."""
        return any(isinstance(diagnostic, UnresolvedSetting) for diagnostic in rule_diagnostics)

    def validate_limits(self, rules: Sequence[Rule]) -> None:
        """Raise `InputError` if a limit is probably a mistake."""
        require_plausible_ratios(rules)

    def require_resolved_settings(self, diagnostics: Diagnostics, for_verdict: bool) -> None:
        """Raise `InputError` if the results need a setting that is unresolved."""
        diagnostics.require_resolved(for_verdict=for_verdict)

    def build_slices(self, attributes: CaseAttributes, by: tuple[str, ...]) -> Slices:
        """Return the slices of the columns `by`, each with its items."""
        return attributes.build_slices(by)

    def get_estimator_class(self) -> type[Estimator]:
        """Return the class that computes scores, differences and the evidence for grades."""
        return Estimator

    def analyze_series(
        self,
        dataset: AlignedDataset,
        metrics: Mapping[str, Statistic],
        differences: Sequence[Difference],
        slices: Slices,
    ) -> SeriesFindings:
        """Return the change points of a trend, the cases that changed there, and each case's history."""
        return analyze_series(dataset, metrics, differences, slices)

    def rank_systems(
        self, metric: Statistic, items: Ints, scores: Sequence[Score], differences: Sequence[Difference]
    ) -> dict[str, int]:
        """Return the rank of each system of a leaderboard, given the metric's overall rows."""
        return rank_systems(metric, items, scores, differences)

    def check_quantile_directions(
        self, rules: Sequence[Rule], metrics: Mapping[str, Statistic]
    ) -> list[UnresolvedSetting]:
        """Return a question for each rule on a quantile that limits only the best cases."""
        return list(check_quantile_directions(rules, metrics))

    def check_other_candidates(
        self, study: Study, dataset: AlignedDataset, run_count: int, verdict: ProvisionalVerdict
    ) -> list[UnresolvedSetting]:
        """Return a question if the candidate would not ship as the best of the runs in the inputs."""
        return list(check_other_candidates(study, dataset, run_count, verdict))

    def build_reference_evaluation(self, evaluation: RuleEvaluation) -> RuleEvaluation | None:
        """Return the same rule against a trend's reference run, or None if that does not apply."""
        return build_reference_evaluation(evaluation)

    def get_rule_evaluation_class(self) -> type[RuleEvaluation]:
        """Return the class that compares a rule's confidence limits with its limit."""
        return RuleEvaluation

    def get_validity_checks(self, outcome: Outcome) -> Sequence[ValidityCheck]:
        """Return the checks that can make a pass or a fail inconclusive."""
        return get_validity_checks(outcome)

    def recommend_rerun(self, evaluation: RuleEvaluation) -> Message | None:
        """Return advice to rerun missing responses, which takes precedence over advice on sample size, or None."""
        return recommend_rerun(evaluation)

    def get_pilot_class(self) -> type[ObservedPilot]:
        """Return the class that computes power from the observed cases."""
        return ObservedPilot


CURRENT_METHODS = Methods()
