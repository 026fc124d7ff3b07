"""A rule on the favorable tail of a distribution is a question, since it cannot detect most regressions."""

import numpy as np
import pytest
from support import make_ids

import evalreport
from evalreport.utils.errors import InputError

SCORES = np.linspace(0.5, 1, 600)
# A third of the cases collapse, and none of them is among the best.
RUNS = [{"id": make_ids(600), "score": scores} for scores in (SCORES, np.where(np.arange(600) < 200, 0, SCORES))]


def decide(statistic, better="higher", kind="difference_at_least", limit=-0.03):
    metrics = {"score": {"statistic": statistic, "better": better, "scale": [0, 1]}}
    return evalreport.decide(*RUNS, metrics=metrics, rules=[{"metric": "score", kind: limit}]).decision


@pytest.mark.parametrize(
    ("arguments", "suggestion"),
    [(("p95",), "p5"), (("p99.5", "higher", "at_least", 0.9), "p0.5"), (("p10", "lower", "at_most", 0.9), "p90")],
)
def test_rule_on_favorable_tail_is_a_question(arguments, suggestion):
    with pytest.raises(InputError, match=f"guards only the best cases.*Was {suggestion} meant"):
        decide(*arguments)


def test_each_suggested_answer_gives_a_verdict():
    assert decide("p5").verdict == "do_not_ship"
    assert decide("p95", "neither").verdict == "ship"


def test_no_question_if_another_rule_limits_the_column():
    metrics = {"score": {}, "best": {"column": "score", "statistic": "p95"}}
    rules = [{"metric": name, "difference_at_least": -0.03} for name in metrics]
    assert [rule.outcome for rule in evalreport.decide(*RUNS, metrics=metrics, rules=rules).decision.rules] == [
        "fail",
        "pass",
    ]
