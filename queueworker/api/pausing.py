"""Setting and lifting pauses. It needs the cluster only, so it works while Redis is down."""

import getpass
from contextlib import suppress

import orjson

from queueworker.errors import QueueworkerError, UsageError, did_you_mean
from queueworker.formats.times import timestamp, utcnow
from queueworker.kube.client import Kube
from queueworker.kube.failures import KubeError, NotFound, retrying_conflicts
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, Resource, dig, json_annotation, name_of
from queueworker.kube.patches import annotating, merged
from queueworker.role.context import Context
from queueworker.syncs.catalog import SYNCS
from queueworker.syncs.pauses import AUTHORS, CONFIG_MAP, EVERYTHING, Pauses, scope_of

_REVIEWS = Resource("authentication.k8s.io/v1", "selfsubjectreviews")

Choice = tuple[str, str] | None  # a kind and a name, or everything


def pause(context: Context, choice: Choice, reason: str) -> Pauses:
    if choice:
        _check_exists(context, *choice)
    author = {"by": _who(context.kube), "since": timestamp(utcnow())}
    return _change(context, _scope(choice), reason.encode(errors="replace").decode(), author)


def resume(context: Context, choice: Choice) -> Pauses:
    pauses, scope = context.pause_switch.current(), _scope(choice)
    if scope in pauses.all:
        return _change(context, scope, None, None)
    if choice:
        raise QueueworkerError(
            f"{scope} is not paused{did_you_mean(scope, pauses.all)}; see `queueworker status`"
        )
    return pauses


def _scope(choice: Choice) -> str:
    return scope_of(*choice) if choice else EVERYTHING


def _change(context: Context, scope: str, reason: str | None, author: Obj | None) -> Pauses:
    metadata = {"namespace": context.settings.namespace, "name": CONFIG_MAP}

    def attempt() -> Obj:
        current = context.kube.get(CONFIG_MAPS, "/".join(metadata.values())) or {"metadata": metadata}
        authors = orjson.dumps(merged(json_annotation(current, AUTHORS), {scope: author})).decode()
        return context.kube.save(
            CONFIG_MAPS, merged(current, annotating({AUTHORS: authors}) | {"data": {scope: reason}})
        )

    try:
        return Pauses(retrying_conflicts(attempt))
    except NotFound as error:
        raise QueueworkerError(
            f"{error.message}, so nothing was paused; check `namespace` in the settings"
        ) from error


def _check_exists(context: Context, kind: str, name: str) -> None:
    """A mistyped pause would stop nothing, and look as if it had."""
    known: list[str] | None = None
    if kind == "sync":
        known = list(SYNCS)
    elif kind == "node" and not (name and "/" not in name and context.kube.get(NODES, name)):
        known = [name_of(node) for node in context.kube.items(NODES)]
    elif kind == "profile" and context.catalog.maintenance:
        with suppress(UsageError):  # a broken file must not stand in the way of a pause
            known = list(context.catalog.maintenance.file.config.profiles)
    if known is not None and name not in known:
        listed = f"; there are {', '.join(known)}" * (0 < len(known) <= 8)
        raise UsageError(f'there is no {kind} "{name}"{did_you_mean(name, known)}{listed}')


def _who(kube: Kube) -> str:
    with suppress(KubeError):
        return str(dig(kube.create(_REVIEWS, {"metadata": {}}), "status", "userInfo", "username"))
    return getpass.getuser()
