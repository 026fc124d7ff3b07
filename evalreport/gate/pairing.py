"""How the gate compares the candidate with the baseline. Each kind of study supplies a `Pairing`."""

from evalreport.estimation.estimand import Estimand
from evalreport.estimation.estimator import Estimator
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.schema.findings import Difference
from evalreport.stats.types import Ints


class Pairing:
    """The default: every system is expected to run the same cases, so a case that one lacks is missing data."""

    supports_budget = True
    """Whether cases can be added sequentially, so that advice may propose a budget."""

    def estimate_difference(self, estimator: Estimator, estimand: Estimand) -> Difference:
        return estimator.estimate_difference(estimand)

    def find_dropped_items(self, dataset: AlignedDataset, estimand: Estimand) -> Ints:
        """Return the estimand's items that are expected of the baseline but not of the candidate."""
        return estimand.items[:0]

    def has_different_cases(self, dataset: AlignedDataset, estimand: Estimand) -> bool:
        """Return whether the baseline and the candidate are expected to run different cases."""
        return False


DEFAULT_PAIRING = Pairing()
