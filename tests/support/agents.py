"""Agents with the chart's own permissions, each under a token that is bound to a pod on its node."""

import os
import subprocess
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.kube.client import Kube
from queueworker.kube.failures import ApiError, Conflict, KubeError
from queueworker.kube.objects import PODS, Resource, dig, id_of, pick
from queueworker.sandbox.hosts import Hosts
from queueworker.sandbox.programs import program
from tests.support.pods import ACCOUNTS
from tests.support.rig import until

CHART = Path(__file__).parents[2] / "helm"
NAME = "queueworker-agent"


@cache
def _manifests():
    values = "image.repository=none,agent.enabled=true,agent.kubeletCredentials=true"
    argv = [program("helm"), "template", "queueworker", CHART, "-n", "queueworker", "--set", values]
    argv += ["-s", "templates/agent.yaml", "-s", "templates/agent-access.yaml"]
    with TemporaryDirectory() as home:
        rendered = subprocess.check_output(argv, env=os.environ | {"HOME": home})
    return [obj for obj in yaml.safe_load_all(rendered) if obj]


class Agents(Hosts):
    def __init__(self, rig, fleet=None):
        super().__init__(fleet or rig.fleet, rig.directory)
        self.rig, self.kube = rig, self._fleet.kube
        self.processes, self._tokens = {}, {}
        # The API server checks the DaemonSet, but nothing here ever runs its command.
        for obj in _manifests():
            plural = f"{obj['kind'].lower()}s".replace("cys", "cies")
            with suppress(Conflict):
                self.kube.create(Resource(obj["apiVersion"], plural), obj)
        with closing(Kube(str(rig.cluster.write_kubeconfig("unbound", self._token({}))))) as unbound:
            until(lambda: "token is bound to" in self._refusal(unbound))

    def start(self, name, *flags, server=None):
        """It is forked like the roles, so it shows nothing about imports or memory."""
        host = self.all.get(name) or self.add(name)
        kubeconfig = self.kubeconfig(name, server)
        env = {"KUBECONFIG": str(kubeconfig), "REDIS_URL": ""}
        self.processes[name] = self.rig.spawn(*host.agent_arguments(), *flags, env=env)
        return host

    def stop(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def status(self, name, *path):
        return dig(self.kube.get(NODE_AGENTS, name), "status", *path)

    def kubeconfig(self, node, server=None):
        if node not in self._tokens:
            owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": NAME, "uid": "u"}
            metadata = {"namespace": NAME, "generateName": "agent-", "ownerReferences": [owner]}
            spec = {
                "nodeName": node,
                "serviceAccountName": NAME,
                "containers": [{"name": "c", "image": "none"}],
            }
            pod = self.kube.create(PODS, {"metadata": metadata, "spec": spec})
            self.callback(self._remove, pod)
            bound = pick(pod, "apiVersion", "kind") | pick(pod["metadata"], "name", "uid")
            self._tokens[node] = self._token({"boundObjectRef": bound})
        return self.rig.cluster.write_kubeconfig(f"agent-{node}", self._tokens[node], server)

    def _remove(self, pod):
        with suppress(KubeError):  # An etcd restore may have taken it.
            self.kube.request("DELETE", PODS.path(id_of(pod)), {"gracePeriodSeconds": 0})

    def _token(self, spec):
        path = ACCOUNTS.path(f"{NAME}/{NAME}", "token")
        return self.kube.request("POST", path, {"spec": spec | {"expirationSeconds": 86400}})["status"][
            "token"
        ]

    @staticmethod
    def _refusal(kube):
        """A new policy takes a moment to be in force."""
        body = {"apiVersion": NODE_AGENTS.api_version, "kind": "NodeAgent", "metadata": {"name": "probe"}}
        try:
            kube.request("POST", NODE_AGENTS.collection() + "?dryRun=All", body)
        except ApiError as error:
            return str(error)
        return ""
