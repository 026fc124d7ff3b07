"""Message codes for the notes that a reader attaches to a log."""

from enum import auto

from evalreport.schema.messages import MessageCode


class LogNote(MessageCode):
    """Notes are published, so their parameters must be counts and names only.

    A note with the parameter `only_with` is shown only if that metric is reported.
    """

    UNFINISHED = auto()
    FAILED = auto()
    NOT_SCORES = auto()
    MORE_METRICS = auto()
    OTHER_TOTAL = auto()
    SAME_QUESTION = auto()
    NO_SAMPLES = auto()
    REDUCED = auto()
    LOG_PERPLEXITY = auto()
    NOT_MEANS = auto()
    UNLOGGED_CASES = auto()
    UNLOGGED_TASK = auto()
    UNLOGGED_RUNS = auto()
    UNCHECKED = auto()
    SEVERAL_GROUPS = auto()
    FEWER_TESTS = auto()
    WEIGHTED_BATTLES = auto()
    NOT_EVALUATED = auto()
    MODEL_FALLBACKS = auto()
