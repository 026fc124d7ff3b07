"""Click options generated from the study keys."""

import csv
import re
from collections.abc import Callable, Container, Iterable
from typing import Any

import click
lazy from click.shell_completion import CompletionItem

from evalreport.numerals import parse_comparisons
from evalreport.study.keys import KeySpec
from evalreport.study.model import Study
from evalreport.study.options import OPTIONS
from evalreport.utils.errors import InputError, get_cli_flag, quote_value

_VOTE_OPTION_NAMES = ("rows", "title", "cluster", "where", "by", "errors", "retries", "level")


def make_single_option[Command: Callable[..., Any]](
    *names: str, default: object = None, **settings: Any
) -> Callable[[Command], Command]:
    """Return a decorator for an option that may be given only once.

    By default Click keeps the last occurrence, which would silently drop a limit.
    """

    def get_single_value(_: click.Context, option: click.Parameter, values: tuple[object, ...]) -> object:
        if len(values) > 1:
            raise InputError(f"{option.opts[-1]} is given {len(values)} times, and takes one value; keep one")
        return values[0] if values else default

    return click.option(*names, multiple=True, callback=get_single_value, **settings)


def add_study_options[Command: Callable[..., Any]](command: Command, names: Container[str] = OPTIONS) -> Command:
    """Return `command` with an option for each study key in `names` that has a command-line form."""
    defaults = Study()
    # Click lists options in the reverse of the order in which their decorators are applied.
    for name, spec in reversed(OPTIONS.items()):
        if name not in names or spec.metavar is None:
            continue
        flag = get_cli_flag(name)
        help_text = _format_help(spec, getattr(defaults, name, None))
        settings: dict[str, Any] = {
            "metavar": spec.metavar,
            "help": help_text,
            "shell_complete": _get_completer(spec.metavar),
        }
        if spec.metavar == "":
            command = click.option(flag, name, is_flag=True, help=help_text)(command)
        elif spec.repeatable or spec.per_metric:
            command = click.option(flag, name, multiple=True, **settings)(command)
        else:
            command = make_single_option(flag, name, **settings)(command)
    return command


def add_vote_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Return `command` with the study options that apply to pairwise votes."""
    return add_study_options(command, _VOTE_OPTION_NAMES)


def complete_path(_: click.Context, __: click.Parameter, incomplete: str) -> list[CompletionItem]:
    """Return the item that tells the shell to complete a path."""
    return [CompletionItem(incomplete, type="file")]


def _get_completer(metavar: str) -> Callable[..., list[CompletionItem]] | None:
    """Return the shell completion callback of an option that takes a file or one of several words, or None."""
    if metavar == "FILE":
        return complete_path
    if "|" not in metavar:
        return None
    return lambda _, __, incomplete: [
        CompletionItem(word) for word in metavar.split("|") if word.startswith(incomplete)
    ]


def _format_help(spec: KeySpec, default: object) -> str:
    text = spec.help
    if spec.repeatable:
        text += " Repeatable."
    if spec.per_metric:
        text += " For one of several: METRIC=VALUE."
    if default and spec.metavar:
        text += f" [default: {default}]"
    return text


def to_study_keys(option_values: dict[str, Any]) -> dict[str, Any]:
    """Return the options that the user gave, in the form of the Python keywords."""
    keys = {key: value for key, value in option_values.items() if value not in (None, (), False)}
    if "paired" in keys:
        # The flag is --unpaired.
        keys["paired"] = False
    if "where" in keys:
        keys["where"] = _parse_where_conditions(keys["where"])
    return keys


def _parse_where_conditions(conditions: Iterable[str]) -> dict[str, list[str]]:
    """Return the values of each column from conditions such as COLUMN=A,B or COLUMN>5. Values use CSV quoting."""
    where: dict[str, list[str]] = {}
    for condition in conditions:
        comparison = re.fullmatch(r"([^=<>]+)([<>].*)", condition)
        if comparison and parse_comparisons(comparison[2]):
            where.setdefault(comparison[1].strip(), []).append(comparison[2].strip())
            continue
        column, separator, text = condition.partition("=")
        if not separator or column.endswith(("<", ">")):
            raise InputError(
                f"--where {quote_value(condition)} has no = and no comparison with a number; "
                "write it as split=dev,holdout or 'tokens>9000'"
            )
        values = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)) or [""]
        operator = "!=" if column.endswith("!") else ""
        where.setdefault(column.removesuffix("!").strip(), []).extend(operator + value.strip() for value in values)
    return where
