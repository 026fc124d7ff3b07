"""Checks whether a candidate ships only because it may be the best of several runs."""

from collections.abc import Iterator

from evalreport.gate.assumptions.provisional_verdict import ProvisionalVerdict
from evalreport.gate.candidate_count import MAX_LEVEL, compute_adjusted_level, replace_level
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.diagnostics import SuggestedOption, UnresolvedSetting
from evalreport.study.model import Study


def check_other_candidates(
    study: Study, dataset: AlignedDataset, run_count: int, verdict: ProvisionalVerdict
) -> Iterator[UnresolvedSetting]:
    """Yield a question if the verdict is ship, but would not be with every run except the baseline as a candidate.

    `run_count` includes the runs that are left out because the study names its baseline and its candidate.
    """
    if study.trend or study.candidate_count or run_count <= 2 or verdict.value != "ship":
        return
    candidate_count = run_count - bool(dataset.roles.baseline)
    level = min(compute_adjusted_level(study.level, candidate_count), MAX_LEVEL)
    if verdict.changes_with(lambda evaluation: replace_level(evaluation, level)):
        question = (
            f"{dataset.roles.candidate} passes if it was chosen before these cases were scored, but not if it is the "
            f"best of the {candidate_count} candidates in the inputs. Of how many was it chosen on these cases?"
        )
        options = [SuggestedOption("candidate_count", count) for count in (candidate_count, 1)]
        yield UnresolvedSetting("candidates", "", question, options, "verdict")
