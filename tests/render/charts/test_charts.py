"""The contents and layout of charts, as inline SVG and as files."""

import re
import struct
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support import LARKFIELD_STUDY

import evalreport
from evalreport import InputError
from evalreport.render.charts import budget, cost, forest, ties, trend
from evalreport.render.charts.chart import LAYOUT_WIDTHS
from evalreport.render.charts.drawing import BLUE, ORANGE
from evalreport.render.charts.registry import build_overview_chart
from evalreport.render.charts.rows import IntervalRow, Panel
from evalreport.render.charts.text_layout import measure_text
from evalreport.render.view import FindingsView

NAMES = [f"Meta-Llama-3.1-70B-Instruct_{kind}_temp0.0_prompt_v2_2026-03-02" for kind in ("fp16", "int8", "int4")]
FAMILIES = ["meta-llama/Meta-Llama-3.1-70B-Instruct", "mistralai/Mixtral-8x7B-Instruct-v0.1", "Qwen/Qwen1.5-110B-Chat"]
MANY_NAMES = [
    f"{family}_{kind}_temp0.0_prompt_v2" for family in FAMILIES for kind in ("fp16", "int8", "int4", "awq", "gptq")
]
WEEKS = [f"nightly_eval_{day:%Y-%m-%d}_results" for day in pd.date_range("2026-01-05", periods=52, freq="7D")]


def make_runs(names):
    rng = np.random.default_rng(0)
    return {
        name: pd.DataFrame(
            {
                "id": range(300),
                "correct": rng.random(300) < 0.85 - 0.02 * index,
                "cost_usd": rng.gamma(9, size=300) * rng.lognormal(-7),
                "prompt_version": NAMES * 100,
            }
        )
        for index, name in enumerate(names)
    }


def make_leaderboard_view(names, **options):
    return FindingsView(evalreport.compare(runs=make_runs(names), metric=["correct", "cost_usd"], **options))


def make_trend_view(count, decline_index, **options):
    rng = np.random.default_rng(0)
    runs = {
        week: (rng.random(400) < (0.9 if index < decline_index else 0.72)) * 1
        for index, week in enumerate(WEEKS[:count])
    }
    return FindingsView(evalreport.trend(runs=runs, **options))


def decide_with_budget():
    rng = np.random.default_rng(0)
    before = rng.random(600) < 0.85
    return evalreport.decide(before * 1, (before ^ (rng.random(600) < 0.05)) * 1, limit=-0.03, budget=1400)


def list_texts(chart, width=1040, role=None):
    return ["".join(text.lines) for text in chart.draw(width).texts if role in (None, text.role)]


def list_shapes(chart, kind):
    return [shape for plot in chart.draw(1040).plots for shape in plot.shapes if shape.kind == kind]


@pytest.fixture(scope="module")
def larkfield():
    return evalreport.analyze(LARKFIELD_STUDY)


@pytest.fixture(scope="module")
def gallery(larkfield):
    view, pair, three, many = (
        FindingsView(larkfield),
        make_leaderboard_view(NAMES[:2], by="prompt_version"),
        make_leaderboard_view(NAMES),
        make_leaderboard_view(MANY_NAMES),
    )
    unchanged = FindingsView(evalreport.decide([1] * 20, [1] * 20, limit=-0.03))
    return {
        "overview": build_overview_chart(view),
        "forest": larkfield.forest(split="holdout"),
        "rules": forest.build_rules_chart(view, view.rules),
        "plan": larkfield.chart(kind="plan"),
        "no change at all": build_overview_chart(unchanged),
        "one case": evalreport.score([3.5]).forest(),
        "billions": evalreport.compare([4e9, 5e9, 9e9], [1e9, 2e9, 4e9]).forest(),
        "long pair": forest.build_forest_plot(pair, "cost_usd"),
        "long overview": build_overview_chart(pair),
        "three ranked": forest.build_ranked_chart(three, "correct"),
        "three costs": cost.build_cost_chart(three),
        "many ranked": forest.build_ranked_chart(many, "correct"),
        "many costs": cost.build_cost_chart(many),
        "many ties": ties.build_ties_chart(many, "correct"),
        "eight weeks": trend.build_trend_chart(make_trend_view(8, 7), "score"),
        "budget": budget.build_budget_chart(FindingsView(decide_with_budget())),
        "ratio": build_overview_chart(
            FindingsView(
                evalreport.decide(*make_runs("ab").values(), metric="cost_usd", limit="-20%", scale="unbounded")
            )
        ),
        "percent": forest.build_forest_plot(
            FindingsView(evalreport.analyze(LARKFIELD_STUDY, percent=True)), "decisions"
        ),
        "a year": trend.build_trend_chart(make_trend_view(52, 37), "score"),
    }


FIND_TEXT_PROBLEMS = """(figure) => {
    const isVisible = (element) => element.getBoundingClientRect().width > 0;
    const [svg, ...others] = [...figure.querySelectorAll("svg")].filter(isVisible);
    const canvas = svg.getBoundingClientRect(), zoom = canvas.width / svg.viewBox.baseVal.width;
    const texts = [...svg.querySelectorAll("text")].map((text) => [text, text.getBoundingClientRect()]);
    const problems = others.map(() => "two layouts are visible");
    texts.forEach(([text, box], index) => {
        const content = text.textContent;
        if (box.left < canvas.left - 2 || box.right > canvas.right + 2) problems.push(`${content} is outside`);
        if (parseFloat(getComputedStyle(text).fontSize) * zoom < 11) problems.push(`${content} is small`);
        for (const [other, otherBox] of texts.slice(index + 1)) {
            const overlapX = Math.min(box.right, otherBox.right) - Math.max(box.left, otherBox.left);
            const overlapY = Math.min(box.bottom, otherBox.bottom) - Math.max(box.top, otherBox.top);
            if (overlapX > 1 && overlapY > 3) problems.push(`${content} overlaps ${other.textContent}`);
        }
    });
    return problems;
}"""


@pytest.mark.parametrize("width", LAYOUT_WIDTHS.values())
def test_chart_text_is_not_small_clipped_or_overlapping(open_page, gallery, width):
    page, problems = open_page(), {}
    for name, chart in gallery.items():
        page.set_content(f'<div style="width: {width}px; font-family: DejaVu Sans">{chart._repr_html_()}</div>')
        if chart_problems := page.locator("figure").evaluate(FIND_TEXT_PROBLEMS):
            problems[name] = chart_problems
    assert problems == {}


@pytest.mark.parametrize("width", LAYOUT_WIDTHS.values())
def test_every_system_has_unique_label(gallery, width):
    counts = {"three ranked": 3, "three costs": 3, "many ranked": 15, "many costs": 15, "many ties": 15, "long pair": 6}
    for name, count in counts.items():
        labels = list_texts(gallery[name], width, "name")
        assert len(labels) == len(set(labels)) == count, name
        assert all(re.search("fp16|int8|int4|awq|gptq|all cases", label) for label in labels)


@pytest.mark.parametrize("width", LAYOUT_WIDTHS.values())
def test_shapes_lie_within_plot_bounds(gallery, width):
    for name, chart in gallery.items():
        for plot in chart.draw(width).plots:
            positions = [
                (plot.x_axis.normalize(x), plot.y_axis.normalize(y)) for shape in plot.shapes for x, y in shape.points
            ]
            assert -1e-9 <= np.min(positions) <= np.max(positions) <= 1 + 1e-9, name


@pytest.mark.parametrize("width", LAYOUT_WIDTHS.values())
def test_inline_svg_intervals_align_with_ticks(open_page, larkfield, width):
    page, row = open_page(), larkfield.difference()
    page.set_content(f'<div style="width: {width}px">{larkfield.forest()._repr_html_()}</div>')
    boxes = "(nodes) => nodes.map((node) => [node.textContent, node.getBoundingClientRect().toJSON()])"
    ticks = {
        text: (box["left"] + box["right"]) / 2 for text, box in page.locator("svg:visible text").evaluate_all(boxes)
    }
    limits = [ticks["0"] + limit_value * (ticks["−0.2"] - ticks["0"]) / -0.2 for limit_value in (row.low, row.high)]
    lines = page.locator(f'svg:visible path[style*="stroke:{ORANGE}"]').evaluate_all(boxes)
    assert any(np.allclose([box["left"], box["right"]], limits, atol=1) for _, box in lines)


@pytest.mark.parametrize(
    ("runs", "options"),
    [
        ([[0, 0, 0], [0, 0, 0], [0, 0, 0]], {}),
        ([[1, 0, None], [None, None, 1], [1, 1, 1]], {}),
        ([[1e-9, 3e-9], [2e-9, 1e-9]], {}),
        ([[1e18, 3e18], [2e18, 1e18]], {"scale": "unbounded"}),
        ([[5.5], [7.5]], {}),
        ([[1, 0, 1], [1, 1, 1]], {"cluster": "doc"}),
        ([[1, 1, 1], [1, 1, 1]], {"method": "percentile"}),
    ],
)
def test_sparse_or_extreme_results_fit_drawing(runs, options):
    rows = {
        f"run-{index}": [{"id": case, "score": value, "cost_usd": 0, "doc": "a"} for case, value in enumerate(run)]
        for index, run in enumerate(runs)
    }
    for call in (evalreport.score, evalreport.compare, evalreport.trend):
        view = FindingsView(call(runs=rows, metric=["score", "cost_usd"], **options))
        charts = [
            build_overview_chart(view),
            forest.build_forest_plot(view, "score"),
            forest.build_ranked_chart(view, "score"),
        ]
        for chart in filter(None, [*charts, trend.build_trend_chart(view, "score"), cost.build_cost_chart(view)]):
            for width in LAYOUT_WIDTHS.values():
                drawing = chart.draw(width).flatten()
                x_positions = [x for shape in drawing.shapes for x, _ in shape.points] + [
                    text.x for text in drawing.texts
                ]
                assert -5 <= min(x_positions) <= max(x_positions) <= width + 5


def test_wrapped_name_is_single_text_element(open_page, gallery):
    page, chart = open_page(), gallery["many ranked"]
    page.set_content(f'<div style="width: 358px">{chart._repr_html_()}</div>')
    assert page.locator("svg:visible .er-chart-name").all_text_contents() == list_texts(chart, 358, "name")
    assert page.locator("svg:visible tspan").count()


def test_narrow_layout_keeps_every_value_and_flag(larkfield, gallery):
    view, texts = FindingsView(larkfield), list_texts(gallery["overview"], LAYOUT_WIDTHS["narrow"])
    assert all(view.format_estimate_with_interval(row) in texts for row in larkfield.differences if not row.slice)
    assert {"limit −0.03", "limit 1", "limit 10", "fails", "passes", "worse", "no change"} <= set(texts)


def test_overview_draws_difference_and_limit_on_same_scale():
    results = evalreport.decide([1] * 200, [1] * 170 + [0] * 30, limit=-0.05)
    chart, row = build_overview_chart(FindingsView(results)), results.decision.rules[0]
    zero, limit = (list_shapes(chart, kind)[-1].points[0][0] for kind in ("line", "dashes"))
    limits = [(x - zero) / (limit - zero) * -0.05 for x, _ in list_shapes(chart, "segments")[-1].points]
    assert limits == pytest.approx([row.low, row.high])
    assert list_shapes(chart, "area")[0].points[0][0] < limit < zero == 0.5


def test_forest_plot_explains_withheld_flag(larkfield):
    row = larkfield.difference(slice="difficult")
    assert row.high < 0
    assert not row.significant
    assert (
        f"slice = difficult {FindingsView(larkfield).format_estimate_with_interval(row)}, may be chance"
        in larkfield.forest().description
    )


def test_change_without_direction_has_no_colour():
    before = np.random.default_rng(0).gamma(30, 40, 200)
    runs = [{"id": list(range(200)), "words": list(values)} for values in (before, before * 0.8)]
    for options, colours in (({}, set()), ({"better": "lower"}, {BLUE}), ({"better": "higher"}, {ORANGE})):
        pair, series = (
            FindingsView(call(*runs, metric="words", **options)) for call in (evalreport.compare, evalreport.trend)
        )
        charts = [
            build_overview_chart(pair),
            forest.build_forest_plot(pair, "words"),
            trend.build_trend_chart(series, "words"),
        ]
        for chart in charts:
            assert list_shapes(chart, "diamond")
            assert {colour for colour in (BLUE, ORANGE) if colour in chart.render_inline_svg()} == colours


def test_ranked_chart_shows_scores_and_rank_ranges():
    view = make_leaderboard_view(MANY_NAMES)
    chart, ranks = forest.build_ranked_chart(view, "correct"), view.get_ranks("correct")
    assert list_texts(chart, role="name") == [rank.system for rank in ranks]
    assert list_texts(chart, role="number") == [
        view.format_estimate_with_interval(row) for row in view.get_scores("correct")
    ]
    ranges = [list(map(int, re.findall(r"\d+", text))) for text in list_texts(chart) if text.startswith("rank ")]
    assert [(ranks_shown[0], ranks_shown[-1]) for ranks_shown in ranges] == [(rank.best, rank.worst) for rank in ranks]


def test_standings_chart_draws_unbounded_limit_as_arrow():
    rows = [
        IntervalRow("unbeaten", None, 1100, None, "over 1,100"),
        IntervalRow("other", 1000, 950, 1050, "1,000", rank_label="2"),
    ]
    chart = forest.build_standings_chart(Panel("Rating", rows), {"unbeaten": (1, 1), "other": (2, 2)}, "95%")
    assert [len(list_shapes(chart, kind)) for kind in ("right", "left", "dot")] == [1, 0, 1]


@pytest.mark.parametrize("width", LAYOUT_WIDTHS.values())
def test_trend_chart_labels_change_point_with_date(gallery, width):
    assert "2026-02-23" in list_texts(gallery["eight weeks"], width, "name")
    assert "2026-09-21" in list_texts(gallery["a year"], width, "name")


def test_trend_chart_draws_means_before_and_after_change_point():
    view = make_trend_view(52, 37)
    [change_point], chart = view.findings.shifts, trend.build_trend_chart(view, "score")
    mean_lines = [shape.points for shape in list_shapes(chart, "line") if shape.line_width == 5]
    levels = [y for line in mean_lines for _, y in line]
    assert levels == pytest.approx([change_point.before] * 2 + [change_point.after] * 2)
    assert mean_lines[0][1][0] == mean_lines[1][0][0] == 36.5
    assert not list_shapes(trend.build_trend_chart(make_trend_view(8, 8), "score"), "area")


def test_budget_chart_ends_with_rule_interval(gallery):
    [rule], [plot] = decide_with_budget().decision.rules, gallery["budget"].draw(700).plots
    assert list_shapes(gallery["budget"], "segments")[0].points == [(600, rule.low), (600, rule.high)]
    assert (plot.x_axis.high, list_shapes(gallery["budget"], "dashes")[0].points[0][1]) == (1400, -0.03)


def test_limits_and_ticks_use_metric_notation(gallery):
    assert "limit +20%" in list_texts(gallery["ratio"])
    assert "limit −3 pts for split = holdout" in list_texts(gallery["percent"])
    assert all(text.endswith("%") for _, text in gallery["percent"].draw(700).plots[0].x_axis.ticks)


def test_cost_chart_highlights_pareto_frontier():
    def make_run(passes, cost_usd):
        return {"id": list(range(10)), "correct": [1] * passes + [0] * (10 - passes), "cost_usd": [cost_usd] * 10}

    runs = {
        "best": make_run(9, 5.0),
        "expensive": make_run(9, 8.0),
        "cheap": make_run(5, 2.0),
        "poor": make_run(4, 3.0),
    }
    [frontier] = list_shapes(
        cost.build_cost_chart(FindingsView(evalreport.compare(runs=runs, metric=["correct", "cost_usd"]))), "diamond"
    )
    assert np.allclose(sorted(frontier.points), [(2, 0.5), (5, 0.9)])


@pytest.mark.parametrize(("width", "points"), [(3.3, 237.6), ("8.5cm", 240.94), ("468pt", 468)])
def test_saved_chart_has_requested_width_fonts_and_labels(gallery, tmp_path, width, points):
    chart = gallery["three costs"]
    for suffix in ("pdf", "png", "svg"):
        chart.save(tmp_path / f"chart.{suffix}", width=width)
    pdf, png, svg = ((tmp_path / f"chart.{suffix}").read_bytes() for suffix in ("pdf", "png", "svg"))
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == pytest.approx(points, abs=0.01)
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert struct.unpack(">I", png[16:20])[0] == pytest.approx(points / 72 * 300, abs=1)
    root = ElementTree.fromstring(svg)
    assert float(root.get("width").removesuffix("pt")) == pytest.approx(points, abs=0.01)
    assert b"src:url(data:font/woff;base64," in svg
    figure = chart.figure(width)
    for text in ("".join(root.itertext()), " ".join(text.get_text() for text in figure.texts)):
        assert all(part in text for part in ("fp16", "int8", "int4", "Meta-Llama", "95% intervals", "cost_usd"))
    assert all(7 <= text.get_fontsize() <= 9 for text in figure.texts)


@pytest.mark.parametrize("width", [0, -3, 800, "wide", "3 yards", float("nan")])
def test_save_rejects_invalid_width(gallery, tmp_path, width):
    with pytest.raises(InputError, match="2 to 40 inches"):
        gallery["rules"].save(tmp_path / "chart.pdf", width=width)
    assert not (tmp_path / "chart.pdf").exists()


def test_every_chart_converts_to_matplotlib_figure(gallery):
    for chart in gallery.values():
        figure = chart.figure()
        figure.draw_without_rendering()
        assert len(figure.axes) == len(chart.draw(700).plots)
        assert "".join(text.get_text() for text in figure.texts).startswith(chart.draw(2000).texts[0].lines[0][:8])


@pytest.mark.filterwarnings("error")
def test_missing_glyph_uses_fallback_font(tmp_path):
    evalreport.compare(runs={"model \U0001d49c": [1, 0], "other": [1, 1]}).forest().save(tmp_path / "chart.pdf")
    assert b"LastResort" not in (tmp_path / "chart.pdf").read_bytes()


def test_overview_scores_use_common_cases():
    results = evalreport.compare({"a": 1, "b": 1, "c": 0, "d": 0}, {"a": 1, "b": 0})
    assert "1.000 → 0.500" in list_texts(build_overview_chart(FindingsView(results)))


@pytest.mark.parametrize("width", LAYOUT_WIDTHS.values())
def test_null_line_does_not_cross_limit_label(width):
    for limit in (-0.005, -0.01, -0.02, -0.03, -0.05):
        view = FindingsView(evalreport.decide([1] * 50 + [0] * 10, [1] * 54 + [0] * 6, limit=limit))
        drawing = forest.build_rules_chart(view, view.rules).draw(width)
        [plot], [name] = drawing.plots, [text for text in drawing.texts if text.lines[0].startswith("limit")]
        [x, top] = next(plot.to_pixels(shape.points[0]) for shape in plot.shapes if shape.kind == "line")
        length = measure_text(name.lines[0], name.font_size)
        left = name.x - length * (name.anchor == "end")
        assert not left <= x <= left + length or top > name.y + name.font_size / 2


def test_zero_width_bootstrap_interval_is_shown_as_counts():
    results = evalreport.compare([1] * 20, [1] * 20, method="percentile", resamples=100)
    assert list_texts(results.forest(), role="number") == ["1.000 (20 of 20)"] * 2 + ["0.000 (no spread)"]
    assert "the failure rate could still be 15%" in repr(results.forest())
