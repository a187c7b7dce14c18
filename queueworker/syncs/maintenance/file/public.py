"""A maintenance file without its secrets, for commands that run outside our pods.

Notifiers are left out. Prometheus and plugins give way to stand-ins, since only the workers can ask them.
"""

from typing import Any

from queueworker.contract import Key
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import dig, name_of, pick
from ..plugin import Check, Plugin, Step, Trigger, Verdict
from ..plugin.fields import Text, as_text
from ..settings import NAME
from .registry import BUILT_IN

_STAND_IN = "onlyInPods"


class _CheckElsewhere(Check):
    asks_a_server = True

    name: Text

    def check(self, step: Step) -> Verdict:
        notes = step.view.last_notes(Key(NAME, name_of(step.node)))
        if not (answer := dig(notes, "answers", step.profile, self.name)):
            raise QueueworkerError("only the workers can ask it, and no answer of theirs is known here")
        return Verdict(answer[0], answer[1] | {"asOf": notes["answered"]})


class _TriggerElsewhere(Trigger):
    name: Text

    def run(self, step: Step) -> None:
        """What it would edit is not known."""


STAND_INS: dict[tuple[str, str], type[Plugin]] = {
    ("check", _STAND_IN): _CheckElsewhere,
    ("trigger", _STAND_IN): _TriggerElsewhere,
}


def without_secrets(data: Any) -> Any:
    """Anything that is malformed is passed on, for the loader to report."""
    if not isinstance(data, dict):
        return data
    public = pick(data, "intervals", "dashboard", "instances") | {
        "profiles": _each(data.get("profiles"), _silent)
    }
    if isinstance(instances := data.get("instances"), dict):
        kinds = ("check", "trigger")
        public["instances"] = {k: _each(instances.get(k), lambda item, k=k: _public(k, item)) for k in kinds}
    return public


def as_literal(data: Any) -> Any:
    """Give values that load again as they are: numbers keep their spelling, and `$` starts no variable."""
    if isinstance(data, dict):
        return {key: as_literal(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(as_literal, data))
    return data if data is None or isinstance(data, bool) else as_text(data).replace("$", "$$")


def _each(items: Any, change: Any) -> Any:
    if isinstance(items, list):
        return [_each(item, change) for item in items]
    return change(items) if isinstance(items, dict) else items


def _public(kind: str, instance: dict[str, Any]) -> dict[str, Any]:
    type, name = str(instance.get("type")), instance.get("name")
    is_public = type in BUILT_IN[kind] and type != "prometheusInstant"
    return instance if is_public else {"type": _STAND_IN, "name": name, "config": {"name": name}}


def _silent(profile: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value | {"notify": None} if isinstance(value, dict) else value for key, value in profile.items()
    }
