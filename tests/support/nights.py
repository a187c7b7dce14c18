"""Short ways to set up a night in memory, and to ask what happened in it."""

from datetime import timedelta
from pathlib import Path

from queueworker.contract import CONFIG_MAP, Key
from queueworker.kube.objects import CONFIG_MAPS, NODES, PODS, dig, name_of
from queueworker.syncs.maintenance.checks.requested import REQUESTS
from queueworker.syncs.maintenance.checks.skips import EXCEPTIONS
from queueworker.syncs.maintenance.record import NodeRecord

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
ZONE, MASTER = "topology.kubernetes.io/zone", "node-role.kubernetes.io/control-plane"
HOUR = 3600


def add_due(world, nodes):
    for name, labels in nodes.items():
        world.add(name, labels)
        world.hosts.start_agent(name, reboot_required=True)


def visits(world):
    found = [
        (visit, name_of(node)) for node in world.cache.all(NODES) for visit in NodeRecord.read(node).visits
    ]
    return sorted(found, key=lambda pair: pair[0].admitted)


def reboots(world):
    return {name: len(world.hosts.all[name].started) for name in world.cache.ids(NODES)}


def stalls(world):
    return [stall.text for plan in world.plans.values() for stall in plan.report.stalls]


def pause(world, **scopes):
    world.cluster.save(
        CONFIG_MAPS, {"metadata": {"namespace": "queueworker", "name": CONFIG_MAP}, "data": scopes}
    )


def at_night(world):
    world.now += timedelta(hours=10, minutes=1)
    return world


def endings(world):
    return [(name, visit.ended) for visit, name in visits(world)]


def rebooted(world):
    return sorted(name for name, host in world.hosts.all.items() for _ in host.started)


def cordoned(world):
    return [name_of(node) for node in world.cache.all(NODES) if dig(node, "spec", "unschedulable")]


def phase(world, name="n"):
    plan = world.plans.get(Key("maintenance", name))
    return plan and dig(plan.report.details["profiles"][0], "phase")


def explained(world, name):
    return str(world.plan(name).report.details)


def chat(world):
    """Give the messages that are in our own words."""
    return [message.text for message in world.messages.values() if "is being taken out" not in message.text]


def set_ready(world, id, status, resource=PODS):
    world.cluster.set_conditions(resource, id, [{"type": "Ready", "status": status}])


def add_daemon(world, name, node, kind="DaemonSet"):
    """With the kind `Node` it is a static pod."""
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    annotations = {"kubernetes.io/config.mirror": "x"} if kind == "Node" else {}
    world.add_pod(f"{name}-{node}", node, {"ownerReferences": [owner], "annotations": annotations})


def request(world, node, **spec):
    world.cluster.save(REQUESTS, {"metadata": {"name": node}, "spec": {"nodeName": node} | spec})


def expedite(world, duration="4h", **target):
    spec = {"type": "Expedite", "reason": "a CVE", "requestor": "security", "duration": duration} | target
    world.cluster.save(EXCEPTIONS, {"metadata": {"name": "cve"}, "spec": spec})


def skip(world, node, duration="3d"):
    spec = {"type": "Skip", "nodeName": node, "reason": "dead", "requestor": "storage", "duration": duration}
    world.cluster.save(EXCEPTIONS, {"metadata": {"name": node}, "spec": spec})
