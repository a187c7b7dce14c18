"""Whole nights, played on the world in memory."""

from collections import Counter
from datetime import timedelta
from itertools import groupby
from random import Random

import pytest

from queueworker.agent.node_agents import NODE_AGENTS, open_order
from queueworker.contract import Key
from queueworker.kube.objects import (
    DAEMON_SETS,
    DISRUPTION_BUDGETS,
    NODES,
    PODS,
    is_ready,
    labels_of,
    name_of,
)
from queueworker.syncs.maintenance.reports import rollout
from tests.support.maintenance import config_text, cycle, go
from tests.support.names import (
    CHAINS,
    CORDON,
    DATA,
    DRAINED,
    IN_MAINTENANCE,
    OPERATIONAL,
    PLACE,
    REQUIRED,
    STATE_LABEL,
)
from tests.support.nights import EXAMPLES, HOUR, ZONE, add_daemon, add_due, pause, reboots, stalls, visits


def test_a_visit_goes_through_its_phases_in_order(nightly):
    nightly.now += timedelta(hours=11)
    add_due(nightly, {"n": {}})
    nightly.add_workload("web", ["n"])
    add_daemon(nightly, "network", "n")
    phases = []

    def note_phase():
        if plan := nightly.plans.get(Key("maintenance", "n")):
            phases.append(plan.report.details["profiles"][0]["phase"])

    nightly.play(HOUR, until=note_phase)
    story = "idle entering draining ordering acting acted verifying recovering entering idle"
    assert [phase for phase, _ in groupby(phases)] == story.split()


def test_a_fleet_too_large_for_one_night_is_finished_in_the_next(nightly):
    add_due(nightly, {f"n{number}": {} for number in range(10)})
    for name in reboots(nightly):
        nightly.hosts.all[name].action_seconds = 25 * 60
    nightly.now += timedelta(hours=13)  # It is 01:00, and the window closes at 05:00.
    nightly.hosts.all["n0"].action_seconds = 29 * 60
    add_due(nightly, {"z-late": {}})
    nightly.play(6 * HOUR)
    assert [name for name, count in reboots(nightly).items() if not count] == ["z-late"]
    nightly.play(16 * HOUR)
    assert set(reboots(nightly).values()) == {1}
    assert f"{visits(nightly)[-1][0].admitted:%a %H:%M}" == "Tue 22:00"
    assert nightly.peak() == 1


def test_a_drain_that_is_blocked_all_night_is_given_up_in_the_morning(nightly):
    nightly.now += timedelta(hours=16, minutes=45)
    add_due(nightly, {"n": {}})
    nightly.add("spare")
    nightly.add_workload("db", ["n"], maxUnavailable=0)
    nightly.play(HOUR)
    [(visit, _)] = visits(nightly)
    assert (visit.ended, f"{visit.left:%H:%M}", nightly.node()["spec"]) == ("interrupted", "05:00", {})
    assert (reboots(nightly)["n"], bool(nightly.cluster.get(PODS, "default/db-0"))) == (0, True)


def test_a_patch_night_takes_the_canary_then_the_workers_by_zone_then_the_masters(patch_night):
    workers = [name for name in reboots(patch_night) if name.startswith("worker")]
    patch_night.add_workload("web", workers, maxUnavailable=1)
    healthy = []
    patch_night.play(2 * HOUR, until=lambda: healthy.append(healthy_pods(patch_night)))
    (canary, _), (first_worker, _), *_ = done = visits(patch_night)
    assert "".join(name[0] for _, name in done) == "cwwwwwwmmm"
    assert ({visit.ended for visit, _ in done}, set(reboots(patch_night).values())) == ({"done"}, {1})
    assert (first_worker.admitted - canary.left).total_seconds() == pytest.approx(15 * 60, abs=1)
    assert (patch_night.peak(), min(healthy), len(patch_night.messages)) == (3, 5, 10)


def healthy_pods(world):
    return world.cluster.get(DISRUPTION_BUDGETS, "default/web")["status"]["currentHealthy"]


def test_a_canary_that_stays_down_halts_the_night_until_it_is_back(patch_night):
    patch_night.hosts.all["canary"].comes_back = False
    patch_night.play(HOUR)
    assert sum(reboots(patch_night).values()) == 1
    assert any("halted: an action has failed on canary" in text for text in stalls(patch_night))
    patch_night.hosts.boot("canary")
    patch_night.play(HOUR)
    assert (set(reboots(patch_night).values()), stalls(patch_night)) == ({1}, [])


def test_a_pause_stops_the_night_and_a_resume_goes_on(patch_night):
    patch_night.play(HOUR, until=patch_night.peak)
    pause(patch_night, all="incident")
    patch_night.play(HOUR / 2)
    assert sum(reboots(patch_night).values()) == 0
    pause(patch_night)
    patch_night.play(HOUR)
    assert set(reboots(patch_night).values()) == {1}


HAND_EDITS = [
    {"metadata": {"labels": {STATE_LABEL: None}}},
    {"metadata": {"labels": {STATE_LABEL: OPERATIONAL}}},
    *({"metadata": {"annotations": {key: None}}} for key in (DATA, PLACE, CHAINS, CORDON, DRAINED)),
]


def play_a_rough_night(world, seed, *, with_the_writers_check=True):
    """Give the world, and each moment at which a budget was exceeded or a node with pods was rebooted."""
    random = Random(seed)
    per_zone, overall = random.randint(1, 2), random.randint(1, 4)
    checks = {
        "due": ("rebootRequired", None),
        "zone": ("maxMaintenance", {"max": per_zone, "groupBy": ZONE}),
        "fleet": ("maxMaintenance", {"max": overall}),
    }
    on_admit, enter = random.choice(
        [("", "drain && reboot"), ("cordon", "drain && reboot"), ("drain", "reboot")]
    )
    profile = cycle("zone && fleet", on_admit, enter, leave="!due", on_leave="uncordon")
    profile[OPERATIONAL]["transitions"] = [go("due", REQUIRED)]
    night = world(config_text({"default": profile}, checks, {"reboot": ("runOnNode", {"action": "reboot"})}))
    night.workers = random.randint(2, 8)
    if not with_the_writers_check:
        night.sync.admit = lambda *_: []
    names = [f"n{number}" for number in range(random.randint(5, 10))]
    add_due(night, {name: {ZONE: random.choice("abc")} for name in names})
    night.add_workload("web", random.choices(names, k=6), maxUnavailable=random.randint(1, 3))
    for name in names:
        night.hosts.all[name].action_seconds = random.uniform(5, 60)
    violations = []

    def check(resource, old, new):
        out = [node for node in night.cluster.items(NODES) if node.get("spec") or not is_ready(node)]
        zones = Counter(labels_of(node)[ZONE] for node in out)
        if len(out) > overall or max(zones.values(), default=0) > per_zone:
            violations.append(f"{night.now}: {sorted(map(name_of, out))} are out")
        if resource == NODE_AGENTS and open_order(new) and night.view().pods_on(name_of(new)):
            violations.append(f"{night.now}: {name_of(new)} is ordered to reboot with pods on it")

    night.cluster.watchers.append(check)
    for _ in range(12):
        night.play(random.uniform(1, 20))
        busy = [name for name in names if labels_of(night.node(name)).get(STATE_LABEL) == IN_MAINTENANCE]
        night.edit(random.choice(busy or names), random.choice(HAND_EDITS))
        night.play(1)  # Two edits at once could agree with each other.
        pause(night, **random.choice([{}, {}, {"all": ""}, {"profile.default": ""}]))
        night.play(random.uniform(0, 10))
        pause(night)
    night.play(HOUR / 2)
    return night, violations


@pytest.mark.parametrize("seed", range(20))
def test_budgets_hold_and_every_node_reboots_once_whatever_the_workers_and_people_do(world, seed):
    night, violations = play_a_rough_night(world, seed)
    assert violations == []
    assert set(reboots(night).values()) == {1}
    assert [node["spec"] for node in night.cache.all(NODES)] == [{}] * len(reboots(night))


def test_those_nights_have_races_that_only_the_writer_prevents(world):
    assert play_a_rough_night(world, 0, with_the_writers_check=False)[1]


def test_only_nodes_that_should_have_an_agent_lack_one_and_none_of_them_looks_patched(world):
    night = world((EXAMPLES / "nightly-reboots.yaml").read_text(), settings={"agents": "ours/agent"})
    spec = {"template": {"spec": {"nodeSelector": {"pool": "a"}}}}
    night.cluster.save(DAEMON_SETS, {"metadata": {"namespace": "ours", "name": "agent"}, "spec": spec})
    night.add("windows", {"pool": "a", "kubernetes.io/os": "windows"})
    night.add("left-out", {"pool": "b"})
    night.add("silent", {"pool": "a"})
    add_due(night, {"puzzled": {"pool": "b"}})
    night.cluster.patch(NODE_AGENTS, "puzzled", {"status": {"rebootRequired": None, "problem": "no dnf"}})
    night.play(60)
    assert sorted(text.partition(";")[0] for text in stalls(night)) == [
        "puzzled may need a reboot, but no dnf",
        "silent may need a reboot, but no agent has reported",
    ]
    [profile] = rollout.report(night.sync.files.config, night.view())["profiles"]
    assert (profile["unknown"], profile["notDue"]) == (4, 0)
