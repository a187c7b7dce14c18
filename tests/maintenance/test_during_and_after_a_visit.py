"""What holds an order back, and what a node must show before it counts as done."""

from datetime import timedelta

import pytest

from queueworker.agent.node_agents import NODE_AGENTS, open_order
from queueworker.kube.objects import (
    DISRUPTION_BUDGETS,
    LEASES,
    NODES,
    PODS,
    Resource,
    annotations_of,
    id_of,
    labels_of,
)
from tests.support.maintenance import config_text, cycle, go
from tests.support.memory import REPLICA_SETS
from tests.support.names import IN_MAINTENANCE, OPERATIONAL, REQUIRED
from tests.support.nights import (
    EXAMPLES,
    HOUR,
    add_daemon,
    add_due,
    at_night,
    cordoned,
    endings,
    explained,
    phase,
    rebooted,
    set_ready,
    stalls,
    visits,
)

NIGHTLY = (EXAMPLES / "nightly-reboots.yaml").read_text()
DAEMON_SETS = Resource("apps/v1", "daemonsets")
MARKS = {
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
    "remediation.medik8s.io/exclude-from-remediation",
}


def test_without_an_interrupt_a_drain_that_ends_by_day_is_followed_by_no_reboot_until_the_night(world):
    night = at_night(world(NIGHTLY.replace("interrupts: true, ", "")))
    add_due(night, {"n": {}})
    night.add("spare")
    night.add_workload("db", "n", maxUnavailable=0)
    night.now = night.now.replace(day=10, hour=4, minute=55)
    night.play(5 * HOUR)
    night.cluster.delete(DISRUPTION_BUDGETS, "default/db")
    night.play(11 * HOUR)
    assert (rebooted(night), bool(night.cluster.get(PODS, "default/db-0"))) == ([], True)
    assert "at_night admitted the node, and is now false" in explained(night, "n")
    night.play(2 * HOUR)
    assert endings(night) == [("n", "done")]


@pytest.fixture
def under_alerts(world, receiver):
    """Gives the world once `n` is draining, and a way to set how many alerts fire."""

    def fire(count, status=200):
        data = {"resultType": "scalar", "result": [0, str(count)]}
        receiver.reply = lambda _: (status, {"data": data} if status == 200 else "down")

    def build(interrupts):
        calm = {"url": receiver.url, "query": "alerts", "expr": "value == 0"}
        checks = {"due": ("rebootRequired", None), "calm": ("prometheusInstant", calm)}
        checks["room"] = ("maxMaintenance", {"max": 1})
        profile = cycle("calm && room", "", "drain && reboot", "!due", "uncordon")
        profile[IN_MAINTENANCE]["transitions"] += [
            go("!calm", REQUIRED, "uncordon", interrupts=True)
        ] * interrupts
        night = world(
            config_text({"default": profile}, checks, {"reboot": ("runOnNode", {"action": "reboot"})})
        )
        fire(0)
        add_due(night, {"n": {}})
        night.add_pod("prometheus", "n")
        night.play(60, until=lambda: cordoned(night))
        return night, fire

    return build


def test_no_order_is_given_against_the_alert_that_admitted_the_node(under_alerts):
    night, fire = under_alerts(interrupts=False)
    fire(1)
    night.play(300)
    assert rebooted(night) == []
    fire(0)
    night.play(600)
    assert endings(night) == [("n", "done")]


@pytest.mark.parametrize("interrupts", [False, True])
def test_a_drain_that_takes_prometheus_along_is_finished_but_nobody_else_is_admitted(
    under_alerts, interrupts
):
    night, fire = under_alerts(interrupts)
    fire(0, 503)
    add_due(night, {"other": {}})
    night.play(600)
    assert (endings(night), cordoned(night)) == ([("n", "done")], [])


def test_the_triggers_behind_an_action_run_though_an_interrupt_holds_by_then(world):
    mark = "    - {type: alterLabel, name: mark, config: {key: patched}}\nprofiles:"
    night = at_night(world(NIGHTLY.replace("profiles:", mark).replace("&& reboot", "&& reboot && mark")))
    add_due(night, {"n": {}})
    night.play(HOUR)
    assert ("patched" in labels_of(night.node()), endings(night)) == (True, [("n", "done")])


def test_a_node_that_has_rebooted_meanwhile_is_not_rebooted_again(nightly):
    add_due(at_night(nightly), {"n": {}})
    nightly.hosts._start = lambda _: None  # Its agent is away.
    nightly.play(60, until=lambda: open_order(nightly.cluster.get(NODE_AGENTS, "n")))
    del nightly.hosts._start
    nightly.hosts.boot("n")
    nightly.play(HOUR)
    assert (rebooted(nightly), cordoned(nightly), phase(nightly)) == ([], [], "idle")


def marks(world):
    return MARKS & {*labels_of(world.node()), *annotations_of(world.node())}


@pytest.mark.parametrize("theirs", [set(), {"karpenter.sh/do-not-disrupt"}])
def test_autoscalers_are_kept_off_during_a_visit_and_their_own_marks_stay(nightly, theirs):
    add_due(at_night(nightly), {"n": {}})
    nightly.edit("n", {"metadata": {"annotations": dict.fromkeys(theirs, "true")}})
    nightly.play(HOUR, until=lambda: cordoned(nightly))
    assert marks(nightly) == MARKS
    nightly.play(HOUR)
    assert marks(nightly) == theirs


@pytest.fixture
def two_nodes(nightly):
    """`a` goes first, and has a network pod and a pod of `web`."""
    add_due(at_night(nightly), {"a": {}})
    add_daemon(nightly, "network", "a")
    nightly.cluster.save(
        DAEMON_SETS,
        {"metadata": {"namespace": "default", "name": "network"}, "spec": {"template": {"spec": {}}}},
    )
    nightly.add("b")
    nightly.hosts.start_agent("b", reboot_required=False)
    nightly.add_workload("web", "ab")

    def begin():
        nightly.play(60, until=lambda: cordoned(nightly))
        nightly.hosts.start_agent("b", reboot_required=True)

    nightly.begin = begin
    return nightly


def test_a_node_stays_cordoned_until_its_network_runs(two_nodes):
    two_nodes.hosts.all["a"].daemons_seconds = 20 * 60
    two_nodes.begin()
    two_nodes.play(10 * 60)
    assert (cordoned(two_nodes), phase(two_nodes, "a"), stalls(two_nodes)) == (["a"], "verifying", [])
    two_nodes.play(10 * 60)
    assert "after 15m, the pod default/network-a of the DaemonSet" in stalls(two_nodes)[0]
    two_nodes.play(HOUR)
    assert (endings(two_nodes), stalls(two_nodes)) == ([("a", "done"), ("b", "done")], [])


def test_a_status_from_before_the_reboot_is_no_evidence(two_nodes):
    two_nodes.hosts.all["a"].daemons_seconds = None
    two_nodes.begin()
    two_nodes.play(600, until=lambda: not cordoned(two_nodes))
    assert cordoned(two_nodes) == ["a"]


def test_a_daemon_that_was_already_broken_holds_nothing(two_nodes):
    set_ready(two_nodes, "default/network-a", "False")
    two_nodes.begin()
    two_nodes.play(600)
    assert endings(two_nodes) == [("a", "done"), ("b", "done")]


@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_daemon_whose_pod_is_gone_holds_only_while_its_daemon_set_is_there(two_nodes, is_deleted):
    two_nodes.begin()
    two_nodes.cluster.delete(PODS, "default/network-a")
    if is_deleted:
        two_nodes.cluster.delete(DAEMON_SETS, "default/network")
    two_nodes.play(600)
    assert cordoned(two_nodes) == ([] if is_deleted else ["a"])


def test_a_node_keeps_its_place_uncordoned_until_its_workloads_are_back(two_nodes):
    two_nodes.workloads.start_seconds = 25 * 60
    two_nodes.begin()
    two_nodes.play(10 * 60)
    assert (cordoned(two_nodes), phase(two_nodes, "a"), rebooted(two_nodes)) == ([], "recovering", ["a"])
    two_nodes.play(10 * 60)
    assert "its pod default/web-new-1 is not ready" in stalls(two_nodes)[0]
    two_nodes.workloads.start_seconds = 10
    two_nodes.play(HOUR)
    assert endings(two_nodes) == [("a", "done"), ("b", "done")]


@pytest.mark.parametrize(
    "change",
    [
        lambda cluster: cluster.delete(REPLICA_SETS, "default/web"),
        lambda cluster: cluster.patch(REPLICA_SETS, "default/web", {"spec": {"replicas": 1}}),
        lambda cluster: cluster.patch(REPLICA_SETS, "default/web", {"spec": {"template": {"new": 1}}}),
    ],
    ids=["deleted", "scaled down", "rolled out"],
)
def test_a_workload_that_its_owner_changes_in_mid_visit_holds_nothing(two_nodes, change):
    two_nodes.workloads.start_seconds = 9 * HOUR
    two_nodes.begin()
    two_nodes.play(300)
    change(two_nodes.cluster)
    two_nodes.play(30)
    assert endings(two_nodes)[0] == ("a", "done")


@pytest.mark.parametrize("status", ["Running", "Succeeded"])
def test_a_job_needs_no_recovery(nightly, status):
    add_due(at_night(nightly), {"n": {}})
    nightly.workloads.start_seconds = 9 * HOUR
    add_daemon(nightly, "backup", "n", "Job")
    nightly.cluster.patch(PODS, "default/backup-n", {"status": {"phase": status}})
    nightly.play(300)
    assert endings(nightly) == [("n", "done")]


@pytest.mark.parametrize("uncordons_in", ["the way out", "the next state"])
def test_a_pod_that_can_only_run_here_comes_back_before_the_next_node_goes(world, uncordons_in):
    text = NIGHTLY
    if uncordons_in == "the next state":
        text = text.replace("trigger: uncordon, ", "").replace(
            "    operational:", "    operational:\n      enter: uncordon"
        )
    night = at_night(world(text))
    add_due(night, {name: {"disk": name} for name in "ab"})
    night.add_workload("db", "ab")
    for number, name in enumerate("ab"):
        night.cluster.patch(PODS, f"default/db-{number}", {"spec": {"nodeSelector": {"disk": name}}})
    ready = []
    night.play(
        HOUR, lambda: ready.append(night.cluster.get(REPLICA_SETS, "default/db")["status"]["readyReplicas"])
    )
    assert ({ended for _, ended in endings(night)}, min(ready), ready[-1]) == ({"done"}, 1, 2)


@pytest.fixture
def upgrades(world):
    checks = {
        "room": ("maxMaintenance", {"max": 1}),
        "ready": ("condition", {"type": "Ready", "status": "True"}),
    }
    profile = cycle("room", "", "drain && upgrade", "ready", "mark && uncordon")
    triggers = {"upgrade": ("runOnNode", {"action": "upgrade"}), "mark": ("alterLabel", {"key": "done"})}
    night = world(config_text({"default": profile}, checks, triggers))
    add_due(night, {name: {"due": ""} for name in "ab"})
    night.play(HOUR, until=lambda: phase(night, "a") == "verifying")
    return night


def test_a_kubelet_that_dies_just_after_an_upgrade_halts_the_rest(upgrades):
    upgrades.play(45)
    set_ready(upgrades, "a", "Unknown", NODES)
    upgrades.play(HOUR)
    assert (rebooted(upgrades), cordoned(upgrades)) == (["a"], ["a"])
    assert any("halted" in text and "NotReady" in text for text in stalls(upgrades))


def test_a_kubelet_that_has_stopped_renewing_its_lease_is_not_believed_to_be_ready(upgrades):
    def renew():
        metadata = {"namespace": "kube-node-lease", "name": "a"}
        upgrades.cluster.save(LEASES, {"metadata": metadata, "spec": {"renewTime": upgrades.now.isoformat()}})

    renew()
    upgrades.play(300)
    assert cordoned(upgrades) == ["a"]
    renew()
    upgrades.play(10)
    assert endings(upgrades)[0] == ("a", "done")


def test_an_upgrade_is_done_once_the_node_has_stayed_ready_for_a_minute(upgrades):
    since = upgrades.now
    upgrades.play(HOUR)
    assert timedelta(seconds=59) < visits(upgrades)[0][0].left - since < timedelta(seconds=65)


def test_a_profile_that_only_sets_labels_has_no_guards(world):
    profile = cycle("due", "", "mark", "done")
    profile[OPERATIONAL]["transitions"] = [go("due && !done", REQUIRED)]
    night = world(config_text({"default": profile}, triggers={"mark": ("alterLabel", {"key": "marked"})}))
    for name in "nb":
        night.add(name, {"due": "", "node-role.kubernetes.io/control-plane": ""})
    night.play(10)
    assert (night.peak(), marks(night)) == (2, set())


def test_a_sentinel_that_returns_during_the_verification_ends_the_visit_as_still_due(two_nodes):
    two_nodes.begin()
    two_nodes.play(600, until=lambda: phase(two_nodes, "a") == "verifying")
    two_nodes.cluster.patch(NODE_AGENTS, "a", {"status": {"rebootRequired": True}})
    two_nodes.play(600)
    assert endings(two_nodes) == [("a", "still due"), ("b", "done")]


def test_a_small_scale_down_does_not_excuse_the_pods_that_are_still_wanted(two_nodes):
    two_nodes.add_workload("api", "aaab")
    two_nodes.workloads.start_seconds = 9 * HOUR
    two_nodes.begin()
    two_nodes.cluster.delete(REPLICA_SETS, "default/web")
    two_nodes.cluster.patch(REPLICA_SETS, "default/api", {"spec": {"replicas": 3}})
    two_nodes.play(600)
    assert phase(two_nodes, "a") == "recovering"


def test_an_operator_gets_a_moment_to_make_its_pod_anew(two_nodes):
    add_daemon(two_nodes, "db", "a", "Database")
    two_nodes.begin()
    two_nodes.play(600, until=lambda: phase(two_nodes, "a") == "ordering")
    two_nodes.cluster.delete(PODS, next(id_of(p) for p in two_nodes.cluster.items(PODS) if "db" in id_of(p)))
    two_nodes.play(600, until=lambda: not cordoned(two_nodes))
    two_nodes.play(15)
    assert phase(two_nodes, "a") == "recovering"
    two_nodes.play(15)
    assert endings(two_nodes)[0] == ("a", "done")


def test_a_visit_waits_while_the_file_has_lost_its_default_profile(nightly, tmp_path):
    def use(text):
        (tmp_path / "m.yaml").write_text(text)
        for _ in range(2):
            nightly.sync.files.reload()
        nightly.queue.add(nightly.plans)

    add_due(at_night(nightly), {"n": {}})
    nightly.play(60, until=nightly.peak)
    use(NIGHTLY.replace("name: default", "name: defualt"))
    nightly.play(60)
    assert "its profile default was removed from the file" in str(stalls(nightly))
    use(NIGHTLY)
    nightly.play(600)
    assert (rebooted(nightly), endings(nightly)) == (["n"], [("n", "done")])
