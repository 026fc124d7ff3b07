"""`Results`: the findings, with methods to query, display and save them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Final, Self

from msgspec import UNSET
from msgspec.structs import asdict, replace

from evalreport.analyses import case_list, details
from evalreport.analyses.pipeline import AnalyzedStudy
from evalreport.numerals import format_filter
from evalreport.preprocessing.unpaired import make_unpaired_error
from evalreport.render.document import PageContext
from evalreport.render.formats.terminal import TerminalFormatter
from evalreport.render.messages import format_messages
from evalreport.render.sections import breakdowns, case_table, explanations, report, score_tables, summaries
from evalreport.render.sections.base import StudySections
from evalreport.render.sections.difference_tables import is_unpaired_comparison
from evalreport.render.sections.registry import create_sections
from evalreport.render.table import Table
from evalreport.render.view import FindingsView, resolve_metric_name
from evalreport.schema.details import Details
from evalreport.schema.discovery import Discovery
from evalreport.schema.findings import Difference, Findings, Score
from evalreport.schema.ratings import Rating
from evalreport.utils import progress
from evalreport.utils.errors import InputError, format_list, quote_value
from evalreport.utils.names import to_cell_text
lazy from evalreport.analyses.raw_ids import restore_raw_ids
lazy from evalreport.render import blocks, exports
lazy from evalreport.render.blocks import Block, wrap_for_notebook
lazy from evalreport.render.charts.chart import Chart
lazy from evalreport.render.charts.forest import build_forest_plot
lazy from evalreport.render.exports import TABLE_ONLY_SUFFIXES, Tables
lazy from evalreport.render.formats.html import render_parts
lazy from evalreport.render.formats.junit import render_junit
lazy from evalreport.render.pages import render_memo, render_report
lazy from evalreport.render.sections import widgets
lazy from evalreport.utils.files import reject_input_overwrite, write_atomically

REPORT_SUFFIXES = (".html", ".htm", ".md", ".json", ".xml")


@dataclass
class _Origin:
    """The state of `Results` that is not in its fields."""

    findings: Findings
    """The findings before their messages were formatted."""
    inputs: Sequence[Path] = ()
    """The files that saving must not overwrite."""
    details: Details | None = None
    analysis: AnalyzedStudy | None = None


class Results(Findings[str], frozen=True, kw_only=True):
    """Its fields are the keys of the JSON. Where a method takes `metric`, the default is the first."""

    @classmethod
    def from_analysis(
        cls, source: AnalyzedStudy | Findings, inputs: Sequence[Path] = (), cached_details: Details | None = None
    ) -> Self:
        if isinstance(source, AnalyzedStudy):
            read_paths = [file for table in source.dataset.table.tables for file in table.paths]
            origin = _Origin(source.findings, [*inputs, *read_paths], cached_details, source)
        else:
            origin = _Origin(source, inputs, cached_details)
        results = cls(**asdict(format_messages(origin.findings)))
        vars(results)["_origin"] = origin
        return results

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the computed details instead of the analysis, which holds the input tables."""
        origin = self._origin
        arguments = origin.findings, origin.inputs, self.details() if origin.analysis else origin.details
        return self.from_analysis, arguments, self._full_discovery

    def __setstate__(self, discovery: Discovery) -> None:
        vars(self)["_full_discovery"] = discovery

    def __copy__(self) -> Self:
        return self

    def __bool__(self) -> bool:
        """Return False for a verdict other than ship, so that `assert results` cannot pass by mistake."""
        return self.decision is None or self.decision.verdict == "ship"

    def __repr__(self) -> str:
        return self.format_terminal(TerminalFormatter())

    def format_terminal(self, formatter: TerminalFormatter, verdict_only: bool = False, raw_ids: bool = False) -> str:
        """Return the brief report. Its slice discovery also covers the columns that the study does not publish.

        With `raw_ids` no id is hashed, so the text is only for a person's own terminal.
        """
        origin, discovery = self._origin, self._full_discovery
        findings: Findings = self
        if raw_ids and origin.analysis:
            findings = format_messages(restore_raw_ids(origin.findings, origin.analysis.dataset))
        return formatter.format_results(replace(findings, **asdict(discovery)) if discovery else findings, verdict_only)

    @cached_property
    def _full_discovery(self) -> Discovery | None:
        analysis = self._origin.analysis
        return analysis.discovery.search_all_columns() if analysis else None

    def _repr_html_(self) -> str:
        return wrap_for_notebook(
            render_parts(report.build_report(PageContext(FindingsView(self), show_charts=True)), depth=4)
        )

    def to_json(self) -> str:
        """Return the JSON document, which does not depend on `percent`."""
        return Findings.to_json(
            format_messages(replace(self._origin.findings, percent=UNSET)) if self.percent else self
        )

    def assert_ships(self) -> None:
        """Raise `AssertionError` with the rules' outcomes, unless the verdict is ship."""
        __tracebackhide__ = True
        if self.decision is None:
            raise InputError("these results have no verdict; give limit= or rules=")
        if not self:
            page = PageContext(FindingsView(self))
            raise AssertionError(
                TerminalFormatter().format_parts(
                    [*report.build_verdict_section(page), *report.build_rules_section(page)]
                )
            )

    def score(self, system: str | None = None, metric: str | None = None, **slice: object) -> Score:
        """Return one row of `scores`, such as `results.score("baseline", split="holdout")`."""
        return self._find_row(self.scores, slice, metric=resolve_metric_name(self, metric), system=system)

    def difference(
        self, metric: str | None = None, candidate: str | None = None, baseline: str | None = None, **slice: object
    ) -> Difference:
        """Return one row of `differences`."""
        return self._find_row(
            self.differences, slice, metric=resolve_metric_name(self, metric), candidate=candidate, baseline=baseline
        )

    def values(self, system: str | None = None, metric: str | None = None) -> dict[str, float]:
        """Return one system's score on each case, by id."""
        row = self.score(system, metric)
        return details.get_case_values(self._analysis, row.system, row.metric)

    def rating(self, system: str, **slice: object) -> Rating:
        """Return one row of `ratings`."""
        return self._find_row(self.ratings, slice, system=system)

    def table(self, name: str | None = None) -> Tables:
        """Return the overall rules, scores and differences, or every table called `name`, such as "slices"."""
        sections = self._create_sections()
        if not name:
            return self._annotate_tables(*sections.build_default_tables())
        if name == "cases":
            return self._annotate_tables(
                case_table.build_case_table(sections.view, case_list.build_case_table(self._analysis))
            )
        candidates = sections.build_named_tables(name, lambda: self.details(widgets=False))
        return self._annotate_tables(*exports.select_tables(candidates, name))

    def slice_table(self, metric: str | None = None) -> Tables:
        if not self.by:
            raise InputError("these results have no slices; name a column with by=")
        return self._annotate_tables(*self._create_sections().build_slice_tables(metric))

    def size_table(self, metric: str | None = None) -> Tables:
        """Return the intervals on an eighth, a quarter and half of the cases, and on all."""
        self._require_paired_runs("a size table")
        name = resolve_metric_name(self, metric)
        use_cached = self._origin.analysis is None and name == self.metrics[0].name
        if not (rows := self.details().sizes if use_cached else details.compute_size_rows(self._analysis, name)):
            raise InputError("too few cases to show the interval against size")
        sections = self._create_sections()
        rows = [format_messages(row) for row in rows]
        return self._annotate_tables(score_tables.build_size_table(sections.view, rows, sections.is_single_pair))

    def confusion_table(self, metric: str | None = None) -> Tables:
        name = resolve_metric_name(self, metric)
        confusion_tables = [
            breakdowns.build_confusion_table(confusion) for confusion in self.confusions if confusion.metric == name
        ]
        if not confusion_tables:
            raise InputError(f"{name} has no confusion table; it needs truth=, and at most 30 labels")
        return self._annotate_tables(*confusion_tables)

    def forest(self, metric: str | None = None, limit: float | None = None, **slice: object) -> Chart:
        """Return a forest plot of the scores, on the slice if one is given, above the differences."""
        view, name = FindingsView(self), resolve_metric_name(self, metric)
        slice_scores = [self.score(row.system, name, **slice) for row in view.get_scores(name) if slice]
        return build_forest_plot(view, name, limit, slice_scores)

    def chart(self, metric: str | None = None, kind: str | None = None) -> Chart:
        """Return a chart. The default `kind` depends on the kind of study.

        The kinds are overview, forest, slices, discovered_slices, ranked, trend, ties, cost, budget and plan.
        """
        return self._create_sections().build_chart(kind, metric, lambda: self.details(widgets=False))

    def explorer(self, metric: str | None = None) -> Block:
        """Return a widget that resamples the cases in the reader's browser."""
        self._require_paired_runs("the explorer")
        name = metric and resolve_metric_name(self, metric)
        cached = None if self._origin.analysis else self.details().explorer
        explorer = cached if cached and name in (None, cached.metric) else details.build_explorer(self._analysis, name)
        if explorer is None:
            raise InputError("the explorer needs a metric that is a mean, on two or more units")
        sizes = format_list(str(size.cases) for size in explorer.sizes)
        return blocks.Block(
            widgets.render_explorer(FindingsView(self), explorer),
            f"Resampling explorer for {explorer.metric} on {sizes} cases",
        )

    def case_list(self) -> Block:
        """Return the case browser, a widget to filter and search the cases."""
        self._require_paired_runs("the case list")
        if (cases := self.details().cases) is None:
            raise InputError("these results hold no cases to list")
        return blocks.Block(widgets.render_case_browser(FindingsView(self), cases), f"List of {cases.total:,} cases")

    def _require_paired_runs(self, feature: str) -> None:
        if is_unpaired_comparison(FindingsView(self)):
            raise make_unpaired_error(feature)

    def details(self, widgets: bool = True) -> Details:
        """Return the data that pages show in addition to the findings. It is computed on first use."""
        origin = self._origin
        if origin.details is None or (origin.analysis and widgets and origin.details.cases is None):
            computed = details.compute_details(self._analysis, widgets)
            origin.details = replace(format_messages(replace(computed, cases=None)), cases=computed.cases)
        return origin.details

    def save(self, path: str | os.PathLike[str], memo: bool = False, table: str | None = None) -> None:
        """Write the report or memo as .html, .md, .json or JUnit .xml, or a `table` as .csv, .md or .tex."""
        path = Path(path)
        if not memo and (table or path.suffix.lower() in TABLE_ONLY_SUFFIXES):
            self.table(table).save(path)
            return
        if path.suffix.lower() not in REPORT_SUFFIXES:
            raise InputError(
                f"{path}: a report is saved as .html, .md, .json or .xml, and a table as .csv, .md or .tex"
            )
        reject_input_overwrite(path, self._origin.inputs)
        write_atomically(path, self.text(path.suffix, memo).encode())

    def text(self, suffix: str = ".md", memo: bool = False, table: str | None = None) -> str:
        """Return the text that `save` would write."""
        suffix = suffix.lower()
        if not memo and (table or suffix in TABLE_ONLY_SUFFIXES):
            return self.table(table).text(suffix)
        if suffix not in REPORT_SUFFIXES:
            raise InputError(f"a report is written as .html, .md, .json or .xml, not as {quote_value(suffix)}")
        if suffix == ".json":
            return self.to_json()
        if suffix == ".xml":
            return render_junit(FindingsView(self))
        destination: Final = "markdown" if suffix == ".md" else "html"
        with progress.show_status():
            progress.set_status("Drawing the report")
            if memo:
                return render_memo(self, destination)
            needs_details = self._create_sections().needs_details
            return render_report(self, self.details(suffix != ".md") if needs_details else Details(), destination)

    @cached_property
    def _origin(self) -> _Origin:
        """The default for results that `from_analysis` did not create, such as those decoded from JSON."""
        return _Origin(Findings(**asdict(self)))

    @property
    def _analysis(self) -> AnalyzedStudy:
        if self._origin.analysis is None:
            raise InputError(
                "these results do not hold the cases; this needs those that score, compare or analyze gave"
            )
        return self._origin.analysis

    def _create_sections(self) -> StudySections:
        return create_sections(FindingsView(self))

    def _find_row[Row: Score | Difference | Rating](
        self, rows: list[Row], slice: dict[str, object], **fields: str | None
    ) -> Row:
        """Return the only row that matches `slice` and `fields`. A field that is `None` matches any row."""
        slice_values = {column: to_cell_text(value) for column, value in slice.items()}
        expected = {"slice": slice_values, **fields}.items()
        matches = [row for row in rows if all(value in (None, getattr(row, name)) for name, value in expected)]
        if len(matches) != 1:
            subject, where = (
                fields.get("metric", "ratings"),
                f" where {format_filter(slice_values)}" if slice_values else "",
            )
            raise InputError(
                f"{len(matches)} rows of {subject}{where} match; the systems are {format_list(self.systems)}"
            )
        return matches[0]

    def _annotate_tables(self, *selected: Table) -> Tables:
        # An exported table is read without its page, so a table of intervals repeats the headline's caveats.
        view = FindingsView(self)
        notes = list(filter(None, [*summaries.list_caveats(view), explanations.describe_weighting(view)]))
        annotated = [
            table if table.name in ("confusion", "plan") else table._replace(notes=[*notes, *table.notes])
            for table in selected
        ]
        return Tables(annotated, self._origin.inputs)
