"""Setting and lifting pauses. It needs the cluster only, so it works while Redis is down."""

import getpass
import time
from contextlib import suppress

import orjson

from queueworker.contract import AUTHORS, CONFIG_MAP, EVERYTHING, Pauses, scope_of
from queueworker.engine.process.context import Context
from queueworker.engine.process.pause_switch import FRESH_FOR
from queueworker.errors import QueueworkerError, check_known, did_you_mean
from queueworker.formats.times import timestamp, utcnow
from queueworker.kube.client import Kube
from queueworker.kube.failures import KubeError, NotFound, retrying_conflicts
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, Resource, dig, json_annotation, name_of
from queueworker.kube.patches import annotating, merged

_REVIEWS = Resource("authentication.k8s.io/v1", "selfsubjectreviews")

Choice = tuple[str, str] | None  # This is a kind and a name, or None for everything.


def pause(context: Context, choice: Choice, reason: str) -> Pauses:
    if choice:
        _check_exists(context, *choice)
    author = {"by": who(context.kube), "since": timestamp(utcnow())}
    pauses = _change(context, _scope(choice), reason, author)
    time.sleep(FRESH_FOR)  # Until then a role may go by an older answer, and the caller's next step slip by.
    return pauses


def resume(context: Context, choice: Choice) -> Pauses:
    pauses, scope = context.pause_switch.current(), _scope(choice)
    if scope in pauses.all:
        return _change(context, scope, None, None)
    if choice:
        suggestion = did_you_mean(scope, pauses.all)
        raise QueueworkerError(f"{scope} is not paused{suggestion}; see `queueworker status`")
    return pauses


def _scope(choice: Choice) -> str:
    return scope_of(*choice) if choice else EVERYTHING


def _change(context: Context, scope: str, reason: str | None, author: Obj | None) -> Pauses:
    metadata = {"namespace": context.settings.namespace, "name": CONFIG_MAP}

    def attempt() -> Obj:
        current = context.kube.get(CONFIG_MAPS, "/".join(metadata.values())) or {"metadata": metadata}
        authors = orjson.dumps(merged(json_annotation(current, AUTHORS), {scope: author})).decode()
        changes = annotating({AUTHORS: authors}) | {"data": {scope: reason}}
        return context.kube.save(CONFIG_MAPS, merged(current, changes))

    try:
        return Pauses(retrying_conflicts(attempt))
    except NotFound as error:
        remedy = "check `namespace` in the settings"
        raise QueueworkerError(f"{error.message}, so nothing was paused; {remedy}") from error


def _check_exists(context: Context, kind: str, name: str) -> None:
    """A mistyped pause would stop nothing, and look as if it had."""
    known = context.catalog.pause_names(kind)
    if kind == "node" and not (name and "/" not in name and context.kube.get(NODES, name)):
        known = [name_of(node) for node in context.kube.items(NODES)]
    if known is not None:
        check_known(kind, name, known)


def who(kube: Kube) -> str:
    with suppress(KubeError):
        return str(dig(kube.create(_REVIEWS, {"metadata": {}}), "status", "userInfo", "username"))
    return getpass.getuser()
