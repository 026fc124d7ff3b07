"""Dispatches a file or directory to the reader of the tool that wrote it.

It runs for every input, so the readers are imported lazily.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from evalreport.readers.detection import (
    FilePreview,
    is_possible_system_array,
    matches_signature,
    preview_file,
)
from evalreport.readers.input_file import InputFile
from evalreport.readers.records import RunRecords
from evalreport.readers.registry import ADAPTERS, HARNESSES, Harness
from evalreport.utils.errors import InputError
lazy from evalreport.readers.adapters.conversion import read_with_adapter
lazy from evalreport.readers.generic.reader import read_generic_records
lazy from evalreport.readers.harnesses.lm_eval.reader import read_output_directory as read_lm_eval_directory


def read_log(
    input_file: InputFile, requested_columns: Collection[str], rows_path: str | None = None, in_directory: bool = False
) -> list[RunRecords] | None:
    """Return the records of each system in the file, or None if it is a plain table.

    Args:
        input_file: The file to read.
        requested_columns: The column names that the study uses. Long text is extracted only for these.
        rows_path: The dotted path of the cases in a JSON document, if the study gives one.
        in_directory: Whether the file was found by listing a directory. It may then be a settings or summary file,
            so a JSON document is read only if it clearly contains cases.
    """
    preview = preview_file(input_file)
    with _report_deep_nesting(input_file.path):
        if harness := _find_harness(preview):
            logs: list[RunRecords] | None = harness.load_module().read_records(input_file, preview, requested_columns)
            return logs

        # An explicit path into a document overrides the adapters.
        if not (rows_path and preview.is_document):
            for adapter in ADAPTERS:
                if not matches_signature(preview.keys, adapter.signature):
                    continue
                if logs := read_with_adapter(adapter, input_file, preview, requested_columns):
                    return logs

        is_nested = preview.is_document or is_possible_system_array(preview) or (rows_path or "").startswith("*")
        if is_nested:
            return read_generic_records(input_file, preview, requested_columns, rows_path, in_directory)
    return None


def read_log_directory(directory: Path, requested_columns: Collection[str]) -> list[RunRecords] | None:
    """Return the records of each system in a tool's output directory, or None if no known tool wrote it."""
    with _report_deep_nesting(directory):
        for adapter in ADAPTERS:
            filename = adapter.results_filename
            if not filename or not (directory / filename).is_file():
                continue
            input_file = InputFile(directory / filename)
            preview = preview_file(input_file)
            if not matches_signature(preview.keys, adapter.signature):
                continue
            if logs := read_with_adapter(adapter, input_file, preview, requested_columns):
                return [replace(log, files=((filename, input_file.sha256), *log.files)) for log in logs]
        return read_lm_eval_directory(directory, requested_columns)


def _find_harness(preview: FilePreview) -> Harness | None:
    # A harness's rows that were converted to CSV are a plain table, so outside JSON only pseudo-keys count.
    keys = preview.keys if preview.is_json else {key for key in preview.keys if key.startswith("(")}
    return next((harness for harness in HARNESSES if matches_signature(keys, harness.signature)), None)


@contextmanager
def _report_deep_nesting(path: Path) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InputError(f"{path}: JSON nested too deeply to read; remove the nested field") from None
