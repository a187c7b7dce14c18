"""Pauses: the keys of one ConfigMap, so that they survive Redis and kubectl alone can set them."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass

from queueworker.contract.key import Key
from queueworker.kube.objects import Obj, dig, json_annotation

CONFIG_MAP = "queueworker-pause"
AUTHORS = "queueworker.dev/paused-by.v1"
EVERYTHING = "all"


def scope_of(kind: str, name: str) -> str:
    return f"{kind}.{name}"[:253].rstrip(".")  # A ConfigMap takes no longer key.


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


@dataclass(frozen=True)
class Pause:
    scope: str
    reason: str
    by: str | None = None
    since: str | None = None

    def __str__(self) -> str:
        what = "everything" if self.scope == EVERYTHING else self.scope.replace(".", " ", 1)
        by, since = (f" by {self.by}" if self.by else ""), (f" since {self.since}" if self.since else "")
        return f"{what} is paused{by}{since}: {self.reason}".removesuffix(": ")

    @property
    def command_to_resume(self) -> str:
        kind, _, name = self.scope.partition(".")
        return f"queueworker resume --{kind} {name}" if name else "queueworker resume"


class Pauses:
    def __init__(self, config_map: Obj | None = None) -> None:
        authors = json_annotation(config_map, AUTHORS)
        self.all: dict[str, Pause] = {}
        for scope, reason in sorted((dig(config_map, "data") or {}).items()):
            author = dig(authors, scope) if _is_ours(config_map, scope) else None
            by, since = (_text(dig(author, field)) for field in ("by", "since"))
            self.all[scope] = Pause(scope, reason, by, since)

    def stopping(self, key: Key, more_scopes: Iterable[str] = ()) -> Pause | None:
        """Give a pause that stops the work of a key, if there is one."""
        scopes = [EVERYTHING, scope_of("sync", key.sync), scope_of("node", key.node), *more_scopes]
        return next((self.all[scope] for scope in scopes if scope in self.all), None)

    def without_those_stopping(self, key: Key) -> "Pauses":
        rest = copy(self)
        while pause := rest.stopping(key):
            rest.all = {scope: other for scope, other in rest.all.items() if other != pause}
        return rest


def _is_ours(config_map: Obj | None, scope: str) -> bool:
    """kubectl leaves our note of the author behind, so it holds only while no other tool has set the key."""
    records = dig(config_map, "metadata", "managedFields") or ()
    owners = [r.get("manager") for r in records if dig(r, "fieldsV1", "f:data", f"f:{scope}") is not None]
    return not owners or "queueworker" in owners
