"""The registry of supported evaluation tools, in the order in which they are tried.

A signature lists keys that the file's header or first JSON object must all have. `a.b` is the key `b` inside `a`,
`a[]` is a list, `*` is a wildcard, and `|` separates alternatives. `detection.FilePreview.keys` has the details.

A reader is imported only after its signature matches, so a plain table imports none.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Harness(NamedTuple):
    """A tool with its own package, whose `reader` module defines `read_records`."""

    name: str
    """The name of the package in `harnesses/`."""
    signature: str

    def load_module(self) -> ModuleType:
        return import_module(f"evalreport.readers.harnesses.{self.name}.reader")


class Adapter(NamedTuple):
    """A tool with a single module, which defines `read_export`."""

    name: str
    """The name of the module in `adapters/`."""
    signature: str
    results_filename: str | None = None
    """The file to read when the input is the tool's output directory."""

    def load_module(self) -> ModuleType:
        return import_module(f"evalreport.readers.adapters.{self.name}")


LM_EVAL_RESULTS_SIGNATURE = "results group_subtasks | results configs versions"
PROMPTFOO_EXPORT_SIGNATURE = (
    "results.version results.prompts | results.version results.results | results.prompts results.results"
)
PROMPTFOO_SUMMARY_SIGNATURE = "version prompts results.promptIdx | version results.prompt results.vars results.success"

HARNESSES = (
    Harness("inspect_ai", "(inspect-archive) | eval.run_id eval.task eval.dataset"),
    Harness("lm_eval", f"{LM_EVAL_RESULTS_SIGNATURE} | doc_id doc resps"),
    Harness(
        "promptfoo",
        f"{PROMPTFOO_EXPORT_SIGNATURE} | {PROMPTFOO_SUMMARY_SIGNATURE} | promptIdx testIdx testCase | (promptfoo-csv)",
    ),
)

ADAPTERS = (
    Adapter("arena_hard", "question_id model_a model_b winner | uid model games[] | question_id model games[]"),
    Adapter("azure_ai", "rows[] rows.inputs.* rows.outputs.*"),
    Adapter("bfcl", "accuracy correct_count total_count"),
    Adapter("braintrust", "root_span_id scores | root_span_id scores.* | events.root_span_id"),
    Adapter(
        "deepeval",
        "testCases[] testCases.metricsData | testCases[] conversationalTestCases[] | testRunData.testCases",
    ),
    Adapter("evalplus", "date hash eval"),
    Adapter(
        "harbor",
        "n_total_trials stats | trial_results[] trial_results.task_name | task_name trial_name verifier_result",
        results_filename="result.json",
    ),
    Adapter(
        "helm",
        "instance_id train_trial_index stats[] | name.name name.split count sum_squared",
        results_filename="per_instance_stats.json",
    ),
    Adapter("junit", "<testsuites> | <testsuite>"),
    Adapter("langfuse", "bookmarked input output | traceId name value dataType"),
    Adapter("langsmith", "example_id feedback.* | execution_time id feedback.*"),
    Adapter("lighteval", "(parquet)"),
    Adapter("mlflow", "columns[] data[] | */score | */value trace_id"),
    Adapter("mt_bench", "question_id model turn score judge"),
    Adapter("openai_evals", "spec.completion_fns spec.eval_name"),
    Adapter("pydantic_evals", "cases[] cases.assertions cases.scores | cases[] failures.error_stacktrace"),
    Adapter("ragas", "user_input | question answer contexts"),
    Adapter("swe_bench", "submitted_ids[] resolved_ids[]"),
    Adapter("terminal_bench", "results[] results.task_id results.is_resolved", results_filename="results.json"),
    Adapter("trec_eval", "(triples)"),
)
