"""Lessons downloaded from the built site, and executed in an empty directory."""

import base64
import io
import re
import shutil
import zipfile
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest
from markdown_it import MarkdownIt
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from support import ROOT, write_run

import evalreport
from evalreport import bootstrap, teaching
from evalreport.cli import run_cli
from evalreport.site.build import build_site
from evalreport.site.notebooks import execute_notebooks_in_background

LESSONS = [path.relative_to(ROOT / "book").with_suffix("") for path in sorted(ROOT.glob("book/[!._]*/*.ipynb"))]
MYST_MARKUP = re.compile(
    r"\{[\w:]+\}`|glue|^\s*(:::|```\{)|^\(\S+\)=|er-solution|\]\((?!https://|attachment:)", re.MULTILINE
)


def read_download(page):
    """Return the notebook that the page's download button links to."""
    [link] = re.findall(r'href="([^"]*_sources/[^"]*\.ipynb)"', page.read_text(encoding="utf-8"))
    notebook = nbformat.read(page.parent / unquote(link), 4)
    nbformat.validate(notebook)
    return notebook


def execute_notebook(notebook, directory):
    path = directory / "lesson.ipynb"
    nbformat.write(notebook, path)
    with execute_notebooks_in_background({path: path}):
        pass
    return nbformat.read(path, 4)


def get_prose(notebook):
    return "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def get_text_outputs(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return list(filter(None, (output.get("text") or output.data.get("text/plain") for output in outputs)))


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    root_directory = tmp_path_factory.mktemp("book")
    for name in ("book", "docs", "evalreport/datasets"):
        shutil.copytree(ROOT / name, root_directory / name)
    shutil.copy(ROOT / "_config.yml", root_directory)
    assert not [line for line in build_site(root_directory) if "lacks" in line]
    return root_directory / "_build" / "html"


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.name)
def test_downloaded_lesson_is_self_contained(book, lesson, tmp_path):
    notebook = read_download(book / f"{lesson}.html")
    assert "pip install" in notebook.cells[0].source
    assert MYST_MARKUP.findall(get_prose(notebook)) == []
    for page in re.findall(r"on the site: ([^)#]+)", get_prose(notebook)):
        assert (book / page).is_file()
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert set(re.findall(r"(?:from|import) evalreport\.(\w+)", code)) <= {"bootstrap", "datasets", "teaching"}
    assert get_text_outputs(execute_notebook(notebook, tmp_path)) == get_text_outputs(notebook) != []


def test_first_lesson_download_keeps_values_images_and_exercises(book):
    notebook = read_download(book / "lessons" / "uncertainty-and-slices.html")
    assert "The baseline scores 0.882 on the 102 dev tickets" in get_prose(notebook)
    output_data = [output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    assert sum("image/png" in data for data in output_data) == 5
    assert not any("text/html" in data for data in output_data)
    sources = [cell.source for cell in notebook.cells]
    exercises = [index for index, source in enumerate(sources) if re.match(r"\*\*\d\. ", source)]
    assert [sources[index + 1] for index in exercises] == [""] * 4
    solution_cells = notebook.cells[
        next(index for index, source in enumerate(sources) if source.startswith("## Solutions")) + 1 :
    ]
    assert [cell.cell_type for cell in solution_cells] == ["markdown", "code", "markdown"] * 4
    assert solution_cells[0].source == "### 1. Halve the width"


def test_site_includes_all_manual_pages_and_public_names(book):
    menu = (book / "index.html").read_text(encoding="utf-8")
    for page in (ROOT / "docs").rglob("*.md"):
        assert f'href="manual/{page.relative_to(ROOT / "docs").with_suffix(".html").as_posix()}"' in menu
    documented_names = set(re.findall(r'id="evalreport\.([\w.]+)"', (book / "api.html").read_text(encoding="utf-8")))
    module_members = [
        f"{module.__name__.split('.')[1]}.{name}" for module in (bootstrap, teaching) for name in module.__all__
    ]
    assert documented_names >= {*evalreport.__all__, "Results.forest", *module_members}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """An instructor's site from `init`, whose runs hold text that must stay private."""
    root_directory = tmp_path_factory.mktemp("course")
    runs = [
        write_run(root_directory / f"{name}.csv", scores * 10, output=["confidential"] * 40)
        for name, scores in {"old": [1, 1, 1, 0], "new": [1, 0, 1, 0]}.items()
    ]
    assert run_cli(["init", str(root_directory / "site"), *runs, "--baseline", "old"]) == 0
    lessons = root_directory / "site" / "book" / "lessons"
    write_run(lessons / "data" / "quiz.csv", [1, 0, 0, 0])
    (lessons / "helpers.py").write_text("NAME = 'quiz'\n")
    shutil.copy(ROOT / "docs" / "report.png", lessons)
    with (root_directory / "site" / "_config.yml").open("a") as config:
        config.write("evalreport: {install: pip install course-tools.whl}\n")

    def set_tags(cell, *tags):
        cell.metadata.tags = list(tags)
        return cell

    notebooks = {
        "study": [
            new_markdown_cell("# Our runs\n\nIt fell by {glue:text}`fall:.2f`. ![A report](report.png)"),
            new_code_cell("import evalreport\nresults = evalreport.analyze('../studies/study.yml')"),
            set_tags(
                new_code_cell("from myst_nb import glue\nfall = -results.difference().estimate\nglue('fall', fall)"),
                "remove-cell",
            ),
            set_tags(new_markdown_cell("A note to self"), "remove-cell"),
            new_markdown_cell("## Exercise\n\nDouble it."),
            set_tags(new_code_cell("twice = 2 * fall"), "hide-cell"),
            new_code_cell("print(twice)"),
        ],
        "Week 2": [
            new_markdown_cell("# A quiz\n\n[Its data](data/quiz.csv), {download}`helpers.py`, [our runs](study.ipynb)"),
            new_code_cell("import evalreport, helpers\nevalreport.score(f'data/{helpers.NAME}.csv').score().estimate"),
        ],
        "private": [
            new_markdown_cell("# Raw runs"),
            new_code_cell("import evalreport\nevalreport.score('../../runs/old.csv').save('made.md')"),
        ],
    }
    for name, cells in notebooks.items():
        nbformat.write(new_notebook(cells=cells), lessons / f"{name}.ipynb")
    (lessons / "text.md").write_text(
        "---\nfile_format: mystnb\nkernelspec: {name: python3}\n---\n# In Markdown\n\n"
        ":::{tip}\nAdd.\n:::\n\n```{code-cell} ipython3\n1 + 1\n```\n"
    )
    return build_site(root_directory / "site"), root_directory / "site" / "_build" / "html" / "lessons"


@pytest.mark.parametrize(("name", "expected_output"), [("study", "0.5\n"), ("Week 2", "0.25"), ("text", "2")])
def test_downloaded_user_lesson_is_self_contained(course, name, expected_output, tmp_path):
    notebook = read_download(course[1] / f"{name}.html")
    assert "pip install course-tools.whl" in notebook.cells[0].source
    assert MYST_MARKUP.findall(get_prose(notebook)) == []
    assert get_text_outputs(notebook) == [expected_output]
    assert get_text_outputs(execute_notebook(notebook, tmp_path))[-1] == expected_output


def test_user_lesson_download_keeps_values_and_images(course):
    notebook = read_download(course[1] / "study.html")
    [first_cell] = [cell for cell in notebook.cells if cell.source.startswith("# Our runs")]
    assert 'It fell by 0.25. <img src="attachment:picture-1"' in MarkdownIt().render(first_cell.source)
    assert base64.b64decode(first_cell.attachments["picture-1"]["image/png"]) == (ROOT / "docs/report.png").read_bytes()
    assert "note to self" not in get_prose(notebook)
    assert [cell.source for cell in notebook.cells[-2:]] == ["### Exercise 1", "twice = 2 * fall"]


def test_download_excludes_private_runs_and_lists_them(course):
    lines, lessons = course
    assert [line.partition(";")[0] for line in lines if "lacks" in line] == [
        "lessons/private: its download lacks ../../runs/old.csv"
    ]
    assert "ask the author for `../../runs/old.csv`." in read_download(lessons / "private.html").cells[0].source
    published = [path.read_bytes() for path in Path(lessons.parent).rglob("*") if path.is_file()]
    encoded_archives = [match for data in published for match in re.findall(rb"b64decode\('([\w+/=]+)'", data)]
    archives = [zipfile.ZipFile(io.BytesIO(base64.b64decode(data))) for data in encoded_archives]
    assert len(archives) == 2
    published += [archive.read(name) for archive in archives for name in archive.namelist()]
    assert not any(b"confidential" in data for data in published)
