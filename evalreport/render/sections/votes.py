"""The sections of a study that rates systems from pairwise votes, with the Bradley-Terry model."""

from collections.abc import Sequence
from itertools import groupby
from typing import override

from evalreport.numerals import fixed, format_count, format_filter, percent, span
from evalreport.render.document import Footnote, PageContext, Parts, Section, SummaryBlock, create_collapsible
from evalreport.render.escape import prevent_line_breaks
from evalreport.render.records import convert_to_record
from evalreport.render.sections.base import DetailsLoader, StudySections
from evalreport.render.sections.export_matrix import MATRIX_TABLE_NAME, build_matrix
from evalreport.render.table import Cell, Table, TableRow
from evalreport.render.view import format_rank_range
from evalreport.schema.findings import Findings
from evalreport.schema.ratings import FirstPosition, Gap, Rating, VoteSummary, WinRate
from evalreport.utils.errors import format_list, format_option
lazy from evalreport.render.charts.chart import Chart
lazy from evalreport.render.charts.forest import build_standings_chart
lazy from evalreport.render.charts.rows import IntervalRow, Panel

# Why a rating, or one of its confidence limits, is unknown.
_GAP_NOTES: dict[Gap, str] = {
    "never_lost": "never lost to or tied with the rated systems, so the votes set no upper end",
    "never_won": "never beat or tied with the rated systems, so the votes set no lower end",
    "not_linked": "no chain of wins or ties leads to or from the rated systems, so no rating",
    "one_question": "no interval, since the votes are all, or nearly all, on one question",
    "anchor": "set at 1,000, since no two systems have each won or tied against the other",
}
_UNRATED_LABELS: dict[Gap | None, str] = {"never_lost": "never lost", "never_won": "never won"}
_MAX_SLICE_TABLES = 50


class VoteSections(StudySections):
    default_chart = "ranked"
    uses_seed = False

    @property
    def _votes(self) -> VoteSummary:
        assert self.findings.votes is not None
        return self.findings.votes

    @override
    def describe_result(self) -> str:
        if self.findings.win_rates:
            return _describe_win_rate(self.findings)
        return _describe_leader(_get_overall_ratings(self.findings))

    @override
    def build_opening(self, page: PageContext) -> Parts:
        findings = self.findings
        result = self.describe_result()
        yield SummaryBlock(full_text=result, headline=result)
        if page.details:
            yield Footnote(
                "Ratings average 1,000, and a lead of 100 points wins 64% of votes. "
                f"Brackets hold the {self.view.level_text} interval: the true ratings that these votes do not rule out."
            )
        if page.show_charts:
            yield _build_ratings_chart(findings)
        yield create_collapsible("As a table: each rating with its votes", *self.build_overview_tables())
        yield Section("Slices", _build_slice_parts(findings))
        yield Section("Position", [_describe_position_bias(self._votes)])

    @override
    def describe_method(self) -> list[str]:
        findings, votes = self.findings, self._votes
        notes = ["Bradley-Terry ratings, with a tie as half a win and a mean of 1,000."]
        if votes.questions is None:
            notes.append(
                "No column names the question, so each vote counts as independent; "
                f"if several share a question, name its column with {format_option('cluster')}."
            )
        else:
            notes.append(
                f"Votes with the same {votes.question_column} are not independent: "
                f"the intervals rest on {format_count(votes.questions, 'question')}."
            )
        scope = ", within each slice" if findings.by else ""
        notes.append(f"The rank ranges hold together at {self.view.level_text}{scope}.")
        if findings.where:
            notes.append(f"Only the votes where {format_filter(findings.where)}.")
        excluded_counts = {"of a system against itself": votes.against_itself, "with no winner": votes.without_winner}
        exclusions = [f"{format_count(count, 'vote')} {reason}" for reason, count in excluded_counts.items() if count]
        if exclusions:
            notes.append(f"Left out: {' and '.join(exclusions)}.")
        return notes

    @override
    def build_overview_tables(self, all_pairs: bool = False) -> list[Table]:
        return _build_overview_tables(self.findings)

    @override
    def build_slice_tables(self, metric: str | None = None) -> list[Table]:
        return _build_slice_tables(self.findings)

    @override
    def build_named_tables(self, name: str, load_details: DetailsLoader) -> list[Table]:
        tables = [*self.build_overview_tables(), *self.build_slice_tables()]
        if self.findings.by or name == MATRIX_TABLE_NAME:
            columns = [*_group_slice_ratings(self.findings), _get_overall_ratings(self.findings)]
            matrix = build_matrix(self.view, "Bradley-Terry rating", self.system_header, columns, _build_rating_cell)
            tables.append(matrix._replace(notes=["Each column is fitted alone, so compare ratings only within one."]))
        return tables

    @override
    def build_chart(self, chart_kind: str | None, metric: str | None, load_details: DetailsLoader) -> Chart:
        if chart_kind in (None, "ranked"):
            return _build_ratings_chart(self.findings)
        return super().build_chart(chart_kind, metric, load_details)


def _build_ratings_chart(findings: Findings) -> Chart:
    """Return a chart of the ratings from all votes, in rank order."""
    ratings = _get_overall_ratings(findings)
    chart_rows = [
        IntervalRow(row.system, row.estimate, row.low, row.high, _format_rating(row), rank_label=str(row.rank or ""))
        for row in ratings
    ]
    rank_ranges = {row.system: (row.best_rank, row.worst_rank) for row in ratings}
    panel = Panel("Bradley-Terry rating, highest first", chart_rows)
    return build_standings_chart(panel, rank_ranges, percent(findings.level))


def _build_overview_tables(findings: Findings) -> list[Table]:
    """Return the ratings from all votes and, for two systems, the win rates."""
    tables = [_build_ratings_table(findings, _get_overall_ratings(findings))]
    if findings.win_rates:
        tables.append(_build_win_rate_table(findings))
    return tables


def _build_slice_tables(findings: Findings) -> list[Table]:
    """Return a table of ratings for each slice."""
    return [_build_ratings_table(findings, ratings) for ratings in _group_slice_ratings(findings)]


def _get_overall_ratings(findings: Findings) -> list[Rating]:
    return [row for row in findings.ratings if not row.slice]


def _group_slice_ratings(findings: Findings) -> list[list[Rating]]:
    return [list(rows) for vote_slice, rows in groupby(findings.ratings, lambda row: row.slice) if vote_slice]


def _find_leader(ratings: Sequence[Rating]) -> Rating:
    """Return the highest rating. An unbeaten system has none, and leads only if its rank is certain."""
    return next((row for row in ratings if row.estimate is not None or row.worst_rank == 1), ratings[0])


def _list_possible_leaders(ratings: Sequence[Rating]) -> list[str]:
    return [row.system for row in ratings if row.best_rank == 1]


def _describe_win_rate(findings: Findings) -> str:
    row = findings.win_rates[0]
    conclusion = "it is ahead" if findings.ratings[0].worst_rank == 1 else "they cannot be told apart"
    return (
        f"{row.system} won {prevent_line_breaks(_format_win_rate(row))} of {format_count(row.n, 'vote')} "
        f"against {row.opponent}, a tie counting half: {conclusion}."
    )


def _describe_leader(ratings: Sequence[Rating]) -> str:
    leader = _find_leader(ratings)
    rating = prevent_line_breaks(_format_rating(leader))
    system_count = format_count(len(ratings), "system")
    if leader.worst_rank == 1:
        if leader.estimate is None:
            return f"{leader.system} is first of {system_count}, and never lost."
        return f"{leader.system} is first of {system_count}, rated {rating}."
    if leader.gap == "anchor":
        return f"These votes are too few or too one-sided to rate the {len(ratings)} systems."

    text = f"{leader.system} has the highest rating of {system_count}, {rating}"
    possible_leaders = _list_possible_leaders(ratings)
    if others := [system for system in possible_leaders if system != leader.system]:
        if len(possible_leaders) == len(ratings):
            text += ", but any of them could be first"
        else:
            subject = format_list(others) if len(others) <= 3 else format_count(len(others), "other")
            text += f", but {subject} could be first too"
    text += "."
    if unbeaten_systems := [row.system for row in ratings if row.gap == "never_lost"]:
        text += f" {format_list(unbeaten_systems, 3)} never lost, which gives no rating."
    return text


def _describe_position_bias(votes: VoteSummary) -> str:
    counts = (
        f"The system shown first won {format_count(votes.first_won, 'vote')} and lost {votes.second_won:,}; "
        f"{votes.ties:,} tied."
    )
    row = votes.first_position
    if row is None:
        return f"{counts} No pair met in both orders, so an advantage of position cannot be told from merit."
    win_rate = prevent_line_breaks(_format_win_rate(row))
    text = f"{counts} In pairs that met in both orders, the first position took {win_rate} of the votes"
    if (row.low or 0) > 0.5:
        favoured_position = "the first"
    elif (row.high or 1) < 0.5:
        favoured_position = "the second"
    else:
        return f"{text}, where 50% is even."
    return f"{text}: voters lean to {favoured_position}, which the ratings do not correct for."


def _build_slice_parts(findings: Findings) -> Parts:
    slice_ratings = _group_slice_ratings(findings)
    yield _build_slice_leader_table(slice_ratings)
    for ratings in slice_ratings[:_MAX_SLICE_TABLES]:
        yield create_collapsible(format_filter(ratings[0].slice), _build_ratings_table(findings, ratings))
    if (omitted_count := len(slice_ratings) - _MAX_SLICE_TABLES) > 0:
        yield Footnote(f"Left out: the tables of {format_count(omitted_count, 'more slice')}, which the JSON holds.")


def _build_rating_cell(row: Rating) -> Cell:
    value = _UNRATED_LABELS.get(row.gap, "no rating") if row.estimate is None else fixed(row.estimate, 0, ())
    if row.low is None and row.high is None:
        return Cell(value, "" if row.estimate is None else "(no interval)")
    return Cell(value, span(row.low, row.high, 0, ()), detail_is_interval=True)


def _format_rating(row: Rating) -> str:
    return _build_rating_cell(row).full_text


def _format_win_rate(row: WinRate | FirstPosition) -> str:
    def format_percent(proportion: float) -> str:
        return f"{fixed(100 * proportion, 1, (0, 50, 100))}%"

    if row.low is None or row.high is None:
        return f"{format_percent(row.estimate)} (no interval)"
    return f"{format_percent(row.estimate)} [{format_percent(row.low)}, {format_percent(row.high)}]"


def _build_ratings_table(findings: Findings, ratings: Sequence[Rating]) -> Table:
    rows = []
    for rating in ratings:
        is_best = rating.best_rank == 1 and rating.gap != "not_linked"
        cells: list[Cell | str] = [
            str(rating.rank or ""),
            Cell(rating.system, is_best=is_best),
            _build_rating_cell(rating)._replace(is_best=is_best),
            format_rank_range(rating.best_rank, rating.worst_rank),
            *(f"{count:,}" for count in (rating.n, rating.wins, rating.ties, rating.losses)),
        ]
        rows.append(TableRow(cells, record=convert_to_record(rating)))
    notes = []
    for gap, note in _GAP_NOTES.items():
        if systems := [rating.system for rating in ratings if rating.gap == gap]:
            notes.append(f"{format_list(systems, 6)}: {note}.")
    vote_slice = ratings[0].slice
    return Table(
        f"Ratings where {format_filter(vote_slice)}" if vote_slice else "Ratings from all votes",
        ["Rank", "System", f"Rating [{percent(findings.level)}]", "Plausible ranks", "Votes", "Won", "Tied", "Lost"],
        rows,
        text_columns=2,
        notes=notes,
        name="slices" if vote_slice else "ratings",
    )


def _build_slice_leader_table(slice_ratings: Sequence[Sequence[Rating]]) -> Table:
    rows = []
    for ratings in slice_ratings:
        leader = _find_leader(ratings)
        # Each vote is counted for both of its systems.
        vote_count = sum(rating.n for rating in ratings) // 2
        cells: list[Cell | str] = [
            format_filter(leader.slice),
            leader.system,
            _build_rating_cell(leader),
            f"{len(_list_possible_leaders(ratings))} of {len(ratings)}",
            f"{vote_count:,}",
        ]
        rows.append(TableRow(cells))
    note = "Each slice is rated alone, with its own mean of 1,000, so compare ratings only within a slice."
    headers = ["Slice", "System", "Rating", "Could be first", "Votes"]
    return Table("The highest rating in each slice", headers, rows, text_columns=2, notes=[note])


def _build_win_rate_table(findings: Findings) -> Table:
    overall = findings.win_rates[0]
    rows = [
        TableRow(
            [format_filter(row.slice) or "all", _format_win_rate(row), f"{row.n:,}"], record=convert_to_record(row)
        )
        for row in findings.win_rates
    ]
    headers = ["Slice", f"Win rate [{percent(findings.level)}]", "Votes"]
    return Table(f"{overall.system} against {overall.opponent}", headers, rows, name="win_rates")
