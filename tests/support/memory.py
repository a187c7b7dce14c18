"""The world in memory, with short ways to fill it and to run one node's passes by hand."""

from datetime import UTC, datetime, timedelta

from queueworker import registry
from queueworker.contract.actions import Obstacle
from queueworker.contract.key import Key
from queueworker.kube.objects import DISRUPTION_BUDGETS, NODES, PODS, Resource
from queueworker.kube.patches import merged
from queueworker.syncs.maintenance.policy.spec import POLICIES
from queueworker.world.workloads import RUNNING
from queueworker.world.world import World
from tests.support.maintenance import holders

REPLICA_SETS = Resource("apps/v1", "replicasets")
A_MONDAY_NOON = datetime(2026, 3, 9, 12, tzinfo=UTC)


class Memory(World):
    def __init__(self, settings_file):
        self.settings, self.catalog = registry.load(settings_file)
        super().__init__(self.catalog, A_MONDAY_NOON)
        self.sync = self.catalog.syncs["maintenance"]
        self.failing_notifiers = set()
        self.versions = []  # Of every Node, as events of a watch.
        self.cluster.watchers.append(self._keep_version)

    @property
    def now(self):
        return self.clock.now

    @now.setter
    def now(self, moment):
        self.clock.now = moment

    def add(self, name, labels=None, annotations=None, ready="True", **fields):
        metadata = {"name": name, "uid": name, "labels": labels, "annotations": annotations}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata}
        node["status"] = {"conditions": [{"type": "Ready", "status": ready}]}
        self.cluster.save(NODES, merged({}, node | fields))

    def add_pod(self, name, node, metadata=None, **spec):
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
        metadata = {"namespace": "default", "name": name, "ownerReferences": [owner]} | (metadata or {})
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": RUNNING}
        self.cluster.save(PODS, pod | {"spec": {"nodeName": node} | spec})

    def add_workload(self, name, nodes, **budget):
        """One pod on each of the nodes, under a PodDisruptionBudget if its spec is given."""
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
        spec = {"replicas": len(nodes), "selector": {"matchLabels": {"app": name}}, "template": {}}
        self.cluster.save(REPLICA_SETS, {"metadata": {"namespace": "default", "name": name}, "spec": spec})
        for number, node in enumerate(nodes):
            self.add_pod(f"{name}-{number}", node, {"labels": {"app": name}, "ownerReferences": [owner]})
        if budget:
            spec = {"selector": {"matchLabels": {"app": name}}} | budget
            metadata = {"namespace": "default", "name": name}
            self.cluster.save(DISRUPTION_BUDGETS, {"metadata": metadata, "spec": spec})

    def apply(self, name="web", **spec):
        """Create a policy, or replace its spec."""
        old = self.cluster.get(POLICIES, name) or {"metadata": {"name": name, "generation": 0}}
        metadata = old["metadata"] | {"generation": old["metadata"]["generation"] + 1}
        self.cluster.save(POLICIES, old | {"metadata": metadata, "spec": spec})

    def status(self, name="web"):
        status = self.cluster.get(POLICIES, name)["status"]
        return status | {each["type"]: each for each in status["conditions"]}

    def edit(self, name, patch):
        self.cluster.patch(NODES, name, patch)

    def node(self, name="n"):
        return self.cache.get(NODES, [name])[0]

    def plan(self, name="n"):
        return self.decide(Key("maintenance", name))

    def step(self, name="n", seconds=0):
        self.now += timedelta(seconds=seconds)
        return self.carry_out(Key("maintenance", name), self.plan(name))

    def settle(self, name="n"):
        plans = [self.step(name)]
        while plans[-1].node_patch:
            assert len(plans) < 10
            plans.append(self.step(name))
        return plans

    def order(self):
        return list(dict.fromkeys(name for held in holders(self.versions) for name in held))

    def peak(self):
        return max(map(len, holders(self.versions)))

    def deliver(self, message):
        return Obstacle("down") if message.notifier in self.failing_notifiers else super().deliver(message)

    def _keep_version(self, resource, old, new):
        if resource == NODES:
            self.versions.append({"type": "MODIFIED" if new else "DELETED", "object": new or old})
