"""A power analysis for a pass/fail metric from stated rates, without pilot runs."""

from collections.abc import Sequence

import numpy as np
from msgspec import UNSET

from evalreport.analyses.registry import select_run_analysis
from evalreport.gate.rules import build_limit_rule
from evalreport.numerals import fixed, format_number
from evalreport.planning.pilot import StatedRatesPilot
from evalreport.planning.sample_size import compute_plan
from evalreport.schema.findings import Findings
from evalreport.schema.messages import RuleMessage
from evalreport.study.model import Study
from evalreport.utils.errors import InputError, format_option


def plan_from_rates(
    study: Study,
    baseline_rate: float | None,
    candidate_rate: float | None,
    discordance: float | None,
    power: float,
    sizes: Sequence[int],
) -> Findings:
    """Return the plan for the study's `limit`.

    `discordance` is the proportion of cases on which the two systems disagree. By default they fail independently.
    """
    if study.limit is None or (baseline_rate is None and discordance is None):
        raise InputError(
            "a plan needs pilot runs, or stated rates: such as "
            f"{format_option('limit', -0.03)} {format_option('baseline_rate', 0.9)} {format_option('discordance', 0.1)}"
        )
    _require_no_case_specific_options(study)
    if not all(0 <= rate <= 1 for rate in (baseline_rate, candidate_rate, discordance) if rate is not None):
        raise InputError("a rate is a share from 0 to 1, such as 0.9")
    if not -1 < study.limit < 1:
        raise InputError(
            f"the limit {format_number(study.limit)} is off the scale of a rate; write three points as -0.03"
        )
    if baseline_rate is None and candidate_rate is not None:
        raise InputError(f"{format_option('candidate_rate')} needs {format_option('baseline_rate')} beside it")

    if baseline_rate is None:
        baseline_rate = 0.5
    if candidate_rate is None:
        candidate_rate = baseline_rate
    difference = candidate_rate - baseline_rate
    notes = []
    if discordance is None:
        discordance = baseline_rate * (1 - candidate_rate) + candidate_rate * (1 - baseline_rate)
        notes.append(RuleMessage.UNRELATED_FAILURES(share=discordance))
    max_discordance = min(baseline_rate + candidate_rate, 2 - baseline_rate - candidate_rate)
    if not abs(difference) - 1e-12 <= discordance <= max_discordance + 1e-12:
        raise InputError(
            f"with those rates the discordance is from {fixed(abs(difference))} to {fixed(max_discordance)}; correct it"
        )

    rule = build_limit_rule("score", study.metric_defaults.get("better", "higher"), float(study.limit))
    probabilities = np.array([(discordance - difference) / 2, 1 - discordance, (discordance + difference) / 2]).clip(
        min=0
    )
    pairing = select_run_analysis(study, "plan", system_count=2).pairing
    pilot = StatedRatesPilot(study, rule, difference, probabilities, pairing.supports_budget)
    plan = compute_plan(pilot, power, sizes, study.budget if isinstance(study.budget, int) else None)
    return Findings(
        kind="plan",
        title="Cases needed",
        level=study.level,
        seed=study.seed,
        notes=notes,
        percent=study.percent or UNSET,
        plans=[plan] if plan else [],
    )


def _require_no_case_specific_options(study: Study) -> None:
    if study.fixed_cases:
        raise InputError(
            f"a plan for {format_option('fixed_cases', True)} goes by its own cases, so it needs pilot runs of them, "
            "each at least twice"
        )
    if study.budget == "all":
        raise InputError("a plan for a budget of all goes by its own cases, so it needs pilot runs of them")
