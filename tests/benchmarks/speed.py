"""queueworker beside client-go and kopf, on one sandbox: `make bench`. docs/performance.md has the method."""

import sys
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from statistics import median

import click

from queueworker.kube.install import CONTROL_PLANES
from queueworker.kube.objects import NODES, annotations_of, condition_of, dig, labels_of, version_of
from queueworker.sandbox.fleet import MACHINES, small_crd
from queueworker.sandbox.processes import QUEUEWORKER
from queueworker.syncs.maintenance.state import DATA, REQUIRED, STATE_LABEL
from tests.benchmarks.stage import Arrivals, Meter, add_realistic_node, in_parallel, name
from tests.support.maintenance import config_text, cycle, go, use
from tests.support.probes import Listener
from tests.support.relay import Relay
from tests.support.rig import ROLES, own_rig, until

TTL, KOPF = "node.alpha.kubernetes.io/ttl", "example.com/kopf"
MARKS = {
    "Go": {"annotations": {TTL: None}},
    "kopf": {"labels": {KOPF: None}},
    "ours": {"labels": {STATE_LABEL: None}, "annotations": {DATA: None}},
}
SAMPLES, HEARTBEATS, REQUEUE = 60, 1000, 120
results = defaultdict(list)
_serial = count()


def record(measure, value):
    results[measure].append(value)
    print(f"  {measure}: {value:.3g}", file=sys.stderr, flush=True)


def marked(who):
    mark = {"Go": TTL, "kopf": KOPF, "ours": STATE_LABEL}[who]
    return lambda node: mark in labels_of(node) or mark in annotations_of(node)


@contextmanager
def contender(rig, who, *, roles=ROLES, fresh=True, throttled=False):
    """Gives a meter on all that it needs to run, Redis included."""
    with ExitStack() as stack:
        if who == "Go":
            limits = () if throttled else ("--kube-api-qps=5000", "--kube-api-burst=5000")
            processes = [stack.enter_context(rig.cluster.controllers("ttl-controller", *limits))]
        elif who == "kopf":
            peer = Path(__file__).with_name("kopf_peer.py")
            processes = [
                rig.spawn("run", "--standalone", "-A", "-q", peer, program=[sys.executable, "-m", "kopf"])
            ]
        else:
            if fresh:
                rig.redis.flushall()
            processes = [rig.spawn(role, program=QUEUEWORKER) for role in roles]
        for process in processes:
            stack.callback(lambda process=process: (process.terminate(), process.wait()))
        yield Meter(processes + [rig.redis_process] * (who == "ours"))


def unmark(rig, nodes, *, serially=False):
    """Every contender's mark goes in one PATCH per node. Done serially, this is the floor."""
    patch = {
        "labels": {KOPF: None, STATE_LABEL: None, "round": str(next(_serial))},
        "annotations": {TTL: None, DATA: None},
    }
    with closing(
        Arrivals(rig.kube, lambda node: labels_of(node).get("round") == patch["labels"]["round"])
    ) as seen:
        started = time.monotonic()
        each = (lambda action, items: list(map(action, items))) if serially else in_parallel
        each(lambda number: rig.fleet.edit(name(number), {"metadata": patch}) and None, range(nodes))
        return seen.of_all(nodes) - started


def cold_start(rig, who, nodes, label, *, then=None, **options):
    with closing(Arrivals(rig.kube, marked(who))) as seen:
        started, redis_cpu = time.monotonic(), Meter([rig.redis_process]).cpu() * (who == "ours")
        with contender(rig, who, **options) as meter:
            if who == "ours":
                until(lambda: len(seen.at) > nodes // 4, 300)
                master_fails(rig)
            record(f"{label}: converged, s", seen.of_all(nodes) - started)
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


def requests(rig, verbs, resource=""):
    """By the API server's own count. The writer's Lease is left out."""
    lines = rig.kube.probe("/metrics").decode().splitlines()
    counted = [
        line for line in lines if line.startswith("apiserver_request_total{") and '"leases"' not in line
    ]
    return sum(
        float(x.split()[-1]) for x in counted if resource in x and any(f'verb="{v}"' in x for v in verbs)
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


def realistic_profile(rig, nodes, *, then_idle):
    checks = {
        "room": ("maxMaintenance", {"max": 3}),
        "outdated": ("clusterSemver", {"key": "version"}),
        "window": (
            "timeWindow",
            {"start": "0:00", "end": "23:59", "weekdays": "mon,tue,wed,thu,fri,sat,sun"},
        ),
    }
    profile = cycle("room && window") | {"operational": {"transitions": [go("outdated", REQUIRED)]}}
    use(rig, config_text({"default": profile}, checks, requeue=REQUEUE))
    unmark(rig, nodes)
    rig.fleet.label(name(0), {"version": "2.0.0"})
    rig.redis.config_resetstat()
    redis_cpu = Meter([rig.redis_process]).cpu()
    with closing(Arrivals(rig.kube, marked("ours"))) as seen, contender(rig, "ours") as meter:
        seen.of_all(nodes)
        meter.until_idle()
        record(f"all due, {nodes} nodes: CPU, s", meter.cpu() - redis_cpu)
        record(f"all due, {nodes} nodes: Redis commands", rig.redis.info("stats")["total_commands_processed"])
        print(f"  MiB by process: {meter.mebibytes()}", file=sys.stderr)
        if then_idle:
            cpu, reads = meter.cpu(), requests(rig, ["GET", "LIST"], '"nodes"')
            time.sleep(REQUEUE)
            record("ours: idle, % of a core", (meter.cpu() - cpu) / REQUEUE * 100)
            record("ours: idle, Node reads", requests(rig, ["GET", "LIST"], '"nodes"') - reads)


def machine_links(rig, links):
    rig.configure()
    rig.fleet.add_crd(small_crd(MACHINES, "Machine", "Namespaced"))
    relay = rig.enter_context(closing(Relay(rig.cluster.port, delay=0.05)))
    rig.env["KUBECONFIG"] = str(
        rig.cluster.write_kubeconfig("slow", rig.cluster.token, f"https://127.0.0.1:{relay.port}")
    )
    for workers in (8, 1):
        machines = [f"m{workers}-{number}" for number in range(links)]
        in_parallel(rig.fleet.add_machine, machines)
        claims = [
            (name(number), {"cluster.k8s.io/machine": machine}) for number, machine in enumerate(machines)
        ]
        in_parallel(lambda claim: rig.fleet.annotate(*claim), claims)
        seen = Arrivals(rig.kube, lambda machine: dig(machine, "status", "nodeRef"), MACHINES)
        with closing(seen), contender(rig, "ours", roles=["work"] * workers + ["watch"]):
            record(f"{links} links, {workers} workers, s", seen.of_all(links) - min(seen.at.values()))
        in_parallel(lambda machine: rig.fleet.delete(f"default/{machine}", MACHINES), machines)
    in_parallel(lambda claim: rig.fleet.annotate(claim[0], dict.fromkeys(claim[1])), claims)
    rig.env["KUBECONFIG"] = str(rig.cluster.kubeconfig)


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


def report(nodes, links):
    medians = {measure: median(values) for measure, values in results.items()}
    print("| Measure | Median | Runs |\n|---|---|---|")
    for measure, values in results.items():
        print(f"| {measure} | {medians[measure]:.4g} | {', '.join(f'{value:.3g}' for value in values)} |")
    ratios = [
        *((this, "serial floor, s") for this in ("ours: converged, s", "our writer alone, s")),
        *(("ours with inFlight 8: converged, s", f"{peer}: converged, s") for peer in ("kopf", "Go")),
        *((f"ours: {measure}", f"Go: {measure}") for measure in ("event to write, ms", "memory, MiB")),
        ("ours: CPU per heartbeat, ms", "kopf: CPU per heartbeat, ms"),
        *(
            (f"all due, {nodes} nodes: {m}", f"all due, {nodes // 10} nodes: {m}")
            for m in ("CPU, s", "Redis commands")
        ),
        (f"{links} links, 1 workers, s", f"{links} links, 8 workers, s"),
    ]
    print("\n| This | Over this | Ratio |\n|---|---|---|")
    for this, that in ratios:
        if this in medians and that in medians:
            print(f"| {this} | {that} | {medians[this] / medians[that]:.2f} |")


@click.command()
@click.option("--nodes", default=5000, show_default=True)
@click.option("--runs", default=3, show_default=True, help="Of the comparison with the peers.")
@click.option("--peers-only", is_flag=True, help="Leave out the measures of scaling, which run once.")
def main(nodes, runs, peers_only):
    small, links = nodes // 10, nodes // 5
    with own_rig(audit_policy=None) as rig:
        in_parallel(lambda number: add_realistic_node(rig.fleet, number), range(small))
        if not peers_only:
            cold_start(rig, "Go", small, f"Go as shipped, {small} nodes", throttled=True)
            realistic_profile(rig, small, then_idle=False)
        in_parallel(lambda number: add_realistic_node(rig.fleet, number), range(small, nodes))
        print(f"  a Node is {len(rig.kube.probe(NODES.path(name(nodes - 1))))} bytes", file=sys.stderr)
        try:
            for run in range(runs):
                same_work(rig, nodes)
                if run == 0 and not peers_only:
                    realistic_profile(rig, nodes, then_idle=True)
                    machine_links(rig, links)
        finally:
            report(nodes, links)


if __name__ == "__main__":
    main()
