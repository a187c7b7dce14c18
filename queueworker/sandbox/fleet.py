"""Plays the parts that a sandbox lacks: kubelets, and whoever makes Machines."""

from collections.abc import Mapping

from queueworker.formats.times import timestamp, utcnow
from queueworker.kube import install
from queueworker.kube.client import MERGE, STRATEGIC, Kube
from queueworker.kube.failures import NotFound
from queueworker.kube.objects import CONFIG_MAPS, CRDS, NODES, PODS, Obj, Resource, condition_of, dig, name_of
from queueworker.sandbox.processes import wait_until

MACHINES = Resource("cluster.k8s.io/v1alpha1", "machines")
MASTER = {"node-role.kubernetes.io/control-plane": ""}
FREE_FORM = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}

Pairs = Mapping[str, str] | None


def small_crd(resource: Resource, kind: str, scope: str, schema: Obj = FREE_FORM) -> Obj:
    group, version = resource.api_version.split("/")
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": CRDS.api_version,
        "kind": "CustomResourceDefinition",
        "metadata": {"name": str(resource), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": resource.plural},
            "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


class Fleet:
    def __init__(self, kube: Kube) -> None:
        self.kube = kube

    def add_node(self, name: str, labels: Pairs = None, annotations: Pairs = None, **fields: Obj) -> Obj:
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        return self.kube.create(NODES, {"metadata": metadata, "status": _reporting("True")} | fields)

    def node(self, name: str) -> Obj:
        return self.kube.request("GET", NODES.path(name))

    def edit(self, name: str, patch: Obj, resource: Resource = NODES, subresource: str = "") -> Obj:
        return self.kube.request("PATCH", resource.path(name, subresource), patch, MERGE)

    def label(self, name: str, labels: Mapping[str, str | None]) -> Obj:
        return self.edit(name, {"metadata": {"labels": labels}})

    def annotate(self, name: str, annotations: Mapping[str, str | None]) -> Obj:
        return self.edit(name, {"metadata": {"annotations": annotations}})

    def report(self, name: str, ready: str = "True") -> Obj:
        """Send a kubelet's heartbeat."""
        body = {"status": _reporting(ready)}
        return self.kube.request("PATCH", NODES.path(name, "status"), body, STRATEGIC)

    def delete(self, name: str, resource: Resource = NODES) -> None:
        self.kube.request("DELETE", resource.path(name))

    def add_pod(self, name: str, node: str, metadata: Obj | None = None, **spec: object) -> Obj:
        """Add a running pod whose controller is not there. Without a grace period it goes at once."""
        defaults = {"containers": [{"name": "main", "image": "none"}], "terminationGracePeriodSeconds": 0}
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
        named = {"namespace": "default", "name": name, "ownerReferences": [owner]} | (metadata or {})
        self.kube.create(PODS, {"metadata": named, "spec": defaults | {"nodeName": node} | spec})
        running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        return self.edit(f"default/{name}", {"status": running}, PODS, "status")

    def add_config(self, name: str, kubelet: str, namespace: str = "queueworker") -> Obj:
        metadata = {"namespace": namespace, "name": name}
        data = {"kubelet": kubelet, "other": "x"}
        return self.kube.create(CONFIG_MAPS, {"metadata": metadata, "data": data})

    def add_crd(self, crd: Obj) -> None:
        install.ensure(self.kube, CRDS, crd)
        wait_until(lambda: self._serves(crd), f"CRD {name_of(crd)}")

    def add_machine(self, name: str, resource: Resource = MACHINES, spec: Obj | None = None) -> Obj:
        metadata = {"namespace": "default", "name": name}
        machine = {"apiVersion": resource.api_version, "kind": "Machine", "metadata": metadata}
        return self.kube.create(resource, machine | {"spec": spec or {"providerSpec": {}}})

    def _serves(self, crd: Obj) -> bool:
        """Where there are several API servers, another may have established it before this one knows."""
        group, plural = crd["spec"]["group"], crd["spec"]["names"]["plural"]
        try:
            for version in (each["name"] for each in crd["spec"]["versions"] if each["served"]):
                self.kube.probe(Resource(f"{group}/{version}", plural).collection())
        except NotFound:
            return False
        return bool(dig(condition_of(self.kube.get(CRDS, name_of(crd)), "Established"), "status") == "True")


def _reporting(ready: str) -> Obj:
    now = utcnow()
    # The message differs every time, as the heartbeat time would if seconds passed in between.
    condition = {"type": "Ready", "status": ready, "message": f"posted at {timestamp(now, 'microseconds')}"}
    return {"conditions": [condition | {"lastHeartbeatTime": timestamp(now)}]}
