"""Drains with real controllers behind them."""

import os
import subprocess

from queueworker.kube.objects import PODS, Resource, labels_of, name_of
from queueworker.sandbox.processes import running
from queueworker.sandbox.programs import program
from tests.support.maintenance import config_text, cycle, go, use
from tests.support.names import OPERATIONAL
from tests.support.rig import BUDGETS, until

DUE = {"due": ""}
DEPLOYMENTS = Resource("apps/v1", "deployments")
OWNED = {
    "ownerReferences": [
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "t", "uid": "u", "controller": True}
    ]
}


def use_drain(rig, *interrupts, checks=None, maintenance=None, **options):
    triggers = {
        "drained": ("alterLabel", {"key": "drained"}),
        "drain": ("eviction", {"action": "drain"} | options),
    }
    profile = cycle(on_admit="cordon", enter="cordon && drain && drained", on_leave="uncordon")
    profile["in-maintenance"]["transitions"] += [
        go(c, OPERATIONAL, "uncordon", interrupts=True) for c in interrupts
    ]
    use(rig, config_text({"default": profile}, checks, triggers), maintenance)


def pods(rig):
    return sorted(map(name_of, rig.kube.items(PODS)))


def drained(rig, name="n"):
    return "drained" in labels_of(rig.fleet.node(name))


def kubectl(rig, *arguments):
    env = os.environ | {"KUBECONFIG": str(rig.cluster.kubeconfig), "HOME": str(rig.directory)}
    done = subprocess.run(
        [program("kubectl"), *arguments], env=env, capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def protect(rig, name, labels):
    """Without the disruption controller, a new budget allows nothing."""
    spec = {"minAvailable": "100%", "selector": {"matchLabels": labels}}
    rig.kube.create(BUDGETS, {"metadata": {"namespace": "default", "name": name}, "spec": spec})


def run_scheduler(rig, *more):
    argv = [program("kube-scheduler"), f"--kubeconfig={rig.cluster.kubeconfig}", "--leader-elect=false"]
    rig.enter_context(running([*argv, "--secure-port=0"], rig.directory / "scheduler.log"))
    names = ("deployment", "replicaset", "disruption", *more)
    rig.enter_context(rig.cluster.controllers(",".join(f"{name}-controller" for name in names)))


def add_roomy_node(rig, name, labels=None):
    rig.fleet.add_node(name, labels)
    room = {"cpu": "8", "memory": "8Gi", "pods": "110"}
    rig.fleet.edit(name, {"status": {"capacity": room, "allocatable": room}}, subresource="status")


def deploy(rig, name, replicas=1, resource=DEPLOYMENTS, **pod):
    spec = {"containers": [{"name": "c", "image": "i"}], "terminationGracePeriodSeconds": 0} | pod
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    wanted = {"selector": {"matchLabels": {"app": name}}, "template": template}
    wanted |= {} if resource.plural == "daemonsets" else {"replicas": replicas}
    rig.kube.create(resource, {"metadata": {"namespace": "default", "name": name}, "spec": wanted})
    until(
        lambda: (
            len([p for p in rig.kube.items(PODS, labelSelector=f"app={name}") if "nodeName" in p["spec"]])
            == replicas
        )
    )
