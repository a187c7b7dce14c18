"""A guard is one function and one line in a list, and then everything asks it."""

import pytest

from queueworker.contract import Refused
from queueworker.kube.objects import NODES, PODS, condition_of, labels_of
from queueworker.syncs.maintenance.checks.requested import REQUESTS
from queueworker.syncs.maintenance.forecast import forecast
from queueworker.syncs.maintenance.gate import Deed, guards
from queueworker.syncs.maintenance.holds import Awaited, Hold
from queueworker.syncs.maintenance.reports import rollout
from queueworker.syncs.maintenance.reports.explain import Explainer
from queueworker.syncs.maintenance.reports.overview import Overview
from tests.support.maintenance import cycle, state_of
from tests.support.names import DRAINED, IN_MAINTENANCE, REQUIRED

CHECKS = {"asked": ("requested", None), "master": ("hasLabel", {"key": "master"})}
ROOM = {"room": ("maxMaintenance", {"max": 1})}
REBOOT = {"reboot": ("runOnNode", {"action": "reboot"})}
ON_FIRE = "label:fire="
TEXT = "the rack is on fire; put it out"


def no_fire(now):
    if now.view.count(NODES, ON_FIRE):
        return Hold("fire", "the rack is on fire", Awaited.TURN, "put it out", wakes_on=(ON_FIRE,))
    return None


@pytest.fixture
def guarded(world, monkeypatch):
    def build(deed, guard=no_fire):
        monkeypatch.setattr(guards, "GUARDS", [*guards.GUARDS, (guard, {deed})])
        profile = cycle("(due || asked) && room", enter="drain && reboot")
        built = world({"default": profile}, CHECKS | ROOM, REBOOT, conditions=True)
        built.add("n", {"due": ""})
        built.add_pod("web", "n")
        built.hosts.start_agent("n", reboot_required=True)
        built.cluster.save(REQUESTS, {"metadata": {"name": "r"}, "spec": {"nodeName": "n"}})
        built.add("other", {"fire": ""})
        return built

    return build


def explained(world):
    return "\n".join(line.text for line in Explainer(world.sync).explanation(world.plan().report.details))


def ready(world):
    return condition_of(world.cluster.get(REQUESTS, "r"), "Ready")


@pytest.mark.parametrize(
    ("deed", "has_not_happened"),
    [
        (Deed.ENTER, lambda world: state_of(world.node()) == REQUIRED),
        (Deed.EVICT, lambda world: world.cluster.get(PODS, "default/web")),
        (Deed.ORDER, lambda world: not world.hosts.all["n"].started),
    ],
    ids=["enter", "evict", "order"],
)
def test_a_new_guard_holds_its_deed_is_explained_and_lets_go(guarded, deed, has_not_happened):
    world = guarded(deed)
    world.play(60)
    assert has_not_happened(world)
    assert f"waits for its turn: {TEXT}" in explained(world)
    world.edit("other", {"metadata": {"labels": {"fire": None}}})
    world.play(20)
    assert not has_not_happened(world)


def test_a_guard_on_the_way_in_shows_everywhere(guarded):
    world = guarded(Deed.ENTER, lambda now: Hold("fire", "the rack is on fire", Awaited.PERSON, "put it out"))
    world.play(60)
    [profile] = rollout.report(
        world.sync.file, world.view(), forecast=lambda: forecast(world.settings, world.sync, world.view())
    )["profiles"]
    [hold] = profile["holds"]
    assert (hold["text"], hold["waitsFor"], profile["cannotTell"]) == (TEXT, "a person", "it waits for fire")
    assert f"held by: {TEXT}" in [line.text for line in Overview(world.sync).overview(world.view())]
    planned = condition_of(world.node(), "MaintenancePlanned")
    assert planned["message"] == ready(world)["message"] == "Profile default waits for fire"


def test_a_guard_keeps_a_request_from_being_ready(guarded):
    world = guarded(Deed.HAND_OVER)
    world.play(300)
    assert (ready(world)["status"], ready(world)["message"].lower()) == ("False", TEXT)
    world.edit("other", {"metadata": {"labels": {"fire": None}}})
    world.play(1)
    assert ready(world)["status"] == "True"


def test_the_writer_asks_a_guard_about_other_nodes_again(guarded):
    world = guarded(Deed.ENTER)
    world.play(60)
    world.edit("other", {"metadata": {"labels": {"fire": None}}})
    patch = world.plan().node_patch
    world.edit("other", {"metadata": {"labels": {"fire": ""}}})
    with pytest.raises(Refused, match="on fire"):
        world.sync.admit(patch.target, patch.admission, world.view())


def test_a_master_waits_for_its_budget_and_not_for_being_no_master(world):
    world = world({"default": cycle("!master || room")}, CHECKS | ROOM, conditions=True)
    for name in ("first", "n"):
        world.add(name, {"due": "", "master": ""})
    world.play(10)
    [hold] = world.plan().report.details["profiles"][0]["holds"]
    assert (hold["name"], hold["waitsFor"]) == ("room", "its turn")
    assert condition_of(world.node(), "MaintenancePlanned")["reason"] == "WaitingForTurn"


def test_a_node_whose_pods_may_be_back_is_not_rebooted_though_its_drain_was_renamed(world):
    world = world({"default": cycle("room", enter="drain && reboot")}, ROOM, REBOOT)
    world.add("n", {"due": ""})
    world.play(10)
    world.edit("n", {"metadata": {"annotations": {DRAINED: "!former_drain"}}})
    world.hosts.start_agent("n", reboot_required=True)
    world.play(60)
    assert (state_of(world.node()), world.hosts.all["n"].started) == (IN_MAINTENANCE, [])
    assert "put the trigger former_drain back" in world.plan().report.stalls[0].text


def test_a_failed_step_leaves_no_trace_but_its_error(world):
    hook = ("webhook", {"url": "http://127.0.0.1", "message": "m"}, {"type": "periodic"})
    mark = {"mark": ("alterLabel", {"key": "marked"})}
    world = world({"default": cycle(on_admit="drain && mark", notify="hook")}, None, mark, {"hook": hook})
    world.add("n", {"due": ""})
    world.failing_notifiers = {"hook"}
    world.play(10)
    plan = world.step()
    assert (plan.node_patch, plan.error) == (None, "profile default: notification: hook: down")
    assert "marked" not in labels_of(world.node())
    assert "drained" not in str(world.node())
