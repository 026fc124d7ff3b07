"""A bundle of votes verifies, and contains no private text."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import ESCAPING_TEST_STRINGS, write_jsonl

import evalreport
from evalreport.bundles.bundle import make_vote_bundle
from evalreport.study.file import read_study
from evalreport.utils.files import write_files


def write_vote_bundle(systems, study_yaml):
    """Write a bundle of random votes, and return its concatenated text and its column names."""
    rng = np.random.default_rng(0)
    rows = [
        {
            "prompt": f"secret question {index % 17}",
            "voter": f"secret{index % 5}@example.org",
            "topic": ESCAPING_TEST_STRINGS[index % 3],
            "round": index % 4,
            "batch": f"/home/secret/batches/{index % 2}.csv",
            "left": systems[rng.integers(len(systems))],
            "right": systems[rng.integers(len(systems))],
            "winner": ["left", "right", "tie", None][rng.integers(4)],
        }
        for index in range(900)
    ]
    write_jsonl("votes.jsonl", rows)
    Path("study.yml").write_text(f"votes: votes.jsonl\n{study_yaml}")
    files, columns = make_vote_bundle(read_study(Path("study.yml")), evalreport.analyze("study.yml"))
    write_files(Path("bundle"), files)
    return b"".join(files.values()).decode(), columns


@pytest.mark.parametrize(
    ("systems", "study_yaml"),
    [
        (ESCAPING_TEST_STRINGS, "by: topic\nlevel: 0.9"),
        (["model_a", "model_b"], "where: {round: [1, 2]}\nby: round\ncluster: voter"),
        (["/home/secret/a/final", "/home/secret/b/final", "final (1)", "007", "1.0"], "cluster: none"),
        (["a1", "b1", "c1"], "where: {batch: /home/secret/batches/1.csv}\nby: batch"),
    ],
)
def test_vote_bundle_verifies_and_omits_private_text(cli, systems, study_yaml):
    text, columns = write_vote_bundle(systems, study_yaml)
    assert "secret" not in text
    assert columns[:3] == ["model_a", "model_b", "winner"]
    result = cli("verify bundle")
    assert (result.exit_code, result.stderr) == (0, ""), result.stdout


@pytest.mark.parametrize("key", ["estimate", "low", "worst_rank"])
def test_verify_detects_modified_rating(cli, key):
    write_vote_bundle(["a1", "b1", "c1"], "")
    results = json.loads(Path("bundle/results.json").read_text())
    results["ratings"][1][key] += 1
    Path("bundle/results.json").write_text(json.dumps(results))
    result = cli("verify bundle")
    assert result.exit_code == 1
    assert key in result.stdout + result.stderr
