"""Reads HELM's per_instance_stats.json."""

import re

from evalreport.readers.adapters.base import NOT_APPLICABLE, PROPORTION_METRIC, Export, JsonObject, Response, ToolFile
from evalreport.utils.errors import InputError

_PROPORTION_STAT = re.compile(
    r".*(exact_match|set_match|math_equiv).*|rouge_.|bleu_\d|f1_score|(NDCG|RR)@\d+|code_eval_acc|pass|test_avg|strict_acc"
)
_DIAGNOSTIC_STAT = re.compile(
    r"num_.*|finish_reason_.*|training_.*|inference_.*|batch_size|prompt_truncated|max_prob|logprob|.*match@5"
)


def read_export(file: ToolFile) -> Export:
    if "instance_id" not in file.preview.keys:
        raise InputError(
            f"{file.path}: has HELM's totals but no cases; use the per_instance_stats.json in the same directory"
        )
    splits = {stat["name"].get("split") for entry in file.rows for stat in entry["stats"]}
    main_split = "test" if len(splits) > 1 else next(iter(splits), None)

    responses: dict[tuple[int, str], Response] = {}
    stat_by_metric = {}
    for entry in file.rows:
        instance_id = entry["instance_id"]
        response = responses.setdefault((entry["train_trial_index"], instance_id), Response(id=instance_id))
        for stat in entry["stats"]:
            metric = _format_metric_name(stat["name"], entry.get("perturbation"), main_split)
            stat_by_metric[metric] = stat["name"]["name"]
            response.scores[metric] = stat.get("mean")

    default_metrics = [metric for metric, stat in stat_by_metric.items() if not _DIAGNOSTIC_STAT.fullmatch(stat)]
    # A metric applies only to the instances of its split and perturbation, which follow the comma in its name.
    for response in responses.values():
        variants = {metric.partition(",")[2] for metric in response.scores if metric in default_metrics}
        if variants:
            other_metrics = [metric for metric in default_metrics if metric.partition(",")[2] not in variants]
            response.scores |= dict.fromkeys(other_metrics, NOT_APPLICABLE)

    proportions = [metric for metric, stat in stat_by_metric.items() if _PROPORTION_STAT.fullmatch(stat)]
    return Export(
        "HELM",
        [responses[key] for key in sorted(responses)],
        declared_metrics=dict.fromkeys(proportions, PROPORTION_METRIC),
        # The unperturbed metrics of the main split come first.
        default_metrics=sorted(default_metrics, key=lambda metric: "," in metric),
        has_repeats=True,
    )


def _format_metric_name(stat_name: JsonObject, entry_perturbation: JsonObject | None, main_split: str | None) -> str:
    """Return a name such as "exact_match,valid,typos". As in HELM's totals, splits and perturbations are not pooled."""
    perturbation = stat_name.get("perturbation") or entry_perturbation or {}
    settings = [
        f"{key}={value}" for key, value in perturbation.items() if key not in ("name", "robustness", "fairness")
    ]
    split = None if stat_name.get("split") == main_split else stat_name.get("split")
    parts = [stat_name["name"], split, stat_name.get("sub_split"), perturbation.get("name"), *settings]
    return ",".join(part for part in parts if part and part != "computed_on=perturbed")
