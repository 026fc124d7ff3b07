"""The chart builders, by the `kind` that `Results.chart` accepts."""

from collections.abc import Callable

from evalreport.render.charts.budget import build_budget_chart
from evalreport.render.charts.chart import Chart
from evalreport.render.charts.cost import build_cost_chart
from evalreport.render.charts.discovery import build_discovery_chart
from evalreport.render.charts.forest import build_forest_plot, build_ranked_chart
from evalreport.render.charts.overview import build_pair_overview, build_score_overview
from evalreport.render.charts.ties import build_ties_chart
from evalreport.render.charts.trend import build_trend_chart
from evalreport.render.view import FindingsView

# Keyed by the kind of study. Other kinds have no overview.
_OVERVIEW_BUILDERS = {"score": build_score_overview, "compare": build_pair_overview}


def build_overview_chart(view: FindingsView) -> Chart | None:
    build_chart = _OVERVIEW_BUILDERS.get(view.findings.kind)
    return build_chart(view) if build_chart else None


CHART_BUILDERS: dict[str, Callable[[FindingsView, str], Chart | None]] = {
    "overview": lambda view, _: build_overview_chart(view),
    "forest": build_forest_plot,
    "slices": lambda view, metric: build_forest_plot(view, metric, include_scores=False),
    "discovered_slices": build_discovery_chart,
    "ranked": build_ranked_chart,
    "trend": build_trend_chart,
    "ties": build_ties_chart,
    "cost": lambda view, _: build_cost_chart(view),
    "budget": lambda view, _: build_budget_chart(view),
}
"""Each takes the view and a metric name, and returns None if the study has no data for that chart."""
