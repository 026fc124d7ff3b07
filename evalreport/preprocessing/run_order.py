"""Determines the chronological order of a trend's runs."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from evalreport.numerals import get_natural_sort_key
from evalreport.preprocessing.diagnostics import Diagnostic, SuggestedOption, UnresolvedSetting
from evalreport.schema.findings import ResolvedSetting
from evalreport.study.model import Study
from evalreport.utils.errors import InputError, format_list, format_option

_MONTH_REGEX = (
    r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|"
    r"ober|ember)?(?![a-z])"
)
# A token is a number or a month name.
_TOKEN_PATTERN = re.compile(rf"(\d+)|{_MONTH_REGEX}")
_DAY_FORMATS = ("%Y %m %d", "%m %d %Y", "%d %m %Y", "%Y %b %d", "%b %d %Y", "%d %b %Y", "%Y%m%d", "%m%d%Y", "%d%m%Y")
_MONTH_FORMATS = ("%Y %b", "%b %Y", "%m %Y")
# Dates that do not sort chronologically: a day without a year, a number followed by a year, or a month name.
_PARTIAL_DATE_PATTERN = re.compile(rf"(?<!\d)(\d\d?[-_/]\d\d?|\d\d\.\d\d)(?!\d)|\d\D+(19|20)\d\d$|{_MONTH_REGEX}")
_LEADING_DATE_PATTERN = re.compile(
    r"(?P<prefix>\D*)(?P<date>(19|20)\d\d([-_.]?)(0[1-9]|1[0-2])\4(0[1-9]|[12]\d|3[01]))(?!\d)"
    r"(?P<time>[t_ -]([01]\d|2[0-3])([-:.]?[0-5]\d){1,2}(?![a-y\d]))?"
)
# A word ends at punctuation, at a digit, or before a capital, as in oldPrompt.
_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_EARLIER_AND_LATER_WORDS = (("before", "after"), ("old", "new"))
_SHORT_DATE_FORMATS_BY_LENGTH = {4: ("%m%d", "%d%m"), 6: ("%y%m%d", "%m%d%y", "%d%m%y")}
_CYCLE_LENGTH_BY_PREFIX = {"w": 53, "wk": 53, "kw": 53, "week": 53, "m": 12, "month": 12, "d": 31, "day": 31, "q": 4}


def resolve_run_order(
    study: Study, names: Sequence[str], are_listed_individually: bool
) -> tuple[list[int], Diagnostic]:
    """Return the indices of `names` in chronological order, and a diagnostic on how the order was determined.

    `are_listed_individually` is false if the runs came from a directory or a system column, which implies no order.
    """
    if study.order:
        if sorted(study.order) != sorted(names):
            raise InputError(f"{format_option('order')} should name each run once: {format_list(names)}")
        return [names.index(name) for name in study.order], ResolvedSetting("order", "", "declared")

    input_order = list(range(len(names)))
    inferred_order, has_dates = _infer_order_from_names(names)
    if are_listed_individually:
        # A shell wildcard also lists the runs individually, but in alphabetical order.
        may_be_wildcard = list(names) == sorted(names) and not all(run.name or run.role for run in study.runs)
        names_may_disagree = inferred_order != input_order if inferred_order else has_dates
        if not (may_be_wildcard and names_may_disagree):
            return input_order, ResolvedSetting("order", "", "declared")
        cause = "the runs are in a wildcard's order"
    elif inferred_order:
        return inferred_order, ResolvedSetting("order", "", "certain")
    else:
        cause = "their names do not say"
    suggestion = SuggestedOption("order", [names[index] for index in inferred_order or input_order])
    question = f"In which order were {format_list(names)} run? Here {cause}. Name them, the earliest first:"
    return input_order, UnresolvedSetting("order", "", question, [suggestion])


def find_earlier_name(names: Sequence[str]) -> str | None:
    """Return the earlier of two names whose only difference is before and after, or old and new. Otherwise None."""
    word_lists = [[word.lower() for word in _WORD_PATTERN.findall(name)] for name in names]
    if len(names) != 2 or len(word_lists[0]) != len(word_lists[1]):
        return None
    differences = [pair for pair in zip(*word_lists, strict=True) if pair[0] != pair[1]]
    if len(differences) != 1:
        return None
    if differences[0] in _EARLIER_AND_LATER_WORDS:
        return names[0]
    return names[1] if differences[0][::-1] in _EARLIER_AND_LATER_WORDS else None


def _sort_by_leading_date(names: Sequence[str]) -> tuple[list[int] | None, bool]:
    """Return the order of names that start with an ISO date and any time, or None, and whether they all do.

    The text after them, such as a commit hash, says nothing about the order, so equal dates leave it unknown.
    """
    matches = [match for name in names if (match := _LEADING_DATE_PATTERN.match(name))]
    if len(matches) < len(names) or len({match["prefix"] for match in matches}) > 1:
        return None, False
    has_times = all(match["time"] for match in matches)
    sort_keys = [re.sub(r"\D", "", match["date"] + (match["time"] if has_times else "")) for match in matches]
    if len(set(sort_keys)) < len(names):
        return None, True
    return sorted(range(len(names)), key=sort_keys.__getitem__), True


def _infer_order_from_names(names: Sequence[str]) -> tuple[list[int] | None, bool]:
    """Return the only order that is consistent with `names`, or None, and whether the names look like dates."""
    if earlier_name := find_earlier_name(names):
        return ([0, 1] if earlier_name == names[0] else [1, 0]), False
    lowercase_names = [name.lower() for name in names]
    templates = {_TOKEN_PATTERN.sub("0", name) for name in lowercase_names}
    if len(templates) > 1:
        return _sort_by_leading_date(lowercase_names)
    tokens_by_name = [[number or month for number, month in _TOKEN_PATTERN.findall(name)] for name in lowercase_names]
    for date_formats in (_DAY_FORMATS, _MONTH_FORMATS):
        orders = [
            order
            for start in range(len(tokens_by_name[0]))
            for date_format in date_formats
            if (order := _sort_by_date(tokens_by_name, start, date_format))
        ]
        if orders:
            is_unambiguous = all(order == orders[0] for order in orders)
            return (orders[0] if is_unambiguous else None), True

    starts_with_year = all(
        re.fullmatch(r"(19|20)\d\d", tokens[0]) and "".join(tokens).isdigit() for tokens in tokens_by_name if tokens
    )
    has_partial_date = any(map(_PARTIAL_DATE_PATTERN.search, lowercase_names))
    if not starts_with_year and (has_partial_date or _may_wrap_around(lowercase_names[0], tokens_by_name)):
        return None, True
    return sorted(range(len(names)), key=lambda index: get_natural_sort_key(lowercase_names[index])), False


def _may_wrap_around(first_name: str, tokens_by_name: list[list[str]]) -> bool:
    """Return whether a number in the names could be a short date, or a week or month that spans a new year."""
    prefixes = re.findall(r"([a-z]*)[-_ ]?\d+", first_name)
    for prefix, numbers in zip(prefixes, zip(*tokens_by_name, strict=True), strict=False):
        values = sorted(set(map(int, numbers)))
        if len(values) == 1:
            continue
        cycle_length = _CYCLE_LENGTH_BY_PREFIX.get(prefix, 0)
        largest_gap = max(later - earlier for earlier, later in pairwise(values))
        wraparound_gap = cycle_length - (values[-1] - values[0])
        if values[-1] <= cycle_length and wraparound_gap < largest_gap:
            return True
        date_formats = _SHORT_DATE_FORMATS_BY_LENGTH.get(len(numbers[0]), ())
        if any(_are_valid_short_dates(numbers, date_format) for date_format in date_formats):
            return True
    return False


def _are_valid_short_dates(numbers: Sequence[str], date_format: str) -> bool:
    """Return whether all `numbers` have the same length and parse with `date_format`."""
    if any(len(number) != len(numbers[0]) for number in numbers):
        return False
    # Parse within a leap year. The year cannot be given twice, so a two-digit year is parsed as seconds.
    leap_year_format = "%Y " + date_format.replace("%y", "%S")
    try:
        for number in numbers:
            datetime.strptime(f"2024 {number}", leap_year_format)
    except ValueError:
        return False
    return True


def _sort_by_date(tokens_by_name: list[list[str]], start: int, date_format: str) -> list[int] | None:
    """Return the indices of the names, sorted by the date at token `start`, or None if there is no such date.

    Tokens after the date, such as a time, break ties. Tokens before it must be the same in every name.
    """
    if len({tuple(tokens[:start]) for tokens in tokens_by_name}) > 1:
        return None
    is_compact_format = " " not in date_format
    if is_compact_format and len(tokens_by_name[0][start]) != 8:
        return None
    end = start + len(date_format.split())
    sort_keys = []
    for tokens in tokens_by_name:
        try:
            date = datetime.strptime(" ".join(tokens[start:end]), date_format)
        except ValueError:
            return None
        if not 1990 < date.year < 2100:
            return None
        sort_keys.append((date, get_natural_sort_key(" ".join(tokens[end:]))))
    return sorted(range(len(sort_keys)), key=sort_keys.__getitem__)
