"""The seeded random order in which cases are run under a `budget` (sequential testing).

The analyzed cases must be a random sample of the suite, but suites are often sorted by topic, and fast responses
finish first. So only the longest prefix of this order that every run has completed is analyzed.
"""

from functools import cached_property
from hashlib import sha256

import numpy as np

from evalreport.numerals import format_count
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.redaction import HASHED_ID_PATTERN, hash_id
from evalreport.schema.budget import Budget
from evalreport.stats.types import Bools, Ints
from evalreport.study.model import Study
from evalreport.utils.errors import InputError, format_option, quote_value


class SamplingOrder:
    """The order of a dataset's cases, and the progress of the runs along it. Clusters are never split."""

    def __init__(self, study: Study, dataset: AlignedDataset, clusters: Ints | None) -> None:
        self._dataset = dataset
        self._seed = study.seed
        self._case_clusters = None if clusters is None else clusters[:: dataset.items_per_case]
        self.is_randomized = dataset.cases_file_rows is not None
        """Whether a cases file lists the suite. Without one, every case that was run is analyzed."""
        self.max_cases = study.budget if isinstance(study.budget, int) else dataset.case_count
        self.is_complete: Bools = np.ones(dataset.case_count, bool)
        """For each case, whether every run has it."""
        self.planned_count = dataset.case_count
        """The length of the prefix of `order` that is within the budget."""
        self.analyzed_count = dataset.case_count
        """The length of the prefix of `order` that is complete and within the budget."""
        if self.is_randomized:
            self._measure_progress(study)
        elif dataset.case_count > self.max_cases:
            raise InputError(
                f"the runs have {format_count(dataset.case_count, 'case')}, over the budget of {self.max_cases:,}, "
                f"and more than a budget give no verdict; keep the first {self.max_cases:,} that were run"
            )

    def _measure_progress(self, study: Study) -> None:
        """Set `is_complete`, `planned_count`, `max_cases` and `analyzed_count` from the rows that the runs have."""
        dataset = self._dataset
        if study.cluster and not dataset.is_in_cases_file(dataset.table.get_column(study.cluster)):
            raise InputError(
                f"budget requires the cluster column {quote_value(study.cluster)} in the cases file; "
                f"{study.cluster} must be a column of {format_option('cases')}"
            )
        for grid in dataset.grids:
            self.is_complete &= (grid >= 0).reshape(dataset.case_count, -1).any(axis=1)
        self.planned_count = self.round_down_to_cluster_boundary(self.max_cases)
        if not self.planned_count:
            raise InputError(
                f"a budget of {format_count(self.max_cases, 'case')} does not hold the first cluster; raise it"
            )
        if dataset.case_count > self.max_cases:
            self.max_cases = self.planned_count
        first_incomplete_index = int(np.append(self.is_complete[self.order[: self.planned_count]], False).argmin())
        self.analyzed_count = self.round_down_to_cluster_boundary(first_incomplete_index)

    @cached_property
    def order(self) -> Ints:
        """The case indices, sorted by a seeded hash of the id, so that adding or removing a case reorders no other.

        All cases of a cluster use the hash of its first id.
        """
        dataset = self._dataset
        ids = dataset.get_redacted_ids(np.arange(0, dataset.item_count, dataset.items_per_case))
        # A bundle may store an id as its hash, so both forms must give the same sort key.
        hashed_ids = (text if HASHED_ID_PATTERN.fullmatch(text) else hash_id(text) for text in ids)
        digests = b"".join(sha256(f"{self._seed} {text}".encode()).digest()[:8] for text in hashed_ids)
        sort_keys = np.frombuffer(digests, ">u8")
        if self._case_clusters is None:
            return np.argsort(sort_keys, kind="stable")
        _, first_case_of_cluster = np.unique(self._case_clusters, return_index=True)
        return np.lexsort((self._case_clusters, sort_keys[first_case_of_cluster][self._case_clusters]))

    @cached_property
    def cluster_boundaries(self) -> Ints:
        """The prefix lengths of `order`, starting with 0, that split no cluster."""
        units = self.order if self._case_clusters is None else self._case_clusters[self.order]
        return np.flatnonzero(np.diff(units, prepend=-1, append=-1))

    def round_down_to_cluster_boundary(self, case_count: int) -> int:
        """Return the largest prefix length up to `case_count` that splits no cluster."""
        return int(self.cluster_boundaries[np.searchsorted(self.cluster_boundaries, case_count, "right") - 1])

    def select_first_cases(self, case_count: int) -> Bools:
        """Return a mask over the items, of those whose case is among the first `case_count` of `order`."""
        case_mask = np.ones(self._dataset.case_count, bool)
        if case_count < len(case_mask):
            case_mask[self.order[case_count:]] = False
        return np.repeat(case_mask, self._dataset.items_per_case)

    def get_next_cases(self, size: int, is_excluded: Bools) -> Ints:
        """Return the next `size` incomplete cases within the budget, and the remainder of the last one's cluster."""
        is_pending = ~(self.is_complete | is_excluded)
        positions = np.flatnonzero(is_pending[self.order[: self.planned_count]])
        if size and len(positions) > size:
            boundaries = self.cluster_boundaries
            cluster_end = boundaries[np.searchsorted(boundaries, positions[size - 1], "right")]
            size = int(np.searchsorted(positions, cluster_end))
        return self.order[positions[:size]]

    @property
    def budget(self) -> Budget:
        """The progress, as the results report it."""
        return Budget(
            cases=self.analyzed_count,
            most=self.max_cases,
            dealt=self.is_randomized,
            waiting=int(self.is_complete.sum()) - self.analyzed_count,
        )
