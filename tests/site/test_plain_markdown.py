"""The conversion of MyST to the Markdown that Jupyter renders."""

import json

import pytest

from evalreport.site.lesson_page import LessonPage, SiteIndex
from evalreport.site.plain_markdown import convert_myst_to_markdown


@pytest.fixture
def page(tmp_path):
    (tmp_path / "lessons").mkdir()
    for name, values in {"one": {"rate": "0.8125", "name": "'a_b *c* <d>'"}, "two": {"rate": "'−0.1 [0, 1]'"}}.items():
        glued = {key: {"data": {"text/plain": text}} for key, text in values.items()}
        (tmp_path / "lessons" / f"{name}.glue.json").write_text(json.dumps(glued))
    (tmp_path / "lessons" / "dot.png").write_bytes(b"dot")
    (tmp_path / "lessons" / "part.txt").write_text("Rate {glue}`rate`")
    site_index = SiteIndex(
        base_url="https://example.org/course",
        titles={"lessons/one": "One", "lessons/two": "Two", "my page": "Mine"},
        labels={"width": ("lessons/two", "width", "The width")},
        linked_files={"lessons/data.csv": ["lessons/one"]},
        substitutions={"course": "Evals"},
    )
    return LessonPage("lessons/one", site_index, tmp_path, tmp_path)


BASE_URL = "https://example.org/course"


@pytest.mark.parametrize(
    ("myst", "expected"),
    [
        ("{glue:text}`rate:.1%` and {glue:}`rate`", "81.2% and 0.8125"),
        ("{glue:text}`two.ipynb::rate`", "−0.1 [0, 1]"),
        ("{glue:text}`name`", r"a_b \*c\* \<d>"),
        ("| a |\n|---|\n| {glue}`rate` |", "| a |\n|---|\n| 0.8125 |"),
        ("## At {glue}`rate`", "## At 0.8125"),
        ("[the `next`\none](two.ipynb#width)", f"[the `next`\none]({BASE_URL}/lessons/two.html#width)"),
        (
            "[](<../my page.md>), {doc}`it </lessons/two>`",
            f"[Mine]({BASE_URL}/my%20page.html), [it]({BASE_URL}/lessons/two.html)",
        ),
        ("{ref}`width` [](#width)", " ".join([f"[The width]({BASE_URL}/lessons/two.html#width)"] * 2)),
        ("[zip](../studies/a/bundle.zip)", f"[zip]({BASE_URL}/studies/a/bundle.zip)"),
        ("[it][next]\n\n[next]: two.md", f"[it]({BASE_URL}/lessons/two.html)\n\n[next]: two.md"),
        ("[above](#top), {download}`data.csv`", "above, data.csv"),
        ("{math}`x^2` {term}`mean` {{ course }}", "$x^2$ mean Evals"),
        ("(here)=\n# Title\n% private\ntext", "# Title\n\ntext"),
        (":::{note}\n:name: x\nMind {glue}`rate`.\n:::", "> **Note**\n> \n> Mind 0.8125."),
        (
            "```{admonition} *Why?*\n:class: tip dropdown\nSo.\n```",
            "<details>\n<summary><em>Why?</em></summary>\n\nSo.\n\n</details>",
        ),
        ("::::{tab-set}\n:::{tab-item} A\na\n:::\n::::", "> **A**\n> \n> a"),
        ("1. ```{math}\n   ---\n   label: x\n   ---\n   a\n   ```", "1. $$\n   a\n   $$"),
        ("```{code-block} python\nx = {a}\n```", "~~~~python\nx = {a}\n~~~~"),
        ("```{glue:figure} rate\n:doc: two.ipynb\nThe rate\n```", "−0.1 [0, 1]\n\nThe rate"),
        ("```{include} part.txt\n```", "Rate 0.8125"),
        ("```{figure} dot.png\n:width: 9px\nA dot\n```", "![](attachment:picture-1)\n\nA dot"),
    ],
)
def test_myst_is_converted_to_markdown(page, myst, expected):
    assert convert_myst_to_markdown(myst, page) == expected


@pytest.mark.parametrize(
    "text",
    [
        "``{glue}`rate` `` and `[a](b.md)`",
        "~~~\n:::{note}\n[a](b.md)\n:::\n~~~",
        "$$\n[a](b)\n$$",
        r"$E[x](1 - p)$ and \[a](b.md)",
        "0.8 [0.7, 0.9] (n=5), rows[0][1], [site](https://example.org/a_(b))",
    ],
)
def test_standard_markdown_is_unchanged(page, text):
    assert convert_myst_to_markdown(text, page) == text


def test_link_without_base_url_becomes_text_with_path(page):
    page.site_index.base_url = ""
    assert convert_myst_to_markdown("See [this](two.ipynb).", page) == "See this (on the site: lessons/two.html)."
