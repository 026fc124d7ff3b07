"""Groups the files of an output directory into runs. A run has one results file, and a samples file per task."""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from evalreport.readers.common.json_values import decode_json
from evalreport.readers.detection import matches_signature, preview_file
from evalreport.readers.harnesses.lm_eval.model import ResultsFile
from evalreport.readers.input_file import InputFile
from evalreport.readers.registry import LM_EVAL_RESULTS_SIGNATURE
from evalreport.utils.errors import InputError

_TIMESTAMP = r"(?P<timestamp>\d{4}-\d\d-\d\dT\d\d[-:]\d\d[-:]\d\d(?:\.\d+)?)"
_RESULTS_FILENAME = re.compile(rf"(?:(?P<stem>.+)_{_TIMESTAMP}|results)\.json(?:\.gz)?")
_SAMPLES_FILENAME = re.compile(rf"samples_(?P<task>.+)_{_TIMESTAMP}\.jsonl(?:\.gz)?")


class RunFiles(Struct):
    system: str
    path: Path
    """The file that identifies this run in error messages and on the command line."""
    samples_paths: dict[str, Path | None]
    """The samples file of each task, or None if it was not logged."""
    results: ResultsFile | None = None
    results_digest: tuple[str, str] | None = None
    """The name and SHA-256 of the results file."""

    @property
    def has_samples(self) -> bool:
        return any(self.samples_paths.values())


def load_run_from_results(results_file: InputFile) -> RunFiles:
    """Return the run of a results file, with the matching samples files in its directory."""
    results_path = results_file.path
    results = decode_json(results_file.text, ResultsFile, str(results_path))
    samples_paths: dict[str, Path | None] = dict.fromkeys(results.task_names)
    for path in _list_json_files(results_path.parent):
        task = _match_samples_file(path.name, results_path.name, samples_paths)
        if not task:
            continue
        if previous_path := samples_paths[task]:
            raise InputError(
                f"{results_path}: both {previous_path.name} and {path.name} match the task {task}; "
                "move one to another directory"
            )
        samples_paths[task] = path
    return RunFiles(results.system_name, results_path, samples_paths, results, (results_path.name, results_file.sha256))


def load_run_from_samples(path: Path) -> RunFiles:
    """Return a run with the single task in a samples file, and with its results file if that is in the directory."""
    timestamp = _parse_timestamp(path.name)
    sibling_paths = [
        sibling for sibling in _list_json_files(path.parent) if _parse_timestamp(sibling.name) == timestamp
    ]
    for run in _load_runs(sibling_paths):
        for task, samples_path in run.samples_paths.items():
            if samples_path and samples_path.name == path.name:
                run.samples_paths = {task: path}
                run.path = path
                return run
    return _make_run_without_results(path)


def find_runs(directory: Path) -> list[RunFiles]:
    """Return the runs in `directory` and in its immediate subdirectories, which lm-eval creates for each model."""
    subdirectories = [path for path in _list_directory(directory) if path.is_dir() and not path.name.startswith(".")]
    paths = [path for parent in (directory, *subdirectories) for path in _list_json_files(parent)]
    runs = _load_runs(paths)
    matched_paths = {path for run in runs for path in run.samples_paths.values()}
    orphan_paths = [path for path in paths if _SAMPLES_FILENAME.fullmatch(path.name) and path not in matched_paths]
    return runs + [_make_run_without_results(path) for path in orphan_paths]


def _load_runs(paths: Iterable[Path]) -> list[RunFiles]:
    """Return a run for each of `paths` that is a results file."""
    runs = []
    for path in paths:
        match = _RESULTS_FILENAME.fullmatch(path.name)
        if not match:
            continue
        input_file = InputFile(path)
        # A file with the default name is loaded even without the signature, so that a corrupt one is reported.
        if match["stem"] == "results" or matches_signature(preview_file(input_file).keys, LM_EVAL_RESULTS_SIGNATURE):
            runs.append(load_run_from_results(input_file))
    return runs


def _make_run_without_results(path: Path) -> RunFiles:
    if match := _SAMPLES_FILENAME.fullmatch(path.name):
        # lm-eval names the directory after the model, with "__" for "/".
        system = path.absolute().parent.name.replace("__", "/")
        return RunFiles(system, path, {match["task"]: path})
    return RunFiles(Path(path.name.removesuffix(".gz")).stem, path, {"task": path})


def _match_samples_file(filename: str, results_filename: str, tasks: Iterable[str]) -> str | None:
    """Return the task whose samples are in `filename`, or None if it is not a samples file of this run."""
    run_timestamp = _parse_timestamp(results_filename)
    if match := _SAMPLES_FILENAME.fullmatch(filename):
        return match["task"] if match["timestamp"] == run_timestamp and match["task"] in tasks else None
    if run_timestamp:
        return None
    # Before 0.4.3 the name was <model arguments>_<task>.jsonl, and one task's name can be a suffix of another's.
    return max((task for task in tasks if filename.endswith(f"_{task}.jsonl")), key=len, default=None)


def _parse_timestamp(filename: str) -> str | None:
    match = _SAMPLES_FILENAME.fullmatch(filename) or _RESULTS_FILENAME.fullmatch(filename)
    return match["timestamp"] if match else None


def _list_json_files(directory: Path) -> list[Path]:
    return [path for path in _list_directory(directory) if ".json" in path.name and path.is_file()]


def _list_directory(directory: Path) -> list[Path]:
    """Return the sorted entries, without macOS's AppleDouble files."""
    try:
        return sorted(path for path in directory.iterdir() if not path.name.startswith("._"))
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}; check the path") from None
