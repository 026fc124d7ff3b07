"""Reads Arena-Hard's judgments or battles, in which each system plays against one reference model."""

from statistics import fmean

from evalreport.readers.adapters.base import PROPORTION_METRIC, DeclaredMetric, Export, JsonObject, Response, ToolFile
from evalreport.readers.log_notes import LogNote
from evalreport.utils.grouping import group_by_key

_PER_QUESTION_METRIC = "win_share_by_question"
_POOLED_METRIC = "win_share"
_DECLARED_METRICS = {
    _PER_QUESTION_METRIC: PROPORTION_METRIC,
    _POOLED_METRIC: DeclaredMetric("higher", "unbounded", total_only=True),
}
# model_a is the reference.
_OUTCOME_BY_WINNER = {"model_b": 1.0, "model_a": 0.0, "tie": 0.5, "tie (bothbad)": 0.5, "both_bad": 0.5}
# The outcomes for answer A. A decisive verdict counts three times.
_OUTCOMES_BY_VERDICT = {
    **dict.fromkeys(("A>>B", "B<<A"), (1.0,) * 3),
    **dict.fromkeys(("A>B", "B<A"), (1.0,)),
    **dict.fromkeys(("A=B", "B=A"), (0.5,)),
    **dict.fromkeys(("A<B", "B>A"), (0.0,)),
    **dict.fromkeys(("A<<B", "B>>A"), (0.0,) * 3),
}


def read_export(file: ToolFile) -> Export | None:
    if "games[]" not in file.preview.keys:
        # The file is read as pairwise votes if the study uses its winner column, or if it has no single reference.
        if "winner" in file.requested_columns:
            return None
        if not _has_single_reference(file.read_first_rows(200)) or not _has_single_reference(file.rows):
            return None

    rows_by_system = {
        system: group_by_key((str(row["uid"] if "uid" in row else row["question_id"]), row) for row in rows)
        for system, rows in group_by_key((row.get("model_b") or row["model"], row) for row in file.rows).items()
    }
    # The linearized values average to the pooled share only over all questions. It is therefore omitted if systems
    # have different questions, or if the study uses another column, as a slice does.
    question_sets = {frozenset(rows_by_question) for rows_by_question in rows_by_system.values()}
    include_pooled = len(question_sets) == 1 and set(file.requested_columns) <= _DECLARED_METRICS.keys()

    responses = []
    for system, rows_by_question in rows_by_system.items():
        responses += _build_responses(system, rows_by_question, include_pooled)
    notes = (LogNote.WEIGHTED_BATTLES(only_with=_POOLED_METRIC),) if include_pooled else ()
    return Export("Arena-Hard", responses, _DECLARED_METRICS, primary_metric=_PER_QUESTION_METRIC, notes=notes)


def _build_responses(
    system: str, rows_by_question: dict[str, list[JsonObject]], include_pooled: bool
) -> list[Response]:
    responses = []
    outcomes_by_question = []
    for question_id, rows in rows_by_question.items():
        outcomes = [outcome for row in rows for outcome in _list_outcomes(row)]
        responses.append(
            Response(
                id=question_id,
                system=system,
                scores={_PER_QUESTION_METRIC: fmean(outcomes) if outcomes else None},
                failed=not outcomes,
                # Runs must agree on `question`, so runs against different references are not paired.
                question=[question_id, rows[0]["baseline"]] if "baseline" in rows[0] else None,
                fields={field: rows[0][field] for field in ("category", "judge") if field in rows[0]},
            )
        )
        if outcomes:
            outcomes_by_question.append(outcomes)
    if include_pooled and outcomes_by_question:
        judged_responses = [response for response in responses if not response.failed]
        for response, value in zip(judged_responses, _linearize_pooled_share(outcomes_by_question), strict=True):
            response.scores[_POOLED_METRIC] = value
    return responses


def _list_outcomes(row: JsonObject) -> list[float]:
    """Return the system's outcomes in a battle or a judgment. A judgment needs a verdict in both of its games."""
    if "games" not in row:
        return [_OUTCOME_BY_WINNER[row["winner"]]]
    # The system is answer B in the first game, and answer A in the second.
    first_game, second_game = (_OUTCOMES_BY_VERDICT.get((game or {}).get("score") or "") for game in row["games"])
    if not first_game or not second_game:
        return []
    return [*(1 - outcome for outcome in first_game), *second_game]


def _linearize_pooled_share(outcomes_by_question: list[list[float]]) -> list[float]:
    """Return the Taylor linearization of the ratio wins / battles, as one value per question.

    The values have the ratio's mean and standard error. Arena-Hard writes a decisive verdict three times, so systems
    have different rows, and only questions can be paired.
    """
    mean_battle_count = fmean(map(len, outcomes_by_question))
    pooled_share = fmean(map(sum, outcomes_by_question)) / mean_battle_count
    return [
        pooled_share + (sum(outcomes) - pooled_share * len(outcomes)) / mean_battle_count
        for outcomes in outcomes_by_question
    ]


def _has_single_reference(rows: list[JsonObject]) -> bool:
    return len({row.get("model_a") for row in rows}) == 1
