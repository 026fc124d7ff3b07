"""Records how each setting was resolved, and reports the settings that the user must still declare."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from evalreport.schema.findings import ResolvedSetting, Topic
from evalreport.schema.messages import Message
from evalreport.utils.errors import InputError, format_option, on_command_line
lazy from evalreport.study.yaml_io import dump_yaml

type NeededBy = Literal["numbers", "verdict"]
"""What an unresolved setting blocks: every estimate, or only the verdict."""

_MAX_OPTION_COLUMN_WIDTH = 40


class SuggestedOption(NamedTuple):
    """A study key and value that would resolve a setting."""

    key: str
    value: object
    metric: str | None = None
    """The metric that the key belongs to, if any."""

    def format_as_option(self, has_several_metrics: bool) -> str:
        """Return the suggestion as command-line options or as a Python keyword, depending on the caller."""
        if not on_command_line.get() or self.key == "truth":
            separator = " " if on_command_line.get() else ", "
            return separator.join(format_option(*item) for item in self.to_options(has_several_metrics).items())
        values = self.value if isinstance(self.value, list) else [self.value]
        if self.key == "scale":
            values = [",".join(map(str, values))]
        if isinstance(self.value, dict) and self.key == "score_map":
            values = [f"{word}={score:g}" for word, score in self.value.items()]
            # Without the metric's name, the start of such a word would be taken for it.
            has_several_metrics |= any("=" in word for word in self.value)
        if self._is_scoped(has_several_metrics):
            values = [f"{self.metric}={value}" for value in values]
        return " ".join(format_option(self.key, value) for value in values)

    def format_as_study_line(self, has_several_metrics: bool) -> str:
        """Return the suggestion as a line of a study file."""
        if self.key == "truth":
            return f"metrics: {dump_yaml({self.metric: {self.key: self.value}}, one_line=True)}"
        return f"{self.key}: {dump_yaml(self.to_options(has_several_metrics)[self.key], one_line=True)}"

    def to_options(self, has_several_metrics: bool) -> dict[str, object]:
        """Return the suggestion as Python keywords. A `truth` also selects the metric that it belongs to."""
        if self.key == "truth":
            return {"metric": self.metric, self.key: self.value}
        return {self.key: {self.metric: self.value} if self._is_scoped(has_several_metrics) else self.value}

    def _is_scoped(self, has_several_metrics: bool) -> bool:
        return bool(self.metric) and (has_several_metrics or self.key == "limit")


class UnresolvedSetting(NamedTuple):
    """A setting that the inputs do not determine. `question` may quote cells, so it is never published."""

    topic: Topic
    subject: str
    question: str
    suggestions: list[SuggestedOption]
    needed_by: NeededBy = "numbers"
    has_several_metrics: bool = False
    """Whether a suggestion must name its metric."""
    is_follow_up: bool = False
    """Whether the question assumes the first suggestion of each earlier question."""

    def format_options(self) -> list[str]:
        """Return each suggestion in the caller's syntax."""
        return [suggestion.format_as_option(self.has_several_metrics) for suggestion in self.suggestions]


class UnresolvedSettingsError(InputError):
    """The questions that block a result. The message lists them with their suggested options."""

    def __init__(self, settings: Sequence[UnresolvedSetting]) -> None:
        super().__init__(settings)
        self.settings = list(settings)

    def __str__(self) -> str:
        if len(self.settings) == 1:
            return "\n".join([self.settings[0].question, *_format_suggestions(self.settings[0])])
        lines = [f"{len(self.settings)} things are open, and nothing is guessed:"]
        first_follow_up = next((setting for setting in self.settings if setting.is_follow_up), None)
        for number, setting in enumerate(self.settings, 1):
            if setting is first_follow_up:
                lines.append("With the first answer to each question above:")
            lines += [f"{number}. {setting.question}", *_format_suggestions(setting)]
        return "\n".join(lines)


def _format_suggestions(setting: UnresolvedSetting) -> list[str]:
    """Return one line for each suggestion, with its option and its study line in aligned columns."""
    options = setting.format_options()
    width = min(_MAX_OPTION_COLUMN_WIDTH, max(map(len, options), default=0))
    return [
        f"    {option:{width}}    in a study:  {suggestion.format_as_study_line(setting.has_several_metrics)}"
        for option, suggestion in zip(options, setting.suggestions, strict=True)
    ]


type Diagnostic = ResolvedSetting | UnresolvedSetting | Message
"""What a preprocessing step returns with its data: a setting, or a note for the report."""


class Diagnostics:
    """The diagnostics of all steps, deduplicated and separated by type."""

    def __init__(self, diagnostics: Sequence[Diagnostic], has_several_metrics: bool = False) -> None:
        self.has_several_metrics = has_several_metrics
        self.unresolved_settings: list[UnresolvedSetting] = []
        publishable: list[ResolvedSetting | Message] = []
        for diagnostic in diagnostics:
            if isinstance(diagnostic, UnresolvedSetting):
                if diagnostic not in self.unresolved_settings:
                    self.unresolved_settings.append(diagnostic)
                publishable.append(ResolvedSetting(diagnostic.topic, diagnostic.subject, "open"))
            else:
                publishable.append(diagnostic)
        unique_entries = dict.fromkeys(publishable)
        self.settings = [entry for entry in unique_entries if isinstance(entry, ResolvedSetting)]
        """Every setting. An unresolved one has the basis "open"."""
        self.notes = [entry for entry in unique_entries if isinstance(entry, Message)]

    def get_blocking_settings(self, for_verdict: bool) -> list[UnresolvedSetting]:
        """Return the unresolved settings that block the estimates or, with `for_verdict`, the verdict."""
        return [setting for setting in self.unresolved_settings if for_verdict or setting.needed_by == "numbers"]

    def require_resolved(self, for_verdict: bool) -> None:
        """Raise one `UnresolvedSettingsError` for all the blocking settings, if there is any."""
        settings = []
        scaled_metrics = set()
        for setting in self.get_blocking_settings(for_verdict):
            # A metric takes one scale, so the answers to two questions on it could not both be pasted.
            if {suggestion.key for suggestion in setting.suggestions} == {"scale"}:
                if setting.subject in scaled_metrics:
                    continue
                scaled_metrics.add(setting.subject)
            settings.append(setting._replace(has_several_metrics=self.has_several_metrics))
        if settings:
            raise UnresolvedSettingsError(settings)
