"""Bradley-Terry ratings from pairwise votes."""

from math import inf, isfinite, isnan

import numpy as np
from msgspec.structs import asdict

from evalreport.analyses.base import Purpose, StandaloneAnalysis
from evalreport.metrics.accounting import build_exclusion_notes
from evalreport.numerals import get_natural_sort_key
from evalreport.preprocessing.redaction import IdRedactor, redact_where
from evalreport.schema.findings import Findings, Input, Slice, get_finite_or_none
from evalreport.schema.messages import Heading
from evalreport.schema.ratings import FirstPosition, Gap, Rating, VoteSummary, WinRate
from evalreport.schema.records import Exclusion, RecordCounts
from evalreport.stats.types import Bools, Ints, select_rows
from evalreport.study.model import Study
from evalreport.utils import limits, progress
from evalreport.utils.column_names import has_id_like_name
from evalreport.utils.errors import InputError, format_list, format_option
from evalreport.utils.names import normalize_column_name
lazy from evalreport.preprocessing.votes import VoteDataset, read_votes
lazy from evalreport.stats import bradley_terry

VOTE_OPTIONS = ("rows", "title", "about", "cluster", "where", "by", "errors", "retries", "level", "percent")
"""The study keys that apply to votes, besides `format` and `votes`."""


class RatingsAnalysis(StandaloneAnalysis):
    kind = "ratings"

    @classmethod
    def applies_to(cls, study: Study, purpose: Purpose) -> bool:
        return bool(study.votes) and purpose in ("score", "compare", "report")

    def compute_findings(self, study: Study) -> Findings:
        return analyze_votes(study)


class _VoteSubset:
    """The votes of one slice, or all votes, renumbered over the systems that appear in them."""

    def __init__(self, slice_values: Slice, systems: list[str], votes: bradley_terry.Votes) -> None:
        has_vote = np.zeros(len(systems), bool)
        has_vote[votes.first] = has_vote[votes.second] = True
        self.slice = slice_values
        self.systems = [systems[index] for index in np.flatnonzero(has_vote)]
        self.votes = votes.select_systems(has_vote)


def analyze_votes(study: Study) -> Findings:
    """Return the ratings overall and in each slice, and the win rates if there are two systems."""
    _require_only_vote_options(study)
    progress.set_status("Reading the votes")
    dataset = read_votes(study)
    is_self_match = dataset.votes.first == dataset.votes.second
    is_usable = ~(is_self_match | np.isnan(dataset.votes.outcomes))
    if not is_usable.any():
        problem = "is of a system against itself" if is_self_match.all() else "names no winner between two systems"
        raise InputError(f"{dataset.table.tables[0].location}: every row {problem}, so there is nothing to rank")
    usable_votes = dataset.votes if is_usable.all() else select_rows(dataset.votes, is_usable)
    overall = _VoteSubset({}, dataset.systems, usable_votes)
    _require_connected_systems(overall)

    subsets = [overall, *_split_into_slices(dataset, overall, is_usable)]
    rating_count = sum(len(subset.systems) for subset in subsets)
    hint = f"choose fewer slices with {format_option('by')}"
    limits.require_at_most(rating_count, limits.MAX_COMPARISONS, "ratings", hint)
    progress.set_status("Working out ratings")
    ratings = [rating for subset in subsets for rating in _compute_ratings(subset, study.level)]
    win_rates = []
    if len(overall.systems) == 2:
        win_rates = [_compute_win_rate(subset, ratings[0].system, study.level) for subset in subsets]

    vote_count = len(usable_votes.first)
    second_wins, ties, first_wins = np.bincount(_encode_outcomes(usable_votes), minlength=3).tolist()
    questions = usable_votes.questions
    id_redactors = {normalize_column_name(name): IdRedactor() for name in study.where if has_id_like_name(name)}
    record_counts = [_count_votes(dataset, is_usable, is_self_match)]
    return Findings(
        kind=RatingsAnalysis.kind,
        title=study.title or Heading.VOTES(systems=len(overall.systems), votes=vote_count),
        about=study.about,
        inputs=[Input(*file) for table in dataset.table.tables for file in table.files],
        systems=[rating.system for rating in ratings if not rating.slice],
        method="bradley_terry",
        level=study.level,
        cases=vote_count,
        unit="question" if dataset.question_column else "vote",
        where=redact_where(study.where, id_redactors),
        by=list(dataset.slices),
        notes=[*build_exclusion_notes(record_counts), *dataset.diagnostics.notes],
        records=record_counts,
        known=dataset.diagnostics.settings,
        ratings=ratings,
        win_rates=win_rates,
        votes=VoteSummary(
            n=vote_count,
            first_won=first_wins,
            ties=ties,
            second_won=second_wins,
            question_column=dataset.question_column,
            questions=None if questions is None else int(np.count_nonzero(np.bincount(questions))),
            against_itself=int(is_self_match.sum()),
            without_winner=int((~is_usable & ~is_self_match).sum()),
            first_position=_compute_position_bias(overall, study.level),
        ),
    )


def _count_votes(dataset: VoteDataset, is_usable: Bools, is_self_match: Bools) -> RecordCounts:
    """Return the accounting of all input rows. A vote that failed or has no winner is missing."""
    counts_by_reason = dataset.exclusion_counts | {Exclusion.SELF_MATCH: int(is_self_match.sum())}
    return RecordCounts(
        system="",
        total=dataset.table.row_count,
        scored=int(is_usable.sum()),
        missing=dataset.failed_count + int((~is_usable & ~is_self_match).sum()),
        excluded=sum(counts_by_reason.values()),
        exclusions={reason.value: count for reason, count in counts_by_reason.items() if count},
    )


def _require_only_vote_options(study: Study) -> None:
    defaults = asdict(Study())
    for key, value in asdict(study).items():
        if key in ("format", "votes", *VOTE_OPTIONS):
            continue
        # The type is compared first, because `!=` on a data frame does not return a boolean.
        if type(value) is not type(defaults[key]) or value != defaults[key]:
            raise InputError(f"{key} does not apply to votes; they take {format_list(VOTE_OPTIONS)}")


def _require_connected_systems(subset: _VoteSubset) -> None:
    """Raise `InputError` unless the graph of votes between systems is connected."""
    components = bradley_terry.find_connected_components(subset.votes, len(subset.systems))
    if not components.any():
        return
    groups = [
        [subset.systems[index] for index in np.flatnonzero(components == component)]
        for component in np.unique(components)
    ]
    examples = ", ".join(f"({format_list(group, 6)})" for group in sorted(groups, key=len)[:8])
    raise InputError(
        f"the systems fall into {len(groups)} groups that never met, so one scale cannot hold them: "
        f"{examples}; add votes between the groups, or rank each alone"
    )


def _split_into_slices(dataset: VoteDataset, overall: _VoteSubset, is_usable: Bools) -> list[_VoteSubset]:
    """Return a subset for each value of each slice column that has a usable vote."""
    subsets = []
    for column, (values, all_codes) in dataset.slices.items():
        codes = all_codes[is_usable]
        # A stable sort of 16-bit integers takes linear time.
        sorted_rows = np.argsort(codes.astype(np.int16), kind="stable")
        for code, rows in enumerate(np.split(sorted_rows, np.cumsum(np.bincount(codes))[:-1])):
            if len(rows):
                subsets.append(_VoteSubset({column: values[code]}, overall.systems, select_rows(overall.votes, rows)))
    return subsets


def _encode_outcomes(votes: bradley_terry.Votes) -> Ints:
    """Return 0 where the first system lost, 1 for a tie and 2 where it won."""
    return (2 * votes.outcomes).astype(np.intp)


def _compute_ratings(subset: _VoteSubset, level: float) -> list[Rating]:
    """Return each system's rating, ordered by rank and then by name."""
    votes, system_count = subset.votes, len(subset.systems)
    fit = bradley_terry.fit_ratings(votes, system_count, level)
    outcomes = _encode_outcomes(votes)
    counts_as_first = np.bincount(3 * votes.first + outcomes, minlength=3 * system_count)
    counts_as_second = np.bincount(3 * votes.second + (2 - outcomes), minlength=3 * system_count)
    outcome_counts = (counts_as_first + counts_as_second).reshape(-1, 3).tolist()
    rated_count = int(np.isfinite(fit.estimates).sum())
    estimates, lows, highs, best_ranks, worst_ranks = (column.tolist() for column in fit)

    ratings = []
    for index, system in enumerate(subset.systems):
        estimate, low, high = estimates[index], lows[index], highs[index]
        losses, ties, wins = outcome_counts[index]
        ratings.append(
            Rating(
                system=system,
                slice=subset.slice,
                estimate=get_finite_or_none(estimate),
                low=get_finite_or_none(low),
                high=get_finite_or_none(high),
                n=wins + ties + losses,
                wins=wins,
                ties=ties,
                losses=losses,
                rank=None if isnan(estimate) else 1 + int((fit.estimates > estimate + 1e-6).sum()),
                best_rank=best_ranks[index],
                worst_rank=worst_ranks[index],
                gap=_explain_missing_interval(estimate, low, high, rated_count),
            )
        )
    return sorted(ratings, key=lambda rating: (rating.rank or inf, get_natural_sort_key(rating.system)))


def _explain_missing_interval(estimate: float, low: float, high: float, rated_count: int) -> Gap | None:
    """Return why a rating has no finite estimate or no finite confidence limit, or None if it has both."""
    if isnan(estimate):
        return "not_linked"
    if not isfinite(estimate):
        return "never_lost" if estimate > 0 else "never_won"
    if isfinite(low) or isfinite(high):
        return None
    return "anchor" if rated_count == 1 else "one_question"


def _compute_win_rate(subset: _VoteSubset, system: str, level: float) -> WinRate:
    """Return the win rate of `system` against the only other system."""
    index = subset.systems.index(system)
    interval = bradley_terry.estimate_win_rate(subset.votes, index, level)
    return WinRate(
        system=system,
        opponent=subset.systems[1 - index],
        slice=subset.slice,
        estimate=interval.estimate,
        low=get_finite_or_none(interval.low),
        high=get_finite_or_none(interval.high),
        n=len(subset.votes.first),
    )


def _compute_position_bias(subset: _VoteSubset, level: float) -> FirstPosition | None:
    """Return the win rate of the first position, or None if no pair was shown in both orders."""
    interval, vote_count = bradley_terry.estimate_position_bias(subset.votes, len(subset.systems), level)
    if not vote_count:
        return None
    return FirstPosition(
        estimate=interval.estimate,
        low=get_finite_or_none(interval.low),
        high=get_finite_or_none(interval.high),
        n=vote_count,
    )
