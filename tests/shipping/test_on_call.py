"""People with nothing but a kubeconfig and one of the chart's roles, and an install in another namespace."""

import json
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from queueworker.kube.client import Kube
from queueworker.kube.objects import LEASES, PODS, dig
from queueworker.sandbox.fleet import Fleet
from tests.support.cluster import Cluster
from tests.support.forks import forked
from tests.support.kubelet import Kubelet
from tests.support.maintenance import state_of
from tests.support.pods import ACCOUNTS, DEPLOYMENTS, Pods
from tests.support.rig import until

ROOT = Path(__file__).parents[2]
PEOPLE = ("viewer", "operator", "stranger")
VALUES = {
    "maintenance": (ROOT / "docs/examples/patch-night.yaml").read_text(),
    "settings": {"maintenance": {"defaultProfiles": ["reboots", "requests"]}},
    "env": [
        {"name": name, "value": "http://127.0.0.1:1/secret"} for name in ("PROMETHEUS_URL", "SLACK_HOOK")
    ],
}


@pytest.mark.long
def test_a_kubeconfig_is_enough(helm, tmp_path):
    def run(person, *arguments, code=0):
        out, err = tmp_path / "out", tmp_path / "err"
        out.write_text(""), err.write_text("")
        with forked(arguments, {"KUBECONFIG": str(kubeconfigs[person])}, out, err) as process:
            assert process.wait() == code, out.read_text() + err.read_text()
        assert "Traceback" not in err.read_text()
        return out.read_text() + err.read_text()

    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(tmp_path))
        stack.enter_context(cluster.token_controller())
        kube = stack.enter_context(closing(Kube(str(cluster.kubeconfig))))
        fleet, pods = Fleet(kube), Pods(stack, cluster, kube, "ops")

        # It begins as the last release, whose Redis must outlast the upgrade, since it has the journal.
        archive = subprocess.run(["git", "-C", ROOT, "archive", "475e4c3", "helm"], capture_output=True)
        if archive.returncode:
            pytest.skip("this copy has no history that reaches back to the release 475e4c3")
        subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
        admin = {"kubeconfig": cluster.kubeconfig, "namespace": "ops"}
        helm(
            "install",
            "queueworker",
            tmp_path / "helm",
            "--create-namespace",
            "--set=image.repository=r",
            **admin,
        )
        redis = kube.get(DEPLOYMENTS, "ops/queueworker-redis")["spec"]["template"]
        password = pods.secret("queueworker-redis", "password")
        bound = {
            f"{name}s": [{"kind": "ServiceAccount", "namespace": "default", "name": name}]
            for name in PEOPLE[:2]
        }
        helm("upgrade", "queueworker", "CHART", "--reuse-values", values=VALUES | {"rbac": bound}, **admin)
        assert kube.get(DEPLOYMENTS, "ops/queueworker-redis")["spec"]["template"] == redis
        assert pods.secret("queueworker-redis", "password") == password
        dry = {
            "kubeconfig": cluster.kubeconfig,
            "namespace": "trial",
            "values": {"settings": {"dryRun": True}},
        }

        kubeconfigs = {}
        for name in PEOPLE:
            kube.create(ACCOUNTS, {"metadata": {"namespace": "default", "name": name}})
            kubeconfigs[name] = Pods(stack, cluster, kube, "default").kubeconfig(name)
        kubelet = stack.enter_context(closing(Kubelet(cluster, {6379: pods.redis_port})))
        for name in ("node-1", "node-2"):
            fleet.add_node(name)
            fleet.edit(name, {"status": kubelet.node_status}, subresource="status")

        # None of our pods has ever run.
        said = run("operator", "pause", "--reason", "before anything runs")
        assert f"Cluster sandbox at https://127.0.0.1:{cluster.port}, install ops/queueworker" in said
        assert "PAUSED: everything is paused by system:serviceaccount:default:operator" in run(
            "viewer", "status"
        )
        assert "has no ready pod" in run("operator", "status", code=1)
        assert "profile reboots: operational" in run("viewer", "explain", "node-1")
        assert "2 not due" in run("viewer", "rollout", "--since", "12h")
        assert "ask for the operator role: the ClusterRole and the Role ops:queueworker-operator" in run(
            "viewer", "resume", code=1
        )
        assert "ask for the viewer role" in run("stranger", "rollout", code=1)
        assert "Nothing is paused" in run("operator", "resume")

        roles = [pods.run(name) for name in ("redis", "watcher", "worker", "writer")]
        stack.callback(lambda: print(*(role.log.read_text()[-2000:] for role in roles)))
        pod = {"metadata": {"namespace": "ops", "name": "redis", "labels": redis["metadata"]["labels"]}}
        kube.create(PODS, pod | {"spec": redis["spec"] | {"nodeName": "node-2"}})
        fleet.edit(
            "ops/redis", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, PODS, "status"
        )
        until(lambda: state_of(fleet.node("node-2"), "reboots"))
        helm("install", "queueworker", "CHART", "--create-namespace", **dry)
        assert {role["role"] for role in json.loads(run("operator", "status", "-o", "json"))["roles"]} == {
            "watcher",
            "worker",
            "writer",
        }
        assert "maintenance/node-1" in run("operator", "jobs")
        assert "Requeued" in run("operator", "requeue", "--node", "node-1")
        assert "node/node-1 working" in run("operator", "node", "working", "node-1")
        assert "The node is in maintenance" in run("operator", "take", "node-1", "--reason", "disk", "--wait")
        assert "Nothing was written" in run("viewer", "plan")
        assert "ops:queueworker-operator" in run("viewer", "requeue", "--all", code=1)
        assert "next attempt" in run("operator", "explain", "node-1")
        run("operator", "release", "node-1")
        until(lambda: state_of(fleet.node("node-1"), "requests") == "operational")
        assert 'did you mean "trial/queueworker"' in run(
            "operator", "status", "--install", "trail/queueworker", code=2
        )

        for role in reversed(roles):
            role.process.terminate()
            role.process.wait()
        journal = run("viewer", "journal", "node-1")
        assert "take node node-1, by system:serviceaccount:default:operator: disk" in journal
        assert "requests: in-maintenance -> operational" in journal
        assert "node-1,requests,done,,disk," in run("viewer", "rollout", "--since", "30d", "-o", "csv")

        # An install by the chart has the cluster until it is uninstalled, even with no pod running.
        helm("upgrade", "queueworker", "CHART", **dry | {"values": {}})
        successor = Pods(stack, cluster, kube, "trial")
        successor.run("redis")
        writer = successor.run("writer")
        until(lambda: "no pod of it runs" in writer.log.read_text())
        helm("uninstall", "queueworker", **admin)
        until(
            lambda: (
                dig(kube.get(LEASES, "kube-system/queueworker-install"), "spec", "holderIdentity")
                == "trial/queueworker"
            )
        )
