"""Proposes a path pattern for files that are parts of runs, for use in an error message."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from evalreport.utils.errors import format_list, on_command_line

_REPEAT_PREFIX = re.compile(r"(?i)(?<![a-z])(seed|run|rep|repeat|replicate|trial|epoch|sample)[-_= ]?\d*$")
_SHARD_NAME = re.compile(r"(?i)(?<![a-z])(part|shard|chunk|batch)[-_]?\d")
_BASELINE_NAME = re.compile(r"(?i)(?<![a-z])(baseline|old|before)(?![a-z])")
_MAX_LISTED_PATHS = 4
_MIN_CASE_FILE_COUNT = 20


def has_file_per_case(paths: Sequence[Path]) -> bool:
    """Return whether `paths` look like a file per case: JSON files with many different names in each directory."""
    file_counts = Counter(path.parent for path in paths)
    return paths[0].suffix == ".json" and max(file_counts.values()) >= _MIN_CASE_FILE_COUNT


def describe_pattern(paths: Sequence[Path], is_file_per_case: bool = False) -> str:
    """Return sentences that list `paths`, which have equally many parts, and propose a pattern for them."""
    pattern = suggest_pattern(paths, is_file_per_case)
    argument = shlex.quote(pattern) if on_command_line.get() else repr(pattern)
    return (
        f"The files are {format_list(map(str, paths), _MAX_LISTED_PATHS)}. Give a pattern that says what each part is, "
        f"such as\n    {argument}\n"
        "{system} names a run, {repeat} a repeat, {id} a case, any other {name} a set of cases, and * a shard."
    )


def suggest_pattern(paths: Sequence[Path], is_file_per_case: bool = False) -> str:
    """Return a pattern that matches `paths`, with a likely placeholder for each part in which they differ."""
    values_by_part = [sorted(set(values)) for values in zip(*(path.parts for path in paths), strict=True)]
    parts = [values[0] for values in values_by_part]
    affixes = {index: _find_affixes(values) for index, values in enumerate(values_by_part) if len(values) > 1}
    wildcards = {}
    if is_file_per_case and affixes:
        wildcards[max(affixes)] = "{id}"
    for index, (prefix, suffix) in affixes.items():
        is_numbered = all(value.removeprefix(prefix).removesuffix(suffix).isdigit() for value in values_by_part[index])
        if index in wildcards:
            continue
        if is_numbered and _REPEAT_PREFIX.search(prefix) and "{repeat}" not in wildcards.values():
            wildcards[index] = "{repeat}"
        elif (is_numbered and index != min(affixes)) or all(map(_SHARD_NAME.search, values_by_part[index])):
            wildcards[index] = "*"

    unnamed_indices = [index for index in affixes if index not in wildcards]
    unnamed_indices.sort(key=lambda index: not any(map(_BASELINE_NAME.search, values_by_part[index])))
    for rank, index in enumerate(unnamed_indices):
        wildcards[index] = ("{system}", "{benchmark}")[rank] if rank < 2 else f"{{subset{rank - 1}}}"
    for index, (prefix, suffix) in affixes.items():
        parts[index] = prefix + wildcards[index] + suffix
        if wildcards[index] in ("{system}", "{id}"):
            # A name is clearer whole: gpt-4 instead of 4.
            parts[index] = wildcards[index] + (suffix if index == len(parts) - 1 else "")
    return Path(*parts).as_posix()


def _find_common_prefix(texts: Sequence[str]) -> str:
    columns = takewhile(lambda characters: len(set(characters)) == 1, zip(*texts, strict=False))
    return "".join(characters[0] for characters in columns)


def _find_affixes(names: Sequence[str]) -> tuple[str, str]:
    """Return the prefix and the suffix that all `names` share. Neither splits a word or a number."""
    prefix = _find_common_prefix(names).rstrip("0123456789")
    if not all(name[len(prefix) :][:1].isdigit() for name in names):
        prefix = re.sub(r"[^\W_]+$", "", prefix)
    remainders = [name.removeprefix(prefix) for name in names]
    suffix = _find_common_prefix([remainder[::-1] for remainder in remainders])[::-1]
    suffix = re.sub(r"^[^\W_]+", "", suffix)
    if any(remainder == suffix for remainder in remainders):
        return "", Path(names[0]).suffix if suffix else ""
    return prefix, suffix
