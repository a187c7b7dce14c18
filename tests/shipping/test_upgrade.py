"""The last release hands a rollout over to this code, one role at a time and on the same Redis."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from queueworker.kube.objects import CONFIG_MAPS, PODS, annotations_of, condition_of, labels_of, name_of
from tests.faults.faults import frozen
from tests.support.maintenance import History, config_text, cycle, state_of, use
from tests.support.rig import BUDGETS, ROLES, until

RELEASE = "d440f76"
ROOT = Path(__file__).parents[2]
BUDGET = 2
UPDATE = "machineconfiguration.openshift.io/"
KUBELET = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 7\n"

# This code is installed too, so each old process first makes sure that it has not imported that.
PRELUDE = """
import sys
sys.path.insert(0, {folder!r})
import queueworker, watchers
assert all(package.__file__.startswith({folder!r}) for package in (queueworker, watchers))
"""
COMMAND = "from queueworker.cli import main; main()"
CALLER = """
import itertools, signal, threading
stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())
with queueworker.NodeWriter(timeout=120) as writer:
    for number in itertools.count():
        writer.set_done("busy", str(number))
        print(number, flush=True)
        if stop.wait(0.2):
            break
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Gives the command line that runs some Python with the release's packages."""
    git = ["git", "-C", ROOT]
    if not shutil.which("git"):
        pytest.skip(f"git is not installed, so the release {RELEASE} cannot be read from the history")
    if subprocess.run([*git, "cat-file", "-e", f"{RELEASE}^{{commit}}"], capture_output=True).returncode:
        pytest.skip(f"this copy has no history that reaches back to the release {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output([*git, "archive", RELEASE, "queueworker", "watchers"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return lambda code=COMMAND: (sys.executable, "-c", PRELUDE.format(folder=str(folder)) + code)


def finish(process):
    assert process.wait(60) == 0, process.log.read_text()
    return process.log.read_text()


def stop(process):
    process.terminate()
    finish(process)


def is_out(node):
    return node["spec"].get("unschedulable") or state_of(node) == "in-maintenance"


def allow_disruptions(rig, allowed):
    """This plays the disruption controller."""
    status = {"observedGeneration": 1, "disruptionsAllowed": allowed, "currentHealthy": 1 + allowed}
    rig.fleet.edit("default/db", {"status": status | {"desiredHealthy": 1}}, BUDGETS, "status")


@pytest.mark.parametrize("order", [ROLES, ROLES[::-1]], ids="-".join)
def test_the_release_hands_over_in_the_middle_of_a_rollout(released, rig, order):
    def old(*arguments):
        return rig.spawn(*arguments, program=released())

    def drained(name):
        return "drained" in labels_of(rig.fleet.node(name))

    def add_due(name):
        rig.fleet.add_pod(f"web-{name}", name)
        rig.fleet.add_node(name, {"due": ""})
        due.append(name)

    def acknowledged():
        assert caller.poll() in (None, 0), caller.log.read_text()
        return caller.log.read_text().split()

    def the_old_caller_gets_through():
        before = len(acknowledged())
        until(lambda: len(acknowledged()) > before + 1)

    profile = cycle("room", "cordon", "drain && drained", on_leave="uncordon")
    room = {"room": ("maxMaintenance", {"max": BUDGET})}
    use(rig, config_text({"default": profile}, room, {"drained": ("alterLabel", {"key": "drained"})}))
    selector = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    rig.kube.create(BUDGETS, {"metadata": {"namespace": "default", "name": "db"}, "spec": selector})
    allow_disruptions(rig, 0)
    rig.fleet.add_pod("db", "draining", {"labels": {"app": "db"}})
    rig.fleet.add_config("tuned", KUBELET)
    history, due = History(rig), []
    for name in ("busy", "paused", "configured"):
        rig.fleet.add_node(name)
    for name in ("draining", "rebooting"):
        add_due(name)

    # The release fills both places, and is left with one of everything that could get lost.
    # Its `pause` returns before a running writer knows, so that comes first.
    finish(old("pause", "--node", "paused", "--reason", "a disk is being swapped"))
    running = {role: old(role) for role in ROLES}
    caller = rig.spawn("caller", program=released(CALLER))
    queued = old("node", "working", "paused", "--timeout", "300")
    finish(old("config", "assign", "queueworker/tuned", "configured"))
    until(lambda: condition_of(rig.fleet.node("configured"), "ConfigOK"))
    rig.fleet.delete("queueworker/tuned", CONFIG_MAPS)  # From here on the checkpoint is the only copy.
    until(lambda: drained("rebooting") and rig.events("DrainBlocked"))
    add_due("waiting")
    rig.fleet.label("paused", {"due": ""})
    until(lambda: state_of(rig.fleet.node("waiting")) == "maintenance-required")
    until(lambda: rig.redis.exists("qw:mailbox:paused"))
    journal = finish(old("journal", "--limit", "10000", "-o", "json"))
    condition = condition_of(rig.fleet.node("configured"), "ConfigOK")
    untouched, drain = rig.fleet.node("paused"), annotations_of(rig.fleet.node("draining"))
    assert "queueworker.dev/place.v1" not in drain  # Only later code writes that.

    for role in order:
        new = rig.spawn(role)
        until(lambda new=new: rig.member(new))
        add_due(f"during-{role}")
        the_old_caller_gets_through()
        if role == "work":  # A place frees, and is fought over while the versions are mixed.
            rig.fleet.label("rebooting", {"done": ""})
        if role == "write":  # The new writer finds a proposal and a command that were left for the old one.
            with frozen(new):
                stop(running[role])
                add_due("proposed")
                until(lambda: rig.redis.exists("qw:mailbox:proposed", "qw:mailbox:busy") == 2)
        else:
            stop(running[role])
        the_old_caller_gets_through()

    until(lambda: all(state_of(rig.fleet.node(name)) for name in due) and len(history.order()) > BUDGET)
    assert [pause["reason"] for pause in rig.json("status")["pauses"]] == ["a disk is being swapped"]
    assert (rig.fleet.node("paused"), queued.poll()) == (untouched, None)
    assert annotations_of(rig.fleet.node("draining")).items() >= drain.items()
    assert rig.kube.get(PODS, "default/db")
    assert not drained("draining")
    assert condition_of(rig.fleet.node("configured"), "ConfigOK") == condition
    rig.cli("config", "fetch", "configured", "--file", rig.directory / "kubelet.yaml")
    assert (rig.directory / "kubelet.yaml").read_text() == KUBELET
    entries = json.loads(journal)
    assert rig.json("journal", "--limit", "10000")[: len(entries)] == entries != []

    allow_disruptions(rig, 1)
    rig.cli("resume", "--node", "paused")
    finish(queued)
    assert annotations_of(rig.fleet.node("paused"))[f"{UPDATE}state"] == "Working"
    due.append("paused")

    def all_are_through():
        for name in filter(drained, due):
            rig.fleet.label(name, {"done": ""})
        return all(drained(name) and not is_out(rig.fleet.node(name)) for name in due)

    until(all_are_through)
    stop(caller)
    assert rig.resync() == []
    assert (list(rig.kube.items(PODS)), history.peak(holds=is_out)) == ([], BUDGET)
    until(lambda: not (status := rig.json("status"))["problems"] and not status["failing"])

    def landed():
        versions = (event["object"] for event in list(history.events) if name_of(event["object"]) == "busy")
        numbers = filter(None, (annotations_of(node).get(f"{UPDATE}currentConfig") for node in versions))
        return list(dict.fromkeys(numbers))

    until(lambda: landed() == acknowledged())
