"""The site and standalone reports in headless Chromium."""

import functools
import http.server
import shutil
import threading
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlparse
from urllib.request import url2pathname

import pytest
from axe_playwright_python.sync_playwright import Axe
from support import ESCAPING_TEST_STRINGS, LARKFIELD_STUDY, ROOT, write_escaping_study

import evalreport
from evalreport.render.escape import escape_control_characters
from evalreport.site.build import build_site


@pytest.fixture(scope="module")
def build_directory(browser, tmp_path_factory):
    """A directory with the built site, including the escaping study, in html/, and standalone reports at its root."""
    project_directory = tmp_path_factory.mktemp("published")
    for name in ("book", "docs", "evalreport/datasets"):
        shutil.copytree(ROOT / name, project_directory / name)
    shutil.copy(ROOT / "_config.yml", project_directory)
    escaping_study = write_escaping_study(project_directory / "book" / "studies")
    build_site(project_directory)
    for name, study in (("larkfield", LARKFIELD_STUDY), ("awkward", escaping_study)):
        results = evalreport.analyze(study)
        results.save(project_directory / "_build" / f"{name}.html")
        results.save(project_directory / "_build" / f"{name}-memo.html", memo=True)
    return project_directory / "_build"


@pytest.fixture(scope="module")
def base_url(build_directory):
    class SilentHandler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SilentHandler, directory=build_directory)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def list_pages(build_directory):
    pages = [path.relative_to(build_directory).as_posix() for path in sorted(build_directory.rglob("*.html"))]
    return [page for page in pages if "_static" not in page]


@pytest.mark.parametrize(("theme", "width"), [("light", 390), ("dark", 390), ("light", 1400), ("dark", 1400)])
def test_pages_have_no_horizontal_scroll_or_accessibility_violation(open_page, build_directory, base_url, theme, width):
    page, problems = open_page(viewport={"width": width, "height": 800}, color_scheme=theme), []
    # The manual's pages share one layout, so only one is checked.
    for name in [
        name for name in list_pages(build_directory) if "/manual/" not in name or name.endswith("reports.html")
    ]:
        page.goto(base_url + name)
        page.evaluate("document.querySelectorAll('.er-fold').forEach(fold => fold.open = true)")
        if page.evaluate("document.documentElement.scrollWidth") > width:
            problems.append((name, "scrolls horizontally"))
        for violation in (
            Axe().run(page, options={"preload": False, "resultTypes": ["violations"]}).response["violations"]
        ):
            if violation["impact"] in ("serious", "critical"):
                problems.append((name, violation["id"], violation["nodes"][0]["html"][:160]))
    assert not problems, "\n".join(map(str, problems))


def test_links_resolve_under_file_urls(open_page, build_directory):
    page, anchors, links = open_page(), {}, set()
    for name in list_pages(build_directory):
        page.goto((build_directory / name).as_uri())
        anchors[build_directory / name] = set(
            page.evaluate("[...document.querySelectorAll('[id]')].map(node => node.id)")
        )
        targets = page.evaluate("[...document.querySelectorAll('a[href]')].map(node => node.getAttribute('href'))")
        links |= {urljoin(page.url, target) for target in targets}
    assert len(links) > 100
    for link in links:
        target, fragment = urldefrag(link)
        if urlparse(target).scheme == "file":
            path = Path(url2pathname(urlparse(target).path))
            assert path.is_file(), link
            assert path.is_relative_to(build_directory), link
            assert not fragment or unquote(fragment) in anchors[path], link


@pytest.mark.parametrize("name", ["awkward.html", "html/studies/awkward/report.html"])
def test_report_escapes_user_text(open_page, build_directory, base_url, name):
    page = open_page()
    page.goto(base_url + name)
    page.locator("summary", has_text="to filter, search and read").click()
    page.locator(".er-cases:not([aria-busy])").wait_for()
    while (more := page.get_by_role("button", name="Show more")).is_visible():
        more.click()
    assert page.locator("h1").last.inner_text().startswith("<img src=x> {ref}`x` $a$ {{ x }} [l](x) \\x1b[1m #")
    assert page.title().startswith("<img src=x> {ref}`x` $a$")
    assert "<em>label</em> {ref}`x` $a$ {{ x }} www.example.org" in "".join(page.locator("h2").all_inner_texts())
    assert page.locator('img[src="x"], marquee, a[href*="example.org"], math').count() == 0
    table_cells, text_panes = (
        page.locator(selector).all_text_contents() for selector in (".er-table td", ".er-sides div")
    )
    for text in ESCAPING_TEST_STRINGS:
        assert f"kind = {escape_control_characters(text)}" in table_cells
        assert f"output, <b>old</b> | `x`a {text}" in text_panes
    assert "secret" not in (build_directory / name).read_text(encoding="utf-8")


def test_site_search_escapes_titles(open_page, base_url):
    page = open_page()
    page.goto(f"{base_url}html/search.html?q=label")
    page.locator("#search-results li a", has_text="<img src=x>").first.wait_for(timeout=10_000)
    assert page.locator("#search-results :is(img, em, marquee)").count() == 0


def test_report_is_readable_without_javascript(open_page, base_url):
    page = open_page(java_script_enabled=False)
    page.goto(f"{base_url}larkfield.html")
    for summary in ("The cases that changed", "to filter, search and read"):
        page.locator("summary", has_text=summary).first.click()
    text = page.locator("main").inner_text()
    assert all(part in text for part in ("Do not ship", "[−0.194, −0.049]", "T-64736", "needs JavaScript"))
    assert page.locator(".er-chart svg:visible").count()
    assert not page.locator("select").first.is_visible()
