"""Other people's servers get few calls, and no key holds a worker for long."""

import socket
import threading
import time

import pytest

from queueworker.engine.store import counters
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import PODS
from queueworker.sandbox.fleet import MASTER
from queueworker.syncs.maintenance.plugin import endpoints
from tests.support.maintenance import config_text, cycle, data, state_of, use
from tests.support.names import IN_MAINTENANCE, OPERATIONAL, REQUIRED, STATE_LABEL
from tests.support.rig import BUDGETS, until

ROLES = ("watch", "work", "work", "write")


def waiting(rig, count):
    for number in range(count):
        rig.fleet.add_node(f"n{number}", {"due": "", STATE_LABEL: REQUIRED}, data(default=[REQUIRED]))


def test_a_query_without_a_sample_is_not_repeated_for_every_node(rig, receiver):
    receiver.reply = lambda _: (200, {"data": {"resultType": "vector", "result": []}})
    checks = {"calm": ("prometheusInstant", {"url": receiver.url, "query": "up", "expr": "value"})}
    use(rig, config_text({"default": cycle("calm")}, checks))
    waiting(rig, 40)
    started = time.monotonic()
    rig.start(*ROLES)
    until(lambda: rig.queue().counts["retries"] > 250)
    assert len(receiver.requests) <= 2 * (1 + (time.monotonic() - started) / 3)


def test_retry_after_is_honoured_for_every_node_and_by_every_worker(rig, receiver):
    receiver.reply = lambda _: (429, "rate_limited", {"Retry-After": "600"})
    slack = ("slack", {"hook": receiver.url, "channel": "c", "message": "m"}, {"type": "periodic"})
    use(rig, config_text({"default": cycle(notify="slack")}, notify={"slack": slack}))
    waiting(rig, 10)
    rig.start()
    until(lambda: len(rig.queue().failing) == 10)
    rig.processes[1].kill()
    rig.start("work")
    retries = rig.queue().counts["retries"]
    until(
        lambda: (
            rig.context.sync_queue.requeue(rig.queue().failing)
            or rig.queue().counts["retries"] > retries + 30
        )
    )
    assert len(receiver.requests) == 1
    assert rig.redis.ttl(*rig.redis.keys("qw:answer:*")) > 500


def test_the_deadline_covers_a_server_that_answers_drop_by_drop(monkeypatch):
    monkeypatch.setattr(endpoints, "TIMEOUT", 0.3)
    stop = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def drip():
            with server.accept()[0] as client:
                client.sendall(b"HTTP/1.1 200 OK\r\nX: ")
                while not stop.wait(0.05):
                    client.sendall(b"x")

        threading.Thread(target=drip).start()
        try:
            with pytest.raises(QueueworkerError, match="did not answer"):
                endpoints.fetch(f"http://127.0.0.1:{server.getsockname()[1]}")
        finally:
            stop.set()


def test_affinity_lists_the_pods_of_each_node_about_once(rig):
    use(rig, config_text({"default": cycle("considerate && done")}, {"considerate": ("affinity", None)}))
    term = {"matchExpressions": [{"key": STATE_LABEL, "operator": "In", "values": [OPERATIONAL]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}
    waiting(rig, 30)
    for number in range(30):
        rig.fleet.add_pod(f"p{number}", f"n{number}", affinity={"nodeAffinity": preferred})
    proxy = rig.proxy
    rig.start()
    for _ in range(3):
        rig.resync()
    assert len(proxy.seen("GET /api/v1/pods")) == 30


def test_a_long_drain_lets_other_keys_through(rig):
    use(rig, config_text({"default": cycle(enter="drain")}), rateLimit=20)
    rig.fleet.add_node("master", MASTER)
    waiting(rig, 1)
    for number in range(60):
        rig.fleet.add_pod(f"p{number}", "n0")
    rig.start()
    until(lambda: rig.events("Evicting"))
    rig.fleet.report("master", "False")
    until(lambda: rig.degraded() == "True")
    assert len(list(rig.kube.items(PODS))) > 20


def test_a_blocked_drain_costs_a_few_requests_per_look_and_ends_at_full_speed(rig):
    use(rig, config_text({"default": cycle(enter="drain")}))
    spec = {"minAvailable": 99, "selector": {}}
    rig.kube.create(BUDGETS, {"metadata": {"namespace": "default", "name": "all"}, "spec": spec})
    waiting(rig, 1)
    for number in range(25):
        rig.fleet.add_pod(f"p{number}", "n0")
    proxy = rig.proxy
    rig.start()
    until(lambda: len(rig.events("DrainBlocked")) == 25)
    looks, evictions = len(proxy.seen("GET /api/v1/pods")), len(proxy.seen("POST .*/eviction"))
    rig.resync()
    assert len(proxy.seen("POST .*/eviction")) - evictions <= 3 * (
        len(proxy.seen("GET /api/v1/pods")) - looks + 1
    )
    rig.fleet.delete("default/all", BUDGETS)
    until(lambda: not list(rig.kube.items(PODS)), timeout=30)
    assert state_of(rig.fleet.node("n0")) == IN_MAINTENANCE


def test_a_series_that_nothing_adds_to_expires(redis):
    def add(owner):
        for command in counters.add("shuffles", {"owner": owner}, 1):
            redis.execute_command(*command)

    add("gone")
    for day in range(9):
        add("busy")
        counters.prune(redis, day * 86400)
    assert counters.read(redis) == [("shuffles", {"owner": "busy"}, 9)]
