"""Writes a decision as JUnit XML, with one test case for each rule."""

import re
from xml.etree import ElementTree

from evalreport.render.escape import escape_control_characters
from evalreport.render.sections.discovery import describe_leads
from evalreport.render.sections.summaries import summarize_study
from evalreport.render.view import FindingsView
from evalreport.utils.errors import InputError, format_option

# Besides control characters, XML 1.0 excludes these.
_INVALID_CHARACTER_PATTERN = re.compile("[\ud800-\udfff\ufffe\uffff]")


def render_junit(view: FindingsView) -> str:
    """Return the XML document. An inconclusive rule is a failure, since CI systems count a skipped test as success."""
    if not view.rules:
        raise InputError(
            f"JUnit XML has a test for each rule; give {format_option('limit', -0.03)}, or rules: in a study"
        )
    title = _sanitize_text(view.findings.title)
    counts = {
        "tests": str(len(view.rules)),
        "failures": str(sum(rule.outcome != "pass" for rule in view.rules)),
        "errors": "0",
        "skipped": "0",
    }
    root = ElementTree.Element("testsuites", {"name": "evalreport", **counts})
    suite = ElementTree.SubElement(root, "testsuite", {"name": title, **counts})
    for rule in view.rules:
        case = ElementTree.SubElement(suite, "testcase", classname=title, name=_sanitize_text(rule.statement))
        if rule.outcome == "pass":
            detail = ElementTree.SubElement(case, "system-out")
        else:
            detail = ElementTree.SubElement(case, "failure", type=rule.outcome, message=_sanitize_text(rule.reason))
        detail.text = _sanitize_text(f"{rule.outcome.title()}. {rule.reason} {rule.next_step}".strip())
    summary = f"{summarize_study(view)} {describe_leads(view)}".strip()
    ElementTree.SubElement(suite, "system-out").text = _sanitize_text(summary)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _sanitize_text(text: str) -> str:
    return _INVALID_CHARACTER_PATTERN.sub("\ufffd", escape_control_characters(text))
