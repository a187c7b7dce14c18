"""What a forecast costs once the cluster has been read. `make bench` runs this too."""

import gc
import resource
import sys
import time

from queueworker import registry
from queueworker.contract import View
from queueworker.engine.store.memory import MemoryCache
from queueworker.kube.objects import DISRUPTION_BUDGETS, NODES, PODS
from queueworker.syncs.maintenance.forecast import forecast
from queueworker.syncs.maintenance.sync import MaintenanceSync
from queueworker.world.workloads import RUNNING
from tests.benchmarks.results import record
from tests.support.nights import MASTER, ZONE

PODS_A_NODE, REPLICAS = 30, 10
SPEC = {
    "windows": [{"days": "Mon-Thu", "start": "22:00", "end": "05:00"}],
    "budgets": [{"max": "2%", "per": ZONE}],
    "waves": [{"name": "canaries", "nodes": "canary", "soak": "15m"}],
}


class Listed:
    """The API server's answers, already parsed. Every fifth workload has a PodDisruptionBudget."""

    def __init__(self, size):
        apps = size * PODS_A_NODE // REPLICAS
        self.objects = {PODS: [], DISRUPTION_BUDGETS: []}
        for app in range(apps):
            metadata = {
                "namespace": f"team-{app // 50}",
                "name": f"app-{app}",
                "labels": {"app": f"app-{app}"},
            }
            if not app % 5:
                status = {"disruptionsAllowed": int(app > 0), "expectedPods": REPLICAS}
                spec = {"selector": {"matchLabels": metadata["labels"]}}
                self.objects[DISRUPTION_BUDGETS].append(
                    {"metadata": metadata, "spec": spec, "status": status}
                )
            owner = {
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "name": "a",
                "uid": "a",
                "controller": True,
            }
            for replica in range(REPLICAS):
                own = metadata | {"name": f"app-{app}-{replica}", "ownerReferences": [owner]}
                spec = {"nodeName": f"node-{(app * REPLICAS + replica) * 7 % size:04}"}
                self.objects[PODS].append({"metadata": own, "spec": spec, "status": RUNNING})

    def items(self, resource, namespace="", **query):
        return iter(self.objects[resource])


def measure(size):
    settings, catalog = registry.load(None)
    cache = MemoryCache(catalog.tags)
    for number in range(size):
        labels = {ZONE: "abc"[number % 3]} | {f"example.com/label-{n}": "value" for n in range(8)}
        labels |= {MASTER: ""} if number < 3 else {"canary": ""} if number < 8 else {}
        metadata = {"name": f"node-{number:04}", "uid": str(number), "resourceVersion": "1", "labels": labels}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": RUNNING}
        cache.put(NODES, catalog.snapshot(NODES, node))
    policy = {"metadata": {"name": "all", "creationTimestamp": "2026-01-01T00:00:00Z"}, "spec": SPEC}
    view, before = View(cache, Listed(size)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    began = time.monotonic()
    found = forecast(settings, MaintenanceSync.of(catalog.all), view, policies=[policy], all_due=True)
    record(f"a forecast for {size} nodes, s", time.monotonic() - began)
    record("its memory, MiB", (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)
    assert (len(found["visits"]), len(found["blocked"])) == (size - REPLICAS, REPLICAS), found["blocked"][-1]


if __name__ == "__main__":
    gc.set_threshold(20_000)  # The command line does the same.
    measure(int(sys.argv[1]))
