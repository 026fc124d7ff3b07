"""Speed and coverage of Bradley-Terry ratings: python -m benchmarks.votes [speed] [coverage]"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.markdown import print_table
from benchmarks.timing import ROOT, format_ratio, get_fastest, time_command, time_evalreport, time_peer_script
from evalreport.stats.bradley_terry import (
    MEAN_RATING,
    POINTS_PER_LOG_ODDS,
    Votes,
    find_connected_components,
    fit_ratings,
)
from evalreport.stats.types import select_rows

# arena-rank does not install on Python 3.15.
ARENA_RANK_PYTHON = ROOT / ".venv-peers-3.14" / "bin" / "python"

EVALICA_SCRIPT = """
import sys, evalica, pandas as pd
votes = pd.read_csv(sys.argv[1])
winners = votes.winner.map({"model_a": evalica.Winner.X, "model_b": evalica.Winner.Y, "tie": evalica.Winner.Draw})
print(evalica.bradley_terry(votes.model_a, votes.model_b, winners).scores)
"""
ARENA_RANK_SCRIPT = """
import sys, pandas as pd
from arena_rank.models.bradley_terry import BradleyTerry
from arena_rank.utils.data_utils import PairDataset
votes = PairDataset.from_pandas(pd.read_csv(sys.argv[1]))
print(pd.DataFrame(BradleyTerry(n_competitors=len(votes.competitors)).compute_ratings_and_cis(votes)))
"""


class Arena(NamedTuple):
    """A generator of synthetic pairwise votes. Strengths are in log-odds."""

    system_count: int
    question_count: int
    pairs_per_question: int
    voters_per_pair: int = 1
    strength_sd: float = 0.5
    """The approximate standard deviation of the systems' strengths."""
    question_sd: float = 0.0
    """The standard deviation of one system's strength between questions."""
    tie_rate: float = 0.3
    """The probability of a tie between equal systems."""
    imbalance: float = 0.0
    """The standard deviation of the log sampling probabilities of the systems, and of the questions."""
    has_reference: bool = False
    """Whether every vote is against system 0."""
    featured_fraction: float = 0.0
    """The proportion of each question's votes that involve one particular system, as in LLMFAO."""

    @property
    def strengths(self):
        return np.linspace(-1, 1, self.system_count) * self.strength_sd * 3**0.5

    def draw_votes(self, rng):
        questions, first, second = (np.repeat(column, self.voters_per_pair) for column in self._draw_pairs(rng))
        strengths = self.strengths + self.question_sd * rng.standard_normal((self.question_count, self.system_count))
        win_probabilities = 1 / (1 + np.exp(strengths[questions, second] - strengths[questions, first]))
        # Ties replace wins and losses equally, which preserves the expected outcome.
        tie_margins = 2 * self.tie_rate * win_probabilities * (1 - win_probabilities)
        draws = rng.random(len(win_probabilities))
        outcomes = 0.5 * (draws < win_probabilities - tie_margins) + 0.5 * (draws < win_probabilities + tie_margins)
        return Votes(first, second, outcomes, questions)

    def compute_true_ratings(self):
        """Return the ratings in the limit of infinitely many questions, by Zermelo's iteration."""
        # Gauss-Hermite quadrature averages the win probabilities over the questions.
        nodes, weights = np.polynomial.hermite_e.hermegauss(41)
        differences = (self.strengths[:, None] - self.strengths)[..., None] + self.question_sd * 2**0.5 * nodes
        win_probabilities = 1 / (1 + np.exp(-differences)) @ weights / weights.sum()

        identity = np.eye(self.system_count)
        probabilities = generate_sampling_probabilities(self.system_count, self.imbalance)
        pair_weights = np.outer(identity[0] if self.has_reference else probabilities, probabilities)
        pair_weights = (pair_weights + pair_weights.T) * (1 - identity)
        expected_wins = (pair_weights * win_probabilities).sum(axis=1)
        odds = np.ones(self.system_count)
        for _ in range(5000):
            odds = (odds * expected_wins / (pair_weights / (odds[:, None] + odds)).sum(axis=1)) ** 0.5
        return MEAN_RATING + POINTS_PER_LOG_ODDS * (np.log(odds) - np.log(odds).mean())

    def _draw_pairs(self, rng):
        """Return the question, the first system and the second system of each pair."""
        pair_count = self.question_count * self.pairs_per_question
        questions = np.arange(pair_count) // self.pairs_per_question
        if self.imbalance and self.pairs_per_question > 1:
            probabilities = generate_sampling_probabilities(self.question_count, self.imbalance)
            questions = rng.choice(self.question_count, pair_count, p=probabilities)

        # Oversampled, because pairs of a system with itself are rejected.
        probabilities = generate_sampling_probabilities(self.system_count, self.imbalance)
        first, second = rng.choice(self.system_count, (2, 4 * pair_count + 100), p=probabilities)
        if self.has_reference:
            first[:] = 0
        accepted = np.flatnonzero(first != second)[:pair_count]
        first, second = first[accepted], second[accepted]
        if self.featured_fraction:
            featured = rng.integers(self.system_count, size=self.question_count)[questions]
            is_featured = (rng.random(pair_count) < self.featured_fraction) & (second != featured)
            first = np.where(is_featured, featured, first)
        return questions, first, second


def generate_sampling_probabilities(count, imbalance):
    weights = np.exp(imbalance * np.random.default_rng(count).standard_normal(count))
    return weights / weights.sum()


ARENAS = {
    "10 systems, 2,000 single votes": Arena(10, 2000, 1),
    "10 equal systems, 2,000 single votes": Arena(10, 2000, 1, strength_sd=0),
    "10 systems, 100 single votes, no ties": Arena(10, 100, 1, tie_rate=0),
    "10 systems far apart, 200 single votes, no ties": Arena(10, 200, 1, strength_sd=2, tie_rate=0),
    "30 systems, 3,000 votes, unevenly shared": Arena(30, 3000, 1, imbalance=1),
    "59 systems, 13 questions, 8,580 votes": Arena(59, 13, 165, 4, question_sd=0.7),
    "59 equal systems, 13 questions, 8,580 votes": Arena(59, 13, 165, 4, strength_sd=0, question_sd=0.7),
    "59 systems, 13 questions that each feature one": Arena(59, 13, 165, 4, question_sd=0.7, featured_fraction=0.33),
    "8 systems, 13 questions, 13,000 votes": Arena(8, 13, 200, 5, question_sd=1),
    "8 equal systems, 13 questions, 13,000 votes": Arena(8, 13, 200, 5, strength_sd=0, question_sd=1),
    "8 equal systems, 13 uneven questions": Arena(8, 13, 200, 5, strength_sd=0, question_sd=1, imbalance=1),
    "8 equal systems, 5 questions": Arena(8, 5, 200, 5, strength_sd=0, question_sd=1),
    "6 systems against one reference, 100 questions": Arena(
        6, 100, 5, 4, strength_sd=1, question_sd=1.5, has_reference=True
    ),
    "3 equal systems, 200 questions": Arena(3, 200, 3, 3, strength_sd=0, question_sd=1),
    "2 systems, 13 questions": Arena(2, 13, 20, 5, question_sd=1),
}


def simulate_coverage(arena, study_count, seed=0):
    """Return the intervals' mean coverage, its minimum over systems, and the rank ranges' simultaneous coverage."""
    rng = np.random.default_rng(seed)
    true_ratings = arena.compute_true_ratings()
    # Equal systems can be in any order, so a rank range must contain every rank that they share.
    best_ranks = 1 + (true_ratings > true_ratings[:, None] + 1e-6).sum(axis=1)
    worst_ranks = (true_ratings > true_ratings[:, None] - 1e-6).sum(axis=1)
    ratings_covered, ranks_covered = [], []
    while len(ranks_covered) < study_count:
        votes = arena.draw_votes(rng)
        if find_connected_components(votes, arena.system_count).any():
            continue
        ratings = fit_ratings(votes, arena.system_count)
        # The fitted ratings are centred on the systems with finite estimates.
        is_rated = np.isfinite(ratings.estimates)
        offset = true_ratings[is_rated].mean() - MEAN_RATING if is_rated.any() else 0
        expected = true_ratings - offset
        ratings_covered.append((ratings.lows <= expected) & (expected <= ratings.highs))
        ranks_covered.append(((ratings.best_ranks <= best_ranks) & (worst_ranks <= ratings.worst_ranks)).all())
    return np.mean(ratings_covered), np.mean(ratings_covered, axis=0).min(), np.mean(ranks_covered)


def measure_coverage(study_count=2000):
    rows = [
        [name, *(f"{rate:.1%}" for rate in simulate_coverage(arena, study_count))] for name, arena in ARENAS.items()
    ]
    header = ["Votes", "Intervals cover", "The worst system's", "All rank ranges hold"]
    print_table(f"Ratings at 95%, {study_count:,} studies a row", header, rows)


def write_votes(path, arena):
    """Write shuffled votes as CSV and return `path`. There is a question column only if questions recur."""
    votes = arena.draw_votes(np.random.default_rng(0))
    votes = select_rows(votes, np.random.default_rng(1).permutation(len(votes.first)))
    names = np.array([f"vendor-{index % 12}/model-{index}-instruct" for index in range(arena.system_count)])
    winners = np.array(["model_b", "tie", "model_a"])[(2 * votes.outcomes).astype(int)]
    columns = {"model_a": names[votes.first], "model_b": names[votes.second], "winner": winners}
    if arena.pairs_per_question * arena.voters_per_pair > 1:
        columns["question_id"] = votes.questions.astype(str)
    rows = [list(columns), *zip(*(column.tolist() for column in columns.values()), strict=True)]
    path.write_text("".join(",".join(row) + "\n" for row in rows))
    return path


def measure_speed():
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for name, arena in (
            ("1,000,000, no question named", Arena(150, 1_000_000, 1)),
            ("1,000,000 on 50,000 questions", Arena(150, 50_000, 20, question_sd=0.5)),
            ("10,000 on 500 questions", Arena(150, 500, 20, question_sd=0.5)),
        ):
            path = write_votes(Path(directory, "votes.csv"), arena)
            timing = time_evalreport("rank", path)
            peer_timings = [
                time_peer_script(EVALICA_SCRIPT, path),
                time_command(ARENA_RANK_PYTHON, "-c", ARENA_RANK_SCRIPT, path),
            ]
            rows.append([name, timing, *peer_timings, format_ratio(get_fastest(peer_timings), timing)])
    print_table("Votes among 150 systems", ["Votes", "`evalreport rank`", "evalica", "arena-rank", "Lead"], rows)


PARTS = {"speed": measure_speed, "coverage": measure_coverage}


def main():
    requested_parts = sys.argv[1:] or PARTS
    for name, measure in PARTS.items():
        if name in requested_parts:
            measure()


if __name__ == "__main__":
    main()
