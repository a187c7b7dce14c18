"""No object that the API server will store can stop the work on another."""

import json

from queueworker.contract.pauses import AUTHORS
from queueworker.formats import jsontext
from queueworker.kube.install import CONTROL_PLANES
from queueworker.kube.objects import CONFIG_MAPS, NODES, dig
from queueworker.kubelet_config import records
from queueworker.sandbox.fleet import MACHINES, MASTER, small_crd
from queueworker.syncs.machines.links import MARK
from queueworker.syncs.masters.sync import UIDS
from tests.support.maintenance import config_text, cycle, data, state_of, use
from tests.support.names import CHAINS, DATA, IN_MAINTENANCE, OPERATIONAL, PLACE
from tests.support.probes import Listener
from tests.support.rig import until


def nested(depth, key="Profiles"):
    return f'{{"{key}":' * depth + "1" + "}" * depth


def test_a_reply_loses_only_what_is_too_deep():
    reply = f'{{"a": {nested(3000)}, "text": "]}}\\"[", "b": {nested(1500)}, "c": [1]}}'
    assert [jsontext.loads_reply(reply.encode())[key] for key in ("text", "c")] == [']}"[', [1]]


def test_odd_objects_are_named_and_stop_only_themselves(rig):
    use(rig, config_text({"default": cycle()}))
    rig.fleet.add_crd(small_crd(MACHINES, "Machine", "Namespaced"))
    rig.fleet.add_node("master", MASTER)
    rig.start()
    for number, key in enumerate((DATA, CHAINS, PLACE, *records.ANNOTATIONS)):
        for depth in (300, 1000, 5000):
            rig.fleet.add_node(f"deep-{number}-{depth}", None, {key: nested(depth)})
    rig.fleet.add_node("transition", None, {DATA: f'{{"Profiles":{{"p":{{"Transition":{nested(1000)}}}}}}}'})
    rig.fleet.add_node("labels", {f"label-{number}": "" for number in range(9000)})
    rig.fleet.add_node("profiles", None, data(**{f"p{number}": [OPERATIONAL] for number in range(2000)}))
    rig.fleet.edit("cluster", {"metadata": {"annotations": {UIDS: nested(1000, "master")}}}, CONTROL_PLANES)
    refs = {
        "deep": nested(300, "name"),
        "deeper": nested(3000, "name"),
        "text": '"n"',
        "list": '{"name": [1]}',
    }
    for name, ref in refs.items():
        rig.fleet.add_machine(name)
        rig.fleet.edit(
            f"default/{name}", {"metadata": {"annotations": {MARK: nested(1000, "node")}}}, MACHINES
        )
        body, kind = f'{{"status": {{"nodeRef": {ref}}}}}'.encode(), "application/merge-patch+json"
        rig.kube._send("PATCH", MACHINES.path(f"default/{name}", "status"), body, {"Content-Type": kind}, 60)

    for name in ("first", "second"):  # One is seen by the watch, and the other by a list.
        rig.fleet.add_machine(name)
        rig.fleet.add_node(name, {"due": ""}, {"cluster.k8s.io/machine": name})
        until(lambda name=name: state_of(rig.fleet.node(name)) == IN_MAINTENANCE)
        until(lambda name=name: dig(rig.kube.get(MACHINES, f"default/{name}"), "status", "nodeRef"))
        rig.redis.flushall()
    rig.fleet.report("master", "False")
    until(lambda: rig.degraded() == "True" and state_of(rig.fleet.node("labels")) == OPERATIONAL)
    until(lambda: {"maintenance/deep-0-1000", "maintenance/transition"} <= rig.queue().failing.keys())
    until(
        lambda: all(
            f"default/{name} cannot be read" in rig.cli("status") for name in ("deep", "deeper", "text")
        )
    )
    assert "maintenance/deep-0-1000" in [problem["key"] for problem in rig.json("plan")["problems"]]
    dashboard = Listener()
    rig.spawn("dashboard", "--listen", dashboard.address)
    until(lambda: dashboard.status("/nodes"))
    pages = ["/nodes", "/api/v1/info", *(f"/nodes/{name}" for name in rig.context.snapshots.ids(NODES))]
    assert {dashboard.status(page) for page in pages} == {200}


def test_a_pause_works_whatever_its_authors_annotation_holds(rig):
    metadata = {"namespace": "queueworker", "name": "queueworker-pause"}
    rig.kube.create(CONFIG_MAPS, {"metadata": metadata, "data": {"node.a": ""}})
    for authors in (nested(1000, "all"), nested(300, "all"), json.dumps({"node.a": {"by": [1]}, "all": 1})):
        rig.fleet.edit(
            "queueworker/queueworker-pause", {"metadata": {"annotations": {AUTHORS: authors}}}, CONFIG_MAPS
        )
        assert "Everything is paused by admin" in rig.cli("pause")
