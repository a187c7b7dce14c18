"""MaintenanceRequests, by `take` and by kubectl alone."""

import json

import pytest

from queueworker.kube.failures import ApiError
from queueworker.kube.objects import condition_of, dig
from queueworker.syncs.maintenance.checks.requested import REQUESTS
from tests.support.draining import DUE, kubectl, pods, protect
from tests.support.maintenance import History, config_text, cycle, go, state_of, use
from tests.support.names import IN_MAINTENANCE, OPERATIONAL, PROFILE_LABEL, REQUIRED
from tests.support.rig import BUDGETS, until

NO_REDIS = {"REDIS_URL": ""}


@pytest.fixture
def rig(rig):
    requests = {
        OPERATIONAL: {"transitions": [go("requested", REQUIRED)]},
        REQUIRED: {"transitions": [go("!requested", OPERATIONAL), go("room", IN_MAINTENANCE)]},
        IN_MAINTENANCE: {"enter": "drain", "transitions": [go("!requested", OPERATIONAL, "uncordon")]},
    }
    checks = {"requested": ("requested", None), "room": ("maxMaintenance", {"max": 1})}
    profiles = {"reboots": cycle("room", enter="drain", on_leave="uncordon"), "requests": requests}
    use(rig, config_text(profiles, checks), {"defaultProfiles": ["reboots", "requests"]})
    return rig


def manifest(name, node, **spec):
    head = {"apiVersion": REQUESTS.api_version, "kind": "MaintenanceRequest", "metadata": {"name": name}}
    return head | {"spec": {"nodeName": node} | spec}


def ask(rig, name, node="n", **spec):
    return rig.kube.create(REQUESTS, manifest(name, node, **spec))


def reason(rig, name):
    return dig(condition_of(rig.kube.get(REQUESTS, name), "Ready"), "reason")


def is_back(rig, name="n"):
    node = rig.fleet.node(name)
    return state_of(node, "requests") == OPERATIONAL and not node["spec"]


def test_with_kubectl_alone_and_several_requests_for_one_node(rig):
    rig.fleet.add_node("n")
    rig.fleet.add_pod("web", "n")
    rig.start()
    file = rig.directory / "request.json"
    file.write_text(json.dumps(manifest("disk", "n", reason="disk swap", requestor="storage team")))
    kubectl(rig, "apply", "-f", file)
    kubectl(rig, "wait", "maintenancerequest/disk", "--for=condition=Ready", "--timeout=60s")
    assert (pods(rig), rig.fleet.node("n")["spec"]) == ([], {"unschedulable": True})
    assert "storage team   True" in kubectl(rig, "get", "maintenancerequests")

    assert "created" in rig.cli("take", "n", "--reason", "cabling", "--wait", env=NO_REDIS)
    assert "unchanged" in rig.cli("take", "n", "--reason", "cabling", env=NO_REDIS)
    assert "still requested: disk by storage team: disk swap" in rig.cli("release", "n", env=NO_REDIS)
    assert "there is disk by storage team" in rig.cli("release", "n", code=1)
    assert (rig.resync(), is_back(rig)) == ([], False)

    rig.fleet.edit("n", {"spec": {"unschedulable": None}})
    until(lambda: reason(rig, "disk") == "Uncordoned")
    rig.fleet.add_pod("back", "n")
    rig.fleet.edit("n", {"spec": {"unschedulable": True}})
    until(lambda: reason(rig, "disk") == "InMaintenance")
    assert pods(rig) == []
    kubectl(rig, "delete", "-f", file)
    until(lambda: is_back(rig))


@pytest.mark.parametrize("ends_by", ["deletion", "lapse"])
def test_a_request_that_ends_mid_drain_ends_the_drain(rig, ends_by):
    rig.fleet.add_node("n")
    rig.start()
    ask(rig, "r", duration="5s" if ends_by == "lapse" else "1h")
    until(lambda: reason(rig, "r") == "InMaintenance")
    # Its time runs from Ready, so it can lapse only in a second drain.
    rig.fleet.edit("n", {"spec": {"unschedulable": None}})
    until(lambda: reason(rig, "r") == "Uncordoned")
    rig.fleet.add_pod("db", "n", {"labels": {"app": "db"}})
    protect(rig, "quorum", {"app": "db"})
    rig.fleet.edit("n", {"spec": {"unschedulable": True}})
    until(lambda: rig.events("DrainBlocked"))
    if ends_by == "deletion":
        assert "default/quorum" in until(
            lambda: "quorum" in (text := str(rig.kube.get(REQUESTS, "r"))) and text
        )
        rig.fleet.delete("r", REQUESTS)
    until(lambda: is_back(rig))
    rig.fleet.delete("default/quorum", BUDGETS)
    assert (rig.resync(), pods(rig)) == ([], ["db"])
    assert reason(rig, "r") == ("Lapsed" if ends_by == "lapse" else None)


def test_an_uncordon_counts_even_if_the_cordon_is_back_before_it_is_recorded(rig):
    rig.fleet.add_node("n")
    *_, writer = rig.start()
    ask(rig, "disk")
    until(lambda: reason(rig, "disk") == "InMaintenance")
    rig.settle()
    writer.terminate()
    writer.wait()
    rig.fleet.edit("n", {"spec": {"unschedulable": None}})
    until(lambda: reason(rig, "disk") == "Uncordoned")
    rig.fleet.add_pod("back", "n")
    rig.fleet.edit("n", {"spec": {"unschedulable": True}})
    rig.start("write")
    until(lambda: reason(rig, "disk") == "InMaintenance")
    assert (pods(rig), rig.resync()) == ([], [])


def test_requests_share_the_budget_go_first_and_wait_for_a_reboot(rig):
    history = History(rig)
    rig.fleet.add_node("rebooting", DUE)
    rig.start()
    until(lambda: history.order())
    rig.fleet.add_node("early", DUE)
    until(lambda: history.now_in(REQUIRED))
    rig.fleet.add_node("n")
    ask(rig, "for-n")
    ask(rig, "for-rebooting", "rebooting")
    until(
        lambda: (reason(rig, "for-n"), reason(rig, "for-rebooting")) == ("WaitingForTurn", "OtherMaintenance")
    )
    rig.fleet.delete("for-rebooting", REQUESTS)
    rig.settle()
    rig.fleet.label("rebooting", {"done": ""})
    until(lambda: reason(rig, "for-n") == "InMaintenance")
    rig.fleet.delete("n")
    until(lambda: reason(rig, "for-n") == "NoSuchNode")
    assert (history.order()[:2], history.peak()) == (["rebooting", "n"], 1)


def test_a_request_that_cannot_be_met_says_why(rig):
    rig.fleet.add_node("worker-1", {PROFILE_LABEL: "reboots"})
    rig.start()
    assert 'did you mean "worker-1"' in rig.cli("take", "worker1", "--reason", "x", code=1)
    assert "no policy or profile of this node takes requests" in rig.cli(
        "take", "worker-1", "--reason", "x", "--wait", code=1
    )
    ask(rig, "typo", "worker1")
    until(lambda: "no such node" in str(rig.kube.get(REQUESTS, "typo")))
    with pytest.raises(ApiError, match="duration"):
        ask(rig, "long", duration="2 days")
    ask(rig, "long", duration="2d")
