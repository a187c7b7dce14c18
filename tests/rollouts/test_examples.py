"""The shipped examples, run as they are. Only the variables that they offer are set."""

from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from queueworker.formats.times import utcnow
from queueworker.kube.client import STRATEGIC
from queueworker.kube.objects import NODES, labels_of
from queueworker.sandbox.fleet import MASTER
from tests.support.draining import protect
from tests.support.maintenance import History, state_of, use
from tests.support.names import OPERATIONAL, REQUIRED
from tests.support.probes import Listener
from tests.support.rig import BUDGETS, until

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
ZONE = "topology.kubernetes.io/zone"


@pytest.mark.long
def test_a_patch_night(rig, agents, receiver):
    alerts = [1]

    def reply(request):
        sample = {"data": {"resultType": "vector", "result": [{"value": [0, str(alerts[0])]}]}}
        return (200, sample) if "query" in str(request) else (500, "Slack is down")

    receiver.reply = reply
    start, end = (f"{utcnow() + timedelta(hours=hours):%H:%M}" for hours in (-1, 2))
    rig.env |= {"NIGHT_START": start, "NIGHT_END": end, "NIGHTS": "mon,tue,wed,thu,fri,sat,sun"}
    rig.env |= {
        "SOAK": "2s",
        "GATHER": "1s",
        "OVERDUE": "8s",
        "PROMETHEUS_URL": receiver.url,
        "SLACK_HOOK": receiver.url,
    }
    use(rig, (EXAMPLES / "patch-night.yaml").read_text(), {"defaultProfiles": ["reboots", "requests"]})
    rig.cli("validate", "--strict")
    fleet = {
        "m-a": MASTER,
        "m-b": MASTER,
        "w1-a": {},
        "w2-a": {},
        "w1-b": {},
        "canary-b": {"example.com/canary": "true"},
    }
    for name, labels in fleet.items():
        rig.fleet.add_node(name, labels | {ZONE: name[-1]})
        agents.start(name).sentinel.touch()
    rig.fleet.add_pod("db", "w2-a", {"labels": {"app": "db"}})
    protect(rig, "quorum", {"app": "db"})
    agents.all["canary-b"].comes_back = False
    history, metrics = History(rig), Listener()
    rig.spawn("watch", "--listen", metrics.address)
    rig.start("work", "work", "write")
    until(lambda: len(history.now_in(REQUIRED)) == 6)
    shown = rig.cli("rollout", "reboots")
    for text in (
        "6 waiting",
        "held by: no_alerts is false",
        "probably next: canary-b, w",
        "w2-a: default/db, by default/quorum",
        "cannot tell yet",
    ):
        assert text in shown
    rig.fleet.delete("default/quorum", BUDGETS)

    alerts[0] = 0
    until(lambda: rig.cli("requeue", "--all") and history.order())
    halt = "the rollout of reboots is halted: canary-b has been in maintenance for more than 8s"
    halt += "; see `queueworker explain canary-b`"
    until(lambda: [text.startswith(halt) for text in rig.status()["problems"]] == [True])
    assert all(halt in rig.cli(*command) for command in (["explain", "w1-a"], ["rollout"]))
    assert (metrics.value("queueworker_rollout_halted"), history.order()) == (1, ["canary-b"])
    agents.all["canary-b"].comes_back = True
    until(lambda: len(history.now_in(OPERATIONAL)) == 6 and not rig.status()["problems"])

    assert [name[0] for name in history.order()] == list("cwwwmm")
    for held in history.holders():
        assert max(Counter(labels_of(node)[ZONE] for node in held.values()).values(), default=0) <= 1
        assert len({name[0] for name in held}) <= 1 >= sum(name[0] == "m" for name in held)
    assert {host.reboot_count for host in agents.all.values()} == {1}
    assert rig.events("NotificationFailed")
    assert "in maintenance" in rig.cli("take", "m-a", "--reason", "disk", "--wait", env={"REDIS_URL": ""})

    for process in rig.processes:
        process.kill()
    rig.redis.flushall()
    report = rig.json("rollout", "reboots", "--since", "1h")
    assert (report["profiles"][0]["done"], [row["ended"] for row in report["visits"]]) == (6, ["done"] * 6)
    canary, first_worker = report["visits"][:2]
    assert 8 < canary["outSeconds"] > canary["drainedSeconds"]
    assert first_worker["waitedSeconds"] > canary["outSeconds"] + 2
    assert "canary-b" in rig.cli("rollout", "--since", "1h")
    assert 'did you mean "reboots"' in rig.cli("rollout", "reboot", code=2)


def test_a_bad_condition_is_mended_unless_many_have_it(rig, agents):
    def report(name, status):
        body = {"status": {"conditions": [{"type": "KernelDeadlock", "status": status}]}}
        rig.kube.request("PATCH", NODES.path(name, "status"), body, STRATEGIC)

    rig.env["LASTING"] = "3s"
    use(rig, (EXAMPLES / "bad-condition.yaml").read_text())
    for name in "abc":
        rig.fleet.add_node(name)
        report(name, "True")
    host, history = agents.start("a"), History(rig)
    rig.start()
    until(lambda: "more than 10% of its nodes need maintenance at once" in str(rig.status()["problems"]))
    assert history.order() == []
    for name in "bc":
        report(name, "False")
    until(lambda: host.reboot_count == 1 and not rig.status()["problems"])
    report("a", "False")
    until(lambda: state_of(rig.fleet.node("a")) == OPERATIONAL)
    assert history.order() == ["a"]
