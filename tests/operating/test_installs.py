"""A cluster has one live install, and `status` names a Redis that cannot hold the work."""

import signal

import pytest

from queueworker.sandbox.servers import RedisServer
from tests.support.maintenance import History, config_text, cycle, data, state_of, use
from tests.support.names import IN_MAINTENANCE, REQUIRED, STATE_LABEL
from tests.support.rig import Rig, until

FILE = config_text({"default": cycle("room", "cordon")}, {"room": ("maxMaintenance", {"max": 1})})


def another(rig, name, **settings):
    (folder := rig.directory / name).mkdir()
    server = RedisServer(folder)
    rig.enter_context(server.running())
    other = rig.enter_context(Rig(rig.cluster, server.url, folder))
    use(other, FILE, namespace="default", **settings)
    return other


def add_waiting(rig, name):
    rig.fleet.add_node(name, {STATE_LABEL: REQUIRED}, data(default=[REQUIRED]))


@pytest.mark.long
def test_a_second_install_waits_and_takes_over_with_the_pauses_and_the_admission_in_flight(rig):
    use(rig, FILE)
    add_waiting(rig, "a")
    history, in_flight = History(rig), rig.proxy.on("PATCH /api/v1/nodes/a", hold=True)
    first = rig.start()
    until(lambda: in_flight.hits)
    dry, second = another(rig, "dry", dryRun=True), another(rig, "second", maintenance={"conditions": True})
    rig.cli("pause", "--sync", "masters", "--reason", "set in the first")
    before = rig.writes()

    beside = dry.start()
    until(lambda: "maintenance-required -> in-maintenance" in dry.cli("journal"))
    until(lambda: not dry.status()["problems"])
    for process in beside:
        process.kill()
    second.start()
    until(lambda: "belongs to the install queueworker, so this one waits" in second.cli("status"))
    until(lambda: "belongs to" in str(second.queue().held))
    assert rig.writes() == before

    for process in first:
        process.send_signal(signal.SIGSTOP)
    second.cli("pause", "--node", "a")
    add_waiting(rig, "b")
    until(history.peak)
    in_flight.release.set()
    for process in first:
        process.send_signal(signal.SIGCONT)
    until(lambda: in_flight.finished and "belongs to the install default" in rig.cli("status"))
    assert [state_of(rig.fleet.node(name)) for name in "ab"] == [REQUIRED, IN_MAINTENANCE]
    assert history.peak() == 1
    assert "sync masters is paused by admin in the install queueworker" in second.cli("status")


def test_status_names_a_redis_that_is_full_or_evicts(rig, tmp_path):
    server = RedisServer(tmp_path)
    rig.enter_context(server.running())
    rig.env["REDIS_URL"] = server.url
    rig.configure()
    rig.fleet.add_node("n")
    rig.start()
    rig.redis.config_set("maxmemory", "100kb")
    until(lambda: not rig.json("status")["roles"])
    [problem] = rig.json("status")["problems"]
    assert problem.startswith("Redis is out of memory")
    rig.redis.config_set("maxmemory-policy", "allkeys-lru")
    until(lambda: rig.redis.info()["evicted_keys"])
    rig.redis.config_set("maxmemory", 0)
    assert "Redis has evicted" in rig.json("status")["problems"][0]
