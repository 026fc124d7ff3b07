"""Builds the summary of one metric, in words that need no knowledge of statistics."""

from collections.abc import Sequence

from evalreport.numerals import format_count
from evalreport.render.document import StatTile, SummaryBlock
from evalreport.render.sections.difference_tables import is_unpaired_comparison
from evalreport.render.view import FindingsView, has_weak_evidence
from evalreport.schema.findings import Difference, Score

_MAX_SCORE_TILES = 3
_MAX_IF_FAILED_CLAUSES = 2


def complete_summary(
    view: FindingsView, metric: str, clauses: SummaryBlock, if_failed_clauses: Sequence[str]
) -> SummaryBlock:
    """Return `clauses` as sentences that name the metric, with a caveat made of `if_failed_clauses`."""
    name = view.format_metric_name(metric)
    if " " in name:
        name = f"“{name}”"
    if view.findings.weighting:
        name += f" ({view.findings.weighting})"
    caveat = _format_if_failed_caveat(view, metric, if_failed_clauses)
    return SummaryBlock(
        full_text=f"On {name}, {clauses.full_text}. {caveat}".strip(),
        headline=f"On {name}, {clauses.headline}.",
        tiles=clauses.tiles,
        caveat=caveat,
    )


def _format_if_failed_caveat(view: FindingsView, metric: str, clauses: Sequence[str]) -> str:
    if not clauses:
        return ""
    text = f"With missing answers counted as {view.describe_worst_score(metric)}, "
    text += "; ".join(clauses[:_MAX_IF_FAILED_CLAUSES])
    if len(clauses) > _MAX_IF_FAILED_CLAUSES:
        text += f", and {len(clauses) - _MAX_IF_FAILED_CLAUSES} more have many missing"
    return f"{text}."


def build_score_tile(view: FindingsView, row: Score, role: str = "") -> StatTile:
    """Return a tile labelled with the system's name and, if the name does not already say it, its `role`."""
    remarks = []
    if row.missing:
        remarks.append(view.format_case_count(row))
    if has_weak_evidence(row):
        remarks.append(f"{row.grade} evidence")
    label = row.system if role in ("", row.system.lower()) else f"{role.capitalize()}: {row.system}"
    return StatTile(label, view.format_estimate(row), view.format_interval(row), "; ".join(remarks))


def summarize_scores(view: FindingsView, scores: Sequence[Score]) -> SummaryBlock:
    """Return clauses that state each score without comparing the systems."""
    if len(scores) > _MAX_SCORE_TILES:
        text = f"{len(scores)} systems were each scored alone"
        return SummaryBlock(text, text)
    full_clauses, headline_clauses, tiles = [], [], []
    for row in scores:
        case_count = view.format_case_count(row)
        full_clauses.append(f"{row.system} scores {view.format_inline_estimate(row)} over {case_count}")
        headline_clauses.append(f"{row.system} scores {view.format_estimate(row)}")
        tiles.append(build_score_tile(view, row)._replace(remark=f"{case_count}; {row.grade} evidence"))
    return SummaryBlock("; ".join(full_clauses), "; ".join(headline_clauses), tiles)


def summarize_difference(view: FindingsView, row: Difference, baseline_role: str, candidate_role: str) -> SummaryBlock:
    """Return clauses that state a difference. The roles label the tiles, and replace long system names."""
    tiles = _build_difference_tiles(view, row, (baseline_role, candidate_role))
    case_count = view.format_case_count(row)
    if row.estimate is None:
        text = f"{row.candidate} and {row.baseline} cannot be compared ({row.note})"
        return SummaryBlock(text, text, tiles)
    if row.low is None and row.high is None:
        text = f"{row.candidate} minus {row.baseline} is {view.format_estimate(row)} over {case_count}, with {row.note}"
        return SummaryBlock(text, text, tiles)

    is_sample_only = False
    if flag := view.get_flag(row):
        relation, qualifier = f"is {flag} than", ""
        is_sample_only = row.sample_only and (row.paired or is_unpaired_comparison(view))
    else:
        relation, qualifier = "cannot be told apart from", ", which does not show that they are equal"
    headline = f"{row.candidate} {relation} {row.baseline}"
    full_text = f"{headline}: the difference is {view.format_inline_estimate(row)} over {case_count}"
    if is_sample_only:
        full_text = (
            f"{headline} on these cases: the difference is {view.format_inline_estimate(row)} over {case_count}, "
            "too few to rule out that rare, large changes in other cases reverse it"
        )
    if not view.are_names_short(row.candidate, row.baseline):
        headline = f"the {candidate_role} {relation} the {baseline_role}"
    if row.if_failed:
        headline += " on the scored cases" if is_unpaired_comparison(view) else " on the cases that both scored"
    elif is_sample_only:
        headline += f" on these {format_count(row.n, 'case')}"
    return SummaryBlock(full_text + qualifier, headline + qualifier, tiles)


def _build_difference_tiles(view: FindingsView, row: Difference, roles: tuple[str, str]) -> list[StatTile]:
    """Return tiles for the baseline, the candidate and their difference."""
    tiles = []
    scores = zip(view.get_pair_scores(row), view.get_common_case_scores(row), roles, strict=True)
    for score, common_case_score, role in scores:
        tile = build_score_tile(view, score, role)
        if row.alone:
            remark = f"On the cases that both scored. Alone: {view.format_inline_estimate(score)}"
            tile = StatTile(tile.label, view.format_estimate(common_case_score), "", remark)
        tiles.append(tile)
    remark = view.format_case_count(row)
    if row.paired:
        remark += f": {view.format_change_counts(row)}"
    tiles.append(
        StatTile("Difference", view.format_estimate(row), view.format_interval(row), remark, view.get_flag(row))
    )
    return tiles
