"""Messages about how the inputs were read."""

from collections.abc import Iterable, Mapping, Sequence

from evalreport.numerals import format_count
from evalreport.render.messages import MessageTemplates
from evalreport.schema.messages import Note
from evalreport.schema.records import Exclusion
from evalreport.utils.errors import format_list

_REPEAT_HANDLING = {
    "averaged": "averaged within each case",
    "pooled": "pooled across cases",
    "attempts": "counted as attempts",
}
_EXCLUSION_REASONS = {
    "answer": "answers or answer keys",
    "bookkeeping": "counters, indices, settings or times",
    "text": "mostly text",
    "empty": "empty",
    "partial": "in only one of the runs",
    "graded": "not pass/fail",
    "unscaled": "numbers on no known scale; name one as a metric to report it",
    "constant": "the same in every row",
}
_RECORD_EXCLUSION_REASONS = {
    Exclusion.EARLY_STOPPING: "the tool stopped early on purpose",
    Exclusion.BY_TOOL: "the tool omits them from its own results",
    Exclusion.OTHER_ATTEMPT: "another attempt at the same case counts",
    Exclusion.WHERE: "they are not among the chosen cases",
    Exclusion.NOT_APPLICABLE: "no reported metric applies to them",
}


def _describe_excluded_records(reason: Exclusion, counts: Sequence[tuple[str, int, int]]) -> str:
    """Return the note on one reason. `counts` has each system's name, excluded count and total count."""
    _, excluded_counts, total_counts = zip(*counts, strict=True)
    system_counts = format_list(f"{count:,} in {system}" for system, count, _ in counts if count)
    breakdown = f" ({system_counts})" if len(counts) > 1 else ""
    return (
        f"Excluded: {sum(excluded_counts):,} of {format_count(sum(total_counts), 'record')}{breakdown}, "
        f"since {_RECORD_EXCLUSION_REASONS[reason]}."
    )


def _describe_repeat_column(column: str, handling: Mapping[str, Sequence[str]]) -> str:
    """Return the note on the repeat column. `handling` maps each way of combining repeats to its metrics."""
    clauses = [_REPEAT_HANDLING[method] for method in handling]
    if len(clauses) > 1:
        clauses = [f"{_REPEAT_HANDLING[method]} for {format_list(metrics)}" for method, metrics in handling.items()]
    return f"Repeats come from the column {column}, and are {'; '.join(clauses)}."


def _describe_uneven_repeats(counts: Iterable[tuple[str, int]]) -> str:
    system_counts = format_list(f"{system} has {count}" for system, count in counts)
    return f"The runs differ in their repeats of each case: {system_counts}."


INPUT_TEMPLATES: MessageTemplates = {
    Note.ROW_NUMBERS: "There is no id column, so each row is a case, named by its number.",
    Note.HASHED_IDS: "Ids under {column} that could be sensitive are shown as the first 16 digits of their SHA-256; "
    "the option --show {column} shows them as they are.",
    Note.UNPAIRED: "The runs are unpaired. A difference combines each run's own interval by Newcombe's method, "
    "and its count of cases is the total of both runs.",
    Note.PAIRED_BY_QUESTION: "The runs gave the same questions other ids, so they are paired by {column}, "
    "under the ids of {system}.",
    Note.SYSTEMS_FROM: "Systems come from the column {column}.",
    Note.BASELINE_BY_POSITION: "{system} is taken as the baseline because it comes first; baseline names another run.",
    Note.REPEATS_FROM: _describe_repeat_column,
    Note.MAX_REPEATS: "{system} is expected to have {count} repeats of each case, since {case} has.",
    Note.SAME_REPEATS: (
        "Every repeat of {metric} gave the same answer in {systems:list}; check that none came from a cache."
    ),
    Note.SETTING_DIFFERS: "{column} differs between the runs, so a difference may come from the {kind}.",
    Note.UNEVEN_REPEATS: _describe_uneven_repeats,
    Note.REPEATS_VARY_BY_CASE: "Cases have {min_count} to {max_count} repeats. "
    "One with equally many in every run is complete.",
    Note.EXCLUDED_RECORDS: _describe_excluded_records,
    Note.EXCLUDED_SCORES: "Excluded: {count:#score} of {metric} that the tool omits from its own results.",
    Note.FAILED_ROWS: (
        "Missing: the scores of {count:#row} that {column} marks as failed (errors: none lets them stand)."
    ),
    Note.UNLISTED_IDS: "Left out: {count:#id} that the cases file does not list, such as {some:list}.",
    Note.SYSTEM_LEFT_OUT: "Left out: {system}, which has no row among the chosen cases.",
    Note.COLUMNS_LEFT_OUT: lambda columns, kind: f"Left out: {format_list(columns)} ({_EXCLUSION_REASONS[kind]}).",
    Note.RARE_NAMES_LEFT_OUT: "Left out: {count:#name} that fewer than half the cases have.",
    Note.LIMIT_ON: "The limit is on {metric} alone.",
    Note.NO_DIRECTION: "No direction is declared for {metrics:list}, so changes read as higher or lower.",
    Note.NO_WORST_VALUE: "{metric} has no worst value, so its missing answers stay missing.",
    Note.RARE_LABELS: "{metric} has {count:#label} with under {fewest} cases; its interval may be too narrow.",
    Note.DISPUTED_KEYS: "{column} differs within {cases:#case}; each answer is held against its own.",
}
