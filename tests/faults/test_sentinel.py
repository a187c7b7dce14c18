import traceback
from contextlib import suppress

import pytest
from redis import RedisError

from queueworker import WriteOutcomeUnknown, logs
from queueworker.engine.store.connection import address, connect, explain
from queueworker.errors import UsageError
from queueworker.sandbox.processes import free_port
from tests.faults.checker import Checker
from tests.faults.sentinel import Replicated, server_in, valkey
from tests.support.maintenance import config_text, cycle, use
from tests.support.names import IN_MAINTENANCE, OPERATIONAL
from tests.support.probes import Listener
from tests.support.rig import until


@pytest.mark.parametrize("binary", [lambda: None, valkey], ids=["redis", "valkey"])
@pytest.mark.long
def test_a_rollout_goes_on_through_failovers(rig, binary):
    def finish_a_node():
        [name] = until(lambda: checker.nodes.now_in(IN_MAINTENANCE))
        rig.fleet.label(name, {"done": ""})
        until(lambda: name in checker.nodes.now_in(OPERATIONAL) and checker.nodes.now_in(IN_MAINTENANCE))

    def is_written(name):
        with suppress(WriteOutcomeUnknown):  # A caller may stay with the old primary for a second.
            writer.set_working(name)
            return True

    def all_follow(new_node):
        rig.fleet.add_node(new_node)
        finish_a_node()
        until(lambda: is_written(new_node))
        until(lambda: len(rig.status()["roles"]) == 3)
        until(lambda: dashboard.status(f"/nodes/{new_node}") == 200)

    servers = Replicated(rig, binary())
    # The first Sentinel is away, and the second is named by an IPv6 address.
    hosts = f"127.0.0.1:{free_port()},[::ffff:127.0.0.1]"
    rig.env["REDIS_URL"] = rig.env["REDIS_URL"].replace("127.0.0.1", hosts)
    profile = cycle("room", "cordon", on_leave="uncordon")
    use(rig, config_text({"default": profile}, {"room": ("maxMaintenance", {"max": 1})}))
    for name in "abcde":
        rig.fleet.add_node(name, {"zone": name, "due": ""})
    checker, writer, dashboard = Checker(rig, rig.kube, budget=1), rig.api(), Listener()
    rig.spawn("dashboard", "--listen", dashboard.address)
    rig.start()
    all_follow("first")

    with servers.demoted() as old:
        servers.await_watcher()
        all_follow("second")
        assert old.set("qw:still-writable", 1)
    servers.heal()

    servers.kill_primary()
    all_follow("third")

    assert list(checker.eras[0].violations(1)) == []
    page = dashboard.get("/").data.decode()
    shown = page + "".join(process.log.read_text() for process in rig.processes)
    assert rig.redis_server.password not in shown
    assert servers.sentinel.password not in shown


def test_mistakes_and_outages_are_explained(rig, tmp_path):
    redis, sentinel = server_in(tmp_path / "r", password="hunter2"), server_in(tmp_path / "s", password="a+b")
    sentinel.config = (
        f"sentinel monitor main 127.0.0.1 {redis.port} 1\nsentinel auth-pass main hunter2\n"
        f"sentinel monitor lost 127.0.0.1 {free_port()} 1\nsentinel down-after-milliseconds lost 1\n"
        "user limited on >hunter2 +ping\n"
    )
    rig.enter_context(redis.running())
    process = rig.enter_context(sentinel.running("--sentinel"))
    url = f"redis+sentinel://:hunter2@127.0.0.1:{sentinel.port}/main/0?sentinel_password=a+b"

    def said(url):
        try:
            with connect(url) as client:
                return client.get("key")
        except RedisError as error:
            return explain(error)

    until(lambda: 'primary of "lost" down' in said(url.replace("main", "lost")))
    for right, wrong, message in [
        ("main", "mian", 'has no service "mian" (did you mean "main"?)'),
        ("main", "other", "(it has lost, main)"),
        ("a+b", "hunter2", "check sentinel_password"),
        ("?sentinel_password=a+b", "", "check sentinel_password"),
        ("a+b", "hunter2&sentinel_username=limited", "+sentinel|masters"),
        (":hunter2", ":hunter22", "Redis refused the login"),
        (f":{sentinel.port}", f":{free_port()}", "cannot reach Sentinel 127.0.0.1:"),
        (
            f"{sentinel.port}/main/0?sentinel_password=a+b",
            f"{redis.port}/main/0?sentinel_password=hunter2",
            "name the Sentinels",
        ),
        (url, sentinel.url, "if it is a Sentinel, use redis+sentinel://"),
    ]:
        [line] = rig.cli("jobs", env={"REDIS_URL": url.replace(right, wrong)}, code=1).splitlines()
        assert message in line
        assert "hunter2" not in line
        assert "a+b" not in line

    with connect(url) as client:
        client.set("key", "value")
        process.kill()
        process.wait()
        due = client.connection_pool._ask_at
        until(lambda: client.get("key") == "value" and client.connection_pool._ask_at > due)


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:hunter2@a:1",
        "redis+sentinel://:hunter2@a:1/0",
        "redis+sentinel://:hunter2@a:1/main",
        "redis+sentinel://:hunter2@a:1/0/main",
        "redis+sentinel://:hunter2@a/main/0",
        "redis+sentinel://:hunter2@a:1,/main/0",
        "redis+sentinel://:hunter2@a..b:1/main/0",
        "redis+sentinel://:hunter2@a:99999/main/0",
        "redis+sentinel://:hunter2@::1:1/main/0",
        "redis+sentinel://:hunter2/x@a:1/main/0",
        "redis+sentinel://a:1/main/0&sentinel_password=hunter2",
        "redis+sentinel://a:1/main/0?sentinel_pasword=hunter2",
        "redis+sentinel://a:1/main/0?sentinel_password=x#hunter2",
        "redis+sentinel://a:1/main/0?sentinel_password=x&hunter2=y",
        "redis+sentinel://a:1/main/0?ssl_password=hunter2",
        "rediss+sentinel://:hunter2@a:1/main/0?ssl_cert_reqs=perhaps",
        "sentinel://:hunter2@a:1/main/0",
        "redis://:hunter2@a:1,b:1/main/0",
        "redis://:hunter2/x@a:1/0",
        "redis://a:1/0?sentinel_password=hunter2",
    ],
)
def test_a_mistyped_url_is_refused_without_its_password(url):
    with pytest.raises(UsageError, match=r"write it as .*redis\+sentinel://") as raised:
        connect(url)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_no_password_is_shown():
    url = "redis+sentinel://u:hunter2@hunter2@[::1]:1,[::2]:2/main/0?sentinel_password=hunter2@hunter2"
    assert address(url) == "[::1]:1,[::2]:2/main/0"
    assert "hunter2" not in logs.redact(url)
