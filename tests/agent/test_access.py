"""What an agent's token may do, and what an agent costs."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from queueworker import NodeWriter, WriteFailed, WriteWithdrawn
from queueworker.agent import updates
from queueworker.agent.node_agents import NODE_AGENTS, find_or_create
from queueworker.kube.client import MERGE, Kube
from queueworker.kube.failures import ApiError
from queueworker.kube.objects import NODES, PODS, annotations_of, labels_of, reference_to
from tests.support.rig import until

PREFIX = "machineconfiguration.openshift.io/"
ORDER = {"order": {"id": "x", "action": "reboot", "expires": "2999-01-01T00:00:00Z"}}


@pytest.mark.parametrize("credential", ["pod", "kubelet"])
def test_a_token_reaches_no_further_than_the_status_of_its_own_object(rig, agents, credential):
    own, other, _ = (rig.fleet.add_node(name) for name in ("n", "other", "third"))
    rig.fleet.add_pod("web", "other")
    find_or_create(rig.kube, "third")
    as_kubelet = rig.cluster.write_kubeconfig("kubelet", rig.cluster.kubelet_token)
    kube = rig.enter_context(
        closing(Kube(str(agents.kubeconfig("n") if credential == "pod" else as_kubelet)))
    )

    def refused(method, path, body=None):
        with pytest.raises(ApiError, match="answered 403"):
            kube.request(method, path, body, MERGE if method == "PATCH" else "application/json")

    def new(node, **metadata):
        named = {"name": node["metadata"]["name"], "ownerReferences": [reference_to(node)]}
        return {"apiVersion": NODE_AGENTS.api_version, "kind": "NodeAgent", "metadata": named | metadata}

    for body in (new(other), new(own) | {"spec": ORDER}, new(own, finalizers=["a.b/c"])):
        refused("POST", NODE_AGENTS.collection(), body)
    find_or_create(kube, "n")
    report = {"status": {"rebootRequired": True}}
    written = kube.request("PATCH", NODE_AGENTS.path("n", "status"), report | {"spec": ORDER}, MERGE)
    assert (written["status"], written.get("spec")) == (report["status"], None)
    refused("PATCH", NODE_AGENTS.path("third", "status"), report)
    for name in ("n", "third"):
        refused("PATCH", NODE_AGENTS.path(name), {"spec": ORDER})
        refused("DELETE", NODE_AGENTS.path(name))
    for name in ("n", "other") if credential == "pod" else ("other",):
        for subresource in ("", "status"):
            refused("PATCH", NODES.path(name, subresource), {"metadata": {"labels": {"a": "b"}}})
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}}
    refused("POST", PODS.path("default/web", "eviction"), eviction)
    with pytest.raises(ApiError, match="answered 422"):
        kube.request("PATCH", NODE_AGENTS.path("n", "status"), {"status": {"problem": "x" * 10**6}}, MERGE)


def test_update_state_by_way_of_the_cluster(rig, agents):
    rig.fleet.add_node("n")
    rig.fleet.add_node("other")
    kubeconfig = agents.kubeconfig("n")
    writer = rig.enter_context(NodeWriter(via="cluster", kubeconfig=kubeconfig, timeout=30))
    with NodeWriter(via="cluster", kubeconfig=kubeconfig, timeout=1) as hasty, pytest.raises(WriteWithdrawn):
        hasty.set_ssh_accessed("n")
    rig.start()
    env = {"KUBECONFIG": str(kubeconfig), "REDIS_URL": "", "QUEUEWORKER_SETTINGS": ""}
    rig.cli("node", "degraded", "n", "--reason", "disk <full>", "--via", "cluster", env=env)
    assert annotations_of(rig.fleet.node("n")) == {
        f"{PREFIX}state": "Degraded",
        f"{PREFIX}reason": "disk <full>",
    }
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda config: writer.set_done("n", config), "abc"))
    configs = [entry["after"] for entry in rig.json("journal", "n") if entry["object"] == "nodes/n"][1:]
    assert sorted(after["metadata"]["annotations"][f"{PREFIX}currentConfig"] for after in configs) == [
        "a",
        "b",
        "c",
    ]
    assert {
        entry["user"]["username"]
        for entry in rig.audit()
        if entry["verb"] == "patch" and "/nodes/" in entry["requestURI"]
    } == {"admin"}

    with pytest.raises(WriteFailed, match="token is bound to"):
        writer.set_working("other")
    with closing(Kube(str(kubeconfig))) as kube, pytest.raises(WriteFailed, match="is no update state"):
        updates.send(kube, "n", {"cloud.sap/maintenance-data": "{}"}, 30)
    rig.fleet.annotate("n", {"bulk": "x" * (256 * 1024 - 1000)})
    with pytest.raises(WriteFailed, match="answered 422") as refusal:
        writer.set_degraded("n", "y" * 2000)
    assert type(refusal.value) is WriteFailed
    writer.set_working("n")
    assert (annotations_of(rig.fleet.node("n"))[f"{PREFIX}state"], labels_of(rig.fleet.node("n"))) == (
        "Working",
        {},
    )


def test_an_idle_agent_writes_nothing_holds_one_watch_and_causes_no_job(rig, agents):
    rig.fleet.add_node("n")
    looks = rig.directory / "looks"
    rig.start()
    agents.start("n", f"--sentinel-command=echo >> {looks}; false", server=rig.proxy.url)
    until(lambda: agents.status("n", "bootID") and rig.proxy.seen("watch=true"))
    rig.settle()
    before = len(rig.proxy.requests), rig.queue().counts, len(looks.read_text())
    until(lambda: len(looks.read_text()) > before[2] + 5)
    assert (len(rig.proxy.requests), rig.queue().counts, len(rig.proxy.seen("watch=true"))) == (
        *before[:2],
        1,
    )


def test_the_agent_imports_neither_rq_nor_redis():
    code = "import sys, queueworker.cli, queueworker.agent.agent\n"
    code += "print({'rq', 'redis', 'click'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'click'}\n"


@pytest.mark.parametrize(
    ("flag", "problem"),
    [
        ("--action=reboot", "as NAME=COMMAND"),
        ("--period=1w", "1h30m or 3d"),
        ("--boot-id-file=/nonexistent", "check --boot-id-file"),
        ("--node=Worker_1", "not a node's name"),
    ],
)
def test_a_bad_flag_is_named(rig, flag, problem):
    assert problem in rig.cli("agent", "--node=n", flag, code=2)
