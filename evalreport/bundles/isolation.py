"""Restricts verification to the files of the bundle, which may come from anyone."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evalreport.readers.input_file import InputFile
from evalreport.study.keys import to_list
from evalreport.study.yaml_io import parse_yaml
from evalreport.utils import limits
from evalreport.utils.errors import InputError, quote_value

# No component starts with a dot. This excludes `..`, absolute paths, drives and path patterns.
_RELATIVE_PATH_PATTERN = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")


def require_bundle_file(directory: Path, name: str) -> Path:
    """Return the path of `name`, or raise `InputError` unless it is a regular file inside `directory`."""
    path = directory / name
    if not _RELATIVE_PATH_PATTERN.fullmatch(name):
        raise InputError(
            f"{directory / 'study.yml'}: {quote_value(name)} is not a plain relative path; "
            "verify reads only files inside the bundle"
        )
    if not path.resolve().is_relative_to(directory.resolve()):
        raise InputError(f"{path}: links to a file outside the bundle; verify reads only files inside it")
    if not path.is_file():
        raise InputError(f"{path}: missing, or not a regular file; download the bundle again")
    return path


def find_data_files(directory: Path) -> dict[str, Path]:
    """Return the validated path of each input of the bundle's study.yml, by the name that it has there."""
    study_path = require_bundle_file(directory, "study.yml")
    # `read_study` resolves paths, so the names are validated before it runs. It rejects any other shape.
    limits.require_at_most(
        study_path.stat().st_size, limits.MAX_STUDY_FILE_BYTES, f"{study_path}: bytes", "is this a bundle?"
    )
    document, _ = parse_yaml(str(study_path), InputFile(study_path).text)
    keys = document if isinstance(document, dict) else {}
    runs = keys.get("runs")
    entries = [*(runs.values() if isinstance(runs, dict) else to_list(runs)), keys.get("cases"), keys.get("votes")]
    names = [name for entry in entries for name in to_list(entry) if isinstance(name, str)]
    return {name: require_bundle_file(directory, name) for name in names}


@contextmanager
def copy_to_temporary_directory(directory: Path, names: Iterable[str]) -> Iterator[Path]:
    """Yield a directory that contains only the files `names` of `directory`.

    Some readers open the files next to an input, which in `directory` could be links to anywhere. An `InputError`
    raised in the block is rewritten to name the original files.
    """
    with tempfile.TemporaryDirectory(prefix="evalreport-") as temporary_directory:
        for name in names:
            source, target = directory / name, Path(temporary_directory, name)
            limits.require_at_most(
                source.stat().st_size, limits.MAX_UNCOMPRESSED_BYTES, f"{source}: bytes", "is this a bundle?"
            )
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        try:
            yield Path(temporary_directory)
        except InputError as error:
            raise InputError(str(error).replace(temporary_directory, str(directory))) from None
