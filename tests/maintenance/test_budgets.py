"""Guarantee 4, read from the API server's own watch stream."""

import json
import signal
from collections import Counter
from datetime import datetime
from itertools import pairwise

import pytest

from queueworker.kube.objects import LEASES, annotations_of, labels_of, name_of
from tests.support.maintenance import History, config_text, cycle, data, go, state_of, use
from tests.support.names import DATA, IN_MAINTENANCE, OPERATIONAL, PROFILE_LABEL, REQUIRED, STATE_LABEL
from tests.support.probes import Listener
from tests.support.rig import until

DUE = {"due": ""}
BRIEFLY = {"moment": ("wait", {"duration": "150ms"})}
FINISH = {"finish": ("alterLabel", {"key": "done"})}
FOUR_WORKERS = ("work", "work", "work", "work", "write", "watch")


def one_at_a_time(limit=1):
    return config_text({"default": cycle("room")}, {"room": ("maxMaintenance", {"max": limit})})


def roll(rig, nodes, profile, checks, triggers=None, **settings):
    use(rig, config_text({"default": profile}, BRIEFLY | checks, FINISH | (triggers or {})), **settings)
    for number in range(nodes):
        rig.fleet.add_node(f"n{number}", DUE | {"zone": f"z{number % 4}"})
    history = History(rig)
    rig.start(*FOUR_WORKERS)
    until(
        lambda: (
            len({name_of(e["object"]) for e in history.events if "done" in labels_of(e["object"])}) == nodes
        ),
        200,
    )
    return history


def waiting(rig, names):
    for number, name in enumerate(names):
        entry = [REQUIRED, REQUIRED, f"2020-01-01T00:00:{number:02}Z"]
        rig.fleet.add_node(name, DUE | {STATE_LABEL: REQUIRED}, data(default=entry))


@pytest.mark.long
def test_200_nodes_and_4_workers_never_exceed_3(rig):
    history = roll(
        rig, 200, cycle("room", leave="moment", on_leave="finish"), {"room": ("maxMaintenance", {"max": 3})}
    )
    assert history.peak() == 3
    assert len(history.order()) == 200


def test_group_and_fleet_budgets_together(rig):
    checks = {
        "zone": ("maxMaintenance", {"max": 1, "groupBy": "zone"}),
        "fleet": ("maxMaintenance", {"max": 3}),
    }
    history = roll(
        rig, 60, cycle("fleet && zone", leave="moment", on_leave="finish"), checks, writer={"inFlight": 4}
    )
    zones = [Counter(labels_of(node)["zone"] for node in held.values()) for held in history.holders()]
    assert max(max(counts.values(), default=0) for counts in zones) == 1
    assert history.peak() == 3


def test_any_label_as_a_lock_outside_maintenance(rig):
    profile = {
        OPERATIONAL: {"transitions": [go("!done && !locked", REQUIRED, "lock")]},
        REQUIRED: {"transitions": [go("moment", OPERATIONAL, "unlock && finish")]},
    }
    triggers = {
        "lock": ("alterLabel", {"key": "lock", "value": "x"}),
        "unlock": ("alterLabel", {"key": "lock", "remove": True}),
    }
    history = roll(rig, 30, profile, {"locked": ("anyLabel", {"key": "lock"})}, triggers)
    assert history.peak(holds=lambda node: "lock" in labels_of(node)) == 1


def test_stagger_gives_each_slot_once_per_duration(rig):
    leases = History(rig, LEASES)
    slot = {"duration": "1s", "parallel": 3, "leaseName": "slot", "leaseNamespace": "default"}
    history = roll(rig, 15, cycle("turn", leave="moment", on_leave="finish"), {"turn": ("stagger", slot)})
    claims = [event["object"] for event in leases.events if name_of(event["object"]).startswith("slot-")]
    assert [claim["spec"]["holderIdentity"] for claim in claims] == history.order()
    for name in ("slot-0", "slot-1", "slot-2"):
        times = [datetime.fromisoformat(c["spec"]["renewTime"]) for c in claims if name_of(c) == name]
        assert all((later - earlier).total_seconds() > 1 for earlier, later in pairwise(times))


def test_a_free_place_goes_to_the_longest_waiting_and_wakes_few(rig):
    use(rig, one_at_a_time())
    rig.fleet.add_node("holder", {STATE_LABEL: IN_MAINTENANCE}, data(default=[IN_MAINTENANCE]))
    waiting(rig, names := [f"n{number}" for number in range(40, 0, -1)])
    history = History(rig)
    rig.start()
    assert rig.resync() == []
    runs = rig.queue().counts["runs"]
    rig.fleet.delete("holder")
    rig.settle()
    rig.fleet.label(names[0], {"done": ""})
    rig.settle()
    until(lambda: history.order() == ["holder", *names[:2]])
    assert rig.queue().counts["runs"] - runs < len(names)


def test_a_worker_with_a_looser_file_admits_nobody(rig):
    use(rig, one_at_a_time(1))
    (rig.directory / "loose.yaml").write_text(one_at_a_time(5))
    (rig.directory / "other.yaml").write_text("maintenance: {file: loose.yaml}")
    waiting(rig, "abc")
    history = History(rig)
    rig.start("watch", "write")
    rig.spawn("work", "--settings", rig.directory / "other.yaml")
    until(
        lambda: (
            rig.queue().counts["retries"] > 6
            and "different versions of a file" in str(rig.status()["problems"])
        )
    )
    assert history.peak() == 0
    (rig.directory / "loose.yaml").write_text(one_at_a_time(1))
    until(lambda: history.peak())
    rig.resync()
    assert history.peak() == 1


def test_a_reload_takes_effect_and_a_bad_edit_shows_in_status(rig):
    use(rig, one_at_a_time(1))
    waiting(rig, "abc")
    history = History(rig)
    rig.start()
    until(lambda: history.peak() == 1)
    (rig.directory / "maintenance.yaml").write_text(one_at_a_time(0))
    until(lambda: "the last good one stays in force" in str(rig.status()["problems"]))
    (rig.directory / "maintenance.yaml").write_text(one_at_a_time(2))
    until(lambda: history.peak() == 2 and not rig.status()["problems"])


@pytest.mark.parametrize("lands_first", [False, True])
def test_an_admission_in_flight_counts_for_the_next_writer(rig, lands_first):
    use(rig, one_at_a_time())
    waiting(rig, "a")
    history = History(rig)
    in_flight = rig.proxy.on("PATCH /api/v1/nodes/a", hold=True, times=1)
    watcher, _, frozen = rig.start()
    until(lambda: in_flight.hits)
    frozen.send_signal(signal.SIGSTOP)
    waiting(rig, "b")
    until(lambda: "maintenance/b" in rig.queue().writing)
    if lands_first:  # and no watcher tells Redis of it
        watcher.kill()
        in_flight.release.set()
        until(lambda: in_flight.finished)
    rig.fleet.edit("queueworker/queueworker-writer", {"spec": {"holderIdentity": None}}, LEASES)
    rig.start("write")
    until(lambda: history.peak() and rig.queue().counts["retries"])
    in_flight.release.set()
    frozen.send_signal(signal.SIGCONT)
    until(lambda: in_flight.finished and rig.logged(frozen, "standing-by"))
    assert sorted(state_of(rig.fleet.node(name)) for name in "ab") == [IN_MAINTENANCE, REQUIRED]
    assert history.peak() == 1


def test_a_node_whose_writes_are_refused_does_not_hold_up_the_line(rig):
    use(rig, one_at_a_time())
    rig.fleet.add_node("holder", {STATE_LABEL: IN_MAINTENANCE}, data(default=[IN_MAINTENANCE]))
    waiting(rig, "ab")
    rig.proxy.on("PATCH /api/v1/nodes/a", status=403)
    rig.start()
    rig.settle()
    rig.fleet.delete("holder")
    until(lambda: state_of(rig.fleet.node("b")) == IN_MAINTENANCE)


def test_a_wait_fires_when_due_and_details_are_logged_on_request(rig):
    use(rig, config_text({"default": cycle("rested")}, {"rested": ("wait", {"duration": "1s"})}))
    rig.fleet.add_node("n", DUE | {"cloud.sap/maintenance-log-details": "true"})
    rig.fleet.add_node("corrupt", DUE, {DATA: "{"})
    _, worker, _ = rig.start()
    until(lambda: state_of(rig.fleet.node("n")) == IN_MAINTENANCE)
    assert "remaining_seconds" in json.dumps(rig.logged(worker, "details"))
    assert rig.resync() == []
    assert annotations_of(rig.fleet.node("corrupt")) == {DATA: "{"}
    assert len(rig.events("InvalidMaintenanceData")) == 1
    assert {event["reportingComponent"] for event in rig.events("ChangedMaintenanceState")} == {"maintenance"}


def test_the_writer_counts_its_own_writes_while_the_watcher_is_stalled(rig):
    use(rig, config_text({"default": cycle()}), {"maxNotReady": "10%"})
    waiting(rig, names := [f"n{number}" for number in range(9)])
    rig.fleet.add_node("down", status={})
    watcher, _ = rig.start("watch", "work")
    until(lambda: len(rig.queue().writing) == 10)
    watcher.send_signal(signal.SIGSTOP)
    listener = Listener()
    rig.spawn("write", "--listen", listener.address)

    def refused():
        return [key for key, hold in rig.queue().held.items() if "refused" in hold["reason"]]

    held = until(lambda: len(held := refused()) >= 8 and held)
    assert [state_of(rig.fleet.node(name)) for name in names].count(IN_MAINTENANCE) == 1
    waiter = min(held).partition("/")[2]
    assert "the writer refused its write: maintenance.maxNotReady had no room" in rig.cli("explain", waiter)
    assert listener.value("queueworker_refused_writes_total", reason="budget") >= 8
    watcher.send_signal(signal.SIGCONT)
    until(lambda: "while too many are NotReady" in str(rig.status()["problems"]))
    rig.fleet.report("down")
    until(lambda: all(state_of(rig.fleet.node(name)) == IN_MAINTENANCE for name in names))
    until(lambda: not rig.status()["problems"])


@pytest.mark.parametrize("freed", ["a", "b"])
def test_a_place_in_either_of_two_budgets_wakes_the_waiter(rig, freed):
    checks = {name: ("maxMaintenance", {"max": 1, "profile": name}) for name in "ab"}
    use(rig, config_text({"default": cycle("a || b"), "a": {}, "b": {}}, checks))
    for name in "ab":
        labels = {STATE_LABEL: IN_MAINTENANCE, PROFILE_LABEL: name}
        rig.fleet.add_node(name, labels, data(**{name: [IN_MAINTENANCE]}))
    waiting(rig, "n")
    rig.start()
    rig.settle()
    rig.fleet.delete(freed)
    until(lambda: state_of(rig.fleet.node("n")) == IN_MAINTENANCE)


def test_a_budget_in_an_earlier_transition_holds_too(rig):
    profile = cycle(leave="moment", on_leave="finish")
    profile[REQUIRED]["transitions"].insert(0, go("!room", REQUIRED))
    assert roll(rig, 12, profile, {"room": ("maxMaintenance", {"max": 1})}).peak() == 1
