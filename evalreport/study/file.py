"""Reads a study from a YAML file, and serializes one for writing."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from evalreport.readers.input_file import InputFile
from evalreport.study.keys import to_list
from evalreport.study.model import FORMAT_VERSION, Run, Study
from evalreport.study.options import METRIC_OPTIONS, apply_options
from evalreport.study.validation import parse_study
from evalreport.utils import limits
from evalreport.utils.errors import InputError
lazy from evalreport.study.yaml_io import parse_yaml

STUDY_SUFFIXES = (".yml", ".yaml")


def is_study_file(source: object) -> bool:
    """Return whether `source` is a path with a YAML suffix."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in STUDY_SUFFIXES


def read_study(path: Path) -> Study:
    """Return the validated study in the file `path`. Its input paths are relative to the file's directory."""
    document, locate_key = parse_yaml(str(path), _read_study_text(path))
    if not isinstance(document, dict) or not document:
        raise InputError(f"{path}: not a study; it needs at least runs: {{baseline: a.csv, candidate: b.csv}}")
    supported_formats = [str(version) for version in range(1, FORMAT_VERSION + 1)]
    if document.pop("format", "1") not in supported_formats:
        raise InputError(
            f"{locate_key(('format',))}: this evalreport reads up to format {FORMAT_VERSION}; "
            "upgrade it to open this study"
        )

    def resolve_path(value: object, key: str) -> Path:
        if not isinstance(value, str) or "\0" in value:
            raise InputError(f"{locate_key((key,))}: {key} should name files, such as baseline: baseline.csv")
        return path.parent / value.replace("\\", "/")

    runs = document.pop("runs", None)
    named_runs = runs.items() if isinstance(runs, dict) else [(None, run) for run in to_list(runs)]
    cases = document.pop("cases", None)
    votes = to_list(document.pop("votes", None))
    metric_options = {key: document.pop(key) for key in ("metric", *METRIC_OPTIONS) if key in document}
    if isinstance(document.get("limit"), dict | list) or "=" in str(document.get("limit")):
        metric_options["limit"] = document.pop("limit")
    study = apply_options(parse_study(document, locate_key), metric_options, str(path))
    if not (named_runs or votes) or any(not to_list(files) for _, files in named_runs):
        raise InputError(f"{locate_key(('runs',))}: runs should name files, such as runs: {{baseline: baseline.csv}}")
    return replace(
        study,
        limit_overrides_rules=False,
        runs=tuple(
            Run(tuple(resolve_path(file, "runs") for file in to_list(files)), name) for name, files in named_runs
        ),
        cases=None if cases is None else resolve_path(cases, "cases"),
        votes=tuple(resolve_path(file, "votes") for file in votes),
    )


def _read_study_text(path: Path) -> str:
    file = InputFile(path)
    limits.require_at_most(len(file.data), limits.MAX_STUDY_FILE_BYTES, f"{path}: bytes", "is this a study file?")
    # Text pasted from a web page has no-break spaces, which YAML does not treat as whitespace.
    return re.sub(r"(?m)(^|[:,-])[ \xa0]+", lambda match: match[0].replace("\xa0", " "), file.text)


def serialize_study(study: Study) -> dict[str, Any]:
    """Return the study-file keys of `study` that differ from their defaults, without `runs`, `cases` and `votes`."""
    file_fields = replace(
        study,
        runs=(),
        cases=None,
        votes=(),
        selected_metrics=(),
        metric_defaults={},
        metric_overrides={},
        limit_overrides_rules=False,
    )
    keys: dict[str, Any] = msgspec.to_builtins(file_fields, enc_hook=lambda percentage: f"{percentage * 100:.10g}%")
    if metric_limits := keys.pop("metric_limits", None):
        entries = [f"{name}={limit}" for name, limit in metric_limits.items()]
        keys["limit"] = [keys["limit"], *entries] if "limit" in keys else metric_limits
    # The JSON round trip converts tuples to lists, which YAML can write.
    return dict(msgspec.json.decode(msgspec.json.encode(keys)))
