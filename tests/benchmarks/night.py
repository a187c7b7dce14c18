"""A night at 2% a zone: the wait before it, its visits, and the pages. `make bench` runs this too."""

import sys
import time
from contextlib import closing
from datetime import timedelta
from itertools import count
from statistics import median

import click

from queueworker.formats.times import utcnow
from queueworker.kube.objects import NODES, name_of
from queueworker.sandbox.processes import QUEUEWORKER
from queueworker.syncs.maintenance.policy.spec import POLICIES
from queueworker.syncs.maintenance.record import NodeRecord
from tests.benchmarks import history, hosts
from tests.benchmarks.contenders import contender
from tests.benchmarks.results import record
from tests.benchmarks.stage import Arrivals, Meter, add_realistic_node, compile_sources, in_parallel, name
from tests.support.cluster import OTHER_ETCD
from tests.support.probes import Listener
from tests.support.rig import own_rig, until

ZONE, ZONES = "example.com/label-2", 3


def bound(visits, most, seconds):
    """The least time in which so many visits can end. The slow start doubles with each round."""
    done = rounds = 0
    while done < visits:
        done, rounds = done + min(done + 1, most), rounds + 1
    return rounds * seconds


def window_in(seconds):
    opens = utcnow().replace(microsecond=0) + timedelta(seconds=seconds)
    return opens, [{"start": f"{opens:%H:%M:%S}", "end": f"{opens + timedelta(hours=8):%H:%M}"}]


def idle(rig, meter):
    """A quiet half minute, and one resync spread over the time between two."""
    cpu = meter.cpu()
    time.sleep(30)
    quiet, cpu = (meter.cpu() - cpu) / 30, meter.cpu()
    rig.context.sync_queue.add(
        {str(s.key(n)) for s in rig.context.catalog.syncs.values() for n in rig.context.snapshots.ids(NODES)}
    )
    meter.until_idle()
    record("idle, % of a core", 100 * (quiet + (meter.cpu() - cpu) / rig.context.settings.watcher.resync))


def visit(rig, meter, nodes, visits, seconds):
    opens, windows = window_in(10 + nodes / 200)  # The edit has every node looked at before then.
    rig.fleet.edit("all", {"spec": {"windows": windows}}, POLICIES)
    is_back = Arrivals(rig.kube, lambda node: any(visit.left for visit in NodeRecord.read(node).visits))
    with closing(is_back), closing(hosts.Hosts(rig, seconds)) as machines:
        time.sleep((opens - utcnow()).total_seconds())
        began, cpu, requests = time.monotonic(), meter.cpu(), hosts.all_requests(rig)
        rig.redis.config_resetstat()
        for share in (0.5, 0.75, 1):
            until(lambda share=share: len(is_back.at) >= visits * share, 86400)
            print(f"  MiB of watcher, worker, writer and Redis: {meter.mebibytes()}", file=sys.stderr)
        least = bound(visits, ZONES * max(nodes // ZONES // 50, 1), seconds)
        record(f"{visits} visits over their bound of {least} s", (time.monotonic() - began) / least)
        # A visit that is under way has had its drain, which is most of its cost.
        begun, stats = len(set(machines.requests)), rig.redis.info("stats")
        record("a visit: CPU, ms", (meter.cpu() - cpu) / begun * 1000)
        record("a visit: requests", (hosts.all_requests(rig) - requests - len(machines.requests)) / begun)
        record(
            "a visit: Redis KiB",
            (stats["total_net_input_bytes"] + stats["total_net_output_bytes"]) / 1024 / begun,
        )
    record("refused admissions", rig.processes[2].log.read_text().count('"reason": "budget"'))


def timed(measure, action):
    times = []
    for _ in range(6):
        began = time.monotonic()
        action()
        times.append(time.monotonic() - began)
    record(f"{measure}, the first time, s", times[0])
    record(f"{measure}, s", median(times[1:]))


def pages(rig):
    listener, week_ago = Listener(), (utcnow() - timedelta(days=7, hours=20)).date()
    meter = Meter([rig.spawn("dashboard", "--listen", listener.address, program=QUEUEWORKER)])
    until(lambda: listener.status("/healthz") == 200)
    timed("/nodes while the forecast is made", lambda: listener.get("/nodes"))
    meter.until_idle()
    others = ("/0/view/queues", "/0/view/jobs/sync/scheduled/50/asc/1", "/0/view/workers")
    for path in ("/plan", "/nodes", f"/nights/{week_ago}", *others):
        timed(path, lambda path=path: listener.get(path))
    unseen = map(name, count(8))
    timed("a node's page, each time another's", lambda: listener.get(f"/nodes/{next(unseen)}"))
    record("the dashboard at its largest, MiB", meter.peaks()[0])
    timed("rollout", lambda: rig.spawn("rollout", program=QUEUEWORKER).wait())


@click.command()
@click.option("--nodes", default=5000, show_default=True)
@click.option("--visits", default=325, show_default=True, help="The night is measured up to this many.")
@click.option("--pods", default=30, show_default=True, help="On each node.")
@click.option("--seconds", default=60, show_default=True, help="That a host takes to reboot.")
def main(nodes, visits, pods, seconds):
    if not OTHER_ETCD:
        print(
            "  No pods: those need QUEUEWORKER_TEST_ETCD, the path of etcd 3.5.13 or later", file=sys.stderr
        )
    compile_sources()
    with own_rig(audit_policy=None) as rig:
        rig.configure(writer={"inFlight": 8})
        in_parallel(lambda number: hosts.add_agent(rig, add_realistic_node(rig.fleet, number)), range(nodes))
        fleet = list(rig.kube.items(NODES))
        history.fill(rig, [{"metadata": node["metadata"]} for node in fleet])
        if OTHER_ETCD:
            hosts.add_pods(rig, list(map(name_of, fleet)), pods)
        hosts.apply(rig, windows=window_in(7200)[1], budgets=[{"max": "2%", "per": ZONE}])
        with contender(rig, "ours") as meter:
            until(lambda: rig.kube.get(POLICIES, "all").get("status", {}).get("waiting") == nodes, 900)
            meter.until_idle()
            idle(rig, meter)
            visit(rig, meter, nodes, visits, seconds)
            pages(rig)


if __name__ == "__main__":
    main()
