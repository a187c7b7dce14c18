"""The size of the history after 90 days of patching 5,000 nodes weekly. `make bench` runs this too."""

import time
from base64 import b64decode
from datetime import timedelta
from itertools import accumulate
from random import Random

import orjson

from queueworker.formats.times import utcnow
from queueworker.kube.objects import CONFIG_MAPS
from queueworker.syncs.maintenance.record import ActionResult, Visit, history
from tests.benchmarks.results import record
from tests.support.rig import own_rig

NODES, WEEKS, PODS, WORKLOADS = 5000, 13, 30, 5000
WORDS = "api web cart auth search index mail billing report gateway cache queue sync feed user".split()  # noqa: SIM905
random = Random(1)


def suffix(length):
    return "".join(random.choices("bcdfghjklmnpqrstvwxz2456789", k=length))  # As Kubernetes makes them.


def night(week, nodes, workloads):
    """Every workload has a new template each week, and the largest has 400 times the pods of the least."""
    prefixes = [f"{name}-{suffix(10)}-" for name in workloads]
    weights = list(accumulate(1 / rank**0.7 for rank in range(1, WORKLOADS + 1)))
    began = utcnow() - timedelta(weeks=WEEKS - 1 - week, hours=8)
    for number, node in enumerate(random.sample(nodes, len(nodes))):
        admitted, draining = began + timedelta(seconds=3 * number + random.random()), random.uniform(20, 90)
        out = draining + random.uniform(90, 200)
        phases = {
            "entering": 0,
            "draining": 0.1,
            "ordering": draining,
            "acting": draining + 0.3,
            "acted": out,
        }
        versions = {
            "osImage": "Ubuntu 24.04.3 LTS",
            "kubelet": "v1.34.3",
            "containerRuntime": "containerd://2.1.4",
        }
        visit = Visit(
            profile="reboots",
            due=began - timedelta(seconds=random.uniform(0, 3600)),
            admitted=admitted,
            drained=admitted + timedelta(seconds=draining),
            left=admitted + timedelta(seconds=out),
            ended="done",
            cause="due (rebootRequired)",
            phases={name: round(seconds, 1) for name, seconds in phases.items()},
            before=versions | {"kernel": f"6.8.0-{week}-generic"},
            after=versions | {"kernel": f"6.8.0-{week + 1}-generic"},
            pods=[prefix + suffix(5) for prefix in random.choices(prefixes, cum_weights=weights, k=PODS)],
            evicted=PODS,
            actions=[ActionResult(action="reboot")],
        )
        yield history.row_of(node, visit)


def fill(rig, nodes):
    workloads = ["team-{}/{}-{}".format(*random.choices(WORDS, k=3)) for _ in range(WORKLOADS)]
    for week in range(WEEKS):
        rig.context.books[history.BOOK].save(night(week, nodes, workloads))


if __name__ == "__main__":
    names = (f"ip-10-{n % 9}-{n // 250}-{n % 250}.eu-west-1.compute.internal" for n in range(NODES))
    nodes = [{"metadata": {"name": name, "uid": suffix(32)}} for name in names]
    with own_rig(audit_policy=None) as rig:
        fill(rig, nodes)
        parts = list(rig.kube.items(CONFIG_MAPS, "queueworker", limit=10))
        data = sum(len(b64decode(*part["binaryData"].values())) for part in parts)
        record("ConfigMaps", len(parts))
        record(
            "history in etcd, MiB",
            (data + sum(len(orjson.dumps(part["metadata"])) for part in parts)) / 2**20,
        )
        began = time.monotonic()
        record("rows of CSV", rig.cli("rollout", "--since", "90d", "-o", "csv").count("\n") - 1)
        record("the CSV, s", time.monotonic() - began)
