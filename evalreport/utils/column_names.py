"""The column names and row labels that have a known meaning. Nothing is inferred from any other name.

The column patterns are matched against the whole name in snake case, in which an underscore separates the words.
"""

import re
from typing import Literal

from evalreport.utils.names import ID_COLUMNS, is_id_column

HIGHER_IS_BETTER_COLUMNS = frozenset(
    [
        "score",
        "accuracy",
        "acc",
        "correct",
        "correctness",
        "pass",
        "passed",
        "resolved",
        "success",
        "reward",
        "quality",
        "exact_match",
        "f1",
        "pass_rate",
        "success_rate",
        "win_rate",
    ]
)
_ASPECT_COLUMNS = frozenset(
    [
        *("precision", "recall", "faithfulness", "groundedness", "relevance", "helpfulness", "bleu", "rouge"),
        *("context_precision", "context_recall", "answer_relevancy", "answer_correctness"),
    ]
)
_NEUTRAL_PATH_WORDS = frozenset(
    [
        *("info", "data", "details", "meta", "metadata", "summary", "stats", "result", "results", "output", "outputs"),
        *("metric", "metrics", "scores", "eval", "evaluation", "grading", "grader", "judge", "final", "overall"),
        *("cot", "direct", "usage", "timing"),
    ]
)
"""The words of a path that say where a value is stored or how it was obtained, and not what it measures."""
_KEY_ROLE_BY_WORD: dict[str, Literal["system", "repeat", "id"]] = {
    **dict.fromkeys(("model", "system", "variant", "version", "config", "format", "method", "provider"), "system"),
    **dict.fromkeys(("seed", "run", "rep", "repetition", "replicate", "iteration", "rollout", "sample"), "repeat"),
    **dict.fromkeys(("task", "benchmark", "dataset", "subset", "subject", "suite", "split", "category"), "id"),
}
LOWER_IS_BETTER_COLUMNS = frozenset(["error_rate", "failure_rate", "loss", "perplexity", "wer"])
COST_COLUMNS = frozenset(["cost", "price", "latency", "duration"])
ATTEMPT_COLUMNS = (
    *("attempt", "attempt_number", "attempt_num", "attempt_no", "attempt_index", "attempt_idx"),
    *("retry", "retry_number", "retry_index", "retry_count", "try", "try_number"),
)
"""The columns that number the attempts at one response, in order of priority."""

QUESTION_COLUMNS_BY_FORMAT = {
    "table": ("question", "query", "input", "problem"),
    "votes": ("question_id", "prompt_id", "query_id", "question", "prompt", "query"),
    "json": ("input", "inputs", "question", "query"),
    "azure_ai": ("query", "question", "conversation", "messages"),
    "mlflow": ("inputs", "request", "question", "questions", "query", "prompt"),
}
"""The columns that identify a case's question, in order of priority. Readers derive case ids from the first match."""
QUESTION_COLUMNS = QUESTION_COLUMNS_BY_FORMAT["table"]
ANSWER_KEY_COLUMNS = (
    *("target", "expected", "expected_output", "expected_answer", "reference", "reference_answer"),
    *("gold", "gold_answer", "gold_label", "ground_truth", "truth", "answer_key", "correct_answer", "true_label"),
)

_METRIC_AFFIX_PATTERN = re.compile(r"^(scores?|metrics?|is)_|_(ms|s|secs?|seconds|usd|eur|pct|percent)$")
_INPUT_OR_OUTPUT_PATTERN = re.compile(
    r"(expected|gold|true|should)_.*|((model|system|llm|actual|generated|final|raw|user|predicted|extracted|human|inputs?|outputs?)_)*"
    r"(inputs?|outputs?|prompt|question|query|answer|response|reply|completion|pred|prediction|predicted|label|text)"
)
_METADATA_PATTERN = re.compile(
    r"(n|num|tokens)_.*|(.*_)?(tokens?|count|length|len|retries|index|idx|row|order|position|number|seed|temperature|"
    r"top_[pk]|timestamp|date|created|at|(start|end)_time)"
)
_FAILURE_PATTERN = re.compile(
    r"(.*_)?((error|exception|traceback|failure|status)\w*|(err|fail|failed|timeout|timed_out|http)\d*(_.*)?)"
)
# A failure word that is negated, is the object of a verb, is inside a group of checks, or is followed by a noun.
_CHECK_NAME_PATTERN = re.compile(
    r"(.*_)?(no|not|without|checks?|assert(ions?|s)?|scores?|metrics?|tests?|rubrics?|criteria|valid|correct"
    r"|(?!(has|is|was|requests|status|https|process|aws|dns|tls|os)_)[a-z]+[^s_]s)_(.*_)?(err|exception|fail|status|time|http).*"
    r"|(.*_)?(errors?|exceptions?|failures?|status|timeouts?|http)_(?!(flag|occurred|raised|hit|error|timeout)$).+"
)
_BILLED_WORDS = frozenset(["cost", "costs", "price", "spend", "usd", "eur", "tokens"])
_UNBILLED_WORDS = frozenset(["per", "score", "rate", "share", "ok", "max", "min", "limit", "budget"])
"""A name with one of these is a ratio, a grade or a setting, and not an amount that a call used."""
_GRADER_PATTERN = (
    r"(.*_)?((judge|grader|evaluator|scorer|rater|annotator|verifier|rubric)({0})*"
    r"|(judging|grading|scoring|eval|evaluation|reward)_(model|llm|prompt)({0})*|(judged|graded|scored|evaluated|rated)_by)"
).format(r"_(model|llm|provider|name|id|version|revision|hash|prompt|template|config|temperature|type)")
_SAMPLE_SIZE_PATTERN = (
    r"n|count|support|frequency|(n|num|number_of|total)_({0})s|({0}|batch|group)_(size|count)|({0})s"
).format("sample|case|example|item|row|question|instance|observation|trial")
_SCALE_WORDS = frozenset(["max", "maximum", "possible", "scale", "range", "out", "full"])
_SCORE_WORDS = frozenset(["score", "value", "points", "marks", "rating", "grade"])
_FINISH_REASON_PATTERN = re.compile(r"(.*_)?(finish|stop|done)_reason")
_AMBIGUOUS_FAILURE_PATTERN = re.compile(
    r"fail(ed|ures?)?|(.*_)?(fail(ure)?_(reason|mode|category|type|message|cause)|error_(category|analysis))s?"
)
_UNBOUNDED_QUANTITY_PATTERN = re.compile(
    r"(.*_)?(costs?|price|usd|eur|latency|duration|time|seconds|secs?|ms|ttft|tokens?|length|count|loss|perplexity)(_.*)?"
)
_AGGREGATE_LABELS = ("total", "totals", "grand total", "grand totals", "sum", "average", "avg", "mean", "overall")
SUMMARY_ROW_IDS = frozenset(
    change_case(label) + suffix
    for label in (*_AGGREGATE_LABELS, "all", "summary")
    for change_case in (str.lower, str.upper, str.title, str.capitalize)
    for suffix in ("", ":")
)
"""The usual spellings of the ids that suggest a summary row."""


def _to_snake_case(name: str) -> str:
    """Return the words of `name` in lowercase, joined by underscores. Splits camelCase and at punctuation."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+", "_", name).strip("_").lower()


def split_words(name: str) -> list[str]:
    """Return the words of `name` in lowercase."""
    return _to_snake_case(name).split("_")


def _strip_metric_affixes(name: str) -> str:
    """Return `name` in snake case, without a prefix such as `scores_` or a unit suffix such as `_ms`."""
    return _METRIC_AFFIX_PATTERN.sub("", _to_snake_case(name))


def _get_base_name(name: str) -> str:
    """Return the metric `name` without its affixes, its cutoff, and a path of neutral words."""
    path, _, leaf = name.rpartition(".")
    if path and set(split_words(path)) <= _NEUTRAL_PATH_WORDS | set(split_words(leaf)):
        name = leaf
    return _strip_metric_affixes(re.sub(r"(?i)(@|_at_)(\d+|k)$", "", name))


def is_aspect_column(name: str) -> bool:
    """Return whether `name` denotes one aspect of quality, such as `faithfulness`, instead of the overall result."""
    return _get_base_name(name) in _ASPECT_COLUMNS


def infer_key_role(name: str) -> Literal["system", "repeat", "id"] | None:
    """Return the likeliest role of a column that distinguishes rows with one id. It only orders suggestions."""
    words = [word for word in split_words(name) if word not in ("id", "name", "index", "idx", "number")]
    return _KEY_ROLE_BY_WORD.get(words[-1]) if words else None


def is_result_column(name: str) -> bool:
    """Return whether `name` denotes something that a run produces, so that it cannot identify a case."""
    leaf = name.rpartition(".")[2]
    is_output = is_input_or_output_column(leaf) and not (is_question_column(leaf) or _to_snake_case(leaf) == "text")
    is_measurement = infer_direction(leaf) or is_generic_score_column(leaf) or is_unbounded_quantity_column(name)
    return bool(is_output or is_measurement or is_failure_column(name))


def is_prediction_column(name: str) -> bool:
    """Return whether `name` denotes a predicted label."""
    return not {"pred", "prediction", "predicted"}.isdisjoint(split_words(name))


def infer_direction(name: str) -> Literal["higher", "lower"] | None:
    """Return the direction in which the metric `name` improves, or None if the name does not determine it.

    A listed name keeps its direction with a cutoff, as in `pass@1`, and under a path that does not say what is
    measured, as in `reward_info.reward` but not `toxicity.score` or `attack.success`.
    """
    base_name = _get_base_name(name)
    if base_name in HIGHER_IS_BETTER_COLUMNS or base_name in _ASPECT_COLUMNS:
        return "higher"
    if base_name in LOWER_IS_BETTER_COLUMNS or base_name in COST_COLUMNS:
        return "lower"
    return None


def is_cost_column(name: str) -> bool:
    """Return whether `name` denotes money or time spent."""
    return _strip_metric_affixes(name) in COST_COLUMNS


def is_billed_column(name: str) -> bool:
    """Return whether `name` denotes money or tokens, which a call uses even if it fails."""
    words = set(split_words(name))
    return bool(words & _BILLED_WORDS) and not words & _UNBILLED_WORDS and not is_failure_column(name)


def is_unbounded_quantity_column(name: str) -> bool:
    """Return whether `name` denotes a quantity with no upper bound, such as seconds, dollars or tokens."""
    words = _to_snake_case(name)
    return bool(_UNBOUNDED_QUANTITY_PATTERN.fullmatch(words)) and not words.endswith(("score", "rate", "share"))


def is_input_or_output_column(name: str) -> bool:
    """Return whether `name` denotes a model's input, its output or an answer key."""
    words = _to_snake_case(name)
    return words in ANSWER_KEY_COLUMNS or bool(_INPUT_OR_OUTPUT_PATTERN.fullmatch(words))


def is_metadata_column(name: str) -> bool:
    """Return whether `name` denotes a counter, an index, a sampling parameter or a timestamp."""
    return bool(_METADATA_PATTERN.fullmatch(_to_snake_case(name)))


def is_failure_column(name: str) -> bool:
    """Return whether `name` denotes a call's error or status, unlike `error_rate` or `expected_status`."""
    words = _to_snake_case(name)
    if infer_direction(name) or words.startswith(("expected", "should")):
        return False
    return bool(_FAILURE_PATTERN.fullmatch(words))


def is_possible_check_column(name: str) -> bool:
    """Return whether the failure column `name` could instead be a check on the answer, such as `handles_errors`."""
    return bool(_CHECK_NAME_PATTERN.fullmatch(_to_snake_case(name)))


def is_finish_reason_column(name: str) -> bool:
    """Return whether `name` denotes the reason why generation stopped."""
    return bool(_FINISH_REASON_PATTERN.fullmatch(_to_snake_case(name)))


def is_ambiguous_failure_column(name: str) -> bool:
    """Return whether `name` could mark either a failed call or an incorrect answer."""
    return bool(_AMBIGUOUS_FAILURE_PATTERN.fullmatch(_to_snake_case(name)))


def is_generic_score_column(name: str) -> bool:
    """Return whether `name` denotes a score without saying of what, as `score` and `metric_value` do."""
    return _strip_metric_affixes(name) in _SCORE_WORDS


def is_direction_column(name: str) -> bool:
    """Return whether `name` denotes the direction in which a score improves."""
    return not {"direction", "better", "goal", "objective"}.isdisjoint(split_words(name))


def is_grader_column(name: str) -> bool:
    """Return whether `name` denotes who or what graded a response, unlike `judge_score` or `judge_reasoning`."""
    return bool(re.fullmatch(_GRADER_PATTERN, _to_snake_case(name)))


def is_scale_column(name: str, metric_name: str) -> bool:
    """Return whether `name` denotes the scale or the maximum of the metric, unlike `max_tokens`."""
    words = set(split_words(name))
    other_words = words - _SCALE_WORDS - _SCORE_WORDS - {"of", *split_words(metric_name)}
    return not words.isdisjoint(_SCALE_WORDS) and not other_words


def is_sample_size_column(name: str) -> bool:
    """Return whether `name` denotes the number of cases that a row summarizes."""
    return bool(re.fullmatch(_SAMPLE_SIZE_PATTERN, _to_snake_case(name)))


def is_question_column(name: str) -> bool:
    """Return whether `name` denotes a case's question in any format."""
    return any(_to_snake_case(name) in names for names in QUESTION_COLUMNS_BY_FORMAT.values())


def has_id_like_name(name: str) -> bool:
    """Return whether `name` is a standard id column, or its last word is id, uid or uuid."""
    last_word = _to_snake_case(name).rpartition("_")[2]
    return is_id_column(name, ID_COLUMNS) or last_word in ("id", "uid", "uuid")


def is_aggregate_label(text: str) -> bool:
    """Return whether `text` names a sum or a mean of other rows."""
    return text.casefold() in _AGGREGATE_LABELS


def is_summary_row_id(text: str) -> bool:
    """Return whether the id `text` suggests a summary row. Accepts more labels than `is_aggregate_label`."""
    return text.casefold().rstrip(":") in SUMMARY_ROW_IDS
