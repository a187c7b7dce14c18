import threading

import pytest
import yaml

from queueworker.kube.failures import Conflict
from queueworker.kube.install import CONTROL_PLANES
from queueworker.kube.objects import Resource, condition_of, dig, uid_of
from queueworker.sandbox.fleet import FREE_FORM, MASTER, small_crd
from tests.support.rig import real_data, until

OPERATORS = Resource("operator.openshift.io/v1", "kubeapiservers")
OTHER = {"type": "InstallerDegraded", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}


def without_node_uid():
    entry = {
        "type": "object",
        "properties": {"nodeName": {"type": "string"}, "currentRevision": {"type": "integer"}},
    }
    lists = {
        "nodeStatuses": {"type": "array", "items": entry},
        "conditions": {"type": "array", "items": FREE_FORM},
    }
    schema = {
        "type": "object",
        "properties": {"spec": FREE_FORM, "status": {"type": "object", "properties": lists}},
    }
    return small_crd(OPERATORS, "KubeAPIServer", "Cluster", schema)


class Target:
    def __init__(self, rig, resource=CONTROL_PLANES):
        self.rig, self.resource = rig, resource

    def get(self):
        return self.rig.kube.get(self.resource, "cluster")

    def entries(self):
        return {entry["nodeName"]: entry for entry in dig(self.get(), "status", "nodeStatuses") or ()}

    def condition(self):
        self.rig.settle()
        return condition_of(self.get(), "NodeControllerDegraded")

    def edit(self, change):
        while True:
            current = self.get()
            try:
                return self.rig.kube.patch(
                    self.resource, current, {"status": change(current["status"])}, "status"
                )
            except Conflict:
                continue

    def set_revision(self, revision):
        self.edit(lambda s: {"nodeStatuses": [e | {"currentRevision": revision} for e in s["nodeStatuses"]]})


@pytest.fixture(params=["ours", "without nodeUID", "OpenShift"])
def target(request, rig):
    if request.param == "ours":
        return Target(rig)
    real = request.param == "OpenShift" and real_data("crds/kubeapiservers.operator.openshift.io.yaml")
    rig.fleet.add_crd(yaml.safe_load(real.read_text()) if real else without_node_uid())
    head = {"apiVersion": OPERATORS.api_version, "kind": "KubeAPIServer", "metadata": {"name": "cluster"}}
    rig.kube.create(OPERATORS, head | {"spec": {"managementState": "Managed"}})
    rig.configure(masters={"target": {"apiVersion": OPERATORS.api_version, "resource": OPERATORS.plural}})
    return Target(rig, OPERATORS)


def test_masters_come_fail_get_replaced_and_go(rig, target):
    rig.fleet.add_node("b", {"node-role.kubernetes.io/master": "true"})
    rig.fleet.add_node("a", MASTER)
    rig.fleet.add_node("worker")
    rig.start("watch", "work")
    healthy = target.condition()
    assert (healthy["status"], healthy["reason"]) == ("False", "MasterNodesReady")
    assert healthy["message"] == "All master node(s) are ready"
    assert list(target.entries()) == ["a", "b"]
    assert rig.resync() == []

    rig.fleet.report("b", "Unknown")
    assert target.condition()["message"] == 'The master node(s) "b" not ready'
    target.edit(
        lambda s: {"conditions": [s["conditions"][0] | {"lastTransitionTime": "2021-01-01T00:00:00Z"}]}
    )
    rig.fleet.edit("a", {"status": {"conditions": None}}, subresource="status")
    degraded = target.condition()
    assert (degraded["status"], degraded["message"]) == ("True", 'The master node(s) "a,b" not ready')
    assert degraded["lastTransitionTime"] == "2021-01-01T00:00:00Z"

    target.set_revision(7)
    rig.settle()
    rig.processes[0].terminate()
    rig.processes[0].wait()
    rig.fleet.delete("a")
    rig.fleet.add_node("a", MASTER, status={})
    rig.start("watch")
    rig.settle()
    assert {name: e.get("currentRevision") for name, e in target.entries().items()} == {"b": 7, "a": None}

    rig.fleet.label("b", {"node-role.kubernetes.io/master": None})
    assert rig.resync() == []
    assert list(target.entries()) == ["a"]
    assert [(e["type"], e["reason"], e["message"]) for e in rig.events()] == [
        ("Normal", "MasterNodeObserved", "Observed new master node a"),
        ("Normal", "MasterNodeObserved", "Observed new master node b"),
        ("Normal", "MasterNodesReadyChanged", "All master node(s) are ready"),
        ("Normal", "MasterNodesReadyChanged", 'The master node(s) "b" not ready'),
        ("Normal", "MasterNodesReadyChanged", 'The master node(s) "a,b" not ready'),
        ("Warning", "MasterNodeRemoved", "Observed removal of master node a"),
        ("Normal", "MasterNodeObserved", "Observed new master node a"),
        ("Warning", "MasterNodeRemoved", "Observed removal of master node b"),
        ("Normal", "MasterNodesReadyChanged", 'The master node(s) "a" not ready'),
    ]
    assert {event["source"]["component"] for event in rig.events()} == {"queueworker-node-controller"}


def test_with_no_master_visible_entries_stay_until_their_node_is_gone(rig):
    target = Target(rig)
    node = rig.fleet.add_node("a", MASTER)
    rig.start("watch", "work")
    rig.settle()
    rig.fleet.label("a", dict.fromkeys(MASTER))
    condition = target.condition()
    assert (condition["status"], condition["reason"]) == ("Unknown", "NoMasterNodes")
    assert "node-role.kubernetes.io/control-plane" in condition["message"]
    assert target.entries() == {"a": {"nodeName": "a", "nodeUID": uid_of(node)}}
    rig.fleet.delete("a")
    until(lambda: not target.entries())


@pytest.mark.parametrize(
    ("typo", "missing"),
    [
        ({"name": "clustr"}, "controlplanes.queueworker.dev/clustr"),
        ({"resource": "controlplane"}, "controlplane.queueworker.dev/cluster"),
        ({"apiVersion": "queueworker.dev/v1"}, "controlplanes.queueworker.dev/cluster"),
    ],
)
def test_status_and_plan_name_a_target_that_is_not_there(rig, typo, missing):
    rig.fleet.add_node("a", MASTER)
    assert rig.json("plan")["warnings"] == []
    rig.configure(masters={"target": typo})
    rig.start("watch")
    [warning] = until(lambda: rig.status()["warnings"])
    assert warning.startswith(f"{missing} is not found, so NodeControllerDegraded is not published; check")
    assert warning in rig.cli("plan")


def test_a_concurrent_writer_loses_nothing(rig):
    target = Target(rig)
    rig.fleet.add_node("a", MASTER)
    rig.start("watch", "work")
    rig.settle()
    flapping = threading.Thread(target=lambda: [rig.fleet.report("a", s) for s in ["False", "True"] * 40])
    flapping.start()
    for number in range(40):
        target.edit(lambda s, n=number: {"conditions": [*s["conditions"], OTHER | {"type": f"Other{n}"}]})
        target.set_revision(number)
    flapping.join()
    until(lambda: target.condition()["status"] == "False")
    assert len(target.get()["status"]["conditions"]) == 41
    assert target.entries()["a"]["currentRevision"] == 39


def test_events_follow_the_write(rig):
    refusal = rig.proxy.on("PATCH .*controlplanes", status=500)
    rig.fleet.add_node("a", MASTER)
    rig.start("watch", "work")
    until(lambda: refusal.hits > 3)
    assert rig.events() == []
    rig.proxy.heal()
    until(lambda: not rig.queue().failing and len(rig.events()) == 2)
    assert len(rig.events("MasterNodeObserved")) == 1


def test_the_condition_is_written_even_when_the_list_is_refused(rig):
    crd = without_node_uid()
    status = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
    status["properties"]["nodeStatuses"]["minItems"] = 2
    rig.fleet.add_crd(crd)
    head = {"apiVersion": OPERATORS.api_version, "kind": "KubeAPIServer", "metadata": {"name": "cluster"}}
    rig.kube.create(OPERATORS, head)
    rig.configure(masters={"target": {"apiVersion": OPERATORS.api_version, "resource": OPERATORS.plural}})
    for name in "ab":
        rig.fleet.add_node(name, MASTER)
    rig.start("watch", "work")
    rig.settle()
    rig.fleet.delete("a")
    rig.fleet.report("b", "False")
    until(lambda: Target(rig, OPERATORS).condition()["message"] == 'The master node(s) "b" not ready')
    assert "422" in until(lambda: rig.queue().failing.get("masters"))["error"]
