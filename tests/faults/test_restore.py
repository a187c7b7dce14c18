"""etcd goes back to a backup, while the roles keep running and Redis keeps what it has."""

import json
import signal

import pytest

from queueworker.kube.objects import LEASES, NODES, PODS, annotations_of, labels_of, version_of
from queueworker.sandbox.fleet import MASTER
from tests.faults.faults import frozen
from tests.support.maintenance import History, config_text, cycle, state_of, use
from tests.support.restore import RestorableCluster
from tests.support.rig import AUDIT_POLICY, until

CONFIG = "machineconfiguration.openshift.io/currentConfig"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RestorableCluster(tmp_path_factory.mktemp("restorable"), AUDIT_POLICY) as cluster:
        yield cluster


def revision(rig):
    return int(version_of(next(rig.kube.pages(NODES))))


def heartbeats(rig, names, past):
    """Kubelets soon carry versions past those that were lost, and then nothing looks older than it was."""
    for name in names:
        while int(version_of(rig.fleet.report(name))) <= past:
            continue


def is_cordoned(node):
    return node["spec"].get("unschedulable")


def back_up(rig):
    """A backup is never so recent that the writer has not renewed its Lease since."""

    def lease():
        return rig.kube.get(LEASES, "queueworker/queueworker-writer")

    until(lease)
    backup, saved = rig.cluster.save(), lease()
    until(lambda: lease() != saved)
    return backup


def test_everything_goes_on_from_the_restored_state(rig):
    def drained():
        return "drained" in labels_of(rig.fleet.node("n")) and not rig.kube.get(PODS, "default/web")

    profile = cycle("due", "cordon", "drain && drained")
    use(rig, config_text({"default": profile}, triggers={"drained": ("alterLabel", {"key": "drained"})}))
    rig.fleet.add_node("master", MASTER)
    rig.fleet.add_node("n")
    rig.fleet.add_pod("web", "n")
    processes, writer = rig.start(), rig.api(timeout=60)
    writer.set_done("master", "saved")
    until(lambda: rig.degraded() == "False")
    backup = back_up(rig)
    rig.fleet.label("n", {"due": ""})
    until(drained)
    writer.set_done("master", "lost")
    rig.fleet.add_node("joined-since", MASTER)
    rig.cli("pause", "--reason", "set since the backup")
    heartbeats(rig, ["master"], revision(rig) + 100)
    rig.fleet.label("master", {"edited": "since"})
    rig.settle()
    journal = rig.json("journal")

    rig.cluster.restore(backup)
    assert annotations_of(rig.fleet.node("master"))[CONFIG] == "saved"
    rig.fleet.report("master", "False")
    until(lambda: rig.degraded() == "True")
    writer.set_done("master", "lost")  # The same write again must not pass for one that has landed.
    assert annotations_of(rig.fleet.node("master"))[CONFIG] == "lost"
    assert not drained()
    rig.fleet.label("n", {"due": ""})
    assert rig.resync() == []
    assert "sync maintenance is paused by queueworker" in rig.cli("explain", "n")
    assert "etcd was restored from a backup" in rig.cli("status")
    rig.cli("resume", "--sync", "maintenance")
    until(drained)
    assert rig.resync() == []
    until(lambda: not rig.status()["problems"])
    status = rig.json("status")
    assert (status["nodes"], status["pauses"], status["failing"]) == (2, [], [])
    until(rig.has_saved_its_history)
    kept = json.loads(rig.cli("journal", "-n", "1000", "-o", "json", env={"REDIS_URL": ""}))
    assert [entry["id"] for entry in kept[: len(journal)]] == [entry["id"] for entry in journal]
    assert any(rig.logged(process, "snapshots-dropped") for process in processes)


@pytest.mark.parametrize(
    ("writer_is", "versions_are"), [("kept", "overtaken"), ("new", "behind"), ("new", "overtaken")]
)
def test_a_restored_holder_keeps_its_place_while_the_watcher_is_frozen(rig, writer_is, versions_are):
    """Redis says that the place is free, and the cluster that it is taken."""

    def is_refused():
        """The pause that a restore brings may come before either of the writer's own reasons."""
        refusals = rig.logged(writer, "write-refused")
        return any(
            line["reason"] in ("budget", "snapshots") or "etcd was restored" in line["cause"]
            for line in refusals
        )

    def stop_the_writer():
        writer.terminate()
        writer.wait()

    use(
        rig,
        config_text(
            {"default": cycle("room", "cordon", on_leave="uncordon")},
            {"room": ("maxMaintenance", {"max": 1})},
        ),
    )
    rig.fleet.add_node("holder", {"due": ""})
    watcher, _, writer = rig.start()
    until(lambda: is_cordoned(rig.fleet.node("holder")))
    rig.fleet.add_node("next", {"due": ""})
    rig.settle()
    rig.cli("pause", "--node", "next", "--reason", "so that it still waits when the place is free")
    if writer_is == "new":  # The backup holds a free Lease, so that no successor has to wait it out.
        stop_the_writer()
        backup = rig.cluster.save()
        [writer] = rig.start("write")
    else:
        backup = back_up(rig)
    heartbeats(rig, ["holder"], revision(rig) + 100)
    rig.fleet.label("holder", {"done": ""})
    until(lambda: not is_cordoned(rig.fleet.node("holder")))
    rig.settle()

    # The worker proposes `next` from what Redis holds, and a writer judges that only after the restore.
    if writer_is == "new":
        stop_the_writer()
    else:
        writer.send_signal(signal.SIGSTOP)
    rig.cli("resume", "--node", "next")
    until(lambda: rig.redis.exists("qw:mailbox:next"))
    with frozen(watcher):
        lost = revision(rig)
        rig.cluster.restore(backup)
        history = History(rig)
        rig.cli("resume", "--node", "next")
        if versions_are == "overtaken":
            heartbeats(rig, ["holder", "next"], lost)
        if writer_is == "new":
            [writer] = rig.start("write")
        else:
            writer.send_signal(signal.SIGCONT)
        until(lambda: is_refused() or is_cordoned(rig.fleet.node("next")))
        rig.api(timeout=60).set_done("next", "after")
        assert annotations_of(rig.fleet.node("next"))[CONFIG] == "after"
    until(lambda: "etcd was restored" in rig.cli("status") and rig.all_listed())
    rig.cli("resume", "--sync", "maintenance")
    rig.settle()
    assert state_of(rig.fleet.node("holder")) == "in-maintenance"
    assert state_of(rig.fleet.node("next")) == "maintenance-required"
    rig.fleet.label("holder", {"done": ""})
    until(lambda: history.order(holds=is_cordoned) == ["holder", "next"])
    assert history.peak(holds=is_cordoned) == 1


def test_a_restore_that_the_watcher_cannot_see_is_noticed(rig):
    """Its connections never break, and its watches resume only once the versions have caught up."""
    rig.fleet.add_node("master", MASTER)
    rig.fleet.add_node("n")
    rig.start("work", "write")
    backup = back_up(rig)
    heartbeats(rig, ["n"], revision(rig) + 100)
    watches = rig.proxy.on("watch=true", hold=True)
    rig.start("watch")
    until(lambda: rig.degraded() == "False" and watches.hits)
    lost = revision(rig)
    rig.cluster.restore(backup)
    rig.fleet.report("master", "False")
    heartbeats(rig, ["n"], lost)
    rig.proxy.heal()
    until(lambda: rig.degraded() == "True")
