"""What is remembered of a night, and who can read it."""

import csv
import json
import signal
from io import StringIO

import pytest

from queueworker.kube.objects import CONFIG_MAPS, labels_of
from tests.support.draining import OWNED, kubectl
from tests.support.maintenance import config_text, cycle, go, state_of, use
from tests.support.names import IN_MAINTENANCE, OPERATIONAL, REQUIRED
from tests.support.rig import own_rig, until

NO_REDIS = {"REDIS_URL": ""}
HOOK = "http://127.0.0.1:1/the-hooks-secret"


def use_visits(rig, **settings):
    """A node drains once it has the label `due`, and leaves once it has `done`."""
    checks = {"stop": ("hasLabel", {"key": "stop"}), "asked": ("requested", None)}
    checks["quiet"] = (
        "prometheusInstant",
        {"url": "${PROMETHEUS:http://127.0.0.1:1/secret}", "query": "q", "expr": "value"},
    )
    triggers = {name: ("alterLabel", {"key": name, "remove": True}) for name in ("due", "done")}
    profile = cycle(enter="drain", on_leave="due && done && uncordon")
    profile[OPERATIONAL]["transitions"].append(go("asked", REQUIRED))
    profile[REQUIRED]["transitions"].append(go("asked", IN_MAINTENANCE))
    profile[IN_MAINTENANCE]["transitions"].append(go("stop", OPERATIONAL, "due && uncordon", interrupts=True))
    notify = {"chat": ("webhook", {"url": HOOK, "message": "m"}, {"type": "periodic"})}
    use(rig, config_text({"default": profile}, checks, triggers, notify), **settings)


def visit(rig, name):
    rig.fleet.label(name, {"due": ""})
    until(lambda: state_of(rig.fleet.node(name)) == IN_MAINTENANCE)
    rig.fleet.label(name, {"done": ""})
    until(lambda: "done" not in labels_of(rig.fleet.node(name)))


def save_now(rig):
    rig.settle()
    until(rig.has_saved_its_history)


def stop(processes):
    for process in processes:
        process.terminate()
    assert [process.wait(30) for process in processes] == [0] * len(processes)


def test_visits_outlive_their_node_redis_and_every_pod(rig):
    use_visits(rig)
    kernel = {"status": {"nodeInfo": {"kernelVersion": "6.10"}}}
    for name in ("a", "b", "c"):
        rig.fleet.add_node(name)
        rig.fleet.edit(name, kernel, subresource="status")
    rig.fleet.add_pod("web", "a", OWNED)
    processes = rig.start()
    for _ in range(7):
        visit(rig, "a")
    rig.cli("take", "b", "--reason", '=HYPERLINK("x");-1\nsecond line', "--wait")
    rig.fleet.edit("b", {"status": {"nodeInfo": {"kernelVersion": "6.11-2"}}}, subresource="status")
    rig.fleet.label("c", {"due": ""})
    until(lambda: state_of(rig.fleet.node("c")) == IN_MAINTENANCE)
    rig.fleet.label("c", {"stop": ""})
    rig.cli("release", "b")
    rig.fleet.label("b", {"done": ""})
    until(lambda: {state_of(rig.fleet.node(name)) for name in "bc"} == {OPERATIONAL})
    rig.fleet.label("b", {"due": ""})
    until(lambda: state_of(rig.fleet.node("b")) == IN_MAINTENANCE)
    for name in ("a", "b"):
        rig.fleet.delete(name)
    rig.settle()
    journal = rig.json("journal", "a", "-n", "1000")
    rig.redis.flushall()
    stop(processes)

    visits = json.loads(rig.cli("rollout", "--since", "30d", "-o", "json", env=NO_REDIS))["visits"]
    assert [each["ended"] for each in visits if each["node"] == "a"] == ["done"] * 7
    assert (visits[0]["pods"], visits[0]["cause"]) == (["default/web"], "due (hasLabel) && !done (hasLabel)")
    assert list(visits[0]["phases"])[:2] == ["entering", "draining"]
    assert (visits[-1]["ended"], visits[-1]["endCause"]) == ("interrupted", "its Node was deleted")
    assert json.loads(rig.cli("journal", "a", "-n", "1000", "-o", "json", env=NO_REDIS)) == journal != []

    morning = rig.cli("rollout", "--since", "12h", env=NO_REDIS).splitlines()
    assert morning[0].startswith("What went wrong since ")
    assert any(line.endswith("b: interrupted: its Node was deleted") for line in morning[1:3])
    table = rig.cli("rollout", "--since", "30d", "-o", "csv", env=NO_REDIS)
    rows = list(csv.DictReader(StringIO(table)))
    assert len(rows) == len(visits) == len(table.splitlines()) - 1
    [asked] = [row for row in rows if row["asked_by"] == "admin"]
    assert asked["cause"] == """'=HYPERLINK("x");'-1 | second line"""
    assert (asked["node"], asked["kernel_before"], asked["kernel_after"]) == ("b", "'6.10", "'6.11-2")
    assert "are not kept (history.keep is 90d)" in rig.cli("rollout", "--since", "100d", env=NO_REDIS)


@pytest.mark.long
@pytest.mark.server
def test_a_drain_of_redis_and_the_pods_beside_it_loses_nothing_and_an_idle_cluster_gets_no_writes():
    def our_writes():
        return [
            e for e in rig.audit() if e["verb"] in ("create", "update") and "configmaps" in e["requestURI"]
        ]

    with own_rig() as rig:
        use_visits(rig)
        rig.fleet.add_node("n")
        rig.fleet.add_pod("redis", "n", OWNED)
        processes = rig.start()
        visit(rig, "n")
        rig.settle()
        rig.files_in_force()
        journal = rig.json("journal")
        rig.redis_process.send_signal(signal.SIGTERM)
        stop(processes)
        rig.redis_process.wait()
        with rig.redis_server.running():
            assert rig.json("journal") == journal
            assert "evict pods/default/redis" in rig.cli("journal", "n")
            processes, before = rig.start(), our_writes()
            save_now(rig)
            assert rig.resync() == []
            stop(processes)
            assert our_writes() == before


def test_the_journal_reaches_the_cluster_by_itself_and_says_where_it_was_cut(rig):
    rig.configure(journal={"entries": 20})
    rig.fleet.add_node("canary")
    rig.fleet.add_node("other")
    [writer], caller = rig.start("write"), rig.api()
    caller.set_working("canary")
    for number in range(45):
        caller.set_done("other", str(number))
    until(lambda: len(json.loads(rig.cli("journal", "-o", "json", env=NO_REDIS))) == 46, timeout=30)
    caller.set_working("other")
    stop([writer])
    said = rig.cli("journal", "canary")
    assert said.startswith("! The journal keeps about 20 entries (journal.entries), so the changes before 20")
    assert "earlier entries are left out; -n " in rig.cli("journal", "-n", "3")


def test_what_people_do_is_in_the_journal_once_whatever_is_running(rig):
    def deeds(*arguments):
        return [
            line.partition("  ")[2]
            for line in rig.cli("journal", "--sync", "person", *arguments).splitlines()
        ]

    def patch_pauses(data):
        kubectl(
            rig,
            "-n",
            "queueworker",
            "patch",
            "configmap",
            "queueworker-pause",
            "-p",
            json.dumps({"data": data}),
        )

    use_visits(rig)
    rig.fleet.add_node("n")
    rig.cli("pause", "--reason", "incident 7", env=NO_REDIS)
    rig.cli("take", "n", "--reason", "disk", env=NO_REDIS)
    rig.cli("release", "n", "--reason", "wrong node", env=NO_REDIS)
    rig.cli("resume", "--reason", "over", env=NO_REDIS)
    wanted = [
        "pause everything, by admin: incident 7",
        "take node n, by admin: disk",
        "release node n, by admin: wrong node",
        "resume everything, by admin: over",
    ]
    assert deeds() == wanted

    rig.start()
    unknown = "(only the API server's audit log has the user)"
    patch_pauses({"node.n": "by hand"})
    until(lambda: "node n is paused with kubectl-patch since 20" in rig.cli("status"))
    request = {
        "apiVersion": "queueworker.dev/v1alpha1",
        "kind": "MaintenanceRequest",
        "metadata": {"name": "r"},
    }
    (file := rig.directory / "r.json").write_text(
        json.dumps(request | {"spec": {"nodeName": "n", "requestor": "storage"}})
    )
    kubectl(rig, "create", "-f", file)
    patch_pauses({"sync.masters": "this moves the time that the API server has for the tool"})
    save_now(rig)
    rig.redis.flushall()
    until(rig.all_listed)
    rig.settle()
    kubectl(rig, "delete", "-f", file)
    patch_pauses({"node.n": None})
    save_now(rig)
    rig.fleet.delete("queueworker/queueworker-pause", CONFIG_MAPS)
    assert sorted(deeds("n")) == sorted(
        [
            *wanted[1:3],
            f"pause node n, by someone with kubectl-patch {unknown}: by hand",
            f'take node n, by "storage", by their own word with kubectl-create {unknown}',
            f"release node n, by someone {unknown}",
            f"resume node n, by someone {unknown}",
        ]
    )
    assert [line for line in deeds() if "everything" in line] == [wanted[0], wanted[3]]


def test_a_halt_and_its_end_are_journalled(rig):
    checks = {"calm": ("maxWaiting", {"max": 1})}
    use(rig, config_text({"default": cycle("calm && done")}, checks))
    for name in "ab":
        rig.fleet.add_node(name, {"due": ""})
    rig.start()
    rig.settle()
    rig.fleet.label("a", {"done": ""})
    until(lambda: "Z  the rollout of default is halted" in rig.cli("rollout", "--since", "1h"))
    rig.fleet.delete("b")
    until(
        lambda: (
            [entry["action"] for entry in rig.json("journal", "--sync", "person")] == ["halt", "halt-ended"]
        )
    )


def test_a_typo_does_not_blind_the_reports_and_the_last_good_file_has_no_secret(rig):
    use_visits(rig)
    file = rig.directory / "maintenance.yaml"
    good = file.read_text()
    rig.fleet.add_node("n", {"due": ""})
    file.write_text(good.replace("due && !done", "due && !doen"))
    assert "So this goes by the Nodes alone" in rig.cli("rollout")
    file.write_text(good)
    rig.start()
    copy = rig.files_in_force()
    assert "secret" not in str(copy)
    until(lambda: state_of(rig.fleet.node("n")) == IN_MAINTENANCE)
    file.write_text(good.replace("due && !done", "due && !doen"))
    for command in (["rollout"], ["explain", "n"]):
        said = rig.cli(*command)
        assert 'no check instance is named "doen"' in said
        assert "This goes by the last file that the workers have loaded" in said
    assert "1 in maintenance" in rig.cli("rollout")
    assert "doen" in rig.cli("plan", code=2)
