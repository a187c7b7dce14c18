"""The demo's story."""

from functools import partial
from itertools import chain
from pathlib import Path

import yaml

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.engine.process.context import Context
from queueworker.engine.queue.state import QueueState, read_queue
from queueworker.kube import objects
from queueworker.kube.install import CONTROL_PLANES
from queueworker.kube.objects import NODES, PODS, Obj, condition_of, dig, uid_of, version_of
from queueworker.sandbox.fleet import MACHINES, MASTER, Fleet, small_crd
from queueworker.sandbox.hosts import Hosts
from queueworker.sandbox.narrator import Narrator
from queueworker.sandbox.processes import wait_until
from queueworker.syncs.maintenance.policy.spec import POLICIES
from queueworker.syncs.maintenance.record import NodeRecord

MASTERS = ("master-1", "master-2", "master-3")
WORKERS = tuple(f"node-{number}" for number in range(1, 7))
CANARY = {"example.com/canary": "true"}
DEGRADED = "NodeControllerDegraded"
KUBELET = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
MACHINE_ANNOTATION = "cluster.k8s.io/machine"


def write_settings(directory: Path) -> Path:
    path = directory / "settings.yaml"
    path.write_text("nodeConfig:\n  trial: 1s\n")
    return path


class Scenario:
    def __init__(self, context: Context, narrator: Narrator, hosts: Hosts) -> None:
        self._hosts = hosts
        self._context = context
        self._kube = context.kube
        self._fleet = Fleet(context.kube)
        self._narrator = narrator

    def seed(self) -> None:
        self._narrator.runs("install")
        self._fleet.add_crd(small_crd(MACHINES, "Machine", "Namespaced"))
        for name in MASTERS + WORKERS:
            self._fleet.add_node(name, MASTER if name in MASTERS else CANARY if name == "node-6" else None)
            self._hosts.start_agent(self._hosts.add(name), self._narrator.env["KUBECONFIG"])

    def play(self) -> None:
        steps = (self._master_fails, self._machine_link, self._update_state, self._burst, self._requeue)
        for step in (*steps, self._maintenance, self._node_config, self._pause):
            self._narrator.announces(str(step.__doc__))
            step()

    def _master_fails(self) -> None:
        """A master goes NotReady, and recovers"""
        self._expect_degraded("False")
        for ready, degraded in (("False", "True"), ("True", "False")):
            self._narrator.does(f"the kubelet of master-2 reports Ready={ready}")
            self._fleet.report("master-2", ready)
            self._expect_degraded(degraded)

    def _machine_link(self) -> None:
        """A Machine is linked to its Node, and unlinked"""
        self._fleet.add_machine("machine-7")
        self._narrator.does("node-7 joins, annotated with default/machine-7")
        self._fleet.add_node("node-7", annotations={MACHINE_ANNOTATION: "default/machine-7"})
        self._expect_link("machine-7")
        self._narrator.does("node-7 is deleted")
        self._fleet.delete("node-7")
        self._narrator.sees("machine-7 has no nodeRef", lambda: not self._node_ref("machine-7"))

    def _update_state(self) -> None:
        """A node goes Working, then Done, through the single writer"""
        self._narrator.runs("node", "working", "node-1")
        self._narrator.sees("node-1 is annotated state=Working", lambda: self._state("node-1") == "Working")
        self._narrator.runs("node", "done", "node-1", "--config", "rendered-2")
        self._narrator.sees("node-1 is annotated state=Done", lambda: self._state("node-1") == "Done")

    def _burst(self) -> None:
        """A burst of events collapses into a few jobs"""
        before = self._queue().counts
        self._narrator.does("master-3 sends 150 heartbeats, and changes readiness in 50 of them")
        for beat in range(150):
            self._fleet.report("master-3", "False" if beat >= 100 and beat % 2 == 0 else "True")
        self._expect_degraded("False")
        wait_until(lambda: not (self._queue().waiting or self._queue().running), "the queue to empty")
        runs = self._queue().counts["runs"] - before["runs"]
        self._narrator.sees(f"150 events became {runs} sync runs", lambda: 0 < runs < 150)

    def _requeue(self) -> None:
        """A job fails, is requeued, and succeeds"""
        key = "machine/node-2"
        self._narrator.does("node-2 is annotated with a Machine that does not exist")
        self._fleet.annotate("node-2", {MACHINE_ANNOTATION: "default/machine-2"})
        wait_until(lambda: self._attempts(key) >= 10, f"{key} to back off")
        claim = f"after 10 attempts, {key} has one failed job:"
        self._narrator.sees(claim, lambda: self._queue().failing[key]["error"])
        before = self._forgotten_attempts(key)
        self._narrator.runs("requeue", key)
        claim = "it ran again at once, with its backoff reset"
        self._narrator.sees(claim, lambda: self._forgotten_attempts(key) >= before + 10)
        self._narrator.does("machine-2 is created")
        self._fleet.add_machine("machine-2")
        self._expect_link("machine-2")
        self._narrator.sees("the failed job is gone", lambda: key not in self._queue().failing)

    def _maintenance(self) -> None:
        """A policy, its forecast, the night, and the morning's report"""
        for name in WORKERS:
            self._fleet.add_pod(f"web-on-{name}", name)
        version = version_of(next(self._kube.pages(NODES)))
        self._narrator.does("a package upgrade leaves the sentinel file on every worker")
        for name in WORKERS:
            self._hosts.all[name].sentinel.touch()
        agents = partial(self._kube.items, NODE_AGENTS)
        wait_until(lambda: sum(bool(dig(a, "status", "rebootRequired")) for a in agents()) == 6, "the agents")
        policy = Path(__file__).with_name("policy.yaml")
        self._narrator.quotes(policy.read_text())
        self._narrator.quotes(self._narrator.runs("forecast", "-f", str(policy)))
        self._narrator.does("the policy is applied")
        self._kube.create(POLICIES, yaml.safe_load(policy.read_text()))
        inside: set[str] = set()
        finished: set[str] = set()
        for event in chain.from_iterable(self._kube.watch(NODES, version, seconds=90)):
            name, state = event["object"]["metadata"].get("name"), NodeRecord.read(event["object"]).label
            if state == "in-maintenance" and name not in inside:
                inside.add(name)
                claim = f"{name} is in maintenance ({len(inside)} of 2)"
                self._narrator.sees(claim, lambda: len(inside) <= 2)
            elif state == "operational" and name in inside:
                inside.remove(name)
                finished.add(name)
            if len(finished) == len(WORKERS):
                break
        self._narrator.sees("all six are operational again", lambda: len(finished) == len(WORKERS))
        self._narrator.sees("their pods were evicted", lambda: not list(self._kube.items(PODS)))
        claim = "each agent ran its reboot command once, which here only rewrites a boot id file"
        self._narrator.sees(claim, lambda: {self._hosts.all[name].reboot_count for name in WORKERS} == {1})
        self._narrator.quotes(self._narrator.runs("rollout", "--since", "12h"))

    def _node_config(self) -> None:
        """A good config passes its trial, and a broken one falls back to it"""
        good = uid_of(self._fleet.add_config("good", KUBELET + "maxPods: 150\n"))
        self._fleet.add_config("broken", KUBELET + "maxPods: plenty\n")
        self._narrator.runs("config", "assign", "queueworker/good", "node-3")
        self._expect_config_ok("Unknown")
        file = Path(self._narrator.env["QUEUEWORKER_SETTINGS"]).with_name("kubelet.yaml")
        self._narrator.runs("config", "fetch", "node-3", "--file", str(file))
        self._expect_config_ok("True")
        self._narrator.sees("after its trial it is last-known-good", lambda: self._last_known_good() == good)
        self._narrator.runs("config", "assign", "queueworker/broken", "node-3", "--force")
        self._expect_config_ok("False")
        self._narrator.runs("config", "fetch", "node-3", "--file", str(file))
        claim = "the node starts with the good config"
        self._narrator.sees(claim, lambda: "maxPods: 150" in file.read_text())

    def _pause(self) -> None:
        """A pause holds a node, and explain, plan and the journal say what is going on"""
        self._narrator.runs("pause", "--node", "node-4", "--reason", "a demonstration")
        self._narrator.sees("the watcher has seen the pause", lambda: bool(self._context.view().pauses.all))
        self._narrator.does("node-4 needs another reboot")
        self._hosts.all["node-4"].sentinel.touch()
        wait_until(
            lambda: dig(self._context.view().get(NODE_AGENTS, "node-4"), "status", "rebootRequired"),
            "its agent",
        )
        self._narrator.reads("node node-4 is paused by admin", "explain", "node-4")
        self._narrator.reads("operational -> maintenance-required", "plan")
        self._narrator.runs("resume", "--node", "node-4")
        self._narrator.sees("node-4 has been rebooted", lambda: self._hosts.all["node-4"].reboot_count == 2)
        self._narrator.sees("it is back at work", lambda: not self._fleet.node("node-4")["spec"])
        self._narrator.reads("in-maintenance -> operational", "journal", "node-4", "-n", "3")

    def _expect_config_ok(self, status: str) -> None:
        def text() -> object:
            condition = condition_of(self._fleet.node("node-3"), "ConfigOK") or {}
            return condition.get("status") == status and f"{condition['message']}; {condition['reason']}"

        self._narrator.sees(f"node-3 has ConfigOK={status}:", text)

    def _last_known_good(self) -> object:
        state = objects.json_annotation(self._fleet.node("node-3"), "queueworker.dev/config-state.v1")
        return dig(state, "lastKnownGood")

    def _expect_degraded(self, status: str) -> None:
        def message() -> object:
            condition = condition_of(self._kube.get(CONTROL_PLANES, "cluster"), DEGRADED) or {}
            return condition.get("status") == status and condition["message"]

        self._narrator.sees(f"controlplane/cluster has {DEGRADED}={status}:", message)

    def _expect_link(self, machine: str) -> None:
        self._narrator.sees(f"{machine} has nodeRef", lambda: self._node_ref(machine).get("name"))

    def _node_ref(self, machine: str) -> Obj:
        return dig(self._kube.get(MACHINES, f"default/{machine}"), "status", "nodeRef") or {}

    def _state(self, node: str) -> str | None:
        return objects.annotations_of(self._fleet.node(node)).get("machineconfiguration.openshift.io/state")

    def _queue(self) -> QueueState:
        return read_queue(self._context.sync_queue)

    def _forgotten_attempts(self, key: str) -> int:
        """A key's own count soon climbs again after a reset, but it stays that far behind the queue's."""
        queue = self._queue()
        return int(queue.counts["retries"] - queue.failing[key]["attempts"])

    def _attempts(self, key: str) -> int:
        return int(self._queue().failing.get(key, {}).get("attempts", 0))
