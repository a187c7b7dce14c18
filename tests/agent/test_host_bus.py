"""Agents that work through a bus."""

import shutil

import pytest
import urllib3

from queueworker.agent.shell import Ending, HostError
from queueworker.agent.systemd import Systemd
from queueworker.kube.objects import PODS
from queueworker.sandbox.processes import free_port
from tests.agent.test_orders import is_through, order, says, use_reboots
from tests.support.rig import until
from tests.support.systemd import Bus

pytestmark = [
    pytest.mark.server,
    pytest.mark.skipif(not shutil.which("dbus-daemon"), reason="dbus-daemon is not on PATH"),
]


@pytest.fixture
def bus(tmp_path_factory):
    with Bus(tmp_path_factory.mktemp("bus")) as bus:
        yield bus


@pytest.fixture
def systemd(bus):
    return Systemd(bus.path, bus.state)


def start(rig, agents, bus, *flags):
    """Unlike those of `agents.start`, it has no command for a reboot."""
    host = agents.all.get("n") or agents.add("n")
    arguments = [each for each in host.agent_arguments() if not each.startswith("--action")]
    env = {"KUBECONFIG": str(agents.kubeconfig("n"))}
    agents.processes["n"] = rig.spawn(*arguments, *bus.flags, *flags, env=env)
    return host


def test_a_command_reaches_the_host_as_it_was_written(systemd, bus, monkeypatch):
    monkeypatch.setenv("PROXY_PASSWORD", "it's $ecret")
    command = """x=1; echo "${x}" '$$ %H' "$PROXY_PASSWORD" "$PWD" >&2; exit 3"""
    assert systemd.run(command, 10, "../../order") == Ending(3, "1 $$ %H it's $ecret /")
    assert sorted(path.name for path in bus.state.glob("jobs/*/*")) == ["code", "output"]


def test_a_flood_takes_no_room_and_ends_at_the_time_limit(systemd, bus):
    assert systemd.run("yes", 1, "order").code is None
    until(lambda: "y\ny" in systemd.rejoin("order", 0).output)
    assert sum(path.stat().st_size for path in bus.state.glob("jobs/*/*")) <= 1000


def test_a_job_runs_once_whoever_asks(systemd, tmp_path):
    command = f"echo ran >>{tmp_path}/runs; cat {tmp_path}/runs"
    assert [systemd.run(command, 10, "order") for _ in range(2)] == [Ending(0, "ran")] * 2
    assert systemd.rejoin("another", 10) is None


def test_a_missing_bus_is_named(tmp_path):
    with pytest.raises(HostError, match=f"cannot use the host's bus at {tmp_path}/bus: No such file"):
        Systemd(tmp_path / "bus", tmp_path).run("true", 10)


def test_the_next_agent_reports_an_action_that_outlived_its_own(rig, agents, bus):
    use_reboots(rig, action="patch", due="hasLabel")
    rig.fleet.add_node("n", {"due": ""})
    runs, finish = rig.directory / "runs", rig.directory / "finish"
    action = (
        f"--action=patch=echo ran >>{runs}; until test -e {finish}; do sleep 0.1; done; echo full; exit 7"
    )
    start(rig, agents, bus, action)
    rig.start()
    until(runs.exists)
    agents.stop("n")
    start(rig, agents, bus, action)
    until(lambda: rig.logged(agents.processes["n"], "started"))
    finish.touch()
    says(rig, "the action patch failed on n: its command exited with 7", "ActionFailed")
    assert (agents.status("n", "order", "output"), runs.read_text()) == ("full", "ran\n")


def test_a_bus_that_refuses_stops_the_drain_and_an_inhibitor_the_reboot(rig, agents, bus):
    use_reboots(rig, due="hasLabel")
    rig.fleet.add_node("n", {"due": ""})
    rig.fleet.add_pod("web", "n")
    bus.refuses = True
    bus.inhibitors = [
        ("shutdown", "kubelet", "", "delay", 0, 1),
        ("sleep:shutdown", "dpkg", "busy", "block", 0, 9),
    ]
    host = start(rig, agents, bus, f"--listen=127.0.0.1:{(port := free_port())}")
    until(lambda: agents.status("n", "hostProblem"))
    rig.start()
    says(rig, "n is not drained, since its agent cannot act: the host's bus refuses", "AgentCannotAct")
    assert rig.kube.get(PODS, "default/web")
    assert urllib3.request("GET", f"http://127.0.0.1:{port}/healthz").status == 200

    bus.refuses = False
    until(lambda: agents.status("n", "holdup") == "dpkg (process 9) inhibits a shutdown: busy")
    assert "dpkg (process 9)" in rig.cli("explain", "n")
    assert (bus.reboots, bool(order(rig))) == (0, True)
    bus.inhibitors.pop()
    until(lambda: bus.reboots)
    rig.fleet.label("n", {"due": None})
    host.boot_id.write_text("another")
    until(lambda: is_through(rig))
    assert bus.reboots == 1
