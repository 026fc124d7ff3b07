"""The subset of promptfoo's output schema that is read, and a loader for each of its layouts."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from evalreport.readers.common.json_values import decode_json, iter_json_rows
from evalreport.readers.detection import FilePreview, matches_signature
from evalreport.readers.input_file import InputFile
from evalreport.readers.registry import PROMPTFOO_EXPORT_SIGNATURE, PROMPTFOO_SUMMARY_SIGNATURE
from evalreport.utils.errors import InputError

type NonNegativeInt = Annotated[int, Meta(ge=0)]

_FAILURE_REASON_ERROR = 2
_MIN_OUTPUT_VERSION = 3


class Provider(Struct):
    id: str | None = None
    label: str | None = None


class Prompt(Struct):
    raw: Any = None
    label: str | None = None


class TokenUsage(Struct):
    prompt: float | None = None
    completion: float | None = None


class ProviderResponse(Struct, rename="camel"):
    output: Any = None
    cached: bool | None = None
    cost: float | None = None
    latency_ms: float | None = None
    token_usage: TokenUsage | None = None


class GradingMetadata(Struct, rename="camel"):
    grader_error: Any = None


class GradingResult(Struct, rename="camel"):
    metadata: GradingMetadata | None = None
    component_results: list[GradingResult | None] | None = None

    @property
    def has_grader_error(self) -> bool:
        if self.metadata and self.metadata.grader_error:
            return True
        return any(component.has_grader_error for component in self.component_results or () if component)


class Result(Struct, rename="camel"):
    """One system's response to one repeat of one test."""

    prompt_idx: NonNegativeInt
    """The index of the system in `Summary.prompts`."""
    test_idx: NonNegativeInt
    test_case: dict[str, Any]
    success: bool
    score: float | None = None
    named_scores: dict[str, float | bool | None] | None = None
    failure_reason: int | None = None
    error: Any = None
    grading_result: GradingResult | None = None
    repeat_group_id: str | None = None
    provider: Provider = field(default_factory=Provider)
    prompt: Prompt = field(default_factory=Prompt)
    prompt_id: str | None = None
    response: ProviderResponse | None = None
    latency_ms: float | None = None

    @property
    def is_error(self) -> bool:
        """Whether the provider or a grader failed, as opposed to an assertion."""
        # promptfoo reports a grader's error as a failed assertion.
        if self.grading_result and self.grading_result.has_grader_error:
            return True
        if self.failure_reason is not None:
            return self.failure_reason == _FAILURE_REASON_ERROR
        # A failed assertion also sets `error`, but then there is a grading result.
        return bool(self.error) and self.grading_result is None


class ResultCounts(Struct, rename="camel"):
    test_pass_count: int = 0
    test_fail_count: int = 0
    test_error_count: int = 0

    @property
    def total(self) -> int:
        return self.test_pass_count + self.test_fail_count + self.test_error_count


class ProviderPrompt(Prompt):
    """One provider with one prompt, which is a system."""

    id: str | None = None
    provider: str | None = None
    metrics: ResultCounts | None = None


class Summary(Struct):
    results: list[Result]
    prompts: list[ProviderPrompt] = []


class Options(Struct):
    repeat: NonNegativeInt | None = None


class SuiteConfig(Struct):
    tests: Any = None


class EvalOutput(Struct, rename="camel"):
    results: Summary
    config: SuiteConfig | None = None
    runtime_options: Options | None = None


class _SummaryHeader(Struct):
    version: int = _MIN_OUTPUT_VERSION


class _OutputHeader(Struct):
    results: _SummaryHeader


def load_output(input_file: InputFile, preview: FilePreview) -> EvalOutput:
    """Return the contents of a full export, of a bare summary, or of a sequence of results."""
    location = str(input_file.path)
    if not preview.is_json:
        raise InputError(
            f"{location}: promptfoo's CSV rounds scores and drops test metadata; "
            "use its JSON: promptfoo eval -o results.json"
        )
    # The version is decoded first, because an older file would fail validation with a less useful message.
    if matches_signature(preview.keys, PROMPTFOO_EXPORT_SIGNATURE):
        _check_version(decode_json(input_file.text, _OutputHeader, location).results.version, location)
        return decode_json(input_file.text, EvalOutput, location)
    if matches_signature(preview.keys, PROMPTFOO_SUMMARY_SIGNATURE):
        _check_version(decode_json(input_file.text, _SummaryHeader, location).version, location)
        return EvalOutput(decode_json(input_file.text, Summary, location))
    return EvalOutput(Summary([result for _, result in iter_json_rows(input_file, Result)]))


def _check_version(version: int, location: str) -> None:
    if version < _MIN_OUTPUT_VERSION:
        raise InputError(
            f"{location}: promptfoo output of version {version} is too old to pair: its rows do not say "
            "which test and system they belong to; export the run with a current promptfoo: "
            "promptfoo eval -o results.json"
        )
