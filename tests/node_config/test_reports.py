import threading

from queueworker import ConfigOK
from queueworker.kube.client import STRATEGIC
from queueworker.kube.objects import NODES, condition_of
from tests.support.rig import until

LONG_AGO = "2020-01-01T00:00:00Z"
NO_MESSAGE = "unknown - message not provided"


def patch_condition(rig, **fields):
    rig.kube.request(
        "PATCH",
        NODES.path("n", "status"),
        {"status": {"conditions": [{"type": "ConfigOK"} | fields]}},
        STRATEGIC,
    )


def test_base_overlay_and_placeholders(rig, published):
    rig.fleet.add_node("n")
    rig.fleet.add_node("untouched")
    rig.start()
    rig.cli("config", "report", "n", "--sync-failure", "no disk")
    assert published() == ("False", NO_MESSAGE, "failed to sync, reason: no disk")
    rig.cli("config", "report", "n", "--clear-sync-failure")
    assert published() is None
    rig.cli("config", "report", "n", "--message", "")
    assert published() == ("Unknown", NO_MESSAGE, "unknown - reason not provided")

    condition = rig.api(ConfigOK, "n")
    condition.set_sync_failure("no disk")
    condition.set("using v1", "fine", True)
    assert published() == ("False", "using v1", "failed to sync, reason: no disk")
    patch_condition(rig, lastTransitionTime=LONG_AGO)
    condition.set("using v1", "hidden by the overlay", "Unknown")
    rig.settle()
    assert condition_of(rig.fleet.node("n"), "ConfigOK")["lastTransitionTime"] == LONG_AGO

    rig.redis.flushall()
    condition.clear_sync_failure()
    assert until(lambda: (found := published())[0] == "Unknown" and found)[1:] == (
        "using v1",
        "hidden by the overlay",
    )
    assert condition_of(rig.fleet.node("n"), "ConfigOK")["lastTransitionTime"] > LONG_AGO
    patch_condition(rig, **{"$patch": "delete"})
    assert published()[1] == "using v1"
    assert rig.resync() == []
    assert not [write for write in rig.writes() if "/untouched" in write]


def test_quick_changes_coalesce_and_a_failed_write_is_retried(rig, published):
    rig.fleet.add_node("n")
    outage = rig.proxy.on("PATCH /api/v1/nodes/n/status", status=503)
    rig.start()
    condition = rig.api(ConfigOK, "n")
    for number in range(10):
        condition.set(f"v{number}", "fine", "True")
    until(lambda: outage.hits)
    rig.settle()
    rig.proxy.heal()
    until(lambda: published() == ("True", "v9", "fine"))
    assert rig.writes().count("patch /api/v1/nodes/n/status") == 1


def test_the_kubelets_conditions_are_never_disturbed(rig, published):
    rig.fleet.add_node("n")
    rig.start()
    stop, lost = threading.Event(), []

    def kubelet():
        while not stop.is_set():
            posted = condition_of(rig.fleet.report("n"), "Ready")
            stop.wait(0.03)
            lost.extend([posted] * (condition_of(rig.fleet.node("n"), "Ready") != posted))

    thread = threading.Thread(target=kubelet)
    thread.start()
    try:
        for number in range(8):
            rig.api(ConfigOK, "n").set(f"v{number}", "fine", "True")
            until(
                lambda n=number: (
                    (condition_of(rig.fleet.node("n"), "ConfigOK") or {}).get("message") == f"v{n}"
                )
            )
    finally:
        stop.set()
        thread.join()
    assert lost == []
