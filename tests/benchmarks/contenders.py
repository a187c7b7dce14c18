"""Who runs, the mark that each leaves on a Node, and what the API server saw of them."""

import sys
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from queueworker.kube.client import STRATEGIC
from queueworker.kube.objects import NODES, labels_of
from queueworker.sandbox.processes import QUEUEWORKER
from tests.benchmarks.stage import Arrivals, Meter, in_parallel, name
from tests.support.names import DATA, PLACE, STATE_LABEL, VISITS
from tests.support.rig import ROLES

MARKS = {
    "Go": {"annotations": {"node.alpha.kubernetes.io/ttl": None}},
    "kopf": {"labels": {"example.com/kopf": None}},
    "bare": {"labels": {"example.com/bare": None}},
    "ours": {"labels": {STATE_LABEL: None}, "annotations": {DATA: None}},
}
ON_REDIS = ("bare", "ours")
_serial = count()


def marked(who):
    return lambda node: all(
        mark in node["metadata"].get(part, ()) for part, marks in MARKS[who].items() for mark in marks
    )


@contextmanager
def contender(rig, who, *, roles=ROLES, fresh=True, throttled=False, in_flight=1):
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
                rig.redis.memory_purge()
            bare = [sys.executable, Path(__file__).with_name("bare_peer.py")]
            program, env = (bare, {"IN_FLIGHT": str(in_flight)}) if who == "bare" else (QUEUEWORKER, {})
            processes = [rig.spawn(role, program=program, env=env) for role in roles]
        for process in processes:
            stack.callback(lambda process=process: (process.terminate(), process.wait()))
        yield Meter(processes + ([rig.redis_process] if who in ON_REDIS else []))


def unmark(rig, nodes, *, serially=False):
    """Every contender's mark goes in one PATCH per node. Done serially, this is the floor."""
    patch = {"labels": {"round": str(next(_serial))}, "annotations": {}}
    patch["annotations"] |= dict.fromkeys([PLACE, VISITS])
    for marks in MARKS.values():
        for part in marks:
            patch[part] |= marks[part]

    def send(number):  # It is the cheaper kind of patch, as ours and Go's are.
        rig.kube.request("PATCH", NODES.path(name(number)), {"metadata": patch}, STRATEGIC)

    with closing(
        Arrivals(rig.kube, lambda node: labels_of(node).get("round") == patch["labels"]["round"])
    ) as seen:
        started = time.monotonic()
        each = (lambda action, items: list(map(action, items))) if serially else in_parallel
        each(send, range(nodes))
        return seen.of_all(nodes) - started


def requests(rig, verbs, resource=""):
    """By the API server's own count. The writer's Lease is left out."""
    lines = rig.kube.probe("/metrics").decode().splitlines()
    counted = [
        line for line in lines if line.startswith("apiserver_request_total{") and '"leases"' not in line
    ]
    return sum(
        float(x.split()[-1]) for x in counted if resource in x and any(f'verb="{v}"' in x for v in verbs)
    )
