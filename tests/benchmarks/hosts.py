"""A fleet under a policy, with hosts that take a set time to reboot and pods that go at once."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import uuid4

from queueworker.agent.node_agents import NODE_AGENTS, open_order
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import PODS, Resource, id_of, name_of, reference_to, version_of
from queueworker.kube.patches import merged
from queueworker.syncs.maintenance.policy.spec import KIND, POLICIES
from tests.support.rig import until

DEPLOYMENTS = Resource("apps/v1", "deployments")
APPS = 10


def add_agent(rig, node):
    metadata = {"name": name_of(node), "ownerReferences": [reference_to(node)]}
    rig.kube.create(
        NODE_AGENTS, {"apiVersion": NODE_AGENTS.api_version, "kind": "NodeAgent", "metadata": metadata}
    )
    status = {"bootID": node["status"]["nodeInfo"]["bootID"], "rebootRequired": True}
    rig.fleet.edit(name_of(node), {"status": status}, NODE_AGENTS, "status")


def add_pods(rig, nodes, each):
    """They belong to ten Deployments, whose replacements are ready at once."""
    for app in (
        f"app-{number}" for number in range(APPS) if not rig.kube.get(DEPLOYMENTS, f"default/app-{number}")
    ):
        template = {
            "metadata": {"labels": {"app": app}},
            "spec": {"containers": [{"name": "c", "image": "none"}]},
        }
        spec = {"selector": {"matchLabels": {"app": app}}, "template": template}
        rig.kube.create(DEPLOYMENTS, {"metadata": {"namespace": "default", "name": app}, "spec": spec})
        rig.fleet.edit(
            f"default/{app}", {"status": {"replicas": 1, "readyReplicas": 1}}, DEPLOYMENTS, "status"
        )

    models = [_model(rig, f"app-{number}") for number in range(APPS)]
    for node in nodes:
        pods = [_copy(models[number % APPS], node, number) for number in range(each)]
        rig.cluster.plant({f"pods/{id_of(pod)}": pod for pod in pods})
    until(lambda: list(rig.kube.items(PODS, fieldSelector=f"spec.nodeName={nodes[-1]}")))


def _model(rig, app):
    """A running pod, with all that the API server adds to one."""
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": f"{app}-x",
        "uid": app,
        "controller": True,
    }
    metadata = {"labels": {"app": app, "pod-template-hash": "x"}, "ownerReferences": [owner]}
    pod = rig.fleet.add_pod("model", "none", metadata)
    rig.fleet.delete(id_of(pod), PODS)
    return pod


def _copy(model, node, number):
    metadata = {"name": f"{node.partition('.')[0]}-{number}", "uid": str(uuid4()), "resourceVersion": None}
    return merged(model, {"metadata": metadata, "spec": {"nodeName": node}})


def apply(rig, **spec):
    head = {"apiVersion": POLICIES.api_version, "kind": KIND, "metadata": {"name": "all"}}
    rig.kube.create(POLICIES, head | {"spec": spec})


def all_requests(rig):
    """For each eviction the API server asks itself for the PodDisruptionBudgets. That is left out."""
    lines = rig.kube.probe("/metrics").decode().splitlines()
    counted = (
        line for line in lines if line.startswith("apiserver_request_total{") and '"WATCH"' not in line
    )
    return sum(float(line.split()[-1]) for line in counted if 'subresource="eviction"' not in line)


class Hosts:
    """It counts its own requests, so that they can be told from ours."""

    def __init__(self, rig, seconds):
        self.requests, self._rig, self._seconds = [], rig, seconds
        self._stopped, self._pool = threading.Event(), ThreadPoolExecutor(120)
        version = version_of(next(rig.kube.pages(NODE_AGENTS, limit=1)))
        threading.Thread(target=self._follow, args=[version], daemon=True).start()

    def close(self):
        self._stopped.set()
        self._pool.shutdown()

    def _follow(self, version):
        with suppress(KubeError, RuntimeError):  # The sandbox has gone, or the pool is closed.
            while True:
                for events in self._rig.kube.watch(NODE_AGENTS, version, seconds=5):
                    version = version_of(events[-1]["object"])
                    for agent in (event["object"] for event in events if open_order(event["object"])):
                        self._pool.submit(
                            self._reboot, name_of(agent), open_order(agent)["id"], agent["status"]["bootID"]
                        )

    def _reboot(self, name, id, boot):
        began, order = time.monotonic(), {"id": id, "action": "reboot", "state": "Started", "bootID": boot}
        self._edit(name, {"order": order}, NODE_AGENTS)
        if not self._stopped.wait(began + self._seconds - time.monotonic()):
            self._edit(name, {"nodeInfo": {"bootID": id}})
            self._edit(
                name, {"order": {"state": "Succeeded"}, "bootID": id, "rebootRequired": False}, NODE_AGENTS
            )

    def _edit(self, name, status, *resource):
        self.requests.append(name)
        self._rig.fleet.edit(name, {"status": status}, *resource, subresource="status")
