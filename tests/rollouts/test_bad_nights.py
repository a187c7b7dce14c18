"""Nights that go wrong, against the real API server, with real agents, controllers and scheduler."""

from datetime import timedelta

import pytest

from queueworker.agent.node_agents import NODE_AGENTS, unfit_for
from queueworker.formats.times import utcnow
from queueworker.kube.objects import (
    PODS,
    Resource,
    dig,
    is_deleting,
    is_ready,
    labels_of,
    name_of,
    uid_of,
    version_of,
)
from queueworker.sandbox.fleet import MASTER
from tests.agent.test_orders import order, ordered_while_away
from tests.support.containers import Containers, restarts_of
from tests.support.draining import add_roomy_node, deploy, kubectl, run_scheduler
from tests.support.maintenance import History, state_of, use
from tests.support.names import IN_MAINTENANCE, OPERATIONAL, STATE_LABEL
from tests.support.nights import EXAMPLES
from tests.support.rig import BUDGETS, until

NO_REDIS = {"REDIS_URL": ""}
DAEMON_SETS, STATEFUL_SETS = (Resource("apps/v1", plural) for plural in ("daemonsets", "statefulsets"))


def nightly(opens=-1, closes=2):
    start, end = (f"{utcnow() + timedelta(hours=hours):%H:%M}" for hours in (opens, closes))
    text = (EXAMPLES / "nightly-reboots.yaml").read_text().replace("mon,tue,wed,thu", "Mon-Sun")
    return text.replace('start: "22:00", end: "5:00"', f'start: "{start}", end: "{end}"')


def with_chat(text, receiver):
    config = f"{{url: '{receiver.url}', message: out}}"
    hook = f"{{type: webhook, name: chat, config: {config}, schedule: {{type: periodic}}}}"
    return text.replace("profiles:", f"  notify: [{hook}]\nprofiles:").replace(
        "      enter:", "      notify: chat\n      enter:"
    )


def news(receiver):
    return [body["message"] for body in receiver.bodies() if body["message"] != "out"]


def says(rig, text):
    until(lambda: text in str(rig.status()["problems"]))


def endings(rig):
    return [(row["node"], row["ended"]) for row in rig.json("rollout", "--since", "1h")["visits"]]


def moments(nodes, pods):
    """Give each Node's new version, with its last one and with the pods that were ready then."""
    last, ready = {}, {}
    for event in sorted(nodes.events + pods.events, key=lambda event: int(version_of(event["object"]))):
        obj = event["object"]
        if "containers" not in obj["spec"]:
            yield last.get(name_of(obj), obj), obj, list(ready.values())
            last[name_of(obj)] = obj
        elif event["type"] != "DELETED" and is_ready(obj) and not is_deleting(obj):
            ready[uid_of(obj)] = obj
        else:
            ready.pop(uid_of(obj), None)


@pytest.mark.long
def test_no_node_is_handed_back_before_its_network_and_none_goes_before_the_workloads_are_back(rig, agents):
    use(rig, nightly(), {"verifyWithin": "8s"})
    for name in "abc":
        add_roomy_node(rig, name, {"disk": name})
        rig.fleet.edit(name, {"spec": {"taints": None}})
        agents.start(name)
    run_scheduler(rig, "daemonset", "statefulset")
    containers = Containers(rig, rig.fleet, agents.all)
    deploy(rig, "network", 3, DAEMON_SETS)
    deploy(rig, "web", 3)
    deploy(rig, "db", 1, STATEFUL_SETS, nodeSelector={"disk": "a"})  # As a local volume would pin it.
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    rig.kube.create(BUDGETS, {"metadata": {"namespace": "default", "name": "web"}, "spec": budget})
    until(lambda: sum(map(is_ready, rig.kube.items(PODS, "default"))) == 7)
    containers.is_broken = lambda pod: (labels_of(pod)["app"], pod["spec"]["nodeName"]) == ("network", "b")
    nodes, pods = History(rig), History(rig, PODS)
    for host in agents.all.values():
        host.sentinel.touch()
    rig.start()

    until(lambda: agents.all["b"].reboot_count, 60)
    says(rig, "of the DaemonSet default/network is not ready")
    assert nodes.now_in(IN_MAINTENANCE) == ["b"]
    assert "no action; it goes on by itself" in rig.cli("retry", "b", code=1)
    containers.is_broken = lambda _: False
    until(
        lambda: (
            all(host.reboot_count for host in agents.all.values()) and len(nodes.now_in(OPERATIONAL)) == 3
        ),
        60,
    )

    seen = []
    for old, new, ready in moments(nodes, pods):
        apps = sorted(labels_of(pod)["app"] for pod in ready)
        if dig(old, "spec", "unschedulable") and not dig(new, "spec", "unschedulable"):
            own = [pod for pod in ready if pod["spec"]["nodeName"] == name_of(new)]
            seen.append([restarts_of(pod) for pod in own if labels_of(pod)["app"] == "network"])
        if labels_of(old).get(STATE_LABEL) == IN_MAINTENANCE != labels_of(new).get(STATE_LABEL):
            assert apps == ["db", *["network"] * 3, *["web"] * 3]
    assert (seen, nodes.peak()) == ([[1]] * 3, 1)
    assert sorted(endings(rig)) == [(name, "done") for name in "abc"]


def test_a_master_whose_etcd_stays_down_is_the_last_and_the_chat_hears_of_it_once(rig, agents, receiver):
    text = nightly().replace("max: 1, countUnavailable: true", "max: 100%")
    use(rig, with_chat(text, receiver), {"verifyWithin": "2s"})
    for name in "abc":
        node = rig.fleet.add_node(name, MASTER)
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid_of(node), "controller": True}
        static = {"annotations": {"kubernetes.io/config.mirror": "x"}, "ownerReferences": [owner]}
        rig.fleet.add_pod(f"etcd-{name}", name, static)
        agents.start(name).sentinel.touch()
    Containers(rig, rig.fleet, agents.all, 0.2).is_broken = lambda _: True
    until(lambda: all(is_ready(pod) and restarts_of(pod) == 0 for pod in rig.kube.items(PODS, "default")))
    rig.start("watch", "work", "work", "write")
    [told] = until(lambda: news(receiver))
    [first] = [name for name, host in agents.all.items() if host.reboot_count]
    assert f"etcd-{first} is not ready" in told
    rig.settle()
    rig.redis.flushall()
    says(rig, "is halted")
    rig.settle()
    assert news(receiver) == [told]

    assert "is skipped by" in rig.cli("skip", first, "--for", "3d", "--reason", "etcd", env=NO_REDIS)
    says(rig, f"masters wait, since the master {first} is cordoned")
    assert all(
        f"{first} is skipped by" in rig.cli(*command)
        for command in (["status"], ["rollout"], ["explain", first])
    )
    assert first in kubectl(rig, "get", "maintenanceexceptions")
    assert (sum(host.reboot_count for host in agents.all.values()), endings(rig)) == (1, [(first, "skipped")])
    ending = rig.spawn("skip", first, "--end", env=NO_REDIS)
    assert (ending.wait(), f"`kubectl uncordon {first}`" in ending.log.read_text()) == (0, True)
    assert "is not skipped" in rig.cli("skip", first, "--end", code=1)
    assert "etcd" in rig.cli("journal", first, "--sync", "person")


def test_a_node_that_is_lost_halts_the_rest_until_it_is_skipped(rig, agents, receiver):
    use(rig, with_chat(nightly(), receiver))
    for name in "ab":
        rig.fleet.add_node(name)
        agents.start(name)
    until(lambda: agents.all["a"].reported)
    agents.all["a"].comes_back = False
    agents.all["a"].sentinel.touch()
    rig.start()
    until(lambda: agents.status("a", "order", "state") == "Succeeded")
    agents.all["b"].sentinel.touch()
    agents.stop("a")
    rig.fleet.delete("a")
    says(rig, "a is lost")
    rig.settle()
    rig.redis.flushall()
    says(rig, "queueworker skip a")
    rig.settle()
    assert (agents.all["b"].reboot_count, len(news(receiver))) == (0, 1)
    assert "--for and --reason" in rig.cli("skip", "a", code=2)
    assert 'did you mean "b"' in rig.cli("skip", "B", "--for", "1h", "--reason", "gone", code=1)
    rig.cli("skip", "a", "--for", "1h", "--reason", "gone", env=NO_REDIS)
    until(lambda: endings(rig) == [("a", "lost"), ("b", "done")])
    until(lambda: "no longer halted" in news(receiver)[-1])


def test_a_pause_withdraws_an_order_while_no_role_runs(rig, agents):
    ordered_while_away(rig, agents)
    for process in rig.processes:
        process.kill()
    assert order(rig)
    rig.cli("pause", env=NO_REDIS)
    assert not order(rig)


def test_an_order_is_bound_to_its_node_its_boot_and_its_cordon(rig, agents):
    host = ordered_while_away(rig, agents)
    for process in rig.processes:
        process.kill()
    given, node, boot = order(rig), rig.fleet.node("n"), host.boot_id.read_text()
    assert unfit_for(given, node, boot) is None
    assert unfit_for(given, node, "another boot")
    assert unfit_for(given, node | {"metadata": {"uid": "another node"}}, boot)
    rig.fleet.edit("n", {"spec": {"unschedulable": None}})
    agents.start("n")
    until(lambda: "cordon" in agents.processes["n"].log.read_text())
    assert (host.reboot_count, dig(rig.kube.get(NODE_AGENTS, "n"), "status", "order")) == (0, None)


def test_a_retry_outside_the_window_says_what_will_happen(rig, agents):
    use(rig, nightly().replace("action: reboot", "action: unknown"))
    rig.fleet.add_node("n")
    agents.start("n").sentinel.touch()
    _, *deciders = rig.start()
    says(rig, "an action has failed on n")
    use(rig, nightly(2, 3).replace("action: reboot", "action: unknown"))
    until(lambda: all(rig.logged(process, "config-reloaded") for process in deciders))
    assert "will not run reboot again" in rig.cli("retry", "n")
    until(lambda: not rig.fleet.node("n")["spec"])


def test_roles_that_start_on_a_refused_file_admit_nobody_say_why_and_take_the_mended_one(rig, agents):
    use(rig, nightly().replace("interrupts", "interupts"))
    rig.fleet.add_node("n")
    agents.start("n").sentinel.touch()
    rig.start()
    says(rig, 'did you mean "interrupts"')
    assert state_of(rig.fleet.node("n")) is None
    use(rig, nightly())
    until(lambda: agents.all["n"].reboot_count and not rig.status()["problems"])
