"""The same work for queueworker, client-go and kopf."""

import sys
import time
from contextlib import closing
from statistics import median

import psutil

from queueworker.kube.install import CONTROL_PLANES
from queueworker.kube.objects import NODES, condition_of, dig, version_of
from tests.benchmarks.contenders import MARKS, contender, marked, requests, unmark
from tests.benchmarks.results import record
from tests.benchmarks.stage import Arrivals, Meter, name
from tests.support.maintenance import config_text, use
from tests.support.probes import Listener
from tests.support.rig import until

SAMPLES, HEARTBEATS = 60, 1000


def same_work(rig, nodes):
    use(rig, config_text({}))
    unmark(rig, nodes)
    writer_alone(rig, nodes)
    record("serial floor, s", unmark(rig, nodes, serially=True))
    for who in MARKS:
        cold_start(rig, who, nodes, who, then=at_rest)
    restart(rig)
    dashboard(rig)
    unmark(rig, nodes)
    use(rig, config_text({}), writer={"inFlight": 8})
    cold_start(rig, "ours", nodes, "ours with inFlight 8")


def cold_start(rig, who, nodes, label, *, then=None, **options):
    with closing(Arrivals(rig.kube, marked(who))) as seen:
        started, redis_cpu = time.monotonic(), Meter([rig.redis_process]).cpu() * (who == "ours")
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


def writer_alone(rig, nodes):
    """Every write is decided already: what a cold start would take if the other roles cost nothing."""
    with contender(rig, "ours", roles=["watch", "work"]):
        until(lambda: time.sleep(1) or len(rig.queue().writing) == nodes, 300)
    with closing(Arrivals(rig.kube, marked("ours"))) as seen:
        started = time.monotonic()
        with contender(rig, "ours", roles=["write"], fresh=False):
            record("our writer alone, s", seen.of_all(nodes) - started)


def master_fails(rig):
    def degraded(target):
        return dig(condition_of(target, "NodeControllerDegraded"), "status") == "True"

    with closing(Arrivals(rig.kube, degraded, CONTROL_PLANES)) as seen:
        started = time.monotonic()
        rig.fleet.report(name(0), "False")
        record("ours: Degraded during the cold start, s", seen.of_all(1) - started)
    rig.fleet.report(name(0))


def at_rest(rig, who, nodes, seen, meter):
    print(f"  MiB by process: {meter.mebibytes()}", file=sys.stderr)
    record(f"{who}: memory, MiB", sum(meter.mebibytes()))
    delays = []
    for node in map(name, range(10, 10 + SAMPLES)):
        started = time.monotonic()
        rig.fleet.edit(node, {"metadata": MARKS[who]})
        delays.append(until(lambda n=node, s=started: seen.at.get(n, 0) > s and seen.at[n]) - started)
        time.sleep(0.1)
    record(f"{who}: event to write, ms", median(delays) * 1000)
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


def dashboard(rig):
    listener = Listener()
    process = rig.spawn("dashboard", "--listen", listener.address)
    until(lambda: listener.status("/nodes") == 200)
    started = time.monotonic()
    listener.get("/nodes")
    record("ours: the Nodes page is served, ms", (time.monotonic() - started) * 1000)
    process.terminate()
