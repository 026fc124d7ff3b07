"""Classification statistics, which compare predicted labels with true labels."""

from contextlib import suppress
from typing import ClassVar

import numpy as np

from evalreport.metrics.label_columns import match_labels, read_labels, read_listed_labels
from evalreport.metrics.metric_column import MetricColumn, MetricData
from evalreport.metrics.nonlinear import NonlinearStatistic
from evalreport.metrics.statistic import MIN_CASES_PER_LABEL, Mean, SystemScores
from evalreport.schema.messages import Message, Note, Remark
from evalreport.stats.classification import F1_SCORE, PRECISION, KappaFormula, MacroF1Formula
from evalreport.stats.repeats import compute_case_means
from evalreport.stats.types import Bools, Floats, Ints, Scale
from evalreport.utils import limits
from evalreport.utils.errors import InputError, format_option, quote_value


class Accuracy(Mean):
    names = "accuracy|agreement"
    example_name = "accuracy"
    needs_truth = True

    def read_column(self, column: MetricColumn) -> MetricData:
        data = read_labels(column)
        return data._replace(responses=list(map(match_labels, data.responses, data.truth, strict=True)))


class Recall(Mean):
    """The mean of the binary predictions over the truly positive cases."""

    names = "recall"
    needs_truth = True

    def read_column(self, column: MetricColumn) -> MetricData:
        data = read_labels(column, binary=True)
        positive_masks = [np.asarray(truth) == 1 for truth in data.truth]
        if not column.study.budget and not any(mask.any() for mask in positive_masks):
            raise InputError(
                f"{column.metric_name}: no chosen case is truly positive, so there is no recall; "
                f"check {format_option('positive')}"
            )
        responses = [np.where(mask, grid, np.nan) for mask, grid in zip(positive_masks, data.responses, strict=True)]
        return data._replace(responses=responses, expected_masks=positive_masks)


class ConfusionMatrixStatistic(NonlinearStatistic):
    """A nonlinear function of the confusion matrix."""

    needs_truth = True
    is_binary: ClassVar[bool] = False
    """Whether labels are reduced to the positive label and the rest."""
    worst_label_is_most_frequent: ClassVar[bool] = False
    """Whether the most damaging wrong prediction is the most frequent label. Otherwise it is the least frequent."""

    def read_column(self, column: MetricColumn) -> MetricData:
        data = read_labels(column, self.is_binary)
        codes = np.unique(np.concatenate([np.asarray(grid).ravel() for grid in (*data.responses, *data.truth)]))
        class_count = int(np.count_nonzero(~np.isnan(codes)))
        limits.require_at_most(
            class_count, limits.MAX_CLASSES, f"labels of {column.metric_name}", "use accuracy for free text"
        )
        return data

    def get_result_scale(self) -> Scale | None:
        return self.formula.scale

    def item_values(self, responses: Floats, truth: Floats | None) -> Floats:
        return compute_case_means(match_labels(responses, truth))

    def get_extreme_response(self, scores: SystemScores, high: bool) -> Floats | None:
        """Return the true labels if `high`, else for each response the wrong label that lowers the statistic most."""
        truth = scores.truth
        if high or truth is None:
            return truth
        labels, first_indices, counts = np.unique(truth[~np.isnan(truth)], return_index=True, return_counts=True)
        order = np.lexsort([first_indices, -counts if self.worst_label_is_most_frequent else counts])
        # With a single true label, any other code is a wrong prediction.
        other_code = float(labels[0] == 0)
        worst_label, second_worst_label = [*labels[order], other_code][:2]
        wrong_labels: Floats = np.where(truth == worst_label, second_worst_label, worst_label)
        return wrong_labels


class Precision(ConfusionMatrixStatistic):
    names = "precision"
    technique = "positives"
    is_binary = True
    formula = PRECISION

    def select_informative_items(self, scores: SystemScores, items: Ints) -> Ints:
        return items[np.flatnonzero((scores.responses[items] == 1).any(axis=1))]

    def get_sample_size_remark(self, scores: SystemScores, items: Ints) -> Message:
        return Remark.POSITIVE_ANSWERS(count=int(np.count_nonzero(scores.responses[items] == 1)))


class F1(ConfusionMatrixStatistic):
    names = "f1"
    technique = "transformed"
    is_binary = True
    formula = F1_SCORE


class MacroF1(ConfusionMatrixStatistic):
    names = "macro_f1"
    technique = "confusion"
    formula = MacroF1Formula()
    # Which wrong labels lower the mean most depends on all the other predictions, so imputing one is no bound.
    has_worst_case_bound = False
    listed_labels: Floats
    """Each item's true label, including the items that a budget has not yet run."""
    has_unknown_label: Bools
    """True for an item that has not been run and whose true label only the runs would give."""

    def read_column(self, column: MetricColumn) -> MetricData:
        data = super().read_column(column)
        item_truth = column.dataset.reduce_across_systems(map(np.asarray, data.truth), np.fmax, np.nan)
        self.listed_labels, self.has_unknown_label = item_truth, np.zeros(len(item_truth), bool)
        if column.study.budget:
            self.listed_labels, self.has_unknown_label = read_listed_labels(column)
        _, label_counts = np.unique(item_truth[~np.isnan(item_truth)], return_counts=True)
        self.rare_label_count = int(np.count_nonzero(label_counts < MIN_CASES_PER_LABEL))
        if not self.rare_label_count:
            return data
        note = Note.RARE_LABELS(metric=column.metric_name, count=self.rare_label_count, fewest=MIN_CASES_PER_LABEL)
        return data._replace(diagnostics=[*data.diagnostics, note])

    def count_cases_per_label(self, items: Ints) -> Ints:
        """Return the number of `items` with each true label that occurs among them."""
        labels = self.listed_labels[items]
        return np.unique_counts(labels[~np.isnan(labels)]).counts


class Kappa(ConfusionMatrixStatistic):
    """Cohen's kappa."""

    names = "kappa"
    technique = "dirichlet"
    worst_label_is_most_frequent = True
    formula = KappaFormula()


class WeightedKappa(ConfusionMatrixStatistic):
    """Cohen's kappa for numeric ratings, with each disagreement weighted by its squared distance."""

    names = "weighted_kappa"
    technique = "confusion"
    # A rating also changes the chance disagreement, so the farthest one need not lower the statistic most.
    has_worst_case_bound = False
    ratings: Floats
    """The number that each label code stands for."""

    @property
    def formula(self) -> KappaFormula:
        return KappaFormula(tuple(self.ratings.tolist()))

    def read_column(self, column: MetricColumn) -> MetricData:
        data = super().read_column(column)
        assert data.labels is not None
        self.ratings = np.array([_parse_rating(column, key) for key in data.labels.keys])
        # Ratings are scores, not private text, and a bundle needs the rare ones too.
        return data._replace(labels=data.labels._replace(names=data.labels.keys))

    def item_values(self, responses: Floats, truth: Floats | None) -> Floats:
        """Return 1 minus the squared distance from the true rating, as a proportion of the largest possible one."""
        assert truth is not None
        distances = (self._decode_ratings(responses) - self._decode_ratings(truth)) / (np.ptp(self.ratings) or 1)
        return compute_case_means(1 - distances * distances)

    def get_extreme_response(self, scores: SystemScores, high: bool) -> Floats | None:
        """Return the true ratings if `high`, else the rating farthest from each."""
        if high or scores.truth is None:
            return scores.truth
        is_upper_half = self._decode_ratings(scores.truth) > (self.ratings.min() + self.ratings.max()) / 2
        return np.where(is_upper_half, self.ratings.argmin(), self.ratings.argmax()).astype(float)

    def _decode_ratings(self, codes: Floats) -> Floats:
        return np.where(np.isnan(codes), np.nan, self.ratings[np.nan_to_num(codes).astype(np.intp)])


def _parse_rating(column: MetricColumn, label: str) -> float:
    """Return `label` as a number, or raise InputError if it is not a finite one."""
    with suppress(ValueError):
        if np.isfinite(rating := float(label)):
            return rating
    raise InputError(
        f"{column.metric_name}: weighted_kappa needs numeric ratings, and {column.name} or {column.spec.truth} has "
        f"{quote_value(label)}; write it as a number, list it in {format_option('missing_values')}, or use kappa"
    )
