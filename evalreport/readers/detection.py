"""Format detection from the first bytes of a file. It runs for every input, so it must not import a reader."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from evalreport.readers.field_names import is_id_field, is_system_field
from evalreport.readers.input_file import InputFile

_MAX_HEADER_BYTES = 1 << 16
_MAX_TITLE_LINES = 8

_ZIP_MAGIC = b"PK\x03\x04"
_PARQUET_MAGIC = b"PAR1"
_UTF8_BOM = b"\xef\xbb\xbf"
_UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")

_JSON_OPENING = re.compile(rb"\s*+(?P<array>\[)?\s*+\{")
# A CSV file needs neither of these two patterns, so they are compiled on first use.
_INSPECT_ARCHIVE_PATTERN = rb"(?s)PK\x03\x04.{26}(?:_journal/|samples/|(?:header|summaries|reductions)\.json)"
_JSON_TOKEN_PATTERN = rb'(?s)"(?P<string>(?:[^"\\]++|\\.?)*+)"?(?P<colon>\s*+:(?P<list>\s*+\[)?)?|[{}]'


class FilePreview(NamedTuple):
    """What the first bytes of a file show about its format."""

    keys: frozenset[str]
    """The keys that signatures are matched against.

    For a table, its headers. For JSON, the first object's keys to a depth of two, as `outer` and `outer.inner`, with
    `outer[]` in addition for a list. For XML, the first `<tag>`. Four formats have a pseudo-key: `(inspect-archive)`,
    `(parquet)`, `(promptfoo-csv)`, and `(triples)` for lines of three values that end in a number.
    """
    head: bytes
    """The first bytes, without a byte order mark, and transcoded to UTF-8 if they were UTF-16."""
    is_json: bool = False
    is_array: bool = False
    is_document: bool = False
    """Whether the file is a single JSON object, as opposed to JSON Lines or an array."""


def preview_file(input_file: InputFile) -> FilePreview:
    head = input_file.head
    if head.startswith(_ZIP_MAGIC):
        is_inspect_archive = re.match(_INSPECT_ARCHIVE_PATTERN, head)
        return FilePreview(frozenset(["(inspect-archive)"] if is_inspect_archive else []), b"")
    if head.startswith(_PARQUET_MAGIC):
        return FilePreview(frozenset(["(parquet)"]), b"")
    if head.startswith(_UTF16_BOMS):
        head = head.decode("utf-16", "ignore").encode()
    head = head.removeprefix(_UTF8_BOM)

    json_opening = _JSON_OPENING.match(head)
    if not json_opening:
        text = head[:_MAX_HEADER_BYTES].decode(errors="replace")
        return FilePreview(frozenset(_iter_text_keys(text)), head)

    keys, end_offset = _scan_first_object(head)
    is_array = bool(json_opening["array"])
    is_document = not is_array and not re.compile(rb"\S").search(head, end_offset)
    return FilePreview(keys, head, is_json=True, is_array=is_array, is_document=is_document)


def matches_signature(keys: Collection[str], signature: str) -> bool:
    """Return whether `keys` has all the space-separated keys of any `|`-separated alternative in `signature`.

    A key in the signature may contain one `*` wildcard.
    """
    return any(
        all(_contains_key(keys, pattern) for pattern in alternative.split()) for alternative in signature.split("|")
    )


def is_possible_system_array(preview: FilePreview) -> bool:
    """Return whether the file looks like a JSON array of systems, each with a list of its cases."""
    outer_keys = [key for key in preview.keys if "." not in key]
    if not preview.is_array or any(map(is_id_field, outer_keys)) or not any(map(is_system_field, outer_keys)):
        return False
    for key in preview.keys:
        outer_key, _, inner_key = key.partition(".")
        if f"{outer_key}[]" in preview.keys and is_id_field(inner_key):
            return True
    return False


def _contains_key(keys: Collection[str], pattern: str) -> bool:
    prefix, wildcard, suffix = pattern.partition("*")
    if not wildcard:
        return pattern in keys
    return any(key.startswith(prefix) and key.endswith(suffix) for key in keys)


def _iter_text_keys(text: str) -> Iterator[str]:
    """Yield the keys of a file that is not JSON: its first XML tag, its headers and any pseudo-key."""
    if text.lstrip().startswith("<"):
        without_comments = re.sub(r"(?s)<!--.*?-->", "", text)
        if first_tag := re.search(r"<([\w:-]+)", without_comments):
            yield f"<{first_tag[1]}>"

    lines = re.split(r"[\r\n]+", text.lstrip(), maxsplit=_MAX_TITLE_LINES)[:_MAX_TITLE_LINES]
    for line in lines:
        cells = [cell for cell in re.split(r"[,;\t|]", line) if cell.strip()]
        if len(cells) >= 2:
            yield from (cell.strip('" ') for cell in cells)
        # A line of two cells may also be a title above the header.
        if len(cells) >= 3:
            break

    words = lines[0].split()
    if len(words) == 3 and (words[1] == "all" or words[2].lstrip("-").replace(".", "", 1).isdigit()):
        yield "(triples)"
    if "Named Scores" in text and re.search(r"Status[,;\t]Score[,;\t]Named Scores[,;\t]", text):
        yield "(promptfoo-csv)"


def _scan_first_object(data: bytes) -> tuple[frozenset[str], int]:
    """Return the keys and the end offset of the first JSON object.

    This tokenizes instead of parsing, because `data` is only the head of a file, and the file may be truncated.
    """
    keys: set[bytes] = set()
    depth = 0
    outer_key = b""
    end_offset = len(data)
    for token in re.finditer(_JSON_TOKEN_PATTERN, data):
        string, colon, list_opening = token.groups()
        if string is None:
            depth += 1 if token[0] == b"{" else -1
            if depth == 0:
                end_offset = token.end()
                break
        elif colon and depth == 1:
            outer_key = string
            keys.add(outer_key)
            if list_opening:
                keys.add(outer_key + b"[]")
        elif colon and depth == 2:
            keys.add(outer_key + b"." + string)
    return frozenset(key.decode(errors="replace") for key in keys), end_offset
