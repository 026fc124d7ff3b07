"""The accounting of input records: each is scored, missing, or excluded for a stated reason."""

from enum import StrEnum, auto

from msgspec import Struct


class Exclusion(StrEnum):
    """Why a record is neither scored nor missing. The value is the key in the JSON."""

    EARLY_STOPPING = auto()
    """The tool stopped sampling the case on purpose."""
    BY_TOOL = auto()
    """The tool omits the record from its own results for another reason."""
    OTHER_ATTEMPT = auto()
    """Another attempt at the same response counts."""
    WHERE = auto()
    """The study's `where` does not select the record."""
    UNLISTED = auto()
    """The cases file does not list the record's id."""
    NOT_APPLICABLE = auto()
    """No reported metric applies to the case."""
    OUT_OF_ORDER = auto()
    """Under a budget, the case is not in the completed prefix of the sampling order."""
    SELF_MATCH = auto()
    """The record is a vote between a system and itself."""


class RecordCounts(Struct, frozen=True, kw_only=True):
    """One system's records, including the expected ones that are absent. `total` is the sum of the three counts."""

    system: str
    """Empty for votes, each of which belongs to two systems."""
    total: int
    scored: int
    """The number of responses that did not fail and have a score for at least one metric."""
    missing: int
    excluded: int
    exclusions: dict[str, int]
    """The number of excluded records by `Exclusion` value."""

    def __post_init__(self) -> None:
        if self.scored + self.missing + self.excluded != self.total:
            raise AssertionError(f"scored, missing and excluded do not add up to total: {self}")
