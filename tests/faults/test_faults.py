import ssl
import time
from base64 import b64encode
from contextlib import closing
from random import Random

import pytest

from queueworker import WriteFailed, WriteOutcomeUnknown
from queueworker.kube.objects import (
    CONFIG_MAPS,
    NODES,
    PODS,
    Resource,
    annotations_of,
    labels_of,
    name_of,
    uid_of,
)
from queueworker.sandbox.fleet import MASTER
from tests.faults import soak
from tests.faults.checker import Checker
from tests.faults.churn import finish_deleted_pods
from tests.faults.world import ROLE
from tests.support.maintenance import config_text, cycle, data, go, state_of, use
from tests.support.names import IN_MAINTENANCE, OPERATIONAL, PROFILE_LABEL, REQUIRED, STATE_LABEL
from tests.support.receiver import Receiver
from tests.support.rig import own_rig, until

WEBHOOKS = Resource("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations")
QUICK = [
    "a_node_never_comes_back",
    "redis_replies_are_lost",
    "kill_work",
    "agents_are_killed",
    "flushall_mid_drain",
    "patches_lose_their_replies",
    "redis_restarts_from_an_older_file",
    "jobs_that_are_malformed_or_foreign",
    "redis_fails_over",
    "replace_a_node_mid_maintenance_unwatched",
    "our_labels_and_annotations_are_edited",
    "drains_are_interrupted_and_something_crashes",
]


@pytest.mark.long
@pytest.mark.server
def test_a_short_seeded_run():
    with own_rig() as rig:
        assert soak.run(rig, 1, 40, Random(1).sample(QUICK, len(QUICK))) == []


def test_the_soak_finishes_only_the_pods_that_a_kubelet_would(rig):
    rig.fleet.add_node("a")
    rig.fleet.add_pod("running", "a")
    rig.fleet.add_pod("marked", "a", terminationGracePeriodSeconds=30)
    rig.fleet.add_pod("held", "a", {"finalizers": ["example.com/slow"]})
    for name in ("marked", "held"):
        rig.fleet.delete(f"default/{name}", PODS)
    finish_deleted_pods(rig.kube)
    assert set(map(name_of, rig.kube.items(PODS))) == {"running", "held"}


def test_no_finalizer_keeps_an_object_for_the_next_test(rig):
    held = {"finalizers": ["example.com/slow"]}
    rig.fleet.add_node("a")
    rig.fleet.edit("a", {"metadata": held})
    rig.fleet.add_pod("held", "a", held)
    rig.kube.create(CONFIG_MAPS, {"metadata": {"namespace": "default", "name": "held"} | held})
    rig.clean_cluster()
    assert [*rig.kube.items(NODES), *rig.kube.items(PODS), *rig.kube.items(CONFIG_MAPS, "default")] == []


def test_the_checker_catches_a_broken_guard(rig):
    use(rig, config_text({"default": cycle("room")}, {"room": ("maxMaintenance", {"max": 1})}))
    checker = Checker(rig, rig.kube, budget=1)
    for name in "ab":
        rig.fleet.add_node(name, {"zone": name, STATE_LABEL: REQUIRED}, data(default=[REQUIRED]))
    rig.fleet.add_node("bystander")
    rig.fleet.add_pod("p", "bystander", {"labels": {"node": "unknown"}})
    rig.start("watch", "work")
    until(lambda: len(rig.queue().writing) == 3)
    rig.spawn("write", program=ROLE, env={"BROKEN_GUARD": "1"})
    until(lambda: checker.nodes.peak() == 2)
    rig.fleet.delete("default/p", Resource("v1", "pods"))
    rig.fleet.annotate("a", data(default=[REQUIRED]))
    expected = ("over budget", "p was evicted", "admin wrote", "a went back", "never landed")
    until(lambda: all(text in str(checker.violations([("a", 1)])) for text in expected))


@pytest.mark.parametrize("taken_out_by", ["cordon", "drain"])
def test_the_checker_catches_a_breach_that_no_label_shows(rig, taken_out_by):
    def breaches():
        return [text for text in checker.violations([]) if "over budget" in text]

    checker = Checker(rig, rig.kube, budget=1)
    nodes = {name: rig.fleet.add_node(name, {"zone": name, STATE_LABEL: OPERATIONAL}) for name in "abc"}
    rig.fleet.edit("a", {"spec": {"unschedulable": True}})
    # A label that a person sets takes no node out, so it is no breach.
    checker.note_hand_edit(rig.fleet.label("c", {STATE_LABEL: IN_MAINTENANCE}))
    until(lambda: checker.nodes.now_in(IN_MAINTENANCE))
    assert breaches() == []
    if taken_out_by == "cordon":
        rig.fleet.edit("b", {"spec": {"unschedulable": True}})
    else:
        rig.fleet.add_pod("p", "b", {"labels": {"node": uid_of(nodes["b"])}})
        rig.fleet.delete("default/p", Resource("v1", "pods"))
    assert until(breaches)[0].endswith("['a', 'b']")


def test_the_checker_catches_an_eviction_after_an_interrupt(rig):
    checker = Checker(rig, rig.kube, budget=1)
    node = rig.fleet.add_node("a", {STATE_LABEL: IN_MAINTENANCE, "stop": ""}, spec={"unschedulable": True})
    rig.fleet.add_pod("p", "a", {"labels": {"node": uid_of(node)}})
    rig.fleet.label("a", {STATE_LABEL: OPERATIONAL, "stop": None})
    rig.fleet.delete("default/p", Resource("v1", "pods"))
    until(lambda: "p was evicted after an interrupt had won" in checker.violations([]))


@pytest.mark.parametrize("stalls", [False, True])
def test_a_webhook_on_one_node_holds_up_no_other(rig, stalls):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(rig.cluster.certificate, rig.cluster.directory / "apiserver.key")
    hook = rig.enter_context(closing(Receiver(tls)))
    hook.reply = lambda _: None if stalls else (500, "no")
    webhook = {
        "name": "guard.example.com",
        "clientConfig": {
            "url": hook.url,
            "caBundle": b64encode(rig.cluster.certificate.read_bytes()).decode(),
        },
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"], "operations": ["UPDATE"]}
        ],
        "objectSelector": {"matchLabels": {"guarded": "yes"}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    use(rig, config_text({}))
    rig.kube.create(WEBHOOKS, {"metadata": {"name": "guard"}, "webhooks": [webhook]})
    rig.callback(rig.fleet.delete, "guard", WEBHOOKS)
    rig.fleet.add_node("a", {"guarded": "yes"})
    for name in "bcd":
        rig.fleet.add_node(name)
    rig.start()
    until(
        lambda: (
            "maintenance/a" in rig.queue().failing and all(state_of(rig.fleet.node(name)) for name in "bcd")
        )
    )
    with pytest.raises(WriteFailed) as raised:
        rig.api(timeout=1).set_working("a")
    rig.api().set_working("b")
    assert not isinstance(raised.value, WriteOutcomeUnknown)
    assert len(hook.requests) == 1 if stalls else len(hook.requests) > 1


@pytest.mark.long
def test_hanging_endpoints_cost_the_other_nodes_one_timeout_each(rig):
    servers = [rig.enter_context(closing(Receiver())) for _ in range(3)]
    for server in servers:
        server.reply = lambda _: None
    checks = {"metric": ("prometheusInstant", {"url": servers[0].url, "query": "up", "expr": "value"})}
    # SMTP waits for a greeting, which an HTTP server never sends.
    mail = {
        "address": servers[1].url.removeprefix("http://"),
        "from": "a@b",
        "to": "c@d",
        "subject": "s",
        "message": "m",
    }
    profiles = {
        "asks": {OPERATIONAL: {"transitions": [go("metric", REQUIRED)]}},
        "mails": cycle(notify="mail"),
        "posts": cycle(notify="slack"),
    }
    slack = {"hook": servers[2].url, "channel": "c", "message": "m"}
    notify = {"mail": ("mail", mail, {"type": "periodic"}), "slack": ("slack", slack, {"type": "periodic"})}
    use(rig, config_text(profiles | {"default": cycle()}, checks, notify=notify))
    for number in range(15):
        for profile in (*profiles, "default"):
            rig.fleet.add_node(f"{number}-{profile}", {"due": "", PROFILE_LABEL: profile})
    started = time.monotonic()
    rig.start()
    until(lambda: len(rig.queue().failing) == 45)
    assert all("did not answer" in failure["error"] for failure in rig.queue().failing.values())
    for server in (servers[0], servers[2]):  # Each is tried again after a rest of 30 s.
        assert 1 <= len(server.requests) <= 1 + (time.monotonic() - started) // 30
    until(
        lambda: all(state_of(rig.fleet.node(f"{number}-default")) == IN_MAINTENANCE for number in range(15))
    )


def test_odd_but_legal_nodes(rig):
    use(rig, config_text({"default": cycle()}))
    long_name = ".".join(["n" * 50] * 5)[:253]
    rig.kube.create(NODES, {"metadata": {"name": "bare"}})
    rig.fleet.add_node(
        "images", MASTER, status={"images": [{"names": None}], "conditions": [{"type": "", "status": ""}]}
    )
    rig.fleet.add_node(long_name, MASTER | {"due": ""})
    rig.fleet.add_node("roomy", None, {"bulk": "x" * (256 * 1024 - 1000)})
    rig.fleet.add_node("full", None, {"bulk": "x" * (256 * 1024 - 10)})
    rig.start()
    rig.api().set_working(long_name)
    rig.settle()
    states = [
        labels_of(rig.fleet.node(name)).get(STATE_LABEL)
        for name in ("bare", "images", long_name, "roomy", "full")
    ]
    assert states == [OPERATIONAL, OPERATIONAL, IN_MAINTENANCE, OPERATIONAL, None]
    assert list(rig.queue().failing) == ["maintenance/full"]
    assert "Too long" in rig.queue().failing["maintenance/full"]["error"]
    assert list(annotations_of(rig.fleet.node("full"))) == ["bulk"]
    assert len(rig.events("ChangedMaintenanceState")) == 2
    for name in ("bare", long_name):
        assert name in rig.cli("explain", name)
