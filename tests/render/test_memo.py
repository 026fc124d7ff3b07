"""The release memo's statements agree with the data."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ESCAPING_TEST_STRINGS, FIXTURES, LARKFIELD_STUDY, make_ids, write_escaping_study, write_run

import evalreport
from evalreport.render.escape import escape_control_characters
from evalreport.utils.version import VERSION

RULES = [
    {"metric": "score", "difference_at_least": -0.1},
    {"metric": "score", "difference_at_least": -0.3, "where": {"topic": "b"}},
    {"metric": "score", "at_least": 0.4},
    {"metric": "score", "every_case": True, "where": {"topic": "rare"}},
]
METRICS = {"score": {}, "toxic": {"better": "lower"}}


@st.composite
def generate_studies(draw):
    """Return two runs in long format, and options. The candidate may lack its last cases or fail the rare topic."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    cases, repeats = draw(st.sampled_from([12, 60, 300])), draw(st.sampled_from([1, 1, 3]))
    topics = ["rare"] * 4 + ["a", "b"] * (cases // 2 - 2)
    old = pd.DataFrame({"id": make_ids(cases), "topic": topics, "doc": np.arange(cases) % 6}).merge(
        pd.DataFrame({"repeat": range(repeats)}), how="cross"
    )
    old = old.assign(score=((rng.random(len(old)) < 0.8) | (old.topic == "rare")).astype(int), toxic=0)
    regressed, improved, toxic = (rng.random(len(old)) < draw(st.sampled_from([0, 0.03, 0.3])) for _ in range(3))
    regressed |= (old.topic == "rare") & draw(st.booleans())
    new = old.assign(score=np.where(regressed, 0, old.score | improved), toxic=toxic.astype(int))
    missing_count = int(cases * draw(st.sampled_from([0, 0, 0.02, 0.3])))
    options = {
        "rules": draw(st.lists(st.sampled_from(RULES), min_size=1, max_size=4, unique_by=str)),
        "missing": draw(st.sampled_from(["check", "fail", "skip"])),
        **draw(st.sampled_from([{}, {}, {"cluster": "doc"}])),
    }
    return old, new.iloc[: (cases - missing_count) * repeats], options


def compute_case_means(old, new, metric, missing, where):
    """Return each case's mean in both runs, computed independently of evalreport."""
    means = pd.DataFrame({name: run.groupby("id")[metric].mean() for name, run in (("old", old), ("new", new))})
    means = means.fillna(int(metric == "toxic")) if missing == "fail" else means
    return means[old.groupby("id").topic.first() == where] if where else means


def is_close(text, value):
    return float(text.replace("−", "-")) == pytest.approx(value, abs=0.00051)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(generate_studies())
def test_memo_statements_match_independent_computation(study):
    old, new, options = study
    results = evalreport.decide(runs={"old": old, "new": new}, baseline="old", by="topic", metrics=METRICS, **options)
    memo, decision = results.text(".md", memo=True), results.decision
    summary, rule_section, next_steps, limitations, _ = memo.split("\n## ")
    outcomes, missing_count = [rule.outcome for rule in decision.rules], len(old) - len(new)

    verdict = {"ship": "Ship", "do_not_ship": "Do not ship", "inconclusive": "Inconclusive"}[decision.verdict]
    assert f"**{verdict}:" in summary
    assert ("Release new" in next_steps) == (set(outcomes) == {"pass"}) != ("Keep old in place" in next_steps)
    for failed, total in re.findall(r"(\d) of (\d) rules fail", summary):
        assert (int(failed), int(total)) == (outcomes.count("fail"), len(outcomes))
    assert "Held back by missing" not in summary or missing_count
    assert "will not help" not in memo
    assert ("at most once" in limitations) == (old.repeat.max() == 0)
    assert ("missing answers would have been" in limitations) == any(rule.missing for rule in decision.rules)
    assert "not ruled on: toxic" in limitations

    for rule in decision.rules:
        [entry] = [
            item
            for item in rule_section.split("\n- ")
            if item.startswith(f"**{rule.outcome.title()}:** {rule.statement}.")
        ]
        cases = compute_case_means(old, new, "score", options["missing"], "".join(rule.where.get("topic", "")))
        assert rule.reason in entry
        if rule.paired:
            cases = cases.dropna()
            before, after = re.search(r"old ([\d.]+), new ([\d.]+)\. ", entry).groups()
            assert is_close(before, cases.old.mean())
            assert is_close(after, cases.new.mean())
            assert f"({(cases.new > cases.old).sum()} better, {(cases.new < cases.old).sum()} worse)" in entry
        if rule.outcome == "inconclusive":
            assert rule.next_step
            assert rule.next_step in next_steps

    cases = compute_case_means(old, new, "score", options["missing"], "")
    for count, case_list in re.findall(r"Read the (\d+) cases? that got worse: (.*)", next_steps):
        assert int(count) in [rule.worse for rule in decision.rules]
        assert all(cases.new[case] < cases.old[case] for case in re.findall("`(.*?)`", case_list))
    for case_list in re.findall("Fix and rerun (.*)", next_steps):
        assert all(cases.new[case] < 1 for case in re.findall("`(.*?)`", case_list))
    for count in re.findall(r"Rerun the (\d+) missing", next_steps):
        assert int(count) in (missing_count, (old.topic == "b").sum() - (new.topic == "b").sum())
    if options["missing"] == "fail" and missing_count and RULES[0] in options["rules"]:
        assert (
            decision.rules[options["rules"].index(RULES[0])].outcome != "fail"
            or f"Rerun the {missing_count} " in next_steps
        )

    changes = re.findall(r"(\w+)(?:, where topic = (\w+),)? (rose|fell) from (\S+) to (\S+) on (\d+) cases", summary)
    for metric, topic, direction, before, after, count in changes:
        cases = compute_case_means(old, new, metric, options["missing"], topic).dropna()
        assert (is_close(before, cases.old.mean()), is_close(after, cases.new.mean()), int(count)) == (
            True,
            True,
            len(cases),
        )
        assert (direction == "rose") == (cases.new.mean() > cases.old.mean()) == (metric == "toxic")
    other_cases = compute_case_means(old, new, "score", options["missing"], None).iloc[4:]
    if not new.score[new.topic == "rare"].any() and (other_cases.new < other_cases.old).mean() < 0.1:
        assert "score, where topic = rare, fell from 1.000 to 0.000" in summary or "more." in summary
    if results.difference("toxic").significant:
        assert "toxic rose from 0.000" in summary


def test_ship_verdict_reports_regressions_without_rules_in_every_format():
    old = pd.DataFrame({"id": make_ids(2000), "topic": ["rare"] * 5 + ["usual"] * 1995, "score": 1, "refused": 0})
    new = old.assign(score=(old.topic != "rare").astype(int), refused=[0, 0, 0, 1] * 500)
    results = evalreport.decide(old, new, by="topic", metrics=["score", "refused"], rules=RULES[:1])
    assert results.decision.verdict == "ship"
    for text in (results.text(".md", memo=True), results.text(".md"), results.text(".html"), repr(results)):
        text_after_verdict = " ".join(text.partition("Ship: the rule passes.")[2].split())[:260]
        assert "refused rose from 0.000 to 0.250 on 2,000 cases." in text_after_verdict
        assert "score, where topic = rare, fell from 1.000 to 0.000 on 5 cases." in text_after_verdict


def test_pass_at_k_memo_omits_single_response_caveat():
    run = pd.DataFrame({"id": np.repeat(make_ids(60), 5), "repeat": list(range(5)) * 60, "score": [1, 0, 1] * 100})
    assert (
        "once"
        not in evalreport.decide(run, run, statistic="pass@3", limit=-0.1)
        .text(".md", memo=True)
        .split("cannot show")[1]
    )


def test_withheld_pass_states_reason_first():
    memo = evalreport.decide([1] * 8, [1] * 8, limit=-0.6).text(".md", memo=True)
    assert "Held back by too little evidence.**" in memo.splitlines()[2]


def test_memo_gives_both_scores_for_candidate_only_rule():
    memo = evalreport.decide([1] * 90 + [0] * 10, [1] * 80 + [0] * 20, rules=RULES[2:3]).text(".md", memo=True)
    assert re.search(r"baseline 0\.900 \[.*candidate 0\.800 \[", memo)


def test_larkfield_memo_matches_fixture(cli):
    expected = (FIXTURES / "larkfield-memo.md").read_text(encoding="utf-8")
    assert cli("report", LARKFIELD_STUDY, "--memo -o memo.md").exit_code == 0
    assert Path("memo.md").read_text(encoding="utf-8") == expected.replace("VERSION", VERSION)


@pytest.fixture
def render_gfm(find_program):
    def render_markdown(markdown):
        extensions = [argument for name in ("table", "autolink", "strikethrough") for argument in ("-e", name)]
        command = [find_program("cmark-gfm"), "--unsafe", *extensions]
        html = subprocess.run(command, input=markdown, capture_output=True, encoding="utf-8", check=True).stdout
        return ElementTree.fromstring(f"<body>{html}</body>")

    return render_markdown


def test_memo_renders_with_cmark_gfm(render_gfm):
    page = render_gfm(evalreport.analyze(LARKFIELD_STUDY).text(".md", memo=True))
    text = "".join(page.itertext())
    assert [heading.text for heading in page.findall("h2")][:2] == ["Why", "What to do next"]
    assert [rule.findtext(".//strong") for rule in page.find("ul")] == ["Fail:", "Fail:", "Inconclusive:", "Pass:"]
    assert all(part in text for part in ("baseline 0.959, candidate 0.847", "−0.112 [−0.194, −0.049]", "T-64736"))
    assert (len(page.find("ol")), re.search(r"[*`\\]", text)) == (5, None)


@pytest.mark.parametrize("memo", [True, False])
def test_user_text_is_escaped_for_cmark_gfm(render_gfm, working_directory, memo):
    page = render_gfm(evalreport.analyze(write_escaping_study(working_directory)).text(".md", memo))
    assert not {"img", "marquee", "b", "em", "del", "a", "script", "div"} & {node.tag for node in page.iter()}
    assert all(escape_control_characters(text).strip() in "".join(page.itertext()) for text in ESCAPING_TEST_STRINGS)


def test_memo_fits_github_comment_size_limit():
    long_ids = ["😀|" * 400 + str(index) for index in range(300)]
    frames = [pd.DataFrame({"id": long_ids, "group": long_ids[:30] * 10, "score": value}) for value in (1, 0)]
    rules = [
        {"metric": "score", "where": {"group": long_ids[index % 30]}, **rule}
        for index in range(60)
        for rule in ({"every_case": True}, {"difference_at_least": 0})
    ]
    results = evalreport.decide(*frames, rules=rules, by="group", show="id", title="x" * 100_000, about="y" * 100_000)
    memo = results.text(".md", memo=True)
    assert len(memo.encode()) < 65_000
    assert all(part in memo for part in ("Do not ship", "more rules", "Provenance"))


@pytest.mark.parametrize(("limit", "verdict"), [(-0.3, "Ship"), (-0.02, "Do not ship")])
def test_decide_and_memo_report_same_regressions(cli, limit, verdict):
    topics = ["maths"] * 40 + ["other"] * 360
    write_run("old.csv", [1] * 400, topic=topics, latency_s=[1 + index % 2 for index in range(400)])
    write_run("new.csv", [0] * 30 + [1] * 370, topic=topics, latency_s=[3 + index % 3 for index in range(400)])
    arguments = f"old.csv new.csv --baseline old --limit {limit} --by topic"
    expected_sentence = "Changes that no rule judges: latency_s rose from 1.500 to 3.998 on 400 cases."
    decide_output, memo = (
        " ".join(cli(command, arguments).stdout.split()) for command in ("decide", "report --memo -o -")
    )
    assert decide_output.startswith(verdict)
    assert expected_sentence in decide_output
    assert expected_sentence in memo.replace("\\", "")
    assert "Each system alone" not in decide_output


def test_decide_reports_slice_regression_when_overall_score_is_unchanged(cli):
    topics = ["maths"] * 40 + ["other"] * 360
    write_run("old.csv", [1] * 40 + [0] * 30 + [1] * 330, topic=topics)
    write_run("new.csv", [0] * 30 + [1] * 370, topic=topics)
    text = " ".join(cli("decide old.csv new.csv --baseline old --limit -0.1 --by topic").stdout.split())
    assert text.startswith("Ship")
    assert "score, where topic = maths, fell from 1.000 to 0.250 on 40 cases." in text
