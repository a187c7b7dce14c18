"""What a scenario works with: two nodes, their cluster, and our chart."""

import json
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import yaml

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.kube.client import Kube
from queueworker.kube.objects import CONFIG_MAPS, CRDS, NODES, PODS, dig, is_deleting, is_ready, name_of
from queueworker.kube.scheduling import is_cordoned
from queueworker.sandbox.processes import QUEUEWORKER, running
from queueworker.sandbox.programs import program
from queueworker.sandbox.servers import RedisServer
from queueworker.syncs.maintenance.policy.spec import POLICIES
from tests.nodes import agents, warm_disk
from tests.nodes.control_plane import ControlPlane
from tests.nodes.guest import Guest
from tests.nodes.network import REGISTRY, network
from tests.nodes.tools import CHECKOUT, run
from tests.support.rig import ROLES, until

PATIENCE = 600  # Python is about twenty times slower in a guest.
_ROLES = ("watcher", "worker", "writer")


class Stage(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.guests = [Guest(number, directory) for number in (1, 2)]
        self._native_roles = ExitStack()

    def start(self):
        self.enter_context(network(self.directory))
        disk = warm_disk.build(self.directory)
        for guest in self.guests:
            self.callback((overlay := self.directory / f"{guest.name}.qcow2").unlink, missing_ok=True)
            self.enter_context(guest.running(disk, overlay))
        cluster = self.enter_context(ControlPlane(self.directory, [guest.name for guest in self.guests]))
        self.kube = self.enter_context(closing(Kube(str(cluster.kubeconfig))))
        # The user's own settings, Redis and helm configuration play no part.
        for name in [name for name in os.environ if name.startswith(("QUEUEWORKER_", "REDIS_URL", "HELM_"))]:
            del os.environ[name]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self._env = {"KUBECONFIG": str(cluster.kubeconfig), "HOME": str(self.directory), "PATH": path}
        self._outside = {}
        self.callback(self._native_roles.close)
        for guest in self.guests:
            cluster.join(guest)
        self.wait(lambda: all(is_ready(self.node(guest)) for guest in self.guests))

    def wait(self, condition):
        return until(condition, PATIENCE)

    def kubectl(self, *arguments, stdin=""):
        return run(program("kubectl"), *arguments, env=self._env | self._outside, stdin=stdin)

    def apply(self, text):
        self.kubectl("apply", "-f", "-", stdin=text.replace("REGISTRY", REGISTRY))

    def ask(self, *arguments):
        return json.loads(self.kubectl("queueworker", *arguments, "-o", "json"))

    def node(self, guest):
        return self.kube.get(NODES, guest.name) or {}

    def agent(self, guest, *path):
        return dig(self.kube.get(NODE_AGENTS, guest.name), "status", *path)

    def pods(self, namespace, selector=""):
        return [
            pod for pod in self.kube.items(PODS, namespace, labelSelector=selector) if not is_deleting(pod)
        ]

    def is_at_work(self, guest):
        node = self.node(guest)
        state = dig(node, "metadata", "labels", "cloud.sap/maintenance-state")
        return is_ready(node) and not is_cordoned(node) and state == "operational"

    def install(self, **values):
        """Every role runs in the guests, once."""
        self._native_roles.close()
        self._outside = {}
        self._helm({role: {"replicas": 1} for role in _ROLES} | values)
        address = self.kubectl(
            "-n", "queueworker", "get", "service/queueworker-redis", "-o=jsonpath={.spec.clusterIP}"
        )
        (self.directory / "hosts/redis").write_text(
            f"{address} queueworker-redis.queueworker.svc.cluster.local\n"
        )
        self._rolled_out("queueworker", "deployments")

    def install_only_the_agents(self, **values):
        """The other roles run outside the guests with the chart's settings, which saves minutes."""
        self._native_roles.close()
        for policy in self.kube.items(POLICIES) if self.kube.get(CRDS, str(POLICIES)) else ():
            self.kube.request("DELETE", POLICIES.path(name_of(policy)))
        self._helm({role: {"replicas": 0} for role in _ROLES} | {"redis": {"url": "redis://unused"}} | values)
        self.wait(lambda: not list(self.kube.items(PODS, "queueworker")))
        for name, text in self.kube.get(CONFIG_MAPS, "queueworker/queueworker-settings")["data"].items():
            (self.directory / name).write_text(text)
        self._native_roles.enter_context((redis := RedisServer(self.directory)).running())
        self._outside = {
            "REDIS_URL": redis.url,
            "QUEUEWORKER_SETTINGS": str(self.directory / "settings.yaml"),
        }
        env = self._env | self._outside | {"QUEUEWORKER_INSTALL": "queueworker/queueworker"}
        for role in ROLES:
            process = running([*QUEUEWORKER, role], self.directory / f"{role}.log", env, grace=20)
            self._native_roles.enter_context(process)

    def _helm(self, values):
        values["image"] = {"repository": f"{REGISTRY}/queueworker"}
        values.setdefault("redis", {"bundled": {"image": f"{REGISTRY}/redis"}})
        values["agent"] = {"enabled": True} | values.get("agent", agents.FOR_REBOOTS)
        upgrade = ["upgrade", "--install", "queueworker", CHECKOUT / "helm", "-n", "queueworker"]
        run(
            program("helm"),
            *upgrade,
            "--create-namespace",
            "-f",
            "-",
            env=self._env,
            stdin=yaml.safe_dump(values),
        )
        self._rolled_out("queueworker-agent", "daemonsets")
        self.wait(lambda: all(self.agent(guest, "bootID") for guest in self.guests))

    def _rolled_out(self, namespace, kind):
        self.kubectl("-n", namespace, "rollout", "status", kind, f"--timeout={PATIENCE}s")
