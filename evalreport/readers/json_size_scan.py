"""Counts the records of JSON text block by block, without decoding it."""

import numpy as np
from numpy.typing import NDArray

from evalreport.utils import limits

_NON_STRUCTURAL_BYTES = bytes(byte for byte in range(256) if byte not in b'{}[],"')
_DEPTH_CHANGES = bytes(1 if byte in b"{[" else 255 if byte in b"}]" else 0 for byte in range(256))
"""A translation table whose result, read as signed bytes, is the change in nesting depth."""


class JsonSizeScanner:
    """Raises `InputError` if one array or object has too many members, or one depth has too many objects.

    The outermost value has depth 1. Values beyond `MAX_NESTING_DEPTH` are not counted.
    """

    def __init__(self, location: str, is_json_lines: bool, is_array: bool) -> None:
        self._location = location
        self._is_json_lines = is_json_lines
        self._row_depth = 1 if is_json_lines else 2 if is_array else None
        self._depth = 0
        self._is_in_string = False
        self._pending_backslash = b""
        # Both are indexed by depth.
        self._object_counts = np.zeros(limits.MAX_NESTING_DEPTH + 1, np.int64)
        self._open_container_comma_counts = np.zeros(limits.MAX_NESTING_DEPTH + 1, np.int64)

    def scan_block(self, block: bytes) -> None:
        tokens = self._extract_tokens(block)
        if not tokens:
            return
        byte_values = np.frombuffer(tokens, np.uint8)
        depths = np.cumsum(np.frombuffer(tokens.translate(_DEPTH_CHANGES), np.int8), dtype=np.int32) + self._depth
        self._object_counts += _count_by_depth(depths[byte_values == ord("{")])
        # The objects nested in the rows of JSON Lines are not records.
        record_count = self._object_counts[1] if self._is_json_lines else self._object_counts.max()
        self._require_at_most(record_count, limits.MAX_ROWS, "records")

        # Only a container that spans blocks can be too large. Its commas are at the lowest depth since the block's
        # start, or until the block's end.
        is_comma = byte_values == ord(",")
        minimum_from_start = np.minimum(np.minimum.accumulate(depths), self._depth)
        minimum_to_end = np.minimum.accumulate(depths[::-1])[::-1]
        continued = self._open_container_comma_counts + _count_by_depth(
            depths[is_comma & (depths == minimum_from_start)]
        )
        self._require_at_most(continued.max() + 1, limits.MAX_ROWS, "records")
        if self._row_depth:
            self._require_at_most(continued[self._row_depth] + 1, limits.MAX_ROW_VALUES, "values in one row")

        opened = _count_by_depth(depths[is_comma & (depths == minimum_to_end)])
        is_still_open = np.arange(len(continued)) <= minimum_from_start[-1]
        self._open_container_comma_counts = np.where(is_still_open, continued, opened)
        self._depth = int(depths[-1])

    def _extract_tokens(self, block: bytes) -> bytes:
        """Return the brackets, braces and commas of `block` that are outside strings."""
        block = self._pending_backslash + block
        if b"\\" in block:
            block = block.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._pending_backslash = b"\\" if block.endswith(b"\\") else b""
        byte_values = np.frombuffer(block.translate(None, _NON_STRUCTURAL_BYTES), np.uint8)
        if not len(byte_values):
            return b""
        is_quote = byte_values == ord('"')
        is_in_string = np.logical_xor.accumulate(is_quote) ^ self._is_in_string
        self._is_in_string = bool(is_in_string[-1])
        return (byte_values * ~(is_in_string | is_quote)).tobytes().translate(None, b"\0")

    def _require_at_most(self, count: np.int64, limit: int, quantity: str) -> None:
        limits.require_at_most(int(count), limit, f"{self._location}: {quantity}", "split the file")


def _count_by_depth(depths: NDArray[np.int32]) -> NDArray[np.intp]:
    depth_count = limits.MAX_NESTING_DEPTH + 1
    return np.bincount(depths.clip(0, depth_count), minlength=depth_count)[:depth_count]
