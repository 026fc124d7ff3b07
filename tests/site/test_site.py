"""The `init` and `build` commands, including failed and interrupted builds."""

import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import nbformat
import pytest
from support import FIXTURES, ROOT, write_run

import evalreport


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file()
    }


def write_notebook(path, *sources):
    cells = [nbformat.v4.new_markdown_cell("# A lesson"), *map(nbformat.v4.new_code_cell, sources)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)


@pytest.fixture
def site(cli):
    runs = [
        write_run(f"data/{name}.csv", [1, 0, 1, 1], topic=list("aabb"), output=["confidential"] * 4)
        for name in ("old", "new")
    ]
    assert cli("init site", *runs).exit_code == 0
    return Path("site")


def test_init_writes_valid_study_with_commented_suggestions(site):
    shutil.rmtree("data")
    study = site / "book" / "studies" / "study.yml"
    text = study.read_text()
    assert "# by: [topic]" in text
    assert "confidential" not in text
    for line in ("# by:", "# show:", "# rules:", "#   - ", "# baseline:"):
        text = text.replace(line, line[2:])
    study.write_text(text)
    results = evalreport.analyze(study)
    assert (results.baseline, results.by, results.decision.verdict) == ("old", ["topic"], "inconclusive")


def test_init_keeps_options_and_copies_sibling_log_files(cli):
    assert cli("init site", FIXTURES / "bundle-format-1" / "study.yml", "--level 0.9").exit_code == 0
    results = evalreport.analyze("site/book/studies/study.yml")
    assert (results.level, results.decision.verdict) == (0.9, "do_not_ship")
    log = next((FIXTURES / "lm-eval").rglob("results_*.json"))
    assert cli("init other", log).exit_code == 0
    assert evalreport.analyze("other/book/studies/study.yml").scores == evalreport.score(log).scores


def test_init_writes_nothing_on_conflict_or_bad_input(cli, site):
    before = read_files(site)
    cli("init site --example").assert_input_error("exists already")
    cli("init other nowhere.csv").assert_input_error("nowhere.csv")
    assert (read_files(site), Path("other").exists()) == (before, False)


def test_build_is_reproducible_and_reanalyses_only_changed_studies(cli, site):
    book, html = site / "book", site / "_build" / "html"
    shutil.copy(book / "studies" / "study.yml", book / "studies" / "Second study.yaml")
    (book / "guide.md").write_text("# My guide\n\nThe error is $s/\\sqrt{n}$.\n\n```csv\na,b\n```\n")
    (book / "extra.md").write_text("# Not in my contents\n")
    (book / "_toc.yml").write_text("format: jb-book\nroot: index\nchapters:\n- file: guide\n")
    write_notebook(book / "lesson.ipynb", "import evalreport\nevalreport.score('../runs/old.csv')")
    sources = read_files(book)

    assert "study: analysed; publishes the columns case_id, score" in cli("build site").stdout
    first = read_files(html)
    files_after_build = read_files(book)
    del files_after_build["studies/_published/second-study.msgpack"]
    assert files_after_build == sources
    assert all(title in first["index.html"] for title in (b"My guide", b"Not in my contents", b"new against old"))
    assert b"0.750" in first["lesson.html"]
    assert b"<msqrt>" in first["guide.html"]
    assert not any(word in data for data in first.values() for word in (b"confidential", os.fsencode(site.resolve())))
    assert (
        zipfile.ZipFile(html / "studies" / "second-study" / "bundle.zip").read("study.yml")
        == first["studies/study/bundle/study.yml"]
    )

    assert cli("verify", html / "studies" / "study" / "bundle.zip").exit_code == 0

    shutil.copytree(site, "elsewhere", ignore=shutil.ignore_patterns("_build"))
    cli("build elsewhere")
    assert read_files("elsewhere/_build/html") == first

    (html / "CNAME").write_text("mine")
    (book / "extra.md").unlink()
    with (book / "studies" / "study.yml").open("a") as study:
        study.write("by: topic\n")
    stdout = cli("build site").stdout
    assert ("second-study: unchanged" in stdout, "\nstudy: analysed" in stdout) == (True, True)
    assert ((html / "CNAME").read_text(), (html / "extra.html").exists()) == ("mine", False)

    write_run(site / "runs" / "new.csv", [0, 0, 0, 0], topic=list("aabb"))
    assert "unchanged" not in cli("build site").stdout


def test_rebuild_removes_deleted_study(cli, site):
    page, study = site / "book" / "check.md", site / "book" / "studies" / "study.yml"
    page.write_text("# Check\n\n[All](studies/study/bundle.zip), {download}`some </studies/study/bundle/study.yml>`\n")
    assert "published whole" not in cli("build site").stdout
    html = site / "_build" / "html"
    assert all(
        f'href="studies/study/{name}"' in (html / "check.html").read_text()
        for name in ("bundle.zip", "bundle/study.yml")
    )
    assert (html / "_sources/studies/study/report.md").read_text() == evalreport.analyze(study).text()

    page.unlink()
    study.unlink()
    assert cli("build site").exit_code == 0
    assert "no study yet" in (html / "studies" / "index.html").read_text()
    assert not list(site.glob("_build/**/study*"))


def test_external_directory_is_published_without_outside_files(cli, site):
    (site / "docs").mkdir()
    (site / "docs" / "a.md").write_text(
        "# A\n\n[b](b.md#the-end), [home](../book/index.md), [a run](../runs/old.csv)\n"
    )
    (site / "docs" / "b.md").write_text("# B\n\n## The end\n")
    (site / "_config.yml").write_text("evalreport: {folders: {guide: nowhere}}")
    cli("build site").assert_input_error("_config.yml", "nowhere")
    (site / "_config.yml").write_text("evalreport: {folder: {guide: docs}}")
    cli("build site").assert_input_error("_config.yml", "install and folders")
    (site / "_config.yml").write_text("evalreport: {folders: {guide: docs}}")
    assert cli("build site").exit_code == 0
    page = (site / "_build/html/guide/a.html").read_text()
    assert all(part in page for part in ('href="b.html#the-end"', ">home</span></a>, a run</p>"))
    assert not (site / "_build/html/_downloads").exists()


@pytest.mark.parametrize(
    ("name", "content", "message_parts"),
    [
        ("lesson.ipynb", ["x = 1", "1 / 0"], ["lesson.ipynb: cell 3", "ZeroDivisionError"]),
        ("lesson.ipynb", ["import warnings; warnings.warn('shaky')"], ["lesson.ipynb: cell 2", "shaky"]),
        ("page.md", "# Page\n\n[gone](nowhere.md)\n", ["book/page.md:3", "nowhere"]),
        ("studies/bad.yml", "runs: [nowhere.csv]", ["bad.yml", "nowhere.csv"]),
    ],
)
def test_failed_build_preserves_previous_site(cli, site, name, content, message_parts):
    html = site / "_build" / "html"
    html.mkdir(parents=True)
    (html / "index.html").write_text("good")
    (html / ".evalreport").write_text("index.html")
    before = read_files(html)
    if isinstance(content, list):
        write_notebook(site / "book" / name, *content)
    else:
        (site / "book" / name).write_text(content)
    cli("build site").assert_input_error(*message_parts)
    assert read_files(html) == before
    assert not list(site.rglob(".evalreport-*"))


def test_interrupted_build_leaves_no_partial_output(cli, site, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("evalreport.site.build.run_sphinx", raise_interrupt)
    assert cli("build site").exit_code == 130
    assert not [*site.rglob(".evalreport-*"), *site.glob("_build/html")]


@pytest.mark.skipif(os.name == "nt", reason="needs process groups")
def test_sigint_during_notebook_exits_without_traceback(site):
    write_notebook(
        site / "book" / "slow.ipynb", "import pathlib, time; pathlib.Path('started').touch(); time.sleep(60)"
    )
    build = subprocess.Popen(
        [sys.executable, "-m", "evalreport", "build", site], stderr=subprocess.PIPE, start_new_session=True
    )
    while not (site / "book" / "started").exists() and build.poll() is None:
        time.sleep(0.1)
    os.killpg(build.pid, signal.SIGINT)
    assert (build.communicate()[1], build.returncode) == (b"", 130)
    assert not [*site.rglob(".evalreport-*"), *site.glob("_build/html")]


def test_build_rejects_directory_of_another_tool(cli, site):
    (site / "_build" / "html").mkdir(parents=True)
    (site / "_build" / "html" / "mine.html").write_text("mine")
    cli("build site").assert_input_error("did not make")
    assert (site / "_build" / "html" / "mine.html").read_text() == "mine"


def test_wheel_works_outside_checkout(working_directory):
    """The wheel's files are first on sys.path; its dependencies come from this environment."""
    source = shutil.copytree(
        ROOT, "source", ignore=shutil.ignore_patterns(".*", "_build", "build", "*.egg-info", "tests")
    )
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-build-isolation", "--target", "installed", f"./{source}"], check=True
    )
    shutil.rmtree(source)
    assert {path.parent.name for path in Path("installed").rglob("*.csv")} == {"larkfield"}
    environment = {**os.environ, "PYTHONPATH": str(working_directory / "installed")}
    print_location = "import evalreport.templates as t; print(t.__file__)"
    assert str(working_directory) in subprocess.check_output(
        [sys.executable, "-c", print_location], env=environment, text=True
    )
    for command in (["init", "demo", "--example"], ["build", "demo"]):
        subprocess.run([sys.executable, "-m", "evalreport", *command], env=environment, check=True)
    pages = Path("demo/_build/html/studies/larkfield")
    assert "[−0.194, −0.049]" in (pages / "report.html").read_text(encoding="utf-8")
    assert "T-65663" in (pages / "memo.html").read_text(encoding="utf-8")
