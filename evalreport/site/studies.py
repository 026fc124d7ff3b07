"""Builds the pages and the bundle of each study in a book, and caches them until the study or its inputs change."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata, resources
from pathlib import Path

import msgspec

from evalreport.analyses.pipeline import analyze_study
from evalreport.api import compute_results
from evalreport.bundles.bundle import create_zip_archive, make_bundle, make_vote_bundle
from evalreport.readers.path_patterns import PathPattern, is_path_pattern
from evalreport.render import pages
from evalreport.render.sections import summaries
from evalreport.render.view import FindingsView
from evalreport.results import Results
from evalreport.study.file import is_study_file, read_study
from evalreport.study.model import Study
from evalreport.utils import progress
from evalreport.utils.errors import InputError
from evalreport.utils.files import write_atomically

# The matrix of pairwise comparisons between ranked systems needs the width of the theme's secondary sidebar.
_FULL_WIDTH_FRONT_MATTER = "---\nhtml_theme.sidebar_secondary.remove: true\n---\n\n"


class BuiltStudy(msgspec.Struct):
    """Everything that the site publishes for one study. It is also the cache entry."""

    slug: str
    title: str
    answer: str
    """The summary that the index of reports shows."""
    verdict: str
    """Empty if the study has no rules."""
    columns: list[str]
    """The input columns that are published."""
    pages: dict[str, bytes]
    """MyST sources, by path within the book."""
    downloads: dict[str, bytes]
    """By path within the built site."""
    dependencies: list[str]
    """The input files and directories, relative to the study file."""
    cache_key: str


def find_studies(book_directory: Path) -> dict[str, Path]:
    """Return the study files under `studies/`, by URL slug."""
    studies_directory = book_directory / "studies"
    paths_by_slug: dict[str, Path] = {}
    for path in sorted(studies_directory.rglob("*")):
        relative_path = path.relative_to(studies_directory)
        if not is_study_file(path) or any(part.startswith((".", "_")) for part in relative_path.parts):
            continue
        slug = re.sub(r"[^\w-]+", "-", relative_path.with_suffix("").as_posix().lower()).strip("-") or "study"
        if slug in paths_by_slug:
            raise InputError(f"{path}: would share the address studies/{slug} with {paths_by_slug[slug]}; rename one")
        paths_by_slug[slug] = path
    return paths_by_slug


def load_or_build_study(slug: str, study_path: Path, cache_path: Path) -> tuple[BuiltStudy, bool]:
    """Return the built study, and whether it was loaded from `cache_path`."""
    with suppress(OSError, msgspec.DecodeError):
        cached_study = msgspec.msgpack.decode(cache_path.read_bytes(), type=BuiltStudy)
        if cached_study.cache_key == _compute_cache_key(study_path, cached_study.dependencies):
            return cached_study, True
    progress.set_status(f"Analysing {slug}")
    try:
        built_study = _build_study(slug, study_path)
    except InputError as error:
        if str(error).startswith(f"{study_path}:"):
            raise
        raise InputError(f"{study_path}: {error}") from None
    write_atomically(cache_path, msgspec.msgpack.encode(built_study))
    return built_study, False


def _build_study(slug: str, study_path: Path) -> BuiltStudy:
    study = read_study(study_path)
    study = msgspec.structs.replace(study, title=study.title or study_path.stem)
    input_paths = [*(path for run in study.runs for path in run.inputs), *study.votes, *filter(None, [study.cases])]
    dependencies = [os.path.relpath(path, study_path.parent) for path in input_paths]
    # Hash before analysing, so that an input that changes meanwhile invalidates the cache entry.
    cache_key = _compute_cache_key(study_path, dependencies)
    results, bundle_files, bundle_columns, log_directories = _analyze_and_bundle(study)
    if log_directories:
        dependencies += [os.path.relpath(directory, study_path.parent) for directory in log_directories]
        cache_key = _compute_cache_key(study_path, dependencies)

    directory = f"studies/{slug}"
    verdict = "" if results.decision is None else results.decision.verdict
    downloads = {f"{directory}/bundle.zip": create_zip_archive(bundle_files)}
    downloads |= {f"{directory}/bundle/{name}": data for name, data in bundle_files.items()}
    # These replace the MyST sources behind the theme's download button.
    downloads[f"_sources/{directory}/report.md"] = results.text().encode()
    if verdict:
        downloads[f"_sources/{directory}/memo.md"] = results.text(memo=True).encode()
    return BuiltStudy(
        slug=slug,
        title=results.title,
        answer=summaries.summarize_study(FindingsView(results)),
        verdict=verdict,
        columns=list(dict.fromkeys([*bundle_columns, *study.show])),
        pages={f"{directory}/{name}": text.encode() for name, text in _render_pages(results, verdict).items()},
        downloads=downloads,
        dependencies=dependencies,
        cache_key=cache_key,
    )


def _analyze_and_bundle(study: Study) -> tuple[Results, dict[str, bytes], list[str], list[Path]]:
    """Return the results, the bundle's files and columns, and the directories of logs that read sibling files."""
    if study.votes:
        results = compute_results(study, "report")
        return results, *make_vote_bundle(study, results), []
    analysis = analyze_study(study, "report")
    log_directories = [
        path.parent
        for table in analysis.dataset.table.tables
        if table.log and len(table.files) > 1
        for path in table.shard_paths or [table.path]
        if path and path.is_file()
    ]
    return Results.from_analysis(analysis), *make_bundle(analysis), list(dict.fromkeys(log_directories))


def _render_pages(results: Results, verdict: str) -> dict[str, str]:
    """Return the MyST text of the report and, if there is a verdict, of the memo, by file name."""
    report_links = {"bundle": "bundle.zip"}
    if verdict:
        report_links["memo"] = "memo.html"
    report = pages.render_report(results, results.details(), "myst", report_links)
    if results.ranks:
        report = _FULL_WIDTH_FRONT_MATTER + report
    if not verdict:
        return {"report.md": report}
    # The Sphinx extension adds this field to the search index.
    front_matter = f"---\nverdict: {verdict.replace('_', ' ')}\n---\n\n"
    memo = pages.render_memo(results, "myst", {"bundle": "bundle.zip", "report": "report.html"})
    return {"report.md": report, "memo.md": front_matter + memo}


def _compute_cache_key(study_path: Path, dependencies: Iterable[str]) -> str:
    paths = [study_path, *(study_path.parent / dependency for dependency in dependencies)]
    return hash_paths(paths, prefix=_hash_installation())


@cache
def _hash_installation() -> str:
    """Return a hash of the code, the templates and the versions of the libraries that affect a page."""
    directories = [Path(str(resources.files(package))) for package in ("evalreport", "evalreport.templates")]
    return hash_paths(directories, prefix=" ".join(map(metadata.version, ("numpy", "matplotlib", "polars"))))


def hash_paths(paths: Iterable[Path], prefix: str) -> str:
    """Return the SHA-256 of `prefix` and of the relative name and content of every file at or under `paths`."""
    digest = hashlib.sha256(prefix.encode())
    for path in paths:
        if is_path_pattern(path):
            # The names of the matches are data: systems, slices and ids.
            pattern = PathPattern(path)
            matched_paths = [match.path for match in pattern.find_matches()]
            names = [matched_path.relative_to(pattern.base_directory).as_posix() for matched_path in matched_paths]
            digest.update(hash_paths(matched_paths, prefix=ascii(names)).encode())
            continue
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            relative_path = file.relative_to(path)
            if file.is_file() and file.suffix != ".pyc" and "_build" not in relative_path.parts:
                with file.open("rb") as stream:
                    digest.update(os.fsencode(relative_path) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
