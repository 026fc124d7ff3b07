"""The kinds of study. To add one, derive a class from one in `base.py` and list it here.

The first class whose `applies_to` returns true is selected.
"""

from evalreport.analyses.base import Purpose, RunAnalysis, StandaloneAnalysis
from evalreport.analyses.compare import ComparisonAnalysis
from evalreport.analyses.leaderboard import LeaderboardAnalysis
from evalreport.analyses.ratings import RatingsAnalysis
from evalreport.analyses.score import ScoreAnalysis
from evalreport.analyses.trend import TrendAnalysis
from evalreport.study.model import Study

STANDALONE_ANALYSES: tuple[type[StandaloneAnalysis], ...] = (RatingsAnalysis,)
RUN_ANALYSES: tuple[type[RunAnalysis], ...] = (TrendAnalysis, LeaderboardAnalysis, ComparisonAnalysis, ScoreAnalysis)


def find_standalone_analysis(study: Study, purpose: Purpose) -> type[StandaloneAnalysis] | None:
    return next((analysis for analysis in STANDALONE_ANALYSES if analysis.applies_to(study, purpose)), None)


def select_run_analysis(study: Study, purpose: Purpose, system_count: int) -> type[RunAnalysis]:
    return next(analysis for analysis in RUN_ANALYSES if analysis.applies_to(study, purpose, system_count))
