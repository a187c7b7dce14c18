"""Running keys again by hand."""

from collections.abc import Iterable

from queueworker.errors import UsageError, did_you_mean
from queueworker.kube.objects import NODES
from queueworker.queue.mailboxes import KEY_PREFIX
from queueworker.queue.state import read_state
from queueworker.role.context import Context
from queueworker.syncs.catalog import SYNCS

_CLUSTER_KEY = "masters"
_NODE_SYNCS = [name for name in SYNCS if name != _CLUSTER_KEY]


def requeue(
    context: Context, keys: Iterable[str], nodes: Iterable[str], *, failed: bool, all: bool
) -> list[str]:
    """Nothing is requeued unless every name is known."""
    fleet = context.snapshots.ids(NODES)
    failing = [
        key for queue in (context.sync_queue, context.write_queue) for key in read_state(queue).failing
    ]
    everything = dict.fromkeys([_CLUSTER_KEY, *_keys_of(fleet), *failing])
    for node in nodes:
        if node not in fleet:
            raise UsageError(f'no node "{node}" is known{did_you_mean(node, fleet)}; see `kubectl get nodes`')
    for key in keys:
        if key not in everything:
            forms = ", ".join([_CLUSTER_KEY, *_keys_of(["NODE"])])
            raise UsageError(f'no key "{key}" is known{did_you_mean(key, everything)}; keys are {forms}')
    stuck = [KEY_PREFIX + node for node in nodes if KEY_PREFIX + node in failing]
    chosen = sorted({*keys, *_keys_of(nodes), *stuck, *(everything if all else failing if failed else ())})
    context.sync_queue.requeue(key for key in chosen if not key.startswith(KEY_PREFIX))
    context.write_queue.requeue(key for key in chosen if key.startswith(KEY_PREFIX))
    return chosen


def _keys_of(nodes: Iterable[str]) -> list[str]:
    return [f"{sync}/{node}" for node in nodes for sync in _NODE_SYNCS]
