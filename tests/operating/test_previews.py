import json

from queueworker.kube.objects import LEASES
from queueworker.reports.journal import Query, recent
from tests.support.rig import until


def admitted(entries):
    return [entry["object"] for entry in entries if "-> in-maintenance" in entry["cause"]]


def test_plan_counts_its_own_admissions_and_writes_nothing(rig, busy_fleet):
    receiver = busy_fleet()
    writes = rig.writes()
    changes = json.loads(rig.cli("plan", "-o", "json", env={"REDIS_URL": ""}))["changes"]
    assert admitted(changes) == ["nodes/a", "nodes/b"]
    assert {(change["action"], change["object"]) for change in changes} >= {
        ("patch", "controlplanes.queueworker.dev/cluster"),
        ("evict", "pods/default/db-0"),
        ("notify", "notifier/started"),
    }
    text = rig.cli("plan")
    assert "- metadata.labels.cloud.sap/maintenance-state: maintenance-required\n" in text
    assert "+ status.conditions[NodeControllerDegraded].message: All master node(s) are ready\n" in text
    assert (rig.writes(), receiver.requests, rig.redis.dbsize()) == (writes, [], 0)


def test_a_dry_run_journals_once_and_writes_nothing(rig, busy_fleet):
    receiver = busy_fleet(dryRun=True)
    requests = len(rig.audit())
    rig.start()
    until(lambda: len(admitted(recent(rig.context, Query(), 100).entries)) == 2)
    rig.settle()
    entries, runs = recent(rig.context, Query(), 100).entries, rig.queue().counts["runs"]
    until(lambda: rig.queue().counts["runs"] > runs + 15)  # several rounds of timers
    assert recent(rig.context, Query(), 100).entries == entries
    assert {entry["result"] for entry in entries} == {"dry-run"}
    assert {entry["action"] for entry in entries} >= {"patch", "evict", "notify"}
    assert "dry run" in rig.cli("node", "working", "a", code=1)
    assert {entry["verb"] for entry in rig.audit()[requests:]} <= {"get", "list", "watch"}
    assert (receiver.requests, list(rig.kube.items(LEASES, "queueworker"))) == ([], [])
    assert "DRY RUN" in rig.cli("status")


def test_a_dry_run_refuses_a_live_installs_database(rig):
    rig.cli("status")
    rig.configure(dryRun=True)
    assert "belongs to a live install" in rig.cli("watch", code=2)


def test_the_pods_of_a_dry_run_wait_quietly_once_live_ones_have_come(rig):
    rig.configure(dryRun=True)
    old = rig.spawn("work", "--wait")
    until(lambda: rig.member(old))
    rig.configure()
    rig.start("work")
    until(lambda: rig.logged(old, "waiting-to-be-replaced"))
    assert (rig.member(old), old.poll()) == (None, None)
    old.terminate()
    assert old.wait(30) == 0
