"""A leaderboard's ranks agree with the paired differences, whichever cases each system scored."""

import numpy as np
import pytest
from support import make_ids

import evalreport
from evalreport.stats.ranking import rank_by_pairwise_wins


def build_run(easy_passes, hard_passes=None):
    scores = np.arange(200) < easy_passes
    if hard_passes is not None:
        scores = np.r_[scores, np.arange(200) < hard_passes]
    return {"id": make_ids(len(scores)), "score": scores * 1}


@pytest.mark.parametrize("options", [{}, {"baseline": "middle"}, {"baseline": "partial"}])
def test_system_that_ran_only_easy_cases_ranks_by_those(options):
    runs = {"partial": build_run(160), "middle": build_run(180, 60), "best": build_run(196, 90)}
    results = evalreport.compare(runs=runs, **options)
    assert [(row.system, row.rank) for row in results.ranks] == [("best", 1), ("middle", 2), ("partial", 3)]
    text = " ".join(str(results).split())
    assert "best is first of 3" in text
    assert "ranks compare each pair on the cases that both scored" in text


@pytest.mark.parametrize(
    ("wins", "expected"),
    [
        ([(0, 1), (1, 2), (2, 3)], [1, 2, 3, 4]),
        ([(0, 1), (0, 2), (1, 3), (2, 3)], [1, 2, 2, 4]),
        ([(3, 0), (0, 1), (1, 2), (2, 0)], [2, 2, 2, 1]),
        ([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)], [1, 2, 4, 2]),
    ],
)
def test_ranks_from_chains_ties_and_cycles(wins, expected):
    is_ahead = np.zeros((4, 4), bool)
    is_ahead[tuple(np.transpose(wins))] = True
    assert rank_by_pairwise_wins(is_ahead).tolist() == expected
