"""Builds a bundle: a study's redacted data, its results, and a notebook that recomputes them."""

import io
import json
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

from evalreport.analyses.pipeline import AnalyzedStudy
from evalreport.api import compute_results
from evalreport.bundles.comparison import compare_results
from evalreport.bundles.expected_results import build_expected_results
from evalreport.bundles.manifest import MANIFEST_FILENAME, encode_manifest, read_manifest
from evalreport.bundles.runs import export_runs
from evalreport.bundles.votes import export_votes
from evalreport.results import Results
from evalreport.study.file import read_study
from evalreport.study.model import Study
from evalreport.utils.files import write_files

_NOTEBOOK_INTRODUCTION = """# Recompute this study

This folder holds the study file, each case's scores, and the published `results.json`. The cell below works
the headline numbers out again from the scores. To check it, run `pytest --nbval recompute.ipynb`; to check
every number, run `evalreport verify .`"""
_NOTEBOOK_CODE = 'import evalreport\n\nprint(evalreport.analyze("study.yml").table())'
_ZIP_SYSTEM_UNIX = 3


def make_bundle(analysis: AnalyzedStudy) -> tuple[dict[str, bytes], list[str]]:
    """Return the bundle's files by relative path, and the names of the columns that they publish."""
    files, columns = export_runs(analysis)
    return _add_verified_results(files, Results.from_analysis(analysis)), columns


def make_vote_bundle(study: Study, results: Results) -> tuple[dict[str, bytes], list[str]]:
    """Return the same as `make_bundle`, for a study of pairwise votes."""
    files, columns = export_votes(study)
    return _add_verified_results(files, results), columns


def _add_verified_results(data_files: dict[str, bytes], results: Results) -> dict[str, bytes]:
    """Return `data_files` with the results, manifest and notebook. Raise `RuntimeError` if they would not verify."""
    results_json = results.to_json()
    published = json.loads(results_json)
    files = data_files | {
        "results.json": results_json.encode(),
        MANIFEST_FILENAME: encode_manifest(data_files, published),
    }
    with tempfile.TemporaryDirectory(prefix="evalreport-") as directory:
        write_files(Path(directory), files)
        recomputed = compute_results(read_study(Path(directory, "study.yml")), "report")
        manifest = read_manifest(Path(directory, MANIFEST_FILENAME))
    expected = build_expected_results(published, json.loads(recomputed.to_json()), manifest)
    mismatches = compare_results(published, expected).mismatches
    if mismatches:
        raise RuntimeError(f"the bundle does not reproduce the study's results: {mismatches[0]}")
    return files | {"recompute.ipynb": _build_notebook(f"{recomputed.table()}\n")}


def create_zip_archive(files: Mapping[str, bytes]) -> bytes:
    """Return a zip archive of `files` whose bytes do not depend on the time or the platform."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(files.items()):
            # An explicit ZipInfo has a constant timestamp.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            member.create_system = _ZIP_SYSTEM_UNIX
            archive.writestr(member, data, zipfile.ZIP_DEFLATED, compresslevel=3)
    return buffer.getvalue()


def _build_notebook(expected_stdout: str) -> bytes:
    cells = [
        {"cell_type": "markdown", "id": "about", "metadata": {}, "source": _NOTEBOOK_INTRODUCTION},
        {
            "cell_type": "code",
            "id": "numbers",
            "metadata": {},
            "source": _NOTEBOOK_CODE,
            "execution_count": 1,
            "outputs": [{"output_type": "stream", "name": "stdout", "text": expected_stdout}],
        },
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}, "cells": cells}
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode()
