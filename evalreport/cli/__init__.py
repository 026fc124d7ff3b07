"""The command-line entry point, and the mapping of exceptions to exit codes."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
lazy import traceback
lazy from glob import glob

lazy import click
lazy from click.shell_completion import shell_complete

from evalreport.utils.errors import InputError, on_command_line
lazy from evalreport.cli.commands import command_group
lazy from evalreport.cli.interactive import is_interactive
lazy from evalreport.cli.prompts import prompt_for_options
lazy from evalreport.preprocessing.diagnostics import UnresolvedSettingsError
lazy from evalreport.render.escape import escape_control_characters

# Exit codes 1 and 3 are verdicts, so no error may use them.
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
_COMPLETION_VARIABLE = "_EVALREPORT_COMPLETE"


def main() -> None:
    """Configure the process, run the command in `sys.argv`, and exit with its code."""
    # Starting the BLAS thread pool costs more than it saves on small matrix products.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A command creates few reference cycles, and scanning imported objects for them takes 10% of a short run.
    gc.set_threshold(200_000)
    if instruction := os.environ.get(_COMPLETION_VARIABLE):
        completion_status = shell_complete(command_group, {}, "evalreport", _COMPLETION_VARIABLE, instruction)
        sys.exit(EXIT_ERROR if completion_status else 0)
    arguments = sys.argv[1:]
    if os.name == "nt":
        arguments = expand_wildcards(arguments)
    try:
        exit_code = run_cli(arguments)
    except KeyboardInterrupt:
        exit_code = EXIT_INTERRUPTED
    except BaseException:
        # Reporting an error failed too. Python would exit 1, which means "do not ship".
        with suppress(Exception):
            traceback.print_exc()
        exit_code = EXIT_ERROR
    _discard_unwritable_output()
    gc.freeze()
    sys.exit(exit_code)


def _discard_unwritable_output() -> None:
    """Redirect a stream that cannot be flushed to the null device, since Python would exit 120 at shutdown."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def expand_wildcards(arguments: list[str]) -> list[str]:
    """Return `arguments` with each glob pattern replaced by its sorted matches, if it has any.

    Windows shells do not expand patterns. Click's expansion is unsorted, and treats % as an environment variable.
    """
    expanded: list[str] = []
    for argument in arguments:
        matches = sorted(glob(argument)) if "*" in argument or "?" in argument else []
        expanded += matches or [argument]
    return expanded


def run_cli(arguments: list[str]) -> int:
    """Run one command and return its exit code. Errors are printed to stderr."""
    context_token = on_command_line.set(True)
    try:
        return _invoke_with_prompts(arguments)
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code
    except click.ClickException as error:
        error.show()
    except KeyboardInterrupt, click.Abort:
        return EXIT_INTERRUPTED
    except InputError as error:
        _print_error(str(error))
    except OSError as error:
        _print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error))
    except MemoryError:
        _print_error("out of memory; keep only the columns you need, or split the study")
    except BaseException as error:
        # A panic in a native library and a call to `sys.exit` are not instances of Exception.
        # A native library may also report an interrupt as an exception of its own type.
        if "interrupt" in f"{type(error).__name__} {error}".lower()[:60]:
            return EXIT_INTERRUPTED
        traceback.print_exc()
        _print_error("this is a fault in evalreport, not a verdict; please report it")
    finally:
        on_command_line.reset(context_token)
    return EXIT_ERROR


def _invoke_with_prompts(arguments: list[str]) -> int:
    """Run one command and return its exit code. At a terminal, rerun it with the answers to its open questions."""
    while True:
        with command_group.make_context("evalreport", list(arguments)) as context:
            try:
                return int(command_group.invoke(context) or 0)
            except InputError as error:
                takes_options = context.invoked_subcommand not in ("build", "verify")
                if not (takes_options and _can_prompt() and isinstance(error, UnresolvedSettingsError)):
                    raise
                # A follow-up question is asked in the next round, for the answers that were really given.
                settings = [setting for setting in error.settings if not setting.is_follow_up]
                if not all(setting.suggestions for setting in settings):
                    raise
        end = arguments.index("--") if "--" in arguments else len(arguments)
        arguments = [*arguments[:end], *prompt_for_options(settings), *arguments[end:]]


def _can_prompt() -> bool:
    return is_interactive() and sys.stderr is not None and sys.stderr.isatty()


def _print_error(message: str) -> None:
    lines = map(escape_control_characters, message.split("\n"))
    # With a closed stderr, `file=None` would put the message among the results on stdout.
    if sys.stderr:
        print("error:", "\n".join(lines), file=sys.stderr)
