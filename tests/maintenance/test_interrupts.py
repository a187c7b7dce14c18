"""Interrupts, unavailable nodes, taints, optional notifiers and the lifecycle conditions, as decisions."""

import pytest

from queueworker.kube.objects import annotations_of, labels_of
from queueworker.syncs.maintenance.file import loader
from tests.support.maintenance import config_text, cycle, data, go, state_of
from tests.support.names import CHAINS, IN_MAINTENANCE, OPERATIONAL, REQUIRED, STATE_LABEL

DUE = {"due": ""}
MARK = {"mark": ("alterLabel", {"key": "marked"})}
STOP = {"stop": ("hasLabel", {"key": "stop"})}


def stoppable(check="stop", **options):
    profile = cycle("!stop", **{"enter": "drain && mark", "on_leave": "uncordon"} | options)
    profile[IN_MAINTENANCE]["transitions"].append(go(check, REQUIRED, "uncordon", interrupts=True))
    return {"default": profile}


def hook(**config):
    return {"hook": ("webhook", {"url": "http://x", "message": "m"} | config, {"type": "periodic"})}


def begin_drain(world):
    world.add("n", DUE)
    while CHAINS not in annotations_of(world.node()):
        world.step()


def test_it_is_judged_once_more_before_the_chain_goes_on(world):
    world = world(stoppable(), STOP, MARK)
    begin_drain(world)
    world.edit("n", {"metadata": {"labels": {"stop": ""}}})
    world.settle()
    assert (state_of(world.node()), world.node()["spec"]) == (REQUIRED, {})
    assert "marked" not in labels_of(world.node())


def test_a_check_that_fails_holds_up_neither_the_chain_nor_a_way_out_that_does_not_need_it(world):
    world = world(stoppable("stop || broken"), STOP | {"broken": ("clusterSemver", {"key": "v"})}, MARK)
    world.add("n", DUE | {"v": "1.0.0"})
    while CHAINS not in annotations_of(world.node()):
        world.step()
    world.edit("n", {"metadata": {"labels": {"v": None}}})
    assert "the label v is missing" in world.step().warnings[0].message
    assert "marked" in labels_of(world.node())
    world.edit("n", {"metadata": {"labels": {"stop": ""}}})
    world.step()
    assert state_of(world.node()) == REQUIRED


@pytest.mark.parametrize("previous", [REQUIRED, IN_MAINTENANCE])
def test_it_wins_over_a_notifier_that_keeps_failing(world, previous):
    world = world(stoppable(enter="", notify="hook"), STOP, notify=hook())
    world.add("n", DUE | {STATE_LABEL: IN_MAINTENANCE}, data(default=[IN_MAINTENANCE, previous]))
    world.failing_notifiers = {"hook"}
    assert world.step().error
    world.edit("n", {"metadata": {"labels": {"stop": ""}}})
    world.step()
    assert state_of(world.node()) == REQUIRED


def test_an_optional_notifier_is_retried_and_holds_nothing_back(world):
    world = world({"default": cycle(enter="mark", notify="hook")}, None, MARK, hook(optional=True))
    world.add("n", DUE, data({"hook": "2026-03-09T11:59:00Z"}))
    world.failing_notifiers = {"hook"}
    plans = [world.step() for _ in range(5)]
    world.failing_notifiers = set()
    assert "marked" in labels_of(world.node())
    last = plans[-1]
    assert (last.error, last.node_patch, last.warnings[0].reason, round(last.again)) == (
        None,
        None,
        "NotificationFailed",
        5,
    )
    assert [len(plan.actions) for plan in world.settle()] == [1, 0]


def test_triggers_wait_if_a_node_drained_earlier_was_uncordoned(world):
    profile = cycle("stop", enter="mark")
    profile[OPERATIONAL]["transitions"] = [go("due && turn", REQUIRED, "drain")]
    turn = ("stagger", {"duration": "1h", "leaseName": "turn", "leaseNamespace": "default"})
    world = world({"default": profile}, STOP | {"turn": turn}, MARK)
    world.add("n", DUE)
    world.settle()
    world.edit("n", {"spec": {"unschedulable": None}, "metadata": {"labels": {"stop": ""}}})
    assert world.settle()[-1].warnings[0].reason == "DrainInterrupted"
    assert "marked" not in labels_of(world.node())
    world.edit("n", {"spec": {"unschedulable": True}})
    world.settle()
    assert "marked" in labels_of(world.node())


@pytest.mark.parametrize(
    "out",
    [
        {"ready": "Unknown"},
        {"spec": {"unschedulable": True}},
        {"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}},
        {"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}},
    ],
)
def test_an_unavailable_master_uses_up_the_masters_budget_but_not_against_itself(world, out):
    room = ("maxMaintenance", {"max": 1, "groupBy": "role", "countUnavailable": True})
    world = world({"default": cycle("room")}, {"room": room}, max_not_ready=50)
    for name in ("m1", "m2", "w1", "w2"):
        world.add(name, DUE | {"role": name[0]})
    world.add("down", DUE | {"role": "m"}, **out)
    held = world.settle("m1")[-1]
    assert [stall.cause for stall in held.report.stalls] == ["unavailable"]
    assert "unavailable:label:role=m" in held.waiters[0].wakes_on
    for name in ("w1", "down", "m2"):
        world.settle(name)
    states = [state_of(world.node(name)) for name in ("m1", "m2", "w1", "down")]
    assert states == [REQUIRED, REQUIRED, IN_MAINTENANCE, IN_MAINTENANCE]


@pytest.mark.parametrize("reads", [1, 2])
@pytest.mark.parametrize("states", [(None, IN_MAINTENANCE), (IN_MAINTENANCE, None)])
def test_a_node_that_changes_its_kind_while_the_budget_is_read_still_counts(world, states, reads):
    room = ("maxMaintenance", {"max": 1, "countUnavailable": True})
    world = world({"default": cycle("room")}, {"room": room})
    world.add("out", {STATE_LABEL: states[0]}, spec={"unschedulable": True})
    world.add("n", DUE)
    world.settle()
    select, seen = world.cache.select, []

    def changing(*question):
        if len(seen) == reads:
            world.edit("out", {"metadata": {"labels": {STATE_LABEL: states[1]}}})
        seen.append(question)
        return select(*question)

    world.cache.select = changing
    assert world.plan().node_patch is None
    assert len(seen) > reads


def test_taints(world):
    theirs = {"key": "theirs", "effect": "NoExecute"}
    triggers = {
        "taint": ("alterTaint", {"key": "k", "value": "v"}),
        "lift": ("alterTaint", {"key": "k", "remove": True}),
    }
    checks = {
        "tainted": ("hasTaint", {"key": "k"}),
        "hard": ("hasTaint", {"key": "k", "effect": "NoExecute"}),
    }
    profile = cycle("!tainted", enter="taint && taint", leave="done && tainted && !hard", on_leave="lift")
    world = world({"default": profile}, checks, triggers)
    world.add("n", DUE, spec={"taints": [theirs]})
    world.settle()
    assert world.node()["spec"]["taints"] == [theirs, {"key": "k", "value": "v", "effect": "NoSchedule"}]
    world.edit("n", {"metadata": {"labels": {"done": ""}}})
    world.settle()
    assert (state_of(world.node()), world.node()["spec"]["taints"]) == (OPERATIONAL, [theirs])


def test_a_waiting_nodes_message_is_the_same_at_every_turn_and_others_conditions_stay(world):
    checks = STOP | {"room": ("maxMaintenance", {"max": 1})}
    world = world({"default": cycle("!stop && room")}, checks, conditions=True)
    world.add("holder", {STATE_LABEL: IN_MAINTENANCE})
    world.add("n", DUE | {"stop": ""})

    def published(name="n"):
        while (plan := world.plan(name)).node_patch and not plan.node_patch.status:
            world.step(name)
        return plan.node_patch and [
            (c["type"], c["reason"], c["message"]) for c in plan.node_patch.body["status"]["conditions"]
        ]

    assert published() == [("MaintenancePlanned", "WaitingForChecks", "Profile default waits for !stop")]
    world.edit("n", {"metadata": {"labels": {"stop": None}}})
    assert published() == [
        ("MaintenancePlanned", "WaitingForTurn", "Profile default waits for its turn under room")
    ]
    world.add(
        "theirs",
        status={"conditions": [{"type": "MaintenancePlanned", "status": "True", "reason": "Cabling"}]},
    )
    assert published("theirs") is None


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ({"skipPods": "app storage"}, "not a label selector"),
        ({"waitForPods": [{"app": "db"}]}, "not a mapping"),
        ({"skipPods": ""}, "not a label selector"),
        ({"protect": ["emptydir"]}, "expected 'emptyDir', 'unmanaged' or 'doNotDisrupt'"),
        ({"gracePeriod": "-1s"}, "must not be negative"),
        ({"waitForVolumes": "maybe"}, "boolean"),
    ],
)
def test_a_bad_drain_option_is_refused_with_its_line(config, problem):
    text = config_text({"default": cycle()}, triggers={"drain": ("eviction", {"action": "drain"} | config)})
    [finding] = loader.load(text.encode(), "f").findings
    assert (finding.level, problem in finding.text) == ("error", True)
    assert next(iter(config)) in "".join(text.splitlines()[finding.line - 2 : finding.line])


def test_an_interrupt_must_leave_its_state():
    text = config_text({"default": {OPERATIONAL: {"transitions": [go("due", OPERATIONAL, interrupts=True)]}}})
    assert "must leave the state operational" in loader.load(text.encode(), "f").findings[0].text


def test_an_action_is_refused_outside_maintenance():
    text = config_text(
        {"default": {REQUIRED: {"enter": "run"}}}, triggers={"run": ("runOnNode", {"action": "reboot"})}
    )
    assert "only on a node that holds a place" in loader.load(text.encode(), "f").findings[0].text


def test_a_node_whose_agent_never_reports_is_named_after_a_while(world):
    world = world({"default": cycle()}, {"due": ("rebootRequired", None)})
    world.add("n")
    assert world.settle()[-1].report.stalls == ()
    late = world.step(seconds=31)
    assert ("no agent has reported" in late.report.stalls[0].text, late.warnings[0].reason) == (
        True,
        "AgentMissing",
    )
