"""Finds the directories of a book that hold runs. Markdown files and notebooks in them are data, not pages."""

from collections.abc import Collection
from pathlib import Path

from evalreport.readers.path_patterns import PathPattern, is_path_pattern
from evalreport.study.file import read_study
from evalreport.utils.files import get_absolute_path


def find_run_directories(book_directory: Path, study_paths: Collection[Path]) -> set[Path]:
    """Return the absolute path of each directory that a study names as a run, or that holds only its run files.

    The parent of a run file counts only under `studies/`, since elsewhere a lesson may be next to its data. A directory
    that contains a study file never counts.
    """
    studies_directory = get_absolute_path(book_directory / "studies")
    directories = set()
    for study in map(read_study, study_paths):
        for path in (*(path for run in study.runs for path in run.inputs), *study.votes):
            path = get_absolute_path(path)
            if path.is_dir():
                directories.add(path)
            elif is_path_pattern(path) and PathPattern(path).base_directory != path.parent:
                directories.add(PathPattern(path).base_directory)
            elif path.parent.is_relative_to(studies_directory):
                directories.add(path.parent)
    study_directories = {parent for path in study_paths for parent in get_absolute_path(path).parents}
    return directories - study_directories
