"""Finds runs whose repeats never vary. Under `fixed_cases`, cached responses would pass for a noiseless system."""

from collections.abc import Iterator

from evalreport.gate.assumptions.provisional_verdict import ProvisionalVerdict
from evalreport.metrics.reading import find_undeclared_identical_repeats
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.diagnostics import SuggestedOption, UnresolvedSetting
from evalreport.study.model import Study
from evalreport.utils.errors import format_list


def check_identical_repeats(
    study: Study, dataset: AlignedDataset, verdict: ProvisionalVerdict
) -> Iterator[UnresolvedSetting]:
    """Yield a question if a verdict uses the variance between repeats of a run that has none and is not declared so."""
    names: list[str] = []
    for evaluation in verdict.evaluations:
        metric = evaluation.estimand.metric
        if metric.uses_repeat_variance and not evaluation.rule.is_per_case:
            rule_systems = [dataset.systems[system] for system in evaluation.estimand.systems]
            systems = find_undeclared_identical_repeats(study, dataset, metric)
            names += [name for name in rule_systems if name in systems and name not in names]
    if names and verdict.value != "inconclusive":
        question = (
            f"Every case has the same score in all its repeats in {format_list(names)}, as it would if the responses "
            "came from a cache. Rerun without the cache, or say that the identical repeats are real:"
        )
        suggestion = SuggestedOption("deterministic", [*study.deterministic, *names])
        yield UnresolvedSetting("repeats", format_list(names), question, [suggestion], "verdict")
