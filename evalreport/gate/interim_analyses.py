"""The repeated confidence intervals of a rule under a budget (a sequential test)."""

import numpy as np

from evalreport.gate.rule_evaluation import RuleEvaluation, count_rule_cases
from evalreport.schema.budget import Look, Progress
from evalreport.schema.findings import get_finite_or_none

MAX_LOOKS = 16


def compute_progress(evaluation: RuleEvaluation) -> Progress | None:
    """Return the rule's interval at evenly spaced looks up to the cases run so far, or None without a budget."""
    dataset, estimand, order = evaluation.dataset, evaluation.estimand, evaluation.attributes.sampling_order
    if order is None:
        return None
    case_count, max_case_count = count_rule_cases(dataset, evaluation.attributes, order, evaluation.rule)
    looks: list[Look] = []
    for size in np.linspace(0, order.analyzed_count, MAX_LOOKS + 1)[1:].round().astype(int).tolist():
        is_included = order.select_first_cases(order.round_down_to_cluster_boundary(size))
        items = estimand.items[is_included[estimand.items]]
        look_case_count = dataset.count_cases(items)
        if look_case_count <= (looks[-1].cases if looks else 0):
            continue
        look_estimand = estimand.with_options(information_fraction=look_case_count / max_case_count)
        look_evaluation = evaluation.with_estimand(look_estimand._replace(items=items))
        estimate, low, high = map(get_finite_or_none, look_evaluation.compute_interval()[:3])
        safe_bound = look_evaluation.compute_safe_bound(low, high)
        looks.append(Look(cases=look_case_count, estimate=estimate, low=low, high=high, safe_bound=safe_bound))
    level = estimand.metric.inference_options.look_level
    return Progress(cases=case_count, most=max_case_count, level=level, looks=looks)
