"""A site's search and its download button, in Chromium."""

import functools
import http.server
import threading

import nbformat
import pytest
from support import write_run

from evalreport.site.build import build_site


@pytest.fixture(scope="module")
def site_url(browser, tmp_path_factory):
    """The URL of a site under a sub-path, whose one failing study sorts between two passing ones."""
    project_directory = tmp_path_factory.mktemp("site")
    studies_directory = project_directory / "book" / "studies"
    write_run(studies_directory / "baseline.csv", [1] * 200)
    write_run(studies_directory / "good.csv", [1] * 200)
    write_run(studies_directory / "bad.csv", [1, 0] * 100)
    for name, candidate in {"Alpha": "good", "Middle": "bad", "Zulu": "good"}.items():
        (studies_directory / f"{name}.yml").write_text(
            f"title: {name}\nruns: {{baseline: baseline.csv, candidate: {candidate}.csv}}\n"
            "rules: [{metric: score, difference_at_least: -0.03}]"
        )
    cell = nbformat.v4.new_markdown_cell("# A lesson\n\nRead [the memo](studies/middle/memo.md).")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), project_directory / "book" / "lesson.ipynb")
    build_site(project_directory)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=project_directory / "_build")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/html/"
        server.shutdown()


@pytest.mark.parametrize(("query", "expected_studies"), [("Do not ship", {"middle"}), ("ship", {"alpha", "zulu"})])
def test_search_for_verdict_ranks_matching_memos_first(open_page, site_url, query, expected_studies):
    page = open_page()
    page.goto(f"{site_url}search.html?q={query}")
    page.get_by_text("Search finished").wait_for()
    result_links = [link.get_attribute("href").partition("#")[0] for link in page.locator("ul.search li > a").all()]
    assert set(result_links[: len(expected_studies)]) == {f"studies/{name}/memo.html" for name in expected_studies}


def test_download_button_rewrites_notebook_links_to_site_url(open_page, site_url):
    page = open_page()
    page.goto(f"{site_url}lesson.html")
    page.locator(".dropdown-download-buttons > button").click()
    with page.expect_download() as download:
        page.get_by_role("link", name=".ipynb").click()
    assert download.value.suggested_filename == "lesson.ipynb"
    text = nbformat.read(download.value.path(), 4).cells[-1].source
    assert text.endswith(f"Read the memo ([on the site]({site_url}studies/middle/memo.html)).")
