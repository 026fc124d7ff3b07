"""Reads the output of `trec_eval -q`, whose lines are a measure, a query id and a value."""

import re

from evalreport.readers.adapters.base import PROPORTION_METRIC, Export, Response, ToolFile
from evalreport.utils.errors import InputError

_PROPORTION_MEASURE = re.compile(
    r"(map|map_cut|P|relative_P|recall|ndcg|ndcg_cut|ndcg_rel|Rndcg|success|iprec_at_recall|Rprec_mult)(_[\d.]+)?"
    r"|Rprec|bpref|recip_rank|infAP|11pt_avg|set_\w+|rbp|G|binG"
)
_HEADER_MEASURES = ("runid", "num_q", "num_ret", "num_rel", "num_rel_ret")
_DEFAULT_MEASURES = ("map", "ndcg_cut_10", "ndcg", "recip_rank", "P_10", "recall_100", "Rprec", "bpref")
# Both the values and the totals are rounded to four decimals.
_ROUNDING_TOLERANCE = 1.01e-4


def read_export(file: ToolFile) -> Export | None:
    first_measure = file.preview.head[:200].split()[0].decode(errors="replace")
    if not _PROPORTION_MEASURE.fullmatch(first_measure) and first_measure not in _HEADER_MEASURES:
        return None
    values_by_query = _parse_lines(file)
    totals = values_by_query.pop("all", {})
    if not values_by_query:
        raise InputError(f"{file.path}: has trec_eval's totals but no queries; run trec_eval with -q")
    if not totals and len(set(map(len, values_by_query.values()))) > 1:
        raise InputError(f"{file.path}: trec_eval's output is cut off; run it again")

    measures = [measure for measure in next(iter(values_by_query.values())) if measure != "relstring"]
    proportions = [measure for measure in measures if _PROPORTION_MEASURE.fullmatch(measure)]
    responses = [
        Response(id=query_id, system=totals.get("runid", ""), scores={name: values.get(name) for name in measures})
        for query_id, values in values_by_query.items()
    ]
    # With -c, the totals count each unanswered query as 0, so they are rescaled to the answered queries.
    answered_count = len(values_by_query)
    total_count = int(totals.get("num_q", answered_count))
    return Export(
        "trec_eval",
        responses,
        declared_metrics=dict.fromkeys(proportions, PROPORTION_METRIC),
        primary_metric="map" if "num_ret" in measures else None,
        default_metrics=_DEFAULT_MEASURES if len(measures) > len(_DEFAULT_MEASURES) else (),
        reported_means={
            name: float(totals[name]) * total_count / answered_count for name in proportions if name in totals
        },
        tolerance=_ROUNDING_TOLERANCE * total_count / answered_count,
        expected_count=total_count,
    )


def _parse_lines(file: ToolFile) -> dict[str, dict[str, str]]:
    """Return the values by query id, then by measure."""
    values_by_query: dict[str, dict[str, str]] = {}
    for line in file.input_file.text.splitlines():
        if not line.strip():
            continue
        measure, query_id, value = line.split()
        values = values_by_query.setdefault(query_id, {})
        if measure in values:
            raise InputError(
                f"{file.path}: {measure} of query {query_id} appears twice; keep each run in a separate file"
            )
        values[measure] = value
    return values_by_query
