"""Running keys again by hand."""

from collections.abc import Collection

from queueworker.contract import Key
from queueworker.engine.process.context import Context
from queueworker.engine.queue.mailboxes import mailbox_key
from queueworker.engine.queue.state import read_queue
from queueworker.errors import UsageError, did_you_mean
from queueworker.kube.objects import NODES

Names = Collection[str]


def requeue(context: Context, keys: Names, nodes: Names, *, failed: bool, all: bool) -> list[str]:
    """Nothing is requeued unless every name is known."""
    fleet, states = context.snapshots.ids(NODES), list(map(read_queue, context.queues))
    failing = [key for state in states for key in state.failing]
    queued = {key for state in states for key in state.all_keys}
    for node in nodes:
        if node not in fleet:
            raise UsageError(f'no node "{node}" is known{did_you_mean(node, fleet)}; see `kubectl get nodes`')
    check_keys(context, keys, fleet, queued)
    of_nodes = [str(key) for key in _keys_of(context, nodes) if key.node]
    of_nodes += [key for node in nodes if (key := str(mailbox_key(node))) in queued]
    others = [*map(str, _every_key(context, fleet) if all else ()), *(failing if all or failed else ())]
    chosen = sorted({*keys, *of_nodes, *others})
    mailboxes = {key for key in chosen if key == str(mailbox_key(Key.parse(key).node))}
    context.sync_queue.requeue(key for key in chosen if key not in mailboxes)
    context.write_queue.requeue(mailboxes)
    return chosen


def check_keys(context: Context, keys: Names, fleet: Names, queued: Names) -> None:
    for key in keys:
        node = Key.parse(key).node
        possible = [*_keys_of(context, [node]), mailbox_key(node)] if node in fleet else []
        if key not in queued and key not in map(str, [*possible, *_keys_of(context, [""])]):
            suggestion = did_you_mean(key, {*queued, *map(str, _keys_of(context, fleet))})
            forms = ", ".join(map(str, _keys_of(context, ["NODE"])))
            raise UsageError(f'there is no such key as "{key}"{suggestion}; keys are {forms}')


def _keys_of(context: Context, nodes: Names) -> list[Key]:
    return [sync.key(node) for node in nodes for sync in context.catalog.all]


def _every_key(context: Context, fleet: Names) -> list[Key]:
    return _keys_of(context, fleet) + [key for key in _keys_of(context, ["NODE"]) if not key.node]
