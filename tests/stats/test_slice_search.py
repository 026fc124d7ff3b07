import numpy as np
import pytest
from scipy import stats

from evalreport.stats.slice_search import Grouping, compute_contrast_p_values, compute_max_p_values, search_groups
from evalreport.stats.types import Sample


def test_contrast_agrees_with_welch_test_on_cluster_means():
    rng = np.random.default_rng(0)
    cluster_values = rng.normal(size=2000) * np.repeat([3, 1], [400, 1600]) + np.repeat([0.3, 0], [400, 1600])
    sample = Sample(np.repeat(cluster_values, 3), None, np.repeat(np.arange(2000), 3))
    [p_value] = compute_contrast_p_values(sample, [np.arange(1200)])
    expected = stats.ttest_ind(cluster_values[:400], cluster_values[400:], equal_var=False)
    assert stats.norm.isf(p_value / 2) == pytest.approx(abs(expected.statistic), rel=0.01)


def test_sign_flip_p_value_agrees_with_sign_test():
    terms = np.repeat([1.0, -1.0], [22, 8])[:, None]
    [p_value] = compute_max_p_values(terms.sum(axis=0), terms, 0.05, seed=1)
    assert p_value == pytest.approx(stats.binomtest(22, 30).pvalue, abs=0.008)


def test_group_without_any_rare_regression_is_not_significant():
    # With the robust variance alone, this group has z = 3.5, although a third of all such groups have no regression.
    values = np.repeat([0.0, -1.0], [570, 30])
    grouping = Grouping(np.where(np.arange(600) < 20, 0, -1), 1)
    assert search_groups(Sample(values, None, None), [grouping], 0.05, seed=1) == ([], 1)


def test_constant_difference_has_no_group():
    grouping = Grouping(np.arange(300) % 3, 3)
    values = np.where(grouping.codes == 0, 0.1 + 0.2, 0.3)
    assert search_groups(Sample(values, None, None), [grouping], 0.05, seed=1).groups == []
