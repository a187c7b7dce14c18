"""The same work for queueworker, client-go, kopf and a bare pipeline."""

import sys
import time
from contextlib import closing
from functools import partial

import psutil

from queueworker.kube.install import CONTROL_PLANES
from queueworker.kube.objects import NODES, condition_of, dig, version_of
from tests.benchmarks.contenders import ON_REDIS, contender, marked, requests, unmark
from tests.benchmarks.latency import lone_events, stream
from tests.benchmarks.results import record
from tests.benchmarks.stage import Arrivals, Meter, name
from tests.support.maintenance import config_text, use
from tests.support.rig import until

HEARTBEATS = 500


def same_work(rig, nodes):
    use(rig, config_text({}))
    record("serial floor, s", unmark(rig, nodes, serially=True))
    cold_start(rig, "ours", nodes, "ours, serial", then=partial(answering, "ours, serial"))
    restart(rig)
    cold_start(rig, "bare", nodes, "bare, serial")
    unmark(rig, nodes)
    use(rig, config_text({}), writer={"inFlight": 8})
    for who in ("Go", "ours", "kopf", "bare"):
        cold_start(rig, who, nodes, who, then=at_rest, in_flight=8)


def cold_start(rig, who, nodes, label, *, then=None, **options):
    with closing(Arrivals(rig.kube, marked(who))) as seen:
        started, redis_cpu = time.monotonic(), Meter([rig.redis_process]).cpu() if who in ON_REDIS else 0
        psutil.cpu_percent()  # the next call reports on the time since this one
        with contender(rig, who, **options) as meter:
            if who == "ours":
                until(lambda: len(seen.at) > nodes // 4, 300)
                master_fails(rig)
            record(f"{label}: converged, s", seen.of_all(nodes) - started)
            record(f"{label}: machine busy, %", psutil.cpu_percent())
            record(f"{label}: first write, s", min(seen.at.values()) - started)
            meter.until_idle()
            record(f"{label}: CPU, s", meter.cpu() - redis_cpu)
            if then:
                then(rig, who, nodes, seen, meter)


def master_fails(rig):
    def degraded(target):
        return dig(condition_of(target, "NodeControllerDegraded"), "status") == "True"

    with closing(Arrivals(rig.kube, degraded, CONTROL_PLANES)) as seen:
        started = time.monotonic()
        rig.fleet.report(name(0), "False")
        record("ours: Degraded during the cold start, s", seen.of_all(1) - started)
    rig.fleet.report(name(0))


def answering(label, rig, who, nodes, seen, meter):
    record(f"{label}: lone event, ms", lone_events(rig, who, seen))
    for rate, seconds in ((40, 8), (200, 5)):
        stream(rig, who, label, seen, rate, min(rate * seconds, nodes))


def at_rest(rig, who, nodes, seen, meter):
    print(f"  MiB by process: {meter.mebibytes()}", file=sys.stderr)
    record(f"{who}: memory, MiB", sum(meter.mebibytes()))
    answering(who, rig, who, nodes, seen, meter)
    meter.until_idle()
    cpu, runs, version = meter.cpu(), rig.queue().counts["runs"], latest_version(rig)
    for number in range(HEARTBEATS):
        rig.fleet.report(name(number % nodes))
    record(f"{who}: CPU per heartbeat, ms", (meter.cpu() - cpu) / HEARTBEATS * 1000)
    if who == "ours":
        record("ours: sync runs caused by heartbeats", rig.queue().counts["runs"] - runs)
        record("ours: Node writes caused by heartbeats", node_changes(rig, version) - HEARTBEATS)


def latest_version(rig):
    return version_of(next(rig.kube.pages(NODES, limit=1)))


def node_changes(rig, version):
    return sum(
        event["type"] != "BOOKMARK" for events in rig.kube.watch(NODES, version, 2) for event in events
    )


def restart(rig):
    writes = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
    before = requests(rig, writes)
    with contender(rig, "ours", fresh=False) as meter:
        until(lambda: rig.logged(rig.processes[-3], "listed") and not rig.status()["problems"])
        meter.until_idle()
    record("ours: writes after a restart", requests(rig, writes) - before)
