"""Chart axes: their ranges, tick values and tick labels."""

from collections.abc import Iterable, Sequence
from math import ceil, floor, inf, log10
from typing import NamedTuple

from evalreport.numerals import fixed, format_number
from evalreport.render.charts.text_layout import SMALL_FONT_SIZE, measure_max_width

_ZERO_TOLERANCE = 1e-15
_ROUNDING_TOLERANCE = 1e-9
_MAX_TICK_COUNT = 8
_MIN_VERTICAL_TICK_SPACING = 34


class Tick(NamedTuple):
    value: float
    label: str


class Axis(NamedTuple):
    low: float
    high: float
    ticks: Sequence[Tick] = ()
    is_log: bool = False

    def normalize(self, value: float) -> float:
        """Return the position of `value` along the axis: 0 at `low`, 1 at `high`."""
        if self.is_log:
            return log10(value / self.low) / log10(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def clip(self, value: float) -> float:
        return min(max(value, self.low), self.high)


class Notation(NamedTuple):
    """The number format of ticks and limits: `(value - origin) * factor`, followed by `suffix`."""

    factor: float = 1
    suffix: str = ""
    origin: float = 0

    def format_value(self, value: float, step: float | None = None) -> str:
        """Return `value` as text. The tick spacing `step`, if given, fixes the number of decimals."""
        scaled_value = (value - self.origin) * self.factor
        if step and scaled_value:
            decimals = max(0, -floor(log10(step * self.factor) + _ROUNDING_TOLERANCE))
            text = fixed(scaled_value, decimals, ())
        else:
            text = format_number(scaled_value)
        sign = "+" if self.origin and scaled_value > 0 else ""
        return sign + text + self.suffix


DECIMAL = Notation()
PERCENT = Notation(100, "%")
PERCENTAGE_POINTS = Notation(100, " pts")
RATIO = Notation(100, "%", origin=1)


def compute_bounds(values: Iterable[float | None], margin: float = 0.07) -> tuple[float, float]:
    """Return the range of the non-null values, padded on each side by the fraction `margin`. It is never empty."""
    numbers = [value for value in values if value is not None] or [0.0]
    low, high = min(numbers), max(numbers)
    if high - low > max(_ROUNDING_TOLERANCE * abs(high), _ZERO_TOLERANCE):
        padding = (high - low) * margin
    elif abs(high) > _ZERO_TOLERANCE:
        padding = abs(high) * 0.1
    else:
        padding = 0.1
    return low - padding, high + padding


def build_linear_axis(
    bounds: tuple[float, float],
    length: float,
    notation: Notation = DECIMAL,
    tick_range: tuple[float, float] | None = None,
    vertical: bool = False,
) -> Axis:
    """Return an axis over `bounds` with as many round ticks as fit in `length` pixels, all within `tick_range`."""
    low, high = bounds
    min_tick, max_tick = tick_range or (-inf, inf)
    base_step = 10.0 ** floor(log10((high - low) / 12))
    ticks: list[Tick] = []
    for factor in (1, 2, 5, 10, 20, 50, 100):
        step = base_step * factor
        first_index = ceil(max(low, min_tick) / step - _ROUNDING_TOLERANCE)
        last_index = floor(min(high, max_tick) / step + _ROUNDING_TOLERANCE)
        values = [index * step for index in range(first_index, last_index + 1)]
        if len(values) < 2 <= len(ticks):
            # A single tick shows no scale, so use the outermost ticks of the previous step.
            return Axis(low, high, [ticks[0], ticks[-1]])
        ticks = [Tick(value, notation.format_value(value, step)) for value in values]
        min_spacing = _MIN_VERTICAL_TICK_SPACING if vertical else measure_tick_labels(ticks) + 14
        if length * step / (high - low) >= min_spacing and len(ticks) <= _MAX_TICK_COUNT:
            break
    return Axis(low, high, ticks)


def build_log_axis(values: Sequence[float], length: float) -> Axis:
    """Return a logarithmic axis of `length` pixels that covers `values`, which must be positive."""
    log_low, log_high = compute_bounds(map(log10, values))
    mantissas = (1, 2, 5) if log_high - log_low < 3.2 else (1,)
    exponents = range(floor(log_low), ceil(log_high) + 1)
    candidates = [mantissa * 10.0**exponent for exponent in exponents for mantissa in mantissas]
    ticks = [Tick(value, DECIMAL.format_value(value)) for value in candidates if log_low <= log10(value) <= log_high]
    stride = ceil(len(ticks) * (measure_tick_labels(ticks) + 20) / length) or 1
    return Axis(10**log_low, 10**log_high, ticks[::stride], is_log=True)


def measure_tick_labels(ticks: Sequence[Tick]) -> float:
    """Return the width of the widest tick label, in pixels."""
    return measure_max_width([tick.label for tick in ticks], SMALL_FONT_SIZE)
