"""Loads a log from an .eval archive, which stores a short summary of each sample as well as the full sample."""

import re
from collections.abc import Collection
from typing import Any

from evalreport.readers.common.json_values import decode_json
from evalreport.readers.harnesses.inspect_ai.model import EvalLog, Event, Reduction, Sample, SampleKey
from evalreport.readers.harnesses.inspect_ai.zip_archive import ZipArchive
from evalreport.utils.grouping import group_by_key

# Inspect writes these markers where it shortens a summary.
_REMOVED_VALUE_MARKER = "Key removed from summary (> 1k)"
_TRUNCATED_INPUT_MARKER = b"...\\n(content truncated)"

# A sample is the member STEM.json or, in a chunked log, the directory STEM/.
_SAMPLE_MEMBER = re.compile(r"(?P<stem>samples/.*_epoch_\d+)(?:/sample)?\.json", re.DOTALL)
_EVENT_MEMBER = re.compile(r"(?P<stem>samples/.*_epoch_\d+)/events/\d+\.json", re.DOTALL)


def find_header_member(archive: ZipArchive) -> str | None:
    """Return the member that has the log's header, or None. An unfinished run has only the journal's."""
    return next((name for name in ("header.json", "_journal/start.json") if name in archive.members), None)


class ArchivedLog:
    """Builds `log` from the summaries. A full sample contains the whole transcript, so it is read only if needed."""

    def __init__(self, archive: ZipArchive, header_member: str) -> None:
        self._archive = archive
        self.log = self._decode_member(header_member, EvalLog)
        self._samples = {
            sample.key: sample
            for name in self._list_summary_members()
            for sample in self._decode_member(name, list[Sample])
        }
        sample_matches = filter(None, map(_SAMPLE_MEMBER.fullmatch, archive.members))
        self._sample_member_by_stem = {match["stem"]: match[0] for match in sample_matches}
        event_matches = filter(None, map(_EVENT_MEMBER.fullmatch, archive.members))
        self._event_members_by_stem = group_by_key((match["stem"], match[0]) for match in event_matches)

        self._replace_incomplete_summaries()
        self.log.samples = list(self._samples.values())
        if "reductions.json" in archive.members and (not self._samples or self.log.eval.config.epochs_reducer):
            self.log.reductions = self._decode_member("reductions.json", list[Reduction])

    def load_columns(self, columns: Collection[str]) -> None:
        """Replace `log.samples` with the full samples, unless the summaries have exact values for all `columns`."""
        if not all(map(self._is_exact_in_summaries, columns)):
            self.log.samples = [self._load_full_sample(summary) for summary in self._samples.values()]
            return
        # Drop a metadata key that was removed from any summary, so that its column is not incomplete.
        all_metadata = [sample.metadata or {} for sample in self._samples.values()]
        removed_keys = {
            key for metadata in all_metadata for key, value in metadata.items() if value == _REMOVED_VALUE_MARKER
        }
        for metadata in all_metadata:
            for key in removed_keys & metadata.keys():
                del metadata[key]

    def _replace_incomplete_summaries(self) -> None:
        """Read the full sample if its summary is absent, as after a crash, truncated, or possibly invalidated."""
        summarized_stems = set(map(_format_stem, self._samples))
        truncated_stems = {
            _format_stem(key) for key, sample in self._samples.items() if _TRUNCATED_INPUT_MARKER in bytes(sample.input)
        }
        for stem in self._sample_member_by_stem:
            if stem not in summarized_stems or stem in truncated_stems or self.log.invalidated:
                sample = self._decode_sample(stem)
                self._samples[sample.key] = sample

    def _is_exact_in_summaries(self, column: str) -> bool:
        """Return whether `column` is a metadata field that the summaries contain unaltered."""
        is_present = False
        sample_by_string: dict[tuple[str, str], Sample] = {}
        for sample in self._samples.values():
            for key, value in (sample.metadata or {}).items():
                if not f"{column}.".startswith((f"{key}.", f"metadata.{key}.")):
                    continue
                is_present = True
                if isinstance(value, str):
                    if value == _REMOVED_VALUE_MARKER or value.endswith("..."):
                        return False
                    sample_by_string.setdefault((key, value), sample)
        # A summary can alter a string without a marker, so compare one full sample for each distinct string.
        return is_present and all(
            (self._load_full_sample(sample).metadata or {}).get(key) == value
            for (key, value), sample in sample_by_string.items()
        )

    def _list_summary_members(self) -> list[str]:
        if "summaries.json" in self._archive.members:
            return ["summaries.json"]
        batch_members = [
            name for name in self._archive.members if name.startswith("_journal/summaries/") and name.endswith(".json")
        ]
        # Sort numerically: 9.json precedes 10.json.
        return sorted(batch_members, key=lambda name: (len(name), name))

    def _load_full_sample(self, summary: Sample) -> Sample:
        """Return the full sample, or `summary` if the archive has none."""
        stem = _format_stem(summary.key)
        return self._decode_sample(stem) if stem in self._sample_member_by_stem else summary

    def _decode_sample(self, stem: str) -> Sample:
        sample = self._decode_member(self._sample_member_by_stem[stem], Sample)
        if f"{stem}/metadata.json" in self._archive.members:
            sample.metadata = self._decode_member(f"{stem}/metadata.json", dict[str, Any])
        for name in self._event_members_by_stem.get(stem, ()):
            sample.events += self._decode_member(name, list[Event])
        # A Raw is a view of the member's buffer, and would keep the whole transcript in memory.
        sample.input = sample.input.copy()
        sample.target = sample.target.copy()
        sample.output = sample.output.copy()
        return sample

    def _decode_member[T](self, name: str, target_type: type[T]) -> T:
        return decode_json(self._archive.read_member(name), target_type, self._archive.format_location(name))


def _format_stem(key: SampleKey) -> str:
    sample_id, epoch = key
    return f"samples/{sample_id}_epoch_{epoch}"
