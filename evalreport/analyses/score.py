"""The score of each system, with no comparisons."""

from evalreport.analyses.base import Purpose, RunAnalysis
from evalreport.study.model import Study


class ScoreAnalysis(RunAnalysis):
    kind = "score"
    min_system_count = 1

    @classmethod
    def applies_to(cls, study: Study, purpose: Purpose, system_count: int) -> bool:
        return purpose == "score" or system_count == 1
