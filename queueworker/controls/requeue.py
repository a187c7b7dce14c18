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

    def keys_of(names: Names) -> list[Key]:
        return [sync.key(name) for name in names for sync in context.catalog.all]

    fleet = context.snapshots.ids(NODES)
    failing = [key for queue in context.queues for key in read_queue(queue).failing]
    cluster_keys = [key for key in keys_of(["NODE"]) if not key.node]
    everything = {*map(str, keys_of(fleet) + cluster_keys), *failing}
    for node in nodes:
        if node not in fleet:
            raise UsageError(f'no node "{node}" is known{did_you_mean(node, fleet)}; see `kubectl get nodes`')
    for key in keys:
        if key not in everything:
            forms = ", ".join(map(str, keys_of(["NODE"])))
            raise UsageError(f'no key "{key}" is known{did_you_mean(key, everything)}; keys are {forms}')
    of_nodes = [str(key) for key in keys_of(nodes) if key.node]
    of_nodes += [key for node in nodes if (key := str(mailbox_key(node))) in failing]
    chosen = sorted({*keys, *of_nodes, *(everything if all else failing if failed else ())})
    mailboxes = {key for key in chosen if key == str(mailbox_key(Key.parse(key).node))}
    context.sync_queue.requeue(key for key in chosen if key not in mailboxes)
    context.write_queue.requeue(mailboxes)
    return chosen
