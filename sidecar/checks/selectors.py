"""Label selectors, as they are written for `kubectl get -l`."""

import re
from typing import Any

from sidecar.checks.objects import Requirement

_KEY = r"(?:[-a-z0-9.]+/)?\w(?:[-\w.]*\w)?"
_VALUE = r"\s*(?:\w(?:[-\w.]*\w)?\s*)?"
_COMPARISON = rf"(?:==?|!=|<|>){_VALUE}|\s(?:in|notin)\s*\({_VALUE}(?:,{_VALUE})*\)\s*"
_REQUIREMENT = rf"\s*(?:!\s*{_KEY}\s*|{_KEY}\s*(?:{_COMPARISON})?)"
_PARTS = rf"(!?)\s*({_KEY})\s*(?:(in|notin)\s*\(([^)]*)\)|(==?|!=|<|>)([^,]*))?"
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


def check_selector(selector: str) -> None:
    if not re.fullmatch(rf"{_REQUIREMENT}(?:,{_REQUIREMENT})*", selector, re.ASCII):
        raise ValueError(f"{selector!r} is not a label selector; write it like app=web,tier!=cache")


def may_match(selector: str, labels: dict[str, Any], unknown_key: str = "") -> bool:
    """False only if the selector surely does not match. Numbers are not compared."""
    for negation, key, set_operator, values, comparison, value in re.findall(_PARTS, selector):
        operator = "DoesNotExist" if negation else _OPERATORS.get(set_operator or comparison, "Exists")
        requirement = Requirement(key, operator, [word.strip() for word in (values or value).split(",")])
        if key != unknown_key and not requirement.matches(labels):
            return False
    return True
