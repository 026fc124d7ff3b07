"""Forest plots of a metric's scores and differences, of rules, and of rankings."""

from collections.abc import Callable, Mapping, Sequence
from math import inf

from evalreport.numerals import format_filter
from evalreport.render.charts.chart import Chart
from evalreport.render.charts.drawing import BLUE, GREY, TEXT_COLOUR, LegendEntry
from evalreport.render.charts.encoding import (
    build_chart_with_legend,
    build_estimate_row,
    build_limit,
    build_rule_row,
    format_rule_label,
    format_rule_name,
    format_sample_size,
    get_metric_notation,
    is_score_rule,
)
from evalreport.render.charts.rows import Guides, IntervalRow, Limit, Panel, build_interval_chart
from evalreport.render.view import FindingsView, format_rank_range
from evalreport.schema.findings import Difference, RuleResult, Score

MAX_SLICES = 24


def build_forest_plot(
    view: FindingsView,
    metric: str,
    limit: float | None = None,
    slice_scores: Sequence[Score] = (),
    include_scores: bool = True,
) -> Chart:
    """Return a panel of the systems' scores above a panel of their differences, if the study has one.

    `limit` replaces the rules' limits on the differences, and `slice_scores` replaces the overall scores.
    With `include_scores=False`, the scores are drawn only if there is no panel of differences.
    """
    difference_panel = None
    if build_panel := _DIFFERENCE_PANEL_BUILDERS.get(view.findings.kind):
        difference_panel = build_panel(view, metric, _build_difference_guides(view, metric, limit))
    panels = []
    if include_scores or difference_panel is None:
        panels.append(build_score_panel(view, metric, slice_scores, include_slices=len(view.findings.systems) == 1))
    if difference_panel is not None:
        panels.append(difference_panel)
    return build_chart_with_legend(view, "Forest plot", panels)


def build_score_panel(
    view: FindingsView, metric: str, slice_scores: Sequence[Score] = (), include_slices: bool = False
) -> Panel:
    """Return a row for each system's overall score, or for each of `slice_scores`, then optionally for each slice."""
    title = view.format_metric_name(metric)
    if slice_scores:
        title += f", where {format_filter(slice_scores[0].slice)}"
    rows = [
        _build_row_with_sample_size(view, score, score.system)._replace(is_system=True)
        for score in slice_scores or view.get_scores(metric)
    ]
    if include_slices:
        slice_rows, title_suffix = _build_slice_rows(view, view.get_slice_scores(metric))
        rows += slice_rows
        title += title_suffix
    rules = _get_score_rules(view, metric)
    rows += _build_extra_rule_rows(view, rules)
    guides = Guides(None, _build_shared_limits(view, rules))
    return Panel(title, rows, guides, view.metrics[metric].scale, get_metric_notation(view, metric))


def _build_pair_panel(view: FindingsView, metric: str, guides: Guides) -> Panel:
    """Return the candidate's difference from the baseline, overall and by slice."""
    rows = [
        _build_row_with_sample_size(view, difference, "all cases")._replace(bold=True)
        for difference in view.get_differences(metric)
    ]
    slice_rows, title_suffix = _build_slice_rows(view, view.get_slice_differences(metric))
    rows += slice_rows + _build_extra_rule_rows(view, _get_difference_rules(view, metric))
    title = f"{view.format_metric_name(metric)}: {view.findings.candidate} minus {view.findings.baseline}{title_suffix}"
    return Panel(title, rows, guides, notation=get_metric_notation(view, metric, is_difference=True))


def _build_baseline_panel(view: FindingsView, metric: str, guides: Guides) -> Panel | None:
    """Return each system's difference from the baseline in rank order, or None without a baseline."""
    if not view.findings.baseline:
        return None
    systems = [score.system for score in view.get_scores(metric)]
    differences = sorted(view.get_differences(metric), key=lambda difference: systems.index(difference.candidate))
    rows = [
        build_estimate_row(view, difference, difference.candidate)._replace(is_system=True)
        for difference in differences
    ]
    title = f"{view.format_metric_name(metric)}: each minus {view.findings.baseline}"
    return Panel(title, rows, guides, notation=get_metric_notation(view, metric, is_difference=True))


# Keyed by the kind of study. The forest plot of any other kind shows scores only.
_DIFFERENCE_PANEL_BUILDERS: dict[str, Callable[[FindingsView, str, Guides], Panel | None]] = {
    "compare": _build_pair_panel,
    "leaderboard": _build_baseline_panel,
}


def _build_difference_guides(view: FindingsView, metric: str, limit: float | None) -> Guides:
    if limit is None:
        return Guides(0, _build_shared_limits(view, _get_difference_rules(view, metric)))
    notation = get_metric_notation(view, metric, is_difference=True)
    return Guides(0, [Limit(limit, f"limit {notation.format_value(limit)}")])


def _get_score_rules(view: FindingsView, metric: str) -> list[RuleResult]:
    return [rule for rule in view.get_limit_rules(metric) if is_score_rule(rule)]


def _get_difference_rules(view: FindingsView, metric: str) -> list[RuleResult]:
    return [rule for rule in view.get_limit_rules(metric) if rule.paired]


def _build_shared_limits(view: FindingsView, rules: Sequence[RuleResult]) -> list[Limit]:
    return list(dict.fromkeys(build_limit(view, rule, on_shared_axis=True) for rule in rules))


def _build_row_with_sample_size(view: FindingsView, result: Score | Difference, label: str) -> IntervalRow:
    return build_estimate_row(view, result, label)._replace(detail=format_sample_size(result))


def _build_slice_rows(view: FindingsView, results: Sequence[Score | Difference]) -> tuple[list[IntervalRow], str]:
    """Return rows for at most `MAX_SLICES` slices, and a suffix for the panel's title if any are omitted.

    The slices with the smallest p-values, or with the worst scores, are selected.
    """

    def get_sort_key(result: Score | Difference) -> float:
        if isinstance(result, Difference):
            return 1 if result.p_value is None else result.p_value
        return inf if result.estimate is None else view.get_direction_sign(result.metric) * result.estimate

    title_suffix = ""
    if len(results) > MAX_SLICES:
        if isinstance(results[0], Difference):
            criterion = "clearest change"
        else:
            criterion = "lowest score" if view.get_direction_sign(results[0].metric) > 0 else "highest score"
        title_suffix = f" (the {MAX_SLICES} of {len(results):,} slices with the {criterion})"
        results = sorted(results, key=get_sort_key)[:MAX_SLICES]
    return [_build_row_with_sample_size(view, result, format_filter(result.slice)) for result in results], title_suffix


def _build_extra_rule_rows(view: FindingsView, rules: Sequence[RuleResult]) -> list[IntervalRow]:
    """Return a row for each rule whose interval differs from every reported one.

    Without it the plot could mislead: a bootstrap interval can clear a limit that the rule's interval does not.
    """
    overall_scores = [score for score in view.findings.scores if not score.slice]
    rows = []
    for rule in rules:
        results: Sequence[Score | Difference] = view.findings.differences if rule.paired else overall_scores
        intervals = [(result.metric, result.estimate, result.low, result.high) for result in results]
        if (rule.metric, rule.estimate, rule.low, rule.high) not in intervals:
            row = build_rule_row(view, rule, format_rule_label(rule, "the rule"))
            rows.append(row._replace(guides=None, detail=format_sample_size(rule)))
    return rows


def build_rules_chart(view: FindingsView, rules: Sequence[RuleResult]) -> Chart | None:
    """Return a row for each rule that has a limit, each on an independent scale, or None if no rule has one."""
    rows = [build_rule_row(view, rule, format_rule_name(view, rule)) for rule in rules if rule.limit is not None]
    if not rows:
        return None
    return build_chart_with_legend(view.rule_view, "Rules", [Panel("Each rule against its limit", rows)])


def build_ranked_chart(view: FindingsView, metric: str) -> Chart | None:
    """Return the systems' scores in rank order, or None if the study has no ranks for `metric`."""
    ranks = {rank.system: rank for rank in view.get_ranks(metric)}
    if not ranks:
        return None
    rows = []
    rank_ranges = {}
    for score in view.get_scores(metric):
        rank = ranks.get(score.system)
        row = build_estimate_row(view, score, score.system)
        detail = f"{score.missing:,} missing" if score.missing else ""
        rows.append(row._replace(detail=detail, note="", rank_label=str(rank.rank) if rank else ""))
        # With a baseline, the other pairs are not compared, so the ranks have no confidence limits.
        if rank and not view.findings.baseline:
            rank_ranges[score.system] = rank.best, rank.worst
    metric_info = view.metrics[metric]
    title = f"{view.format_metric_name(metric)}, {'lowest' if metric_info.better == 'lower' else 'highest'} first"
    guides = Guides(None, _build_shared_limits(view, _get_score_rules(view, metric)))
    panel = Panel(title, rows, guides, metric_info.scale, get_metric_notation(view, metric))
    return build_standings_chart(panel, rank_ranges, view.level_text, BLUE if metric_info.better else TEXT_COLOUR)


def build_standings_chart(
    panel: Panel, rank_ranges: Mapping[str, tuple[int, int]], level_text: str, leader_colour: str = BLUE
) -> Chart:
    """Return a ranking of the panel's rows. `rank_ranges` maps a row's label to its best and worst plausible rank."""
    leaders = [system for system, (best, _) in rank_ranges.items() if best == 1]
    rows = []
    for row in panel.rows:
        status = f"rank {format_rank_range(*rank_ranges[row.label])}" if row.label in rank_ranges else ""
        row = row._replace(status=status, is_system=True)
        rows.append(row._replace(colour=leader_colour, marker="diamond") if row.label in leaders else row)
    legend = [LegendEntry("line", GREY, f"{level_text} interval")]
    if leaders:
        legend.append(LegendEntry("diamond", leader_colour, "could be first" if len(leaders) > 1 else "first"))
    note = ""
    if any(best != worst for best, worst in rank_ranges.values()):
        note = "A range of ranks holds the places that the data do not rule out."
    return build_interval_chart(f"Ranking, with {level_text} intervals.", [panel._replace(rows=rows)], legend, note)
