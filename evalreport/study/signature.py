"""Makes `help()` list the keywords that an entry point accepts as `**options`."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

from evalreport.study.keywords import Keywords
from evalreport.study.model import Study


def add_keyword_signature[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` with a `__signature__` in which the study keys replace its final `**options`."""
    original_signature = signature(function)
    defaults = Study()
    explicit_parameters = list(original_signature.parameters.values())[:-1]
    keyword_parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=getattr(defaults, name, None) or None, annotation=annotation)
        for name, annotation in Keywords.__annotations__.items()
        if name not in original_signature.parameters
    ]
    vars(function)["__signature__"] = original_signature.replace(parameters=explicit_parameters + keyword_parameters)
    return function
