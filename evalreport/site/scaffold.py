"""`evalreport init`: creates a site, with a commented study file that describes the user's runs."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalreport.analyses.pipeline import analyze_study
from evalreport.analyses.preparation import PreparedStudy, prepare_study
from evalreport.api import build_study
from evalreport.datasets import LARKFIELD
from evalreport.preprocessing.diagnostics import UnresolvedSetting
from evalreport.preprocessing.rare_names import is_rare_name
from evalreport.readers.path_patterns import PathPattern, is_path_pattern
from evalreport.render import blocks
from evalreport.render.escape import escape_control_characters
from evalreport.render.messages import format_message
from evalreport.site.snapshots import SNAPSHOT_DIRECTORY, load_study_with_snapshot
from evalreport.study.file import serialize_study
from evalreport.study.keys import to_list
from evalreport.study.model import MetricSpec, Study
from evalreport.study.yaml_io import dump_yaml
from evalreport.utils.errors import InputError
from evalreport.utils.files import get_absolute_path, write_files
from evalreport.utils.names import normalize_column_name

_STUDIES_DIRECTORY = "book/studies"
_SNAPSHOT_README = """Each file here holds exactly what the site publishes for one study. Commit them.
`evalreport build` updates them, and publishes one if its study's runs are absent, as in a checkout without runs/.
If you commit the runs instead, delete this directory.
"""
# Questions on other topics may quote cells, which must not be written to a file that is committed.
_TOPICS_WITHOUT_CELL_TEXT = ("baseline", "direction", "order")
_MAX_SUGGESTED_COLUMNS = 40
# A column with more distinct values is suggested for `show` instead of `by`.
_MAX_SLICES_PER_SUGGESTED_COLUMN = 30


class _RawText(str):
    """A template value that is inserted verbatim. Any other value is serialized as YAML."""


class _InputPathMapper:
    """Maps a study's inputs to paths in the site. Inputs outside it go under `runs/`, in their original layout."""

    def __init__(self, root_directory: Path, study: Study) -> None:
        self._root_directory = get_absolute_path(root_directory)
        inputs = [*(path for run in study.runs for path in run.inputs), study.cases]
        self._external_directories = [
            _get_parent_directory(Path(path)) for path in inputs if path and self.is_external(path)
        ]

    def is_external(self, path: str | Path) -> bool:
        return not get_absolute_path(path).is_relative_to(self._root_directory)

    def get_site_path(self, path: str | Path) -> str:
        """Return the input's path relative to the site's root."""
        absolute_path = get_absolute_path(path)
        if not self.is_external(path):
            return absolute_path.relative_to(self._root_directory).as_posix()
        return ("runs" / absolute_path.relative_to(os.path.commonpath(self._external_directories))).as_posix()

    def get_study_path(self, path: str | Path) -> str:
        """Return the input's path relative to the study file."""
        return f"../../{self.get_site_path(path)}"


def _get_parent_directory(path: Path) -> Path:
    """Return the absolute directory from which the site keeps the layout of an input or a path pattern."""
    if not is_path_pattern(path):
        return get_absolute_path(path).parent
    # A pattern's last literal directory may name its run, so it is kept.
    base_directory = PathPattern(path).base_directory
    return get_absolute_path(base_directory).parent if base_directory.name else get_absolute_path(base_directory)


def create_site(root_directory: Path, inputs: Sequence[str], options: Mapping[str, Any]) -> Path:
    """Create a site for `inputs`, or for the Larkfield example if there are none. Return the study file's path."""
    if inputs:
        study_name = f"{_STUDIES_DIRECTORY}/study.yml"
        study_text, files_to_copy = _scaffold_study(root_directory, build_study(inputs, options))
    else:
        study_name = f"{_STUDIES_DIRECTORY}/larkfield.yml"
        study_text = str(blocks.read_asset("init/larkfield.yml"))
        files_to_copy = {f"{_STUDIES_DIRECTORY}/larkfield/{file.name}": file for file in LARKFIELD.iterdir()}
    text_files = {
        study_name: study_text,
        "_config.yml": blocks.read_asset("init/config.yml"),
        "book/index.md": blocks.read_asset("init/index.md.j2"),
        ".github/workflows/pages.yml": blocks.read_asset("init/pages.yml"),
    }
    if not (root_directory / ".gitignore").exists():
        text_files[".gitignore"] = "_build/\n"
    has_private_copies = bool(inputs and files_to_copy)
    if has_private_copies:
        text_files["runs/.gitignore"] = "# Runs may hold private text. To commit them anyway, delete this file.\n*\n"
        text_files[f"book/{SNAPSHOT_DIRECTORY}/README.txt"] = _SNAPSHOT_README
    _write_site(root_directory, text_files, files_to_copy)
    if has_private_copies:
        # A study with an unresolved setting gets its snapshot at the first successful build.
        with suppress(InputError), tempfile.TemporaryDirectory(prefix="evalreport-") as cache_directory:
            load_study_with_snapshot(
                root_directory / "book", "study", root_directory / study_name, Path(cache_directory, "study")
            )
    return root_directory / study_name


def _write_site(root_directory: Path, text_files: Mapping[str, str], files_to_copy: Mapping[str, Path]) -> None:
    """Write the files to a staging directory and then rename them, so that a failed copy leaves nothing behind."""
    for name in (*text_files, *files_to_copy):
        if os.path.lexists(root_directory / name):
            raise InputError(f"{root_directory / name}: exists already, and init replaces nothing; choose a new folder")

    # Renaming requires the staging directory to be on the same file system.
    existing_ancestor = next(path for path in (root_directory, *root_directory.absolute().parents) if path.exists())
    with tempfile.TemporaryDirectory(prefix=".evalreport-", dir=existing_ancestor) as temporary_directory:
        staging_directory = Path(temporary_directory, "site")
        write_files(staging_directory, {name: text.encode() for name, text in text_files.items()})
        for name, original in files_to_copy.items():
            (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, staging_directory / name)
        if root_directory.exists():
            for name in (*files_to_copy, *text_files):
                (root_directory / name).parent.mkdir(parents=True, exist_ok=True)
                (staging_directory / name).rename(root_directory / name)
        else:
            root_directory.parent.mkdir(parents=True, exist_ok=True)
            staging_directory.rename(root_directory)


def _scaffold_study(root_directory: Path, study: Study) -> tuple[str, dict[str, Path]]:
    """Return the study file's text, and the inputs to copy into the site so that it can be built anywhere."""
    prepared = prepare_study(study, with_rules=True)
    path_mapper = _InputPathMapper(root_directory, study)
    files_to_copy = {
        path_mapper.get_site_path(path): get_absolute_path(path)
        for table in prepared.dataset.table.tables
        for path in table.paths
        if path_mapper.is_external(path)
    }
    return _render_study_file(study, prepared, path_mapper), files_to_copy


def _render_study_file(study: Study, prepared: PreparedStudy, path_mapper: _InputPathMapper) -> str:
    """Return the study as YAML, with the unresolved settings and the unused columns as comments."""
    dataset = prepared.dataset
    unresolved = prepared.diagnostics.get_blocking_settings(for_verdict=study.has_rules)
    title = study.title if unresolved else format_message(analyze_study(study, "report").findings.title)
    specs = _select_metric_specs(study, prepared, unresolved)
    resolved_study = replace(study, title=None, metrics=specs)
    if not unresolved:
        resolved_study = replace(resolved_study, rules=tuple(prepared.rules), limit=None, metric_limits={})

    # The template has its own sections for the metrics, the rules and a pair's baseline.
    keys = serialize_study(resolved_study)
    metrics = keys.pop("metrics", {})
    rules = keys.pop("rules", [])
    if study.cases:
        keys = {"cases": path_mapper.get_study_path(study.cases), **keys}
    is_pair = len(dataset.systems) == 2 and not study.trend
    if is_pair:
        keys.pop("candidate", None)
        keys.pop("baseline", None)
    elif study.baseline:
        keys["baseline"] = dataset.roles.baseline

    runs: object
    if any(run.name for run in study.runs):
        runs = {run.name: [path_mapper.get_study_path(path) for path in run.inputs] for run in study.runs}
    else:
        runs = [path_mapper.get_study_path(run.inputs[0]) for run in study.runs]
    questions = [_format_question(prepared, setting, len(specs) > 1) for setting in unresolved]
    slice_columns, other_columns = _classify_unused_columns(prepared)
    template = blocks.create_environment(finalize=_format_template_value).get_template("init/study.yml.j2")
    return template.render(
        title=title,
        systems=dataset.systems,
        paired=is_pair,
        infos=[prepared.metrics[name].info for name in specs],
        questions=questions,
        runs=runs,
        keys=keys,
        metrics=metrics,
        rules=rules,
        groups=slice_columns,
        texts=other_columns,
        named_baseline=dataset.roles.baseline,
    )


def _format_question(
    prepared: PreparedStudy, setting: UnresolvedSetting, has_several_metrics: bool
) -> tuple[_RawText, list[_RawText]]:
    """Return the question and its suggested study lines, without any text from cells."""
    question = f"the setting {setting.topic}; evalreport build prints the full question."
    if setting.topic in _TOPICS_WITHOUT_CELL_TEXT:
        question = escape_control_characters(setting.question)
    lines = []
    for suggestion in setting.suggestions:
        values = [str(value) for value in to_list(suggestion.value)]
        if any("=" in value for value in values):
            # A value of the form COLUMN=VALUE quotes a cell. Omitting it would leave only the answer that lets it pass.
            declared_entries = prepared.study.errors or ()
            values = [value if value in declared_entries else re.sub(r"(?s)=.*", "=VALUE", value) for value in values]
            suggestion = suggestion._replace(value=list(dict.fromkeys(values)))
        if not any(is_rare_name(prepared.study, prepared.dataset, value.partition("=")[0]) for value in values):
            lines.append(_RawText(suggestion.format_as_study_line(has_several_metrics)))
    return _RawText(question), lines


def _format_template_value(value: object) -> str:
    return value if isinstance(value, _RawText) else dump_yaml(value, one_line=True)


def _select_metric_specs(
    study: Study, prepared: PreparedStudy, unresolved: Sequence[UnresolvedSetting]
) -> dict[str, MetricSpec]:
    """Return the metrics to declare in the study file."""
    if any(setting.topic == "metric" for setting in unresolved):
        return {}
    specs = [(name, metric.spec) for name, metric in prepared.metrics.items()]
    # `limit` is not converted to a rule while a setting is unresolved, and it requires a single metric.
    if unresolved and study.limit is not None:
        return dict(specs[:1])
    return dict(specs)


def _classify_unused_columns(prepared: PreparedStudy) -> tuple[list[str], list[str]]:
    """Return the headers of the unused columns that could slice the cases, and those of the other unused columns."""
    dataset = prepared.dataset
    used_names = [
        *prepared.study.referenced_columns,
        *dataset.structural_columns,
        *(metric.info.column for metric in prepared.metrics.values()),
        *(column.header for column in dataset.id_field if column),
    ]
    used_keys = set(map(normalize_column_name, used_names))
    headers = {key: column.header for table in dataset.table.tables for key, column in table.columns.items()}
    unused_headers = [
        header
        for key, header in headers.items()
        if key not in used_keys and not is_rare_name(prepared.study, dataset, key)
    ]

    slice_columns, other_columns = [], []
    for header in unused_headers[:_MAX_SUGGESTED_COLUMNS]:
        try:
            slice_count = len(prepared.attributes.build_slices((header,)))
        except InputError:
            slice_count = 0
        if 1 < slice_count <= _MAX_SLICES_PER_SUGGESTED_COLUMN:
            slice_columns.append(header)
        else:
            other_columns.append(header)
    return slice_columns, other_columns
