"""Adds the questions that would follow the likeliest answers, so that the user is asked only once."""

from collections.abc import Callable

from msgspec.structs import replace

from evalreport.preprocessing.diagnostics import SuggestedOption, UnresolvedSettingsError
from evalreport.study.keys import to_list
from evalreport.study.model import NO_COLUMN, Study
from evalreport.study.options import apply_options
from evalreport.utils.errors import InputError

_MAX_ROUNDS = 5
_ACCUMULATING_KEYS = ("errors", "ignore", "deterministic")


def add_follow_up_questions(
    study: Study, error: UnresolvedSettingsError, validate_study: Callable[[Study], object]
) -> UnresolvedSettingsError:
    """Return `error` with the questions that `validate_study` raises once each first suggestion is applied.

    The assumed answers only select questions. No result is computed from them.
    """
    settings, latest_settings = list(error.settings), error.settings
    for _ in range(_MAX_ROUNDS):
        if not all(setting.suggestions for setting in latest_settings):
            break
        try:
            for setting in latest_settings:
                study = _apply_suggestion(study, setting.suggestions[0], setting.has_several_metrics)
            validate_study(study)
        except UnresolvedSettingsError as next_error:
            open_questions = {setting.question for setting in settings}
            latest_settings = [setting for setting in next_error.settings if setting.question not in open_questions]
            settings += [setting._replace(is_follow_up=True) for setting in latest_settings]
            if latest_settings:
                continue
        except InputError:
            # An error that has no suggestions is reported once the user has answered.
            pass
        break
    return UnresolvedSettingsError(settings)


def _apply_suggestion(study: Study, suggestion: SuggestedOption, has_several_metrics: bool) -> Study:
    """Return `study` as if the suggestion were appended to its command line."""
    options = suggestion.to_options(has_several_metrics)
    if suggestion.key in _ACCUMULATING_KEYS and suggestion.value != NO_COLUMN:
        options[suggestion.key] = [*(getattr(study, suggestion.key) or ()), *to_list(suggestion.value)]
    answered_study = apply_options(study, options)
    return replace(
        answered_study,
        limit=study.limit,
        metric_limits=study.metric_limits | answered_study.metric_limits,
        limit_overrides_rules=study.limit_overrides_rules,
    )
