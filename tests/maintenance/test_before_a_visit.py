"""The guards that admit a node, each on a night when it must hold and on one when it must not."""

from datetime import timedelta

import pytest

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.kube.objects import CONFIG_MAPS, DISRUPTION_BUDGETS, NODES, PODS, condition_of, labels_of
from queueworker.syncs.maintenance.checks.requested import REQUESTS
from queueworker.syncs.maintenance.checks.skips import EXCEPTIONS
from queueworker.syncs.maintenance.record import NodeRecord
from tests.support.nights import (
    EXAMPLES,
    HOUR,
    MASTER,
    ZONE,
    add_daemon,
    add_due,
    at_night,
    chat,
    cordoned,
    endings,
    explained,
    pause,
    phase,
    rebooted,
    set_ready,
    skip,
    stalls,
    visits,
)

ROLLING = (EXAMPLES / "rolling-reboots.yaml").read_text()
NIGHTLY = (EXAMPLES / "nightly-reboots.yaml").read_text()
ALL_AT_ONCE = NIGHTLY.replace("max: 1, countUnavailable: true", "max: 100%")
MASTERS = ("master-a", "master-b", "master-c")


def add_masters(world, label=MASTER, names=MASTERS):
    add_due(world, {name: {label: "", ZONE: name} for name in names})
    for name in names:
        add_daemon(world, "etcd", name, "Node")


@pytest.mark.parametrize("label", [MASTER, "node-role.kubernetes.io/master"])
def test_masters_go_one_at_a_time_whatever_the_file_says(world, label):
    night = at_night(world(ALL_AT_ONCE))
    night.workers = 4
    add_masters(night, label)
    night.play(HOUR)
    assert (rebooted(night), night.peak(), cordoned(night)) == (list(MASTERS), 1, [])


def test_a_master_whose_etcd_stays_down_is_the_only_one_rebooted(patch_night):
    for name in MASTERS:
        add_daemon(patch_night, "etcd", name, "Node")
        patch_night.hosts.all[name].daemons_seconds = None
    patch_night.play(1.2 * HOUR)
    [first] = [name for name in rebooted(patch_night) if name in MASTERS]
    assert cordoned(patch_night) == [first]
    [told] = chat(patch_night)
    assert all(part in told for part in ("halted", f"etcd-{first} is not ready", f"queueworker skip {first}"))
    skip(patch_night, first)
    patch_night.play(HOUR)
    assert [name for name in rebooted(patch_night) if name in MASTERS] == [first]


@pytest.mark.parametrize(
    ("harm", "mend", "cause"),
    [
        (
            lambda w: set_ready(w, "sick", "False", NODES),
            lambda w: set_ready(w, "sick", "True", NODES),
            "sick is NotReady",
        ),
        (
            lambda w: w.edit("sick", {"spec": {"unschedulable": True}}),
            lambda w: w.edit("sick", {"spec": {"unschedulable": None}}),
            "kubectl uncordon sick",
        ),
        (
            lambda w: set_ready(w, "default/etcd-sick", "False"),
            lambda w: set_ready(w, "default/etcd-sick", "True"),
            "static pod etcd-sick",
        ),
    ],
)
def test_a_sick_master_holds_the_other_masters_but_no_worker(world, harm, mend, cause):
    night = at_night(world(ALL_AT_ONCE))
    add_masters(night, names=["master", "sick"])
    add_due(night, {"worker": {}})
    night.hosts.start_agent("sick", reboot_required=False)
    harm(night)
    night.play(600)
    assert rebooted(night) == ["worker"]
    assert cause in str(stalls(night))
    mend(night)
    night.play(600)
    assert (rebooted(night), stalls(night)) == (["master", "worker"], [])


def test_a_master_that_fails_during_the_drain_of_another_stops_that_reboot(nightly):
    add_masters(at_night(nightly))
    for name in MASTERS:
        nightly.add_pod(f"web-{name}", name)
    nightly.play(HOUR, until=lambda: cordoned(nightly))
    set_ready(nightly, f"default/etcd-{next(n for n in MASTERS if n not in cordoned(nightly))}", "False")
    nightly.play(600)
    assert rebooted(nightly) == []


def test_a_lone_master_goes(nightly):
    add_masters(at_night(nightly), names=["master"])
    nightly.play(HOUR)
    assert endings(nightly) == [("master", "done")]


def test_a_guard_that_is_turned_off_does_not_hold(world):
    night = at_night(world(ALL_AT_ONCE, settings={"guardsOff": ["controlPlane"]}))
    add_masters(night)
    night.play(HOUR)
    assert night.peak() == 3


BLOCKS = {
    "budget": lambda w: w.add_workload("db", ["a"], maxUnavailable=0),
    "bare pod": lambda w: w.add_pod("db-0", "a", {"ownerReferences": []}),
    "karpenter": lambda w: w.add_pod("db-0", "a", {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}),
    "autoscaler": lambda w: w.add_pod(
        "db-0", "a", {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}
    ),
}


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize(
    "protect", ["", ", protect: doNotDisrupt", ", protect: [emptyDir]", ", protect: '${UNSET:}'"]
)
def test_a_node_whose_drain_would_block_goes_last_and_its_pod_stays(world, block, protect):
    night = at_night(world(NIGHTLY.replace("action: drain", f"action: drain{protect}")))
    add_due(night, dict.fromkeys("abc"))
    BLOCKS[block](night)
    night.play(HOUR)
    assert (night.order()[-1], rebooted(night), cordoned(night)) == ("a", ["b", "c"], ["a"])
    assert "db-0" in explained(night, "a")
    night.cluster.delete(PODS, "default/db-0")
    night.play(600)
    assert rebooted(night) == ["a", "b", "c"]


def test_nodes_that_would_all_block_do_not_wait_for_each_other(nightly):
    add_due(at_night(nightly), dict.fromkeys("abc"))
    nightly.add_workload("longhorn", "abc", maxUnavailable=0)
    nightly.play(30)
    assert len(cordoned(nightly)) == 1
    nightly.cluster.delete(DISRUPTION_BUDGETS, "default/longhorn")
    nightly.play(HOUR)
    assert rebooted(nightly) == ["a", "b", "c"]


def test_a_node_that_is_not_ready_goes_last(world):
    night = at_night(world(NIGHTLY.replace(", countUnavailable: true", "")))
    add_due(night, dict.fromkeys("abc"))
    set_ready(night, "a", "False", NODES)
    night.play(HOUR)
    assert night.order()[-1] == "a"


def test_an_empty_protect_takes_every_pod(world):
    night = at_night(world(NIGHTLY.replace("action: drain", "action: drain, protect: []")))
    add_due(night, {"a": {}})
    BLOCKS["bare pod"](night)
    night.play(HOUR)
    assert endings(night) == [("a", "done")]


def test_karpenters_mark_may_be_a_duration(nightly):
    add_due(at_night(nightly), {"n": {}})
    nightly.add_pod("job", "n", {"annotations": {"karpenter.sh/do-not-disrupt": "30m"}})
    nightly.cluster.patch(PODS, "default/job", {"status": {"startTime": nightly.now.isoformat()}})
    nightly.play(29 * 60)
    assert rebooted(nightly) == []
    nightly.play(10 * 60)
    assert rebooted(nightly) == ["n"]


def test_a_drain_that_cannot_end_is_not_begun_until_a_node_joins(nightly):
    add_due(at_night(nightly), {"n": {}})
    nightly.add_workload("web", "nn", minAvailable=1)
    nightly.play(HOUR)
    assert (visits(nightly), cordoned(nightly)) == ([], [])
    assert "no other node could take one" in stalls(nightly)[0]
    nightly.add("spare")
    nightly.hosts.start_agent("spare", reboot_required=False)
    nightly.play(HOUR)
    assert (endings(nightly), stalls(nightly)) == ([("n", "done")], [])


def test_a_lone_node_is_drained_if_no_budget_needs_a_replacement(nightly):
    add_due(at_night(nightly), {"n": {}})
    nightly.add_workload("web", "nn")
    nightly.add_workload("db", "n", maxUnavailable=1)
    nightly.play(HOUR)
    assert endings(nightly) == [("n", "done")]


def test_a_failed_action_halts_a_file_that_asks_for_no_halt(world):
    night = at_night(world(NIGHTLY.replace("max: 1, countUnavailable: true", "max: 2")))
    add_due(night, {"a": {}})
    night.hosts.all["a"].fails = True
    night.play(60)
    add_due(night, {"b": {}})
    night.play(HOUR)
    assert rebooted(night) == ["a"]
    skip(night, "a", "1h")
    night.play(600)
    assert (endings(night), cordoned(night)) == ([("a", "skipped"), ("b", "done")], ["a"])
    night.hosts.all["a"].fails = False
    night.play(2 * HOUR)
    assert not any("halted" in text for text in stalls(night))


def test_the_chat_hears_once_of_a_failure_and_once_of_the_end_of_its_halt(patch_night):
    patch_night.hosts.all["canary"].fails = True
    patch_night.play(HOUR)
    [halt] = chat(patch_night)
    assert "halted: an action has failed on canary" in halt
    assert "exited with 1" in halt
    skip(patch_night, "canary")
    patch_night.play(HOUR)
    assert sorted(text[:40] for text in chat(patch_night)[1:]) == [
        "The rollout of reboots is no longer halt",
        "The visit of canary for reboots has ende",
    ]
    assert len(rebooted(patch_night)) == 10


@pytest.mark.parametrize("when", ["acting", "soaking"])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_canary_whose_node_is_deleted_halts_the_waves(patch_night, when, is_replaced):
    if when == "acting":
        patch_night.hosts.all["canary"].comes_back = False
    patch_night.play(HOUR, until=lambda: rebooted(patch_night))
    patch_night.play(300)
    patch_night.cluster.delete(NODES, "canary")
    if is_replaced:
        patch_night.add("canary")
        patch_night.cluster.patch(NODES, "canary", {"metadata": {"uid": "new"}})
        patch_night.hosts.start_agent("canary", reboot_required=False)
    patch_night.play(HOUR)
    assert rebooted(patch_night) == ["canary"]
    assert ["canary is lost" in text for text in chat(patch_night)] == [True]
    skip(patch_night, "canary", "10m")
    patch_night.play(HOUR)
    assert (len(rebooted(patch_night)), stalls(patch_night)) == (10, [])
    assert list(patch_night.cluster.items(CONFIG_MAPS)) == []


def test_a_node_that_is_scaled_away_before_its_order_or_after_its_soak_halts_nothing(patch_night):
    patch_night.add_workload("db", ["worker-a1"], maxUnavailable=0)
    patch_night.play(2 * HOUR, until=lambda: "worker-a1" in cordoned(patch_night))
    for name in ("canary", "worker-a1"):
        patch_night.cluster.delete(NODES, name)
    patch_night.play(HOUR)
    assert (len(rebooted(patch_night)), chat(patch_night)) == (9, [])


def test_a_canary_that_dies_in_its_soak_halts_the_waves_until_it_is_back(patch_night):
    patch_night.play(HOUR, until=lambda: endings(patch_night) == [("canary", "done")])
    patch_night.play(600)
    set_ready(patch_night, "canary", "Unknown", NODES)
    patch_night.play(HOUR)
    assert rebooted(patch_night) == ["canary"]
    set_ready(patch_night, "canary", "True", NODES)
    patch_night.play(HOUR)
    assert len(rebooted(patch_night)) == 10


def test_a_paused_canary_holds_the_waves_only_while_it_is_due(patch_night):
    pause(patch_night, **{"node.canary": "looking at it"})
    patch_night.play(HOUR)
    assert rebooted(patch_night) == []
    assert "queueworker resume --node canary" in str(stalls(patch_night))
    patch_night.hosts.start_agent("canary", reboot_required=False)
    patch_night.play(HOUR)
    assert len(rebooted(patch_night)) == 9


def test_a_dead_node_holds_its_zone_only_while_it_is_not_skipped(patch_night):
    patch_night.add("dead", {ZONE: "b"}, ready="Unknown")
    patch_night.hosts.start_agent("dead", reboot_required=False)
    patch_night.play(HOUR)
    assert "worker-b1" not in rebooted(patch_night)
    assert "queueworker skip" in str(stalls(patch_night))
    skip(patch_night, "dead")
    patch_night.play(HOUR)
    assert len(rebooted(patch_night)) == 10
    patch_night.cluster.delete(EXCEPTIONS, "dead")
    patch_night.hosts.start_agent("worker-b1", reboot_required=True)
    patch_night.play(HOUR)
    assert len(rebooted(patch_night)) == 10


def test_a_skipped_node_gets_its_visit_when_the_skip_lapses(nightly):
    add_due(at_night(nightly), {"n": {}})
    skip(nightly, "n", "1h")
    nightly.play(HOUR - 60)
    assert rebooted(nightly) == []
    nightly.play(600)
    assert rebooted(nightly) == ["n"]


def retry(world, name):
    id = NodeRecord.read(world.node(name)).standing.retry_id
    world.cluster.patch(NODE_AGENTS, name, {"spec": {"retry": id}})


def test_a_fourth_reboot_within_a_day_needs_a_retry(nightly):
    add_due(at_night(nightly), {"n": {}})
    for _ in range(5):
        nightly.play(900)
        nightly.cluster.patch(NODE_AGENTS, "n", {"status": {"rebootRequired": True}})
    assert (len(rebooted(nightly)), phase(nightly)) == (3, "waiting")
    assert "queueworker retry n" in stalls(nightly)[0]
    retry(nightly, "n")
    nightly.play(900)
    assert (len(rebooted(nightly)), stalls(nightly)) == (4, [])


@pytest.mark.parametrize("lifted_by", ["retry", "the agent"])
def test_a_node_that_is_still_due_holds_nothing_up_and_is_not_rebooted_again(patch_night, lifted_by):
    patch_night.hosts.all["canary"].clears_sentinel = False
    patch_night.play(HOUR)
    patch_night.now += timedelta(hours=23)
    patch_night.play(HOUR / 2)
    assert (len(rebooted(patch_night)), cordoned(patch_night)) == (10, [])
    assert endings(patch_night)[0] == ("canary", "still due")
    assert ["queueworker retry canary" in text for text in chat(patch_night)] == [True]
    if lifted_by == "retry":
        retry(patch_night, "canary")
    for is_due in (False, True) if lifted_by == "the agent" else ():
        patch_night.cluster.patch(NODE_AGENTS, "canary", {"status": {"rebootRequired": is_due}})
        patch_night.play(60)
    patch_night.play(HOUR)
    assert rebooted(patch_night).count("canary") == 2


def test_a_report_from_an_earlier_boot_makes_no_node_due(nightly):
    add_due(at_night(nightly), {"n": {}})
    nightly.edit("n", {"status": {"nodeInfo": {"bootID": "rebooted by hand"}}})
    nightly.play(HOUR)
    assert visits(nightly) == []


def test_profiles_that_no_node_has_are_reported(world):
    night = at_night(world(NIGHTLY.replace("name: default", "name: reboots")))
    add_due(night, {"n": {}})
    night.play(60)
    assert "set maintenance.defaultProfiles: [reboots]" in stalls(night)[0]


@pytest.fixture
def rolling(world):
    """Another tool reboots `n` once it has the label `example.com/reboot-ok`."""
    night = at_night(world(ROLLING, settings={"defaultProfiles": ["reboots"]}))
    night.add("n", {MASTER: "", ZONE: "a", "example.com/reboot-needed": "true"})
    night.add("other", {MASTER: "", ZONE: "b"})
    night.add_pod("web", "n")
    night.may_reboot = lambda: "example.com/reboot-ok" in labels_of(night.node())
    return night


def test_no_other_tool_gets_leave_to_reboot_a_master_while_another_is_down(rolling):
    rolling.play(60, until=lambda: cordoned(rolling))
    set_ready(rolling, "other", "Unknown", NODES)
    rolling.play(300)
    assert (rolling.may_reboot(), "other is NotReady" in stalls(rolling)[0]) == (False, True)
    set_ready(rolling, "other", "True", NODES)
    rolling.play(10)
    assert rolling.may_reboot()


def test_a_skip_takes_back_the_leave_to_reboot_and_keeps_the_cordon(rolling):
    rolling.play(60, until=rolling.may_reboot)
    skip(rolling, "n")
    rolling.play(10)
    assert (rolling.may_reboot(), cordoned(rolling)) == (False, ["n"])


def test_a_waiting_canary_that_is_paused_and_skipped_holds_no_wave(patch_night):
    patch_night.play(60)
    pause(patch_night, **{"node.canary": "odd"})
    skip(patch_night, "canary")
    patch_night.play(HOUR)
    assert len(rebooted(patch_night)) == 9


def test_a_blocked_node_waits_for_others_that_are_still_gathering(patch_night):
    patch_night.play(HOUR)
    patch_night.add_workload("db", ["worker-a1"], maxUnavailable=0)
    for name in ("worker-a1", "worker-a2"):
        patch_night.cluster.patch(NODE_AGENTS, name, {"status": {"rebootRequired": True}})
        patch_night.play(30)
    patch_night.play(900)
    assert (rebooted(patch_night).count("worker-a2"), cordoned(patch_night)) == (2, ["worker-a1"])


def test_a_node_that_is_deleted_while_its_order_waits_for_the_window_is_not_lost(world):
    night = at_night(world(NIGHTLY.replace("interrupts: true, ", "")))
    night.now = night.now.replace(day=10, hour=4, minute=59)
    night.workloads.stop_seconds = 120
    add_due(night, {"n": {}})
    night.add_pod("web", "n")
    night.play(600)
    assert phase(night) == "ordering"
    night.cluster.delete(NODES, "n")
    night.play(60)
    assert stalls(night) == []


def test_a_skipped_master_holds_the_others_while_its_action_runs(world):
    upgrade = ALL_AT_ONCE.replace("drain && reboot", "reboot").replace("action: reboot", "action: upgrade")
    night = at_night(world(upgrade))
    add_masters(night)
    night.play(30)
    skip(night, *rebooted(night))
    night.play(60)
    assert len(rebooted(night)) == 1
    night.play(60)
    assert len(rebooted(night)) == 2


def test_a_failed_node_that_is_paused_and_skipped_halts_nothing(patch_night):
    patch_night.hosts.all["canary"].fails = True
    patch_night.play(HOUR)
    pause(patch_night, **{"node.canary": "odd"})
    skip(patch_night, "canary")
    patch_night.play(600)
    assert "worker-b1" in rebooted(patch_night)


def ask_for(world, node, name="r"):
    world.cluster.save(REQUESTS, {"metadata": {"name": name}, "spec": {"nodeName": node}})
    world.play(60)
    return condition_of(world.cluster.get(REQUESTS, name), "Ready")


def test_a_new_request_keeps_a_node_that_was_about_to_be_handed_back(patch_night):
    ask_for(patch_night, "worker-a1")
    set_ready(patch_night, "worker-a1", "Unknown", NODES)
    patch_night.cluster.delete(REQUESTS, "r")
    patch_night.play(60)
    assert ask_for(patch_night, "worker-a1", "again")["status"] == "True"
    set_ready(patch_night, "worker-a1", "True", NODES)
    patch_night.play(60)
    assert (cordoned(patch_night), endings(patch_night)) == (["worker-a1"], [("worker-a1", None)])


def test_a_request_names_the_guard_that_holds_it(patch_night):
    add_daemon(patch_night, "etcd", "master-b", "Node")
    set_ready(patch_night, "default/etcd-master-b", "False")
    assert "controlPlane" in ask_for(patch_night, "master-a")["message"]
