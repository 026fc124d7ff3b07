"""`init` stages no private text for Git, and `build` publishes no file from a directory of runs."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import make_ids, write_run

from evalreport.site.run_directories import find_run_directories
from evalreport.site.snapshots import delete_unused_snapshots, load_study_with_snapshot
from evalreport.site.sources import copy_pages
from evalreport.utils.errors import InputError
from evalreport.utils.files import write_files

requires_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def check_out_staged_files(site_directory):
    """Copy the files that `git add -A` stages to the directory `checkout`, and return their joined content."""
    for arguments in (["init", "-q"], ["add", "-A"], ["checkout-index", "-a", "--prefix=../checkout/"]):
        subprocess.run(["git", *arguments], cwd=site_directory, check=True, capture_output=True)
    return b"".join(path.read_bytes() for path in Path("checkout").rglob("*") if path.is_file())


def load_study(root_directory):
    book_directory = Path(root_directory, "book")
    return load_study_with_snapshot(book_directory, "study", book_directory / "studies/study.yml", Path("cache"))


@requires_git
def test_checkout_of_new_site_has_no_private_text_and_builds_the_same_study(cli):
    runs = [write_run(f"{name}.csv", [1, 0] * 5, prompt=["confidential"] * 10) for name in ("old", "new")]
    assert cli("init site", *runs, "--baseline old --limit -0.03").exit_code == 0
    assert b"confidential" not in check_out_staged_files("site")

    result = cli("build checkout")
    assert (result.exit_code, "study: its runs are absent" in result.stdout) == (0, True)
    local_study, _ = load_study("site")
    for name, data in local_study.downloads.items():
        assert Path("checkout/_build/html", name).read_bytes() == data

    with Path("checkout/book/studies/study.yml").open("a") as file:
        file.write("level: 0.9\n")
    with pytest.raises(InputError, match=r"study\.yml has changed"):
        load_study("checkout")


def test_snapshot_follows_the_runs_and_is_deleted_with_its_study(cli):
    assert cli("init site", write_run("run.csv", [1, 0] * 5)).exit_code == 0
    write_run("site/runs/run.csv", [1] * 10)
    load_study("site")
    shutil.rmtree("site/runs")
    study, _ = load_study("site")
    assert json.loads(study.downloads["studies/study/bundle/results.json"])["scores"][0]["estimate"] == 1
    delete_unused_snapshots(Path("site/book"), [])
    assert not list(Path("site").rglob("*.msgpack"))


def test_snapshot_does_not_hide_an_invalid_run(cli):
    assert cli("init site", write_run("run.csv", [1, 0] * 5)).exit_code == 0
    Path("site/runs/run.csv").write_text("id,score\n")
    with pytest.raises(InputError, match="no rows"):
        load_study("site")


@requires_git
def test_open_questions_and_suggestions_quote_no_cell(cli):
    for name in ("old", "new"):
        records = [
            {"id": case_id, "score": 1, "question": f"confidential {name} {case_id}", f"confidential {case_id}": "x"}
            for case_id in make_ids(10)
        ]
        Path(f"{name}.json").write_text(json.dumps(records))
    assert cli("init site old.json new.json").exit_code == 0
    content = check_out_staged_files("site")
    assert b"# question: none" in content
    assert b"confidential" not in content


def test_pages_in_run_directories_are_not_copied(working_directory):
    pages = ["index.md", "lesson/intro.md", "studies/about.md", "studies/notes/method.md"]
    data_pages = ["logs/transcript.md", "logs/case/trace.ipynb", "studies/runs/prompts.rst"]
    files = dict.fromkeys([*pages, *data_pages, "lesson/a.csv", "studies/b.csv", "studies/runs/c.csv"], b"")
    files["studies/study.yml"] = b"runs: [../logs, ../lesson/a.csv, ../lesson/*.csv, b.csv, runs/c.csv]"
    write_files(Path("book"), files)
    run_directories = find_run_directories(Path("book"), [Path("book/studies/study.yml")])
    assert [page.as_posix() for page in copy_pages(Path("book"), {}, Path("source"), run_directories)] == pages
    assert not any(Path("source", page).exists() for page in data_pages)
