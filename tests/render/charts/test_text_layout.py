import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

from evalreport.render.charts.text_layout import (
    FONT_FAMILY,
    abbreviate_names,
    measure_max_width,
    measure_text,
    wrap_text,
)
from evalreport.render.escape import escape_control_characters

NAME_PARTS = st.text("ab1._- …", max_size=6)


@given(st.text(max_size=200), st.integers(90, 400))
def test_wrap_text_preserves_text_and_respects_max_width(text, max_width):
    lines = wrap_text(text, max_width)
    assert "".join(lines) == escape_control_characters(text)
    assert measure_max_width(lines) <= max_width + 0.01


@given(st.lists(NAME_PARTS, min_size=2, max_size=6, unique=True), NAME_PARTS, NAME_PARTS, st.sampled_from([1, 20, 200]))
def test_abbreviated_names_are_unique(infixes, prefix, suffix, repeat_count):
    names = [f"{prefix * repeat_count}{infix}{suffix * repeat_count}" for infix in infixes]
    assert len(set(abbreviate_names(names, 40)[0].values())) == len(names)


def test_abbreviation_removes_common_tokens_only_when_names_overflow():
    names = ["nightly_2026-03-02_results", "nightly_2026-03-09_results"]
    assert abbreviate_names(names, 400) == ({name: name for name in names}, "")
    labels, note = abbreviate_names(names, 100)
    assert list(labels.values()) == ["…2026-03-02…", "…2026-03-09…"]
    assert note == "Every name starts with “nightly_” and ends with “_results”."


@pytest.mark.parametrize("bold", [False, True])
def test_measure_text_matches_matplotlib_text_layout(bold):
    text = "Minimum −0.112 [−0.194, −0.049]"
    font = FontProperties(family=[FONT_FAMILY], weight="bold" if bold else "normal", size=13)
    expected_width, _, _ = TextToPath().get_text_width_height_descent(text, font, ismath=False)
    assert measure_text(text, 13, bold) == pytest.approx(expected_width, rel=0.02)
