"""The sample size and the budget at which a rule passes with a given power."""

from collections.abc import Sequence
from math import ceil, isfinite

from msgspec.structs import replace

from evalreport.planning.pilot import Pilot
from evalreport.schema.findings import Plan, PlanRow
from evalreport.schema.messages import RuleMessage
from evalreport.stats.power import PowerFunction, find_minimum_margin, find_required_size
from evalreport.stats.sequential import compute_look_level

_DEFAULT_SIZES = (25, 50, 100, 200, 500, 1000, 2000, 5000)
_DEFAULT_REPEAT_COUNTS = (2, 3, 5, 10, 20, 50)


def compute_budget(
    pilot: Pilot, final_look_power: PowerFunction | None, limit: float, power: float, min_size: int
) -> int | None:
    """Return a budget of cases whose final look alone has `power`, rounded up to two significant digits.

    Earlier looks only add power. Return None if the study cannot have a budget, or if no size is sufficient.
    """
    if not pilot.supports_budget or final_look_power is None:
        return None
    size = find_required_size(final_look_power, limit, power, min_size)
    if not size:
        return None
    case_count = ceil(size * pilot.study_cases_per_unit)
    step: int = 10 ** max(0, len(str(case_count)) - 2)
    return ceil(case_count / step) * step


def compute_plan(pilot: Pilot, power: float, sizes: Sequence[int], budget: int | None) -> Plan | None:
    """Return the size that reaches `power` and the power at each of `sizes`, or None if the pilot has no interval.

    Without a `budget`, the plan proposes one.
    """
    info, rule, level = pilot.info, pilot.rule, pilot.study.level
    if not isfinite(pilot.estimate):
        return None
    power_function = pilot.build_pass_power_function(level)
    if power_function is None:
        return None

    true_value = pilot.sign * pilot.estimate
    required_size = None
    if true_value >= pilot.limit:
        required_size = find_required_size(power_function, pilot.limit, power, pilot.min_size)
    required_size_if_equal = None
    if no_difference_power := pilot.build_no_difference_power_function(level):
        required_size_if_equal = find_required_size(no_difference_power, pilot.limit, power, pilot.min_size)
    if required_size and not budget:
        final_look_power = pilot.build_pass_power_function(compute_look_level(level, 1))
        budget = compute_budget(pilot, final_look_power, pilot.limit, power, required_size)
    simulation = pilot.simulate_budget(budget) if budget else None

    decimals = info.decimals if info and not rule.relative else 3
    default_sizes = _DEFAULT_REPEAT_COUNTS if pilot.unit == "repeat" else _DEFAULT_SIZES
    rows = []
    for size in sorted({*(sizes or default_sizes), *filter(None, (required_size, pilot.size))}):
        if size < pilot.min_size:
            rows.append(PlanRow(size, 0.0, None))
            continue
        pass_probability = round(power_function(size, pilot.limit), 3)
        margin = find_minimum_margin(power_function, true_value, size, power, 10.0 ** (1 - decimals))
        rows.append(PlanRow(size, pass_probability, margin))

    plan = Plan(
        metric=rule.metric,
        statement=RuleMessage.STATEMENT(rule=rule, info=info),
        limit=rule.limit,
        power=power,
        assumed=pilot.estimate,
        pilot_cases=pilot.case_count or None,
        cases_needed=pilot.convert_to_cases(required_size),
        cases_needed_if_equal=pilot.convert_to_cases(required_size_if_equal),
        summary="",
        decimals=decimals,
        sizes=rows,
        in_points=pilot.study.percent and (info is None or info.is_rate) and not rule.relative,
        unit=pilot.unit,
        pilot_size=pilot.size or None,
        size_needed=required_size,
        budget=budget,
        expected_cases=round(simulation.expected_size) if simulation else None,
        budget_chance=round(simulation.pass_probability, 3) if simulation else None,
    )
    summary = RuleMessage.PLAN(plan=plan, rule=rule, info=info, if_equal=required_size_if_equal, course=simulation)
    return replace(plan, summary=summary)
