import json

from queueworker.kube.client import MERGE
from queueworker.kube.objects import NODES, labels_of
from queueworker.sandbox.fleet import MASTER
from tests.support.maintenance import config_text, use
from tests.support.names import STATE_LABEL
from tests.support.rig import BUDGETS, until


def test_explain_names_the_holders_and_what_blocks_a_drain(rig, busy_fleet):
    busy_fleet()
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    rig.kube.create(BUDGETS, {"metadata": {"namespace": "default", "name": "quorum"}, "spec": spec})
    rig.fleet.annotate(
        "c", {"queueworker.dev/config-source": '{"namespace":"queueworker","name":"x","uid":"u"}'}
    )
    rig.start()
    until(lambda: rig.events("DrainBlocked") and rig.queue().failing)
    waiter = until(lambda: [key for key in rig.redis.hkeys("qw:places") if "/" in key])[0].partition("/")[2]
    rig.settle()
    holders = ",".join(sorted(set("abcd") - {waiter}))
    text = rig.cli("explain", waiter)
    assert "profile default: maintenance-required since 2020-01-01" in text
    assert "to in-maintenance when room && turn: no" in text
    assert f"room (maxMaintenance) is false: scope=all nodes, maintained=3, max=3, holders={holders}" in text
    assert "next attempt: " in text
    assert "Pod default/db-0 cannot be evicted: PodDisruptionBudget default/quorum" in rig.cli("explain", "d")
    assert "attempts: failed to download ConfigMap" in rig.cli("explain", "c")
    assert "masters: All master node(s) are ready, since 20" in rig.cli("explain", "master")
    assert "the drain of d is overdue" in rig.cli("status")
    assert 'did you mean "master"' in rig.cli("explain", "mastr", code=1)
    rig.files_in_force()
    without_the_file = json.loads(rig.cli("explain", "d", "-o", "json", env={"QUEUEWORKER_SETTINGS": ""}))
    assert list(without_the_file["syncs"][-1]["profiles"][0]["drain"]["blocked"]) == ["default/db-0"]


def test_the_journal_filters_follows_and_matches_the_log(rig, busy_fleet):
    busy_fleet()
    follower = rig.spawn("journal", "--follow", "--action", "evict", "-o", "json")
    _, worker, writer = rig.start()
    until(lambda: follower.log.read_text().endswith("\n") and len(rig.logged(writer, "claim")) == 2)
    assert json.loads(follower.log.read_text())["object"] == "pods/default/db-0"
    rig.api().set_working("a")
    [entry] = rig.json("journal", "a", "--sync", "node", "--since", "1m")
    key = "machineconfiguration.openshift.io/state"
    assert (entry["key"], entry["cause"], entry["result"]) == ("node/a", "node working", "ok")
    assert [entry[when]["metadata"]["annotations"] for when in ("before", "after")] == [
        {key: None},
        {key: "Working"},
    ]
    assert entry["after"] in [line["after"] for line in rig.logged(writer, "patch")]
    assert '(saying "d started")' in rig.cli("journal", "d", "--action", "notify")
    assert "d started" in [line["after"] for line in rig.logged(worker, "notify")]
    assert (len(rig.json("journal", "-n", "2")), rig.json("journal", "--failed")) == (2, [])


def test_the_journal_is_capped(rig):
    rig.configure(journal={"entries": 10})
    rig.fleet.add_node("a")
    rig.start("write")
    writer = rig.api()
    for number in range(150):
        writer.set_done("a", f"v{number}")
    assert rig.redis.xlen("qw:journal") <= 110  # Redis trims in whole blocks of 100


def test_a_controller_that_keeps_undoing_our_write_is_named_and_backed_off_from(rig):
    use(rig, config_text({}))
    rig.fleet.add_node("n", {"some": "label"})  # managers are recorded only once any field has one
    rig.fleet.add_node("flapping", MASTER)
    rig.start()
    for ready in ["False", "True"] * 6:
        rig.fleet.report("flapping", ready)
        rig.settle()

    def repaired():
        return labels_of(rig.fleet.node("n")).get(STATE_LABEL) == "operational"

    def undo_and_look():
        if repaired():
            undo = {"metadata": {"labels": {STATE_LABEL: "theirs"}}}
            rig.kube.request("PATCH", NODES.path("n") + "?fieldManager=rival", undo, MERGE)
        return rig.queue().failing and "has undone our write to nodes/n" in rig.cli("status")

    until(undo_and_look)
    [event] = rig.events("WriteKeepsBeingUndone")
    assert event["message"] == 'the field manager "rival" has undone our write to nodes/n 5 times in a row'
    until(repaired)  # it never gives up
    assert len([write for write in rig.writes() if write == "patch /api/v1/nodes/n"]) <= 9
