"""Reads a study's runs into metrics on an aligned dataset, and collects the diagnostics of every step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from evalreport.analyses.assumptions import check_assumptions
from evalreport.analyses.methods import CURRENT_METHODS, Methods
from evalreport.estimation.estimand import filter_counted_items
from evalreport.estimation.estimator import Estimator
from evalreport.estimation.interval_methods import INTERVAL_METHODS
from evalreport.gate.rules import (
    check_rule_directions,
    collect_rules,
    convert_to_metric_units,
)
from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.preprocessing.diagnostics import Diagnostic, Diagnostics, SuggestedOption, UnresolvedSetting
from evalreport.preprocessing.duplicate_inputs import reject_duplicate_repeats, reject_self_comparison
from evalreport.preprocessing.log_checks import check_logs
from evalreport.preprocessing.roles import resolve_reference_run, resolve_run_names
from evalreport.preprocessing.systems import LoadedInputs, load_inputs
from evalreport.schema.findings import ResolvedSetting
from evalreport.schema.messages import Note
from evalreport.schema.selection import Selection
from evalreport.stats.types import Ints
from evalreport.study.model import NO_COLUMN, Rule, Study
from evalreport.utils import progress
from evalreport.utils.errors import InputError, format_list, format_option
lazy from evalreport.analyses.selection import describe_declared_selection, require_selection_options, select_candidate
lazy from evalreport.gate.assumptions.provisional_verdict import ProvisionalVerdict


@dataclass(frozen=True)
class PreparedStudy:
    study: Study
    """The study, with its cluster column resolved."""
    dataset: AlignedDataset
    attributes: CaseAttributes
    counted_items: Ints
    """The items that enter estimates: all except those run ahead of a budget's sampling order."""
    estimator: Estimator
    metrics: dict[str, Statistic]
    rules: list[Rule]
    """The rules in metric units. Empty while a setting that they need is unresolved."""
    diagnostics: Diagnostics
    methods: Methods
    selection: Selection | None


def prepare_study(study: Study, with_rules: bool, methods: Methods = CURRENT_METHODS) -> PreparedStudy:
    """Return the study's data. Unresolved settings are collected, not raised, so that one error can list them all."""
    if study.votes:
        raise InputError("votes give ratings, not a verdict; to gate, score each case as win, tie or loss")
    _require_compatible_options(study)
    if study.objective or (study.candidate_count or 1) > 1:
        require_selection_options(study)
    if not with_rules:
        study = replace(study, objective=None, candidate_count=None)
    inputs = load_inputs(study)
    reject_duplicate_repeats(inputs)
    study = replace(study, deterministic=resolve_run_names(study.deterministic, "deterministic", inputs.systems))
    study = replace(study, reference_run=resolve_reference_run(study, inputs.systems))
    study, cluster_diagnostics = resolve_cluster_column(study, inputs)
    progress.set_status("Pairing the cases")
    dataset = methods.align_dataset(study, inputs)
    attributes = CaseAttributes(study, dataset)
    metrics, metric_diagnostics = methods.read_metrics(study, dataset, attributes)
    for column in study.show:
        dataset.table.require_column(column, format_option("show"))
    diagnostics = [*cluster_diagnostics, *dataset.diagnostics, *metric_diagnostics]

    selection = None
    if study.objective:
        study, dataset, selection, selection_diagnostics = select_candidate(
            study, dataset, attributes, metrics, methods
        )
        diagnostics += selection_diagnostics

    declared_rules: list[Rule] = []
    rules: list[Rule] = []
    rule_diagnostics: list[Diagnostic] = []
    if with_rules and study.has_rules:
        is_metric_unresolved = not metrics or any(
            isinstance(diagnostic, UnresolvedSetting) and diagnostic.topic == "metric"
            for diagnostic in metric_diagnostics
        )
        declared_rules, rule_diagnostics = collect_rules(study, dataset, metrics, is_metric_unresolved)
        if any(rule.paired for rule in declared_rules):
            reject_self_comparison(inputs, dataset.roles)
        if not methods.has_blocking_settings(rule_diagnostics):
            rules = [convert_to_metric_units(rule, metrics[rule.metric]) for rule in declared_rules]
            methods.validate_limits(rules)
        rule_diagnostics += check_rule_directions(rules or declared_rules, metrics)
        rule_diagnostics += methods.check_quantile_directions(declared_rules, metrics)
        diagnostics += check_logs(study, dataset, rules)

    interval_method = INTERVAL_METHODS[study.method](study, dataset, attributes.clusters)
    estimator = methods.get_estimator_class()(dataset, attributes.clusters, study.level, interval_method)
    verdict = ProvisionalVerdict(study, dataset, attributes, estimator, metrics, rules, methods) if rules else None
    diagnostics += check_assumptions(study, dataset, metrics, declared_rules, verdict, bool(cluster_diagnostics))
    if verdict and not study.objective:
        diagnostics += methods.check_other_candidates(study, dataset, len(inputs.systems), verdict)
        if (study.candidate_count or 1) > 1:
            selection = describe_declared_selection(study, dataset, attributes, metrics, rules)
    diagnostics += _drop_repeated_questions(rule_diagnostics, diagnostics)
    undirected_metrics = [name for name, metric in metrics.items() if not (metric.info.better or metric.spec.better)]
    if undirected_metrics and len(dataset.systems) > 1:
        diagnostics.append(Note.NO_DIRECTION(metrics=undirected_metrics))

    return PreparedStudy(
        study=study,
        dataset=dataset,
        attributes=attributes,
        counted_items=filter_counted_items(attributes.sampling_order, np.arange(dataset.item_count)),
        estimator=estimator,
        metrics=metrics,
        rules=rules,
        diagnostics=Diagnostics(diagnostics, len(metrics) > 1),
        methods=methods,
        selection=selection,
    )


def _drop_repeated_questions(diagnostics: Sequence[Diagnostic], earlier: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Return `diagnostics` without the questions on a setting that one of `earlier` already asks for."""
    open_settings = {(entry.topic, entry.subject) for entry in earlier if isinstance(entry, UnresolvedSetting)}
    return [
        entry
        for entry in diagnostics
        if not (isinstance(entry, UnresolvedSetting) and (entry.topic, entry.subject) in open_settings)
    ]


def _require_compatible_options(study: Study) -> None:
    if study.budget == "all" and study.cases is None:
        raise InputError(f"a budget of all cases needs their list; give {format_option('cases')}, or a number")
    if study.budget and (study.fixed_cases or study.trend):
        conflict = format_option("fixed_cases" if study.fixed_cases else "trend", True)
        raise InputError(f"a budget is for adding cases, and with {conflict} none are added; drop one of the two")
    if study.method == "percentile" and (study.budget or study.fixed_cases):
        conflict = format_option("budget") if study.budget else format_option("fixed_cases", True)
        raise InputError(f"the percentile bootstrap does not allow for {conflict}; drop {format_option('method')}")


def resolve_cluster_column(study: Study, inputs: LoadedInputs) -> tuple[Study, list[Diagnostic]]:
    """Return the study with `cluster` set to the declared column, else to the one that its logs state."""
    if study.cluster:
        column = None if study.cluster == NO_COLUMN else study.cluster
        return replace(study, cluster=column), [ResolvedSetting("cluster", "", "declared", study.cluster)]
    logs = [table.log for table in inputs.table.tables if table.log]
    columns = list(dict.fromkeys(log.cluster for log in logs if log.cluster))
    if not columns:
        return study, []
    if len(columns) == 1 and any(inputs.table.get_column(columns[0])):
        return replace(study, cluster=columns[0]), [ResolvedSetting("cluster", "", "stated", columns[0])]
    question = (
        f"The logs cluster their cases by {format_list(columns)}, which is not one column that they hold. Which is "
        "it? A cases file can add it."
    )
    options = [SuggestedOption("cluster", name) for name in (*columns, NO_COLUMN)]
    return study, [UnresolvedSetting("cluster", "", question, options, "verdict")]
