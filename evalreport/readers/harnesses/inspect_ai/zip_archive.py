"""Reads the members of a zip archive, including multi-frame Zstandard members, within the size limit."""

import struct
import zipfile
import zlib
from compression import zstd
from io import BytesIO

from evalreport.readers.input_file import InputFile
from evalreport.utils import limits
from evalreport.utils.errors import InputError

# A local file header ends with the lengths of the file name and the extra field that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")
_CORRUPT_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
    struct.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class ZipArchive:
    def __init__(self, input_file: InputFile) -> None:
        self.path = input_file.path
        self._data = input_file.data
        self._uncompressed_bytes = 0
        try:
            self._zip_file = zipfile.ZipFile(BytesIO(input_file.data))
        except _CORRUPT_ARCHIVE_ERRORS as error:
            raise InputError(f"{self.path}: damaged or cut-off archive ({error}); copy it again") from None
        # Of two members with the same name, the later one is current.
        self.members = {member.filename: member for member in self._zip_file.infolist()}

    def format_location(self, name: str) -> str:
        """Return the prefix of an error message about the member `name`."""
        return f"{self.path}, member {name}"

    def read_member(self, name: str) -> bytes:
        """Return the member's uncompressed bytes. The size limit applies to the total of all reads."""
        member = self.members[name]
        self._uncompressed_bytes += member.file_size
        limits.require_at_most(
            self._uncompressed_bytes,
            limits.MAX_UNCOMPRESSED_BYTES,
            f"{self.format_location(name)}: unpacked bytes",
            "name no column that needs the transcripts, or export the scores as a table",
        )
        try:
            return self._decompress_member(member)
        except _CORRUPT_ARCHIVE_ERRORS as error:
            raise InputError(f"{self.format_location(name)}: damaged ({error}); copy the file again") from None

    def _decompress_member(self, member: zipfile.ZipInfo) -> bytes:
        """Return the member's data, reading at most one byte beyond the declared size that the limit was checked on."""
        if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self._zip_file.open(member) as stream:
                return stream.read(member.file_size + 1)
        if member.compress_type != zipfile.ZIP_ZSTANDARD:
            raise zipfile.BadZipFile(f"unknown compression method {member.compress_type}")

        # zipfile stops after the first Zstandard frame, and Inspect writes a large member as several frames.
        name_length, extra_length = _LOCAL_HEADER.unpack_from(self._data, member.header_offset)
        data_offset = member.header_offset + _LOCAL_HEADER.size + name_length + extra_length
        with zstd.ZstdFile(BytesIO(self._data[data_offset : data_offset + member.compress_size])) as stream:
            data = stream.read(member.file_size + 1)
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise zipfile.BadZipFile("wrong size or checksum")
        return data
