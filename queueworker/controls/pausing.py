"""Setting and lifting pauses. It needs the cluster only, so it works while Redis is down."""

from queueworker.contract import EVERYTHING, Pauses, scope_of
from queueworker.controls.people import who
from queueworker.engine.process.context import Context
from queueworker.errors import QueueworkerError, check_known, did_you_mean
from queueworker.kube.failures import NotFound
from queueworker.kube.objects import NODES, name_of

Choice = tuple[str, str] | None  # This is a kind and a name, or None for everything.


def pause(context: Context, choice: Choice, reason: str) -> Pauses:
    if choice:
        _check_exists(context, *choice)
    try:
        return context.pause_switch.pause(_scope(choice), reason, who(context.kube))
    except NotFound as error:
        remedy = "check the kubeconfig's context, and `namespace` in the settings"
        raise QueueworkerError(f"{error.message}, so nothing was paused; {remedy}") from error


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
    known = context.catalog.pause_names(kind)
    if kind == "node" and not (name and "/" not in name and context.kube.get(NODES, name)):
        known = [name_of(node) for node in context.kube.items(NODES)]
    if known is not None:
        check_known(kind, name, known)
