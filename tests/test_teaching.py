import re

import numpy as np
import pytest
from matplotlib.colors import to_hex

import evalreport
from evalreport import InputError, teaching
from evalreport.bootstrap import bootstrap_mean
from evalreport.render.charts.drawing import GREY, ORANGE, TEXT_COLOUR

FIVE_SCORES = [1, 1, 0, 1, 1]
MARKUP_TEXT = "<b>$x$ & {{y}}"


def list_texts(chart):
    return [text.get_text() for text in chart.figure().texts]


def list_bars(chart):
    [axes] = chart.figure().axes
    return [(bar.vertices[:4, 0].mean(), bar.vertices[:, 1].max()) for bar in axes.collections[0].get_paths()]


def test_resample_diagram_shows_first_resamples():
    chart = teaching.resample_diagram(FIVE_SCORES)
    assert "EAADB (1.0), CABDB (0.8), EDDED (1.0), AEDAB (1.0)" in chart.description
    letters = "".join(text for text in list_texts(chart) if text in set("ABCDE"))
    assert letters == "ABCDE" + "EAADB" + "CABDB" + "EDDED" + "AEDAB"


def test_resample_diagram_matches_bootstrap_for_unsorted_ids():
    values = {"z": 8, "m": 1, "a": 0, "q": 3}
    means = bootstrap_mean(values, seed=7).resampled[:3]
    description = teaching.resample_diagram(values, resamples=3, seed=7).description.partition("their means: ")[2]
    for resample_text, mean in zip(description.rstrip(".").split(", "), means, strict=True):
        case_ids, mean_text = resample_text.split()
        assert np.mean([values[case] for case in case_ids]) == mean == float(mean_text.strip("()"))


def test_resample_diagram_replaces_long_ids_with_letters():
    chart = teaching.resample_diagram({"ticket-2": 0, "ticket-1": 1})
    assert "A (ticket-1) = 1, B (ticket-2) = 0" in chart.description


def test_histogram_counts_each_distinct_mean():
    chart = teaching.resample_histogram(FIVE_SCORES)
    assert np.allclose(list_bars(chart), [(0.2, 10), (0.4, 101), (0.6, 411), (0.8, 825), (1.0, 653)])
    assert "0.2: 10; 0.4: 101; 0.6: 411; 0.8: 825; 1.0: 653" in chart.description
    assert "middle 95%: [0.400, 1.000]" in chart.description


@pytest.mark.parametrize(
    "values",
    [
        FIVE_SCORES * 20,
        FIVE_SCORES * 1000,
        np.random.default_rng(1).lognormal(size=40) * 1e4,
        [0.1, 0.8, 0.4],
        [1e-7, 3e-7],
        [5],
    ],
)
def test_histogram_includes_every_resample_and_marks_interval(values):
    chart, bootstrap = teaching.resample_histogram(values, 500, 3, 0.9), bootstrap_mean(values, 500, 3, 0.9)
    centres, counts = np.transpose(list_bars(chart))
    assert counts.sum() == 500
    assert len(counts) <= teaching.MAX_BARS
    assert np.average(centres, weights=counts) == pytest.approx(bootstrap.resampled.mean(), rel=0.01)
    bracket = chart.figure().axes[0].lines[0].get_xdata()
    assert (bracket[0], bracket[-1]) == (bootstrap.low, bootstrap.high)


def test_histogram_warns_when_resamples_have_no_spread():
    assert "not certainty" in teaching.resample_histogram([1] * 20).description


def test_interval_chart_accepts_results_bootstraps_and_numbers():
    rows = {"score": evalreport.score(FIVE_SCORES).score(), "bootstrap": bootstrap_mean(FIVE_SCORES), "truth": 0.7}
    expected_text = "score 0.800 [0.376, 0.964]; bootstrap 0.800 [0.400, 1.000]; truth 0.700"
    assert expected_text in teaching.interval_chart("Pass rate", rows).description


def test_interval_chart_states_only_known_confidence_levels():
    narrow, default = bootstrap_mean(FIVE_SCORES, level=0.8), bootstrap_mean(FIVE_SCORES)
    row = evalreport.score(FIVE_SCORES, level=0.8).score()

    def find_levels(rows, **options):
        chart = teaching.interval_chart("Rate", rows, **options)
        return set(re.findall(r"\d+%", " ".join([chart.description, *list_texts(chart)])))

    assert find_levels({"a": narrow, "truth": 0.7}) == find_levels({"a": row}, level=0.8) == {"80%"}
    assert find_levels({"a": narrow, "b": default}) == {"80%", "95%"}
    assert find_levels({"a": row}) == set()


def test_score_interval_matches_reported_interval():
    rng = np.random.default_rng(0)
    before, after, clusters = rng.random(60), rng.integers(2, size=60), np.arange(60) // 3
    runs = [{"id": list(range(60)), "score": scores.tolist(), "doc": clusters.tolist()} for scores in (before, after)]
    single = evalreport.score(runs[1], level=0.9).score()
    paired = evalreport.compare(*runs, cluster="doc", scale=(0, 1)).difference()
    assert teaching.score_interval(after, level=0.9) == pytest.approx((single.low, single.high))
    assert teaching.score_interval(before, after, clusters=clusters) == pytest.approx((paired.low, paired.high))


def test_coverage_chart_highlights_intervals_that_miss():
    chart = teaching.coverage_chart({"narrow": [(0.1, 0.4), (0.4, 0.5), (0.6, 0.9)]}, truth=0.5)
    assert "narrow: 2 of 3 miss" in chart.description
    segments = {
        to_hex(lines.get_color()[0]): [tuple(segment[:, 1]) for segment in lines.get_segments()]
        for lines in chart.figure().axes[0].collections
    }
    assert segments == {GREY: [(0.4, 0.5)], ORANGE: [(0.1, 0.4), (0.6, 0.9)]}


def test_line_chart_draws_and_describes_series():
    chart = teaching.line_chart("Power", [10, 20], {"score": [0.25, 0.5]}, target=0.8)
    assert "score: 25.0% at 10, 50.0% at 20" in chart.description
    assert {tuple(line.get_ydata()) for line in chart.figure().axes[0].lines} > {(0.25, 0.5), (0.8, 0.8)}


def test_table_renders_as_text_and_html_with_interval():
    block = teaching.table(
        "Rates", ["Name", "Rate"], [[MARKUP_TEXT, teaching.with_interval(bootstrap_mean(FIVE_SCORES))]]
    )
    assert f"{MARKUP_TEXT}  0.800 [0.400, 1.000]" in repr(block)
    assert '0.800 <small class="er-whole">[0.400, 1.000]</small>' in block._repr_html_()
    assert "<b>" not in block._repr_html_()


def test_with_interval_states_when_interval_is_missing():
    rows = [{"id": case, "article": "one", "passed": case % 2} for case in range(4)]
    assert teaching.with_interval(evalreport.score(rows, cluster="article").score()) == "0.500 (no interval)"


@pytest.mark.parametrize(
    "chart",
    [
        teaching.resample_diagram({MARKUP_TEXT: 1, "<b>": 0}),
        teaching.resample_histogram(FIVE_SCORES),
        teaching.interval_chart(MARKUP_TEXT, {MARKUP_TEXT: 0.5}),
        teaching.coverage_chart({MARKUP_TEXT: [(0, 1)]}, 0.5),
        teaching.line_chart(MARKUP_TEXT, [1, 2], {MARKUP_TEXT: [0, 1]}, 0.5, MARKUP_TEXT),
    ],
    ids=["diagram", "histogram", "intervals", "coverage", "lines"],
)
def test_inline_svg_inherits_text_colour_and_escapes_text(chart):
    svg = chart.render_inline_svg()
    assert "currentColor" in svg
    assert not any(fragment in svg for fragment in (TEXT_COLOUR, "#000000", "#ffffff", "<b>"))
    assert svg == chart.render_inline_svg()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: teaching.resample_diagram([1] * 11), "values has 11 cases; the diagram shows at most 10"),
        (lambda: teaching.resample_diagram(FIVE_SCORES, resamples=0), "resamples is 0; it must be from 1 to 12"),
        (lambda: teaching.resample_diagram([]), "at least one case"),
        (lambda: teaching.resample_histogram([1, None]), "is missing"),
        (lambda: teaching.interval_chart("Empty", {}), "at least one row"),
        (lambda: teaching.coverage_chart({"none": []}, 0.5), "at least one interval"),
        (lambda: teaching.line_chart("Short", [1, 2], {"one": [0.5]}), "one share for each size"),
        (lambda: teaching.score_interval([0, 2]), "values from 0 to 1"),
        (lambda: teaching.table("Ragged", ["a", "b"], [[1]]), "needs 2 cells"),
    ],
)
def test_invalid_input_raises_descriptive_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
