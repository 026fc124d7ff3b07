"""Converts promptfoo output to records. Each provider and prompt pair is a system."""

import re
from collections.abc import Collection, Iterator

from evalreport.readers.common.columns import (
    STANDARD_COLUMNS,
    USAGE_COLUMNS,
    add_metadata_columns,
    add_prefix_if_reserved,
    add_text_columns,
)
from evalreport.readers.common.json_values import USE_ORIGINAL_FILE_HINT, to_text
from evalreport.readers.common.size_limits import check_response_count
from evalreport.readers.detection import FilePreview
from evalreport.readers.harnesses.promptfoo.cases import Case, find_cases, list_assertion_metrics
from evalreport.readers.harnesses.promptfoo.model import (
    EvalOutput,
    ProviderPrompt,
    ProviderResponse,
    Result,
    ResultCounts,
    TokenUsage,
    load_output,
)
from evalreport.readers.harnesses.promptfoo.system_names import build_system_names
from evalreport.readers.input_file import InputFile
from evalreport.readers.log_notes import LogNote
from evalreport.readers.records import (
    ID_COLUMN,
    PROPORTION_METRIC,
    REPEAT_COLUMN,
    CellValue,
    DeclaredMetric,
    RunRecords,
)
from evalreport.schema.messages import Message
from evalreport.utils import limits
from evalreport.utils.errors import InputError
from evalreport.utils.grouping import group_by_key

type ResultsBySystem = dict[int, dict[int, Result]]
"""The results by promptIdx, then by testIdx."""

_BUILTIN_METRICS = ("success", "score")
_TEST_NUMBER_COLUMN = "test_number"
_RESERVED_COLUMNS = STANDARD_COLUMNS | {"description", _TEST_NUMBER_COLUMN, *_BUILTIN_METRICS}
_TEMPLATE_SYNTAX = re.compile(r"\{[{%]")


def read_records(input_file: InputFile, preview: FilePreview, requested_columns: Collection[str]) -> list[RunRecords]:
    """Return the records of each system in the file."""
    location = str(input_file.path)
    output = load_output(input_file, preview)
    results = output.results.results
    results_by_system = _index_results(results, location)
    systems = _collect_systems(output.results.prompts, results_by_system, location)
    default_repeats = output.runtime_options.repeat if output.runtime_options else None
    cases = find_cases(results, default_repeats, location)
    check_response_count(len(systems) * sum(case.expected_repeats for case in cases.values()), location)
    named_metrics, assertion_metrics = _assign_named_metrics(cases.values(), results_by_system)
    metrics = _build_declared_metrics(results, named_metrics, assertion_metrics)
    limits.require_at_most(len(metrics), limits.MAX_COLUMNS, f"{location}: named metrics", "name fewer")

    logs = []
    for prompt_index, name in build_system_names(systems).items():
        result_by_test = results_by_system.get(prompt_index, {})
        rows = _build_rows(cases, result_by_test, metrics, requested_columns)
        reported_count = (systems[prompt_index].metrics or ResultCounts()).total
        if len(rows) < reported_count:
            raise InputError(
                f"{location}: {name}: promptfoo counts {reported_count:,} results but {len(rows):,} are here; "
                f"{USE_ORIGINAL_FILE_HINT}"
            )
        notes = tuple(_iter_notes(output, cases.values(), result_by_test.values()))
        logs.append(RunRecords(system=name, rows=rows, metrics=metrics, notes=notes))
    return logs


def _index_results(results: list[Result], location: str) -> ResultsBySystem:
    if not results:
        raise InputError(f"{location}: the promptfoo run has no results; run it again")
    results_by_system: ResultsBySystem = {}
    for result in results:
        result_by_test = results_by_system.setdefault(result.prompt_idx, {})
        if result.test_idx in result_by_test:
            raise InputError(
                f"{location}: testIdx {result.test_idx} appears twice for promptIdx {result.prompt_idx}; "
                "keep each run in a separate file"
            )
        result_by_test[result.test_idx] = result
    return results_by_system


def _collect_systems(
    listed_prompts: list[ProviderPrompt], results_by_system: ResultsBySystem, location: str
) -> dict[int, ProviderPrompt]:
    """Return the systems by promptIdx. JSON Lines output lists none, so they are taken from its results."""
    systems = dict(enumerate(listed_prompts))
    for prompt_index in sorted(results_by_system):
        if listed_prompts and prompt_index not in systems:
            raise InputError(
                f"{location}: promptIdx {prompt_index} is not among results.prompts; {USE_ORIGINAL_FILE_HINT}"
            )
        result_by_test = results_by_system[prompt_index]
        first_result = result_by_test[min(result_by_test)]
        default = ProviderPrompt(first_result.prompt.raw, first_result.prompt.label, first_result.prompt_id)
        system = systems.setdefault(prompt_index, default)
        system.provider = system.provider or first_result.provider.label or first_result.provider.id
    limits.require_at_most(len(systems), limits.MAX_SYSTEMS, f"{location}: systems", "run fewer at a time")
    return systems


def _assign_named_metrics(cases: Collection[Case], results_by_system: ResultsBySystem) -> tuple[list[str], set[str]]:
    """Set each case's `named_metrics`. Return all named metrics, and the names that may come from assertions."""
    assertion_metrics = set()
    unresolved_cases = []
    for case in cases:
        scored_names = [
            name
            for result_by_test in results_by_system.values()
            for index in case.test_indices
            if index in result_by_test
            for name in result_by_test[index].named_scores or ()
        ]
        configured_names = list_assertion_metrics(case.definition)
        literal_names = [name for name in configured_names if not _TEMPLATE_SYNTAX.search(name)]
        has_template = len(literal_names) < len(configured_names)
        case.named_metrics = list(dict.fromkeys(literal_names + scored_names))
        assertion_metrics.update(case.named_metrics if has_template else configured_names)
        if has_template and not scored_names:
            unresolved_cases.append(case)

    named_metrics = list(dict.fromkeys(name for case in cases for name in case.named_metrics))
    # A templated name is known only from a graded result. Without one, it could be any of the named metrics.
    for case in unresolved_cases:
        case.named_metrics = named_metrics
    if unresolved_cases:
        assertion_metrics.update(named_metrics)
    return named_metrics, assertion_metrics


def _build_declared_metrics(
    results: list[Result], named_metrics: list[str], assertion_metrics: set[str]
) -> dict[str, DeclaredMetric]:
    metrics = {
        "success": PROPORTION_METRIC,
        "score": PROPORTION_METRIC.drop_scale_if_exceeded(result.score or 0 for result in results),
    }
    scores_by_name = group_by_key(
        (name, score or 0) for result in results for name, score in (result.named_scores or {}).items()
    )
    for name in named_metrics:
        # An assertion scores 1 when it passes, whatever its name. A script's named scores have no known direction.
        if name in assertion_metrics:
            metrics[_get_column_name(name)] = PROPORTION_METRIC.drop_scale_if_exceeded(scores_by_name.get(name, ()))
        else:
            metrics[_get_column_name(name)] = DeclaredMetric()
    return metrics


def _get_column_name(named_metric: str) -> str:
    return add_prefix_if_reserved(named_metric, "namedScores", _RESERVED_COLUMNS)


def _build_rows(
    cases: dict[str, Case],
    result_by_test: dict[int, Result],
    metrics: Collection[str],
    requested_columns: Collection[str],
) -> list[dict[str, CellValue]]:
    """Return one system's row for every expected repeat of every case."""
    has_repeats = any(case.expected_repeats > 1 for case in cases.values())
    ids_in_test_order = sorted(cases, key=lambda case_id: cases[case_id].test_indices)
    test_numbers = {case_id: number for number, case_id in enumerate(ids_in_test_order, 1)}

    rows = []
    definitions = []
    for case_id, case in cases.items():
        definition = case.definition
        result_by_repeat = {
            repeat: result_by_test[index]
            for repeat, index in enumerate(case.test_indices, 1)
            if index in result_by_test
        }
        # A test can be restricted to some providers or prompts. For the others it is not applicable, not missing.
        is_applicable = bool(result_by_repeat) or (definition.providers is None and definition.prompts is None)
        for repeat in range(1, case.expected_repeats + 1):
            result = result_by_repeat.get(repeat)
            row: dict[str, CellValue] = {ID_COLUMN: case_id}
            if has_repeats:
                row[REPEAT_COLUMN] = repeat
            if is_applicable:
                row |= _build_metric_cells(result, case.named_metrics)
            if _TEST_NUMBER_COLUMN in requested_columns:
                row[_TEST_NUMBER_COLUMN] = test_numbers[case_id]
            if definition.description:
                row["description"] = to_text(definition.description)
            if result:
                output = result.response.output if result.response else None
                add_text_columns(row, requested_columns, input=result.prompt.raw, output=output)
            rows.append(row)
            definitions.append(definition)

    # promptfoo has no target column, so a variable may use that name.
    reserved_columns = {*_RESERVED_COLUMNS, *metrics} - {"target"}
    metadata = [definition.metadata or {} for definition in definitions]
    reserved_columns |= add_metadata_columns(rows, metadata, "metadata", requested_columns, reserved_columns)
    variables = [definition.vars or {} for definition in definitions]
    add_metadata_columns(rows, variables, "vars", requested_columns, reserved_columns)
    return rows


def _build_metric_cells(result: Result | None, named_metrics: list[str]) -> dict[str, CellValue]:
    """Return the scores and usage of a result. All are missing if there is no result or it is an error."""
    if result is None or result.is_error:
        return dict.fromkeys([*_BUILTIN_METRICS, *map(_get_column_name, named_metrics), *USAGE_COLUMNS])
    cells: dict[str, CellValue] = {"success": float(result.success), "score": result.score}
    for name in named_metrics:
        score = (result.named_scores or {}).get(name)
        cells[_get_column_name(name)] = None if score is None else float(score)

    # Use the response's usage: the result's cost and token counts are 0 if the provider reported none.
    response = result.response or ProviderResponse()
    tokens = response.token_usage or TokenUsage()
    usage = {"cost_usd": response.cost, "tokens_in": tokens.prompt, "tokens_out": tokens.completion}
    latency_ms = result.latency_ms
    if response.cached:
        usage = {name: value or None for name, value in usage.items()}
        # The result has the latency of the cache lookup. The response has that of the first call, if it was stored.
        latency_ms = response.latency_ms
    return cells | usage | {"latency_s": None if latency_ms is None else latency_ms / 1000}


def _iter_notes(output: EvalOutput, cases: Collection[Case], results: Collection[Result]) -> Iterator[Message]:
    if error_count := sum(result.is_error for result in results):
        yield LogNote.FAILED(tool="promptfoo", failed=error_count, total=len(results))
    if any(len(case.test_indices) > case.planned_repeats for case in cases if case.planned_repeats):
        yield LogNote.SAME_QUESTION()
    configured_tests = output.config.tests if output.config else None
    if isinstance(configured_tests, list):
        configured_count = len({to_text(test) for test in configured_tests if isinstance(test, dict)})
        if configured_count > len(cases):
            yield LogNote.FEWER_TESTS(listed=configured_count, found=len(cases))
