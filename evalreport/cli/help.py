"""The layout of `--help`: an example first, then the options in groups."""

from typing import override

import click

from evalreport.study.options import OPTIONS

_USUAL_GROUP = "Usual options"
_OTHER_GROUP = "Other options"
_STUDY_KEYS_BY_GROUP = {
    _USUAL_GROUP: "metric by baseline candidate limit",
    "Reading the files": "id system repeat wide rows cases where unlisted question",
    "Metrics": "better scale unit statistic truth positive score_map",
    "Missing and failed responses": "missing errors missing_values retries ignore",
    "Sampling design": "cluster weight balance model paired fixed_cases deterministic budget",
    "Verdicts and trends": "min_grade objective candidate_count trend order reference_run",
    "Confidence intervals": "level method resamples seed",
    "Presentation": "title show percent",
}
_EXAMPLES_BY_COMMAND = {
    "evalreport": ["compare old.csv new.csv", "decide old.csv new.csv --limit -0.03", "decide --help"],
    "score": ["score run.csv --by topic"],
    "compare": ["compare old.csv new.csv", "compare 'res/{system}/{benchmark}/seed{repeat}.csv'"],
    "decide": ["decide old.csv new.csv --limit -0.03"],
    "next": ["next old.csv new.csv --cases cases.csv --budget all"],
    "plan": ["plan old.csv new.csv --limit -0.03"],
    "trend": ["trend 'nightly/*.csv'"],
    "rank": ["rank votes.csv"],
    "report": ["report old.csv new.csv -o report.html", "report runs --by topic --table matrix -o matrix.tex"],
    "init": ["init site old.csv new.csv"],
    "build": ["build site"],
    "verify": ["verify bundle.zip"],
}


class GroupedHelpCommand(click.Command):
    """Shows examples after its description, and its options in groups."""

    @override
    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        write_examples(self.name or "", formatter)

    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [parameter for parameter in self.get_params(ctx) if isinstance(parameter, click.Option)]
        records = {option.name: record for option in options if (record := option.get_help_record(ctx))}
        names_by_group = {group: keys.split() for group, keys in _STUDY_KEYS_BY_GROUP.items()}
        # An option that is no study key belongs to this command, and so is a usual one.
        command_options = [name for name in records if name and name not in OPTIONS]
        names_by_group[_USUAL_GROUP] += command_options
        names_by_group[_OTHER_GROUP] = list(OPTIONS)
        for group, names in names_by_group.items():
            if group_records := [records.pop(name) for name in names if name in records]:
                with formatter.section(group):
                    formatter.write_dl(group_records, col_max=24)


def write_examples(command_name: str, formatter: click.HelpFormatter) -> None:
    if examples := _EXAMPLES_BY_COMMAND.get(command_name):
        with formatter.section("Example" if len(examples) == 1 else "Examples"):
            for example in examples:
                # Written unwrapped, so that it can be pasted.
                formatter.write(f"{'':{formatter.current_indent}}evalreport {example}\n")
