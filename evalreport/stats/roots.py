"""Root finding for increasing functions."""

from collections.abc import Callable

_MAX_ITERATIONS = 200


def find_root(function: Callable[[float], tuple[float, float]], low: float, high: float, start: float) -> float:
    """Return the root in (low, high), by Newton's method with bisection whenever a step would leave the bracket.

    `function` is increasing, and returns its value and its derivative.
    """
    x = start if low < start < high else (low + high) / 2
    for _ in range(_MAX_ITERATIONS):
        value, derivative = function(x)
        if value > 0:
            high = x
        else:
            low = x
        step = value / derivative if derivative > 0 else high - low
        if abs(step) <= 1e-13 * abs(x) or high - low <= 1e-15 * abs(x):
            break
        x = x - step if low < x - step < high else (low + high) / 2
    return x
