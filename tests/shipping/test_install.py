"""Real helm against a sandbox of its own, with every role under its own ServiceAccount."""

import json
import re
import subprocess
from base64 import b64encode
from contextlib import ExitStack, closing
from io import StringIO

import pytest
import yaml
from rich.console import Console

from queueworker import registry
from queueworker.kube.client import Kube
from queueworker.kube.failures import ApiError
from queueworker.kube.install import CONTROL_PLANES
from queueworker.kube.objects import CONFIG_MAPS, CRDS, NAMESPACES, NODES, PODS, Resource, labels_of, uid_of
from queueworker.kubelet_config.kubelet import DEFAULT
from queueworker.sandbox.fleet import Fleet
from queueworker.sandbox.hosts import Hosts
from queueworker.sandbox.narrator import Narrator
from queueworker.sandbox.processes import QUEUEWORKER
from queueworker.sandbox.scenario import Scenario
from tests.support.cluster import Cluster
from tests.support.maintenance import cycle
from tests.support.names import PROFILE_LABEL
from tests.support.pods import DEPLOYMENTS, SECRETS, Pods
from tests.support.receiver import Receiver
from tests.support.rig import AUDIT_POLICY, until

REBOOTS = """
intervals: {requeue: 1m}
instances:
  check:
    - {type: rebootRequired, name: needs_reboot}
    - {type: maxMaintenance, name: two_at_a_time, config: {max: 2}}
  trigger:
    - {type: eviction, name: drain, config: {action: drain}}
    - {type: runOnNode, name: reboot, config: {action: reboot}}
    - {type: eviction, name: uncordon, config: {action: uncordon}}
profiles:
  - name: default
    operational:
      transitions: [{check: needs_reboot, next: maintenance-required}]
    maintenance-required:
      transitions: [{check: two_at_a_time, next: in-maintenance}]
    in-maintenance:
      enter: drain && reboot
      transitions: [{check: "!needs_reboot", interrupts: true, trigger: uncordon, next: operational}]
"""


def maintenance_file():
    """Reboots, and a profile that needs every remaining permission."""
    file = yaml.safe_load(REBOOTS)
    lease = {"leaseName": "turn", "leaseNamespace": "default"}
    thread = {
        "token": "${TOKEN}",
        "channel": "c",
        "title": "t",
        "message": "m",
        "period": "1h",
        "apiUrl": "${API}",
    }
    file["instances"]["check"] += [
        {"type": "stagger", "name": "due", "config": {"duration": "1s"} | lease},
        {"type": "hasLabel", "name": "done", "config": {"key": "example.com/reboot"}},
    ]
    file["instances"]["trigger"] += [
        {"type": "alterLabel", "name": "mark_done", "config": {"key": "example.com/reboot"}},
        {
            "type": "eviction",
            "name": "force",
            "config": {"action": "drain", "forceEviction": True, "waitForVolumes": True},
        },
    ]
    notifier = {
        "type": "slackThread",
        "name": "thread",
        "config": thread | lease,
        "schedule": {"type": "periodic"},
    }
    file["instances"]["notify"] = [notifier]
    file["profiles"] += [{"name": "rest"} | cycle(enter="force && mark_done", leave="done", notify="thread")]
    return file


@pytest.mark.long
def test_install_run_every_sync_upgrade_and_uninstall(helm, render, tmp_path):
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(tmp_path, AUDIT_POLICY))
        kube = stack.enter_context(closing(Kube(str(cluster.kubeconfig))))
        fleet, pods, slack = Fleet(kube), Pods(stack, cluster, kube), stack.enter_context(closing(Receiver()))
        stack.enter_context(cluster.token_controller())
        slack.reply = lambda _: (200, {"ok": True, "ts": "1.1"})
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        kube.create(NAMESPACES, {"metadata": {"name": "queueworker", "labels": restricted}})
        kube.create(
            SECRETS,
            {"metadata": {"namespace": "queueworker", "name": "slack"}, "stringData": {"t": "secret"}},
        )

        assert "queueworker status" in helm("install", "queueworker", "CHART", kubeconfig=cluster.kubeconfig)
        password = pods.secret("queueworker-redis-password", "token")
        values = {
            "maintenance": maintenance_file(),
            "initConfig": DEFAULT,
            "settings": {"nodeConfig": {"trial": "1s"}, "maintenance": {"conditions": True}},
            "env": [
                {"name": "API", "value": slack.url},
                {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "slack", "key": "t"}}},
            ],
            "dashboard": {"enabled": True},
            "worker": {"autoscaling": {"by": "hpa"}},
            "rbac": {"nodesReadCheckpoints": True},
        }
        helm("upgrade", "queueworker", "CHART", values=values, kubeconfig=cluster.kubeconfig)
        assert pods.secret("queueworker-redis-password", "token") == password

        roles = {name: pods.run(name) for name in ("watcher", "worker", "writer")}
        stack.callback(lambda: print(*(role.log.read_text()[-3000:] for role in roles.values())))
        until(lambda: "cannot reach Redis" in roles["worker"].log.read_text())  # pods start in any order
        pods.run("redis")
        until(lambda: all(role.status(path) == 200 for role in roles.values() for path in role.probes))
        dashboard = pods.run("dashboard")

        env = {
            name: roles["worker"].env[name] for name in ("REDIS_URL", "QUEUEWORKER_SETTINGS", "API", "TOKEN")
        }
        env["KUBECONFIG"] = str(cluster.kubeconfig)
        context = registry.connect(
            env["QUEUEWORKER_SETTINGS"], cluster.kubeconfig, redis_url=env["REDIS_URL"]
        )
        scenario = Scenario(
            stack.enter_context(closing(context)),
            Narrator(env, Console(file=StringIO())),
            stack.enter_context(Hosts(fleet, tmp_path)),
        )
        scenario.seed()
        scenario.play()
        assert context.redis.config_get("appendonly", "maxmemory-policy") == {
            "appendonly": "yes",
            "maxmemory-policy": "noeviction",
        }

        owner = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": "gone",
            "uid": "u",
            "controller": True,
        }
        fleet.add_pod("slow", "rest", {"ownerReferences": [owner]}, terminationGracePeriodSeconds=1)
        mounts = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
        fleet.add_pod("storage", "rest", {"ownerReferences": [owner | {"kind": "DaemonSet"}]}, volumes=mounts)
        claim = {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
            "volumeName": "pv",
        }
        kube.create(
            Resource("v1", "persistentvolumeclaims"),
            {"metadata": {"namespace": "default", "name": "data"}, "spec": claim},
        )
        attached = {"volumesAttached": [{"name": "kubernetes.io/iscsi/disk", "devicePath": ""}]}
        fleet.add_node("rest", {PROFILE_LABEL: "rest"}, status=attached)
        until(lambda: "example.com/reboot" in labels_of(fleet.node("rest")))
        assert (len(list(kube.items(PODS))), slack.requests[0][1]["Authorization"]) == (1, "Bearer secret")
        assert "DrainInProgress" in str(fleet.node("rest")["status"])
        checkpoint = f"queueworker/queueworker-config-{uid_of(kube.get(CONFIG_MAPS, 'queueworker/good'))}"
        with closing(Kube(str(cluster.write_kubeconfig("kubelet", cluster.kubelet_token)))) as kubelet:
            assert kubelet.get(CONFIG_MAPS, checkpoint)
        fleet.annotate("node-3", {"queueworker.dev/config-source": None})
        until(lambda: not kube.get(CONFIG_MAPS, checkpoint))

        login = b64encode(f"x:{pods.secret('queueworker-dashboard-password', 'token')}".encode()).decode()
        assert dashboard.status("/nodes") == 401
        for path in ("/nodes", "/nodes/rest", "/nodes/node-3"):
            assert dashboard.get(path, Authorization=f"Basic {login}").status == 200

        audit = [
            json.loads(line) for line in cluster.audit_log.read_text().splitlines(True) if line.endswith("\n")
        ]
        ours = [entry for entry in audit if entry["user"]["username"].startswith("system:serviceaccount:")]
        assert [entry["requestURI"] for entry in ours if entry["responseStatus"]["code"] == 403] == []
        without_redis = roles["worker"].env | {"REDIS_URL": ""}
        assert b"in maintenance" in subprocess.check_output([*QUEUEWORKER, "rollout"], env=without_redis)
        for role in ("watcher", "worker", "dashboard"):
            with closing(Kube(str(pods.kubeconfig(f"queueworker-{role}")))) as limited:
                for subresource in ("", "status"):
                    with pytest.raises(ApiError, match="403"):
                        limited.patch(
                            NODES, fleet.node("rest"), {"metadata": {"labels": {"a": "b"}}}, subresource
                        )

        monitoring = {"rules": True, "grafanaDashboard": True}
        scaling = {"autoscaling": {"by": "keda", "prometheusUrl": "http://prometheus"}}
        named = set(re.findall(r"(\w+)\{namespace=", str(render(monitoring=monitoring, worker=scaling))))
        assert len(named) > 10
        assert named <= {sample.name for role in roles.values() for sample in role.samples()}

        helm("uninstall", "queueworker", kubeconfig=cluster.kubeconfig)
        assert list(kube.items(DEPLOYMENTS)) == []
        assert "queueworker" not in str(
            list(kube.items(Resource("rbac.authorization.k8s.io/v1", "clusterroles")))
        )
        assert kube.get(CRDS, "controlplanes.queueworker.dev")
        assert kube.get(CONTROL_PLANES, "cluster")


def test_helm_and_our_own_install_go_together_in_either_order(helm, tmp_path):
    claims, values = (
        Resource("v1", "persistentvolumeclaims"),
        {"redis": {"bundled": {"persistence": {"enabled": True}}}},
    )
    with Cluster(tmp_path, AUDIT_POLICY) as cluster, closing(Kube(str(cluster.kubeconfig))) as kube:

        def ours():
            argv = [*QUEUEWORKER, "install", "--kubeconfig", cluster.kubeconfig, "-o", "json"]
            return set(json.loads(subprocess.check_output(argv, env={"HOME": str(tmp_path)})).values())

        def chart(*verb):
            helm(*verb, "queueworker", "CHART", values=values, kubeconfig=cluster.kubeconfig)

        def kept():
            return [
                uid_of(obj) for resource in (CONTROL_PLANES, claims, CRDS) for obj in kube.items(resource)
            ]

        def upgrade_and_uninstall():
            before = kept()
            chart("upgrade")
            helm("uninstall", "queueworker", kubeconfig=cluster.kubeconfig)
            assert kept() == before

        assert ours() == {"created"}
        chart("install", "--create-namespace")
        [data] = kube.get(DEPLOYMENTS, "queueworker/queueworker-redis")["spec"]["template"]["spec"]["volumes"]
        claim = f"queueworker/{data['persistentVolumeClaim']['claimName']}"
        upgrade_and_uninstall()

        kube.request("DELETE", CONTROL_PLANES.path("cluster"))
        chart("install")  # It takes up the claim again, and this time creates the ControlPlane.
        assert ours() == {"unchanged"}
        upgrade_and_uninstall()
        assert "deletionTimestamp" not in kube.get(claims, claim)["metadata"]
