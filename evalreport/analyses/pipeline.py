"""The pipeline from a study to its findings. Everything specific to a kind of study is in that kind's class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import UNSET, structs

from evalreport.analyses.base import Purpose, RunAnalysis
from evalreport.analyses.discovery import SliceDiscovery
from evalreport.analyses.methods import CURRENT_METHODS, Methods
from evalreport.analyses.preparation import PreparedStudy, prepare_study
from evalreport.analyses.registry import find_standalone_analysis, select_run_analysis
from evalreport.analyses.repeats import add_repeat_handling, list_sampling_advice
from evalreport.estimation.breakdowns import build_confusion_matrix, find_changed_cases, summarize_repeats
from evalreport.estimation.estimand import Estimand, filter_counted_items
from evalreport.estimation.grading import grade_score
from evalreport.metrics.accounting import build_exclusion_notes, count_records
from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.preprocessing.diagnostics import UnresolvedSettingsError
from evalreport.preprocessing.rare_names import redact_notes, redact_settings
from evalreport.schema.budget import Budget
from evalreport.schema.findings import Findings, Input, Plan
from evalreport.schema.messages import Heading, Message, RuleMessage
from evalreport.stats.types import POWER
from evalreport.study.model import Rule, Study
from evalreport.utils.errors import InputError, format_option
from evalreport.utils.grouping import group_by_key
lazy from evalreport.analyses.follow_up_questions import add_follow_up_questions
lazy from evalreport.estimation.slice_contrasts import compute_slice_contrasts
lazy from evalreport.gate.candidate_count import adjust_evaluation
lazy from evalreport.gate.decision import decide_release
lazy from evalreport.gate.rule_evaluation import RuleEvaluation, build_rule_estimand
lazy from evalreport.planning.sample_size import compute_plan

__all__ = ["AnalyzedStudy", "Purpose", "analyze_study", "run_study"]


@dataclass(frozen=True)
class AnalyzedStudy(PreparedStudy):
    """The findings, with the per-case data that reports and bundles need."""

    findings: Findings
    run_analysis: RunAnalysis
    discovery: SliceDiscovery

    @property
    def featured_systems(self) -> tuple[int, ...]:
        """The pair, or the single system, for widgets that can show only one."""
        return self.run_analysis.select_featured_systems(self.findings)

    def compute_plans(self, power: float = POWER, sizes: Sequence[int] = (), budget: int | None = None) -> list[Plan]:
        """Return a power analysis for each rule that has a limit and an interval, with these runs as the pilot."""
        if order := self.attributes.sampling_order:
            budget = order.max_cases
        plans = []
        for evaluation in _evaluate_rules(self, [rule for rule in self.rules if not rule.is_per_case]):
            pilot = evaluation.create_pilot(self.methods.get_pilot_class())
            if plan := compute_plan(pilot, power, sizes, budget):
                plans.append(plan)
        return plans


def run_study(study: Study, purpose: Purpose, methods: Methods = CURRENT_METHODS) -> AnalyzedStudy | Findings:
    """Return the analysis of a study of any kind. A kind without per-case scores returns only its findings."""
    if analysis_class := find_standalone_analysis(study, purpose):
        if study.objective or study.candidate_count:
            option = format_option("objective" if study.objective else "candidate_count")
            raise InputError(f"{option} cannot be combined with votes, which give ratings and no verdict; drop it")
        return analysis_class().compute_findings(study)
    return analyze_study(study, purpose, methods)


def analyze_study(study: Study, purpose: Purpose, methods: Methods = CURRENT_METHODS) -> AnalyzedStudy:
    """Return the analysis of a study of runs."""
    try:
        prepared, analysis_class = _prepare_analysis(study, purpose, methods)
    except UnresolvedSettingsError as error:
        raise add_follow_up_questions(
            study, error, lambda answered: _prepare_analysis(answered, purpose, methods)
        ) from None

    run_analysis = analysis_class(prepared)
    findings = _compute_findings(prepared, run_analysis, purpose)
    searched_changes = run_analysis.compute_searched_changes(findings, {} if purpose == "plan" else prepared.metrics)
    discovery = SliceDiscovery(prepared, findings.by, searched_changes)
    findings = structs.replace(findings, **structs.asdict(discovery.search_published_columns()))
    return AnalyzedStudy(**vars(prepared), findings=findings, run_analysis=run_analysis, discovery=discovery)


def _prepare_analysis(study: Study, purpose: Purpose, methods: Methods) -> tuple[PreparedStudy, type[RunAnalysis]]:
    """Return the study's data and its kind of analysis, or raise `InputError` if a setting is invalid or unresolved."""
    with_rules = purpose not in ("score", "compare") or study.has_limits
    prepared = prepare_study(study, with_rules, methods)
    study, systems = prepared.study, prepared.dataset.systems
    analysis_class = select_run_analysis(study, purpose, len(systems))
    if len(systems) < analysis_class.min_system_count:
        raise InputError(
            f"{systems[0]} is the only system; add another run, name the column of systems with "
            f"{format_option('system')}, or say {format_option('wide', True)} if each has a column"
        )
    if purpose != "score" or study.by:
        prepared = replace(prepared, metrics=_drop_total_only_metrics(study, prepared.dataset, prepared.metrics))
    if purpose in ("decide", "verdict", "plan") and not study.has_rules:
        raise InputError(f"there is no rule to go by; give {format_option('limit', -0.03)}, or rules: in a study")
    methods.require_resolved_settings(prepared.diagnostics, for_verdict=with_rules and study.has_rules)
    return prepared, analysis_class


def _drop_total_only_metrics(
    study: Study, dataset: AlignedDataset, metrics: Mapping[str, Statistic]
) -> dict[str, Statistic]:
    """Return `metrics` without those that a log marks as valid only in total, unless the study names them."""
    logs = [table.log for table in dataset.table.tables if table.log]
    total_only = {name for log in logs for name, log_metric in log.metrics.items() if log_metric.total_only}
    return {name: metric for name, metric in metrics.items() if name not in total_only or name in study.metric_columns}


def _evaluate_rules(prepared: PreparedStudy, rules: Sequence[Rule]) -> Iterator[RuleEvaluation]:
    study, dataset, attributes = prepared.study, prepared.dataset, prepared.attributes
    # A rule compares its runs as `decide` would, even if the caller asked only for scores.
    pairing = select_run_analysis(study, "decide", len(dataset.systems)).pairing
    for rule in rules:
        estimand = build_rule_estimand(dataset, attributes, prepared.metrics[rule.metric], rule)
        evaluation_class = prepared.methods.get_rule_evaluation_class()
        evaluation = evaluation_class(study, dataset, attributes, prepared.estimator, rule, estimand, pairing)
        yield adjust_evaluation(evaluation)


def _compute_findings(prepared: PreparedStudy, run_analysis: RunAnalysis, purpose: Purpose) -> Findings:
    study, dataset, attributes = prepared.study, prepared.dataset, prepared.attributes
    metrics, items, systems = prepared.metrics, prepared.counted_items, dataset.systems
    order = attributes.sampling_order
    primary_pair = run_analysis.get_primary_pair()
    slice_columns = study.by or _get_logged_slice_columns(dataset)
    slices = [
        (slice_values, filter_counted_items(order, slice_items))
        for slice_values, slice_items in prepared.methods.build_slices(attributes, slice_columns)
    ]

    reported_metrics = estimated_metrics = metrics
    if purpose == "verdict" and not run_analysis.verdict_needs_all_rows:
        # Estimate only the differences that could show a regression which no rule covers.
        reported_metrics = {}
        covered = {
            rule.metric for rule in prepared.rules if rule.paired and not (rule.is_per_case or rule.where or slices)
        }
        estimated_metrics = {name: metric for name, metric in metrics.items() if primary_pair and name not in covered}
    scores, differences = run_analysis.estimate_rows(estimated_metrics, slices)
    decision = None
    if prepared.rules and purpose != "plan":
        decision = decide_release(study, _evaluate_rules(prepared, prepared.rules), prepared.methods)

    score_estimands = [
        Estimand(metric, (system,), items, {}) for metric in reported_metrics.values() for system in range(len(systems))
    ]
    difference_estimands = []
    baseline = dataset.roles.baseline if study.baseline else None
    candidate = dataset.roles.candidate
    if primary_pair:
        difference_estimands = [Estimand(metric, primary_pair, items, {}) for metric in reported_metrics.values()]
        baseline, candidate = systems[primary_pair[0]], systems[primary_pair[1]]
    budget = order.budget if order else None
    input_files = dict.fromkeys(file for table in dataset.table.tables for file in table.files)
    record_counts = count_records(dataset, metrics.values(), items)
    findings = Findings(
        kind=run_analysis.kind,
        title=study.title or run_analysis.build_title(),
        about=study.about,
        inputs=[Input(*file) for file in input_files],
        systems=systems,
        baseline=baseline,
        candidate=candidate,
        method=study.method,
        level=study.level,
        seed=study.seed,
        resamples=study.resample_count,
        missing=study.missing,
        cases=dataset.count_cases(items),
        unit=Heading.UNIT(cluster=study.cluster, model=study.model, weight=study.weight),
        where=attributes.redact_where(study.where),
        by=list(slice_columns),
        frozen=_describe_frozen_cases(study, dataset, attributes),
        records=record_counts,
        notes=[
            *build_exclusion_notes(record_counts),
            *_select_notes(
                add_repeat_handling(redact_notes(study, dataset, prepared.diagnostics.notes), metrics), metrics
            ),
            *_build_budget_notes(budget),
        ],
        budget=budget,
        fixed_cases=study.fixed_cases,
        known=redact_settings(study, dataset, prepared.diagnostics.settings),
        weighting=_describe_weighting(study, metrics),
        percent=study.percent or UNSET,
        metrics=[metric.info for metric in metrics.values()],
        scores=scores,
        differences=differences,
        grades=[
            grade_score(prepared.estimator, estimand, systems[estimand.systems[0]]) for estimand in score_estimands
        ],
        decision=decision,
        selection=prepared.selection if prepared.selection and decision is not None else UNSET,
        changes=find_changed_cases(dataset, difference_estimands),
        slice_contrasts=[
            contrast
            for changes in run_analysis.compute_primary_changes(metrics if slices else {})
            for contrast in compute_slice_contrasts(changes, slices)
        ],
        attempts=max(map(len, dataset.repeat_names)),
        repeats=[summary for estimand in score_estimands if (summary := summarize_repeats(dataset, estimand))],
        confusions=[matrix for estimand in score_estimands if (matrix := build_confusion_matrix(dataset, estimand))],
    )
    findings = run_analysis.extend_findings(findings, reported_metrics)
    if findings.attempts > 1:
        advice = list_sampling_advice(prepared, reported_metrics, run_analysis.select_featured_systems(findings))
        findings = structs.replace(findings, sampling_advice=advice)
    return findings


def _get_logged_slice_columns(dataset: AlignedDataset) -> tuple[str, ...]:
    """Return the columns by which the harness logs group their results."""
    logs = [table.log for table in dataset.table.tables if table.log]
    return tuple(dict.fromkeys(column for log in logs for column in log.slices))


def _select_notes(notes: Sequence[Message], metrics: Mapping[str, Statistic]) -> list[Message]:
    """Return `notes` without those whose `only_with` parameter names a column that no metric reads."""
    columns = {None, *(metric.info.column for metric in metrics.values())}
    return [note for note in notes if note.parameters.get("only_with") in columns]


def _build_budget_notes(budget: Budget | None) -> list[Message]:
    notes = []
    if budget and not budget.dealt:
        notes.append(RuleMessage.UNRANDOMIZED_ORDER())
    if budget and budget.waiting > 0:
        notes.append(RuleMessage.OUT_OF_ORDER(count=budget.waiting))
    return notes


def _describe_weighting(study: Study, metrics: Mapping[str, Statistic]) -> Message | str:
    names_by_column = group_by_key(
        (metric.spec.balance, name) for name, metric in metrics.items() if metric.spec.balance
    )
    if not (study.weight or names_by_column):
        return ""
    # A balance column lists its metrics only if it does not apply to all of them.
    balance = {column: names if len(names) < len(metrics) else [] for column, names in names_by_column.items()}
    return Heading.WEIGHTING(weight=study.weight, balance=balance)


def _describe_frozen_cases(study: Study, dataset: AlignedDataset, attributes: CaseAttributes) -> Message | str:
    """Return a note if the study uses any of the held-out cases that its `frozen` key selects."""
    if not study.frozen:
        return ""
    is_frozen = attributes.select_items(study.frozen, "frozen")
    for column in study.frozen:
        is_frozen &= attributes.get_attribute(column, "frozen").codes >= 0
    if not is_frozen.any():
        return ""
    case_count = dataset.count_cases(np.flatnonzero(is_frozen))
    return Heading.FROZEN(cases=case_count, where=attributes.redact_where(study.frozen))
