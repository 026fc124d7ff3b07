"""Each study key appears in the keywords, the signatures, the CLI help and the manual."""

import inspect

import pytest
from support import ROOT

import evalreport
from evalreport.render.messages import get_message_templates
from evalreport.schema.messages import Cause, MessageCode
from evalreport.study.keys import get_key_specs
from evalreport.study.model import MetricSpec, Rule
from evalreport.study.options import OPTIONS
from evalreport.utils.errors import get_cli_flag
from tools import write_keywords


def test_generated_keywords_are_up_to_date():
    assert write_keywords.OUTPUT_PATH.read_text(encoding="utf-8") == write_keywords.generate_source(), (
        "run make keywords"
    )


@pytest.mark.parametrize("function", ["score", "compare", "decide", "plan", "trend", "analyze"])
def test_signature_lists_each_keyword_with_its_type(function):
    parameters = inspect.signature(getattr(evalreport, function)).parameters
    assert set(OPTIONS) <= set(parameters)
    assert (parameters["level"].annotation, parameters["level"].default) == (float, 0.95)


def test_cli_help_lists_each_option(cli):
    text = cli("compare --help").stdout
    assert [name for name, key in OPTIONS.items() if key.metavar is not None and get_cli_flag(name) not in text] == []


def test_manual_documents_each_key():
    manual = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("study-file.md", "decisions.md"))
    assert [
        name for name in (*OPTIONS, *get_key_specs(MetricSpec), *get_key_specs(Rule)) if f"`{name}" not in manual
    ] == []


def test_every_message_code_has_a_template():
    # The three causes are formatted as part of a rule's outcome.
    handled_codes = {
        *get_message_templates(),
        Cause.MEETS,
        Cause.MISSES,
        Cause.STRADDLES,
    }
    assert [code for code_type in MessageCode.__subclasses__() for code in code_type if code not in handled_codes] == []


def test_python_error_message_uses_keyword_syntax():
    with pytest.raises(evalreport.InputError, match='no column "doc" for cluster=') as error_info:
        evalreport.score([1, 0], cluster="doc")
    assert "--" not in str(error_info.value)
