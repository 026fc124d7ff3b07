"""Snapshots of what a site publishes for each study, so that it builds in a checkout that lacks the private runs."""

from collections.abc import Collection
from pathlib import Path

import msgspec

from evalreport.readers.path_patterns import expand_path
from evalreport.site.studies import BuiltStudy, hash_paths, load_or_build_study
from evalreport.utils.errors import InputError
from evalreport.utils.files import write_atomically

SNAPSHOT_DIRECTORY = "studies/_published"
"""Relative to the book. Snapshots are kept only if it exists."""
_SNAPSHOT_SUFFIX = ".msgpack"


class _Snapshot(msgspec.Struct):
    study: BuiltStudy
    digests: dict[str, str]
    """The hash of the study file and of each of its inputs, by path relative to the study file."""


def load_study_with_snapshot(
    book_directory: Path, slug: str, study_path: Path, cache_path: Path
) -> tuple[BuiltStudy, str]:
    """Return the built study and its status for the user. Update its snapshot, or use it if an input is absent."""
    snapshot_path = book_directory / SNAPSHOT_DIRECTORY / f"{slug}{_SNAPSHOT_SUFFIX}"
    try:
        study, is_cached = load_or_build_study(slug, study_path, cache_path)
    except InputError as error:
        snapshot = _read_snapshot(snapshot_path)
        if snapshot is None:
            raise
        digests = _hash_existing_paths(study_path, snapshot.digests)
        if len(digests) == len(snapshot.digests):
            raise
        if changed_names := [name for name, digest in digests.items() if digest != snapshot.digests[name]]:
            raise InputError(
                f"{error}. {snapshot_path} cannot replace the runs, since {changed_names[0]} has changed; "
                "build where the runs are, and commit it again"
            ) from None
        return snapshot.study, f"its runs are absent, so it is published from {snapshot_path}"

    if snapshot_path.parent.is_dir():
        digests = _hash_existing_paths(study_path, [study_path.name, *study.dependencies])
        # The cache key depends on the installation, and would change the file needlessly.
        data = msgspec.msgpack.encode(_Snapshot(msgspec.structs.replace(study, cache_key=""), digests))
        if not snapshot_path.is_file() or snapshot_path.read_bytes() != data:
            write_atomically(snapshot_path, data)
    return study, "unchanged" if is_cached else "analysed"


def delete_unused_snapshots(book_directory: Path, slugs: Collection[str]) -> None:
    for path in list((book_directory / SNAPSHOT_DIRECTORY).glob(f"*{_SNAPSHOT_SUFFIX}")):
        if path.stem not in slugs:
            path.unlink()


def _read_snapshot(path: Path) -> _Snapshot | None:
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=_Snapshot)
    except OSError, msgspec.DecodeError:
        return None


def _hash_existing_paths(study_path: Path, names: Collection[str]) -> dict[str, str]:
    paths = {Path(name).as_posix(): study_path.parent / name for name in names}
    digests = {
        name: hash_paths([path], prefix="") for name, path in paths.items() if any(map(Path.exists, expand_path(path)))
    }
    # Git may check the study out with other line endings.
    return digests | {study_path.name: hash_paths([], prefix=study_path.read_text("utf-8", "replace"))}
