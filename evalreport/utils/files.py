"""Atomic file writes and path helpers."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from evalreport.utils.errors import InputError


def get_absolute_path(path: str | Path) -> Path:
    """Return the absolute path with `..` collapsed and symbolic links unresolved."""
    return Path(os.path.abspath(path))


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` through a temporary file and a rename, so that a failure or interrupt leaves `path` unchanged."""
    if path.exists() and not path.is_file() and not path.is_dir():
        # A device or a named pipe cannot be replaced by a rename.
        path.write_bytes(data)
        return
    target = path.resolve()
    # A rename checks only the directory's permissions, and os.access always succeeds for root, so check the mode too.
    if target.is_file() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise InputError(f"{path}: this file is read-only; choose another name, or make it writable")
    temporary_path = target.with_name(f".{target.name[:100]}.{os.getpid()}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(data)
        if target.is_file():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}); choose another path") from None
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, keyed by relative path, under `directory`. Not atomic: meant for a temporary directory."""
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)


def reject_input_overwrite(path: Path, inputs: Iterable[Path]) -> None:
    """Raise `InputError` if the output `path` is the same file as one of `inputs`."""
    if path.exists() and any(input_path.exists() and path.samefile(input_path) for input_path in inputs):
        raise InputError(f"{path}: this is one of the inputs; choose another name for the output")
