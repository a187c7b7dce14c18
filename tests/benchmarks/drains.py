"""Draining and returning nodes one at a time, beside a loop of kubectl. `make bench` runs this too."""

import subprocess
import time
from contextlib import closing

import click

from queueworker.kube.objects import PODS, labels_of
from queueworker.sandbox.programs import program
from queueworker.syncs.maintenance.policy.spec import POLICIES
from queueworker.syncs.maintenance.record import NodeRecord
from tests.benchmarks import hosts
from tests.benchmarks.contenders import contender
from tests.benchmarks.results import record, results
from tests.benchmarks.stage import Arrivals, add_realistic_node, compile_sources, name
from tests.support.names import IN_MAINTENANCE, STATE_LABEL
from tests.support.rig import own_rig, until

PODS_A_NODE = 30


def with_kubectl(rig, names):
    kubectl = [
        program("kubectl"),
        f"--kubeconfig={rig.cluster.kubeconfig}",
        f"--cache-dir={rig.directory}/cache",
    ]
    began, requests = time.monotonic(), hosts.all_requests(rig)
    for node in names:
        for command in ("drain", "uncordon"):
            subprocess.run([*kubectl, command, node], check=True, capture_output=True)
    return time.monotonic() - began, hosts.all_requests(rig) - requests


def with_a_policy(rig, names):
    """Each node is also given a reboot, and verified."""
    is_out = Arrivals(rig.kube, lambda node: labels_of(node).get(STATE_LABEL) == IN_MAINTENANCE)
    is_back = Arrivals(rig.kube, lambda node: any(visit.left for visit in NodeRecord.read(node).visits))
    with (
        closing(is_out),
        closing(is_back),
        closing(hosts.Hosts(rig, 0)) as machines,
        contender(rig, "ours") as meter,
    ):
        hosts.apply(rig, freezes=[{"from": "2000-01-01", "to": "2999-01-01"}], gather="0")
        until(lambda: rig.kube.get(POLICIES, "all").get("status", {}).get("waiting") == len(names))
        meter.until_idle()
        began, requests = time.monotonic(), hosts.all_requests(rig)
        rig.fleet.edit("all", {"spec": {"freezes": None}}, POLICIES)
        return is_back.of_all(len(names)) - began, hosts.all_requests(rig) - requests - len(machines.requests)


@click.command()
@click.option("--nodes", default=40, show_default=True)
@click.option("--runs", default=3, show_default=True)
def main(nodes, runs):
    compile_sources()
    names = [name(number) for number in range(3, 3 + nodes)]  # The first three would be masters.
    for _ in range(runs):
        with own_rig(audit_policy=None) as rig:
            for number in range(3, 3 + nodes):
                hosts.add_agent(rig, add_realistic_node(rig.fleet, number))
            for who, work in (("kubectl", with_kubectl), ("ours", with_a_policy)):
                hosts.add_pods(rig, names, PODS_A_NODE)
                seconds, requests = work(rig, names)
                assert not list(rig.kube.items(PODS))
                record(f"{who}: a node, s", seconds / nodes)
                record(f"{who}: a node, requests", requests / nodes)
        for unit in ("s", "requests"):
            record(
                f"ours over kubectl, {unit}",
                results[f"ours: a node, {unit}"][-1] / results[f"kubectl: a node, {unit}"][-1],
            )


if __name__ == "__main__":
    main()
