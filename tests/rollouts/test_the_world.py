"""The world in memory stands in for a cluster, so one night is played on both, and must go the same way."""

from collections import defaultdict
from itertools import groupby

from queueworker.kube.objects import DISRUPTION_BUDGETS, PODS, name_of
from queueworker.syncs.maintenance.record import NodeRecord
from tests.support.draining import protect
from tests.support.maintenance import History, config_text, cycle, go, use
from tests.support.names import OPERATIONAL, REQUIRED
from tests.support.rig import until

CHECKS = {
    "due": ("rebootRequired", None),
    "open": ("hasLabel", {"key": "open"}),
    "turn": ("wave", {"order": ["wave=0", "wave=1"]}),
    "room": ("maxMaintenance", {"max": 1}),
}
PROFILE = cycle("open && turn && room", enter="drain && reboot", leave="!due", on_leave="uncordon")
PROFILE[OPERATIONAL]["transitions"] = [go("due", REQUIRED)]
TRIGGERS = {
    "reboot": ("runOnNode", {"action": "reboot"}),
    "drain": ("eviction", {"action": "drain", "protect": []}),
}
FILE = config_text({"default": PROFILE}, CHECKS, TRIGGERS)
BARE = {"ownerReferences": []}  # No controller runs beside this API server, so no pod is to be replaced.
WAVES = {"a": "2", "b": "1", "c": "0"}
DB = {"app": "db"}


def stories(versions):
    """Give each node's records in order, without their times."""
    told = defaultdict(list)
    for node in (version["object"] for version in versions):
        record = NodeRecord.read(node)
        work = [chain.triggers for chain in record.chains.values()]
        entries = [(entry.previous, entry.current) for entry in record.profiles.values()]
        endings = [visit.ended for visit in record.visits]
        if record.label != OPERATIONAL or endings:  # Whether a pass comes before the agent reports is chance.
            told[name_of(node)].append(
                (entries, work, record.cordoned, record.drained, record.has_place, endings)
            )
    return {name: [step for step, _ in groupby(steps)] for name, steps in told.items()}


def by_object(events):
    """Each is about an object, with a reason and a message."""
    told = defaultdict(list)
    for about, *event in events:
        told[about["name"]] += [event] * (event not in told[about["name"]])
    return told


def in_memory(world):
    for name, wave in WAVES.items():
        world.add(name, {"wave": wave})
        world.add_pod(f"web-{name}", name, BARE)
        world.hosts.start_agent(name, reboot_required=True)
    world.add_pod("db", "b", BARE | {"labels": DB})
    spec = {"minAvailable": "100%", "selector": {"matchLabels": DB}}
    world.cluster.save(DISRUPTION_BUDGETS, {"metadata": {"namespace": "default", "name": "db"}, "spec": spec})
    world.play(10)
    for name in WAVES:
        world.edit(name, {"metadata": {"labels": {"open": ""}}})
    world.play(600, until=lambda: any(event.reason == "DrainBlocked" for event in world.events))
    world.cluster.delete(DISRUPTION_BUDGETS, "default/db")
    world.play(600)
    return {
        "order": world.order(),
        "stories": stories(world.versions),
        "events": by_object((event.about, event.reason, event.message) for event in world.events),
        "reboots": {name: len(host.started) for name, host in world.hosts.all.items()},
        "pods": list(map(name_of, world.cluster.items(PODS))),
    }


def for_real(rig, agents):
    use(rig, FILE)
    history = History(rig)
    for name, wave in WAVES.items():
        rig.fleet.add_node(name, {"wave": wave})
        rig.fleet.add_pod(f"web-{name}", name, BARE)
        agents.start(name).sentinel.touch()
    rig.fleet.add_pod("db", "b", BARE | {"labels": DB})
    protect(rig, "db", DB)
    rig.start()
    until(lambda: len(history.now_in(REQUIRED)) == len(WAVES))
    rig.settle()
    for name in WAVES:
        rig.fleet.label(name, {"open": ""})
    until(lambda: rig.events("DrainBlocked"))
    rig.fleet.delete("default/db", DISRUPTION_BUDGETS)
    until(lambda: len(history.now_in(OPERATIONAL)) == len(WAVES))
    rig.settle()
    last = {name: rig.fleet.node(name)["metadata"]["resourceVersion"] for name in WAVES}
    until(
        lambda: {e["object"]["metadata"]["resourceVersion"] for e in list(history.events)} >= {*last.values()}
    )
    ours = [event for event in rig.events() if event["source"].get("component") == "maintenance"]
    return {
        "order": history.order(),
        "stories": stories(history.events),
        "events": by_object((event["involvedObject"], event["reason"], event["message"]) for event in ours),
        "reboots": {name: host.reboot_count for name, host in agents.all.items()},
        "pods": list(map(name_of, rig.kube.items(PODS, "default"))),
    }


def test_a_night_in_memory_goes_as_it_does_against_the_api_server(world, rig, agents):
    played = in_memory(world(FILE))
    assert (played["order"], len(played["stories"]["b"]) > 6) == (["c", "b", "a"], True)
    assert for_real(rig, agents) == played
