"""The value types of study keys, each with a parser for the forms that users write."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

from evalreport.utils.names import to_cell_text

_BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Percentage(float):
    """A limit written with %, stored as a fraction. The metric's scale later determines what it means."""


class KeySpec(NamedTuple):
    """How a study key is parsed and documented."""

    expected: str
    """Describes a valid value. Follows the word "expected" in error messages."""
    python_type: str
    """The type annotation of the Python keyword."""
    metavar: str | None
    """The metavar of the command-line option: empty for a flag, and None if the key has no option."""
    parse: Callable[[Any], Any] = lambda value: value
    repeatable: bool = False
    per_metric: bool = False
    """Whether the option may be written METRIC=VALUE, once for each metric."""
    help: str = ""

    def __call__(self, help: str, **overrides: Any) -> KeySpec:
        """Return a copy with the given help text and field overrides."""
        return self._replace(help=help, **overrides)


def get_key_specs(struct_type: type) -> dict[str, tuple[Any, KeySpec]]:
    """Return the type and `KeySpec` of each field that users may set, which are the `Annotated` fields."""
    return {
        name: get_args(annotation)
        for name, annotation in struct_type.__annotations__.items()
        if hasattr(annotation, "__metadata__")
    }


def to_list(value: Any) -> list[Any]:
    """Return a list, tuple or set as a list, None as an empty list, and any other value as a list of one."""
    if value is None:
        return []
    if isinstance(value, list | tuple | set):
        return list(value)
    return [value]


def _parse_number(value: Any) -> float:
    text = str(value).replace("−", "-").strip()
    if text.endswith("%"):
        # An exponent avoids the rounding error of a division by 100.
        return float(text.removesuffix("%").strip() + "e-2")
    return float(text)


def _parse_limit(value: Any) -> float:
    number = _parse_number(value)
    return Percentage(number) if isinstance(value, Percentage) or "%" in str(value) else number


def _parse_word(value: Any) -> Any:
    """Return a string in lowercase, or as a bool if it is a boolean word. Other values are unchanged."""
    if not isinstance(value, str):
        return value
    word = value.lower()
    return _BOOLEAN_WORDS.get(word, word)


def _parse_where(value: Any) -> dict[str, list[str]]:
    if not isinstance(value, Mapping) or not all(map(to_list, value.values())):
        raise ValueError(value)
    return {str(column): [to_cell_text(cell) for cell in to_list(cells)] for column, cells in value.items()}


def _parse_scale(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        value = value.split(",")
    if isinstance(value, list | tuple):
        return [float(bound) for bound in value]
    return _parse_word(value)


def _parse_unique_values(value: Any) -> list[str]:
    return list(dict.fromkeys(map(to_cell_text, to_list(value))))


def _parse_id_columns(value: Any) -> str | list[str] | None:
    """Return one column as its name, and the columns of a composite id as a list."""
    if isinstance(value, Mapping):
        raise ValueError(value)
    names = _parse_unique_values(value)
    return names if len(names) > 1 else next(iter(names), None)


def _parse_values_or_none(value: Any) -> list[str]:
    """Return the values as text: none for the word "none", and NAME=VALUE for the entries of a mapping."""
    if isinstance(value, Mapping):
        return [f"{name}={cell}" for name, cells in value.items() for cell in _parse_unique_values(cells)]
    values = to_list(value)
    if len(values) == 1 and _parse_word(values[0]) == "none":
        return []
    return _parse_unique_values(value)


def _parse_score_map(value: Any) -> dict[str, float]:
    """Return the score of each word, from a mapping or from WORD=NUMBER strings."""
    pairs = value.items() if isinstance(value, Mapping) else (str(item).rpartition("=")[::2] for item in to_list(value))
    entries = [(to_cell_text(word).strip(), _parse_number(score)) for word, score in pairs]
    has_conflict = len({(word.casefold(), score) for word, score in entries}) > len(
        {word.casefold() for word, _ in entries}
    )
    if has_conflict or not all(word and not _is_number(word) and abs(score) < 1e90 for word, score in entries):
        raise ValueError(value)
    return dict(entries)


def _is_number(text: str) -> bool:
    return text.lstrip("+-").replace(".", "", 1).isdigit()


def make_choice_key(*choices: str) -> KeySpec:
    """Return the spec of a key that accepts one of `choices`, in any letter case."""
    *other_choices, last_choice = choices
    expected = f"{', '.join(other_choices)} or {last_choice}" if other_choices else last_choice
    return KeySpec(expected, f"Literal{list(choices)}", "|".join(choices), _parse_word)


TEXT = KeySpec("one name", "str", "TEXT")
COLUMN = TEXT._replace(metavar="COLUMN")
COLUMNS = KeySpec(
    "a column or a list of columns", "str | Sequence[str]", "COLUMN", _parse_unique_values, repeatable=True
)
ID = COLUMNS._replace(parse=_parse_id_columns)
CELL = KeySpec("one value", "str | float", "VALUE", to_cell_text)
NUMBER = KeySpec("a number", "float", "NUMBER", _parse_number)
LIMIT = KeySpec("a number", "float | str", "NUMBER", _parse_limit)
VALUES_OR_NONE = KeySpec("values, or none", "Any", "VALUE", _parse_values_or_none, repeatable=True)
INTEGER = KeySpec("a whole number", "int", "NUMBER", _parse_word)
BOOLEAN = KeySpec("true or false", "bool", "", _parse_word)
FILE = KeySpec("a file", "Any", "FILE")
WHERE = KeySpec(
    "columns and their values, such as {split: [dev, holdout]}",
    "Mapping[str, Any]",
    "COL=A,B",
    _parse_where,
    repeatable=True,
)
SCALE = KeySpec(
    "a lowest and a highest value, such as 1,5, or unbounded", "Sequence[float] | str", "LOW,HIGH", _parse_scale
)
SCORE_MAP = KeySpec(
    "words and their scores, one for each word, such as partial=0.5",
    "Mapping[str, Any]",
    "WORD=NUMBER",
    _parse_score_map,
    repeatable=True,
)
GRADE = make_choice_key("high", "medium", "low", "insufficient")
