"""Upgrades and rollbacks, in memory."""

from random import Random

import pytest

from queueworker.agent.node_agents import APPLY, CHECK, CONFIRM, NODE_AGENTS, PREPARE, UNDO
from queueworker.contract import Key
from queueworker.kube.objects import CONFIG_MAPS, NODES, PODS, condition_of
from queueworker.kubelet_config.kubelet import DEFAULT
from queueworker.syncs.maintenance.record import NodeRecord
from queueworker.syncs.maintenance.reports import rollout
from tests.policies.test_forecast import forecast
from tests.policies.test_nights_under_a_policy import INSTANCES, NIGHTS, cordons, is_ready
from tests.support.nights import HOUR, chat, cordoned, endings, pause, phase, request, skip, stalls, visits

V2 = {"versions": {"runtime": "v2"}}


@pytest.fixture
def night(world):
    night = world(INSTANCES)
    for name in "abc":
        join(night, name)
    return night


def join(night, name):
    night.add(name)
    night.add_workload(f"on-{name}", [name])
    night.hosts.start_agent(name, reboot_required=False)
    night.hosts.set_versions(name, {"runtime": "v1"})


def versions(night):
    return [night.hosts.versions_of(name).get("runtime") for name in night.cache.ids(NODES)]


def retry(night, name):
    night.cluster.patch(
        NODE_AGENTS, name, {"spec": {"retry": NodeRecord.read(night.node(name)).standing.retry_id}}
    )


def test_the_fleet_gets_there_and_a_node_that_joins_or_drifts_does_too(night):
    night.hosts.all["a"].troubles[APPLY, "v2"] = "needs a reboot"
    night.apply(**V2)
    night.play(60, until=lambda: night.hosts.all["a"].started)
    assert (night.hosts.all["a"].started, cordoned(night)) == ([PREPARE], [])
    assert [visit["node"] for visit in forecast(night)["visits"]] == ["a", "b", "c"]
    night.play(HOUR)
    assert (night.hosts.all["a"].started, cordons(night, "a")) == ([PREPARE, APPLY, "reboot", CONFIRM], 1)
    assert (versions(night), night.status()["done"], stalls(night)) == (["v2"] * 3, 3, [])
    first, _ = visits(night)[0]
    assert (first.before["runtime"], first.after["runtime"], first.ended) == ("v1", "v2", "done")
    join(night, "d")
    night.hosts.set_versions("b", {"runtime": "v3"})
    [profile] = (
        p
        for p in rollout.report(night.sync.config(night.view()), night.view())["profiles"]
        if p["profile"] == "web"
    )
    assert profile["versions"] == {"runtime": {"wanted": "v2", "nodes": {"v2": 2, "v3": 1, "v1": 1}}}
    night.play(HOUR)
    assert versions(night) == ["v2"] * 4


BAD = {
    "apply fails": ((APPLY, "v2"), "fails"),
    "verify fails": ((CONFIRM, "v2"), "fails"),
    "the kubelet dies": ((APPLY, "v2"), "kills the kubelet"),
    "the network is cut": ((APPLY, "v2"), "cuts the network"),
}


def spoil(night, how, nodes="abc"):
    for name in nodes:
        night.hosts.all[name].troubles |= dict([BAD[how]])


@pytest.mark.parametrize("how", BAD)
def test_a_bad_version_stops_at_the_first_node_and_that_node_comes_back(night, how):
    spoil(night, how)
    night.apply(**V2, budgets=[{"max": 3}], notify=["chat"])
    night.play(3 * HOUR)
    assert (endings(night), cordoned(night), cordons(night, "a")) == ([("a", "rolled back")], [], 1)
    assert (versions(night), night.hosts.all["a"].applied) == (["v1"] * 3, ["v2", "v1"])
    for told in (night.status()["Halted"]["message"], stalls(night)[0], chat(night)[1]):
        assert "the upgrade of a to runtime v2 has failed at" in told
        assert "change the version" in told
    night.apply(versions={"runtime": "v3"})
    night.play(HOUR)
    assert (versions(night), stalls(night)) == (["v3"] * 3, [])


@pytest.mark.parametrize(("lift", "after"), [(retry, ["v2"] * 3), (skip, ["v1", "v2", "v2"])])
def test_it_goes_on_after_a_retry_or_a_skip(night, lift, after):
    spoil(night, "verify fails", "a")
    night.apply(**V2)
    night.play(HOUR)
    night.hosts.all["a"].troubles.clear()
    lift(night, "a")
    night.play(HOUR)
    assert versions(night) == after


def test_a_download_that_fails_leaves_the_node_in_service_and_halts(night):
    night.hosts.all["a"].troubles[PREPARE, "v2"] = "fails"
    night.apply(**V2)
    night.play(HOUR)
    assert (endings(night), cordons(night, "a"), night.hosts.all["a"].started) == (
        [("a", "failed")],
        0,
        [PREPARE],
    )
    assert "has failed at prepare" in night.status()["Halted"]["message"]


@pytest.mark.parametrize("step", [UNDO, CHECK])
def test_a_rollback_that_fails_is_never_reported_as_anything_else(night, step):
    spoil(night, "verify fails")
    night.hosts.all["a"].troubles[step, "v1"] = "fails"
    night.apply(**V2)
    night.play(HOUR / 2)
    assert (cordoned(night), phase(night, "a")) == (["a"], "failed")
    assert "The rollout of web is halted: the rollback has failed on a" in night.status()["Halted"]["message"]
    skip(night, "a")
    night.play(5)
    assert endings(night)[0] == ("a", "failed")


def test_roll_back_all_takes_the_finished_nodes_back_outside_the_window_within_the_budget(night):
    spoil(night, "the kubelet dies", "c")
    night.apply(**V2, onFailure="rollBackAll", windows=[{"start": "12:00", "end": "12:10"}])
    night.play(3 * HOUR)
    assert endings(night) == [
        ("a", "done"),
        ("b", "done"),
        ("c", "rolled back"),
        ("a", "rolled back"),
        ("b", "rolled back"),
    ]
    assert (versions(night), night.peak(), cordoned(night)) == (["v1"] * 3, 1, [])
    assert night.status()["Halted"]["status"] == "True"


def test_a_node_that_is_still_draining_does_not_get_a_version_that_has_just_failed(night):
    spoil(night, "verify fails", "a")
    night.add_workload("db", ["b"], minAvailable="100%")
    night.apply(**V2, slowStart=False, budgets=[{"max": 3}])
    night.play(HOUR)
    assert (dict(endings(night))["b"], night.hosts.all["b"].applied) == ("interrupted", [])


def test_workloads_that_do_not_come_back_roll_it_back_too(night):
    night.workloads.start_seconds = 400
    night.apply(**V2, verifyWithin="3m")
    night.play(HOUR)
    assert (endings(night), versions(night), cordoned(night)) == ([("a", "rolled back")], ["v1"] * 3, [])


@pytest.mark.parametrize("bad", [False, True])
def test_without_a_drain_no_pod_moves(night, bad):
    spoil(night, "verify fails", "b" * bad)
    night.apply(**V2, withoutDrain=["runtime"])
    night.play(HOUR)
    assert versions(night) == (["v2", "v1", "v1"] if bad else ["v2"] * 3)
    assert ([cordons(night, name) for name in "abc"], night.peak()) == ([0] * 3, 1)
    assert all(night.cluster.get(PODS, f"default/on-{name}-0") for name in "abc")


def test_a_node_that_cannot_tell_its_version_is_reported_and_never_done(night):
    night.cluster.patch(NODE_AGENTS, "a", {"status": {"components": None, "rebootRequired": True}})
    night.cluster.patch(
        NODE_AGENTS, "b", {"status": {"components": [{"name": "runtime", "problem": "it hangs"}]}}
    )
    night.apply(**V2)
    night.play(HOUR)
    assert (night.hosts.all["a"].started, night.status()["done"], night.status()["unknown"]) == (
        ["reboot"],
        1,
        2,
    )
    assert ["add agent.components.runtime" in stalls(night)[0], "it hangs" in stalls(night)[1]] == [
        True,
        True,
    ]


def test_an_upgrade_that_nobody_confirms_is_recorded_as_the_node_has_it(night):
    night.apply(**V2)
    night.play(HOUR, until=lambda: night.hosts.all["a"].applied)
    pause(night, all="an outage")
    night.play(HOUR)
    pause(night)
    night.play(HOUR)
    assert (endings(night), versions(night), night.hosts.all["a"].applied) == (
        [("a", "rolled back")],
        ["v1"] * 3,
        ["v2", "v1"],
    )


@pytest.mark.parametrize("in_place", [[], ["runtime"]])
@pytest.mark.parametrize("step", [PREPARE, APPLY, CONFIRM])
def test_a_request_in_the_middle_of_an_upgrade_shares_its_drain(night, step, in_place):
    night.apply(**V2, withoutDrain=in_place)
    night.play(HOUR, until=lambda: step in night.hosts.all["a"].started)
    request(night, "a", duration="2h")
    night.play(HOUR)
    assert (is_ready(night, "a"), cordoned(night)) == (True, ["a"])
    night.play(2 * HOUR)
    assert (versions(night), night.hosts.all["a"].applied, cordons(night, "a")) == (["v2"] * 3, ["v2"], 1)


def test_a_new_version_in_the_middle_of_a_drain_is_downloaded_before_it_is_applied(night):
    night.apply(**V2, windows=[*NIGHTS, {"start": "12:00", "end": "13:00"}])
    night.play(HOUR, until=lambda: phase(night, "a") == "draining")
    night.apply(versions={"runtime": "v3"})
    night.play(HOUR)
    assert (night.hosts.all["a"].started, night.hosts.all["a"].applied) == (
        [PREPARE, PREPARE, APPLY, CONFIRM],
        ["v3"],
    )


@pytest.mark.parametrize("how", [None, *BAD])
def test_a_crash_at_every_step_repeats_none(night, how):
    """Each pass may lose its notes, as with Redis, or its write, as with a worker or the writer."""
    random, write = Random(str(how)), night._write
    spoil(night, how, "a" if how else "")

    def crashing(key, patch):
        if random.random() < 0.5:
            night._notes.pop(key, None)
        if random.random() < 0.5:
            return night.queue.add([Key(*key)])
        return write(key, patch)

    night._write = crashing
    night.apply(**V2)
    night.play(3 * HOUR)
    host, (visit, _) = night.hosts.all["a"], visits(night)[0]
    assert (host.applied, visit.ended) == ((["v2", "v1"], "rolled back") if how else (["v2"], "done"))
    assert (len(set(host.started)), visit.after["runtime"]) == (len(host.started), versions(night)[0])


def test_a_rollback_gets_a_reboot_of_its_own(night):
    night.hosts.all["a"].troubles |= dict.fromkeys([(APPLY, "v2"), (UNDO, "v1")], "needs a reboot")
    spoil(night, "verify fails")
    night.apply(**V2)
    night.play(HOUR)
    assert night.hosts.all["a"].started == [PREPARE, APPLY, "reboot", CONFIRM, UNDO, "reboot", CHECK]


def got(night, version):
    return [name for name, host in night.hosts.all.items() if version in host.applied]


@pytest.mark.parametrize("before", [V2, {}])
def test_a_version_that_comes_while_several_nodes_drain_meets_only_one(night, before):
    for name in "abc":
        night.hosts.all[name].troubles[CONFIRM, "v3"] = "fails"
        night.hosts.set_versions(name, {}, rebootRequired=not before)
    night.apply(**before, budgets=[{"max": 3}])
    night.play(HOUR, until=lambda: phase(night, "b") == phase(night, "c") == "draining")
    night.apply(versions={"runtime": "v3"}, budgets=[{"max": 3}])
    night.play(HOUR)
    assert (len(got(night, "v3")), night.status()["Halted"]["status"], cordoned(night)) == (1, "True", [])


def test_an_edit_that_changes_nothing_for_the_draining_node_does_not_lose_the_halt(night):
    for name in "abc":
        night.hosts.set_versions(name, {"other": "x1"})
    spoil(night, "verify fails")
    night.apply(**V2)
    night.play(HOUR, until=lambda: phase(night, "a") == "draining")
    night.apply(versions={"runtime": "v2", "other": "x1"})
    night.play(HOUR)
    assert (len(got(night, "v2")), night.status()["Halted"]["status"]) == (1, "True")


@pytest.mark.parametrize("is_bad", [True, False])
def test_a_node_that_only_reboots_is_no_canary_for_a_version(night, is_bad):
    night.hosts.set_versions("a", {"runtime": "v2"}, rebootRequired=True)
    spoil(night, "verify fails", "bc" * is_bad)
    night.apply(**V2, budgets=[{"max": 3}])
    night.play(HOUR)
    assert got(night, "v2") == (["b"] if is_bad else ["b", "c"])


def test_downtime_in_a_requesters_hands_is_not_blamed_on_the_upgrade(night):
    night.apply(**V2)
    night.play(HOUR, until=lambda: APPLY in night.hosts.all["a"].started)
    request(night, "a", duration="2h")
    night.play(HOUR)
    night.hosts.set_ready("a", "Unknown")
    night.play(1.5 * HOUR)
    night.hosts.set_ready("a", "True")
    night.play(HOUR)
    assert (versions(night), got(night, "v1")) == (["v2"] * 3, [])


def test_a_kubelet_config_that_fails_its_trial_later_halts_the_policy_and_goes_back(world):
    night = world(INSTANCES, on=["nodeConfig"])
    config = {
        "metadata": {"namespace": "queueworker", "name": "c", "uid": "u1"},
        "data": {"kubelet": DEFAULT},
    }
    night.cluster.save(CONFIG_MAPS, config)
    for name in "abc":
        join(night, name)
        night.hosts.set_versions(name, {"kubeletConfig": "local"})
    night.edit("a", {"metadata": {"labels": {"first": ""}}})
    night.apply(kubeletConfig="queueworker/c", waves=[{"name": "first", "nodes": "first", "soak": "10m"}])
    night.play(HOUR, until=lambda: endings(night) == [("a", "done")])
    assert condition_of(night.node("a"), "ConfigOK")["status"] == "True"
    night.hosts.set_ready("a", "Unknown")
    night.play(600)
    night.hosts.set_ready("a", "True")
    night.play(HOUR)
    assert (endings(night), got(night, "u1")) == ([("a", "done"), ("a", "rolled back")], ["a"])
    assert night.hosts.versions_of("a")["kubeletConfig"] == "local"
    assert "has failed its trial on a" in night.status()["Halted"]["message"]
