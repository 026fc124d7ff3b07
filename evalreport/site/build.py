"""Builds the site in temporary directories, and publishes it only if every step succeeds."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalreport.site.downloads import DownloadWriter
from evalreport.site.notebooks import execute_notebooks_in_background
from evalreport.site.publishing import check_site_ownership, publish_site
from evalreport.site.run_directories import find_run_directories
from evalreport.site.settings import read_site_settings
from evalreport.site.snapshots import delete_unused_snapshots, load_study_with_snapshot
from evalreport.site.sources import add_study_pages, copy_pages
from evalreport.site.sphinx_runner import run_sphinx
from evalreport.site.studies import find_studies
from evalreport.utils import progress
from evalreport.utils.errors import InputError
from evalreport.utils.files import write_files


def build_site(root_directory: Path) -> list[str]:
    """Build `root_directory/book` into `root_directory/_build/html`, and return summary lines for the user."""
    book_directory = root_directory / "book"
    site_directory = root_directory / "_build" / "html"
    cache_directory = root_directory / "_build" / "evalreport-cache"
    if not book_directory.is_dir():
        raise InputError(f"{root_directory}: no book folder here; start a site with evalreport init")
    check_site_ownership(site_directory)
    book_settings, settings = read_site_settings(root_directory)
    external_directories = {name: root_directory / path for name, path in settings.folders.items()}
    study_paths = find_studies(book_directory)
    run_directories = find_run_directories(book_directory, study_paths.values())
    start_time = time.time()

    with _create_temporary_directories(root_directory) as (source_directory, output_directory):
        pages = copy_pages(book_directory, external_directories, source_directory, run_directories)
        notebooks = {original: source_directory / page for page, original in pages.items() if page.suffix == ".ipynb"}
        with execute_notebooks_in_background(notebooks):
            builds = [
                load_study_with_snapshot(book_directory, slug, path, cache_directory / slug)
                for slug, path in study_paths.items()
            ]
            progress.set_status("Running the notebooks")
        studies = [study for study, _ in builds]
        add_study_pages(book_directory, source_directory, list(pages), studies)

        progress.set_status("Building the pages")
        study_files = {name: data for study in studies for name, data in study.downloads.items()}
        html_directory, site_index = run_sphinx(
            source_directory, book_directory, book_settings, list(study_files), output_directory
        )
        write_files(html_directory, {".nojekyll": b"", **study_files})
        unpublished_files = DownloadWriter(
            book_directory=book_directory,
            source_directory=source_directory,
            html_directory=html_directory,
            site_index=site_index,
            bundle_directories={
                path: html_directory / "studies" / slug / "bundle" for slug, path in study_paths.items()
            },
            install_command=settings.install,
            build_start_time=start_time,
        ).write_notebooks()
        linked_files = sorted(path.name for path in html_directory.glob("_downloads/*/*"))
        publish_site(html_directory, site_directory)

    for cache_path in list(cache_directory.glob("[!.]*")):
        if cache_path not in {cache_directory / slug for slug in study_paths}:
            cache_path.unlink()
    delete_unused_snapshots(book_directory, study_paths)

    lines = []
    for study, status in builds:
        lines.append(f"{study.slug}: {status}; publishes the columns {', '.join(study.columns)}")
    if linked_files:
        lines.append(f"Your pages link to these files, which are published whole: {', '.join(linked_files)}")
    for page, names in unpublished_files.items():
        lines.append(
            f"{page}: its download lacks {', '.join(names)}; to publish a file with a lesson, link to it there"
        )
    return [*lines, f"Built {site_directory / 'index.html'}"]


@contextmanager
def _create_temporary_directories(root_directory: Path) -> Iterator[tuple[Path, Path]]:
    """Yield Sphinx's source and output directories. The source is a sibling of the book, so `../` paths still work."""
    build_directory = root_directory / "_build"
    build_directory.mkdir(exist_ok=True)
    try:
        with (
            tempfile.TemporaryDirectory(prefix=".evalreport-", dir=root_directory) as source_directory,
            tempfile.TemporaryDirectory(prefix=".evalreport-", dir=build_directory) as output_directory,
        ):
            yield Path(source_directory), Path(output_directory)
    finally:
        # This succeeds only if a failed first build left the directory empty.
        with suppress(OSError):
            build_directory.rmdir()
