"""Matches path patterns such as `res/{system}/{benchmark}/part-*.csv` against the file system."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from evalreport.numerals import get_natural_sort_key
from evalreport.utils.errors import InputError, format_list, quote_value

_WILDCARD = re.compile(r"\{([^\W\d]\w*)\}|\*")
_HIDDEN_PREFIXES = (".", "~$")
_MAX_LISTED_PATHS = 6


class PathMatch(NamedTuple):
    path: Path
    values: dict[str, str]
    """The text that each placeholder matched."""


def is_path_pattern(source: object) -> bool:
    """Return whether `source` is a path with a `*` or a `{name}` in a part that does not exist as written."""
    if not isinstance(source, str | os.PathLike) or not _WILDCARD.search(str(source)):
        return False
    return bool(PathPattern(Path(source)).parts)


def expand_path(path: Path) -> list[Path]:
    """Return the paths that `path` matches if it is a pattern, and otherwise `path` itself."""
    return [match.path for match in PathPattern(path).find_matches()] if is_path_pattern(path) else [path]


class PathPattern:
    """A path in which `*` and `{name}` each match text within one part."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.base_directory = Path()
        """The leading parts that are literal."""
        self.parts: tuple[str, ...] = ()
        """The parts from the first wildcard on."""
        for index, part in enumerate(path.parts):
            if _WILDCARD.search(part) and not os.path.lexists(self.base_directory / part):
                self.parts = path.parts[index:]
                break
            self.base_directory /= part
        self.placeholders = list(dict.fromkeys(filter(None, _WILDCARD.findall("/".join(self.parts)))))

    def __str__(self) -> str:
        return str(self.path)

    def get_literal_path(self) -> Path:
        """Return the path without its wildcards, such as `old` for `old/*.csv` and `old.csv` for `old_*.csv`."""
        path = self.base_directory
        for part in self.parts:
            stem, dot, suffix = _WILDCARD.sub("", part).partition(".")
            if stem := stem.strip("-_ "):
                path /= stem + dot + suffix
        return path

    def find_matches(self) -> list[PathMatch]:
        """Return the matching paths in natural order. Raise `InputError` if one can be split in several ways."""
        return self._match_parts(len(self.parts))

    def require_matches(self) -> list[PathMatch]:
        """Return `find_matches`, or raise an `InputError` that lists the paths where the match fails."""
        if matches := self.find_matches():
            return matches
        for part_count in reversed(range(len(self.parts))):
            directories = [match.path for match in self._match_parts(part_count)]
            paths = [str(directory / name) for directory in directories for name in _list_names(directory)]
            if paths:
                raise InputError(
                    f"{self}: no path matches {quote_value(self.parts[part_count])}; "
                    f"found {format_list(paths, _MAX_LISTED_PATHS)}"
                )
        problem = "is empty" if self.base_directory.is_dir() else "is not a directory"
        raise InputError(f"{self}: no path matches, since {self.base_directory} {problem}; check the path")

    def _match_parts(self, part_count: int) -> list[PathMatch]:
        matches = [PathMatch(self.base_directory, {})]
        for index, part in enumerate(self.parts[:part_count]):
            if "**" in part:
                raise InputError(f"{self}: ** is not supported; write * or {{name}} for each directory level")
            matches = [child for parent in matches for child in self._match_children(parent, part)]
            if index < len(self.parts) - 1:
                matches = [match for match in matches if match.path.is_dir()]
        return matches

    def _match_children(self, parent: PathMatch, part: str) -> Iterator[PathMatch]:
        if not _WILDCARD.search(part):
            if os.path.lexists(parent.path / part):
                yield PathMatch(parent.path / part, parent.values)
            return
        shortest_regex = _compile_part(part, parent.values, is_greedy=False)
        longest_regex = _compile_part(part, parent.values, is_greedy=True)
        for name in _list_names(parent.path, include_hidden=part.startswith(".")):
            shortest, longest = shortest_regex.fullmatch(name), longest_regex.fullmatch(name)
            if not shortest or not longest:
                continue
            if shortest.groupdict() != longest.groupdict():
                raise InputError(
                    f"{self}: {parent.path / name} matches in several ways, with {_format_values(shortest)} or with "
                    f"{_format_values(longest)}; put text between the wildcards that occurs once in the name"
                )
            yield PathMatch(parent.path / name, parent.values | shortest.groupdict())


def _compile_part(part: str, known_values: Mapping[str, str], is_greedy: bool) -> re.Pattern[str]:
    """Return the regex for one part of a pattern. A placeholder that recurs must match the same text each time."""
    modifier = "" if is_greedy else "?"
    literals_and_names = _WILDCARD.split(part)
    regex = re.escape(literals_and_names[0])
    for name, literal in zip(literals_and_names[1::2], literals_and_names[2::2], strict=True):
        if name is None:
            regex += f".*{modifier}"
        elif name in known_values:
            regex += re.escape(known_values[name])
        elif f"(?P<{name}>" in regex:
            regex += f"(?P={name})"
        else:
            regex += f"(?P<{name}>.+{modifier})"
        regex += re.escape(literal)
    return re.compile(regex, re.DOTALL)


def _list_names(directory: Path, include_hidden: bool = False) -> list[str]:
    """Return the names in `directory` in natural order, or none if it is not a directory."""
    try:
        names = os.listdir(directory)
    except FileNotFoundError, NotADirectoryError:
        return []
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}; check the path") from None
    visible_names = [name for name in names if include_hidden or not name.startswith(_HIDDEN_PREFIXES)]
    return sorted(visible_names, key=lambda name: (get_natural_sort_key(name), name))


def _format_values(match: re.Match[str]) -> str:
    return " and ".join(f"{name} {quote_value(value)}" for name, value in match.groupdict().items())
