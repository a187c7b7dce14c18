"""queueworker alone, as the fleet grows and as workers are added."""

import sys
import time
from contextlib import closing

from queueworker.kube.objects import dig, labels_of
from queueworker.sandbox.fleet import MACHINES, small_crd
from tests.benchmarks.contenders import contender, marked, requests, unmark
from tests.benchmarks.results import record
from tests.benchmarks.stage import Arrivals, Meter, in_parallel, name
from tests.support.maintenance import config_text, cycle, go, use
from tests.support.names import IN_MAINTENANCE, REQUIRED, STATE_LABEL
from tests.support.relay import Relay
from tests.support.rig import until

REQUEUE = 120
ADMISSIONS = 30
LOSSES = 25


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
            started, runs = time.monotonic(), rig.context.sync_queue.runs
            before = runs()
            time.sleep(REQUEUE)
            until(lambda: runs() - before >= nodes)  # Timers are rounded up, so some are yet to come.
            record("ours: idle, % of a core", (meter.cpu() - cpu) / (time.monotonic() - started) * 100)
            record("ours: idle, sync runs", runs() - before)
            record("ours: idle, Node reads", requests(rig, ["GET", "LIST"], '"nodes"') - reads)


def admissions(rig, nodes):
    """A full budget frees one place at a time. The cost includes that of the node that leaves."""
    checks = {
        "due": ("nodeCount", {"count": 1}),
        "zone": ("maxMaintenance", {"max": "2%", "groupBy": "example.com/label-2", "profile": "default"}),
        "fleet": ("maxMaintenance", {"max": "10%"}),
    }
    use(rig, config_text({"default": cycle("zone && fleet")}, checks), writer={"inFlight": 8})
    unmark(rig, nodes)
    seen = Arrivals(rig.kube, lambda node: labels_of(node).get(STATE_LABEL) == IN_MAINTENANCE)
    with closing(seen), contender(rig, "ours") as meter:
        until(lambda: seen.at, 300)
        meter.until_idle()
        full, done = len(seen.at), []
        for number in range(ADMISSIONS + 1):
            if number == 1:  # The first also pays for what the writer noted during the start.
                rig.redis.config_resetstat()
            done.append(min(seen.at, key=seen.at.get))
            rig.fleet.label(done[-1], {"done": ""})
            until(lambda: done[-1] not in seen.at and len(seen.at) == full)
            time.sleep(0.1)
        stats = rig.redis.info("stats")
    traffic = stats["total_net_input_bytes"] + stats["total_net_output_bytes"]
    record(f"an admission, {nodes} nodes: Redis commands", stats["total_commands_processed"] / ADMISSIONS)
    record(f"an admission, {nodes} nodes: Redis KiB", traffic / 1024 / ADMISSIONS)
    for node in done:
        rig.fleet.label(node, {"done": None})


def redis_keeps_losing_its_data(rig):
    """Each time, the watcher lists in new threads, while the old ones still wait on their watches."""
    with contender(rig, "ours", roles=["watch"]) as meter:
        until(rig.all_listed)
        for _ in range(LOSSES):
            rig.redis.flushall()
            until(rig.all_listed)
        record(f"a watcher after {LOSSES} FLUSHALLs, MiB", meter.mebibytes()[0])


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
