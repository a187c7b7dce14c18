"""Which pods a drain takes, in what order, and what it waits for."""

import re

import pytest

from queueworker.kube.failures import KubeError
from queueworker.kube.objects import NAMESPACES, PODS, Resource, condition_of, dig, name_of
from queueworker.syncs.maintenance.record import NodeRecord
from tests.support.draining import (
    DUE,
    OWNED,
    add_roomy_node,
    deploy,
    drained,
    kubectl,
    pods,
    protect,
    run_scheduler,
    use_drain,
)
from tests.support.maintenance import cycle, state_of
from tests.support.names import IN_MAINTENANCE, OPERATIONAL
from tests.support.rig import BUDGETS, own_rig, until

OURS = OWNED | {"namespace": "queueworker", "labels": {"app.kubernetes.io/name": "queueworker"}}
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def reasons(rig, node="n"):
    [maintenance] = [sync for sync in rig.json("explain", node)["syncs"] if sync["sync"] == "maintenance"]
    return dig(dict(enumerate(maintenance["profiles"])).get(0), "drain", "reasons") or {}


def finish(rig, pod):
    rig.fleet.edit(f"default/{pod}", {"status": {"phase": "Succeeded"}}, PODS, "status")


@pytest.mark.server
def test_beside_kubectl_with_the_real_scheduler_and_controllers():
    with own_rig() as rig:
        use_drain(rig, skipPods="app=storage", protect=[], maintenance={"conditions": True})
        run_scheduler(rig)
        before = {}
        for node in ("ours", "theirs"):
            add_roomy_node(rig, node, {"host": node})
            deploy(rig, f"web-{node}", 3, nodeSelector={"host": node}, volumes=SCRATCH)
            deploy(rig, f"sticky-{node}", nodeSelector={"host": node}, tolerations=[{"operator": "Exists"}])
            rig.fleet.add_pod(f"storage-{node}", node, {"labels": {"app": "storage"}})
            rig.fleet.add_pod(f"mirror-{node}", node, {"annotations": {"kubernetes.io/config.mirror": "x"}})
            for name in (f"bare-{node}", f"job-{node}"):
                rig.fleet.add_pod(name, node, {"ownerReferences": []})
            finish(rig, f"job-{node}")
            before[node] = {name for name in pods(rig) if node in name}
        rig.fleet.label("ours", DUE)
        planned = set(re.findall(r"evict pods/default/(\S+)", rig.cli("plan")))
        rig.start()
        kubectl(rig, "wait", "node/ours", "--for=condition=Drained", "--timeout=60s")
        kubectl(rig, "drain", "theirs", "--force", "--delete-emptydir-data", "--pod-selector=app!=storage")
        taken = {node: names - set(pods(rig)) for node, names in before.items()}
        assert planned == taken["ours"]
        for names in taken.values():
            assert sorted(name.split("-")[0] for name in names) == [
                "bare",
                "job",
                "sticky",
                "web",
                "web",
                "web",
            ]
        until(lambda: [name for name in pods(rig) if "sticky-ours" in name])
        rig.resync()
        said = {event["involvedObject"]["name"]: event["message"] for event in rig.events("Evicting")}
        assert said.keys() == taken["ours"]
        assert "no controller" in said["bare-ours"]
        assert all(("emptyDir data is lost" in text) == ("web" in name) for name, text in said.items())


def test_each_remaining_pod_has_a_reason_and_they_go_in_turn(rig):
    use_drain(
        rig,
        skipPods=["app=storage"],
        waitForPods="app in (batch,cron)",
        protect="emptyDir, doNotDisrupt",
        gracePeriod="7s",
    )
    rig.fleet.add_node("n", DUE)
    rig.fleet.add_node("spare")
    add = rig.fleet.add_pod
    for name in ("storage", "batch", "web"):
        add(name, "n", {"labels": {"app": name}})
    add("cache", "n", volumes=SCRATCH)
    add("pinned", "n", {"annotations": {"karpenter.sh/do-not-disrupt": "true"}})
    add("dns", "n", priorityClassName="system-cluster-critical")
    add("done", "n", {"finalizers": ["example.com/keep"]})
    finish(rig, "done")
    spec = {"nodeName": "n", "containers": [{"name": "c", "image": "i"}], "volumes": SCRATCH}
    rig.kube.create(PODS, {"metadata": OURS | {"name": "redis"}, "spec": spec})
    rig.start()
    until(lambda: "waiting on a drain: pods left: 6" in rig.cli("jobs"))
    add("late", "n", tolerations=[{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}])
    found = {id.partition("/")[2]: reason.partition(":")[0] for id, reason in reasons(rig).items()}
    assert found == dict.fromkeys(("batch", "cache", "pinned"), "waited for") | {
        "storage": "skipped",
        "late": "not chased",
        "done": "finished, so it does not hold the drain",
    } | dict.fromkeys(("web", "dns", "redis"), "goes after the pods that are waited for")
    assert "default/cache: waited for: it is protected as emptyDir" in rig.cli("explain", "n")
    assert rig.events("Evicting") == []

    for name in ("batch", "cache", "pinned"):
        finish(rig, name)
    for id, later in (("default/web", "default/dns"), ("default/dns", "queueworker/redis")):
        until(lambda id=id: reasons(rig).get(id) == "terminating")
        assert rig.kube.get(PODS, id)["metadata"]["deletionGracePeriodSeconds"] == 7
        assert reasons(rig)[later].startswith("goes ")
        rig.kube.request("DELETE", PODS.path(id), {"gracePeriodSeconds": 0})
    until(lambda: reasons(rig).get("queueworker/redis") == "terminating")
    rig.kube.request("DELETE", PODS.path("queueworker/redis"), {"gracePeriodSeconds": 0})
    until(lambda: drained(rig))
    assert pods(rig) == ["done", "late", "storage"]
    rig.fleet.edit("default/done", {"metadata": {"finalizers": None}}, PODS)


@pytest.mark.parametrize(
    "other", [None, {"unschedulable": True}, {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}]
)
def test_our_own_pods_stay_if_no_other_node_could_take_them(rig, other):
    use_drain(rig)
    rig.fleet.add_node("n", DUE)
    if other:
        rig.fleet.add_node("other", spec=other)
    spec = {"nodeName": "n", "containers": [{"name": "c", "image": "i"}]}
    rig.kube.create(PODS, {"metadata": OURS | {"name": "redis"}, "spec": spec})
    rig.fleet.add_pod("web", "n")
    rig.start()
    until(lambda: drained(rig))
    assert pods(rig) == ["redis"]


def test_a_blocked_drain_names_its_budgets_and_costs_a_few_requests_per_look(rig):
    use_drain(rig)
    rig.fleet.add_node("n", DUE)
    for number in range(30):
        rig.fleet.add_pod(
            f"db-{number}", "n", {"labels": {"app": "db", "tier": "twice" if number == 0 else "once"}}
        )
    rig.fleet.add_pod("vm", "n")
    protect(rig, "quorum", {"app": "db"})
    protect(rig, "second", {"tier": "twice"})
    denial = 'admission webhook "virt" denied the request: Eviction triggered evacuation of VMI'
    rig.proxy.on("POST .*/vm/eviction", status=429, message=denial)
    rig.start()
    found = until(
        lambda: (now := reasons(rig)) and all(r.startswith("blocked") for r in now.values()) and now
    )
    assert found["default/db-0"].endswith("(quorum, second)")
    assert "PodDisruptionBudget default/quorum" in found["default/db-1"]
    assert "evacuation of VMI" in found["default/vm"]
    assert rig.queue().failing == {}
    rig.settle()
    start = len(rig.proxy.requests)
    until(lambda: sum("/pods?" in str(each) for each in rig.proxy.requests[start:]) >= 2)
    assert sum("/eviction" in str(each) for each in rig.proxy.requests[start:]) <= 2 * 3


def test_it_waits_for_the_volumes_of_the_pods_that_left(rig):
    use_drain(rig, waitForVolumes=True, skipPods="app=storage")
    rig.fleet.add_node("n", DUE)
    attachments = Resource("storage.k8s.io/v1", "volumeattachments")
    size = {"storage": "1Gi"}
    for name in ("storage", "db"):
        volume = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": size,
            "csi": {"driver": "d", "volumeHandle": name},
        }
        claim = {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": size},
            "volumeName": f"pv-{name}",
        }
        attachment = {"attacher": "d", "nodeName": "n", "source": {"persistentVolumeName": f"pv-{name}"}}
        rig.kube.create(
            Resource("v1", "persistentvolumes"), {"metadata": {"name": f"pv-{name}"}, "spec": volume}
        )
        named = {"namespace": "default", "name": name}
        rig.kube.create(Resource("v1", "persistentvolumeclaims"), {"metadata": named, "spec": claim})
        rig.kube.create(attachments, {"metadata": {"name": name}, "spec": attachment})
        mounts = [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]
        rig.fleet.add_pod(name, "n", {"labels": {"app": name}}, volumes=mounts)

    def report(*handles):
        attached = [{"name": f"kubernetes.io/csi/d^{each}", "devicePath": ""} for each in handles]
        rig.fleet.edit("n", {"status": {"volumesAttached": attached}}, subresource="status")

    report("storage", "db")
    rig.start()
    until(lambda: "volume attached: pv-db" in rig.cli("explain", "n"))
    rig.fleet.delete("db", attachments)
    until(lambda: "volume attached: kubernetes.io/csi/d^db" in rig.cli("explain", "n"))
    assert not drained(rig)
    report("storage")
    until(lambda: drained(rig))


def test_an_interrupt_ends_a_blocked_drain_for_good(rig):
    use_drain(rig, "!due", maintenance={"conditions": True})
    rig.fleet.add_node("n", DUE)
    rig.fleet.add_node("idle")
    rig.fleet.add_pod("db", "n", {"labels": {"app": "db"}})
    protect(rig, "quorum", {"app": "db"})
    _, worker, _ = rig.start()
    kubectl(rig, "wait", "node/n", "--for=condition=DrainInProgress", "--timeout=60s")
    assert re.search(
        r"MaintenanceInProgress +True .* Profile default is in", kubectl(rig, "describe", "node", "n")
    )
    until(lambda: rig.events("DrainBlocked"))
    rig.fleet.label("n", {"due": None})
    until(lambda: state_of(rig.fleet.node("n")) == OPERATIONAL)
    worker.kill()
    rig.redis.flushall()
    rig.fleet.delete("default/quorum", BUDGETS)
    rig.start("work")
    kubectl(rig, "wait", "node/n", "--for=condition=DrainInProgress=False", "--timeout=60s")
    assert rig.resync() == []
    assert (pods(rig), drained(rig), rig.fleet.node("n")["spec"]) == (["db"], False, {})
    assert '"!due"' in rig.events("MaintenanceInterrupted")[0]["message"]
    assert [c["type"] for c in rig.fleet.node("idle")["status"]["conditions"]] == ["Ready"]


def test_uncordoning_a_drained_node_is_a_warning(rig):
    use_drain(rig, maintenance={"conditions": True})
    rig.fleet.add_node("n", DUE)
    rig.start()
    until(lambda: dig(condition_of(rig.fleet.node("n"), "Drained"), "status") == "True")
    rig.fleet.edit("n", {"spec": {"unschedulable": None}})
    until(lambda: rig.events("DrainedNodeUncordoned"))
    until(lambda: condition_of(rig.fleet.node("n"), "Drained")["status"] == "False")
    rig.fleet.edit("n", {"spec": {"unschedulable": True}})
    assert rig.resync() == []
    assert (state_of(rig.fleet.node("n")), condition_of(rig.fleet.node("n"), "Drained")["status"]) == (
        IN_MAINTENANCE,
        "False",
    )


def test_no_pods_holds_a_node_until_its_job_has_finished(rig):
    use_drain(rig, checks={"due": ("noPods", {"selector": "app=batch,tier!=low"})})
    rig.fleet.add_node("n")
    rig.fleet.add_node("free")
    rig.fleet.add_pod("batch", "n", {"labels": {"app": "batch"}})
    rig.start()
    until(lambda: drained(rig, "free"))
    assert "pods=default/batch" in rig.cli("explain", "n")
    finish(rig, "batch")
    until(lambda: drained(rig))
    assert list(map(name_of, rig.kube.items(PODS))) == []


def test_an_in_tree_volume_of_a_pod_that_stays_is_known_under_its_csi_name(world):
    drain = ("eviction", {"action": "drain", "waitForVolumes": True, "skipPods": "app=storage"})
    world = world({"default": cycle(enter="drain")}, triggers={"drain": drain})
    volume = {"awsElasticBlockStore": {"volumeID": "aws://eu-west-1a/vol-1"}}
    world.cluster.save(Resource("v1", "persistentvolumes"), {"metadata": {"name": "pv"}, "spec": volume})
    claim = {"metadata": {"namespace": "default", "name": "data"}, "spec": {"volumeName": "pv"}}
    world.cluster.save(Resource("v1", "persistentvolumeclaims"), claim)
    mounts = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    world.add_pod("storage", "n", {"labels": {"app": "storage"}}, volumes=mounts)
    world.add("n", DUE)
    for disks, is_drained in ((["vol-1", "vol-2"], False), (["vol-1"], True)):
        attached = [{"name": f"kubernetes.io/csi/ebs.csi.aws.com^{disk}"} for disk in disks]
        world.edit("n", {"status": {"volumesAttached": attached}})
        world.play(30)
        assert NodeRecord.read(world.node()).is_drained == is_drained


def test_a_pod_whose_namespace_is_being_deleted_is_waited_for(rig):
    use_drain(rig)
    rig.fleet.add_node("n", DUE)
    rig.kube.create(NAMESPACES, {"metadata": {"name": "leaving"}})
    spec = {"nodeName": "n", "containers": [{"name": "c", "image": "i"}], "terminationGracePeriodSeconds": 0}
    rig.kube.create(PODS, {"metadata": {"namespace": "leaving", "name": "web"} | OWNED, "spec": spec})
    rig.fleet.delete("leaving", NAMESPACES)

    def refuses_new_objects():
        try:
            rig.kube.request(
                "POST", "/api/v1/namespaces/leaving/configmaps?dryRun=All", {"metadata": {"name": "x"}}
            )
        except KubeError:
            return True

    until(refuses_new_objects)
    rig.start()
    assert "is being deleted" in until(lambda: rig.events("DrainBlocked"))[0]["message"]
    assert rig.queue().failing == {}
    rig.fleet.delete("leaving/web", PODS)
    until(lambda: drained(rig))
