"""Measures `compare` on a path pattern that matches 1,000 and 10,000 small files, in processor time."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

FILE_COUNTS = (1_000, 10_000)
SYSTEMS = ("old", "new")


def format_file(layout: str, index: int) -> tuple[str, str]:
    """Return the name and the content of a run's file number `index`."""
    if layout == "{id}.json":
        return f"q{index}.json", json.dumps({"score": index % 3 > 0, "output": "text " * 20}, indent=2)
    records = [{"id": f"q{index}-{row}", "score": (index + row) % 2} for row in range(5)]
    if layout == "document-*.json":
        return f"document-{index}.json", json.dumps({"results": records})
    if layout == "*.json":
        return f"{index}.json", json.dumps(records)
    return f"{index}.csv", "id,score\n" + "".join(f"{record['id']},{record['score']}\n" for record in records)


def get_child_processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_layout(layout: str, file_count: int) -> float:
    """Return the processor seconds of the whole command."""
    with tempfile.TemporaryDirectory() as directory:
        for system in SYSTEMS:
            Path(directory, system).mkdir()
            for index in range(file_count // len(SYSTEMS)):
                name, content = format_file(layout, index)
                Path(directory, system, name).write_text(content, encoding="utf-8")
        start_seconds = get_child_processor_seconds()
        command = [sys.executable, "-m", "evalreport", "compare", f"{directory}/{{system}}/{layout}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return get_child_processor_seconds() - start_seconds


if __name__ == "__main__":
    for file_layout in ("{id}.json", "*.csv", "*.json", "document-*.json"):
        print(file_layout, *(f"{count:,} files: {measure_layout(file_layout, count):.2f} s" for count in FILE_COUNTS))
