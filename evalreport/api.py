"""The Python entry points. Keyword options are the command line's, and the study file's keys."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

from msgspec.structs import replace

from evalreport.analyses.pipeline import AnalyzedStudy, Purpose, analyze_study, run_study
from evalreport.preprocessing.unpaired import make_unpaired_error
from evalreport.readers.path_patterns import expand_path
from evalreport.readers.tables.python_objects import is_paired_by_position
from evalreport.results import Results
from evalreport.schema.details import Details
from evalreport.stats.types import POWER
from evalreport.study.file import is_study_file, read_study
from evalreport.study.keywords import Keywords
from evalreport.study.model import Run, Study
from evalreport.study.options import apply_options
from evalreport.study.signature import add_keyword_signature
from evalreport.utils import progress
from evalreport.utils.errors import InputError, format_option
lazy from evalreport.analyses.next_cases import select_next_cases
lazy from evalreport.analyses.next_labels import select_next_labels
lazy from evalreport.analyses.plan import plan_from_rates
lazy from evalreport.analyses.saved_study import save_study
lazy from evalreport.readers.tables.series import convert_series
lazy from evalreport.stats.power import MAX_SAMPLE_SIZE


@add_keyword_signature
def score(*inputs: Any, run: Any = None, **options: Unpack[Keywords]) -> Results:
    """Score each run separately. A run is a path, a data frame, `{id: score}` or a sequence of scores."""
    return analyze_inputs(inputs if run is None else (*inputs, run), options, "score")


@add_keyword_signature
def compare(*inputs: Any, **options: Unpack[Keywords]) -> Results:
    """Compare runs case by case. `compare(baseline, candidate)` estimates the second minus the first.

    One input may hold several systems, which `baseline=` and `candidate=` then name. Three or more are ranked.
    """
    return analyze_inputs(*_extract_keyword_runs(inputs, options), "compare", ordered=True)


@add_keyword_signature
def decide(*inputs: Any, **options: Unpack[Keywords]) -> Results:
    """Compare runs, and return the verdict of `limit=` or `rules=` in `decision`."""
    return analyze_inputs(*_extract_keyword_runs(inputs, options), "decide", ordered=True)


@add_keyword_signature
def trend(*inputs: Any, **options: Unpack[Keywords]) -> Results:
    """Compare each run with the previous one, in argument order. The runs may have different cases."""
    return analyze_inputs(inputs, {**options, "trend": True}, "compare")


@add_keyword_signature
def analyze(study: str | os.PathLike[str], **options: Unpack[Keywords]) -> Results:
    """Return all the results that the study file declares."""
    return compute_results(apply_options(read_study(Path(study)), options), "report", [study])


def rank(
    *votes: Any,
    cluster: str | None = None,
    by: str | Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    errors: Any = None,
    retries: Literal["last", "first", "repeats"] | None = None,
    level: float | None = None,
    title: str | None = None,
    about: str | None = None,
) -> Results:
    """Fit Bradley-Terry ratings to pairwise votes: files or data frames with two systems and a winner per row."""
    return analyze_vote_inputs(
        votes,
        {
            "cluster": cluster,
            "by": by,
            "where": where,
            "errors": errors,
            "retries": retries,
            "level": level,
            "title": title,
            "about": about,
        },
    )


@add_keyword_signature
def plan(
    *inputs: Any,
    power: float = POWER,
    sizes: Sequence[int] = (),
    baseline_rate: float | None = None,
    candidate_rate: float | None = None,
    discordance: float | None = None,
    **options: Unpack[Keywords],
) -> Results:
    """Compute the sample size needed to pass each rule, from pilot runs or from stated rates."""
    rates = baseline_rate, candidate_rate, discordance
    return plan_inputs(*_extract_keyword_runs(inputs, options), power, sizes, rates, ordered=True)


@add_keyword_signature
def next_cases(
    *inputs: Any, size: int | None = None, labels: int | None = None, **options: Unpack[Keywords]
) -> list[str]:
    """Return the next `size` ids (50 by default) to run under a budget; none once the budget is spent.

    With `labels`, return that many ids for people to label for a corrected score instead.
    """
    return get_next_cases(*_extract_keyword_runs(inputs, options), size, labels, ordered=True)


def get_next_cases(
    inputs: Sequence[Any], options: Mapping[str, Any], size: int | None, labels: int | None, ordered: bool = False
) -> list[str]:
    if size is not None and labels is not None:
        raise InputError(
            f"{format_option('size')} counts cases to run and {format_option('labels')} cases to label; give only one"
        )
    with progress.show_status():
        study = build_study(inputs, options, ordered)
        if labels is not None:
            return select_next_labels(study, labels)
        return select_next_cases(study, 50 if size is None else size)


def _extract_keyword_runs(runs: tuple[Any, ...], keywords: Keywords) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the runs and options, with `baseline=` and `candidate=` moved to the runs unless they are names."""
    options = dict(keywords)
    if not runs and "runs" not in options:
        runs = tuple(options.pop(role) for role in ("baseline", "candidate") if role in options)
    elif len(runs) == 1 and not isinstance(options.get("candidate"), str | None):
        runs = *runs, options.pop("candidate")
    return runs, options


def analyze_inputs(
    inputs: Sequence[Any], options: Mapping[str, Any], purpose: Purpose, ordered: bool = False
) -> Results:
    return compute_results(build_study(inputs, options, ordered), purpose, inputs)


def analyze_vote_inputs(votes: Sequence[Any], options: Mapping[str, Any]) -> Results:
    study = (
        build_study(votes, options)
        if any(map(is_study_file, votes))
        else apply_options(Study(votes=tuple(votes)), options)
    )
    if not study.votes:
        raise InputError("no votes; give a file of them, or a study with votes:")
    return compute_results(study, "report", votes)


def compute_results(
    study: Study, purpose: Purpose, inputs: Sequence[Any] = (), study_path: Path | None = None
) -> Results:
    """Analyse `study`, and save it to `study_path` if given. No output may overwrite the paths in `inputs`."""
    input_paths = [Path(source) for source in (*inputs, *study.votes) if isinstance(source, str | os.PathLike)]
    with progress.show_status():
        analysis = run_study(study, purpose)
    if study_path:
        save_study(study_path, study, analysis if isinstance(analysis, AnalyzedStudy) else None, input_paths)
    if isinstance(analysis, AnalyzedStudy):
        return Results.from_analysis(analysis, input_paths)
    input_paths = [match for path in input_paths for match in expand_path(path)]
    file_names = {file.name for file in analysis.inputs}
    for directory in [path for path in input_paths if path.is_dir()]:
        input_paths += [file for file in directory.rglob("*") if file.name in file_names]
    return Results.from_analysis(analysis, input_paths, Details())


def plan_inputs(
    inputs: Sequence[Any],
    options: Mapping[str, Any],
    power: float,
    sizes: Sequence[int],
    rates: tuple[float | None, float | None, float | None],
    ordered: bool = False,
) -> Results:
    if not 0.5 <= power <= 0.99:
        raise InputError(f"power is {power:g}; expected a probability from 0.5 to 0.99, such as 0.8")
    if not all(2 <= size <= MAX_SAMPLE_SIZE for size in sizes):
        raise InputError(f"a size is a number of cases from 2 to {MAX_SAMPLE_SIZE:,}")
    if not inputs:
        study = apply_options(Study(), options)
        if not study.paired:
            raise make_unpaired_error("a plan")
        return Results.from_analysis(plan_from_rates(study, *rates, power, sizes))
    if any(rate is not None for rate in rates):
        raise InputError("a plan takes pilot runs or stated rates, not both; drop one")
    with progress.show_status():
        # A pilot uses all its cases, regardless of a budget's sampling order.
        study = build_study(inputs, options, ordered)
        if not study.paired:
            raise make_unpaired_error("a plan")
        analysis = analyze_study(replace(study, budget=None), "plan")
        budget = analysis.dataset.case_count if study.budget == "all" else study.budget
        findings = replace(analysis.findings, kind="plan", plans=analysis.compute_plans(power, sizes, budget))
    if not findings.plans:
        raise InputError("no rule has both a limit and an interval on this pilot; state the rates instead of runs")
    return Results.from_analysis(findings)


def build_study(inputs: Sequence[Any], options: Mapping[str, Any], ordered: bool = False) -> Study:
    """Return the study that a study file, or the runs in `inputs` and `options["runs"]`, declare with `options`.

    `ordered` states that the caller put the baseline first on purpose, which a shell's wildcard does not.
    """
    if study_files := list(filter(is_study_file, inputs)):
        if len(inputs) > 1:
            raise InputError(f"{study_files[0]}: a study file names its own runs; give it alone")
        return apply_options(read_study(Path(study_files[0])), options)

    options = dict(options)
    named_runs = options.pop("runs", None) or {}
    if len(inputs) == 1 and _is_collection_of_runs(inputs[0]):
        raise InputError("pass each run as an argument of its own, or name them with runs={name: run}")
    if not isinstance(named_runs, Mapping):
        raise InputError("runs should map each system's name to its run, such as {'old': 'old.csv'}")
    sources = [*inputs, *named_runs.values()]
    if not sources:
        raise InputError("no runs; give a study file, or a file for each run")
    sources = convert_series(sources) if any(type(source).__name__ == "Series" for source in sources) else sources
    if options.get("paired") is not False:
        _validate_positional_pairing(sources)

    holds_several_systems = options.get("system") or options.get("wide")
    if ordered and len(sources) == 2 and not named_runs and not holds_several_systems:
        runs = [Run((sources[0],), role="baseline"), Run((sources[1],), role="candidate")]
    else:
        names = [None] * len(inputs) + list(map(str, named_runs))
        runs = [Run((source,), name) for source, name in zip(sources, names, strict=True)]
    return apply_options(Study(runs=tuple(runs)), options)


def _is_collection_of_runs(argument: Any) -> bool:
    """Return whether `argument` is a list or mapping of data frames or file paths, instead of one run."""
    if not isinstance(argument, list | tuple | Mapping) or not argument:
        return False
    first = next(iter(argument.values() if isinstance(argument, Mapping) else argument))
    return hasattr(type(first), "columns") or (isinstance(first, str | os.PathLike) and os.path.isfile(first))


def _validate_positional_pairing(sources: list[Any]) -> None:
    """Raise `InputError` unless all runs have ids, or all are sequences of one length."""
    positional = list(map(is_paired_by_position, sources))
    if any(positional) and not all(positional):
        raise InputError("a plain sequence has no ids to pair by; give every run as {id: score}, or all as sequences")
    if all(positional) and len(lengths := set(map(len, sources))) > 1:
        raise InputError(f"sequences are paired by position, but have {min(lengths)} and {max(lengths)} scores")
