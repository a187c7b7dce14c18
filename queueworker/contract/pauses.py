"""Pauses: the keys of one ConfigMap, so that they survive Redis and kubectl alone can set them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, TypeAdapter

from queueworker.contract.key import Key
from queueworker.contract.records import deed, moment
from queueworker.formats.times import utcnow
from queueworker.kube.objects import MANAGER, Obj, annotations_of, dig, json_annotation, last_to_set

CONFIG_MAP = "queueworker-pause"
AUTHORS = "queueworker.dev/paused-by.v1"
# Our commands leave their latest deeds here, where a watcher finds them even if none was running then.
RECENT_DEEDS = "queueworker.dev/deeds.v1"
EVERYTHING = "all"


def scope_of(kind: str, name: str) -> str:
    return f"{kind}.{name}"[:253].rstrip(".")  # A ConfigMap takes no longer key.


def deed_about(action: str, scope: str, at: str, **more: str | None) -> Obj:
    """Give the journal's entry for a pause, or for its end."""
    node = scope.removeprefix("node.") if scope.startswith("node.") else ""
    return deed(action, [scope, at], at, _in_words(scope), node, scope=scope, **more)


@dataclass(frozen=True)
class Pause:
    scope: str
    reason: str
    by: str | None = None
    since: str | None = None
    tool: str | None = None  # Of a pause that was not set with our command, the API server tells only this.

    def __str__(self) -> str:
        facts = (("by", self.by), ("with", self.tool), ("since", self.since))
        how = "".join(f" {word} {fact}" for word, fact in facts if fact)
        return f"{_in_words(self.scope)} is paused{how}: {self.reason}".removesuffix(": ")

    @property
    def command_to_resume(self) -> str:
        kind, _, name = self.scope.partition(".")
        return f"queueworker resume --{kind} {name}" if name else "queueworker resume"


class Pauses:
    def __init__(self, config_map: Obj | None = None) -> None:
        authors = json_annotation(config_map, AUTHORS)
        self.all: dict[str, Pause] = {}
        for scope, reason in sorted((dig(config_map, "data") or {}).items()):
            # kubectl leaves our note of the author behind, so it holds only if no other tool set the key.
            tool, at = last_to_set(config_map, "data", scope)
            by, since = (_text(dig(authors, scope, field)) for field in ("by", "since"))
            is_ours = tool in (None, MANAGER)
            self.all[scope] = (
                Pause(scope, reason, by, since) if is_ours else Pause(scope, reason, None, at, tool)
            )

    def stopping(self, key: Key, more_scopes: Iterable[str] = ()) -> Pause | None:
        """Give a pause that stops the work of a key, if there is one."""
        scopes = [EVERYTHING, scope_of("sync", key.sync), scope_of("node", key.node), *more_scopes]
        return next((self.all[scope] for scope in scopes if scope in self.all), None)

    def without_those_stopping(self, key: Key) -> "Pauses":
        rest = copy(self)
        while pause := rest.stopping(key):
            rest.all = {scope: other for scope, other in rest.all.items() if other != pause}
        return rest


def recent_deeds(config_map: Obj | None) -> list[Obj]:
    with suppress(ValueError):
        return _DEEDS.validate_json(annotations_of(config_map).get(RECENT_DEEDS, "[]"))
    return []


def deeds_between(old: Obj | None, new: Obj | None) -> Iterator[Obj]:
    """Give what people did to the ConfigMap: what our commands have noted, and what kubectl has changed."""
    earlier = recent_deeds(old)
    yield from (noted := [each for each in recent_deeds(new) if each not in earlier])
    before, after, now = Pauses(old).all, Pauses(new).all, moment(utcnow())
    last_noted = {each.get("scope"): each["action"] for each in noted}
    for scope, pause in after.items():
        if scope not in before or before[scope].reason != pause.reason:
            # With no earlier version to go by, the journal may know of this pause already.
            more = {
                "cause": pause.reason,
                "by": pause.by,
                "tool": pause.tool,
                "again": None if old else "maybe",
            }
            with suppress(ValueError):  # Someone has spoiled our note of the time.
                yield deed_about("pause", scope, pause.since or now, **more)
    for scope in sorted(before.keys() - after.keys()):
        if last_noted.get(scope) != "resume":
            yield deed_about("resume", scope, now)


def _in_words(scope: str) -> str:
    return "everything" if scope == EVERYTHING else scope.replace(".", " ", 1)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _whole_deed(fields: dict[str, str]) -> dict[str, str]:
    if not fields.keys() >= {"id", "time", "key", "action", "object"}:
        raise ValueError("it is no deed")
    return fields | {"time": moment(fields["time"])}


_DEEDS = TypeAdapter(list[Annotated[dict[str, str], AfterValidator(_whole_deed)]])
