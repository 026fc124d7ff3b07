"""The sections of a power analysis, which shows sample sizes and not the pilot's scores."""

from typing import override

from evalreport.render.document import PageContext
from evalreport.render.sections.base import DetailsLoader, StudySections
from evalreport.render.sections.rule_tables import build_plan_table
from evalreport.render.table import Table


class PlanSections(StudySections):
    default_chart = "plan"
    needs_details = False

    @override
    def should_show_scores(self, page: PageContext) -> bool:
        return False

    @override
    def build_default_tables(self) -> list[Table]:
        return [build_plan_table(plan) for plan in self.findings.plans]

    @override
    def build_named_tables(self, name: str, load_details: DetailsLoader) -> list[Table]:
        return self.build_default_tables()
