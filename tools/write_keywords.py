"""Generates the `Keywords` TypedDict from the study keys, since editors can complete only static definitions."""

from pathlib import Path

from evalreport.study.options import OPTIONS

OUTPUT_PATH = Path(__file__).resolve().parents[1] / "evalreport" / "study" / "keywords.py"
HEADER = '''"""The keywords of the Python entry points. `make keywords` generates this file from the study keys."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict


class Keywords(TypedDict, total=False):
    runs: Mapping[str, Any]
'''


def generate_source() -> str:
    """Return the source code of the keywords module."""
    lines = []
    for name, spec in OPTIONS.items():
        annotation = spec.python_type.replace("'", '"')
        if spec.per_metric and annotation != "Any":
            annotation += " | Mapping[str, Any]"
        lines.append(f"    {name}: {annotation}\n")
    return HEADER + "".join(lines)


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_source(), encoding="utf-8")
