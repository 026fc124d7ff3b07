"""The subcommands. Their docstrings are the `--help` text, and their imports are lazy to keep start-up fast."""

import errno
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from evalreport.cli.help import GroupedHelpCommand, write_examples
from evalreport.cli.interactive import is_interactive
from evalreport.cli.options import add_study_options, add_vote_options, complete_path, make_single_option, to_study_keys
from evalreport.utils import progress
from evalreport.utils.errors import InputError
from evalreport.utils.version import VERSION
lazy from evalreport.analyses.pipeline import Purpose
lazy from evalreport.api import analyze_vote_inputs, build_study, compute_results, get_next_cases, plan_inputs
lazy from evalreport.bundles.verify import verify_bundle
lazy from evalreport.render.escape import escape_control_characters
lazy from evalreport.render.formats.terminal import create_terminal_formatter
lazy from evalreport.results import Results
lazy from evalreport.site.build import build_site
lazy from evalreport.site.scaffold import create_site

EXIT_CODES = {"ship": 0, "do_not_ship": 1, "inconclusive": 3}

inputs_argument = click.argument("inputs", nargs=-1, required=True, shell_complete=complete_path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
save_study_option = make_single_option(
    "--save-study",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write the study that ran, with every answer, to this .yml file.",
    shell_complete=complete_path,
)


def make_output_options(required: bool) -> Callable[[Any], Any]:
    """Return a decorator that adds `--output` and `--table`."""
    output_help = "Ends in .html, .md, .json or .xml (JUnit), or for one table in .csv or .tex; - prints Markdown."
    output_option = make_single_option(
        "-o", "--output", required=required, metavar="FILE", help=output_help, shell_complete=complete_path
    )
    table_option = make_single_option(
        "--table", metavar="NAME", help="Write this table alone, such as scores, slices or matrix."
    )
    return lambda command: output_option(table_option(command))


class DefinitionOrderGroup(click.Group):
    """Lists its commands in the order of their definition instead of alphabetically."""

    command_class = GroupedHelpCommand

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        write_examples("evalreport", formatter)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=DefinitionOrderGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(VERSION)
def command_group() -> None:
    """Says how sure an evaluation result is.

    INPUTS is one study file, or run files, folders and quoted path patterns: tables, and logs of Inspect,
    lm-evaluation-harness or promptfoo. Bad input exits 2.
    """


def register_analysis_command(command: Callable[..., object]) -> click.Command:
    """Register `command` as a subcommand that takes INPUTS, `--json` and the study options."""
    return command_group.command()(inputs_argument(json_option(save_study_option(add_study_options(command)))))


def _run_analysis(inputs: tuple[str, ...], options: dict[str, Any], purpose: Purpose) -> Results:
    study_keys = to_study_keys(options)
    study_path = study_keys.pop("save_study", None)
    return compute_results(build_study(inputs, study_keys), purpose, inputs, study_path)


def _print_text(text: str) -> None:
    """Print `text` to stdout, ignoring a closed pipe."""
    try:
        click.echo(text.rstrip("\n"))
    except OSError as error:
        # Windows reports a closed pipe as EINVAL.
        if error.errno not in (errno.EPIPE, errno.EINVAL):
            raise
        # A consumer such as `head` closed the pipe. Discard further output, so that the exit code stays the verdict.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _print_results(results: Results, as_json: bool) -> None:
    is_decide_command = click.get_current_context().info_name == "decide"
    if as_json:
        _print_text(results.to_json())
        return
    formatter = create_terminal_formatter(sys.stdout)
    _print_text(results.format_terminal(formatter, verdict_only=is_decide_command, raw_ids=is_interactive()))
    if results.decision is not None and not is_decide_command:
        _print_text("Only evalreport decide turns the verdict into an exit code.")


def _write_output(results: Results, output: str, table: str | None, memo: bool = False) -> None:
    if output == "-":
        _print_text(results.text(".md", memo, table))
    else:
        results.save(output, memo, table)
        _print_line(f"Wrote {output}")


def _print_line(line: str) -> None:
    _print_text(escape_control_characters(line))


@register_analysis_command
def score(inputs: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Each system alone, with its interval."""
    _print_results(_run_analysis(inputs, options, "score"), as_json)


@register_analysis_command
def compare(inputs: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Candidate minus baseline, case by case.

    Three or more systems are ranked.
    """
    _print_results(_run_analysis(inputs, options, "compare"), as_json)


@register_analysis_command
def decide(inputs: tuple[str, ...], as_json: bool, **options: Any) -> int:
    """The verdict: exit 0 ship, 1 do not ship, 3 inconclusive."""
    results = _run_analysis(inputs, options, "decide" if as_json else "verdict")
    _print_results(results, as_json)
    return EXIT_CODES["inconclusive" if results.decision is None else results.decision.verdict]


@command_group.command("next")
@inputs_argument
@make_single_option("--size", type=int, help="How many ids; clusters are kept whole. [default: 50]")
@make_single_option("--labels", type=int, help="List this many ids for people to label, for a corrected score.")
@add_study_options
def next_cases(inputs: tuple[str, ...], size: int | None, labels: int | None, **options: Any) -> None:
    """The next ids to run under a budget, or to label, one a line.

    It prints nothing once the budget is spent.
    """
    if ids := get_next_cases(inputs, to_study_keys(options), size, labels):
        if any(character < " " for text in ids for character in text):
            raise InputError("an id has a line break or a control character, so ids cannot go one a line; rename it")
        _print_text("\n".join(ids))


@command_group.command()
@click.argument("inputs", nargs=-1, shell_complete=complete_path)
@make_single_option("--power", type=float, default=0.8, help="The wanted chance to pass. [default: 0.8]")
@click.option(
    "--size", "sizes", type=int, multiple=True, help="A number of cases, clusters or repeats to look at; repeatable."
)
@make_single_option("--baseline-rate", type=float, help="Without a pilot: the baseline's rate.")
@make_single_option("--candidate-rate", type=float, help="The candidate's rate. [default: the baseline's]")
@make_single_option("--discordance", type=float, help="The share of cases on which the two disagree.")
@json_option
@add_study_options
def plan(inputs: tuple[str, ...], as_json: bool, power: float, sizes: tuple[int, ...], **options: Any) -> None:
    """The cases needed to settle a rule.

    From pilot runs, or from stated rates.
    """
    rates = options.pop("baseline_rate"), options.pop("candidate_rate"), options.pop("discordance")
    _print_results(plan_inputs(inputs, to_study_keys(options), power, sizes, rates), as_json)


@register_analysis_command
def trend(inputs: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Runs in the order given, each against the one before."""
    _print_results(_run_analysis(inputs, {**options, "trend": True}, "compare"), as_json)


@command_group.command()
@inputs_argument
@json_option
@make_output_options(required=False)
@add_vote_options
def rank(inputs: tuple[str, ...], as_json: bool, output: str | None, table: str | None, **options: Any) -> None:
    """Ratings from pairwise votes."""
    results = analyze_vote_inputs(inputs, to_study_keys(options))
    if output or table:
        _write_output(results, output or "-", table)
    else:
        _print_results(results, as_json)


@command_group.command()
@inputs_argument
@make_output_options(required=True)
@click.option("--memo", is_flag=True, help="The one-page release memo.")
@save_study_option
@add_study_options
def report(inputs: tuple[str, ...], output: str, table: str | None, memo: bool, **options: Any) -> None:
    """One self-contained file to send."""
    _write_output(_run_analysis(inputs, options, "decide" if memo else "report"), output, table, memo)


@command_group.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("inputs", nargs=-1, shell_complete=complete_path)
@click.option("--example", is_flag=True, help="Start from the Larkfield study.")
@add_study_options
def init(directory: Path, inputs: tuple[str, ...], example: bool, **options: Any) -> None:
    """A new site, with a commented study of the given runs."""
    study_keys = to_study_keys(options)
    if example == bool(inputs) or (example and study_keys):
        raise InputError("give init either your runs, as in evalreport init site old.csv new.csv, or --example alone")
    with progress.show_status():
        study_path = create_site(directory, inputs, study_keys)
    _print_line(f"Wrote {study_path}")
    _print_line(f"Next: evalreport build {directory}")


@command_group.command()
@click.argument("directory", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
def build(directory: Path) -> None:
    """The site, into DIR/_build/html."""
    with progress.show_status():
        lines = build_site(directory)
    for line in lines:
        _print_line(line)


@command_group.command()
@click.argument("directory", metavar="FOLDER", type=click.Path(path_type=Path))
def verify(directory: Path) -> int:
    """Recomputes a published bundle.

    FOLDER may also be the bundle's zip. Exit 1 names each number that differs.
    """
    with progress.show_status():
        checked_count, mismatches, current_gate_notes = verify_bundle(directory)
    for line in mismatches:
        _print_line(line)
    if mismatches:
        _print_line(f"{len(mismatches):,} of {checked_count:,} values differ.")
    else:
        _print_line(f"All {checked_count:,} values match.")
    for line in current_gate_notes:
        _print_line(line)
    return 1 if mismatches else 0
