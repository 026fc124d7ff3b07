"""Data that ships with the package."""

from pathlib import Path

LARKFIELD = Path(__file__).parent / "larkfield"
"""The directory of `cases.csv`, `baseline.jsonl` and `candidate.jsonl`; see its `CREDIT.txt`."""
