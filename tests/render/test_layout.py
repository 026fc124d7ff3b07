"""The layout of reports and memos on a laptop, on a phone and on A4 paper."""

import re
import subprocess
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver.common.by import By
from support import LARKFIELD_STUDY

import evalreport

LAPTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 800}
NAMES = [f"Meta-Llama-3.1-70B-Instruct_int{index:02}_temp0.0_prompt_v2_20270101" for index in range(25)]
SUBJECTS = [f"{name}_{level}" for name in ("computer_science", "law", "moral_philosophy") for level in range(4)]
METRICS = {"score": {}, "cost_usd": {"scale": "unbounded"}}
LONG_NAME_REPORTS = ["pair", "pair-memo", "leaderboard", "trend", "labels"]
NUMBER_PATTERN = re.compile(r"\d+(?:[.,]\d+)*")

OPEN_FOLDS = "document.querySelectorAll('.er-fold').forEach(fold => fold.open = true)"
# Returns text that overflows the window or its table cell, and numbers that wrap across lines.
FIND_CLIPPED_TEXT = r"""() => {
  const clipped = [], walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, range = new Range();
    if (!parent.checkVisibility() || parent.closest("option, script, .er-upright th")) continue;
    const cell = parent.closest("td, th")?.getBoundingClientRect() ?? { left: 0, right: innerWidth };
    range.selectNodeContents(node);
    for (const box of range.getClientRects())
      if (box.width && (box.left < Math.max(0, cell.left) - 1 || box.right > Math.min(innerWidth, cell.right) + 1))
        clipped.push(node.data);
    for (const number of node.data.matchAll(/(?<![\w.-])[−+]?\d+[.,]\d+(?![\w-])/g)) {
      range.setStart(node, number.index), range.setEnd(node, number.index + number[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) clipped.push(number[0]);
    }
  }
  return clipped;
}"""


def make_runs(count, cases=360):
    rng = np.random.default_rng(count)
    case_easiness, subjects = rng.random(cases), SUBJECTS * (cases // len(SUBJECTS))
    return {
        name: pd.DataFrame(
            {
                "id": range(cases),
                "subject": subjects,
                "score": (case_easiness + rng.random(cases) > 0.7 + 0.6 * index / count).astype(int),
                "cost_usd": rng.lognormal(-5 - index / count, 0.4, cases),
            }
        )
        for index, name in enumerate(NAMES[:count])
    }


def make_classifier_runs():
    rng, truth = np.random.default_rng(0), np.array(SUBJECTS * 250)
    answers = [np.where(rng.random(3000) < accuracy, truth, rng.choice(SUBJECTS, 3000)) for accuracy in (0.7, 0.8)]
    frames = [pd.DataFrame({"id": range(3000), "label": truth, "answer": predictions}) for predictions in answers]
    return dict(zip(NAMES, frames, strict=False))


@pytest.fixture(scope="module")
def studies():
    rules = [
        {"metric": "score", "difference_at_least": -0.03},
        {"metric": "score", "at_least": 0.5},
        {"metric": "score", "where": {"subject": SUBJECTS[0]}, "every_case": True},
        {"metric": "cost_usd", "at_most": 0.01},
    ]
    common_options = {"by": "subject", "metrics": METRICS}
    incomplete_runs = {name: run.iloc[: 360 - 30 * index] for index, (name, run) in enumerate(make_runs(2).items())}
    by_subject = [{**rules[0], "where": {"subject": subject}} for subject in SUBJECTS[:4]]
    return {
        "larkfield": evalreport.analyze(LARKFIELD_STUDY),
        "pair": evalreport.decide(runs=make_runs(2), baseline=NAMES[0], rules=rules, **common_options),
        "incomplete": evalreport.decide(
            runs=incomplete_runs, baseline=NAMES[0], rules=by_subject, title=NAMES[0], **common_options
        ),
        "leaderboard": evalreport.compare(runs=make_runs(25), **common_options),
        "trend": evalreport.trend(runs=make_runs(8), **common_options),
        "labels": evalreport.compare(runs=make_classifier_runs(), baseline=NAMES[0], metric="answer", truth="label"),
    }


@pytest.fixture(scope="module")
def report_directory(studies, tmp_path_factory):
    directory = tmp_path_factory.mktemp("reports")
    for name, results in studies.items():
        results.save(directory / f"{name}.html")
        if results.decision is not None:
            results.save(directory / f"{name}-memo.html", memo=True)
    return directory


@pytest.fixture
def open_report(open_page, report_directory):
    def load_report(name, viewport=LAPTOP):
        page = open_page(viewport=viewport)
        page.goto((report_directory / f"{name}.html").as_uri())
        return page

    return load_report


@pytest.fixture
def print_report(open_report, find_program, tmp_path):
    """A function that prints a report to PDF, and returns the browser page and the text of each PDF page."""

    def print_to_pdf(name):
        page = open_report(name)
        page.pdf(path=tmp_path / "printed.pdf", format="A4")
        command = [find_program("pdftotext"), "-layout", tmp_path / "printed.pdf", "-"]
        return page, subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.split("\f")[:-1]

    return print_to_pdf


def get_bottom_edge(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"]


@pytest.mark.parametrize("name", ["larkfield", "pair"])
def test_first_screen_shows_verdict_scores_and_overview(open_report, studies, name):
    page, results = open_report(name), studies[name]
    assert page.locator(".er-lead").first.inner_text().startswith("Do not ship")
    assert re.search("candidate is worse than (the )?baseline", page.locator(".er-answer").inner_text())
    scores = [f"{results.score(system).estimate:.3f}" for system in (results.baseline, results.candidate)]
    assert page.locator(".er-tile strong").all_inner_texts()[:2] == scores
    overview = page.locator(".er-chart svg:visible").first
    assert all(metric.label in overview.text_content() for metric in results.metrics)
    assert get_bottom_edge(page.locator(".er-tiles")) < get_bottom_edge(overview) <= 900


def test_larkfield_report_is_short_and_shows_forest_plot_and_size_table(open_report):
    page = open_report("larkfield")
    assert page.evaluate("document.documentElement.scrollHeight") <= 4500
    forest = page.locator(".er-chart svg:visible").nth(1).text_content()
    assert all(part in forest for part in ("limit −0.03", "split = holdout", "−0.112 [−0.194, −0.049]", "french"))
    sizes = page.locator(".er-table:visible", has_text="on fewer cases").locator("tbody tr")
    assert [row.split()[0] for row in sizes.all_inner_texts()] == ["25", "50", "100", "200"]


def test_leaderboard_report_shows_score_matrix(open_report, studies):
    page, results = open_report("leaderboard"), studies["leaderboard"]
    assert page.evaluate("document.documentElement.scrollHeight") <= 6000
    [matrix] = page.locator(".er-matrix:visible").all()
    subjects = matrix.locator("th").all_inner_texts()[1:]
    rows = {name: cells for name, *cells in (row.split("\t") for row in matrix.locator("tbody tr").all_inner_texts())}
    assert sorted(subjects) == sorted(SUBJECTS)
    for name in NAMES:
        assert rows[name] == [f"{results.score(name, subject=subject).estimate:.3f}" for subject in subjects]


def test_matrix_cell_links_to_its_cases(open_report):
    page = open_report("trend")
    page.locator(".er-matrix tbody tr").nth(3).locator("a").first.click()
    status = page.locator(".er-cases:not([aria-busy]) [role=status]")
    status.get_by_text("30 of 360").wait_for()
    assert f"{NAMES[3]} against {NAMES[2]}" in status.inner_text()


def test_table_of_contents_links_to_and_expands_sections(open_report):
    page = open_report("larkfield")
    links = page.get_by_role("navigation", name="Contents").get_by_role("link")
    assert links.all_inner_texts()[1:] == page.locator("h2").all_inner_texts()
    assert not page.get_by_text("SHA-256").first.is_visible()
    links.last.click()
    assert page.get_by_text("SHA-256").first.is_visible()
    assert page.locator("h2").last.bounding_box()["y"] < 900


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
@pytest.mark.parametrize("name", ["larkfield", "larkfield-memo", *LONG_NAME_REPORTS])
def test_report_has_no_clipped_text_or_horizontal_scroll(open_report, name, viewport):
    page = open_report(name, viewport)
    page.evaluate(OPEN_FOLDS)
    assert page.evaluate(FIND_CLIPPED_TEXT) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    if viewport == LAPTOP:
        assert page.locator(".er-table thead:visible").count() == page.locator(".er-table").count()


@pytest.mark.parametrize("name", ["leaderboard", "trend"])
def test_chart_labels_are_unique(open_report, name):
    names = open_report(name).locator(".er-chart svg:visible").first.locator(".er-chart-name").all_text_contents()
    assert len(set(names)) == len(names) >= 8


@pytest.mark.parametrize("name", ["larkfield", *LONG_NAME_REPORTS[:1], *LONG_NAME_REPORTS[2:]])
def test_printed_report_contains_every_table_number(print_report, name):
    page, pdf_pages = print_report(name)
    pdf_text = "".join(pdf_pages)
    rows = page.eval_on_selector_all(
        ".er-table tbody tr", "rows => rows.map(row => [...row.querySelectorAll('.er-number')].map(c => c.textContent))"
    )
    assert len(rows) > 20
    assert Counter(NUMBER_PATTERN.findall(str(rows))) - Counter(NUMBER_PATTERN.findall(pdf_text)) == Counter()
    first_lines = [".* ".join(re.escape(cell.split()[0]) for cell in row if cell) for row in rows]
    assert [line for line in first_lines if not re.search(line, pdf_text)] == []


@pytest.mark.parametrize("name", ["larkfield-memo", "pair-memo", "incomplete-memo"])
def test_memo_with_four_rules_prints_on_one_page(print_report, name):
    page, pdf_pages = print_report(name)
    assert (page.locator(".er-entry").count(), len(pdf_pages)) == (4, 1)
    assert "Made with evalreport" in pdf_pages[0]


def test_model_outputs_print_only_when_expanded(open_page):
    run = pd.DataFrame({"id": range(30), "score": [0, 1] * 15, "output": "a long answer"})
    page = open_page()
    page.set_content(evalreport.score(run, show="output").text(".html"))
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.locator(".er-cases:not([aria-busy]) tbody tr").first.wait_for()
    assert not page.locator(".er-sides").first.is_visible()
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator(".er-fold[open]").count() == 0
    page.evaluate(OPEN_FOLDS)
    assert page.locator(".er-sides").first.is_visible()


def test_sections_and_links_work_in_firefox(firefox, report_directory):
    firefox.get((report_directory / "larkfield.html").as_uri())
    assert firefox.execute_script("return document.documentElement.scrollHeight") <= 4500
    firefox.find_element(By.XPATH, "//summary[contains(., '8 slices with scores')]").click()
    firefox.find_element(By.LINK_TEXT, "slice = difficult").click()
    firefox.implicitly_wait(5)
    assert firefox.find_element(By.XPATH, "//*[@role='status'][starts-with(., '59 of 200')]").is_displayed()
    firefox.find_element(By.LINK_TEXT, "Method").click()
    assert firefox.find_element(By.XPATH, "//p[contains(., 'SHA-256')]").is_displayed()


@pytest.mark.parametrize("name", LONG_NAME_REPORTS)
def test_report_has_no_clipped_text_in_firefox(firefox, report_directory, name):
    firefox.get((report_directory / f"{name}.html").as_uri())
    firefox.execute_script(OPEN_FOLDS)
    assert firefox.execute_script(f"return ({FIND_CLIPPED_TEXT})()") == []
