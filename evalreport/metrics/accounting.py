"""Accounts for every record of a study: scored, missing, or excluded for a stated reason."""

from collections.abc import Collection, Sequence

import numpy as np

from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.normalization import EXCLUSION_CODES
from evalreport.schema.messages import Message, Note
from evalreport.schema.records import Exclusion, RecordCounts
from evalreport.stats.types import Bools, Ints

# The steps that exclude these records write notes with more detail.
_SEPARATELY_REPORTED_REASONS = (Exclusion.UNLISTED, Exclusion.OUT_OF_ORDER, Exclusion.SELF_MATCH)


def count_records(dataset: AlignedDataset, metrics: Collection[Statistic], counted_items: Ints) -> list[RecordCounts]:
    """Return the counts of each system. `counted_items` are the items that enter estimates.

    The total comes from the input rows and the three counts from the grids, so a lost row raises `AssertionError`.
    """
    is_counted_item = np.zeros(dataset.item_count, bool)
    is_counted_item[counted_items] = True
    record_counts = []
    for system, (name, grid) in enumerate(zip(dataset.systems, dataset.system_grids, strict=True)):
        is_counted = dataset.restrict_to_system(system, is_counted_item)[:, None]
        is_scored, is_expected = _mask_responses(dataset, metrics, system)
        is_scored &= is_counted
        is_missing = is_expected & is_counted & ~is_scored

        is_excluded = (grid >= 0) & ~is_scored & ~is_missing
        codes = dataset.exclusion_codes[grid[is_excluded]]
        codes[codes == 0] = EXCLUSION_CODES[Exclusion.NOT_APPLICABLE]
        codes[~np.broadcast_to(is_counted, grid.shape)[is_excluded]] = EXCLUSION_CODES[Exclusion.OUT_OF_ORDER]
        row_counts = dataset.row_counts[system]
        counts_by_code = np.bincount(codes, minlength=len(EXCLUSION_CODES) + 1) + row_counts.dropped_by_code
        exclusions = {
            reason.value: int(counts_by_code[code]) for reason, code in EXCLUSION_CODES.items() if counts_by_code[code]
        }
        counts = RecordCounts(
            system=name,
            total=row_counts.total + int(np.count_nonzero(is_missing & (grid < 0))),
            scored=int(np.count_nonzero(is_scored)),
            missing=int(np.count_nonzero(is_missing)),
            excluded=sum(exclusions.values()),
            exclusions=exclusions,
        )
        record_counts.append(counts)
    return record_counts


def build_exclusion_notes(record_counts: Sequence[RecordCounts]) -> list[Message]:
    """Return a note for each reason for which records were excluded."""
    notes = []
    for reason in Exclusion:
        counts = [(row.system, row.exclusions.get(reason, 0), row.total) for row in record_counts]
        if reason not in _SEPARATELY_REPORTED_REASONS and any(count for _, count, _ in counts):
            notes.append(Note.EXCLUDED_RECORDS(reason=reason, counts=counts))
    return notes


def _mask_responses(dataset: AlignedDataset, metrics: Collection[Statistic], system: int) -> tuple[Bools, Bools]:
    """Return masks over the grid of `system`: the scored responses, and those that any metric expects."""
    grid = dataset.system_grids[system]
    has_score, is_expected, lacks_score = np.zeros((3, *grid.shape), bool)
    for metric in metrics:
        responses = metric.response_grids[system]
        if metric.labels:
            # Precision has no value for a negative prediction, which is nevertheless a response.
            responses = dataset.restrict_to_system(system, metric.labels.predictions[system])
        is_answered = ~np.isnan(responses)
        has_score |= is_answered
        is_expected |= metric.expected_masks[system]
        lacks_score |= metric.expected_masks[system] & ~is_answered
    # A failed call is missing even if its cost counts.
    return has_score & (grid >= 0) & ~(dataset.is_failed_row[grid] & lacks_score), is_expected
