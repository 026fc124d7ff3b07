"""Messages about undefined statistics and missing or unbounded intervals."""

from evalreport.numerals import format_rounded_percent
from evalreport.render.messages import MessageTemplates
from evalreport.schema.messages import Caveat

CAVEAT_TEMPLATES: MessageTemplates = {
    Caveat.NO_CASES: "no interval: no case was scored",
    Caveat.ONE_CLUSTER: "no interval: only one cluster",
    Caveat.SAME_DIFFERENCES: "no interval: every difference is the same",
    Caveat.SAME_VALUES: "no interval: every value is the same",
    Caveat.TOO_FEW: "no interval: too few cases",
    Caveat.DOMINANT_CLUSTER: "the whole scale: one unit carries nearly all the weight",
    Caveat.OPEN_END: "an end is open: too few cases, or too few finite values, lie beyond this quantile",
    Caveat.ONE_TRUE_LABEL: "no interval: with one true label, kappa is 0 whatever the answers",
    Caveat.INFINITE: "no interval: the quantile falls among infinite values",
    Caveat.FLAT_HUMAN_SCORES: "no interval: the human scores show no spread to measure, and there is no scale",
    Caveat.NO_POSITIVE_ANSWER: "undefined: no case was predicted positive",
    Caveat.NO_POSITIVE: "undefined: no case is positive or was predicted positive",
    Caveat.ONE_LABEL: "undefined: every label is the same, so agreement beyond chance has no meaning",
    Caveat.NO_HUMAN_SCORE: "undefined: no case has a human score to correct the judge by",
    Caveat.SHARED_HUMAN_SCORES: "undefined: the cases file has one human score for both runs, and a corrected "
    "difference needs each run's own",
    Caveat.UNLABELLED_STRATA: lambda share: (
        f"{format_rounded_percent(share)} of the cases have judge scores that no labelled case has, "
        "so they could hold anything"
    ),
}
