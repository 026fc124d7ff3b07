"""The manifest of a bundle, which records what recomputing its results cannot check."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from evalreport.readers.input_file import InputFile
from evalreport.study.model import Where
from evalreport.utils.errors import InputError

MANIFEST_FILENAME = "manifest.json"
FIRST_FORMAT_WITH_MANIFEST = 3


class Manifest(msgspec.Struct, frozen=True):
    where: Where
    """The study's filter. The data files contain only the rows that it selected."""
    rule_filters: list[Where]
    """Each rule's `where`, including the values that no exported case has."""
    sha256: dict[str, str]
    """The digest of each data file by relative path. It covers the scores that enter no estimate."""


def encode_manifest(files: Mapping[str, bytes], results: dict[str, Any]) -> bytes:
    """Return manifest.json for a bundle's study.yml and data `files`, and its decoded `results`."""
    rules = results["decision"]["rules"] if results["decision"] else []
    digests = {name: _compute_digest(data) for name, data in files.items() if name != "study.yml"}
    manifest = Manifest(results["where"], [rule["where"] for rule in rules], digests)
    return msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n"


def read_manifest(path: Path) -> Manifest:
    try:
        return msgspec.json.decode(InputFile(path).text, type=Manifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a bundle's manifest ({error}); download the bundle again") from None


def compare_digests(manifest: Manifest, data_paths: Mapping[str, Path]) -> Iterator[str | None]:
    """Yield a message for each data file whose digest differs from the manifest's, and None for each that matches."""
    for name in dict.fromkeys([*data_paths, *manifest.sha256]):
        if name not in data_paths:
            yield f"{name}: in {MANIFEST_FILENAME}, but not in study.yml"
        elif _compute_digest(InputFile(data_paths[name]).data) != manifest.sha256.get(name):
            yield f"{name}: its SHA-256 differs from the one in {MANIFEST_FILENAME}"
        else:
            yield None


def _compute_digest(data: bytes) -> str:
    # Git may check a bundle out with CRLF line endings.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
