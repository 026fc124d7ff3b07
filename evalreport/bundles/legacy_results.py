"""The keys and the rule statements of results.json in each earlier bundle format."""

import re

from evalreport.numerals import format_filter
from evalreport.study.model import Where

_SCORE_KEYS = (
    "system metric slice estimate low high standard_error n missing expected total responses "
    "expected_responses effective_n completeness grade method note if_failed"
)
_IF_FAILED_KEYS = "estimate low high significant value"
# The space-separated keys of each object, by the object's dotted path.
_FORMAT_2_KEYS = {
    "": (
        "format kind title about inputs systems baseline candidate method level seed resamples missing cases unit "
        "where by frozen notes metrics scores differences grades decision changes ranks repeats confusions plans "
        "known weighting attempts budget fixed_cases shifts ratings win_rates votes"
    ),
    "metrics": (
        "name label column statistic scale better unit per pass_fail decimals technique scale_assumed direction_assumed"
    ),
    "differences": (
        "baseline candidate metric slice estimate low high standard_error n missing expected better worse p_value "
        "p_adjusted significant method paired note if_failed alone"
    ),
    "grades": "system metric grade effective_n units prompts models completeness reasons advice",
    "decision": "verdict rules notes",
    "decision.rules": (
        "metric kind limit where statement outcome reason estimate low high n missing expected better worse "
        "percentile note scores failed cases cases_needed clusters_needed repeats_needed budget_needed next_step "
        "cause worse_cases alone progress safe_bound"
    ),
    "decision.rules.progress": "cases most level chance_to_pass chance_to_fail looks",
    "decision.rules.progress.looks": "cases estimate low high safe_bound",
    "changes": "baseline candidate metric better worse missing",
    "ranks": "system metric rank best worst",
    "repeats": (
        "system metric case_noise repeat_noise totals unstable unstable_cases narrowing_by_cases narrowing_by_repeats"
    ),
    "confusions": "system metric labels counts unanswered",
    "budget": "cases most dealt waiting",
    "shifts": "metric first since before after estimate low high p_value significant",
    "ratings": "system slice estimate low high n wins ties losses rank best_rank worst_rank gap",
    "win_rates": "system opponent slice estimate low high n",
    "votes": "n first_won ties second_won question_column questions against_itself without_winner first_position",
    "votes.first_position": "estimate low high n",
    "scores": _SCORE_KEYS,
    "scores.if_failed": _IF_FAILED_KEYS,
    "differences.if_failed": _IF_FAILED_KEYS,
    "decision.rules.scores": _SCORE_KEYS,
    "decision.rules.scores.if_failed": _IF_FAILED_KEYS,
}
_KEYS_ADDED_IN_FORMAT_2 = {
    "": "attempts budget fixed_cases known ratings shifts votes weighting win_rates",
    "scores": "if_failed",
    "differences": "alone if_failed",
    "decision.rules": "alone budget_needed cause clusters_needed progress repeats_needed safe_bound worse_cases",
    "decision.rules.scores": "if_failed",
}
# Each pattern matches the start of a current statement after the metric's label.
_FORMAT_1_PHRASES = {
    " must pass in every case": ": every case passes",
    " must be": ":",
    " must not (fall|rise) by more than": r": \1s by at most",
    " must not": ": does not",
    " must (fall|rise)": r": \1s",
}


def is_key_of_legacy_format(format_version: int, parent_path: str, key: str) -> bool:
    """Return whether format 1 or 2 always wrote `key` in the object at the dotted `parent_path`."""
    if format_version == 1 and key in _KEYS_ADDED_IN_FORMAT_2.get(parent_path, "").split():
        return False
    return key in _FORMAT_2_KEYS.get(parent_path, "").split()


def format_versioned_filter(format_version: int, where: Where) -> str:
    """Return `where` as text. Formats 1 and 2 had no operators, so they wrote the value "<18" as "age = <18"."""
    if format_version > 2:
        return format_filter(where)
    return ", ".join(
        f"{column} = {' or '.join(value or '(empty)' for value in values)}" for column, values in where.items()
    )


def reword_statement(format_version: int, statement: str, label: str) -> str:
    """Return the current `statement` of a rule on the metric `label` as `format_version` worded it."""
    if format_version == 1:
        requirement = statement.removeprefix(label)
        for pattern, replacement in _FORMAT_1_PHRASES.items():
            if match := re.match(pattern, requirement):
                return label + match.expand(replacement) + requirement[match.end() :]
    return statement
