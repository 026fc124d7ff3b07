"""Undoes the hashing of ids in findings that will be printed, but never saved."""

from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.redaction import HASHED_ID_PATTERN
from evalreport.schema.findings import Findings
from evalreport.schema.messages import Message, Note


def restore_raw_ids(findings: Findings, dataset: AlignedDataset) -> Findings:
    """Return `findings` with each hashed id as it is in `dataset`, and without the note on hashing."""

    @cache
    def get_raw_ids_by_hash() -> dict[str, str]:
        raw_ids = dataset.get_raw_ids(np.arange(0, dataset.item_count, dataset.items_per_case))
        return dict(zip(dataset.id_redactor.redact(raw_ids), raw_ids, strict=True))

    def restore(value: Any) -> Any:
        if type(value) is str:
            return HASHED_ID_PATTERN.sub(lambda match: get_raw_ids_by_hash().get(match[0], match[0]), value)
        if type(value) in (list, tuple):
            return type(value)(map(restore, value))
        if isinstance(value, dict):
            return {key: restore(item) for key, item in value.items()}
        if isinstance(value, Message):
            return Message(value.code, restore(value.parameters))
        return replace(value, **restore(asdict(value))) if isinstance(value, Struct) else value

    notes = [note for note in findings.notes if not (isinstance(note, Message) and note.code is Note.HASHED_IDS)]
    # The digests of the inputs look like hashed ids, and the terminal does not show them.
    restored_findings: Findings = restore(replace(findings, notes=notes, inputs=[]))
    return restored_findings
