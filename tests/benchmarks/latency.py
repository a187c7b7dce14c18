"""From a change to the write that answers it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median, quantiles

from queueworker.agent.node_agents import NODE_AGENTS, find_or_create
from queueworker.kube.objects import labels_of
from tests.benchmarks.contenders import MARKS, contender, marked, requests
from tests.benchmarks.results import record
from tests.benchmarks.stage import Arrivals, name
from tests.support.maintenance import config_text, go, use
from tests.support.names import OPERATIONAL, REQUIRED, STATE_LABEL
from tests.support.relay import Relay
from tests.support.rig import until

SAMPLES = 60
_GAP = 0.1  # Between lone events, every process has gone back to sleep.


def _remove_mark(rig, who, node):
    started = time.monotonic()
    rig.fleet.edit(node, {"metadata": MARKS[who]})
    return started


def _millis_until(seen, node, started):
    return (until(lambda: seen.at.get(node, 0) > started and seen.at[node], 300) - started) * 1000


def _lone_event(rig, who, seen, number):
    node = name(10 + number)
    started = _remove_mark(rig, who, node)
    time.sleep(_GAP)
    return _millis_until(seen, node, started)


def lone_events(rig, who, seen):
    return median(_lone_event(rig, who, seen, number) for number in range(SAMPLES))


def stream(rig, who, label, seen, rate, events):
    """Changes wait for no answer, but they come late if the API server itself cannot keep up."""
    began, starts = time.monotonic(), {}
    with ThreadPoolExecutor(8) as pool:
        for number in range(events):
            time.sleep(max(began + number / rate - time.monotonic(), 0))
            starts[name(number)] = pool.submit(_remove_mark, rig, who, name(number))
    delays = [_millis_until(seen, node, started.result()) for node, started in starts.items()]
    label, quarter = f"{label}: {rate} events a second", events // 4
    record(f"{label}, rate reached", events / (max(each.result() for each in starts.values()) - began))
    record(f"{label}, median ms", median(delays))
    record(f"{label}, 99th percentile ms", quantiles(delays, n=100)[-1])
    record(f"{label}, last quarter over first", median(delays[-quarter:]) / median(delays[:quarter]))


def with_a_distant_redis(rig, nodes):
    """Both go through the relay, so that only the added delay differs."""
    use(rig, config_text({}))
    direct, port = rig.env["REDIS_URL"], rig.redis_server.port
    with closing(Relay(port)) as relay, closing(Arrivals(rig.kube, marked("ours"))) as seen:
        rig.env["REDIS_URL"] = direct.replace(f":{port}/", f":{relay.port}/")
        with contender(rig, "ours") as meter:
            until(lambda: rig.queue().counts["runs"] >= nodes)
            meter.until_idle()
            delays = {0: [], 0.001: []}
            for number in range(2 * SAMPLES):  # They take turns, since the machine's speed drifts.
                relay.delay = number % 2 * 0.001
                delays[relay.delay].append(_lone_event(rig, "ours", seen, number))
            record(
                "ours: a lone event with Redis 1 ms away, ms more", median(delays[0.001]) - median(delays[0])
            )
    rig.env["REDIS_URL"] = direct


def after_a_heartbeat(rig, nodes):
    """The cause is a node's agent, since a change of the Node itself would bring its version along."""
    profile = {OPERATIONAL: {"transitions": [go("reboot", REQUIRED)]}}
    use(rig, config_text({"default": profile}, {"reboot": ("rebootRequired", None)}), writer={"inFlight": 8})
    names = [name(number) for number in range(100, 100 + 2 * SAMPLES)]
    seen = Arrivals(rig.kube, lambda node: labels_of(node).get(STATE_LABEL) == REQUIRED)
    with closing(seen), contender(rig, "ours") as meter:
        for node in names:
            find_or_create(rig.kube, node)
        until(lambda: rig.queue().counts["runs"] >= nodes)
        meter.until_idle()
        delays, before = {True: [], False: []}, requests(rig, ["GET", "PATCH"], '"nodes"')
        for number, node in enumerate(names):
            if beats := number % 2 == 0:
                rig.fleet.report(node)
            time.sleep(_GAP / 2)
            started = time.monotonic()
            rig.fleet.edit(node, {"status": {"bootID": "b", "rebootRequired": True}}, NODE_AGENTS, "status")
            time.sleep(_GAP)
            delays[beats].append(_millis_until(seen, node, started))
        made = requests(rig, ["GET", "PATCH"], '"nodes"') - before - SAMPLES
        written = [
            e for e in rig.json("journal", "--limit", "100000") if e["object"].partition("/")[2] in names
        ]
    record("ours: a write after a heartbeat, ms", median(delays[True]))
    record("ours: a write without one, ms", median(delays[False]))
    record(
        "ours: Node requests for each of those writes", made / sum("required" in e["cause"] for e in written)
    )
    for node in names:
        rig.fleet.delete(node, NODE_AGENTS)
