"""The power analysis chart: the minimum detectable effect against the sample size."""

from evalreport.numerals import fixed, percent
from evalreport.render.charts.axis import build_linear_axis, build_log_axis
from evalreport.render.charts.chart import LAYOUT_WIDTHS, Chart
from evalreport.render.charts.drawing import BLUE, ORANGE, Drawing, LegendEntry
from evalreport.schema.findings import Plan

_PLOT_HEIGHT = 190


def build_plan_chart(plan: Plan) -> Chart | None:
    """Return the chart, or None if fewer than two sample sizes have a minimum detectable effect."""
    factor = 100 if plan.in_points else 1
    points = [(row.cases, factor * row.smallest_difference) for row in plan.sizes if row.smallest_difference]
    if len(points) < 2:
        return None
    distance_to_limit = 0.0
    if plan.size_needed and plan.limit is not None:
        distance_to_limit = factor * abs(plan.assumed - plan.limit)

    def populate_drawing(drawing: Drawing) -> None:
        unit_suffix = ", in points" if plan.in_points else ""
        drawing.add_title(f"{plan.metric}: the smallest difference that a size can settle{unit_suffix}")
        max_value = max(distance_to_limit, *(effect for _, effect in points))
        y_axis = build_linear_axis((0, 1.15 * max_value), _PLOT_HEIGHT, vertical=True)
        box = drawing.compute_plot_box(y_axis, _PLOT_HEIGHT)
        x_axis = build_log_axis([size for size, _ in points], box.width)
        plot = drawing.add_plot(box, x_axis, y_axis, x_label=f"{plan.unit}s")
        plot.add_shape("line", points, BLUE, line_width=2)
        plot.add_shape("dot", points, BLUE)
        plot.add_obstacle(points, padding=1)
        legend = [LegendEntry("line", BLUE, f"passes {percent(plan.power)} of the time")]
        if distance_to_limit:
            plot.add_reference_line(distance_to_limit, ORANGE)
            legend.append(LegendEntry("dashes", ORANGE, "the distance from the limit now"))
        size_names = {plan.pilot_size: "pilot", plan.size_needed: "needed"}
        for size, effect in points:
            if size in size_names:
                plot.add_shape("diamond", [(size, effect)])
                if label := plot.allocate_label((size, effect), [f"{size_names[size]}: {size:,}"]):
                    drawing.texts.append(label)
        drawing.add_legend(legend)

    (first_size, first_effect), (last_size, last_effect) = points[0], points[-1]
    description = (
        f"The smallest difference that passes {percent(plan.power)} of the time falls from "
        f"{fixed(first_effect, plan.decimals)} at {first_size:,} {plan.unit}s "
        f"to {fixed(last_effect, plan.decimals)} at {last_size:,}."
    )
    if distance_to_limit:
        description += (
            f" The dashed line is the distance from the limit now, {fixed(distance_to_limit, plan.decimals)}."
        )
    return Chart(description, populate_drawing, LAYOUT_WIDTHS["medium"])
