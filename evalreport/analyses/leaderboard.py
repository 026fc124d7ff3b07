"""A ranking of three or more systems."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from evalreport.analyses.base import Purpose, RunAnalysis, SystemPair
from evalreport.analyses.compare import select_pairs_on_common_cases
from evalreport.estimation.estimand import Estimand
from evalreport.estimation.estimator import PairCounts
from evalreport.metrics.statistic import Statistic
from evalreport.schema.findings import Difference, Findings, MetricInfo, Rank, Score, Slice
from evalreport.stats.multitest import compute_rank_ranges
from evalreport.stats.types import Interval, Ints
from evalreport.study.model import Study

# With more pairs than this, counting all pairs by matrix products is faster than counting each separately.
_MAX_UNBATCHED_PAIRS = 100


class LeaderboardAnalysis(RunAnalysis):
    kind = "leaderboard"

    @classmethod
    def applies_to(cls, study: Study, purpose: Purpose, system_count: int) -> bool:
        return purpose != "score" and system_count > 2

    def select_pairs(self) -> list[SystemPair]:
        return select_pairs_on_common_cases(self.study, self.dataset)

    def estimate_differences(
        self, metric: Statistic, items: Ints, slice_values: Slice
    ) -> list[tuple[Estimand, Difference]]:
        if len(self.pairs) <= _MAX_UNBATCHED_PAIRS or not _is_unweighted_pass_rate(metric):
            return super().estimate_differences(metric, items, slice_values)
        count_matrix = _count_all_pairs(metric, items)
        # The interval of a pass rate difference depends only on three counts, which many pairs have in common.
        interval_cache: dict[tuple[int, int, int], Interval] = {}
        differences = []
        for baseline, candidate in self.pairs:
            expected, answered, scored, better, worse = count_matrix[baseline][candidate]
            if slice_values and not expected:
                continue
            estimand = Estimand(metric, (baseline, candidate), items, slice_values)
            cache_key = scored, better, worse
            if cache_key not in interval_cache:
                interval_cache[cache_key] = estimand.compute_interval()
            counts = PairCounts(expected, answered, scored, better, worse, has_unscored_items=scored < expected)
            differences.append((estimand, self.estimator.build_difference(estimand, counts, interval_cache[cache_key])))
        return differences

    def extend_findings(self, findings: Findings, metrics: Mapping[str, Statistic]) -> Findings:
        ranks = []
        for metric in metrics.values():
            name = metric.info.name
            scores = [row for row in findings.scores if row.metric == name and not row.slice]
            differences = [row for row in findings.differences if row.metric == name and not row.slice]
            rank_by_system = self.methods.rank_systems(metric, self.counted_items, scores, differences)
            ranks += _build_rank_rows(metric.info, rank_by_system, scores, differences)
        return replace(findings, ranks=ranks)

    def select_featured_systems(self, findings: Findings) -> tuple[int, ...]:
        """Return the baseline and the candidate if both are known, else the runner-up and the leader."""
        if all(self.dataset.roles) or len(findings.ranks) < 2:
            return super().select_featured_systems(findings)
        leader, runner_up = (self.dataset.systems.index(rank.system) for rank in findings.ranks[:2])
        return runner_up, leader

    def get_reproducible_run_order(self) -> list[str]:
        """Return the systems with the baseline first, which determines the direction of each difference."""
        return sorted(self.dataset.systems, key=lambda name: name != self.dataset.roles.baseline)


def _is_unweighted_pass_rate(metric: Statistic) -> bool:
    """Return whether `metric` is a pass rate with no clusters, weights or repeats."""
    return (
        metric.info.pass_fail
        and metric.inference_options.clusters is None
        and all(scores.weights is None and scores.responses.shape[1] == 1 for scores in metric.system_scores)
    )


def _count_all_pairs(metric: Statistic, items: Ints) -> list[list[list[int]]]:
    """Return the expected, answered, scored, better and worse case counts, indexed by baseline and candidate."""
    indicators = [
        (
            scores.expected_counts[items] > 0,
            scores.scored_counts[items] > 0,
            scores.values[items] == 1,
            scores.values[items] == 0,
        )
        for scores in metric.system_scores
    ]
    expected, answered, is_one, is_zero = np.array(indicators, np.float32).swapaxes(0, 1)
    success, failure = (is_zero, is_one) if metric.info.better == "lower" else (is_one, is_zero)
    scored = success + failure
    better_counts = failure @ success.T
    counts = np.dstack(
        [expected @ expected.T, answered @ answered.T, scored @ scored.T, better_counts, better_counts.T]
    )
    count_matrix: list[list[list[int]]] = counts.astype(np.intp).tolist()
    return count_matrix


def _build_rank_rows(
    info: MetricInfo, rank_by_system: Mapping[str, int], scores: Sequence[Score], differences: Sequence[Difference]
) -> list[Rank]:
    """Return each system's rank and its range. A pair with no significant difference can be in either order."""
    sign = -1 if info.better == "lower" else 1
    signed_scores = {row.system: sign * row.estimate for row in scores if row.estimate is not None}
    sorted_systems = sorted(signed_scores, key=lambda system: (rank_by_system[system], -signed_scores[system]))
    index_by_system = {system: index for index, system in enumerate(sorted_systems)}
    is_better = np.zeros((len(sorted_systems), len(sorted_systems)), bool)
    for row in differences:
        if row.significant and row.estimate:
            winner, loser = (row.candidate, row.baseline) if sign * row.estimate > 0 else (row.baseline, row.candidate)
            is_better[index_by_system[winner], index_by_system[loser]] = True
    best_ranks, worst_ranks = compute_rank_ranges(is_better)

    ranks = []
    for index, system in enumerate(sorted_systems):
        rank = rank_by_system[system]
        # With missing cases, the significant differences need not be transitive.
        best_rank, worst_rank = min(int(best_ranks[index]), rank), max(int(worst_ranks[index]), rank)
        ranks.append(Rank(system=system, metric=info.name, rank=rank, best=best_rank, worst=worst_rank))
    return ranks
