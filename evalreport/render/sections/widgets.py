"""Renders the interactive HTML widgets: the case browser and the resampling explorer."""

import base64
import hashlib
import zlib

import msgspec
from markupsafe import Markup

from evalreport.numerals import span
from evalreport.render.blocks import render_html
from evalreport.render.charts.text_layout import abbreviate_names
from evalreport.render.escape import escape_script_json
from evalreport.render.view import FindingsView
from evalreport.schema.details import CaseList, Explorer

# Smaller data stay uncompressed, so that a text search of the file finds them.
_MAX_UNCOMPRESSED_BYTES = 300_000
_MAX_HEADING_WIDTH = 200


def compute_case_browser_id(view: FindingsView) -> str:
    """Return an element id that differs between studies, since a notebook may show several."""
    study_key = msgspec.json.encode([view.findings.title, view.findings.inputs])
    return f"er-cases-{hashlib.sha256(study_key).hexdigest()[:8]}"


def render_case_browser(view: FindingsView, case_list: CaseList) -> str:
    """Return the case browser's HTML, with the data that cases.js reads."""
    systems = view.findings.systems
    # Metrics and slices are lists, since JavaScript objects reorder numeric keys and reserve some names.
    metrics = [
        {
            "name": name,
            "label": view.format_metric_name(name),
            "better": view.metrics[name].better,
            "scale": view.metrics[name].scale,
            "passFail": view.metrics[name].pass_fail,
            "words": view.get_direction_labels(name),
            "systems": scores,
        }
        for name, scores in case_list.scores.items()
    ]
    data = msgspec.structs.asdict(case_list) | {
        "scores": metrics,
        "slices": list(case_list.slices.items()),
        "systems": systems,
        "headings": list(abbreviate_names(systems, _MAX_HEADING_WIDTH)[0].values()),
    }
    encoded = msgspec.json.encode(data)
    is_compressed = len(encoded) > _MAX_UNCOMPRESSED_BYTES
    # `shown` has an entry for each case on each model.
    text_count = sum(texts is not None for texts in case_list.shown) // (len(case_list.models) or 1)
    return render_html(
        "cases",
        id=compute_case_browser_id(view),
        data=Markup(_compress_to_base64(encoded) if is_compressed else escape_script_json(encoded)),
        is_compressed=is_compressed,
        case_list=case_list,
        text_count=text_count,
    )


def _compress_to_base64(data: bytes) -> str:
    # Z_FILTERED skips short matches, which cost more than they save in the least compressible texts.
    compressor = zlib.compressobj(5, strategy=zlib.Z_FILTERED)
    return base64.b64encode(compressor.compress(data) + compressor.flush()).decode()


def render_explorer(view: FindingsView, explorer: Explorer) -> str:
    """Return the resampling explorer's HTML, with the data that explorer.js reads."""
    info = view.metrics[explorer.metric]
    subjects = list(explorer.systems)
    if len(explorer.systems) > 1:
        subjects.append(" minus ".join(reversed(explorer.systems)))
    factor, decimals = (100, max(0, info.decimals - 2)) if view.is_percent(explorer.metric) else (1, info.decimals)
    data = msgspec.structs.asdict(explorer) | {
        "level": view.findings.level,
        "scale": info.scale,
        "better": info.better,
        "passFail": info.pass_fail,
        "words": view.get_direction_labels(explorer.metric),
        "factor": factor,
        "decimals": decimals,
    }
    library_intervals = []
    for size in explorer.sizes:
        _, low, high = size.intervals[0]
        library_intervals.append(span(low * factor, high * factor, decimals))
    return render_html(
        "explorer",
        data=Markup(escape_script_json(msgspec.json.encode(data))),
        view=view,
        explorer=explorer,
        subjects=subjects,
        library_intervals=library_intervals,
    )
