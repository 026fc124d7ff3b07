"""Asks the open questions as prompts at an interactive terminal."""

import shlex
from collections.abc import Sequence

import click

from evalreport.preprocessing.diagnostics import UnresolvedSetting
from evalreport.render.escape import escape_control_characters


def prompt_for_options(settings: Sequence[UnresolvedSetting]) -> list[str]:
    """Return the command-line arguments that the user chooses or types for each of `settings`."""
    return [argument for setting in settings for argument in _prompt_for_setting(setting)]


def _prompt_for_setting(setting: UnresolvedSetting) -> list[str]:
    options_by_number = {str(number): option for number, option in enumerate(setting.format_options(), 1)}
    for line in (setting.question, *(f"  {number}) {option}" for number, option in options_by_number.items())):
        click.echo(escape_control_characters(line), err=True)

    def parse_answer(answer: str) -> list[str]:
        text = options_by_number.get(answer.strip(), answer.strip())
        if not text.startswith("--"):
            raise click.BadParameter(f"expected a number from 1 to {len(options_by_number)}, or options")
        try:
            return shlex.split(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    # There is no default, so that Enter alone never accepts an assumption.
    arguments: list[str] = click.prompt("Number, or your own options", value_proc=parse_answer, err=True)
    return arguments
