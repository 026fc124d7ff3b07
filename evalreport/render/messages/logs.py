"""Messages about an evaluation tool's log."""

from evalreport.readers.log_notes import LogNote
from evalreport.render.messages import MessageTemplates

LOG_TEMPLATES: MessageTemplates = {
    LogNote.UNFINISHED: "The run did not finish; samples without a score are missing.",
    LogNote.FAILED: "Missing: {failed:,} of {total:#response}, for which {tool} records no valid result.",
    LogNote.NOT_SCORES: "Left out, because not every value is a score: {names:list}.",
    LogNote.MORE_METRICS: "{tool} also gives {count:#figure}, such as {names:list}; name one as a metric to see it.",
    LogNote.OTHER_TOTAL: "{tool} gives {reported:.4g} for {quantity}, which the logged cases do not reproduce.",
    LogNote.SAME_QUESTION: "Cases that are asked more than once are not counted as independent.",
    LogNote.NO_SAMPLES: "The log holds only Inspect's reduced score of each case, so errored epochs cannot be seen.",
    LogNote.REDUCED: "A case's score is the {reducer} of its epochs, as the log declares.",
    LogNote.LOG_PERPLEXITY: "{name} is a token's negative log-likelihood; its mean is a perplexity of {value:.4g}.",
    LogNote.NOT_MEANS: "{task}: left out {names:list} (not a mean of per-case scores).",
    LogNote.UNLOGGED_CASES: "{task}: no logged sample for {unlogged:,} of {total:#case}.",
    LogNote.UNLOGGED_TASK: "{task}: left out, as it has no logged samples.",
    LogNote.UNLOGGED_RUNS: "Left out: {count:#run} of this model with no logged samples.",
    LogNote.UNCHECKED: "Without the run's results file, its number of cases and its means could not be checked.",
    LogNote.SEVERAL_GROUPS: "In several groups, and listed only under the first by name: {names:list}.",
    LogNote.FEWER_TESTS: (
        "The config lists {listed:#test} but only {found:,} have results; the run was filtered or stopped early."
    ),
    LogNote.NOT_EVALUATED: (
        "As in SWE-bench's own figure, {count:,} of {total:#instance} count as unresolved although they had no "
        "prediction or the harness failed; the column not_evaluated marks them."
    ),
    LogNote.MODEL_FALLBACKS: (
        "A fallback model served requests in {count:,} of {total:#sample}; the column model_fallbacks marks them."
    ),
    LogNote.WEIGHTED_BATTLES: (
        "win_share counts every row, as Arena-Hard does, so a decisive verdict counts more. Only "
        "win_share_by_question says how a single question went."
    ),
}
