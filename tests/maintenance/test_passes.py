import json
from datetime import UTC, datetime

import pytest

from queueworker.contract.actions import Obstacle
from queueworker.kube.objects import annotations_of, labels_of
from queueworker.plugins import Trigger
from tests.support.maintenance import cycle, data, go, state_of
from tests.support.names import (
    CORDON,
    DATA,
    IN_MAINTENANCE,
    OPERATIONAL,
    PLACE,
    PROFILE_LABEL,
    REQUIRED,
    STATE_LABEL,
)

DUE = {"due": ""}
INSIDE = {STATE_LABEL: IN_MAINTENANCE}
BOTH = DUE | {PROFILE_LABEL: "a--b"}


def hook(schedule="periodic", **config):
    return (
        "webhook",
        {"url": "http://127.0.0.1", "message": "{{ .State }}"},
        {"type": schedule, "config": config},
    )


def sent(plans):
    return [notify.text for plan in plans for notify in plan.actions]


@pytest.mark.parametrize(("requeue", "added"), [(8, 2), (120, 10), (3600, 10)])
def test_a_quiet_nodes_next_pass_is_rounded_up_a_little(world, requeue, added):
    world = world({}, requeue=f"{requeue}s")
    world.add("n")
    delays = [world.step(seconds=0.25).again for _ in range(40)]
    assert (round(min(delays)), round(max(delays))) == (requeue, requeue + added)


def test_a_new_node_gets_exactly_upstreams_annotation(world):
    world = world({})
    world.add("n")
    assert len(world.settle()) == 2
    assert labels_of(world.node()) == {STATE_LABEL: OPERATIONAL}
    entry = '{"Transition":"2026-03-09T12:00:00Z","Current":"operational","Previous":"operational"}'
    assert annotations_of(world.node()) == {
        DATA: f'{{"Profiles":{{"default":{entry}}},"Notifications":{{}}}}'
    }


def test_an_unconfigured_profile_does_not_fall_back_to_default(world):
    world = world({"default": cycle()})
    world.add("n", DUE | {PROFILE_LABEL: "other"})
    world.settle()
    assert annotations_of(world.node())[DATA] == '{"Profiles":{},"Notifications":{}}'


def test_one_step_per_pass_with_enter_after_the_move(world):
    triggers = {
        "mark": ("alterAnnotation", {"key": "x", "value": "1"}),
        "hold": ("alterFinalizer", {"key": "example.com/hold"}),
        "free": ("alterFinalizer", {"key": "example.com/hold", "remove": True}),
    }
    world = world({"default": cycle(on_admit="hold", enter="mark", on_leave="free")}, triggers=triggers)
    world.add("n", DUE)
    assert world.step().node_patch.events[0].reason == "ChangedMaintenanceState"
    assert state_of(world.node()) == REQUIRED
    assert world.step().node_patch.admission
    assert "x" not in annotations_of(world.node())
    assert world.node()["metadata"]["finalizers"] == ["example.com/hold"]
    world.step()
    assert annotations_of(world.node())["x"] == "1"
    world.edit("n", {"metadata": {"labels": {"done": ""}}})
    world.settle()
    assert (state_of(world.node()), world.node()["metadata"].get("finalizers")) == (OPERATIONAL, None)


def test_upstreams_state_is_left_byte_for_byte_and_the_older_format_is_migrated(world):
    world = world({"default": cycle()})
    world.add(
        "n", {STATE_LABEL: IN_MAINTENANCE}, {DATA: data(default=[IN_MAINTENANCE])[DATA].replace("Cur", "cur")}
    )
    assert list(world.plan().node_patch.body["metadata"]["annotations"]) == [
        PLACE,
        "queueworker.dev/visits.v1",
    ]
    older = {
        "LastTransition": "2023-02-07T18:20:05.123456789+01:00",
        "ProfileStates": {"default": IN_MAINTENANCE},
    }
    world.add(
        "old", INSIDE, {DATA: json.dumps(older | {"LastNotificationTimes": {"x": "2023-02-07T18:20:06Z"}})}
    )
    world.settle("old")
    entry = [IN_MAINTENANCE, IN_MAINTENANCE, older["LastTransition"]]
    assert annotations_of(world.node("old"))[DATA] == data({"x": "2023-02-07T18:20:06Z"}, default=entry)[DATA]


@pytest.mark.parametrize("text", ["{", '{"Extra":1}', data(default=["resting"])[DATA], '{"Profiles":[]}'])
def test_a_corrupt_annotation_is_reported_and_left_alone(world, text):
    world = world({"default": cycle()})
    world.add("n", DUE, {DATA: text})
    plan = world.plan()
    assert (plan.node_patch, plan.warnings[0].reason) == (None, "InvalidMaintenanceData")
    assert "repair it, or remove it" in plan.error


def test_two_profiles_never_enter_together(world):
    world = world({"a": cycle(), "b": cycle()})
    world.add("n", BOTH)
    last = world.settle()[-1]
    assert [state_of(world.node(), name) for name in "ab"] == [IN_MAINTENANCE, REQUIRED]
    [transition] = last.report.details["profiles"][1]["applied"]["transitions"]
    assert (transition["chain"]["passed"], transition["passed"]) == (True, False)


def test_the_winners_own_triggers_run_and_staying_put_hides_later_transitions(world):
    triggers = {name: ("alterLabel", {"key": name}) for name in ("first", "second")}
    moves = [go("done", OPERATIONAL, "first"), go("!due", REQUIRED, "first"), go("due", REQUIRED, "second")]
    world = world({"default": {OPERATIONAL: {"transitions": moves}}}, triggers=triggers)
    world.add("n", DUE)
    world.add("stays", DUE | {"done": ""})
    world.settle()
    world.settle("stays")
    assert set(labels_of(world.node())) == {"due", "second", STATE_LABEL}
    assert labels_of(world.node("stays")) == DUE | {"done": "", STATE_LABEL: OPERATIONAL}


def test_a_broken_check_holds_back_its_own_profile_only(world):
    broken = {OPERATIONAL: {"transitions": [go("due || version", REQUIRED)]}}
    checks = {"version": ("clusterSemver", {"key": "absent"})}
    world = world({"a": broken, "b": cycle(notify="hook")}, checks, notify={"hook": hook()})
    world.add("n", BOTH)
    plans = world.settle()
    assert [state_of(world.node(), name) for name in "ab"] == [OPERATIONAL, IN_MAINTENANCE]
    assert sent(plans) == [IN_MAINTENANCE]
    assert plans[-1].error.startswith("profile a: check: version: the label absent is missing")
    assert plans[-1].warnings[0].reason == "ChangeMaintenanceStateFailed"


def test_a_failed_message_holds_the_entry_and_the_others_do_not_repeat(world):
    world = world(
        {"default": cycle(enter="drain", notify="good && bad")}, notify={"good": hook(), "bad": hook()}
    )
    world.add("n", DUE | INSIDE, data(default=[IN_MAINTENANCE, REQUIRED]))
    world.failing_notifiers = {"bad"}
    world.step()
    again = world.step(seconds=1)
    assert [notify.notifier for notify in again.actions] == ["bad"]
    assert (again.node_patch, world.node()["spec"]) == (None, {})


@pytest.mark.parametrize(
    ("notifier", "state", "times"),
    [
        (hook(interval="20m"), REQUIRED, ["01 12:00", "01 12:20", "01 12:40"]),
        (hook(interval="20m"), OPERATIONAL, ["01 12:00"]),
        (hook("OneShot", delay="5m"), REQUIRED, ["01 12:05"]),
        (
            hook("scheduled", instant="12:30", weekdays=["sun", "tue"]),
            REQUIRED,
            ["01 12:30", "03 12:30", "08 12:30"],
        ),
    ],
)
def test_schedules_fire_on_their_own_timers(world, notifier, state, times):
    world = world({"default": {state: {"notify": "hook"}}}, notify={"hook": notifier})
    world.now = datetime(2026, 3, 1, 12, tzinfo=UTC)
    world.add("n", None, data(default=[state, IN_MAINTENANCE, "2026-03-01T12:00:00Z"]))
    seen, pause = [], 0
    while len(seen) < 3 and world.now.day < 10:
        plan = world.step(seconds=pause)
        seen += [f"{world.now:%d %H:%M}"] * len(plan.actions)
        pause = 0 if plan.node_patch else plan.again
    assert seen == times


def test_a_clock_that_is_behind_neither_repeats_nor_skips_a_message(world):
    profile = cycle(notify="hook") | {
        REQUIRED: {"notify": "hook", "transitions": [go("due", IN_MAINTENANCE)]}
    }
    world = world({"default": profile}, notify={"hook": hook()})
    world.add("n", DUE)
    plans = [world.step(seconds=-60) for _ in range(5)]
    assert sent(plans) == [REQUIRED, IN_MAINTENANCE]


@pytest.mark.parametrize(
    ("start", "cordoned_afterwards"),
    [(data(default=[OPERATIONAL]), True), (data(default=[IN_MAINTENANCE]), False)],
)
def test_a_cordon_from_before_is_kept_and_an_inherited_one_released(world, start, cordoned_afterwards):
    world = world({"default": cycle(on_admit="cordon", on_leave="uncordon && uncordon")})
    world.add("n", DUE, start, spec={"unschedulable": True})
    world.settle()
    world.edit("n", {"metadata": {"labels": {"done": ""}}})
    world.settle()
    assert world.node()["spec"].get("unschedulable", False) is cordoned_afterwards
    assert (CORDON in annotations_of(world.node())) is cordoned_afterwards


@pytest.mark.parametrize(("seen_uncordoned", "whose"), [(False, "queueworker"), (True, "other")])
def test_a_cordon_on_a_waiting_node_is_inherited_unless_we_saw_it_appear(world, seen_uncordoned, whose):
    world = world({"default": cycle(on_admit="drain")})
    world.add("n", None, data(default=[REQUIRED]))
    if seen_uncordoned:
        world.settle()
    world.edit("n", {"metadata": {"labels": DUE}, "spec": {"unschedulable": True}})
    world.step()
    assert annotations_of(world.node())[CORDON] == whose


def test_an_admission_waits_until_earlier_label_edits_are_stored(world):
    profile = cycle() | {REQUIRED: {"enter": "group", "transitions": [go("due", IN_MAINTENANCE)]}}
    world = world({"default": profile}, triggers={"group": ("alterLabel", {"key": "group", "value": "x"})})
    world.add("n", DUE, data(default=[REQUIRED, OPERATIONAL]))
    assert [bool(world.step().node_patch.admission) for _ in range(2)] == [False, True]


def test_a_shared_notifier_retries_for_the_profile_that_failed(world):
    world = world({name: {REQUIRED: {"notify": "hook"}} for name in "ab"}, notify={"hook": hook()})
    world.add("n", BOTH, data(a=[REQUIRED, OPERATIONAL], b=[REQUIRED, OPERATIONAL]))
    world.deliver = lambda message: Obstacle("429") if message.cause.startswith("b ") else None
    world.step()
    assert "b" in [notify.cause.split()[0] for notify in world.plan().actions]


def test_explain_tells_why_a_transition_that_holds_does_not_run(world):
    moves = [go("due", IN_MAINTENANCE), go("due", OPERATIONAL), go("due", REQUIRED)]
    world = world({"default": {IN_MAINTENANCE: {"transitions": moves}}})
    world.add("n", DUE | INSIDE, data(default=[IN_MAINTENANCE]))
    notes = [t.get("note") for t in world.plan().report.details["profiles"][0]["applied"]["transitions"]]
    assert notes == ["it is in that state already, so no trigger runs", None, "an earlier transition wins"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda node: node["status"]["conditions"].clear(),
        lambda node: node["spec"].update(podCIDR="10.0.0.0/24"),
        lambda node: node["metadata"].update(name="other"),
    ],
)
def test_a_trigger_that_edits_what_it_may_not_is_an_error(world, edit):
    class Meddler(Trigger):
        def run(self, step):
            edit(step.node)

    world = world({"default": cycle(on_admit="cordon")})
    world.sync.files.config.triggers["cordon"] = Meddler()
    world.add("n", DUE)
    assert "cordon may edit only labels" in world.settle()[-1].error
    assert state_of(world.node()) == REQUIRED
