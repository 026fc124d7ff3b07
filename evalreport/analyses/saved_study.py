"""Writes the study that a command ran as a study file."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalreport.analyses.pipeline import AnalyzedStudy
from evalreport.study.file import STUDY_SUFFIXES, is_study_file, serialize_study
from evalreport.study.model import FORMAT_VERSION, Study
from evalreport.study.yaml_io import dump_yaml
from evalreport.utils.errors import InputError
from evalreport.utils.files import get_absolute_path, reject_input_overwrite, write_atomically


def save_study(path: Path, study: Study, analysis: AnalyzedStudy | None, input_paths: Iterable[Path]) -> None:
    """Write `study` to `path`, with the metrics and rules that `analysis` resolved, and paths relative to the file."""
    if not is_study_file(path):
        raise InputError(f"{path}: the name of a study file ends in {' or '.join(STUDY_SUFFIXES)}")
    reject_input_overwrite(path, input_paths)

    def format_path(source: Any) -> str:
        absolute_path = get_absolute_path(source)
        try:
            return Path(os.path.relpath(absolute_path, get_absolute_path(path).parent)).as_posix()
        except ValueError:
            # Windows has no relative path to another drive.
            return absolute_path.as_posix()

    keys: dict[str, object] = {"format": FORMAT_VERSION}
    if any(run.name for run in study.runs):
        keys["runs"] = {run.name: list(map(format_path, run.inputs)) for run in study.runs}
    elif study.runs:
        keys["runs"] = [format_path(run.inputs[0]) for run in study.runs]
    if study.votes:
        keys["votes"] = list(map(format_path, study.votes))
    if study.cases is not None:
        keys["cases"] = format_path(study.cases)
    if analysis:
        study = replace(study, metrics={name: metric.spec for name, metric in analysis.metrics.items()})
        if analysis.rules:
            study = replace(study, rules=tuple(analysis.rules), limit=None, metric_limits={})
    write_atomically(path, dump_yaml(keys | serialize_study(study)).encode())
