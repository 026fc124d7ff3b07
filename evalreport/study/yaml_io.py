"""YAML input and output. Scalars are read as strings, so `no`, `007` and `1e3` are unchanged, and no tag is run."""

from typing import Any

import yaml

from evalreport.study.options import OPTIONS
from evalreport.study.validation import KeyLocator, KeyPath
from evalreport.utils import limits
from evalreport.utils.errors import InputError, quote_value

_PER_METRIC_KEYS = [name for name, spec in OPTIONS.items() if spec.per_metric]
_MAX_VALUE_COUNT = 100_000


class _Dumper(yaml.SafeDumper):
    """Writes a string with unprintable characters in double quotes, where they are escaped."""

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_yaml(value: object, one_line: bool = False) -> str:
    """Return `value` as YAML, with non-ASCII characters unescaped and long lines unwrapped."""
    options: dict[str, Any] = {"Dumper": _Dumper, "allow_unicode": True, "sort_keys": False, "width": 10**9}
    if one_line:
        # Dumping inside a list, then removing its brackets, gives flow style with no document end marker.
        return str(yaml.dump([value], default_flow_style=True, **options)).strip()[1:-1]
    return str(yaml.dump(value, default_flow_style=None, **options))


def _are_disjoint_mappings(first: Any, second: Any) -> bool:
    return isinstance(first, dict) and isinstance(second, dict) and first.keys().isdisjoint(second)


def parse_yaml(file_name: str, text: str) -> tuple[Any, KeyLocator]:
    """Return the document as dicts, lists and strings, and a function that returns the file and line of a key."""
    line_numbers: dict[KeyPath, int] = {}

    def locate_key(key_path: KeyPath) -> str:
        return f"{file_name}:{line_numbers[key_path]}" if key_path in line_numbers and key_path else file_name

    def convert_node(node: yaml.Node, key_path: KeyPath) -> Any:
        line_numbers.setdefault(key_path, node.start_mark.line + 1)
        limits.require_at_most(len(key_path), limits.MAX_NESTING_DEPTH, f"{file_name}: levels of nesting", "flatten it")
        limits.require_at_most(len(line_numbers), _MAX_VALUE_COUNT, f"{file_name}: values", "is this a study file?")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise InputError(
                f"{locate_key(key_path)}: found the tag {quote_value(node.tag)}; a study holds only plain values"
            )
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [convert_node(item, (*key_path, index)) for index, item in enumerate(node.value)]
        return convert_mapping(node, key_path)

    def convert_mapping(node: yaml.Node, key_path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = key_node.value
            line_number = key_node.start_mark.line + 1
            location = f"{file_name}:{line_number}"
            if not isinstance(key, str):
                raise InputError(f"{location}: a key should be one name; put quotes around text with braces")
            duplicate_message = f"{location}: {quote_value(key)} is given twice; keep one, or merge them"
            # Users paste suggested lines, so a top-level key may recur if each occurrence is for different metrics.
            may_recur = not key_path and key in _PER_METRIC_KEYS
            if key in mapping and not may_recur:
                raise InputError(duplicate_message)
            line_numbers[*key_path, key] = line_number
            value = convert_node(value_node, (*key_path, key))
            if key not in mapping:
                mapping[key] = value
            elif _are_disjoint_mappings(mapping[key], value):
                mapping[key] |= value
            else:
                raise InputError(duplicate_message)
        inherited = mapping.pop("<<", None)
        return {**inherited, **mapping} if isinstance(inherited, dict) else mapping

    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{file_name}{line}: not valid YAML ({error.problem}); indent with spaces, and put quotes around text "
            "that holds a colon"
        ) from None
    except yaml.YAMLError, RecursionError, ValueError:
        raise InputError(
            f"{file_name}: not valid YAML, or nested past the limit of {limits.MAX_NESTING_DEPTH}"
        ) from None
    return root and convert_node(root, ()), locate_key
