"""Nights under policies, in memory. Each begins on a Monday at noon."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from queueworker.kube.objects import DISRUPTION_BUDGETS, NODES, PODS, condition_of
from queueworker.syncs.maintenance.checks.requested import REQUESTS
from queueworker.syncs.maintenance.policy.spec import POLICIES, Spec
from queueworker.syncs.maintenance.policy.times import Windows
from tests.support.maintenance import cycle, holders
from tests.support.nights import (
    EXAMPLES,
    HOUR,
    MASTER,
    ZONE,
    add_due,
    chat,
    cordoned,
    endings,
    expedite,
    explained,
    pause,
    phase,
    rebooted,
    request,
    set_ready,
    skip,
    stalls,
    visits,
)

NIGHTS = [{"days": "Mon-Thu", "start": "22:00", "end": "05:00"}]
INSTANCES = """
instances:
  check:
    - {type: anyLabel, name: alert, config: {key: alert}}
    - {type: hasLabel, name: calm, config: {key: calm}}
  notify:
    - {type: webhook, name: chat, config: {url: "http://127.0.0.1", message: m}, schedule: {type: periodic}}
"""
PROFILE = "cloud.sap/maintenance-profile"


def fleet(night, count, prefix="n", **labels):
    add_due(night, {f"{prefix}{number:02}": labels for number in range(count)})
    return night


def cordons(night, name):
    states = [
        bool(e["object"].get("spec", {}).get("unschedulable"))
        for e in night.versions
        if e["object"]["metadata"]["name"] == name
    ]
    return sum(now and not before for before, now in pairwise(states))


def block(night, node):
    night.add_workload(f"db-{node}", [node], minAvailable="100%")


def test_only_a_pod_that_loses_something_gets_an_event(world):
    night = fleet(world(), 2)
    night.add_pod("plain", "n00")
    night.add_pod("cache", "n00", volumes=[{"name": "scratch", "emptyDir": {}}])
    night.apply()
    night.play(HOUR)
    assert visits(night)[0][0].evicted == 2
    told = [event for event in night.events if event.reason == "Evicting"]
    assert told
    assert all("cache" in event.about["name"] and "data is lost" in event.message for event in told)


def test_an_empty_spec_reboots_one_node_at_a_time_and_masters_last(world):
    night = fleet(world(), 3)
    add_due(night, {"a-master": {MASTER: ""}})
    night.add("patched")
    night.hosts.start_agent("patched", reboot_required=False)
    night.play(60)
    assert len(night.versions) == 10  # Without a policy, no Node is written.
    night.apply()
    night.play(HOUR)
    assert endings(night) == [(name, "done") for name in ("n00", "n01", "n02", "a-master")]
    assert (night.peak(), rebooted(night), cordoned(night), stalls(night)) == (
        1,
        sorted(night.order()),
        [],
        [],
    )
    status = night.status()
    assert [status[name] for name in ("nodes", "done", "waiting", "inMaintenance", "failed")] == [
        5,
        4,
        0,
        0,
        0,
    ]
    assert [status[name]["status"] for name in ("Valid", "Progressing", "Halted")] == [
        "True",
        "False",
        "False",
    ]
    version = night.cluster.get(POLICIES, "web")["metadata"]["resourceVersion"]
    night.play(3 * HOUR)
    assert night.cluster.get(POLICIES, "web")["metadata"]["resourceVersion"] == version


def in_flight_at_each_admission(night, since=0):
    sizes = [len(held) for held in holders(night.versions)][since:]
    return [now for before, now in pairwise(sizes) if now > before]


def test_every_rollout_starts_slowly_and_again_after_a_halt(world):
    night = fleet(world(), 30)
    night.apply(budgets=[{"max": 6}])
    night.play(HOUR)
    assert (in_flight_at_each_admission(night)[:3], night.peak()) == ([1, 1, 2], 6)

    since = len(night.versions)
    for name in night.cache.ids(NODES):
        night.hosts.start_agent(name, reboot_required=True)
    night.hosts.all["n07"].fails = True
    night.play(HOUR)
    assert in_flight_at_each_admission(night, since)[:3] == [1, 1, 2]
    assert "n07" in night.status()["Halted"]["message"]
    assert (night.status()["failed"], night.status()["waiting"] > 10) == (1, True)

    since = len(night.versions)
    skip(night, "n07")
    night.play(HOUR)
    assert in_flight_at_each_admission(night, since)[:3] == [1, 1, 2]
    assert night.status()["done"] == 29


def test_waves_zones_and_the_window(world):
    night = world()
    add_due(
        night, {f"{zone}{n}": {ZONE: zone} for zone in "ab" for n in "123"} | {"z": {ZONE: "a", "canary": ""}}
    )
    waves = [{"name": "canaries", "nodes": "canary", "soak": "15m"}]
    night.apply(windows=NIGHTS, timeZone="Europe/Berlin", waves=waves, budgets=[{"max": 1, "per": ZONE}])
    night.play(HOUR)
    assert night.status()["nextWindow"] == "2026-03-09T21:00:00Z"
    night.play(12 * HOUR)
    (canary, name), (second, _), *_ = visits(night)
    assert (name, f"{canary.admitted:%H:%M}", (second.admitted - canary.left).seconds // 60) == (
        "z",
        "21:00",
        15,
    )
    assert all(
        len({node["metadata"]["labels"][ZONE] for node in held.values()}) == len(held)
        for held in holders(night.versions)
    )
    assert (night.peak(), len(rebooted(night))) == (2, 7)


@pytest.mark.parametrize(
    ("window", "moment", "is_open", "until"),
    [
        ({"days": "second Tue", "start": "20:00", "end": "6:00"}, "03-09 12:00", False, "03-10 19:00"),
        ({"days": "second Tue", "start": "20:00", "end": "6:00"}, "03-11 04:00", True, "03-11 05:00"),
        ({"days": "last Sun"}, "03-09 12:00", False, "03-28 23:00"),
        ({"days": "sat,sun"}, "03-14 12:00", True, "03-15 23:00"),
        ({"start": "2:15", "end": "4:00"}, "03-29 00:00", False, "03-29 01:00"),  # The clocks skip its start.
        ({"start": "2:10", "end": "2:40"}, "03-29 00:00", False, "03-30 00:10"),
        ({"start": "1:00", "end": "2:30"}, "10-25 00:45", False, "10-25 01:00"),  # They go back into it.
        ({"start": "1:00", "end": "2:30"}, "10-25 01:00", True, "10-25 01:30"),
    ],
)
def test_a_window_is_open_whenever_the_local_clock_is_inside_it(window, moment, is_open, until):
    spec = Spec.model_validate({"windows": [window], "timeZone": "Europe/Berlin"})
    now, then = (datetime.fromisoformat(f"2026-{each}").replace(tzinfo=UTC) for each in (moment, until))
    assert Windows(windows=spec.windows, zone=spec.time_zone).at(now) == (is_open, then)


def test_a_freeze_includes_both_its_days(world):
    night = fleet(world(), 1)
    night.apply(freezes=[{"from": "2026-03-09", "to": "2026-03-10", "reason": "sale"}])
    night.play(HOUR)
    assert "sale" in explained(night, "n00")
    night.play(36 * HOUR)
    assert f"{visits(night)[0][0].admitted:%d %H:%M}" == "11 00:00"


def test_a_node_is_not_begun_if_it_would_not_be_drained_in_time(world):
    night = fleet(world(), 3)
    for name in night.cache.ids(NODES):
        night.add_pod(f"slow-{name}", name, nodeSelector={"nowhere": ""})
    night.workloads.stop_seconds = 1500
    night.apply(windows=[{"start": "12:00", "end": "13:10"}])
    night.play(2 * HOUR)
    assert endings(night) == [("n00", "done"), ("n01", "done")]


@pytest.mark.parametrize("cause", ["its window has closed", "calm no longer holds", "its policy is gone"])
def test_a_drain_stops_and_the_node_is_handed_back(world, cause):
    night = fleet(world(INSTANCES), 1, calm="")
    block(night, "n00")
    night.add("spare", {PROFILE: "none"})
    night.apply(windows=[{"start": "12:00", "end": "12:20"}], requires="calm && !alert")
    night.play(600)
    assert phase(night, "n00") == "draining"
    if "calm" in cause:
        night.edit("n00", {"metadata": {"labels": {"calm": None}}})
    if "gone" in cause:
        night.cluster.delete(POLICIES, "web")
    night.play(HOUR)
    [(visit, _)] = visits(night)
    assert (visit.ended, cordoned(night), rebooted(night), stalls(night)) == ("interrupted", [], [], [])
    assert cause.split()[-1] in visit.end_cause


@pytest.mark.parametrize(
    "edit", [None, {"nodes": "other"}, {"requires": "typo"}, {"nodes": "a b"}, {"reboot": "never"}]
)
def test_what_has_started_is_finished_whatever_becomes_of_the_policy(world, edit):
    night = fleet(world(), 2)
    night.apply()
    night.play(600, until=lambda: phase(night, "n00") == "acting")
    night.apply(**edit) if edit else night.cluster.delete(POLICIES, "web")
    night.play(HOUR)
    assert (endings(night), cordoned(night)) == ([("n00", "done")], [])


def test_one_teams_slip_holds_no_other_up_and_the_oldest_policy_has_the_node(world):
    night = fleet(fleet(world(), 2, "web", pool="web"), 2, "db", pool="db")
    night.apply("web", nodes="pool=web", requires="no_alerts")
    night.play(2)
    night.apply("all")
    night.play(HOUR)
    assert rebooted(night) == ["db00", "db01"]
    assert 'no check "no_alerts"' in night.status("web")["Valid"]["message"]
    assert (night.status("all")["lostToOlder"], len(stalls(night))) == (2, 1)


def test_a_profile_label_wins_and_its_visit_uses_up_the_policys_budget(world):
    night = fleet(world({"disks": cycle(enter="cordon", on_leave="uncordon"), "default": cycle()}), 1, due="")
    night.edit("n00", {"metadata": {"labels": {"due": None}}})
    add_due(night, {"labelled": {PROFILE: "disks", "due": ""}})
    night.play(10)
    night.apply()
    night.play(HOUR)
    assert (cordoned(night), rebooted(night)) == (["labelled"], [])
    night.edit("labelled", {"metadata": {"labels": {"done": ""}}})
    night.play(HOUR)
    assert rebooted(night) == ["n00"]


def test_a_policy_named_default_takes_only_the_nodes_that_it_selects(world):
    night = fleet(fleet(world(INSTANCES), 1, "web", pool="web"), 1, "db")
    night.apply("default", nodes="pool=web")
    night.play(HOUR)
    assert rebooted(night) == ["web00"]


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_node_that_is_down_counts(world, is_paused):
    night = fleet(world(), 1)
    night.add("down", ready="False")
    pause(night, **{"node.down": ""} if is_paused else {})
    night.apply()
    night.play(HOUR)
    assert rebooted(night) == []
    set_ready(night, "down", "True", NODES)
    night.play(200)
    assert rebooted(night) == ["n00"]


def test_a_blocked_drain_is_given_up_and_goes_last(world):
    night = fleet(world(INSTANCES), 3)
    add_due(night, {"master": {MASTER: ""}})
    block(night, "n00")
    night.apply(drain={"giveUpAfter": "10m"}, notify=["chat"])
    night.play(5 * HOUR)
    assert endings(night) == [("n01", "done"), ("n02", "done"), ("n00", "interrupted"), ("master", "done")]
    assert "PodDisruptionBudget default/db-n00" in stalls(night)[0]
    assert [text for text in chat(night) if "n00" in text and "blocked for too long" in text]
    night.cluster.delete(DISRUPTION_BUDGETS, "default/db-n00")
    night.play(HOUR)
    assert (endings(night)[-1], stalls(night)) == (("n00", "done"), [])


def test_a_wait_for_jobs_is_never_given_up_overdue_or_ended_by_the_window(world):
    night = fleet(world(), 1)
    night.add_pod("train", "n00", {"labels": {"job": ""}})
    night.apply(windows=[{"start": "12:00", "end": "14:00"}], drain={"waitForPods": "job"})
    night.play(5 * HOUR)
    night.cluster.delete(PODS, "default/train")
    night.play(18 * HOUR)
    assert (cordoned(night), rebooted(night), stalls(night)) == (["n00"], [], [])
    night.play(2 * HOUR)
    assert endings(night) == [("n00", "done")]
    assert not [event for event in night.events if event.type == "Warning"]


def is_ready(night, name):
    return (condition_of(night.cluster.get(REQUESTS, name), "Ready") or {}).get("status") == "True"


@pytest.mark.parametrize(("hours", "expected"), [(1, []), (11, ["n00"])])
def test_a_request_is_taken_at_any_hour_and_due_work_follows_it_within_the_window(world, hours, expected):
    night = fleet(world(), 1)
    night.apply(windows=NIGHTS)
    request(night, "n00")
    night.play(hours * HOUR)
    assert (is_ready(night, "n00"), rebooted(night)) == (True, [])
    night.cluster.delete(REQUESTS, "n00")
    night.play(HOUR)
    assert (rebooted(night), cordons(night, "n00"), endings(night)) == (expected, 1, [("n00", "done")])


@pytest.mark.parametrize("during", ["draining", "acting", "verifying"])
def test_a_request_that_comes_during_a_visit_gets_the_node_without_an_uncordon(world, during):
    night = fleet(world(), 1)
    night.add_pod("web", "n00")
    night.add_pod("network", "n00", {"ownerReferences": [{"kind": "DaemonSet", "name": "network"}]})
    night.apply()
    night.play(600, until=lambda: phase(night, "n00") == during)
    request(night, "n00", duration="2h")
    night.play(HOUR)
    assert is_ready(night, "n00")
    night.play(2 * HOUR)
    assert (rebooted(night), cordons(night, "n00"), cordoned(night)) == (["n00"], 1, [])


def test_the_chat_hears_of_the_rollout_and_not_of_each_node(world):
    night = fleet(world(INSTANCES), 3)
    night.hosts.all["n01"].fails = True
    night.apply(notify=["chat"], windows=NIGHTS)
    night.play(9 * HOUR)
    assert chat(night) == []
    night.play(2 * HOUR)
    skip(night, "n01")
    night.play(HOUR)
    expected = [
        "has begun, with 3 nodes due",
        "is halted: an action has failed on n01",
        "no longer halted",
        "has ended: 2 nodes done",
    ]
    told = [text for text in chat(night) if text.startswith("The rollout")]
    assert [part in text for part, text in zip(expected, told, strict=True)] == [True] * 4


def test_expediting_lifts_windows_freezes_and_waves_but_no_budget_and_ends_by_itself(world):
    night = fleet(fleet(world(), 4, "web", pool="web"), 1, "canary", canary="")
    night.hosts.all["web01"].action_seconds = 1200
    night.apply(windows=NIGHTS, freezes=[{"from": "2026-03-09"}], waves=[{"name": "c", "nodes": "canary"}])
    night.play(60)
    expedite(night, "15m", nodes="pool=web")
    night.play(2 * HOUR)
    assert (endings(night), night.peak()) == ([("web00", "done"), ("web01", "done")], 1)


def test_expediting_lifts_the_window_of_a_file_on_the_way_in_and_in_its_interrupts(world):
    night = fleet(world((EXAMPLES / "nightly-reboots.yaml").read_text()), 2)
    night.add_workload("web", ["n01"])
    night.play(60)
    expedite(night, nodeName="n01")
    night.play(HOUR)
    assert endings(night) == [("n01", "done")]


def test_an_expedited_node_goes_first_but_not_past_a_pause_or_what_is_required(world):
    night = fleet(world(INSTANCES), 3)
    night.add("other", {"alert": "", PROFILE: "none"})
    night.apply(requires="!alert")
    expedite(night, nodeName="n02")
    night.play(600)
    pause(night, **{"profile.web": ""})
    night.edit("other", {"metadata": {"labels": {"alert": None}}})
    night.play(600)
    assert night.order() == []
    assert night.status()["Progressing"]["reason"] == "Paused"
    night.now += timedelta(seconds=1)
    pause(night)
    night.play(HOUR)
    assert night.order() == ["n02", "n00", "n01"]
