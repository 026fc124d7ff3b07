"""Measures and draws fixed-width text, for the terminal and for Markdown code blocks."""

lazy from wcwidth import wcswidth

from evalreport.render.table import IntervalBar

BAR_HALF_WIDTH = 7


def measure_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies. It must have no control characters."""
    # ASCII text avoids the import of wcwidth's Unicode tables.
    return len(text) if text.isascii() else wcswidth(text)


def format_interval_bar(bar: IntervalBar | None, half_width: int = BAR_HALF_WIDTH) -> str:
    """Return the interval drawn in `2 * half_width + 1` characters. It crosses the centre only if it contains 0."""
    characters = [" "] * (2 * half_width + 1)
    if bar is None or bar.estimate is None:
        return "".join(characters)

    def get_index(value: float) -> int:
        if abs(value) < 1e-12 * bar.axis_limit:
            return half_width
        offset = min(half_width, max(1, round(abs(value) / bar.axis_limit * half_width)))
        return half_width + offset if value > 0 else half_width - offset

    if bar.low is not None or bar.high is not None:
        low = -bar.axis_limit if bar.low is None else bar.low
        high = bar.axis_limit if bar.high is None else bar.high
        for index in range(get_index(low), get_index(high) + 1):
            characters[index] = "─"
    if bar.rule_limit:
        characters[get_index(bar.rule_limit)] = "┊"
    characters[half_width] = "│" if characters[half_width] == " " else "┼"
    characters[get_index(bar.estimate)] = "●"
    return "".join(characters)
