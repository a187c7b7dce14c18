"""Label selectors in kubectl's syntax."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

LABEL_VALUE = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
# Each part between two dots begins and ends with a letter or a digit.
DNS_SUBDOMAIN = r"[a-z0-9](?:(?:[-a-z0-9]|(?<=[a-z0-9])\.(?=[a-z0-9])){0,251}[a-z0-9])?"
DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
LABEL_KEY = rf"(?:{DNS_SUBDOMAIN}/)?{LABEL_VALUE}"

_VALUE = rf"\s*(?:{LABEL_VALUE}\s*)?"
_REQUIREMENT = re.compile(
    rf"\s*(?:!\s*(?P<absent>{LABEL_KEY})|(?P<key>{LABEL_KEY})"
    rf"(?:\s*(?P<op>==|=|!=)(?P<value>{_VALUE})"
    rf"|\s*(?P<order>[<>])\s*(?P<bound>[0-9]{{1,18}})"
    rf"|\s+(?P<set_op>in|notin)\s*\((?P<values>{_VALUE}(?:,{_VALUE})*)\))?)\s*",
    re.ASCII,
)


@dataclass(frozen=True)
class _Requirement:
    key: str
    values: frozenset[str] | None  # With None, any value matches.
    negated: bool
    within: range | None = None  # The value must then be a whole number in this.

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.within is not None:
            return labels.get(self.key, "").isdecimal() and int(labels[self.key]) in self.within
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated


class Selector:
    def __init__(self, text: str) -> None:
        self.text = text
        self._requirements = [_requirement(part) for part in re.split(r",(?![^()]*\))", text)]

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self._requirements)


def _requirement(text: str) -> _Requirement:
    found = _REQUIREMENT.fullmatch(text)
    if not found:
        raise ValueError(f'"{text}" is not a label selector: write KEY, !KEY, KEY=VALUE or KEY in (A,B)')
    if found["absent"]:
        return _Requirement(found["absent"], None, negated=True)
    if found["order"]:
        bound = int(found["bound"])
        allowed = range(bound) if found["order"] == "<" else range(bound + 1, 2**63)
        return _Requirement(found["key"], None, False, allowed)
    listed = found["value"] if found["op"] else found["values"]
    values = None if listed is None else frozenset(value.strip() for value in listed.split(","))
    return _Requirement(found["key"], values, negated=(found["op"] or found["set_op"]) in ("!=", "notin"))
