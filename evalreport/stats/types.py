"""Array aliases, default parameters, and the input and result types shared by the numerical routines."""

from collections.abc import Callable
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalreport.schema.messages import Message

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Counts = NDArray[np.signedinteger[Any]]
type Bools = NDArray[np.bool_]
type Scale = tuple[float, float]
"""The minimum and maximum possible value."""

SEED = 2026
RESAMPLES = 2000
POWER = 0.8


class Interval(NamedTuple):
    """A point estimate with its confidence limits."""

    estimate: float
    low: float = -inf
    high: float = inf
    standard_error: float = nan
    p_value: float = nan
    """Two-sided, against zero. NaN unless the estimate is a difference."""
    caveat: Message | str = ""
    """Why a confidence limit could not be estimated."""


class Sample(NamedTuple):
    """One value per case, for estimating a mean. `None` means equal weights, or no clusters."""

    values: Floats
    weights: Floats | None = None
    clusters: Ints | None = None


class Observations(NamedTuple):
    """One system's responses, for a statistic that is not a mean.

    Class labels are integer codes from 0. `units` holds each row's sampling unit: rows in one unit are dependent,
    and two systems are paired by unit. If `units` is None, rows are independent and are paired by index.
    """

    values: Floats
    truth: Floats | None = None
    weights: Floats | None = None
    units: Ints | None = None


def select_rows[Columns: tuple[Any, ...]](columns: Columns, rows: Bools | Ints) -> Columns:
    """Return a copy of a named tuple of arrays, with each array indexed by `rows`."""
    tuple_type: Callable[..., Columns] = type(columns)
    return tuple_type(*(None if column is None else column[rows] for column in columns))
