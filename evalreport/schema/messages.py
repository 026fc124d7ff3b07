"""Message codes and their parameters. `render.messages` formats them as sentences."""

from enum import Enum, auto
from typing import Any


class MessageCode(Enum):
    """The base of the message enums. Calling a member with keyword parameters returns a `Message`."""

    def __call__(self, **parameters: Any) -> Message:
        return Message(self, parameters)


class Message:
    __slots__ = ("code", "parameters")

    def __init__(self, code: MessageCode, parameters: dict[str, Any]) -> None:
        self.code, self.parameters = code, parameters

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.code, self.parameters) == (other.code, other.parameters)

    def __hash__(self) -> int:
        return hash(self.code)

    def __repr__(self) -> str:
        return f"{self.code}({self.parameters})"


class Note(MessageCode):
    """Notes on how the inputs were interpreted."""

    ROW_NUMBERS = auto()
    HASHED_IDS = auto()
    PAIRED_BY_QUESTION = auto()
    UNPAIRED = auto()
    SYSTEMS_FROM = auto()
    BASELINE_BY_POSITION = auto()
    REPEATS_FROM = auto()
    MAX_REPEATS = auto()
    UNEVEN_REPEATS = auto()
    SAME_REPEATS = auto()
    SETTING_DIFFERS = auto()
    REPEATS_VARY_BY_CASE = auto()
    FAILED_ROWS = auto()
    EXCLUDED_RECORDS = auto()
    EXCLUDED_SCORES = auto()
    UNLISTED_IDS = auto()
    SYSTEM_LEFT_OUT = auto()
    COLUMNS_LEFT_OUT = auto()
    RARE_NAMES_LEFT_OUT = auto()
    LIMIT_ON = auto()
    NO_DIRECTION = auto()
    NO_WORST_VALUE = auto()
    RARE_LABELS = auto()
    DISPUTED_KEYS = auto()


class Heading(MessageCode):
    """Titles and descriptions of a study, its sampling unit and its interval methods."""

    PAIR = auto()
    TREND = auto()
    SYSTEMS = auto()
    VOTES = auto()
    UNIT = auto()
    WEIGHTING = auto()
    FROZEN = auto()
    TECHNIQUE = auto()


class Remark(MessageCode):
    """Notes on one row of scores or differences."""

    POSITIVE_ANSWERS = auto()
    HUMAN_LABELS = auto()
    UNDEFINED_RESAMPLES = auto()
    NO_RATIO = auto()
    NO_SPREAD = auto()
    FLAT_RESAMPLES = auto()
    ALL_PASS = auto()
    ALL_FAIL = auto()
    CONSTANT_SCORES = auto()
    FLAT_RUNS = auto()
    NO_SCORE = auto()
    OTHER_SCALES = auto()
    OTHER_MODELS = auto()
    OTHER_WEIGHTS = auto()
    LOW_GRADE = auto()
    SHARED_CASES = auto()


class Caveat(MessageCode):
    """Why a statistic has no value, no interval or an unbounded confidence limit."""

    NO_CASES = auto()
    ONE_CLUSTER = auto()
    SAME_DIFFERENCES = auto()
    SAME_VALUES = auto()
    TOO_FEW = auto()
    DOMINANT_CLUSTER = auto()
    OPEN_END = auto()
    ONE_TRUE_LABEL = auto()
    INFINITE = auto()
    FLAT_HUMAN_SCORES = auto()
    NO_POSITIVE_ANSWER = auto()
    NO_POSITIVE = auto()
    ONE_LABEL = auto()
    NO_HUMAN_SCORE = auto()
    SHARED_HUMAN_SCORES = auto()
    UNLABELLED_STRATA = auto()


class GradeReason(MessageCode):
    """Why a grade is no higher."""

    SHORTFALL = auto()
    ADVICE = auto()


class Cause(MessageCode):
    """The reason for a rule's outcome. A member's name in lower case is the `cause` value in the JSON."""

    MEETS = auto()
    MISSES = auto()
    STRADDLES = auto()
    OTHER_CASES = auto()
    DISPUTED_TRUTH = auto()
    MISSING_ANSWERS = auto()
    UNBOUNDED_MISSING = auto()
    UNDESCRIBED_MISSING = auto()
    LOW_GRADE = auto()
    RARE_LABELS = auto()
    FAILS_ONLY_AS_SCORED = auto()
    ALL_PASSED = auto()
    SOME_FAILED = auto()
    NO_REGRESSIONS = auto()
    REGRESSIONS = auto()
    BASELINE_MISSING = auto()
    NOT_ALL_RUN = auto()
    UNSEEN_COLLAPSES = auto()
    UNSEEN_OUTLIERS = auto()
    UNSAMPLED_WEIGHT = auto()
    UNSAMPLED_LABELS = auto()
    UNKNOWN_LABELS = auto()
    UNLABELLED_STRATA = auto()
    CUMULATIVE_REGRESSION = auto()


class Advice(MessageCode):
    """Recommendations for resolving an inconclusive rule."""

    SAME_CASES = auto()
    MORE_OF_EACH_LABEL = auto()
    MORE_IN_EACH_RUN = auto()
    ONE_TRUTH = auto()
    RERUN_MISSING = auto()
    NO_INTERVAL = auto()
    MORE_CASES = auto()
    MORE_TO_FAIL = auto()
    AT_THE_LIMIT = auto()
    NEXT_BATCH = auto()
    BUDGET_SPENT = auto()
    RUN_THE_REST = auto()
    RUN_THE_HEAVY = auto()
    RUN_EVERY_LABEL = auto()
    LIST_LABELS = auto()
    LABEL_EVERY_STRATUM = auto()
    LABEL_EACH_RUN = auto()
    MORE_HUMAN_LABELS = auto()
    MOVE_REFERENCE_RUN = auto()


class RuleMessage(MessageCode):
    """Statements of a rule, its outcome and its plan, and notes on a decision."""

    STATEMENT = auto()
    OUTCOME = auto()
    PLAN = auto()
    UNRELATED_FAILURES = auto()
    MISSING_IGNORED = auto()
    UNRANDOMIZED_ORDER = auto()
    OUT_OF_ORDER = auto()
