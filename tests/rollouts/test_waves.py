"""Waves, halts and the time left."""

import json
import time
from collections import Counter

import pytest

from queueworker.kube.objects import NODES
from queueworker.syncs.maintenance.record.node_record import NodeRecord
from tests.support.maintenance import History, config_text, cycle, data, state_of, use
from tests.support.names import IN_MAINTENANCE, OPERATIONAL, REQUIRED, STATE_LABEL
from tests.support.rig import until

CHECKS = {
    "turn": ("wave", {"order": ["wave=0", "wave in (0,1)"], "soak": "1s", "gather": "2s"}),
    "calm": ("noneOverdue", {"after": "1h"}),
    "few": ("maxWaiting", {"max": "100%"}),
    "room": ("maxMaintenance", {"max": 3}),
    "rested": ("wait", {"duration": "1s"}),
}
PROFILES = {"default": cycle("turn && calm && few && room", leave="rested", on_leave="finish")}
FINISH = {"finish": ("alterLabel", {"key": "done"})}


def add_fleet(add, size):
    for number in range(size):
        add(f"n{size - number:04}", {"due": "", "wave": str(number * 3 // size)})


@pytest.mark.long
def test_waves_hold_with_many_workers_through_faults(rig):
    use(rig, config_text(PROFILES, CHECKS, FINISH))
    add_fleet(rig.fleet.add_node, 18)
    history = History(rig)
    rig.proxy.on("PATCH /api/v1/nodes", lose_reply=True, times=25)
    *_, worker, writer = rig.start("watch", "work", "work", "work", "write")
    until(lambda: len(history.order()) >= 5)
    rig.redis.flushall()
    until(lambda: len(history.order()) >= 9)
    worker.kill()
    writer.terminate()
    rig.start("write")
    until(lambda: len(history.order()) == 18 and len(history.now_in(OPERATIONAL)) == 18)
    assert all(
        len({node["metadata"]["labels"]["wave"] for node in held.values()}) <= 1 for held in history.holders()
    )
    nodes = [rig.fleet.node(name) for name in history.order()]
    assert [node["metadata"]["labels"]["wave"] for node in nodes] == [*"0" * 6, *"1" * 6, *"2" * 6]
    visits = [NodeRecord.read(node).visits[0] for node in nodes]
    for first in (6, 12):
        assert (visits[first].admitted - max(visit.left for visit in visits[:first])).total_seconds() >= 1
    assert history.peak() <= 3


@pytest.mark.long
def test_the_time_left_is_within_a_third(rig):
    use(rig, config_text(PROFILES, CHECKS | {"rested": ("wait", {"duration": "3s"})}, FINISH))
    add_fleet(rig.fleet.add_node, 18)
    history = History(rig)
    rig.start()
    follower = rig.spawn("rollout", "--watch", "-o", "json")
    until(lambda: len(history.order()) >= 4)
    estimated = rig.json("rollout")["profiles"][0]["secondsLeft"]
    began = time.monotonic()
    until(lambda: len(history.order()) == 18 and len(history.now_in(OPERATIONAL)) == 18)
    assert estimated == pytest.approx(time.monotonic() - began, rel=1 / 3)
    until(lambda: '"done": 18' in follower.log.read_text())
    done = [json.loads(line)["profiles"][0]["done"] for line in follower.log.read_text().splitlines()]
    assert (done == sorted(done), len(set(done)) > 3) == (True, True)


def test_the_cost_of_an_admission_does_not_grow_with_the_fleet(world):
    def read_for(size):
        fleet, read = world(PROFILES, CHECKS, FINISH), Counter()
        add_fleet(fleet.add, size)
        for name in fleet.cache.ids(NODES):
            fleet.settle(name)
        fleet.step("n0001", seconds=5)
        for method in ("get", "ids", "find", "count"):
            original = getattr(fleet.cache, method)

            def counting(*arguments, method=method, original=original):
                found = original(*arguments)
                read[method] += 1 + (len(found) if isinstance(found, list) else 0)
                return found

            setattr(fleet.cache, method, counting)
        assert fleet.plan(f"n{size:04}").node_patch.admission
        assert not fleet.plan("n0001").node_patch
        return read

    assert read_for(12) == read_for(300)


def test_a_node_that_does_not_carry_the_order_yet_still_holds_later_waves(world):
    world = world(PROFILES, CHECKS, FINISH)
    world.add("inherited", {"wave": "0", STATE_LABEL: REQUIRED}, data(default=[REQUIRED]))
    world.add("n", {"due": "", "wave": "1"})
    world.settle()
    [waiter] = world.step(seconds=5).waiters
    assert (waiter.line, state_of(world.node())) == ("turn=False", REQUIRED)
    world.edit("inherited", {"metadata": {"labels": {"wave": "2"}}})
    world.step()
    assert state_of(world.node()) == IN_MAINTENANCE


def test_the_record_is_bounded_and_survives_being_spoiled(world):
    world = world({"default": cycle()})
    world.add("n", {"due": ""}, {"queueworker.dev/visits.v1": "[{"})
    for _ in range(8):
        for done in (None, ""):
            world.edit("n", {"metadata": {"labels": {"done": done}}})
            world.step(seconds=3600)
            world.settle()
    assert [visit.ended for visit in NodeRecord.read(world.node()).visits] == ["done"] * 5
