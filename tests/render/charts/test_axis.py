from hypothesis import given
from hypothesis import strategies as st

from evalreport.render.charts.axis import PERCENT, RATIO, build_linear_axis, compute_bounds


@given(st.floats(-1e12, 1e12), st.floats(0, 1e12), st.integers(100, 900))
def test_ticks_are_distinct_and_within_axis(low, value_range, length):
    axis = build_linear_axis(compute_bounds([low, low + value_range]), length)
    assert all(-1e-6 <= axis.normalize(value) <= 1 + 1e-6 for value, _ in axis.ticks)
    assert len({text for _, text in axis.ticks}) == len(axis.ticks) >= 2


def test_tick_labels_use_notation_and_respect_tick_range():
    assert [text for _, text in build_linear_axis((0.88, 1.06), 200, PERCENT, (0, 1)).ticks] == ["90%", "95%", "100%"]
    assert (RATIO.format_value(1.2), RATIO.format_value(0.9)) == ("+20%", "−10%")
