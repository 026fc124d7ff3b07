"""One metric's section of a report: slices, sample sizes, confusion matrices, changed cases and repeats."""

from evalreport.numerals import format_count
from evalreport.render.document import CodeList, ItemList, PageContext, Parts, RichText, create_collapsible
from evalreport.render.sections import breakdowns, explanations
from evalreport.render.sections.registry import create_sections
from evalreport.render.sections.score_tables import build_size_table
from evalreport.schema.findings import MetricInfo


def build_metric_details(page: PageContext, info: MetricInfo) -> Parts:
    view, metric = page.view, info.name
    sections = create_sections(view)
    is_primary = info == view.primary_metric
    if not is_primary:
        yield from sections.build_metric_overview(page, metric)
    if view.get_slices(metric):
        yield from sections.build_slice_section(page, metric)
    if is_primary:
        yield from sections.build_extra_charts(page)
        yield from _build_sample_sizes(page)
    yield from _build_confusion_matrices(page, metric)
    if is_primary or page.details:
        yield from _build_changed_cases(page, info)
        yield from _build_repeats(page, metric)


def _build_sample_sizes(page: PageContext) -> Parts:
    if page.details and len(page.details.sizes) > 1 and not page.view.findings.fixed_cases:
        table = build_size_table(page.view, page.details.sizes, create_sections(page.view).is_single_pair)
        first_note, *other_notes = table.notes
        yield table._replace(notes=[f"{explanations.SAMPLE_SIZE_NOTE} {first_note}", *other_notes])


def _build_confusion_matrices(page: PageContext, metric: str) -> Parts:
    max_tables = 6 if page.details else 2
    confusions = [confusion for confusion in page.view.findings.confusions if confusion.metric == metric]
    tables = map(breakdowns.build_confusion_table, confusions[:max_tables])
    yield create_collapsible("Which labels were mistaken for which", *tables)


def _build_changed_cases(page: PageContext, info: MetricInfo) -> Parts:
    view = page.view
    sections = create_sections(view)
    better_label, worse_label = view.get_direction_labels(info.name)
    max_ids = 100 if page.details and info.scale else 10
    changes_by_pair = {
        (changes.baseline, changes.candidate): changes
        for changes in view.findings.changes
        if changes.metric == info.name
    }
    for row in view.get_differences(info.name):
        changes = changes_by_pair.get((row.baseline, row.candidate))
        if changes is None or not row.paired:
            continue
        qualifier = sections.format_pair_qualifier(row)
        lines: list[RichText] = []
        counts = []
        for label, ids, count in (
            (worse_label, changes.worse, row.worse),
            (better_label, changes.better, row.better),
            ("missing", changes.missing, row.missing),
        ):
            if ids:
                lines.append([f"{label.title()} on {info.name}{qualifier}: ", CodeList(ids[:max_ids], count)])
                counts.append(f"{count:,} {label}")
        yield create_collapsible(f"The cases that changed{qualifier}: {', '.join(counts)}", ItemList(lines))


def _build_repeats(page: PageContext, metric: str) -> Parts:
    view = page.view
    max_systems = 4 if page.details else 2
    repeats = [row for row in view.findings.repeats if row.metric == metric][-max_systems:]
    advice_rows = [advice for advice in view.findings.sampling_advice if advice.metric == metric]
    if not (repeats or advice_rows):
        return
    title = "Noise between repeats"
    if repeats:
        title += f": the score varies on up to {format_count(max(row.unstable for row in repeats), 'case')}"
    lines = [line for row in repeats for line in explanations.describe_repeats(view, row, is_brief=not page.details)]
    yield create_collapsible(
        title,
        ItemList([*map(explanations.describe_sampling_advice, advice_rows), *lines]),
        breakdowns.build_repeat_table(view, repeats) if page.details and repeats else None,
    )
