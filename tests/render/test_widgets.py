"""The case browser and the explorer, in browsers."""

import json
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait
from support import LARKFIELD_STUDY, make_ids

import evalreport
from evalreport.analyses import case_list
from evalreport.render.sections.widgets import compute_case_browser_id
from evalreport.render.view import FindingsView

EXPAND_DETAILS = "document.querySelectorAll('details').forEach((details) => (details.open = true))"


class CaseBrowser:
    def __init__(self, page):
        self.page, self.root = page, page.locator(".er-cases:not([aria-busy])")
        self.root.wait_for()

    def select_options(self, **labels):
        for name, label in labels.items():
            self.root.locator(f'[name="{name}"]').select_option(label=label)
        return self

    def search(self, text):
        self.root.locator('[name="search"]').fill(text)
        return self

    def follow_link(self, results, **link):
        """Simulate a click on a table's link to the cases."""
        self.page.evaluate(
            """([id, link]) => {
                const anchor = document.body.appendChild(document.createElement("a"));
                anchor.href = `#${id}`;
                anchor.dataset.cases = link;
                anchor.click();
            }""",
            [compute_case_browser_id(FindingsView(results)), json.dumps(link)],
        )
        return self

    @property
    def status(self):
        return self.root.get_by_role("status").inner_text()

    @property
    def match_count(self):
        return int(self.status.split()[0].replace(",", ""))

    @property
    def outcome_counts(self):
        matches = re.findall(r"([\d,]+) ([a-z]+)", self.status.partition(".")[0].partition(":")[2])
        return Counter({word: int(count.replace(",", "")) for count, word in matches})

    @property
    def rows(self):
        return [" ".join(row.split()) for row in self.root.locator("tbody tr").all_inner_texts()]


@pytest.fixture
def open_case_browser(open_page):
    def load_page(results, **options):
        page = open_page(**options)
        page.set_content(f'<body style="margin: 16px">{results.case_list()._repr_html_()}')
        return CaseBrowser(page)

    return load_page


@pytest.fixture
def open_report(open_page, tmp_path):
    def load_page(results):
        results.save(tmp_path / "report.html")
        page = open_page()
        page.goto((tmp_path / "report.html").as_uri())
        page.evaluate(EXPAND_DETAILS)
        return page

    return load_page


@pytest.fixture(scope="module")
def long_outputs():
    """Words are drawn from a large vocabulary by Zipf's law, and compress less well than prose."""
    rng = np.random.default_rng(0)
    words = np.array(
        ["".join(rng.choice(list("etaoinshrdlcumwfgypbvk"), size)) for size in rng.integers(2, 11, 20_000)]
    )
    probabilities = 1 / np.arange(10, len(words) + 10)
    runs = []
    for name in ("old", "new"):
        word_indices = rng.choice(len(words), (2000, 600), p=probabilities / probabilities.sum())
        outputs = [f"{' '.join(words[row])[:2985]} end-{name}-{index:04}." for index, row in enumerate(word_indices)]
        runs.append(pd.DataFrame({"id": make_ids(2000), "correct": rng.integers(2, size=2000), "output": outputs}))
    return runs, evalreport.compare(*runs, metric="correct", show="output")


def test_report_with_2000_long_outputs_is_small_complete_and_searchable(open_report, long_outputs, tmp_path):
    (old, new), results = long_outputs
    cases = CaseBrowser(open_report(results))
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    assert cases.match_count == 2000
    assert (cases.outcome_counts["worse"], cases.outcome_counts["better"]) == (
        results.difference().worse,
        results.difference().better,
    )
    for index in (0, 1234, 1999):
        assert cases.search(f"END-new-{index:04}.").match_count == 1
        assert cases.root.locator(".er-text").all_text_contents() == [old.output[index], new.output[index]]
    mark, text = (cases.root.locator(part).last.bounding_box() for part in ("mark", ".er-text"))
    assert text["y"] <= mark["y"] <= text["y"] + text["height"] - mark["height"] + 1


def make_incomplete_runs(systems, models=1, repeats=1):
    """Return runs in which some rows are absent, some scores are NaN, and some cases have weight 0."""
    rng = np.random.default_rng(3)
    levels = [list(systems), range(60), [f"m{index}" for index in range(models)], range(repeats)]
    rows = pd.MultiIndex.from_product(levels, names=["system", "id", "model", "repeat"]).to_frame(index=False)
    rows["score"] = rng.choice([0.1, 0.2, 0.7, np.nan], len(rows), p=[0.25, 0.25, 0.25, 0.25])
    return rows.assign(topic=rows.id % 3, w=rows.id % 7)[rng.random(len(rows)) > 0.1]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (make_incomplete_runs("abc"), {"better": "higher"}),
        (make_incomplete_runs("ab"), {"better": "lower", "weight": "w"}),
        (make_incomplete_runs("ab"), {"better": "higher", "missing": "fail"}),
        (make_incomplete_runs("ab", repeats=3), {"better": "higher", "repeat": "repeat"}),
        (
            make_incomplete_runs("ab", 2, 2),
            {"better": "higher", "repeat": "repeat", "model": "model", "by": ["topic", "model"]},
        ),
    ],
    ids=["three systems", "weights", "missing fails", "repeats", "models"],
)
def test_case_browser_counts_match_table_rows(open_case_browser, rows, options):
    results = evalreport.compare(rows, system="system", metric="score", scale=(0, 1), **{"by": "topic"} | options)
    cases = open_case_browser(results)
    assert any(row.missing for row in results.differences)
    for row in results.differences:
        pair = {"baseline": row.baseline, "candidate": row.candidate}
        outcome_counts = cases.follow_link(
            results, metric="score", slice=list(row.slice.items()), **pair
        ).outcome_counts
        assert (outcome_counts["better"], outcome_counts["worse"], outcome_counts["missing"]) == (
            row.better,
            row.worse,
            row.missing,
        ), row
        assert cases.select_options(outcome="worse").match_count == row.worse
    for row in results.scores:
        link = {"metric": "score", "slice": list(row.slice.items()), "baseline": None, "candidate": row.system}
        assert cases.follow_link(results, **link, outcome="missing").match_count == row.missing


def test_case_browser_under_budget_counts_only_cases_in_sampling_order(open_case_browser):
    runs = [{"id": make_ids(90), "score": scores} for scores in ([1] * 90, [0, 1] * 45)]
    results = evalreport.decide(*runs, cases={"id": make_ids(100)}, budget="all", limit=-0.03)
    cases = open_case_browser(results)
    assert results.budget.waiting > 0
    assert (cases.match_count, cases.outcome_counts.total()) == (90, results.budget.cases)
    assert cases.outcome_counts["worse"] == results.difference().worse


def test_trend_case_browser_selects_regressed_run_or_last_run(open_case_browser):
    weeks = {f"week-{index}": [1] * 180 + [0] * 20 if index < 6 else [1] * 140 + [0] * 60 for index in range(1, 10)}
    assert "week-6 against week-5" in open_case_browser(evalreport.trend(runs=weeks)).status
    disjoint_runs = {"week-1": {"a": 1, "b": 1}, "week-2": {"c": 1, "d": 0}}
    assert open_case_browser(evalreport.trend(runs=disjoint_runs)).outcome_counts == {"passed": 1, "failed": 1}


def test_trend_case_browser_counts_only_the_cases_of_the_selected_run(open_case_browser):
    runs = {f"week-{week}": {f"c{week}-{index}": index % 2 for index in range(10)} for week in range(1, 5)}
    assert "10 of 10 cases match: 5 failed, 5 passed" in open_case_browser(evalreport.trend(runs=runs)).status


def test_case_browser_compares_any_two_systems(open_case_browser):
    cases = open_case_browser(evalreport.compare(runs={"a": [1, 1, 1], "b": [1, 1, 0], "c": [1, 0, 0], "d": [0, 0, 0]}))
    assert cases.select_options(baseline="d", candidate="c").outcome_counts == {"better": 1, "same": 2}
    assert cases.select_options(baseline="a").outcome_counts == {"worse": 2, "same": 1}
    assert cases.root.locator("th").all_inner_texts() == ["Case", "a", "c", "Outcome"]
    assert cases.select_options(baseline="no other").outcome_counts == {"failed": 2, "passed": 1}


def test_case_browser_filters_work_by_keyboard(open_report):
    page = open_report(evalreport.analyze(LARKFIELD_STUDY))
    cases = CaseBrowser(page)
    assert (cases.match_count, cases.rows[0].split()[:2]) == (200, ["T-65663", "critical"])
    page.get_by_role("link", name="slice = difficult").first.press("Enter")
    assert cases.match_count == 59
    for key in ["Tab"] * 5 + ["ArrowDown"]:
        page.keyboard.press(key)
    assert cases.match_count == 8
    page.keyboard.press("Tab")
    page.keyboard.type("t-64842")
    assert cases.match_count == 1
    assert cases.search("").select_options(slice="all", metric="Every reply rule passed").match_count == 27
    cases.root.get_by_role("button", name="Show more").press("Enter")
    assert len(cases.rows) == 2 * 27  # Each case has a row of scores and a row of texts.


def test_case_browser_shows_every_attempt_with_score(open_case_browser):
    runs = {
        name: [
            {"id": "q", "repeat": index, "score": score, "output": f"{name} says {index}"}
            for index, score in enumerate(scores, 1)
        ]
        for name, scores in (("old", [1, 1, 1]), ("new", [0, None, 1]))
    }
    cases = open_case_browser(evalreport.compare(runs=runs, metric="score", repeat="repeat", show="output"))
    assert cases.rows[0] == "q 1 1 · 1 · 1 0.5 0 · missing · 1 worse"
    assert cases.root.locator(".er-sides div").all_inner_texts()[3:] == [
        "output, new, attempt 1: score 0\nnew says 1",
        "output, new, attempt 2: score missing\nnew says 2",
        "output, new, attempt 3: score 1\nnew says 3",
    ]


@pytest.mark.parametrize("statistic", ["accuracy", "macro_f1"])
def test_case_browser_shows_classifier_labels(open_case_browser, statistic):
    truth = ["cat", "dog", "owl"] * 10
    runs = [
        {"id": make_ids(30), "truth": truth, "prediction": predictions} for predictions in (truth, ["owl", *truth[1:]])
    ]
    cases = open_case_browser(evalreport.compare(*runs, metric="prediction", truth="truth", statistic=statistic))
    assert cases.rows[:2] == ["c0000 cat cat ✓ owl ✗ worse", "c0001 dog dog ✓ dog ✓ same"]
    assert cases.search("owl").match_count == 11


def test_printed_case_browser_states_filter(open_case_browser):
    cases = (
        open_case_browser(evalreport.analyze(LARKFIELD_STUDY))
        .select_options(slice="split = holdout", outcome="worse")
        .search("T-6")
    )
    cases.page.emulate_media(media="print")
    assert not cases.root.locator("select").first.is_visible()
    assert cases.root.get_by_role("status").is_visible()
    assert "candidate against baseline; split = holdout; outcome: worse; search: “T-6”" in cases.status


def test_truncated_case_list_states_limit_and_keeps_changed_cases(open_case_browser, monkeypatch):
    monkeypatch.setattr(case_list, "MAX_CASES", 20)
    monkeypatch.setattr(case_list, "MAX_CHARACTERS", 500)
    outputs = [f"{case}{'.' * 95}" for case in make_ids(100)]
    runs = [{"id": make_ids(100), "score": scores, "output": outputs} for scores in ([1] * 100, [1] * 97 + [0] * 3)]
    cases = open_case_browser(evalreport.compare(*runs, metric="score", show="output"))
    assert "room for 20 of the 100 cases" in cases.root.inner_text()
    assert "the texts of 5 cases" in cases.root.inner_text()
    assert cases.root.locator(".er-text").all_text_contents()[:3] == outputs[97:]


def test_widgets_with_long_names_fit_phone_width(open_case_browser):
    names = [f"Meta-Llama-3.1-70B-Instruct_{kind}_temp0.0_prompt_v2_2026-03-02" for kind in ("fp16", "int8")]
    rows = make_incomplete_runs(names, repeats=3).assign(output="x" * 400)
    results = evalreport.compare(rows, system="system", metric="score", repeat="repeat", by="topic", show="output")
    page = open_case_browser(results, viewport={"width": 390, "height": 800}).page
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.set_content(f'<body style="margin: 16px">{results.explorer()._repr_html_()}')
    page.get_by_role("button", name="Draw up to").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def read_explorer_table(page):
    return [row.split("\t") for row in page.locator(".er-explorer tbody tr").all_inner_texts()]


def test_explorer_reproduces_library_interval(open_report):
    page = open_report(evalreport.analyze(LARKFIELD_STUDY))
    explorer = page.locator(".er-explorer")
    explorer.get_by_role("button", name="Draw 1", exact=True).click()
    counts = explorer.locator(".er-grid span").all_inner_texts()
    assert (len(counts), sum(int(count or 0) for count in counts)) == (200, 200)
    for subject, last_interval in (("baseline", "[0.880, 0.955]"), ("candidate minus baseline", "[−0.135, −0.030]")):
        explorer.locator('[name="subject"]').select_option(label=subject)
        for size in ("25", "50", "100", "200"):
            explorer.locator('[name="size"]').select_option(size)
            explorer.get_by_role("button", name="Draw up to 2,000").click()
        assert all(
            resample_count == "2,000" and browser_interval == library_interval
            for _, resample_count, browser_interval, library_interval in read_explorer_table(page)
        )
        assert (read_explorer_table(page)[-1][2], explorer.locator(".er-bracket").count()) == (last_interval, 1)


def test_explorer_resamples_weighted_clusters(open_page):
    frame = pd.DataFrame({"id": range(60), "score": [index * 7 % 11 / 10 for index in range(60)]})
    frame = frame.assign(doc=frame.id // 4, w=frame.id % 3 + 1)
    page = open_page()
    page.set_content(evalreport.score(frame, cluster="doc", weight="w").explorer()._repr_html_())
    page.get_by_role("button", name="Draw up to").click()
    _, _, browser_interval, library_interval = read_explorer_table(page)[-1]
    assert browser_interval == library_interval != ""


def test_explorer_states_which_cases_it_uses():
    html = evalreport.score([1, 0, 1, 1] * 250).explorer().html
    assert "on 400 of the 1,000 cases" in html
    assert "a seeded shuffle" in html
    assert "the first cases of the cases file" in evalreport.analyze(LARKFIELD_STUDY).explorer().html


def test_controls_match_content_after_back_navigation(open_report, tmp_path):
    page = open_report(evalreport.analyze(LARKFIELD_STUDY))
    page.locator('[name="size"]').select_option("50")
    page.locator('[name="subject"]').select_option(label="candidate")
    CaseBrowser(page).select_options(slice="split = holdout").search("T-65")
    (tmp_path / "other.html").write_text("<p>Elsewhere")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    page.evaluate(EXPAND_DETAILS)
    assert page.locator(".er-grid span").count() == int(page.locator('[name="size"]').input_value())
    assert page.locator(".er-explorer caption").inner_text() == page.locator('[name="subject"] :checked').inner_text()
    status = CaseBrowser(page).status
    assert ("T-65" in status) == bool(page.locator('[name="search"]').input_value())
    assert ("holdout" in status) == (page.locator('[name="slice"] :checked').inner_text() != "all")


def test_controls_work_in_firefox(firefox, long_outputs, tmp_path):
    def find_element(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def wait_until_loaded():
        WebDriverWait(firefox, 30).until(lambda _: find_element(".er-cases:not([aria-busy])"))
        firefox.execute_script(EXPAND_DETAILS)

    _, results = long_outputs
    results.save(tmp_path / "report.html")
    firefox.get((tmp_path / "report.html").as_uri())
    wait_until_loaded()
    Select(find_element('[name="outcome"]')).select_by_visible_text("worse")
    assert find_element('.er-cases [role="status"]').text.startswith(f"{results.difference().worse} of 2,000")
    Select(find_element('[name="outcome"]')).select_by_visible_text("any")
    find_element('[name="search"]').send_keys("end-old-1999")
    assert (find_element(".er-cases td").text, find_element("mark").text) == ("c1999", "end-old-1999")

    Select(find_element('[name="size"]')).select_by_visible_text("100")
    find_element('[data-draw="2000"]').click()
    cells = [cell.text for cell in firefox.find_elements(By.CSS_SELECTOR, ".er-explorer tbody tr:nth-child(2) td")]
    assert cells[:3] == ["100", "2,000", cells[3]]
    firefox.get("about:blank")
    firefox.back()
    wait_until_loaded()
    size = Select(find_element('[name="size"]')).first_selected_option.text
    assert len(firefox.find_elements(By.CSS_SELECTOR, ".er-grid span")) == int(size)
