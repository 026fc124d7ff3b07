"""The steps of the gate that a caller injects. `evalreport.analyses.methods.Methods` implements them."""

from collections.abc import Sequence
from typing import Protocol

from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.gate.validity_checks import ValidityCheck
from evalreport.planning.pilot import ObservedPilot
from evalreport.schema.findings import Outcome
from evalreport.schema.messages import Message


class GateMethods(Protocol):
    def get_pilot_class(self) -> type[ObservedPilot]: ...

    def get_validity_checks(self, outcome: Outcome) -> Sequence[ValidityCheck]: ...

    def recommend_rerun(self, evaluation: RuleEvaluation) -> Message | None: ...

    def build_reference_evaluation(self, evaluation: RuleEvaluation) -> RuleEvaluation | None: ...
