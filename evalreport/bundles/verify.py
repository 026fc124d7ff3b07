"""Recomputes a bundle with the methods of its format, and compares the results with the published ones."""

import json
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from evalreport.analyses.methods import CURRENT_METHODS, Methods
from evalreport.analyses.pipeline import Purpose, run_study
from evalreport.bundles.comparison import compare_results
from evalreport.bundles.expected_results import build_expected_results
from evalreport.bundles.isolation import copy_to_temporary_directory, find_data_files, require_bundle_file
from evalreport.bundles.legacy_methods import METHODS_BY_FORMAT
from evalreport.bundles.manifest import FIRST_FORMAT_WITH_MANIFEST, MANIFEST_FILENAME, compare_digests, read_manifest
from evalreport.bundles.migration import migrate_study
from evalreport.readers.input_file import InputFile
from evalreport.results import Results
from evalreport.schema.findings import Decision
from evalreport.study.file import read_study
from evalreport.study.model import FORMAT_VERSION, Study
from evalreport.utils import limits
from evalreport.utils.errors import InputError


class VerificationResult(NamedTuple):
    checked_count: int
    mismatches: list[str]
    """A message for each value that differs."""
    current_gate_changes: Sequence[str] = ()
    """For an earlier format, a message for each outcome that the current methods would change."""


def verify_bundle(path: Path) -> VerificationResult:
    """Return the result of verifying `path`: a bundle's zip archive, its directory, or the parent of that."""
    if path.is_file():
        return _verify_archive(path)
    directory = _find_bundle_directory(path)
    published = _read_published_results(require_bundle_file(directory, "results.json"))
    data_paths = find_data_files(directory)
    manifest = None
    if published["format"] >= FIRST_FORMAT_WITH_MANIFEST or (directory / MANIFEST_FILENAME).exists():
        manifest = read_manifest(require_bundle_file(directory, MANIFEST_FILENAME))

    with copy_to_temporary_directory(directory, ["study.yml", *data_paths]) as isolated_directory:
        study = migrate_study(read_study(isolated_directory / "study.yml"), published)
        recomputed = _compute_results(study, "report", METHODS_BY_FORMAT[published["format"]])
        gate_changes = []
        if recomputed.decision is not None and published["format"] != FORMAT_VERSION:
            gate_changes = list(_compare_with_current_gate(study, recomputed.decision))

    expected = build_expected_results(published, json.loads(recomputed.to_json()), manifest)
    checked_count, mismatches = compare_results(published, expected)
    digest_outcomes = list(compare_digests(manifest, data_paths)) if manifest else []
    mismatches += filter(None, digest_outcomes)
    return VerificationResult(checked_count + len(digest_outcomes), mismatches, gate_changes)


def _verify_archive(path: Path) -> VerificationResult:
    with tempfile.TemporaryDirectory(prefix="evalreport-") as directory:
        try:
            with zipfile.ZipFile(path) as archive:
                byte_count = sum(member.file_size for member in archive.infolist())
                limits.require_at_most(
                    byte_count, limits.MAX_UNCOMPRESSED_BYTES, f"{path}: unpacked bytes", "is this a bundle?"
                )
                archive.extractall(directory)
        except InputError:
            raise
        except zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError:
            raise InputError(f"{path}: not a bundle; give a study's bundle.zip, or its folder") from None
        return verify_bundle(Path(directory))


def _find_bundle_directory(directory: Path) -> Path:
    """Return `directory` if it contains results.json, else its only subdirectory that does."""
    if (directory / "results.json").is_file():
        return directory
    nested_results = [path for path in directory.glob("*/results.json") if not path.parent.is_symlink()]
    if len(nested_results) == 1:
        directory = nested_results[0].parent
    if not (directory / "results.json").is_file():
        raise InputError(f"{directory}: no results.json here; give a study's bundle.zip, or its folder")
    return directory


def _read_published_results(path: Path) -> dict[str, Any]:
    try:
        published = msgspec.json.decode(InputFile(path).text, type=dict[str, Any])
        # Migration reads `metrics`, so validate its shape here.
        msgspec.convert(published.get("metrics", []), list[dict[str, Any]])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a study's results ({error}); download it again") from None
    if published.get("format") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path}: this evalreport reads up to format {FORMAT_VERSION}; upgrade it to check this bundle"
        )
    return published


def _compute_results(study: Study, purpose: Purpose, methods: Methods) -> Results:
    return Results.from_analysis(run_study(study, purpose, methods))


def _compare_with_current_gate(study: Study, original: Decision) -> Iterator[str]:
    """Yield a message for each rule outcome, and for the verdict, that the current methods would change."""
    try:
        current = _compute_results(study, "verdict", CURRENT_METHODS).decision
    except InputError as error:
        yield f"Today's gate would be stricter, and give no verdict yet: {error}"
        return
    assert current is not None
    for old, new in zip(original.rules, current.rules, strict=True):
        if old.outcome != new.outcome:
            change = "be stricter" if old.outcome == "pass" or new.outcome == "fail" else "differ"
            yield f"Today's gate would {change} on “{new.statement}”: {new.outcome}, not {old.outcome}. {new.reason}"
    if current.verdict != original.verdict:
        yield f"Today's verdict would be {current.verdict}, not {original.verdict}.".replace("_", " ")
