"""Says how sure an evaluation result is."""

# Lazy, so that `--help` and `evalreport.bootstrap` do not import Polars.
from evalreport.utils.errors import InputError
from evalreport.utils.version import VERSION
lazy from evalreport.api import analyze, compare, decide, next_cases, plan, rank, score, trend
lazy from evalreport.results import Results

__all__ = ["InputError", "Results", "analyze", "compare", "decide", "next_cases", "plan", "rank", "score", "trend"]
__version__ = VERSION
