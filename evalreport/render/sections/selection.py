"""The sentences and the table of a selection among several candidates."""

from msgspec import structs

from evalreport.numerals import format_count
from evalreport.render.rule_estimates import build_rule_estimate_cell
from evalreport.render.table import Cell, Table, TableRow, get_tone
from evalreport.render.view import FindingsView
from evalreport.schema.selection import CandidateResult
from evalreport.utils.errors import format_list

_STATUS_LABELS = {"selected": "Selected", "pass": "Passes", "inconclusive": "Not settled", "fail": "Fails"}
_OUTCOME_LABELS = {"pass": "Pass", "inconclusive": "Not settled", "fail": "Fail"}
_MAX_NAMED_SYSTEMS = 3


def describe_selected_system(view: FindingsView) -> str:
    """Return the verdict of a study with an objective, or "" for any other study."""
    selection = view.selection
    if not (selection and selection.candidates):
        return ""
    candidates = selection.candidates
    statuses = [row.status for row in candidates]
    if selection.system is None:
        if names := [row.system for row in candidates if row.status == "inconclusive"]:
            return (
                f"Inconclusive: none of the {len(candidates)} candidates is shown to pass every rule. "
                f"Not settled: {format_list(names, _MAX_NAMED_SYSTEMS)}."
            )
        return f"Do not ship: each of the {len(candidates)} candidates fails a rule."

    metric, index = selection.metric, statuses.index("selected")
    label = view.format_metric_name(metric)
    value = "unknown" if selection.observed is None else view.format_value(metric, selection.observed)
    text = f"Ship {selection.system}: "
    if pass_count := statuses.count("pass"):
        extreme = "lowest" if view.metrics[metric].better == "lower" else "highest"
        text += (
            f"{pass_count + 1} of {len(candidates)} candidates pass every rule, "
            f"and of those it has the {extreme} {label}, {value}."
        )
    else:
        text += f"it is the only one of {len(candidates)} candidates shown to pass every rule. Its {label} is {value}."
    if missing_count := candidates[index].missing:
        text += f" It has no {label} for {format_count(missing_count, 'case')}."
    if names := [row.system for row in candidates[:index] if row.status == "inconclusive"]:
        text += f" At least as good on {label}, but not settled: {format_list(names, _MAX_NAMED_SYSTEMS)}."
    return text


def list_selection_caveats(view: FindingsView) -> list[str]:
    """Return the sentences on the adjusted confidence level and on the cross-validated score."""
    selection = view.selection
    if selection is None:
        return []
    caveats = [
        f"The rules use {view.rule_view.level_text} intervals, to allow for choosing among "
        f"{selection.candidate_count:,} candidates on the same cases."
    ]
    if selection.observed is None:
        return caveats
    label = view.format_metric_name(selection.metric)
    observed = view.format_value(selection.metric, selection.observed)
    if selection.estimate is None:
        caveats.append(f"The {label} of {selection.system}, {observed}, is not corrected for that choice.")
    elif (estimate := view.format_value(selection.metric, selection.estimate)) != observed:
        caveats.append(f"On new cases, expect {label} near {estimate} (cross-validated), not the observed {observed}.")
    return caveats


def build_selection_tables(view: FindingsView) -> list[Table]:
    """Return the table of candidates by rules, or no table if the study has no objective."""
    selection = view.selection
    if not (selection and selection.candidates and view.rules):
        return []
    label = view.format_metric_name(selection.metric)
    headers = ["System", "Result", label, *(f"Rule {number}" for number in range(1, len(view.rules) + 1))]
    notes = [f"Rule {number}: {rule.statement.rstrip('.')}." for number, rule in enumerate(view.rules, 1)]
    notes.append(f"Brackets hold {view.rule_view.level_text} intervals.")
    if dominated := [f"{row.system} by {row.dominated_by}" for row in selection.candidates if row.dominated_by]:
        notes.append(
            "Dominated, in that another is estimated to be as good on the objective and on every rule's metric, "
            f"and better on one: {format_list(dominated, 6)}."
        )
    rows = [_build_candidate_row(view, selection.metric, candidate) for candidate in selection.candidates]
    return [Table(f"Candidates by {label}", headers, rows, 2, notes, name="selection")]


def _build_candidate_row(view: FindingsView, metric: str, candidate: CandidateResult) -> TableRow:
    tone = get_tone("pass" if candidate.status == "selected" else candidate.status)
    value = "no value" if candidate.estimate is None else view.format_value(metric, candidate.estimate)
    cells: list[Cell | str] = [
        candidate.system,
        Cell(_STATUS_LABELS[candidate.status], "(dominated)" if candidate.dominated_by else "", tone),
        Cell(value, f"({candidate.missing:,} missing)" if candidate.missing else ""),
    ]
    record = {key: value for key, value in structs.asdict(candidate).items() if key != "rules"} | {"metric": metric}
    for number, (rule, result) in enumerate(zip(view.rules, candidate.rules, strict=True), 1):
        fields = structs.asdict(result)
        cell = build_rule_estimate_cell(view, structs.replace(rule, **fields))
        text = f"{_OUTCOME_LABELS[result.outcome]}: {cell.text}"
        cells.append(cell._replace(text=text, tone=get_tone(result.outcome)))
        keys = ("outcome", "expected", "failed") if rule.limit is None else ("outcome", "estimate", "low", "high")
        record |= {f"rule_{number}_{key}": fields[key] for key in keys}
    return TableRow(cells, record=record)
