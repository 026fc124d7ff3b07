"""The sections of a leaderboard: three or more systems, ranked."""

from itertools import pairwise
from typing import override

from evalreport.numerals import format_count
from evalreport.render.document import PageContext, Parts, SummaryBlock, create_collapsible
from evalreport.render.records import convert_to_record
from evalreport.render.sections.base import StudySections
from evalreport.render.sections.difference_tables import build_pair_table
from evalreport.render.sections.explanations import explain_p_values
from evalreport.render.sections.score_tables import build_row_notes, build_score_cells, build_score_headers
from evalreport.render.table import Table, TableRow
from evalreport.render.view import FindingsView, filter_significant, format_rank_range
from evalreport.schema.findings import MetricInfo
from evalreport.utils.errors import format_list

_MAX_PAIRS = 36
_MAX_TOTAL_NAME_LENGTH = 80


class LeaderboardSections(StudySections):
    default_chart = "ranked"
    needs_full_width = True

    @override
    def summarize_metric(self, info: MetricInfo) -> SummaryBlock:
        view = self.view
        ranks = view.get_ranks(info.name)
        if not ranks:
            return super().summarize_metric(info)
        leader = view.get_scores(info.name)[0]
        position = "first" if info.better else "highest"
        if sum(rank.rank == 1 for rank in ranks) > 1:
            position = f"joint {position}"
        prefix = f"{leader.system} is {position} of {len(self.findings.systems)} at "
        if self.findings.baseline:
            suffix = _describe_baseline_comparisons(view, info.name)
        else:
            suffix = _describe_leader_ties(view, info.name, leader.system)
        if any(row.significant and row.sample_only for row in view.get_differences(info.name)):
            prefix = prefix.removesuffix("at ") + "on these cases, at "
        sign = view.get_direction_sign(info.name)
        estimates = [sign * row.estimate for row in view.get_scores(info.name) if row.estimate is not None]
        if estimates != sorted(estimates, reverse=True) and any(row.missing for row in view.get_scores(info.name)):
            suffix += "; some systems lack cases, so ranks compare each pair on the cases that both scored"
        return SummaryBlock(
            full_text=prefix + view.format_inline_estimate(leader) + suffix,
            headline=prefix + view.format_estimate(leader) + suffix,
        )

    @override
    def build_overview(self, page: PageContext) -> Parts:
        return self.build_metric_overview(page, self.view.primary_metric.name)

    @override
    def build_metric_overview(self, page: PageContext, metric: str) -> Parts:
        differences = self.view.get_differences(metric)
        yield page.build_chart("ranked", metric)
        yield create_collapsible(
            "As a table: each score with its cases and evidence", _build_ranking_table(self.view, metric)
        )
        yield create_collapsible(
            f"Pair by pair: {len(filter_significant(differences)):,} of {len(differences):,} are told apart",
            page.build_chart("slices" if self.findings.baseline else "ties", metric),
            _build_pairwise_table(self.view, metric),
            self.build_p_value_note(page),
        )

    @override
    def build_extra_charts(self, page: PageContext) -> Parts:
        yield page.build_chart("cost")

    @override
    def explain_p_values(self) -> str:
        # The pairs are multiple comparisons even without slices.
        return explain_p_values(with_holm=True)

    @override
    def build_overview_tables(self, all_pairs: bool = False) -> list[Table]:
        tables = []
        for metric in self.view.metrics:
            tables.append(_build_ranking_table(self.view, metric))
            tables.append(_build_pairwise_table(self.view, metric, all_pairs))
        return tables


def _describe_baseline_comparisons(view: FindingsView, metric: str) -> str:
    """Return a clause that counts the systems that are better than, worse than and tied with the baseline."""
    flags = [view.get_flag(row) for row in view.get_differences(metric)]
    better_label, worse_label = view.get_direction_labels(metric)
    return (
        f"; against {view.findings.baseline}, {flags.count(better_label)} {better_label}, "
        f"{flags.count(worse_label)} {worse_label} and {flags.count('')} not told apart"
    )


def _describe_leader_ties(view: FindingsView, metric: str, leader: str) -> str:
    """Return a clause about the systems that do not differ significantly from `leader`."""
    tied_pairs = {
        frozenset((row.baseline, row.candidate)) for row in view.get_differences(metric) if not row.significant
    }
    tied_systems = [row.system for row in view.get_scores(metric) if frozenset((leader, row.system)) in tied_pairs]
    if not tied_systems:
        return ", and is told apart from every other"
    if len(tied_systems) == 1 or sum(map(len, tied_systems)) < _MAX_TOTAL_NAME_LENGTH:
        return f", but cannot be told apart from {format_list(tied_systems, 3)}"
    return f", but cannot be told apart from {format_count(len(tied_systems), 'other')}"


def _build_ranking_table(view: FindingsView, metric: str) -> Table:
    ranks = {rank.system: rank for rank in view.get_ranks(metric)}
    scores = view.get_scores(metric)
    has_direction = bool(view.metrics[metric].better)
    # With a baseline the other pairs are not compared, so there are no rank ranges.
    with_rank_ranges = not view.findings.baseline
    rows = []
    for score in scores:
        rank = ranks.get(score.system)
        is_best = has_direction and rank is not None and rank.best == 1
        cells = [str(rank.rank) if rank else "", score.system, *build_score_cells(view, score, is_best)]
        record = convert_to_record(score, rank=rank.rank if rank else None)
        if with_rank_ranges:
            cells.append(format_rank_range(rank.best, rank.worst) if rank else "")
            record["best_rank"] = rank.best if rank else None
            record["worst_rank"] = rank.worst if rank else None
        rows.append(TableRow(cells, record=record))
    headers = ["Rank", "System", *build_score_headers(view)]
    if with_rank_ranges:
        headers.append("Plausible ranks")
    notes = build_row_notes(view, ((score.system, score) for score in scores))
    return Table(view.format_metric_name(metric), headers, rows, text_columns=2, notes=notes, name="scores")


def _build_pairwise_table(view: FindingsView, metric: str, all_pairs: bool = False) -> Table:
    """Return the differences between systems. Beyond `_MAX_PAIRS`, only adjacent ranks, unless `all_pairs`."""
    differences = view.get_differences(metric)
    caption = "Each pair on its common cases"
    if view.findings.baseline:
        caption = f"Each system minus {view.findings.baseline}"
    elif len(differences) > _MAX_PAIRS and not all_pairs:
        caption = f"Neighbours in rank (the JSON holds all {len(differences):,} pairs)"
        difference_by_pair = {frozenset((row.baseline, row.candidate)): row for row in differences}
        systems = [score.system for score in view.get_scores(metric)]
        differences = [difference_by_pair[frozenset(pair)] for pair in pairwise(systems)]
    return build_pair_table(view, metric, caption, differences)
