"""The documented workflow's comment step, run against a stub of the GitHub CLI."""

import os
import re
import shutil
import subprocess

import pytest
import yaml
from support import ROOT

# Prints the id of the existing comment for a listing, and logs any other call with the body that it sends.
GH_STUB = """#!/bin/sh
case "$*" in
  *--paginate*) printf '%s' "$EXISTING_ID" ;;
  *) echo "$@" >> calls.txt; cat comment.md >> calls.txt ;;
esac
"""


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not on the PATH")
@pytest.mark.parametrize(
    ("existing_id", "memo", "expected_call", "expected_text"),
    [
        ("", "Ship", "api --method POST repos/owner/name/issues/7/comments", "Ship"),
        ("42", "Ship", "api --method PATCH repos/owner/name/issues/comments/42", "Ship"),
        ("42", None, "api --method PATCH repos/owner/name/issues/comments/42", "No verdict"),
    ],
)
def test_comment_step_keeps_one_current_comment(working_directory, existing_id, memo, expected_call, expected_text):
    page = (ROOT / "docs" / "decisions.md").read_text(encoding="utf-8")
    workflow = yaml.safe_load(re.search(r"```yaml\n(# \.github.*?)```", page, re.DOTALL)[1])
    [script] = [step["run"] for step in workflow["jobs"]["gate"]["steps"] if "gh api" in step.get("run", "")]
    (working_directory / "gh").write_text(GH_STUB)
    (working_directory / "gh").chmod(0o755)
    if memo:
        (working_directory / "memo.md").write_text(memo)
    environment = {
        "PATH": f"{working_directory}{os.pathsep}{os.environ['PATH']}",
        "GITHUB_REPOSITORY": "owner/name",
        "NUMBER": "7",
        "EXISTING_ID": existing_id,
    }
    subprocess.run(["bash", "-e", "-c", script], env=environment, check=True)
    calls = (working_directory / "calls.txt").read_text()
    assert calls.startswith(expected_call)
    assert (calls.count("api --method"), expected_text in calls) == (1, True)
