"""Groups promptfoo's tests into cases. A test has no stable id, so a case's id is a hash of its definition."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from evalreport.readers.common.json_values import JsonObject, compute_short_hash, convert_json, to_text
from evalreport.readers.harnesses.promptfoo.model import Options, Result
from evalreport.utils.grouping import group_by_key

_HASHED_ASSERTION_KEYS = ("type", "value", "metric", "threshold", "transform")
_RUNTIME_KEYS = ("_conversation", "_promptfooFileMetadata", "evaluationId", "testCaseId", "traceparent")
_RUNTIME_KEY_PREFIXES = ("__eval", "__repeat")


class TestDefinition(Struct, rename={"assertions": "assert"}):
    description: Any = None
    vars: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    assertions: list[Any] | None = None
    options: Options | None = None
    providers: Any = None
    prompts: Any = None


class Case(Struct):
    definition: TestDefinition
    test_indices: list[int]
    """The testIdx of each repeat that ran."""
    planned_repeats: int | None
    """The configured number of repeats, if the file records it."""
    named_metrics: list[str] = []
    """The named metrics that apply to this case. The reader sets them once it has seen all cases."""

    @property
    def expected_repeats(self) -> int:
        return max(len(self.test_indices), self.planned_repeats or 1)


def find_cases(results: list[Result], default_repeats: int | None, location: str) -> dict[str, Case]:
    """Return the cases by id, in the order of the tests."""
    first_result_by_group: dict[str | int, Result] = {}
    raw_tests: dict[int, JsonObject] = {}
    for result in sorted(results, key=lambda result: result.test_idx):
        first_result = first_result_by_group.setdefault(result.repeat_group_id or result.test_idx, result)
        raw_tests.setdefault(result.test_idx, first_result.test_case)
    definitions = {
        index: convert_json(test, TestDefinition, f"{location}: testIdx {index}") for index, test in raw_tests.items()
    }

    def build_case(test_indices: list[int]) -> Case:
        definition = definitions[test_indices[0]]
        planned_repeats = (definition.options and definition.options.repeat) or default_repeats
        return Case(definition, test_indices, planned_repeats)

    cases: dict[str, Case] = {}
    indices_by_id = group_by_key((_hash_definition(definition), index) for index, definition in definitions.items())
    for case_id, test_indices in indices_by_id.items():
        case = build_case(test_indices)
        # More tests than repeats may be distinct tests that differ only in their metadata or options.
        if len(test_indices) > (case.planned_repeats or 1):
            variants = group_by_key(
                (compute_short_hash(_remove_runtime_keys(raw_tests[index])), index) for index in test_indices
            )
            if len(variants) > 1:
                cases |= {variant_id: build_case(indices) for variant_id, indices in variants.items()}
                continue
        cases[case_id] = case

    if any(definition.vars for definition in definitions.values()):
        return cases
    return _split_cases_without_vars(cases, results)


def list_assertion_metrics(definition: TestDefinition) -> list[str]:
    """Return the `metric` name of each assertion that has one."""
    names = (assertion.get("metric") for assertion in _iter_assertions(definition.assertions))
    return [name for name in names if name and isinstance(name, str)]


def _split_cases_without_vars(cases: dict[str, Case], results: list[Result]) -> dict[str, Case]:
    """Return the cases split by rendered prompt or, if the prompts are stripped too, by test index.

    PROMPTFOO_STRIP_TEST_VARS removes the variables, so distinct tests have the same definition.
    """
    # In descending order, so that each test gets the result of its first system.
    result_by_test = {result.test_idx: result for result in sorted(results, key=lambda result: -result.prompt_idx)}
    has_distinct_prompts = len({to_text(result.prompt.raw) for result in result_by_test.values()}) > 1

    split_cases = {}
    for case_id, case in cases.items():
        repeat_count = case.planned_repeats or 1
        is_stripped = has_distinct_prompts or case.definition.vars is None
        if len(case.test_indices) <= repeat_count or not is_stripped:
            split_cases[case_id] = case
            continue
        first_index_by_group: dict[str | int, int] = {}
        indices_by_id: dict[str, list[int]] = {}
        for position, index in enumerate(case.test_indices):
            repeat_group = result_by_test[index].repeat_group_id or position // repeat_count
            first_index = first_index_by_group.setdefault(repeat_group, index)
            discriminator = (
                result_by_test[first_index].prompt.raw if has_distinct_prompts else first_index // repeat_count
            )
            indices_by_id.setdefault(compute_short_hash([case_id, discriminator]), []).append(index)
        for split_id, indices in indices_by_id.items():
            split_cases[split_id] = Case(case.definition, indices, case.planned_repeats)
    return split_cases


def _hash_definition(definition: TestDefinition) -> str:
    """Return a hash of the description, variables and assertions, without weights or grader settings."""
    # A session id is usually generated for each run.
    variables = {key: value for key, value in (definition.vars or {}).items() if key != "sessionId"}
    assertions = [
        to_text([assertion.get(key) for key in _HASHED_ASSERTION_KEYS])
        for assertion in _iter_assertions(definition.assertions)
    ]
    return compute_short_hash([definition.description or None, _remove_runtime_keys(variables), sorted(assertions)])


def _iter_assertions(entries: Any) -> Iterator[JsonObject]:
    """Yield each assertion, including those nested in an assert-set."""
    if not isinstance(entries, list):
        return
    for entry in entries:
        if isinstance(entry, dict):
            yield entry
            yield from _iter_assertions(entry.get("assert"))


def _remove_runtime_keys(fields: JsonObject) -> JsonObject:
    """Return `fields` without empty objects and without the keys that promptfoo adds at run time."""
    stable_fields = {}
    for key, value in fields.items():
        if key in _RUNTIME_KEYS or key.startswith(_RUNTIME_KEY_PREFIXES) or value == {}:
            continue
        if key in ("vars", "metadata") and isinstance(value, dict):
            value = _remove_runtime_keys(value)
        stable_fields[key] = value
    return stable_fields
