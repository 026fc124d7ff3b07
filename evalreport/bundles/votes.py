"""Exports a study of votes for a bundle: systems, winners, slice values, and a number for each question."""

import numpy as np
from msgspec.structs import replace

from evalreport.bundles.runs import encode_json_lines
from evalreport.preprocessing.votes import (
    NO_CLUSTER,
    POSITION_LABEL_PAIRS,
    SYSTEM_COLUMN_PAIRS,
    WINNER_COLUMN,
    read_votes,
)
from evalreport.study.file import serialize_study
from evalreport.study.model import Study
from evalreport.study.yaml_io import dump_yaml
from evalreport.utils.names import normalize_column_name


def export_votes(study: Study) -> tuple[dict[str, bytes], list[str]]:
    """Return study.yml and votes.jsonl by relative path, and the names of the columns that they publish."""
    dataset = read_votes(study)
    votes = dataset.votes
    # A position label that equals a system's name would be read back as that system.
    system_names = {name.casefold() for name in dataset.systems}
    unambiguous_labels = (labels for labels in POSITION_LABEL_PAIRS if system_names.isdisjoint(labels))
    first_label, second_label = next(unambiguous_labels, POSITION_LABEL_PAIRS[0])
    # Outcomes 0, 0.5, 1 and NaN become codes 0 to 3.
    winner_codes = np.nan_to_num(2 * votes.outcomes, nan=3).astype(np.intp)
    first_column, second_column = SYSTEM_COLUMN_PAIRS[0]
    categorical_columns = {
        first_column: (dataset.systems, votes.first),
        second_column: (dataset.systems, votes.second),
        WINNER_COLUMN: ([second_label, "tie", first_label, ""], winner_codes),
        **dataset.slices,
    }
    columns = {name: np.array(levels, object)[codes].tolist() for name, (levels, codes) in categorical_columns.items()}

    cluster_column = NO_CLUSTER
    if votes.questions is not None:
        cluster_column = "question_number"
        while cluster_column in map(normalize_column_name, columns):
            cluster_column += "_"
        columns[cluster_column] = (votes.questions + 1).tolist()
    exported_study = replace(study, rows=None, where={}, errors=None, retries=None, cluster=cluster_column)
    study_keys = {"format": study.format, "votes": "votes.jsonl"} | serialize_study(exported_study)
    return {"study.yml": dump_yaml(study_keys).encode(), "votes.jsonl": encode_json_lines(columns)}, list(columns)
