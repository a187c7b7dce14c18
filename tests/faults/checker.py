"""Judges a run by the API server's watch stream and audit log, and by nothing that queueworker says."""

import json
from bisect import bisect
from collections import Counter, defaultdict
from datetime import datetime
from itertools import groupby, pairwise, takewhile

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.kube.install import CONTROL_PLANES
from queueworker.kube.objects import (
    NODES,
    PODS,
    annotations_of,
    condition_of,
    dig,
    is_deleting,
    is_ready,
    labels_of,
    name_of,
    uid_of,
    version_of,
)
from queueworker.sandbox.fleet import MACHINES, MASTER
from tests.faults.churn import MACHINE, MASTERS
from tests.faults.metal import METAL
from tests.support.agents import NAME as AGENTS
from tests.support.containers import restarts_of
from tests.support.maintenance import History
from tests.support.names import CHAINS, PLACE
from tests.support.rig import until

STATE = "cloud.sap/maintenance-state"
DATA = "cloud.sap/maintenance-data"
CYCLE = {
    "operational": "maintenance-required",
    "maintenance-required": "in-maintenance",
    "in-maintenance": "operational",
}
DRAINED = "queueworker.dev/drained.v1"
CONFIG = "machineconfiguration.openshift.io/currentConfig"


def is_cordoned(node):
    return bool(dig(node, "spec", "unschedulable"))


def is_labelled(node):
    return labels_of(node).get(STATE) == "in-maintenance"


def entries_of(node):
    try:
        return json.loads(annotations_of(node).get(DATA, "{}")).get("Profiles", {})
    except ValueError:
        return {}


def _was_interrupted(past):
    """A node is interrupted by the label `stop`, and stays so until it is admitted again."""
    last_held = next(filter(is_labelled, reversed(past)), None)
    return last_held is not past[-1] and "stop" in labels_of(last_held)


def _version(obj):
    return int(version_of(obj))


def order_violations(nodes, agents):
    """An order may be started once, and only while its node is admitted, cordoned and drained."""
    started = {}
    events = sorted(nodes.events + agents.events, key=lambda event: _version(event["object"]))
    latest = {}
    for obj in (event["object"] for event in events):
        name, order = name_of(obj), dig(obj, "status", "order")
        if obj["kind"] == "Node":
            latest[name] = obj
        elif order and order["state"] == "Started" and order["id"] != dig(started, name, "id"):
            if order["id"] in started:
                yield f"an order on {name} was started twice"
            started[name] = started[order["id"]] = order
            node = latest.get(name)
            is_drained = is_cordoned(node) and DRAINED in annotations_of(node)
            is_fit = order["action"] == "upgrade/prepare" or is_drained
            if obj not in agents.at_first and not (is_labelled(node) and is_fit):
                yield f"an order was started on {name}, which was not admitted, cordoned and drained"


def guard_violations(events):
    """No slip touches the masters or the metal, so their labels and annotations can be believed."""
    nodes, ready, before = {}, {}, {}
    for event in events:
        obj, name, is_gone = event["object"], name_of(event["object"]), event["type"] == "DELETED"
        if obj["kind"] == "Pod":
            ready[name] = not is_gone and is_ready(obj) and not is_deleting(obj) and obj
        elif is_gone:
            nodes.pop(name, None)
            before.pop(name, None)
        elif name in (*MASTERS, *METAL):
            old, nodes[name] = nodes.get(name, obj), obj
            others = [node for node in nodes.values() if node is not obj and is_labelled(node)]
            if is_labelled(obj) and not is_labelled(old):
                yield from _wrongly_admitted(name, others)
                before[name] = dict(ready), obj
            elif name in METAL and name in before:
                yield from _handed_back_early(old, obj, *before[name], ready)


def _has_failed(node):
    return any(chain.get("failed") for chain in json.loads(annotations_of(node).get(CHAINS, "{}")).values())


def _wrongly_admitted(name, others):
    for other in others:
        if name in MASTERS and name_of(other) in MASTERS:
            yield f"{name} was admitted while {name_of(other)} was in maintenance"
        if name in METAL and name_of(other) in METAL and _has_failed(other):
            yield f"{name} was admitted though the visit of {name_of(other)} had failed"


def _handed_back_early(old, new, ready_before, admitted, ready):
    """A visit that rebooted its node, and does not say that it failed, must have seen it work."""
    name, boots = name_of(new), {dig(node, "status", "nodeInfo", "bootID") for node in (admitted, new)}
    visit = json.loads(annotations_of(new).get("queueworker.dev/visits.v1", "[{}]"))[-1]
    if (
        len(boots) < 2
        or None in boots
        or not is_labelled(old)
        or "failed" in map(visit.get, ("ending", "ended"))
    ):
        return
    then, now = ready_before.get(f"network-{name}"), ready.get(f"network-{name}")
    is_back = now and then and restarts_of(now) != restarts_of(then)
    if then and is_cordoned(old) and not is_cordoned(new) and not is_back:
        yield f"{name} was uncordoned before its network was back, at version {_version(new)}"
    if ready_before.get(f"web-{name}") and not is_labelled(new) and not ready.get(f"web-{name}"):
        yield f"{name} gave up its place before its workload was back, at version {_version(new)}"


class Checker:
    def __init__(self, rig, kube, budget):
        self.rig, self.kube, self.budget = rig, kube, budget
        self.eras = []
        self.begin_era()

    def begin_era(self):
        self.eras.append(Era(self.rig, self.kube))
        self.nodes = self.eras[-1].nodes

    def end_era(self):
        """Call this once nothing writes any more, so that no write is lost before it has been seen."""

        def caught_up():
            seen = {_version(event["object"]) for event in list(self.nodes.events)}
            return seen >= set(map(_version, self.kube.items(NODES)))

        until(caught_up)
        self.nodes.stop()
        self.eras[-1].pods.stop()
        self.eras[-1].agents.stop()

    def note_hand_edit(self, node):
        self.eras[-1].by_hand.add(_version(node))

    def peak(self):
        return max(len(out) for era in self.eras for _, out in era.nodes_out())

    def violations(self, acknowledged):
        landed = {
            (name_of(event["object"]), int(annotations_of(event["object"]).get(CONFIG, -1)))
            for era in self.eras
            for event in list(era.nodes.events)
        }
        return [
            *(violation for era in self.eras for violation in era.violations(self.budget)),
            *self._writers(),
            *(
                f"the acknowledged write {write} never landed"
                for write in acknowledged
                if write not in landed
            ),
        ]

    def repeated_commands(self, hosts):
        """The script on a host counts its own runs, and each must have been recorded as a start."""
        objects = [event["object"] for era in self.eras for event in list(era.agents.events)]
        for host in hosts:
            ids = {dig(obj, "status", "order", "id") for obj in objects if name_of(obj) == host.name} - {None}
            if host.reboot_count > len(ids):
                yield f"{host.name} ran {host.reboot_count} commands for {len(ids)} orders"

    def misremembered(self, rows):
        """The history must have each visit once, and each ending. Only a restore may take some away."""
        stored = Counter((row["node"], datetime.fromisoformat(row["time"])) for row in rows)
        ended = {(row["node"], datetime.fromisoformat(row["time"])) for row in rows if "ended" in row}
        yield from (
            f"the history has the visit {visit} twice" for visit, count in stored.items() if count > 1
        )
        seen = dict(self.eras[-1].visits())
        yield from (f"the history has lost the visit {visit}" for visit in seen.keys() - stored.keys())
        yield from (
            f"the history lacks the end of {v}" for v, is_over in seen.items() if is_over and v not in ended
        )

    def unconverged(self):
        nodes = {name_of(event["object"]): event for event in list(self.nodes.events)}
        nodes = {name: event["object"] for name, event in nodes.items() if event["type"] != "DELETED"}
        for name, node in nodes.items():
            if (
                labels_of(node).get(STATE) != "operational"
                or "due" in labels_of(node)
                or node["spec"].get("unschedulable")
            ):
                yield f"{name} is not through maintenance"
            source = json.loads(annotations_of(node).get("queueworker.dev/config-source", "{}"))
            condition = condition_of(node, "ConfigOK")
            if (source or condition) and source.get("uid", "local default") not in str(condition):
                yield f"{name} has the wrong ConfigOK"
        wanted = {
            annotations_of(n)[MACHINE]: uid_of(n) for n in nodes.values() if MACHINE in annotations_of(n)
        }
        for machine in self.kube.items(MACHINES):
            if dig(machine, "status", "nodeRef", "uid") != wanted.get(name_of(machine)):
                yield f"Machine {name_of(machine)} has the wrong link"
        unready = sorted(
            name for name, n in nodes.items() if MASTER.items() <= labels_of(n).items() and not is_ready(n)
        )
        message = dig(
            condition_of(self.kube.get(CONTROL_PLANES, "cluster"), "NodeControllerDegraded"), "message"
        )
        if message != (
            f'The master node(s) "{",".join(unready)}" not ready'
            if unready
            else "All master node(s) are ready"
        ):
            yield "NodeControllerDegraded is wrong"

    def _writers(self):
        for entry in self.rig.audit():
            user, reads = entry["user"].get("username", ""), entry["verb"] in ("get", "list", "watch")
            if (
                dig(entry, "objectRef", "resource") == "nodes"
                and not reads
                and user
                and not user.endswith(":write")
            ):
                yield f"{user} wrote {entry['requestURI']}"


class Era:
    """The time between two restores of etcd. Versions can be compared only within one."""

    def __init__(self, rig, kube):
        self.nodes, self.pods = History(rig, kube=kube), History(rig, PODS, kube)
        self.agents = History(rig, NODE_AGENTS, kube)
        self.by_hand = set()  # These versions of Nodes are people's edits.

    def violations(self, budget):
        lives = defaultdict(list)
        for event in list(self.nodes.events):
            lives[uid_of(event["object"])].append(event["object"])
        yield from (f"the watch stream has a gap: {gap}" for gap in self.nodes.gaps + self.pods.gaps)
        yield from self._budgets(budget)
        yield from self._evictions(lives)
        yield from order_violations(self.nodes, self.agents)
        events = self.nodes.events + self.pods.events
        yield from guard_violations(sorted(events, key=lambda event: _version(event["object"])))
        for life in lives.values():
            yield from self._order(life)

    def visits(self):
        """Give each admission of a node that nobody has edited, and whether the node was seen to leave."""
        nodes = [event["object"] for event in list(self.nodes.events)]
        edited = {uid_of(node) for node in nodes if _version(node) in self.by_hand}
        inside = {}
        for node in (node for node in nodes if uid_of(node) not in edited):
            times = [
                each["Transition"]
                for each in entries_of(node).values()
                if each["Current"] == "in-maintenance"
            ]
            if times and PLACE in annotations_of(node):
                at = datetime.fromisoformat(times[0])
                inside[uid_of(node)] = (name_of(node), at.replace(microsecond=at.microsecond // 1000 * 1000))
            if uid_of(node) in inside:
                yield (inside[uid_of(node)], False) if times else (inside.pop(uid_of(node)), True)

    def nodes_out(self):
        """At each version, the nodes that are cordoned, drained, or labelled as in maintenance by us.

        Nobody else cordons or evicts here. A drained node counts until it is next seen without a cordon.
        """
        evictions = [{"type": "EVICTED", "object": pod} for pod in self._evicted()]
        nodes, out, forged = {}, {}, set()
        for event in sorted(self.nodes.events + evictions, key=lambda event: _version(event["object"])):
            obj = event["object"]
            uid = labels_of(obj)["node"] if event["type"] == "EVICTED" else uid_of(obj)
            if event["type"] == "EVICTED":
                out |= {uid: nodes[uid]} if uid in nodes else {}
            elif event["type"] == "DELETED":
                nodes.pop(uid)
                out.pop(uid, None)
            else:
                if not is_labelled(obj):
                    forged.discard(uid)
                elif _version(obj) in self.by_hand and not is_labelled(nodes.get(uid)):
                    forged.add(uid)
                nodes[uid] = out[uid] = obj
                if not is_cordoned(obj) and (uid in forged or not is_labelled(obj)):
                    del out[uid]
            yield _version(obj), list(out.values())

    def _evicted(self):
        """Give each pod as it was when it was told to go. A finalizer may keep it for much longer."""
        events = list(self.pods.events)
        earlier = {uid_of(e["object"]) for e in events if e["type"] == "ADDED" and is_deleting(e["object"])}
        going = [e["object"] for e in events if e["type"] == "DELETED" or is_deleting(e["object"])]
        going = [pod for pod in going if pod["metadata"]["namespace"] != AGENTS]  # The soak removes those.
        return list({uid_of(pod): pod for pod in reversed(going) if uid_of(pod) not in earlier}.values())

    def _budgets(self, budget):
        for version, out in self.nodes_out():
            zones = Counter(labels_of(node).get("zone") for node in out)
            if len(out) > budget or max(zones.values(), default=0) > 1:
                yield f"over budget at version {version}: {sorted(map(name_of, out))}"

    def _evictions(self, lives):
        for pod in self._evicted():
            # The node that it was made on may have been replaced since; either may be drained.
            namesakes = [life for life in lives.values() if name_of(life[0]) == pod["spec"]["nodeName"]]
            pasts = [life[:cut] for life in namesakes if (cut := bisect(life, _version(pod), key=_version))]
            candidates = [p for p in pasts if p is pasts[-1] or uid_of(p[0]) == labels_of(pod)["node"]]
            # Someone may have edited the label since, so it is enough that it was there during this cordon.
            if not any(any(map(is_labelled, takewhile(is_cordoned, reversed(past)))) for past in candidates):
                yield f"{name_of(pod)} was evicted from a node that was not admitted and cordoned"
            if pasts and _was_interrupted(pasts[-1]):
                yield f"{name_of(pod)} was evicted after an interrupt had won"

    def _order(self, life):
        name, edits = name_of(life[0]), self.by_hand.intersection(map(_version, life))
        known = [node for node in life if "default" in entries_of(node)]
        steps = [
            (entry, _version(next(nodes)))
            for entry, nodes in groupby(known, lambda node: entries_of(node)["default"])
        ]
        for (earlier, start), (later, end) in pairwise(steps):
            times = [datetime.fromisoformat(entry["Transition"]) for entry in (earlier, later)]
            if later["Current"] == earlier["Current"]:
                in_order = times[0] == times[1] and later["Previous"] == earlier["Current"]
            else:
                in_order = times[0] < times[1] and CYCLE[earlier["Current"]] == later["Current"]
            if not (in_order or any(start <= edit <= end for edit in edits)):
                yield f"{name} went back from {earlier} to {later}"
        numbers = [int(annotations_of(node)[CONFIG]) for node in life if CONFIG in annotations_of(node)]
        if numbers != sorted(numbers):
            yield f"the writes to {name} landed out of order"
