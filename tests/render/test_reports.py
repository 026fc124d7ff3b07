"""The report and the memo as files."""

import copy
import json
import pickle
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from support import ESCAPING_TEST_STRINGS, LARKFIELD_STUDY, make_ids, write_escaping_study, write_run

import evalreport
from evalreport.numerals import choose_decimals, fixed, percent
from evalreport.render import escape
from evalreport.render.formats.terminal import TerminalFormatter, format_interval_bar
from evalreport.render.table import IntervalBar


class ParsedHtml(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.parts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.parts.append(data)

    @property
    def text(self):
        return "".join(self.parts)


def render_gfm(markdown):
    return ParsedHtml(MarkdownIt("gfm-like").render(markdown))


@pytest.fixture(scope="module")
def larkfield():
    return evalreport.analyze(LARKFIELD_STUDY)


def test_html_report_is_small_and_self_contained(larkfield):
    html = larkfield.text(".html")
    page = ParsedHtml(html)
    assert len(html.encode()) < 320_000
    targets = [
        value for _, attributes in page.tags for key, value in attributes.items() if key.endswith(("href", "src"))
    ]
    anchors = [attributes["id"] for _, attributes in page.tags if "id" in attributes]
    assert len(anchors) == len(set(anchors))
    assert all(target == "data:," or target.removeprefix("#") in anchors for target in targets)
    assert str(LARKFIELD_STUDY.parent.parent) not in html
    assert page.text.index("Do not ship") < page.text.index("−0.085 [−0.140, −0.037]") < page.text.index("T-65663")
    assert all(input_file.sha256 in page.text for input_file in larkfield.inputs)
    assert all(
        len(attributes["aria-label"]) > 60
        for tag, attributes in page.tags
        if tag == "svg" and "class" not in attributes
    )


def test_all_formats_agree_with_json(cli, larkfield):
    cli("report", LARKFIELD_STUDY, "-o report.json")
    assert json.loads(Path("report.json").read_text(encoding="utf-8")) == cli("decide", LARKFIELD_STUDY, "--json").json
    outputs = [ParsedHtml(larkfield.text(".html")).text, render_gfm(larkfield.text(".md")).text, repr(larkfield)]
    outputs = [" ".join(output.replace("−", "-").split()) for output in outputs]
    for row in json.loads(larkfield.to_json())["differences"]:
        low, high = ("open" if limit is None else f"{limit:z.3f}" for limit in (row["low"], row["high"]))
        expected = f"{row['estimate']:z.3f} " + ("no interval" if low == high == "open" else f"[{low}, {high}]")
        assert all(expected in output for output in outputs)


def test_report_is_reproducible_across_directories_and_hash_seeds(working_directory):
    for name, seed in (("one", "1"), ("two", "2")):
        (working_directory / name).mkdir()
        command = [sys.executable, "-m", "evalreport", "report", LARKFIELD_STUDY, "-o", "report.html"]
        subprocess.run(
            command, cwd=name, env={"PYTHONHASHSEED": seed, "HOME": str(Path.home()), "LC_ALL": "C"}, check=True
        )
    assert Path("one/report.html").read_bytes() == Path("two/report.html").read_bytes()


def test_forest_plot_draws_reported_intervals():
    score_axes, difference_axes = (
        evalreport.analyze(LARKFIELD_STUDY, method="percentile").forest(split="holdout").figure().axes
    )
    intervals = [
        {(round(low, 3), round(high, 3)) for lines in axes.collections for (low, _), (high, _) in lines.get_segments()}
        for axes in (score_axes, difference_axes)
    ]
    assert intervals[0] == {(0.918, 0.990), (0.776, 0.918)}
    assert intervals[1] >= {(-0.127, 0.010), (-0.184, -0.041), (-0.135, -0.030)}
    assert [line.get_xdata()[0] for line in difference_axes.lines[:2]] == [0, -0.03]


@pytest.mark.parametrize(("name", "signature"), [("a.svg", b"<?xml"), ("a.png", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_saved_charts_are_reproducible(larkfield, working_directory, name, signature):
    larkfield.chart(kind="plan").save(name)
    first_contents = Path(name).read_bytes()
    larkfield.chart(kind="plan").save(name)
    assert first_contents.startswith(signature)
    assert Path(name).read_bytes() == first_contents


def test_results_and_widgets_render_in_notebook(larkfield):
    displayables = [
        larkfield,
        larkfield.table(),
        larkfield.slice_table(),
        larkfield.size_table(),
        larkfield.forest(),
        larkfield.explorer(),
    ]
    assert all(
        re.search(r"\[0.874, 0.950]|\[0.900, 0.984]|\[0.880, 0.955]", ParsedHtml(displayable._repr_html_()).text)
        for displayable in displayables
    )
    assert "T-65663" in larkfield.case_list()._repr_html_()
    assert "cases in all" in evalreport.plan(limit=-0.03, discordance=0.1)._repr_html_()


@pytest.mark.parametrize("text", ESCAPING_TEST_STRINGS)
def test_markdown_escaping_preserves_text(text):
    expected, escaped = escape.escape_control_characters(text).strip(), escape.escape_markdown(text)
    for source in (
        escaped,
        f"before {escaped} after",
        f"- {escaped}",
        f"| a |\n|---|\n| {escaped} |",
        f"# {escape.escape_myst(text)}",
        escape.format_code_span(text),
    ):
        page = render_gfm(source)
        assert expected in page.text
        assert {tag for tag, _ in page.tags} <= {
            "p",
            "code",
            "ul",
            "li",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
            "h1",
        }


@pytest.mark.parametrize("memo", [False, True])
def test_user_text_is_escaped_in_every_format(working_directory, memo):
    results = evalreport.analyze(write_escaping_study(working_directory))
    html, markdown = results.text(".html", memo), results.text(".md", memo)
    for page in (ParsedHtml(html), render_gfm(markdown)):
        assert not {"img", "marquee", "b", "em", "s"} & {tag for tag, _ in page.tags}
        assert not any("example" in attributes.get("href", "") for _, attributes in page.tags)
        assert all(escape.escape_control_characters(text).strip() in page.text for text in ESCAPING_TEST_STRINGS)
    assert not re.search("[\x00\x07\x1b\u202e]", html + markdown + repr(results))
    assert sum(tag == "script" for tag, _ in ParsedHtml(html).tags) == (0 if memo else 5)
    results.forest().save("chart.svg")
    labels = "".join(ElementTree.parse("chart.svg").getroot().itertext())
    assert "$x^2$" in labels


def test_cell_text_appears_only_with_show_option(working_directory):
    run = write_run(
        "run.csv",
        [1, 0] * 10,
        prompt=[f"secret question {index}" for index in range(20)],
        doc=["secret a", "secret b"] * 10,
    )
    for options in ({}, {"cluster": "doc"}, {"id": "prompt"}, {"metric": "prompt", "truth": "id"}):
        results = evalreport.score(run, **options)
        assert "secret" not in results.text(".html") + results.text(".md") + results.to_json() + repr(results)
    assert "secret question 19" in evalreport.score(run, show="prompt").text(".html")


def test_large_report_states_omitted_rows_and_cases():
    rng, n = np.random.default_rng(0), 60_000
    groups = [f"g{index % 400}" for index in range(n)]
    frames = [
        pd.DataFrame({"id": make_ids(n), "g": groups, "score": rng.integers(0, 2, n), "output": "<>" * 600})
        for _ in range(2)
    ]
    html = evalreport.compare(*frames, by="g", show="output").text(".html")
    assert len(html.encode()) < 3_000_000
    assert re.search(r"room for [^.]* cases", html)
    assert "Left out: 200 more rows" in html


def test_full_disk_preserves_existing_report(cli, working_directory, monkeypatch):
    run = write_run("run.csv", [1, 0])
    Path("report.md").write_text("old")
    write_bytes = Path.write_bytes

    def write_until_disk_full(path, data):
        if path.parent != working_directory.resolve():
            return write_bytes(path, data)
        write_bytes(path, data[:10])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_until_disk_full)
    cli("report", run, "-o report.md").assert_input_error("No space left")
    assert {path.name: path.read_text()[:3] for path in working_directory.iterdir()} == {
        "report.md": "old",
        "run.csv": "id,",
    }


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.9997, "0.9997"), (1.0, "1.000"), (-0.00004, "−0.00004"), (-1e-17, "0.000"), (12345.6, "12,345.600")],
)
def test_fixed_never_rounds_to_zero_or_one(value, text):
    assert fixed(value) == text


def test_number_formats_respect_landmarks_and_magnitude():
    assert fixed(-0.03002, 3, [-0.03]) == "−0.03002"
    assert (percent(0.9996), percent(0.94996), percent(0.5)) == ("99.96%", "94.996%", "50%")
    assert [choose_decimals(value) for value in (0.0003, 1, 1500)] == [6, 3, 0]


def test_interval_bar_touches_zero_only_if_interval_contains_zero():
    assert format_interval_bar(IntervalBar(-0.1, -0.2, -0.001, 0.2)).rstrip() == "───●───│"
    assert format_interval_bar(IntervalBar(-0.1, -0.2, 0.001, 0.2)).rstrip() == "───●───┼─"


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda results: pickle.loads(pickle.dumps(results))])
def test_copied_results_render_identically(larkfield, duplicate):
    copied = duplicate(larkfield)
    assert copied == larkfield
    for suffix, memo in ((".html", False), (".md", False), (".html", True)):
        assert copied.text(suffix, memo) == larkfield.text(suffix, memo)
    assert repr(copied.size_table()) == repr(larkfield.size_table())
    assert copied.explorer()._repr_html_() == larkfield.explorer()._repr_html_()


def test_text_rejects_unknown_suffix(larkfield):
    with pytest.raises(evalreport.InputError, match=r'not as "\.docx"'):
        larkfield.text(".docx")


def test_assert_ships_passes_only_for_ship_verdict(larkfield):
    with pytest.raises(AssertionError, match=r"(?s)^Do not ship.*FAIL.*-0\.112 \[-0\.194, -0\.049\].*T-65663"):
        larkfield.assert_ships()
    inconclusive, passing = (evalreport.decide([1] * size, [1] * size, limit=-0.03) for size in (40, 400))
    with pytest.raises(AssertionError, match=r"^Inconclusive"):
        inconclusive.assert_ships()
    assert (bool(larkfield), bool(inconclusive), bool(passing), passing.assert_ships()) == (False, False, True, None)
    with pytest.raises(evalreport.InputError, match="no verdict"):
        evalreport.score([1, 0]).assert_ships()


def render_all_formats(results):
    """Return the terminal, Markdown and HTML text, with whitespace and minus signs normalized."""
    outputs = repr(results), render_gfm(results.text(".md")).text, ParsedHtml(results.text(".html")).text
    return [" ".join(output.replace("−", "-").split()) for output in outputs]


def test_percent_option_changes_all_formats_except_json():
    runs, options = ([1] * 150 + [0] * 50, [1] * 120 + [0] * 80), {"limit": -0.03}
    default_results, percent_results = (
        evalreport.decide(*runs, **options, percent=percent) for percent in (False, True)
    )
    assert (
        percent_results.to_json() == default_results.to_json() == pickle.loads(pickle.dumps(percent_results)).to_json()
    )
    row = default_results.difference()
    for output in render_all_formats(percent_results):
        assert f"-15.0 points [{100 * row.low:.1f}, {100 * row.high:.1f}]" in output
        assert ("75.0%" in output, "0.750" in output) == (True, False)


def test_missing_responses_report_sensitivity_analysis_and_common_case_scores():
    old = dict(zip(make_ids(200), [0] * 20 + [1] * 180, strict=True))
    results = evalreport.compare(old, dict.fromkeys(make_ids(150), 1))
    for output in render_all_formats(results):
        assert "With missing answers counted as failures, the difference is -0.150" in output[:900]
        assert re.search(r"\+0\.133 \[[^]]*] ?0\.867 ?1\.000 ?150 of 200 scored", output)


def test_metric_without_direction_is_never_better_or_worse():
    frames = [
        pd.DataFrame({"id": make_ids(60), "topic": ["a", "b"] * 30, "length": np.arange(60) * factor})
        for factor in (1, 2)
    ]
    for output in render_all_formats(evalreport.compare(*frames, by="topic", metric="length")):
        assert "higher than" in output
        assert not re.search("better|worse", output, re.IGNORECASE)


def test_slice_table_explains_withheld_flag(larkfield):
    row = larkfield.difference(slice="difficult")
    assert (row.high < 0, row.significant) == (True, False)
    assert "withheld may be chance among so many slices" in ParsedHtml(larkfield.slice_table()._repr_html_()).text


@pytest.mark.parametrize("systems", [1, 2, 3])
def test_truncated_slice_table_keeps_worst_slices(systems):
    groups = np.repeat([f"g{index:03}" for index in range(250)], 20)
    runs = {
        f"run{index}": pd.DataFrame({"id": make_ids(5000), "group": groups, "score": 1}) for index in range(systems)
    }
    runs[f"run{systems - 1}"].loc[groups == "g249", "score"] = 0
    text = (evalreport.score if systems == 1 else evalreport.compare)(runs=runs, by="group").text(".md")
    assert re.search(r"^\| (group = )?g\d+", text, re.MULTILINE)[0].endswith("g249")
    assert "Left out: 50 more rows" in text


def test_terminal_shows_long_names_in_full():
    names = [f"{'a' * 45}{index}{'z' * 25}" for index in range(3)]
    table = repr(evalreport.compare(runs={name: [1, 0, 1] for name in names}).table("scores"))
    assert all(name in table for name in names)


def test_rendering_html_does_not_change_markdown():
    results = evalreport.compare([1, 0, 1, 1] * 9, [1, 1, 0, 1] * 9)
    before, _, after = (results.text(suffix) for suffix in (".md", ".html", ".md"))
    assert before == after


def test_trend_summary_states_change_point_and_reference_runs():
    def render_trend(*pass_counts):
        runs = {f"week{index}": [1] * count + [0] * (300 - count) for index, count in enumerate(pass_counts, 1)}
        return render_all_formats(evalreport.trend(runs=runs))

    assert all("the runs are worse since week4" in output for output in render_trend(270, 270, 270, 216, 216))
    assert all("the runs were worse in week3" in output for output in render_trend(270, 270, 200, 270, 270))
    assert all("were worse from week3 to week4" in output for output in render_trend(270, 270, 200, 200, 270, 270))
    for output in render_trend(150, 150, 150, 270, 270, 270, 240):
        assert "the runs had a rise in week4, a fall in week7, and the latest runs are better than the first" in output
    assert all("no lasting change is seen over 4 runs" in output for output in render_trend(270, 270, 270, 270))


@pytest.mark.parametrize(
    ("options", "caveat"),
    [
        ({"fixed_cases": True}, "This is about these 60 cases only"),
        ({"budget": 500}, "This uses 60 of a budget of 500 cases"),
        ({"balance": "topic"}, "ach topic weighs alike"),
    ],
)
def test_interpretation_caveats_appear_in_every_format(options, caveat):
    run = pd.DataFrame({"id": np.repeat(make_ids(60), 3), "repeat": [0, 1, 2] * 60, "topic": ["a"] * 60 + ["b"] * 120})
    runs = [run.assign(score=np.random.default_rng(seed).integers(0, 2, 180)) for seed in (0, 1)]
    decision_results = evalreport.decide(*runs, limit=-0.03, **options)
    for output in (
        *render_all_formats(decision_results),
        *render_all_formats(evalreport.compare(*runs, **options)),
        decision_results.text(".md", memo=True),
    ):
        assert caveat in output


@pytest.mark.parametrize("is_declining", [True, False])
def test_ship_verdict_reports_earlier_decline_in_trend(cli, is_declining):
    counts = (270, 270, 270, 216, 216)[:: 1 if is_declining else -1]
    files = [write_run(f"week{index}.csv", [1] * count + [0] * (300 - count)) for index, count in enumerate(counts, 1)]
    arguments = *files, "--trend --limit -0.04 --reference-run none"
    for command in (["decide", *arguments], ["report", *arguments, "-o -"], ["report", *arguments, "--memo -o -"]):
        text = " ".join(cli(*command).stdout.split())
        assert "Ship: the rule passes" in text
        warning = "score has fallen from 0.900 to 0.720 since week4. A pass rests on the last two runs only."
        assert (warning in text) == ("no rule judges" in text) == is_declining


def test_inline_interval_never_wraps_and_uses_ordinary_spaces():
    results = evalreport.decide([1, 1, 0, 1] * 20, [1, 0, 0, 1] * 20, limit=-0.03)
    for width in range(24, 80):
        lines = TerminalFormatter(width=width).format_results(results).splitlines()
        assert all(line.count("[") == line.count("]") for line in lines), width
    row = results.difference()
    interval = f"[{row.low:.3f}, {row.high:.3f}]".replace("-", "−")
    assert f'<span class="er-whole">{interval}:</span>' in results.text(".html")
    assert f"−0.250 {interval} over" in results.text(".md")
    for text in (repr(results), *map(results.text, (".html", ".md", ".json", ".tex", ".csv"))):
        assert escape.NO_BREAK_SPACE not in text


@pytest.mark.parametrize("fixed_cases", [False, True])
def test_fixed_cases_report_recommends_repeats_instead_of_cases(fixed_cases):
    attempts = np.random.default_rng(0).integers(0, 2, (2, 40, 3)).tolist()
    runs = [dict(zip(make_ids(40), run, strict=True)) for run in attempts]
    text = ParsedHtml(evalreport.decide(*runs, limit=-0.1, fixed_cases=fixed_cases).text(".html")).text
    assert ("More repeats" in text) == fixed_cases
    assert ("More cases" in text) == ("Resample it" in text) == (not fixed_cases)


@pytest.mark.parametrize("pilot", [(), ([1, 1, 0, 1] * 30, [1, 1, 0, 1] * 29 + [0, 1, 1, 1])])
def test_plan_renders_as_html_and_markdown(pilot):
    results = evalreport.plan(*pilot, limit=-0.03, **{} if pilot else {"baseline_rate": 0.9})
    for page in (ParsedHtml(results.text(".html")), render_gfm(results.text(".md"))):
        assert page.text.count(results.plans[0].summary) == 1
        assert f"{results.plans[0].size_needed:,} (needed)" in page.text
