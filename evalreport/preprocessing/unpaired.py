"""The alignment of runs that have different cases on purpose, as the arms of an A/B test do."""

import numpy as np

from evalreport.preprocessing.ids import CaseIds
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.study.model import Study
from evalreport.utils.errors import InputError, format_option


def make_unpaired_error(feature: str) -> InputError:
    """Return the error for a `feature` that is not available under `paired: false`."""
    return InputError(f"{feature} cannot be combined with {format_option('paired', False)}; drop one of the two")


def require_unpaired_options(study: Study) -> None:
    """Raise `InputError` if the study uses a key or a rule that needs the same cases in every run."""
    for key in ("budget", "cases", "fixed_cases", "trend", "model", "wide", "objective", "candidate_count"):
        value = getattr(study, key)
        if value is not None and value is not False:
            raise make_unpaired_error(format_option(key))
    if study.method == "percentile":
        raise make_unpaired_error(format_option("method", study.method))
    if any(rule.no_regressions for rule in study.rules):
        raise make_unpaired_error("a no_regressions rule")


def separate_ids_by_system(inputs: LoadedInputs, ids: CaseIds) -> CaseIds:
    """Return `ids` with a code for each id in each system, so that equal ids in two runs are different cases."""
    keys = ids.codes.astype(np.intp) * len(inputs.systems) + inputs.system_of_row
    _, example_rows, codes = np.unique(keys, return_index=True, return_inverse=True)
    return ids._replace(codes=codes, example_rows=example_rows)
