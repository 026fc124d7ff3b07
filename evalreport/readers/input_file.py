"""Access to an input file's bytes, decoded text and SHA-256, with transparent gzip decompression."""

import gzip
import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Self

lazy from charset_normalizer import from_bytes

from evalreport.utils import limits
from evalreport.utils.errors import InputError
lazy from evalreport.readers.size_scan import check_size_limits

BLOCK_BYTES = 4 << 20
_SCAN_BLOCK_BYTES = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b"


class InputFile:
    """A file to be read. Small files and pipes are read into memory once; large files are read on demand."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._raw_bytes: bytes | None = None
        with self._open() as file:
            self._initial_stat = self._get_stat_signature()
            self.head = file.read(BLOCK_BYTES)
            """The first `BLOCK_BYTES` of the decompressed data, for format detection."""
            self._is_snapshot = len(self.head) < BLOCK_BYTES or not file.seekable()
            if self._is_snapshot:
                # A pipe has no size to check in advance.
                remainder = b"" if len(self.head) < BLOCK_BYTES else file.read(limits.MAX_UNCOMPRESSED_BYTES)
                self._raw_bytes = self.head + remainder
                self._check_size(len(self._raw_bytes), "bytes")
        self._is_compressed = self.head.startswith(_GZIP_MAGIC)
        if self._is_compressed or len(self.head) > min(limits.MAX_ROW_VALUES, limits.MAX_ROWS):
            check_size_limits(str(path), self._iter_scan_blocks)
        if self._is_compressed:
            self.head = self.data[:BLOCK_BYTES]

    @classmethod
    def from_bytes(cls, path: Path, data: bytes) -> Self:
        """Return a file with the uncompressed content `data`. `path` only names it in messages."""
        file = cls.__new__(cls)
        file.path, file.head, file._raw_bytes = path, data[:BLOCK_BYTES], data
        file._is_snapshot, file._is_compressed = True, False
        return file

    @cached_property
    def data(self) -> bytes:
        """The file's entire content, decompressed."""
        raw_bytes = self._read_raw_bytes()
        with self._translate_gzip_errors():
            return gzip.decompress(raw_bytes) if self._is_compressed else raw_bytes

    @cached_property
    def text(self) -> str:
        """The content decoded as UTF-8, UTF-16 or Windows-1252, whichever succeeds first."""
        # These settings disable the language heuristics, which reject valid UTF-8 that consists of numbers and symbols.
        match = from_bytes(
            self.data,
            cp_isolation=["utf_8", "utf_16", "cp1252"],
            preemptive_behaviour=False,
            steps=1,
            chunk_size=1,
            threshold=100,
        ).best()
        if match is None or (match.encoding != "utf_16" and b"\0" in self.data[:4]):
            raise InputError(f"{self.path}: not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
        return str(match)

    @cached_property
    def sha256(self) -> str:
        """The hex digest of the file as stored.

        Access it after parsing: it raises `InputError` if the file was modified since it was opened, which
        guarantees that the digest matches the parsed bytes.
        """
        if self._is_snapshot:
            return hashlib.sha256(self._read_raw_bytes()).hexdigest()
        with self._open() as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            if self._get_stat_signature() != self._initial_stat:
                raise InputError(f"{self.path}: the file changed while it was read; run again once it is complete")
        return digest

    def iter_blocks(
        self, offset: int = 0, header: bytes = b"", count_quotes: Callable[[bytes], int] = lambda _: 0
    ) -> Iterator[bytes]:
        """Yield the data from byte `offset` in blocks of about `BLOCK_BYTES` that end at a line break.

        For CSV, each block starts with `header`, and is extended until `count_quotes` is even, so that a quoted
        field is never split.
        """
        with self._open() if self._raw_bytes is None else BytesIO(self.data) as file:
            file.seek(offset)
            while chunk := file.read(BLOCK_BYTES):
                chunks = [chunk, file.readline()]
                quote_count = sum(map(count_quotes, chunks))
                while quote_count % 2 and (line := file.readline()):
                    chunks.append(line)
                    quote_count += count_quotes(line)
                yield b"".join([header, *chunks])

    @contextmanager
    def _open(self) -> Iterator[BufferedReader]:
        try:
            self._check_size(self.path.stat().st_size, "bytes")
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}; check the path") from None

    def _read_raw_bytes(self) -> bytes:
        if self._raw_bytes is None:
            with self._open() as file:
                self._raw_bytes = file.read()
        return self._raw_bytes

    def _iter_scan_blocks(self) -> Iterator[bytes]:
        """Yield the decompressed data in blocks, so that an oversized file is never held in memory."""
        with self._open() if self._raw_bytes is None else BytesIO(self._raw_bytes) as file:
            stream = gzip.GzipFile(fileobj=file) if self._is_compressed else file
            with self._translate_gzip_errors():
                while block := stream.read(_SCAN_BLOCK_BYTES):
                    self._check_size(stream.tell(), "unpacked bytes")
                    yield block

    @contextmanager
    def _translate_gzip_errors(self) -> Iterator[None]:
        try:
            yield
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.path}: damaged gzip file ({error}); copy it again") from None

    def _check_size(self, size: int, quantity: str) -> None:
        limits.require_at_most(
            size, limits.MAX_UNCOMPRESSED_BYTES, f"{self.path}: {quantity}", "keep only the ids and scores"
        )

    def _get_stat_signature(self) -> tuple[int, ...]:
        """Return the file metadata that changes when the file is written or replaced."""
        stat = self.path.stat()
        return stat.st_size, stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns
