"""Maps each kind of study to the class that builds its sections."""

from evalreport.render.sections.base import StudySections
from evalreport.render.sections.comparison import ComparisonSections
from evalreport.render.sections.leaderboard import LeaderboardSections
from evalreport.render.sections.plan import PlanSections
from evalreport.render.sections.score import ScoreSections
from evalreport.render.sections.trend import TrendSections
from evalreport.render.sections.votes import VoteSections
from evalreport.render.view import FindingsView

SECTIONS_BY_KIND: dict[str, type[StudySections]] = {
    "score": ScoreSections,
    "compare": ComparisonSections,
    "leaderboard": LeaderboardSections,
    "trend": TrendSections,
    "plan": PlanSections,
    "ratings": VoteSections,
}


def create_sections(view: FindingsView) -> StudySections:
    """Return the section builder for `view.findings.kind`."""
    return SECTIONS_BY_KIND[view.findings.kind](view)
