"""Setting and lifting pauses. It needs the cluster only, so it works while Redis is down."""

from contextlib import suppress

from queueworker.contract import EVERYTHING, Pauses, scope_of
from queueworker.controls.people import who
from queueworker.engine.process.context import Context
from queueworker.errors import QueueworkerError, check_known, did_you_mean
from queueworker.kube.failures import ApiError, KubeError, NotFound, retrying_conflicts
from queueworker.kube.objects import NODES, Resource, name_of

Choice = tuple[str, str] | None  # This is a kind and a name, or None for everything.


def pause(context: Context, choice: Choice, reason: str) -> Pauses:
    if choice:
        _check_exists(context, *choice)
    try:
        pauses = context.pause_switch.pause(_scope(choice), reason, who(context.kube))
    except NotFound as error:
        remedy = "check the kubeconfig's context, and `namespace` in the settings"
        raise QueueworkerError(f"{error.message}, so nothing was paused; {remedy}") from error
    try:
        retrying_conflicts(lambda: _call_off(context, pauses))
    except KubeError as error:
        left = "it is paused, but only a worker can now withdraw orders that are open"
        raise QueueworkerError(f"{left}: {error}") from error
    return pauses


def _call_off(context: Context, pauses: Pauses) -> None:
    for sync in () if context.settings.dry_run else context.catalog.all:
        for patch in sync.call_off(pauses, context.kube):
            context.kube.patch(patch.resource, patch.target, patch.body, patch.subresource)


def resume(context: Context, choice: Choice, reason: str = "") -> Pauses:
    pauses, scope = context.pause_switch.current(), _scope(choice)
    if scope in pauses.all:
        return context.pause_switch.resume(scope, reason, who(context.kube))
    if choice:
        suggestion = did_you_mean(scope, pauses.all)
        raise QueueworkerError(f"{scope} is not paused{suggestion}; see `queueworker status`")
    return pauses


def _scope(choice: Choice) -> str:
    return scope_of(*choice) if choice else EVERYTHING


def _check_exists(context: Context, kind: str, name: str) -> None:
    """A mistyped pause would stop nothing, and look as if it had."""

    def ids_of(resource: Resource) -> list[str]:
        with suppress(ApiError):  # Its CRD may be missing.
            return list(map(name_of, context.kube.items(resource)))
        return []

    known = context.catalog.pause_names(kind, ids_of)
    if kind == "node" and not (name and "/" not in name and context.kube.get(NODES, name)):
        known = [name_of(node) for node in context.kube.items(NODES)]
    if known is not None:
        check_known(kind, name, known)
