"""Upgrades by real agents, whose components are scripts in a folder."""

import signal
import subprocess

import pytest

from queueworker.agent import components
from queueworker.agent.components import Components
from queueworker.agent.node_agents import APPLY, UNDO
from queueworker.agent.shell import Shell
from queueworker.agent.upgrades import Upgrades
from queueworker.kube.objects import condition_of, dig
from queueworker.kube.scheduling import is_cordoned
from queueworker.syncs.maintenance.policy.spec import KIND, POLICIES
from queueworker.syncs.maintenance.record import NodeRecord
from tests.support.rig import until
from tests.support.runtime import BAD_STEPS, Runtime

pytestmark = pytest.mark.server


@pytest.fixture
def runtime(tmp_path):
    return Runtime(tmp_path / "runtime")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("sleep 30", "was still running at the timeout"),
        ("yes", "was still running at the timeout"),
        ("head -c 9000000 /dev/urandom", "which is not one version"),
        ("echo v1; echo v2", "which is not one version"),
        ("true", "printed ''"),
        ("echo v1; echo broken >&2; exit 4", "broken\n[exit 4]"),
    ],
)
def test_a_program_that_cannot_tell_its_version_gets_a_short_report(tmp_path, monkeypatch, text, problem):
    monkeypatch.setattr(components, "LOOK_TIMEOUT", 1)
    [found] = Components(Shell(), tmp_path, {"runtime": f"{text}\n"}).look()
    assert (problem in found["problem"], len(found["problem"]) <= 500, "version" in found) == (
        True,
        True,
        False,
    )


def test_a_script_from_windows_may_warn_beside_its_version(tmp_path):
    text = "\ufeff#!/bin/sh\r\necho deprecated >&2\r\necho v1\r\n"
    assert Components(Shell(), tmp_path, {"runtime": text}).look() == [{"name": "runtime", "version": "v1"}]


def upgrades(tmp_path, runtime):
    return Upgrades(
        Shell(), tmp_path, "n", Components(Shell(), tmp_path, {"runtime": runtime.script}), "", ""
    )


def order(action, id="1"):
    change = {"component": "runtime", "from": "v1", "to": "v2"}
    return {"id": id, "action": action, "upgrade": {"id": "u", "changes": [change], "confirmWithin": 2}}


def test_the_host_undoes_what_nobody_confirms_and_a_late_order_adopts_that(tmp_path, runtime):
    assert upgrades(tmp_path, runtime).step(order(APPLY), 10).code == 0
    until(lambda: runtime.steps() == ["apply-v2", "apply-v1"])
    assert [upgrades(tmp_path, runtime).step(order(step), 10).code for step in (UNDO, APPLY)] == [0, 0]
    assert (runtime.steps(), runtime.version()) == (["apply-v2", "apply-v1"], "v1")


def test_a_failed_rollback_is_repeated_only_for_a_new_order(tmp_path, runtime):
    (broken := runtime.folder / "fail-apply-v1").touch()
    upgrades(tmp_path, runtime).step(order(APPLY), 10)
    assert [upgrades(tmp_path, runtime).step(order(UNDO), 10) for _ in "12"] == [(3, "no space left")] * 2
    broken.unlink()
    assert upgrades(tmp_path, runtime).step(order(UNDO, id="2"), 10).code == 0
    assert runtime.steps() == ["apply-v2", "apply-v1", "apply-v1"]


def test_an_upgrade_that_was_left_open_does_not_undo_the_next(tmp_path, runtime):
    first, change = order(APPLY), {"component": "runtime", "from": "v2", "to": "v3"}
    first["upgrade"]["confirmWithin"] = 600
    upgrades(tmp_path, runtime).step(first, 10)
    upgrades(tmp_path, runtime).step(
        first | {"upgrade": {"id": "next", "changes": [change], "confirmWithin": 1}}, 10
    )
    until(lambda: len(runtime.steps()) == 3)
    verdicts = sorted(
        str(lock.with_name("verdict").readlink()) for lock in tmp_path.glob("upgrades/n/*/lock")
    )
    assert (verdicts, runtime.steps()) == (["confirmed", "timeout"], ["apply-v2", "apply-v3", "apply-v2"])


@pytest.mark.parametrize(("may_reboot", "is_cut_off"), [(True, True), (True, False), (False, True)])
def test_a_host_reboots_by_itself_only_if_it_may_and_is_cut_off(tmp_path, runtime, may_reboot, is_cut_off):
    own = Components(Shell(), tmp_path, {"runtime": runtime.script})
    host, given = Upgrades(Shell(), tmp_path, "n", own, "true", f"touch {tmp_path}/rebooted"), order(APPLY)
    host.step(given | {"cordoned": True, "upgrade": given["upgrade"] | {"mayReboot": may_reboot}}, 10)
    if not is_cut_off:
        host.note_contact()
    [lock] = tmp_path.glob("upgrades/n/*/lock")
    subprocess.run(["flock", lock, "true"], check=True)
    assert (runtime.version(), (tmp_path / "rebooted").exists()) == ("v1", may_reboot and is_cut_off)


def roll_out(rig, agents, runtime, **spec):
    rig.fleet.add_node("n")
    agents.start("n", runtime.flag)
    head = {"apiVersion": POLICIES.api_version, "kind": KIND, "metadata": {"name": "web"}}
    rig.kube.create(POLICIES, head | {"spec": {"versions": {"runtime": "v2"}, "settle": "0"} | spec})


def last_visit(rig):
    return next((visit for visit in NodeRecord.read(rig.fleet.node("n")).visits if visit.left), None)


@pytest.mark.long
def test_every_process_is_killed_in_each_step_and_none_runs_twice(rig, agents, runtime):
    steps = BAD_STEPS
    for name in (*(f"hold-{step}" for step in steps), "fail-verify-v2"):
        (runtime.folder / name).touch()
    roll_out(rig, agents, runtime)
    for step in steps:
        roles = rig.start()
        until(lambda step=step: step in runtime.steps(), timeout=90)
        for process in (*roles, agents.processes["n"]):
            process.kill()
            process.wait()
        rig.redis.flushall()
        rig.cluster.wipe("leases/queueworker")  # That spares the wait for the dead writer's turn to end.
        (runtime.folder / f"hold-{step}").unlink()
        agents.start("n", runtime.flag)
    rig.start()
    visit = until(lambda: last_visit(rig), timeout=90)
    assert (visit.ended, visit.after["runtime"], runtime.version()) == ("rolled back", "v1", "v1")
    assert (runtime.changes(), is_cordoned(rig.fleet.node("n"))) == (
        ["prepare-v2", "apply-v2", "apply-v1"],
        False,
    )
    until(lambda: "to runtime v2 has failed at verify: " in str(rig.status()["problems"]))
    assert "no space left" in rig.cli("rollout", "--since=1h", "-o", "json")


@pytest.mark.long
def test_an_agent_that_cannot_confirm_leaves_the_record_and_the_node_in_agreement(rig, agents, runtime):
    (hold := runtime.folder / "hold-apply-v2").touch()
    roll_out(rig, agents, runtime, verifyWithin="3s")
    rig.start()
    until(lambda: "apply-v2" in runtime.steps())
    agents.processes["n"].send_signal(signal.SIGSTOP)
    hold.unlink()
    until(lambda: "apply-v1" in runtime.steps())
    agents.processes["n"].send_signal(signal.SIGCONT)
    visit = until(lambda: last_visit(rig))
    assert (visit.ended, visit.after["runtime"], runtime.version()) == ("rolled back", "v1", "v1")
    assert runtime.steps().count("apply-v1") == 1


def test_a_kubelet_newer_than_the_api_server_and_a_bad_config_are_refused_before_any_drain(
    rig, agents, runtime
):
    def is_refused(since):
        return since in str(dig(condition_of(rig.kube.get(POLICIES, "web"), "Valid"), "message"))

    roll_out(rig, agents, runtime, versions={"runtime": "v2", "kubelet": "v1.99.0"})
    rig.start()
    until(lambda: is_refused("is newer than the API server's"))
    rig.fleet.edit(
        "web", {"spec": {"versions": {"kubelet": None}, "kubeletConfig": "queueworker/c"}}, POLICIES
    )
    until(lambda: is_refused("the ConfigMap queueworker/c does not exist"))
    rig.fleet.add_config("c", "a: [")
    until(lambda: is_refused("queueworker/c is not valid"), timeout=90)
    assert (runtime.steps(), is_cordoned(rig.fleet.node("n"))) == ([], False)
