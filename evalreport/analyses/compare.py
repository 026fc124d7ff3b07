"""A paired comparison of two systems."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from evalreport.analyses.base import Purpose, RunAnalysis, SystemPair
from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.unpaired import make_unpaired_error
from evalreport.schema.findings import Findings
from evalreport.schema.messages import Heading, Message, Note
from evalreport.study.model import Study
from evalreport.utils.errors import InputError, format_option, quote_value


class ComparisonAnalysis(RunAnalysis):
    kind = "compare"

    @classmethod
    def applies_to(cls, study: Study, purpose: Purpose, system_count: int) -> bool:
        if system_count == 1:
            # Selected so that `min_system_count` reports the missing run.
            return purpose == "compare"
        return purpose != "score" and system_count == 2

    def select_pairs(self) -> list[SystemPair]:
        return select_pairs_on_common_cases(self.study, self.dataset)

    def get_primary_pair(self) -> SystemPair:
        return self.pairs[0]

    def build_title(self) -> Message:
        baseline, candidate = self.get_primary_pair()
        return Heading.PAIR(baseline=self.dataset.systems[baseline], candidate=self.dataset.systems[candidate])

    def extend_findings(self, findings: Findings, metrics: Mapping[str, Statistic]) -> Findings:
        if self.dataset.roles.baseline:
            return findings
        return replace(findings, notes=[Note.BASELINE_BY_POSITION(system=findings.baseline), *findings.notes])

    def get_reproducible_roles(self) -> tuple[str, None]:
        baseline, _ = self.get_primary_pair()
        return self.dataset.systems[baseline], None


def select_pairs_on_common_cases(study: Study, dataset: AlignedDataset) -> list[SystemPair]:
    """Return each system paired with the declared baseline or, if the study declares none, every pair."""
    if study.paired:
        _require_common_cases(dataset)
    elif len(dataset.systems) > 2:
        raise make_unpaired_error("a comparison of more than two systems")
    baseline = dataset.systems.index(dataset.roles.baseline) if dataset.roles.baseline else 0
    candidates = [system for system in range(len(dataset.systems)) if system != baseline]
    if study.baseline:
        return [(baseline, candidate) for candidate in candidates]
    return list(combinations([baseline, *candidates], 2))


def _require_common_cases(dataset: AlignedDataset) -> None:
    """Raise `InputError` if a system shares no case with any other."""
    has_item = np.array([(grid >= 0).any(axis=1) for grid in dataset.grids])
    is_shared = has_item.sum(axis=0) > 1
    for system, system_has_item in enumerate(has_item):
        if (system_has_item & is_shared).any():
            continue
        other_system = 1 if system == 0 else 0
        first_items = np.array([system_has_item.argmax(), has_item[other_system].argmax()])
        example_id, other_example_id = dataset.get_item_labels(first_items)
        raise InputError(
            f"{dataset.systems[system]} and {dataset.systems[other_system]} have no id in common "
            f"({quote_value(example_id)} against {quote_value(other_example_id)}); check {format_option('id')}, "
            f"give {format_option('paired', False)} if the runs have different cases on purpose, "
            "or use evalreport trend for runs on different cases"
        )
