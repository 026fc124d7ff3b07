"""Moves a finished build into the site directory, without touching files that no build created."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from evalreport.utils.errors import InputError
from evalreport.utils.files import write_atomically

MANIFEST_NAME = ".evalreport"
"""The file that lists what a build created, so that the next build removes only that."""


def check_site_ownership(site_directory: Path) -> None:
    """Raise InputError if the directory holds another tool's site. Hidden entries, such as `.git`, are allowed."""
    has_manifest = (site_directory / MANIFEST_NAME).is_file()
    if site_directory.is_file() or (not has_manifest and any(site_directory.glob("[!.]*"))):
        raise InputError(f"{site_directory}: holds files that evalreport did not make; move it away first")


def publish_site(html_directory: Path, site_directory: Path) -> None:
    """Replace the previous build's files with those of `html_directory`. Any exception rolls the change back."""
    manifest_path = site_directory / MANIFEST_NAME
    old_manifest = manifest_path.read_bytes() if manifest_path.is_file() else b""
    old_files = _list_files(site_directory) & set(map(Path, os.fsdecode(old_manifest).splitlines()))
    new_files = _list_files(html_directory)
    _check_conflicts(site_directory, old_files, new_files)

    backup_directory = html_directory.with_name("previous")
    moves = [(old_files, site_directory, backup_directory), (new_files, html_directory, site_directory)]
    with ExitStack() as rollback:
        # List both sets first, so that the next build can clean up even after a power failure.
        write_atomically(manifest_path, _format_manifest(old_files | new_files))
        rollback.callback(write_atomically, manifest_path, old_manifest)
        for files, source_directory, target_directory in moves:
            for file in sorted(files):
                rollback.callback(_move_if_exists, file, target_directory, source_directory)
                _move_if_exists(file, source_directory, target_directory)
        rollback.pop_all()
    write_atomically(manifest_path, _format_manifest(new_files))

    # Remove the directories that are now empty, children first.
    old_directories = {directory for file in old_files for directory in file.parents[:-1]}
    for directory in sorted(old_directories, reverse=True):
        with suppress(OSError):
            (site_directory / directory).rmdir()


def _check_conflicts(site_directory: Path, old_files: set[Path], new_files: set[Path]) -> None:
    """Raise InputError if a new file, or one of its parent directories, would replace an entry of the user's."""
    for file in sorted(new_files):
        for relative_path in (file, *file.parents[:-1]):
            path = site_directory / relative_path
            is_usable_parent = relative_path != file and path.is_dir(follow_symlinks=False)
            if os.path.lexists(path) and relative_path not in old_files and not is_usable_parent:
                raise InputError(f"{path}: evalreport did not make this and would replace it; move it")


def _list_files(directory: Path) -> set[Path]:
    """Return the relative paths of all files. Symbolic links are neither listed nor followed."""
    paths = (Path(parent, name) for parent, _, names in os.walk(directory) for name in names)
    return {path.relative_to(directory) for path in paths if not path.is_symlink()}


def _format_manifest(files: set[Path]) -> bytes:
    return os.fsencode("\n".join(sorted(file.as_posix() for file in files)))


def _move_if_exists(file: Path, source_directory: Path, target_directory: Path) -> None:
    if (source_directory / file).exists():
        (target_directory / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source_directory / file, target_directory / file)
