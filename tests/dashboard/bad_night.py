"""A patch night on which one reboot has failed, for the pages to show."""

from datetime import timedelta

from queueworker.agent.node_agents import NODE_AGENTS, find_or_create, open_order
from queueworker.formats.times import utcnow
from queueworker.kube.objects import name_of
from queueworker.syncs.maintenance.policy.spec import KIND, POLICIES
from queueworker.syncs.maintenance.record import ActionResult, Visit, history
from tests.support.draining import protect
from tests.support.nights import ZONE
from tests.support.rig import until

NAMES = [f"web-{zone}{number}" for number in range(1, 9) for zone in "abc"]
DONE, DUE = NAMES[:12], NAMES[12:]
OUTPUT = "<img src=x onerror=document.title='run'> Failed to reboot: no space left"


def past_visit(node, admitted, seconds, **fields):
    phases = {"draining": 0, "ordering": seconds * 0.25, "verifying": seconds * 0.75}
    times = {"due": admitted, "admitted": admitted, "left": admitted + timedelta(seconds=seconds)}
    facts = {"profile": "web", "ended": "done", "cause": "a reboot is required", "phases": phases}
    facts |= {"before": {"kernel": "6.12.4"}, "after": {"kernel": "6.12.9"}, "pods": ["shop/cart-0"]}
    return history.row_of(
        node, Visit(**times, **facts | {"actions": [ActionResult(action="reboot")]} | fields)
    )


def begin(rig):
    """Half of the nodes are done, and each zone has one whose reboot has started."""
    now, nodes = utcnow(), {}
    for name in NAMES:
        info = {
            "bootID": "1",
            "kernelVersion": "6.12.9" if name in DONE else "6.12.4",
            "kubeletVersion": "v1.34.3",
        }
        rig.fleet.add_node(name, {ZONE: f"eu-1{name[4]}", "pool": "gpu" if name.endswith("8") else "web"})
        nodes[name] = rig.fleet.edit(name, {"status": {"nodeInfo": info}}, subresource="status")
        find_or_create(rig.kube, name)
        report(rig, name, bootID="1", rebootRequired=name in DUE)
    starts = (now - timedelta(seconds=2300 - 570 * (number // 3) - 20 * (number % 3)) for number in range(12))
    rows = [
        past_visit(nodes[name], at, 400 + 43 * (n % 4))
        for n, (name, at) in enumerate(zip(DONE, starts, strict=True))
    ]
    rows.append(
        past_visit(
            nodes["web-a1"], now - timedelta(days=7), 900, ended="failed", end_cause="it never came back"
        )
    )
    lost = past_visit(
        {"metadata": {"name": "gone", "uid": "u"}}, now - timedelta(days=7), 60, phases={"acting": 9}
    )
    rows.append({name: value for name, value in lost.items() if name not in ("ended", "until")})
    rig.context.books[history.BOOK].save(rows)
    rig.fleet.add_pod("db", "web-c7", {"labels": {"app": "db"}})
    protect(rig, "quorum", {"app": "db"})
    window = {"start": f"{now - timedelta(minutes=40):%H:%M}", "end": f"{now + timedelta(hours=3):%H:%M}"}
    spec = {"windows": [window], "budgets": [{"max": 1, "per": ZONE}], "slowStart": False}
    head = {"apiVersion": POLICIES.api_version, "kind": KIND, "metadata": {"name": "web"}}
    rig.kube.create(POLICIES, head | {"spec": spec})
    rig.start()
    out = until(
        lambda: (
            len(found := [name_of(a) for a in rig.kube.items(NODE_AGENTS) if open_order(a)]) == 3 and found
        )
    )
    for name in out:
        start(rig, name)
    return out


def start(rig, name):
    """An order that no agent starts becomes a problem of its own after half a minute."""
    order = until(lambda: open_order(rig.kube.get(NODE_AGENTS, name)))
    started = {"id": order["id"], "action": "reboot", "bootID": "1", "state": "Started"}
    report(rig, name, order=started | {"message": None, "output": None})
    rig.settle()


def fail(rig, name):
    ending = {"state": "Failed", "message": "its command exited with 1", "output": OUTPUT}
    report(rig, name, order=ending)
    until(lambda: "is halted" in str(rig.status()["problems"]))


def report(rig, name, **status):
    rig.fleet.edit(name, {"status": status}, NODE_AGENTS, "status")
