"""The sections of a study that scores each system separately."""

from evalreport.render.sections.base import StudySections


class ScoreSections(StudySections):
    """Uses every default: a table of scores, with no differences or ranks."""
