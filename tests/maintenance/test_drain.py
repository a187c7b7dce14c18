import pytest

from queueworker.engine.store import counters
from queueworker.kube.objects import (
    PODS,
    Resource,
    annotations_of,
    is_deleting,
    labels_of,
    name_of,
    uid_of,
    version_of,
)
from tests.support.draining import DUE, drained, pods, use_drain
from tests.support.maintenance import History, config_text, cycle, data, state_of, use
from tests.support.names import DATA, IN_MAINTENANCE, OPERATIONAL, REQUIRED, STATE_LABEL
from tests.support.rig import BUDGETS, until

DRAINED = {"drained": ("alterLabel", {"key": "drained"})}


def owned_by(kind, owner):
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": name_of(owner), "uid": uid_of(owner)}
    return {"ownerReferences": [reference | {"controller": True}]}


def workload(rig, kind, metadata=None, **spec):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
    spec |= {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    named = {"namespace": "default", "generateName": "w"} | (metadata or {})
    return rig.kube.create(Resource("apps/v1", f"{kind.lower()}s"), {"metadata": named, "spec": spec})


def test_nodes_that_only_wait_cost_etcd_no_list_of_pods_and_share_their_workloads(rig):
    use(rig, config_text({"default": cycle("done")}))
    daemons = workload(rig, "DaemonSet")
    for name in "abc":
        rig.fleet.add_node(name, DUE)
        rig.fleet.add_pod(name, name, owned_by("DaemonSet", daemons))
    before = len(rig.audit())
    rig.start()
    rig.settle()
    asked = [entry["requestURI"] for entry in rig.audit()[before:]]
    assert ["resourceVersion=0" in each for each in asked if "/pods?" in each] == [True] * 3
    assert sum("/daemonsets/" in each for each in asked) == 1
    assert {labels.get("owner") for _, labels, _ in counters.read(rig.redis)} == {
        f"daemon_set_{name_of(daemons)}"
    }


@pytest.mark.parametrize(
    "where", [{"on_admit": "drain && drained"}, {"on_admit": "cordon", "enter": "drain && drained"}]
)
def test_evictions_and_messages_follow_admission(rig, receiver, where):
    hook = ("webhook", {"url": receiver.url, "message": "started"}, {"type": "periodic"})
    profile = cycle("room", notify="started", on_leave="uncordon", **where)
    use(
        rig,
        config_text(
            {"default": profile}, {"room": ("maxMaintenance", {"max": 1})}, DRAINED, {"started": hook}
        ),
    )
    deployment = workload(rig, "Deployment", replicas=4)
    replicas = workload(rig, "ReplicaSet", owned_by("Deployment", deployment))
    for name in "ab":
        rig.fleet.add_node(name, DUE)
        rig.fleet.add_pod(f"web-{name}", name, owned_by("ReplicaSet", replicas))
    rig.fleet.add_pod("agent", "a", owned_by("DaemonSet", workload(rig, "DaemonSet")))
    rig.fleet.add_pod("mirror", "a", {"annotations": {"kubernetes.io/config.mirror": "x"}})
    nodes, removals = History(rig), History(rig, PODS)
    rig.start("work", "work", "write", "watch")
    for turn in (1, 2):
        name = until(lambda turn=turn: nodes.order()[turn - 1 :])[0]
        until(lambda name=name: drained(rig, name))
        assert [body["node"] for body in receiver.bodies()] == nodes.order()[:turn]
        rig.fleet.label(name, {"done": ""})
    assert rig.resync() == []
    assert pods(rig) == ["agent", "mirror"]
    deleted = until(
        lambda: (gone := [e["object"] for e in removals.events if e["type"] == "DELETED"])[1:] and gone
    )
    for pod in deleted:
        earlier = [e["object"] for e in nodes.events if int(version_of(e["object"])) < int(version_of(pod))]
        node = [node for node in earlier if name_of(node) == pod["spec"]["nodeName"]][-1]
        assert (labels_of(node)[STATE_LABEL], node["spec"]["unschedulable"]) == (IN_MAINTENANCE, True)
    assert (rig.fleet.node("a")["spec"], list(annotations_of(rig.fleet.node("a")))) == (
        {},
        [DATA, "queueworker.dev/visits.v1"],
    )
    assert {event["related"]["name"] for event in rig.events("Evicting")} == {"a", "b"}
    owner = {"owner": f"deployment_{name_of(deployment)}", "profile": "default"}
    assert {name: total for name, labels, total in counters.read(rig.redis) if labels == owner} == {
        "maintenance_controller_pod_shuffle_count": 2,
        "maintenance_controller_pod_shuffles_per_replica": 0.5,
    }


def test_a_real_disruption_budget_blocks_and_an_uncordon_stops_the_drain(rig):
    use_drain(rig, evictionTimeout="1s")
    rig.enter_context(rig.cluster.controllers("disruption-controller"))
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    rig.kube.create(BUDGETS, {"metadata": {"namespace": "default", "name": "quorum"}, "spec": spec})
    rig.fleet.add_node("n", DUE)
    rig.fleet.add_node("elsewhere")
    rig.fleet.edit("elsewhere", {"spec": {"taints": None}})
    rig.fleet.add_pod("db-0", "n", {"labels": {"app": "db"}})
    until(lambda: rig.kube.get(BUDGETS, "default/quorum")["status"]["currentHealthy"])
    rig.start()
    until(lambda: rig.events("DrainTimedOut"))
    [blocked] = rig.events("DrainBlocked")
    assert "Pod default/db-0 cannot be evicted: PodDisruptionBudget default/quorum" in blocked["message"]
    assert (state_of(rig.fleet.node("n")), rig.queue().failing) == (IN_MAINTENANCE, {})

    rig.fleet.edit("n", {"spec": {"unschedulable": None}})
    assert "kubectl cordon n" in until(lambda: rig.events("DrainInterrupted"))[0]["message"]
    rig.fleet.add_pod("db-1", "elsewhere", {"labels": {"app": "db"}})
    until(lambda: rig.kube.get(BUDGETS, "default/quorum")["status"]["disruptionsAllowed"])
    assert rig.resync() == []
    assert (pods(rig), rig.fleet.node("n")["spec"]) == (["db-0", "db-1"], {})

    rig.fleet.edit("n", {"spec": {"unschedulable": True}})
    until(lambda: drained(rig))
    assert pods(rig) == ["db-1"]


def test_a_pod_recreated_elsewhere_is_left_alone(rig):
    use_drain(rig)
    rig.fleet.add_node("n", DUE)
    rig.fleet.add_pod("db-0", "n")
    eviction = rig.proxy.on("POST .*/eviction", hold=True)
    rig.start()
    until(lambda: eviction.hits)
    rig.fleet.delete("default/db-0", PODS)
    moved = rig.fleet.add_pod("db-0", "elsewhere")
    eviction.release.set()
    until(lambda: drained(rig))
    assert uid_of(rig.kube.get(PODS, "default/db-0")) == uid_of(moved)


@pytest.mark.parametrize("force", [False, True])
def test_an_inherited_drain_waits_for_terminating_pods_unless_forced(rig, force):
    use_drain(rig, forceEviction=force)
    rig.fleet.add_node("n", DUE, data(default=[IN_MAINTENANCE, REQUIRED]), spec={"unschedulable": True})
    rig.fleet.add_pod("slow", "n", terminationGracePeriodSeconds=1)
    rig.start()
    if not force:
        until(lambda: is_deleting(rig.kube.get(PODS, "default/slow")))
        runs = rig.queue().counts["runs"]
        until(lambda: rig.queue().counts["runs"] > runs + 3)
        assert not drained(rig)
        rig.kube.request("DELETE", PODS.path("default/slow"), {"gracePeriodSeconds": 0})
    until(lambda: drained(rig))
    assert len(rig.events("ForceDeleting")) == force
    rig.fleet.label("n", {"done": ""})
    until(lambda: state_of(rig.fleet.node("n")) == OPERATIONAL)
    assert rig.fleet.node("n")["spec"] == {}


def test_affinity_lets_nodes_without_sensitive_pods_go_first(rig):
    use(rig, config_text({"default": cycle("considerate")}, {"considerate": ("affinity", None)}))
    term = {"matchExpressions": [{"key": STATE_LABEL, "operator": "In", "values": [OPERATIONAL]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}
    for name in "ab":
        rig.fleet.add_node(name, DUE | {STATE_LABEL: REQUIRED}, data(default=[REQUIRED]))
    rig.fleet.add_pod("picky", "a", affinity={"nodeAffinity": preferred})
    history = History(rig)
    rig.start()
    rig.resync()
    until(lambda: history.order() == ["b", "a"])


def test_a_message_is_not_repeated_while_its_write_fails(rig, receiver):
    hook = ("webhook", {"url": receiver.url, "message": "started"}, {"type": "periodic"})
    use(rig, config_text({"default": cycle(notify="started")}, notify={"started": hook}))
    rig.fleet.add_node("n", DUE, data(default=[IN_MAINTENANCE, REQUIRED]))
    outage = rig.proxy.on("PATCH /api/v1/nodes", status=503, times=5)
    rig.start()
    until(lambda: outage.hits == 5 and not rig.queue().failing)
    rig.settle()
    assert len(receiver.bodies()) == 1
