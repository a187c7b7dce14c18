"""Short ways to write maintenance files and nodes."""

import json
import threading
from itertools import chain

import yaml

from queueworker.kube.failures import KubeError
from queueworker.kube.objects import NODES, annotations_of, labels_of, name_of, version_of
from tests.support.names import DATA, IN_MAINTENANCE, OPERATIONAL, REQUIRED, STATE_LABEL

EVICTIONS = {action: ("eviction", {"action": action}) for action in ("cordon", "uncordon", "drain")}


def config_text(profiles, checks=None, triggers=None, notify=None, requeue="1h"):
    def listed(instances):
        return [
            {"name": name, "type": type, "config": config} | ({"schedule": rest[0]} if rest else {})
            for name, (type, config, *rest) in (instances or {}).items()
        ]

    labels = {name: ("hasLabel", {"key": name}) for name in ("due", "done")}
    instances = {"check": listed(labels | (checks or {})), "trigger": listed(EVICTIONS | (triggers or {}))}
    document = {"intervals": {"requeue": requeue}, "instances": instances | {"notify": listed(notify)}}
    return yaml.dump(
        document | {"profiles": [{"name": name} | states for name, states in profiles.items()]},
        Dumper=yaml.CSafeDumper,
    )


def go(check, to, trigger="", **more):
    return {"check": check, "next": to, "trigger": trigger} | more


def cycle(admit="due", on_admit="", enter="", leave="done", on_leave="", notify=""):
    return {
        OPERATIONAL: {"transitions": [go("due && !done", REQUIRED)]},
        REQUIRED: {"transitions": [go(admit, IN_MAINTENANCE, on_admit)]},
        IN_MAINTENANCE: {"enter": enter, "notify": notify, "transitions": [go(leave, OPERATIONAL, on_leave)]},
    }


def data(notifications=None, **profiles):
    """Each profile as (current, previous, transition); the last two may be left out."""
    entries = {}
    for name, entry in profiles.items():
        current, previous, since = (*entry, *(entry[0], "2020-01-01T00:00:00.123456789Z")[len(entry) - 1 :])
        entries[name] = {"Transition": since, "Current": current, "Previous": previous}
    return {
        DATA: json.dumps({"Profiles": entries, "Notifications": notifications or {}}, separators=(",", ":"))
    }


def state_of(node, profile="default"):
    return (
        json.loads(annotations_of(node).get(DATA, "{}")).get("Profiles", {}).get(profile, {}).get("Current")
    )


def use(rig, text, maintenance=None, **settings):
    (rig.directory / "maintenance.yaml").write_text(text)
    rig.configure(maintenance={"file": "maintenance.yaml"} | (maintenance or {}), **settings)


def holders(events, holds=lambda node: labels_of(node).get(STATE_LABEL) == IN_MAINTENANCE):
    """The nodes that hold a place, after each event of a watch."""
    held = {}
    for event in events:
        held.pop(name_of(event["object"]), None)
        if event["type"] != "DELETED" and holds(event["object"]):
            held[name_of(event["object"])] = event["object"]
        yield dict(held)


class History:
    """Every version of every Node, from the API server's own watch stream."""

    def __init__(self, rig, resource=NODES, kube=None):
        kube = kube or rig.kube
        pages = list(kube.pages(resource))
        self.gaps = []
        self._states = {}
        self.events = [{"type": "ADDED", "object": obj} for page in pages for obj in page["items"]]
        self.at_first = [event["object"] for event in self.events]
        self._stopped = threading.Event()
        self._thread = threading.Thread(
            target=self._follow, args=[kube, resource, version_of(pages[0])], daemon=True
        )
        self._thread.start()
        rig.callback(self.stop)

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def _follow(self, kube, resource, version):
        while not self._stopped.is_set():
            try:
                for event in chain.from_iterable(kube.watch(resource, version, seconds=1)):
                    version = version_of(event["object"])
                    if event["type"] != "BOOKMARK":
                        event["object"]["metadata"].pop("managedFields", None)
                        self.events.append(event)
                        self._states[name_of(event["object"])] = labels_of(event["object"]).get(STATE_LABEL)
            except KubeError as error:
                self.gaps += [str(error)] * (error.status == 410)
                self._stopped.wait(0.1)

    def now_in(self, state):
        return sorted(name for name, found in dict(self._states).items() if found == state)

    def holders(self, **options):
        return holders(list(self.events), **options)

    def order(self, **options):
        return list(dict.fromkeys(name for held in self.holders(**options) for name in held))

    def peak(self, **options):
        return max(map(len, self.holders(**options)))
