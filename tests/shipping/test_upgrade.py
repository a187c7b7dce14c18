"""Each release hands a rollout over to this code, on the same Redis.

While both run they need not cooperate. They must only keep the budget, and damage nothing.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from queueworker.kube.objects import CONFIG_MAPS, PODS, annotations_of, condition_of, labels_of
from tests.support.maintenance import History, config_text, cycle, state_of, use
from tests.support.names import PLACE, VISITS
from tests.support.rig import BUDGETS, ROLES, until

RELEASES = ("d440f76", "475e4c3")
FIRST = RELEASES[0]  # It knows no waves, and records no places or visits.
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


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def old(release, rig, tmp_path):
    """Starts a command of the release."""
    git = ["git", "-C", ROOT]
    if not shutil.which("git"):
        pytest.skip(f"git is not installed, so the release {release} cannot be read from the history")
    if subprocess.run([*git, "cat-file", "-e", f"{release}^{{commit}}"], capture_output=True).returncode:
        pytest.skip(f"this copy has no history that reaches back to the release {release}")
    (folder := tmp_path / release).mkdir()
    archive = subprocess.check_output([*git, "archive", release, "queueworker", "watchers"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    program = (sys.executable, "-c", PRELUDE.format(folder=str(folder)) + COMMAND)
    return lambda *arguments: rig.spawn(*arguments, program=program)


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


@pytest.mark.long
def test_a_release_hands_over_in_the_middle_of_a_rollout(release, old, rig):
    def drained(name):
        return "drained" in labels_of(rig.fleet.node(name))

    def add_due(name):
        rig.fleet.add_pod(f"web-{name}", name)
        rig.fleet.add_node(name, {"due": ""})
        due.append(name)

    def free_a_place():
        """Give what says that the next node has taken it."""
        before = len(history.order())
        rig.fleet.label(history.order()[-1] if before > BUDGET else "finished", {"done": ""})
        return lambda: len(history.order()) > before and drained(history.order()[-1])

    def let_them_fight(is_taken):
        runs = rig.queue().counts["runs"]
        rig.context.sync_queue.add(f"maintenance/{name}" for name in due)
        until(lambda: is_taken() or rig.queue().counts["runs"] >= runs + len(due))

    checks = {"room": ("maxMaintenance", {"max": BUDGET})}
    checks |= {"turn": ("wave", {"order": "canary"})} if release != FIRST else {}
    profile = cycle(" && ".join(checks), "cordon", "drain && drained", on_leave="uncordon")
    use(rig, config_text({"default": profile}, checks, {"drained": ("alterLabel", {"key": "drained"})}))
    selector = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    rig.kube.create(BUDGETS, {"metadata": {"namespace": "default", "name": "db"}, "spec": selector})
    allow_disruptions(rig, 0)
    rig.fleet.add_pod("db", "draining", {"labels": {"app": "db"}})
    rig.fleet.add_config("tuned", KUBELET)
    history, due = History(rig), []
    for name in ("paused", "configured"):
        rig.fleet.add_node(name)
    for name in ("draining", "finished"):
        add_due(name)

    # The release fills both places, and is left with one of everything that could get lost.
    # The first release's `pause` returns before a running writer knows, so that comes first.
    finish(old("pause", "--node", "paused", "--reason", "a disk is being swapped"))
    running = {role: old(role) for role in ROLES}
    queued = old("node", "working", "paused", "--timeout", "300")
    finish(old("config", "assign", "queueworker/tuned", "configured"))
    until(lambda: condition_of(rig.fleet.node("configured"), "ConfigOK"))
    finish(old("config", "fetch", "configured", "--file", rig.directory / "before.yaml"))
    rig.fleet.delete("queueworker/tuned", CONFIG_MAPS)  # From here on the checkpoint is the only copy.
    until(lambda: drained("finished") and rig.events("DrainBlocked"))
    add_due("rebooting")
    until(free_a_place())
    for number in range(3):
        add_due(f"waiting-{number}")
    rig.fleet.label("paused", {"due": ""})
    until(lambda: rig.redis.exists("qw:mailbox:paused"))
    journal = finish(old("journal", "--limit", "10000", "-o", "json"))
    condition = condition_of(rig.fleet.node("configured"), "ConfigOK")
    untouched = rig.fleet.node("paused")
    stored = {name: annotations_of(rig.fleet.node(name)) for name in ("draining", "finished")}
    assert (PLACE in stored["draining"], VISITS in stored["finished"]) == (release != FIRST,) * 2

    # Old and new pods overlap, and fight over each place that frees: first under the old leaders, then ours.
    for new in [rig.spawn(role) for role in ROLES]:
        until(lambda new=new: rig.member(new))
    let_them_fight(is_taken := free_a_place())
    stop(running["write"])
    stop(running["watch"])
    let_them_fight(free_a_place() if is_taken() else is_taken)
    stop(running["work"])

    until(lambda: all(state_of(rig.fleet.node(name)) for name in due))
    assert [pause["reason"] for pause in rig.json("status")["pauses"]] == ["a disk is being swapped"]
    assert (rig.fleet.node("paused"), queued.poll()) == (untouched, None)
    for name, annotations in stored.items():
        now = annotations_of(rig.fleet.node(name))
        for earlier, visit in zip(
            *(json.loads(each.pop(VISITS, "[]")) for each in (annotations, now)), strict=False
        ):
            assert visit.items() >= earlier.items()  # A visit that is under way gains details.
        assert now.items() >= annotations.items()
    assert rig.kube.get(PODS, "default/db")
    assert not drained("draining")
    assert condition_of(rig.fleet.node("configured"), "ConfigOK") == condition
    rig.cli("config", "fetch", "configured", "--file", rig.directory / "kubelet.yaml")
    assert (rig.directory / "kubelet.yaml").read_text() == KUBELET
    entries = json.loads(journal)
    paused, *changes = rig.json("journal", "--limit", "10000")
    assert (paused["action"], paused["by"]) == ("pause", "admin")
    assert changes[: len(entries)] == entries != []
    visited = {visit["node"]: visit["ended"] for visit in rig.json("rollout", "--since", "1h")["visits"]}
    assert visited.get("finished") == (None if release == FIRST else "done")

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
    assert rig.resync() == []
    assert (list(rig.kube.items(PODS)), history.peak(holds=is_out)) == ([], BUDGET)
    until(lambda: not (status := rig.json("status"))["problems"] and not status["failing"])

    # What the release had on a Node and in Redis now outlives both.
    until(rig.has_saved_its_history)
    rig.fleet.delete("finished")
    rig.env["REDIS_URL"] = ""
    assert {entry["id"] for entry in rig.json("journal", "--limit", "10000")} > {
        entry["id"] for entry in entries
    }
    visited = {visit["node"]: visit["ended"] for visit in rig.json("rollout", "--since", "1h")["visits"]}
    assert visited.get("finished") == (None if release == FIRST else "done")
