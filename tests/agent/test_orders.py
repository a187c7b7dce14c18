"""Real agents, whose reboot is a script that rewrites a boot id file."""

import signal
from datetime import timedelta

import pytest

from queueworker.agent.node_agents import NODE_AGENTS, open_order
from queueworker.contract import Key
from queueworker.formats.times import timestamp, utcnow
from queueworker.kube.objects import CRDS, PODS, dig, labels_of, uid_of
from tests.faults.checker import order_violations
from tests.faults.world import ROLE
from tests.support.maintenance import History, config_text, cycle, go, state_of, use
from tests.support.names import IN_MAINTENANCE, OPERATIONAL
from tests.support.rig import until


def use_reboots(rig, *more, action="reboot", timeout="5m", due="rebootRequired", **settings):
    checks = {
        "due": (due, {"key": "due"} if due == "hasLabel" else None),
        "room": ("maxMaintenance", {"max": 2}),
        "stop": ("hasLabel", {"key": "stop"}),
        "failed": ("actionFailed", None),
    }
    triggers = {
        "run": ("runOnNode", {"action": action, "timeout": timeout, "settle": "1s"}),
        "mark": ("alterLabel", {"key": "ran"}),
    }
    profile = cycle("room && !stop", enter="drain && run && mark", leave="!due", on_leave="uncordon")
    profile[IN_MAINTENANCE]["transitions"] += [go("stop", OPERATIONAL, "uncordon", interrupts=True), *more]
    use(rig, config_text({"default": profile}, checks, triggers), **settings)


def order(rig, name="n"):
    return open_order(rig.kube.get(NODE_AGENTS, name))


def is_through(rig, name="n"):
    node = rig.fleet.node(name)
    return "ran" in labels_of(node) and state_of(node) == OPERATIONAL and not node["spec"]


def ordered_while_away(rig, agents, **options):
    """Leaves node n drained, with an order that its frozen agent has not seen."""
    use_reboots(rig, **options)
    rig.fleet.add_node("n")
    host = agents.start("n")
    host.sentinel.touch()
    until(lambda: agents.status("n", "rebootRequired"))
    agents.processes["n"].send_signal(signal.SIGSTOP)
    rig.start()
    until(lambda: order(rig))
    return host


def says(rig, text, reason):
    until(lambda: text in str(rig.status()["problems"]))
    assert text[1:] in rig.cli("explain", "n")
    assert text[1:] in until(lambda: rig.events(reason))[-1]["message"]


@pytest.mark.parametrize("faults", [False, True])
def test_a_fleet_rolls_within_its_budget_and_each_node_reboots_once(rig, agents, faults):
    use_reboots(rig)
    names = [f"n{number}" for number in range(5)]
    for name in names:
        rig.fleet.add_node(name)
        rig.fleet.add_pod(f"web-{name}", name)
        agents.start(name).sentinel.touch()
    nodes, orders = History(rig), History(rig, NODE_AGENTS)
    if faults:  # Every kind of write lands, or does not, without its sender hearing of it.
        rig.proxy.on("PATCH .*/nodeagents/", lose_reply=True, times=3)
        rig.proxy.on("PATCH .*/nodes/", lose_reply=True, times=4)
    rig.start()
    if faults:
        for count in range(1, 5):
            until(lambda count=count: sum(host.reboot_count for host in agents.all.values()) >= count)
            rig.redis.flushall()
    until(lambda: all(is_through(rig, name) for name in names))
    assert [agents.all[name].reboot_count for name in names] == [1] * 5
    assert (nodes.peak(), list(rig.kube.items(PODS, "default"))) == (2, [])
    assert list(order_violations(nodes, orders)) == []
    assert rig.resync() == []


@pytest.mark.parametrize("step", ["before the start is recorded", "after the start is recorded"])
def test_an_agent_killed_around_the_start_runs_it_at_most_once(rig, agents, step):
    host = ordered_while_away(rig, agents, timeout="8s")
    agents.stop("n")
    before = step.startswith("before")
    rule = rig.proxy.on("PATCH .*/nodeagents/n/status", hold=True, status=503 if before else None)
    agents.start("n", server=rig.proxy.url)
    until(lambda: rule.hits)
    agents.stop("n")
    rule.release.set()
    until(lambda: rule.finished)
    agents.start("n")
    if not before:
        says(rig, "the node did not come back within 8s", "ActionFailed")
        assert (host.reboot_count, state_of(rig.fleet.node("n"))) == (0, IN_MAINTENANCE)
        for _ in range(2):  # The second is too late, or names the same order.
            rig.spawn("retry", "n", env={"REDIS_URL": ""})
    until(lambda: is_through(rig))
    assert host.reboot_count == 1


def test_a_start_whose_reply_is_lost_still_runs_once(rig, agents):
    host = ordered_while_away(rig, agents)
    agents.stop("n")
    lost = rig.proxy.on("PATCH .*/nodeagents/n/status", lose_reply=True, times=1)
    agents.start("n", server=rig.proxy.url)
    until(lambda: is_through(rig))
    assert (lost.hits, host.reboot_count) == (1, 1)


WITHDRAWALS = {
    "a pause": (lambda rig: rig.cli("pause"), lambda rig: rig.cli("resume")),
    "a pause of the profile": (
        lambda rig: rig.cli("pause", "--profile", "default"),
        lambda rig: rig.cli("resume", "--profile", "default"),
    ),
    "an interrupt": (
        lambda rig: rig.fleet.label("n", {"stop": ""}),
        lambda rig: rig.fleet.label("n", {"stop": None}),
    ),
    "an uncordon": tuple(
        lambda rig, to=to: rig.fleet.edit("n", {"spec": {"unschedulable": to}}) for to in (None, True)
    ),
}


@pytest.mark.parametrize("cause", WITHDRAWALS)
def test_an_order_is_withdrawn_though_its_start_is_on_the_way(rig, agents, cause):
    stop, go_on = WITHDRAWALS[cause]
    host = ordered_while_away(rig, agents)
    agents.stop("n")
    start = rig.proxy.on("PATCH .*/nodeagents/n/status", hold=True, times=1)
    agents.start("n", server=rig.proxy.url)
    until(lambda: start.hits)
    stop(rig)
    until(lambda: not order(rig))
    rig.fleet.add_pod("back", "n")
    start.release.set()
    until(lambda: start.finished)
    rig.settle()
    assert (agents.status("n", "order"), host.reboot_count) == (None, 0)
    go_on(rig)
    until(lambda: is_through(rig))
    assert host.reboot_count == 1
    assert bool(rig.kube.get(PODS, "default/back")) == ("pause" in cause)


def test_a_started_reboot_is_not_interrupted_and_a_late_node_goes_on_by_itself(rig, agents):
    host = ordered_while_away(rig, agents, timeout="3s")
    host.comes_back = False
    agents.processes["n"].send_signal(signal.SIGCONT)
    until(lambda: host.reboot_count)
    rig.fleet.label("n", {"stop": ""})
    says(rig, "the node did not come back within 3s", "ActionFailed")
    assert state_of(rig.fleet.node("n")) == IN_MAINTENANCE
    rig.fleet.label("n", {"stop": None})
    host.comes_back = True
    until(lambda: is_through(rig) and not rig.status()["problems"])


def test_an_agent_that_returns_late_does_not_act(rig, agents):
    rig.fleet.add_node("n")
    host = agents.start("n")
    until(lambda: agents.status("n", "bootID"))
    expired = {"id": "old", "action": "reboot", "expires": timestamp(utcnow() - timedelta(hours=3))}
    rig.fleet.edit("n", {"spec": {"order": expired}}, NODE_AGENTS)
    for required in (True, False):  # Two more looks show that it has seen the order.
        host.sentinel.touch() if required else host.sentinel.unlink()
        until(lambda required=required: agents.status("n", "rebootRequired") == required)
    assert (agents.status("n", "order"), host.reboot_count) == (None, 0)


def test_a_node_recreated_under_its_name_inherits_no_order(rig, agents):
    host = ordered_while_away(rig, agents)
    rig.fleet.delete("n")
    node = rig.fleet.add_node("n", {"stop": ""})
    until(lambda: not rig.kube.get(NODE_AGENTS, "n"))
    agents.stop("n")
    agents.start("n")
    until(lambda: agents.status("n", "rebootRequired"))
    assert rig.kube.get(NODE_AGENTS, "n")["metadata"]["ownerReferences"][0]["uid"] == uid_of(node)
    rig.fleet.delete("n")
    until(lambda: not rig.kube.get(NODE_AGENTS, "n"))
    assert host.reboot_count == 0


def test_deleting_the_record_of_a_start_does_not_repeat_the_order(rig, agents):
    host = ordered_while_away(rig, agents)
    host.comes_back = False
    agents.processes["n"].send_signal(signal.SIGCONT)
    until(lambda: host.reboot_count)
    rig.settle()
    rig.fleet.label("n", {"stop": ""})  # This interrupt must not win once the record is gone.
    rig.fleet.delete("n", NODE_AGENTS)
    says(rig, "whether it ran is unknown", "ActionFailed")
    assert (host.reboot_count, order(rig), state_of(rig.fleet.node("n"))) == (1, None, IN_MAINTENANCE)


@pytest.mark.parametrize("meanwhile", [{"stop": ""}, {"unrelated": ""}], ids=["an interrupt", "any edit"])
def test_a_timeout_stands_though_the_node_changes_before_it_is_recorded(rig, agents, meanwhile):
    proxy = rig.proxy
    ordered_while_away(rig, agents)
    rig.settle()
    record = proxy.on("PATCH .*/nodes/n", hold=True, times=1)
    rig.fleet.edit("n", {"spec": {"order": {"expires": timestamp(utcnow())}}}, NODE_AGENTS)
    until(lambda: record.hits and rig.events("ActionFailed"))
    rig.fleet.label("n", meanwhile)
    record.release.set()
    rig.settle()
    assert (state_of(rig.fleet.node("n")), order(rig)) == (IN_MAINTENANCE, None)
    assert "no agent started it" in str(rig.status()["problems"])


@pytest.mark.parametrize(
    ("action", "problem"),
    [
        ("other=true", "the agent has no such action; it has: other, reboot"),
        ("patch=printf '\\033[2J<b>disk full'; exit 3", "its command exited with 3"),
        ("patch=sleep 60", "within 3s|still running at the timeout"),
    ],
)
def test_a_failed_action_is_reported_and_keeps_its_place(rig, agents, action, problem):
    use_reboots(
        rig, go("failed && done", OPERATIONAL, "uncordon"), action="patch", timeout="3s", due="hasLabel"
    )
    rig.fleet.add_node("n", {"due": ""})
    agents.start("n", f"--action={action}")
    until(lambda: agents.status("n", "bootID"))
    rig.start()
    says(rig, "the action patch failed on n", "ActionFailed")
    explained = rig.cli("explain", "n")
    assert any(text in explained for text in problem.split("|"))
    assert ("<b>disk full" in explained, "\033" in explained) == ("exit 3" in action, False)
    assert (state_of(rig.fleet.node("n")), "ran" in labels_of(rig.fleet.node("n"))) == (IN_MAINTENANCE, False)
    rig.fleet.label("n", {"done": ""})
    until(lambda: state_of(rig.fleet.node("n")) == OPERATIONAL)


def test_a_missing_agent_is_reported_and_gets_its_order_when_it_comes(rig, agents):
    use_reboots(rig, action="patch", due="hasLabel")
    rig.fleet.add_node("n", {"due": ""})
    rig.start()
    says(rig, "no agent on n has started the action patch", "AgentMissing")
    assert "no action has failed on n" in rig.cli("retry", "n", code=1)
    agents.start("n", "--action=patch=true")
    until(lambda: "ran" in labels_of(rig.fleet.node("n")) and not rig.status()["problems"])


def test_without_the_crd_a_file_that_needs_it_is_told_what_to_apply(rig):
    rig.remove_crd(str(NODE_AGENTS))
    use_reboots(rig)
    rig.fleet.add_node("n")
    rig.start()
    assert "apply helm/crds/" in until(lambda: dig(rig.queue().failing, "maintenance/n", "error"))
    rig.api().set_working("n")
    rig.cli("install")
    until(lambda: rig.kube.get(CRDS, str(NODE_AGENTS)) and not rig.queue().failing)


def test_a_sentinel_that_cannot_tell_keeps_its_last_answer(rig, agents):
    rig.fleet.add_node("n")
    code = rig.directory / "code"
    code.write_text("0")
    agents.start("n", f"--sentinel-command=exit $(cat {code})")
    until(lambda: agents.status("n", "rebootRequired"))
    code.write_text("127")
    until(lambda: agents.status("n", "problem"))
    assert agents.status("n", "rebootRequired")


def test_an_agent_whose_clock_is_hours_ahead_still_obeys(rig, agents):
    host = ordered_while_away(rig, agents)
    agents.stop("n")
    env = {"KUBECONFIG": str(agents.kubeconfig("n")), "REDIS_URL": "", "SKEW": "36000"}
    rig.spawn(*host.agent_arguments(), env=env, program=ROLE)
    until(lambda: is_through(rig))
    assert host.reboot_count == 1


@pytest.mark.long
def test_an_agent_cannot_go_deaf(rig, agents):
    rig.fleet.add_node("n")
    lines = (b"<html>", b"[]", b'{"type": "ADDED"}')
    rules = [rig.proxy.on("GET .*nodeagents.*watch=true", first_line=line, times=1) for line in lines]
    host = agents.start("n", server=rig.proxy.url)
    until(lambda: len(rig.proxy.seen("nodeagents.*watch=true")) > len(rules) and agents.status("n", "bootID"))
    rig.proxy.silence_watches()
    given = {"id": "new", "action": "reboot", "expires": timestamp(utcnow() + timedelta(hours=1))}
    rig.fleet.edit("n", {"spec": {"order": given}}, NODE_AGENTS)
    until(lambda: host.reboot_count, timeout=90)


def test_an_old_snapshot_does_not_get_an_agent_blamed(rig, agents):
    use_reboots(rig, action="patch", due="hasLabel")
    rig.fleet.add_node("n", {"due": ""})
    agents.start("n", "--action=patch=sleep 60")
    until(lambda: agents.status("n", "bootID"))
    agents.processes["n"].send_signal(signal.SIGSTOP)
    watcher, *_ = rig.start()
    until(lambda: order(rig) and open_order(rig.context.view().get(NODE_AGENTS, "n")))
    watcher.send_signal(signal.SIGSTOP)
    agents.processes["n"].send_signal(signal.SIGCONT)
    until(lambda: agents.status("n", "order"))
    view = rig.context.view()
    view.now += timedelta(seconds=40)
    plan = rig.context.catalog.syncs["maintenance"].decide(Key("maintenance", "n"), view)
    assert (plan.warnings, plan.report.details["profiles"][0]["phase"]) == ((), "acting")
