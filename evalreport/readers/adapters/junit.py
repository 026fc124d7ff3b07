"""Reads JUnit XML, as pytest and most other test runners write it."""

from xml.etree import ElementTree

from msgspec.structs import replace

from evalreport.readers.adapters.base import PROPORTION_METRIC, Export, Response, ToolFile, to_number
from evalreport.readers.log_notes import LogNote
from evalreport.utils.errors import InputError
from evalreport.utils.grouping import group_by_key

# The values of the `status` and `result` attributes. Any other, such as GoogleTest's "notrun", means no result.
_EXECUTED_STATUSES = {"", "run", "completed", "pass", "passed", "success", "successful", "ok"}
_FAILED_STATUSES = {"fail", "failed", "failure"}


def read_export(file: ToolFile) -> Export:
    try:
        root = ElementTree.fromstring(file.input_file.data)
    except ElementTree.ParseError as error:
        raise InputError(f"{file.path}: damaged or cut-off XML ({error}); run the tests again") from None

    responses = []
    is_last_attempt_counted = True
    notes = []
    for suite in root.iter():
        executions = _read_executions(suite)
        # pytest writes each rerun as a testcase, and counts the test once.
        omits_reruns = 0 < int(suite.get("tests", 0)) < len(executions)
        for same_test in group_by_key((execution.id, execution) for execution in executions).values():
            *earlier, last = same_test
            if omits_reruns:
                # pytest-rerunfailures writes a failed attempt without a <failure> element.
                earlier = [replace(execution, scores={"passed": False}) for execution in earlier]
            elif any(execution.scores["passed"] and not execution.failed for execution in earlier):
                # A test that passed is not retried, so these are distinct tests with one name.
                responses += same_test
                continue
            elif earlier:
                is_last_attempt_counted = False
            responses += [replace(execution, attempt=number) for number, execution in enumerate([*earlier, last], 1)]

    leaf_suites = [suite for suite in root.iter("testsuite") if suite.find("testsuite") is None]
    reported_count = sum(int(suite.get("tests", 0)) for suite in leaf_suites)
    # This is not a planned count, because pytest includes subtests, which have no testcase.
    if reported_count > len(root.findall(".//testcase")):
        notes.append(LogNote.OTHER_TOTAL(tool="The report", quantity="its number of tests", reported=reported_count))
    return Export(
        "JUnit XML",
        responses,
        declared_metrics={"passed": PROPORTION_METRIC},
        retries="last" if is_last_attempt_counted else None,
        notes=tuple(notes),
    )


def _read_executions(suite: ElementTree.Element) -> list[Response]:
    """Return a response for each testcase that is a direct child of `suite`."""
    executions: list[Response] = []
    for test_case in suite.iterfind("testcase"):
        execution = _build_response(test_case)
        # pytest writes a failed test a second time if its teardown also raises.
        follows_failure = executions and executions[-1].id == execution.id and not executions[-1].scores["passed"]
        if not (follows_failure and test_case.find("error") is not None):
            executions.append(execution)
    return executions


def _build_response(test_case: ElementTree.Element) -> Response:
    """Return a score of 0 for a failure or an expected failure, and a missing score for a test without a result."""
    statuses = {test_case.get(attribute, "").lower() for attribute in ("status", "result")}
    skipped = test_case.find("skipped")
    is_expected_failure = skipped is not None and skipped.get("type") == "pytest.xfail"
    is_failure = test_case.find("failure") is not None or is_expected_failure or bool(statuses & _FAILED_STATUSES)
    has_result = skipped is None and test_case.find("error") is None and statuses <= _EXECUTED_STATUSES
    properties = {element.get("name", ""): element.get("value") for element in test_case.iter("property")}
    return Response(
        id="::".join(filter(None, [test_case.get("classname"), test_case.attrib["name"]])),
        scores={"passed": not is_failure},
        failed=not is_failure and not has_result,
        fields=properties | {"classname": test_case.get("classname"), "latency_s": to_number(test_case.get("time"))},
    )
